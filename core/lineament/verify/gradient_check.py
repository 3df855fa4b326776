"""The gradient check: a cheap test of whether the frame's gradients point along a few of the model's normals."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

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

OPPOSITE_SIGN_WEIGHT = 0.65  # A silhouette's edge of the opposite sign, as over something darker, counts this much.
MAX_OPPOSITE_RATIO = 2.0  # Such edges add at most this many times the agreement of the expected sign.
# The check runs in stages of one SIMD vector of points, each of which is spread over the whole model.
STAGE_SHARES = (0.75, 0.85, 1.0)  # After each stage, a proposal needs this share of the required score.
CHECK_POINTS = len(STAGE_SHARES) * VECTOR_WIDTH
BORDER_MARGIN_PX = 0.51  # A gradient cannot be measured nearer than this to the border of its level.
PREFETCH_DISTANCE = 6  # Memory is requested this many proposals before it is read.

_PROGRESS = np.dtype(
    [
        ("agreement", np.complex64),  # This is the sum over the stages so far, as `gradient_agreement` returns it.
        ("running", np.bool_),  # The proposal has passed every stage so far.
    ],
    align=True,
)


class _Projection(NamedTuple):
    """The affine map from a model's packed points and normals to one level of the frame."""

    centre: complex
    x_step: complex
    y_step: complex
    nx_step: complex  # The two normal steps give the edge's tangent, which an affine map preserves.
    ny_step: complex
    damping: float  # This is added to each squared gradient, so that a faint one counts less.


@inline
def _projection_of(pyramid: Pyramid, level: int, model: Row, pose: Row) -> _Projection:
    """Return the projection for the pose of a proposal or a hypothesis."""
    rotation = complex(pose.rotation)
    to_level = 1 / (1 << level)
    centre, right, down = plane_to_frame(pyramid.plane, complex(pose.position))  # One affine map is exact enough here.
    x_sign = -1.0 if pose.flipped else 1.0
    per_position = to_level * model.radius / POSITION_STEPS
    x_axis, y_axis = map_direction(rotation, right, down), map_direction(rotation * 1j, right, down)
    per_normal = 1 / (NORMAL_STEPS * math.sqrt((dot(x_axis, x_axis) + dot(y_axis, y_axis)) / 2 + 1e-20))
    return _Projection(
        scaled(centre, to_level),
        scaled(x_axis, x_sign * per_position),
        scaled(y_axis, per_position),
        scaled(y_axis, x_sign * per_normal),
        scaled(x_axis, -per_normal),
        4 * model.threshold**2,
    )


@inline
def _vector_agreement(picture: Grey, projection: _Projection, points: Table, first: int) -> complex:
    """Return the gradient agreement of the one SIMD vector of points that starts at `first`."""
    point = load_points(points, first)
    position = projection.centre + scaled(projection.x_step, point.x) + scaled(projection.y_step, point.y)
    gradient = gradient_near(picture, position)
    along_normal = cross(gradient, scaled(projection.nx_step, point.nx) + scaled(projection.ny_step, point.ny))
    cos2 = along_normal * along_normal / (dot(gradient, gradient) + projection.damping)
    cos4 = where(is_inside(picture, position, BORDER_MARGIN_PX), cos2 * cos2, 0.0)
    taught_sign = along_normal > 0
    return complex(vector_sum(where(taught_sign, cos4 * cos4, 0.0)), vector_sum(where(taught_sign, 0.0, cos4 * cos4)))


@subroutine
def gradient_agreement(pyramid: Pyramid, model_level: int, model: Row, points: Table, hypothesis: Row) -> complex:
    """Return the sum of cos⁸ of the angle between normal and gradient at the points, damped for faint gradients.

    The real part counts gradients of the taught sign, and the imaginary part the others.
    """
    level = frame_level(model_level, hypothesis.rotation)
    projection = _projection_of(pyramid, level, model, hypothesis)
    agreement = 0j
    for first in range(0, len(points), VECTOR_WIDTH):
        agreement += _vector_agreement(pyramid.levels[level], projection, points, first)
    return agreement


@inline
def signed_agreement(model: Row, agreement: complex, sign: int) -> float:
    """Return the agreement for one polarity. A silhouette gets some credit for the opposite one too."""
    expected, opposite = (agreement.real, agreement.imag) if sign > 0 else (agreement.imag, agreement.real)
    return expected + (min(OPPOSITE_SIGN_WEIGHT * opposite, MAX_OPPOSITE_RATIO * expected) if model.material else 0.0)


def check_proposals(bank: ModelBank, pyramid: Pyramid, proposals: Table, min_votes: float, min_check: float) -> None:
    """Score the proposals that have enough votes. Each that passes gets its polarity and a rank above 0."""
    _run_stages(bank, pyramid, proposals, min_votes, min_check, np.empty(len(proposals), _PROGRESS))


@nonallocating_kernel
def _run_stages(
    bank: ModelBank, pyramid: Pyramid, proposals: Table, min_votes: float, min_check: float, progress: Table
) -> None:
    """Run each stage on all proposals before the next, so that the processor need not wait for any one result."""
    for number in range(len(proposals)):
        proposal = proposals[number]
        proposal.rank = proposal.check = proposal.sign = 0
        progress[number].agreement = 0
        progress[number].running = proposal.votes >= min_votes
    for stage in range(len(STAGE_SHARES)):
        for number in range(len(proposals)):
            upcoming = number + PREFETCH_DISTANCE
            if stage == 0 and upcoming + PREFETCH_DISTANCE < len(proposals):
                prefetch(bank.models, proposals[upcoming + PREFETCH_DISTANCE].model)
            if upcoming < len(proposals) and progress[upcoming].running:
                first = bank.models[proposals[upcoming].model].check_points[0] + stage * VECTOR_WIDTH
                for lane in (0, VECTOR_WIDTH // 2, VECTOR_WIDTH - 1):
                    prefetch(bank.points, first + lane)
            if progress[number].running:
                _run_stage(bank, pyramid, stage, min_check, proposals[number], progress[number])


@inline
def _run_stage(bank: ModelBank, pyramid: Pyramid, stage: int, min_check: float, proposal: Row, progress: Row) -> None:
    """Add one stage's points to a proposal's score, and decide whether it goes on."""
    model = bank.models[proposal.model]
    level = frame_level(model.check_level, proposal.rotation)
    points = bank.points[model.check_points[0] : model.check_points[1]]
    projection = _projection_of(pyramid, level, model, proposal)
    agreement = progress.agreement + _vector_agreement(pyramid.levels[level], projection, points, stage * VECTOR_WIDTH)
    sign = -1 if model.any_polarity and agreement.imag > agreement.real else 1
    check = signed_agreement(model, agreement, sign) / max(min(len(points), (stage + 1) * VECTOR_WIDTH), 1)
    passed = check >= STAGE_SHARES[stage] * min_check
    progress.agreement = agreement
    progress.running = passed
    proposal.check = check
    proposal.sign = sign * passed
    proposal.status = where(passed, Status.PROPOSED.value, Status.FAILED_CHECK.value)
    if stage == len(STAGE_SHARES) - 1:
        proposal.rank = where(passed, math.sqrt(proposal.votes) * check**2, 0.0)


@nonallocating_kernel
def score_rotations(pyramid: Pyramid, models: Table, points: Table, hypotheses: Table) -> None:
    """Set the `check` of each pose of one model to the gradient agreement at some of its work-level points."""
    for hypothesis in hypotheses:
        hypothesis.check = gradient_agreement(pyramid, models[0].work_level, models[0], points, hypothesis).real
