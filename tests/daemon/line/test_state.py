"""The state folder, which carries each camera's recipe and counters over a restart."""

from dataclasses import replace

import pytest

from lineament import Job, Library, SearchOptions
from lineament.records import Result, Verdict
from lineament_daemon.config.settings import CameraConfig, Config
from lineament_daemon.pipeline.lines import Lines
from lineament_daemon.pipeline.recipes import EMPTY_BOOK, RecipeBook

CAMERA = "../a/" + "é" * 120
RECIPES = {"one": {"job": {"order": "score"}}, "two": {"search": {"min_score": 0.5}}}


@pytest.fixture
def start(tmp_path):
    def start(**settings):
        config = Config(tmp_path / "parts.db", recipes=RECIPES, defaults=CameraConfig(**settings))
        book = RecipeBook.load(Library(config.library, missing_ok=True), config.recipes, EMPTY_BOOK)
        lines = Lines(config, book)
        return lines, lines.of(CAMERA), book

    return start


def switch(lines, line, recipe):
    line.in_use = True
    line.switch(recipe)
    lines.save_recipe(line)


def test_a_recipe_replaces_only_the_keys_that_it_sets(start):
    search, job = SearchOptions(min_visible=0.7), Job(order="pick", wrist_deg=5)
    _, line, book = start(search=search, job=job, recipe="one")
    assert (line.setup.options, line.setup.job) == (search, replace(job, order="score"))
    line.switch(book.named("two"))
    assert (line.setup.options, line.setup.job) == (replace(search, min_score=0.5), job)


def test_a_switch_and_the_counters_survive_until_the_configured_recipe_changes(start, tmp_path):
    lines, line, book = start()
    line.count_trigger(Result(verdict=Verdict(True)))
    lines.save_all_counters()
    assert list(tmp_path.iterdir()) == []
    switch(lines, line, book.named("two"))
    assert [path.name for path in tmp_path.iterdir()] == ["parts.db.state"]
    report = start()[1].report()
    assert (report["recipe"], report["counters"]["triggers"]) == ("two", {"pass": 1, "fail": 0})
    assert start(recipe="one")[1].recipe.name == "one"


@pytest.mark.parametrize("content", [b"", b"[]", b'{"format": 1}', b'{"format": 2, "recipe": "one"}', b"\xff"])
def test_a_damaged_file_never_leads_to_another_recipe(start, tmp_path, content):
    lines, line, book = start(recipe="one")
    line.count_trigger(Result(verdict=Verdict(False)))
    switch(lines, line, book.named("two"))
    for file in (tmp_path / "parts.db.state").iterdir():
        file.write_bytes(content)
    lines, line, book = start(recipe="one")
    assert "switch the camera's recipe again" in line.recipe.fault
    switch(lines, line, book.named("two"))
    assert start(recipe="one")[1].recipe == book.named("two")


def test_a_folder_that_cannot_be_written_is_a_problem_and_stops_nothing(start, tmp_path):
    (tmp_path / "parts.db.state").touch()
    lines, line, book = start()
    switch(lines, line, book.named("two"))
    assert line.recipe.name == "two"
    assert "will not survive a restart" in lines.faults["recipe"]
