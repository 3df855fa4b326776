"""From board pictures to pick points, through the commands."""

import json

import cv2
import numpy as np
import pytest
import shapely
from shapely import affinity

from lineament import Library, LineamentError
from lineament.calibration.board import Board, fit_board
from lineament.calibration.file import read_calibration, write_calibration
from lineament.track.tracker import Tracker
from lineament_tools import simulation
from lineament_tools.simulation.robot_cell import LOOKS, RobotCell, place_in_world, write_dxf, write_points

CELL, HEIGHT_MM = RobotCell(size=(800, 640)), 10
SHAPES = [affinity.scale(part.shape, 1, -1, origin=(0, 0)) for part in simulation.parts(4, size=90)]
POSES = [(335, -195, 20), (560, -175, -115), (340, -45, 170), (545, -25, 65)]
SCENE = [place_in_world(shape, *world_pose) for shape, world_pose in zip(SHAPES, POSES, strict=True)]


@pytest.fixture(scope="module")
def lens(tmp_path_factory):
    path = tmp_path_factory.mktemp("cell") / "lens.json"
    fit = fit_board(Board(), {str(k): Board().corners(picture) for k, picture in enumerate(CELL.boards(6))})
    write_calibration(path, fit.calibration)
    return path


@pytest.fixture
def robot(run, lens, tmp_path):
    table = write_points(tmp_path / "points.csv", *CELL.calibration_points(2, 2))
    assert run("calibrate", "points", table, "--lens", lens, "--out", tmp_path / "robot.json").code == 0
    return tmp_path / "robot.json"


def unit_vector(angle):
    return np.array([np.cos(np.radians(angle)), np.sin(np.radians(angle))])


def raw_pose(x, y, angle, z=0.0):
    here, ahead = CELL.project([(x, y), (x, y) + 0.01 * unit_vector(angle)], z)
    return *here, -np.angle((ahead - here) @ (1, 1j), deg=True)


def pose(fields):
    return fields["x"], fields["y"], fields["angle"]


def test_drawings_are_picked_in_the_robots_millimetres(run, robot, tmp_path):
    library, files = tmp_path / "parts.db", [write_dxf(tmp_path / f"{k}.dxf", each) for k, each in enumerate(SHAPES)]
    taught = run("teach", "--library", library, *files, "--height", HEIGHT_MM, "--pick", "grip=12,0 angle 30 cup 4mm")
    assert "{:.2f} × {:.2f} mm".format(*np.multiply(SHAPES[0].bounds[2:], 2)) in taught.out
    cv2.imwrite(tmp_path / "scene.png", CELL.picture(SCENE, HEIGHT_MM, wall=110))
    find = "find", "--library", library, tmp_path / "scene.png"
    assert "no scale" in run(*find).refusal
    found = json.loads(run(*find, "--calibration", robot, "--json", "--draw", tmp_path / "out.png").out)["detections"]
    assert sorted(part["model"] for part in found) == list("0123")
    for part in found:
        x, y, angle = POSES[int(part["model"])]
        grip = *((x, y) + 12 * unit_vector(angle)), (angle + 210) % 360 - 180
        assert pose(part["world"]) == pytest.approx((x, y, angle), abs=0.1)
        assert pose(part) == pytest.approx(raw_pose(x, y, angle, HEIGHT_MM), abs=0.3)
        assert pose(part["picks"][0]["world"]) == pytest.approx(grip, abs=0.1)
        assert pose(part["picks"][0]) == pytest.approx(raw_pose(*grip, HEIGHT_MM), abs=0.3)
        assert part["on_top"]
    assert "x mm" in run(*find, "--calibration", robot).out


def test_the_boards_own_corners_tie_it_to_the_robot(run, lens, tmp_path):
    rows = [f"{x},{y},{x + CELL.board_origin[0]},{y + CELL.board_origin[1]}" for x in (0, 250) for y in (0, 175)]
    (tmp_path / "a.csv").write_text("\n".join(["x_board,y_board,x_mm,y_mm", *rows]))
    assert (
        run("calibrate", "points", tmp_path / "a.csv", "--on-board", "--lens", lens, "--out", tmp_path / "a").code == 0
    )
    pixels, world = CELL.calibration_points()
    assert read_calibration(tmp_path / "a").to_world(pixels @ (1, 1j)) == pytest.approx(world @ (1, 1j), abs=0.1)


def test_left_handed_axes_mirror_the_world_and_share_the_models(run, lens, robot, tmp_path):
    pixels, world = CELL.calibration_points(2, 2)
    table = write_points(tmp_path / "left.csv", pixels, world * (1, -1))
    run("calibrate", "points", table, "--lens", lens, "--out", tmp_path / "left.json")
    library = Library(tmp_path / "parts.db", create=True)
    library.teach("a", write_dxf(tmp_path / "a.dxf", SHAPES[0]), flip=True)
    face_down = place_in_world(affinity.scale(SHAPES[0], -1, 1, origin=(0, 0)), *POSES[0])
    right, left = library.station(robot), library.station(tmp_path / "left.json")
    assert right.recogniser is left.recogniser
    for station, hand in ((right, 1), (left, -1)):
        (part,) = station.find(CELL.picture([face_down])).detections
        assert part.flipped
        assert (part.world.x, hand * part.world.y, hand * part.world.angle) == pytest.approx(POSES[0], abs=0.1)
        distances = shapely.distance(shapely.points(station.outline(part)), CELL.project_shape(face_down, 0).boundary)
        assert np.median(distances) < 0.2


@pytest.mark.parametrize("calibrated", [True, False])
def test_a_picture_is_rectified_where_it_was_taken_or_as_if_at_the_centre(robot, tmp_path, calibrated):
    x, y = (550, -40) if calibrated else CELL.target
    picture, (u, v, _) = CELL.picture([place_in_world(SHAPES[1], x, y, 0)]), raw_pose(x, y, 0)
    library, roi = Library(tmp_path / "parts.db", create=True), (round(u) - 100, round(v) - 100, 200, 200)
    picks = ["a={},{}".format(*CELL.project([(x + 15, y)])[0])]
    library.teach("a", picture, roi=roi, origin=(u, v), picks=picks, calibration=robot if calibrated else None)
    (own,) = library.find(picture, calibration=robot).detections
    assert (own.x, own.y, own.angle) == pytest.approx((u, v, 0), abs=0.1)
    (part,) = library.find(CELL.picture([place_in_world(SHAPES[1], 330, -200, 100)]), calibration=robot).detections
    assert (part.world.x, part.world.y, part.world.angle - own.world.angle) == pytest.approx((330, -200, 100), abs=0.1)
    assert (part.picks[0].world.x, part.picks[0].world.y) == pytest.approx((330, -200) + 15 * unit_vector(100), abs=0.1)


DOUBTED = {(False, "backlit")}
KNOWN_MISS = pytest.mark.xfail(reason="A slender part whose walls hide its holes is missed: see docs/calibration.md.")


@pytest.mark.parametrize(
    ("drawn", "look"),
    [pytest.param(d, look, marks=[KNOWN_MISS] * ((d, look) in DOUBTED)) for d in (True, False) for look in LOOKS],
)
def test_side_walls_of_any_intensity_cost_no_part_and_no_accuracy(robot, tmp_path, look, drawn):
    library, offsets = Library(tmp_path / "parts.db", create=True), dict.fromkeys("0123", 0.0)
    taught = CELL.picture(
        [place_in_world(s, x, y, 0) for s, (x, y, _) in zip(SHAPES, POSES, strict=True)], 10, 1, *LOOKS[look]
    )
    for name, shape, (x, y, _) in zip("0123", SHAPES, POSES, strict=True):
        if drawn:
            library.teach(name, write_dxf(tmp_path / "a.dxf", shape), height_mm=HEIGHT_MM)
        else:
            u, v, _ = raw_pose(x, y, 0, HEIGHT_MM)
            roi = round(u) - 115, round(v) - 110, 230, 220
            library.teach(name, taught, roi=roi, origin=(u, v), height_mm=HEIGHT_MM, calibration=robot)
            offsets[name] = np.angle(read_calibration(robot).steps(np.array([u + 1j * v]))[0][0], deg=True)
    scene = [place_in_world(shape, *world_pose) for shape, world_pose in zip(SHAPES, POSES[::-1], strict=True)]
    result = library.find(CELL.picture(scene, HEIGHT_MM, 0, *LOOKS[look]), calibration=robot)
    assert sorted(part.model for part in result.detections) == list("0123")
    assert not result.unknown
    for part in result.detections:
        world = part.world.x, part.world.y, (part.world.angle - offsets[part.model] + 180) % 360 - 180
        assert world == pytest.approx(
            POSES[::-1][int(part.model)], abs=0.1 if drawn else 0.2
        )  # this cell has only 2 px/mm


@pytest.mark.parametrize("look", ["backlit", "dark", "light"])
def test_a_thick_nut_and_washer_keep_their_symmetry_in_a_picture(robot, tmp_path, look):
    library, shapes = Library(tmp_path / "parts.db", create=True), (simulation.nut(70), simulation.washer(70, 34))
    scene = [place_in_world(part.shape, x, -120, 10) for part, x in zip(shapes, (380, 520), strict=True)]
    picture = CELL.picture(scene, HEIGHT_MM, 0, *LOOKS[look])
    for part, shape in zip(shapes, scene, strict=True):
        u, v = map(round, CELL.project_shape(shape, HEIGHT_MM).centroid.coords[0])
        learnt = library.teach(part.name, picture, roi=(u - 95, v - 90, 190, 190), height_mm=10, calibration=robot)
        assert learnt.symmetry == part.symmetry


@pytest.mark.parametrize("wall", [70, 150])
def test_a_hole_hidden_by_walls_is_ambiguous_and_a_visible_one_tells_similar_parts_apart(robot, tmp_path, wall):
    plate = shapely.box(-40, -25, 40, 25) - shapely.box(25, 10, 40, 25)
    holed = {name: plate - shapely.Point(-15, 0).buffer(radius, 32) for name, radius in (("bore", 8), ("pin", 1.5))}
    library = Library(tmp_path / "parts.db", create=True)
    for name, shape in (holed | {"plain": plate}).items():
        library.teach(name, write_dxf(tmp_path / "a.dxf", shape), height_mm=HEIGHT_MM)
    picture = CELL.picture(
        [place_in_world(holed["bore"], 340, -50, 30), place_in_world(plate, 560, -30, 100)], HEIGHT_MM, wall=wall
    )
    bored, plain = sorted(library.find(picture, calibration=robot).detections, key=lambda part: part.x)
    assert (bored.model, bored.ambiguous) == ("bore", False)
    assert plain.ambiguous if wall == 70 else plain.model == "plain"
    library.remove("bore")
    assert len(library.find(picture, calibration=robot).detections) == 1


def test_a_symmetric_part_takes_the_raw_angle_nearest_to_0(robot, tmp_path):
    nut, ring = simulation.nut(60).shape, simulation.washer(60, 24).shape
    library = Library(tmp_path / "parts.db", create=True)
    for name, shape in (("nut", nut), ("ring", ring)):
        library.teach(name, write_dxf(tmp_path / "a.dxf", shape), origin=(20, 0), picks="a=origin")
    station = library.station(robot)
    for angle in range(28, 46, 4):
        found = station.find(
            CELL.picture([place_in_world(nut, 330, -40, angle), place_in_world(ring, 570, -30, 0)])
        ).detections
        for part, centre in zip(sorted(found, key=lambda part: part.model), [(330, -40), (570, -30)], strict=True):
            angles = angle + 60 * np.arange(6) if part.symmetry else np.arange(-30, 30, 0.02)
            truth = min((raw_pose(*(centre + 20 * unit_vector(a)), a) for a in angles), key=lambda raw: abs(raw[2]))
            assert (part.x, part.y) == pytest.approx(truth[:2], abs=0.5)
            assert part.angle == pytest.approx(truth[2], abs=0.15)
            assert abs(part.picks[0].world.angle) < (30.1 if part.symmetry else 1e-6)


def test_velocity_is_in_raw_pixels(robot, tmp_path):
    library = Library(tmp_path / "parts.db", create=True)
    library.teach("a", write_dxf(tmp_path / "a.dxf", SHAPES[0]))
    station, tracker = library.station(robot), Tracker()
    for step in range(4):
        picture = CELL.picture([place_in_world(SHAPES[0], 340, -50 + step, 0)], seed=step)
        (part,) = station.find(picture, tracker=tracker, time_ns=10**18 + step * 10**8).detections
    before, after = CELL.project([(340, -47.5), (340, -46.5)])
    assert part.velocity == pytest.approx(10 * (after - before), abs=0.5)


def test_another_frame_size_and_an_unknown_camera_position_are_refused(run, robot, tmp_path):
    library, drawing = Library(tmp_path / "parts.db", create=True), write_dxf(tmp_path / "a.dxf", SHAPES[0])
    library.teach("a", drawing, height_mm=5)
    with pytest.raises(LineamentError, match="640×480, and the calibration is for 800×640"):
        library.find(np.zeros((480, 640), np.uint8), calibration=robot)
    with pytest.raises(LineamentError, match="calibration is for 800×640"):
        library.teach("b", np.zeros((480, 640), np.uint8), calibration=robot)
    run("calibrate", "points", tmp_path / "points.csv", "--size", "800x640", "--out", robot)
    with pytest.raises(LineamentError, match="'a': a height needs a calibration that places the camera"):
        library.station(robot)
    assert (
        "a height needs" in run("teach", "--library", library.path, drawing, "--height", 5, "--calibration", robot).err
    )


@pytest.mark.parametrize(("wall", "angle"), [(40, 0), (40, 180), (70, 0), (70, 180), (110, 0), (160, 180)])
def test_a_thick_parts_walls_are_no_material_and_hide_no_notch(robot, tmp_path, wall, angle):
    plate = shapely.box(-40, -25, 40, 25) - shapely.box(25, 10, 40, 25) - shapely.Point(-15, 0).buffer(14, 64)
    library = Library(tmp_path / "parts.db", create=True)
    library.teach("a", write_dxf(tmp_path / "a.dxf", plate), tolerance="1mm", height_mm=HEIGHT_MM)
    notched = plate - shapely.box(5, -25, 15, -22)
    picture = CELL.picture(
        [place_in_world(plate, 340, -50, 30), place_in_world(notched, 560, -180, angle)], HEIGHT_MM, wall=wall
    )
    good, bad = sorted(library.find(picture, calibration=robot).detections, key=lambda part: part.x)
    assert good.inspection.defects == ()
    assert good.inspection.passed or wall == 70  # Walls as grey as the top face hide some of its edges.
    assert [defect.kind for defect in bad.inspection.defects] == ["missing_material"]


def test_inspection_under_a_lens_measures_millimetres(robot, tmp_path):
    plate, bore = shapely.box(-40, -25, 40, 25) - shapely.box(25, 10, 40, 25), shapely.Point(-15, 0).buffer(8, 64)
    library = Library(tmp_path / "parts.db", create=True)
    gauges = ["bore=diameter hole@-15,0 16+-0.1mm"]
    library.teach("a", write_dxf(tmp_path / "a.dxf", plate - bore), tolerance="0.8mm", gauges=gauges)
    notched = plate - bore - shapely.box(5, -25, 15, -23)
    picture = CELL.picture([place_in_world(plate - bore, 340, -50, 30), place_in_world(notched, 560, -180, 0)])
    good, bad = sorted(library.find(picture, calibration=robot).detections, key=lambda part: part.x)
    assert good.inspection.passed
    assert good.inspection.gauges[0].value == pytest.approx(16, abs=0.05)
    (defect,) = bad.inspection.defects
    assert (defect.kind, defect.size_mm) == ("missing_material", pytest.approx(2, abs=0.3))
    assert (defect.x, defect.y) == pytest.approx(CELL.project([(570, -204)])[0], abs=4)
