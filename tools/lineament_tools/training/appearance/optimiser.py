"""The PyTorch side of the appearance networks: their layers, losses and gradient descent."""

from __future__ import annotations

import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import torch
from torch import nn
from torch.nn import functional

from lineament.appearance import architectures
from lineament_tools.training.appearance.examples import Examples
from lineament_tools.training.appearance.surfaces import Tensor

ADAM_RATE = 4e-3  # Biases, gains and the output layers learn at this rate.
MUON_RATE = 0.02  # The other weights learn at this rate.
MUON_MOMENTUM = 0.9
MUON_DECAY = 0.02
WARM_UP_STEPS = 50  # The learning rates rise over this many steps, and then fall to 0.
EMBEDDING_TEMPERATURE = 0.07  # The contrastive loss divides the cosines by this.


class TorchBackend:
    """Creates each layer when it is first used. Batch normalisation is folded into the weights that are saved."""

    def __init__(self) -> None:
        self.layers: dict[str, nn.Sequential] = {}

    def convolve(self, name: str, maps: Tensor, channels: int, side: int, stride: int, linear: bool = False) -> Tensor:
        if name not in self.layers:
            convolution = nn.Conv2d(maps.shape[3], channels, side, stride, (side - stride + 1) // 2, bias=linear)
            rest = [] if linear else [nn.BatchNorm2d(channels, momentum=0.02), nn.ReLU(True)]
            self.layers[name] = nn.Sequential(convolution, *rest).to(memory_format=torch.channels_last)
        return self.layers[name](maps.permute(0, 3, 1, 2)).permute(0, 2, 3, 1)

    def concatenate(self, *maps: Tensor) -> Tensor:
        return torch.cat(maps, 3)

    def normalise(self, pictures: Tensor, *levels: tuple[Tensor, Tensor]) -> Tensor:
        return torch.cat([(pictures - mean[:, None, None]) * gain[:, None, None] for mean, gain in levels], 3)

    def upsample(self, maps: Tensor) -> Tensor:
        return functional.interpolate(maps.permute(0, 3, 1, 2), scale_factor=2.0).permute(0, 2, 3, 1)

    def save(self, path: Path) -> None:
        """Write one matrix for each layer: a row for each tap and input channel, and a last row of biases."""
        matrices = {}
        for name, layer in self.layers.items():
            weights, biases = layer[0].weight, layer[0].bias
            if len(layer) > 1:
                gains = layer[1].weight / (layer[1].running_var + layer[1].eps).sqrt()
                weights, biases = weights * gains[:, None, None, None], layer[1].bias - layer[1].running_mean * gains
            matrix = torch.cat([weights.permute(2, 3, 1, 0).flatten(0, 2), biases[None]])
            matrices[name] = matrix.detach().half().cpu().numpy()
        np.savez_compressed(path, **matrices)


def _mean(values: Tensor, weights: Tensor) -> Tensor:
    return (values * weights).sum() / (weights.sum() + 1e-3)


def _labelled_loss(logits: Tensor, labels: Tensor) -> Tensor:
    """Return the cross-entropy over the examples whose label is not -1."""
    losses = functional.binary_cross_entropy_with_logits(logits, labels.clamp(min=0).float(), reduction="none")
    return _mean(losses, labels >= 0)


def _low_precision() -> torch.autocast:
    return torch.autocast(torch.get_default_device().type, torch.bfloat16, cache_enabled=False)


def segmenter_losses(backend: TorchBackend, examples: Examples, batch: int) -> Tensor:
    """Return the segmenter's loss on one batch."""
    pictures, in_box, masks = examples.boxes(batch // 4)
    with _low_precision():
        logits = architectures.segment(backend, pictures, in_box).float()
    return _mean(functional.binary_cross_entropy_with_logits(logits, masks, reduction="none"), in_box)[None]


def detector_losses(backend: TorchBackend, examples: Examples, batch: int) -> Tensor:
    """Return the detector's losses on one batch: the heat map, and the regression near each centroid."""
    pictures, heat, weights, targets = examples.scenes(batch // 6)
    with _low_precision():
        answers = architectures.detect(backend, pictures).float()
    heat_loss = functional.binary_cross_entropy_with_logits(answers[..., 0], heat, reduction="none")
    errors = (answers[..., 1:] - targets).abs()
    error = (
        errors[..., :2].sum(3) * torch.exp(-targets[..., 2]) * 0.7 + 3 * errors[..., 2] + 1.5 * errors[..., 3:].sum(3)
    )
    return torch.stack([25 * _mean(heat_loss, weights), _mean(error, heat * (heat > 0.2))])


def comparator_losses(backend: TorchBackend, examples: Examples, batch: int) -> Tensor:
    """Return the comparator's losses on one batch: identity, pose, visibility, causes and the embedding."""
    pairs, (taught, seen) = examples.pairs(batch), examples.objects(batch // 16)
    with _low_precision():
        features = architectures.encode(backend, torch.cat([pairs.models, pairs.crops, taught, seen]))
        models = architectures.encode_model(backend, features[:batch], pairs.masks)
        answers = architectures.compare(backend, models, features[batch : 2 * batch]).float()
        vectors = architectures.embed(backend, features[2 * batch :]).float()
    cosines = vectors[: len(taught)] @ vectors[len(taught) :].T / EMBEDDING_TEMPERATURE
    pose_errors = functional.smooth_l1_loss(answers[:, 1:7], pairs.corrections, beta=0.1, reduction="none").mean(1)
    return torch.stack(
        [
            _labelled_loss(answers[:, 0], pairs.same),
            _mean(pose_errors, pairs.aligned),
            _mean((answers[:, 7] - pairs.visible).abs(), pairs.aligned),
            0.2
            * (_labelled_loss(answers[:, 8], pairs.other_shape) + _labelled_loss(answers[:, 9], pairs.other_colour)),
            0.1 * functional.cross_entropy(cosines.T, torch.arange(len(taught))),
        ]
    )


Losses = Callable[[TorchBackend, Examples, int], Tensor]
LOSSES: dict[str, Losses] = {
    "comparator": comparator_losses,
    "detector": detector_losses,
    "segmenter": segmenter_losses,
}


def _orthogonalised(gradient: Tensor) -> Tensor:
    """Return a layer's gradient with singular values near 1, by Newton-Schulz iteration (Jordan et al., 2024)."""
    matrix = gradient.flatten(1).bfloat16()
    matrix = matrix / (matrix.norm() + 1e-7)
    for _ in range(4):
        gram = matrix @ matrix.T
        matrix = 3.4445 * matrix + (2.0315 * gram @ gram - 4.775 * gram) @ matrix
    return matrix.view(gradient.shape)


def train(losses_of: Losses, examples: Examples, batch: int, steps: int) -> TorchBackend:
    """Train one network with Muon and Adam."""
    backend = TorchBackend()
    with torch.no_grad():
        totals = torch.zeros_like(losses_of(backend, examples, batch))
    hidden = [layer[0].weight for layer in backend.layers.values() if len(layer) > 1]
    others = [each for layer in backend.layers.values() for each in layer[len(layer) > 1 :].parameters()]
    velocities, adam = [torch.zeros_like(each) for each in hidden], torch.optim.Adam(others, betas=(0.9, 0.98))
    started, period = time.monotonic(), max(steps // 20, 1)
    for number in range(steps):
        schedule = min((number + 1) / WARM_UP_STEPS, 1 - number / steps)
        for each in hidden + others:
            each.grad = None
        losses = losses_of(backend, examples, batch)
        losses.sum().backward()
        nn.utils.clip_grad_norm_(hidden + others, 2.0)
        adam.param_groups[0]["lr"] = ADAM_RATE * schedule
        adam.step()
        for weights, velocity in zip(hidden, velocities, strict=True):
            velocity.lerp_(weights.grad, 1 - MUON_MOMENTUM)
            direction = _orthogonalised(weights.grad.lerp(velocity, MUON_MOMENTUM))
            weights.data -= (direction + MUON_DECAY * weights.data) * (MUON_RATE * schedule)
        totals += losses.detach()
        if (number + 1) % period == 0:
            means = " ".join(f"{total / period:.4f}" for total in totals.tolist())
            print(f"{losses_of.__name__}, step {number + 1}, {time.monotonic() - started:.0f} s: {means}", flush=True)
            totals.zero_()
    return backend
