"""Material that is joined to a silhouette's fit, and that its model lacks."""

from __future__ import annotations

from lineament.extract.sampling import is_inside
from lineament.geometry.plane_maps import plane_to_frame
from lineament.geometry.vectors import dot, scaled
from lineament.model.bank import thumbnail_grid
from lineament.refine.probes import GRID_CELLS, MAX_PROBES, FrameLevel, Scratch
from lineament.runtime.arrays import Grey, Row
from lineament.runtime.jit import subroutine
from lineament.verify.intensities import BARE, FOREIGN, SOLID, level_intensity

CLEAR_THUMBNAIL, HALF_THUMBNAIL = 64, 127  # a thumbnail's cells that are ground, and those that are mostly material
SURROUNDINGS = 0.3  # of the thumbnail's size: what reaches farther than this from the model may be another part
PART_SIZED, TAB_SIZED, BURR = 0.4, 0.15, 0.012  # of the model's area
RICH_INFORMATION = 55.0  # a fit with more has shown so much of itself that only a tab can make it another part
SAME_TONE, PLAIN_SAME_TONE = 0.03, 0.09  # bareness
MIN_SEED_PX = 2.5  # from the outline to where the flood starts: past the thumbnail's blurred edge
MIN_SOLID = 1 / 3  # of the extra material; the rest is its blurred edge
SPOT_REACH = 0.2  # of a thumbnail's cells are flooded while places on the extra material's outline are noted
_NOWHERE = -1e6


@subroutine
def find_extra_material(
    frame: FrameLevel,
    model: Row,
    thumbnail: Grey,
    count: int,
    material: float,
    plain: bool,
    hypothesis: Row,
    scratch: Scratch,
) -> None:
    """Note the area of material that is joined to the outline, has its tone, and is too small to be another part.

    Beside a `plain` model, material of any size counts.
    """
    first, right, down = thumbnail_grid(model, hypothesis)
    rows, columns = model.thumbnail_shape[0], model.thumbnail_shape[1]
    margin = min(int(SURROUNDINGS * max(rows, columns)), (GRID_CELLS - max(rows, columns)) // 2)
    first -= scaled(right + down, margin)
    height, width, cell_area = rows + 2 * margin, columns + 2 * margin, dot(right, right)
    visited, queue, probes, queued = scratch.grid, scratch.counts, scratch.probes, 0
    visited[:height, :width].fill(0)
    seed_px = max(float(1 << model.check_level), MIN_SEED_PX)
    for k in range(count):
        seed = hypothesis.position + probes.offset[k] - first - scaled(probes.normal[k], model.material * seed_px)
        row, column = int(dot(seed, down) / cell_area + 0.5), int(dot(seed, right) / cell_area + 0.5)
        if probes.joined[k] and 0 < row < height - 1 and 0 < column < width - 1 and not visited[row, column]:
            visited[row, column], queue[queued], queued = 1, row * width + column, queued + 1
    area, solid, own_area, overhang, intensity, escapes = 0, 0, 0, 0, 0.0, False
    near, shores = SPOT_REACH * rows * columns + 2 * queued, 0
    for place in range(len(queue)):
        if place == queued or (escapes and (not plain or area > near)):
            break
        row, column = queue[place] // width, queue[place] % width
        beyond = max(margin - row, row - margin - rows + 1, margin - column, column - margin - columns + 1)
        value = thumbnail[(row - margin) * columns + column - margin] if beyond <= 0 else 1
        position = first + scaled(right, column) + scaled(down, row)
        bareness = (level_intensity(frame, position) - material) / hypothesis.contrast
        if value <= CLEAR_THUMBNAIL and bareness > BARE and area <= near and shores < MAX_PROBES - count:
            probes.offset[count + shores], shores = position, shores + 1
        if value > CLEAR_THUMBNAIL or bareness > BARE:
            continue
        in_frame = is_inside(frame.picture, scaled(plane_to_frame(frame.plane, position)[0], 1 / frame.pixel_size), 0.0)
        if value == 0 or not in_frame or beyond >= margin:
            escapes = True
            continue
        area, overhang = area + 1, max(overhang, beyond)
        solid, intensity = (solid + 1, intensity + bareness) if bareness < FOREIGN else (solid, intensity)
        for r, c in ((row - 1, column), (row + 1, column), (row, column - 1), (row, column + 1)):
            if not visited[r, c]:
                visited[r, c], queue[queued], queued = 1, r * width + c, queued + 1
    if escapes and not plain:
        return
    own_solid, own_tone = 1, 0.0  # read the same way, for blur lightens the part's own thin strokes as much
    for row in range(rows if area else 0):
        for column in range(columns):
            if thumbnail[row * columns + column] > CLEAR_THUMBNAIL:
                position = first + scaled(right, column + margin) + scaled(down, row + margin)
                bareness = (level_intensity(frame, position) - material) / hypothesis.contrast
                own_area += thumbnail[row * columns + column] > HALF_THUMBNAIL
                own_solid, own_tone = (
                    (own_solid + 1, own_tone + bareness) if bareness < FOREIGN else (own_solid, own_tone)
                )
    if hypothesis.information > RICH_INFORMATION:
        small = area < TAB_SIZED * own_area
    else:
        small = plain or area < PART_SIZED * own_area or overhang <= margin // 2
    slack = (PLAIN_SAME_TONE if plain else SAME_TONE) + SOLID * (1 - solid / max(area, 1))
    if (
        small
        and solid > MIN_SOLID * area
        and solid > BURR * own_area
        and abs(intensity / solid - own_tone / own_solid) < slack
    ):
        hypothesis.extra_area = area * cell_area
        for k in range(len(hypothesis.extra_outline)):
            hypothesis.extra_outline[k] = (
                probes.offset[count + (k + 1) * (shores - 1) // len(hypothesis.extra_outline)] if shores else _NOWHERE
            )
