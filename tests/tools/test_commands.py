"""teach, list, show, remove, find and demo, as a user runs them."""

import json
import os
import re
import shutil
import signal
import subprocess
import sys
import urllib.request

import cv2
import numpy as np
import pytest
import shapely

from lineament import Library, MatchOptions, Pose
from lineament.files.pictures import read_picture, write_picture
from lineament_tools import simulation
from lineament_tools.output import overlay
from lineament_tools.simulation import Placed
from lineament_tools.simulation.robot_cell import write_dxf
from tests.daemon.bench import eventually
from tests.daemon.test_viewing import PLATE_SVG


@pytest.fixture(autouse=True)
def own_folder(tmp_path, monkeypatch, scene):
    monkeypatch.chdir(tmp_path)
    write_picture("scene.png", scene.image)


def json_lines(outcome):
    return [json.loads(line) for line in outcome.out.splitlines()]


def detections(run, library, *arguments):
    outcome = run("find", "--library", library, "--json", *arguments)
    assert outcome.code == 0, outcome.err
    return json_lines(outcome)[0]["detections"]


def test_teach_list_find_remove(run, tmp_path, pictures, scene):
    assert run("teach", "--library", "a.db", *pictures).code == 0
    assert [row["name"] for row in json_lines(run("list", "--library", "a.db", "--json"))] == sorted(
        file.stem for file in pictures
    )
    assert {part["model"] for part in detections(run, "a.db", "scene.png")} == {one.part.name for one in scene.truth}
    assert run("remove", "--library", "a.db", "plate-0", "cam-3").code == 0
    assert {part["model"] for part in detections(run, "a.db", "scene.png")} == {"bracket-1", "lever-2"}
    assert "no model 'cam-3'" in run("remove", "--library", "a.db", "cam-3").refusal
    assert sorted(file.name for file in tmp_path.iterdir()) == ["a.db", "scene.png"]


def test_a_folder_teaches_its_pictures_as_people_save_them(run, tmp_path, pictures, scene):
    (tmp_path / "parts/deep").mkdir(parents=True)
    plate, bracket, lever, cam = map(read_picture, pictures[:4])
    write_picture("parts/Plaque d'étain.PNG", np.dstack([plate, plate // 2, plate]))
    write_picture("parts/deep/twelve.tif", bracket.astype(np.uint16) * 16)
    write_picture("parts/cut.out.png", np.dstack([lever * 0] * 3 + [(190 - lever) * 2]))
    write_picture("parts/photo.JPG", cam)
    for other in ("notes.txt", "._photo.JPG", "Thumbs.db"):
        (tmp_path / "parts" / other).write_text("no picture")
    assert run("teach", "--library", "a.db", "parts").code == 0
    found = {part["model"]: part for part in detections(run, "a.db", "scene.png")}
    for name, one in zip(["Plaque d'étain", "twelve", "cut.out", "photo"], scene.truth, strict=True):
        assert (found[name]["x"], found[name]["y"]) == pytest.approx((one.pose.x, one.pose.y), abs=0.3)


@pytest.mark.parametrize("roi", ["2,3,90,60", "2, 3, 90, 60", "2 3 90 60", "(2;3;90;60)", "2,3,90x60"])
def test_teach_keeps_its_options(run, pictures, roi):
    write_picture("mask.png", np.full((60, 90), 255, np.uint8))
    options = ["--roi", roi, "--mask", "mask.png", "--origin", "-4.5,7", "--angle", "-30:45", "--scale", "0,9:1,1"]
    run("teach", "--library", "a.db", pictures[3], "--name", "A", *options, "--polarity", "ANY", "--flip")
    lesson = Library("a.db").lesson("A")
    assert lesson.options == MatchOptions((-30, 45), (0.9, 1.1), "any", True)
    assert lesson.source.sample().origin == (-6.5, 4)
    assert lesson.source.mask.shape == (60, 90)
    assert "angle -30:45, flip, polarity any, scale 0.9:1.1" in run("list", "--library", "a.db").out


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("scene.png none.png", "none.png: No such file"),
        ("scene.png empty.png", "empty.png: the picture is empty"),
        ("scene.png half.png", "half.png: the picture is truncated"),
        ("scene.png scene.jpg", "both be named 'scene'"),
        ("scene.png black.png --name a", "--name is for one file"),
        ("scene.png --roi 600,0,50,50", "outside the 640×480 picture"),
        ("scene.png --roi -1,0,50,50", "outside"),
        ("scene.png --roi 0,0,0,50", "positive width"),
        ("scene.png --roi 1,2,3", "not X,Y,W,H"),
        ("scene.png --origin nan,1", "not X,Y"),
        ("scene.png --scale 2:1", "scale range"),
        ("scene.png --mask black.png", "the mask is 9×9, but must be 640×480"),
        ("black.png --mask black.png", "leaves nothing"),
        ("nothing", "holds no"),
        ("scene.png --roi 0,0,50,50 --roi 9,9,50,50", "--roi can be given only once"),
        ("scene.png --origin 1e300,1", "origin"),
        ("scene.png --min-confidence 80", "minimum confidence"),
        ("scene.png --add", "needs the model's --name"),
        ("scene.png --add --name cam-3 --flip", "--flip is not for an added example"),
        ("scene.png --counter-example --name cam-3 --origin 0,0", "--origin is not for an added example"),
    ],
)
def test_a_bad_teach_names_its_cause_and_changes_nothing(run, tmp_path, own_library, arguments, cause):
    (tmp_path / "nothing").mkdir()
    (tmp_path / "empty.png").touch()
    (tmp_path / "half.png").write_bytes((tmp_path / "scene.png").read_bytes()[:9000])
    write_picture("black.png", np.zeros((9, 9), np.uint8))
    before, files = own_library.read_bytes(), set(tmp_path.iterdir())
    for library in (own_library, "new.db"):
        assert cause in run("teach", "--library", library, *arguments.split()).refusal
    assert own_library.read_bytes() == before
    assert set(tmp_path.iterdir()) == files


def test_a_name_is_replaced_only_when_asked(run, own_library, pictures):
    assert "--replace" in run("teach", "--library", own_library, pictures[0], "--flip").refusal
    outcome = run("teach", "--library", own_library, pictures[0], "--flip", "--replace")
    assert (outcome.code, "warning" in outcome.err) == (0, False)
    assert Library(own_library).lesson("plate-0").options.flip


def test_warnings_do_not_stop_a_batch(run, own_library, pictures):
    write_picture("blank.png", np.full((50, 50), 200, np.uint8))
    shutil.copy(pictures[2], "copy.png")
    outcome = run("teach", "--library", own_library, "blank.png", "none.png", "copy.png", "--skip-bad")
    assert outcome.code == 0
    for warning in ("'blank' has too few edges", "'copy' duplicates 'lever-2'", "skipped none.png"):
        assert warning in outcome.err
    assert re.search("blank .* too few edges", run("list", "--library", own_library).out)


def test_skip_bad_passes_over_a_drawing_that_is_too_large_or_repeats_a_name(run, tmp_path):
    (tmp_path / "sheets").mkdir()
    for stem, width in (("bar", 40), ("huge", 40_000), ("plate", 40_000)):
        write_dxf(tmp_path / f"sheets/{stem}.dxf", shapely.box(0, 0, width, width / 2))
    for stem in ("bar", "plate"):
        (tmp_path / f"sheets/{stem}.svg").write_bytes(PLATE_SVG)
    teach = "teach", "--library", "a.db", "--px-per-mm", 3
    assert "huge.dxf" in run(*teach, "sheets/bar.dxf", "sheets/huge.dxf").refusal
    outcome = run(*teach, "sheets", "--skip-bad")
    assert re.findall(r"skipped sheets/(\S+):", outcome.err) == ["bar.svg", "huge.dxf", "plate.dxf"]
    sizes = {row["name"]: row["size_mm"] for row in json_lines(run("list", "--library", "a.db", "--json"))}
    assert sizes == {"bar": pytest.approx([40, 20]), "plate": pytest.approx([40, 35])}


def test_teach_prints_what_was_repaired_in_a_drawing(run, tmp_path):
    (tmp_path / "gap.svg").write_text(
        '<svg xmlns="http://www.w3.org/2000/svg" width="120mm" height="90mm" viewBox="0 0 120 90">'
        '<path fill="none" stroke="black" d="M10 10H100L110 20V80H10V10.2"/></svg>'
    )
    outcome = run("teach", "--library", "a.db", "--px-per-mm", 3, "gap.svg")
    assert outcome.code == 0
    assert "'gap': an outline with a small gap near (10, 10" in outcome.err


def test_examples_are_added_listed_and_shown(run, parts, pictures):
    turned = simulation.photograph([Placed(parts[0], Pose(200, 90, 70))], (300, 180))
    write_picture("turned.png", turned)
    library = "--library", "a.db"
    run("teach", *library, pictures[0], "--name", "A", "--origin", "50,60", "--ignore-colour", "--min-confidence", 0.5)
    assert "view 0" in run("teach", *library, "--name", "A", "--add", "--roi", "120,10,160,160", "turned.png").out
    added = run("teach", *library, "--name", "A", "--counter-example", *pictures[1:3])
    assert "2 examples, 2 counter-examples, 1 view" in added.err
    (row,) = json_lines(run("list", *library, "--json"))
    assert (row["examples"], row["counter_examples"], row["views"]) == (2, 2, 1)
    assert "2 counter-examples, ignores colour, min confidence 0.5" in run("list", *library).out
    (part,) = detections(run, "a.db", pictures[0], "--min-confidence", 0.9)
    assert (part["x"], part["y"]) == pytest.approx((50, 60), abs=0.3)
    height, width = read_picture(run("show", *library, "A").out.strip()).shape
    assert width > 3.5 * height
    assert "no model 'B'" in run("teach", *library, "--name", "B", "--add", "turned.png").refusal


def test_find_answers_each_picture_in_order_even_past_a_bad_one(run, shared_library, pictures):
    write_picture("dot.png", np.zeros((1, 1), np.uint8))
    files = ["./scene.png", "none.png", "dot.png", *map(str, pictures)]
    outcome = run("find", "--library", shared_library, "--json", *files)
    assert "none.png: No such file" in outcome.refusal
    results = json_lines(outcome)
    assert [result["file"] for result in results] == files
    assert [result["status"] for result in results[:3]] == ["ok", "error", "ok"]
    assert [len(result["detections"]) for result in results] == [4, 0, 0, 1, 1, 1, 1, 1, 1]
    assert results[0].keys() >= {"v", "complete", "method", "unknown"}


def test_the_table_has_a_row_for_each_part_and_for_an_empty_picture(run, shared_library, scene):
    write_picture("blank.png", np.full((50, 50), 200, np.uint8))
    header, *rows, last = run("find", "--library", shared_library, "scene.png", "blank.png").out.splitlines()
    assert header.split()[:5] == ["file", "model", "x", "y", "angle"]
    xs = {row.split()[1]: float(row.split()[2]) for row in rows}
    assert xs == pytest.approx({one.part.name: one.pose.x for one in scene.truth}, abs=0.3)
    assert last.split() == ["blank.png", "-", "nothing", "found"]


def test_search_options_narrow_the_answer(run, shared_library, parts):
    placed = [Placed(parts[0], Pose(90, 100, 20)), Placed(parts[3], Pose(250, 100)), Placed(parts[4], Pose(385, 100))]
    write_picture("three.png", simulation.photograph(placed, (400, 200)))

    def names(*options):
        return sorted(part["model"] for part in detections(run, shared_library, "three.png", *options))

    assert names("--method", "AUTO") == ["cam-3", "plate-0", "sector-4"]
    assert names("--region", "0,0,170,200") == ["plate-0"]
    assert names("--model", "cam-3", "--model", "lever-2") == ["cam-3"]
    assert names("--min-visible", "0.9") == ["cam-3", "plate-0"]
    assert len(names("--max-detections", "1")) == 1
    assert "cut short" in run("find", "--library", shared_library, "three.png", "--budget-ms", "0.001").out
    assert "nut" in run("find", "--library", shared_library, "three.png", "--model", "nut").refusal
    twice = "--region", "0,0,170,200", "--region", "170,0,170,200"
    assert "--region can be given only once" in run("find", "--library", shared_library, "three.png", *twice).refusal
    assert "minimum score" in run("find", "--library", "none.db", "three.png", "--min-score", "80").refusal


def painted(path, colour):
    """Return the x and y of the pixels that have about that colour."""
    return np.argwhere(np.abs(cv2.imread(str(path)).astype(int) - colour).max(axis=2) < 30)[:, ::-1]


def test_find_draws_each_outline_on_its_part(run, shared_library, scene):
    run("find", "--library", shared_library, "scene.png", "--draw", "out.png")
    green = np.zeros(scene.image.shape, np.uint8)
    green[tuple(painted("out.png", overlay.GREEN).T[::-1])] = 1
    near = cv2.dilate(green, np.ones((7, 7), np.uint8))
    for one in scene.truth:
        x, y = np.rint(one.shape.exterior.segmentize(1).coords).astype(int).T
        assert near[y, x].mean() > 0.9


def test_overlays_overwrite_neither_pictures_nor_each_other(run, tmp_path, shared_library, scene):
    (tmp_path / "b").mkdir()
    shutil.copy("scene.png", "b")
    assert run("find", "--library", shared_library, "scene.png", "b", "--draw", "out/new").code == 0
    assert len(list((tmp_path / "out/new").iterdir())) == 2
    assert "overwrite" in run("find", "--library", shared_library, "scene.png", "--draw", "b/../scene.png").refusal
    assert "folder" in run("find", "--library", shared_library, "scene.png", "b", "--draw", "a.png").refusal
    assert np.array_equal(read_picture("scene.png"), scene.image)


def test_show_draws_edges_and_origin_into_this_folder(run, tmp_path):
    write_picture("disc.png", simulation.teach_picture(simulation.disc(60)))  # 80 px, so shown eight times as large
    run("teach", "--library", "a.db", "disc.png", "--name", "../disc", "--origin", "20,30")
    path = tmp_path / run("show", "--library", "a.db", "../disc").out.strip()
    assert path.parent == tmp_path
    assert np.hypot(*(painted(path, overlay.GREEN) - 319.5).T) == pytest.approx(240, abs=4)
    assert painted(path, overlay.RED).min(axis=0) == pytest.approx((163.5, 243.5), abs=3)
    assert "no model 'nut'" in run("show", "--library", "a.db", "nut").refusal
    assert ".png or .jpg" in run("show", "--library", "a.db", "../disc", "--out", "a.txt").refusal


@pytest.mark.parametrize("arguments", [["list"], ["find", "scene.png"], ["show", "a"], ["remove", "a"]])
def test_a_missing_or_invalid_library_is_refused(run, tmp_path, arguments):
    assert "there is no library" in run(*arguments, "--library", "none.db").refusal
    assert "not a Lineament library" in run(*arguments, "--library", "scene.png").refusal
    assert not (tmp_path / "none.db").exists()


def test_help_and_list_import_nothing_heavy(program, shared_library):
    for arguments in (["--help"], ["list", "--library", shared_library]):
        done = subprocess.run([sys.executable, "-X", "importtime", program, *arguments], capture_output=True, text=True)
        assert done.returncode == 0
        assert not re.findall(r"\| +(numpy|cv2|numba|pydantic|zmq)$", done.stderr, re.MULTILINE)


def test_the_demo_prints_a_line_for_each_result_and_leaves_nothing(program, tmp_path):
    (tmp_path / "t").mkdir()
    environment = os.environ | {"TMPDIR": str(tmp_path / "t")}
    done = subprocess.run([program, "demo", "--frames", "4"], capture_output=True, text=True, env=environment)
    assert done.returncode == 0, done.stderr
    lines = done.stdout.splitlines()
    assert [line.split()[1] for line in lines] == ["#1", "#2", "#3", "#4"]
    assert all(len(re.findall(r"[a-z]+-\d+ \(", line)) >= 2 for line in lines)
    assert not list((tmp_path / "t").iterdir())


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM])
def test_the_demo_serves_its_page_until_interrupted(program, tmp_path, stop):
    environment = os.environ | {"TMPDIR": str(tmp_path)}
    command = ["env", "--default-signal=INT", program, "demo", "--page"]  # A background job inherits an ignored SIGINT.
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, env=environment) as demo:
        try:
            address = re.search(r"http://127.0.0.1:\d+/", demo.stdout.readline())[0]
            direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
            assert b"<title>Lineament</title>" in direct.open(address).read()
            eventually(
                lambda: re.search(rb'detections_total{camera="belt"} [1-9]', direct.open(address + "metrics").read())
            )
        finally:
            demo.send_signal(stop)
    assert demo.returncode == 0
    with pytest.raises(OSError, match="refused"):
        direct.open(address)
    assert not list(tmp_path.glob("lineament-*"))


def test_a_bad_output_file_is_refused_before_the_search(run, tmp_path, shared_library, scene):
    write_picture(picture := tmp_path / "scene.png", scene.image)
    before = picture.read_bytes()
    assert "would overwrite" in run("explain", "--library", shared_library, picture, "--out", picture).refusal
    assert picture.read_bytes() == before
    outcome = run("find", "--library", shared_library, picture, "--csv", tmp_path / "absent" / "report.csv")
    assert "its folder does not exist" in outcome.refusal
    assert not outcome.out
