"""The edge network's outputs for each sample point, as probabilities.

Rims, side walls, shadows and sharpening all make intensity steps beside the top face's edge, and often stronger ones.
It may stay uncertain which step is the edge, while a notch is still obvious because it moves all of them. The network
therefore predicts both the edge's offset and its deviation from a good part's edge.
"""

from __future__ import annotations

from functools import lru_cache
from typing import NamedTuple

import numpy as np

from lineament.edge_network.network import Architecture, DirectionContext, NetworkInputs, forward, trained_backend
from lineament.edge_network.sample_points import SamplePoints, direction_weights, neighbourhoods
from lineament.edge_network.strip import strip_features
from lineament.runtime.arrays import Flags, Floats
from lineament.runtime.jit import kernel

MAX_OFFSET_CELLS = 8  # The network locates an edge up to this many cells to each side of a sample point.
# These are the offset classes, in cells. The first means no material in range, and the last that it does not end.
OFFSET_CLASSES = np.arange(-MAX_OFFSET_CELLS - 1, MAX_OFFSET_CELLS + 2)
MAX_LOGIT = 40.0  # Logits are clipped here, so that their exponential cannot overflow.
MIN_LIKELIHOOD = np.float32(1e-18)  # This is added to every class, so that no probability is 0.


class EdgeProbabilities(NamedTuple):
    """The network's four outputs. Each has a row for each sample point, and a column for each class."""

    offsets: Floats  # The classes are the offsets of the top face's edge from the sample point.
    deviations: Floats  # The classes are the offsets of that edge from a good part's, at the same pose and scale.
    occluded: Floats  # The classes are no and yes: something lies on the edge.
    is_hole: Floats  # The classes are no and yes: this point's circle of query points lies around a hole.


OUTPUT_CLASS_COUNTS = len(OFFSET_CLASSES), len(OFFSET_CLASSES), 2, 2  # Each output has this many classes.
# Each output takes these columns of the last layer.
OUTPUT_COLUMNS = [
    slice(end - count, end)
    for count, end in zip(OUTPUT_CLASS_COUNTS, np.cumsum(OUTPUT_CLASS_COUNTS).tolist(), strict=True)
]

# Training showed the network far more defects than a station sees. These priors correct for that.
GOOD_EDGE_PRIOR = 4.0  # An edge without a deviation is this many times likelier than the network says.
UNOCCLUDED_PRIOR = 4.0  # An unoccluded edge is this many times likelier than the network says.
NO_HOLE_PRIOR = 8.0  # A spot that is no hole is this many times likelier than the network says.
_PRIORS = np.concatenate(
    [
        np.ones(len(OFFSET_CLASSES)),
        GOOD_EDGE_PRIOR ** (1 - np.abs(OFFSET_CLASSES) / 2).clip(0),
        [UNOCCLUDED_PRIOR, 1],
        [NO_HOLE_PRIOR, 1],
    ]
).astype(np.float32)


@lru_cache(maxsize=64)
def certain_probabilities(count: int) -> EdgeProbabilities:
    """Return probabilities which say that each of `count` edges is in its place and unoccluded."""
    in_place = np.tile(OFFSET_CLASSES == 0, (count, 1)).astype(np.float32)
    no = np.tile(np.array([1, 0], np.float32), (count, 1))
    return EdgeProbabilities(in_place, in_place, no, no)


def network_inputs(
    strip: Floats, samples: SamplePoints, background: float, material: float, pooled: Flags
) -> NetworkInputs:
    """Return the network's inputs for a strip. Only the `pooled` sample points contribute to the pooling stages."""
    features = strip_features(strip, samples, background, material)
    return NetworkInputs(
        features, neighbourhoods(samples.previous, samples.next), *direction_weights(samples.steps, pooled)
    )


def predict(architecture: Architecture, inputs: NetworkInputs, contexts: list[DirectionContext]) -> EdgeProbabilities:
    """Run the trained network, and return the softmax of each output. `contexts` is as `forward` takes it."""
    logits = forward(architecture, trained_backend(architecture), inputs, contexts)
    likelihoods = np.exp(np.minimum(logits, MAX_LOGIT, out=logits), out=logits)
    return EdgeProbabilities(*_posteriors(likelihoods, _PRIORS))


@kernel
def _posteriors(likelihoods: Floats, priors: Floats) -> list[Floats]:
    """Multiply the likelihoods by the priors, and return one array for each output, with rows that sum to 1."""
    outputs = []
    first = 0
    for count in OUTPUT_CLASS_COUNTS:
        probabilities = np.empty((len(likelihoods), count), np.float32)
        for row in range(len(likelihoods)):
            total = np.float32(0)
            for k in range(count):
                probabilities[row, k] = likelihoods[row, first + k] * priors[first + k] + MIN_LIKELIHOOD
                total += probabilities[row, k]
            for k in range(count):
                probabilities[row, k] /= total
        outputs.append(probabilities)
        first += count
    return outputs
