"""Local features, with descriptors that do not change under rotation or shift. Each feature implies a whole pose.

A window is a chain of one contour, so it survives beside an occluder. A patch is the gradient field around a contour
point. It needs no clean contour, so it serves soft, small and textured parts. Both are projected on fixed cosine bases,
so a descriptor does not depend on what the library holds.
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

WINDOW = 0  # This kind of feature describes a chain of contour points.
PATCH = 1  # This kind of feature describes the gradients around a contour point.
FEATURE_KINDS = 2
WINDOW_BIT = 1 << WINDOW  # This bit asks `compute_features` for a window at a point.
PATCH_BIT = 1 << PATCH  # This bit asks it for a patch.
DESCRIPTOR_LENGTH = 12  # A descriptor has this many signed bytes.

WINDOW_POINTS = 12  # A window samples this many contour points.
WINDOW_STEP_PX = 3  # A window's points lie this far apart along the contour.
WINDOW_SPAN_PX = (WINDOW_POINTS - 1) * WINDOW_STEP_PX
MIN_BEND_PX = 0.3  # A window with a smaller RMS deviation from a line does not fix a position along that line.
MIN_LOOP_PX = 16  # On a closed contour of at least this length, a window may wrap round, even more than once.
_WINDOW_MODES = 8  # A window is projected on this many basis functions, including its mean.
_STRAIGHT_WINDOW_PX = 20.0  # This is near the middle of the first cosine's range, and is subtracted from it.
_WINDOW_GAIN = 7.0  # This factor makes a window's coefficients fill a signed byte.

PATCH_SIDE = 8  # A patch is a square grid with this many samples along each side.
PATCH_STEP_PX = 2.2  # A patch's samples lie this far apart.
MIN_PATCH_VARIATION = 0.35  # A patch that varies less along its edge, relative to its centre's gradient, is straight.
_PATCH_RADIUS_STEPS = 3.3  # Only the gradients within this distance of a patch's centre count.
_MODES_ACROSS = 3  # This many of a patch's modes, the first ones, are constant along the edge.
_PATCH_GAIN = 48.0  # This factor makes a patch's coefficients fill a signed byte.

LOCAL_FEATURE = np.dtype(
    [
        ("position", np.complex64),  # This is in the plane, in full-size pixels.
        ("direction", np.complex64),
        ("strength", np.float32),
        ("level", np.int16),
        ("kind", np.int16),
        ("descriptor", np.int8, (DESCRIPTOR_LENGTH,)),
    ]
)


def _window_basis() -> Floats:
    """Return the windows' basis, indexed by point and mode. Mode 0 is the mean, and the rest are the DCT's cosines."""
    phases = (np.arange(WINDOW_POINTS)[:, None] + 0.5) * np.pi / WINDOW_POINTS
    basis = np.cos(phases * np.arange(_WINDOW_MODES)) * np.sqrt(2 / WINDOW_POINTS)
    basis[:, 0] = 1 / WINDOW_POINTS
    return np.asarray(basis, np.float32)


def _patch_basis() -> Floats:
    """Return the patches' orthonormal basis, indexed by mode, gradient axis and cell.

    The modes are the gradients of the lowest cosines on a disc. Those that are constant along the edge come first.
    """
    v, u = (np.mgrid[:PATCH_SIDE, :PATCH_SIDE] + 1) / PATCH_SIDE * np.pi
    in_disc = np.hypot(u - np.pi / 2, v - np.pi / 2) < _PATCH_RADIUS_STEPS * np.pi / PATCH_SIDE
    modes = [(1, 0), (2, 0), (3, 0), (0, 1), (1, 1), (2, 1), (3, 1), (0, 2), (1, 2), (2, 2), (0, 3), (1, 3)]
    fields = np.array([(a * np.sin(a * u) * np.cos(b * v), b * np.cos(a * u) * np.sin(b * v)) for a, b in modes])
    basis, triangle = np.linalg.qr((fields * in_disc).reshape(DESCRIPTOR_LENGTH, -1).T)
    return np.ascontiguousarray((basis * np.sign(np.diag(triangle))).T.reshape(DESCRIPTOR_LENGTH, 2, -1), np.float32)


_WINDOW_BASIS = _window_basis()
_PATCH_BASIS = _patch_basis()
# A cell is the square between four samples, and has the index of its first. Only these cells and samples are used.
_PATCH_CELLS: Any = np.flatnonzero(abs(_PATCH_BASIS).max((0, 1)) > 1e-6)
_PATCH_SAMPLES: Any = np.unique(_PATCH_CELLS[:, None] + [0, 1, PATCH_SIDE, PATCH_SIDE + 1])


class _Centres(NamedTuple):
    """The contour points at which features are computed. The arrays are padded by one SIMD vector."""

    indices: Ints
    contour_starts: Ints
    contour_sizes: Ints


class _Scratch(NamedTuple):
    """The scratch buffers for one SIMD vector of features. Item k of a buffer starts at k · VECTOR_WIDTH."""

    window_points: ComplexArray
    window_modes: ComplexArray
    patch_samples: Floats
    gradients_across: Floats  # These are a patch's normalised gradients across its edge, for each cell.
    gradients_along: Floats


class _Batch(NamedTuple):
    """One SIMD vector of computed features."""

    positions: ComplexArray  # These are in the pixels of the contours' level.
    directions: ComplexArray
    descriptors: Ints  # Byte k of the descriptors starts at k · VECTOR_WIDTH.
    distinctive: Flags  # The feature is not a straight edge, so it fixes a position along its contour.


@inline
def _to_signed_byte(value: Vector) -> Vector:
    """Round to the nearest integer from -127 to 127."""
    return int(clamp(value, -127.0, 127.0) + 128.5) - 128


@subroutine
def _describe_windows(contours: Contours, centres: _Centres, first: int, scratch: _Scratch, batch: _Batch) -> None:
    """Fill the batch with the windows around the centres from `first` on.

    The points are projected on the basis first, and only the few coefficients are rotated into the window's direction.
    """
    points, modes = scratch.window_points, scratch.window_modes
    centre = load(centres.indices, first)
    start, size = load(centres.contour_starts, first), load(centres.contour_sizes, first)
    origin = contour_positions(contours, centre)  # Subtracting this keeps the sums precise.
    index = centre - start - WINDOW_SPAN_PX // 2
    for k in range(WINDOW_POINTS):
        index = where(index < 0, index + size, where(index >= size, index - size, index))
        store(points, k * VECTOR_WIDTH, contour_positions(contours, start + index) - origin)
        index += WINDOW_STEP_PX
    for mode in range(_WINDOW_MODES):
        coefficient = broadcast(0j)
        for k in range(WINDOW_POINTS):
            coefficient += scaled(load(points, k * VECTOR_WIDTH), _WINDOW_BASIS[k, mode])
        store(modes, mode * VECTOR_WIDTH, coefficient)
    direction = unit(load(modes, VECTOR_WIDTH))
    squared_bend = broadcast(0.0)
    for k in range(DESCRIPTOR_LENGTH // 2):
        across = cross(direction, load(modes, (k + 2) * VECTOR_WIDTH))
        along = dot(direction, load(modes, (k + 1) * VECTOR_WIDTH)) - (0 if k else _STRAIGHT_WINDOW_PX)
        store(batch.descriptors, k * VECTOR_WIDTH, _to_signed_byte(across * _WINDOW_GAIN))
        store(batch.descriptors, (k + DESCRIPTOR_LENGTH // 2) * VECTOR_WIDTH, _to_signed_byte(along * _WINDOW_GAIN))
        squared_bend += across * across
    store(batch.positions, 0, load(modes, 0) + origin)
    store(batch.directions, 0, direction)
    store(batch.distinctive, 0, squared_bend > WINDOW_POINTS * MIN_BEND_PX**2)


@subroutine
def _describe_patches(
    picture: Grey, plane: Plane, contours: Contours, indices: Ints, scratch: _Scratch, batch: _Batch
) -> None:
    """Fill the batch with the patches around the first contour points in `indices`, each aligned with its normal."""
    pixel_size = float(1 << contours.level)
    samples = scratch.patch_samples
    position, normal, strength = contour_points(contours, load(indices, 0))
    centre, right, down = plane_to_frame(plane, scaled(position, pixel_size))
    across = scaled(map_direction(normal, right, down), PATCH_STEP_PX)
    along = scaled(map_direction(normal * 1j, right, down), PATCH_STEP_PX)
    corner = scaled(centre, 1 / pixel_size) - scaled(across + along, (PATCH_SIDE - 1) / 2)
    for sample in _PATCH_SAMPLES:
        sample_position = corner + scaled(along, sample // PATCH_SIDE) + scaled(across, sample % PATCH_SIDE)
        store(samples, sample * VECTOR_WIDTH, interpolate(picture, sample_position))
    damping = PATCH_STEP_PX * strength  # This is half the centre's gradient, in the unit of the differences below.
    for cell in _PATCH_CELLS:
        # The differences along a cell's two diagonals give its gradient.
        falling = load(samples, (cell + PATCH_SIDE + 1) * VECTOR_WIDTH) - load(samples, cell * VECTOR_WIDTH)
        rising = load(samples, (cell + 1) * VECTOR_WIDTH) - load(samples, (cell + PATCH_SIDE) * VECTOR_WIDTH)
        weight = 1 / (length(complex(falling + rising, falling - rising)) + damping)
        store(scratch.gradients_across, cell * VECTOR_WIDTH, (falling + rising) * weight)
        store(scratch.gradients_along, cell * VECTOR_WIDTH, (falling - rising) * weight)
    squared_variation = broadcast(0.0)
    for mode in range(DESCRIPTOR_LENGTH):
        sum_across = sum_along = broadcast(0.0)
        for cell in _PATCH_CELLS:
            sum_across += _PATCH_BASIS[mode, 0, cell] * load(scratch.gradients_across, cell * VECTOR_WIDTH)
            sum_along += _PATCH_BASIS[mode, 1, cell] * load(scratch.gradients_along, cell * VECTOR_WIDTH)
        coefficient = sum_across + sum_along
        store(batch.descriptors, mode * VECTOR_WIDTH, _to_signed_byte(coefficient * _PATCH_GAIN))
        squared_variation += coefficient * coefficient * (mode >= _MODES_ACROSS)
    store(batch.positions, 0, position)
    store(batch.directions, 0, normal)
    store(batch.distinctive, 0, squared_variation > MIN_PATCH_VARIATION**2)


@inline
def _contour_of(contours: Contours, point: int) -> int:
    """Return the last contour that starts at or before a point, by binary search."""
    low, high = 0, len(contours.closed)
    while high - low > 1:
        middle = (low + high) // 2
        low, high = (middle, high) if contours.starts[middle] <= point else (low, middle)
    return low


@subroutine
def _list_centres(contours: Contours, chosen: Grey, kind: int, among: tuple[int, int], centres: _Centres) -> int:
    """List the chosen points in the range `among` that have room for a feature of this kind, and return their count."""
    count = 0
    for contour in range(
        _contour_of(contours, among[0]), min(_contour_of(contours, among[1]) + 1, len(contours.closed))
    ):
        start, end = contours.starts[contour], contours.starts[contour + 1]
        first, last = start, end
        if kind == WINDOW and not (contours.closed[contour] and end - start >= MIN_LOOP_PX):
            first, last = start + WINDOW_SPAN_PX // 2, end - WINDOW_SPAN_PX + WINDOW_SPAN_PX // 2
        for k in range(max(among[0], first), min(among[1], last)):
            if chosen[k] >> kind & 1:
                centres.indices[count] = k
                centres.contour_starts[count] = start
                centres.contour_sizes[count] = end - start
                count += 1
    if count:  # The spare lanes of the last vector must read valid points.
        for column in centres:
            column[count : count + VECTOR_WIDTH].fill(column[0])
    return count


@subroutine
def _describe_centres(
    picture: Grey,
    plane: Plane,
    contours: Contours,
    kind: int,
    centres: _Centres,
    centre_count: int,
    scratch: _Scratch,
    batch: _Batch,
    features: Table,
) -> int:
    """Compute a feature at each listed centre, write the distinctive ones to `features`, and return their count."""
    count = 0
    for first in range(0, centre_count, VECTOR_WIDTH):
        if kind == PATCH:
            _describe_patches(picture, plane, contours, centres.indices[first:], scratch, batch)
        else:
            _describe_windows(contours, centres, first, scratch, batch)
        for lane in range(min(VECTOR_WIDTH, centre_count - first)):
            feature = features[count]
            feature.position = scaled(batch.positions[lane], 1 << contours.level)
            feature.direction = batch.directions[lane]
            feature.level = contours.level
            feature.kind = kind
            feature.strength = contours.points[centres.indices[first + lane]].strength
            for k in range(DESCRIPTOR_LENGTH):
                feature.descriptor[k] = batch.descriptors[k * VECTOR_WIDTH + lane]
            count += batch.distinctive[lane]
    return count


@kernel
def compute_features(picture: Grey, plane: Plane, contours: Contours, chosen: Grey, first: int, last: int) -> Table:
    """Return the distinctive local features at the chosen contour points from index `first` up to `last`.

    `chosen` has a byte for each point. It holds `WINDOW_BIT`, `PATCH_BIT`, both or neither.
    """
    max_count = count = 0
    for choice in chosen[first:last]:
        max_count += (choice & 1) + (choice >> 1)
    features = np.empty(max_count, LOCAL_FEATURE)
    rows = np.empty((3, max_count + VECTOR_WIDTH), np.int32)
    centres = _Centres(rows[0], rows[1], rows[2])
    window = np.empty((2, WINDOW_POINTS * VECTOR_WIDTH), np.complex64)
    patch = np.empty((3, PATCH_SIDE**2 * VECTOR_WIDTH), np.float32)
    scratch = _Scratch(window[0], window[1], patch[0], patch[1], patch[2])
    poses = np.empty((2, VECTOR_WIDTH), np.complex64)
    descriptors = np.empty(DESCRIPTOR_LENGTH * VECTOR_WIDTH, np.int8)
    batch = _Batch(poses[0], poses[1], descriptors, np.empty(VECTOR_WIDTH, np.bool_))
    for kind in range(FEATURE_KINDS):
        listed = _list_centres(contours, chosen, kind, (first, last), centres)
        count += _describe_centres(picture, plane, contours, kind, centres, listed, scratch, batch, features[count:])
    return features[:count]
