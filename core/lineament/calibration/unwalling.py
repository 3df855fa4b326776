"""A rectified picture of a thick part without its side walls, which would not turn with the part.

Tones give a rough top. Each point of its outline is then measured at the edge of its wall that shows best, and the top
is drawn anew. Points are x + iy, and a *relief* is 0 on the ground and 1 on the top.
"""

from __future__ import annotations

from typing import NamedTuple

import cv2
import numpy as np
from scipy.ndimage import binary_fill_holes, gaussian_filter1d, map_coordinates
from scipy.special import ndtr

from lineament.arrays import Flags, Floats, Grey, Places
from lineament.inspection.outline import resampled
from lineament.model.shape import coverage

LEAST_WALL_PX = 0.7  # a picture whose walls can be no wider is left alone
WIDE_WALL_PX = 5.5  # a narrower wall's two edges blur into one
SIDE_PX = 2.3  # from an edge to where its blur has ended
UNKNOWN_PX = 4  # masked around an edge that the part itself screens
UNSURE_PX = 8.0  # a narrower notch may be misdrawn, whatever its walls look like
LEAST_PIXELS, LEAST_CONTOUR_PX = 100, 10
# Reliefs.
DISTINCT = 0.14  # by which two tones must differ to be told apart
FAINT_WALL, STRONG_WALL = 0.35, 0.6  # under the first, others may be lost in the ground; over the second, see below
UNSWEPT, UNSWEPT_SOLID = 0.078, 0.28  # a silhouette with more left over is no top swept down its walls
# Shares.
PLAIN, NOTABLE = 0.8, 0.06
GUESS_WEIGHT = 1e-3  # against a profile's mean squared misfit
_STEPS = 8  # down a wall


class Unwalled(NamedTuple):
    picture: Grey
    mask: Grey | None  # also leaves out the edges that walls hide
    unseen_hole_px: float = 0.0  # a narrower hole or notch may have been taken for a wall


def without_walls(picture: Grey, mask: Grey | None, foot: complex, magnification: float) -> Unwalled:
    """`foot` lies straight below the camera. A picture whose ground is not plain is left as it is."""
    border = np.concatenate([picture[0], picture[-1], picture[:, 0], picture[:, -1]])
    ground, share = float(np.median(border)), 1 - 1 / magnification
    rises = picture.astype(np.float32) - ground
    smooth = cv2.GaussianBlur(rises, (0, 0), 0.6)
    least = DISTINCT * float(np.percentile(np.abs(smooth), 98))
    solid = np.abs(smooth) > least
    core = _eroded(_unswept(solid, foot, share) > 0.5, 2)
    drop_px = share * np.abs(np.argwhere(core) @ (1j, 1) - foot).max(initial=0)
    if core.sum() < LEAST_PIXELS or drop_px < LEAST_WALL_PX or np.quantile(np.abs(border - ground), PLAIN) > least:
        return Unwalled(picture, mask)
    face = float(np.median(smooth[core])) or 1.0
    relief = rises / face
    top, veiled = _rough_top(np.asarray(smooth / face), solid, core, foot, share)
    rings, unknown = _Outline(relief, top, foot, share, veiled).measured()
    if not rings:
        return Unwalled(picture, mask)
    inner = _eroded(top, 2).astype(np.float32)
    nearby = (cv2.blur(relief * inner, (11, 11)) + 1e-3) / (cv2.blur(inner, (11, 11)) + 1e-3)
    drawn = ground + face * _coverage(rings, picture.shape) * np.where(inner > 0, relief, nearby)
    if len(unknown):
        mask = np.full_like(picture, 255) if mask is None else mask.copy()
        for place in unknown:
            cv2.circle(mask, (round(place.real), round(place.imag)), UNKNOWN_PX, (0,), cv2.FILLED)
    unseen_px = max(drop_px * veiled, UNSURE_PX)
    return Unwalled(np.asarray(np.rint(drawn).clip(0, 255), np.uint8), mask, float(unseen_px))


def _rough_top(relief: Floats, solid: Flags, core: Flags, foot: complex, share: float) -> tuple[Flags, bool]:
    """And whether some walls look like it. `core` is surely no outer wall."""
    like_top, unswept = np.abs(relief - 1) < DISTINCT, _unswept(solid, foot, share) > 0.5
    flat = cv2.morphologyEx(relief, cv2.MORPH_GRADIENT, _disc(1)) < DISTINCT
    band = relief[_eroded(solid, 2) & flat & ~_dilated(unswept, 1)]  # walls, but for those that look like the ground
    walls, plain = band[np.abs(band - 1) > DISTINCT], like_top[core].mean() > PLAIN
    if len(walls) <= NOTABLE * len(band):  # then walls look just like the top, or else like the ground
        shaded = len(band) > LEAST_PIXELS and np.median(np.abs(band - 1)) > DISTINCT / 4
        if shaded or _unswept_relief(relief, foot, share) < UNSWEPT:
            return _unswept(relief.clip(0, 1), foot, share) > 0.5, True
        return (relief > 0.5) & plain, False
    faint = np.mean(np.abs(walls) < FAINT_WALL) > NOTABLE
    faint |= np.mean(np.abs(walls) < 0.5) > NOTABLE and _unswept_relief(solid, foot, share) > UNSWEPT_SOLID
    veiled = not faint and (
        len(walls) < (1 - NOTABLE) * len(band) or np.ptp(np.quantile(band, (0.05, 0.95))) > DISTINCT
    )
    if not veiled:  # a print in the ground's tone is no gap to see through
        unswept = _unswept(binary_fill_holes(solid), foot, share) > 0.5
    # On a plain top, whatever has the walls' tones is the wall of a hole too narrow to see through.
    low, high = np.quantile(walls, (0.02, 0.98)) + np.array([-DISTINCT, DISTINCT])
    walled = (~like_top & plain & (low < relief) & (relief < high)) | (~unswept & (np.abs(relief - 1) > DISTINCT / 2))
    outer = _dilated(_eroded(walled | ~solid, 1), 1)  # not the thin seam of blur between two other tones
    top = (solid if faint else _eroded(unswept, 1)) & ~outer
    return _dilated(_eroded(top, 1) if (walls > 1).any() else top, 1), bool(veiled)


def _unswept_relief(relief: Floats | Flags, foot: complex, share: float) -> float:
    """The most of a silhouette that lies on no stretch of it as long as a wall is high."""
    relief = np.asarray(cv2.GaussianBlur(relief.astype(np.float32), (0, 0), 0.8), np.float32)
    drop_px = share * abs(complex(*relief.shape[::-1]) / 2 - foot)
    share *= max(1 - SIDE_PX / drop_px, 0)
    core = _unswept(relief, foot, share)
    swept = np.max([_zoomed(core, foot, 1 / zoom) for zoom in np.linspace(1, 1 - share, 2 * _STEPS)], axis=0)
    left = np.minimum(relief, 0.6) - swept.clip(0.3)  # around the middle of an edge
    return float(left.max())


class _Outline:
    def __init__(self, relief: Floats, top: Flags, foot: complex, share: float, veiled: bool) -> None:
        self.veiled = veiled
        self.relief, self.top, self.foot, self.share = relief, top.astype(np.float32), foot, share
        contours = cv2.findContours(top.astype(np.uint8), cv2.RETR_LIST, cv2.CHAIN_APPROX_NONE)[0]
        self.rings = [_smoothed(each[::-1, 0] @ (1, 1j), 1.0) for each in contours if len(each) >= LEAST_CONTOUR_PX]

    def measured(self) -> tuple[list[Places], Places]:
        """The top's rings, and the places on them where no edge shows."""
        unknown = np.zeros(0, complex)
        for _ in range(4 if self.rings else 0):
            rings = [resampled(np.r_[ring, ring[:1]]) for ring in self.rings]
            places = np.concatenate([places for places, _ in rings])
            normals = -1j * np.concatenate([_smoothed(tangents, 1.5) for _, tangents in rings])
            normals /= np.maximum(np.abs(normals), 1e-9)
            offsets, seen = self._offsets(places, normals)
            ends = np.cumsum([len(places) for places, _ in rings])[:-1]
            moves = zip(*(np.split(values, ends) for values in (places, normals, offsets)), strict=True)
            self.rings = [_smoothed(at, 0.5) + way * _smoothed(far, 1.0).real for at, way, far in moves]
            self.top = _coverage(self.rings, self.relief.shape)
            unknown = places[~seen & ~np.roll(seen, 1) & ~np.roll(seen, -1)]
        return self.rings, unknown

    def _offsets(self, places: Places, normals: Places) -> tuple[Floats, Flags]:
        drops = (self.foot - places) * self.share
        widths = (drops * normals.conj()).real.clip(0)
        wide, bottoms = widths > WIDE_WALL_PX, places + drops * (widths > 0)
        rises = np.linspace(1, 1 / (1 - self.share), _STEPS)[:, None]
        clear = _at(self.top, self.foot + (bottoms + (SIDE_PX + 0.5) * normals - self.foot) * rises).max(axis=0) < 0.5
        walls = self._wall_tones(places + drops / 2, np.angle(normals / drops), widths, clear)
        # The wall's upper edge, its lower one, or both in one, which lie farther out the more it looks like the top.
        shares = np.where(wide, walls > STRONG_WALL, walls) * (clear & (widths > 0))
        middles = places + shares * drops
        blurred = widths * (clear & ~wide)
        reach = SIDE_PX + blurred * np.maximum(walls, 1 - walls).clip(0.75)
        along = reach * np.linspace(-1, 1, 17)[:, None]
        profiles = _at(self.relief, middles + normals * along)
        steps = profiles[0] - profiles[-1]
        seen = (np.abs(steps) > DISTINCT) & (clear | (not self.veiled))
        moved = seen & (clear | (np.abs(profiles[-1]) > DISTINCT))  # else a wall of unknown width lies between
        profiles = (profiles - profiles[-1]) / np.where(seen, steps, 1)
        offsets = np.trapezoid(profiles, along, axis=0) - reach
        if (sharp := seen & clear & (widths == 0)).any():
            blur = np.median(np.trapezoid(profiles * (1 - profiles), along, axis=0)[sharp]) * np.sqrt(np.pi)
            offsets += blurred * (walls - _blurred_tones(profiles, along - offsets, blurred, walls, max(blur, 0.3)))
        return offsets.clip(-1.5, 1.5) * moved, seen

    def _wall_tones(self, middles: Places, facings: Floats, widths: Floats, clear: Flags) -> Floats:
        """Each wall's relief. A narrow one takes that of the wider ones that face most nearly its way."""
        tones = _at(self.relief, middles)
        known = np.flatnonzero(clear & (widths > min(WIDE_WALL_PX, 0.8 * widths.max())))
        if not len(known):
            return tones
        known = known[facings[known].argsort()]
        steady = cv2.medianBlur(tones[known].astype(np.float32), 5).ravel()
        return np.asarray(np.where(widths > WIDE_WALL_PX, tones, np.interp(facings, facings[known], steady)))


def _blurred_tones(profiles: Floats, along: Floats, widths: Floats, guesses: Floats, blur: float) -> Floats:
    """The reliefs of narrow walls, from the shape of the one edge that each makes. `along` is 0 at its centroid."""
    at, tones = np.flatnonzero(widths), np.linspace(0, 1.5, 31)[:, None, None]
    tops = -tones * widths[at] - along[:, at]
    expected = (1 - tones) * ndtr(tops / blur) + tones * ndtr((tops + widths[at]) / blur)
    misfits = gaussian_filter1d(((expected - profiles[:, at]) ** 2).mean(axis=1), 4.0) if len(at) else 0.0
    found = guesses.copy()
    found[at] = tones.ravel()[(misfits + GUESS_WEIGHT * (tones[:, 0] - guesses[at]) ** 2).argmin(axis=0)]
    return found


def _coverage(rings: list[Places], shape: tuple[int, int]) -> Floats:
    corner = np.array(shape[::-1]) - 1
    return coverage([np.r_[ring, ring[:1]].view(float).reshape(-1, 2).clip(0, corner - 1) for ring in rings], shape)


def _at(values: Floats, places: Places) -> Floats:
    return np.asarray(map_coordinates(values, [places.imag, places.real], order=1, mode="nearest"))


def _smoothed(ring: Places, sigma: float) -> Places:
    return np.asarray(gaussian_filter1d(ring, sigma, mode="wrap"))


def _unswept(values: Floats | Flags, foot: complex, share: float) -> Floats:
    """The least of each pixel and all that lie below it, down to the work plane."""
    values = values.astype(np.float32)
    return np.asarray(np.min([_zoomed(values, foot, zoom) for zoom in np.linspace(1, 1 - share, _STEPS)], axis=0))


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
