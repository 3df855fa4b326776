"""The daemon's LiveLibrary, which follows a library file, tested without a daemon."""

from functools import partial

import pytest

from lineament import Library
from lineament.options import SearchOptions
from lineament_daemon.config.settings import CameraConfig, Config
from lineament_daemon.pipeline.finder import CameraFinder
from lineament_daemon.pipeline.live_library import LiveLibrary
from lineament_daemon.pipeline.selection import SearchSetup


@pytest.fixture
def picked(own_library, parts, pictures):
    """A library whose first model has a pick point."""
    Library(own_library).teach(parts[0].name, pictures[0], picks=["old=origin"], replace=True)
    return own_library


def picks(live, scene):
    find = partial(CameraFinder("a").find, image=scene.image, setup=SearchSetup(), time_ns=None)
    return {part.model: [pick.name for pick in part.picks or ()] for part in live.search(find).detections}


def test_a_frame_just_after_a_model_is_replaced_or_removed_is_answered(picked, parts, pictures, scene, monkeypatch):
    monkeypatch.setattr("lineament.library.part_geometry.PartGeometries.prepare", lambda _: None)
    live, file = LiveLibrary(Config(picked)), Library(picked)
    file.teach(parts[0].name, pictures[0], picks=["new=origin"], replace=True)
    file.remove(parts[1].name)
    assert picks(live, scene) == {parts[0].name: ["new"], parts[2].name: [], parts[3].name: []}


@pytest.mark.parametrize("prepared", [0, 100])
def test_a_part_that_was_never_seen_is_picked_while_the_file_is_damaged(
    picked, parts, pictures, scene, monkeypatch, prepared
):
    monkeypatch.setattr("lineament.library.part_geometry.PREPARED_MODELS", prepared)
    live = LiveLibrary(Config(picked))
    Library(picked).teach(parts[1].name, pictures[1], picks=["later=origin"], replace=True)
    live.refresh()
    picked.write_bytes(b"rubbish" * 1000)
    assert [picks(live, scene)[part.name] for part in parts[:3]] == [["old"], ["later"], []]


def test_each_configured_method_is_warmed_up(shared_library, monkeypatch):
    warmed = []
    monkeypatch.setattr("lineament.station.load_kernels", lambda methods, **_: warmed.extend(methods))
    listed, others = CameraConfig(SearchOptions("grouping"), px_per_mm=2), CameraConfig(SearchOptions("huet"))
    LiveLibrary(Config(shared_library, defaults=others, cameras={"a": listed}))
    assert sorted(warmed) == ["grouping", "huet"]
