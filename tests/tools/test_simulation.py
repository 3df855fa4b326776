from itertools import islice

import numpy as np
import pytest
import shapely

from lineament import LineamentError, Pose
from lineament_tools import simulation
from lineament_tools.simulation import Look, Placed
from lineament_tools.simulation.camera import coverage

STENCIL = Look(background=0, part=255, uneven=0, shadow=0, texture=0, noise=0)


def centroid(image):
    y, x = np.indices(image.shape)
    return np.average(x, weights=image), np.average(y, weights=image)


def test_parts_are_whole_seeded_and_all_different():
    parts = simulation.parts(300)
    assert all(part.shape.is_valid and part.shape.geom_type == "Polygon" for part in parts)
    assert len({round(part.shape.area, 3) for part in parts}) == 300
    assert parts[17] == simulation.part(17) != simulation.part(17, seed=1)
    assert len({part.name for part in simulation.plain_parts(60)}) == 60


@pytest.mark.parametrize("index", range(6))
def test_coverage_is_the_area_that_shapely_finds_in_each_pixel(index):
    shape = Placed(simulation.part(index, size=30), Pose(20.3, 21.7, 37 * index, flipped=index > 2)).shape
    y, x = np.mgrid[-3:47, -2:46]
    wanted = shapely.area(shapely.intersection(shapely.box(x - 0.5, y - 0.5, x + 0.5, y + 0.5), shape))
    assert np.abs(coverage(shape, (-2, -3), (48, 50)) - wanted).max() < 1e-4


@pytest.mark.parametrize("index", range(6))
def test_a_pose_takes_the_teach_picture_into_the_scene(index):
    part = simulation.part(index, size=100)
    taught = simulation.teach_picture(part, STENCIL)
    x, y = np.subtract(centroid(taught), (np.array(taught.shape[::-1]) - 1) / 2)
    pose = Pose(100.37, 90.81, 67 * index - 170, 1 + index / 20, flipped=index % 2 == 1)
    image = simulation.photograph([Placed(part, pose)], (200, 190), STENCIL)
    assert centroid(image) == pytest.approx(pose.place((x, y)), abs=0.005)


def test_separate_parts_are_whole_and_apart(parts):
    scene = simulation.separate(parts, seed=3)
    shapes = [one.shape for one in scene.truth]
    assert [one.part for one in scene.truth] == parts
    assert shapely.union_all(shapes).area == pytest.approx(sum(shape.area for shape in shapes))
    assert shapely.box(0, 0, 639, 479).contains(shapely.union_all(shapes))
    assert np.array_equal(scene.image, simulation.separate(parts, seed=3).image)
    with pytest.raises(LineamentError, match="do not fit"):
        simulation.separate(parts[:1], (40, 40))


def test_visible_excludes_what_is_occluded_or_outside_the_frame():
    square = simulation.bar(40, 40)
    placed = [Placed(square, Pose(x, y)) for x, y in [(50, 50), (70, 70), (-0.5, 150)]]
    assert [one.visible for one in simulation.scene_of(placed, (200, 200)).truth] == [0.75, 1, 0.5]


def test_a_pile_overlaps_but_buries_nothing(parts):
    shares = [one.visible for one in simulation.pile(parts, seed=2).truth]
    assert len(shares) == 6
    assert 0.5 <= min(shares) < 0.9


def test_a_belt_carries_each_part_through_the_frame(parts):
    paths = {}
    for scene in islice(simulation.belt(parts, (320, 240), step_px=40), 20):
        assert scene.truth
        for one in scene.truth:
            paths.setdefault(one.track, []).append(one.pose.x)
    assert len(paths) > 4
    assert np.concatenate([np.diff(path) for path in paths.values()]) == pytest.approx(40)


def test_a_still_belt_differs_only_by_noise(parts):
    first, second = islice(simulation.belt(parts, (320, 240), step_px=0), 2)
    assert first.truth == second.truth
    assert np.std(first.image - second.image.astype(int)) == pytest.approx(Look().noise * 2**0.5, rel=0.1)
