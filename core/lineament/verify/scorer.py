"""The scorer: a small multilayer perceptron that turns a hypothesis's measurements into log-odds that it is right.

`python -m lineament_tools.training.verifier` fits its weights.
"""

from __future__ import annotations

import math
from functools import cache
from pathlib import Path

import numpy as np

from lineament.refine.hypotheses import Status
from lineament.refine.measurements import MEASUREMENTS
from lineament.refine.scratch import MAX_LAYER_WIDTH, Scratch
from lineament.runtime.arrays import Floats, Row, Table
from lineament.runtime.jit import inline, nonallocating_kernel, subroutine
from lineament.runtime.simd import VECTOR_WIDTH
from lineament.runtime.simd_memory import load, store

WEIGHTS_FILE = Path(__file__).with_name("scorer_weights.npy")
INPUTS = len(MEASUREMENTS)
FIRST_WIDTH = MAX_LAYER_WIDTH  # The first hidden layer has this many units.
SECOND_WIDTH = 32  # The second hidden layer has this many units.

# A layer is a matrix with one row for each input, and a last row of biases.
SCORER = np.dtype(
    [
        ("scales", np.float32, (INPUTS,)),  # A measurement x enters as x / (|x| + scale), which is between -1 and 1.
        ("first", np.float32, ((INPUTS + 1) * FIRST_WIDTH,)),
        ("second", np.float32, ((FIRST_WIDTH + 1) * SECOND_WIDTH,)),
        ("output", np.float32, (SECOND_WIDTH + 1,)),
    ]
)


@cache
def fitted_scorer() -> Row:
    """Return the weights that come with the package."""
    scorer: Row = np.load(WEIGHTS_FILE)[0]
    return scorer


def log_odds_of(probability: float) -> float:
    """Return the natural logarithm of the odds of a probability."""
    return math.log(probability / (1 - probability))


def probability_of(log_odds: float) -> float:
    """Return the probability that has these log-odds."""
    return (1 + math.tanh(log_odds / 2)) / 2


_compiled_log_odds_of = inline(log_odds_of)


@inline
def status_by_confidence(model: Row, hypothesis: Row, search_log_odds: float) -> int:
    """Return the status of a scored hypothesis. Its model's own minimum confidence replaces the search's."""
    required = _compiled_log_odds_of(model.min_confidence) if model.min_confidence else search_log_odds
    return Status.ACCEPTED.value if hypothesis.log_odds >= required else Status.LOW_CONFIDENCE.value


@inline
def _rectified_layer(inputs: Floats, count: int, weights: Floats, width: int, outputs: Floats) -> None:
    """Multiply `count` inputs by a layer's weights, add its biases, and clip the results at 0."""
    for first in range(0, width, VECTOR_WIDTH):
        total = load(weights, count * width + first)
        for k in range(count):
            total += inputs[k] * load(weights, k * width + first)
        store(outputs, first, max(total, 0.0))


@subroutine
def score_hypothesis(scorer: Row, hypothesis: Row, scratch: Scratch) -> None:
    """Set the log-odds of a hypothesis from its measurements."""
    scratch.scored[0] = hypothesis
    inputs, first, second = scratch.scored_measurements, scratch.activations.first, scratch.activations.second
    for k in range(INPUTS):
        inputs[k] /= abs(inputs[k]) + scorer.scales[k]
    _rectified_layer(inputs, INPUTS, scorer.first, FIRST_WIDTH, first)
    _rectified_layer(first, FIRST_WIDTH, scorer.second, SECOND_WIDTH, second)
    log_odds = scorer.output[SECOND_WIDTH]
    for k in range(SECOND_WIDTH):
        log_odds += second[k] * scorer.output[k]
    hypothesis.log_odds = log_odds


@nonallocating_kernel
def score_hypotheses(scorer: Row, hypotheses: Table, scratch: Scratch) -> None:
    """Set the log-odds of each hypothesis from its measurements."""
    for hypothesis in hypotheses:
        score_hypothesis(scorer, hypothesis, scratch)
