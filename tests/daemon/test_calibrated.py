"""Cameras with calibrations and expected counts of their own."""

from contextlib import closing

import numpy as np
import pytest
import shapely

from lineament import Library, LineamentError
from lineament.calibration.file import write_calibration
from lineament.calibration.points import fit_points
from lineament_daemon.config.file import load_config
from lineament_daemon.pipeline.live_library import LiveLibrary
from lineament_tools.driver.daemon_process import LaunchedDaemon
from lineament_tools.simulation.robot_cell import RobotCell, place_in_world, write_dxf
from tests.daemon.bench import WAIT_LIMIT_S, Bench, eventually

CELLS = {"near": RobotCell(size=(800, 640)), "far": RobotCell(size=(640, 480), tilt=-10)}
PLATE = shapely.box(-45, -30, 45, 30) - shapely.box(20, 10, 45, 30) - shapely.Point(-20, 0).buffer(10)
CONFIG = """
defaults = { silent_after_s = 0, job.expect = { plate = 2 } }
[cameras]
near = { calibration = "near.json", job.expect = { plate = 1 } }
far = { calibration = "far.json" }
"""


def calibrate(folder, name, shift=0):
    pixels, world = CELLS[name].calibration_points(4, 4)
    fit = fit_points(pixels @ (1, 1j), world @ (1, 1j) + shift, CELLS[name].size)
    write_calibration(folder / f"{name}.json", fit.calibration)


@pytest.fixture(scope="module")
def cell(tmp_path_factory):
    folder = tmp_path_factory.mktemp("calibrated")
    drawing = write_dxf(folder / "a.dxf", PLATE)
    Library(folder / "parts.db", create=True).teach("plate", drawing, px_per_mm=2, picks="a=origin", tolerance="1mm")
    for name in CELLS:
        calibrate(folder, name)
    (folder / "c.toml").write_text(CONFIG)
    with (
        LaunchedDaemon(folder / "parts.db", folder, "--config", folder / "c.toml") as daemon,
        closing(Bench(daemon)) as bench,
    ):
        bench.folder = folder
        yield bench


def ask(cell, name, shape=PLATE):
    return cell.ask(name, CELLS[name].picture([place_in_world(shape, 400, -100, 40)]))


def world(fields):
    return [fields["world"][key] for key in ("x", "y", "angle")]


def test_each_camera_has_its_own_millimetres_and_verdict(cell):
    for name, passed in (("near", True), ("far", False)):
        result = ask(cell, name)
        (part,) = result["detections"]
        assert [*world(part), *world(part["picks"][0])] == pytest.approx([400, -100, 40] * 2, abs=0.1)
        assert (part["inspection"]["pass"], result["verdict"]["pass"]) == (True, passed)
    cell.request("select", camera="far", expect=["plate"])
    assert ask(cell, "far")["verdict"]["pass"]


def test_views_previews_and_findings_lie_on_the_part_in_the_raw_frame(cell):
    def points(packed):
        return np.frombuffer(packed, "<f4").reshape(-1, 2)

    ask(cell, "far")
    still = cell.request("freeze", camera="far")
    found = points(still["outlines"][0])
    low, high = found.min(axis=0), found.max(axis=0)
    roi = [*(low - 15).tolist(), *(high - low + 30).tolist()]
    preview = cell.request("preview", still=still["still"], roi=roi, timeout_s=WAIT_LIMIT_S)
    explained = cell.request("explain", still=still["still"], at=found.mean(axis=0).tolist(), timeout_s=WAIT_LIMIT_S)
    for each in (preview, *explained["findings"]):
        assert (
            shapely.Polygon(found).convex_hull.hausdorff_distance(shapely.Polygon(points(each["outline"])).convex_hull)
            < 4
        )


def test_a_frame_of_another_size_is_an_error(cell):
    assert "calibration is for 800×640" in cell.ask("near", np.zeros((480, 640), np.uint8))["error"]


def test_an_unlisted_camera_is_served_without_a_calibration(cell):
    picture = RobotCell(size=(800, 640), tilt=0, barrel=0).picture([place_in_world(PLATE, 400, -100, 40)])
    (part,) = eventually(lambda: cell.ask("stray", picture)["detections"])
    assert "world" not in part


def test_a_part_taught_over_control_is_rectified_and_serves_both_cameras(cell):
    hook = shapely.box(-40, -30, 40, 30) - shapely.box(-15, -10, 40, 15) - shapely.box(10, 0, 40, 30)
    ask(cell, "near", hook)
    x, y = CELLS["near"].project([(400, -100)])[0].tolist()
    cell.request("teach", camera="near", name="hook", roi=[x - 120, y - 120, 240, 240], origin=[x, y])
    (part,) = ask(cell, "far", hook)["detections"]
    cell.request("remove", models=["hook"])
    assert (part["model"], world(part)[:2]) == ("hook", pytest.approx([400, -100], abs=0.15))


def test_a_height_that_the_calibration_cannot_use_is_refused_or_is_a_named_problem(cell, pictures):
    still = cell.request("upload", filename="a.png", data=pictures[0].read_bytes())["still"]
    with pytest.raises(LineamentError, match="a height needs a calibration that places the camera"):
        cell.request("teach", still=still, name="thick", height_mm=5)
    Library(cell.folder / "parts.db").teach("thick", pictures[0], height_mm=5)
    eventually(lambda: "the model 'thick': a height needs" in cell.problems())
    assert [part["model"] for part in ask(cell, "near")["detections"]] == ["plate"]
    restarted = LiveLibrary(load_config(cell.folder / "c.toml", {"library": cell.folder / "parts.db"}))
    assert restarted.snapshot.station("near").recogniser.names == ["plate"]
    cell.request("remove", models=["thick"])
    assert "thick" not in cell.problems()


def test_a_reload_reads_a_calibration_again_and_refuses_a_broken_one(cell):
    calibrate(cell.folder, "far", shift=50)
    cell.request("reload")
    (cell.folder / "far.json").write_text("{")
    with pytest.raises(LineamentError, match="not a calibration"):
        cell.request("reload")
    assert world(ask(cell, "far")["detections"][0]) == pytest.approx([450, -100, 40], abs=0.1)


def test_a_cameras_counts_replace_the_defaults(tmp_path):
    (tmp_path / "c.toml").write_text('library = "a"\ncameras.a.job.expect = { nut = 1 }')
    flags = {"library": tmp_path, "defaults": {"job": {"expect": {"plate": 2}, "order": "pick"}}}
    job = load_config(tmp_path / "c.toml", flags).camera("a").job
    assert (job.expect, job.order) == ({"nut": 1}, "pick")
    assert load_config(None, flags).defaults.job.expect == {"plate": 2}
