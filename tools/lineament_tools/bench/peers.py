"""Baseline matchers built from OpenCV alone. Each finds taught pictures at any angle and at one scale."""

from __future__ import annotations

import cmath
import math
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, NamedTuple

import cv2
import numpy as np

from lineament.extract.border import border_pixels
from lineament.library.sources import PartPicture
from lineament.records import Pose, wrap_degrees
from lineament.runtime.arrays import Grey
from lineament_tools.bench.workload import ModelPose

Find = Callable[[Grey], list[ModelPose]]
Samples = Mapping[str, PartPicture]

SUPPRESSION_SHARE = 0.5  # Matches closer than this share of a taught picture's shorter side are the same part.
CANNY_THRESHOLDS = (30, 60)  # These thresholds find the edges to which a template is cropped.
MARGIN_PX = 8  # A template keeps this margin around its edges.

MIN_AREA_PX = 100  # Smaller blobs are ignored.
MAX_AREA_ERROR = 0.1  # A blob's area differs from its model's by less than this share.
MAX_SHAPE_DISTANCE = 0.2  # A blob's Hu moments differ from its model's by less than this.

ORB_FEATURES = 5000  # ORB keeps at most this many keypoints in a picture.
ORB_LEVELS = 3  # ORB's pyramid has this many levels.
ORB_RATIO = 0.85  # This is the threshold of Lowe's ratio test.
ORB_MIN_INLIERS = 8  # A pose needs this many RANSAC inliers.
ORB_BORDER_PX = 32  # A taught picture is padded by this much, because ORB finds no keypoints near the border.

TEMPLATE_STEP_DEG = 6  # Correlation templates are this far apart in angle.
TEMPLATE_SHRINK = 4  # Templates and frames are downsampled by this factor.
MIN_CORRELATION = 0.85  # A match has a normalised correlation above this.

LINEMOD_STEP_DEG = 3  # LINEMOD's templates are this far apart in angle.
LINEMOD_SPREADS_PX = (4, 8)  # Gradient orientations are spread this far on each pyramid level.
LINEMOD_MIN_PERCENT = 90  # A match has at least this similarity.
LINEMOD_WEAK_GRADIENT = 10  # Weaker gradients in a frame are ignored.
LINEMOD_STRONG_GRADIENT = 55  # A template's features have stronger gradients than this.
LINEMOD_FEATURES = 63  # A template has this many features.


def available() -> dict[str, Callable[[Samples], Find]]:
    """Return the function that builds each matcher, by name. LINEMOD is only in OpenCV's contrib wheel."""
    peers = {"matchShapes": shape_matcher, "ORB": keypoint_matcher, "matchTemplate": correlation_matcher}
    return {**peers, **({"LINEMOD": linemod_matcher} if hasattr(cv2, "linemod") else {})}


def _detection(name: str, position: complex, angle: float) -> ModelPose:
    return ModelPose(name, Pose(float(position.real), float(position.imag), wrap_degrees(angle)))


class _Blob(NamedTuple):
    contour: Any
    area: float
    centre: complex
    direction: complex  # This unit vector lies along the principal axis, and points towards the blob's skew.


def _blobs(image: Grey) -> Iterator[_Blob]:
    """Threshold the image by Otsu's method, and yield each outer contour with its moments."""
    _, mask = cv2.threshold(image, 0, 255, cv2.THRESH_OTSU)
    if np.median(border_pixels(mask)):  # The image's border is taken to be background.
        mask = cv2.bitwise_not(mask)
    for contour in cv2.findContours(mask, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)[0]:
        if (m := cv2.moments(contour))["m00"] >= MIN_AREA_PX:
            axis = cmath.rect(1, math.atan2(2 * m["mu11"], m["mu20"] - m["mu02"]) / 2)
            skew = complex(m["mu30"] + m["mu12"], m["mu21"] + m["mu03"])
            centre = complex(m["m10"], m["m01"]) / m["m00"]
            yield _Blob(contour, m["m00"], centre, axis if (skew / axis).real > 0 else -axis)


def shape_matcher(samples: Samples) -> Find:
    """Return a matcher that compares the area and Hu moments of thresholded blobs."""
    models = {name: max(blobs, key=lambda b: b.area) for name, s in samples.items() if (blobs := [*_blobs(s.picture)])}

    def find(image: Grey) -> list[ModelPose]:
        found = []
        for blob in _blobs(image):
            distances = (
                (cv2.matchShapes(blob.contour, model.contour, cv2.CONTOURS_MATCH_I1, 0), name)
                for name, model in models.items()
                if abs(blob.area / model.area - 1) < MAX_AREA_ERROR
            )
            distance, name = min(distances, default=(math.inf, ""))
            if distance < MAX_SHAPE_DISTANCE:
                rotation = blob.direction / models[name].direction
                offset = complex(*samples[name].origin) - models[name].centre
                found.append(_detection(name, blob.centre + rotation * offset, -math.degrees(cmath.phase(rotation))))
        return found

    return find


def keypoint_matcher(samples: Samples) -> Find:
    """Return a matcher that uses ORB, the ratio test and RANSAC. It finds at most one instance of each model."""
    orb = cv2.ORB.create(ORB_FEATURES, nlevels=ORB_LEVELS)
    matcher = cv2.BFMatcher(cv2.NORM_HAMMING)
    models = {
        name: orb.detectAndCompute(np.pad(sample.picture, ORB_BORDER_PX, "edge"), None)
        for name, sample in samples.items()
    }

    def find(image: Grey) -> list[ModelPose]:
        found = []
        points, descriptors = orb.detectAndCompute(image, None)
        if len(points) < 2:  # The ratio test needs two neighbours.
            return []
        for name, (model_points, model_descriptors) in models.items():
            pairs = matcher.knnMatch(model_descriptors, descriptors, 2) if model_points else ()
            good = [best for best, second in pairs if best.distance < ORB_RATIO * second.distance]
            if len(good) >= ORB_MIN_INLIERS:
                taught = np.array([model_points[m.queryIdx].pt for m in good]) - ORB_BORDER_PX - samples[name].origin
                matrix, inliers = cv2.estimateAffinePartial2D(taught, np.array([points[m.trainIdx].pt for m in good]))
                if np.count_nonzero(inliers) >= ORB_MIN_INLIERS:
                    angle = math.degrees(math.atan2(matrix[0, 1], matrix[0, 0]))
                    found.append(_detection(name, complex(*matrix[:, 2]), angle))
        return found

    return find


class _TemplatePose(NamedTuple):
    """Where a model lies in one rotated template."""

    name: str
    angle: float
    origin: complex  # This is the model's origin, measured from the template's corner.
    centre: complex  # This is the taught picture's centre, measured from the template's corner.

    def cropped(self, left: int, top: int) -> _TemplatePose:
        """Return the pose in the template after it is cropped at `left` and `top`."""
        return self._replace(origin=self.origin - complex(left, top), centre=self.centre - complex(left, top))


def _rotated_templates(samples: Samples, step_deg: int) -> Iterator[tuple[_TemplatePose, Grey]]:
    """Yield each taught picture at each angle, cropped to its edges and a margin."""
    for name, sample in samples.items():
        height, width = sample.picture.shape
        corners = np.array([[0, width - 1] * 2, [0, 0, height - 1, height - 1], [1] * 4])
        for angle in range(0, 360, step_deg):
            matrix = np.asarray(cv2.getRotationMatrix2D((0, 0), angle, 1), float)
            matrix[:, 2] -= (matrix @ corners).min(axis=1)
            size = np.ceil((matrix @ corners).max(axis=1) + 1).astype(int).tolist()
            picture = cv2.warpAffine(sample.picture, matrix, size, borderMode=cv2.BORDER_REPLICATE)
            pose = _TemplatePose(
                name, angle, complex(*matrix @ (*sample.origin, 1)), complex(*matrix @ corners.mean(axis=1))
            )
            x, y, across, down = cv2.boundingRect(cv2.Canny(picture, *CANNY_THRESHOLDS))
            left, top = max(x - MARGIN_PX, 0), max(y - MARGIN_PX, 0)
            window = picture[top : y + down + MARGIN_PX, left : x + across + MARGIN_PX]
            yield pose.cropped(left, top), np.array(window, np.uint8)


def _suppress_non_maxima(matches: Iterable[tuple[_TemplatePose, complex]], samples: Samples) -> list[ModelPose]:
    """Return the matches that have no better one nearby. They are given best first, with their template corners."""
    kept: list[tuple[_TemplatePose, complex]] = []
    for pose, corner in matches:
        radius = SUPPRESSION_SHARE * min(samples[pose.name].picture.shape)
        if all(abs(corner + pose.centre - other_corner - other.centre) > radius for other, other_corner in kept):
            kept.append((pose, corner))
    return [_detection(pose.name, corner + pose.origin, pose.angle) for pose, corner in kept]


def correlation_matcher(samples: Samples) -> Find:
    """Return a matcher that uses normalised correlation of downsampled pictures, with a template for each angle."""

    def downsample(image: Grey) -> Any:
        padded = np.pad(image, [(0, -side % TEMPLATE_SHRINK) for side in image.shape], "edge")
        return cv2.resize(padded, None, fx=1 / TEMPLATE_SHRINK, fy=1 / TEMPLATE_SHRINK, interpolation=cv2.INTER_AREA)

    templates = [(pose, downsample(picture)) for pose, picture in _rotated_templates(samples, TEMPLATE_STEP_DEG)]

    def find(image: Grey) -> list[ModelPose]:
        small = downsample(image)
        matches = []
        for pose, template in templates:
            if np.less_equal(template.shape, small.shape).all() and np.ptp(template):
                scores = cv2.matchTemplate(small, template, cv2.TM_CCOEFF_NORMED)
                for y, x in np.argwhere(scores > MIN_CORRELATION):
                    matches.append((scores[y, x], pose, complex(x, y) * TEMPLATE_SHRINK))
        return _suppress_non_maxima((match[1:] for match in sorted(matches, key=lambda match: -match[0])), samples)

    return find


def linemod_matcher(samples: Samples) -> Find:
    """Return a matcher that uses gradient orientation templates (LINE-2D), one for each angle."""
    linemod = vars(cv2)["linemod"]
    gradients = linemod.ColorGradient.create(LINEMOD_WEAK_GRADIENT, LINEMOD_FEATURES, LINEMOD_STRONG_GRADIENT)
    detector = linemod.Detector([gradients], LINEMOD_SPREADS_PX)
    poses = {}
    for pose, picture in _rotated_templates(samples, LINEMOD_STEP_DEG):
        number, (left, top, *_) = detector.addTemplate([cv2.cvtColor(picture, cv2.COLOR_GRAY2BGR)], "parts", None)
        poses[number] = pose.cropped(left, top)
    grid = 4 * LINEMOD_SPREADS_PX[1]  # LINEMOD needs a frame whose sides are multiples of this.

    def find(image: Grey) -> list[ModelPose]:
        padded = np.pad(image, [(0, -side % grid) for side in image.shape], "edge")
        matches, _ = detector.match([cv2.cvtColor(padded, cv2.COLOR_GRAY2BGR)], LINEMOD_MIN_PERCENT)
        return _suppress_non_maxima(
            ((poses[match.template_id], complex(match.x, match.y)) for match in matches), samples
        )

    return find
