"""Finding background that shows where a silhouette's model has material."""

from __future__ import annotations

import numpy as np

from lineament.extract.sampling import interpolate, is_inside
from lineament.geometry.plane_maps import plane_to_frame
from lineament.geometry.vectors import dot, length, scaled
from lineament.model.bank import thumbnail_grid
from lineament.model.model import MATERIAL_THUMBNAIL, NEARLY_SOLID_THUMBNAIL, SOLID_THUMBNAIL
from lineament.refine.edge_probes import MATCHED_PX, FrameLevel
from lineament.runtime.arrays import Grey, Row
from lineament.runtime.jit import inline, subroutine
from lineament.runtime.simd import VECTOR_WIDTH, Vector, broadcast, lane_indices, vector_max, vector_sum, where
from lineament.runtime.simd_memory import gather, load
from lineament.verify.intensities import (
    BLURRED_MATERIAL_TOLERANCE,
    GLARE_SLOPE,
    MATERIAL_TOLERANCE,
    MAX_BACKGROUND,
    NOT_MATERIAL,
    Shades,
    relative_intensity,
)

SAMPLE_STEP_CELLS = 3  # `background_share` samples the thumbnail at this spacing.
MIN_SAMPLES = 10  # It divides by at least this many samples, so that one stray sample decides nothing.
MAX_DEVIATION_SHARE = 0.25  # It gives up when the material's standard deviation exceeds this share of the contrast.

CLEAR_BACKGROUND = 0.9  # A higher relative intensity is surely background.
MAX_HOLE_INTENSITY = 1.17  # A higher relative intensity is glare, since a hole lies in its part's shadow if anything.
WIDE_HOLE_INTENSITY = 0.78  # A spot with a higher relative intensity needs material on only one side to be a hole.
SMALL_HOLE_SIDES = 5  # A fainter spot needs material on this many of its eight sides.
HOLE_EDGE_PX = 3.0  # Unlike glare, a hole has material this near, in pixels of the work level.
MIN_HOLE_EDGE_PX = 5.0  # That distance is at least this many pixels of the frame.
NARROW_RADIUS_SHARE = 0.6  # A spot is narrower than a width when material lies within this share of that width.
NARROW_SIDES = 4  # That material must lie on this many of its eight sides.
MAX_HOLE_SAMPLES = 24  # The search for holes stops when it has found this many samples of them.
SPECK_RADIUS_PX = 1.4  # A spot with a smaller radius is a speck, not a hole.
_ROTATE_45_DEG = (1 + 1j) / 2**0.5


@inline
def _nearest_intensity(picture: Grey, position: complex, default: float) -> float:
    """Return the intensity of the nearest pixel, or `default` outside the picture."""
    if not is_inside(picture, position, 0.0):
        return default
    return float(picture[np.uint64(int(position.imag + 0.5)), np.uint64(int(position.real + 0.5))])


@subroutine
def background_share(frame: FrameLevel, model: Row, thumbnail: Grey, hypothesis: Row, probes: Row, count: int) -> float:
    """Quickly estimate the share of a roughly refined model's material at which the frame shows background."""
    inner_sum = outer_sum = inner_squares = matched_count = broadcast(0.0)
    for k in range(0, count, VECTOR_WIDTH):
        matched = (load(probes.strength, k) > 0) & (abs(load(probes.residual, k)) < MATCHED_PX)
        inner = where(matched, load(probes.inner_intensity, k), 0.0)
        inner_sum += inner
        outer_sum += where(matched, load(probes.outer_intensity, k), 0.0)
        inner_squares += inner * inner
        matched_count += matched
    per_point = 1 / max(vector_sum(matched_count), 1)
    material, background = vector_sum(inner_sum) * per_point, vector_sum(outer_sum) * per_point
    variance = vector_sum(inner_squares) * per_point - material**2
    if variance > (MAX_DEVIATION_SHARE * (background - material)) ** 2:
        return 0.0  # Bare metal takes on the background's intensity here and there.
    corner, right, down = thumbnail_grid(model, hypothesis)
    rows, columns = model.thumbnail_shape[0], model.thumbnail_shape[1]
    on_background = samples = 0
    for row in range(1, rows, SAMPLE_STEP_CELLS):
        for column in range(row % SAMPLE_STEP_CELLS, columns, SAMPLE_STEP_CELLS):
            if thumbnail[row * columns + column] > NEARLY_SOLID_THUMBNAIL:
                in_frame = plane_to_frame(frame.plane, corner + scaled(right, column) + scaled(down, row))[0]
                intensity = _nearest_intensity(frame.picture, scaled(in_frame, 1 / frame.pixel_size), material)
                relative = (intensity - material) / (background - material + 1e-6)
                on_background += (relative > CLEAR_BACKGROUND) & (relative < MAX_BACKGROUND + GLARE_SLOPE)
                samples += 1
    return on_background / max(samples, MIN_SAMPLES)


@subroutine
def _hole_intensity(frame: FrameLevel, position: Vector, pitch: float, shades: Shades) -> Vector:
    """Return the peak relative intensity around each sample, or 0 if the spot has no sharp edge or looks like glare."""
    near_px = max(pitch / 2, SPECK_RADIUS_PX)
    far_px = max(HOLE_EDGE_PX * frame.pixel_size, MIN_HOLE_EDGE_PX)
    near_max = near_min = overall_max = relative_intensity(frame, position, shades)
    material_sides = broadcast(0)
    direction = 1 + 0j
    for _ in range(8):
        direction *= _ROTATE_45_DEG
        near = relative_intensity(frame, position + scaled(direction, near_px), shades)
        far = relative_intensity(frame, position + scaled(direction, far_px), shades)
        near_max, near_min = max(near_max, near), min(near_min, near)
        overall_max = max(overall_max, max(near, far))
        material_sides += abs(far) < MATERIAL_TOLERANCE
    min_sides = where(near_max > WIDE_HOLE_INTENSITY, 1, SMALL_HOLE_SIDES)
    if frame.pixel_size == 1:  # At full resolution, a speck of a pixel or two is no hole.
        near_max = min(near_max, near_min + NOT_MATERIAL)
    return where((material_sides >= min_sides) & (overall_max <= MAX_HOLE_INTENSITY), near_max, 0.0)


@subroutine
def _is_narrow(frame: FrameLevel, position: Vector, width: float, shades: Shades) -> Vector:
    """Return whether material encloses each spot so closely that it is no wider than about `width`."""
    material_sides = broadcast(0)
    offset = complex(width * NARROW_RADIUS_SHARE)
    for _ in range(8):
        offset *= _ROTATE_45_DEG
        material_sides += relative_intensity(frame, position + offset, shades) < BLURRED_MATERIAL_TOLERANCE
    return material_sides >= NARROW_SIDES


@subroutine
def measure_interior(frame: FrameLevel, model: Row, thumbnail: Grey, shades: Shades, hypothesis: Row) -> None:
    """Record what shows well within the model's material: sharp-edged holes, background and other intensities."""
    corner, right, down = thumbnail_grid(model, hypothesis)
    rows, columns = np.int64(model.thumbnail_shape[0]), np.int64(model.thumbnail_shape[1])
    halvings = max(model.check_level - model.work_level - 1, 0)  # Samples lie at most 2 work-level pixels apart.
    right, down = scaled(right, 1 / (1 << halvings)), scaled(down, 1 / (1 << halvings))
    corner -= scaled(right + down, ((1 << halvings) - 1) / 2)
    clearest = broadcast(0.0)
    solid_count = background_count = foreign_count = hole_count = broadcast(0)
    for row in range(1 << halvings, (rows - 1) << halvings):
        for first in range(0, columns << halvings, VECTOR_WIDTH):
            column = first + lane_indices()
            cell = (row >> halvings) * columns + min(column >> halvings, columns - 1)
            cells = gather(thumbnail, cell - 1, np.int32)  # The cell is the second byte, between its two neighbours.
            solid = (cells >> 8 & 255 >= SOLID_THUMBNAIL) & (column < columns << halvings)
            # A bright rim makes even the cells on the outline look solid, so all four neighbours must be material.
            solid &= (cells & 255 > MATERIAL_THUMBNAIL) & (cells >> 16 & 255 > MATERIAL_THUMBNAIL)
            if not vector_max(solid):
                continue
            solid &= gather(thumbnail, cell - columns, np.int32) & 255 > MATERIAL_THUMBNAIL
            solid &= gather(thumbnail, cell + columns - 3, np.int32) >> 24 & 255 > MATERIAL_THUMBNAIL
            position = corner + scaled(down, row) + scaled(right, column)
            in_level = scaled(plane_to_frame(frame.plane, position)[0], 1 / frame.pixel_size)
            solid &= is_inside(frame.picture, in_level, 0.0)
            relative = (interpolate(frame.picture, in_level) - shades.material) / shades.contrast
            solid_count += solid
            background_count += solid & (abs(relative - 1) < MATERIAL_TOLERANCE)
            foreign_count += solid & (abs(relative) > NOT_MATERIAL)
            suspect = solid & (relative > BLURRED_MATERIAL_TOLERANCE) & (relative < MAX_HOLE_INTENSITY)
            if vector_sum(suspect) and vector_sum(hole_count) < MAX_HOLE_SAMPLES:
                if model.unseen_hole_px:  # Side walls may have closed so narrow a hole in the taught picture.
                    suspect &= ~_is_narrow(frame, position, model.unseen_hole_px, shades)
                intensity = where(suspect, _hole_intensity(frame, position, length(right), shades), 0.0)
                clearest = max(clearest, intensity)
                hole_count += intensity > 0
    per_sample = 1 / max(vector_sum(solid_count), MIN_SAMPLES)
    hypothesis.hole = vector_max(clearest)
    hypothesis.hole_area = vector_sum(hole_count) * dot(right, right)
    hypothesis.interior_background = vector_sum(background_count) * per_sample
    hypothesis.interior_foreign = vector_sum(foreign_count) * per_sample
