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

FRAME_SIZE = (640, 480)  # By default, a frame has this width and height in pixels.

_GAP_PX = 6.0  # Separate parts lie at least this far from each other and from the border.
_MAX_PLACEMENTS = 200  # This many random poses are tried for one part.
_MAX_LAYOUTS = 20  # A layout that runs out of room is started again, up to this many times.
# Parts in a pile differ in grey, so that their edges show on each other.
_PILE_GREY_OFFSETS = (-40.0, 0.0, 40.0, -20.0, 20.0)


@dataclass(frozen=True, slots=True, eq=False)
class Scene:
    image: Grey
    truth: tuple[Placed, ...]  # The parts are in order from the bottom to the top.


def scene_of(
    placed: Sequence[Placed],
    size: tuple[int, int] = FRAME_SIZE,
    look: Look | None = None,
    seed: int = 0,
    exposure: int = 0,
) -> Scene:
    """Render parts at poses of your own, and work out how much of each is visible."""
    truth = (replace(one, visible=share) for one, share in zip(placed, _visible_shares(placed, size), strict=True))
    return Scene(photograph(placed, size, look, seed, exposure), tuple(truth))


def _visible_shares(placed: Sequence[Placed], size: tuple[int, int]) -> list[float]:
    """Return the share of each part's outline that is in the frame and not occluded by a later part."""
    shapes = [one.shape for one in placed]
    frame = shapely.box(-0.5, -0.5, size[0] - 0.5, size[1] - 0.5)
    tree = shapely.STRtree(shapes)
    shares = []
    for index, shape in enumerate(shapes):
        clear = shape.boundary & frame
        for other in tree.query(shape):
            if other > index:
                clear -= shapes[other]
        shares.append(round(clear.length / shape.length, 6))
    return shares


def _randomly_rotated(rng: np.random.Generator, x: float, y: float) -> Pose:
    """Return a pose at this position with a random angle."""
    return Pose(float(x), float(y), wrap_degrees(rng.uniform(0, 360)))


def separate(
    parts: Sequence[Part], size: tuple[int, int] = FRAME_SIZE, look: Look | None = None, seed: int = 0
) -> Scene:
    """Render each part once, at a random pose, wholly in the frame and clear of the others."""
    rng = np.random.default_rng(seed)
    for _ in range(_MAX_LAYOUTS):
        placed: list[Placed] = []
        hulls: list[shapely.Geometry] = []
        for track, part in enumerate(parts):
            for _ in range(_MAX_PLACEMENTS):
                rotated = Placed(part, _randomly_rotated(rng, 0, 0), track=track)
                hull = rotated.shape.convex_hull
                low = _GAP_PX - np.array(hull.bounds[:2])
                high = np.array(size) - _GAP_PX - hull.bounds[2:]
                x, y = low + rng.random(2) * (high - low)
                hull = shapely.affinity.translate(hull, x, y)
                if (low <= high).all() and not (hulls and shapely.dwithin(hull, hulls, _GAP_PX).any()):
                    placed.append(replace(rotated, pose=Pose(float(x), float(y), rotated.pose.angle)))
                    hulls.append(hull)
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
    min_visible: float = 0.5,
) -> Scene:
    """Render parts that overlap each other and the border. A part is left out if it would hide too much of any."""
    rng = np.random.default_rng(seed)
    intensity = (look or Look()).part
    placed: list[Placed] = []
    for track, part in enumerate(parts):
        for _ in range(_MAX_PLACEMENTS // 4):
            neighbour = placed[rng.integers(len(placed))].pose if placed else Pose(size[0] / 2, size[1] / 2)
            pose = _randomly_rotated(rng, *rng.normal((neighbour.x, neighbour.y), part.radius))
            dropped = Placed(part, pose, intensity + _PILE_GREY_OFFSETS[track % len(_PILE_GREY_OFFSETS)], track=track)
            if min(_visible_shares([*placed, dropped], size)) >= min_visible:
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
    """Yield endless frames of parts that move right by `step_px` a frame. With a step of 0, only the noise changes."""
    rng = np.random.default_rng(seed)
    tracks = itertools.count()
    radius = max(part.radius for part in parts) + _GAP_PX
    lanes = max(1, int(size[1] // (2 * radius)))
    max_jitter = max(0.0, size[1] / lanes / 2 - radius)
    on_belt: deque[Placed] = deque()  # Their x is measured along the belt.
    next_x = size[0] - radius
    for frame in itertools.count():
        travel = frame * step_px
        while next_x + travel > -radius:
            for lane in range(lanes):
                y = (lane + 0.5) * size[1] / lanes + rng.uniform(-max_jitter, max_jitter)
                pose = _randomly_rotated(rng, next_x - rng.uniform(0, radius / 2), y)
                on_belt.append(Placed(parts[int(rng.integers(len(parts)))], pose, track=next(tracks)))
            next_x -= 2.5 * radius
        while on_belt and on_belt[0].pose.x + travel > size[0] + radius:
            on_belt.popleft()
        moved = [replace(one, pose=replace(one.pose, x=one.pose.x + travel)) for one in on_belt]
        scene = scene_of(moved, size, look, seed, exposure=frame)
        yield Scene(scene.image, tuple(one for one in scene.truth if one.visible > 0))
