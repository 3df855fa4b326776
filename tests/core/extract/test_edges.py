"""Edge points, and the contours that they are linked into."""

import cv2
import numpy as np
import pytest
import shapely
from scipy import ndimage

from lineament.extract.contours import link_edges, trace_contours
from lineament.extract.edges import ROW_STRIDE, TILE_PX, all_tiles, find_edges
from lineament.extract.line_pattern import LinePattern, cells_of_box
from lineament.extract.pyramid import build_pyramid
from lineament.geometry.plane import IDENTITY_PLANE
from lineament_tools.simulation import CLEAN, Part, disc, part, photograph, washer
from tests.core.truth import at, texture


def edges_of(picture, threshold=2.0, tiles=None, max_count=10**5):
    tiles = all_tiles(picture) if tiles is None else tiles
    return find_edges(build_pyramid(picture).frame, tiles, threshold, max_count)


def points_by_contour(contours):
    return np.split(contours.points, contours.starts[1:-1])


def plain_edges(picture, threshold):
    """Return rows of pixel number, position and gradient, in row order, computed with SciPy."""
    scharr = np.outer([3, 10, 3], [-1, 0, 1]) / 32
    gradient = ndimage.correlate(picture * 1.0, scharr) + 1j * ndimage.correlate(picture * 1.0, scharr.T)
    size, found = np.sqrt(gradient.real**2 + gradient.imag**2), []
    for y, x in np.argwhere(size[2:-2, 2:-2] >= threshold) + 2:
        dx, dy = (1, 0) if abs(gradient[y, x].real) >= abs(gradient[y, x].imag) else (0, 1)
        three = size[y - dy, x - dx], size[y, x], size[y + dy, x + dx]
        if three[0] < three[1] >= three[2]:
            a, b, _ = np.polyfit([-1, 0, 1], three, 2)
            found.append((y * ROW_STRIDE + x, complex(x, y) - b / (2 * a) * complex(dx, dy), gradient[y, x]))
    return np.array(found).reshape(-1, 3)


@pytest.mark.parametrize("shape", [(64, 64), (37, 51), (17, 33), (5, 40), (18, 5), (4, 4)], ids=str)
def test_edges_are_the_ridges_of_the_gradient(shape):
    picture = texture(64, 0, 1.5)[: shape[0], : shape[1]]
    edges, (pixels, positions, gradients) = edges_of(picture, 20.0), plain_edges(picture, 20.0).T
    assert edges["pixel"].tolist() == pixels.real.tolist()
    assert edges["position"] == pytest.approx(positions, abs=1e-3)
    assert edges["normal"] * edges["strength"] == pytest.approx(gradients, abs=1e-3)


@pytest.mark.parametrize("seed", range(5))
def test_tiles_and_a_limit_only_leave_edges_out(seed):
    picture = texture(100, seed, 1.5)[:83]
    tiles = np.random.default_rng(seed).integers(2, size=all_tiles(picture).shape, dtype=np.uint8)
    edges = edges_of(picture)
    rows, columns = np.divmod(edges["pixel"], ROW_STRIDE)
    assert np.array_equal(edges_of(picture, tiles=tiles), edges[tiles[rows // TILE_PX, columns // TILE_PX] > 0])
    assert np.array_equal(edges_of(picture, max_count=17 * seed), edges[: 17 * seed])


@pytest.mark.parametrize("seed", range(4))
def test_links_are_mutual_and_short_and_keep_the_light_on_their_left(seed):
    edges = edges_of(texture(80, seed, 0.6 + seed))
    links = link_edges(edges)
    for ahead in (0, 1):
        linked = np.flatnonzero(links[:, ahead] >= 0)
        assert len(linked) > 0.6 * len(edges)
        assert np.array_equal(links[links[linked, ahead], 1 - ahead], linked)
    tails, heads = edges[links[:, 0] >= 0], edges[links[links[:, 0] >= 0, 0]]
    steps = heads["position"] - tails["position"]
    assert abs(steps).max() < 4
    assert ((steps * -1j * (tails["normal"] + heads["normal"]).conj()).real > 0).all()


def test_a_washer_is_two_evenly_sampled_loops():
    centre = 50.3 + 49.6j
    picture = photograph([at(washer(80, 40), centre.real, centre.imag)], (100, 100), CLEAN)
    contours = trace_contours(edges_of(picture), 0, IDENTITY_PLANE)
    assert contours.closed.tolist() == [True, True]
    for points, radius, outwards in zip(sorted(points_by_contour(contours), key=len), (20, 40), (-1, 1), strict=True):
        offsets = points["position"] - centre
        assert len(points) == pytest.approx(2 * np.pi * radius, abs=1.5)
        assert abs(offsets) == pytest.approx(radius, abs=0.1)
        assert abs(np.diff(points["position"])) == pytest.approx(1, abs=0.01)
        assert points["normal"] == pytest.approx(outwards * offsets / abs(offsets), abs=0.04)


@pytest.mark.parametrize("index", range(6))
def test_each_ring_of_a_part_is_one_closed_contour_at_any_angle(index):
    shape = Part("blunt", part(index, size=160).shape.buffer(1.5).buffer(-1.5))  # a contour may end in a sharp notch
    for angle in range(0, 90, 13):
        placed = at(shape, 100, 100, angle)
        contours = trace_contours(edges_of(photograph([placed], (200, 200), CLEAN)), 0, IDENTITY_PLANE)
        assert contours.closed.tolist() == [True] * (1 + len(placed.shape.interiors))
        positions = shapely.points(contours.points["position"].real, contours.points["position"].imag)
        assert np.percentile(shapely.distance(placed.shape.boundary, positions), 80) < 0.15


def test_a_contour_that_the_border_cuts_is_open_and_a_faint_one_is_dropped():
    edges = edges_of(photograph([at(disc(60), 0, 50), at(disc(8), 70, 50, intensity=160)], (100, 100), CLEAN))
    assert trace_contours(edges, 0, IDENTITY_PLANE).closed.tolist() == [False, True]
    assert trace_contours(edges, 0, IDENTITY_PLANE, 1000.0).closed.tolist() == [False]
    assert len(trace_contours(edges[:0], 0, IDENTITY_PLANE).points) == 0


@pytest.mark.parametrize("level", range(4))
def test_every_level_puts_a_disc_in_the_same_place(level):
    picture = photograph([at(disc(160), 120.3, 110.8)], (251, 230), CLEAN)
    offsets = LinePattern(build_pyramid(picture), 3.0).contours(level).points["position"] * 2**level - (120.3 + 110.8j)
    (x, y), sides, _ = cv2.fitEllipse(np.column_stack([offsets.real, offsets.imag]))
    assert (x, y) == pytest.approx((0, 0), abs=0.03 * 2**level)
    assert sides == pytest.approx((160, 160), abs=0.15 * 2**level)


@pytest.mark.parametrize("level", range(3))
def test_a_restricted_pattern_holds_the_contours_of_its_cells_only(level):
    picture = photograph([at(disc(40), 60, 60), at(disc(40), 260, 60)], (320, 128), CLEAN)
    whole, restricted = (LinePattern(build_pyramid(picture), 3.0) for _ in range(2))
    restricted.restrict(cells_of_box((235, 35, 50, 50), picture.shape))
    points = whole.contours(level).points
    assert np.array_equal(restricted.contours(level).points, points[points["position"].real * 2**level > 160])
