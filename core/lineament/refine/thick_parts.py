"""Edge probes for a thick silhouette, whose side walls show on the side towards the camera's foot.

A far edge of the top face borders the background. A near edge borders a wall of any intensity, so an edge shows at the
wall's top, at its bottom, or at both. In a hole or a notch, the part's own body may occlude either kind.
"""

from __future__ import annotations

import numpy as np

from lineament.extract.pyramid import Pyramid
from lineament.extract.sampling import intensity_at
from lineament.geometry import side_walls
from lineament.geometry.plane import Plane
from lineament.geometry.vectors import clamp, length, scaled
from lineament.model.bank import offset_in_cells, thumbnail_grid
from lineament.model.model import MATERIAL_THUMBNAIL, MAX_POINTS
from lineament.refine.edge_probes import MATCHED_PX, FrameLevel, edge_criteria, measure_probes
from lineament.runtime.arrays import Grey, Row
from lineament.runtime.jit import inline, subroutine
from lineament.runtime.simd import VECTOR_WIDTH, Vector, broadcast, lane_indices, vector_max, vector_sum, where
from lineament.runtime.simd_memory import gather, load, store

# These lengths are in pixels of the pyramid level that is searched.
INVISIBLE_WALL_PX = 0.2  # A narrower wall does not show.
WIDE_WALL_PX = 2.5  # The top and bottom edges of a narrower wall blur into one.
SIDE_PX = 1.5  # The intensity beside an edge is sampled at this distance, where the body must not occlude it.

# These lengths are in pixels of the frame.
MIN_WALL_PX = 0.5  # A part whose walls can be no wider than this counts as flat.
SUBPIXEL_SIDE_PX = 2.5  # The sub-pixel refinement samples the intensity beside an edge at this distance.
SUBPIXEL_WIDE_WALL_PX = 5.0  # The sub-pixel refinement cannot separate the two edges of a narrower wall.
INDEPENDENT_EDGES_PX = 8.0  # The two edges of a wider wall do not disturb each other.
OCCLUSION_STEP_PX = 3.0  # The test for self-occlusion samples the line of sight at this spacing.

FAINT_EDGE_SHARE = 0.2  # An edge with less than this share of another's contrast is faint, and does not displace it.
CLEAR_EDGE_SHARE = 0.4  # A wall differs clearly from the top face if its top edge has this share of its bottom edge.
CLEAR_WALLS_SHARE = 0.9  # When this share of the wide walls differs clearly, self-occluded edges should show too.
MIN_ANCHORED_SHARE = 0.3  # With less of the far edges' weight matched, the pose may lie on the walls' bottom edges.
NEGLIGIBLE_WEIGHT = 1e-3  # This factor weakens an edge that matches, but does not say where the part lies.
_BOTTOM_PROBES = 2 * MAX_POINTS  # The probe at the bottom of each wall has an index that is higher by this.

compiled_wall_offset = inline(side_walls.wall_offset)
_wall_width = inline(side_walls.wall_width)
_max_wall_width = inline(side_walls.max_wall_width)


@inline
def _relative_height(plane: Plane, model: Row) -> float:
    """Return a silhouette's height as a share of the camera's. It is 0 for a textured model."""
    return float(model.height_mm * plane.inverse_camera_height * abs(model.material))


@inline
def model_wall_offset(plane: Plane, model: Row, top: Vector) -> Vector:
    """Return the step from a point of a silhouette's top face to where the point below it on the work plane appears."""
    return compiled_wall_offset(plane.foot, top, _relative_height(plane, model))


@inline
def shows_walls(plane: Plane, model: Row, hypothesis: Row) -> bool:
    """Return whether a part at this pose may show side walls that are wide enough to matter."""
    return _max_wall_width(plane.foot, hypothesis.position, model.radius, _relative_height(plane, model)) > MIN_WALL_PX


@inline
def _wall_at(
    plane: Plane, model: Row, hypothesis: Row, probes: Row, first: int
) -> tuple[Vector, Vector, Vector, Vector]:
    """Return the top edge, outward normal, wall offset and wall width at one SIMD vector of probes.

    The width is negative where the wall faces away from the camera.
    """
    top = hypothesis.position + load(probes.offset, first)
    outward = scaled(load(probes.normal, first), -model.material)
    wall_offset = model_wall_offset(plane, model, top)
    return top, outward, wall_offset, _wall_width(wall_offset, outward)


@inline
def _material_value(cells: Vector) -> Vector:
    """Return how much material the thumbnail cell in the lowest byte holds. A masked cell (0) counts as material."""
    return cells - 1 & 255


@subroutine
def _is_self_occluded(plane: Plane, model: Row, thumbnail: Grey, hypothesis: Row, position: Vector) -> Vector:
    """Return whether the part's top face or one of its walls is seen at each position."""
    corner, right, down = thumbnail_grid(model, hypothesis)
    rows, columns = model.thumbnail_shape[0], model.thumbnail_shape[1]
    to_top_face = scaled(model_wall_offset(plane, model, position), 1 / (_relative_height(plane, model) - 1))
    steps = int(length(model_wall_offset(plane, model, hypothesis.position)) / OCCLUSION_STEP_PX) + 2
    max_material = broadcast(0.0)
    for k in range(steps + 1):
        x, y = offset_in_cells(position + scaled(to_top_face, k / steps) - corner, right, down)
        x, y = clamp(x, 0.0, columns - 1.01), clamp(y, 0.0, rows - 1.01)
        cell = int(y) * columns + int(x)
        x, y = x - int(x), y - int(y)
        upper_cells = gather(thumbnail, cell, np.int32)
        lower_cells = gather(thumbnail, cell + columns - 2, np.int32)
        above = _material_value(upper_cells) * (1 - x) + _material_value(upper_cells >> 8) * x
        below = _material_value(lower_cells >> 16) * (1 - x) + _material_value(lower_cells >> 24) * x
        max_material = max(max_material, above * (1 - y) + below * y)
    return max_material > MATERIAL_THUMBNAIL


@inline
def _is_matched(residual: Vector, strength: Vector) -> Vector:
    return (abs(strength) > 0) & (abs(residual) < MATCHED_PX)


@subroutine
def measure_wall_probes(
    frame: FrameLevel,
    model: Row,
    thumbnail: Grey,
    hypothesis: Row,
    reach: int,
    count: int,
    converged: bool,
    probes: Row,
) -> None:
    """Find each probe's edge at the top or the bottom of its wall, whichever shows better.

    When the pose has `converged`, the probes are also prepared for the verifier.
    """
    to_level = 1 / frame.pixel_size
    for k in range(0, count, VECTOR_WIDTH):
        _, _, wall_offset, width = _wall_at(frame.plane, model, hypothesis, probes, k)
        # The blurred edge of a narrow wall is expected halfway down.
        to_bottom = scaled(wall_offset, where(width * to_level > WIDE_WALL_PX, 1.0, 0.5))
        store(probes.offset, _BOTTOM_PROBES + k, load(probes.offset, k) + to_bottom)
        store(probes.normal, _BOTTOM_PROBES + k, load(probes.normal, k))
    criteria = edge_criteria(model, hypothesis)
    for start in (0, _BOTTOM_PROBES):
        measure_probes(frame, hypothesis.position, reach, criteria, probes, start, start + count)

    wide_walls = clear_walls = broadcast(0)
    anchored_weight = broadcast(0.0)  # This sums the widths of the walls whose two edges both match.
    for k in range(0, count, VECTOR_WIDTH):
        width = _wall_at(frame.plane, model, hypothesis, probes, k)[3] * to_level
        residual, strength = load(probes.residual, k), load(probes.strength, k)
        bottom_residual = load(probes.residual, _BOTTOM_PROBES + k)
        bottom_strength = load(probes.strength, _BOTTOM_PROBES + k)
        wide = (width > WIDE_WALL_PX) & (load(probes.inside, k) > 0)
        blurred = (width > INVISIBLE_WALL_PX) & (width <= WIDE_WALL_PX)
        top_matched = wide & _is_matched(residual, strength)
        bottom_matched = _is_matched(bottom_residual, bottom_strength) & (bottom_strength > 0)
        wide_walls += wide
        clear_walls += top_matched & (strength > CLEAR_EDGE_SHARE * bottom_strength)
        anchored_weight += where(top_matched & bottom_matched, width, 0.0)
        use_bottom = wide & (
            abs(bottom_strength) * (1 + residual * residual) > abs(strength) * (1 + bottom_residual * bottom_residual)
        )
        distance_from_wall = bottom_residual - clamp(bottom_residual, -0.5 * width, 0.5 * width)
        residual = where(blurred, distance_from_wall, where(use_bottom, bottom_residual, residual))
        strength = where(blurred | use_bottom, bottom_strength, where(wide, abs(strength), strength))
        if not converged:  # While a pose is rough, a wall's two edges cannot be told apart.
            strength *= where(wide | (blurred & (residual == 0)), NEGLIGIBLE_WEIGHT, 1.0)
        store(probes.residual, k, residual)
        store(probes.strength, k, strength)
    if converged:
        walls_hide_edges = vector_sum(clear_walls) <= CLEAR_WALLS_SHARE * vector_sum(wide_walls)
        far_weight, matched_far_weight = _prepare_for_verifier(
            frame, model, thumbnail, hypothesis, count, walls_hide_edges, probes
        )
        anchored = vector_sum(anchored_weight) + matched_far_weight
        if vector_sum(wide_walls) and anchored < MIN_ANCHORED_SHARE * far_weight:
            probes.strength[:count].fill(0)


@subroutine
def _prepare_for_verifier(
    frame: FrameLevel, model: Row, thumbnail: Grey, hypothesis: Row, count: int, walls_hide_edges: bool, probes: Row
) -> tuple[float, float]:
    """Give the probes the intensities that a flat part would have, and record the share that is self-occluded.

    Return the weight of all far edges and of the matched ones. A far edge weighs as much as its hidden wall is wide.
    """
    plane = frame.plane
    to_level = 1 / frame.pixel_size
    faint_strength = 0.0
    for k in range(0, count, VECTOR_WIDTH):
        faint_strength += FAINT_EDGE_SHARE * vector_sum(abs(load(probes.strength, k))) / count
    hidden_count = 0
    far_weight = matched_far_weight = broadcast(0.0)
    for k in range(0, count, VECTOR_WIDTH):
        top, outward, wall_offset, width = _wall_at(plane, model, hypothesis, probes, k)
        side = scaled(outward, SIDE_PX * frame.pixel_size)
        near_edge = width * to_level > INVISIBLE_WALL_PX
        beyond_wall = top + side + where(near_edge, wall_offset, 0j)
        inner_intensity = intensity_at(frame.picture, plane, top - side, to_level)
        outer_intensity = intensity_at(frame.picture, plane, beyond_wall, to_level)
        store(probes.inner_intensity, k, where(near_edge, inner_intensity, load(probes.inner_intensity, k)))
        store(probes.outer_intensity, k, where(near_edge, outer_intensity, load(probes.outer_intensity, k)))
        strength = load(probes.strength, k)
        matched = _is_matched(load(probes.residual, k), strength) & (abs(strength) > faint_strength)
        in_view = load(probes.inside, k) > 0
        if vector_max(in_view & ((strength < 0) | ~matched)):
            occluded = _is_self_occluded(plane, model, thumbnail, hypothesis, beyond_wall)
            occluded = in_view & (occluded | _is_self_occluded(plane, model, thumbnail, hypothesis, beyond_wall + side))
            hidden = occluded & ~matched & walls_hide_edges
            hidden_count += vector_sum(hidden)
            in_view = in_view & ~hidden
            # The wall behind a self-occluded edge may be darker than the top face, so the edge may have either sign.
            store(probes.strength, k, where(hidden, 0.0, where(occluded, abs(strength), strength)))
            store(probes.inside, k, in_view)
        weight = where(in_view & ~near_edge, -width * to_level, 0.0)
        far_weight += weight
        matched_far_weight += where(matched & (strength > 0), weight, 0.0)
    hypothesis.self_occluded = hidden_count / count
    return vector_sum(far_weight), vector_sum(matched_far_weight)


@subroutine
def select_precise_wall_probes(
    pyramid: Pyramid, model: Row, thumbnail: Grey, hypothesis: Row, count: int, probes: Row
) -> int:
    """Move each probe to the clearer edge of its wall, keep those that can be located precisely, and count them."""
    picture, plane = pyramid.frame, pyramid.plane
    for k in range(0, count, VECTOR_WIDTH):
        top, outward, wall_offset, width = _wall_at(plane, model, hypothesis, probes, k)
        side = scaled(outward, SUBPIXEL_SIDE_PX)
        wide = width > SUBPIXEL_WIDE_WALL_PX
        beyond_wall = top + side + where(wide, wall_offset, 0j)
        wall_intensity = intensity_at(picture, plane, top + scaled(wall_offset, 0.5), 1.0)
        top_contrast = abs(wall_intensity - intensity_at(picture, plane, top - side, 1.0))
        bottom_contrast = abs(wall_intensity - intensity_at(picture, plane, beyond_wall, 1.0))
        one_is_faint = min(top_contrast, bottom_contrast) < FAINT_EDGE_SHARE * max(top_contrast, bottom_contrast)
        independent = (width > INDEPENDENT_EDGES_PX) | one_is_faint
        undisturbed = ((wide & independent) | (width <= INVISIBLE_WALL_PX)) & (k + lane_indices() < count)
        use_bottom = wide & (bottom_contrast > top_contrast)
        store(probes.offset, k, load(probes.offset, k) + where(use_bottom, wall_offset, 0j))
        store(probes.precise, k, undisturbed & ~_is_self_occluded(plane, model, thumbnail, hypothesis, beyond_wall))
    kept = 0
    for k in range(count):
        probes.offset[kept], probes.normal[kept] = probes.offset[k], probes.normal[k]
        kept += probes.precise[k]
    return kept
