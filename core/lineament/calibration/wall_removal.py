"""Removes the side walls from a rectified picture of a thick part, because they would not rotate with the part.

Intensities give a rough mask of the top face. Each point of its outline is then measured at whichever edge of its wall
shows best, and the top face is drawn again. Points are x + iy. *Levels* are intensities that are scaled to be 0 on the
background and 1 on the top face. `geometry.side_walls` defines the foot and the relative height.
"""

from __future__ import annotations

from functools import reduce
from typing import NamedTuple

import cv2
import numpy as np
from scipy.interpolate import CubicSpline
from scipy.ndimage import binary_dilation, binary_fill_holes, gaussian_filter1d, label, map_coordinates
from scipy.special import ndtr

from lineament.extract.border import border_pixels
from lineament.geometry.outline import resample_ring
from lineament.geometry.shape import pixel_coverage
from lineament.geometry.side_walls import SideWalls, wall_offset, wall_width
from lineament.runtime.arrays import ComplexArray, Flags, Floats, Grey

MIN_WALL_PX = 0.7  # A picture whose walls can be no wider than this is left alone.
WIDE_WALL_PX = 5.5  # The two edges of a narrower wall blur into one.
BLUR_RADIUS_PX = 2.3  # An edge's blur ends at this distance from it.
MASK_RADIUS_PX = 4  # This radius is masked around an edge that the part itself hides.
MIN_RELIABLE_NOTCH_PX = 8.0  # A narrower notch may be drawn wrongly, whatever its walls look like.
UNRELIABLE_POINTS = 3  # This many points on each side of an unmeasured chain are unreliable too.
MAX_BRIDGE_PX = 28  # An unmeasured chain is interpolated if, with those points, it is at most this long.
MAX_BRIDGE_OFFSET_PX = 3.0  # An interpolated chain may lie at most this far from the rough outline.
MIN_PIXELS = 100  # A region with fewer pixels is too small to measure.
MIN_CONTOUR_PX = 10  # A shorter contour of the top face is ignored.
DISTINCT_LEVEL = 0.14  # Two levels must differ by this much to be told apart.
FAINT_WALL_LEVEL = 0.35  # Where some walls have a lower level, others may be invisible against the background.
STRONG_WALL_LEVEL = 0.6  # A wall with a higher level is measured at its lower edge.
MAX_LEFTOVER = 0.078  # A silhouette with a larger leftover level is not a top face together with its walls.
MAX_LEFTOVER_BINARY = 0.28  # This is the limit on the leftover level of a binary silhouette.
# This is the limit beside shadows, and for a dark part, whose walls are hardly ever as bright as the background.
MAX_LEFTOVER_SHADED = 0.2
PLAIN_SHARE = 0.8  # A region is plain when this share of its pixels have the same level.
NOTABLE_SHARE = 0.06  # A smaller share of the walls' pixels is treated as noise.
PRIOR_WEIGHT = 1e-3  # A wall's expected level has this weight against a profile's mean squared residual.
REFINEMENT_PASSES = 4  # The outline is measured and moved this many times.
MAX_MOVE_PX = 1.5  # One pass moves a point by at most this distance.
_HEIGHT_SLICES = 8  # A wall is sampled at this many heights.


class WallsRemoved(NamedTuple):
    """A picture of a part's top face alone."""

    picture: Grey
    mask: Grey | None  # The mask also leaves out the edges that walls hide.
    unseen_hole_px: float = 0.0  # A narrower hole or notch may have been taken for a wall.


def without_walls(picture: Grey, mask: Grey | None, foot: complex, magnification: float) -> WallsRemoved:
    """Return the picture with its side walls removed. One whose background is not plain is left as it is."""
    border = border_pixels(picture)
    walls = SideWalls(foot, magnification)
    background = float(np.median(border))
    relative_height = walls.relative_height
    contrast = picture.astype(np.float32) - background
    smooth = cv2.GaussianBlur(contrast, (0, 0), 0.6)
    min_contrast = DISTINCT_LEVEL * float(np.percentile(np.abs(smooth), 98))
    solid = np.abs(smooth) > min_contrast
    core = _eroded(_erode_along_walls(solid, foot, relative_height) > 0.5, 2)
    max_wall_px = np.abs(walls.offsets(np.argwhere(core) @ (1j, 1))).max(initial=0)
    if (
        core.sum() < MIN_PIXELS
        or max_wall_px < MIN_WALL_PX
        or np.quantile(np.abs(border - background), PLAIN_SHARE) > min_contrast
    ):
        return WallsRemoved(picture, mask)
    top_contrast = float(np.median(smooth[core])) or 1.0
    levels = contrast / top_contrast
    top, walls_like_top = _rough_top(
        np.asarray(smooth / top_contrast), solid, core, top_contrast < 0, foot, relative_height
    )
    rings, unmeasured = _OutlineRefiner(levels, top, foot, relative_height, walls_like_top).refine()
    if not rings:
        return WallsRemoved(picture, mask)
    inner = _eroded(top, 2).astype(np.float32)
    nearby = (cv2.blur(levels * inner, (11, 11)) + 1e-3) / (cv2.blur(inner, (11, 11)) + 1e-3)
    drawn = background + top_contrast * _coverage(rings, picture.shape) * np.where(inner > 0, levels, nearby)
    if len(unmeasured):
        mask = np.full_like(picture, 255) if mask is None else mask.copy()
        for position in unmeasured:
            cv2.circle(mask, (round(position.real), round(position.imag)), MASK_RADIUS_PX, (0,), cv2.FILLED)
    unseen_px = max(max_wall_px * walls_like_top, MIN_RELIABLE_NOTCH_PX)
    return WallsRemoved(np.asarray(np.rint(drawn).clip(0, 255), np.uint8), mask, float(unseen_px))


def _rough_top(
    levels: Floats, solid: Flags, core: Flags, dark: bool, foot: complex, relative_height: float
) -> tuple[Flags, bool]:
    """Return a rough mask of the top face, and whether some walls have the same level as the top face.

    `solid` marks what differs from the background, and `core` marks what is surely not an outer wall.
    """
    if not _has_faint_walls(levels, foot, relative_height):  # Whatever is faint must then be a shadow.
        solid = np.abs(levels) > 0.5
    like_top = np.abs(levels - 1) < DISTINCT_LEVEL
    possible_top = _erode_along_walls(solid, foot, relative_height) > 0.5
    band = _levels_of_walls(levels, solid, possible_top)
    walls = band[np.abs(band - 1) > DISTINCT_LEVEL]
    plain = like_top[core].mean() > PLAIN_SHARE
    if len(walls) <= NOTABLE_SHARE * len(band):  # The walls look like the top face or like the background.
        shaded = len(band) > MIN_PIXELS and np.median(np.abs(band - 1)) > DISTINCT_LEVEL / 4
        if shaded or _leftover_level(levels, foot, relative_height) < (MAX_LEFTOVER_SHADED if dark else MAX_LEFTOVER):
            return _erode_along_walls(levels.clip(0, 1), foot, relative_height) > 0.5, True
        return (levels > 0.5) & plain, False
    faint = np.mean(np.abs(walls) < FAINT_WALL_LEVEL) > NOTABLE_SHARE
    faint |= (
        np.mean(np.abs(walls) < 0.5) > NOTABLE_SHARE
        and _leftover_level(solid, foot, relative_height) > MAX_LEFTOVER_BINARY
    )
    walls_like_top = not faint and (
        len(walls) < (1 - NOTABLE_SHARE) * len(band) or np.ptp(np.quantile(band, (0.05, 0.95))) > DISTINCT_LEVEL
    )
    if not walls_like_top:  # Print that has the background's intensity is not a hole.
        possible_top |= _dilated(_eroded(like_top, 1), 2) & (
            _erode_along_walls(binary_fill_holes(solid), foot, relative_height) > 0.5
        )
    # On a plain top, whatever has the walls' levels is the wall of a hole too narrow to see through.
    low, high = np.quantile(walls, (0.02, 0.98)) + np.array([-DISTINCT_LEVEL, DISTINCT_LEVEL])
    walled = (~like_top & plain & (low < levels) & (levels < high)) | (
        ~possible_top & (np.abs(levels - 1) > DISTINCT_LEVEL / 2)
    )
    # The opening removes the thin seam of blur between two other levels.
    outer = _dilated(_eroded(walled | ~solid, 1), 1)
    top = (solid if faint else _eroded(possible_top, 1)) & ~outer
    return _dilated(_eroded(top, 1) if (walls > 1).any() else top, 1), bool(walls_like_top)


def _levels_of_walls(levels: Floats, solid: Flags, possible_top: Flags) -> Floats:
    """Return the levels of a region's side walls, which are its flat pixels outside the possible top face."""
    flat = cv2.morphologyEx(levels, cv2.MORPH_GRADIENT, _disc(1)) < DISTINCT_LEVEL
    return np.asarray(levels[_eroded(solid, 2) & flat & ~_dilated(possible_top, 1)])


def _has_faint_walls(levels: Floats, foot: complex, relative_height: float) -> bool:
    """Return whether the faint regions beside the high-contrast ones are side walls, and not shadows.

    They are walls if the high-contrast walls are shaded down to them, or if an edge shows where a wall would end.
    """
    strong = np.abs(levels) > 0.5
    possible_top = _erode_along_walls(strong, foot, relative_height) > 0.5
    barely_strong = np.abs(_levels_of_walls(levels, strong, possible_top)) < 0.5 + DISTINCT_LEVEL
    if np.count_nonzero(barely_strong) > NOTABLE_SHARE * len(barely_strong):
        return True
    walls = (_dilate_along_walls(strong, foot, relative_height) > 0.5) & ~_dilated(strong, 3)
    within = walls & _eroded(walls | _dilated(strong, 3), 2)
    beyond = _zoomed(levels, foot, 1 - relative_height)  # These are the levels one wall's height further down.
    steps = np.abs(levels - beyond)[within] if within.any() else np.zeros(1)
    most, some = np.quantile(steps, (0.25, 0.75)) > DISTINCT_LEVEL
    return bool(most or (some and _leftover_level(levels, foot, relative_height) > MAX_LEFTOVER_SHADED))


def _leftover_level(levels: Floats | Flags, foot: complex, relative_height: float) -> float:
    """Return the highest level that is left after an opening along the walls.

    It is high where the silhouette is thinner than a wall, so that it cannot be a top face together with its walls.
    """
    levels = np.asarray(cv2.GaussianBlur(levels.astype(np.float32), (0, 0), 0.8), np.float32)
    wall_px = abs(wall_offset(foot, complex(*levels.shape[::-1]) / 2, relative_height))
    relative_height *= max(1 - BLUR_RADIUS_PX / max(wall_px, BLUR_RADIUS_PX), 0)
    opened = _dilate_along_walls(_erode_along_walls(levels, foot, relative_height), foot, relative_height)
    leftover = np.minimum(levels, 0.6) - opened.clip(0.3)  # Only levels around the middle of an edge count.
    return float(leftover.max())


class _OutlineRefiner:
    """Refines the rough outline of the top face to subpixel accuracy."""

    def __init__(self, levels: Floats, top: Flags, foot: complex, relative_height: float, walls_like_top: bool) -> None:
        self.walls_like_top = walls_like_top
        self.levels = levels
        self.top = top.astype(np.float32)
        self.walls = SideWalls(foot, 1 / (1 - relative_height))
        contours = cv2.findContours(top.astype(np.uint8), cv2.RETR_LIST, cv2.CHAIN_APPROX_NONE)[0]
        self.rings = [_smoothed(each[::-1, 0] @ (1, 1j), 1.0) for each in contours if len(each) >= MIN_CONTOUR_PX]

    def refine(self) -> tuple[list[ComplexArray], ComplexArray]:
        """Return the refined rings of the top face, and the points on them where no edge shows."""
        unmeasured = np.zeros(0, complex)
        if not self.rings:
            return self.rings, unmeasured
        for _ in range(REFINEMENT_PASSES):
            rings = [resample_ring(np.r_[ring, ring[:1]]) for ring in self.rings]
            positions = np.concatenate([points for points, _ in rings])
            normals = -1j * np.concatenate([_smoothed(tangents, 1.5) for _, tangents in rings])
            normals /= np.maximum(np.abs(normals), 1e-9)
            offsets, measured = self._offsets(positions, normals)
            ends = np.cumsum([len(points) for points, _ in rings])[:-1]
            by_ring = zip(*(np.split(values, ends) for values in (positions, normals, offsets, measured)), strict=True)
            self.rings = [
                _interpolate_gaps(_smoothed(points, 0.5) + ring_normals * _smoothed(ring_offsets, 1.0).real, known)
                for points, ring_normals, ring_offsets, known in by_ring
            ]
            self.top = _coverage(self.rings, self.levels.shape)
            unmeasured = np.concatenate(self.rings)[~measured]
        return self.rings, unmeasured

    def _offsets(self, positions: ComplexArray, normals: ComplexArray) -> tuple[Floats, Flags]:
        """Return how far each point must move along its normal to reach the edge, and whether it was measured."""
        wall_offsets = self.walls.offsets(positions)
        widths = wall_width(wall_offsets, normals).clip(0)
        wide = _smoothed(widths, 3.0) > WIDE_WALL_PX
        bottoms = positions + wall_offsets * (widths > 0)
        beside = bottoms + normals * (BLUR_RADIUS_PX + 0.5) * np.array([[[1]], [[1 + 1j]], [[1 - 1j]]])
        occluded = _sample(self.top, self.walls.above(beside, _HEIGHT_SLICES)).max(axis=1) > 0.5
        # Where a wall runs out in a hole, a far edge meets its bottom in a cusp.
        cusped = occluded.any(axis=0) & (np.abs(wall_width(wall_offsets, normals)) < WIDE_WALL_PX / 2)
        clear = ~occluded[0]
        wall_levels = self._wall_levels(
            positions + wall_offsets / 2, np.angle(normals * wall_offsets.conj()), widths, clear
        )
        # The visible edge is the wall's upper one, its lower one, or a blend of both.
        # A blend lies farther out the more the wall looks like the top face.
        depth_shares = np.where(wide, wall_levels > STRONG_WALL_LEVEL, wall_levels.clip(0, 1)) * (clear & (widths > 0))
        middles = positions + depth_shares * wall_offsets
        narrow_widths = widths * (clear & ~wide)
        half_length = BLUR_RADIUS_PX + narrow_widths * np.maximum(depth_shares, 1 - depth_shares).clip(0.75)
        along = half_length * np.linspace(-1, 1, 17)[:, None]
        profiles = _sample(self.levels, middles + normals * along)
        steps = profiles[0] - profiles[-1]
        seen = (np.abs(steps) > DISTINCT_LEVEL) & (clear | (not self.walls_like_top))
        measured = seen & ~cusped & (clear | (np.abs(profiles[-1]) > DISTINCT_LEVEL))  # Otherwise a wall is in the way.
        profiles = (profiles - profiles[-1]) / np.where(seen, steps, 1)
        offsets = np.trapezoid(profiles, along, axis=0) - half_length
        if (sharp := seen & clear & (widths == 0)).any():
            blur = np.median(np.trapezoid(profiles * (1 - profiles), along, axis=0)[sharp]) * np.sqrt(np.pi)
            offsets += narrow_widths * (
                depth_shares
                - _narrow_wall_levels(profiles, along - offsets, narrow_widths, wall_levels, max(blur, 0.3))
            )
        return offsets.clip(-MAX_MOVE_PX, MAX_MOVE_PX) * measured, measured

    def _wall_levels(self, middles: ComplexArray, facings: Floats, widths: Floats, clear: Flags) -> Floats:
        """Return each wall's level. A narrow wall takes that of the wider walls that face most nearly its way."""
        wall_levels = _sample(self.levels, middles)
        known = np.flatnonzero(clear & (widths > min(WIDE_WALL_PX, 0.8 * widths.max())))
        if not len(known):
            return wall_levels
        known = known[facings[known].argsort()]
        filtered = cv2.medianBlur(wall_levels[known].astype(np.float32), 5).ravel()
        return np.asarray(np.where(widths > WIDE_WALL_PX, wall_levels, np.interp(facings, facings[known], filtered)))


def _interpolate_gaps(ring: ComplexArray, known: Flags) -> ComplexArray:
    """Replace each short unmeasured chain of a ring, and its unreliable ends, with a cubic spline."""
    chains = label(binary_dilation(np.tile(~known, 3), iterations=UNRELIABLE_POINTS))[0]
    short = (chains > 0) & (np.bincount(chains)[chains] <= MAX_BRIDGE_PX)
    if not short.any() or np.count_nonzero(~short) < 3 * MIN_CONTOUR_PX:
        return ring
    positions = np.tile(ring, 3)
    knots = np.flatnonzero(~short)[::UNRELIABLE_POINTS]
    curve = CubicSpline(knots, positions[knots])(np.arange(len(positions)))
    cuts_corner = np.isin(chains, chains[np.abs(curve - positions) > MAX_BRIDGE_OFFSET_PX])
    return np.asarray(np.where(short & ~cuts_corner, curve, positions).reshape(3, -1)[1])


def _narrow_wall_levels(profiles: Floats, along: Floats, widths: Floats, priors: Floats, blur: float) -> Floats:
    """Estimate narrow walls' levels from the profile of their one blurred edge. `along` is 0 at its centroid."""
    narrow = np.flatnonzero(widths)
    candidates = np.linspace(0, 1.5, 31)[:, None, None]
    tops = -candidates * widths[narrow] - along[:, narrow]
    expected = (1 - candidates) * ndtr(tops / blur) + candidates * ndtr((tops + widths[narrow]) / blur)
    residuals = gaussian_filter1d(((expected - profiles[:, narrow]) ** 2).mean(axis=1), 4.0) if len(narrow) else 0.0
    found = priors.copy()
    found[narrow] = candidates.ravel()[
        (residuals + PRIOR_WEIGHT * (candidates[:, 0] - priors[narrow]) ** 2).argmin(axis=0)
    ]
    return found


def _coverage(rings: list[ComplexArray], shape: tuple[int, int]) -> Floats:
    """Return the share of each pixel that the rings enclose."""
    corner = np.array(shape[::-1]) - 1
    return pixel_coverage(
        [np.r_[ring, ring[:1]].view(float).reshape(-1, 2).clip(0, corner - 1) for ring in rings], shape
    )


def _sample(values: Floats, positions: ComplexArray) -> Floats:
    """Sample an image at positions by bilinear interpolation."""
    return np.asarray(map_coordinates(values, [positions.imag, positions.real], order=1, mode="nearest"))


def _smoothed(ring: ComplexArray, sigma: float) -> ComplexArray:
    """Smooth values along a closed ring with a Gaussian."""
    return np.asarray(gaussian_filter1d(ring, sigma, mode="wrap"))


def _erode_along_walls(values: Floats | Flags, foot: complex, relative_height: float) -> Floats:
    """Erode the walls away: return the minimum of each pixel and all that lie below it, down to the work plane."""
    values = values.astype(np.float32)
    return reduce(
        np.minimum, (_zoomed(values, foot, zoom) for zoom in np.linspace(1, 1 - relative_height, _HEIGHT_SLICES))
    )


def _dilate_along_walls(values: Floats | Flags, foot: complex, relative_height: float) -> Floats:
    """Add walls: return the maximum of each pixel and all that lie above it, up to the top face."""
    values = values.astype(np.float32)
    return reduce(
        np.maximum,
        (_zoomed(values, foot, 1 / zoom) for zoom in np.linspace(1, 1 - relative_height, 2 * _HEIGHT_SLICES)),
    )


def _zoomed(values: Floats, about: complex, zoom: float) -> Floats:
    """Return an image in which each pixel has the value that lies `zoom` times as far from a point."""
    shift = about * (1 - zoom)
    move = np.array([[zoom, 0, shift.real], [0, zoom, shift.imag]])
    flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    return np.asarray(cv2.warpAffine(values, move, values.shape[::-1], flags=flags), np.float32)


def _eroded(flags: Flags, radius_px: int) -> Flags:
    return np.asarray(cv2.erode(flags.astype(np.uint8), _disc(radius_px)) > 0)


def _dilated(flags: Flags, radius_px: int) -> Flags:
    return np.asarray(cv2.dilate(flags.astype(np.uint8), _disc(radius_px)) > 0)


def _disc(radius_px: int) -> Grey:
    return np.asarray(cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (2 * radius_px + 1,) * 2))
