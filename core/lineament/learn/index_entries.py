"""A model's entries for the index: its local pieces at every size, side and polarity at which it may appear."""

from __future__ import annotations

import itertools
import math

import numpy as np

from lineament.extract.descriptors import DIMENSIONS, KINDS, describe_pieces
from lineament.geometry.plane import FLAT
from lineament.geometry.vectors import length, times
from lineament.learn.template import LEAST_SPAN_PX, Portrait
from lineament.model.model import ENTRY, ENTRY_STEPS, FLIPPED, RUNGS, SCALE_STEPS_AN_OCTAVE, UNIT_SCALE_CODE
from lineament.runtime.arrays import Ints, Table
from lineament.runtime.jit import kernel

MOST_SPAN_PX = 200  # a model is indexed on the levels where it is no larger,
FULL_SIZE_SPAN_PX = 80  # but at full size only when it is smaller than this
SPARSE_PATCH_SPAN_PX = 60  # a silhouette that is larger on a level gets half the patches there: most are mere corners
MOST_PIECES = 600  # on one level
PIECE_STEP_PX, FINE_SPAN_PX = 2, 32  # on a level where the model is smaller than the second, there is one every pixel
LEAST_SECTOR_PX = 6.0


def index_entries(portrait: Portrait, centre: complex, header: np.void) -> tuple[Table, Ints]:
    """The entries in the order of their trees, and how many each tree gets."""
    trees: list[list[bytes]] = [[] for _ in range(RUNGS * KINDS)]
    sides, polarities = {False, bool(header["flip"])}, {False, bool(header["any_polarity"])}
    for code, flipped, inverted in itertools.product(
        _scale_codes(header["least_scale"], header["most_scale"]), sides, polarities
    ):
        scale = 2 ** (code / SCALE_STEPS_AN_OCTAVE)
        look, corner = portrait.altered(scale, flipped, inverted)
        middle = corner + scale * (-centre.conjugate() if flipped else centre)
        variant, span = UNIT_SCALE_CODE + code + FLIPPED * flipped, portrait.span * scale
        for level in range(RUNGS):
            seen = span / 2**level
            if seen > (MOST_SPAN_PX if level else FULL_SIZE_SPAN_PX) or (level and seen < LEAST_SPAN_PX):
                continue
            contours, strong = look.contours(level), look.strong(level)
            stride = 1 if seen < FINE_SPAN_PX else PIECE_STEP_PX
            chosen = np.zeros(len(strong), np.uint8)
            chosen[::stride] = 3 * strong[::stride]
            if portrait.tones and seen > SPARSE_PATCH_SPAN_PX:
                chosen[:: 2 * stride] &= 1
            pieces = describe_pieces(look.pyramid.levels[level], FLAT, contours, chosen, 0, len(chosen))
            floor = np.sort(pieces["strength"])[-MOST_PIECES] if len(pieces) > MOST_PIECES else 0.0
            for kind in range(KINDS):
                entries = _entries(
                    pieces, kind, float(floor), middle, float(header["radius"]) * scale, int(header["symmetry"])
                )
                entries["variant"] = variant
                trees[level * KINDS + kind].append(entries.tobytes())
    blobs = [b"".join(tree) for tree in trees]
    return np.frombuffer(b"".join(blobs), ENTRY), np.array([len(blob) // ENTRY.itemsize for blob in blobs], np.int32)


def _scale_codes(least: float, most: float) -> list[int]:
    """Sizes about 9% apart that cover a range."""
    low, high = (SCALE_STEPS_AN_OCTAVE * math.log2(scale) for scale in (least, most))
    count = max(math.ceil((high - low) / 2 - 0.01), 1)
    return [round(low + (high - low) * (k + 0.5) / count) for k in range(count)]


@kernel
def _entries(pieces: Table, kind: int, floor: float, centre: complex, radius: float, symmetry: int) -> Table:
    """Of a symmetric model one sector is enough; more would crowd other models out of a query's neighbours."""
    entries, count = np.zeros(len(pieces), ENTRY), 0
    for piece in pieces:
        arm = piece.at - centre
        sector = (math.pi / symmetry if symmetry else 0.0) + LEAST_SECTOR_PX / 2 * (1 << piece.level) / (
            length(arm) + 1e-3
        )
        if piece.kind == kind and piece.strength >= floor and abs(math.atan2(arm.imag, arm.real)) <= sector:
            entry, arm = entries[count], times(arm, ENTRY_STEPS / max(radius, length(arm)))
            for d in range(DIMENSIONS):
                entry.code[d] = piece.code[d]
            entry.x, entry.y = np.rint(arm.real), np.rint(arm.imag)
            entry.direction = int(np.rint(math.atan2(piece.direction.imag, piece.direction.real) * 128 / math.pi)) & 255
            count += 1
    return entries[:count]
