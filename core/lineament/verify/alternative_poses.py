"""A nearly symmetric part fits almost as well in a wrong pose. Its discriminative points say which poses to try."""

from __future__ import annotations

import numpy as np

from lineament.extract.pyramid import Pyramid
from lineament.model.bank import ModelBank, allows_rotation
from lineament.refine.scratch import MAX_ALTERNATIVE_POSES, Scratch
from lineament.runtime.arrays import Row
from lineament.runtime.jit import inline, subroutine
from lineament.verify.gradient_check import gradient_agreement

ROTATION_SLACK_RAD = 0.1  # An alternative pose may lie this far outside the model's angles before it is refined.


@inline
def _discriminative_score(bank: ModelBank, pyramid: Pyramid, model: Row, hypothesis: Row) -> float:
    """Return the mean gradient agreement at a model's discriminative points. A silhouette's may have either sign."""
    points = bank.points[model.discriminative_points[0] : model.discriminative_points[1]]
    agreement = gradient_agreement(pyramid, model.work_level, model, points, hypothesis)
    if model.material:
        total = agreement.real + agreement.imag
    else:
        total = agreement.real if hypothesis.sign > 0 else agreement.imag
    return float(np.float32(total / max(len(points), 1)))


@subroutine
def queue_alternative_poses(
    bank: ModelBank, pyramid: Pyramid, min_lead: float, hypothesis: Row, scratch: Scratch
) -> int:
    """Put the best near-symmetric poses of a hypothesis behind it in `scratch.queue`, and return how many there are.

    A pose is queued only if its score exceeds the hypothesis's own by `min_lead`, which may be negative.
    """
    model = bank.models[hypothesis.model]
    queue, scores = scratch.queue[1:], scratch.alternative_scores
    min_score = _discriminative_score(bank, pyramid, model, hypothesis) + min_lead
    scratch.trial_pose[0] = scratch.blank_hypothesis
    alternative = scratch.trial_pose[0]
    alternative.model, alternative.sign, alternative.check = hypothesis.model, hypothesis.sign, hypothesis.check
    queued = 0
    for number in range(model.near_symmetries[0], model.near_symmetries[1]):
        symmetry = bank.near_symmetries[number]
        shift = -np.conj(symmetry.position) if hypothesis.flipped else symmetry.position
        rotation = np.conj(symmetry.rotation) if hypothesis.flipped else symmetry.rotation
        alternative.position = hypothesis.position + hypothesis.rotation * shift
        alternative.rotation = hypothesis.rotation * rotation
        alternative.flipped = hypothesis.flipped ^ symmetry.flipped
        score = _discriminative_score(bank, pyramid, model, alternative)
        if not (score >= min_score and allows_rotation(model, alternative.rotation, ROTATION_SLACK_RAD)):
            continue
        if queued < MAX_ALTERNATIVE_POSES:
            queue[queued], scores[queued] = alternative, score
            queued += 1
        else:
            worst = queued - 1
            for k in range(queued):
                if scores[k] < scores[worst]:
                    worst = k
            if score > scores[worst]:
                queue[worst], scores[worst] = alternative, score
    return queued
