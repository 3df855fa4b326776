"""Helpers that teach simulated parts, and compare a search's result with a scene's ground truth."""

import math
from functools import cache

import cv2
import numpy as np
import shapely
from shapely import affinity

from lineament.calibration.camera import apply_homography
from lineament.geometry.plane import Plane
from lineament.learn.learn import learn
from lineament.options import MatchOptions
from lineament.recogniser import Recogniser
from lineament.records import Pose, wrap_degrees
from lineament_tools import simulation
from lineament_tools.simulation import Part, Placed


@cache
def model_of(part, **options):
    """Return the model learnt from a part's simulated picture."""
    return learn(part.name, simulation.teach_picture(part), options=MatchOptions(**options))


def taught(*parts, **options):
    """Return a recogniser of these parts."""
    return Recogniser(model_of(part, **options) for part in parts)


def at(part, x, y, angle=0.0, scale=1.0, flipped=False, **rest):
    """Return a part placed at a pose."""
    return Placed(part, Pose(x, y, angle, scale, flipped), **rest)


def circle(x, y, radius):
    return shapely.Point(x, y).buffer(radius, quad_segs=32)


def plate(holes):
    """Return one of three look-alikes: a plate with a cut corner, and up to two holes in its right half."""
    shape = shapely.Polygon([(-60, -35), (60, -35), (60, 35), (-35, 35), (-35, 10), (-60, 10)])
    for x, y in [(42, -15), (42, 17)][:holes]:
        shape -= circle(x, y, 7)
    return Part(f"plate-{holes}", shape)


def bored_plate(radius):
    """Return a large plate, whose look-alikes differ only in the radius of one bore."""
    shape = shapely.box(-200, -120, 200, 120) - shapely.box(140, -120, 200, -70) - circle(-90, 20, radius)
    return Part(f"bore-{2 * radius}", shape)


def gear(teeth, radius=60, missing=0):
    width = np.pi * radius / teeth / 2
    tooth = shapely.box(0, -width, radius + 9, width) - circle(0, 0, radius - 8)
    ring = [affinity.rotate(tooth, 360 * k / teeth, (0, 0)) for k in range(missing, teeth)]
    shape = shapely.union_all([circle(0, 0, radius), *ring]) - circle(0, 0, 15)
    return Part(f"gear-{teeth}-{missing}", shape, 1 if missing else teeth)


def texture(size, seed, grain_px=3.0):
    """Return a square picture of blotches, like print or a circuit board."""
    field = cv2.GaussianBlur(np.random.default_rng(seed).standard_normal((size, size)), (0, 0), grain_px)
    return np.rint(120 + 80 * np.tanh(2 * field / field.std())).astype(np.uint8)


def pasted(picture, pose, size, background=190, noise=2.0, blur_px=0.0):
    """Return a noisy frame that shows a picture with its centre at the pose."""
    matrix = np.array(pose.matrix)
    matrix[:, 2] -= matrix[:, :2] @ ((np.array(picture.shape[::-1]) - 1) / 2)
    frame = cv2.warpAffine(picture.astype(np.float32), matrix, size, flags=cv2.INTER_CUBIC, borderValue=background)
    if blur_px:
        frame = cv2.GaussianBlur(frame, (0, 0), blur_px)
    return np.rint(frame + np.random.default_rng(0).normal(0, noise, frame.shape)).clip(0, 255).astype(np.uint8)


def tilted_plane(size, matrix):
    """Return the plane of a camera with no distortion, where `matrix` maps the plane to the frame."""
    return Plane.of(
        size, (0, 0, 0, 0, 0, 0, 1, 1, 0, 0), matrix, lambda at: apply_homography(np.linalg.inv(matrix), at)
    )


def homography(matrix):
    """Return a function that maps points by the matrix."""
    return lambda points: cv2.perspectiveTransform(points[None].astype(float), matrix)[0]


def names(result):
    return sorted(found.model for found in result.detections)


def distance(found, pose):
    return math.hypot(found.x - pose.x, found.y - pose.y)


def nearest(result, pose):
    """Return the detection that is nearest to a pose."""
    return min(result.detections, key=lambda found: distance(found, pose))


def pose_errors(found, pose, symmetry=1):
    """Return a detection's position error in pixels, and its angle error in degrees."""
    return distance(found, pose), abs(wrap_degrees((found.angle - pose.angle) * symmetry)) / max(symmetry, 1)


def is_right(found, placed, px=0.3, degrees=0.5):
    """Return whether a detection has a placed part's model, side and pose, within the tolerances."""
    position_error, angle_error = pose_errors(found, placed.pose, placed.part.symmetry)
    return (
        (found.model, found.flipped) == (placed.part.name, placed.pose.flipped)
        and position_error < px
        and angle_error < degrees
    )


def assert_exactly(result, truth, px=0.3, degrees=0.5):
    """Assert that each placed part is reported once, where it lies, and that nothing else is reported."""
    assert names(result) == sorted(placed.part.name for placed in truth), (
        [(found.model, found.pose) for found in result.detections],
        [(placed.part.name, placed.pose) for placed in truth],
    )
    for placed in truth:
        assert any(is_right(found, placed, px, degrees) for found in result.detections), (
            placed.pose,
            nearest(result, placed.pose),
        )


def wrong_detections(result, truth, px=2.0, degrees=3.0, ambiguous=False):
    """Return the detections that match no placed part: those that are sure, or else those that are marked ambiguous."""
    chosen = [found for found in result.detections if found.ambiguous == ambiguous]
    return [found for found in chosen if not any(is_right(found, placed, px, degrees) for placed in truth)]


def missed_parts(result, truth, px=2.0, degrees=3.0):
    """Return the placed parts that no detection matches."""
    return [one for one in truth if not any(is_right(found, one, px, degrees) for found in result.detections)]
