"""The one kernel of all neural networks: a dense layer over gathered slices of its input."""

from __future__ import annotations

import numpy as np

from lineament.runtime.arrays import Floats, Ints
from lineament.runtime.jit import kernel
from lineament.runtime.simd import VECTOR_WIDTH, broadcast
from lineament.runtime.simd_memory import load, store

_BLOCK_ROWS = 8  # This many output rows share each load of the weights.


@kernel
def dense_layer(values: Floats, starts: Ints, depth: int, weights: Floats, floor: float) -> Floats:
    """Return one output row for each row of `starts`, with no value below `floor`.

    A row's input is the slices of `depth` values that begin at its starts, concatenated. The weights have a row for
    each input and may have a last row of biases, and their width is a multiple of the SIMD width. BLAS would need a
    copy of the gathered inputs, and may start threads.
    """
    (count, taps), width, last = starts.shape, weights.shape[1], len(starts) - 1
    outputs = np.empty((count, width), np.float32)
    for row in range(0, count, _BLOCK_ROWS):
        for column in range(0, width, VECTOR_WIDTH):
            s0 = load(weights[-1], column) if len(weights) > taps * depth else broadcast(0.0)
            s1 = s2 = s3 = s4 = s5 = s6 = s7 = s0
            for tap in range(taps):
                a0, a1 = np.uint64(starts[row, tap]), np.uint64(starts[min(row + 1, last), tap])
                a2, a3 = np.uint64(starts[min(row + 2, last), tap]), np.uint64(starts[min(row + 3, last), tap])
                a4, a5 = np.uint64(starts[min(row + 4, last), tap]), np.uint64(starts[min(row + 5, last), tap])
                a6, a7 = np.uint64(starts[min(row + 6, last), tap]), np.uint64(starts[min(row + 7, last), tap])
                for number in range(depth):
                    w, k = load(weights, (tap * depth + number) * width + column), np.uint64(number)
                    s0, s1 = s0 + values[a0 + k] * w, s1 + values[a1 + k] * w
                    s2, s3 = s2 + values[a2 + k] * w, s3 + values[a3 + k] * w
                    s4, s5 = s4 + values[a4 + k] * w, s5 + values[a5 + k] * w
                    s6, s7 = s6 + values[a6 + k] * w, s7 + values[a7 + k] * w
            for offset, sums in enumerate((s0, s1, s2, s3, s4, s5, s6, s7)):
                store(outputs, min(row + offset, last) * width + column, max(sums, floor))
    return outputs
