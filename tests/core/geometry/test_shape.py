import numpy as np
import pytest
import shapely

from lineament.errors import LineamentError
from lineament.geometry.shape import Shape


def random_part(seed):
    rng = np.random.default_rng(seed)
    blob = shapely.MultiPoint(rng.uniform(-10, 10, (12, 2))).convex_hull.union(shapely.box(-3, -3, 12, 3))
    part = shapely.orient_polygons(blob.difference(shapely.Point(0.3, 0.1).buffer(2)))
    return part, Shape(tuple(map(shapely.get_coordinates, shapely.get_rings(part))), (5.0, 6.0), (25.4, -25.4))


@pytest.mark.parametrize("seed", range(5))
def test_each_pixel_is_the_share_that_the_part_covers(seed):
    part, shape = random_part(seed)
    scale = 1 + 0.37 * seed
    picture, origin = shape.render(scale)
    ys, xs = np.indices(picture.shape)
    placed = shapely.transform(part, lambda points: points * scale + origin)
    exact = shapely.area(shapely.intersection(shapely.box(xs - 0.5, ys - 0.5, xs + 0.5, ys + 0.5), placed))
    assert np.abs(255 * (1 - exact) - picture).max() < 0.51


def test_geometry_survives_storage():
    _, shape = random_part(0)
    stored = Shape.from_bytes(shape.to_bytes())
    assert (stored.anchor, stored.unit) == (shape.anchor, shape.unit)
    assert all(np.allclose(a, b, atol=1e-5) for a, b in zip(stored.rings, shape.rings, strict=True))
    for data, message in [(b"", "damaged"), (shape.to_bytes()[:-9], "damaged"), (b"\x09", "newer")]:
        with pytest.raises(LineamentError, match=message):
            Shape.from_bytes(data)


@pytest.mark.parametrize("scale", [0, -1, float("nan"), 1000])
def test_a_senseless_scale_is_refused(scale):
    with pytest.raises(LineamentError):
        random_part(0)[1].render(scale)
