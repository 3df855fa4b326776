"""A found part in its frame: its body, its side walls and the ground around it. Points are x + iy, in the plane."""

from __future__ import annotations

from functools import cached_property

import numpy as np

from lineament.extract.image_sampler import ImageSampler
from lineament.geometry.side_walls import SideWalls
from lineament.geometry.similarity import Similarity
from lineament.inspection.reference import SURROUND, Reference
from lineament.records import Detection
from lineament.runtime.arrays import ComplexArray, Flags, Floats, finite_median

RIM_POINTS = 200
SIDE_PX = 2.0  # from an edge to where its two sides are read
BACKGROUND_PX = 6.0  # from an edge to where the ground is read
MIN_STEP_GREY = 10.0  # across an edge that shows; noise and grain make less
MIN_POINTS = 3  # that make an overlap or an obstacle
SHOWN_SHARE, BURIED_SHARE = 0.7, 0.4  # of an outline within another part: above, it lies on that; below, under it
OBSTACLE_SHARE = 0.4  # of the part's contrast: ground that differs more holds something. A shadow differs less.


class PlacedPart:
    """A found part in its frame."""

    def __init__(self, view: ImageSampler, part: Detection, reference: Reference, walls: SideWalls) -> None:
        self.image, self.part, self.reference, self.pose = view, part, reference, Similarity.of(part.pose)
        self.walls = walls
        self.centre = reference.centre_at(part.pose)
        self.radius = reference.radius * part.scale
        self.extent = self.radius + walls.max_width(self.centre, self.radius)  # with its walls

    @cached_property
    def outline(self) -> tuple[ComplexArray, ComplexArray]:
        """Points of its outline, and their outward normals."""
        outline = self.reference.outline
        stride = 1 + len(outline.positions) // RIM_POINTS
        return self.pose.map_points(outline.positions[::stride]), self.pose.map_directions(outline.normals[::stride])

    def body(self, positions: ComplexArray) -> Floats:
        return self.reference.body(self.pose.unmap_points(positions))

    def shown_on(self, other: PlacedPart) -> float | None:
        """The share that shows of its outline within another part; None when none lies within."""
        positions, normals = self.outline
        sides = positions + normals * np.array([[-SIDE_PX], [SIDE_PX]])
        within = (other.body(sides) > SURROUND).all(axis=0)
        if np.count_nonzero(within) < MIN_POINTS:
            return None
        inner, outer = self.image.intensities(sides[:, within])
        return float(np.mean(np.abs(outer - inner) > MIN_STEP_GREY))

    def lies_under(self, other: PlacedPart) -> bool:
        """Also when the picture cannot tell, as with two silhouettes."""
        own, theirs = self.shown_on(other), other.shown_on(self)
        return (own is not None and own < SHOWN_SHARE) or (theirs is not None and theirs > BURIED_SHARE)

    def covers(self, positions: ComplexArray) -> Flags:
        """Where its top or its side walls are seen, or their blur."""
        return self.walls.covers(lambda top: self.body(top) >= SURROUND, positions)

    @cached_property
    def background(self) -> tuple[float, float]:
        """The usual grey around it, and how far from that the ground may stray."""
        positions, normals = self.outline
        around = positions + BACKGROUND_PX * normals
        background = finite_median(self.image.intensities(around[~self.covers(around)]))
        contrast = abs(finite_median(self.image.intensities(positions - SIDE_PX * normals)) - background)
        return background, max(OBSTACLE_SHARE * contrast, MIN_STEP_GREY)
