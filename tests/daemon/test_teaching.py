"""Teaching over the control socket, on a daemon that starts before its library exists."""

from contextlib import closing
from functools import partial

import numpy as np
import pytest
import shapely

from lineament import Library, LineamentError
from lineament.files.pictures import encode_picture
from lineament_tools.driver.daemon_process import LaunchedDaemon
from lineament_tools.simulation.robot_cell import write_dxf
from tests.core.library.files import sql
from tests.daemon.bench import WAIT_LIMIT_S, Bench, eventually, names


@pytest.fixture(scope="module")
def station(tmp_path_factory):
    folder = tmp_path_factory.mktemp("teaching")
    (folder / "c.toml").write_text("defaults = { silent_after_s = 0, frozen_after = 0 }")
    with (
        LaunchedDaemon(folder / "parts.db", folder, "--config", folder / "c.toml") as daemon,
        closing(Bench(daemon)) as bench,
    ):
        bench.library = folder / "parts.db"
        bench.at_start = bench.problems(), bench.library.exists()
        yield bench
        assert not [event for event in bench.log() if "exception" in event]


@pytest.fixture
def ask(station):
    """Yield a function that sends a request, and empty the library afterwards."""
    yield partial(station.request, timeout_s=WAIT_LIMIT_S)
    station.request("remove", models=Library(station.library).names())


def box_around(placed):
    return [placed.pose.x - 75, placed.pose.y - 75, 150, 150]


def test_it_is_unhealthy_until_it_has_a_model(station, ask, scene):
    assert station.at_start == (f"the library {station.library} has no model yet", False)
    assert names(station.ask("a", scene.image)) == []
    ask("teach", camera="a", name="first", roi=box_around(scene.truth[0]))
    assert (names(station.ask("a", scene.image)), station.problems()) == (["first"], "")


def test_a_colour_camera_teaches_in_colour_and_examples_are_added_and_undone(station, ask, scene):
    frame = np.dstack([scene.image, scene.image, scene.image // 4 + 150])
    station.ask("a", frame)
    own, other = map(box_around, scene.truth[:2])
    ask("teach", camera="a", name="part", roi=own, min_confidence=0.5)
    still = ask("upload", filename="a.png", data=encode_picture(frame))["still"]
    assert ask("preview", still=still, name="part", add=True, roi=own)["view"] == 0
    added = ask("teach", still=still, name="part", add=True, roi=own)
    assert (added["view"], added["views"], added["examples"]) == (0, 1, 2)
    undo = ask("teach", camera="a", name="part", counter_example=True, roi=other)["undo"]
    lesson = Library(station.library).lesson("part")
    assert [each.picture.shape for each in (lesson.source, *(one.source for one in lesson.examples))] == [
        (150, 150, 3)
    ] * 3
    assert ask("model", name="part", example=2)["example_views"] == [0, 0, None]
    assert names(station.ask("a", frame)) == ["part"]
    assert ask("explain", camera="a", model="part")["findings"][0]["found"]
    ask("restore", undo=undo)
    model = ask("model", name="part")
    assert (model["example_views"], model["options"]["min_confidence"]) == ([0, 0], 0.5)
    with pytest.raises(LineamentError, match="unknown key 'flip'"):
        ask("teach", camera="a", name="part", add=True, flip=True)
    with pytest.raises(LineamentError, match="no example 2"):
        ask("model", name="part", example=2)


def test_unusable_models_are_named_and_the_rest_are_served(station, ask, parts, pictures, scene, tmp_path):
    library = Library(station.library, missing_ok=True)
    for part, picture in zip(parts[:2], pictures, strict=False):
        library.teach(part.name, picture, tolerance=2)
    sql(station.library, f"UPDATE models SET traits = '{{' WHERE name = '{parts[1].name}'")
    library.teach("bar", write_dxf(tmp_path / "bar.dxf", shapely.box(0, 0, 40, 15)))
    eventually(lambda: "'bar' was taught with no scale" in station.problems())
    assert f"{parts[1].name!r} in {station.library} is damaged" in station.problems()
    assert names(station.ask("a", scene.image)) == [parts[0].name]
    ask("remove", models=["bar", parts[1].name])
    assert station.problems() == ""
