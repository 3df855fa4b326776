"""The model bank: many models packed into a few flat arrays, and the functions with which kernels read them."""

from __future__ import annotations

import math
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from lineament.geometry.vectors import dot, scaled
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
from lineament.runtime.mapped_arrays import appended
from lineament.runtime.simd import Vector
from lineament.runtime.simd_memory import gather, load_pairs


class ModelBank(NamedTuple):
    """A bank holds a header for each model. The ranges in the headers index the other three arrays."""

    models: Table
    points: Table
    near_symmetries: Table
    thumbnails: Grey


_DTYPES = (MODEL_HEADER, MODEL_POINT, NEAR_SYMMETRY, np.dtype(np.uint8))
_POINT_BYTES = MODEL_POINT.itemsize


def pack_models(models: Iterable[Model], onto: ModelBank | None = None) -> ModelBank:
    """Return a bank that holds the models of `onto` and then these. They are read one by one and not kept."""
    buffers, offsets = [bytearray() for _ in _DTYPES], []
    for model in models:
        offsets.append([len(buffer) // dtype.itemsize for buffer, dtype in zip(buffers[1:], _DTYPES[1:], strict=True)])
        arrays = model.header, model.points, model.near_symmetries, model.thumbnail
        for buffer, array in zip(buffers, arrays, strict=True):
            buffer += array.tobytes()
    bank = ModelBank(*(np.frombuffer(buffer, dtype) for buffer, dtype in zip(buffers, _DTYPES, strict=True)))
    starts = [len(array) for array in onto[1:]] if onto else 0
    _shift_ranges(bank.models, *(np.array(offsets, np.int64).reshape(-1, 3) + starts).T)
    return ModelBank(*map(appended, onto, bank)) if onto else bank


def select_models(bank: ModelBank, kept: Flags) -> ModelBank:
    """Return a bank of only the marked models."""
    starts = [bank.models["levels"][:, 0], bank.models["near_symmetries"][:, 0], bank.models["thumbnail_start"]]
    sizes = [np.diff(start, append=len(array)) for start, array in zip(starts, bank[1:], strict=True)]
    models = bank.models[kept]
    _shift_ranges(models, *(-np.cumsum(size * ~kept)[kept] for size in sizes))
    return ModelBank(models, *(array[np.repeat(kept, size)] for array, size in zip(bank[1:], sizes, strict=True)))


def _shift_ranges(models: Table, points: Ints, near_symmetries: Ints, thumbnails: Ints) -> None:
    """Add an offset to each range in the models' headers, after the arrays that they index have moved."""
    for ranges in ("levels", "check_points", "subpixel_points", "discriminative_points"):
        models[ranges] += points[:, None]
    models["near_symmetries"] += near_symmetries[:, None]
    models["thumbnail_start"] += thumbnails


@macro
def level_points(bank: ModelBank, model: Row, level: int) -> Table:
    """Return the points that a model has on one of its pyramid levels."""
    return bank.points[model.levels[level] : model.levels[level + 1]]


class PointVectors(NamedTuple):
    """These are the fields of `MODEL_POINT` for one SIMD vector of points."""

    x: Vector
    y: Vector
    nx: Vector
    ny: Vector
    information: Vector
    flags: Vector


@inline
def _unpacked(words: tuple[Vector, Vector]) -> PointVectors:
    """Split the two 32-bit words of packed points into their fields."""
    position, rest = words
    x, y = position << 16 >> 16, position >> 16  # Shifting left and back extends the sign.
    nx, ny = rest << 24 >> 24, rest << 16 >> 24
    return PointVectors(x, y, nx, ny, rest >> 16 & 255, rest >> 24 & 255)


@inline
def load_points(points: Table, first: int) -> PointVectors:
    """Return one SIMD vector of points from index `first` on. Lanes past the table's end hold 0."""
    return _unpacked(load_pairs(points, first))


@inline
def gather_points(points: Table, indices: Vector) -> PointVectors:
    """Return the points at a SIMD vector of indices. An index past the end gives the last point."""
    offsets = min(indices, len(points) - 1) * _POINT_BYTES
    return _unpacked((gather(points, offsets, np.int32), gather(points, offsets + 4, np.int32)))


@inline
def frame_level(model_level: int, rotation: complex) -> int:
    """Return the frame's pyramid level on which a hypothesis looks as its model does on `model_level`.

    The length of `rotation` is the hypothesis's scale.
    """
    area = rotation.real**2 + rotation.imag**2
    return min(max(model_level + (area > 2) + (area > 8) - (area < 1 / 2) - (area < 1 / 8), 0), MODEL_LEVELS)


@inline
def point_offset(point: Row, model: Row, rotation: complex, flipped: bool) -> complex:
    """Return the offset in the plane from a hypothesis's centre to one of its model's points."""
    return scaled(rotation, model.radius / POSITION_STEPS) * complex(point.x * (1 - 2 * flipped), point.y)


@inline
def point_normal(point: Row, heading: complex, flipped: bool) -> complex:
    """Return a model point's normal in the plane. `heading` is the hypothesis's rotation, at unit length."""
    return scaled(heading, 1 / NORMAL_STEPS) * complex(point.nx * (1 - 2 * flipped), point.ny)


@inline
def allows_rotation(model: Row, rotation: complex, slack_rad: float) -> bool:
    """Return whether a rotation, or a symmetric equivalent, lies within `slack_rad` of the model's angle range."""
    if model.half_angle_range >= math.pi or model.symmetry == 0:
        return True
    period = 2 * math.pi / model.symmetry
    deviation = (-math.atan2(rotation.imag, rotation.real) - model.mid_angle + period / 2) % period - period / 2
    return bool(abs(deviation) <= model.half_angle_range + slack_rad)


@inline
def thumbnail_grid(model: Row, hypothesis: Row) -> tuple[complex, complex, complex]:
    """Return where a hypothesis puts its thumbnail's first cell, and the steps to the next column and row."""
    corner = -np.conj(model.thumbnail_corner) if hypothesis.flipped else model.thumbnail_corner
    right = scaled(hypothesis.rotation, float(1 << model.check_level))
    return hypothesis.position + hypothesis.rotation * corner, -right if hypothesis.flipped else right, right * 1j


@inline
def offset_in_cells(offset: complex, right: complex, down: complex) -> tuple[float, float]:
    """Return an offset from a thumbnail's first cell in columns and rows. The steps are those of `thumbnail_grid`."""
    per_cell = 1 / dot(right, right)
    return dot(offset, right) * per_cell, dot(offset, down) * per_cell
