"""The least-squares pose of a set of matched points, which is updated as each pair is added."""

from __future__ import annotations

import numpy as np

from lineament.geometry.vectors import dot, length, scaled, unit
from lineament.runtime.arrays import Row
from lineament.runtime.jit import subroutine

POINT_PAIRS = np.dtype(
    [
        ("position", np.complex128),  # A model point p lies at `position + rotation * p`.
        ("rotation", np.complex128),  # This has unit length.
        ("best_scale", np.float64),  # This scale would fit best.
        ("count", np.int64),
        ("model_sum", np.complex128),
        ("frame_sum", np.complex128),
        ("products", np.complex128),  # This is the sum of each frame point times its model point's conjugate.
        ("squares", np.float64),  # This is the sum of the model points' squared lengths.
        ("direction_sum", np.complex128),  # This is the sum of the weighted rotations.
    ]
)


@subroutine
def add_pair(pairs: Row, model_point: complex, frame_point: complex, weighted_rotation: complex) -> None:
    """Add a model point and the frame point that it matches, and update the pose.

    `weighted_rotation` is the rotation that their directions imply, times a weight in square pixels. The directions
    decide the rotation until points that lie far apart outweigh them.
    """
    pairs.count += 1
    pairs.model_sum += model_point
    pairs.frame_sum += frame_point
    pairs.products += frame_point * model_point.conjugate()
    pairs.squares += dot(model_point, model_point)
    pairs.direction_sum += weighted_rotation
    model_mean = scaled(pairs.model_sum, 1 / pairs.count)
    covariance = pairs.products - pairs.frame_sum * model_mean.conjugate()
    pairs.rotation = unit(covariance + pairs.direction_sum)
    pairs.position = scaled(pairs.frame_sum, 1 / pairs.count) - pairs.rotation * model_mean
    weight = length(pairs.direction_sum) + 1e-9
    pairs.best_scale = (length(covariance) + weight) / (pairs.squares - dot(pairs.model_sum, model_mean) + weight)
