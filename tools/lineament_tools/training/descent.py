"""Gradient descent (AdamW) for the networks of `lineament.inspection.network`."""

from __future__ import annotations

import math
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from lineament.arrays import Floats
from lineament.inspection.network import JOINING_LAYER
from lineament.inspection.reader import company

RATE, DECAY = 3e-3, 0.02
BATCH = 640  # rows in a step
READINGS = 32  # in a stretch of an outline
# For a stretch that is not placed and for one that is, a matrix that picks out each reading's company.
_JOINS = np.eye(READINGS, dtype=np.float32)[[company(READINGS, placed=each).ravel() for each in (False, True)]]


class Examples(NamedTuple):
    features: Floats  # by stretch and row. The rows of a longer stretch are joined, if their last feature says so.
    classes: Floats  # a fraction is shared by the two nearest


def gradients(layers: Sequence[Floats], batch: Examples) -> tuple[float, list[Floats]]:
    """The cross-entropy, and its gradient for each layer. A layer's last row holds its biases."""
    count, joining = batch.classes.size, JOINING_LAYER if batch.classes.shape[1] > 1 else None
    joins = _JOINS[(batch.features[:, 0, -1] > 0).astype(int)] if joining else _JOINS
    values, inputs = batch.features.astype(np.float32).reshape(count, -1), []
    for number, layer in enumerate(layers):
        values = np.maximum(values, 0) if number else values
        joined = joins @ values.reshape(*batch.classes.shape, -1) if number == joining else values
        inputs.append((joined.reshape(count, -1), values > 0))
        values = inputs[-1][0] @ layer[:-1] + layer[-1]
    values -= values.max(axis=1, keepdims=True)
    values -= np.log(np.exp(values).sum(axis=1, keepdims=True))
    truth = (1 - np.abs(batch.classes.reshape(-1, 1) - np.arange(values.shape[1], dtype=np.float32))).clip(0)
    error, found = (np.exp(values) - truth) / count, []
    error[np.abs(error) < 1e-12] = 0  # denormal numbers are slow
    for number, (taken, active) in reversed(list(enumerate(inputs))):
        found.append(np.vstack([taken.T @ error, error.sum(axis=0)]))
        if number:
            error = error @ layers[number][:-1].T
            if number == joining:
                error = (joins.mT @ error.reshape(*joins.shape[:2], -1)).reshape(count, -1)
            error *= active
    return -float((truth * values).sum()) / count, found[::-1]


class Descent:
    def __init__(self, sizes: Sequence[tuple[int, int]], steps: int) -> None:
        """`sizes` holds each layer's inputs and outputs."""
        self.rng, self.done, self.steps = np.random.default_rng(0), 0, steps
        self.layers = [self.rng.standard_normal((ins + 1, outs), np.float32) / math.sqrt(ins) for ins, outs in sizes]
        self.means, self.squares = ([np.zeros_like(layer) for layer in self.layers] for _ in range(2))

    def step(self, data: Examples) -> float:
        """Learn from a few of the examples. Gives their loss."""
        drawn = self.rng.integers(len(data.classes), size=BATCH // data.classes.shape[1])
        loss, found = gradients(self.layers, Examples(data.features[drawn], data.classes[drawn]))
        self.done += 1
        rate = RATE * min(self.done / 500, 1 - self.done / self.steps)
        for layer, gradient, mean, square in zip(self.layers, found, self.means, self.squares, strict=True):
            mean += 0.1 * (gradient - mean + 1e-15)
            square += 0.01 * (gradient**2 - square + 1e-16)
            layer -= rate * (mean / np.sqrt(square) + DECAY * layer)
        return loss

    def save(self, path: Path) -> None:
        np.savez(path, *(layer.astype(np.float16) for layer in self.layers))
