"""What a search has tried so far, and which of the frame's edges that explains."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from lineament.geometry.plane import Plane
from lineament.geometry.plane_maps import local_frame
from lineament.geometry.vectors import clamp, length, times
from lineament.model.bank import Bank, arm_of, rung
from lineament.model.model import MOST_POINTS
from lineament.refine.hypotheses import FIT
from lineament.refine.thick_parts import drop_of
from lineament.runtime.arrays import Grey, Ints, Row, Table
from lineament.runtime.jit import inline, kernel, step
from lineament.runtime.simd import Lanes, where
from lineament.runtime.simd_memory import draw, read

CELL_PX = 4
HOLD_PX, HOLD_OF_SPACING = 1.5, 0.6  # around a point: pixels of the work level, or this share of the way to the next
FITS_A_MEGAPIXEL, LEAST_FITS, MOST_FITS = 2000, 3000, 30000  # that one search may judge
BAND_PIXELS, BAND_RADII = 1_000_000, 4.0  # a band's least size; its least height, which no fit reaches across
BAND = np.dtype([("latest", np.int32), ("failures", np.int32)])  # its last fit, plus 1; proposals that failed in a row


class Ledger(NamedTuple):
    """A large frame is cut into bands of rows. Those that are not neighbours are judged at once, on several cores."""

    fits: Table
    support: Grey  # for each fit, how well each of its points is borne out; odd when by an edge of the other sign
    used: Ints  # one number: the fits in use
    holders: Ints  # for each cell of the raw frame, the fit that explains its edges, plus 1; 0 for none
    band_px: float
    bands: Table


def new_ledger(shape: tuple[int, ...], largest_radius: float) -> Ledger:
    pixels = shape[0] * shape[1]
    room = min(LEAST_FITS + pixels * FITS_A_MEGAPIXEL // 10**6, MOST_FITS)
    holders = np.zeros((shape[0] // CELL_PX + 1, shape[1] // CELL_PX + 2), np.int16)  # two are read at once
    bands = max(int(min(pixels / BAND_PIXELS, shape[0] / (BAND_RADII * largest_radius + 1))), 1)
    fits, support = np.empty(room, FIT), np.empty((room, MOST_POINTS), np.uint8)
    return Ledger(fits, support, np.zeros(1, np.int64), holders, shape[0] / bands, np.zeros(bands, BAND))


@step
def write_down(ledger: Ledger, band: int, number: int, fit: Row) -> None:
    ledger.fits[number] = fit
    ledger.fits[number].earlier, ledger.bands[band].latest = ledger.bands[band].latest, number + 1


@inline
def holder_at(holders: Ints, plane: Plane, at: complex) -> Lanes:
    raw = local_frame(plane, at)[0]
    x, y = raw.real / CELL_PX, raw.imag / CELL_PX
    inside = (x >= 0) & (x < holders.shape[1] - 1) & (y >= 0) & (y < holders.shape[0])
    return where(inside, read(holders, where(inside, int(y) * holders.shape[1] + int(x), 0) * 2, np.int32) & 0xFFFF, 0)


@step
def hold(bank: Bank, plane: Plane, ledger: Ledger, number: int) -> None:
    """Mark the free cells around the points that a fit found."""
    fit, support, holders = ledger.fits[number], ledger.support[number], ledger.holders
    model, mark = bank.models[fit.model], np.int16(number + 1)
    points = rung(bank, model, model.work_level)
    reach = max(HOLD_OF_SPACING * model.spacing, HOLD_PX * (1 << model.work_level)) * length(fit.turn) / CELL_PX
    steps = math.ceil(length(drop_of(plane, model, fit.at)) / (2 * reach * CELL_PX))  # down a thick part's walls
    for k in range(len(points)):
        at = fit.at + arm_of(points[k], model, fit.turn, fit.flipped)
        for below in range(steps + 1 if support[k] else 0):
            place = at + times(drop_of(plane, model, at), below / steps) if below else at
            cell = times(local_frame(plane, place)[0], 1 / CELL_PX)
            left, right = max(int(cell.real - reach), 0), min(int(cell.real + reach) + 1, holders.shape[1])
            for row in range(max(int(cell.imag - reach), 0), min(int(cell.imag + reach) + 1, holders.shape[0])):
                for column in range(left, right):
                    held = holders[np.uint64(row), np.uint64(column)]
                    holders[np.uint64(row), np.uint64(column)] = held if held else mark


@kernel
def enter(bank: Bank, plane: Plane, fits: Table, support: Grey, ledger: Ledger) -> None:
    """Write down fits that are already accepted."""
    for k in range(len(fits)):
        number, band = draw(ledger.used), clamp(fits[k].at.imag / ledger.band_px, 0.0, len(ledger.bands) - 1.0)
        write_down(ledger, int(band), number, fits[k])
        for point in range(MOST_POINTS):
            ledger.support[number, point] = support[k, point]
        hold(bank, plane, ledger, number)
