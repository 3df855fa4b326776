"""The shift that the parts on a belt share between two frames, found by voting and so without any prediction."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from lineament.geometry.neighbours import pairs_within
from lineament.runtime.arrays import ComplexArray, Ints

MAX_VOTERS = 32  # At most this many parts of the new frame vote.
MAX_SHIFT_RADII = 8.0  # A vote lies within this many of its part's radii of the expected shift.
MAX_LONE_SHIFT_RADII = 4.0  # A single vote counts only within this many radii, and only if no velocity is known.
SAME_SHIFT_RADII = 0.1  # Two votes agree within this many of a part's radii.
SAME_HEADING_RAD = 0.1  # A part votes for an earlier one whose heading differs by less than this.
MIN_VOTE_SHARE = 1 / 3  # A shift needs the votes of this share of the parts.
NEAR_BEST_SHARE = 0.75  # Equal parts at a regular pitch support several shifts, each with this share of the best votes.
IN_VIEW_RADII = 0.5  # A part whose centre lies this far inside the frame should be found.
MAX_COMPARED_SHIFTS = 256  # Of such shifts, this many of the nearest are tested for parts that appear from nowhere.

View = tuple[complex, complex]  # These are the top left and the bottom right corner of the frame, in the plane.


class Observation(NamedTuple):
    """An observation is one part as one frame shows it."""

    model: str
    position: complex  # This is the part's centre.
    radius: float
    doubtful: bool  # The part is ambiguous or partly occluded.
    heading: complex  # This unit vector rotates with the part, and is the same for all of its symmetric poses.


def common_shift(
    earlier: Sequence[Observation], now: Sequence[Observation], expected: complex, any_velocity: bool, view: View
) -> complex | None:
    """Return the shift that takes most earlier parts onto parts of the same model and heading, if there is one.

    Of shifts with about equal support, the nearest to `expected` wins. If no earlier part has a velocity yet, a shift
    that brings the new parts in over the frame's border comes first.
    """
    names = {each.model for each in earlier}
    voters = [each for each in now if each.model in names]
    if not voters:
        return None
    voters = voters[:: -(-len(voters) // MAX_VOTERS)]
    sources = np.array([each.position - expected for each in voters])
    reach = np.array([MAX_SHIFT_RADII * each.radius for each in voters])
    pairs = pairs_within(sources, reach, np.array([each.position for each in earlier])).T.tolist()
    votes = [
        (voters[voter].position - earlier[other].position, voters[voter].radius)
        for voter, other in pairs
        if voters[voter].model == earlier[other].model
        and abs(voters[voter].heading - earlier[other].heading) < SAME_HEADING_RAD
    ]
    if not votes:
        return None
    shifts, radii = (np.array(column) for column in zip(*votes, strict=True))
    support = np.bincount(pairs_within(shifts, SAME_SHIFT_RADII * radii, shifts)[0])
    deviations = np.where(support >= NEAR_BEST_SHARE * support.max(), abs(shifts - expected), np.inf)
    best = int(deviations.argmin())
    if not any_velocity and deviations[best] > SAME_SHIFT_RADII * radii[best]:
        rivals = deviations.argsort(kind="stable")[: min(np.isfinite(deviations).sum(), MAX_COMPARED_SHIFTS)]
        from_nowhere = (_count_in_view(voters, shifts[rivals], view) - support[rivals]).clip(0)
        best = int(rivals[from_nowhere.argmin()])
    if support[best] < MIN_VOTE_SHARE * min(len(voters), len(earlier)):
        return None
    if support[best] == 1 and (any_velocity or deviations[best] > MAX_LONE_SHIFT_RADII * radii[best]):
        return None
    return complex(shifts[best])


def _count_in_view(parts: Sequence[Observation], shifts: ComplexArray, view: View) -> Ints:
    """Return for each shift how many of the parts lay well within the frame before it."""
    sources = np.array([each.position for each in parts]) - shifts[:, None]
    from_start, to_end = sources - view[0], view[1] - sources
    to_border = np.minimum.reduce([from_start.real, from_start.imag, to_end.real, to_end.imag])
    return np.asarray((to_border > [IN_VIEW_RADII * each.radius for each in parts]).sum(axis=1))
