"""Decides which of the parts that are being followed each detection of a frame shows."""

from __future__ import annotations

from collections.abc import Callable, Sequence

import numpy as np

from lineament.geometry.neighbours import pairs_within
from lineament.line.followed_part import FollowedPart
from lineament.line.work_plane import LocatedPart

GATE_RADII = 0.4  # A part may lie this far from its predicted place.

Matches = dict[int, FollowedPart]  # The key is the detection's index.


def match_by_track(
    matches: Matches,
    parts: Sequence[LocatedPart],
    followed: Sequence[FollowedPart],
    accept: Callable[[LocatedPart, FollowedPart], bool] = lambda *_: True,
) -> None:
    """Add the unmatched detections that have the track id of an unmatched part, if `accept` agrees."""
    by_track = {each.seen.detection.track: each for each in _unmatched(matches, followed)}
    by_track.pop(None, None)
    for index, part in enumerate(parts):
        earlier = None if index in matches else by_track.pop(part.detection.track, None)
        if earlier and accept(part, earlier):
            matches[index] = earlier


def match_by_place(
    matches: Matches,
    parts: Sequence[LocatedPart],
    predicted: dict[FollowedPart, complex],
    *,
    may_rename: bool,
) -> None:
    """Add the unmatched detections that lie where an unmatched part should be: the same models first, then nearest."""
    indices = [index for index in range(len(parts)) if index not in matches]
    if not indices or not (followed := _unmatched(matches, list(predicted))):
        return
    centres = np.array([parts[index].centre for index in indices])
    gates = np.array([GATE_RADII * parts[index].radius for index in indices])
    pairs = []
    for row, other in pairs_within(centres, gates, np.array([predicted[each] for each in followed])).T.tolist():
        part, earlier = parts[indices[row]], followed[other]
        renamed = part.detection.model != earlier.seen.detection.model
        if may_rename or not renamed:
            pairs.append((renamed, abs(part.centre - predicted[earlier]), indices[row], other))
    used = set()
    for *_, index, other in sorted(pairs):
        if index not in matches and other not in used:
            matches[index] = followed[other]
            used.add(other)


def _unmatched(matches: Matches, followed: Sequence[FollowedPart]) -> list[FollowedPart]:
    matched = set(matches.values())
    return [each for each in followed if each not in matched]
