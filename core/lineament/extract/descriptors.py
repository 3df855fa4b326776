"""Local pieces of a picture, described so that a turn or shift does not change them. Each one implies a whole pose.

A window is a stretch of one contour: it survives beside a covering part. A patch is the gradient field around a contour
point: it needs no clean contour, so it serves soft, small and textured parts. Both are projected on cosine bases, which
no library can change.
"""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from lineament.extract.contours import Contours, contour_points, contour_positions
from lineament.extract.sampling import interpolate
from lineament.geometry.plane import Plane
from lineament.geometry.plane_maps import map_direction, plane_to_frame
from lineament.geometry.vectors import clamp, cross, dot, length, scaled, unit
from lineament.runtime.arrays import ComplexArray, Flags, Floats, Grey, Ints, Table
from lineament.runtime.jit import inline, kernel, subroutine
from lineament.runtime.simd import VECTOR_WIDTH, Vector, broadcast, where
from lineament.runtime.simd_memory import load, store

WINDOW, PATCH, FEATURE_KINDS = 0, 1, 2
DESCRIPTOR_LENGTH = 12

WINDOW_POINTS, WINDOW_STEP_PX = 12, 3
MIN_BEND_PX = 0.3  # RMS; a straighter window says nothing of where it lies along its line
WINDOW_SPAN_PX = (WINDOW_POINTS - 1) * WINDOW_STEP_PX
MIN_LOOP_PX = 16  # a window may wind round a loop more than once
PATCH_SIDE, PATCH_STEP_PX = 8, 2.2
MIN_PATCH_VARIATION = 0.35  # along the edge, in units of the centre's gradient; less is a straight edge
_WINDOW_GAIN, _PATCH_GAIN = 7.0, 48.0  # fill a signed byte

LOCAL_FEATURE = np.dtype(
    [
        ("position", np.complex64),  # in the plane, in full-size pixels
        ("direction", np.complex64),
        ("strength", np.float32),
        ("level", np.int16),
        ("kind", np.int16),
        ("descriptor", np.int8, (DESCRIPTOR_LENGTH,)),
    ]
)


def _window_basis() -> Floats:
    """By point and mode: the mean, then orthonormal cosines."""
    positions = (np.arange(WINDOW_POINTS)[:, None] + 0.5) * np.pi / WINDOW_POINTS
    basis = np.cos(positions * np.arange(_WINDOW_MODES)) * np.sqrt(2 / WINDOW_POINTS)
    basis[:, 0] = 1 / WINDOW_POINTS
    return np.asarray(basis, np.float32)


def _patch_basis() -> Floats:
    """By mode, axis and cell: the gradients of a round patch's lowest cosines, those constant along the edge first."""
    v, u = (np.mgrid[:PATCH_SIDE, :PATCH_SIDE] + 1) / PATCH_SIDE * np.pi
    round_ = np.hypot(u - np.pi / 2, v - np.pi / 2) < 3.3 * np.pi / PATCH_SIDE
    modes = [(1, 0), (2, 0), (3, 0), (0, 1), (1, 1), (2, 1), (3, 1), (0, 2), (1, 2), (2, 2), (0, 3), (1, 3)]
    fields = np.array([(a * np.sin(a * u) * np.cos(b * v), b * np.cos(a * u) * np.sin(b * v)) for a, b in modes])
    basis, triangle = np.linalg.qr((fields * round_).reshape(DESCRIPTOR_LENGTH, -1).T)
    return np.ascontiguousarray((basis * np.sign(np.diag(triangle))).T.reshape(DESCRIPTOR_LENGTH, 2, -1), np.float32)


_WINDOW_MODES, _MODES_ACROSS = 8, 3
_WINDOW_BASIS, _PATCH_BASIS = _window_basis(), _patch_basis()
_STRAIGHT_WINDOW_PX = 20.0  # near the middle of the first mode's range
_PATCH_CELLS: Any = np.flatnonzero(abs(_PATCH_BASIS).max((0, 1)) > 1e-6)  # each lies amid four samples
_PATCH_SAMPLES: Any = np.unique(_PATCH_CELLS[:, None] + [0, 1, PATCH_SIDE, PATCH_SIDE + 1])


class _Batch(NamedTuple):
    """Scratch space for LANES pieces. Lanes are stored one after the other."""

    places: ComplexArray  # a window's points, then its modes; in the end, the piece's place and direction
    greys: Floats  # a patch's samples, then its gradients
    codes: Ints
    telling: Flags  # whether it says where along its contour it lies


@inline
def _byte(value: Vector) -> Vector:
    return int(clamp(value, -127.0, 127.0) + 128.5) - 128


@subroutine
def _describe_windows(contours: Contours, centres: Ints, first: int, batch: _Batch) -> None:
    """A window is projected first and turned afterwards."""
    start, size, positions = load(centres[1], first), load(centres[2], first), batch.places
    middle, position = load(centres[0], first), load(centres[0], first) - start - WINDOW_SPAN_PX // 2
    near = contour_positions(contours, middle)  # taken off, for the sake of precision
    for k in range(WINDOW_POINTS):
        position = where(position < 0, position + size, where(position >= size, position - size, position))
        store(positions, (_WINDOW_MODES + k) * VECTOR_WIDTH, contour_positions(contours, start + position) - near)
        position += WINDOW_STEP_PX
    for mode in range(_WINDOW_MODES):
        amount = broadcast(0j)
        for k in range(WINDOW_POINTS):
            amount += scaled(load(positions, (_WINDOW_MODES + k) * VECTOR_WIDTH), _WINDOW_BASIS[k, mode])
        store(positions, mode * VECTOR_WIDTH, amount)
    direction, bend = unit(load(positions, VECTOR_WIDTH)), broadcast(0.0)
    for k in range(DESCRIPTOR_LENGTH // 2):
        sideways = cross(direction, load(positions, (k + 2) * VECTOR_WIDTH))
        lengthways = dot(direction, load(positions, (k + 1) * VECTOR_WIDTH)) - (0 if k else _STRAIGHT_WINDOW_PX)
        store(batch.codes, k * VECTOR_WIDTH, _byte(sideways * _WINDOW_GAIN))
        store(batch.codes, (k + DESCRIPTOR_LENGTH // 2) * VECTOR_WIDTH, _byte(lengthways * _WINDOW_GAIN))
        bend += sideways * sideways
    store(positions, 0, load(positions, 0) + near)
    store(positions, VECTOR_WIDTH, direction)
    store(batch.telling, 0, bend > WINDOW_POINTS * MIN_BEND_PX**2)


@subroutine
def _describe_patches(picture: Grey, plane: Plane, contours: Contours, numbers: Ints, batch: _Batch) -> None:
    zoom, greys = float(1 << contours.level), batch.greys
    position, normal, strength = contour_points(contours, load(numbers, 0))
    centre, right, down = plane_to_frame(plane, scaled(position, zoom))
    across = scaled(map_direction(normal, right, down), PATCH_STEP_PX)
    along = scaled(map_direction(normal * 1j, right, down), PATCH_STEP_PX)
    corner = scaled(centre, 1 / zoom) - scaled(across + along, (PATCH_SIDE - 1) / 2)
    for cell in _PATCH_SAMPLES:
        place = corner + scaled(along, cell // PATCH_SIDE) + scaled(across, cell % PATCH_SIDE)
        store(greys, cell * VECTOR_WIDTH, interpolate(picture, place))
    damping = PATCH_STEP_PX * strength  # half the centre's gradient, in the units of these differences
    for cell in _PATCH_CELLS:
        falling = load(greys, (cell + PATCH_SIDE + 1) * VECTOR_WIDTH) - load(greys, cell * VECTOR_WIDTH)
        rising = load(greys, (cell + 1) * VECTOR_WIDTH) - load(greys, (cell + PATCH_SIDE) * VECTOR_WIDTH)
        weight = 1 / (length(complex(falling + rising, falling - rising)) + damping)
        store(greys, cell * VECTOR_WIDTH, (falling + rising) * weight)
        store(greys, (PATCH_SIDE**2 + cell) * VECTOR_WIDTH, (falling - rising) * weight)
    variation = broadcast(0.0)
    for mode in range(DESCRIPTOR_LENGTH):
        u = v = broadcast(0.0)
        for cell in _PATCH_CELLS:
            u += _PATCH_BASIS[mode, 0, cell] * load(greys, cell * VECTOR_WIDTH)
            v += _PATCH_BASIS[mode, 1, cell] * load(greys, (PATCH_SIDE**2 + cell) * VECTOR_WIDTH)
        store(batch.codes, mode * VECTOR_WIDTH, _byte((u + v) * _PATCH_GAIN))
        variation += (u + v) * (u + v) * (mode >= _MODES_ACROSS)
    store(batch.places, 0, position)
    store(batch.places, VECTOR_WIDTH, normal)
    store(batch.telling, 0, variation > MIN_PATCH_VARIATION**2)


@subroutine
def _list_centres(contours: Contours, chosen: Grey, kind: int, among: tuple[int, int], centres: Ints) -> int:
    """Rows of the chosen points that have room for a piece, and of their contours' starts and sizes."""
    count = 0
    for contour in range(len(contours.closed)):
        start, end = contours.starts[contour], contours.starts[contour + 1]
        first, last = start, end
        if kind == WINDOW and not (contours.closed[contour] and end - start >= MIN_LOOP_PX):
            first, last = start + WINDOW_SPAN_PX // 2, end - WINDOW_SPAN_PX + WINDOW_SPAN_PX // 2
        for k in range(max(among[0], first), min(among[1], last)):
            if chosen[k] >> kind & 1:
                centres[0, count], centres[1, count], centres[2, count], count = k, start, end - start, count + 1
    for row in range(3 if count else 0):
        centres[row, count : count + VECTOR_WIDTH].fill(centres[row, 0])
    return count


@kernel
def compute_features(picture: Grey, plane: Plane, contours: Contours, chosen: Grey, first: int, last: int) -> Table:
    """The pieces centred on the chosen contour points from `first` up to `last`.

    Bit 0 of `chosen` asks for a window and bit 1 for a patch.
    """
    wanted = count = 0
    for choice in chosen[first:last]:
        wanted += (choice & 1) + (choice >> 1)
    pieces, centres = np.empty(wanted, LOCAL_FEATURE), np.empty((3, wanted + VECTOR_WIDTH), np.int32)
    positions, greys = (
        np.empty(2 * WINDOW_POINTS * VECTOR_WIDTH, np.complex64),
        np.empty(2 * PATCH_SIDE**2 * VECTOR_WIDTH, np.float32),
    )
    batch = _Batch(
        positions, greys, np.empty(DESCRIPTOR_LENGTH * VECTOR_WIDTH, np.int8), np.empty(VECTOR_WIDTH, np.bool_)
    )
    for kind in range(FEATURE_KINDS):
        listed = _list_centres(contours, chosen, kind, (first, last), centres)
        count += _describe(picture, plane, contours, kind, centres, listed, batch, pieces[count:])
    return pieces[:count]


@subroutine
def _describe(
    picture: Grey, plane: Plane, contours: Contours, kind: int, centres: Ints, listed: int, batch: _Batch, pieces: Table
) -> int:
    count = 0
    for first in range(0, listed, VECTOR_WIDTH):
        if kind == PATCH:
            _describe_patches(picture, plane, contours, centres[0][first:], batch)
        else:
            _describe_windows(contours, centres, first, batch)
        for lane in range(min(VECTOR_WIDTH, listed - first)):
            piece = pieces[count]
            piece.position, piece.direction = (
                scaled(batch.places[lane], 1 << contours.level),
                batch.places[VECTOR_WIDTH + lane],
            )
            piece.level, piece.kind, piece.strength = (
                contours.level,
                kind,
                contours.points[centres[0, first + lane]].strength,
            )
            for d in range(DESCRIPTOR_LENGTH):
                piece.descriptor[d] = batch.codes[d * VECTOR_WIDTH + lane]
            count += batch.telling[lane]
    return count
