"""Computes a model's index entries: its local features at every scale, side and polarity at which it may appear."""

from __future__ import annotations

import itertools
import math

import numpy as np

from lineament.extract.descriptors import DESCRIPTOR_LENGTH, FEATURE_KINDS, PATCH_BIT, WINDOW_BIT, compute_features
from lineament.geometry.plane import IDENTITY_PLANE
from lineament.geometry.vectors import length, scaled
from lineament.learn.template import MIN_SPAN_PX, Template
from lineament.model.model import (
    ENTRY_POSITION_STEPS,
    FLIPPED_BIT,
    INDEX_ENTRY,
    MODEL_LEVELS,
    SCALE_STEPS_PER_OCTAVE,
    UNIT_SCALE_CODE,
)
from lineament.propose.indexed.index import tree_number
from lineament.runtime.arrays import Ints, Table
from lineament.runtime.jit import kernel

MAX_SPAN_PX = 200  # A model is indexed on the levels where its span is no larger than this.
MAX_LEVEL_0_SPAN_PX = 80  # It is indexed on level 0 only when its span is no larger than this.
SPARSE_PATCH_SPAN_PX = 60  # A silhouette with a larger span on a level gets half the patches, as most are mere corners.
MAX_FEATURES = 600  # One variant of a model keeps this many features on a level, the strongest first.
FEATURE_STEP_PX = 2  # Features lie this far apart along a contour, in pixels of their level.
DENSE_SPAN_PX = 32  # A model with a smaller span on a level gets a feature at every contour point.
MIN_SECTOR_PX = 6.0  # A symmetric model's indexed sector is widened by this many pixels of the level.


def index_entries(template: Template, centre: complex, header: np.void) -> tuple[Table, Ints]:
    """Return the model's entries in the order of their trees, and the number of entries for each tree."""
    trees: list[list[bytes]] = [[] for _ in range(MODEL_LEVELS * FEATURE_KINDS)]
    scale_codes = _scale_codes(header["min_scale"], header["max_scale"])
    sides = {False, bool(header["flip"])}
    polarities = {False, bool(header["any_polarity"])}
    symmetry = int(header["symmetry"])
    for scale_code, flipped, inverted in itertools.product(scale_codes, sides, polarities):
        scale = 2 ** (scale_code / SCALE_STEPS_PER_OCTAVE)
        variant, corner = template.transformed(scale, flipped, inverted)
        variant_centre = corner + scale * (-centre.conjugate() if flipped else centre)
        radius = float(header["radius"]) * scale
        for level in range(MODEL_LEVELS):
            span = template.span * scale / 2**level
            if span > (MAX_SPAN_PX if level else MAX_LEVEL_0_SPAN_PX) or (level and span < MIN_SPAN_PX):
                continue
            features = _features_on_level(variant, level, span)
            min_strength = np.sort(features["strength"])[-MAX_FEATURES] if len(features) > MAX_FEATURES else 0.0
            for kind in range(FEATURE_KINDS):
                entries = _pack_entries(features, kind, float(min_strength), variant_centre, radius, symmetry)
                entries["variant"] = UNIT_SCALE_CODE + scale_code + FLIPPED_BIT * flipped
                trees[tree_number(level, kind)].append(entries.tobytes())
    blobs = [b"".join(tree) for tree in trees]
    tree_sizes = np.array([len(blob) // INDEX_ENTRY.itemsize for blob in blobs], np.int32)
    return np.frombuffer(b"".join(blobs), INDEX_ENTRY), tree_sizes


def _scale_codes(min_scale: float, max_scale: float) -> list[int]:
    """Return the logarithmic codes of scales that lie about 9% apart and cover a range."""
    low, high = (SCALE_STEPS_PER_OCTAVE * math.log2(scale) for scale in (min_scale, max_scale))
    count = max(math.ceil((high - low) / 2 - 0.01), 1)
    return [round(low + (high - low) * (k + 0.5) / count) for k in range(count)]


def _features_on_level(template: Template, level: int, span: float) -> Table:
    """Return the local features along a level's strong contours. `span` is the part's size on that level."""
    contours, strong = template.contours(level), template.strong(level)
    stride = 1 if span < DENSE_SPAN_PX else FEATURE_STEP_PX
    chosen = np.zeros(len(strong), np.uint8)
    chosen[::stride] = (WINDOW_BIT | PATCH_BIT) * strong[::stride]
    if template.intensities and span > SPARSE_PATCH_SPAN_PX:
        chosen[:: 2 * stride] &= WINDOW_BIT
    return compute_features(template.pyramid.levels[level], IDENTITY_PLANE, contours, chosen, 0, len(chosen))


@kernel
def _pack_entries(
    features: Table, kind: int, min_strength: float, centre: complex, radius: float, symmetry: int
) -> Table:
    """Quantise the strong features of one kind into `INDEX_ENTRY` rows.

    A symmetric model keeps one sector only, because more would crowd other models out of a query's neighbours.
    """
    entries = np.zeros(len(features), INDEX_ENTRY)
    count = 0
    for feature in features:
        offset = feature.position - centre
        half_sector = math.pi / symmetry if symmetry else 0.0
        half_sector += MIN_SECTOR_PX / 2 * (1 << feature.level) / (length(offset) + 1e-3)
        if (
            feature.kind == kind
            and feature.strength >= min_strength
            and abs(math.atan2(offset.imag, offset.real)) <= half_sector
        ):
            entry = entries[count]
            offset = scaled(offset, ENTRY_POSITION_STEPS / max(radius, length(offset)))
            for d in range(DESCRIPTOR_LENGTH):
                entry.descriptor[d] = feature.descriptor[d]
            entry.x, entry.y = np.rint(offset.real), np.rint(offset.imag)
            angle = math.atan2(feature.direction.imag, feature.direction.real)
            entry.direction = int(np.rint(angle * 128 / math.pi)) & 255
            count += 1
    return entries[:count]
