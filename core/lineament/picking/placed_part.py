"""A detected part in its frame: its mask, side walls and background. Points are x + iy, in the plane."""

from __future__ import annotations

from functools import cached_property

import numpy as np

from lineament.extract.image_sampler import ImageSampler
from lineament.geometry.side_walls import SideWalls
from lineament.geometry.similarity import Similarity
from lineament.inspection.reference import MARGIN_LEVEL, Reference
from lineament.records import Detection
from lineament.runtime.arrays import ComplexArray, Flags, Floats, finite_median

MAX_OUTLINE_POINTS = 200  # A longer outline is subsampled.
EDGE_SIDE_PX = 2.0  # The two sides of an edge are sampled this far from it.
BACKGROUND_DISTANCE_PX = 6.0  # The background is sampled this far outside the outline.
MIN_EDGE_GREYS = 10.0  # A visible edge has a larger intensity step. Noise and surface texture make less.
MIN_OVERLAP_POINTS = 3  # An overlap or an obstacle needs at least this many points.
MIN_UPPER_VISIBLE_SHARE = 0.7  # The upper of two parts shows at least this share of its outline within the other.
MAX_LOWER_VISIBLE_SHARE = 0.4  # The lower of two parts shows at most this share of its outline within the other.
OBSTACLE_CONTRAST_SHARE = 0.4  # An obstacle has over this share of the part's contrast. A shadow has less.


class PlacedPart:
    """A model's reference, placed at a detection's pose in a frame."""

    def __init__(self, image: ImageSampler, detection: Detection, reference: Reference, walls: SideWalls) -> None:
        self.image = image
        self.detection = detection
        self.reference = reference
        self.walls = walls
        self.pose = Similarity.of(detection.pose)
        self.centre = reference.centre_at(detection.pose)
        self.radius = reference.radius * detection.scale
        self.radius_with_walls = self.radius + walls.max_width(self.centre, self.radius)

    @cached_property
    def outline(self) -> tuple[ComplexArray, ComplexArray]:
        """Return points of the part's outline, and their outward normals."""
        outline = self.reference.outline
        stride = 1 + len(outline.positions) // MAX_OUTLINE_POINTS
        return self.pose.map_points(outline.positions[::stride]), self.pose.map_directions(outline.normals[::stride])

    def mask_levels(self, positions: ComplexArray) -> Floats:
        """Return the reference's mask at points of the plane."""
        return self.reference.mask_levels(self.pose.unmap_points(positions))

    def is_material(self, positions: ComplexArray) -> Flags:
        """Return whether each point of the plane lies on the part's material."""
        return self.reference.is_material(self.pose.unmap_points(positions))

    def visible_share_within(self, other: PlacedPart) -> float | None:
        """Return the share of the outline within another part that shows as an edge, or None without an overlap."""
        positions, normals = self.outline
        sides = positions + normals * np.array([[-EDGE_SIDE_PX], [EDGE_SIDE_PX]])
        within = (other.mask_levels(sides) > MARGIN_LEVEL).all(axis=0)
        if np.count_nonzero(within) < MIN_OVERLAP_POINTS:
            return None
        inner, outer = self.image.intensities(sides[:, within])
        return float(np.mean(np.abs(outer - inner) > MIN_EDGE_GREYS))

    def lies_under(self, other: PlacedPart) -> bool:
        """Return whether another part may lie on this one. Two overlapping silhouettes each lie under the other."""
        own_share = self.visible_share_within(other)
        other_share = other.visible_share_within(self)
        own_is_hidden = own_share is not None and own_share < MIN_UPPER_VISIBLE_SHARE
        other_is_visible = other_share is not None and other_share > MAX_LOWER_VISIBLE_SHARE
        return own_is_hidden or other_is_visible

    def occludes(self, positions: ComplexArray) -> Flags:
        """Return whether the part's top face, its side walls or their blur are seen at each position."""
        return self.walls.covers(lambda top: self.mask_levels(top) >= MARGIN_LEVEL, positions)

    @cached_property
    def background(self) -> tuple[float, float]:
        """Return the median intensity around the part, and how much empty background may differ from it."""
        positions, normals = self.outline
        around = positions + BACKGROUND_DISTANCE_PX * normals
        background = finite_median(self.image.intensities(around[~self.occludes(around)]))
        contrast = abs(finite_median(self.image.intensities(positions - EDGE_SIDE_PX * normals)) - background)
        return background, max(OBSTACLE_CONTRAST_SHARE * contrast, MIN_EDGE_GREYS)
