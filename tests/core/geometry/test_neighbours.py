"""Tests the grid of near neighbours against brute force."""

import numpy as np
import pytest

from lineament.geometry.neighbours import pairs_within


@pytest.mark.parametrize("count", [0, 1, 2, 300])
@pytest.mark.parametrize("extent", [(500, 400), (500, 0), (0, 0)])
def test_every_point_in_every_circle_is_listed_once(count, extent):
    rng = np.random.default_rng(count)
    points = (rng.random((count, 2)) * extent) @ (1, 1j)
    centres, radii = rng.uniform(-200, 700, (200, 2)) @ (1, 1j), rng.choice([0, 20, 150, 2000], 200)
    expected = np.argwhere(abs(centres[:, None] - points) < radii[:, None])
    assert sorted(pairs_within(centres, radii, points).T.tolist()) == expected.tolist()
