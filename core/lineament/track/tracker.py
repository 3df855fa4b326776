"""One camera's memory of its last frame, so that only what changed is searched again."""

from __future__ import annotations

import weakref
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from lineament.extract.line_pattern import cells_within, widened
from lineament.geometry.plane_maps import raw_place
from lineament.options import SearchOptions
from lineament.recogniser import Recogniser
from lineament.records import Box, Result, Unknown, contains, middle_of
from lineament.refine.hypotheses import Fate
from lineament.runtime.arrays import Grey, Table
from lineament.track.changes import LEVEL, disturbed, find_changes, find_novelties, raw_shift, remember
from lineament.track.identities import Identities, Sighting
from lineament.verify.evidence import WHOLE
from lineament.verify.search import CONFIRMED_SHARE, Search, Winners

LEAST_SHIFT_PX = 2.0  # a frame: when most parts move so far together, what has only moved with them is not searched,
CARRIED_FRAMES = 8  # but on one frame in so many
NOVELTY_MARGIN = 4.0  # grey levels, for each unit of the faintest edge that a model needs
SAME_PART = 0.25  # of its radius, from where it was expected
LEAST_SLIVER_PX = 16


class _Memory(NamedTuple):
    recogniser: weakref.ref[Recogniser]  # a silent camera must not hold on to a replaced library
    options: SearchOptions
    shape: tuple[int, ...]
    reference: Grey
    winners: Winners
    velocities: list[complex]  # of each winner
    drift: complex  # the velocity of most
    unknown: tuple[Unknown, ...]


class Tracker:
    """Its answers are those of a cold search, with a `track` and, given frame times, a `velocity` for each part."""

    def __init__(self) -> None:
        self._identities = Identities()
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
            reference, unknown = picture.copy(), recogniser.methods.run(options.method, search)
        winners = search.winners()
        tracks = self._identities.assign(_sightings(recogniser, winners.fits))
        if search.complete:
            drift = self._identities.drift() or 0j
            velocities = [drift if track.velocity is None else track.velocity for track in tracks]
            self._memory = _Memory(
                weakref.ref(recogniser), options, image.shape, reference, winners, velocities, drift, unknown
            )
        search.clock.lap("track", len(tracks))
        motions = [(track.number, track.velocity if timed else None) for track in tracks]
        return recogniser.conclude(search, options, winners.fits, unknown, motions)

    def _search_changes(self, recogniser: Recogniser, search: Search, memory: _Memory) -> tuple[Unknown, ...]:
        """Keep what is undisturbed, try the rest where it is expected, and ask the index about what then remains."""
        pattern, (fits, support) = search.pattern, memory.winners
        picture, interval = pattern.pyramid.levels[LEVEL], self._identities.interval
        news = changes = find_changes(picture, memory.reference)
        moved = disturbed(changes, recogniser.plane, recogniser.bank.models, fits)
        search.adopt(Winners(fits[~moved], support[~moved]))
        if not changes.any():
            return memory.unknown
        shift, self._carried = memory.drift * interval, self._carried + 1
        if abs(shift) >= LEAST_SHIFT_PX and self._carried % CARRIED_FRAMES:
            news = find_novelties(
                picture, memory.reference, changes, recogniser.plane, shift, NOVELTY_MARGIN * pattern.threshold
            )
        remember(picture, changes, memory.reference)
        search.clock.lap("changes", int(np.count_nonzero(news)))

        expected = fits[moved]
        expected["at"] += np.array(memory.velocities, complex)[moved] * interval
        # A doubtful part takes the cold way, on which its rivals are proposed too.
        search.confirm(expected[(expected["rival"] == 0) & (expected["visible"] + expected["outside"] >= WHOLE)])
        interest = widened(news, recogniser.largest_radius)  # a part is known by edges that did not change, too
        if news is not changes:
            for box in _unconfirmed(search, expected):
                cells_within(interest, box)[:] = 1
        unknown = (
            [_carried(one, shift, changes, search) for one in memory.unknown] if news is not changes else memory.unknown
        )
        stale = tuple(one for one in unknown if one and cells_within(interest, one.box).any())
        kept = tuple(one for one in unknown if one and one not in stale)
        if not interest.any():
            return kept
        for one in stale:
            cells_within(interest, one.box)[:] = 1
        pattern.narrow(interest)
        fresh = recogniser.methods.run(memory.options.method, search, stale)
        return kept + tuple(
            one
            for one in fresh
            if cells_within(interest, one.box).any() and not any(contains(k.box, middle_of(one.box)) for k in kept)
        )


def _unconfirmed(search: Search, expected: Table) -> list[Box]:
    """Around the expected parts that did not turn up whole."""
    tried = search.tried
    whole = (tried["fate"] == Fate.ACCEPTED.value) & (tried["visible"] + tried["outside"] >= CONFIRMED_SHARE)
    gaps = abs(expected["at"][:, None] - tried["at"][whole]).min(1, initial=np.inf)
    radii = search.bank.models["radius"][expected["model"]] * abs(expected["turn"])
    lost = gaps > SAME_PART * radii
    plane, radii = search.pattern.pyramid.plane, radii[lost].tolist()
    corners = (raw_place(plane, at) - r * (1 + 1j) for at, r in zip(expected["at"][lost].tolist(), radii, strict=True))
    return [(int(at.real), int(at.imag), int(2 * r), int(2 * r)) for at, r in zip(corners, radii, strict=True)]


def _carried(unknown: Unknown, shift: complex, changes: Grey, search: Search) -> Unknown | None:
    """An unknown object where the belt has taken it, if it moved at all; None when it has all but left the frame."""
    if not cells_within(changes, unknown.box).any():
        return unknown
    (x, y, width, height), (rows, columns) = unknown.box, search.pattern.pyramid.sharp.shape
    shift = raw_shift(search.pattern.pyramid.plane, middle_of(unknown.box), shift)
    x, y = x + round(shift.real), y + round(shift.imag)
    left, top, right, bottom = max(x, 0), max(y, 0), min(x + width, columns), min(y + height, rows)
    if min(right - left, bottom - top) < LEAST_SLIVER_PX:
        return None
    return replace(unknown, box=(left, top, right - left, bottom - top))


def _sightings(recogniser: Recogniser, fits: Table) -> list[Sighting]:
    radii = recogniser.bank.models["radius"][fits["model"]] * abs(fits["turn"])
    doubtful = (fits["rival"] > 0) | (fits["visible"] < WHOLE)
    columns = fits["model"].tolist(), fits["at"].tolist(), radii.tolist(), doubtful.tolist()
    return [Sighting(recogniser.labels[model], *rest) for model, *rest in zip(*columns, strict=True)]
