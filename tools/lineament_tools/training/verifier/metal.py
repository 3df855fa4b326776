"""Applications with front-lit sheet metal, whose walls and hard shadows disturb their edges."""

from __future__ import annotations

from dataclasses import replace

import numpy as np
import shapely
from numpy.random import Generator
from shapely import affinity
from shapely.geometry.base import BaseGeometry

from lineament.options import MatchOptions
from lineament.records import Pose
from lineament_tools.simulation import Part, teach_picture
from lineament_tools.simulation.sheet_metal import FINISHES_AND_BACKGROUNDS, photograph_sheet_metal
from lineament_tools.training.verifier import shapes
from lineament_tools.training.verifier.applications import Application
from lineament_tools.training.verifier.labels import Design, Instance, LabelledScene

PART_SIZE_MM = 80  # Every part is about this far across.
DEFECT_SCALE_PX = 200  # Defects are made for a part of this size, and magnified with it.
SCENES = 30  # An application has this many scenes, each of one part.
UNTAUGHT_SHARE = 0.2  # This share of the scenes shows an untaught part.
SLACK_MM = 0.4  # Perspective and side walls move an outline by about this much.


def sheet_metal_application(sizes_px: tuple[float, float], inspected_share: float, rng: Generator) -> Application:
    """Return a library of similar drawings, and photographs of single parts."""
    size_px = shapes.log_uniform(rng, *sizes_px)
    px_per_mm = size_px / PART_SIZE_MM
    options = MatchOptions(polarity="any", inspected=bool(rng.random() < inspected_share))

    def design_of(shape: BaseGeometry) -> Design:
        return Design(Part.centred(f"{rng.integers(1 << 60):x}", shape))

    designs: list[Design] = []
    for _ in range(round(shapes.log_uniform(rng, 1, 30))):
        if designs and rng.random() < 0.3:
            designs.append(design_of(affinity.scale(designs[-1].part.shape, 1, rng.uniform(0.88, 0.97))))
        else:
            family = shapes.machine_part if rng.random() < 0.8 else shapes.plain_part
            designs.append(design_of(family(rng, size_px)))
    scenes = []
    for _ in range(SCENES):
        design, taught = designs[rng.integers(len(designs))], rng.random() >= UNTAUGHT_SHARE
        shape = design.part.shape
        if not taught:
            similar = rng.random() < 0.1 and not options.inspected
            design = design_of(shapes.look_alike(shape, rng) if similar else shapes.machine_part(rng, size_px))
            shape = design.part.shape
        elif options.inspected and rng.random() < 0.6:
            zoom = size_px / DEFECT_SCALE_PX
            defective = shapes.without_slivers(shapes.with_defect(_zoomed(shape, 1 / zoom), rng))
            shape = _zoomed(defective, zoom)
        look = FINISHES_AND_BACKGROUNDS[rng.integers(len(FINISHES_AND_BACKGROUNDS))]
        side = int(2.4 * design.radius) + 40
        in_mm = _zoomed(shapely.make_valid(shape), 1 / px_per_mm)
        photo = photograph_sheet_metal(in_mm, px_per_mm, look, rng, (side, side))
        origin, right = (complex(*photo.place(x, 0)) for x in (0, 1))
        pose = Pose(origin.real, origin.imag, -float(np.angle(right - origin, deg=True)))
        pose = replace(pose, scale=abs(right - origin) / px_per_mm)
        scenes.append(LabelledScene(photo.image, [Instance(design, pose, taught, slack_px=SLACK_MM * px_per_mm)]))
    return Application(designs, [teach_picture(design.part) for design in designs], options, scenes)


def _zoomed(shape: BaseGeometry, factor: float) -> BaseGeometry:
    return affinity.scale(shape, factor, factor, origin=(0, 0))
