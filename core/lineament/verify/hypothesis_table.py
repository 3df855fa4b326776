"""What a search has tried so far, and which of the frame's edges that explains."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from lineament.geometry.plane import Plane
from lineament.geometry.plane_maps import plane_to_frame
from lineament.geometry.vectors import clamp, length, scaled
from lineament.model.bank import ModelBank, level_points, point_offset
from lineament.model.model import MAX_POINTS
from lineament.refine.hypotheses import HYPOTHESIS
from lineament.refine.thick_parts import model_wall_offset
from lineament.runtime.arrays import Grey, Ints, Row, Table
from lineament.runtime.jit import inline, kernel, subroutine
from lineament.runtime.simd import Vector, where
from lineament.runtime.simd_memory import atomic_increment, gather

CELL_PX = 4
HOLD_PX, HOLD_OF_SPACING = 1.5, 0.6  # around a point: pixels of the work level, or this share of the way to the next
HYPOTHESES_PER_MEGAPIXEL, MIN_HYPOTHESES, MAX_HYPOTHESES = 2000, 3000, 30000  # that one search may judge
BAND_PIXELS, BAND_RADII = 1_000_000, 4.0  # a band's least size; its least height, which no fit reaches across
BAND = np.dtype([("latest", np.int32), ("failures", np.int32)])  # its last fit, plus 1; proposals that failed in a row


class HypothesisTable(NamedTuple):
    """A large frame is cut into bands of rows. Those that are not neighbours are judged at once, on several cores."""

    hypotheses: Table
    support: Grey  # for each fit, how well each of its points is borne out; odd when by an edge of the other sign
    used: Ints  # one number: the fits in use
    owners: Ints  # for each cell of the raw frame, the fit that explains its edges, plus 1; 0 for none
    band_px: float
    bands: Table


def new_hypothesis_table(shape: tuple[int, ...], largest_radius: float) -> HypothesisTable:
    pixels = shape[0] * shape[1]
    room = min(MIN_HYPOTHESES + pixels * HYPOTHESES_PER_MEGAPIXEL // 10**6, MAX_HYPOTHESES)
    owners = np.zeros((shape[0] // CELL_PX + 1, shape[1] // CELL_PX + 2), np.int16)  # two are read at once
    bands = max(int(min(pixels / BAND_PIXELS, shape[0] / (BAND_RADII * largest_radius + 1))), 1)
    hypotheses, support = np.empty(room, HYPOTHESIS), np.empty((room, MAX_POINTS), np.uint8)
    return HypothesisTable(hypotheses, support, np.zeros(1, np.int64), owners, shape[0] / bands, np.zeros(bands, BAND))


@subroutine
def store_hypothesis(table: HypothesisTable, band: int, number: int, hypothesis: Row) -> None:
    table.hypotheses[number] = hypothesis
    table.hypotheses[number].previous, table.bands[band].latest = table.bands[band].latest, number + 1


@inline
def owner_at(owners: Ints, plane: Plane, position: complex) -> Vector:
    raw = plane_to_frame(plane, position)[0]
    x, y = raw.real / CELL_PX, raw.imag / CELL_PX
    inside = (x >= 0) & (x < owners.shape[1] - 1) & (y >= 0) & (y < owners.shape[0])
    return where(inside, gather(owners, where(inside, int(y) * owners.shape[1] + int(x), 0) * 2, np.int32) & 0xFFFF, 0)


@subroutine
def take_ownership(bank: ModelBank, plane: Plane, table: HypothesisTable, number: int) -> None:
    """Mark the free cells around the points that a fit found."""
    hypothesis, support, owners = table.hypotheses[number], table.support[number], table.owners
    model, mark = bank.models[hypothesis.model], np.int16(number + 1)
    points = level_points(bank, model, model.work_level)
    reach = (
        max(HOLD_OF_SPACING * model.spacing, HOLD_PX * (1 << model.work_level)) * length(hypothesis.rotation) / CELL_PX
    )
    steps = math.ceil(
        length(model_wall_offset(plane, model, hypothesis.position)) / (2 * reach * CELL_PX)
    )  # down a thick part's walls
    for k in range(len(points)):
        position = hypothesis.position + point_offset(points[k], model, hypothesis.rotation, hypothesis.flipped)
        for below in range(steps + 1 if support[k] else 0):
            place = position + scaled(model_wall_offset(plane, model, position), below / steps) if below else position
            cell = scaled(plane_to_frame(plane, place)[0], 1 / CELL_PX)
            left, right = max(int(cell.real - reach), 0), min(int(cell.real + reach) + 1, owners.shape[1])
            for row in range(max(int(cell.imag - reach), 0), min(int(cell.imag + reach) + 1, owners.shape[0])):
                for column in range(left, right):
                    held = owners[np.uint64(row), np.uint64(column)]
                    owners[np.uint64(row), np.uint64(column)] = held if held else mark


@kernel
def add_accepted(bank: ModelBank, plane: Plane, hypotheses: Table, support: Grey, table: HypothesisTable) -> None:
    """Write down fits that are already accepted."""
    for k in range(len(hypotheses)):
        number, band = (
            atomic_increment(table.used),
            clamp(hypotheses[k].position.imag / table.band_px, 0.0, len(table.bands) - 1.0),
        )
        store_hypothesis(table, int(band), number, hypotheses[k])
        for point in range(MAX_POINTS):
            table.support[number, point] = support[k, point]
        take_ownership(bank, plane, table, number)
