"""Good and defective sheet-metal parts in every look, taught from a DXF, found and inspected.

`python -m tests.core.inspection.study 2000` counts the good parts that fail and the defects that pass.
"""

import argparse
import tempfile
from collections import Counter, defaultdict
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np
import shapely
from shapely import affinity

from lineament import Library
from lineament_tools import simulation
from lineament_tools.simulation.robot_cell import write_dxf
from lineament_tools.simulation.sheet_metal import LOOKS, Photo, photo

KINDS = ("missing_material", "extra_material", "missing_hole", "extra_hole", "shifted_hole", "hole_size")
ACROSS_MM = 80
PARTS = 24


@cache
def part(index):
    """In millimetres with y down, about the middle of its box. Every other one is a blank with screw holes."""
    if index % 2:
        return simulation.part(index // 2, size=ACROSS_MM).shape
    rng = np.random.default_rng(index)
    width, height, arm = 64, rng.uniform(36, 48), rng.uniform(14, 20)
    cut = [(arm, arm, 99, 99), (arm, arm, width - 1.2 * arm, 99), (2 * arm, 1.4 * arm, 99, 99)][index // 2 % 3]
    radius = rng.uniform(0.2, 4)
    body = (shapely.box(0, 0, width, height) - shapely.box(*cut)).buffer(-radius).buffer(radius)
    for x, y, length in [(arm / 2, arm / 2, 0), (arm / 2, height - arm / 2, 0), (width - arm / 2 - 9, arm / 2, 9)]:
        body -= shapely.LineString([(x, y), (x + length, y)]).buffer(rng.uniform(1.6, 3.5))
    return affinity.translate(body, -width / 2, -height / 2)


def spoilt(polygon, kind, depth, rng, unit=1.0):
    """The polygon with a defect of the given depth, and the defect's place; None where the part has no room.

    `unit` is a two-hundredth of the part's size.
    """
    holes = [shapely.Polygon(ring) for ring in polygon.interiors]
    for _ in range(40):
        if kind.endswith("material"):  # a half ellipse or a box on a smooth stretch, 8 to 20 units wide
            along, half = rng.uniform(0, polygon.exterior.length), max(depth, unit * rng.uniform(4, 10))
            first, place, last = (polygon.exterior.interpolate(along + k * (half + 3 * unit)) for k in (-1, 0, 1))
            turn = np.degrees(np.arctan2(last.y - first.y, last.x - first.x))
            patch = place.buffer(1, cap_style=rng.choice(["round", "square"]))
            patch = affinity.rotate(affinity.scale(patch, half, depth), turn)
            near = polygon.boundary & patch.buffer(4 * unit)
            if place.distance(shapely.LineString([first, last])) < 0.7 * unit and near.length < 2 * half + 10 * unit:
                return polygon - patch if kind == "missing_material" else polygon | patch, place
        elif kind == "extra_hole":
            place, radius = shapely.Point(unit * rng.uniform(-70, 70, 2)), max(depth / 2, unit * rng.uniform(3, 8))
            slot = shapely.LineString([affinity.translate(place, side * radius) for side in (-1, 1)]).buffer(radius)
            hole = (slot, place.buffer(radius, cap_style="square"), place.buffer(radius))[min(rng.integers(5), 2)]
            if polygon.contains(hole.buffer(depth + unit)):
                return polygon - hole, place
        elif holes:
            hole, turn = holes[rng.integers(len(holes))], rng.uniform(0, 7)
            new = {
                "missing_hole": shapely.Polygon(),
                "shifted_hole": affinity.translate(hole, depth * np.cos(turn), depth * np.sin(turn)),
                "hole_size": hole.buffer(rng.choice([-1, 1]) * depth),
            }[kind]
            filled = polygon | hole.buffer(0.01)
            if kind == "missing_hole" or (new.area > 30 * unit**2 and filled.contains(new.buffer(3 * unit))):
                return filled - new, hole.centroid
    return None


class Case(NamedTuple):
    index: int  # of the part
    look: tuple
    px_per_mm: float
    tolerance: float  # mm
    photo: Photo
    defect: tuple  # its place in the frame; a good part's middle


def case(seed, kind=None, across=200, tight=False, look=None, size=None):
    """The tolerance is 1 mm. A `tight` case has an exact scale, a camera that is square on, and one of 3 px."""
    rng = np.random.default_rng([seed, KINDS.index(kind) + 1 if kind else 0, across])
    look, scale, made = look or LOOKS[seed % len(LOOKS)], across / ACROSS_MM, None
    tolerance = 3 / scale if tight else 1.0
    while made is None:
        shape = part(index := int(rng.integers(PARTS)))
        made = spoilt(shape, kind, 1.5 * tolerance, rng, ACROSS_MM / 200) if kind else (shape, shapely.Point(0, 0))
    taken = photo(made[0], scale, look, rng, size or (int(1.4 * across),) * 2, not tight, 0.3 * tolerance)
    return Case(index, look, scale, tolerance, taken, taken.place(made[1].x, made[1].y))


def drawing(path, index):
    return write_dxf(path, affinity.scale(part(index), 1, -1, origin=(0, 0)))


@cache
def station(folder, indices, px_per_mm, tolerance):
    library = Library(folder / f"{hash((indices, px_per_mm, tolerance))}.db", create=True)
    for index in indices:
        library.teach(str(index), drawing(folder / "part.dxf", index), px_per_mm=px_per_mm, tolerance=f"{tolerance}mm")
    return library.station()


def outcome(folder, one, among):
    indices = tuple(range(PARTS)) if among else (one.index,)
    found = station(folder, indices, one.px_per_mm, one.tolerance).find(one.photo.image).detections
    if not found:
        return "not found"
    if [each.model for each in found] != [str(one.index)]:
        return "misnamed or doubled" + ", as ambiguous" * all(each.ambiguous for each in found)
    inspection = found[0].inspection
    return "passed" if inspection.passed else "defective" if inspection.defects else "unseen"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("count", type=int, help="of good parts, and of defective ones")
    parser.add_argument("--first", type=int, default=0, help="seed")
    parser.add_argument("--across", type=int, default=200, help="px")
    parser.add_argument("--tight", action="store_true")
    parser.add_argument("--among", action="store_true", help="teach all parts, of which half are close siblings")
    given, tally = parser.parse_args(), defaultdict(Counter)
    with tempfile.TemporaryDirectory() as folder:
        for seed in range(given.first, given.first + given.count):
            for kind in (None, KINDS[seed // len(LOOKS) % len(KINDS)]):
                one = case(seed, kind, given.across, given.tight)
                result = outcome(Path(folder), one, given.among)
                for group in ("all", one.look[1], *([kind] if kind else [])):
                    tally["defective" if kind else "good", group][result] += 1
    for (truth, group), counts in sorted(tally.items()):
        print(f"{truth}, {group}: {dict(counts.most_common())}")


if __name__ == "__main__":
    main()
