"""Measuring material that is joined to a silhouette but is not in its model, by a flood fill on the thumbnail grid."""

from __future__ import annotations

from lineament.extract.sampling import is_inside
from lineament.geometry.plane_maps import plane_to_frame
from lineament.geometry.vectors import dot, scaled
from lineament.model.bank import thumbnail_grid
from lineament.refine.edge_probes import FrameLevel
from lineament.refine.scratch import GRID_CELLS, Scratch
from lineament.runtime.arrays import Grey, Row
from lineament.runtime.jit import subroutine
from lineament.verify.intensities import MIN_BACKGROUND, NOT_MATERIAL, Shades, relative_intensity

BACKGROUND_THUMBNAIL = 64  # A thumbnail cell with this value or less is background.
MARGIN_SHARE = 0.3  # Material that reaches farther out than this share of the thumbnail's size may be another part.
MIN_SEED_DISTANCE_PX = 2.5  # The fill starts at least this far from the outline, past the thumbnail's blurred edge.


@subroutine
def measure_extra_material(
    frame: FrameLevel, model: Row, thumbnail: Grey, count: int, shades: Shades, hypothesis: Row, scratch: Scratch
) -> None:
    """Record the size and the intensity of whatever is joined to the outline and is not background."""
    probes, visited, queue = scratch.probes, scratch.flood_fill.visited, scratch.flood_fill.queue
    corner, right, down = thumbnail_grid(model, hypothesis)
    rows, columns = model.thumbnail_shape[0], model.thumbnail_shape[1]
    margin = min(int(MARGIN_SHARE * max(rows, columns)), (GRID_CELLS - max(rows, columns)) // 2)
    corner -= scaled(right + down, margin)
    height, width = rows + 2 * margin, columns + 2 * margin
    per_cell = 1 / dot(right, right)

    visited[: height * width].fill(0)
    queued = 0
    seed_px = max(float(1 << model.check_level), MIN_SEED_DISTANCE_PX)
    for k in range(count):
        if probes.joined[k]:
            seed = hypothesis.position + probes.offset[k] - corner - scaled(probes.normal[k], model.material * seed_px)
            row, column = int(dot(seed, down) * per_cell + 0.5), int(dot(seed, right) * per_cell + 0.5)
            if 0 < row < height - 1 and 0 < column < width - 1 and not visited[row * width + column]:
                visited[row * width + column] = 1
                queue[queued] = row * width + column
                queued += 1

    area = solid_area = head = 0
    intensity_sum = 0.0
    while head < queued and not hypothesis.extra_unbounded:
        cell = queue[head]
        head += 1
        row, column = cell // width, cell % width
        cells_outside = max(margin - row, row - margin - rows + 1, margin - column, column - margin - columns + 1)
        model_value = thumbnail[(row - margin) * columns + column - margin] if cells_outside <= 0 else 1
        position = corner + scaled(right, column) + scaled(down, row)
        if model_value > BACKGROUND_THUMBNAIL:
            continue
        intensity = relative_intensity(frame, position, shades)
        if intensity > MIN_BACKGROUND:
            continue
        in_frame = is_inside(frame.picture, scaled(plane_to_frame(frame.plane, position)[0], 1 / frame.pixel_size), 0.0)
        hypothesis.extra_unbounded = model_value == 0 or not in_frame or cells_outside >= margin
        area += 1
        if intensity < NOT_MATERIAL:
            solid_area += 1
            intensity_sum += intensity
        for neighbour in (cell - width, cell + width, cell - 1, cell + 1):
            if not hypothesis.extra_unbounded and not visited[neighbour]:
                visited[neighbour] = 1
                queue[queued] = neighbour
                queued += 1
    part_sum = 1
    for value in thumbnail[: rows * columns]:
        part_sum += value
    hypothesis.extra_share = 255 * area / part_sum
    hypothesis.extra_solidity = solid_area / max(area, 1)
    hypothesis.extra_difference = abs(intensity_sum) / max(solid_area, 1)
