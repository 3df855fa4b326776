"""Aligning a further example of a part with an earlier one, so that both share an origin and an angle 0."""

from __future__ import annotations

from typing import NamedTuple

import cv2
import numpy as np

from lineament.appearance.matcher import AppearanceMatcher, Frame, Match
from lineament.appearance.objects import FoundObject
from lineament.extract.colour import as_one_channel
from lineament.extract.crop_source import CropSource
from lineament.learn.appearance import learn_appearance
from lineament.model.appearance_bank import AppearancePacker, Appearances
from lineament.model.model import MODEL_HEADER
from lineament.runtime.arrays import Flags, Floats, Grey

SCALE_RANGE = (0.6, 1.6)  # An example of the same side may differ in size by these factors.
MATCHES_TRIED = 6  # This many of the comparator's poses are refined by correlation.
CORRELATION_SIDE_PX = 200  # The correlation uses pictures whose longer side is at most this.
CORRELATION_STEPS = (cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, 30, 1e-5)
MAX_CORRECTION_SHARE = 0.12  # Correlation may move the part's farthest point by this share of its reach.
LOG_ODDS_PER_OVERLAP = 20.0  # The overlap of the two outlines counts this much against the comparator's log-odds.
CRISP_OVERLAP_WEIGHT = 100.0  # For crisp silhouettes it counts this many times more.
MIN_OVERLAP = 0.6  # The outlines of one side have at least this intersection over union.
MIN_CRISP_OVERLAP = 0.9  # Those of crisp silhouettes have at least this.
MIN_LOG_ODDS = -5.0  # With less, the comparator is sure that it sees another side.


class Shown(NamedTuple):
    """A picture, and which of its pixels are the part."""

    picture: Grey
    filled: Flags
    crisp: bool


class Alignment(NamedTuple):
    """A point z of the first picture lies at `shift + rotation * z` in the second."""

    shift: complex
    rotation: complex

    def warped(self, second: Grey, shape: tuple[int, ...]) -> Grey:
        """Return the second picture, or a mask of it, as it lies on a first picture of this shape."""
        flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
        return np.asarray(cv2.warpAffine(second, self.matrix(), shape[1::-1], None, flags, cv2.BORDER_REPLICATE))

    def matrix(self) -> Floats:
        """Return the map as a 2×3 matrix."""
        shift, rotation = self
        return np.array([[rotation.real, -rotation.imag, shift.real], [rotation.imag, rotation.real, shift.imag]])

    def warped_mask(self, filled: Flags, shape: tuple[int, ...]) -> Flags:
        """Return a mask of the second picture as it lies on the first. It is empty beyond the second's border."""
        padded = Alignment(self.shift + 1 + 1j, self.rotation)
        return padded.warped(np.pad(filled.view(np.uint8) * 255, 1), shape) > 127


def align_examples(first: Shown, second: Shown) -> Alignment | None:
    """Return where the part of one picture lies in another, or None if they show different sides."""
    taught, seen = (learn_appearance(each.picture, each.filled, crisp=each.crisp) for each in (first, second))
    header = np.zeros(1, MODEL_HEADER)
    header["min_scale"], header["max_scale"], header["reported_symmetry"] = *SCALE_RANGE, 1
    packer = AppearancePacker()
    packer.add(0, [taught])
    matcher = AppearanceMatcher(header, Appearances(packer.pack()))
    frame = Frame(
        CropSource(as_one_channel(second.picture)), CropSource(second.picture) if second.picture.ndim == 3 else None
    )
    found = FoundObject(0.0, seen.centroid, seen.radius, seen.elongation * seen.axis**2)
    crisp = first.crisp and second.crisp
    best, best_merit = None, -np.inf
    for match in matcher.align(frame, matcher.candidates(frame, [found]), lambda: False)[:MATCHES_TRIED]:
        shift, rotation = _refined(first, second, match, taught.centroid, taught.reach)
        refined = match._replace(
            pose=match.pose._replace(centroid=shift + rotation * taught.centroid, rotation=rotation)
        )
        pose = matcher.at_best_angle(frame, refined)[0].pose
        alignment = Alignment(pose.centroid - pose.rotation * taught.centroid, pose.rotation)
        filled = alignment.warped_mask(second.filled, first.filled.shape)
        shared = np.count_nonzero(filled & first.filled)
        overlap = shared / (
            np.count_nonzero(first.filled) + np.count_nonzero(second.filled) / abs(alignment.rotation) ** 2 - shared
        )
        merit = match.log_odds + overlap * LOG_ODDS_PER_OVERLAP * (CRISP_OVERLAP_WEIGHT if crisp else 1)
        if (
            overlap > (MIN_CRISP_OVERLAP if crisp else MIN_OVERLAP)
            and match.log_odds > MIN_LOG_ODDS
            and merit > best_merit
        ):
            best, best_merit = alignment, merit
    return best


def _refined(first: Shown, second: Shown, match: Match, centroid: complex, reach: float) -> Alignment:
    """Improve the comparator's pose by maximising the correlation of both pictures' gradients (Evangelidis, 2008)."""
    rough = Alignment(match.pose.centroid - match.pose.rotation * centroid, match.pose.rotation)
    zoom = min(CORRELATION_SIDE_PX / max(first.filled.shape), 1)
    template, moved = (
        _gradient_magnitude(cv2.resize(as_one_channel(picture), None, fx=zoom, fy=zoom, interpolation=cv2.INTER_AREA))
        for picture in (first.picture, rough.warped(second.picture, first.filled.shape))
    )
    near_part = cv2.dilate(cv2.resize(first.filled.view(np.uint8), template.shape[::-1]), np.ones((7, 7), np.uint8))
    start = np.eye(2, 3, dtype=np.float32)
    try:
        (a, b, x), (c, d, y) = cv2.findTransformECC(
            template, moved, start, cv2.MOTION_AFFINE, CORRELATION_STEPS, near_part, 5
        )[1].tolist()
    except cv2.error:  # The correlation did not converge.
        return rough
    # The affine map is reduced to the similarity that agrees with it at the centroid.
    small = (centroid + 0.5 + 0.5j) * zoom - (0.5 + 0.5j)
    shift = (complex(a * small.real + b * small.imag + x, c * small.real + d * small.imag + y) - small) / zoom
    change = complex(a + d, c - b) / 2
    if abs(shift) / reach + abs(change - 1) > MAX_CORRECTION_SHARE:
        return rough
    return Alignment(rough.shift + rough.rotation * (centroid + shift - change * centroid), rough.rotation * change)


def _gradient_magnitude(picture: np.ndarray) -> Floats:
    return np.asarray(
        cv2.magnitude(cv2.Sobel(picture, cv2.CV_32F, 1, 0), cv2.Sobel(picture, cv2.CV_32F, 0, 1)), np.float32
    )
