"""SIMD vectors compute what NumPy does."""

import math

import numpy as np
import pytest
from numba import njit

from lineament.runtime.simd import VECTOR_WIDTH, broadcast, lane_indices, vector_max, vector_sum, where
from lineament.runtime.simd_memory import gather, load, load_pairs, store


@njit
def formulas(a, b, integers, out):
    x, z, n = load(a, 0), load(b, 0), load(integers, 0)
    store(out[0], 0, (z * z - 2j) * complex(x, 1) + -z)
    store(out[1], 0, where((x > 0) & ~(n == 3) | (n <= -2), z, 1.5))
    store(out[2], 0, complex(math.sqrt(abs(x)) / 3, min(max(n, -1), x)))
    store(out[3], 0, (n << 2 >> 1 & 6) + int(x) - (z.real >= z.imag))
    return vector_sum(x), vector_sum(n < 0), vector_max(x), vector_sum(broadcast(2) * lane_indices())


@pytest.mark.parametrize("seed", range(3))
def test_vectors_follow_pythons_arithmetic(seed):
    rng, out = np.random.default_rng(seed), np.zeros((4, VECTOR_WIDTH), np.complex64)
    x, z = np.float32(rng.normal(0, 5, VECTOR_WIDTH)), np.complex64(rng.normal(0, 5, (VECTOR_WIDTH, 2)) @ [1, 1j])
    n = rng.integers(-4, 5, VECTOR_WIDTH, np.int8)
    assert formulas(x, z, n, out) == pytest.approx((x.sum(), (n < 0).sum(), x.max(), 240), abs=1e-4)
    assert out[0] == pytest.approx((z * z - 2j) * (x + 1j) - z, rel=1e-5)
    assert out[1] == pytest.approx(np.where((x > 0) & (n != 3) | (n <= -2), z, 1.5))
    assert out[2] == pytest.approx(np.sqrt(abs(x)) / 3 + 1j * np.minimum(np.maximum(n, -1), x), rel=1e-5)
    assert out[3] == pytest.approx((n << 2 >> 1 & 6) + np.trunc(x) - (z.real >= z.imag))


@njit
def moves(data, offsets, pairs, out):
    store(out[0], 0, gather(data, load(offsets, 0), np.int32))
    store(out[1], 0, load(data, 3))
    low, high = load_pairs(pairs, 2)
    store(out[2], 0, low)
    store(out[3], 0, high)
    return gather(data, 5, np.int32)


def test_memory_is_read_at_any_byte_and_pairs_stop_at_the_end():
    rng, out = np.random.default_rng(0), np.ones((4, VECTOR_WIDTH), np.int32)
    data, offsets = rng.integers(256, size=60, dtype=np.uint8), rng.integers(57, size=VECTOR_WIDTH, dtype=np.int32)
    words = rng.integers(-99, 99, (40, 2), np.int32)
    assert moves(data, offsets, words.view(np.int64)[:9, 0], out) == data[5:9].view(np.int32)[0]
    assert out[0].tolist() == [data[k : k + 4].view(np.int32)[0] for k in offsets]
    assert out[1].tolist() == data[3 : 3 + VECTOR_WIDTH].tolist()
    assert out[2:].T.tolist() == words[2:9].tolist() + [[0, 0]] * (VECTOR_WIDTH - 7)
