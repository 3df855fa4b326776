"""Count the good parts that fail inspection and the defective ones that pass, in plain simulated scenes.

The scenes have shadows, side walls, texture, dust, glare and noise. The pose is given, so nothing is searched for.
"""

import argparse
from collections import Counter
from dataclasses import replace
from functools import cache

import cv2
import numpy as np
import shapely
from shapely.geometry.base import BaseGeometry

from lineament.geometry.shape import Shape
from lineament.inspection.inspector import inspect
from lineament.inspection.reference import Reference
from lineament.model.criteria import Tolerance
from lineament.records import Inspection, Pose
from lineament.runtime.arrays import Grey
from lineament_tools import simulation
from lineament_tools.simulation import Look, Part, Placed
from lineament_tools.simulation.defects import add_defect
from lineament_tools.studies.inspection_sheet_metal import DEFECT_DEPTH_TOLERANCES, DEFECT_KINDS

FRAME_SIZE = (280, 280)  # Every frame has this width and height in pixels.
PART_COUNT = 60  # The study has this many different parts.
GOOD_PARTS_PER_DEFECT = 10  # Each kind of defect is tried once for this many good parts.


def to_shape(polygon: BaseGeometry) -> Shape:
    """Convert a Shapely polygon to the product's `Shape`."""
    return Shape(tuple(map(shapely.get_coordinates, shapely.get_rings(shapely.orient_polygons(polygon)))))


@cache
def _part(index: int) -> Part:
    return simulation.part(index, size=200)


@cache
def part_reference(index: int, tolerance_px: float, taught: str = "drawing") -> Reference:
    """Return a part's inspection reference, taught from its "drawing" or from a "picture"."""
    if taught == "drawing":
        return Reference.from_shape(to_shape(_part(index).shape), 1.0, Tolerance(tolerance_px))
    return Reference.from_picture(simulation.teach_picture(_part(index), Look(), index), Tolerance(tolerance_px))


def _photograph(
    polygon: BaseGeometry, rng: np.random.Generator, any_polarity: bool, max_wall_px: float
) -> tuple[Grey, Pose, Pose]:
    """Return a picture of the polygon, its true pose, and that pose with the errors that a search might make."""
    x, y = rng.uniform(135, 145, 2)
    pose = Pose(x, y, rng.uniform(-180, 180), flipped=bool(rng.integers(2)))
    dark, bright = rng.uniform(30, 80), rng.uniform(150, 220)
    intensity, background = (bright, dark) if any_polarity and rng.integers(2) else (dark, bright)
    shadow = 1 - (1 - rng.uniform(0, 0.35)) ** 0.5  # The wall and the top face each cast this shadow.
    look = Look(background, intensity, 0.2, shadow, rng.uniform(0, 6), rng.uniform(0.6, 1.1), rng.uniform(1, 5))
    top = Placed(Part("part", polygon), pose, track=int(rng.integers(1000)))
    dx, dy = rng.uniform(0, max_wall_px) * np.exp(1j * rng.uniform(0, 7, 1)).view(float)
    wall = Placed(top.part, replace(pose, x=x + dx, y=y + dy), intensity * rng.uniform(0.5, 1), track=top.track)
    image = simulation.photograph([wall, top], FRAME_SIZE, look, int(rng.integers(1 << 30))).astype(np.float32)

    dust = np.zeros(image.shape, np.float32)
    for centre, radius in zip(rng.uniform(0, FRAME_SIZE[0], (15, 2)), rng.uniform(0.5, 1.5, 15), strict=True):
        cv2.circle(dust, (16 * centre).astype(int).tolist(), int(16 * radius), 1, -1, shift=4)
    image += cv2.GaussianBlur(dust, (0, 0), look.blur_px) * (rng.uniform(20, 240) - image)
    pixels = np.arange(FRAME_SIZE[0])
    glare_x, glare_y = (np.exp(-(((pixels - rng.uniform(60, 220)) / rng.uniform(8, 30)) ** 2)) for _ in "xy")
    image += rng.uniform(0, 0.8) * np.outer(glare_y, glare_x) * (255 - image)
    x, y, angle = rng.normal((pose.x, pose.y, pose.angle), (0.4, 0.4, 0.2))
    return image.clip(0, 255).astype(np.uint8), pose, Pose(x, y, angle, rng.uniform(0.995, 1.005), pose.flipped)


def simulate_and_inspect(
    seed: int, kind: str | None = None, tolerance_px: float = 2.0, taught: str = "drawing"
) -> tuple[Inspection, tuple[float, float], Grey]:
    """Simulate and inspect one part. Return the inspection, the defect's true position and the frame."""
    rng = np.random.default_rng([seed, DEFECT_KINDS.index(kind) + 1 if kind else 0])
    made = None
    while made is None:
        index = int(rng.integers(PART_COUNT))
        made = add_defect(_part(index).shape, kind, DEFECT_DEPTH_TOLERANCES * tolerance_px, rng)
    polygon, defect = made
    image, pose, reported = _photograph(polygon, rng, taught == "drawing", tolerance_px / 2)
    inspection = inspect(image, part_reference(index, tolerance_px, taught), reported)
    x, y = pose.place((defect.x, defect.y))
    return inspection, (x, y), image


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("count", type=int, help="the number of good parts")
    parser.add_argument("tolerance", type=float, nargs="?", default=2.0, help="the tolerance in pixels")
    parser.add_argument("taught", nargs="?", choices=["drawing", "picture"], default="drawing")
    parser.add_argument("first", type=int, nargs="?", default=0, help="the first seed")
    arguments = parser.parse_args()
    for kind in (None, *DEFECT_KINDS):
        count = arguments.count // GOOD_PARTS_PER_DEFECT if kind else arguments.count
        seeds = range(arguments.first, arguments.first + count)
        inspections = {
            seed: simulate_and_inspect(seed, kind, arguments.tolerance, arguments.taught)[0] for seed in seeds
        }
        wrong = [seed for seed, inspection in inspections.items() if inspection.passed == bool(kind)]
        named = Counter("+".join(sorted({defect.kind for defect in each.defects})) for each in inspections.values())
        print(f"{kind or 'good'}: {len(wrong)} of {len(inspections)} wrong {wrong[:8]}; named {dict(named)}")


if __name__ == "__main__":
    main()
