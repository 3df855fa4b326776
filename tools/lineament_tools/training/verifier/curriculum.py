"""Which applications each round of the fit searches."""

from __future__ import annotations

import zlib
from collections.abc import Callable, Mapping
from functools import partial

import numpy as np
from numpy.random import Generator

from lineament_tools.training.verifier.applications import Application, Kind, random_application
from lineament_tools.training.verifier.metal import sheet_metal_application
from lineament_tools.training.verifier.shapes import character, emblem, machine_part, nearly_symmetric_part, plain_part
from lineament_tools.training.verifier.single_parts import (
    ANY_PARTS,
    CUT_OUT_PARTS,
    LETTERS,
    OVERLAPPED_PARTS,
    POORLY_TAUGHT_PARTS,
    SHRUNK_PARTS,
    SIMPLE_PARTS,
    SMALL_PARTS,
    TOUCHING_PARTS,
    single_part_application,
)

_MIXED = (machine_part, emblem)


def _of(kind: Kind) -> Callable[[Generator], Application]:
    return partial(random_application, kind)


# Each kind of application has a function that simulates one, and their number in the whole fit.
KINDS: dict[str, tuple[Callable[[Generator], Application], int]] = {
    "few models": (_of(Kind(_MIXED, (60, 240), (1, 12), 170)), 200),
    "many models": (_of(Kind(_MIXED, (90, 200), (30, 400), 800)), 46),
    "thousands of models": (_of(Kind(_MIXED, (130, 180), (1500, 3000), 5000, look_alikes=0.03)), 6),
    "plain": (_of(Kind((plain_part,), (35, 260), (1, 60), 150, limbs=0.3)), 100),
    "look-alikes": (_of(Kind((*_MIXED, plain_part), (80, 240), (1, 40), 150, look_alikes=0.6)), 60),
    "nearly symmetric": (_of(Kind((nearly_symmetric_part,), (50, 300), (1, 6), 100, look_alikes=0.15)), 70),
    "one outline": (_of(Kind(_MIXED, (120, 500), (4, 100), 100, one_outline=True)), 24),
    "small": (_of(Kind((machine_part, machine_part, character), (18, 60), (1, 60), 200)), 40),
    "characters": (_of(Kind((character,), (24, 100), (5, 40), 200, look_alikes=0)), 16),
    "large": (_of(Kind((machine_part, plain_part), (280, 700), (1, 6), 50, look_alikes=0.6)), 50),
    "textured": (_of(Kind((machine_part, plain_part), (50, 300), (1, 10), 100, look_alikes=0.1, textured=True)), 110),
    "thick": (_of(Kind((machine_part, machine_part, plain_part), (100, 260), (1, 12), 80, thick=True)), 30),
    "drawn": (_of(Kind((machine_part, plain_part, character), (30, 260), (1, 4), 50, drawn=True)), 60),
    "single parts": (partial(single_part_application, ANY_PARTS), 400),
    "simple parts": (partial(single_part_application, SIMPLE_PARTS), 160),
    "touching parts": (partial(single_part_application, TOUCHING_PARTS), 40),
    "poorly taught parts": (partial(single_part_application, POORLY_TAUGHT_PARTS), 80),
    "overlapped parts": (partial(single_part_application, OVERLAPPED_PARTS), 90),
    "small parts": (partial(single_part_application, SMALL_PARTS), 120),
    "shrunk parts": (partial(single_part_application, SHRUNK_PARTS), 80),
    "letters": (partial(single_part_application, LETTERS), 120),
    "cut-out parts": (partial(single_part_application, CUT_OUT_PARTS), 60),
    "piles": (_of(Kind(_MIXED, (110, 220), (2, 60), 170, min_visible=(0.25, 0.25, 0.5))), 50),
    "sheet metal": (partial(sheet_metal_application, (120, 290), 0.35), 230),
    "large sheet metal": (partial(sheet_metal_application, (290, 1100), 0.6), 90),
}
# The examples of these kinds have another weight than 1. That is as if there were more or fewer of them.
WEIGHTS = {
    "piles": 3.0,
    "sheet metal": 3.0,
    "large sheet metal": 3.0,
    "poorly taught parts": 3.0,
    "characters": 3.0,
    "simple parts": 2.0,
}
# The search depends on the scorer, so a first round fits a rough one, with which the second round searches.
FIRST_ROUND = {"few models": 24, "many models": 3, "plain": 10, "look-alikes": 6, "small": 4, "textured": 10}
SECOND_ROUND = {kind: count for kind, (_, count) in KINDS.items()}


def applications(counts: Mapping[str, int], share: float = 1.0) -> list[tuple[str, int]]:
    """Return the kind and the seed of each application of a round. A `share` under 1 makes a trial run."""
    return [(kind, seed) for kind, count in counts.items() for seed in range(round(share * count))]


def simulate(kind: str, seed: int) -> Application:
    """Return one application. Equal arguments give equal scenes."""
    return KINDS[kind][0](np.random.default_rng([zlib.crc32(kind.encode()), seed]))
