"""Interpolation between pixels, and the maps between the plane and the frame."""

import numpy as np
import pytest
import shapely
from numba import njit
from scipy import ndimage

from lineament.extract.contours import trace_contours
from lineament.extract.edges import all_tiles, find_edges
from lineament.extract.pyramid import build_pyramid
from lineament.extract.sampling import interpolate
from lineament.geometry.plane import IDENTITY_PLANE
from lineament.geometry.plane_maps import frame_position
from lineament.runtime.simd import VECTOR_WIDTH, lane_indices
from lineament.runtime.simd_memory import store
from lineament_tools.simulation import CLEAN, Part, disc, photograph
from tests.core.truth import at, homography, tilted_plane

TILT = np.array([[1.1, 0.2, -10], [-0.05, 0.85, 12], [2e-4, 4e-4, 1]])
SIZE = (203, 157)
PLANE = tilted_plane(SIZE, TILT)


@njit
def read_both_ways(picture, start, stride, line):
    store(line, 0, interpolate(picture, start + stride * lane_indices()))
    return interpolate(picture, start)


def test_intensities_are_bilinear_and_the_border_repeats():
    rng = np.random.default_rng(0)
    picture, line = (
        build_pyramid(rng.integers(256, size=(9, 14), dtype=np.uint8)).frame,
        np.empty(VECTOR_WIDTH, np.float32),
    )
    for x, y, dx, dy in rng.uniform([-4, -4, -2, -2], [18, 13, 2, 2], (200, 4)):
        steps = np.arange(len(line))
        expected = ndimage.map_coordinates(picture * 1.0, [y + dy * steps, x + dx * steps], order=1, mode="nearest")
        assert read_both_ways(picture, complex(x, y), complex(dx, dy), line) == pytest.approx(expected[0], abs=0.02)
        assert line == pytest.approx(expected, abs=0.1)
    for invalid in (np.nan, np.inf, -1e30):
        assert 0 <= read_both_ways(picture, complex(invalid, invalid), complex(invalid, 1), line) <= 255


def test_a_plane_maps_the_whole_frame_as_its_function_does():
    raw = np.r_[np.random.default_rng(0).uniform(0, SIZE, (200, 2)), [(0, 0), SIZE, (0, SIZE[1]), (SIZE[0], 0)]]
    positions = [frame_position(PLANE, complex(*point)) for point in homography(np.linalg.inv(TILT))(raw)]
    assert positions == pytest.approx(raw @ [1, 1j], abs=0.02)
    assert frame_position(IDENTITY_PLANE, 3.25 - 7j) == 3.25 - 7j


@pytest.mark.parametrize("level", [0, 1])
def test_a_tilted_circle_is_traced_as_a_circle_in_the_plane(level):
    circle, centre = disc(100), 100 + 90j
    seen = shapely.transform(at(circle, centre.real, centre.imag).shape, homography(TILT))
    picture = build_pyramid(photograph([at(Part("seen", seen), 0, 0)], SIZE, CLEAN)).levels[level]
    points = trace_contours(find_edges(picture, all_tiles(picture), 3.0, 10**4), level, PLANE).points
    offsets = points["position"] * 2**level - centre
    assert len(points) == pytest.approx(100 * np.pi / 2**level, abs=1.5)
    assert abs(offsets) == pytest.approx(50, abs=0.2)
    assert points["normal"] == pytest.approx(offsets / abs(offsets), abs=0.04)
