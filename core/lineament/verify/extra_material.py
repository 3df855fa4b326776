"""Material that is joined to a silhouette's fit, and that its model lacks."""

from __future__ import annotations

from lineament.extract.sampling import is_inside
from lineament.geometry.plane_maps import local_frame
from lineament.geometry.vectors import dot, times
from lineament.model.bank import cell_steps
from lineament.refine.probes import GRID_CELLS, MOST_PROBES, Bench, Scene
from lineament.runtime.arrays import Grey, Row
from lineament.runtime.jit import step
from lineament.verify.intensities import BARE, FOREIGN, SOLID, tone_of

CLEAR_THUMB, HALF_THUMB = 64, 127  # a thumbnail's cells that are ground, and those that are mostly material
SURROUNDINGS = 0.3  # of the thumbnail's size: what reaches farther than this from the model may be another part
PART_SIZED, TAB_SIZED, BURR = 0.4, 0.15, 0.012  # of the model's area
RICH_INFORMATION = 55.0  # a fit with more has shown so much of itself that only a tab can make it another part
SAME_TONE, PLAIN_SAME_TONE = 0.03, 0.09  # bareness
LEAST_SEED_PX = 2.5  # from the outline to where the flood starts: past the thumbnail's blurred edge
LEAST_SOLID = 1 / 3  # of the extra material; the rest is its blurred edge
SPOT_REACH = 0.2  # of a thumbnail's cells are flooded while places on the extra material's outline are noted
_NOWHERE = -1e6


@step
def find_excess(
    scene: Scene, model: Row, thumb: Grey, count: int, material: float, plain: bool, fit: Row, bench: Bench
) -> None:
    """Note the area of material that is joined to the outline, has its tone, and is too small to be another part.

    Beside a `plain` model, material of any size counts.
    """
    first, right, down = cell_steps(model, fit)
    rows, columns = model.thumb_shape[0], model.thumb_shape[1]
    margin = min(int(SURROUNDINGS * max(rows, columns)), (GRID_CELLS - max(rows, columns)) // 2)
    first -= times(right + down, margin)
    height, width, cell_area = rows + 2 * margin, columns + 2 * margin, dot(right, right)
    visited, queue, probes, queued = bench.grid, bench.counts, bench.probes, 0
    visited[:height, :width].fill(0)
    seed_px = max(float(1 << model.check_level), LEAST_SEED_PX)
    for k in range(count):
        seed = fit.at + probes.arm[k] - first - times(probes.normal[k], model.material * seed_px)
        row, column = int(dot(seed, down) / cell_area + 0.5), int(dot(seed, right) / cell_area + 0.5)
        if probes.joined[k] and 0 < row < height - 1 and 0 < column < width - 1 and not visited[row, column]:
            visited[row, column], queue[queued], queued = 1, row * width + column, queued + 1
    area, solid, own_area, overhang, tone, escapes = 0, 0, 0, 0, 0.0, False
    near, shores = SPOT_REACH * rows * columns + 2 * queued, 0
    for place in range(len(queue)):
        if place == queued or (escapes and (not plain or area > near)):
            break
        row, column = queue[place] // width, queue[place] % width
        beyond = max(margin - row, row - margin - rows + 1, margin - column, column - margin - columns + 1)
        value = thumb[(row - margin) * columns + column - margin] if beyond <= 0 else 1
        at = first + times(right, column) + times(down, row)
        bareness = (tone_of(scene, at) - material) / fit.contrast
        if value <= CLEAR_THUMB and bareness > BARE and area <= near and shores < MOST_PROBES - count:
            probes.arm[count + shores], shores = at, shores + 1
        if value > CLEAR_THUMB or bareness > BARE:
            continue
        in_frame = is_inside(scene.picture, times(local_frame(scene.plane, at)[0], 1 / scene.zoom), 0.0)
        if value == 0 or not in_frame or beyond >= margin:
            escapes = True
            continue
        area, overhang = area + 1, max(overhang, beyond)
        solid, tone = (solid + 1, tone + bareness) if bareness < FOREIGN else (solid, tone)
        for r, c in ((row - 1, column), (row + 1, column), (row, column - 1), (row, column + 1)):
            if not visited[r, c]:
                visited[r, c], queue[queued], queued = 1, r * width + c, queued + 1
    if escapes and not plain:
        return
    own_solid, own_tone = 1, 0.0  # read the same way, for blur lightens the part's own thin strokes as much
    for row in range(rows if area else 0):
        for column in range(columns):
            if thumb[row * columns + column] > CLEAR_THUMB:
                at = first + times(right, column + margin) + times(down, row + margin)
                bareness = (tone_of(scene, at) - material) / fit.contrast
                own_area += thumb[row * columns + column] > HALF_THUMB
                own_solid, own_tone = (
                    (own_solid + 1, own_tone + bareness) if bareness < FOREIGN else (own_solid, own_tone)
                )
    if fit.information > RICH_INFORMATION:
        small = area < TAB_SIZED * own_area
    else:
        small = plain or area < PART_SIZED * own_area or overhang <= margin // 2
    slack = (PLAIN_SAME_TONE if plain else SAME_TONE) + SOLID * (1 - solid / max(area, 1))
    if (
        small
        and solid > LEAST_SOLID * area
        and solid > BURR * own_area
        and abs(tone / solid - own_tone / own_solid) < slack
    ):
        fit.excess = area * cell_area
        for k in range(len(fit.excess_at)):
            fit.excess_at[k] = probes.arm[count + (k + 1) * (shores - 1) // len(fit.excess_at)] if shores else _NOWHERE
