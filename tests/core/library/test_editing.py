"""A model can be renamed, edited and moved to another library, and documents follow it."""

from dataclasses import replace

import numpy as np
import pytest
import shapely

from lineament import ChangedModelError, Library, LineamentError, ModelName
from lineament.library.edits import ExampleSummary, view_changes
from lineament_tools import simulation
from lineament_tools.simulation.robot_cell import write_dxf
from tests.core.library.files import contents, sql

PICTURE = np.pad(simulation.teach_picture(simulation.part(20, size=100)), 20, mode="edge")
OTHER = simulation.teach_picture(simulation.part(21, size=100))
ROI = (10, 12, PICTURE.shape[1] - 20, PICTURE.shape[0] - 24)
SETTINGS = {
    "angle": (-30, 40),
    "scale": (0.9, 1.1),
    "polarity": "any",
    "flip": True,
    "colour": False,
    "min_confidence": 0.5,
    "origin": (31.5, 40),
    "mask": np.pad(np.full((PICTURE.shape[0] - 30, PICTURE.shape[1] - 30), 255, np.uint8), 15),
    "picks": ["grip=60,60 cup 8px"],
    "tolerance": 2,
}


@pytest.fixture
def library(tmp_path):
    return Library(tmp_path / "a.db", create=True)


@pytest.mark.parametrize("key", SETTINGS)
def test_an_edit_gives_the_model_that_teaching_would_and_keeps_the_other_settings(library, tmp_path, key):
    library.teach("a", PICTURE, roi=ROI, **{each: value for each, value in SETTINGS.items() if each != key})
    library.edit("a", **{key: SETTINGS[key]})
    taught = Library(tmp_path / "b.db", create=True)
    taught.teach("a", PICTURE, roi=ROI, **SETTINGS)
    assert library.revisions() == taught.revisions()
    assert contents(library.path) == contents(taught.path)


def test_settings_can_be_taken_back(library):
    library.teach("a", PICTURE, roi=ROI)
    plain = library.revision("a")
    library.edit("a", **{key: SETTINGS[key] for key in ("origin", "mask", "picks", "tolerance", "min_confidence")})
    library.edit("a", origin=None, mask=None, picks=(), tolerance=None, min_confidence=None)
    assert library.revision("a") == plain


def test_a_drawing_gets_another_origin_and_scale(library, tmp_path):
    write_dxf(tmp_path / "l.dxf", shapely.Polygon([(0, 0), (40.1, 0), (40.1, 10), (10, 10), (10, 30), (0, 30)]))
    library.teach("l", tmp_path / "l.dxf")
    assert library.lesson("l").packed().revision == library.revision("l")
    centre = library.lesson("l").source.shape.anchor
    library.edit("l", origin=(5, 5), px_per_mm=3)
    frame, origin = library.lesson("l").source.shape.render(3)
    assert library.lesson("l").source.shape.anchor == (5, 5)
    (found,) = library.find(np.pad(frame, 20, mode="edge")).detections
    assert (found.x - 20, found.y - 20) == pytest.approx(origin, abs=0.2)
    library.edit("l", origin=None)
    assert library.lesson("l").source.shape.anchor == pytest.approx(centre, abs=1e-4)


@pytest.mark.parametrize(
    ("edits", "cause"),
    [
        ({"scale": (2, 1)}, "scale range"),
        ({"tolerance": "1mm"}, "needs a drawing or a calibration"),
        ({"px_per_mm": 2}, "for a drawing"),
        ({"drop_examples": [0]}, "cannot be dropped"),
        ({"drop_examples": [1]}, "no example 1"),
        ({"origin": (float("nan"), 0)}, "finite"),
        ({"flipped": True}, "no 'flipped' to edit"),
        ({"flip": True, "revision": 1}, "changed meanwhile"),
    ],
)
def test_a_refused_edit_changes_nothing(library, edits, cause):
    library.teach("a", PICTURE)
    before = library.stamp()
    with pytest.raises(LineamentError, match=cause):
        library.edit("a", **edits)
    assert library.stamp() == before


def test_examples_are_listed_and_dropped(library):
    library.teach("a", PICTURE, roi=ROI)
    library.add_example("a", OTHER, counter=True)
    library.add_example("a", PICTURE, roi=(1, 2, *ROI[2:]))
    assert [(each.number, each.view) for each in library.examples("a")] == [(0, 0), (1, None), (2, 0)]
    learnt = library.edit("a", drop_examples=[1])
    assert (learnt.examples, learnt.counter_examples, learnt.warning) == (2, 0, None)
    assert [each.roi for each in library.examples("a")] == [ROI, (1, 2, *ROI[2:])]


def test_a_view_that_gets_another_origin_or_number_is_named():
    def examples(*views):
        return [ExampleSummary(number, view, None, False) for number, view in enumerate(views)]

    assert view_changes(examples(0, 1, 2), [1], examples(0, 1)) == ("view 2 is now view 1",)
    assert "origin and angle 0 from what was example 2" in view_changes(examples(0, 1, 1), [1], examples(0, 1))[0]
    assert view_changes(examples(0, 1, None, 1), [3], examples(0, 1, None)) == ()


def test_a_renamed_model_keeps_everything_and_documents_follow_it(library):
    library.teach("a", PICTURE, roi=ROI, **SETTINGS)
    library.add_example("a", OTHER, counter=True)
    library.documents.put("recipe", "a", {"expect": {ModelName("a"): 2}, "note": "a", "models": (ModelName("a"),)})
    before = library.lesson("a")
    library.find(PICTURE)
    library.rename("a", "b")
    library.rename("b", "c")
    assert library.lesson("c").packed() == replace(before, name="c").packed()
    assert [part.model for part in library.find(PICTURE).detections] == ["c"]
    assert library.documents.get("recipe", "a") == {"expect": {"c": 2}, "note": "a", "models": ["c"]}
    assert library.documents.naming("c") == [("recipe", "a")]
    with pytest.raises(LineamentError, match=r"no model 'a' .* renamed to 'c'"):
        library.remove("a")


def test_a_rename_overwrites_nothing(library):
    library.teach("a", PICTURE)
    library.teach("b", OTHER)
    library.documents.put("recipe", "r", {ModelName("a"): 1, ModelName("gone"): 2})
    for new, cause in [("b", "already has"), (" ", "name needs"), ("gone", "recipe 'r' still names")]:
        with pytest.raises(LineamentError, match=cause):
            library.rename("a", new)
    assert library.names() == ["a", "b"]


def test_an_exchange_never_overwrites_a_later_change(library):
    library.teach("a", PICTURE)
    first, earlier = library.revision("a"), library.lesson("a")
    library.edit("a", flip=True)
    for expected in (first, None):
        with pytest.raises(ChangedModelError):
            library.exchange({"a": expected}, [earlier])
    library.exchange({"a": library.revision("a")}, [earlier])
    assert library.revision("a") == first


def test_documents_are_stored_checked_and_removed(tmp_path):
    documents = Library(tmp_path / "new.db", missing_ok=True).documents
    assert (documents.revisions("scene"), documents.get("scene", "left")) == ({}, None)
    documents.put("scene", "left", b"\0\1")
    first = documents.revisions("scene")
    documents.put("scene", "left", {1: b"\2"})
    assert documents.revisions("scene") != first
    assert documents.get("scene", "left") == {1: b"\2"}
    sql(tmp_path / "new.db", "UPDATE documents SET data = x'00'")
    with pytest.raises(LineamentError, match="scene 'left' is damaged"):
        documents.get("scene", "left")
    documents.remove("scene", "left")
    with pytest.raises(LineamentError, match="no scene 'left'"):
        documents.remove("scene", "left")


def test_models_move_whole_between_libraries(library, tmp_path):
    library.teach("a", PICTURE, roi=ROI, **SETTINGS)
    library.add_example("a", OTHER, counter=True)
    library.teach("b", OTHER)
    sql(library.path, "UPDATE derived SET data = x'00' WHERE name = 'b'")
    file = tmp_path / "parts.models"
    assert library.export_models(file) == ["a", "b"]
    target = Library(tmp_path / "target.db", missing_ok=True)
    assert [each.name for each in target.import_models(file)] == ["a", "b"]
    assert (target.revisions(), contents(target.path)) == (library.revisions(), contents(library.path))
    assert target.import_models(file) == []
    target.edit("b", flip=True)
    target.remove("a")
    with pytest.raises(LineamentError, match="different model 'b'"):
        target.import_models(file)
    assert target.names() == ["b"]
    target.import_models(file, replace=True)
    assert target.revisions() == library.revisions()


def test_a_refused_export_leaves_no_file_and_overwrites_none(library, tmp_path):
    library.teach("a", PICTURE)
    (tmp_path / "taken").write_text("mine")
    for out, names, cause in [
        ("new", ["a", "z"], "no model 'z'"),
        ("taken", None, "already exists"),
        ("a.db", None, "the library itself"),
        ("no/folder", None, "cannot write"),
    ]:
        with pytest.raises(LineamentError, match=cause):
            library.export_models(tmp_path / out, names)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["a.db", "taken"]
