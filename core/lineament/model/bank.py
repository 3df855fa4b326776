"""Many models in a few flat arrays, as kernels need them."""

from __future__ import annotations

import math
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from lineament.geometry.vectors import times
from lineament.model.model import HEADER, NORMAL_STEPS, POINT, POSITION_STEPS, RUNGS, TURN, Model
from lineament.runtime.arrays import Flags, Grey, Ints, Row, Table
from lineament.runtime.jit import inline, macro
from lineament.runtime.simd import Lanes
from lineament.runtime.simd_memory import load_pairs, read


class Bank(NamedTuple):
    """A header's ranges index these arrays."""

    models: Table
    points: Table
    turns: Table
    thumbs: Grey


_TYPES = (HEADER, POINT, TURN, np.dtype(np.uint8))
_POINT_BYTES = POINT.itemsize


def pack(models: Iterable[Model], onto: Bank | None = None) -> Bank:
    """A new bank that holds `onto`, then the models. They are read one by one and not kept."""
    buffers, offsets = [bytearray() for _ in _TYPES], []
    for model in models:
        offsets.append([len(buffer) // kind.itemsize for buffer, kind in zip(buffers[1:], _TYPES[1:], strict=True)])
        for buffer, array in zip(buffers, (model.header, model.points, model.turns, model.thumb), strict=True):
            buffer += array.tobytes()
    bank = Bank(*(np.frombuffer(buffer, kind) for buffer, kind in zip(buffers, _TYPES, strict=True)))
    starts = [len(array) for array in onto[1:]] if onto else 0
    _shift(bank.models, *(np.array(offsets, np.int64).reshape(-1, 3) + starts).T)
    if not onto or not len(onto.models):
        return bank
    # As bytes, NumPy copies them without holding up other threads.
    joined = (np.concatenate([old.view(np.uint8), new.view(np.uint8)]) for old, new in zip(onto, bank, strict=True))
    return Bank(*(data.view(kind) for data, kind in zip(joined, _TYPES, strict=True))) if offsets else onto


def only(bank: Bank, kept: Flags) -> Bank:
    """A bank of the marked models."""
    starts = [bank.models["rungs"][:, 0], bank.models["turns"][:, 0], bank.models["thumb_start"]]
    sizes = [np.diff(start, append=len(array)) for start, array in zip(starts, bank[1:], strict=True)]
    models = bank.models[kept]
    _shift(models, *(-np.cumsum(size * ~kept)[kept] for size in sizes))
    return Bank(models, *(array[np.repeat(kept, size)] for array, size in zip(bank[1:], sizes, strict=True)))


def _shift(models: Table, points: Ints, turns: Ints, thumbs: Ints) -> None:
    for ranges in ("rungs", "checks", "finest", "telling"):
        models[ranges] += points[:, None]
    models["turns"] += turns[:, None]
    models["thumb_start"] += thumbs


@macro
def rung(bank: Bank, model: Row, level: int) -> Table:
    """The points that a model has on one of its pyramid levels."""
    return bank.points[model.rungs[level] : model.rungs[level + 1]]


class Points(NamedTuple):
    """Lanes of a model's packed points, with the fields of one."""

    x: Lanes
    y: Lanes
    nx: Lanes
    ny: Lanes
    information: Lanes
    flags: Lanes


@inline
def _unpacked(halves: tuple[Lanes, Lanes]) -> Points:
    place, rest = halves
    normal = rest << 24 >> 24, rest << 16 >> 24
    return Points(place << 16 >> 16, place >> 16, normal[0], normal[1], rest >> 16 & 255, rest >> 24 & 255)


@inline
def points_from(points: Table, first: int) -> Points:
    """Past the end, all is 0."""
    return _unpacked(load_pairs(points, first))


@inline
def points_at(points: Table, numbers: Lanes) -> Points:
    """A number past the end gives the last point."""
    offsets = min(numbers, len(points) - 1) * _POINT_BYTES
    return _unpacked((read(points, offsets, np.int32), read(points, offsets + 4, np.int32)))


@inline
def frame_level(model_level: int, turn: complex) -> int:
    """The level of the frame on which a fit looks as the model does on `model_level`."""
    area = turn.real**2 + turn.imag**2
    return min(max(model_level + (area > 2) + (area > 8) - (area < 1 / 2) - (area < 1 / 8), 0), RUNGS)


@inline
def arm_of(point: Row, model: Row, turn: complex, flipped: bool) -> complex:
    """From a fit's centre to one of its points."""
    return times(turn, model.radius / POSITION_STEPS) * complex(point.x * (1 - 2 * flipped), point.y)


@inline
def normal_of(point: Row, heading: complex, flipped: bool) -> complex:
    """`heading` is the fit's turn at unit length."""
    return times(heading, 1 / NORMAL_STEPS) * complex(point.nx * (1 - 2 * flipped), point.ny)


@inline
def allows_turn(model: Row, turn: complex, slack: float) -> bool:
    """Whether a turn, or one that symmetry makes equal to it, lies within `slack` radians of the model's range."""
    if model.angle_reach >= math.pi or model.symmetry == 0:
        return True
    period = 2 * math.pi / model.symmetry
    off = (-math.atan2(turn.imag, turn.real) - model.mid_angle + period / 2) % period - period / 2
    return bool(abs(off) <= model.angle_reach + slack)


@inline
def cell_steps(model: Row, fit: Row) -> tuple[complex, complex, complex]:
    """Where a fit puts its thumbnail's first cell, and the steps to the next column and row."""
    corner = -np.conj(model.thumb_corner) if fit.flipped else model.thumb_corner
    right = times(fit.turn, float(1 << model.check_level))
    return fit.at + fit.turn * corner, -right if fit.flipped else right, right * 1j
