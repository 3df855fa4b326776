"""Many models in a few flat arrays, as kernels need them."""

from __future__ import annotations

import math
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from lineament.geometry.vectors import scaled
from lineament.model.model import (
    MODEL_HEADER,
    MODEL_LEVELS,
    MODEL_POINT,
    NEAR_SYMMETRY,
    NORMAL_STEPS,
    POSITION_STEPS,
    Model,
)
from lineament.runtime.arrays import Flags, Grey, Ints, Row, Table
from lineament.runtime.jit import inline, macro
from lineament.runtime.simd import Vector
from lineament.runtime.simd_memory import gather, load_pairs


class ModelBank(NamedTuple):
    """A header's ranges index these arrays."""

    models: Table
    points: Table
    near_symmetries: Table
    thumbnails: Grey


_TYPES = (MODEL_HEADER, MODEL_POINT, NEAR_SYMMETRY, np.dtype(np.uint8))
_POINT_BYTES = MODEL_POINT.itemsize


def pack_models(models: Iterable[Model], onto: ModelBank | None = None) -> ModelBank:
    """A new bank that holds `onto`, then the models. They are read one by one and not kept."""
    buffers, offsets = [bytearray() for _ in _TYPES], []
    for model in models:
        offsets.append([len(buffer) // kind.itemsize for buffer, kind in zip(buffers[1:], _TYPES[1:], strict=True)])
        for buffer, array in zip(
            buffers, (model.header, model.points, model.near_symmetries, model.thumbnail), strict=True
        ):
            buffer += array.tobytes()
    bank = ModelBank(*(np.frombuffer(buffer, kind) for buffer, kind in zip(buffers, _TYPES, strict=True)))
    starts = [len(array) for array in onto[1:]] if onto else 0
    _shift(bank.models, *(np.array(offsets, np.int64).reshape(-1, 3) + starts).T)
    if not onto or not len(onto.models):
        return bank
    # As bytes, NumPy copies them without holding up other threads.
    joined = (np.concatenate([old.view(np.uint8), new.view(np.uint8)]) for old, new in zip(onto, bank, strict=True))
    return ModelBank(*(data.view(kind) for data, kind in zip(joined, _TYPES, strict=True))) if offsets else onto


def select_models(bank: ModelBank, kept: Flags) -> ModelBank:
    """A bank of the marked models."""
    starts = [bank.models["levels"][:, 0], bank.models["near_symmetries"][:, 0], bank.models["thumbnail_start"]]
    sizes = [np.diff(start, append=len(array)) for start, array in zip(starts, bank[1:], strict=True)]
    models = bank.models[kept]
    _shift(models, *(-np.cumsum(size * ~kept)[kept] for size in sizes))
    return ModelBank(models, *(array[np.repeat(kept, size)] for array, size in zip(bank[1:], sizes, strict=True)))


def _shift(models: Table, points: Ints, turns: Ints, thumbnails: Ints) -> None:
    for ranges in ("levels", "check_points", "subpixel_points", "discriminative_points"):
        models[ranges] += points[:, None]
    models["near_symmetries"] += turns[:, None]
    models["thumbnail_start"] += thumbnails


@macro
def level_points(bank: ModelBank, model: Row, level: int) -> Table:
    """The points that a model has on one of its pyramid levels."""
    return bank.points[model.levels[level] : model.levels[level + 1]]


class PointVectors(NamedTuple):
    """Lanes of a model's packed points, with the fields of one."""

    x: Vector
    y: Vector
    nx: Vector
    ny: Vector
    information: Vector
    flags: Vector


@inline
def _unpacked(halves: tuple[Vector, Vector]) -> PointVectors:
    place, rest = halves
    normal = rest << 24 >> 24, rest << 16 >> 24
    return PointVectors(place << 16 >> 16, place >> 16, normal[0], normal[1], rest >> 16 & 255, rest >> 24 & 255)


@inline
def load_points(points: Table, first: int) -> PointVectors:
    """Past the end, all is 0."""
    return _unpacked(load_pairs(points, first))


@inline
def gather_points(points: Table, numbers: Vector) -> PointVectors:
    """A number past the end gives the last point."""
    offsets = min(numbers, len(points) - 1) * _POINT_BYTES
    return _unpacked((gather(points, offsets, np.int32), gather(points, offsets + 4, np.int32)))


@inline
def frame_level(model_level: int, rotation: complex) -> int:
    """The level of the frame on which a fit looks as the model does on `model_level`."""
    area = rotation.real**2 + rotation.imag**2
    return min(max(model_level + (area > 2) + (area > 8) - (area < 1 / 2) - (area < 1 / 8), 0), MODEL_LEVELS)


@inline
def point_offset(point: Row, model: Row, rotation: complex, flipped: bool) -> complex:
    """From a fit's centre to one of its points."""
    return scaled(rotation, model.radius / POSITION_STEPS) * complex(point.x * (1 - 2 * flipped), point.y)


@inline
def point_normal(point: Row, heading: complex, flipped: bool) -> complex:
    """`heading` is the fit's turn at unit length."""
    return scaled(heading, 1 / NORMAL_STEPS) * complex(point.nx * (1 - 2 * flipped), point.ny)


@inline
def allows_rotation(model: Row, rotation: complex, slack: float) -> bool:
    """Whether a turn, or one that symmetry makes equal to it, lies within `slack` radians of the model's range."""
    if model.half_angle_range >= math.pi or model.symmetry == 0:
        return True
    period = 2 * math.pi / model.symmetry
    off = (-math.atan2(rotation.imag, rotation.real) - model.mid_angle + period / 2) % period - period / 2
    return bool(abs(off) <= model.half_angle_range + slack)


@inline
def thumbnail_grid(model: Row, hypothesis: Row) -> tuple[complex, complex, complex]:
    """Where a fit puts its thumbnail's first cell, and the steps to the next column and row."""
    corner = -np.conj(model.thumbnail_corner) if hypothesis.flipped else model.thumbnail_corner
    right = scaled(hypothesis.rotation, float(1 << model.check_level))
    return hypothesis.position + hypothesis.rotation * corner, -right if hypothesis.flipped else right, right * 1j
