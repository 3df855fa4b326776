"""The ground truth of a scene, and whether a hypothesis agrees with it."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from enum import IntEnum
from functools import cached_property

import numpy as np
import shapely
from scipy.spatial import KDTree
from shapely.geometry.base import BaseGeometry

from lineament.records import Pose, wrap_degrees
from lineament.runtime.arrays import Floats, Grey
from lineament_tools.simulation import Part, Placed
from lineament_tools.training.verifier.rendering import Image

OUTLINE_STEP_PX = 1.5  # Outlines are compared at points that lie this far apart.
TOLERANCE_PX = (1.2, 2.5)  # A right outline lies this near the true one: the first for tiny parts, the second for most.
TOLERANCE_RADII = 0.06  # Between those, the tolerance is this share of the radius.
TEXTURED_TOLERANCE_RADII = 0.04  # A textured part, whose pattern varies, has this tolerance if that is more.
WRONG_POSE_TOLERANCES = 1.8  # The right model is wrong only when it is this many tolerances out of place.
SAME_PLACE_RADII = 0.4  # A hypothesis can be right only if its centre and radius are this near to an object's.
# A burr or a speck looks like a slighter difference, so such a look-alike must not make the scorer doubt good parts.
MIN_DIFFERENCE_TOLERANCES2 = (
    10.0  # A look-alike's outline strays beyond the tolerance by this area, in squared tolerances.
)
MAX_STRAY_TOLERANCES = 3.0  # No point counts as farther away than this many tolerances.
MAX_HIDDEN_DIFFERENCE = 0.25  # A look-alike differs along no more than this share of its outline.


class Label(IntEnum):
    WRONG = 0
    RIGHT = 1
    UNDECIDABLE = -1  # The picture cannot tell, so the fit leaves the hypothesis out.


@dataclass(frozen=True, eq=False)
class Design:
    """A kind of part, which may or may not be taught."""

    part: Part
    surface: Image | None = None  # A textured part has this pattern.

    @cached_property
    def radius(self) -> float:
        return self.part.radius

    def outline_at(self, pose: Pose) -> Floats:
        """Return closely spaced points of the outline at a pose, as rows of x and y."""
        matrix = np.array(pose.matrix)
        return np.asarray(self._outline @ matrix[:, :2].T + matrix[:, 2])

    @cached_property
    def _outline(self) -> Floats:
        return shapely.get_coordinates(shapely.segmentize(self.part.shape, OUTLINE_STEP_PX))


@dataclass(frozen=True, eq=False)
class Instance:
    """One object in a scene, without its wear and defects."""

    design: Design
    pose: Pose
    taught: bool
    occluders: Sequence[BaseGeometry] = ()  # These lie on it, or under it with nearly its own intensity.
    slack_px: float = 0.0  # Side walls or perspective add this to the tolerance.

    @cached_property
    def shape(self) -> BaseGeometry:
        return Placed(self.design.part, self.pose).shape


@dataclass(frozen=True, eq=False)
class LabelledScene:
    image: Grey
    instances: Sequence[Instance]

    def label(self, design: Design, pose: Pose, symmetry: int) -> Label:
        """Return whether a design at a pose is one of the scene's objects, as far as the picture shows."""
        radius = design.radius * pose.scale
        x, y, radii = self._circles
        near = np.maximum(np.hypot(x - pose.x, y - pose.y), abs(radii - radius)) < SAME_PLACE_RADII * radius
        labels = {self._compare(self.instances[k], design, pose, symmetry) for k in np.flatnonzero(near).tolist()}
        return next((label for label in (Label.RIGHT, Label.UNDECIDABLE) if label in labels), Label.WRONG)

    @cached_property
    def _circles(self) -> Floats:
        circles = [(each.pose.x, each.pose.y, each.design.radius * each.pose.scale) for each in self.instances]
        return np.array(circles).reshape(-1, 3).T

    def _compare(self, instance: Instance, design: Design, pose: Pose, symmetry: int) -> Label:
        """Return whether a design at a pose is this object."""
        radius, true = design.radius * pose.scale, instance.pose
        tolerance = float(np.clip(TOLERANCE_RADII * radius, *TOLERANCE_PX)) + instance.slack_px
        if design.surface is not None:
            tolerance = max(tolerance, TEXTURED_TOLERANCE_RADII * radius)
        if design is instance.design and pose.flipped == true.flipped:
            turn = np.radians(wrap_degrees((pose.angle - true.angle) * symmetry)) / max(symmetry, 1)
            error = np.hypot(pose.x - true.x, pose.y - true.y) + radius * np.hypot(turn, true.scale / pose.scale - 1)
            if error < WRONG_POSE_TOLERANCES * tolerance:
                return Label.RIGHT if error < tolerance and instance.taught else Label.UNDECIDABLE
        if design.surface is not None or instance.design.surface is not None:
            return Label.WRONG
        own, other = design.outline_at(pose), instance.design.outline_at(true)
        far_px = MAX_STRAY_TOLERANCES * tolerance
        excess = np.concatenate([_distances(own, other, far_px), _distances(other, own, far_px)]) - tolerance
        strays, excess = np.vstack([own, other])[excess > 0], excess[excess > 0]
        if not len(strays):
            return Label.RIGHT if instance.taught else Label.UNDECIDABLE
        if len(strays) > MAX_HIDDEN_DIFFERENCE * (len(own) + len(other)):
            return Label.WRONG
        hidden = ((strays < tolerance) | (strays > np.array(self.image.shape[::-1]) - tolerance)).any(axis=1)
        points = shapely.points(strays)
        for occluder in instance.occluders:
            shapely.prepare(occluder)
            hidden |= shapely.dwithin(occluder, points, tolerance)
        if excess[~hidden].sum() * OUTLINE_STEP_PX > MIN_DIFFERENCE_TOLERANCES2 * tolerance**2:
            return Label.WRONG
        return Label.RIGHT if instance.taught and hidden.all() else Label.UNDECIDABLE


def _distances(points: Floats, others: Floats, limit: float) -> Floats:
    """Return the distance from each point to the nearest of the others, up to a limit."""
    tree = KDTree(others, balanced_tree=False, compact_nodes=False)
    return np.asarray(np.minimum(tree.query(points, distance_upper_bound=limit)[0], limit))
