"""Fitting the scorer's weights by minimising the cross-entropy with Adam, which makes its log-odds calibrated."""

from __future__ import annotations

import math
from collections.abc import Sequence
from itertools import pairwise

import numpy as np
from scipy.special import expit

from lineament.refine.measurements import MEASUREMENTS
from lineament.runtime.arrays import Floats, Row
from lineament.verify.scorer import FIRST_WIDTH, INPUTS, SCORER, SECOND_WIDTH
from lineament_tools.training.verifier.examples import Examples

BATCH_SIZE = 512
PEAK_LEARNING_RATE = 4e-3
WEIGHT_DECAY = 0.05  # Each step shrinks the weights by this multiple of the learning rate.
INPUT_NOISE = 0.08  # Noise of this many standard deviations keeps the fit from relying on details of the simulation.
ROUGH_EPOCHS = 16  # An epoch draws as many examples as their weights add up to.
FINAL_EPOCHS = 80
EASY_ERROR = 0.01  # An example is easy when the rough scorer's probability is this near to its label.
EASY_STRIDE = 8.0  # Easy examples are drawn this many times less often, and count this many times more.
MOMENT_DECAYS = (0.9, 0.995)  # Adam's running means of the gradient and of its square decay by these factors.
INITIAL_LOG_ODDS_RANGE = 24.0  # The first round's log-odds span this, from no evidence to infinite evidence.


def initial_scorer() -> Row:
    """Return weights that look at the evidence of the edges alone. The first round searches with them."""
    layers = [np.zeros((inputs + 1, width)) for inputs, width in pairwise((INPUTS, FIRST_WIDTH, SECOND_WIDTH, 1))]
    layers[0][MEASUREMENTS.index("evidence_ratio"), 0] = layers[1][0, 0] = 1
    layers[2][[0, -1], 0] = INITIAL_LOG_ODDS_RANGE, -INITIAL_LOG_ODDS_RANGE / 2
    return _packed(np.ones(INPUTS), layers)


def _packed(scales: Floats, layers: Sequence[Floats]) -> Row:
    return np.array([(scales, *(layer.ravel() for layer in layers))], SCORER)[0]


def _gradients(layers: list[Floats], inputs: Floats, labels: Floats, factors: Floats) -> list[Floats]:
    """Return the gradient of a batch's weighted mean cross-entropy for each layer."""
    activations = [inputs]
    for layer in layers[:-1]:
        activations.append(np.maximum(activations[-1] @ layer[:-1] + layer[-1], 0))
    errors = (expit(activations[-1] @ layers[-1][:-1] + layers[-1][-1]) - labels[:, None]) / len(labels)
    errors *= factors[:, None]
    gradients = []
    for layer, activation in zip(layers[::-1], activations[::-1], strict=True):
        gradients.append(np.vstack([activation.T @ errors, errors.sum(axis=0)]))
        if layer is not layers[0]:
            errors = errors @ layer[:-1].T * (activation > 0)
    return gradients[::-1]


def log_odds_by_numpy(scorer: Row, measurements: Floats) -> Floats:
    """Return a scorer's log-odds for each row of measurements."""
    values = measurements / (abs(measurements) + scorer["scales"])
    for name, width in (("first", FIRST_WIDTH), ("second", SECOND_WIDTH)):
        layer = scorer[name].reshape(-1, width)
        values = np.maximum(values @ layer[:-1] + layer[-1], 0)
    return np.asarray(values @ scorer["output"][:-1] + scorer["output"][-1])


def fit_scorer(examples: Examples, rough: Row | None = None, seed: int = 0) -> Row:
    """Return the weights that best predict the labels from the measurements.

    With a `rough` scorer, the fit is longer, and importance sampling spends its steps on the hard examples.
    """
    epochs, factors = ROUGH_EPOCHS, np.ones(len(examples.labels), np.float32)
    if rough is not None:
        epochs = FINAL_EPOCHS
        factors[abs(expit(log_odds_by_numpy(rough, examples.measurements)) - examples.labels) < EASY_ERROR] = (
            EASY_STRIDE
        )
    frequencies = examples.weights / factors
    rng = np.random.default_rng(seed)
    sizes = np.abs(examples.measurements)
    scales = np.array(
        [np.quantile(column[column > 1e-4], 0.6) if column.max() > 1e-4 else 1 for column in sizes.T], np.float32
    )
    inputs = examples.measurements / (sizes + scales)
    means, deviations = inputs.mean(axis=0), inputs.std(axis=0) + 0.05
    inputs, labels = (inputs - means) / deviations, examples.labels.astype(np.float32)
    noise = INPUT_NOISE * rng.standard_normal((64 * BATCH_SIZE, INPUTS), np.float32)

    widths = pairwise((INPUTS, FIRST_WIDTH, SECOND_WIDTH, 1))
    layers = [rng.standard_normal((rows + 1, columns), np.float32) / math.sqrt(rows) for rows, columns in widths]
    moments = [np.zeros((2, *layer.shape), np.float32) for layer in layers]
    steps = int(epochs * frequencies.sum() / BATCH_SIZE)
    drawn = np.repeat(np.arange(len(labels)), rng.multinomial(steps * BATCH_SIZE, frequencies / frequencies.sum()))
    for step, batch in enumerate(rng.permutation(drawn).reshape(steps, BATCH_SIZE)):
        noisy = inputs[batch] + noise[rng.integers(len(noise) - BATCH_SIZE) :][:BATCH_SIZE]
        rate = PEAK_LEARNING_RATE * min((step + 1) / (0.05 * steps), 1 - step / steps)
        for layer, (mean, square), gradient in zip(
            layers, moments, _gradients(layers, noisy, labels[batch], factors[batch]), strict=True
        ):
            mean += (1 - MOMENT_DECAYS[0]) * (gradient - mean)
            square += (1 - MOMENT_DECAYS[1]) * (gradient * gradient + 1e-16 - square)
            layer[:-1] *= 1 - rate * WEIGHT_DECAY
            layer -= rate * mean / np.sqrt(square / (1 - MOMENT_DECAYS[1] ** (step + 1)))
    layers[0][:-1] /= deviations[:, None]  # The standardisation becomes part of the first layer.
    layers[0][-1] -= means @ layers[0][:-1]
    return _packed(scales, layers)
