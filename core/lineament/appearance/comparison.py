"""Comparing models with a frame at given poses, by the comparator network. Points are x + iy, in the plane."""

from __future__ import annotations

import cmath
import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from lineament.appearance import architectures
from lineament.appearance.architectures import CORRECTION_UNIT, CROP_SIDE_PX, crop_half_sides, object_half_sides
from lineament.appearance.backend import network_input, trained
from lineament.appearance.objects import FoundObject
from lineament.extract.crop_source import CropSource
from lineament.model.appearance import Appearance
from lineament.runtime.arrays import ComplexArray, Flags, Floats, Grey
from lineament.runtime.parallel import CORES, parallel_map, split_range

MIN_SKEW = 0.025  # Every model allows this skew, which is half the logarithm of a change of the aspect ratio.
SKEW_PER_SCALE_RANGE = 0.2  # It allows this much more for each unit of the logarithm of its range of scales,
MAX_SKEW = 0.17  # up to this.
CROPS_PER_TASK = 2  # Fewer crops than twice this are compared on one core.
MAX_CROPS_AT_ONCE = 16  # A larger batch would not stay in the processor's cache.


class CropPose(NamedTuple):
    """Where a model's centroid lies and how the model is turned. A flipped model has its x negated first."""

    centroid: complex
    rotation: complex
    flipped: bool = False
    inverted: bool = False  # Light and dark are swapped against the taught picture.
    skew: complex = 0j  # Perspective stretches the part along its axis by the real part, and shears it by the other.

    @classmethod
    def of(cls, hypothesis: np.void, appearance: Appearance) -> CropPose:
        """Return the pose that a hypothesis gives to one example of its model."""
        position, rotation, flipped = (hypothesis[name].item() for name in ("position", "rotation", "flipped"))
        pose = cls(position, rotation, flipped, bool(hypothesis["sign"] < 0))
        return pose._replace(centroid=position + pose.turned(appearance.centroid))

    def limited(self, max_skew: float) -> CropPose:
        """Return the pose with no more than some skew."""
        return self._replace(skew=cmath.rect(min(abs(self.skew), max_skew), cmath.phase(self.skew)))

    def turned(self, vector: complex) -> complex:
        """Return a vector of the taught picture as it lies in the plane."""
        return self.rotation * (-vector.conjugate() if self.flipped else vector)

    def steps(self, appearance: Appearance) -> tuple[complex, complex]:
        """Return the vectors from the centroid to the middles of the crop's right and lower sides."""
        # The skew is shared between the axes so that the rotation stays the least-squares fit to the part's area.
        right = appearance.axis * appearance.along * cmath.exp(self.skew * (1 - appearance.elongation))
        down = 1j * appearance.axis * appearance.across * cmath.exp(-self.skew * (1 + appearance.elongation))
        return self.turned(right), self.turned(down)


class Comparison(NamedTuple):
    """What the comparator says of one model at one pose."""

    logit: float  # These are the log-odds that the frame shows this part at about this pose.
    corrected: CropPose
    visible: float  # This share of the part is not occluded.


def encoded_model(appearance: Appearance, in_colour: bool) -> Floats:
    """Return the feature maps that `compare_at` needs of a model."""
    network, crop = trained("comparator"), appearance.crop_in(in_colour)
    masks = appearance.mask[None, :, :, None] * np.float32(1 / 255)
    maps: Floats = architectures.encode_model(network, architectures.encode(network, network_input([crop])), masks)
    return np.asarray(maps[0])


def cut_at(source: CropSource, appearance: Appearance, pose: CropPose) -> Grey:
    """Return the crop of a picture that a model at a pose would cover."""
    crop = source.cut(pose.centroid, *pose.steps(appearance), CROP_SIDE_PX)
    return ~crop if pose.inverted else crop


def taught_box_map(appearance: Appearance) -> Floats:
    """Return the map for `cv2.remap` that repeats the taught box's border outwards, as the model's own crop does."""
    corner, right, down = appearance.box_corner, appearance.box_right, appearance.box_down
    offsets = np.arange(CROP_SIDE_PX) + 1j * np.arange(CROP_SIDE_PX)[:, None] - corner
    x, y = (((offsets / other).imag / (step / other).imag).clip(0, 1) for step, other in ((right, down), (down, right)))
    return np.asarray((corner + x * right + y * down).astype(np.complex64)[..., None].view(np.float32))


def covers(appearance: Appearance, pose: CropPose, points: ComplexArray) -> Flags:
    """Return which points lie within the outer outline of a model at a pose."""
    right, down = pose.steps(appearance)
    offsets = points - pose.centroid
    column, row = (
        np.floor(((offsets / other).imag / (step / other).imag + 1) * CROP_SIDE_PX / 2)
        .astype(int)
        .clip(0, CROP_SIDE_PX - 1)
        for step, other in ((right, down), (down, right))
    )
    return np.asarray(appearance.mask[row, column] > 127)


def part_points(appearance: Appearance, pose: CropPose, step_px: int) -> ComplexArray:
    """Return a grid of points within the outer outline of a model at a pose."""
    first = step_px // 2
    indices = np.nonzero(appearance.mask[first::step_px, first::step_px] > 127)
    rows, columns = ((step_px * each + first + 0.5) * 2 / CROP_SIDE_PX - 1 for each in indices)
    right, down = pose.steps(appearance)
    return np.asarray(pose.centroid + right * columns + down * rows)


def compare_at(cases: Sequence[tuple[CropSource, Appearance, Floats, CropPose]]) -> list[Comparison]:
    """Compare each picture with a model, given with its encoding, at a pose."""
    network = trained("comparator")

    def answers_for(rows: tuple[int, int]) -> list[list[float]]:
        some = cases[slice(*rows)]
        crops = network_input([cut_at(source, appearance, pose) for source, appearance, _, pose in some])
        models = np.array([encoded for _, _, encoded, _ in some])
        answers: list[list[float]] = architectures.compare(
            network, models, architectures.encode(network, crops)
        ).tolist()
        return answers

    tasks = max(min(len(cases) // CROPS_PER_TASK, CORES), -(-len(cases) // MAX_CROPS_AT_ONCE))
    answers = (
        row for rows in parallel_map(answers_for, split_range(len(cases), tasks) if cases else []) for row in rows
    )
    return [_comparison(appearance, pose, row) for (_, appearance, _, pose), row in zip(cases, answers, strict=True)]


def _comparison(appearance: Appearance, pose: CropPose, answer: list[float]) -> Comparison:
    """Turn one row of the network's answers into a record."""
    logit, x, y, *axes, visible, _, _ = answer
    lengthwise, crosswise = complex(*axes[:2]) * CORRECTION_UNIT, complex(*axes[2:]) * CORRECTION_UNIT
    skew = (lengthwise - crosswise) / 2
    change = cmath.exp(lengthwise - skew * (1 - appearance.elongation))
    right, down = pose.steps(appearance)
    corrected = pose._replace(
        centroid=pose.centroid + (x * right + y * down) * CORRECTION_UNIT,
        rotation=pose.rotation * (change.conjugate() if pose.flipped else change),
        skew=pose.skew + skew,
    )
    return Comparison(logit, corrected, min(max(visible, 0.0), 1.0))


def cut_object(source: CropSource, found: FoundObject) -> Grey:
    """Return the crop of an object from which its embedding is computed."""
    along, across = crop_half_sides(*object_half_sides(found.radius, min(abs(found.elongation), 0.995)))
    return source.cut(found.centroid, found.axis * along, 1j * found.axis * across, CROP_SIDE_PX)


def embeddings_of(crops: list[Grey]) -> Floats:
    """Return a unit vector for each crop of an object."""
    network = trained("comparator")
    batches = (crops[first : first + MAX_CROPS_AT_ONCE] for first in range(0, len(crops), MAX_CROPS_AT_ONCE))
    return np.concatenate(
        [architectures.embed(network, architectures.encode(network, network_input(each))) for each in batches]
    )


def max_skew(min_scale: float, max_scale: float) -> float:
    """Return the skew that a model allows. Where a part's distance varies, so does the angle at which it is seen."""
    return min(MIN_SKEW + SKEW_PER_SCALE_RANGE * math.log(max_scale / min_scale), MAX_SKEW)
