"""Level 1: describes a pattern by one histogram of its graph's edge attributes (chapter 3)."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping

import numpy as np

from lineament.propose.huet.graph import Graphs
from lineament.runtime.arrays import Floats, Grey, Ints
from lineament.runtime.jit import kernel

ANGLE_BINS = 36  # The relative angle is divided into this many bins.
POSITION_BINS = 12  # The relative position is divided into this many bins.
BINS = ANGLE_BINS * POSITION_BINS
ROOT_STEPS = 255  # The square root of a bin's share is stored as a byte, in which this value means 1.
EMPTY_BIN_SHARE = 1e-4  # The divergence takes an empty bin to hold this share.


def histograms(graphs: Graphs, starts: Ints | None = None) -> Floats:
    """Return a normalised histogram for each pattern, or for each range of nodes that `starts` gives."""
    return _histograms(graphs.angles, graphs.positions, graphs.lines.starts if starts is None else starts)


@kernel
def _histograms(angles: Floats, positions: Floats, starts: Ints) -> Floats:
    """Accumulate the histograms bilinearly, because right angles and joined ends lie exactly on the bins' borders."""
    rows = np.zeros((len(starts) - 1, BINS), np.float32)
    for number in range(len(rows)):
        row, entries = rows[number], 0
        for edge in range(len(angles)):
            for node in range(starts[number], starts[number + 1]):
                if not positions[edge, node] <= 1:
                    continue
                x = (angles[edge, node] / (2 * math.pi) + 1.5) * ANGLE_BINS - 0.5
                y = min(max(positions[edge, node] * POSITION_BINS - 0.5, 0.0), POSITION_BINS - 1.000001)
                right, up = x - int(x), y - int(y)
                entries += 1
                for side in range(2):
                    cell = (int(x) + side) % ANGLE_BINS * POSITION_BINS + int(y)
                    share = right if side else 1 - right
                    row[cell] += share * (1 - up)
                    row[cell + 1] += share * up
        weight = np.float32(1 / max(entries, 1))
        for cell in range(BINS):
            row[cell] *= weight
    return rows


def histogram_roots(shares: Floats) -> Grey:
    """Return the histograms' square roots as bytes. The dot product of two gives their Bhattacharyya coefficient."""
    return np.asarray(np.sqrt(shares) * ROOT_STEPS + 0.5, np.uint8)


def mirrored(rows: Grey) -> Grey:
    """Return the histograms of the patterns' mirror images."""
    return rows.reshape(-1, ANGLE_BINS, POSITION_BINS)[:, ::-1].reshape(-1, BINS)


@kernel
def bhattacharyya_coefficients(queries: Grey, roots: Grey, rows: Ints) -> Floats:
    """Return the Bhattacharyya coefficient, from 0 to 1, of each query with each of the given rows of `roots`."""
    products = np.empty((len(queries), len(rows)), np.float32)
    for query_number in range(len(queries)):
        for number in range(len(rows)):
            query, row = queries[query_number], roots[rows[number]]
            total = np.int32(0)
            for cell in range(len(query)):
                total = np.int32(total + np.int32(np.int32(row[cell]) * np.int32(query[cell])))
            products[query_number, number] = total / ROOT_STEPS**2
    return products


def _divergence(query: Floats, rows: Floats) -> Floats:
    """Return the symmetric Kullback-Leibler divergence between one histogram and each of many."""
    return np.asarray(((query - rows) * np.log((query + EMPTY_BIN_SHARE) / (rows + EMPTY_BIN_SHARE))).sum(-1))


# These are the distances of equations 3.1 to 3.5, from one histogram to each of many.
DISTANCES: Mapping[str, Callable[[Floats, Floats], Floats]] = {
    "L1": lambda query, rows: abs(query - rows).sum(-1),
    "L2": lambda query, rows: np.linalg.norm(query - rows, axis=-1),
    "Bhattacharyya": lambda query, rows: -np.log(np.maximum(np.sqrt(rows) @ np.sqrt(query), 1e-30)),
    "Matusita": lambda query, rows: np.linalg.norm(np.sqrt(query) - np.sqrt(rows), axis=-1),
    "divergence": _divergence,
}
