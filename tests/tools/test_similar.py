import json

import cv2
import numpy as np
import pytest
import shapely

from lineament import Library
from lineament.files.pictures import read_picture, write_picture
from lineament.records import Pose
from lineament_tools import simulation
from lineament_tools.simulation import Part, Placed
from lineament_tools.simulation.robot_cell import write_dxf


def rows(outcome):
    assert outcome.code == 0, outcome
    return [json.loads(line) for line in outcome.out.splitlines()]


@pytest.mark.parametrize(("number", "scale", "angle"), [(0, 0.55, 40), (2, 3.5, -120), (3, 1, 170), (5, 1.7, 75)])
def test_a_picture_finds_its_model_at_any_size_and_angle(run, shared_library, parts, tmp_path, number, scale, angle):
    side = round(150 * scale)
    placed = Placed(parts[number], Pose(side / 2, side / 2, angle, scale))
    write_picture(tmp_path / "query.png", simulation.photograph([placed], (side, side)))
    first, second, *_ = rows(run("similar", "--library", shared_library, tmp_path / "query.png", "--json"))
    assert first["model"] == parts[number].name
    assert first["likeness"] > 0.9 > second["likeness"]
    assert first["angle"] == pytest.approx(angle, abs=2)
    assert first["scale"] == pytest.approx(scale, rel=0.03)


@pytest.mark.parametrize("number", range(6))
def test_a_shaky_sketch_with_a_gap_finds_its_model(run, shared_library, parts, tmp_path, number):
    paper, shape = np.full((600, 600), 255, np.uint8), Placed(parts[number], Pose(300, 300, 25, 4)).shape
    for ring in shapely.get_rings(shape):
        points = shapely.get_coordinates(shapely.segmentize(ring, 4))
        cv2.polylines(paper, [np.int32(points + 3 * np.sin(points[:, ::-1] / 23))[:-2]], False, 0, 3)
    write_picture(tmp_path / "sketch.png", paper)
    (best,) = rows(run("similar", "--library", shared_library, tmp_path / "sketch.png", "--json", "--top", 1))
    assert best["model"] == parts[number].name


def test_a_drawing_a_table_and_a_sheet(run, shared_library, parts, tmp_path):
    (tmp_path / "part.svg").write_text(f'<svg xmlns="http://www.w3.org/2000/svg">{parts[1].shape.svg()}</svg>')
    outcome = run(
        "similar", "--library", shared_library, tmp_path / "part.svg", "--top", 3, "--sheet", tmp_path / "s.png"
    )
    header, first, *others = outcome.out.splitlines()
    assert (header.split()[:2], first.split()[0], len(others)) == (["model", "likeness"], parts[1].name, 2)
    assert read_picture(tmp_path / "s.png").shape == (224, 800)


def test_with_no_file_the_pairs_that_could_be_confused_are_listed(run, own_library, parts, tmp_path):
    assert rows(run("similar", "--library", own_library, "--json", "--sheet", tmp_path / "none.png")) == []
    shape = parts[0].shape
    pierced = shape - shapely.maximum_inscribed_circle(shape).interpolate(0).buffer(4)
    with Library(own_library) as library:
        library.teach("pierced", np.rot90(simulation.teach_picture(Part("", pierced))).copy())
        library.teach("larger", simulation.teach_picture(simulation.part(0, size=150)))
    (pair,) = rows(run("similar", "--library", own_library, "--json", "--sheet", tmp_path / "pairs.png"))
    assert {pair["model"], pair["resembles"]} == {"pierced", parts[0].name}
    assert 0.9 < pair["likeness"] < 0.99
    assert abs(pair["angle"]) == pytest.approx(90, abs=1)
    assert read_picture(tmp_path / "pairs.png").shape == (224, 400)


def test_drawings_that_were_taught_with_no_scale_are_compared_at_a_given_one(run, parts, tmp_path):
    library = Library(tmp_path / "drawings.db", create=True)
    for name, part in (("a", parts[0]), ("b", parts[1]), ("copy", parts[1])):
        library.teach(name, write_dxf(tmp_path / f"{name}.dxf", part.shape))
    similar = ("similar", "--library", library.path, "--json")
    assert "--px-per-mm" in run(*similar).refusal
    (pair,) = rows(run(*similar, "--px-per-mm", 1.5))
    assert {pair["model"], pair["resembles"]} == {"b", "copy"}
    assert rows(run(*similar, "--px-per-mm", 1.5, tmp_path / "a.dxf"))[0]["model"] == "a"


def test_refusals(run, shared_library, pictures, tmp_path):
    write_picture(tmp_path / "blank.png", np.full((50, 50), 255, np.uint8))
    similar = ("similar", "--library", shared_library)
    assert "too few edges" in run(*similar, tmp_path / "blank.png").refusal
    assert "absent.png" in run(*similar, tmp_path / "absent.png").refusal
    assert "--roi needs" in run(*similar, "--roi", "0,0,9,9").refusal
    assert "would overwrite" in run(*similar, pictures[0], "--sheet", pictures[0]).refusal
