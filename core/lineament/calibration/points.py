"""A calibration from points whose pixels and millimetres are both known, such as marks that a robot has touched.

Fits of growing freedom are tried, and a freer one is taken only when it explains more than noise would.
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

from lineament.calibration.camera import Calibration, posed, projected
from lineament.calibration.file import MAX_SIDE_PX
from lineament.calibration.fit import MAX_RMS_PX, CalibrationFit, Residual, as_xy, coverage_warnings, rms
from lineament.calibration.lens import Lens
from lineament.errors import LineamentError
from lineament.runtime.arrays import ComplexArray, Flags, Floats

MIN_SPREAD = 0.01  # of the frame's diagonal: the points' RMS distance from their best line
UNCHECKED_RMS_PX = 0.5  # a fit that is worse gives way even to one that has no point to spare
THREE_POINT_RMS_PX = 1.0
FREER_CHANCE, STRAY_CHANCE = 0.02, 0.005  # that noise alone would gain as much
EXACT_PX, FINEST_MARK_PX = 0.005, 0.2  # the least noise assumed when choosing a fit, and when accusing a point
MAX_STRAYS, SUSPECTS = 8, 10


class _Trial(NamedTuple):
    kind: str
    calibration: Calibration
    gaps: ComplexArray  # in pixels
    spare: int  # equations beyond the unknowns

    @property
    def squares(self) -> float:
        return float(np.sum(np.abs(self.gaps) ** 2))


class _Fitter(NamedTuple):
    kind: str
    unknowns: int
    least_points: int
    solve: Callable[[ComplexArray, ComplexArray], Calibration | None]

    def tried(self, pixels: ComplexArray, world: ComplexArray) -> _Trial | None:
        calibration = self.solve(pixels, world) if len(pixels) >= self.least_points else None
        if calibration is None or not np.isfinite(gaps := calibration.to_pixels(world) - pixels).all():
            return None
        return _Trial(self.kind, calibration, gaps, 2 * len(pixels) - self.unknowns)


def fit_points(
    pixels: ComplexArray,
    world: ComplexArray,
    size: tuple[int, int],
    base: Calibration | None = None,
    names: Sequence[str] | None = None,
    height_mm: float = 0.0,
) -> CalibrationFit:
    """Points are x + iy. `base` lends its lens and plane. The marks lie `height_mm` above the work plane."""
    names = names or [f"point {number}" for number in range(1, len(pixels) + 1)]
    _check(pixels, world, size, base, names)
    fitters = _fitters(size, base and base.lowered(-height_mm))
    with np.errstate(all="ignore"):
        used = _agreeing(fitters, pixels, world)
        trial = _plainest(fitters, pixels[used], world[used])
    errors = np.abs(trial.calibration.to_world(pixels) - world)
    if len(pixels) == 3 and rms(trial.gaps) > THREE_POINT_RMS_PX:
        raise LineamentError(
            "3 points cannot determine this fit: the camera is tilted or a point is wrong; give 6 or more"
        )
    if rms(trial.gaps) > MAX_RMS_PX:
        worst = int(np.flatnonzero(used)[np.abs(trial.gaps).argmax()])
        raise LineamentError(
            f"the points fit no camera: they are off by {rms(trial.gaps):.1f} px (RMS), most of all {names[worst]}; "
            "check them, or give more of them"
        )
    try:
        calibration = trial.calibration.checked()
    except LineamentError as error:
        raise LineamentError(f"{error}; check that each row's pixels and millimetres belong together") from error
    warnings = [f"{names[k]} disagrees by {errors[k]:.2f} mm and was left out" for k in range(len(used)) if not used[k]]
    if not trial.spare:
        warnings.append("4 points always fit, so a wrong one would not show: give 6 or more")
    if base is None:
        warnings += coverage_warnings(pixels[used], size, "the points")
    residuals = tuple(map(Residual, names, errors.tolist(), used.tolist()))
    return CalibrationFit(calibration.lowered(height_mm), trial.kind, residuals, tuple(warnings))


def _check(
    pixels: ComplexArray, world: ComplexArray, size: tuple[int, int], base: Calibration | None, names: Sequence[str]
) -> None:
    if not 1 < min(size) <= max(size) <= MAX_SIDE_PX:
        raise LineamentError(f"a frame's sides must be 2 to {MAX_SIDE_PX} px, not {size[0]}×{size[1]}")
    if base and base.size != size:
        raise LineamentError("the lens was calibrated at {}×{}, not {}×{}".format(*base.size, *size))
    if len(pixels) < 3:
        raise LineamentError(f"a fit needs at least 3 points, better 9, and there are {len(pixels)}")
    for name, pixel, place in zip(names, pixels, world, strict=True):
        if not (-1 <= pixel.real <= size[0] and -1 <= pixel.imag <= size[1]):
            raise LineamentError(f"{name} lies at {pixel.real:g},{pixel.imag:g}, outside the {size[0]}×{size[1]} frame")
        if not abs(place) < 1e9:
            raise LineamentError(f"{name} has millimetres that are out of range")
    if not _spread_out(pixels, math.hypot(*size)) or _spreads(world)[1] <= 1e-6 * _spreads(world)[0]:
        raise LineamentError("the points lie on one line or too close together: spread them over the frame")


def _spreads(points: ComplexArray) -> Floats:
    return np.asarray(np.linalg.svd(as_xy(points - points.mean()), compute_uv=False) / math.sqrt(len(points)))


def _spread_out(pixels: ComplexArray, diagonal: float) -> bool:
    return bool(_spreads(pixels)[1] > MIN_SPREAD * diagonal)


def _fitters(size: tuple[int, int], base: Calibration | None) -> list[_Fitter]:
    lens = base.lens if base else Lens.ideal(size)
    perspective = _Fitter("perspective", 8, 4, partial(_perspective, lens))
    if base is None:
        return [
            _Fitter("a square view", 4, 3, partial(_aligned, Calibration(lens, np.eye(3)))),
            perspective,
            _Fitter("perspective and distortion", 9, 7, partial(_distorted, lens, 1)),
            _Fitter("perspective and distortion", 12, 12, partial(_distorted, lens, 4)),
        ]
    moved = _Fitter("a new plane before the lens", 6, 5, partial(_placed, lens))
    aligned = _Fitter("new axes on the same plane", 4, 3, partial(_aligned, base))
    return [aligned, moved if base.camera else perspective._replace(least_points=5)]


def _chance(worse: _Trial, better: _Trial, least_noise_px: float) -> float:
    """That noise alone makes the second fit so much better: an F test."""
    freed = worse.spare - better.spare
    noise = max(better.squares / better.spare, least_noise_px**2)
    return float(fdtrc(freed, better.spare, max(worse.squares - better.squares, 0) / freed / noise))


def _plainest(fitters: Sequence[_Fitter], pixels: ComplexArray, world: ComplexArray) -> _Trial:
    best, *freer = (trial for fitter in fitters if (trial := fitter.tried(pixels, world)))
    for trial in freer:
        if _chance(best, trial, EXACT_PX) < FREER_CHANCE if trial.spare else rms(best.gaps) > UNCHECKED_RMS_PX:
            best = trial
    return best


def _agreeing(fitters: Sequence[_Fitter], pixels: ComplexArray, world: ComplexArray) -> Flags:
    """Which points to keep. The worst are dropped one by one, past harmless drops too: two strays hide each other."""
    count = len(pixels)
    kept = agreeing = np.ones(count, bool)
    for _ in range(min(max(count // 4, 1), MAX_STRAYS)):
        left = int(kept.sum()) - 1
        able = (each for each in reversed(fitters) if left >= each.least_points and 2 * left > each.unknowns)
        fitter, whole = next(((f, t) for f in able if (t := f.tried(pixels[kept], world[kept]))), (None, None))
        if fitter is None or whole is None:
            break
        # A wild point drags the fit to itself, but then lies far from the others.
        far = np.abs(world[kept] - world[kept].mean()).argmax()
        drops = []
        for suspect in np.flatnonzero(kept)[np.union1d(np.argsort(-np.abs(whole.gaps))[:SUSPECTS], far)]:
            rest = kept & (np.arange(count) != suspect)
            if trial := fitter.tried(pixels[rest], world[rest]):
                drops.append((trial, rest))
        if not drops:
            break
        trial, kept = min(drops, key=lambda drop: drop[0].squares)
        if _chance(whole, trial, FINEST_MARK_PX) * count < STRAY_CHANCE:
            agreeing = kept
    return agreeing


def _aligned(base: Calibration, pixels: ComplexArray, world: ComplexArray) -> Calibration | None:
    """The base's plane under other axes: shifted, turned, scaled and perhaps mirrored."""
    seen = base.to_world(pixels)
    fits = []
    for hand, given in ((1, world), (-1, world.conj())):
        arms = given - given.mean()
        turn = np.vdot(arms, seen) / np.vdot(arms, arms)
        shift = seen.mean() - turn * given.mean()
        fits.append((rms(given * turn + shift - seen), hand, turn, shift))
    _, hand, turn, shift = min(fits, key=lambda fit: fit[0])
    change = np.array(
        [[turn.real, -hand * turn.imag, shift.real], [turn.imag, hand * turn.real, shift.imag], [0, 0, 1]]
    )
    camera = None
    if base.camera:
        foot = (complex(*base.camera[:2]) - shift) / turn
        camera = float(foot.real), float(hand * foot.imag), float(base.camera[2] / abs(turn))
    return Calibration(base.lens, base.homography @ change, camera)


def _fixes_perspective(pixels: ComplexArray, lens: Lens) -> bool:
    """False when all the distinct points but one lie on a line."""
    distinct = np.unique(np.round(pixels / 4)) * 4
    rests = (np.delete(distinct, k) for k in range(len(distinct)))
    return len(distinct) >= 4 and all(_spread_out(rest, math.hypot(*lens.size)) for rest in rests)


def _perspective(lens: Lens, pixels: ComplexArray, world: ComplexArray) -> Calibration | None:
    if len(pixels) < 30 and not _fixes_perspective(pixels, lens):
        return None
    middle = world.mean()  # OpenCV fits in single precision, and sets the depth at the origin to 1
    homography = cv2.findHomography(as_xy(world - middle), as_xy(lens.rays(pixels)))[0]
    if homography is None or not np.linalg.det(homography):
        return None
    return Calibration(lens, homography @ _shift(-middle))


def _shift(by: complex) -> Floats:
    return np.array([[1, 0, by.real], [0, 1, by.imag], [0, 0, 1]])


def _distorted(lens: Lens, terms: int, pixels: ComplexArray, world: ComplexArray) -> Calibration | None:
    """With the first `terms` of k1, k2 and the centre's x and y."""
    if (start := _perspective(lens, pixels, world)) is None:
        return None
    rays = projected(start.homography, world)

    def parts(values: Floats) -> tuple[Lens, Floats]:
        k1, k2, x, y = [*values[8:].tolist(), 0.0, 0.0, 0.0][:4]
        centre = lens.centre[0] + x * lens.focal[0], lens.centre[1] + y * lens.focal[1]
        bent = replace(lens, centre=centre, distortion=(k1, k2, 0.0, 0.0, 0.0))
        return bent, np.eye(3) + np.append(values[:8], 0).reshape(3, 3)

    def gaps(values: Floats) -> Floats:
        bent, change = parts(values)
        off_centre = values[10:] * 0.1  # without distortion, nothing else holds the centre
        return np.append((bent.pixels(projected(change, rays)) - pixels).view(float), off_centre)

    bent, change = parts(least_squares(gaps, np.zeros(8 + terms), max_nfev=15).x)
    return None if bent.folds else Calibration(bent, change @ start.homography)


def _placed(lens: Lens, pixels: ComplexArray, world: ComplexArray) -> Calibration | None:
    """Axes of the other hand need no care: to OpenCV, the camera then lies below the plane."""
    if len(pixels) < 30 and not _fixes_perspective(pixels, lens):
        return None
    marks, rays = np.column_stack([as_xy(world), np.zeros(len(world))]), as_xy(lens.rays(pixels))
    try:
        _, turn, shift = cv2.solvePnP(marks, rays, np.eye(3), np.zeros(5))
        return posed(lens, np.asarray(cv2.Rodrigues(turn)[0], float), np.asarray(shift, float))
    except (cv2.error, np.linalg.LinAlgError):
        return None
