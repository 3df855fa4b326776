"""Deciding which pixels of a taught box are the part, and whether its edges alone describe it."""

from __future__ import annotations

import hashlib
import math
import zlib
from collections.abc import Mapping
from typing import NamedTuple

import cv2
import numpy as np

from lineament.appearance.segmentation import MIN_SPAN, segment_part
from lineament.extract.border import border_pixels
from lineament.extract.colour import as_one_channel
from lineament.learn.template import Template, is_crisp, prepare_template
from lineament.runtime.arrays import Flags, Floats, Grey

MAX_DOUBT = 1.8  # The segmenter may be unsure of this many pixels for each one of the outline.
MIN_SEGMENTED_PX = 24  # A shorter part is too small for the appearance networks.
MAX_BORDER_SHARE = 0.35  # If more of an outline runs along the box's border, the box lies on something larger.
OUTLINE_MARGIN_SHARE = 0.035  # Edges are learnt up to this share of the box's longer side beyond the segmented outline.
MIN_OUTLINE_MARGIN_PX = 3
MAX_DUST_SHARE = 0.015  # A separate speck with less than this share of the part's area is dust.
MAX_NEIGHBOUR_SHARE = 0.5  # When the part touches the border too, a neighbour has at most this share of its area.
# If more pieces than this lie in the box but outside the segmented outline, the box shows a print and is learnt whole.
MAX_WHOLE_NEIGHBOURS = 1
MIN_CHROMA_GREYS = 10.0  # A picture is coloured when its chroma varies by this many grey levels.
COLOURED_PERCENTILE = 97  # That variation is measured at this percentile of the pixels.
COLOUR_SAMPLES = 4096  # A picture's main colour direction is measured on about this many pixels.
POLYGON_TOLERANCE_PX = 0.7  # The polygon that is shown to the user keeps this near to the part's outline.


class PartRegion(NamedTuple):
    """What was taken as the part."""

    template: Template | None  # It holds the part's edges, and is None if there are too few.
    filled: Flags | None  # These pixels lie within the part's outer outline. A whole region has None.
    crisp: bool  # The part is a sharp silhouette of one grey, so its edges say everything but its colour.

    @property
    def segmented(self) -> bool:
        """Whether the part has an outline that only the segmenter could find."""
        return self.filled is not None and not self.crisp

    def polygons(self) -> list[Floats]:
        """Return the part's outer outlines as rows of x and y."""
        if self.filled is None:
            return []
        contours = cv2.findContours(self.filled.view(np.uint8), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)[0]
        return [cv2.approxPolyDP(each, POLYGON_TOLERANCE_PX, True)[:, 0].astype(np.float32) for each in contours]


class SegmentationCache:
    """Segments pictures, and reuses earlier answers. Each is a compressed mask under a digest of its picture."""

    def __init__(self, earlier: Mapping[bytes, bytes]) -> None:
        self._earlier = earlier
        self.used: dict[bytes, bytes] = {}

    def segmented(self, picture: Grey) -> Flags | None:
        """Return the same as `_segmented`."""
        key = hashlib.blake2b(repr(picture.shape).encode() + picture.tobytes(), digest_size=16).digest()
        if (data := self._earlier.get(key)) is None:
            filled = _segmented(picture)
            data = b"" if filled is None else zlib.compress(filled.tobytes())
        self.used[key] = data
        return np.frombuffer(zlib.decompress(data), np.bool_).reshape(picture.shape[:2]).copy() if data else None


def find_part(picture: Grey, mask: Grey | None, cache: SegmentationCache | None = None) -> PartRegion:
    """Return the part in a grey or BGR picture of a box. A user's mask is taken as it is."""
    grey = as_one_channel(picture)
    template = prepare_template(grey, mask)
    if template and template.intensities and is_crisp(template):
        material = _material_of(template)
        if mask is not None:
            return PartRegion(template, _filled(material & (mask > 0)) if material[mask > 0].any() else None, True)
        strays = _dust_and_neighbours(material)
        if strays.any():
            stray_area = _dilated(strays, MIN_OUTLINE_MARGIN_PX) & ~_dilated(material & ~strays, 1)
            template = prepare_template(np.where(stray_area, np.uint8(template.intensities[0]), grey), None)
        return PartRegion(template, _filled(material & ~strays), True)
    filled = cache.segmented(picture) if cache else _segmented(picture)
    if filled is None or (template and _pieces_left_out(template, filled) > MAX_WHOLE_NEIGHBOURS):
        return PartRegion(template, None, False)
    if mask is None:
        # A part of its background's grey has no edges, and is found by its appearance alone.
        template = prepare_template(grey, edge_mask(filled)) or prepare_template(filled * np.uint8(255), None)
        return PartRegion(template, filled, False)
    filled &= _filled(mask > 0)
    return PartRegion(template, filled if filled.any() else None, False)


def edge_mask(filled: Flags) -> Grey:
    """Return the mask within which the edges of a segmented part are learnt."""
    return _dilated(filled, max(round(OUTLINE_MARGIN_SHARE * max(filled.shape)), MIN_OUTLINE_MARGIN_PX)).view(np.uint8)


def is_coloured(picture: Grey) -> bool:
    """Return whether a picture has more colour than a grey part under a tinted lamp has."""
    if picture.ndim == 2:
        return False
    colours = cv2.resize(picture, (32, 32), interpolation=cv2.INTER_AREA).reshape(-1, 3).astype(np.float32)
    lamp = np.median(colours / (colours.mean(1, keepdims=True) + 1), 0)
    colours /= np.maximum(lamp, 0.1)
    return bool(np.percentile(np.ptp(colours, 1), COLOURED_PERCENTILE) > MIN_CHROMA_GREYS)


def _segmented(picture: Grey) -> Flags | None:
    """Return the pixels within the outline that the segmenter finds, or None if the box shows no whole part."""
    if picture.ndim == 3:  # Two flat colours need no network, even if they have the same grey.
        template = prepare_template(_along_main_colour(picture), None)
        if template and is_crisp(template):
            material = _material_of(template)
            return _filled(material & ~_dust_and_neighbours(material))
    filled, doubt = found = segment_part(picture)
    _, _, width, height = cv2.boundingRect(filled.view(np.uint8))
    if doubt > MAX_DOUBT or found.span < MIN_SPAN or max(width, height) < MIN_SEGMENTED_PX:
        return None
    on_border = sum(np.count_nonzero(side) for side in (filled[0], filled[-1], filled[:, 0], filled[:, -1]))
    return None if on_border > MAX_BORDER_SHARE * 2 * (width + height) else filled


def _along_main_colour(picture: Grey) -> Grey:
    """Return a colour picture's first principal component as a grey picture."""
    colours = picture.reshape(-1, 3).astype(np.float32)
    direction = np.linalg.eigh(np.cov(colours[:: len(colours) // COLOUR_SAMPLES + 1].T))[1][:, -1]
    component = (colours @ direction.astype(np.float32)).reshape(picture.shape[:2])
    return np.asarray((component - component.min()) / math.sqrt(3), np.uint8)


def _material_of(template: Template) -> Flags:
    """Return which pixels of a silhouette's picture are nearer to its material's grey than to its background's."""
    assert template.intensities
    (background, material), margin = template.intensities, round(template.margin)
    greys = template.padded[margin:-margin, margin:-margin]
    return greys > (background + material) / 2 if material > background else greys < (background + material) / 2


def _pieces_left_out(template: Template, filled: Flags) -> int:
    """Count the connected components that touch neither the segmented part nor the border. Dust does not count."""
    if not template.intensities:
        return 0
    material = _material_of(template)
    _, labels, statistics, _ = cv2.connectedComponentsWithStats(material.view(np.uint8))
    left_out = statistics[:, cv2.CC_STAT_AREA] > MAX_DUST_SHARE * np.count_nonzero(material)
    left_out[np.r_[0, border_pixels(labels), labels[filled]]] = False
    return int(np.count_nonzero(left_out))


def _dust_and_neighbours(material: Flags) -> Flags:
    """Return the separate pieces of a silhouette that are specks outside the part, or that reach in over the border."""
    count, labels, statistics, centroids = cv2.connectedComponentsWithStats(material.view(np.uint8))
    if count <= 2:
        return np.zeros_like(material)
    size, (corners, sides, areas) = np.array(material.shape[::-1]), np.split(statistics[1:], [2, 4], 1)
    areas, centroids = areas[:, 0], centroids[1:]
    touches = ((corners == 0) | (corners + sides == size)).any(1)
    centrality = 1 - abs(2 * centroids / size - 1).max(1)
    main = int(np.argmax(areas * centrality))
    strays = touches & (np.arange(count - 1) != main)
    if touches[main] and areas[strays].sum() > MAX_NEIGHBOUR_SHARE * areas[main]:
        strays[:] = False  # This is a tight box around several pieces, such as letters.
    specks = areas < MAX_DUST_SHARE * areas[main]
    if specks.any():
        solid = np.r_[False, ~strays & ~specks][labels]
        strays |= specks & ~_filled(solid)[tuple(centroids.round().astype(int).T[::-1])]
    return np.asarray(np.r_[False, strays][labels])


def _filled(mask: Flags) -> Flags:
    """Return a mask with its holes filled."""
    outside = np.pad(mask.view(np.uint8), 1)
    cv2.floodFill(outside, None, (0, 0), (2,))
    return np.asarray(outside[1:-1, 1:-1] != 2)


def _dilated(mask: Flags, radius_px: int) -> Flags:
    """Return the pixels that lie within a radius of a mask."""
    return np.asarray(cv2.distanceTransform((~mask).view(np.uint8), cv2.DIST_L2, 3) <= radius_px)
