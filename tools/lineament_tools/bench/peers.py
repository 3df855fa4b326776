"""What one would build from OpenCV alone: matchers of taught pictures, at any angle and one size."""

from __future__ import annotations

import cmath
import math
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, NamedTuple

import cv2
import numpy as np

from lineament.extract.border import border_pixels
from lineament.library.sources import Sample
from lineament.records import Pose, wrap_degrees
from lineament.runtime.arrays import Grey
from lineament_tools.bench.workload import Sighting

Find = Callable[[Grey], list[Sighting]]
Samples = Mapping[str, Sample]

APART_SHARE = 0.5  # of a taught picture's shorter side: nearer matches are the same part
CANNY_GRADIENTS, MARGIN_PX = (30, 60), 8
MIN_AREA_PX, AREA_SLACK, MAX_SHAPE_DISTANCE = 100, 0.1, 0.2
ORB_FEATURES, ORB_RATIO, ORB_MIN_INLIERS, ORB_BORDER_PX = 5000, 0.85, 8, 32
ORB_LEVELS = 3
TEMPLATE_STEP_DEG, TEMPLATE_SHRINK, MIN_CORRELATION = 6, 4, 0.85
LINEMOD_STEP_DEG, LINEMOD_SPREADS_PX, LINEMOD_MIN_PERCENT = 3, (4, 8), 90
LINEMOD_GRADIENTS = (10, 63, 55)  # the weak threshold, the features of a template, and the strong threshold


def available() -> dict[str, Callable[[Samples], Find]]:
    """LINEMOD is only in OpenCV's contrib wheel."""
    peers = {"matchShapes": by_shapes, "ORB": by_keypoints, "matchTemplate": by_correlation}
    return {**peers, **({"LINEMOD": by_linemod} if hasattr(cv2, "linemod") else {})}


def _sighting(name: str, place: complex, angle: float) -> Sighting:
    return Sighting(name, Pose(float(place.real), float(place.imag), wrap_degrees(angle)))


class _Blob(NamedTuple):
    contour: Any
    area: float
    centre: complex
    heading: complex  # along its principal axis, towards its skew


def _blobs(image: Grey) -> Iterator[_Blob]:
    _, marks = cv2.threshold(image, 0, 255, cv2.THRESH_OTSU)
    if np.median(border_pixels(marks)):  # the border is ground
        marks = cv2.bitwise_not(marks)
    for contour in cv2.findContours(marks, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)[0]:
        if (m := cv2.moments(contour))["m00"] >= MIN_AREA_PX:
            axis = cmath.rect(1, math.atan2(2 * m["mu11"], m["mu20"] - m["mu02"]) / 2)
            skew = complex(m["mu30"] + m["mu12"], m["mu21"] + m["mu03"])
            centre = complex(m["m10"], m["m01"]) / m["m00"]
            yield _Blob(contour, m["m00"], centre, axis if (skew / axis).real > 0 else -axis)


def by_shapes(samples: Samples) -> Find:
    """Otsu's threshold, outer contours, then area and Hu's moments."""
    models = {name: max(blobs, key=lambda b: b.area) for name, s in samples.items() if (blobs := [*_blobs(s.picture)])}

    def find(image: Grey) -> list[Sighting]:
        found = []
        for blob in _blobs(image):
            distances = (
                (cv2.matchShapes(blob.contour, model.contour, cv2.CONTOURS_MATCH_I1, 0), name)
                for name, model in models.items()
                if abs(blob.area / model.area - 1) < AREA_SLACK
            )
            distance, name = min(distances, default=(math.inf, ""))
            if distance < MAX_SHAPE_DISTANCE:
                turn, arm = blob.heading / models[name].heading, complex(*samples[name].origin) - models[name].centre
                found.append(_sighting(name, blob.centre + turn * arm, -math.degrees(cmath.phase(turn))))
        return found

    return find


def by_keypoints(samples: Samples) -> Find:
    """ORB keypoints, the ratio test and RANSAC, which finds one instance of a model at most."""
    orb, matcher = cv2.ORB.create(ORB_FEATURES, nlevels=ORB_LEVELS), cv2.BFMatcher(cv2.NORM_HAMMING)
    models = {
        name: orb.detectAndCompute(np.pad(sample.picture, ORB_BORDER_PX, "edge"), None)
        for name, sample in samples.items()
    }

    def find(image: Grey) -> list[Sighting]:
        found = []
        points, codes = orb.detectAndCompute(image, None)
        for name, (own_points, own_codes) in models.items() if len(points) > 1 else ():
            pairs = matcher.knnMatch(own_codes, codes, 2) if own_points else ()
            good = [best for best, second in pairs if best.distance < ORB_RATIO * second.distance]
            if len(good) >= ORB_MIN_INLIERS:
                taught = np.array([own_points[m.queryIdx].pt for m in good]) - ORB_BORDER_PX - samples[name].origin
                matrix, inliers = cv2.estimateAffinePartial2D(taught, np.array([points[m.trainIdx].pt for m in good]))
                if np.count_nonzero(inliers) >= ORB_MIN_INLIERS:
                    angle = math.degrees(math.atan2(matrix[0, 1], matrix[0, 0]))
                    found.append(_sighting(name, complex(*matrix[:, 2]), angle))
        return found

    return find


class _View(NamedTuple):
    name: str
    angle: float
    origin: complex  # from the corner of the template
    centre: complex  # of the taught picture, likewise

    def cropped(self, left: int, top: int) -> _View:
        return self._replace(origin=self.origin - complex(left, top), centre=self.centre - complex(left, top))


def _turned(samples: Samples, step_deg: int) -> Iterator[tuple[_View, Grey]]:
    """Each picture at each angle, cut down to its edges and a margin."""
    for name, sample in samples.items():
        height, width = sample.picture.shape
        corners = np.array([[0, width - 1] * 2, [0, 0, height - 1, height - 1], [1] * 4])
        for angle in range(0, 360, step_deg):
            matrix = np.asarray(cv2.getRotationMatrix2D((0, 0), angle, 1), float)
            matrix[:, 2] -= (matrix @ corners).min(axis=1)
            size = np.ceil((matrix @ corners).max(axis=1) + 1).astype(int).tolist()
            picture = cv2.warpAffine(sample.picture, matrix, size, borderMode=cv2.BORDER_REPLICATE)
            view = _View(name, angle, complex(*matrix @ (*sample.origin, 1)), complex(*matrix @ corners.mean(axis=1)))
            x, y, across, down = cv2.boundingRect(cv2.Canny(picture, *CANNY_GRADIENTS))
            left, top = max(x - MARGIN_PX, 0), max(y - MARGIN_PX, 0)
            window = picture[top : y + down + MARGIN_PX, left : x + across + MARGIN_PX]
            yield view.cropped(left, top), np.array(window, np.uint8)


def _apart(matches: Iterable[tuple[_View, complex]], samples: Samples) -> list[Sighting]:
    """Of views at corners, best first, those that no better one is near."""
    kept: list[tuple[_View, complex]] = []
    for view, corner in matches:
        reach = APART_SHARE * min(samples[view.name].picture.shape)
        if all(abs(corner + view.centre - at - other.centre) > reach for other, at in kept):
            kept.append((view, corner))
    return [_sighting(view.name, corner + view.origin, view.angle) for view, corner in kept]


def by_correlation(samples: Samples) -> Find:
    """Normalised correlation of shrunken pictures, with a template for each angle."""

    def shrunk(image: Grey) -> Any:
        whole = np.pad(image, [(0, -side % TEMPLATE_SHRINK) for side in image.shape], "edge")
        return cv2.resize(whole, None, fx=1 / TEMPLATE_SHRINK, fy=1 / TEMPLATE_SHRINK, interpolation=cv2.INTER_AREA)

    templates = [(view, shrunk(picture)) for view, picture in _turned(samples, TEMPLATE_STEP_DEG)]

    def find(image: Grey) -> list[Sighting]:
        small, matches = shrunk(image), []
        for view, template in templates:
            if np.less_equal(template.shape, small.shape).all() and np.ptp(template):
                scores = cv2.matchTemplate(small, template, cv2.TM_CCOEFF_NORMED)
                for y, x in np.argwhere(scores > MIN_CORRELATION):
                    matches.append((scores[y, x], view, complex(x, y) * TEMPLATE_SHRINK))
        return _apart((match[1:] for match in sorted(matches, key=lambda match: -match[0])), samples)

    return find


def by_linemod(samples: Samples) -> Find:
    """Gradient templates (LINE-2D), one for each angle."""
    linemod = vars(cv2)["linemod"]
    detector, views = linemod.Detector([linemod.ColorGradient.create(*LINEMOD_GRADIENTS)], LINEMOD_SPREADS_PX), {}
    for view, picture in _turned(samples, LINEMOD_STEP_DEG):
        number, (left, top, *_) = detector.addTemplate([cv2.cvtColor(picture, cv2.COLOR_GRAY2BGR)], "parts", None)
        views[number] = view.cropped(left, top)
    grid = 4 * LINEMOD_SPREADS_PX[1]  # it refuses a frame that is no multiple of this

    def find(image: Grey) -> list[Sighting]:
        whole = np.pad(image, [(0, -side % grid) for side in image.shape], "edge")
        matches, _ = detector.match([cv2.cvtColor(whole, cv2.COLOR_GRAY2BGR)], LINEMOD_MIN_PERCENT)
        return _apart(((views[match.template_id], complex(match.x, match.y)) for match in matches), samples)

    return find
