"""Level 1: a pattern as one histogram of its graph's attributes (chapter 3)."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping

import numpy as np

from lineament.propose.huet.graph import Graphs
from lineament.runtime.arrays import Floats, Grey, Ints
from lineament.runtime.jit import kernel

ANGLE_BINS, POSITION_BINS = 36, 12
BINS = ANGLE_BINS * POSITION_BINS
ROOT_STEPS = 255
EMPTY_BIN = 1e-4  # the share that the divergence takes an empty bin to hold


def histograms(graphs: Graphs, starts: Ints | None = None) -> Floats:
    """A row of BINS shares for each pattern, or for each range of nodes that `starts` gives."""
    return _histograms(graphs.angles, graphs.positions, graphs.lines.starts if starts is None else starts)


@kernel
def _histograms(angles: Floats, positions: Floats, starts: Ints) -> Floats:
    """An entry is shared between the four nearest bins: right angles and joined ends lie exactly on their borders."""
    rows = np.zeros((len(starts) - 1, BINS), np.float32)
    for number in range(len(rows)):
        row, entries = rows[number], 0
        for place in range(len(angles)):
            for node in range(starts[number], starts[number + 1]):
                if not positions[place, node] <= 1:
                    continue
                x = (angles[place, node] / (2 * math.pi) + 1.5) * ANGLE_BINS - 0.5
                y = min(max(positions[place, node] * POSITION_BINS - 0.5, 0.0), POSITION_BINS - 1.000001)
                right, up, entries = x - int(x), y - int(y), entries + 1
                for side in range(2):
                    cell, share = (int(x) + side) % ANGLE_BINS * POSITION_BINS + int(y), right if side else 1 - right
                    row[cell] += share * (1 - up)
                    row[cell + 1] += share * up
        weight = np.float32(1 / max(entries, 1))
        for cell in range(BINS):
            row[cell] *= weight
    return rows


def roots_of(shares: Floats) -> Grey:
    """The square roots of histograms in bytes. The product of two such rows is their Bhattacharyya coefficient."""
    return np.asarray(np.sqrt(shares) * ROOT_STEPS + 0.5, np.uint8)


def mirrored(rows: Grey) -> Grey:
    """The histograms of the patterns' mirror images."""
    return rows.reshape(-1, ANGLE_BINS, POSITION_BINS)[:, ::-1].reshape(-1, BINS)


@kernel
def coefficients(queries: Grey, roots: Grey, rows: Ints) -> Floats:
    """The matrix product of some roots with the given rows of others: their Bhattacharyya coefficients, 0 to 1."""
    products = np.empty((len(queries), len(rows)), np.float32)
    for asked in range(len(queries)):
        for number in range(len(rows)):
            query, row, total = queries[asked], roots[rows[number]], np.int32(0)
            for cell in range(len(query)):
                total = np.int32(total + np.int32(np.int32(row[cell]) * np.int32(query[cell])))
            products[asked, number] = total / ROOT_STEPS**2
    return products


def _divergence(query: Floats, rows: Floats) -> Floats:
    return np.asarray(((query - rows) * np.log((query + EMPTY_BIN) / (rows + EMPTY_BIN))).sum(-1))


# Equations 3.1 to 3.5, from one histogram to each of many.
DISTANCES: Mapping[str, Callable[[Floats, Floats], Floats]] = {
    "L1": lambda query, rows: abs(query - rows).sum(-1),
    "L2": lambda query, rows: np.linalg.norm(query - rows, axis=-1),
    "Bhattacharyya": lambda query, rows: -np.log(np.maximum(np.sqrt(rows) @ np.sqrt(query), 1e-30)),
    "Matusita": lambda query, rows: np.linalg.norm(np.sqrt(query) - np.sqrt(rows), axis=-1),
    "divergence": _divergence,
}
