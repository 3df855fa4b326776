"""The cheap test: do the frame's gradients run as a few of the model's normals do?"""

from __future__ import annotations

import math
from typing import NamedTuple

from lineament.extract.pyramid import Pyramid
from lineament.extract.sampling import gradient_near, is_inside
from lineament.geometry.plane_maps import map_direction, plane_to_frame
from lineament.geometry.vectors import cross, dot, scaled
from lineament.model.bank import ModelBank, frame_level, load_points
from lineament.model.model import NORMAL_STEPS, POSITION_STEPS
from lineament.refine.hypotheses import Status
from lineament.runtime.arrays import Grey, Row, Table
from lineament.runtime.jit import inline, nonallocating_kernel, subroutine
from lineament.runtime.simd import VECTOR_WIDTH, vector_sum, where
from lineament.runtime.simd_memory import prefetch

REVERSED_CREDIT = 0.65  # for a silhouette's edge of the other sign, as over something darker than itself,
MAX_REVERSED = 2.0  # up to so many times the credit for the taught sign
CHECK_POINTS = 3 * VECTOR_WIDTH
HURDLES = (0.75, 0.85, 1.0)  # of the least check, after each third of the points; each is spread over the whole model
LAG = 6  # proposals between asking for memory and reading it


class _View(NamedTuple):
    """How a pose lays a model's packed points and normals on a level of the frame."""

    centre: complex
    x_step: complex
    y_step: complex
    nx_step: complex
    ny_step: complex
    floor: float  # the squared gradient that counts half


@inline
def _view_of(pyramid: Pyramid, level: int, model: Row, position: complex, rotation: complex, flipped: bool) -> _View:
    shrink = 1 / (1 << level)
    centre, right, down = plane_to_frame(pyramid.plane, position)  # one affine map is exact enough here
    side, pixel = -1.0 if flipped else 1.0, shrink * model.radius / POSITION_STEPS
    x_axis, y_axis = map_direction(rotation, right, down), map_direction(rotation * 1j, right, down)
    per_normal = 1 / (NORMAL_STEPS * math.sqrt((dot(x_axis, x_axis) + dot(y_axis, y_axis)) / 2 + 1e-20))
    steps = scaled(x_axis, side * pixel), scaled(y_axis, pixel), scaled(y_axis, side * per_normal)
    return _View(
        scaled(centre, shrink), steps[0], steps[1], steps[2], scaled(x_axis, -per_normal), 4 * model.threshold**2
    )


@inline
def _agreement_of_lanes(picture: Grey, view: _View, points: Table, first: int) -> complex:
    point = load_points(points, first)
    position = view.centre + scaled(view.x_step, point.x) + scaled(view.y_step, point.y)
    gradient = gradient_near(picture, position)
    along = cross(gradient, scaled(view.nx_step, point.nx) + scaled(view.ny_step, point.ny))
    value = along * along / (dot(gradient, gradient) + view.floor)
    value = where(is_inside(picture, position, 0.51), value * value, 0.0)
    return complex(vector_sum(where(along > 0, value * value, 0.0)), vector_sum(where(along > 0, 0.0, value * value)))


@subroutine
def gradient_agreement(pyramid: Pyramid, model_level: int, model: Row, points: Table, hypothesis: Row) -> complex:
    """The sum of cos⁸ of the direction error at the points, damped where the gradient is faint.

    The real part counts gradients of the taught sign, and the imaginary part the others.
    """
    level, both = frame_level(model_level, hypothesis.rotation), 0j
    view = _view_of(
        pyramid, level, model, complex(hypothesis.position), complex(hypothesis.rotation), hypothesis.flipped
    )
    for first in range(0, len(points), VECTOR_WIDTH):
        both += _agreement_of_lanes(pyramid.levels[level], view, points, first)
    return both


@inline
def signed_agreement(model: Row, both: complex, sign: int) -> float:
    chosen, other = (both.real, both.imag) if sign > 0 else (both.imag, both.real)
    return chosen + (min(REVERSED_CREDIT * other, MAX_REVERSED * chosen) if model.material else 0.0)


@inline
def _take_hurdle(bank: ModelBank, pyramid: Pyramid, third: int, least_check: float, one: Row) -> None:
    model = bank.models[one.model]
    level, points = (
        frame_level(model.check_level, one.rotation),
        bank.points[model.check_points[0] : model.check_points[1]],
    )
    view = _view_of(pyramid, level, model, complex(one.position), complex(one.rotation), one.flipped)
    both = complex(one.check, one.rank) + _agreement_of_lanes(pyramid.levels[level], view, points, third * VECTOR_WIDTH)
    one.sign = -1 if model.any_polarity and both.imag > both.real else 1
    check = signed_agreement(model, both, one.sign) / max(min(len(points), (third + 1) * VECTOR_WIDTH), 1)
    passed, last = check >= HURDLES[third] * least_check, third == len(HURDLES) - 1
    one.check = where(passed and not last, both.real, check)
    one.rank = where(passed, math.sqrt(one.votes) * check**2 if last else both.imag, 0.0)
    one.sign, one.status = one.sign * passed, where(passed, Status.PROPOSED.value, Status.FAILED_CHECK.value)


@nonallocating_kernel
def check_proposals(
    bank: ModelBank, pyramid: Pyramid, proposals: Table, least_votes: float, least_check: float
) -> None:
    """Check the proposals with enough votes, and give each that passes a rank that rises with its promise."""
    for one in proposals:
        one.rank, one.check, one.sign = 0, 0, one.votes >= least_votes
    # Hurdle by hurdle, so that no proposal waits for the verdict on the one before. Meanwhile `sign` marks those that
    # are still running, and `check` and `rank` hold their two sums.
    for third in range(len(HURDLES)):
        for number in range(len(proposals)):
            if third == 0 and number + 2 * LAG < len(proposals):
                prefetch(bank.models, proposals[number + 2 * LAG].model)
            if number + LAG < len(proposals) and proposals[number + LAG].sign:
                first = bank.models[proposals[number + LAG].model].check_points[0] + third * VECTOR_WIDTH
                for ahead in (0, VECTOR_WIDTH // 2, VECTOR_WIDTH - 1):
                    prefetch(bank.points, first + ahead)
            if proposals[number].sign:
                _take_hurdle(bank, pyramid, third, least_check, proposals[number])


@nonallocating_kernel
def score_rotations(pyramid: Pyramid, models: Table, points: Table, hypotheses: Table) -> None:
    """Note as their check how some work-level points of one model agree at many poses."""
    for hypothesis in hypotheses:
        hypothesis.check = gradient_agreement(pyramid, models[0].work_level, models[0], points, hypothesis).real
