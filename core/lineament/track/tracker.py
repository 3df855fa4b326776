"""Tracking one camera's parts, so that only what has changed since the last frame is searched again."""

from __future__ import annotations

import weakref
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from lineament.extract.line_pattern import cell_window, dilate_cells
from lineament.geometry.plane_maps import frame_position
from lineament.options import SearchOptions
from lineament.recogniser import History, Recogniser
from lineament.records import Box, Result, Unknown, box_centre, box_contains
from lineament.refine.hypotheses import Status
from lineament.runtime.arrays import Grey, Table
from lineament.track.changes import (
    CHANGE_LEVEL,
    find_changes,
    find_changes_after_shift,
    frame_shift,
    touched_by_changes,
    update_reference,
)
from lineament.track.identities import Observation, TrackAssigner
from lineament.verify.detections import Motions
from lineament.verify.evidence import COMPLETE_SHARE
from lineament.verify.search import CONFIRMED_SHARE, Accepted, Search

MIN_BELT_SHIFT_PX = 2.0  # When most parts move this far together in a frame, what only moved with them is not searched.
FULL_SEARCH_INTERVAL = 8  # On a belt, one frame in this many is searched wherever it has changed.
CHANGE_MARGIN = 4.0  # A shifted pixel may differ by this many grey levels for each unit of the edge threshold.
SAME_PART_RADII = 0.25  # A part that is found this near to where it was expected is the same part.
MIN_VISIBLE_BOX_PX = 16  # An unknown object with a narrower box inside the frame has left it.


class _LastFrame(NamedTuple):
    """What the tracker keeps of the last complete search."""

    recogniser: weakref.ref[Recogniser]  # A silent camera must not keep a replaced library in memory.
    options: SearchOptions
    shape: tuple[int, ...]
    reference: Grey  # This is a coarse picture of what was last searched in each cell.
    accepted: Accepted
    velocities: list[complex]  # Each accepted part has one.
    belt_velocity: complex  # Most parts share this velocity.
    unknown: tuple[Unknown, ...]


class Tracker:
    """Follows one camera. It answers as a search without history would, and adds track ids and velocities."""

    def __init__(self) -> None:
        self.assigner = TrackAssigner()
        self.last_frame: _LastFrame | None = None
        self.changed_frames = 0

    def find(self, recogniser: Recogniser, image: Grey, options: SearchOptions, time_ns: int | None = None) -> Result:
        """Search the camera's next frame. Velocities are reported only when the frames carry their times."""
        search = recogniser.start_search(image, options)
        timed = self.assigner.advance(time_ns)
        last, self.last_frame = self.last_frame, None  # A search that fails leaves nothing to reuse.
        if last and (last.recogniser(), last.options, last.shape) != (recogniser, options, image.shape):
            last = None
        return recogniser.run(search, _FrameHistory(self, recogniser, last, image.shape, timed))


class _FrameHistory(History):
    """The tracker's part in the search of one frame."""

    def __init__(
        self, tracker: Tracker, recogniser: Recogniser, last: _LastFrame | None, shape: tuple[int, ...], timed: bool
    ) -> None:
        self._tracker, self._recogniser, self._last = tracker, recogniser, last
        self._shape, self._timed = shape, timed
        self._searched_cells: Grey | None = None  # None stands for the whole frame.
        self._kept_unknown: tuple[Unknown, ...] = ()
        self._stale_unknown: tuple[Unknown, ...] = ()

    def reuse(self, search: Search) -> bool:
        """Keep the parts where nothing changed, verify moved ones where they are expected, and restrict the search."""
        if (last := self._last) is None:
            return True
        (hypotheses, support), plane = last.accepted, self._recogniser.plane
        picture, interval = search.pattern.pyramid.levels[CHANGE_LEVEL], self._tracker.assigner.interval
        changes = find_changes(picture, last.reference)
        moved = touched_by_changes(changes, plane, search.bank.models, hypotheses)
        search.adopt(Accepted(hypotheses[~moved], support[~moved]))
        if not changes.any():
            self._kept_unknown = last.unknown
            return False

        self._tracker.changed_frames += 1
        shift, new_cells = last.belt_velocity * interval, changes
        follows_belt = abs(shift) >= MIN_BELT_SHIFT_PX and self._tracker.changed_frames % FULL_SEARCH_INTERVAL > 0
        if follows_belt:
            margin = CHANGE_MARGIN * search.pattern.threshold
            new_cells = find_changes_after_shift(picture, last.reference, changes, plane, shift, margin)
        update_reference(picture, changes, last.reference)
        search.timer.lap("changes", int(np.count_nonzero(new_cells)))

        expected = hypotheses[moved]
        expected["position"] += np.array(last.velocities, complex)[moved] * interval
        # An ambiguous or occluded part is searched for afresh, so that its rivals are proposed too.
        unoccluded = expected["visible"] + expected["outside"] >= COMPLETE_SHARE
        search.confirm(expected[(expected["rival"] == 0) & unoccluded])

        cells = dilate_cells(new_cells, self._recogniser.largest_radius)  # A new part's other edges count too.
        unknown = last.unknown
        if follows_belt:
            for box in _unconfirmed_boxes(search, expected):
                cell_window(cells, box)[:] = 1
            unknown = tuple(filter(None, (_moved_with_belt(each, shift, changes, search) for each in unknown)))
        return self._restrict(search, cells, unknown)

    def _restrict(self, search: Search, cells: Grey, unknown: tuple[Unknown, ...]) -> bool:
        """Limit the search to the marked cells and the unknown objects that they touch. Return whether any is left."""
        self._stale_unknown = tuple(each for each in unknown if cell_window(cells, each.box).any())
        self._kept_unknown = tuple(each for each in unknown if each not in self._stale_unknown)
        for each in self._stale_unknown:
            cell_window(cells, each.box)[:] = 1
        search.pattern.restrict(cells)
        self._searched_cells = cells
        return bool(cells.any())

    def earlier_unknown(self) -> tuple[Unknown, ...]:
        return self._stale_unknown

    def update(self, search: Search) -> Motions:
        """Add the unknown objects that were not searched again, assign the tracks, and remember the frame."""
        search.unknown = self._kept_unknown + tuple(filter(self._is_new, search.unknown))
        assigner = self._tracker.assigner
        tracks = assigner.assign(_observations(self._recogniser, search.accepted.hypotheses))
        if search.complete:
            belt_velocity = assigner.shared_velocity() or 0j
            self._tracker.last_frame = _LastFrame(
                weakref.ref(self._recogniser),
                search.options,
                self._shape,
                self._last.reference if self._last else search.pattern.pyramid.levels[CHANGE_LEVEL].copy(),
                search.accepted,
                [belt_velocity if track.velocity is None else track.velocity for track in tracks],
                belt_velocity,
                search.unknown,
            )
        search.timer.lap("track", len(tracks))
        return [(track.number, track.velocity if self._timed else None) for track in tracks]

    def _is_new(self, unknown: Unknown) -> bool:
        """Return whether an unknown object lies in the searched area, and is not one of those that were kept."""
        searched = self._searched_cells is None or bool(cell_window(self._searched_cells, unknown.box).any())
        return searched and not any(box_contains(kept.box, box_centre(unknown.box)) for kept in self._kept_unknown)


def _unconfirmed_boxes(search: Search, expected: Table) -> list[Box]:
    """Return a box in the raw frame around each expected part that was not found whole."""
    tried = search.hypotheses
    whole = (tried["status"] == Status.ACCEPTED.value) & (tried["visible"] + tried["outside"] >= CONFIRMED_SHARE)
    distances = abs(expected["position"][:, None] - tried["position"][whole]).min(1, initial=np.inf)
    radii = search.bank.models["radius"][expected["model"]] * abs(expected["rotation"])
    lost = distances > SAME_PART_RADII * radii
    boxes = []
    for centre, radius in zip(expected["position"][lost].tolist(), radii[lost].tolist(), strict=True):
        corner = frame_position(search.pattern.pyramid.plane, centre) - radius * (1 + 1j)
        boxes.append((int(corner.real), int(corner.imag), int(2 * radius), int(2 * radius)))
    return boxes


def _moved_with_belt(unknown: Unknown, shift: complex, changes: Grey, search: Search) -> Unknown | None:
    """Return an unknown object where the belt has taken it, or None when it has left the frame."""
    if not cell_window(changes, unknown.box).any():
        return unknown
    (x, y, width, height), (rows, columns) = unknown.box, search.pattern.pyramid.frame.shape
    shift = frame_shift(search.pattern.pyramid.plane, box_centre(unknown.box), shift)
    x, y = x + round(shift.real), y + round(shift.imag)
    left, top, right, bottom = max(x, 0), max(y, 0), min(x + width, columns), min(y + height, rows)
    if min(right - left, bottom - top) < MIN_VISIBLE_BOX_PX:
        return None
    return replace(unknown, box=(left, top, right - left, bottom - top))


def _observations(recogniser: Recogniser, hypotheses: Table) -> list[Observation]:
    """Return what track assignment needs to know of each accepted hypothesis."""
    radii = recogniser.bank.models["radius"][hypotheses["model"]] * abs(hypotheses["rotation"])
    doubtful = (hypotheses["rival"] > 0) | (hypotheses["visible"] < COMPLETE_SHARE)
    columns = hypotheses["model"].tolist(), hypotheses["position"].tolist(), radii.tolist(), doubtful.tolist()
    return [Observation(recogniser.labels[model], *rest) for model, *rest in zip(*columns, strict=True)]
