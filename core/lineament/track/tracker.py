"""Tracking one camera's parts, so that only what has changed since the last frame is searched again.

A part is carried over only if the pixels around it are the same, in place or moved with the belt. That a model still
fits is not enough, because a look-alike that has taken the part's place may fit it too.

A part in an unchanged area is only refined again. One that moves with the belt is verified at its predicted pose.
One that enters the frame is verified in each frame, and searched for again once it is whole.
"""

from __future__ import annotations

import copy
import math
import weakref
from contextlib import suppress
from dataclasses import replace
from functools import reduce
from typing import NamedTuple

import numpy as np

from lineament.extract.line_pattern import CELL_PX, cell_window, dilate_cells
from lineament.geometry.neighbours import pairs_within
from lineament.options import SearchOptions
from lineament.recogniser import History, Recogniser
from lineament.records import Result, Unknown, box_centre, box_contains
from lineament.runtime.arrays import ComplexArray, Flags, Floats, Grey, Ints, Table, concatenate_tables, select_rows
from lineament.track.changes import (
    DIFFERS,
    coarse_channels,
    find_changes,
    find_changes_after_shift,
    frame_shift,
    max_unnoticed_difference,
    touched_by_changes,
    update_reference,
    view_corners,
)
from lineament.track.common_motion import Observation
from lineament.track.identities import TrackAssigner
from lineament.unknown.hypotheses import outline_boxes
from lineament.verify.detections import Motions
from lineament.verify.hypothesis_table import new_hypothesis_table
from lineament.verify.search import Accepted, Parts, Search

MIN_BELT_SHIFT_PX = 1.0  # When most parts move this far together in a frame, what only moved with them is not searched.
FULL_SEARCH_INTERVAL = 8  # On a belt, one frame in this many is searched wherever it has changed.
COMPLETE_SHARE = 0.9  # A part with this share of its outline matched counts as unoccluded.
CONFIRMED_SHARE = 0.98  # An expected part with this share of its outline matched needs no index lookup and no rivals.
LEAVING_SHARE = 0.5  # A part with this much of its outline outside the frame may be missed by a new search.
SAME_PART_RADII = 0.25  # A part that is found this near to where it was expected is the same part.
MIN_VISIBLE_BOX_PX = 16  # An unknown object with a narrower box inside the frame has left it.


class _LastFrame(NamedTuple):
    """What the tracker keeps of the last complete search."""

    recogniser: weakref.ref[Recogniser]  # A silent camera must not keep a replaced library in memory.
    options: SearchOptions  # These leave out the options that only filter the result.
    shape: tuple[int, ...]
    references: list[Grey]  # These coarse pictures, one for each channel, show what was last searched in each cell.
    accepted: Accepted
    parts: Parts
    velocities: list[complex]  # Each accepted part has one.
    moved_together: bool  # Most parts had one velocity. Otherwise the frames are unrelated, or nothing is a belt.
    unknown: tuple[Unknown, ...]


class Tracker:
    """Follows one camera. It answers as a search without history would, and adds track ids and velocities."""

    def __init__(self, tracks: bytes | None = None) -> None:
        """Start afresh, or continue the tracks that another tracker's `assigner.to_bytes()` gave."""
        self.assigner = TrackAssigner.from_bytes(tracks) if tracks else TrackAssigner()
        self.last_frame: _LastFrame | None = None
        self.changed_frames = 0

    def find(self, recogniser: Recogniser, image: Grey, options: SearchOptions, time_ns: int | None = None) -> Result:
        """Search the camera's next frame. Velocities are reported only when the frames carry their times."""
        search = recogniser.start_search(image, options)
        timed = self.assigner.advance(time_ns)
        last, self.last_frame = self.last_frame, None  # A search that fails leaves nothing to reuse.
        setup = recogniser, _search_options(options), image.shape
        if last and (last.recogniser(), last.options, last.shape) == setup:
            with suppress(_CutObjectError):
                return recogniser.run(search, _FrameHistory(self, recogniser, last, image.shape, timed))
            timer, search = search.timer, recogniser.start_search(image, options)
            search.timer = timer  # Both searches share one time budget.
        return recogniser.run(search, _FrameHistory(self, recogniser, None, image.shape, timed))


class _CutObjectError(Exception):
    """An unknown object reaches out of the searched area, so only a search of the whole frame can tell what it is."""


class _FrameHistory(History):
    """The tracker's part in the search of one frame."""

    def __init__(
        self, tracker: Tracker, recogniser: Recogniser, last: _LastFrame | None, shape: tuple[int, ...], timed: bool
    ) -> None:
        self._tracker, self._recogniser, self._last = tracker, recogniser, last
        self._shape, self._timed = shape, timed
        self._searched_cells: Grey | None = None  # None stands for the whole frame.
        self._unchanged_parts: Parts | None = None
        self._kept_unknown: tuple[Unknown, ...] = ()
        self._same_unknown: tuple[Unknown, ...] = ()

    def reuse(self, search: Search) -> bool:
        """Carry over the parts around which nothing is new, and restrict the search to the rest of the frame."""
        if (last := self._last) is None:
            return True
        hypotheses, plane, models = last.accepted.hypotheses, self._recogniser.plane, search.bank.models
        channels = list(zip(coarse_channels(search.pattern.pyramid, search.colour), last.references, strict=True))
        margin = max_unnoticed_difference(search.pattern.threshold)
        changes = reduce(np.bitwise_or, (find_changes(*channel, margin) for channel in channels))
        moved = touched_by_changes(changes, plane, models, hypotheses)
        unmoved = last.accepted.subset(~moved)
        search.adopt(unmoved)
        if not changes.any():
            self._kept_unknown, self._unchanged_parts = last.unknown, last.parts
            return False

        new_cells, unknown, lost = changes, last.unknown, select_rows(hypotheses, moved)
        self._tracker.changed_frames += 1
        steps = np.array(last.velocities, complex)[moved] * self._tracker.assigner.interval
        full_search = self._tracker.changed_frames % FULL_SEARCH_INTERVAL == 0
        # A full search still carries over the parts that are leaving, because too little of them shows to find them.
        candidates = np.flatnonzero(lost["outside"] >= (LEAVING_SHARE if full_search else 0))
        if last.moved_together and (abs(steps[candidates]) >= MIN_BELT_SHIFT_PX).any():
            confirmed, rows = self._confirm(search, lost.take(candidates), steps[candidates])
            earlier_rows = candidates[rows]
            # The shift is measured, because uneven frame times make the predicted one too rough to compare pixels.
            shifts = confirmed.hypotheses["position"] - lost["position"][earlier_rows]
            shift = _median_shift(shifts)
            if abs(shift) >= MIN_BELT_SHIFT_PX:
                still = [each for each in unknown if not cell_window(changes, each.box).any()]
                carried = [each for each in unknown if each not in still]
                # The shift must also explain each place that is left, even if it looks unchanged.
                affected = changes | self._cells_under(search, lost, carried, 0j)
                by_channel = (find_changes_after_shift(*each, affected, plane, shift, margin) for each in channels)
                unexplained = reduce(np.bitwise_or, by_channel)
                same = _is_same_part(search, unexplained, confirmed.hypotheses, lost.take(earlier_rows))
                # At a regular pitch, a part that did not move with the belt may have been confirmed on its like.
                same &= abs(shifts - shift) < SAME_PART_RADII * _radii(models, confirmed.hypotheses)
                if full_search:
                    same &= confirmed.hypotheses["outside"] > lost["outside"][earlier_rows]
                new_cells = affected if full_search else unexplained
                search.adopt(confirmed.subset(same))
                lost = lost.take(np.delete(np.arange(len(lost)), earlier_rows[same]))
                lost["position"] += shift
                # At a regular pitch, what seems to stand still may have moved on while its like took its place. The
                # shift then explains the pixels where it arrives, although nothing is carried there.
                if still or not moved.all():
                    new_cells |= affected & self._cells_under(search, unmoved.hypotheses, still, shift)
                unknown = (*still, *filter(None, (_moved_with_belt(each, shift, search) for each in carried)))
        for picture, reference in channels:
            update_reference(picture, changes, reference)
        search.timer.lap("changes", int(np.count_nonzero(new_cells)))
        return self._restrict(search, new_cells, lost, unknown)

    def _cells_under(self, search: Search, parts: Table, unknown: list[Unknown], shift: complex) -> Grey:
        """Return a mask of the cells that parts and unknown objects cover after a shift."""
        rows, columns = self._shape[:2]
        cells = np.zeros((math.ceil(rows / CELL_PX), math.ceil(columns / CELL_PX)), np.uint8)
        parts = concatenate_tables(parts)  # This is a quick copy.
        parts["position"] += shift
        boxes = outline_boxes(search.bank, self._recogniser.plane, parts, rows, columns).tolist()
        for box in boxes + [moved.box for each in unknown if (moved := _moved_with_belt(each, shift, search))]:
            cell_window(cells, box)[:] = DIFFERS
        return cells

    def _confirm(self, search: Search, earlier: Table, steps: ComplexArray) -> tuple[Accepted, Ints]:
        """Verify earlier parts at their predicted poses. Return those that pass, and the row of each in `earlier`."""
        # An ambiguous or occluded part is searched for afresh, so that its rivals are proposed too.
        rows = np.flatnonzero(_is_clear(earlier))
        expected = earlier.take(rows)
        expected["position"] += steps[rows]
        trial = copy.copy(search)  # It has a table of its own, so that a part which is not carried over owns no edges.
        trial.table = new_hypothesis_table(self._shape[:2], self._recogniser.largest_radius)
        trial.confirm(expected)
        hypotheses = trial.accepted.hypotheses
        search.complete &= trial.complete
        reach = SAME_PART_RADII * _radii(search.bank.models, hypotheses)
        found, source = pairs_within(hypotheses["position"], reach, expected["position"])
        same = _is_clear(hypotheses)[found] & (hypotheses["model"][found] == expected["model"][source])
        found, first = np.unique(found[same], return_index=True)
        return trial.accepted.subset(found), rows[source[same][first]]

    def _restrict(self, search: Search, new_cells: Grey, lost: Table, unknown: tuple[Unknown, ...]) -> bool:
        """Limit the search to what is new, the lost parts and the unknown objects there. Return whether any is left."""
        cells = dilate_cells(new_cells, self._recogniser.largest_radius)  # A new part's other edges count too.
        for box in outline_boxes(search.bank, self._recogniser.plane, lost, *self._shape[:2]).tolist():
            cell_window(cells, box)[:] = 1
        stale = [each for each in unknown if cell_window(cells, each.box).any()]
        self._kept_unknown = tuple(each for each in unknown if each not in stale)
        self._same_unknown = tuple(each for each in stale if not (cell_window(new_cells, each.box) & DIFFERS).any())
        for each in stale:
            cell_window(cells, each.box)[:] = 1
        search.pattern.restrict(cells)
        self._searched_cells = cells
        return bool(cells.any())

    def earlier_unknown(self) -> tuple[Unknown, ...]:
        return self._same_unknown

    def unchanged_parts(self) -> Parts | None:
        return self._unchanged_parts

    def update(self, search: Search) -> Motions:
        """Add the unknown objects that were not searched again, assign the tracks, and remember the frame."""
        new_unknown = tuple(filter(self._is_new, search.unknown))
        if any(map(self._is_cut, new_unknown)):
            raise _CutObjectError
        search.unknown = self._kept_unknown + new_unknown
        assigner = self._tracker.assigner
        view = view_corners(self._recogniser.plane, *self._shape[:2])
        tracks = assigner.assign(_observations(self._recogniser, search.parts.named), view)
        if search.complete:
            shared_velocity = assigner.shared_velocity()
            belt_velocity, edges = shared_velocity or 0j, search.accepted.hypotheses
            velocities = np.full(len(edges), belt_velocity)
            reach = SAME_PART_RADII * _radii(search.bank.models, edges)
            for row, part in zip(*pairs_within(edges["position"], reach, search.parts.named["position"]), strict=True):
                velocities[row] = belt_velocity if tracks[part].velocity is None else tracks[part].velocity
            self._tracker.last_frame = _LastFrame(
                weakref.ref(self._recogniser),
                _search_options(search.options),
                self._shape,
                self._last.references if self._last else _first_references(search),
                search.accepted,
                search.parts,
                velocities.tolist(),
                shared_velocity is not None,
                search.unknown,
            )
        search.timer.lap("track", len(tracks))
        return [(track.number, track.velocity if self._timed else None) for track in tracks]

    def _is_new(self, unknown: Unknown) -> bool:
        """Return whether an unknown object lies in the searched area, and is not one of those that were kept."""
        searched = self._searched_cells is None or bool(cell_window(self._searched_cells, unknown.box).any())
        return searched and not any(box_contains(kept.box, box_centre(unknown.box)) for kept in self._kept_unknown)

    def _is_cut(self, unknown: Unknown) -> bool:
        """Return whether an unknown object reaches more than a cell out of the searched area."""
        x, y, width, height = unknown.box
        inner = x + CELL_PX, y + CELL_PX, width - 2 * CELL_PX, height - 2 * CELL_PX
        return self._searched_cells is not None and not cell_window(self._searched_cells, inner).all()


def _first_references(search: Search) -> list[Grey]:
    """Return copies of a frame's coarse pictures, which later frames are compared with."""
    return [picture.copy() for picture in coarse_channels(search.pattern.pyramid, search.colour)]


def _search_options(options: SearchOptions) -> SearchOptions:
    """Return the options without those that only filter the result, which may change without a new search."""
    options = options.unlimited()
    return options if options.models is None else replace(options, models=None)


def _is_clear(hypotheses: Table) -> Flags:
    """Return which hypotheses are neither ambiguous nor occluded."""
    return np.asarray((hypotheses["rival"] == 0) & (hypotheses["visible"] + hypotheses["outside"] >= COMPLETE_SHARE))


def _is_same_part(search: Search, new_cells: Grey, confirmed: Table, earlier: Table) -> Flags:
    """Return which confirmed parts show nothing that calls for a new search, with its rival models.

    A part that is entering the frame must fit all that has come into view, and is searched for once it is whole.
    """
    plane, models = search.pattern.pyramid.plane, search.bank.models
    differs = touched_by_changes(new_cells & np.uint8(DIFFERS), plane, models, confirmed)
    entering = confirmed["outside"] < earlier["outside"]
    fits = confirmed["visible"] + confirmed["outside"] >= CONFIRMED_SHARE
    return np.asarray(~differs & (~entering | (fits & (confirmed["outside"] > 0))))


def _radii(models: Table, hypotheses: Table) -> Floats:
    """Return the radius of each hypothesis's part, in pixels of the plane."""
    return np.asarray(models["radius"][hypotheses["model"]] * abs(hypotheses["rotation"]))


def _median_shift(shifts: ComplexArray) -> complex:
    """Return the shift of median length among those that are not nearly 0, or else 0."""
    moving = sorted((shift for shift in shifts.tolist() if abs(shift) >= MIN_BELT_SHIFT_PX), key=abs)
    return complex(moving[len(moving) // 2]) if moving else 0j


def _moved_with_belt(unknown: Unknown, shift: complex, search: Search) -> Unknown | None:
    """Return an unknown object where the belt has taken it, or None when it has left the frame."""
    (x, y, width, height), (rows, columns) = unknown.box, search.pattern.pyramid.frame.shape
    shift = frame_shift(search.pattern.pyramid.plane, box_centre(unknown.box), shift)
    x, y = x + round(shift.real), y + round(shift.imag)
    left, top, right, bottom = max(x, 0), max(y, 0), min(x + width, columns), min(y + height, rows)
    if min(right - left, bottom - top) < MIN_VISIBLE_BOX_PX:
        return None
    return replace(unknown, box=(left, top, right - left, bottom - top))


def _observations(recogniser: Recogniser, hypotheses: Table) -> list[Observation]:
    """Return what track assignment needs to know of each accepted hypothesis."""
    models = recogniser.bank.models
    doubtful = (hypotheses["rival"] > 0) | (hypotheses["visible"] < COMPLETE_SHARE)
    headings = np.exp(1j * np.angle(hypotheses["rotation"]) * models["reported_symmetry"][hypotheses["model"]])
    fields = hypotheses["model"], hypotheses["position"], _radii(models, hypotheses), doubtful, headings
    columns = (field.tolist() for field in fields)
    return [Observation(recogniser.labels[model], *rest) for model, *rest in zip(*columns, strict=True)]
