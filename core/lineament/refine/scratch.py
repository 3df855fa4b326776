"""The scratch buffers of refinement and verification, whose kernels cannot allocate. Each thread has its own set.

Arrays that belong together are the fields of one record, which kernels pass as a single pointer.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from lineament.geometry.least_squares import LinearProblem, new_problem
from lineament.model.model import MAX_POINTS, MODEL_POINT
from lineament.refine.edge_probes import MAX_PROBES, PADDED_PROBES, PROBES
from lineament.refine.hypotheses import HYPOTHESIS
from lineament.refine.measurements import MEASUREMENTS
from lineament.runtime.arrays import Floats, Row, Table

POSE_PARAMETERS = 4  # A pose has a shift in x and y, a rotation and a scale.
GREY_LEVELS = 256
GRID_CELLS = 128  # A square grid with this many cells per side has room for any thumbnail.
TEXTURE_BLOCKS = 6  # Texture correlation divides each side of a thumbnail into this many blocks.
MAX_LAYER_WIDTH = 64  # No hidden layer of the scorer has more units.
MAX_ALTERNATIVE_POSES = 5  # The cascade tries at most this many near-symmetric poses of one hypothesis.

_HISTOGRAMS = np.dtype(
    [
        ("inner", np.int32, (GREY_LEVELS,)),  # This counts the intensities just inside an outline.
        ("outer", np.int32, (GREY_LEVELS,)),  # This counts the intensities just outside it.
        ("surroundings", np.int32, (GREY_LEVELS,)),  # This counts the intensities beyond the part's shadow.
    ]
)
_ACTIVATIONS = np.dtype([(layer, np.float32, (MAX_LAYER_WIDTH,)) for layer in ("first", "second")])
_FIRST_MEASUREMENT = HYPOTHESIS.fields[MEASUREMENTS[0]][1]  # type: ignore[index]  # This is an offset in bytes.
_TEXTURE = np.dtype(
    [
        ("patch", np.float32, (GRID_CELLS**2,)),  # This is the frame under the thumbnail, in rows of GRID_CELLS.
        # The next fields have one element for each sampled cell of the thumbnail.
        ("template_intensity", np.float32, (PADDED_PROBES,)),
        ("frame_intensity", np.float32, (PADDED_PROBES,)),
        ("template_energy", np.float32, (PADDED_PROBES,)),  # This is the magnitude of the thumbnail's gradient.
        ("frame_energy", np.float32, (PADDED_PROBES,)),  # This is the magnitude of the frame's gradient.
        ("product", np.float32, (PADDED_PROBES,)),  # This is the dot product of the two square-rooted gradients.
        ("block", np.uint8, (PADDED_PROBES,)),  # The cell lies in this block.
        ("unmasked", np.uint8, (PADDED_PROBES,)),  # None of the cell's four neighbours is masked.
        # The next fields are sums over the cells of each block.
        ("block_template_energy", np.float32, (TEXTURE_BLOCKS**2,)),
        ("block_frame_energy", np.float32, (TEXTURE_BLOCKS**2,)),
        ("block_product", np.float32, (TEXTURE_BLOCKS**2,)),
    ],
    align=True,
)


class Scratch(NamedTuple):
    """The scratch buffers of one thread."""

    probes: Row
    problem: LinearProblem  # This is the least-squares problem of a pose.
    histograms: Row
    texture: Row  # Texture correlation uses this.
    unowned_points: Table  # These are the check points of a proposal whose edges have no owner.
    blank_hypothesis: Row  # This stays all zero, and each new hypothesis starts as a copy of it.
    queue: Table  # The cascade keeps here the hypothesis under test, followed by its alternative poses.
    alternative_scores: Floats  # This is the gradient agreement of each of those alternative poses.
    trial_pose: Table  # Its one row is an alternative pose, or a shifted one from which texture alignment restarts.
    scored: Table  # Its one row is a copy of the hypothesis that is being scored.
    scored_measurements: Floats  # This is a view of that row's measurements as a vector.
    activations: Row  # These are the outputs of the scorer's hidden layers.


def new_scratch() -> Scratch:
    """Allocate a set of scratch buffers."""
    scored = np.empty(1, HYPOTHESIS)
    return Scratch(
        probes=np.empty(1, PROBES)[0],
        problem=new_problem(POSE_PARAMETERS, MAX_PROBES),
        histograms=np.empty(1, _HISTOGRAMS)[0],
        texture=np.empty(1, _TEXTURE)[0],
        unowned_points=np.empty(MAX_POINTS, MODEL_POINT),
        blank_hypothesis=np.zeros(1, HYPOTHESIS)[0],
        queue=np.zeros(1 + MAX_ALTERNATIVE_POSES, HYPOTHESIS),
        alternative_scores=np.empty(MAX_ALTERNATIVE_POSES, np.float32),
        trial_pose=np.zeros(1, HYPOTHESIS),
        scored=scored,
        scored_measurements=np.ndarray(len(MEASUREMENTS), np.float32, scored.view(np.uint8), _FIRST_MEASUREMENT),
        activations=np.empty(1, _ACTIVATIONS)[0],
    )
