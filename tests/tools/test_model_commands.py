"""The commands rename, edit, export and import."""

import json

import cv2
import pytest

from lineament import Library, LineamentError, ModelName, Teaching, Traits


def test_rename_and_remove_name_the_recipes_that_they_concern(run, own_library, parts):
    old = parts[0].name
    Library(own_library).documents.put("recipe", "left", [ModelName(old)])
    assert "the recipe 'left'" in run("rename", "--library", own_library, old, "new").err
    assert "renamed to 'new'" in run("show", "--library", own_library, old).refusal
    assert "already has" in run("rename", "--library", own_library, "new", parts[1].name).refusal
    assert "the recipe 'left' still names 'new'" in run("remove", "--library", own_library, "new").err


def test_edit_changes_only_what_is_named(run, own_library, parts, pictures):
    def edit(*options):
        done = run("edit", "--library", own_library, parts[0].name, "--json", *options)
        assert done.code == 0, done.err
        return json.loads(done.out)

    taught = edit()
    changed = edit("--flip", "--angle=-20:30", "--origin", "40,41", "--pick", "a=origin", "--pick", "b=50,50")
    picks = ["a=origin", "b=50,50"]
    assert changed == taught | {"flip": True, "angle": [-20, 30], "origin": [40, 41], "picks": picks}
    picks = ["b=51,50", "c=origin"]
    changed |= {"picks": picks, "tolerance": "2px"}
    assert edit("--drop-pick", "a", "--pick", picks[0], "--pick", picks[1], "--tolerance", 2) == changed
    table = run("edit", "--library", own_library, parts[0].name).out
    assert all(text in table for text in ("-20:30", "40,41", "b=51,50", "view 0"))
    run("teach", "--library", own_library, "--name", parts[0].name, "--counter-example", pictures[1])
    assert [each["view"] for each in edit()["examples"]] == [0, None]
    resets = [word for key in ("angle", "origin", "picks", "tolerance") for word in ("--reset", key)]
    assert edit("--no-flip", "--drop-example", 1, *resets) == taught
    assert "no gauge 'g'" in run("edit", "--library", own_library, parts[0].name, "--drop-gauge", "g").refusal
    assert "no model 'z'" in run("edit", "--library", own_library, "z", "--flip").refusal


def test_a_further_view_is_edited_listed_and_drawn(run, own_library, parts, pictures, tmp_path):
    model, out = ("--library", own_library, parts[0].name), tmp_path / "model.png"
    run("teach", "--library", own_library, "--name", parts[0].name, "--add", pictures[1])
    run("edit", *model, "--view", 1, "--origin", "40,41")
    run("show", *model, "--out", out)
    without_picks = cv2.imread(out)
    assert "view 1 picks" in run("edit", *model, "--view", 1, "--pick", "a=50,50 cup 9", "--pick", "b=origin").out
    settings = json.loads(run("edit", *model, "--json", "--view", 1, "--drop-pick", "b").out)
    assert settings["further_views"] == {"1": {"origin": [40, 41], "picks": ["a=50,50 cup 9px"]}}
    assert "picks" not in settings
    assert "picks in 1 further view" in run("list", "--library", own_library).out
    run("show", *model, "--out", out)
    changed_columns = (cv2.imread(out) != without_picks).any(axis=(0, 2)).nonzero()[0]
    assert changed_columns.min() > without_picks.shape[1] / 2
    assert "no view 2" in run("edit", *model, "--view", 2).refusal
    assert "only view 0 takes --tolerance" in run("edit", *model, "--view", 1, "--tolerance", 2).refusal


def test_exported_models_are_imported_into_a_new_library(run, shared_library, parts, tmp_path):
    names, file, target = [part.name for part in parts[:2]], tmp_path / "two.db", tmp_path / "new.db"
    assert run("export", "--library", shared_library, "--out", file, *names).code == 0
    assert "Imported 1 model " in run("import", "--library", target, file, names[0]).err
    assert "already held 1 identical model" in run("import", "--library", target, file).err
    assert Library(target).revisions() == {name: Library(shared_library).revision(name) for name in names}
    assert "not a Lineament library" in run("import", "--library", target, __file__).refusal


def test_a_sheet_of_parts_takes_no_pick_point_that_would_lie_off_some(tmp_path):
    sheet = tmp_path / "sheet.svg"
    shapes = '<rect x="5" y="5" width="20" height="30"/><circle cx="60" cy="20" r="12"/>'
    sheet.write_text(
        f'<svg xmlns="http://www.w3.org/2000/svg" width="90mm" height="40mm" viewBox="0 0 90 40">{shapes}</svg>'
    )
    assert len(Teaching(traits=Traits.parse(picks="grip=origin")).lessons("sheet", sheet)) == 2
    with pytest.raises(LineamentError, match="is for one part"):
        Teaching(traits=Traits.parse(picks="grip=10,10")).lessons("sheet", sheet)
