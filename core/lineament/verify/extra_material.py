"""Finding material that is joined to a silhouette but is not in its model, by a flood fill on the thumbnail's grid."""

from __future__ import annotations

from lineament.extract.sampling import is_inside
from lineament.geometry.plane_maps import plane_to_frame
from lineament.geometry.vectors import dot, scaled
from lineament.model.bank import thumbnail_grid
from lineament.refine.edge_probes import FrameLevel
from lineament.refine.scratch import GRID_CELLS, MAX_BORDER_CELLS, Scratch
from lineament.runtime.arrays import Grey, Row
from lineament.runtime.jit import subroutine
from lineament.verify.intensities import MATERIAL_TOLERANCE, MIN_BACKGROUND, NOT_MATERIAL, relative_intensity

BACKGROUND_THUMBNAIL = 64  # A thumbnail cell with this value or less is background.
HALF_THUMBNAIL = 127  # A thumbnail cell with a higher value is mostly material.
MARGIN_SHARE = 0.3  # Material that reaches farther out than this share of the thumbnail's size may be another part.
MIN_PART_SHARE = 0.4  # Material with this share of the model's area may be another part.
MAX_TAB_SHARE = 0.15  # Material with less than this share of the model's area is a tab.
MAX_BURR_SHARE = 0.012  # Material with no more than this share of the model's area is a burr, and is ignored.
RICH_INFORMATION = 55.0  # A hypothesis with more information has matched so much that only a tab can reject it.
SAME_INTENSITY = 0.03  # Extra material differs from the part by less than this relative intensity.
SIMPLE_SAME_INTENSITY = 0.09  # Beside a simple shape, it may differ by this relative intensity.
MIN_SEED_DISTANCE_PX = 2.5  # The fill starts at least this far from the outline, past the thumbnail's blurred edge.
MIN_SOLID_SHARE = 1 / 3  # More than this share of the extra material must be solid. The rest is its blurred edge.
BORDER_FILL_SHARE = 0.2  # The region's border is recorded until its area reaches this share of the thumbnail's.
_NOWHERE = -1e6  # This position is outside every frame, so it has no owner.


@subroutine
def find_extra_material(
    frame: FrameLevel,
    model: Row,
    thumbnail: Grey,
    count: int,
    material: float,
    simple: bool,
    hypothesis: Row,
    scratch: Scratch,
) -> None:
    """Record the area of material that is joined to the outline, has its intensity, and is too small to be a part.

    Beside a `simple` shape, material of any size counts. `material` is the part's intensity.
    """
    probes = scratch.probes
    visited, queue, border = scratch.flood_fill.visited, scratch.flood_fill.queue, scratch.flood_fill.border
    corner, right, down = thumbnail_grid(model, hypothesis)
    rows, columns = model.thumbnail_shape[0], model.thumbnail_shape[1]
    margin = min(int(MARGIN_SHARE * max(rows, columns)), (GRID_CELLS - max(rows, columns)) // 2)
    corner -= scaled(right + down, margin)
    height, width = rows + 2 * margin, columns + 2 * margin
    cell_area = dot(right, right)

    visited[: height * width].fill(0)
    queued = 0
    seed_px = max(float(1 << model.check_level), MIN_SEED_DISTANCE_PX)
    for k in range(count):
        seed = hypothesis.position + probes.offset[k] - corner - scaled(probes.normal[k], model.material * seed_px)
        row, column = int(dot(seed, down) / cell_area + 0.5), int(dot(seed, right) / cell_area + 0.5)
        if probes.joined[k] and 0 < row < height - 1 and 0 < column < width - 1 and not visited[row * width + column]:
            visited[row * width + column] = 1
            queue[queued] = row * width + column
            queued += 1

    area = solid_area = overhang = border_count = 0
    intensity_sum = 0.0
    unbounded = False  # The region reaches a masked cell, the border of the frame or the border of the grid.
    max_bordered_area = BORDER_FILL_SHARE * rows * columns + 2 * queued
    for head in range(len(queue)):
        if head == queued or (unbounded and (not simple or area > max_bordered_area)):
            break
        cell = queue[head]
        row, column = cell // width, cell % width
        cells_outside = max(margin - row, row - margin - rows + 1, margin - column, column - margin - columns + 1)
        model_value = thumbnail[(row - margin) * columns + column - margin] if cells_outside <= 0 else 1
        if model_value > BACKGROUND_THUMBNAIL:
            continue
        position = corner + scaled(right, column) + scaled(down, row)
        intensity = relative_intensity(frame, position, material, hypothesis.contrast)
        if intensity > MIN_BACKGROUND:
            if area <= max_bordered_area and border_count < MAX_BORDER_CELLS:
                border[border_count] = position
                border_count += 1
            continue
        in_frame = is_inside(frame.picture, scaled(plane_to_frame(frame.plane, position)[0], 1 / frame.pixel_size), 0.0)
        if model_value == 0 or not in_frame or cells_outside >= margin:
            unbounded = True
            continue
        area += 1
        overhang = max(overhang, cells_outside)
        if intensity < NOT_MATERIAL:
            solid_area += 1
            intensity_sum += intensity
        for neighbour in (cell - width, cell + width, cell - 1, cell + 1):
            if not visited[neighbour]:
                visited[neighbour] = 1
                queue[queued] = neighbour
                queued += 1
    if area == 0 or (unbounded and not simple):
        return

    part_area, part_intensity = _measure_part(frame, model, thumbnail, material, hypothesis)
    if hypothesis.information > RICH_INFORMATION:
        too_small_for_part = area < MAX_TAB_SHARE * part_area
    else:
        too_small_for_part = simple or area < MIN_PART_SHARE * part_area or overhang <= margin // 2
    tolerance = (SIMPLE_SAME_INTENSITY if simple else SAME_INTENSITY) + MATERIAL_TOLERANCE * (1 - solid_area / area)
    if (
        too_small_for_part
        and solid_area > MIN_SOLID_SHARE * area
        and solid_area > MAX_BURR_SHARE * part_area
        and abs(intensity_sum / solid_area - part_intensity) < tolerance
    ):
        hypothesis.extra_area = area * cell_area
        samples = len(hypothesis.extra_outline)
        for k in range(samples):
            hypothesis.extra_outline[k] = border[(k + 1) * (border_count - 1) // samples] if border_count else _NOWHERE


@subroutine
def _measure_part(
    frame: FrameLevel, model: Row, thumbnail: Grey, material: float, hypothesis: Row
) -> tuple[int, float]:
    """Return the part's own area in thumbnail cells, and the mean relative intensity of its solid cells.

    The part is sampled as the extra material is, because blur lightens the thin strokes of both alike.
    """
    corner, right, down = thumbnail_grid(model, hypothesis)
    rows, columns = model.thumbnail_shape[0], model.thumbnail_shape[1]
    area = 0
    solid_area = 1  # This avoids a division by 0.
    intensity_sum = 0.0
    for row in range(rows):
        for column in range(columns):
            model_value = thumbnail[row * columns + column]
            if model_value > BACKGROUND_THUMBNAIL:
                position = corner + scaled(right, column) + scaled(down, row)
                intensity = relative_intensity(frame, position, material, hypothesis.contrast)
                area += model_value > HALF_THUMBNAIL
                if intensity < NOT_MATERIAL:
                    solid_area += 1
                    intensity_sum += intensity
    return area, intensity_sum / solid_area
