"""Good and defective parts under shadow, side walls, grain, dust, glare and noise.

`python -m tests.core.inspection.scenes 1000` counts the good parts that fail and the defects that pass.
"""

import sys
from collections import Counter
from dataclasses import replace
from functools import cache

import cv2
import numpy as np
import shapely
from shapely import affinity

from lineament.geometry.shape import Shape
from lineament.inspection.inspector import inspect
from lineament.inspection.reference import Reference
from lineament.model.criteria import Tolerance
from lineament.records import Pose
from lineament_tools import simulation
from lineament_tools.simulation import Look, Part, Placed
from lineament_tools.simulation.camera import coverage
from lineament_tools.studies.inspection_sheet_metal import KINDS, spoilt

SIZE = (280, 280)


def shape_of(polygon):
    return Shape(tuple(map(shapely.get_coordinates, shapely.get_rings(shapely.orient_polygons(polygon)))))


@cache
def part(index):
    return simulation.part(index, size=200)


@cache
def reference(index, tolerance, taught="drawing"):
    if taught == "drawing":
        return Reference.from_shape(shape_of(part(index).shape), 1.0, Tolerance(tolerance))
    return Reference.from_picture(simulation.teach_picture(part(index), Look(), index), Tolerance(tolerance))


def shot(polygon, rng, swap=True, wall_px=1.0):
    """A picture of the polygon, its true pose, and that pose as a search might report it."""
    pose = Pose(*rng.uniform(135, 145, 2), rng.uniform(-180, 180), flipped=bool(rng.integers(2)))
    dark, bright = rng.uniform(30, 80), rng.uniform(150, 220)
    tone, ground = (bright, dark) if swap and rng.integers(2) else (dark, bright)
    look = Look(ground, tone, 0.2, rng.uniform(0, 0.35), rng.uniform(0, 6), rng.uniform(0.6, 1.1), rng.uniform(1, 5))
    top = Placed(Part("part", polygon), pose, track=int(rng.integers(1000)))
    dx, dy = rng.uniform(0, wall_px) * np.exp(1j * rng.uniform(0, 7, 1)).view(float)
    wall = replace(top, pose=replace(pose, x=pose.x + dx, y=pose.y + dy), tone=tone * rng.uniform(0.5, 1))
    look = replace(look, shadow=1 - (1 - look.shadow) ** 0.5)  # the wall and the top each cast one
    image = simulation.photograph([wall, top], SIZE, look, int(rng.integers(1 << 30))).astype(np.float32)

    dust = np.zeros(image.shape, np.float32)
    for centre, radius in zip(rng.uniform(0, SIZE[0], (15, 2)), rng.uniform(0.5, 1.5, 15), strict=True):
        cv2.circle(dust, (16 * centre).astype(int).tolist(), int(16 * radius), 1, -1, shift=4)
    image += cv2.GaussianBlur(dust, (0, 0), look.blur_px) * (rng.uniform(20, 240) - image)
    across, down = (np.exp(-(((np.arange(SIZE[0]) - rng.uniform(60, 220)) / rng.uniform(8, 30)) ** 2)) for _ in "xy")
    image += rng.uniform(0, 0.8) * np.outer(down, across) * (255 - image)
    x, y, angle = rng.normal((pose.x, pose.y, pose.angle), (0.4, 0.4, 0.2))
    return image.clip(0, 255).astype(np.uint8), pose, Pose(x, y, angle, rng.uniform(0.995, 1.005), pose.flipped)


def front_lit(polygon, pose, wall=(1.5, 1.0), wall_tone=95, shadow=(2, 2), seed=0):
    """Brushed grey metal on a bright ground, with a side wall and a shadow that is as dark as the part."""
    rng, shape = np.random.default_rng(seed), Placed(Part("part", polygon), pose).shape
    top, bottom = (coverage(each, (0, 0), SIZE) for each in (shape, affinity.translate(shape, *wall)))
    solid = np.maximum(top, bottom)
    image = 200 * (1 - 0.45 * cv2.GaussianBlur(np.roll(solid, shadow, (1, 0)), (0, 0), 2))
    image += solid * (wall_tone - image)
    brushing = cv2.GaussianBlur(rng.standard_normal(SIZE), (0, 0), 8, sigmaY=0.7)
    image += top * (125 + 6 * brushing / brushing.std() - image)
    return (cv2.GaussianBlur(image, (0, 0), 0.9) + 2 * rng.standard_normal(SIZE)).clip(0, 255).astype(np.uint8)


def trial(seed, kind=None, tolerance=2.0, taught="drawing"):
    """The inspection of one seeded part, the place of its defect in the frame, and the frame."""
    rng = np.random.default_rng([seed, KINDS.index(kind) + 1 if kind else 0])
    made = None
    while made is None:
        index = int(rng.integers(60))
        polygon = part(index).shape
        made = spoilt(polygon, kind, 1.5 * tolerance, rng) if kind else (polygon, shapely.Point(0, 0))
    image, pose, reported = shot(made[0], rng, taught == "drawing", tolerance / 2)
    return inspect(image, reference(index, tolerance, taught), reported), pose.place(made[1].coords[0]), image


def study(count, tolerance=2.0, taught="drawing", first=0):
    for kind in (None, *KINDS):
        seeds = range(first, first + (count // 10 if kind else count))
        found = {seed: trial(seed, kind, tolerance, taught)[0] for seed in seeds}
        wrong = [seed for seed, each in found.items() if each.passed == bool(kind)]
        named = Counter("+".join(sorted({defect.kind for defect in each.defects})) for each in found.values())
        print(f"{kind or 'good'}: {len(wrong)} of {len(found)} wrong {wrong[:8]}; named {dict(named)}")


if __name__ == "__main__":
    study(*(kind(text) for kind, text in zip((int, float, str, int), sys.argv[1:], strict=False)))
