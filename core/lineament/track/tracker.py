"""One camera's memory of its last frame, so that only what changed is searched again."""

from __future__ import annotations

import weakref
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from lineament.extract.line_pattern import cell_window, dilate_cells
from lineament.geometry.plane_maps import frame_position
from lineament.options import SearchOptions
from lineament.recogniser import Recogniser
from lineament.records import Box, Result, Unknown, box_centre, box_contains
from lineament.refine.hypotheses import Status
from lineament.runtime.arrays import Grey, Table
from lineament.track.changes import (
    LEVEL,
    find_changes,
    find_changes_after_shift,
    raw_shift,
    touched_by_changes,
    update_reference,
)
from lineament.track.identities import Observation, TrackAssigner
from lineament.verify.evidence import COMPLETE_SHARE
from lineament.verify.search import CONFIRMED_SHARE, Accepted, Search

MIN_SHIFT_PX = 2.0  # a frame: when most parts move so far together, what has only moved with them is not searched,
CARRIED_FRAMES = 8  # but on one frame in so many
NOVELTY_MARGIN = 4.0  # grey levels, for each unit of the faintest edge that a model needs
SAME_PART = 0.25  # of its radius, from where it was expected
MIN_SLIVER_PX = 16


class _Memory(NamedTuple):
    recogniser: weakref.ref[Recogniser]  # a silent camera must not hold on to a replaced library
    options: SearchOptions
    shape: tuple[int, ...]
    reference: Grey
    winners: Accepted
    velocities: list[complex]  # of each winner
    drift: complex  # the velocity of most
    unknown: tuple[Unknown, ...]


class Tracker:
    """Its answers are those of a cold search, with a `track` and, given frame times, a `velocity` for each part."""

    def __init__(self) -> None:
        self._identities = TrackAssigner()
        self._memory: _Memory | None = None
        self._carried = 0

    def find(self, recogniser: Recogniser, image: Grey, options: SearchOptions, time_ns: int | None = None) -> Result:
        search = recogniser.begin(image, options)
        timed = self._identities.advance(time_ns)
        memory, self._memory = self._memory, None
        picture = search.pattern.pyramid.levels[LEVEL]
        if memory and (memory.recogniser(), memory.options, memory.shape) == (recogniser, options, image.shape):
            reference, unknown = memory.reference, self._search_changes(recogniser, search, memory)
        else:
            reference, unknown = picture.copy(), recogniser.proposers.run(options.method, search)
        winners = search.select()
        tracks = self._identities.assign(_sightings(recogniser, winners.hypotheses))
        if search.complete:
            drift = self._identities.drift() or 0j
            velocities = [drift if track.velocity is None else track.velocity for track in tracks]
            self._memory = _Memory(
                weakref.ref(recogniser), options, image.shape, reference, winners, velocities, drift, unknown
            )
        search.timer.lap("track", len(tracks))
        motions = [(track.number, track.velocity if timed else None) for track in tracks]
        return recogniser.conclude(search, options, winners.hypotheses, unknown, motions)

    def _search_changes(self, recogniser: Recogniser, search: Search, memory: _Memory) -> tuple[Unknown, ...]:
        """Keep what is undisturbed, try the rest where it is expected, and ask the index about what then remains."""
        pattern, (hypotheses, support) = search.pattern, memory.winners
        picture, interval = pattern.pyramid.levels[LEVEL], self._identities.interval
        news = changes = find_changes(picture, memory.reference)
        moved = touched_by_changes(changes, recogniser.plane, recogniser.bank.models, hypotheses)
        search.adopt(Accepted(hypotheses[~moved], support[~moved]))
        if not changes.any():
            return memory.unknown
        shift, self._carried = memory.drift * interval, self._carried + 1
        if abs(shift) >= MIN_SHIFT_PX and self._carried % CARRIED_FRAMES:
            news = find_changes_after_shift(
                picture, memory.reference, changes, recogniser.plane, shift, NOVELTY_MARGIN * pattern.threshold
            )
        update_reference(picture, changes, memory.reference)
        search.timer.lap("changes", int(np.count_nonzero(news)))

        expected = hypotheses[moved]
        expected["position"] += np.array(memory.velocities, complex)[moved] * interval
        # A doubtful part takes the cold way, on which its rivals are proposed too.
        search.confirm(
            expected[(expected["rival"] == 0) & (expected["visible"] + expected["outside"] >= COMPLETE_SHARE)]
        )
        interest = dilate_cells(news, recogniser.largest_radius)  # a part is known by edges that did not change, too
        if news is not changes:
            for box in _unconfirmed(search, expected):
                cell_window(interest, box)[:] = 1
        unknown = (
            [_carried(one, shift, changes, search) for one in memory.unknown] if news is not changes else memory.unknown
        )
        stale = tuple(one for one in unknown if one and cell_window(interest, one.box).any())
        kept = tuple(one for one in unknown if one and one not in stale)
        if not interest.any():
            return kept
        for one in stale:
            cell_window(interest, one.box)[:] = 1
        pattern.restrict(interest)
        fresh = recogniser.proposers.run(memory.options.method, search, stale)
        return kept + tuple(
            one
            for one in fresh
            if cell_window(interest, one.box).any() and not any(box_contains(k.box, box_centre(one.box)) for k in kept)
        )


def _unconfirmed(search: Search, expected: Table) -> list[Box]:
    """Around the expected parts that did not turn up whole."""
    tried = search.hypotheses
    whole = (tried["status"] == Status.ACCEPTED.value) & (tried["visible"] + tried["outside"] >= CONFIRMED_SHARE)
    residuals = abs(expected["position"][:, None] - tried["position"][whole]).min(1, initial=np.inf)
    radii = search.bank.models["radius"][expected["model"]] * abs(expected["rotation"])
    lost = residuals > SAME_PART * radii
    plane, radii = search.pattern.pyramid.plane, radii[lost].tolist()
    corners = (
        frame_position(plane, position) - r * (1 + 1j)
        for position, r in zip(expected["position"][lost].tolist(), radii, strict=True)
    )
    return [
        (int(position.real), int(position.imag), int(2 * r), int(2 * r))
        for position, r in zip(corners, radii, strict=True)
    ]


def _carried(unknown: Unknown, shift: complex, changes: Grey, search: Search) -> Unknown | None:
    """An unknown object where the belt has taken it, if it moved at all; None when it has all but left the frame."""
    if not cell_window(changes, unknown.box).any():
        return unknown
    (x, y, width, height), (rows, columns) = unknown.box, search.pattern.pyramid.frame.shape
    shift = raw_shift(search.pattern.pyramid.plane, box_centre(unknown.box), shift)
    x, y = x + round(shift.real), y + round(shift.imag)
    left, top, right, bottom = max(x, 0), max(y, 0), min(x + width, columns), min(y + height, rows)
    if min(right - left, bottom - top) < MIN_SLIVER_PX:
        return None
    return replace(unknown, box=(left, top, right - left, bottom - top))


def _sightings(recogniser: Recogniser, hypotheses: Table) -> list[Observation]:
    radii = recogniser.bank.models["radius"][hypotheses["model"]] * abs(hypotheses["rotation"])
    doubtful = (hypotheses["rival"] > 0) | (hypotheses["visible"] < COMPLETE_SHARE)
    columns = hypotheses["model"].tolist(), hypotheses["position"].tolist(), radii.tolist(), doubtful.tolist()
    return [Observation(recogniser.labels[model], *rest) for model, *rest in zip(*columns, strict=True)]
