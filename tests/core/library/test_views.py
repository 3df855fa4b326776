"""Each view of a model has its own origin, outline and pick points."""

import shutil

import numpy as np
import pytest
import shapely

from lineament import Job, Library, LineamentError, Pose, pickable
from lineament.learn import examples
from lineament.line.part_follower import Sample
from lineament.line.part_queue import PartQueue
from lineament_daemon.gateways.offers import make_offer
from lineament_tools.simulation import Part, Placed, photograph

SIZE = (400, 300)
FRONT = Part("front", shapely.box(-45, -35, 45, 35) - shapely.box(10, -35, 45, -5))
EDGE = Part("edge", shapely.box(-70, -12, 70, 12) | shapely.box(45, -30, 70, 0))
END = Part("end", shapely.Polygon([(-50, 35), (55, 35), (-20, -45)]))
TAUGHT_AT, ROI = (250, 180), (165, 120, 170, 120)
EDGE_SETTINGS = {"origin": (200, 180), "picks": ["jaws=230,180 angle 90 jaws 36 8x20"]}


def picture(*parts):
    return photograph([Placed(part, Pose(*pose)) for part, *pose in parts], SIZE)


def by_view(library, image, **job):
    return {part.view: part for part in library.station().find(image, job=Job(**job)).detections}


def assert_edge_is_picked(library, view):
    pose = Pose(180, 140, 40)
    part = by_view(library, picture((EDGE, 180, 140, 40)))[view]
    assert (part.x, part.y) == pytest.approx(pose.place((-50, 0)), abs=0.5)
    (pick,) = part.picks
    assert (pick.x, pick.y, pick.angle) == pytest.approx((*pose.place((-20, 0)), 130), abs=0.5)
    assert pickable(part)
    return part


@pytest.fixture(scope="module")
def taught(tmp_path_factory):
    """Return a library whose model has a pick point in views 0 and 2, and none in view 1."""
    library = Library(tmp_path_factory.mktemp("views") / "a.db", create=True)
    library.teach("a", picture((FRONT, *TAUGHT_AT)), roi=ROI, picks=["cup=230,190 cup 10"])
    for side in (END, EDGE):
        library.add_example("a", picture((side, *TAUGHT_AT)), roi=ROI)
    library.edit("a", further_views={2: EDGE_SETTINGS})
    return library


@pytest.fixture
def library(taught, tmp_path):
    return Library(shutil.copy(taught.path, tmp_path / "copy.db"))


def test_a_view_is_offered_at_its_own_pick_points_and_not_without_any(taught):
    offer = make_offer(assert_edge_is_picked(taught, 2), "px", {})
    found = by_view(taught, picture((FRONT, 100, 150), (END, 280, 150)))
    assert (make_offer(found[0], "px", {}).pick, offer.pick) == (1, 2)
    assert (found[1].picks, pickable(found[1])) == ((), False)
    taught.station().check(Job(pick="jaws"))
    found = by_view(taught, picture((FRONT, 100, 150), (EDGE, 280, 150)), pick="jaws")
    assert (pickable(found[0]), pickable(found[2])) == (False, True)


def test_the_queue_hands_out_only_the_view_that_has_a_pick_point(taught):
    station, queue = taught.station(), PartQueue()
    result = station.find(picture((END, 100, 150), (EDGE, 280, 150)))
    for time_ns in range(3):
        queue.update(Sample(result, time_ns, None), station.field_of_view(SIZE, None, Job()))
    assert [part.detection.picks[0].name for part in iter(queue.take, None)] == ["jaws"]


@pytest.mark.parametrize(("gap", "has_room"), [(7, False), (30, True)])
def test_room_is_measured_from_the_views_own_outline(taught, gap, has_room):
    image = picture((EDGE, 200, 100), (FRONT, 185, 100 + 12 + gap + 35))
    assert by_view(taught, image)[2].picks[0].free == has_room
    assert [part.withheld for part in by_view(taught, image, clearance=20).values()] == [
        None if has_room else "clearance"
    ] * 2


def test_a_large_librarys_views_are_picked_from_the_copy_of_its_sources(library, monkeypatch):
    monkeypatch.setattr("lineament.library.part_geometry.PREPARED_MODELS", 0)
    station = library.station()
    station.prepare()
    library.path.unlink()
    assert station.find(picture((EDGE, 200, 100))).detections[0].picks[0].name == "jaws"


def test_settings_stay_with_their_example(library, tmp_path):
    library.add_example("a", picture((EDGE, *TAUGHT_AT, 180)), roi=ROI)
    assert library.edit("a", drop_examples=[1]).view_changes == ("view 2 is now view 1",)
    library.export_models(tmp_path / "out.db")
    other = Library(tmp_path / "other.db", create=True)
    other.import_models(tmp_path / "out.db")
    assert_edge_is_picked(other, 1)
    assert "the pick point 'jaws' was dropped with example 1" in other.edit("a", drop_examples=[1]).warning
    assert by_view(other, picture((EDGE, 200, 100)))[1].picks == ()


def test_an_example_with_pick_points_is_never_merged_into_another_view(library, monkeypatch):
    monkeypatch.setattr(examples, "align_examples", lambda *_: examples.Alignment(0j, 1 + 0j))
    library.edit("a", min_confidence=0.5)
    assert library.view_examples("a") == [0, 2]
    assert_edge_is_picked(library, 1)


def test_only_view_0_is_inspected_and_a_part_in_another_view_neither_passes_nor_is_offered(library):
    library.edit("a", tolerance=2, picks=[], further_views={2: {"picks": []}})
    result = library.find(picture((FRONT, 100, 150), (EDGE, 280, 150)), expect={"a": 2})
    front, edge = sorted(result.detections, key=lambda part: part.view)
    assert (front.picks, front.inspection.passed, pickable(front)) == (None, True, True)
    assert (edge.inspection.passed, edge.inspection.unseen, pickable(edge)) == (False, 1, False)
    (reason,) = result.verdict.reasons
    assert reason.startswith("unseen: the inspected side of a")
    library.edit("a", further_views={2: EDGE_SETTINGS})
    station, queue = library.station(), PartQueue()
    results = [station.find(picture((EDGE, 200, 150)))] * 2 + [station.find(picture())] * 4
    assert results[0].detections[0].picks[0].free
    for result in results:
        queue.update(Sample(result), station.field_of_view(SIZE, None, Job()))
        assert queue.take() is None
    assert queue.verdicts == {("a", "unseen"): 1}


@pytest.mark.parametrize(
    ("edits", "cause"),
    [
        ({"further_views": {3: {"picks": []}}}, "no view 3: the last is 2"),
        ({"further_views": {0: {"picks": []}}}, "counts from 1"),
        ({"further_views": {1: {"tolerance": 2}}}, "a further view has no 'tolerance'"),
        ({"further_views": {1: {"picks": ["a=origin cup 5mm"]}}}, "needs a drawing or a calibration"),
        ({"further_views": {1: {"origin": (np.nan, 0)}}}, "finite"),
        ({"further_views": {1: {"picks": ["a=origin"]}}, "drop_examples": [1]}, "is dropped"),
    ],
)
def test_a_refused_edit_of_a_view_changes_nothing(library, edits, cause):
    before = library.stamp()
    with pytest.raises(LineamentError, match=cause):
        library.edit("a", **edits)
    assert library.stamp() == before
