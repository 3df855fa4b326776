"""Gradient descent for the network of `lineament.edge_network.network`. This alone needs PyTorch."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch

from lineament.edge_network.network import COMPASS, POOL, Architecture, Inputs, Layers, forward
from lineament.edge_network.prediction import ALTERNATIVES, ANSWERS
from lineament.edge_network.strip import FEATURES
from lineament.runtime.simd import VECTOR_WIDTH
from lineament_tools.training.examples import Example

DECAY, WARMING_STEPS = 0.03, 200
BATCH = 48  # pictures in a step
WEIGHTS = 0.25, 1.0, 1.0, 1.5  # of the answers


def _sizes(design: Architecture) -> Iterator[tuple[int, int, int | None]]:
    """Each layer's inputs and outputs, and which of its inputs it only adds to."""
    yield FEATURES, design.width, None
    for step in design.plan:
        if step == POOL:
            yield COMPASS.shape[1] * design.width, design.width, None
            yield from [(design.width, design.width, None)] * 2
        else:
            yield 3 * design.width, design.width, design.width
    yield design.width, VECTOR_WIDTH * math.ceil(sum(ALTERNATIVES) / VECTOR_WIDTH), None


def _stacked(arrays: Sequence[Any], padding: float = 0.0) -> Any:
    """Each padded to the longest."""
    return torch.nn.utils.rnn.pad_sequence([torch.from_numpy(each) for each in arrays], True, padding)


class Descent:
    def __init__(self, design: Architecture, steps: int, rate: float) -> None:
        torch.manual_seed(0)
        torch.set_flush_denormal(True)
        self.design, self.rng, sizes = design, np.random.default_rng(0), list(_sizes(design))
        self.passed = [torch.zeros(ins, outs) for ins, outs, _ in sizes]  # what a layer does without any weights
        for passed, (_, outs, first) in zip(self.passed, sizes, strict=True):
            if first is not None:
                passed[first : first + outs] = torch.eye(outs)
        gains = [1.0, *[0.4] * (len(sizes) - 1)]
        self.weights = [
            (torch.randn(ins, outs) * gain / math.sqrt(ins)).requires_grad_()
            for (ins, outs, _), gain in zip(sizes, gains, strict=True)
        ]
        self.biases = [torch.zeros(outs, requires_grad=True) for _, outs, _ in sizes]
        self.optimisers = (
            torch.optim.Muon(self.weights[:-1], rate, DECAY, adjust_lr_fn="match_rms_adamw"),
            torch.optim.AdamW([self.weights[-1], *self.biases], rate, (0.9, 0.99), weight_decay=0),
        )
        self.schedules = [
            torch.optim.lr_scheduler.LambdaLR(each, lambda done: min((done + 1) / WARMING_STEPS, 1 - done / steps))
            for each in self.optimisers
        ]

    def _layer(self, number: int, values: Any, company: Any, rectified: bool) -> Any:
        pictures, count, depth = values.shape
        if company is not None:
            rows = torch.from_numpy(company + count * np.arange(pictures)[:, None, None]).ravel()
            values = values.reshape(-1, depth).index_select(0, rows)
        weights, biases = (self.weights[number] + self.passed[number]).bfloat16(), self.biases[number].bfloat16()
        sums = torch.addmm(biases, values.reshape(pictures * count, -1), weights)
        return (sums.relu_() if rectified else sums).reshape(pictures, count, -1)

    def scores(self, examples: Sequence[Example], mirrored: Iterable[bool]) -> Any:
        features, companies, bearings, shares = zip(*map(Example.inputs, examples, mirrored), strict=True)
        inputs = Inputs(
            _stacked(features).bfloat16(),
            _stacked([each.swapaxes(0, 1) for each in companies]).movedim(2, 0).numpy(),
            _stacked(bearings).bfloat16(),
            _stacked([each.T for each in shares]).bfloat16().mT,
        )
        return forward(self.design, Layers(self._layer, torch.bmm), inputs, []).float()

    def losses(self, examples: Sequence[Example]) -> Any:
        """The cross-entropy of each answer, for the mean reading."""
        found, losses = self.scores(examples, self.rng.random(len(examples)) < 0.5), []
        answers = _stacked([each.readings["answers"].astype(np.float32) for each in examples], np.nan)
        for columns, count, right in zip(ANSWERS, ALTERNATIVES, answers.unbind(-1), strict=True):
            truth = (1 - (right[..., None] - torch.arange(count)).abs()).clamp(0).nan_to_num()
            losses.append(-(truth * (found[..., columns] - found[..., columns].logsumexp(-1, True))).sum())
        return torch.stack(losses) / sum(len(each.readings) for each in examples)

    def step(self, examples: Sequence[Example]) -> float:
        loss = self.losses(examples) @ torch.tensor(WEIGHTS)
        loss.backward()
        torch.nn.utils.clip_grad_norm_([*self.weights, *self.biases], 1.0)
        for optimiser, schedule in zip(self.optimisers, self.schedules, strict=True):
            optimiser.step()
            optimiser.zero_grad()
            schedule.step()
        return float(loss.detach())

    def batches(self, examples: Sequence[Example]) -> Iterator[list[Example]]:
        """Without end. Each holds examples of about one length, which need little padding."""
        lengths = np.array([len(each.readings) for each in examples])
        while True:
            order = np.argsort(lengths + self.rng.uniform(0, 10, len(lengths)))
            for batch in self.rng.permutation(order[: len(order) // BATCH * BATCH].reshape(-1, BATCH)):
                yield [examples[index] for index in batch]

    def save(self, path: Path) -> None:
        layers = (torch.vstack([w + p, b]) for w, p, b in zip(self.weights, self.passed, self.biases, strict=True))
        np.savez(path, *(layer.detach().half().numpy() for layer in layers))
