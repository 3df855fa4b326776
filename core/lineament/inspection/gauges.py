"""Diameters, distances and angles, from circles and lines fitted to the measured edges."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from lineament.errors import LineamentError
from lineament.geometry.outline import Outline
from lineament.model.criteria import Gauge, GaugeFeature, px_per_unit
from lineament.records import GaugeReading, Point
from lineament.runtime.arrays import ComplexArray, Flags, Floats, Ints, Table, finite_median

MAX_FEATURE_DISTANCE_PX = 10.0  # A gauge's point may lie this far from the feature that it names.
MAX_FORM_ERROR_PX = 0.4  # A nominal edge may deviate this far from the line or circle that it is taken for.
MAX_ANGLE_ERROR_DEG = 8.0  # The normals of one straight edge, or of two parallel ones, may differ by this much.
MIN_LINE_POINTS = 8  # A straight edge has at least this many points, which lie a pixel apart.
MIN_VISIBLE_POINTS = 4  # A feature with fewer visible points is not measured.
MIN_VISIBLE_SHARE = 0.6  # A feature with a smaller share of its points visible is not measured.
OUTLIER_MEDIANS = 4.0  # A point is an outlier beyond this many median residuals, plus the margin.
OUTLIER_MARGIN_PX = 0.1  # This margin keeps the points of a nearly perfect fit from becoming outliers.


class _FittedShape(NamedTuple):
    """A line, a circle, or the centre of a hole that is not round."""

    centre: complex
    normal: complex = 0j  # Only a line has a normal. It points away from the material.
    radius: float = 0.0  # Only a circle has a radius.


class _BoundFeature(NamedTuple):
    """The points of the outline that make one feature of a gauge."""

    indices: Ints
    form: str  # This is "line", "circle", or "hole" for a hole that is not round.


class BoundGauge(NamedTuple):
    """A gauge whose features have been found on the outline."""

    gauge: Gauge
    features: tuple[_BoundFeature, ...]
    px_per_unit: float

    def read(self, outline: Outline, edges: Table, visible: Flags) -> GaugeReading:
        """Return the gauge's value from the edges measured along the outline. It fails if a feature is not visible."""
        gauge = self.gauge
        shapes = [_fit_feature(feature, outline, edges, visible) for feature in self.features]
        first, last = shapes[0], shapes[-1]
        if first is None or last is None:
            return GaugeReading(gauge.name, None, gauge.unit, False)
        if gauge.kind == "diameter":
            value = 2 * first.radius
        elif gauge.kind == "angle":
            value = 180 - abs(float(np.angle(first.normal / last.normal, deg=True)))
        else:
            offset = last.centre - first.centre
            across = [abs((offset * shape.normal.conjugate()).real) for shape in (first, last) if shape.normal]
            value = sum(across) / len(across) if across else abs(offset)
        value = float(value / self.px_per_unit)
        return GaugeReading(gauge.name, value, gauge.unit, gauge.low <= value <= gauge.high)

    def read_nominal(self, outline: Outline) -> GaugeReading:
        """Return the gauge's value on the nominal outline itself."""
        count = len(outline.positions)
        return self.read(outline, np.zeros(count, [("offset", float), ("spread", float)]), np.ones(count, bool))


def bind_gauge(
    gauge: Gauge, outline: Outline, locate: Callable[[Point], complex], px_per_mm: float | None
) -> BoundGauge:
    """Find a gauge's features on the nominal outline, or raise an error that says why they do not suit it."""
    try:
        features = tuple(_find_feature(each, gauge.kind, outline, locate(each.near)) for each in gauge.features)
        if len(features) > 1 and np.intersect1d(features[0].indices, features[1].indices).size:
            raise LineamentError("both points name the same feature")
        if gauge.kind == "distance" and all(feature.form == "line" for feature in features):
            first, second = (outline.normals[feature.indices].mean() for feature in features)
            if abs(math.sin(np.angle(first / second))) > math.sin(math.radians(MAX_ANGLE_ERROR_DEG)):
                raise LineamentError("a distance between edges needs parallel ones")
        return BoundGauge(gauge, features, px_per_unit(gauge.unit, px_per_mm, "a limit"))
    except LineamentError as error:
        raise LineamentError(f"gauge {gauge.name!r}: {error}") from error


def _find_feature(feature: GaugeFeature, gauge_kind: str, outline: Outline, point: complex) -> _BoundFeature:
    """Return the hole, circle or straight edge of the outline that lies nearest to a point."""
    rings = zip(outline.rings, outline.ring_indices, strict=True)
    candidates = [indices for ring, indices in rings if ring.hole or feature.kind == "edge"]
    if not candidates:
        raise LineamentError("the model has no hole")

    def distance_to(indices: Ints) -> float:
        return float(np.abs(outline.positions[indices] - point).min())

    indices = min(candidates, key=distance_to)
    positions, normals = outline.positions[indices], outline.normals[indices]
    nearest = int(np.abs(positions - point).argmin())
    in_hole = feature.kind == "hole" and ((point - positions[nearest]) / normals[nearest]).real > 0
    if abs(positions[nearest] - point) > MAX_FEATURE_DISTANCE_PX and not in_hole:
        raise LineamentError(f"{feature} is more than {MAX_FEATURE_DISTANCE_PX:g} px from any {feature.kind}")
    if gauge_kind == "diameter" or feature.kind == "hole":
        if np.abs(_fit_circle(positions, normals)[1]).max() < MAX_FORM_ERROR_PX:
            return _BoundFeature(indices, "circle")
        if gauge_kind == "diameter":
            raise LineamentError(f"{feature} is not round")
        return _BoundFeature(indices, "hole")
    line = _FittedShape(positions[nearest], normals[nearest])
    for slack in (2, 1, 1):  # A single normal from a picture is rough, so the line is refitted as it grows.
        straight = np.zeros(len(outline.positions), bool)
        straight[indices] = np.abs(((positions - line.centre) / line.normal).real) < slack * MAX_FORM_ERROR_PX
        straight[indices] &= np.abs(np.angle(normals / line.normal, deg=True)) < slack * MAX_ANGLE_ERROR_DEG
        chain = min(outline.runs(straight), key=distance_to, default=indices[:0])
        if len(chain) < MIN_LINE_POINTS:
            raise LineamentError(f"{feature} is not a straight edge of {MIN_LINE_POINTS} px or more")
        line = _fit_line(outline.positions[chain], outline.normals[chain])[0]
    return _BoundFeature(chain, "line")


def _fit_feature(feature: _BoundFeature, outline: Outline, edges: Table, visible: Flags) -> _FittedShape | None:
    """Fit a feature's shape to its measured edges, or return None when too few of them are visible."""
    indices = feature.indices[visible[feature.indices]]
    if len(indices) < max(MIN_VISIBLE_POINTS, MIN_VISIBLE_SHARE * len(feature.indices)):
        return None
    normals = outline.normals[indices]
    offsets = edges["offset"][indices]
    if feature.form == "hole":  # Its centre is that of its bounding box, shifted as its edges are.
        nominal = outline.positions[feature.indices]
        centre = complex(nominal.real.min() + nominal.real.max(), nominal.imag.min() + nominal.imag.max()) / 2
        x, y, _ = np.linalg.lstsq(np.column_stack([normals.real, normals.imag, np.ones(len(indices))]), offsets)[0]
        return _FittedShape(centre + complex(x, y))
    positions = outline.positions[indices] + normals * offsets
    fit = _fit_circle if feature.form == "circle" else _fit_line
    residuals = np.abs(fit(positions, normals)[1])
    inliers = residuals <= OUTLIER_MEDIANS * finite_median(residuals) + OUTLIER_MARGIN_PX
    shape = fit(positions[inliers], normals[inliers])[0]
    # Blur draws a curved edge towards its centre, by its variance over twice the radius.
    blur_variance = max(finite_median(edges["spread"][indices]), 0)
    return shape._replace(radius=math.sqrt(shape.radius**2 + blur_variance))


def _fit_circle(positions: ComplexArray, _normals: ComplexArray) -> tuple[_FittedShape, Floats]:
    """Return Kåsa's least-squares circle, solved in complex numbers, and each point's residual."""
    mean = complex(positions.mean())
    offsets = positions - mean
    squares = offsets.real**2 + offsets.imag**2
    spread = squares.sum()
    anisotropy = offsets @ offsets
    moment = offsets @ squares
    centre = (spread * moment - anisotropy * moment.conjugate()) / (spread**2 - abs(anisotropy) ** 2 + 1e-12)
    radii = np.abs(offsets - centre)
    radius = float(radii.mean())
    return _FittedShape(mean + centre, radius=radius), radii - radius


def _fit_line(positions: ComplexArray, normals: ComplexArray) -> tuple[_FittedShape, Floats]:
    """Return the total least-squares line, with its normal on the side of `normals`, and each point's residual."""
    mean = complex(positions.mean())
    offsets = positions - mean
    normal = complex(np.exp(0.5j * np.angle(-(offsets @ offsets))))
    normal *= math.copysign(1, (normals[len(normals) // 2] / normal).real)
    return _FittedShape(mean, normal), (offsets / normal).real
