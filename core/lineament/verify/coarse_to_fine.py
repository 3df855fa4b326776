"""Coarse-to-fine refinement from the check level to the work level, which gives up as soon as too little matches."""

from __future__ import annotations

from lineament.extract.pyramid import Pyramid
from lineament.geometry.vectors import length
from lineament.model.bank import ModelBank, level_points
from lineament.model.model import MAX_POINTS
from lineament.refine.edge_probes import MAX_SEARCH_STEPS, frame_level_for
from lineament.refine.pose import COARSE_POINTS, refine_on_level
from lineament.refine.scratch import Scratch
from lineament.runtime.arrays import Row
from lineament.runtime.jit import subroutine
from lineament.verify.holes import background_share

FIRST_STEP_POINTS = 32  # The first refinement step on a level uses this many points.
INTERIM_SHARE = 0.9  # While refinement is under way, this share of the required inliers is enough.
CONVERGED_MOVE_PX = 0.5  # Refinement stops when the outline moves less than this, in pixels of the work level.
MAX_BACKGROUND_SHARE = 0.1  # After the first step, this share of a silhouette's material may lie on background.
TRUSTED_INLIER_SHARE = 0.75  # A silhouette with this share of inliers skips that test.
# A nearly symmetric silhouette needs only this share, because a wrong rotation may lead to the right one.
SYMMETRIC_TRUSTED_INLIER_SHARE = 0.6


@subroutine
def refine_coarse(bank: ModelBank, pyramid: Pyramid, min_share: float, hypothesis: Row, scratch: Scratch) -> bool:
    """Refine a hypothesis on the check level, and return whether enough of it matched. Most wrong ones end here."""
    model = bank.models[hypothesis.model]
    level = model.check_level
    count = min(len(level_points(bank, model, level)), FIRST_STEP_POINTS)
    hypothesis.coarse_inlier_share = refine_on_level(bank, pyramid, level, count, MAX_SEARCH_STEPS, hypothesis, scratch)
    if hypothesis.coarse_inlier_share < INTERIM_SHARE**2 * min_share:
        return False
    nearly_symmetric = model.near_symmetries[1] > model.near_symmetries[0]
    trusted_share = SYMMETRIC_TRUSTED_INLIER_SHARE if nearly_symmetric else TRUSTED_INLIER_SHARE
    if model.material and hypothesis.coarse_inlier_share < trusted_share:
        frame = frame_level_for(pyramid, level, hypothesis)
        thumbnail = bank.thumbnails[model.thumbnail_start :]
        if background_share(frame, model, thumbnail, hypothesis, scratch.probes, count) > MAX_BACKGROUND_SHARE:
            return False
    hypothesis.coarse_inlier_share = refine_on_level(bank, pyramid, level, COARSE_POINTS, 1, hypothesis, scratch)
    return bool(hypothesis.coarse_inlier_share >= min_share)


@subroutine
def refine_fine(bank: ModelBank, pyramid: Pyramid, min_share: float, hypothesis: Row, scratch: Scratch) -> bool:
    """Refine a hypothesis down to the work level, and return whether enough of it matched at every step."""
    model = bank.models[hypothesis.model]
    # The loop runs two steps past the work level. Those steps stay on the work level, and use every point.
    for level in range(model.check_level - 1, model.work_level - 3, -1):
        position, rotation = hypothesis.position, hypothesis.rotation
        all_points = level < model.work_level
        max_points = MAX_POINTS if all_points else FIRST_STEP_POINTS
        inlier_share = refine_on_level(bank, pyramid, max(level, model.work_level), max_points, 1, hypothesis, scratch)
        if inlier_share < INTERIM_SHARE * min_share:
            return False
        if all_points:
            moved_px = length(hypothesis.position - position) + length(hypothesis.rotation - rotation) * model.radius
            if moved_px < CONVERGED_MOVE_PX * (1 << model.work_level):
                break
    return True
