"""Calibration from a chessboard or ChArUco board: printing it, finding its corners, and fitting the lens and plane.

The lens is fitted by OpenCV's `calibrateCamera`, which is based on Zhang's method (2000).
"""

from __future__ import annotations

import os
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
from PIL import Image, ImageDraw

from lineament.calibration.camera import Calibration, calibration_from_pose
from lineament.calibration.fit import MAX_RMS_PX, CalibrationFit, Residual, as_xy, coverage_warnings, rms
from lineament.calibration.lens import Lens
from lineament.calibration.points import fit_points
from lineament.errors import LineamentError
from lineament.runtime.arrays import ComplexArray, Grey

SQUARES_RANGE = (4, 40)  # A board has this many squares along each side.
MIN_CORNERS = 12  # A picture of a ChArUco board must show this many corners.
MIN_PICTURES = 3  # A lens is fitted from at least this many pictures.
MIN_TILT_DEG = 10.0  # Two of the boards must differ by this tilt. Parallel ones do not determine the focal length.
MAX_FOCAL_UNCERTAINTY = 0.02  # The focal length's standard deviation may be at most this share of it.
OUTLIER_FACTOR = 3.0  # A picture whose RMS residual is this many times the median is an outlier.
MIN_OUTLIER_PX = 0.3  # A picture with a smaller RMS residual is never an outlier.
MARGIN_MM = 10.0  # A printed board has about this much white margin.
MARKER_SHARE = 0.75  # By default, a marker's side is this share of a square's.
_PRINTED_SQUARE_PX = 280
_SEARCH_SIDE_PX = 1600  # A larger picture is searched at a reduced size.
# These lens models have three, two and one radial terms, and are tried in turn.
_LENS_MODEL_FLAGS = (0, cv2.CALIB_FIX_K3, cv2.CALIB_FIX_K3 | cv2.CALIB_FIX_K2)


class Corners(NamedTuple):
    """The board's corners in one picture. Millimetres run right and up from the board's lower left corner."""

    pixels: ComplexArray
    world: ComplexArray
    size: tuple[int, int]


@dataclass(frozen=True, slots=True)
class Board:
    """A chessboard or ChArUco calibration board."""

    squares: tuple[int, int] = (10, 7)  # The squares are counted across and down.
    square_mm: float = 25.0
    dictionary: str | None = None  # This names a ChArUco board's markers, such as 5x5_1000. None is a chessboard.
    marker_mm: float | None = None

    def __post_init__(self) -> None:
        if not SQUARES_RANGE[0] <= min(self.squares) <= max(self.squares) <= SQUARES_RANGE[1]:
            raise LineamentError("a board needs {} to {} squares along each side".format(*SQUARES_RANGE))
        if not 0 < self.square_mm < 1e4 or not 0 < self._marker_share < 1:
            raise LineamentError("a square needs a positive size in millimetres, and a marker a smaller one")
        if self.dictionary:
            self._charuco()

    @property
    def _marker_share(self) -> float:
        return MARKER_SHARE if self.marker_mm is None else self.marker_mm / self.square_mm

    def _charuco(self) -> cv2.aruco.CharucoBoard:
        """Return OpenCV's ChArUco board, and refuse a dictionary that is unknown or too small."""
        code = getattr(cv2.aruco, "DICT_" + str(self.dictionary).upper().removeprefix("DICT_"), None)
        if code is None:
            raise LineamentError(
                f"{self.dictionary!r} is not the name of an ArUco dictionary, such as 4x4_50 or 5x5_1000"
            )
        markers = cv2.aruco.getPredefinedDictionary(code)
        if len(markers.bytesList) < self.squares[0] * self.squares[1] // 2:
            raise LineamentError(f"the dictionary {self.dictionary} has too few markers for so many squares")
        return cv2.aruco.CharucoBoard(self.squares, 1.0, self._marker_share, markers)

    def __str__(self) -> str:
        return "{}x{} {}".format(
            *self.squares, f"ChArUco board ({self.dictionary})" if self.dictionary else "chessboard"
        )

    def write(self, path: str | os.PathLike[str]) -> None:
        """Write the board as a PDF or PNG that prints at true size."""
        if Path(path).suffix.lower() not in (".pdf", ".png"):
            raise LineamentError(f"a board is written as .pdf or .png, not as {path}")
        across, down = self.squares
        side = _PRINTED_SQUARE_PX
        if self.dictionary:
            pattern = self._charuco().generateImage((across * side, down * side)) > 127
        else:
            pattern = (np.indices((down, across)).sum(axis=0) % 2 > 0).repeat(side, 0).repeat(side, 1)
        margin = round(np.clip(MARGIN_MM / self.square_mm, 0.4, 2) * side)
        page = Image.fromarray(np.pad(pattern, margin, constant_values=True))
        caption = f"{self}, squares of {self.square_mm:g} mm. Print at 100%: {across * self.square_mm:g} mm wide."
        ImageDraw.Draw(page).text((margin, page.height - margin * 0.4), caption, fill=0, font_size=side // 10)
        page.save(path, dpi=(25.4 * side / self.square_mm,) * 2)

    def corners(self, picture: Grey) -> Corners | None:
        """Return the subpixel corners, or None if too little of the board shows. A chessboard must be whole."""
        found = self._charuco_corners(picture) if self.dictionary else self._chess_corners(picture)
        if found is None:
            return None
        pixels, squares = found
        distances = np.abs(pixels[:, None] - pixels)
        # The window must stay clear of the next corner, and of a ChArUco board's markers.
        share = (1 - self._marker_share) / 2 if self.dictionary else 0.3
        half_window = int(np.clip(distances[distances > 0].min() * share, 2, 15))
        stop = (cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, 40, 1e-3)
        smooth = cv2.GaussianBlur(picture.astype(np.float32), (0, 0), min(half_window / 5, 1.5))
        refined = cv2.cornerSubPix(smooth, as_xy(pixels).astype(np.float32), (half_window, half_window), (-1, -1), stop)
        return Corners(_as_complex(refined), squares * self.square_mm, (picture.shape[1], picture.shape[0]))

    def _charuco_corners(self, picture: Grey) -> tuple[ComplexArray, ComplexArray] | None:
        """Return a ChArUco board's corners in pixels and in squares, or None.

        Before OpenCV 4.6, a board with an even number of rows began with a white square. Such boards are still sold.
        """
        layouts = (False, True) if self.squares[1] % 2 == 0 else (False,)
        found = [corners for legacy in layouts if (corners := self._charuco_layout_corners(picture, legacy))]
        return max(found, key=lambda corners: len(corners[0]), default=None)

    def _charuco_layout_corners(self, picture: Grey, legacy: bool) -> tuple[ComplexArray, ComplexArray] | None:
        """Return the corners for the present or the legacy layout of a ChArUco board, or None."""
        board = self._charuco()
        board.setLegacyPattern(legacy)
        corners, numbers, *_ = cv2.aruco.CharucoDetector(board).detectBoard(picture)
        if numbers is None or len(numbers) < MIN_CORNERS or board.checkCharucoCornersCollinear(numbers):
            return None
        row, column = np.divmod(numbers.ravel(), self.squares[0] - 1)
        return _as_complex(corners), column + 1 + 1j * (self.squares[1] - 1 - row)

    def _chess_corners(self, picture: Grey) -> tuple[ComplexArray, ComplexArray] | None:
        """Return a chessboard's corners in pixels and in squares, or None."""
        zoom = min(_SEARCH_SIDE_PX / max(picture.shape), 1)
        if min(picture.shape) * zoom < 32:
            return None
        small = cv2.resize(picture, None, fx=zoom, fy=zoom, interpolation=cv2.INTER_AREA)
        flags = cv2.CALIB_CB_ADAPTIVE_THRESH | cv2.CALIB_CB_FAST_CHECK
        # Many people count a board's inner corners, as OpenCV does, where squares are asked for.
        for across, down in (np.subtract(self.squares, 1).tolist(), self.squares):
            whole, corners = cv2.findChessboardCorners(small, (across, down), flags=flags)
            if whole:
                grid = ((_as_complex(corners) + 0.5 + 0.5j) / zoom - 0.5 - 0.5j).reshape(down, across)
                # A chessboard has no up: x is made to run rightwards in the picture, and y to its left.
                grid = grid if (grid[0, -1] - grid[0, 0]).real > 0 else grid[:, ::-1]
                grid = grid if ((grid[-1, 0] - grid[0, 0]) / (grid[0, -1] - grid[0, 0])).imag < 0 else grid[::-1]
                return grid.ravel(), (np.arange(1, across + 1) + 1j * np.arange(1, down + 1)[:, None]).ravel()
        return None


def _as_complex(corners: cv2.typing.MatLike) -> ComplexArray:
    """Convert OpenCV's corners to x + iy."""
    return np.asarray(corners.reshape(-1, 2).astype(float) @ (1, 1j))


def fit_board(board: Board, pictures: Mapping[str, Corners | None], thickness_mm: float = 0.0) -> CalibrationFit:
    """Fit a calibration to pictures of a board, and leave out those that disagree with the rest.

    The first picture shows the board lying on the work plane. The others show it tilted, and measure the lens.
    The first picture alone gives a calibration of the plane without the camera's position.
    """
    plane_name, plane_corners = next(iter(pictures.items()))
    if plane_corners is None:
        raise LineamentError(f"{plane_name} shows no {'' if board.dictionary else 'whole '}{board}: check --squares")
    seen = {name: corners for name, corners in pictures.items() if corners}
    for name, corners in seen.items():
        if corners.size != plane_corners.size:
            raise LineamentError(
                "{} is {}×{}, and {} is {}×{}".format(name, *corners.size, plane_name, *plane_corners.size)
            )
    if len(pictures) == 1:
        fit = fit_points(plane_corners.pixels, plane_corners.world, plane_corners.size, height_mm=thickness_mm)
        return replace(fit, residuals=(Residual(plane_name, fit.rms_mm, True),))

    warnings = [f"{name} shows no {board} and was left out" for name in pictures if name not in seen]
    used = dict(seen)
    residuals = {name: Residual(name, None, False) for name in pictures}
    while True:
        views, focal_uncertainty = _calibrate_lens(used)
        errors = {name: rms(views[name].to_pixels(each.world) - each.pixels) for name, each in used.items()}
        for name, each in used.items():
            residuals[name] = Residual(name, rms(views[name].to_world(each.pixels) - each.world), True)
        worst = max(errors, key=errors.__getitem__)
        if errors[worst] < min(max(OUTLIER_FACTOR * float(np.median([*errors.values()])), MIN_OUTLIER_PX), MAX_RMS_PX):
            break
        message = f"{worst} disagrees with the other pictures by {residuals[worst].mm:.2f} mm"
        if worst == plane_name or len(used) == MIN_PICTURES:
            raise LineamentError(f"{message}: is the board flat, still and sharp?")
        warnings.append(f"{message} and was left out")
        residuals[worst] = residuals[worst]._replace(used=False)
        del used[worst]

    normals = np.array([np.cross(*view.homography.T[:2]) for view in views.values()])
    normals /= np.linalg.norm(normals, axis=1, keepdims=True)
    if (
        np.abs(normals @ normals.T).min() > np.cos(np.radians(MIN_TILT_DEG))
        or not focal_uncertainty < MAX_FOCAL_UNCERTAINTY
    ):
        raise LineamentError(
            "the pictures cannot determine the lens: tilt the board by 20° to 40°, in several directions"
        )
    warnings += coverage_warnings(
        np.concatenate([each.pixels for each in used.values()]), plane_corners.size, "the boards"
    )
    calibration = views[plane_name].lowered(thickness_mm).checked()
    return CalibrationFit(calibration, "the lens and the work plane", tuple(residuals.values()), tuple(warnings))


def _calibrate_lens(pictures: Mapping[str, Corners]) -> tuple[dict[str, Calibration], float]:
    """Return the calibration of each picture's board, and the relative uncertainty of their common focal length."""
    if len(pictures) < MIN_PICTURES:
        raise LineamentError(
            f"only {len(pictures)} pictures show the board: give at least {MIN_PICTURES} pictures, and better 10"
        )
    size = next(iter(pictures.values())).size
    object_points = [np.pad(as_xy(each.world), ((0, 0), (0, 1))).astype(np.float32) for each in pictures.values()]
    pixels = [as_xy(each.pixels).astype(np.float32) for each in pictures.values()]
    for flags in _LENS_MODEL_FLAGS:  # High-order terms diverge in corners of the frame that no board covers.
        try:
            _, matrix, distortion, rotation_vectors, translations, deviations, *_ = cv2.calibrateCameraExtended(
                object_points, pixels, size, np.eye(3), np.zeros(5), flags=flags
            )
        except cv2.error as error:
            raise LineamentError(
                "the pictures cannot determine the lens: tilt the board in several directions"
            ) from error
        (fx, _, cx), (_, fy, cy), _ = matrix.tolist()
        lens = Lens(size, (fx, fy), (cx, cy), tuple(distortion.ravel().tolist()))
        if not lens.folds:
            break
    rotations = (np.asarray(cv2.Rodrigues(vector)[0], float) for vector in rotation_vectors)
    views = (
        calibration_from_pose(lens, rotation, np.asarray(translation, float))
        for rotation, translation in zip(rotations, translations, strict=True)
    )
    return dict(zip(pictures, views, strict=True)), float(deviations.ravel()[0] / fx)
