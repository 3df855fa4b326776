"""Separating a part from the background, shadows, holders and neighbours around it."""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import cache, partial
from typing import NamedTuple

import cv2
import numpy as np

from lineament.appearance.architectures import SEGMENTER_SIDE_PX, segment
from lineament.appearance.backend import trained
from lineament.extract.colour import as_three_channels
from lineament.runtime.arrays import Flags, Floats, Grey
from lineament.runtime.parallel import CORES, map_in_threads

DOUBTFUL_LOGIT = 1.0  # The network is unsure of a pixel whose logit is nearer to 0 than this.
# The part is sought in these boxes, whose left, top, right and bottom are shares of the taught box.
TRIAL_BOXES = (
    (0.0, 0.0, 1.0, 1.0),
    (0.1, 0.1, 0.9, 0.9),
    *((left, top, left + 0.8, top + 0.8) for left in (0.0, 0.2) for top in (0.0, 0.2)),
    (0.19, 0.19, 0.81, 0.81),
)
# The mean over quarter turns and mirror images is steadier than one answer. A view is the turns and a step of rows.
ALL_VIEWS = tuple((turns, step) for turns in range(4) for step in (1, -1))
QUICK_VIEWS = ((0, 1), (1, -1))  # These are enough to choose a box.
BOX_FITTING_ROUNDS = 2  # Each box is fitted to the part this many times,
SNUG_MARGIN_SHARE = 0.12  # with a margin of this share of the part's length.
MAX_DOUBT_RATIO = 0.85  # A later answer replaces an earlier one if it has less than this share of its doubt.
MIN_SPAN = 0.42  # A part spans at least this share of its box's width or height. Less is a detail of a region.
SNUG_SPAN = 0.75  # No smaller box is tried once a part spans this share,
SURE_DOUBT = 0.5  # with less doubt than this.
MIN_PIECE_SHARE = 0.1  # A separate piece with less than this share of the largest one's area is not of the part.

Corners = tuple[int, int, int, int]  # These are a box's left, top, right and bottom.
Views = tuple[tuple[int, int], ...]


class Segmentation(NamedTuple):
    """A mask of the taught picture's size, and how sure the network is of it."""

    filled: Flags  # These pixels lie within the part's outer outline.
    doubt: float  # The network is unsure of this many pixels for each one of the outline.

    @property
    def span(self) -> float:
        """The larger of the shares of the picture's width and height that the part spans."""
        _, _, width, height = cv2.boundingRect(self.filled.view(np.uint8))
        return float(max(width / self.filled.shape[1], height / self.filled.shape[0]))


def segment_part(picture: Grey) -> Segmentation:
    """Return the part that a grey or BGR picture of a dragged box shows.

    The network is best in a snug box. So smaller boxes are tried too, and each is then fitted to what was found in it.
    """
    height, width = picture.shape[:2]
    quickly = cache(partial(_segment_in, picture, views=QUICK_VIEWS))  # Many trials end in the same box.

    def fitted(shares: Sequence[float]) -> tuple[Corners, Segmentation]:
        left, top, right, bottom = (
            round(share * side) for share, side in zip(shares, (width, height) * 2, strict=True)
        )
        box = left, top, right, bottom
        for _ in range(BOX_FITTING_ROUNDS):
            if (filled := quickly(box).filled).any():
                box = _snug_box(filled)
        return box, quickly(box)

    best_box = 0, 0, width, height
    best = quickly(best_box)
    for box, found in map_in_threads(fitted, TRIAL_BOXES, ahead=CORES):
        whole_part = found.span >= MIN_SPAN and not _is_cut_by(box, found.filled)
        if whole_part and (best.span < MIN_SPAN or found.doubt < best.doubt * MAX_DOUBT_RATIO):
            best, best_box = found, box
        if best.span > SNUG_SPAN and best.doubt < SURE_DOUBT:
            break
    return _segment_in(picture, best_box, ALL_VIEWS)


def _is_cut_by(box: Corners, filled: Flags) -> bool:
    """Return whether a mask reaches a side of its box beyond which the picture goes on."""
    (left, top, right, bottom), (x, y, width, height) = box, cv2.boundingRect(filled.view(np.uint8))
    rows, columns = filled.shape
    return 0 < left == x or 0 < top == y or x + width == right < columns or y + height == bottom < rows


def _snug_box(filled: Flags) -> Corners:
    """Return the left, top, right and bottom of a box with a small margin around a mask."""
    x, y, width, height = cv2.boundingRect(filled.view(np.uint8))
    margin = math.ceil(SNUG_MARGIN_SHARE * max(width, height))
    right, bottom = min(x + width + margin, filled.shape[1]), min(y + height + margin, filled.shape[0])
    return max(x - margin, 0), max(y - margin, 0), right, bottom


def _segment_in(picture: Grey, box: Corners, views: Views) -> Segmentation:
    """Segment the part within a box of a picture."""
    left, top, right, bottom = box
    inner, filled = _segment_once(picture[top:bottom, left:right], views), np.zeros(picture.shape[:2], np.bool_)
    filled[top:bottom, left:right] = inner.filled
    return inner._replace(filled=filled)


def _segment_once(picture: Grey, views: Views) -> Segmentation:
    """Run the network on a whole picture."""
    (height, width), side = picture.shape[:2], SEGMENTER_SIDE_PX
    size = [max(round(each * side / max(height, width)), 1) for each in (width, height)]
    small = cv2.resize(picture, size, interpolation=cv2.INTER_AREA if max(height, width) > side else cv2.INTER_LINEAR)
    left, top = (side - size[0]) // 2, (side - size[1]) // 2
    padding = (top, side - size[1] - top), (left, side - size[0] - left), (0, 0)
    square = np.pad(as_three_channels(np.asarray(small, np.uint8)), padding, "edge") * np.float32(1 / 255)
    in_box = np.pad(np.ones((size[1], size[0], 1), np.float32), padding)
    pictures, boxes = (np.stack([np.rot90(each, turns)[::step] for turns, step in views]) for each in (square, in_box))
    answers = zip(views, segment(trained("segmenter"), pictures, boxes), strict=True)
    logits: Floats = np.mean([np.rot90(answer[::step], -turns) for (turns, step), answer in answers], 0)
    logits = logits[top : top + size[1], left : left + size[0], 0]
    inside = logits > 0
    outline_px = np.sum(inside[1:] != inside[:-1]) + np.sum(inside[:, 1:] != inside[:, :-1])
    doubt = float(np.sum(abs(logits) < DOUBTFUL_LOGIT) / (outline_px + 1))
    return Segmentation(_main_pieces(cv2.resize(logits, (width, height), interpolation=cv2.INTER_CUBIC) > 0), doubt)


def _main_pieces(mask: Flags) -> Flags:
    """Return a mask without its small separate pieces."""
    _, labels, statistics, _ = cv2.connectedComponentsWithStats(mask.astype(np.uint8))
    areas = statistics[:, cv2.CC_STAT_AREA] * (np.arange(len(statistics)) > 0)
    return np.asarray((areas > MIN_PIECE_SHARE * areas.max())[labels])
