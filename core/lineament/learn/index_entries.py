"""A model's entries for the index: its local pieces at every size, side and polarity at which it may appear."""

from __future__ import annotations

import itertools
import math

import numpy as np

from lineament.extract.descriptors import DESCRIPTOR_LENGTH, FEATURE_KINDS, compute_features
from lineament.geometry.plane import IDENTITY_PLANE
from lineament.geometry.vectors import length, scaled
from lineament.learn.template import MIN_SPAN_PX, Template
from lineament.model.model import (
    ENTRY_STEPS,
    FLIPPED,
    INDEX_ENTRY,
    MODEL_LEVELS,
    SCALE_STEPS_PER_OCTAVE,
    UNIT_SCALE_CODE,
)
from lineament.runtime.arrays import Ints, Table
from lineament.runtime.jit import kernel

MAX_SPAN_PX = 200  # a model is indexed on the levels where it is no larger,
FULL_SIZE_SPAN_PX = 80  # but at full size only when it is smaller than this
SPARSE_PATCH_SPAN_PX = 60  # a silhouette that is larger on a level gets half the patches there: most are mere corners
MAX_FEATURES = 600  # on one level
FEATURE_STEP_PX, FINE_SPAN_PX = 2, 32  # on a level where the model is smaller than the second, there is one every pixel
MIN_SECTOR_PX = 6.0


def index_entries(template: Template, centre: complex, header: np.void) -> tuple[Table, Ints]:
    """The entries in the order of their trees, and how many each tree gets."""
    trees: list[list[bytes]] = [[] for _ in range(MODEL_LEVELS * FEATURE_KINDS)]
    sides, polarities = {False, bool(header["flip"])}, {False, bool(header["any_polarity"])}
    for descriptor, flipped, inverted in itertools.product(
        _scale_codes(header["min_scale"], header["max_scale"]), sides, polarities
    ):
        scale = 2 ** (descriptor / SCALE_STEPS_PER_OCTAVE)
        look, corner = template.transformed(scale, flipped, inverted)
        middle = corner + scale * (-centre.conjugate() if flipped else centre)
        variant, span = UNIT_SCALE_CODE + descriptor + FLIPPED * flipped, template.span * scale
        for level in range(MODEL_LEVELS):
            seen = span / 2**level
            if seen > (MAX_SPAN_PX if level else FULL_SIZE_SPAN_PX) or (level and seen < MIN_SPAN_PX):
                continue
            contours, strong = look.contours(level), look.strong(level)
            stride = 1 if seen < FINE_SPAN_PX else FEATURE_STEP_PX
            chosen = np.zeros(len(strong), np.uint8)
            chosen[::stride] = 3 * strong[::stride]
            if template.intensities and seen > SPARSE_PATCH_SPAN_PX:
                chosen[:: 2 * stride] &= 1
            features = compute_features(look.pyramid.levels[level], IDENTITY_PLANE, contours, chosen, 0, len(chosen))
            floor = np.sort(features["strength"])[-MAX_FEATURES] if len(features) > MAX_FEATURES else 0.0
            for kind in range(FEATURE_KINDS):
                entries = _entries(
                    features, kind, float(floor), middle, float(header["radius"]) * scale, int(header["symmetry"])
                )
                entries["variant"] = variant
                trees[level * FEATURE_KINDS + kind].append(entries.tobytes())
    blobs = [b"".join(tree) for tree in trees]
    return np.frombuffer(b"".join(blobs), INDEX_ENTRY), np.array(
        [len(blob) // INDEX_ENTRY.itemsize for blob in blobs], np.int32
    )


def _scale_codes(least: float, most: float) -> list[int]:
    """Sizes about 9% apart that cover a range."""
    low, high = (SCALE_STEPS_PER_OCTAVE * math.log2(scale) for scale in (least, most))
    count = max(math.ceil((high - low) / 2 - 0.01), 1)
    return [round(low + (high - low) * (k + 0.5) / count) for k in range(count)]


@kernel
def _entries(features: Table, kind: int, floor: float, centre: complex, radius: float, symmetry: int) -> Table:
    """Of a symmetric model one sector is enough; more would crowd other models out of a query's neighbours."""
    entries, count = np.zeros(len(features), INDEX_ENTRY), 0
    for feature in features:
        offset = feature.position - centre
        sector = (math.pi / symmetry if symmetry else 0.0) + MIN_SECTOR_PX / 2 * (1 << feature.level) / (
            length(offset) + 1e-3
        )
        if feature.kind == kind and feature.strength >= floor and abs(math.atan2(offset.imag, offset.real)) <= sector:
            entry, offset = entries[count], scaled(offset, ENTRY_STEPS / max(radius, length(offset)))
            for d in range(DESCRIPTOR_LENGTH):
                entry.descriptor[d] = feature.descriptor[d]
            entry.x, entry.y = np.rint(offset.real), np.rint(offset.imag)
            entry.direction = (
                int(np.rint(math.atan2(feature.direction.imag, feature.direction.real) * 128 / math.pi)) & 255
            )
            count += 1
    return entries[:count]
