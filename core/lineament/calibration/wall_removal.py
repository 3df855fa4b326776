"""A rectified picture of a thick part without its side walls, which would not turn with the part.

Tones give a rough top. Each point of its outline is then measured at the edge of its wall that shows best, and the top
is drawn anew. Points are x + iy, and a *relief* is 0 on the ground and 1 on the top.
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
from lineament.geometry.shape import coverage
from lineament.geometry.side_walls import SideWalls, wall_offset, wall_width
from lineament.runtime.arrays import ComplexArray, Flags, Floats, Grey

MIN_WALL_PX = 0.7  # a picture whose walls can be no wider is left alone
WIDE_WALL_PX = 5.5  # a narrower wall's two edges blur into one
SIDE_PX = 2.3  # from an edge to where its blur has ended
UNKNOWN_PX = 4  # masked around an edge that the part itself screens
UNSURE_PX = 8.0  # a narrower notch may be misdrawn, whatever its walls look like
SPOILT_POINTS, LONGEST_BRIDGE_PX = 3, 28  # on each side of a stretch that cannot be measured; of it and those
FARTHEST_BRIDGE_PX = 3.0  # from the rough outline
MIN_PIXELS, MIN_CONTOUR_PX = 100, 10
# Reliefs.
DISTINCT = 0.14  # by which two tones must differ to be told apart
FAINT_WALL = 0.35  # where some walls have less, others may be lost in the ground
STRONG_WALL = 0.6  # a wall with more is measured at its lower edge
UNSWEPT, UNSWEPT_SOLID = 0.078, 0.28  # a silhouette with more left over is no top swept down its walls
UNSWEPT_SHADED = 0.2  # beside shadows, and so for a dark part, whose walls hardly ever are as bright as the ground
# Shares.
PLAIN, NOTABLE = 0.8, 0.06
GUESS_WEIGHT = 1e-3  # against a profile's mean squared misfit
_STEPS = 8  # down a wall


class WallsRemoved(NamedTuple):
    picture: Grey
    mask: Grey | None  # also leaves out the edges that walls hide
    unseen_hole_px: float = 0.0  # a narrower hole or notch may have been taken for a wall


def without_walls(picture: Grey, mask: Grey | None, foot: complex, magnification: float) -> WallsRemoved:
    """`foot` lies straight below the camera. A picture whose ground is not plain is left as it is."""
    border = border_pixels(picture)
    walls = SideWalls(foot, magnification)
    ground, share = float(np.median(border)), walls.relative_height
    rises = picture.astype(np.float32) - ground
    smooth = cv2.GaussianBlur(rises, (0, 0), 0.6)
    least = DISTINCT * float(np.percentile(np.abs(smooth), 98))
    solid = np.abs(smooth) > least
    core = _eroded(_unswept(solid, foot, share) > 0.5, 2)
    drop_px = np.abs(walls.offsets(np.argwhere(core) @ (1j, 1))).max(initial=0)
    if core.sum() < MIN_PIXELS or drop_px < MIN_WALL_PX or np.quantile(np.abs(border - ground), PLAIN) > least:
        return WallsRemoved(picture, mask)
    face = float(np.median(smooth[core])) or 1.0
    relief = rises / face
    top, veiled = _rough_top(np.asarray(smooth / face), solid, core, face < 0, foot, share)
    rings, unknown = _Outline(relief, top, foot, share, veiled).measured()
    if not rings:
        return WallsRemoved(picture, mask)
    inner = _eroded(top, 2).astype(np.float32)
    nearby = (cv2.blur(relief * inner, (11, 11)) + 1e-3) / (cv2.blur(inner, (11, 11)) + 1e-3)
    drawn = ground + face * _coverage(rings, picture.shape) * np.where(inner > 0, relief, nearby)
    if len(unknown):
        mask = np.full_like(picture, 255) if mask is None else mask.copy()
        for place in unknown:
            cv2.circle(mask, (round(place.real), round(place.imag)), UNKNOWN_PX, (0,), cv2.FILLED)
    unseen_px = max(drop_px * veiled, UNSURE_PX)
    return WallsRemoved(np.asarray(np.rint(drawn).clip(0, 255), np.uint8), mask, float(unseen_px))


def _rough_top(
    relief: Floats, solid: Flags, core: Flags, dark: bool, foot: complex, share: float
) -> tuple[Flags, bool]:
    """And whether some walls look like it. `core` is surely no outer wall."""
    if not _has_faint_walls(relief, foot, share):  # then what is faint is a shadow
        solid = np.abs(relief) > 0.5
    like_top, unswept = np.abs(relief - 1) < DISTINCT, _unswept(solid, foot, share) > 0.5
    flat = cv2.morphologyEx(relief, cv2.MORPH_GRADIENT, _disc(1)) < DISTINCT
    band = relief[_eroded(solid, 2) & flat & ~_dilated(unswept, 1)]  # walls, but for those that look like the ground
    walls, plain = band[np.abs(band - 1) > DISTINCT], like_top[core].mean() > PLAIN
    if len(walls) <= NOTABLE * len(band):  # then walls look just like the top, or else like the ground
        shaded = len(band) > MIN_PIXELS and np.median(np.abs(band - 1)) > DISTINCT / 4
        if shaded or _unswept_relief(relief, foot, share) < (UNSWEPT_SHADED if dark else UNSWEPT):
            return _unswept(relief.clip(0, 1), foot, share) > 0.5, True
        return (relief > 0.5) & plain, False
    faint = np.mean(np.abs(walls) < FAINT_WALL) > NOTABLE
    faint |= np.mean(np.abs(walls) < 0.5) > NOTABLE and _unswept_relief(solid, foot, share) > UNSWEPT_SOLID
    veiled = not faint and (
        len(walls) < (1 - NOTABLE) * len(band) or np.ptp(np.quantile(band, (0.05, 0.95))) > DISTINCT
    )
    if not veiled:  # a print in the ground's tone is no gap to see through
        unswept |= _dilated(_eroded(like_top, 1), 2) & (_unswept(binary_fill_holes(solid), foot, share) > 0.5)
    # On a plain top, whatever has the walls' tones is the wall of a hole too narrow to see through.
    low, high = np.quantile(walls, (0.02, 0.98)) + np.array([-DISTINCT, DISTINCT])
    walled = (~like_top & plain & (low < relief) & (relief < high)) | (~unswept & (np.abs(relief - 1) > DISTINCT / 2))
    outer = _dilated(_eroded(walled | ~solid, 1), 1)  # not the thin seam of blur between two other tones
    top = (solid if faint else _eroded(unswept, 1)) & ~outer
    return _dilated(_eroded(top, 1) if (walls > 1).any() else top, 1), bool(veiled)


def _has_faint_walls(relief: Floats, foot: complex, share: float) -> bool:
    """Whether a step shows where the walls of the strong tones would end."""
    strong = np.abs(relief) > 0.5
    walls = (_swept(strong, foot, share) > 0.5) & ~_dilated(strong, 3)
    within = walls & _eroded(walls | _dilated(strong, 3), 2)
    beyond = _zoomed(relief, foot, 1 - share)  # a wall's height further down
    steps = np.abs(relief - beyond)[within] if within.any() else np.zeros(1)
    most, some = np.quantile(steps, (0.25, 0.75)) > DISTINCT
    return bool(most or (some and _unswept_relief(relief, foot, share) > UNSWEPT_SHADED))


def _unswept_relief(relief: Floats | Flags, foot: complex, share: float) -> float:
    """The most of a silhouette that lies on no stretch of it as long as a wall is high."""
    relief = np.asarray(cv2.GaussianBlur(relief.astype(np.float32), (0, 0), 0.8), np.float32)
    drop_px = abs(wall_offset(foot, complex(*relief.shape[::-1]) / 2, share))
    share *= max(1 - SIDE_PX / max(drop_px, SIDE_PX), 0)
    swept = _swept(_unswept(relief, foot, share), foot, share)
    left = np.minimum(relief, 0.6) - swept.clip(0.3)  # around the middle of an edge
    return float(left.max())


class _Outline:
    def __init__(self, relief: Floats, top: Flags, foot: complex, share: float, veiled: bool) -> None:
        self.veiled = veiled
        self.relief, self.top, self.walls = relief, top.astype(np.float32), SideWalls(foot, 1 / (1 - share))
        contours = cv2.findContours(top.astype(np.uint8), cv2.RETR_LIST, cv2.CHAIN_APPROX_NONE)[0]
        self.rings = [_smoothed(each[::-1, 0] @ (1, 1j), 1.0) for each in contours if len(each) >= MIN_CONTOUR_PX]

    def measured(self) -> tuple[list[ComplexArray], ComplexArray]:
        """The top's rings, and the places on them where no edge shows."""
        unknown = np.zeros(0, complex)
        for _ in range(4 if self.rings else 0):
            rings = [resample_ring(np.r_[ring, ring[:1]]) for ring in self.rings]
            places = np.concatenate([places for places, _ in rings])
            normals = -1j * np.concatenate([_smoothed(tangents, 1.5) for _, tangents in rings])
            normals /= np.maximum(np.abs(normals), 1e-9)
            offsets, sure = self._offsets(places, normals)
            ends = np.cumsum([len(places) for places, _ in rings])[:-1]
            moves = zip(*(np.split(values, ends) for values in (places, normals, offsets, sure)), strict=True)
            self.rings = [
                _bridged(_smoothed(at, 0.5) + way * _smoothed(far, 1.0).real, known) for at, way, far, known in moves
            ]
            self.top, unknown = _coverage(self.rings, self.relief.shape), np.concatenate(self.rings)[~sure]
        return self.rings, unknown

    def _offsets(self, places: ComplexArray, normals: ComplexArray) -> tuple[Floats, Flags]:
        drops = self.walls.offsets(places)
        widths = wall_width(drops, normals).clip(0)
        wide, bottoms = _smoothed(widths, 3.0) > WIDE_WALL_PX, places + drops * (widths > 0)
        beside = bottoms + normals * (SIDE_PX + 0.5) * np.array([[[1]], [[1 + 1j]], [[1 - 1j]]])
        screens = _at(self.top, self.walls.above(beside, _STEPS)).max(axis=1) > 0.5
        # Where a wall runs out in a hole, a far edge meets its bottom in a cusp.
        cusped = screens.any(axis=0) & (np.abs(wall_width(drops, normals)) < WIDE_WALL_PX / 2)
        clear = ~screens[0]
        walls = self._wall_tones(places + drops / 2, np.angle(normals * drops.conj()), widths, clear)
        # The wall's upper edge, its lower one, or both in one, which lie farther out the more it looks like the top.
        shares = np.where(wide, walls > STRONG_WALL, walls.clip(0, 1)) * (clear & (widths > 0))
        middles = places + shares * drops
        blurred = widths * (clear & ~wide)
        reach = SIDE_PX + blurred * np.maximum(shares, 1 - shares).clip(0.75)
        along = reach * np.linspace(-1, 1, 17)[:, None]
        profiles = _at(self.relief, middles + normals * along)
        steps = profiles[0] - profiles[-1]
        seen = (np.abs(steps) > DISTINCT) & (clear | (not self.veiled))
        moved = seen & ~cusped & (clear | (np.abs(profiles[-1]) > DISTINCT))  # else a wall lies between
        profiles = (profiles - profiles[-1]) / np.where(seen, steps, 1)
        offsets = np.trapezoid(profiles, along, axis=0) - reach
        if (sharp := seen & clear & (widths == 0)).any():
            blur = np.median(np.trapezoid(profiles * (1 - profiles), along, axis=0)[sharp]) * np.sqrt(np.pi)
            offsets += blurred * (shares - _blurred_tones(profiles, along - offsets, blurred, walls, max(blur, 0.3)))
        return offsets.clip(-1.5, 1.5) * moved, moved

    def _wall_tones(self, middles: ComplexArray, facings: Floats, widths: Floats, clear: Flags) -> Floats:
        """Each wall's relief. A narrow one takes that of the wider ones that face most nearly its way."""
        tones = _at(self.relief, middles)
        known = np.flatnonzero(clear & (widths > min(WIDE_WALL_PX, 0.8 * widths.max())))
        if not len(known):
            return tones
        known = known[facings[known].argsort()]
        steady = cv2.medianBlur(tones[known].astype(np.float32), 5).ravel()
        return np.asarray(np.where(widths > WIDE_WALL_PX, tones, np.interp(facings, facings[known], steady)))


def _bridged(ring: ComplexArray, known: Flags) -> ComplexArray:
    """With a smooth curve across each short stretch that could not be measured, and its spoilt ends."""
    stretches = label(binary_dilation(np.tile(~known, 3), iterations=SPOILT_POINTS))[0]
    short = (stretches > 0) & (np.bincount(stretches)[stretches] <= LONGEST_BRIDGE_PX)
    if not short.any() or np.count_nonzero(~short) < 3 * MIN_CONTOUR_PX:
        return ring
    places, knots = np.tile(ring, 3), np.flatnonzero(~short)[::SPOILT_POINTS]
    curve = CubicSpline(knots, places[knots])(np.arange(len(places)))
    cuts_corner = np.isin(stretches, stretches[np.abs(curve - places) > FARTHEST_BRIDGE_PX])
    return np.asarray(np.where(short & ~cuts_corner, curve, places).reshape(3, -1)[1])


def _blurred_tones(profiles: Floats, along: Floats, widths: Floats, guesses: Floats, blur: float) -> Floats:
    """The reliefs of narrow walls, from the shape of the one edge that each makes. `along` is 0 at its centroid."""
    at, tones = np.flatnonzero(widths), np.linspace(0, 1.5, 31)[:, None, None]
    tops = -tones * widths[at] - along[:, at]
    expected = (1 - tones) * ndtr(tops / blur) + tones * ndtr((tops + widths[at]) / blur)
    misfits = gaussian_filter1d(((expected - profiles[:, at]) ** 2).mean(axis=1), 4.0) if len(at) else 0.0
    found = guesses.copy()
    found[at] = tones.ravel()[(misfits + GUESS_WEIGHT * (tones[:, 0] - guesses[at]) ** 2).argmin(axis=0)]
    return found


def _coverage(rings: list[ComplexArray], shape: tuple[int, int]) -> Floats:
    corner = np.array(shape[::-1]) - 1
    return coverage([np.r_[ring, ring[:1]].view(float).reshape(-1, 2).clip(0, corner - 1) for ring in rings], shape)


def _at(values: Floats, places: ComplexArray) -> Floats:
    return np.asarray(map_coordinates(values, [places.imag, places.real], order=1, mode="nearest"))


def _smoothed(ring: ComplexArray, sigma: float) -> ComplexArray:
    return np.asarray(gaussian_filter1d(ring, sigma, mode="wrap"))


def _unswept(values: Floats | Flags, foot: complex, share: float) -> Floats:
    """The least of each pixel and all that lie below it, down to the work plane."""
    values = values.astype(np.float32)
    return reduce(np.minimum, (_zoomed(values, foot, zoom) for zoom in np.linspace(1, 1 - share, _STEPS)))


def _swept(values: Floats | Flags, foot: complex, share: float) -> Floats:
    """The most of each pixel and all that lie above it, up to the top."""
    values = values.astype(np.float32)
    return reduce(np.maximum, (_zoomed(values, foot, 1 / zoom) for zoom in np.linspace(1, 1 - share, 2 * _STEPS)))


def _zoomed(values: Floats, about: complex, zoom: float) -> Floats:
    """Each pixel takes the value that lies `zoom` times as far from a point."""
    shift = about * (1 - zoom)
    move, flags = np.array([[zoom, 0, shift.real], [0, zoom, shift.imag]]), cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    return np.asarray(cv2.warpAffine(values, move, values.shape[::-1], flags=flags), np.float32)


def _eroded(flags: Flags, px: int) -> Flags:
    return np.asarray(cv2.erode(flags.astype(np.uint8), _disc(px)) > 0)


def _dilated(flags: Flags, px: int) -> Flags:
    return np.asarray(cv2.dilate(flags.astype(np.uint8), _disc(px)) > 0)


def _disc(px: int) -> Grey:
    return np.asarray(cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (2 * px + 1,) * 2))
