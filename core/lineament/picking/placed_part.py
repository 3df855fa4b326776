"""A found part in its frame: its body, its side walls and the ground around it. Points are x + iy, in the plane."""

from __future__ import annotations

from functools import cached_property

import numpy as np

from lineament.extract.image_sampler import View
from lineament.geometry.similarity import Placing
from lineament.inspection.reference import SURROUND, Reference
from lineament.records import Detection
from lineament.runtime.arrays import Flags, Floats, Places, median

RIM_POINTS = 200
SIDE_PX = 2.0  # from an edge to where its two sides are read
GROUND_PX = 6.0  # from an edge to where the ground is read
LEAST_STEP_GREY = 10.0  # across an edge that shows; noise and grain make less
LEAST_POINTS = 3  # that make an overlap or an obstacle
SHOWN_SHARE, BURIED_SHARE = 0.7, 0.4  # of an outline within another part: above, it lies on that; below, under it
OBSTACLE_SHARE = 0.4  # of the part's contrast: ground that differs more holds something. A shadow differs less.


class Lying:
    """A found part in its frame. `foot` is straight below the camera, and the part's top is magnified about it."""

    def __init__(self, view: View, part: Detection, reference: Reference, foot: complex, magnification: float) -> None:
        self.view, self.part, self.reference, self.placing = view, part, reference, Placing.of(part.pose)
        self.foot, self.magnification = foot, magnification
        self.centre = reference.centre_at(part.pose)
        self.radius = reference.radius * part.scale
        self.extent = self.radius + (abs(self.centre - foot) + self.radius) * (magnification - 1)  # with its walls

    @cached_property
    def rim(self) -> tuple[Places, Places]:
        """Points of its outline, and their outward normals."""
        outline = self.reference.outline
        stride = 1 + len(outline.places) // RIM_POINTS
        return self.placing.placed(outline.places[::stride]), self.placing.turned(outline.normals[::stride])

    def body(self, places: Places) -> Floats:
        return self.reference.body(self.placing.taken_back(places))

    def zoomed(self, places: Places, factor: float) -> Places:
        return places if factor == 1 else self.foot + (places - self.foot) * factor

    def shown_on(self, other: Lying) -> float | None:
        """The share that shows of its outline within another part; None when none lies within."""
        places, normals = self.rim
        sides = places + normals * np.array([[-SIDE_PX], [SIDE_PX]])
        within = (other.body(sides) > SURROUND).all(axis=0)
        if np.count_nonzero(within) < LEAST_POINTS:
            return None
        inner, outer = self.view.tones(sides[:, within])
        return float(np.mean(np.abs(outer - inner) > LEAST_STEP_GREY))

    def lies_under(self, other: Lying) -> bool:
        """Also when the picture cannot tell, as with two silhouettes."""
        own, theirs = self.shown_on(other), other.shown_on(self)
        return (own is not None and own < SHOWN_SHARE) or (theirs is not None and theirs > BURIED_SHARE)

    def covers(self, places: Places) -> Flags:
        """Where its top or its side walls are seen, or their blur."""
        if self.magnification == 1:
            return self.body(places) >= SURROUND
        zooms = np.array([[1.0], [(1 + self.magnification) / 2], [self.magnification]])
        return np.asarray((self.body(self.foot + (places - self.foot) * zooms) >= SURROUND).any(axis=0))

    @cached_property
    def ground(self) -> tuple[float, float]:
        """The usual grey around it, and how far from that the ground may stray."""
        places, normals = self.rim
        around = places + GROUND_PX * normals
        ground = median(self.view.tones(around[~self.covers(around)]))
        contrast = abs(median(self.view.tones(places - SIDE_PX * normals)) - ground)
        return ground, max(OBSTACLE_SHARE * contrast, LEAST_STEP_GREY)
