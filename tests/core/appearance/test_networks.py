"""The networks' one kernel against a plain reference, and the scorer against its stored training data."""

import json
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view

from lineament.appearance.backend import WEIGHTS, trained
from lineament.appearance.scorer import SCORER_FILE
from lineament.extract.crop_source import CropSource
from lineament_tools.training.appearance.__main__ import MATCHES_FILE
from lineament_tools.training.appearance.scorer_fit import fit_scorer


@pytest.mark.parametrize(
    ("layer", "side", "stride"), [("down1", 4, 2), ("encode3", 3, 1), ("down4", 3, 2), ("up3", 1, 1)]
)
def test_a_convolution_equals_the_plain_sum(layer, side, stride):
    matrix = np.load(WEIGHTS / "detector.npz")[f"detector.{layer}"].astype(np.float32)
    maps = np.random.default_rng(0).normal(size=(3, 10, 14, (len(matrix) - 1) // side**2)).astype(np.float32)
    pad = (side - stride + 1) // 2
    windows = sliding_window_view(np.pad(maps, [(0, 0), (pad, pad), (pad, pad), (0, 0)]), (side, side), (1, 2))
    taps = matrix[:-1].reshape(side, side, -1, matrix.shape[1])
    expected = np.maximum(np.einsum("nyxcij,ijck->nyxk", windows[:, ::stride, ::stride], taps) + matrix[-1], 0)
    outputs = trained("detector").convolve(f"detector.{layer}", maps, matrix.shape[1], side, stride)
    assert outputs == pytest.approx(expected, abs=1e-3)


def test_the_stored_matches_give_the_shipped_scorer():
    fitted, shipped = fit_scorer(dict(np.load(MATCHES_FILE))), json.loads(SCORER_FILE.read_text())
    for head, weights in shipped.items():
        assert fitted[head] == pytest.approx(weights, abs=0.1)


def test_threads_that_share_a_picture_get_the_right_levels():
    picture = np.zeros((2048, 2048), np.uint8)
    with ThreadPoolExecutor(4) as pool:
        for _ in range(10):
            assert {each.shape for each in pool.map(CropSource(picture).level, [3] * 4)} == {(256, 256)}


def test_normalising_equals_the_plain_formula():
    rng = np.random.default_rng(0)
    pictures = rng.random((3, 5, 7, 3), np.float32)
    levels = [rng.random((2, 3, channels), np.float32) for channels in (1, 3)]
    expected = np.concatenate([(pictures - mean[:, None, None]) * gain[:, None, None] for mean, gain in levels], 3)
    assert trained("comparator").normalise(pictures, *levels) == pytest.approx(expected, abs=1e-6)
