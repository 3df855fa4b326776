"""Editing, renaming, exporting, importing and undoing over the control socket."""

from functools import partial

import pytest

from lineament import Library, LineamentError
from tests.daemon.bench import WAIT_LIMIT_S, names
from tests.daemon.test_viewing import PLATE_SVG


@pytest.fixture
def ask(bench):
    """Yield a function that sends a request. The library has a drawing "own", and gets its earlier models back."""
    ask = partial(bench.request, timeout_s=WAIT_LIMIT_S)
    before = ask("models")["models"]
    still = ask("upload", filename="own.svg", data=PLATE_SVG)["still"]
    ask("teach", still=still, name="own", px_per_mm=3, tolerance="1mm", picks=["a=20,15"], min_confidence=0.5)
    yield ask
    ask("remove", models=sorted({*ask("models")["models"]} - {*before}))


def test_an_edit_changes_only_the_given_keys_and_nil_clears_one(ask):
    before = ask("model", name="own")
    assert ask("preview", edit=True, name="own", origin=[10, 10])["origin"] != before["origin"]
    assert ask("model", name="own") == before
    undo = ask("edit", name="own", revision=before["revision"], flip=True, tolerance=None, origin=[10, 10])["undo"]
    after = ask("model", name="own")
    assert after["options"] == before["options"] | {"flip": True, "inspected": False}
    assert (after["tolerance"], after["picks"], after["source_origin"]) == (None, before["picks"], [10, 10])
    with pytest.raises(LineamentError, match="changed"):
        ask("edit", name="own", revision=before["revision"], flip=False)
    ask("restore", undo=undo)
    assert ask("model", name="own") == before


def test_a_renamed_model_is_found_under_its_new_name_until_that_is_undone(ask, bench, parts, scene):
    old = parts[1].name
    undo = ask("rename", name=old, to="new")["undo"]
    assert {"new", old} & {*names(bench.ask("renamed", scene.image))} == {"new"}
    newest = ask("changes")["changes"][0]
    assert (newest["undo"], newest["action"], newest["models"]) == (undo, "rename", [old, "new"])
    ask("restore", undo=undo)
    assert {"new", old} & {*names(bench.ask("renamed", scene.image))} == {old}


def test_an_undo_never_overwrites_a_later_change(ask, bench):
    undo = ask("edit", name="own", flip=True)["undo"]
    Library(bench.library).edit("own", height_mm=0, picks=[])
    with pytest.raises(LineamentError, match="changed"):
        ask("restore", undo=undo)
    assert ask("restore", undo=undo, as_copy=True)["models"] == ["own (restored 1)"]
    assert [bool(ask("model", name=name)["picks"]) for name in ("own", "own (restored 1)")] == [False, True]


def test_an_import_replaces_only_what_it_is_allowed_to(ask):
    data, before = ask("export", models=["own"])["data"], ask("model", name="own")
    assert ask("import", data=data) == {"ok": True, "models": [], "unchanged": 1, "warning": None}
    ask("edit", name="own", flip=True)
    with pytest.raises(LineamentError, match="different model 'own'"):
        ask("import", data=data, replace_models=["another"])
    assert ask("import", data=data, replace_models=["own"])["models"] == ["own"]
    assert ask("model", name="own") == before


def test_bad_requests_name_their_cause_and_change_nothing(ask, bench, parts):
    before = Library(bench.library).revisions()
    for op, fields, cause in [
        ("edit", {"name": "own", "roi": [0, 0, 9, 9]}, "unknown key 'roi'"),
        ("edit", {"name": "own", "drop_examples": [1]}, "no example 1"),
        ("edit", {"name": "own", "further_views": [{"view": 1, "picks": ["a=origin"]}]}, "no view 1"),
        ("edit", {"name": "own", "further_views": [{"view": 1, "flip": True}]}, "unknown key 'flip'"),
        ("edit", {"name": "own", "further_views": [{"origin": [1, 2]}]}, "needs a different view"),
        ("edit", {"name": "nobody", "flip": True}, "no model 'nobody'"),
        ("rename", {"name": "own", "to": parts[1].name}, "already exists"),
        ("rename", {"name": "own", "to": " "}, "name needs"),
        ("rename", {"name": parts[0].name, "to": "other"}, "cameras.narrow.search.models in the configuration"),
        ("export", {"models": ["nobody"]}, "no model 'nobody'"),
        ("import", {"data": b"this is no library" * 100}, "^the file is (not|no)"),
    ]:
        with pytest.raises(LineamentError, match=cause):
            ask(op, **fields)
    assert Library(bench.library).revisions() == before
