"""Correlating and aligning a model's thumbnail with the frame, for textured parts whose edges never quite repeat.

The correlation is the cosine between the two gradient fields, with the square root taken of each gradient's length.
The alignment takes Gauss-Newton steps on the intensity differences, as in Lucas and Kanade (1981).
"""

from __future__ import annotations

import math

import numpy as np

from lineament.geometry.plane_maps import map_direction
from lineament.geometry.vectors import dot, length, scaled, unit
from lineament.model.bank import thumbnail_grid
from lineament.refine.edge_probes import MAX_PROBES, FrameLevel
from lineament.refine.pose import FULL_WEIGHT_GRADIENT, solve_pose
from lineament.refine.scratch import GRID_CELLS, TEXTURE_BLOCKS, Scratch
from lineament.runtime.arrays import Floats, Grey, Row
from lineament.runtime.jit import inline, subroutine
from lineament.runtime.simd import VECTOR_WIDTH, Vector, broadcast, lane_indices, vector_max, vector_sum, where
from lineament.runtime.simd_memory import gather, load, store
from lineament.verify.intensities import level_intensity

MIN_SHARP_SCORE = 0.7  # A hypothesis with a lower score is located by correlation and not by its edges.
MIN_CORRELATION_TO_ALIGN = 0.45  # It needs this correlation to be located that way.
FLAT_SHARE = 0.25  # One picture is flat where it has less than this share of the other's gradient.
MAX_OCCLUDED_SHARE = 1 / 3  # The trimmed correlation leaves out at most this share of the blocks, and of their energy.
MAX_ALIGNMENT_STEPS = 12  # An alignment stops after this many steps.
MAX_CORRELATION_LOSS = 0.01  # An alignment stops when its correlation falls this far below its best.
MIN_RESTART_CORRELATION = 0.6  # Above this correlation, the alignment is started again from shifted poses.
MAX_RESTART_CORRELATION = 0.87  # From this correlation on, no restart is needed.
RESTART_SHIFT_PX = 2.0  # A restart shifts the pose by this many pixels of the check level.
CONVERGED_MOVE_PX = 0.1  # An alignment has converged when it moves less than this, in pixels of the check level.
CUTOFF_PX = 4.0  # Tukey's cut-off is this many pixels of the check level.
FULL_WEIGHT_SHARE = 0.25  # A cell with this share of the thumbnail's steepest gradient has full weight.


@subroutine
def measure_texture(frame: FrameLevel, model: Row, thumbnail: Grey, hypothesis: Row, scratch: Scratch) -> None:
    """Record how well a textured model correlates with the frame. If its edges match badly, that gives its pose too."""
    hypothesis.soft_edged = hypothesis.score < MIN_SHARP_SCORE
    if hypothesis.soft_edged:
        _align_with_restarts(frame, model, thumbnail, hypothesis, scratch)
    count, texture = _measure_correlation(frame, model, thumbnail, hypothesis, scratch), scratch.texture
    hypothesis.soft_edged &= hypothesis.correlation >= MIN_CORRELATION_TO_ALIGN
    if hypothesis.soft_edged:
        hypothesis.score = max(hypothesis.score, hypothesis.correlation)
    # The fourth power lets a higher correlation outweigh a longer outline.
    hypothesis.merit = hypothesis.outline_length * hypothesis.pixel_size * max(hypothesis.correlation, 0.0) ** 4
    hypothesis.thumbnail_cells = max(model.thumbnail_shape[0], model.thumbnail_shape[1])

    template_sum = frame_sum = 1e-6
    for k in range(count):
        template_sum += texture.template_energy[k]
        frame_sum += texture.frame_energy[k]
    missing = extra = 0.0
    for k in range(count):
        template_share, frame_share = texture.template_energy[k] / template_sum, texture.frame_energy[k] / frame_sum
        missing += template_share * (frame_share < FLAT_SHARE * template_share)
        extra += frame_share * (template_share < FLAT_SHARE * frame_share)
    hypothesis.missing_texture, hypothesis.extra_texture = missing, extra


@subroutine
def _align_with_restarts(frame: FrameLevel, model: Row, thumbnail: Grey, hypothesis: Row, scratch: Scratch) -> None:
    """Record a hypothesis's correlation. If that is high enough, move the pose to where it is highest."""
    _align(frame, model, thumbnail, MIN_CORRELATION_TO_ALIGN, hypothesis, scratch)
    if not MIN_RESTART_CORRELATION < hypothesis.correlation < MAX_RESTART_CORRELATION:
        return
    # A neighbouring edge may hold the pose in a local maximum, so start again from a shift in each direction.
    shift = scaled(hypothesis.rotation, RESTART_SHIFT_PX * (1 << model.check_level))
    for _ in range(4):
        shift *= 1j
        scratch.trial_pose[0] = hypothesis
        restart = scratch.trial_pose[0]
        restart.position += shift
        _align(frame, model, thumbnail, hypothesis.correlation - MAX_CORRELATION_LOSS, restart, scratch)
        if restart.correlation > hypothesis.correlation:
            hypothesis.position, hypothesis.rotation = restart.position, restart.rotation
            hypothesis.correlation, hypothesis.trimmed_correlation = restart.correlation, restart.trimmed_correlation


@subroutine
def _align(
    frame: FrameLevel, model: Row, thumbnail: Grey, min_to_align: float, hypothesis: Row, scratch: Scratch
) -> None:
    """Take alignment steps while the correlation rises, and leave the hypothesis at the best pose."""
    best_position, best_rotation = hypothesis.position, hypothesis.rotation
    last_position, last_rotation = best_position, best_rotation
    best_correlation, best_trimmed = -1.0, 0.0
    for _ in range(MAX_ALIGNMENT_STEPS):
        count = _measure_correlation(frame, model, thumbnail, hypothesis, scratch)
        if hypothesis.correlation < best_correlation - MAX_CORRELATION_LOSS:
            break
        moved = length(hypothesis.position - last_position) + length(hypothesis.rotation - last_rotation) * model.radius
        converged = best_correlation > 0 and moved < CONVERGED_MOVE_PX * frame.pixel_size
        last_position, last_rotation = hypothesis.position, hypothesis.rotation
        if hypothesis.correlation > best_correlation:
            best_position, best_rotation = hypothesis.position, hypothesis.rotation
            best_correlation, best_trimmed = hypothesis.correlation, hypothesis.trimmed_correlation
        if converged or best_correlation < min_to_align:
            break
        _residuals_from_intensities(count, scratch.texture, scratch.probes)
        cell_size = (1 << model.check_level) * length(hypothesis.rotation)
        solve_pose(count, cell_size, model, CUTOFF_PX, CUTOFF_PX, hypothesis, scratch)
    hypothesis.position, hypothesis.rotation = best_position, best_rotation
    hypothesis.correlation, hypothesis.trimmed_correlation = best_correlation, best_trimmed


@subroutine
def _sample_patch(frame: FrameLevel, model: Row, hypothesis: Row, patch: Floats) -> None:
    """Fill `patch` with the frame's intensity under each cell of the thumbnail."""
    corner, right, down = thumbnail_grid(model, hypothesis)
    for row in range(model.thumbnail_shape[0]):
        for column in range(0, model.thumbnail_shape[1], VECTOR_WIDTH):
            position = corner + scaled(down, row) + scaled(right, column + lane_indices())
            store(patch, row * GRID_CELLS + column, level_intensity(frame, position))


@inline
def _patch_at(patch: Floats, row: Vector, column: Vector) -> Vector:
    return gather(patch, (row * GRID_CELLS + column) * 4, np.float32)


@subroutine
def _measure_correlation(frame: FrameLevel, model: Row, thumbnail: Grey, hypothesis: Row, scratch: Scratch) -> int:
    """Record both correlations at the present pose, put a probe on each sampled cell, and return their number."""
    texture, probes, patch = scratch.texture, scratch.probes, scratch.texture.patch
    _sample_patch(frame, model, hypothesis, patch)
    corner, right, down = thumbnail_grid(model, hypothesis)
    rows, columns = model.thumbnail_shape[0], model.thumbnail_shape[1]
    samples_per_row = max((columns - 2) // 2, 1)  # Neighbouring gradients say much the same, so a checkerboard will do.
    count = min((rows - 2) * samples_per_row, MAX_PROBES)
    for k in range(0, count, VECTOR_WIDTH):
        sample = min(k + lane_indices(), count - 1)
        row = int((sample + 0.5) / samples_per_row) + 1
        column = 2 * (sample - (row - 1) * samples_per_row) + 1 + (row & 1)
        cell = row * columns + column
        four_cells = gather(thumbnail, cell - 1, np.int32)
        west, east = four_cells & 255, four_cells >> 16 & 255
        north = gather(thumbnail, cell - columns, np.int32) & 255
        south = gather(thumbnail, cell + columns - 3, np.int32) >> 24 & 255
        unmasked = (min(min(west, east), min(north, south)) > 0) & (k + lane_indices() < count)
        template_gradient = where(unmasked, complex(east - west, south - north), 0j)
        dx = _patch_at(patch, row, column + 1) - _patch_at(patch, row, column - 1)
        dy = _patch_at(patch, row + 1, column) - _patch_at(patch, row - 1, column)
        frame_gradient = where(unmasked, complex(dx, dy), 0j)
        template_energy, frame_energy = length(template_gradient), length(frame_gradient)
        product = hypothesis.sign * dot(template_gradient, frame_gradient)
        block = int(row * (TEXTURE_BLOCKS / rows)) * TEXTURE_BLOCKS + int(column * (TEXTURE_BLOCKS / columns))
        store(texture.product, k, product / math.sqrt(template_energy * frame_energy + 1e-9))
        store(texture.template_energy, k, template_energy)
        store(texture.frame_energy, k, frame_energy)
        store(texture.block, k, block)
        store(texture.template_intensity, k, four_cells >> 8 & 255)
        store(texture.frame_intensity, k, _patch_at(patch, row, column))
        store(texture.unmasked, k, unmasked)
        store(probes.offset, k, corner - hypothesis.position + scaled(right, column) + scaled(down, row))
        store(probes.normal, k, unit(map_direction(template_gradient, right, down)))
    _sum_blocks(count, texture)
    hypothesis.correlation, hypothesis.trimmed_correlation = _correlations(texture)
    return int(count)


@inline
def _sum_blocks(count: int, texture: Row) -> None:
    """Add up the products and the energies of the sampled cells in each block."""
    for block in range(TEXTURE_BLOCKS**2):
        texture.block_product[block] = texture.block_template_energy[block] = texture.block_frame_energy[block] = 1e-9
    for k in range(count):
        cell_block = texture.block[k]
        texture.block_product[cell_block] += texture.product[k]
        texture.block_template_energy[cell_block] += texture.template_energy[k]
        texture.block_frame_energy[cell_block] += texture.frame_energy[k]


@subroutine
def _correlations(texture: Row) -> tuple[float, float]:
    """Return the correlation over all blocks, and the trimmed one without the worst blocks, which may be occluded."""
    products = texture.block_product
    template_energies, frame_energies = texture.block_template_energy, texture.block_frame_energy
    product = template_energy = frame_energy = 0.0
    for block in range(len(products)):
        product += products[block]
        template_energy += template_energies[block]
        frame_energy += frame_energies[block]
    correlation = product / math.sqrt(template_energy * frame_energy)
    gain = math.sqrt(template_energy / frame_energy)
    min_template_energy = (1 - MAX_OCCLUDED_SHARE) * template_energy
    for _ in range(int(MAX_OCCLUDED_SHARE * TEXTURE_BLOCKS**2)):
        worst, max_error = 0, -1.0
        for block in range(len(products)):
            squared_error = template_energies[block] + gain * gain * frame_energies[block] - 2 * gain * products[block]
            if squared_error > max_error:
                worst, max_error = block, squared_error
        if template_energy - template_energies[worst] < min_template_energy:
            break
        product -= products[worst]
        template_energy -= template_energies[worst]
        frame_energy -= frame_energies[worst]
        products[worst] = template_energies[worst] = frame_energies[worst] = 0
    return correlation, product / math.sqrt(max(template_energy * frame_energy, 1e-9))


@subroutine
def _residuals_from_intensities(count: int, texture: Row, probes: Row) -> None:
    """Turn each cell's intensity difference, after the best gain and offset, into a residual along its gradient."""
    template_sum = frame_sum = template_squares = products = unmasked_count = steepest = broadcast(0.0)
    for k in range(0, count, VECTOR_WIDTH):
        unmasked = load(texture.unmasked, k) > 0
        template = where(unmasked, load(texture.template_intensity, k), 0.0)
        template_sum += template
        frame_sum += where(unmasked, load(texture.frame_intensity, k), 0.0)
        unmasked_count += unmasked
        template_squares += template * template
        products += template * load(texture.frame_intensity, k)
        steepest = max(load(texture.template_energy, k), steepest)
    per_cell = 1 / max(vector_sum(unmasked_count), 1)
    per_full_weight = (1 / FULL_WEIGHT_SHARE) / (vector_max(steepest) + 1e-9)
    template_mean, frame_mean = vector_sum(template_sum) * per_cell, vector_sum(frame_sum) * per_cell
    covariance = vector_sum(products) * per_cell - template_mean * frame_mean
    variance = vector_sum(template_squares) * per_cell - template_mean * template_mean
    gain = covariance / (variance + 1e-9) + 1e-9
    for k in range(0, count, VECTOR_WIDTH):
        gradient = load(texture.template_energy, k)  # This is a difference over two cells.
        template = load(texture.template_intensity, k) - template_mean
        difference = template - (load(texture.frame_intensity, k) - frame_mean) / gain
        store(probes.residual, k, 2 * difference / (gradient + 2e-3))
        store(probes.strength, k, FULL_WEIGHT_GRADIENT * per_full_weight**2 * gradient * gradient)
