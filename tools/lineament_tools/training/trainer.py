"""Train an edge network by gradient descent, with Muon and AdamW. Only this module needs PyTorch."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch

from lineament.edge_network.network import (
    DIRECTION_BIN_NEIGHBOURS,
    POOLING_STAGE,
    Architecture,
    NetworkBackend,
    NetworkInputs,
    forward,
)
from lineament.edge_network.prediction import OUTPUT_CLASS_COUNTS, OUTPUT_COLUMNS
from lineament.edge_network.strip import FEATURE_COUNT
from lineament.runtime.simd import VECTOR_WIDTH
from lineament_tools.training.examples import Example

WEIGHT_DECAY = 0.03  # This applies to every layer's weights except the last's.
WARM_UP_STEPS = 200  # The learning rate rises over this many steps, and then falls linearly to zero.
BATCH_SIZE = 48  # Each step uses this many pictures.
LOSS_WEIGHTS = 0.25, 1.0, 1.0, 1.5  # These weight the losses of the network's four outputs, in order.
MAX_GRADIENT_NORM = 1.0  # A larger gradient is scaled down to this norm.


def _layer_sizes(architecture: Architecture) -> Iterator[tuple[int, int, int | None]]:
    """Yield each layer's input size and output size, and the first input of its skip connection if it has one."""
    yield FEATURE_COUNT, architecture.width, None
    for step in architecture.stages:
        if step == POOLING_STAGE:
            yield DIRECTION_BIN_NEIGHBOURS.shape[1] * architecture.width, architecture.width, None
            yield from [(architecture.width, architecture.width, None)] * 2
        else:
            yield 3 * architecture.width, architecture.width, architecture.width
    yield architecture.width, VECTOR_WIDTH * math.ceil(sum(OUTPUT_CLASS_COUNTS) / VECTOR_WIDTH), None


def _pad_and_stack(arrays: Sequence[Any], padding: float = 0.0) -> Any:
    """Stack arrays into one tensor, each padded to the length of the longest."""
    return torch.nn.utils.rnn.pad_sequence([torch.from_numpy(each) for each in arrays], True, padding)


class Trainer:
    """The trainable weights of one network, with their optimisers and learning-rate schedules."""

    def __init__(self, architecture: Architecture, steps: int, learning_rate: float) -> None:
        torch.manual_seed(0)
        torch.set_flush_denormal(True)
        self.architecture = architecture
        self.rng = np.random.default_rng(0)
        sizes = list(_layer_sizes(architecture))
        # A skip connection is a fixed identity block that is added to the layer's weights.
        self.skips = [torch.zeros(n_in, n_out) for n_in, n_out, _ in sizes]
        for skip, (_, n_out, skip_start) in zip(self.skips, sizes, strict=True):
            if skip_start is not None:
                skip[skip_start : skip_start + n_out] = torch.eye(n_out)
        gains = [1.0, *[0.4] * (len(sizes) - 1)]
        self.weights = [
            (torch.randn(n_in, n_out) * gain / math.sqrt(n_in)).requires_grad_()
            for (n_in, n_out, _), gain in zip(sizes, gains, strict=True)
        ]
        self.biases = [torch.zeros(n_out, requires_grad=True) for _, n_out, _ in sizes]
        self.optimisers = (
            torch.optim.Muon(self.weights[:-1], learning_rate, WEIGHT_DECAY, adjust_lr_fn="match_rms_adamw"),
            torch.optim.AdamW([self.weights[-1], *self.biases], learning_rate, (0.9, 0.99), weight_decay=0),
        )
        self.schedules = [
            torch.optim.lr_scheduler.LambdaLR(each, lambda done: min((done + 1) / WARM_UP_STEPS, 1 - done / steps))
            for each in self.optimisers
        ]

    def _layer(self, number: int, values: Any, neighbours: Any, relu: bool) -> Any:
        """Apply one dense layer to each sample point, or to the joined values of its neighbours."""
        pictures, count, depth = values.shape
        if neighbours is not None:
            rows = torch.from_numpy(neighbours + count * np.arange(pictures)[:, None, None]).ravel()
            values = values.reshape(-1, depth).index_select(0, rows)
        weights = (self.weights[number] + self.skips[number]).bfloat16()
        biases = self.biases[number].bfloat16()
        sums = torch.addmm(biases, values.reshape(pictures * count, -1), weights)
        return (sums.relu_() if relu else sums).reshape(pictures, count, -1)

    def logits(self, examples: Sequence[Example], mirrored: Iterable[bool]) -> Any:
        """Return the network's outputs for a batch, with the flagged examples mirrored."""
        features, neighbourhoods, direction_weights, shares = zip(*map(Example.inputs, examples, mirrored), strict=True)
        inputs = NetworkInputs(
            _pad_and_stack(features).bfloat16(),
            _pad_and_stack([each.swapaxes(0, 1) for each in neighbourhoods]).movedim(2, 0).numpy(),
            _pad_and_stack(direction_weights).bfloat16(),
            _pad_and_stack([each.T for each in shares]).bfloat16().mT,
        )
        return forward(self.architecture, NetworkBackend(self._layer, torch.bmm), inputs, []).float()

    def losses(self, examples: Sequence[Example]) -> Any:
        """Return each output's mean cross-entropy per sample point, with half of the examples mirrored."""
        logits = self.logits(examples, self.rng.random(len(examples)) < 0.5)
        losses = []
        labels = _pad_and_stack([each.samples["labels"].astype(np.float32) for each in examples], np.nan)
        for columns, count, label in zip(OUTPUT_COLUMNS, OUTPUT_CLASS_COUNTS, labels.unbind(-1), strict=True):
            target = (1 - (label[..., None] - torch.arange(count)).abs()).clamp(0).nan_to_num()
            losses.append(-(target * (logits[..., columns] - logits[..., columns].logsumexp(-1, True))).sum())
        return torch.stack(losses) / sum(len(each.samples) for each in examples)

    def step(self, examples: Sequence[Example]) -> float:
        """Take one optimisation step, and return the batch's loss."""
        loss = self.losses(examples) @ torch.tensor(LOSS_WEIGHTS)
        loss.backward()
        torch.nn.utils.clip_grad_norm_([*self.weights, *self.biases], MAX_GRADIENT_NORM)
        for optimiser, schedule in zip(self.optimisers, self.schedules, strict=True):
            optimiser.step()
            optimiser.zero_grad()
            schedule.step()
        return float(loss.detach())

    def batches(self, examples: Sequence[Example]) -> Iterator[list[Example]]:
        """Yield random batches forever. Each holds examples of similar length, which need little padding."""
        lengths = np.array([len(each.samples) for each in examples])
        while True:
            order = np.argsort(lengths + self.rng.uniform(0, 10, len(lengths)))
            for batch in self.rng.permutation(order[: len(order) // BATCH_SIZE * BATCH_SIZE].reshape(-1, BATCH_SIZE)):
                yield [examples[index] for index in batch]

    def save(self, path: Path) -> None:
        """Write each layer as a half-precision matrix, with its skip connection added and its bias as the last row."""
        layers = (torch.vstack([w + p, b]) for w, p, b in zip(self.weights, self.skips, self.biases, strict=True))
        np.savez(path, *(layer.detach().half().numpy() for layer in layers))
