"""The hypothesis table: what a search has verified so far, and which hypothesis owns each edge of the frame."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from lineament.geometry.plane import Plane
from lineament.geometry.plane_maps import plane_to_frame
from lineament.geometry.vectors import clamp, length, scaled
from lineament.model.bank import ModelBank, level_points, point_offset
from lineament.model.model import MAX_POINTS
from lineament.refine.hypotheses import HYPOTHESIS, Status
from lineament.refine.thick_parts import model_wall_offset
from lineament.runtime.arrays import Grey, Ints, Row, Table
from lineament.runtime.jit import inline, kernel, subroutine
from lineament.runtime.simd import Vector, where
from lineament.runtime.simd_memory import atomic_increment, gather

CELL_PX = 4  # The ownership map has square cells of this size.
OWNED_RADIUS_PX = 1.5  # A matched point owns the cells within this many pixels of the work level.
OWNED_RADIUS_SPACINGS = 0.6  # It owns those within this share of the way to the next point, when that is more.
MIN_HYPOTHESES = 3000  # The table of the smallest frame has this many rows.
HYPOTHESES_PER_MEGAPIXEL = 2000  # Each megapixel adds this many rows.
MAX_HYPOTHESES = 30000  # No table has more rows, so that an owner fits into 16 bits.
MIN_BAND_PIXELS = 1_000_000  # A band has at least this area.
MIN_BAND_RADII = 4.0  # A band is at least this many model radii high, so that no hypothesis reaches across it.
BAND = np.dtype(
    [
        ("latest", np.int32),  # This is the row of the band's last hypothesis, plus 1.
        ("failures", np.int32),  # This many proposals have failed in a row.
    ]
)


class HypothesisTable(NamedTuple):
    """The hypotheses of one search.

    A large frame is cut into horizontal bands. Bands that are not neighbours are verified at once, on several cores.
    """

    hypotheses: Table
    support: Grey  # This says how well each point of each hypothesis matches. It is odd for an edge of opposite sign.
    used: Ints  # Its one element is the number of rows in use.
    owners: Ints  # For each cell of the frame, this is the row that explains its edges, plus 1. It is 0 for none.
    band_px: float  # This is the height of a band.
    bands: Table


def new_hypothesis_table(shape: tuple[int, ...], largest_radius: float) -> HypothesisTable:
    """Return an empty table for a frame of this shape."""
    pixels = shape[0] * shape[1]
    capacity = min(MIN_HYPOTHESES + pixels * HYPOTHESES_PER_MEGAPIXEL // 10**6, MAX_HYPOTHESES)
    bands = max(int(min(pixels / MIN_BAND_PIXELS, shape[0] / (MIN_BAND_RADII * largest_radius + 1))), 1)
    return HypothesisTable(
        hypotheses=np.empty(capacity, HYPOTHESIS),
        support=np.empty((capacity, MAX_POINTS), np.uint8),
        used=np.zeros(1, np.int64),
        # There is a spare column, because `owner_at` reads two cells at once.
        owners=np.zeros((shape[0] // CELL_PX + 1, shape[1] // CELL_PX + 2), np.int16),
        band_px=shape[0] / bands,
        bands=np.zeros(bands, BAND),
    )


@subroutine
def store_hypothesis(table: HypothesisTable, band: int, number: int, hypothesis: Row) -> None:
    """Copy a hypothesis into row `number`, and link that row into its band's list."""
    table.hypotheses[number] = hypothesis
    table.hypotheses[number].previous = table.bands[band].latest
    table.bands[band].latest = number + 1


@inline
def owner_at(owners: Ints, plane: Plane, position: complex) -> Vector:
    """Return the row of the hypothesis that owns the edges at a position in the plane, plus 1, or 0 for none."""
    in_frame = plane_to_frame(plane, position)[0]
    x, y = in_frame.real / CELL_PX, in_frame.imag / CELL_PX
    inside = (x >= 0) & (x < owners.shape[1] - 1) & (y >= 0) & (y < owners.shape[0])
    cell = where(inside, int(y) * owners.shape[1] + int(x), 0)
    return where(inside, gather(owners, cell * 2, np.int32) & 0xFFFF, 0)


@subroutine
def take_ownership(bank: ModelBank, plane: Plane, table: HypothesisTable, number: int) -> None:
    """Make a hypothesis the owner of the unowned cells around its matched points, and down a thick part's walls."""
    hypothesis, support, owners = table.hypotheses[number], table.support[number], table.owners
    model = bank.models[hypothesis.model]
    new_owner = np.int16(number + 1)
    points = level_points(bank, model, model.work_level)
    radius_px = max(OWNED_RADIUS_SPACINGS * model.spacing, OWNED_RADIUS_PX * (1 << model.work_level))
    radius = radius_px * length(hypothesis.rotation) / CELL_PX
    wall_steps = math.ceil(length(model_wall_offset(plane, model, hypothesis.position)) / (2 * radius * CELL_PX))
    for k in range(len(points)):
        if not support[k]:
            continue
        top = hypothesis.position + point_offset(points[k], model, hypothesis.rotation, hypothesis.flipped)
        for step in range(wall_steps + 1):
            position = top + scaled(model_wall_offset(plane, model, top), step / wall_steps) if step else top
            cell = scaled(plane_to_frame(plane, position)[0], 1 / CELL_PX)
            left, right = max(int(cell.real - radius), 0), min(int(cell.real + radius) + 1, owners.shape[1])
            for row in range(max(int(cell.imag - radius), 0), min(int(cell.imag + radius) + 1, owners.shape[0])):
                for column in range(left, right):
                    owner = owners[np.uint64(row), np.uint64(column)]
                    owners[np.uint64(row), np.uint64(column)] = owner if owner else new_owner


@kernel
def add_verified(bank: ModelBank, plane: Plane, hypotheses: Table, support: Grey, table: HypothesisTable) -> None:
    """Store hypotheses that are already verified, and make the accepted ones the owners of their edges."""
    for k in range(len(hypotheses)):
        number = atomic_increment(table.used)
        band = clamp(hypotheses[k].position.imag / table.band_px, 0.0, len(table.bands) - 1.0)
        store_hypothesis(table, int(band), number, hypotheses[k])
        for point in range(MAX_POINTS):
            table.support[number, point] = support[k, point]
        if hypotheses[k].status == Status.ACCEPTED:
            take_ownership(bank, plane, table, number)
