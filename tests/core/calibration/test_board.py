import re

import cv2
import numpy as np
import pytest
from PIL import Image

from lineament import LineamentError, read_picture
from lineament.calibration.board import Board, Corners, fit_board
from lineament.calibration.points import fit_points
from lineament.calibration.rectifier import Rectifier
from lineament_tools.simulation.robot_cell import RobotCell

CELL, BOARD = RobotCell(size=(640, 512)), Board()


@pytest.fixture(scope="module")
def boards():
    return CELL.boards(8)


@pytest.fixture(scope="module")
def corners(boards):
    return {f"{k}.png": BOARD.corners(picture) for k, picture in enumerate(boards)}


@pytest.fixture(scope="module")
def fit(corners):
    return fit_board(BOARD, corners)


def worst_mm(calibration, origin=CELL.board_origin, z=0.0):
    world = CELL.calibration_points(6, 6)[1]
    return np.abs(calibration.to_world(CELL.project(world, z) @ (1, 1j)) - (world - origin) @ (1, 1j)).max()


def test_boards_give_the_plane_and_place_the_camera(fit):
    assert not fit.warnings
    assert fit.rms_mm < 0.03
    assert worst_mm(fit.calibration) < 0.1
    assert fit.calibration.camera == pytest.approx(CELL.eye - (*CELL.board_origin, 0), abs=2)


def test_agrees_with_opencv_on_the_same_pictures(boards, fit):
    stop = (cv2.TERM_CRITERIA_COUNT, 40, 0)
    found = [cv2.cornerSubPix(p, cv2.findChessboardCorners(p, (9, 6))[1], (7, 7), (-1, -1), stop) for p in boards]
    grid = np.float32([(x, y, 0) for y in range(6) for x in range(9)]) * 25
    _, matrix, distortion, *_ = cv2.calibrateCamera([grid] * len(found), found, CELL.size, None, None)
    lens = fit.calibration.lens
    assert lens.matrix == pytest.approx(matrix, abs=2)
    assert lens.distortion[0] == pytest.approx(distortion.ravel()[0], abs=0.01)
    rays = np.random.default_rng(0).uniform(-0.25, 0.25, (50, 2))
    theirs = cv2.projectPoints(
        np.c_[rays, np.ones(50)], np.zeros(3), np.zeros(3), lens.matrix, np.array(lens.distortion)
    )
    assert lens.pixels(rays @ (1, 1j)) == pytest.approx(theirs[0].reshape(-1, 2) @ (1, 1j), abs=1e-6)


def test_a_thick_board_lies_above_the_work_plane(corners):
    assert worst_mm(fit_board(BOARD, corners, thickness_mm=6).calibration, z=-6) < 0.1


def test_one_picture_gives_the_plane_alone(corners):
    calibration = fit_board(BOARD, {"0.png": corners["0.png"]}).calibration
    assert calibration.camera is None
    assert worst_mm(calibration) < 0.3


def test_names_a_bent_board_and_a_picture_without_one(corners):
    more = {
        "bent.png": BOARD.corners(CELL.board(turn=(-10, 20, 0), bend=12)),
        "blank.png": BOARD.corners(CELL.picture([])),
    }
    fit = fit_board(BOARD, corners | more)
    assert sorted(warning.split()[0] for warning in fit.warnings) == ["bent.png", "blank.png"]
    assert worst_mm(fit.calibration) < 0.1


def test_refuses_boards_that_are_all_parallel():
    flat = {str(x): BOARD.corners(CELL.board((x, x / 2, 0))) for x in (-30, 0, 30)}
    with pytest.raises(LineamentError, match="tilt the board"):
        fit_board(BOARD, flat)


@pytest.mark.parametrize("hand", [1, -1])
def test_three_touched_points_carry_a_board_into_the_robots_frame(fit, hand):
    pixels, world = (each[[0, 2, 7]] for each in CELL.calibration_points())
    touched = fit_points(pixels @ (1, 1j), world @ (1, hand * 1j), CELL.size, fit.calibration).calibration
    assert touched.camera == pytest.approx(CELL.eye * (1, hand, 1), abs=2)
    assert Rectifier(touched).right_handed == (hand > 0)
    assert abs(touched.to_world(CELL.project([(500, -50)]) @ (1, 1j))[0] - complex(500, -50 * hand)) < 0.1


@pytest.mark.parametrize("hand", [1, -1])
def test_touched_points_place_a_camera_that_has_moved(fit, hand):
    moved = RobotCell(size=CELL.size, tilt=8)
    pixels, world = moved.calibration_points()
    touched = fit_points(pixels @ (1, 1j), world @ (1, hand * 1j), CELL.size, fit.calibration)
    assert touched.rms_mm < 0.1
    assert touched.calibration.camera == pytest.approx(moved.eye * (1, hand, 1), abs=3)


@pytest.mark.parametrize("kind", [[], ["--charuco"]])
def test_a_printed_board_has_its_true_size_and_calibrates(run, tmp_path, kind):
    for name in ("board.png", "board.pdf"):
        assert run("calibrate", "print", tmp_path / name, *kind).code == 0
    page = re.search(rb"MediaBox \[ 0 0 ([\d.]+) ([\d.]+)", (tmp_path / "board.pdf").read_bytes())
    assert [float(side) * 25.4 / 72 for side in page.groups()] == pytest.approx([270, 195], abs=0.01)
    assert Image.open(tmp_path / "board.png").info["dpi"][0] == pytest.approx(25.4 * 280 / 25, abs=0.05)

    photo = cv2.resize(read_picture(tmp_path / "board.png"), None, fx=0.25, fy=0.25, interpolation=cv2.INTER_AREA)
    cv2.imwrite(tmp_path / "photo.png", cv2.GaussianBlur(photo, (0, 0), 0.8))
    out = run(
        "calibrate", "board", "--plane", tmp_path / "photo.png", "--square-mm", 25, "--out", tmp_path / "c", *kind
    )
    assert "2.8000 px/mm" in out.out
    found = Board(dictionary="5x5_1000" if kind else None).corners(read_picture(tmp_path / "photo.png"))
    assert found.pixels == pytest.approx((found.world.conj() + 10 + 185j) * 2.8 - 0.5 - 0.5j, abs=0.05)


@pytest.mark.parametrize("legacy", [False, True])
@pytest.mark.parametrize("squares", [(8, 6), (7, 6), (8, 5)])
def test_both_layouts_of_a_charuco_board_are_read(squares, legacy):
    printed = cv2.aruco.CharucoBoard(squares, 35, 24, cv2.aruco.getPredefinedDictionary(cv2.aruco.DICT_4X4_50))
    printed.setLegacyPattern(legacy)
    picture = np.pad(printed.generateImage((70 * squares[0], 70 * squares[1])), 40, constant_values=255)
    found = Board(squares, 35, "4x4_50", 24).corners(cv2.GaussianBlur(picture, (0, 0), 0.8))
    assert len(found.pixels) == (squares[0] - 1) * (squares[1] - 1)
    assert found.pixels == pytest.approx(2 * found.world.conj() + 70j * squares[1] + 39.5 + 39.5j, abs=0.1)


def test_a_view_that_is_too_oblique_is_called_so():
    world = (np.arange(9) + 1j * np.arange(6)[:, None]).ravel() * 25
    tilt = np.radians(60)
    x, y = world.real - 100, world.imag - 62
    pixels = 320 + 240j + 600 * (x - 1j * y * np.cos(tilt)) / (400 + y * np.sin(tilt))
    with pytest.raises(LineamentError, match=r"tilted too far[^;]*$"):
        fit_board(BOARD, {"plane.png": Corners(pixels, world, (640, 480))})
