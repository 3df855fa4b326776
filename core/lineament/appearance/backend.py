"""Running the appearance networks with NumPy and two kernels. They need no framework and no download."""

from __future__ import annotations

import math
from functools import cache, lru_cache
from pathlib import Path

import numpy as np

from lineament.extract.colour import as_three_channels
from lineament.runtime.arrays import Floats, Grey, Ints
from lineament.runtime.dense import dense_layer
from lineament.runtime.jit import nonallocating_kernel

WEIGHTS = Path(__file__).with_name("weights")
TAP_TABLES_KEPT = 256  # The input positions of a convolution are cached for this many shapes.


class TrainedNetwork:
    """The backend of `architectures` that applies one file of trained weights."""

    def __init__(self, name: str) -> None:
        with np.load(WEIGHTS / f"{name}.npz") as file:
            self._layers = {layer: matrix.astype(np.float32) for layer, matrix in file.items()}

    def convolve(self, name: str, maps: Floats, channels: int, side: int, stride: int, linear: bool = False) -> Floats:
        """Apply the named convolution with zero padding, followed by a ReLU unless it is `linear`."""
        count, rows, columns, depth = maps.shape
        if padding := (side - stride + 1) // 2:
            padded = np.zeros((count, rows + 2 * padding, columns + 2 * padding, depth), np.float32)
            padded[:, padding:-padding, padding:-padding] = maps
            maps = padded
        starts = _kernel_row_starts(maps.shape, side, stride)
        floor = -math.inf if linear else 0.0
        outputs = dense_layer(
            np.ascontiguousarray(maps, np.float32).ravel(), starts, side * depth, self._layers[name], floor
        )
        return outputs.reshape(count, rows // stride, columns // stride, channels)

    def concatenate(self, *maps: Floats) -> Floats:
        """Join maps along their channels."""
        return np.concatenate(maps, 3)

    def normalise(self, pictures: Floats, *levels: tuple[Floats, Floats]) -> Floats:
        """Return the pictures' channels once for each pair of a mean to subtract and a gain."""
        table = np.empty((2, len(pictures), len(levels), 3), np.float32)
        for number, (mean, gain) in enumerate(levels):
            table[0, :, number], table[1, :, number] = mean, gain
        maps = np.empty((*pictures.shape[:3], 3 * len(levels)), np.float32)
        _normalise(np.ascontiguousarray(pictures, np.float32).ravel(), table, maps.ravel())
        return maps

    def upsample(self, maps: Floats) -> Floats:
        """Repeat every row and column."""
        return maps.repeat(2, 2).repeat(2, 1)


@nonallocating_kernel
def _normalise(values: Floats, table: Floats, maps: Floats) -> None:
    """Apply each picture's means and gains. NumPy is slow at this, because the last axis is so short."""
    _, count, copies, _ = table.shape
    pixels = len(values) // (3 * count)
    for picture in range(count):
        for copy in range(copies):
            for channel in range(3):
                mean, gain = table[0, picture, copy, channel], table[1, picture, copy, channel]
                for pixel in range(picture * pixels, (picture + 1) * pixels):
                    value = values[np.uint64(3 * pixel + channel)]
                    maps[np.uint64(3 * (pixel * copies + copy) + channel)] = (value - mean) * gain


def network_input(crops: list[Grey]) -> Floats:
    """Stack grey or colour crops as the networks take them."""
    return np.array([as_three_channels(crop) for crop in crops]) * np.float32(1 / 255)


@cache
def trained(name: str) -> TrainedNetwork:
    """Return one of the networks. Its weights are read on the first call."""
    return TrainedNetwork(name)


@lru_cache(TAP_TABLES_KEPT)
def _kernel_row_starts(shape: tuple[int, ...], side: int, stride: int) -> Ints:
    """Return, for each output pixel, where each row of its square of inputs begins in the flattened maps."""
    count, rows, columns, depth = shape
    pixels = np.arange(count * rows * columns, dtype=np.int32).reshape(count, rows, columns)
    corners = pixels[:, : rows - side + 1 : stride, : columns - side + 1 : stride].reshape(-1, 1)
    return (corners + np.arange(side, dtype=np.int32) * columns) * depth
