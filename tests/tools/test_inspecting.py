"""Drawings and inspection, through the commands."""

import csv
import json

import cv2
import ezdxf
import pytest
import shapely

from lineament import Pose
from lineament_tools import simulation
from lineament_tools.simulation import Part, Placed
from lineament_tools.simulation.robot_cell import write_dxf

BODY = shapely.box(-35, -20, 35, 20) - shapely.box(20, 8, 35, 20)
DRAWN = BODY - shapely.Point(-20, 0).buffer(6, 32) - shapely.Point(10, -8).buffer(4, 32)


def write_photograph(path, shape, px_per_mm=2.0):
    part = Part("", shapely.transform(shape, lambda points: points * (px_per_mm, -px_per_mm)))
    cv2.imwrite(path, simulation.photograph([Placed(part, Pose(170, 150, 25))], (340, 300)))
    return path


@pytest.fixture
def library(tmp_path):
    return "--library", tmp_path / "parts.db"


def test_a_folder_mixes_pictures_and_sheets(run, library, pictures, tmp_path):
    (folder := tmp_path / "in").mkdir()
    (folder / "photo.png").write_bytes(pictures[0].read_bytes())
    (folder / "clip.SVG").write_text(
        '<svg xmlns="http://www.w3.org/2000/svg" width="60mm" height="60mm" viewBox="0 0 60 60">'
        '<path d="M5 5H45V15H15V35H5Z"/></svg>'
    )
    sheet = ezdxf.new(units=1)
    for x, width in ((0, 2), (3, 1)):
        sheet.modelspace().add_lwpolyline([(x, 0), (x + width, 0), (x, 1.5)], close=True)
    sheet.saveas(folder / "sheet.dxf")
    assert "50.80 × 38.10 mm" in run("teach", *library, folder, "--px-per-mm", 2).out
    listed = {model["name"]: model for model in map(json.loads, run("list", *library, "--json").out.splitlines())}
    assert {name: model["options"]["polarity"] for name, model in listed.items()} == {
        "clip": "any",
        "photo": "taught",
        "sheet-1": "any",
        "sheet-2": "any",
    }
    assert listed["clip"]["size_mm"] == pytest.approx([40, 30], abs=0.01)
    assert "for a picture" in run("teach", *library, folder / "clip.SVG", "--roi", "0,0,5,5").refusal


def test_one_drawing_serves_cameras_of_different_scale(run, library, tmp_path):
    run("teach", *library, write_dxf(tmp_path / "plate.dxf", DRAWN), "--px-per-mm", 2, "--origin", "-20,0")
    for scale, option in ((2, []), (3, ["--px-per-mm", 3])):
        out = run("find", *library, "--json", write_photograph(tmp_path / "a.png", DRAWN, scale), *option).out
        (part,) = json.loads(out)["detections"]
        expected = *Pose(170, 150, 25).place((-20 * scale, 0)), 25
        assert (part["x"], part["y"], part["angle"]) == pytest.approx(expected, abs=0.15)


def test_find_fails_a_defective_part_in_its_exit_code_report_and_overlay(run, library, tmp_path):
    criteria = "--tolerance", "1mm", "--gauge", "bore=diameter hole@-20,0 12+-0.2mm", "--pick", "a=origin cup 8mm"
    run("teach", *library, write_dxf(tmp_path / "plate.dxf", DRAWN), "--px-per-mm", 2, *criteria)
    assert "picks a, tolerance 1mm, gauges bore" in run("list", *library).out
    assert run("show", *library, "plate", "--out", tmp_path / "model.png").code == 0
    good, bad = (
        write_photograph(tmp_path / "good.png", DRAWN),
        write_photograph(tmp_path / "bad.png", BODY - shapely.Point(-20, 0).buffer(6, 32)),
    )
    outcome = run("find", *library, good, "--expect", "plate")
    assert (outcome.code, "PASS" in outcome.out) == (0, True)
    assert "missing: plate, 1 of 2" in run("find", *library, good, "--expect", "plate=2").refusal
    assert "no model named 'nut'" in run("find", *library, good, "--expect", "nut").refusal

    outcome = run("find", *library, good, bad, "--expect", "plate", "--csv", tmp_path / "a.csv", "--draw", tmp_path)
    assert outcome.code == 3
    assert "missing_hole" in outcome.refusal
    rows = list(csv.DictReader((tmp_path / "a.csv").read_text("utf-8-sig").splitlines()))
    assert [row["verdict"] for row in rows] == ["pass", "fail"]
    assert float(rows[0]["bore (mm)"]) == pytest.approx(12, abs=0.1)
    reds = [(cv2.imread(tmp_path / f"{name}.found.png") == (50, 50, 255)).all(2).sum() for name in ("good", "bad")]
    assert reds[1] > reds[0] + 200
    assert "would overwrite" in run("find", *library, good, "--csv", bad).refusal


def test_a_part_that_is_not_reported_is_still_one_too_many(run, shared_library, scene, tmp_path):
    cv2.imwrite(tmp_path / "a.png", scene.image)
    find = "find", "--library", shared_library, tmp_path / "a.png", "--json", "--max-detections", 1
    (best,) = json.loads(run(*find).out)["detections"]
    result = json.loads(run(*find, "--expect", best["model"]).out)
    assert (result["detections"], len(result["verdict"]["reasons"])) == ([best], 3)


def test_millimetres_need_a_drawing_or_a_calibration(run, library, pictures):
    for option in (["--tolerance", "0.5mm"], ["--pick", "a=origin cup 8mm"]):
        assert "needs a drawing or a calibration" in run("teach", *library, pictures[0], *option).refusal
    assert not library[1].exists()
