"""The library as the daemon follows it, without a daemon."""

import gc
import weakref
from functools import partial

import pytest

from lineament import Library, LineamentError
from lineament.job import Job
from lineament.options import SearchOptions
from lineament.recogniser import Recogniser
from lineament_daemon.config import CameraConfig, Config
from lineament_daemon.finder import Finder, LiveLibrary


@pytest.fixture
def picked(own_library, parts, pictures):
    """A library whose first model has a pick point."""
    Library(own_library).teach(parts[0].name, pictures[0], picks=["old=origin"], replace=True)
    return own_library


def picks(live, scene):
    find = partial(Finder("a").find, image=scene.image, options=SearchOptions(), job=Job(), time_ns=None)
    return {part.model: [pick.name for pick in part.picks or ()] for part in live.search(find).detections}


def test_a_frame_just_after_a_model_is_replaced_or_removed_is_answered(picked, parts, pictures, scene, monkeypatch):
    monkeypatch.setattr("lineament.station.PREPARED_MODELS", 0)
    live, file = LiveLibrary(Config(picked)), Library(picked)
    file.teach(parts[0].name, pictures[0], picks=["new=origin"], replace=True)
    file.remove(parts[1].name)
    assert picks(live, scene) == {parts[0].name: ["new"], parts[2].name: [], parts[3].name: []}


def test_a_part_that_was_never_seen_is_picked_while_the_file_is_damaged(picked, parts, scene):
    live = LiveLibrary(Config(picked))
    picked.write_bytes(b"rubbish" * 1000)
    assert picks(live, scene)[parts[0].name] == ["old"]


def test_a_large_library_that_is_damaged_says_so(picked, scene, monkeypatch):
    monkeypatch.setattr("lineament.station.PREPARED_MODELS", 0)
    live = LiveLibrary(Config(picked))
    picked.write_bytes(b"rubbish" * 1000)
    with pytest.raises(LineamentError, match="not a Lineament library"):
        picks(live, scene)


def test_replaced_models_are_freed_at_once_though_a_camera_is_silent(own_library, parts, scene):
    live, silent = LiveLibrary(Config(own_library)), Finder("a")
    silent.find(live.catalogue, scene.image, SearchOptions(models=frozenset([parts[0].name])), Job(), None)
    points = weakref.ref(live.catalogue.station("a").recogniser.bank.points)
    Library(own_library).remove(parts[1].name)
    gc.disable()
    try:
        live.refresh()
        assert points() is None
    finally:
        gc.enable()


def test_each_configured_method_is_warmed_up(shared_library, monkeypatch):
    warmed = []
    monkeypatch.setattr(Recogniser, "warm_up", lambda _, method: warmed.append(method))
    listed, others = CameraConfig(SearchOptions("grouping"), px_per_mm=2), CameraConfig(SearchOptions("huet"))
    LiveLibrary(Config(shared_library, defaults=others, cameras={"a": listed}))
    assert sorted(warmed) == ["grouping", "huet"]
