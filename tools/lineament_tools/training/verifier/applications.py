"""Random applications. Each has a library of one kind of part, and scenes of taught and untaught parts."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import shapely
from numpy.random import Generator
from shapely import affinity
from shapely.geometry.base import BaseGeometry

from lineament.geometry.plane import IDENTITY_PLANE, Plane
from lineament.options import MatchOptions
from lineament.records import Pose
from lineament.runtime.arrays import Floats, Grey
from lineament_tools.simulation import CLEAN, Part, Placed, teach_picture
from lineament_tools.training.verifier import shapes
from lineament_tools.training.verifier.labels import Design, Instance, LabelledScene
from lineament_tools.training.verifier.rendering import Layer, Lighting, random_print, render, varied_print
from lineament_tools.training.verifier.shapes import Family, log_uniform

FRAME_SIZES = ((400, 320), (640, 480), (640, 480), (900, 700), (1280, 1024))
PLACEMENT_ATTEMPTS = 12  # This many random poses are tried for one object.
TOUCHING_VISIBLE = 0.85  # In a scene with this least visible share, objects are pushed against each other.
SAME_INTENSITY_GREYS = 12.0  # Objects whose intensities differ by less show no edge on each other.
CAMERA_HEIGHT_MM = 800.0  # The camera is this high above thick parts.
WALL_SLICES = 6  # A side wall is drawn as this many copies of the top face.
UNCALIBRATED_WALLS_SHARE = 0.15  # This share of the other applications shows narrow walls that nobody has declared.
MAX_UNCALIBRATED_WALL_PX = 5.0  # Those walls are up to this wide in the frame's corners.
BACKLIT_SHARE = 0.15  # This share of the applications with dark parts has a backlight.
# These shares set how strict the verifier is. A crisp part that lies alone and differs a little is another part. One in
# a pile or in poor light more likely differs by accident.
CRISP_LOOK_ALIKE_SHARE = 0.45  # In a crisp scene of separate parts, this share of the untaught ones are look-alikes.
OTHER_LOOK_ALIKE_SHARE = 0.03  # In any other scene, this share are.
JUNK_SHAPES = 40  # Each application has this many different pieces of junk.


class Application(NamedTuple):
    """What is taught, and what is then searched."""

    designs: Sequence[Design]
    pictures: Sequence[Grey]  # Each design is taught from one of these.
    options: MatchOptions
    scenes: Sequence[LabelledScene]
    plane: Plane = IDENTITY_PLANE


@dataclass(frozen=True)
class Kind:
    """A kind of application. Each range is sampled so that its logarithm is uniform."""

    families: Sequence[Family]
    sizes_px: tuple[float, float]
    models: tuple[int, int]
    objects: int  # The scenes of one application hold about this many objects in all.
    look_alikes: float = 0.06  # This share of the designs is derived from another one.
    limbs: float = 0.0  # This share of the untaught objects has a taught shape as a lug or a limb.
    textured: bool = False
    thick: bool = False  # A calibrated camera sees the side walls.
    drawn: bool = False  # The pictures are drawn by a program, as those of a user's first trials and tests are.
    one_outline: bool = False  # All designs, taught or not, are one outline that is bent in different ways.
    min_visible: Sequence[float] = (
        1,
        1,
        1,
        1,
        TOUCHING_VISIBLE,
        0.7,
        0.5,
        0.5,
        0.25,
        0.25,
    )  # A scene has one of these.


def random_application(kind: Kind, rng: Generator) -> Application:
    """Return a library of this kind and its scenes."""
    simulator = _Simulator(kind, rng)
    scenes: list[LabelledScene] = []
    while simulator.objects + len(scenes) < kind.objects:
        scenes.append(simulator.scene())
    pictures = [simulator.picture(design) for design in simulator.designs]
    return Application(simulator.designs, pictures, simulator.options, scenes, simulator.plane)


class _Simulator:
    """The random choices that hold throughout one application."""

    def __init__(self, kind: Kind, rng: Generator) -> None:
        self.kind, self.rng = kind, rng
        self.size_px = log_uniform(rng, *kind.sizes_px)
        self.size_spread = rng.choice([1.05, 1.45, 1.45, 2.2]) if self.size_px < 250 else 1.1
        self.dark_parts = rng.random() < 0.65
        self.backlit = self.dark_parts and not kind.textured and rng.random() < BACKLIT_SHARE
        self.harshness = rng.choice([0.03, 0.03, 0.03, 0.2, 0.6, 0.9])
        self.wall_px = rng.uniform(1.5, MAX_UNCALIBRATED_WALL_PX) * (rng.random() < UNCALIBRATED_WALLS_SHARE)
        self.wall_px *= not (kind.thick or kind.drawn) and min(self.size_px / 80, 1)
        self.objects = 0  # The scenes so far hold this many objects, without the junk.
        self.photographed = rng.random() < 0.4 or kind.drawn  # The parts are taught from pictures of the scenes' kind.
        self.variation = rng.uniform(0, 1.5)  # Textured parts of one design differ this much.
        span = rng.uniform(1.1, 1.45)
        self.options = MatchOptions(
            scale=(1 / span, span) if rng.random() < 0.12 and self.size_px > 40 else MatchOptions().scale,
            polarity="any" if rng.random() < 0.2 + self.harshness / 3 else "taught",
            flip=bool(rng.random() < 0.1),
            inspected=bool(rng.random() < 0.1 and not kind.textured and self.size_px > 80),
        )
        self.plane = IDENTITY_PLANE
        if kind.thick:
            self.options = replace(self.options, height_mm=rng.uniform(4, 30))
            foot = complex(*rng.normal(300, 300, 2))
            self.plane = IDENTITY_PLANE._replace(foot=foot, inverse_camera_height=1 / CAMERA_HEIGHT_MM)
        self.designs: list[Design] = []
        for _ in range(round(log_uniform(rng, *kind.models))):
            derived = self.designs and rng.random() < kind.look_alikes
            self.designs.append(self._look_alike(self.designs[-1]) if derived else self._new_design())
        families = (shapes.machine_part, shapes.emblem, shapes.plain_part)
        self.junk = [self._design_of(families[k % 3](rng, rng.uniform(35, 130))) for k in range(JUNK_SHAPES)]

    def _design_of(self, shape: BaseGeometry) -> Design:
        return Design(Part.centred(f"{self.rng.integers(1 << 60):x}", shape))

    def _new_design(self) -> Design:
        """Return a design of one of the application's families."""
        rng = self.rng
        if self.kind.one_outline and self.designs:
            amplitude_px = self.size_px * rng.uniform(0.015, 0.05)
            return self._design_of(shapes.without_slivers(shapes.bent(self.designs[0].part.shape, amplitude_px, rng)))
        size = float(np.clip(self.size_px * self.size_spread ** rng.uniform(-1, 1), 18, 800))
        shape = shapes.without_slivers(self.kind.families[int(rng.integers(len(self.kind.families)))](rng, size))
        if shape.area < 4 * shapes.MIN_FRAGMENT_PX2:
            return self._new_design()
        if not self.kind.textured:
            return self._design_of(shape)
        return replace(self._design_of(shape.convex_hull), surface=random_print(rng, round(1.2 * size)))

    def _look_alike(self, design: Design) -> Design:
        """Return a design with a similar outline, or for a textured one with another pattern."""
        if design.surface is None:
            return self._design_of(shapes.look_alike(design.part.shape, self.rng))
        shape = design.part.shape
        if self.rng.random() < 0.5:
            shape = shapes.look_alike(shape, self.rng).convex_hull
        return replace(self._design_of(shape), surface=random_print(self.rng, len(design.surface)))

    def picture(self, design: Design) -> Grey:
        """Return the picture from which a design is taught."""
        if not self.photographed and design.surface is None:
            return teach_picture(design.part, CLEAN if self.dark_parts else replace(CLEAN, background=50, part=190))
        margin = int(self.rng.integers(4, 14))
        width, height = (math.ceil(2 * half_side) + 2 * margin for half_side in design.part.shape.bounds[2:])
        pose, light = Pose((width - 1) / 2, (height - 1) / 2), Lighting.random(self.rng, self.dark_parts, 0)
        if self.kind.drawn:
            light = light.as_drawn(self.rng)
        layer = self._layer(design, Placed(design.part, pose).shape, pose, light.part)
        return render([layer], (width, height), replace(light, shadow=light.shadow / 2, uneven=0.02), self.rng)

    def _layer(self, design: Design, shape: BaseGeometry, pose: Pose, intensity: float) -> Layer:
        if design.surface is None:
            return Layer(shape, intensity)
        return Layer(shape, intensity, (varied_print(design.surface, self.variation, self.rng), pose))

    def _objects(self, count: int, crisp: bool) -> Iterator[tuple[Design, bool]]:
        """Yield the designs of a scene's objects, and whether each is taught."""
        rng = self.rng
        untaught_share = rng.choice([0.1, 0.2, 0.3, 0.4, 0.4, 1.0])
        look_alike_share = CRISP_LOOK_ALIKE_SHARE + self.kind.look_alikes / 2 if crisp else OTHER_LOOK_ALIKE_SHARE
        for _ in range(count):
            design = self.designs[rng.integers(len(self.designs))]
            if rng.random() >= untaught_share:
                yield design, True
            elif rng.random() < self.kind.limbs * (1 if crisp else 0.2):
                yield self._design_of(shapes.with_limb(design.part.shape, rng)), False
            elif rng.random() < look_alike_share and not self.options.inspected:
                yield self._look_alike(design), False
            elif rng.random() < 0.3:
                yield self._design_of(shapes.machine_part(rng, log_uniform(rng, 1, 3) * min(self.size_px, 150))), False
            else:
                yield self._new_design(), False

    def _lay_out(self, size: tuple[int, int], min_visible: float, crisp: bool) -> list[Instance]:
        """Place objects so that each keeps `min_visible` of its outline clear of the others and of the border."""
        rng = self.rng
        room = size[0] * size[1] / (1.3 * self.size_px) ** 2
        instances: list[Instance] = []
        outlines: list[tuple[Floats, Floats]] = []  # These are points of each outline, and 1 for the clear ones.
        for design, taught in self._objects(int(np.clip(room * rng.uniform(0.4, 1.2), 2, 16)), crisp):
            for _ in range(PLACEMENT_ATTEMPTS):
                margin = min(design.radius, min(size) / 2) * min_visible**2
                x, y = rng.uniform(margin, np.subtract(size, margin))
                if instances and min_visible < 1 and rng.random() < 0.6:
                    neighbour = instances[rng.integers(len(instances))].pose
                    x, y = rng.normal((neighbour.x, neighbour.y), 1.1 * design.radius)
                scale = log_uniform(rng, *self.options.scale) if self.options.scale[1] > 1.05 else rng.normal(1, 0.003)
                flipped = self.options.flip and bool(rng.random() < 0.5)
                new = Instance(design, Pose(x, y, rng.uniform(-180, 180), scale, flipped), taught)
                if self.kind.drawn and rng.random() < 0.4:
                    upright = Pose(round(2 * x) / 2, round(2 * y) / 2, 90 * int(rng.integers(4)), 1, flipped)
                    new = replace(new, pose=upright)
                if instances and min_visible == TOUCHING_VISIBLE:
                    new = pushed_against(new, instances[rng.integers(len(instances))], rng)
                    x, y = new.pose.x, new.pose.y
                points = design.outline_at(new.pose)[::5]
                clear = np.asarray(((points > 0) & (points < size)).all(axis=1), np.float32)
                covered = {}
                for k, other in enumerate(instances):
                    if math.hypot(x - other.pose.x, y - other.pose.y) < 1.5 * (design.radius + other.design.radius):
                        covered[k] = outlines[k][1] * ~shapely.contains_xy(new.shape, *outlines[k][0].T)
                        clear *= ~shapely.contains_xy(other.shape, *points.T)
                if all(each.mean() >= min_visible for each in [clear, *covered.values()]):
                    outlines = [(each[0], covered.get(k, each[1])) for k, each in enumerate(outlines)]
                    outlines.append((points, clear))
                    instances.append(new)
                    break
        return instances

    def _as_made(self, instance: Instance, wear_px: float) -> BaseGeometry:
        """Return an object's shape in the frame, a little out of shape, and at random with a burr or a defect."""
        rng, shape = self.rng, instance.shape
        if self.options.inspected and instance.taught and rng.random() < 0.6:
            shape = shapes.with_defect(shape, rng)
        if not wear_px:
            return shape
        radius = instance.design.radius * instance.pose.scale
        wear_px *= min(radius / 25, 1) if instance.design.surface is None else radius / 100
        shape = shapes.bent(shape, 0.7 * wear_px, rng).buffer(rng.uniform(-0.45, 0.45) * wear_px, quad_segs=1)
        if rng.random() < 0.3 and not shape.is_empty:
            point = shape.boundary.interpolate(rng.random(), normalized=True)
            shape |= shapes.disc(1.5 * wear_px, point.x, point.y)
        return instance.shape if shape.is_empty else shape

    def scene(self) -> LabelledScene:
        """Return a scene of separate, touching or piled objects, at random on junk or on a patterned background."""
        rng = self.rng
        sizes = [size for size in FRAME_SIZES if 1.4 * self.size_px < size[1] < 12 * self.size_px + 330]
        size = (sizes or FRAME_SIZES[-1:])[rng.integers(max(len(sizes), 1))]
        swapped = rng.random() < (0.5 if self.options.polarity == "any" and not self.kind.textured else 0.04)
        light = Lighting.random(rng, self.dark_parts != swapped, self.harshness)
        if self.backlit and not swapped:
            light = light.as_backlight(rng)
        if self.kind.drawn:
            light = light.as_drawn(rng)
        min_visible = rng.choice(self.kind.min_visible)
        wear_px = rng.uniform(0.3, 1.8) * (rng.random() < 0.2 + self.harshness / 4)
        on_junk = rng.random() < (0.15 if self.kind.textured else 0.07)
        crisp = light.is_crisp and min_visible == 1 and not (wear_px or on_junk or self.wall_px)
        instances = [replace(each, slack_px=self.wall_px / 2) for each in self._lay_out(size, min_visible, crisp)]
        self.objects += len(instances)
        if swapped and self.options.polarity == "taught":
            instances = [replace(each, taught=False) for each in instances]
        contrast = light.background - light.part
        spread = rng.choice([0, 0.05, 0.2, 0.3, 0.35, 0.45]) * (not self.backlit)
        intensities = (light.part + contrast * spread * rng.uniform(-1, 1, len(instances))).clip(5, 250)
        if self.options.polarity == "any" and 0 < light.background + contrast < 255 and not self.kind.textured:
            lighter_and_darker = rng.random(len(instances)) < 0.5
            intensities = np.where(lighter_and_darker, 2 * light.background - intensities, intensities).clip(5, 250)
        elif rng.random() < 0.2:  # Untaught objects may have any intensity.
            intensities = np.where(
                [each.taught for each in instances], intensities, rng.uniform(5, 250, len(instances))
            )
        layers = [
            self._layer(each.design, self._as_made(each, wear_px), each.pose, float(intensity))
            for each, intensity in zip(instances, intensities, strict=True)
        ]
        walls = list(self._walls(layers, light, size)) if self.kind.thick or self.wall_px else []
        drawn = walls + layers
        if on_junk:
            junk = self._junk(size)
            instances = [replace(each, taught=False) for each in junk] + instances
            junk_layers = [Layer(each.shape, rng.uniform(10, 245)) for each in junk]
            layers, drawn = junk_layers + layers, junk_layers + drawn
        patterned = rng.random() < (0.3 if self.kind.textured else 0.06)
        image = render(drawn, size, light, rng, abs(contrast) * rng.uniform(0.1, 0.7) * patterned)
        return LabelledScene(image, _with_occluders(instances, layers))

    def _walls(self, layers: Sequence[Layer], light: Lighting, size: tuple[int, int]) -> Iterator[Layer]:
        """Yield the side walls of the parts, which show on the side towards the camera's foot."""
        foot, shrinkage, lightness = self.plane.foot, self.options.height_mm / CAMERA_HEIGHT_MM, (-0.3, 0.9)
        if self.wall_px:
            foot, lightness = complex(*size) / 2, (-0.1, 0.55)
            shrinkage = self.wall_px / abs(foot)
        intensity = light.part + (light.background - light.part) * self.rng.uniform(*lightness)
        zooms = 1 - np.linspace(0, shrinkage, 2 if self.wall_px else WALL_SLICES)
        for layer in layers:
            slices = [affinity.scale(layer.shape, zoom, zoom, origin=(foot.real, foot.imag)) for zoom in zooms]
            yield Layer(shapely.union_all(slices), intensity)

    def _junk(self, size: tuple[int, int]) -> list[Instance]:
        """Return small objects that are strewn all over the frame."""
        rng = self.rng
        places = rng.uniform(0, size, (int(size[0] * size[1] / rng.uniform(2500, 9000)), 2))
        return [
            Instance(self.junk[rng.integers(JUNK_SHAPES)], Pose(x, y, rng.uniform(0, 360)), False) for x, y in places
        ]


def pushed_against(instance: Instance, other: Instance, rng: Generator, max_gap_px: float = 3) -> Instance:
    """Return an object moved until it nearly or just touches another, and often parallel to it."""
    away = (instance.design.radius + other.design.radius) * 1.5 * np.exp(1j * rng.uniform(0, 7))
    angle = other.pose.angle + 90 * rng.integers(4) if rng.random() < 0.6 else instance.pose.angle
    pose = replace(instance.pose, x=other.pose.x + away.real, y=other.pose.y + away.imag, angle=angle)
    for gap_px in (20, rng.uniform(-1, max_gap_px)):
        start, end = shapely.shortest_line(replace(instance, pose=pose).shape, other.shape).coords
        step = complex(*end) - complex(*start)
        step *= 1 - gap_px / max(abs(step), 1)
        pose = replace(pose, x=pose.x + step.real, y=pose.y + step.imag)
    return replace(instance, pose=pose)


def _with_occluders(instances: Sequence[Instance], layers: Sequence[Layer]) -> list[Instance]:
    """Return the instances, each with the objects that hide some of its outline."""
    tree = shapely.STRtree([layer.shape for layer in layers])
    completed = []
    for k, (instance, layer) in enumerate(zip(instances, layers, strict=True)):
        hiding = [
            layers[other].shape
            for other in tree.query(layer.shape)
            if other > k or (other < k and abs(layers[other].intensity - layer.intensity) < SAME_INTENSITY_GREYS)
        ]
        completed.append(replace(instance, occluders=hiding))
    return completed
