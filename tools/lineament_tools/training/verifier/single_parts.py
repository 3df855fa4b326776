"""Applications in good light, whose scenes show one part with one disturbance, or one thing that is not the part.

Without them, the scorer would take any flaw of a part that lies alone in good light for the sign of a look-alike.
"""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import shapely
from numpy.random import Generator
from shapely import affinity
from shapely.geometry.base import BaseGeometry

from lineament.options import MatchOptions
from lineament.records import Pose
from lineament.runtime.arrays import Grey
from lineament_tools.simulation import CLEAN, Look, Part, Placed, photograph
from lineament_tools.training.verifier import shapes
from lineament_tools.training.verifier.applications import Application, pushed_against
from lineament_tools.training.verifier.labels import Design, Instance, LabelledScene
from lineament_tools.training.verifier.shapes import Family, log_uniform

SCENES = 40  # An application has this many scenes.
MIN_CLEAR_SHARE = 0.45  # An occluder leaves at least this share of the outline clear.
MIN_OCCLUDER_STEP = 15.0  # A part that lies on or under another differs from it by at least this many grey levels.
_DERIVED = {"limb": shapes.with_limb, "bridged": shapes.with_bridged_body, "look-alike": shapes.look_alike}


class Mix(NamedTuple):
    """What one kind of application draws from."""

    families: Sequence[Family]
    events: Mapping[str, float]  # Each event happens in this share of the scenes.
    margins_px: Sequence[int] = (0, 1, 2, 4, *[10] * 8)  # A taught picture has one of these margins.
    scaled_share: float = (
        0.12  # In this share of the applications, the parts have another size than they were taught at.
    )
    sizes_px: Sequence[tuple[float, float]] = ((70, 170), (22, 480))  # Half of the applications take each range.
    max_zoom: float = 4.0  # A scaled part is at most this many times its taught size.


ANY_PARTS = Mix(
    (
        *[shapes.machine_part] * 3,
        *[shapes.plain_part] * 2,
        shapes.nearly_symmetric_part,
        shapes.character,
        shapes.emblem,
    ),
    {
        "nothing": 0.21,
        "occluder": 0.25,
        "underlay": 0.05,
        "glare": 0.05,
        "burr": 0.07,
        "untaught": 0.14,
        "limb": 0.04,
        "look-alike": 0.09,
        "swapped": 0.06,
        "cut-out": 0.04,
    },
)
# A simple shape is often a portion of another object, as an L is of an E, or has the shape of a hole in one.
SIMPLE_PARTS = Mix(
    (shapes.plain_part, shapes.character),
    {"nothing": 0.15, "occluder": 0.1, "untaught": 0.1, "limb": 0.15, "bridged": 0.3, "cut-out": 0.2},
)
TOUCHING_PARTS = Mix((shapes.plain_part,), {"nothing": 0.1, "touching": 0.5, "longer": 0.3, "limb": 0.1})
# An intricate outline that merges with something is more likely overlapped than a limb of another part.
OVERLAPPED_PARTS = Mix((shapes.machine_part, shapes.emblem), {"overlap": 0.85, "untaught": 0.15}, scaled_share=0)
LETTERS = Mix(
    (shapes.character,),
    {"nothing": 0.25, "untaught": 0.45, "bridged": 0.3},
    scaled_share=0,
    sizes_px=((50, 70), (60, 120)),
)
CUT_OUT_PARTS = Mix((shapes.plain_part,), {"nothing": 0.1, "underlay": 0.3, "cut-out": 0.6}, scaled_share=0)
_TAUGHT_OR_NOT = {"nothing": 0.5, "untaught": 0.5}
SMALL_PARTS = Mix((shapes.machine_part,), _TAUGHT_OR_NOT, scaled_share=0, sizes_px=((20, 34), (20, 50)))
SHRUNK_PARTS = Mix((shapes.machine_part,), _TAUGHT_OR_NOT, scaled_share=1, sizes_px=((100, 200),) * 2, max_zoom=0.45)
POORLY_TAUGHT_PARTS = Mix(
    (shapes.machine_part,), {"nothing": 0.6, "occluder": 0.25, "untaught": 0.15}, margins_px=(0, 10), scaled_share=0.6
)


def single_part_application(mix: Mix, rng: Generator) -> Application:
    """Return a small library, and scenes of one object each."""
    simulator = _Simulator(mix, rng)
    pictures = [simulator.picture(design) for design in simulator.designs]
    return Application(simulator.designs, pictures, simulator.options, [simulator.scene() for _ in range(SCENES)])


class _Simulator:
    """The random choices that hold throughout one application."""

    def __init__(self, mix: Mix, rng: Generator) -> None:
        self.rng, self.mix, self.family = rng, mix, mix.families[int(rng.integers(len(mix.families)))]
        self.size_px = log_uniform(rng, *mix.sizes_px[rng.random() >= 0.5])
        zoom = log_uniform(rng, max(0.25, 30 / self.size_px), min(mix.max_zoom, 480 / self.size_px))
        self.options = (
            MatchOptions(scale=(max(zoom / 1.2, 0.25), zoom)) if rng.random() < mix.scaled_share else MatchOptions()
        )
        dark, light = rng.uniform(20, 90), rng.uniform(150, 230)
        self.look = Look(light, dark) if rng.random() < 0.75 else Look(dark, light)
        count = round(log_uniform(rng, 1, 40 if self.size_px < 70 else 6))
        self.designs = [self._new_design() for _ in range(count)]
        if self.size_px > 70 and rng.random() < 0.2:
            self.designs.append(self._design_of(shapes.look_alike(self.designs[0].part.shape, rng)))

    def _design_of(self, shape: BaseGeometry) -> Design:
        return Design(Part.centred(f"{self.rng.integers(1 << 60):x}", shape))

    def _new_design(self) -> Design:
        shape = shapes.without_slivers(self.family(self.rng, self.size_px * self.rng.uniform(0.9, 1.1)))
        return self._design_of(shape if shape.area > 2 * shapes.MIN_FRAGMENT_PX2 else shapes.disc(self.size_px / 2))

    def _varied_look(self) -> Look:
        if self.rng.random() < 0.12:
            return replace(CLEAN, background=self.look.background, part=self.look.part)
        uneven, shadow, texture, noise = self.rng.uniform(0, (0.3, 0.3, 6, 6)).tolist()
        blur_px = log_uniform(self.rng, 0.6, 1.4)
        return replace(self.look, uneven=uneven, shadow=shadow, texture=texture, noise=noise, blur_px=blur_px)

    def picture(self, design: Design) -> Grey:
        """Return a clean or a noisy picture of a design, which may be cropped very tightly."""
        rng = self.rng
        margin = int(rng.choice(self.mix.margins_px))
        width, height = (math.ceil(2 * half_side) + 2 * margin for half_side in design.part.shape.bounds[2:])
        clean = replace(CLEAN, background=self.look.background, part=self.look.part)
        look = self._varied_look() if rng.random() < 0.3 else clean
        placed = Placed(design.part, Pose((width - 1) / 2, (height - 1) / 2))
        return photograph([placed], (width, height), look, int(rng.integers(1 << 30)))

    def _other_object(self, placed: Placed, radius: float) -> Placed | None:
        """Return a plain object of any intensity across a part's outline, or None if it would hide too much."""
        rng, shape = self.rng, placed.shape
        family = shapes.plain_part if rng.random() < 0.8 else shapes.machine_part
        other = self._design_of(family(rng, max(radius * log_uniform(rng, 0.5, 2.5), 20)))
        point = shape.boundary.interpolate(rng.random(), normalized=True)
        x, y = rng.normal((point.x, point.y), other.radius / 3)
        intensity = rng.uniform(5, 250)
        lying = Placed(other.part, Pose(x, y, rng.uniform(0, 360)), intensity)
        distinct = min(abs(intensity - self.look.part), abs(intensity - self.look.background) / 2) > MIN_OCCLUDER_STEP
        return lying if distinct and (shape.boundary - lying.shape).length > MIN_CLEAR_SHARE * shape.length else None

    def _scene_with_neighbours(self, design: Design, look: Look, *, longer: bool) -> LabelledScene:
        """Return a part that touches its like, or that lies between longer objects of its own width."""
        rng, scale = self.rng, self.options.scale[1] if self.options != MatchOptions() else 1.0
        side = math.ceil(design.radius * scale * (3 if longer else 5)) + 20
        first = Instance(design, Pose(side / 2 + rng.random(), side / 2, rng.uniform(-180, 180), scale), True)
        if longer:
            stretched = self._design_of(affinity.scale(design.part.shape, rng.uniform(1.3, 3), 1))
            pitch = 2 * design.part.shape.bounds[3] + rng.uniform(5, 20)
            places = (first.pose.place((0, k * pitch)) for k in (-3, -2, -1, 1, 2, 3))
            others = [Instance(stretched, replace(first.pose, x=x, y=y), False) for x, y in places]
            others = [each for each in others if 0 < each.pose.x < side and 0 < each.pose.y < side]
        else:
            others = [
                pushed_against(replace(first, pose=replace(first.pose, angle=rng.uniform(0, 360))), first, rng, 0)
            ]
        instances = [first, *others]
        layers = [Placed(each.design.part, each.pose) for each in instances]
        return LabelledScene(photograph(layers, (side, side), look, int(rng.integers(1 << 30))), instances)

    def scene(self) -> LabelledScene:
        """Return a scene with one of the events."""
        rng, look = self.rng, self._varied_look()
        event = rng.choice(list(self.mix.events), p=list(self.mix.events.values()))
        design = self.designs[int(rng.integers(len(self.designs)))]
        if event in ("touching", "longer"):
            return self._scene_with_neighbours(design, look, longer=event == "longer")
        taught = event != "untaught" and event not in _DERIVED
        if event == "untaught":
            design = self._new_design()
        elif not taught:
            design = self._design_of(_DERIVED[event](design.part.shape, rng))
        scale = log_uniform(rng, *self.options.scale) if self.options != MatchOptions() else 1.0
        radius = design.radius * scale
        side = math.ceil(radius * rng.uniform(2.2, 3.6)) + 20
        pose = Pose(side / 2 + rng.random(), side / 2 + rng.random(), rng.uniform(-180, 180), scale)
        placed = Placed(design.part, pose, track=int(rng.integers(1000)))
        layers, occluders, shape = [placed], [], placed.shape
        point = shape.boundary.interpolate(rng.random(), normalized=True)
        if event == "burr":
            burr = Part("burr", shapes.disc(min(rng.uniform(1, 2.5), radius / 15)))
            layers.append(Placed(burr, Pose(point.x, point.y), None if rng.random() < 0.5 else look.background))
        elif event == "swapped":
            look = replace(look, background=look.part, part=look.background, shadow=look.shadow / 2)
        elif event == "cut-out":
            plate = shapely.minimum_bounding_circle(design.part.shape).buffer(design.radius * rng.uniform(0.3, 1.2))
            layers = [Placed(Part("plate", plate - design.part.shape), pose, look.part + rng.uniform(-15, 40))]
        if event in ("occluder", "underlay", "cut-out") and (other := self._other_object(placed, radius)):
            layers.insert(len(layers) if event == "occluder" else 0, other)
            occluders = [other.shape] if event == "occluder" else []
        if event == "overlap":
            for _ in range(rng.integers(1, 4)):
                body = self._design_of(shapes.machine_part(rng, radius * rng.uniform(1.5, 2.6)))
                x, y = pose.place((radius * rng.uniform(0.6, 1.3) * np.exp(1j * rng.uniform(0, 7, 1))).view(float))
                layers.append(Placed(body.part, Pose(x, y, rng.uniform(0, 360)), look.part + rng.normal(0, 8)))
            occluders = [each.shape for each in layers[1:]]
        image = photograph(layers, (side, side), look, int(rng.integers(1 << 30)))
        if event == "glare":
            width_px, (rows, columns) = radius * rng.uniform(0.2, 0.6), np.ogrid[:side, :side]
            spot = rng.uniform(0.7, 1.4) * np.exp(-((columns - point.x) ** 2 + (rows - point.y) ** 2) / width_px**2)
            image = np.rint(image + np.minimum(spot, 1) * (max(look.background, look.part) - image)).astype(np.uint8)
            occluders = [shapes.disc(width_px, point.x, point.y)]
        absent = event in ("swapped", "cut-out")
        return LabelledScene(image, [] if absent else [Instance(design, pose, taught, occluders)])
