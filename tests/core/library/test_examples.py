"""A model keeps its examples and their colour."""

import dataclasses
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import shapely
from PIL import ExifTags, Image

from lineament import Library, LineamentError, Optics
from lineament.calibration.points import fit_points
from lineament.learn import examples, part_region
from lineament.library.sources import _with_grey_levels
from lineament.recogniser import Recogniser
from lineament_tools import simulation
from lineament_tools.simulation.robot_cell import RobotCell, place_in_world, write_dxf
from tests.core.appearance.shaded import bolt, box_of
from tests.core.library.files import contents, sql

GREY = simulation.teach_picture(simulation.part(20, size=100))


def tinted(grey):
    return np.dstack([grey, grey, grey // 4 + 150])


@pytest.fixture
def library(tmp_path):
    return Library(tmp_path / "a.db", create=True)


@pytest.fixture
def given(monkeypatch):
    """Return a list that holds the examples from which the last model was learnt."""
    last, real = [], examples.learn_examples

    def learn_examples(name, pictures, *rest):
        last[:] = pictures
        return real(name, pictures, *rest)

    monkeypatch.setattr(examples, "learn_examples", learn_examples)
    return last


@pytest.mark.parametrize("colour", [True, False])
def test_colour_is_stored_and_is_learnt_unless_it_is_ignored(library, given, colour):
    library.teach("a", tinted(GREY), colour=colour, min_confidence=np.float32(0.5))
    lesson = library.lesson("a")
    assert np.array_equal(lesson.source.picture, tinted(GREY))
    assert (given[0].picture.ndim, lesson.sample().picture.ndim) == (3 if colour else 2, 2)
    assert (lesson.options.colour, lesson.options.min_confidence) == (colour, 0.5)


def test_a_frame_has_colour_only_for_a_recogniser_that_uses_it(library, monkeypatch):
    library.teach("a", GREY)
    axes, real = [], Recogniser.find
    monkeypatch.setattr(
        Recogniser, "find", lambda self, image, *rest: axes.append(image.ndim) or real(self, image, *rest)
    )
    for uses_colour in (False, True):
        library.recogniser().uses_colour = uses_colour
        library.find(tinted(GREY))
    assert axes == [2, 3]


def test_examples_are_kept_in_order_and_learnt_again_alike(library, given, pictures):
    library.teach("a", GREY, origin=(30, 40), picks=["grip=origin"])
    before = library.revisions()
    library.add_example("a", np.pad(np.rot90(GREY), 5, mode="edge"), roi=(5, 5, *GREY.shape))
    learnt = library.add_example("a", pictures[0], counter=True)
    assert (learnt.examples, learnt.counter_examples, learnt.views, learnt.added_views) == (2, 1, 1, (None,))
    assert [each.counter for each in given] == [False, False, True]
    assert np.array_equal(given[1].picture, np.rot90(GREY))
    assert (given[0].origin, given[1].origin) == ((30, 40), tuple((side - 1) / 2 for side in GREY.shape))
    assert library.revisions() != before
    (part,) = library.find(GREY).detections
    assert (part.picks[0].x, part.picks[0].y) == pytest.approx((30, 40), abs=0.3)
    models = contents(library.path)
    sql(library.path, "UPDATE derived SET derivation = 0")
    assert contents(library.path) == models
    sql(library.path, "DELETE FROM examples WHERE number = 2")
    with pytest.raises(LineamentError, match="damaged"):
        library.lesson("a")
    library.teach("a", GREY, replace=True)
    assert sql(library.path, "SELECT count(*) FROM examples") == [(0,)]


def test_examples_that_are_added_at_once_are_all_kept_up_to_the_limit(library, monkeypatch):
    monkeypatch.setattr("lineament.library.lessons.MAX_EXAMPLES", 9)
    blank = np.zeros((9, 9), np.uint8)
    library.teach("a", blank)
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda level: Library(library.path).add_example("a", blank + level), range(8)))
    assert sorted(each.source.picture[0, 0] for each in library.lesson("a").examples) == list(range(8))
    with pytest.raises(LineamentError, match="9 examples at most"):
        library.add_example("a", blank)


def test_what_cannot_be_an_example_is_refused(library, tmp_path):
    drawing = write_dxf(tmp_path / "bar.dxf", shapely.box(0, 0, 40, 15))
    library.teach("bar", drawing)
    for name, source, cause in [
        ("nut", GREY, "no model 'nut'"),
        ("bar", drawing, "a picture"),
        ("bar", GREY, "no scale"),
    ]:
        with pytest.raises(LineamentError, match=cause):
            library.add_example(name, source)


def test_colour_examples_are_rectified_by_the_first_ones_calibration_and_never_turned(library, given, tmp_path):
    cell = RobotCell(size=(640, 480), tilt=-10)
    pixels, world = cell.calibration_points(4, 4)
    calibration = fit_points(pixels @ (1, 1j), world @ (1, 1j), cell.size).calibration
    frame = tinted(
        cell.picture([place_in_world(shapely.box(-40, -30, 40, 30) - shapely.box(0, 0, 40, 30), 400, -100, 40)])
    )
    x, y = cell.project([(400, -100)])[0].astype(int).tolist()
    tagged, exif = tmp_path / "tagged.png", Image.Exif()
    exif[ExifTags.Base.Orientation] = 3
    Image.fromarray(frame[..., ::-1]).save(tagged, exif=exif)
    library.teach("a", tagged, roi=(x - 100, y - 100, 200, 200), calibration=calibration, origin=(x, y))
    (part,) = library.find(tagged, calibration=calibration).detections
    assert (part.x, part.y, part.angle) == pytest.approx((x, y, 0), abs=0.3)
    library.teach("a", tagged, roi=(x - 100, y - 100, 200, 200), calibration=calibration, replace=True)
    library.add_example("a", tagged, roi=(x - 100, y - 100, 200, 200))
    assert np.array_equal(library.lesson("a").source.picture, frame[y - 100 : y + 100, x - 100 : x + 100])
    assert given[0].picture.shape[2] == 3
    assert given[0].picture.shape[:2] != (200, 200)
    assert np.array_equal(given[0].picture, given[1].picture)
    assert library.lesson("a").packed().serves == Optics.of(calibration).key


def test_a_removed_wall_takes_the_backgrounds_colour():
    colour = np.full((9, 9, 3), (220, 200, 180), np.uint8)
    colour[3:6, 3:7] = (20, 40, 160)
    grey = np.full((9, 9), 196, np.uint8)
    grey[3:6, 3:6] = 74
    expected = colour.copy()
    expected[3:6, 6] = (220, 200, 180)
    assert np.array_equal(_with_grey_levels(colour, grey), expected)


def test_a_change_segments_only_new_pictures_and_gives_the_same_model(library, monkeypatch):
    first, second, third = (box_of(bolt, angle, angle).picture for angle in (0, 100, 215))
    library.teach("a", first)
    library.add_example("a", second)
    segmented, real = [], part_region.segment_part
    monkeypatch.setattr(part_region, "segment_part", lambda picture: segmented.append(picture.shape) or real(picture))
    library.add_example("a", third)
    library.edit("a", angle=(-30, 30))
    library.rename("a", "b")
    assert segmented == [third.shape]
    lesson = dataclasses.replace(library.lesson("b"), segmentations={})
    fresh, stored = lesson.learn(lesson.samples()), library.model("b")
    assert len(segmented) == 4
    assert fresh.segmentations == stored.segmentations
    assert np.array_equal(fresh.points, stored.points)
    # The alignment of examples varies in its last digits from run to run.
    centroids = [[each.centroid for each in model.appearances] for model in (fresh, stored)]
    assert centroids[0] == pytest.approx(centroids[1], abs=1e-3)
