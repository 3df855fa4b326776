"""Calibration from points whose pixels and millimetres are both known, such as marks that a robot has touched.

Camera models with more and more parameters are fitted, and an F-test decides whether a larger one explains more than
noise would. The same test finds outliers.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import cv2
import numpy as np
from scipy.optimize import least_squares
from scipy.special import fdtrc

from lineament.calibration.camera import Calibration, apply_homography, calibration_from_pose
from lineament.calibration.file import MAX_SIDE_PX
from lineament.calibration.fit import MAX_RMS_PX, CalibrationFit, Residual, as_xy, coverage_warnings, rms
from lineament.calibration.lens import Lens
from lineament.errors import LineamentError
from lineament.runtime.arrays import ComplexArray, Flags, Floats

MIN_SPREAD = 0.01  # The points' RMS distance from their best line must exceed this share of the frame's diagonal.
UNCHECKED_RMS_PX = 0.5  # A fit with a larger RMS residual is replaced even by one that has no redundant point.
THREE_POINT_RMS_PX = 1.0  # Three points with a larger RMS residual are refused.
MODEL_P_VALUE = 0.02  # A model with more parameters is chosen at this significance level.
OUTLIER_P_VALUE = 0.005  # A point is an outlier at this significance level, shared among all points.
MODEL_NOISE_PX = 0.005  # At least this much noise is assumed when a model is chosen.
OUTLIER_NOISE_PX = 0.2  # At least this much noise is assumed when a point is tested as an outlier.
MAX_OUTLIERS = 8  # At most this many points are left out.
OUTLIER_CANDIDATES = 10  # In each round, this many points with the largest residuals are tested.
CONSISTENT_POINTS = 9  # If this many points fit one camera, their rows are not mixed up.
MANY_POINTS = 30  # This many points are assumed to determine a homography, and are not checked.


class _ModelFit(NamedTuple):
    """One camera model, fitted to the points."""

    kind: str
    calibration: Calibration
    residuals: ComplexArray  # These are in pixels.
    degrees_of_freedom: int  # This is the number of equations beyond the unknowns.

    @property
    def sum_of_squares(self) -> float:
        """The sum of the squared residuals."""
        return float(np.sum(np.abs(self.residuals) ** 2))


class _Fitter(NamedTuple):
    """One camera model and the function that fits it."""

    kind: str
    unknowns: int
    min_points: int
    solve: Callable[[ComplexArray, ComplexArray], Calibration | None]

    def fit(self, pixels: ComplexArray, world: ComplexArray) -> _ModelFit | None:
        """Fit the model to the points, or return None if they do not determine it."""
        calibration = self.solve(pixels, world) if len(pixels) >= self.min_points else None
        if calibration is None or not np.isfinite(residuals := calibration.to_pixels(world) - pixels).all():
            return None
        return _ModelFit(self.kind, calibration, residuals, 2 * len(pixels) - self.unknowns)


def fit_points(
    pixels: ComplexArray,
    world: ComplexArray,
    size: tuple[int, int],
    base: Calibration | None = None,
    names: Sequence[str] | None = None,
    height_mm: float = 0.0,
) -> CalibrationFit:
    """Fit the simplest calibration that explains the points, and leave out outliers.

    Points are x + iy. `base` supplies a known lens and plane. The marks lie `height_mm` above the work plane.
    """
    names = names or [f"point {number}" for number in range(1, len(pixels) + 1)]
    _check_points(pixels, world, size, base, names)
    fitters = _fitters(size, base and base.lowered(-height_mm))
    with np.errstate(all="ignore"):
        used = _find_inliers(fitters, pixels, world)
        fit = _simplest_fit(fitters, pixels[used], world[used])
    errors = np.abs(fit.calibration.to_world(pixels) - world)
    if len(pixels) == 3 and rms(fit.residuals) > THREE_POINT_RMS_PX:
        raise LineamentError(
            "3 points cannot determine this fit: the camera is tilted or a point is wrong; give 6 or more"
        )
    if rms(fit.residuals) > MAX_RMS_PX:
        worst = int(np.flatnonzero(used)[np.abs(fit.residuals).argmax()])
        raise LineamentError(
            f"the points fit no camera: they are off by {rms(fit.residuals):.1f} px (RMS), most of all {names[worst]}; "
            "check them, or give more of them"
        )
    try:
        calibration = fit.calibration.checked()
    except LineamentError as error:
        if len(pixels) >= CONSISTENT_POINTS:
            raise
        raise LineamentError(f"{error}; or else a row's pixels and millimetres do not belong together") from error
    warnings = [f"{names[k]} disagrees by {errors[k]:.2f} mm and was left out" for k in range(len(used)) if not used[k]]
    if not fit.degrees_of_freedom:
        warnings.append("4 points always fit, so a wrong one would not show: give 6 or more")
    if base is None:
        warnings += coverage_warnings(pixels[used], size, "the points")
    point_residuals = tuple(map(Residual, names, errors.tolist(), used.tolist()))
    return CalibrationFit(calibration.lowered(height_mm), fit.kind, point_residuals, tuple(warnings))


def _check_points(
    pixels: ComplexArray, world: ComplexArray, size: tuple[int, int], base: Calibration | None, names: Sequence[str]
) -> None:
    """Refuse points that are too few, out of range or collinear, and a frame size that does not fit."""
    if not 1 < min(size) <= max(size) <= MAX_SIDE_PX:
        raise LineamentError(f"a frame's sides must be 2 to {MAX_SIDE_PX} px, not {size[0]}×{size[1]}")
    if base and base.size != size:
        raise LineamentError("the lens was calibrated at {}×{}, not {}×{}".format(*base.size, *size))
    if len(pixels) < 3:
        raise LineamentError(f"there are only {len(pixels)} points: give at least 3, and better 9")
    for name, pixel, world_point in zip(names, pixels, world, strict=True):
        if not (-1 <= pixel.real <= size[0] and -1 <= pixel.imag <= size[1]):
            raise LineamentError(f"{name} lies at {pixel.real:g},{pixel.imag:g}, outside the {size[0]}×{size[1]} frame")
        if not abs(world_point) < 1e9:
            raise LineamentError(f"{name} has millimetres that are out of range")
    if not _is_spread_out(pixels, math.hypot(*size)) or _spreads(world)[1] <= 1e-6 * _spreads(world)[0]:
        raise LineamentError("the points lie on one line or too close together: spread them over the frame")


def _spreads(points: ComplexArray) -> Floats:
    """Return the points' standard deviations along their two principal axes."""
    return np.asarray(np.linalg.svd(as_xy(points - points.mean()), compute_uv=False) / math.sqrt(len(points)))


def _is_spread_out(pixels: ComplexArray, diagonal: float) -> bool:
    """Return whether the points are far enough from lying on one line."""
    return bool(_spreads(pixels)[1] > MIN_SPREAD * diagonal)


def _fitters(size: tuple[int, int], base: Calibration | None) -> list[_Fitter]:
    """Return the camera models to try, the simplest first."""
    lens = base.lens if base else Lens.ideal(size)
    perspective = _Fitter("perspective", 8, 4, partial(_fit_homography, lens))
    if base is None:
        return [
            _Fitter("scale and rotation", 4, 3, partial(_fit_similarity, Calibration(lens, np.eye(3)))),
            perspective,
            _Fitter("perspective and distortion", 9, 7, partial(_fit_with_distortion, lens, 1)),
            _Fitter("perspective and distortion", 12, 12, partial(_fit_with_distortion, lens, 4)),
        ]
    moved = _Fitter("a new camera pose", 6, 5, partial(_fit_pose, lens))
    aligned = _Fitter("new axes on the same plane", 4, 3, partial(_fit_similarity, base))
    return [aligned, moved if base.camera else perspective._replace(min_points=5)]


def _p_value(worse: _ModelFit, better: _ModelFit, min_noise_px: float) -> float:
    """Return the probability that noise alone makes the second fit so much better, by an F-test."""
    extra_parameters = worse.degrees_of_freedom - better.degrees_of_freedom
    variance = max(better.sum_of_squares / better.degrees_of_freedom, min_noise_px**2)
    f_statistic = max(worse.sum_of_squares - better.sum_of_squares, 0) / extra_parameters / variance
    return float(fdtrc(extra_parameters, better.degrees_of_freedom, f_statistic))


def _simplest_fit(fitters: Sequence[_Fitter], pixels: ComplexArray, world: ComplexArray) -> _ModelFit:
    """Return the simplest fit that no model with more parameters improves significantly."""
    best, *larger = (fit for fitter in fitters if (fit := fitter.fit(pixels, world)))
    for fit in larger:
        if fit.degrees_of_freedom:
            is_better = _p_value(best, fit, MODEL_NOISE_PX) < MODEL_P_VALUE
        else:
            is_better = rms(best.residuals) > UNCHECKED_RMS_PX
        if is_better:
            best = fit
    return best


def _find_inliers(fitters: Sequence[_Fitter], pixels: ComplexArray, world: ComplexArray) -> Flags:
    """Return which points are inliers.

    The worst points are dropped one by one. This goes on after a drop that gains little, as two outliers hide each
    other.
    """
    count = len(pixels)
    kept = inliers = np.ones(count, bool)
    for _ in range(min(max(count // 4, 1), MAX_OUTLIERS)):
        remaining = int(kept.sum()) - 1
        usable = (each for each in reversed(fitters) if remaining >= each.min_points and 2 * remaining > each.unknowns)
        fitter, whole = next(((f, t) for f in usable if (t := f.fit(pixels[kept], world[kept]))), (None, None))
        if fitter is None or whole is None:
            break
        # A gross outlier drags the fit to itself, but then lies far from the others.
        farthest = np.abs(world[kept] - world[kept].mean()).argmax()
        worst = np.argsort(-np.abs(whole.residuals))[:OUTLIER_CANDIDATES]
        drops = []
        for candidate in np.flatnonzero(kept)[np.union1d(worst, farthest)]:
            rest = kept & (np.arange(count) != candidate)
            if fit := fitter.fit(pixels[rest], world[rest]):
                drops.append((fit, rest))
        if not drops:
            break
        fit, kept = min(drops, key=lambda drop: drop[0].sum_of_squares)
        if _p_value(whole, fit, OUTLIER_NOISE_PX) * count < OUTLIER_P_VALUE:
            inliers = kept
    return inliers


def _fit_similarity(base: Calibration, pixels: ComplexArray, world: ComplexArray) -> Calibration | None:
    """Fit new axes on the base's plane: a translation, rotation, scale and perhaps a reflection."""
    seen = base.to_world(pixels)
    fits = []
    for hand, given in ((1, world), (-1, world.conj())):
        centred = given - given.mean()
        rotation = np.vdot(centred, seen) / np.vdot(centred, centred)
        shift = seen.mean() - rotation * given.mean()
        fits.append((rms(given * rotation + shift - seen), hand, rotation, shift))
    _, hand, rotation, shift = min(fits, key=lambda fit: fit[0])
    columns = np.array([rotation, 1j * hand * rotation, shift])
    change = np.array([columns.real, columns.imag, (0, 0, 1)])
    camera = None
    if base.camera:
        foot = (complex(*base.camera[:2]) - shift) / rotation
        camera = float(foot.real), float(hand * foot.imag), float(base.camera[2] / abs(rotation))
    return Calibration(base.lens, base.homography @ change, camera)


def _determines_homography(pixels: ComplexArray, lens: Lens) -> bool:
    """Return whether the points determine a homography, which they do not if all but one lie on a line."""
    distinct = np.unique(np.round(pixels / 4)) * 4
    rests = (np.delete(distinct, k) for k in range(len(distinct)))
    return len(distinct) >= 4 and all(_is_spread_out(rest, math.hypot(*lens.size)) for rest in rests)


def _fit_homography(lens: Lens, pixels: ComplexArray, world: ComplexArray) -> Calibration | None:
    """Fit a homography for a known lens."""
    if len(pixels) < MANY_POINTS and not _determines_homography(pixels, lens):
        return None
    middle = world.mean()  # OpenCV fits in single precision, and sets the depth at the origin to 1.
    homography = cv2.findHomography(as_xy(world - middle), as_xy(lens.rays(pixels)))[0]
    if homography is None or not np.linalg.det(homography):
        return None
    return Calibration(lens, homography @ _translation_matrix(-middle))


def _translation_matrix(by: complex) -> Floats:
    """Return the 3×3 matrix of a translation."""
    return np.array([[1, 0, by.real], [0, 1, by.imag], [0, 0, 1]])


def _fit_with_distortion(lens: Lens, terms: int, pixels: ComplexArray, world: ComplexArray) -> Calibration | None:
    """Fit a homography together with the first `terms` of k1, k2 and the principal point's x and y."""
    if (start := _fit_homography(lens, pixels, world)) is None:
        return None
    rays = apply_homography(start.homography, world)

    def unpack(values: Floats) -> tuple[Lens, Floats]:
        k1, k2, x, y = [*values[8:].tolist(), 0.0, 0.0, 0.0][:4]
        centre = lens.centre[0] + x * lens.focal[0], lens.centre[1] + y * lens.focal[1]
        fitted_lens = replace(lens, centre=centre, distortion=(k1, k2, 0.0, 0.0, 0.0))
        return fitted_lens, np.eye(3) + np.append(values[:8], 0).reshape(3, 3)

    def residuals(values: Floats) -> Floats:
        fitted_lens, change = unpack(values)
        off_centre = values[10:] * 0.1  # Without distortion, nothing else constrains the principal point.
        return np.append((fitted_lens.pixels(apply_homography(change, rays)) - pixels).view(float), off_centre)

    fitted_lens, change = unpack(least_squares(residuals, np.zeros(8 + terms), max_nfev=15).x)
    return None if fitted_lens.folds else Calibration(fitted_lens, change @ start.homography)


def _fit_pose(lens: Lens, pixels: ComplexArray, world: ComplexArray) -> Calibration | None:
    """Fit the plane's pose for a known lens. With mirrored axes, OpenCV simply puts the camera below the plane."""
    if len(pixels) < MANY_POINTS and not _determines_homography(pixels, lens):
        return None
    object_points, rays = np.column_stack([as_xy(world), np.zeros(len(world))]), as_xy(lens.rays(pixels))
    try:
        _, rotation_vector, translation = cv2.solvePnP(object_points, rays, np.eye(3), np.zeros(5))
        return calibration_from_pose(
            lens, np.asarray(cv2.Rodrigues(rotation_vector)[0], float), np.asarray(translation, float)
        )
    except (cv2.error, np.linalg.LinAlgError):
        return None
