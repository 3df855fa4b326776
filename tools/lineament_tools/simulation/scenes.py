"""Parts laid out apart, in a pile or on a belt."""

from __future__ import annotations

import itertools
from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
import shapely

from lineament.errors import LineamentError
from lineament.records import Pose, wrap_degrees
from lineament.runtime.arrays import Grey
from lineament_tools.simulation.camera import Look, Placed, photograph
from lineament_tools.simulation.shapes import Part

FRAME_SIZE = (640, 480)  # width, height

_GAP_PX = 6.0
_TRIES = 200  # places for one part
_FRESH_STARTS = 20
_PILE_TONES = (-40.0, 0.0, 40.0, -20.0, 20.0)  # around the look's own, so that one part shows on another


@dataclass(frozen=True, slots=True, eq=False)
class Scene:
    image: Grey
    truth: tuple[Placed, ...]  # lowest first


def scene_of(
    placed: Sequence[Placed],
    size: tuple[int, int] = FRAME_SIZE,
    look: Look | None = None,
    seed: int = 0,
    exposure: int = 0,
) -> Scene:
    """A scene of parts at poses of your own."""
    truth = (replace(one, visible=share) for one, share in zip(placed, _visible(placed, size), strict=True))
    return Scene(photograph(placed, size, look, seed, exposure), tuple(truth))


def _visible(placed: Sequence[Placed], size: tuple[int, int]) -> list[float]:
    shapes = [one.shape for one in placed]
    frame, tree = shapely.box(-0.5, -0.5, size[0] - 0.5, size[1] - 0.5), shapely.STRtree(shapes)
    shares = []
    for index, shape in enumerate(shapes):
        clear = shape.boundary & frame
        for other in tree.query(shape):
            if other > index:
                clear -= shapes[other]
        shares.append(round(clear.length / shape.length, 6))
    return shares


def _turned(rng: np.random.Generator, x: float, y: float) -> Pose:
    return Pose(float(x), float(y), wrap_degrees(rng.uniform(0, 360)))


def separate(
    parts: Sequence[Part], size: tuple[int, int] = FRAME_SIZE, look: Look | None = None, seed: int = 0
) -> Scene:
    """Each of the parts once, whole, at any angle and clear of the others."""
    rng = np.random.default_rng(seed)
    for _ in range(_FRESH_STARTS):
        placed: list[Placed] = []
        taken: list[shapely.Geometry] = []
        for track, part in enumerate(parts):
            for _ in range(_TRIES):
                turned = Placed(part, _turned(rng, 0, 0), track=track)
                hull = turned.shape.convex_hull
                low, high = _GAP_PX - np.array(hull.bounds[:2]), np.array(size) - _GAP_PX - hull.bounds[2:]
                x, y = low + rng.random(2) * (high - low)
                hull = shapely.affinity.translate(hull, x, y)
                if (low <= high).all() and not (taken and shapely.dwithin(hull, taken, _GAP_PX).any()):
                    placed.append(replace(turned, pose=Pose(float(x), float(y), turned.pose.angle)))
                    taken.append(hull)
                    break
            else:
                break
        else:
            return Scene(photograph(placed, size, look, seed), tuple(placed))
    raise LineamentError(f"{len(parts)} parts do not fit apart in a frame of {size[0]}×{size[1]}")


def pile(
    parts: Sequence[Part],
    size: tuple[int, int] = FRAME_SIZE,
    look: Look | None = None,
    seed: int = 0,
    least_visible: float = 0.5,
) -> Scene:
    """The parts dropped on each other and across the border. One that finds no room is left out."""
    rng, tone = np.random.default_rng(seed), (look or Look()).part
    placed: list[Placed] = []
    for track, part in enumerate(parts):
        for _ in range(_TRIES // 4):
            near = placed[rng.integers(len(placed))].pose if placed else Pose(size[0] / 2, size[1] / 2)
            pose = _turned(rng, *rng.normal((near.x, near.y), part.radius))
            dropped = Placed(part, pose, tone + _PILE_TONES[track % len(_PILE_TONES)], track=track)
            if min(_visible([*placed, dropped], size)) >= least_visible:
                placed.append(dropped)
                break
    return scene_of(placed, size, look, seed)


def belt(
    parts: Sequence[Part],
    size: tuple[int, int] = FRAME_SIZE,
    look: Look | None = None,
    seed: int = 0,
    step_px: float = 12.0,
) -> Iterator[Scene]:
    """Endless frames of parts that ride to the right by `step_px` a frame. With a step of 0, only the noise changes."""
    rng, tracks = np.random.default_rng(seed), itertools.count()
    reach = max(part.radius for part in parts) + _GAP_PX
    lanes = max(1, int(size[1] // (2 * reach)))
    slack = max(0.0, size[1] / lanes / 2 - reach)
    riding: deque[Placed] = deque()  # with x measured along the belt
    next_x = size[0] - reach
    for frame in itertools.count():
        travel = frame * step_px
        while next_x + travel > -reach:
            for lane in range(lanes):
                y = (lane + 0.5) * size[1] / lanes + rng.uniform(-slack, slack)
                pose = _turned(rng, next_x - rng.uniform(0, reach / 2), y)
                riding.append(Placed(parts[int(rng.integers(len(parts)))], pose, track=next(tracks)))
            next_x -= 2.5 * reach
        while riding and riding[0].pose.x + travel > size[0] + reach:
            riding.popleft()
        moved = [replace(one, pose=replace(one.pose, x=one.pose.x + travel)) for one in riding]
        scene = scene_of(moved, size, look, seed, exposure=frame)
        yield Scene(scene.image, tuple(one for one in scene.truth if one.visible > 0))
