"""Tests of what `lineament bench` reports. They never test how fast anything is."""

import csv
import json
import os

import numpy as np
import pytest

from lineament import Library, Pose, read_picture
from lineament.files.pictures import write_picture
from lineament_tools import simulation
from lineament_tools.bench import peers
from lineament_tools.bench.comparison import score_detections
from lineament_tools.bench.workload import ModelPose


def test_built_in_scenes_give_every_table_and_plot(run, tmp_path):
    arguments = "--models", 12, "--size", "640x480", "--parts", 2, "--frames", 2, "--seconds", 0
    done = run("bench", *arguments, "--no-peers", "--cameras", 2, "--json", "--out", tmp_path)
    assert done.code == 0, done.err
    tables = {}
    for row in map(json.loads, done.out.splitlines()):
        tables.setdefault(row.pop("table"), []).append(row)
    (library,), (own_row,) = tables["library"], tables["matchers"]
    assert library["models"] == 12 and 50 < library["MB before"] <= library["MB peak"]
    assert (own_row["parts"], own_row["found"], own_row["wrong"]) == (4, 4, 0)
    assert {row["parts"] for row in tables["speed"] + tables["library-size"]} == {2}
    assert sum(row["ms"] for row in tables["stages"]) == pytest.approx(1000 / tables["speed"][0]["frames/s"])
    copy, pyramid, contours, whole = tables["bandwidth"]
    assert 4 / 3 - 0.03 < pyramid["MB"] / 0.3072 < 7 / 3 + 0.01 and contours["MB"] >= 0.3072 / 16
    assert whole["times the limit"] == pytest.approx(whole["ms"] * copy["GB/s"] / (pyramid["MB"] + contours["MB"]))
    assert [row["models"] for row in tables["library-size"]][-1] == 12 > tables["library-size"][0]["models"]
    assert tables["frame-size"][-1]["parts"] > 100
    runs = [(row["cores"], row["daemons"], row["cameras"]) for row in tables["cameras"]]
    cores = len(os.sched_getaffinity(0))
    assert (runs[:2], runs[-2:]) == ([(1, 1, 1), (1, 1, 2)], [(cores, 1, 2), (cores, 2, 2)])
    assert all(row["frames/s"] > 0 and row["MB"] > 50 for row in tables["cameras"])
    for name, rows in tables.items():
        assert len(list(csv.DictReader((tmp_path / f"{name}.csv").read_text().splitlines()))) == len(rows)
    assert np.ptp(read_picture(tmp_path / "library-size.png")) and np.ptp(read_picture(tmp_path / "frame-size.png"))


def test_own_library_and_pictures(run, shared_library, scene, tmp_path):
    write_picture(tmp_path / "scene.png", scene.image)
    write_picture(tmp_path / "speck.png", scene.image[:1, :1])
    done = run("bench", "--library", shared_library, tmp_path, "--seconds", 0, "--cameras", 0)
    assert done.code == 0, done.err
    assert "2 frames of several sizes" in done.out and "against Lineament's answers" in done.out
    (row,) = (line.split() for line in done.out.splitlines() if "matchShapes" in line)
    assert row[4:7] == ["4", "4", "0"]


def test_a_library_that_uses_colour_is_timed_on_colour_pictures(run, parts, tmp_path):
    def painted(grey, colour):
        return np.uint8(190 + (190.0 - grey[..., None]).clip(0) / 120 * np.subtract(colour, 190))

    red, blue = (40, 40, 170), (170, 70, 40)
    Library(tmp_path / "red.db", create=True).teach("red", painted(simulation.teach_picture(parts[0]), red))
    grey = simulation.separate(parts[:1], (320, 240), simulation.CLEAN).image
    write_picture(tmp_path / "scene.png", np.hstack([painted(grey, red), painted(grey, blue)]))
    arguments = "--library", tmp_path / "red.db", tmp_path / "scene.png", "--seconds", 0, "--cameras", 1, "--json"
    done = run("bench", *arguments)
    assert done.code == 0, done.err
    assert {row["parts"] for row in map(json.loads, done.out.splitlines()) if row["table"] == "speed"} == {1}


@pytest.mark.parametrize("name", peers.available())
def test_each_peer_reports_poses_as_lineament_does(name, own_library, scene, pictures):
    library, truth = Library(own_library), []
    for one, picture in zip(scene.truth, pictures, strict=False):
        height, width = read_picture(picture).shape
        library.teach(one.part.name, picture, origin=((width - 1) / 2 + 30, (height - 1) / 2 - 20), replace=True)
        truth.append(ModelPose(one.part.name, Pose(*one.pose.place((30, -20)), one.pose.angle)))
    find = peers.available()[name]({one.model: library.lesson(one.model).sample() for one in truth})
    assert score_detections([find(scene.image)], [truth]).found >= (1 if name == "ORB" else 3)
    assert find(np.full((100, 130), 90, np.uint8)) == []


def test_a_detection_counts_once_and_needs_the_right_name_position_and_angle():
    truth = [[ModelPose("a", Pose(10, 10, 179))]]
    near, rotated = ModelPose("a", Pose(13, 14, -179)), ModelPose("a", Pose(10, 10, 0))
    assert score_detections([[near, near]], truth) == (1, 1, 1, 5)
    assert score_detections([[rotated, ModelPose("b", near.pose), ModelPose("a", Pose(30, 10, 179))]], truth) == (
        1,
        0,
        3,
        None,
    )
    assert score_detections([[rotated]], truth, frozenset("a")) == (1, 1, 0, 0)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["--library", "a.db"], "both"),
        (["a.png"], "both"),
        (["--library", "a.db", "a.png", "--models", 5], "--models is for built-in"),
        (["--library", "a.db", "a.png"], "no library"),
        (["--px-per-mm", 3], "your own"),
        (["--size", "0x100"], "--size"),
        (["--size", "64x64", "--parts", 1], "do not fit"),
    ],
)
def test_refusals(run, arguments, cause):
    assert cause in run("bench", *arguments).refusal
