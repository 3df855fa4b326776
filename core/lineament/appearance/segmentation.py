"""Separating a part from the background, shadows, holders and neighbours around it."""

from __future__ import annotations

from typing import NamedTuple

import cv2
import numpy as np

from lineament.appearance.architectures import SEGMENTER_SIDE_PX, segment
from lineament.appearance.backend import trained
from lineament.appearance.crops import network_input
from lineament.extract.colour import as_three_channels
from lineament.runtime.arrays import Flags, Floats, Grey

DOUBTFUL_LOGIT = 1.0  # The network is unsure of a pixel whose logit is nearer to 0 than this.
MIN_PIECE_SHARE = 0.1  # A separate piece with less than this share of the largest one's area is not of the part.


class Segmentation(NamedTuple):
    """A mask of the taught picture's size, and how sure the network is of it."""

    filled: Flags  # These pixels lie within the part's outer outline.
    doubt: float  # The network is unsure of this many pixels for each one of the outline.


def segment_part(picture: Grey) -> Segmentation:
    """Return the part that a grey or BGR picture of a dragged box shows."""
    (height, width), side = picture.shape[:2], SEGMENTER_SIDE_PX
    size = [max(round(each * side / max(height, width)), 1) for each in (width, height)]
    small = cv2.resize(picture, size, interpolation=cv2.INTER_AREA if max(height, width) > side else cv2.INTER_LINEAR)
    left, top = (side - size[0]) // 2, (side - size[1]) // 2
    padding = (top, side - size[1] - top), (left, side - size[0] - left), (0, 0)
    square = np.pad(as_three_channels(np.asarray(small, np.uint8)), padding, "edge") * np.float32(1 / 255)
    in_box = np.pad(np.ones((size[1], size[0], 1), np.float32), padding)
    # The mean over all quarter turns and mirror images is steadier than one answer.
    views = [(turns, step) for turns in range(4) for step in (1, -1)]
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


def outline_overlap(crop: Grey, mask: Grey) -> float:
    """Return the intersection over union of a model's mask with the object that is found in a crop of the frame."""
    picture = network_input([crop])
    logits = segment(trained("segmenter"), picture, np.ones_like(picture[..., :1]))[0, :, :, 0]
    found, taught = 0.5 + 0.5 * np.tanh(logits / 2), mask * np.float32(1 / 255)
    return float(np.minimum(found, taught).sum() / np.maximum(found, taught).sum())
