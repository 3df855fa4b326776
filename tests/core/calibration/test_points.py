import json

import numpy as np
import pytest

from lineament import LineamentError
from lineament.calibration.file import read_calibration, write_calibration
from lineament.calibration.points import fit_points
from lineament.calibration.rectifier import Rectifier
from lineament.files.point_table import read_points
from lineament_tools.simulation.robot_cell import RobotCell, write_points

SIZE = (1280, 1024)


def marks(cell, across=3, down=3, noise_px=0.0, seed=0):
    pixels, world = cell.calibration_points(across, down)
    return (pixels + np.random.default_rng(seed).normal(0, noise_px, pixels.shape)) @ (1, 1j), world @ (1, 1j)


def worst_mm(fit, cell, change=lambda world: world):
    pixels, world = marks(cell, 8, 8)
    return np.abs(fit.calibration.to_world(pixels) - change(world)).max()


@pytest.mark.parametrize("hand", [lambda w: w, np.conj, lambda w: 1j * w.conj() + 5000])
@pytest.mark.parametrize(
    ("cell", "grid", "kind"),
    [
        (RobotCell(tilt=0, barrel=0), (2, 2), "scale and rotation"),
        (RobotCell(tilt=30, barrel=0), (2, 2), "perspective"),
        (RobotCell(barrel=0), (3, 3), "perspective"),
        (RobotCell(), (4, 4), "perspective and distortion"),
    ],
)
def test_fits_the_simplest_camera_that_explains_the_points(cell, grid, kind, hand):
    pixels, world = marks(cell, *grid)
    fit = fit_points(pixels, hand(world), SIZE)
    assert fit.kind == kind
    assert all(residual.used for residual in fit.residuals)
    assert worst_mm(fit, cell, hand) < 0.01


@pytest.mark.parametrize("seed", range(5))
def test_noise_makes_no_point_an_outlier(seed):
    fit = fit_points(*marks(RobotCell(), 3, 3, 0.3, seed), SIZE)
    assert not fit.warnings
    assert worst_mm(fit, RobotCell()) < 0.6


@pytest.mark.parametrize(("wrong", "by"), [(0, 10), (4, 3j), (7, 4000), (5, -900j)])
def test_names_and_leaves_out_a_mistyped_point(wrong, by):
    cell = RobotCell(barrel=0)
    pixels, world = marks(cell, noise_px=0.1)
    world[wrong] += by
    fit = fit_points(pixels, world, SIZE)
    assert [k for k, each in enumerate(fit.residuals) if not each.used] == [wrong]
    assert fit.warnings[0].startswith(f"point {wrong + 1} disagrees")
    assert worst_mm(fit, cell) < 0.2


def test_names_two_swapped_rows():
    pixels, world = marks(RobotCell(), 4, 4, 0.1)
    world[[2, 9]] = world[[9, 2]]
    assert [k for k, each in enumerate(fit_points(pixels, world, SIZE).residuals) if not each.used] == [2, 9]


@pytest.mark.parametrize(
    ("rows", "cause"),
    [
        ([0, 8], "at least 3"),
        ([0, 4, 8], "one line"),
        ([0, 0, 8, 8], "one line"),
        ([0, 2, 8], "cannot determine"),
        ([0, 1, 2, 7], "fit no camera"),
    ],
)
def test_refuses_points_that_do_not_determine_the_fit(rows, cause):
    pixels, world = marks(RobotCell(barrel=0))
    with pytest.raises(LineamentError, match=cause):
        fit_points(pixels[rows], world[rows], SIZE)


def test_refuses_shuffled_points_a_wrong_size_and_a_height():
    pixels, world = marks(RobotCell())
    with pytest.raises(LineamentError, match="no camera"):
        fit_points(pixels, np.random.default_rng(0).permutation(world), SIZE)
    with pytest.raises(LineamentError, match="outside the 640×480 frame"):
        fit_points(pixels, world, (640, 480))
    with pytest.raises(LineamentError, match="places the camera"):
        fit_points(pixels, world, SIZE, height_mm=5)


def test_nothing_outside_the_frame_folds_back_into_it():
    rectifier = Rectifier(fit_points(*marks(RobotCell(tilt=30, barrel=-0.4)), SIZE).calibration)
    far = rectifier.to_frame(rectifier.centre + np.outer([1500, 3000, 9000], np.exp(1j * np.arange(63) / 10)))
    assert not ((far.real > 0) & (far.real < 1280) & (far.imag > 0) & (far.imag < 1024)).any()


def test_the_file_keeps_a_calibration_and_refuses_others(tmp_path):
    pixels, world = marks(RobotCell(), 4, 4)
    path, calibration = tmp_path / "cell.json", fit_points(pixels, world, SIZE).calibration
    write_calibration(path, calibration)
    assert np.array_equal(read_calibration(path).to_world(pixels), calibration.to_world(pixels))
    good = json.loads(path.read_text())
    for change, cause in [
        ({"version": 2}, "upgrade"),
        ({"version": "1"}, "is not a calibration"),
        ({"size": [1]}, "not a calibration"),
        ({"homography": [[0] * 3] * 3}, "not describe a real camera"),
        ({"distortion": [float("nan")] * 5}, "not describe a real camera"),
    ]:
        path.write_text(json.dumps(good | change))
        with pytest.raises(LineamentError, match=cause):
            read_calibration(path)


@pytest.mark.parametrize(
    "text",
    [
        "x_px,y_px,x_mm,y_mm\n1100.5,20,-3.25,1234\n",
        "\ufeffX_PX;Y_PX;X_MM;Y_MM\r\n;;;\r\n1.100,5;20;−3,25;1.234\r\n\r\n",
        'Cell 4\n\nname, y (mm), x (mm), x (px), y (px)\nA,"1,234",-3.25 mm,"1,100.5",20\n',
        "sep=\t\rx_px\ty_px\tx_mm\ty_mm\t\r1 100,5\t2E1\t-3,250\t1234\t\r",
    ],
)
def test_reads_tables_as_spreadsheets_save_them(tmp_path, text):
    (tmp_path / "points.csv").write_bytes(text.encode())
    pixels, world, _ = read_points(tmp_path / "points.csv")
    assert (pixels.tolist(), world.tolist()) == ([1100.5 + 20j], [-3.25 + 1234j])


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("1,2,3,4\n", "no row names"),
        ("x_px,y_px,x_mm,y_mm\n1,5,2,5,3,4\n", "line 2 has more cells"),
        ("x_px,y_px,x_mm,y_mm\n\n1,2,nan,4\n", "line 3: x_mm must be a number"),
        ("x_px,y_px,x_mm,y_mm\npx,px,mm,mm\n#REF!,2,3,4\n", "line 3: x_px must be a number"),
        ("x_px,y_px,x_mm,y_mm\n1,2,3\n", "y_mm must be a number"),
        ("x_px;y_px;x_mm;y_mm\n1.5;2,5;1.234;4\n", "ambiguous"),
    ],
)
def test_names_what_is_wrong_with_a_table(tmp_path, text, cause):
    (tmp_path / "points.csv").write_text(text)
    with pytest.raises(LineamentError, match=cause):
        read_points(tmp_path / "points.csv")


def test_the_command_reports_residuals_and_spares_other_files(run, tmp_path):
    table = write_points(tmp_path / "points.csv", *RobotCell(barrel=0).calibration_points())
    outcome = run("calibrate", "points", table, "--size", "1280x1024", "--out", tmp_path / "cell.json")
    assert "perspective: 0.000 mm RMS" in outcome.out
    assert "right-handed" in outcome.out
    assert read_calibration(tmp_path / "cell.json").size == SIZE
    assert "overwrite" in run("calibrate", "points", table, "--size", "1280x1024", "--out", table).refusal
