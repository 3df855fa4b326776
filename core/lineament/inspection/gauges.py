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

NEAR_PX = 10.0  # how far from its feature a gauge's point may lie
FORM_PX = 0.4  # how far a nominal edge may stray from the line or circle that it is taken for
STRAIGHT_DEG = 8.0
MIN_POINTS = 8
SEEN_SHARE = 0.6  # of a feature's points: with fewer there is no reading
OUTLIER_SPREADS, OUTLIER_PX = 4.0, 0.1  # a point is left out beyond this many median residuals, plus this length


class _Fit(NamedTuple):
    centre: complex
    normal: complex = 0j  # of a line, away from the material
    radius: float = 0.0  # of a circle


class _Bound(NamedTuple):
    members: Ints
    form: str  # line, circle, or hole for one that is not round


class BoundGauge(NamedTuple):
    """A gauge whose features have been found on the outline."""

    gauge: Gauge
    features: tuple[_Bound, ...]
    px_per_unit: float

    def read(self, outline: Outline, edges: Table, seen: Flags) -> GaugeReading:
        gauge, fits = self.gauge, [_measure(feature, outline, edges, seen) for feature in self.features]
        first, last = fits[0], fits[-1]
        if first is None or last is None:
            return GaugeReading(gauge.name, None, gauge.unit, False)
        if gauge.kind == "diameter":
            value = 2 * first.radius
        elif gauge.kind == "angle":
            value = 180 - abs(float(np.angle(first.normal / last.normal, deg=True)))
        else:
            apart = last.centre - first.centre
            across = [abs((apart * fit.normal.conjugate()).real) for fit in (first, last) if fit.normal]
            value = sum(across) / len(across) if across else abs(apart)
        value = float(value / self.px_per_unit)
        return GaugeReading(gauge.name, value, gauge.unit, gauge.low <= value <= gauge.high)


def bind(gauge: Gauge, outline: Outline, locate: Callable[[Point], complex], px_per_mm: float | None) -> BoundGauge:
    try:
        features = tuple(_find(each, gauge.kind, outline, locate(each.near)) for each in gauge.features)
        if len(features) > 1 and np.intersect1d(features[0].members, features[1].members).size:
            raise LineamentError("both points name the same feature")
        if gauge.kind == "distance" and all(feature.form == "line" for feature in features):
            one, other = (outline.normals[feature.members].mean() for feature in features)
            if abs(math.sin(np.angle(one / other))) > math.sin(math.radians(STRAIGHT_DEG)):
                raise LineamentError("a distance between edges needs parallel ones")
        return BoundGauge(gauge, features, px_per_unit(gauge.unit, px_per_mm, "a limit"))
    except LineamentError as error:
        raise LineamentError(f"gauge {gauge.name!r}: {error}") from error


def _find(feature: GaugeFeature, kind: str, outline: Outline, point: complex) -> _Bound:
    rings = zip(outline.rings, outline.ring_indices, strict=True)
    candidates = [members for ring, members in rings if ring.hole or feature.kind == "edge"]
    if not candidates:
        raise LineamentError("the model has no hole")
    members = min(candidates, key=lambda members: np.abs(outline.positions[members] - point).min())
    positions, normals = outline.positions[members], outline.normals[members]
    nearest = int(np.abs(positions - point).argmin())
    in_hole = feature.kind == "hole" and ((point - positions[nearest]) / normals[nearest]).real > 0
    if abs(positions[nearest] - point) > NEAR_PX and not in_hole:
        raise LineamentError(f"{feature} is more than {NEAR_PX:g} px from any {feature.kind}")
    if kind == "diameter" or feature.kind == "hole":
        if np.abs(_circle(positions, normals)[1]).max() < FORM_PX:
            return _Bound(members, "circle")
        if kind == "diameter":
            raise LineamentError(f"{feature} is not round")
        return _Bound(members, "hole")
    fit = _Fit(positions[nearest], normals[nearest])
    for slack in (2, 1, 1):  # a picture's single normal is rough, so the line is fitted as it grows
        straight = np.zeros(len(outline.positions), bool)
        straight[members] = np.abs(((positions - fit.centre) / fit.normal).real) < slack * FORM_PX
        straight[members] &= np.abs(np.angle(normals / fit.normal, deg=True)) < slack * STRAIGHT_DEG
        run = min(
            outline.runs(straight), key=lambda run: np.abs(outline.positions[run] - point).min(), default=members[:0]
        )
        if len(run) < MIN_POINTS:
            raise LineamentError(f"{feature} is not a straight edge of {MIN_POINTS} px or more")
        fit = _line(outline.positions[run], outline.normals[run])[0]
    return _Bound(run, "line")


def _measure(feature: _Bound, outline: Outline, edges: Table, seen: Flags) -> _Fit | None:
    members = feature.members[seen[feature.members]]
    if len(members) < max(4, SEEN_SHARE * len(feature.members)):
        return None
    normals, offsets = outline.normals[members], edges["offset"][members]
    if feature.form == "hole":  # the middle of its box, moved as its edges are
        nominal = outline.positions[feature.members]
        middle = complex(nominal.real.min() + nominal.real.max(), nominal.imag.min() + nominal.imag.max()) / 2
        x, y, _ = np.linalg.lstsq(np.column_stack([normals.real, normals.imag, np.ones(len(members))]), offsets)[0]
        return _Fit(middle + complex(x, y))
    positions, fitted = outline.positions[members] + normals * offsets, _circle if feature.form == "circle" else _line
    residuals = np.abs(fitted(positions, normals)[1])
    kept = residuals <= OUTLIER_SPREADS * finite_median(residuals) + OUTLIER_PX
    fit = fitted(positions[kept], normals[kept])[0]
    # Blur draws a curved edge towards its centre, by its variance over twice the radius.
    return fit._replace(radius=math.sqrt(fit.radius**2 + max(finite_median(edges["spread"][members]), 0)))


def _circle(positions: ComplexArray, _normals: ComplexArray) -> tuple[_Fit, Floats]:
    middle = complex(positions.mean())
    arms = positions - middle
    squares = arms.real**2 + arms.imag**2
    # Kåsa's least squares, solved in complex numbers.
    spread, skew, moment = squares.sum(), arms @ arms, arms @ squares
    centre = (spread * moment - skew * moment.conjugate()) / (spread**2 - abs(skew) ** 2 + 1e-12)
    radii = np.abs(arms - centre)
    radius = float(radii.mean())
    return _Fit(middle + centre, radius=radius), radii - radius


def _line(positions: ComplexArray, normals: ComplexArray) -> tuple[_Fit, Floats]:
    middle = complex(positions.mean())
    arms = positions - middle
    normal = complex(np.exp(0.5j * np.angle(-(arms @ arms))))
    normal *= math.copysign(1, (normals[len(normals) // 2] / normal).real)
    return _Fit(middle, normal), (arms / normal).real
