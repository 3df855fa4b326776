"""`lineament evaluate`: its label formats, its counts and causes, the comparison, repeatability and the report."""

import base64
import json
import re
import shutil
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np
import pytest

from lineament import Detection, Library, LineamentError
from lineament.files.pictures import decode_picture, write_picture
from lineament.records import GaugeReading, Inspection
from lineament_tools import simulation
from lineament_tools.evaluation import labels as labels_module
from lineament_tools.evaluation.boxes import BoundingBox, label_in_pixels
from lineament_tools.evaluation.evaluation import Requirements
from lineament_tools.evaluation.labels import Label, PictureFinder, read_labels
from lineament_tools.evaluation.matching import Tolerances, match
from lineament_tools.evaluation.repeatability import Repeatability
from lineament_tools.evaluation.score import Counts, Score
from lineament_tools.evaluation.searching import THRESHOLDS, Part, Searched, parts_by_threshold
from lineament_tools.evaluation.yolo import read_yolo

TOLERANCES = Tolerances(0.25, None, 10)


@pytest.fixture(scope="module")
def folder(parts, tmp_path_factory):
    """Return a folder of three scenes with four parts each, and each scene's truth."""
    path = tmp_path_factory.mktemp("shots")
    scenes = {f"{seed}.png": simulation.separate(parts[:4], seed=seed) for seed in range(3)}
    for name, scene in scenes.items():
        write_picture(path / name, scene.image)
    return path, scenes


@pytest.fixture
def rows(folder):
    return [
        [name, each.part.name, each.pose.x, each.pose.y, each.pose.angle]
        for name, scene in folder[1].items()
        for each in scene.truth
    ]


@pytest.fixture
def evaluate(run, shared_library, folder, tmp_path):
    def evaluate(labels, *options, library=shared_library, code=0):
        if isinstance(labels, list):
            (tmp_path / "labels.csv").write_text(
                "file,model,x,y,angle\n" + "".join(",".join(map(str, row)) + "\n" for row in labels)
            )
            labels = tmp_path / "labels.csv"
        done = run("evaluate", "--library", library, "--labels", labels, "--json", folder[0], *options)
        assert done.code == code, done.err
        return json.loads(done.out) | {"err": done.err}

    return evaluate


def counts(results):
    return results["found"], results["missed"], results["wrong"]


def part(model, x, y=0.0, centre=None, **fields):
    detection = replace(Detection(model, x, y, 0, 1, False, 1, 1, 1), **fields)
    centre = complex(x, y) if centre is None else centre
    return Part(detection, centre, BoundingBox(centre, 100), BoundingBox(centre, 100))


def test_true_labels_are_all_found(evaluate, rows):
    results = evaluate(rows, "--min-found", 100, "--max-wrong", 0, "--within-px", 0.5, "--within-deg", 0.5)
    assert (counts(results), results["pictures"], results["pass"]) == ((12, 0, 0), 3, True)
    assert [each["found"] for each in results["models"].values()] == [3] * 4
    assert results["time_ms"]["median"] > 0
    assert results["found_lower_bound_pct"] == pytest.approx(100 * 0.05 ** (1 / 12))


def test_each_kind_of_error_is_counted_and_shown(evaluate, rows, parts, tmp_path):
    confused = rows[0][1]
    rows[0][1] = parts[5].name
    rows[1][2] += 40
    del rows[2]
    rows += [
        ["1.png", parts[4].name, 2, 2, 0],
        ["2.png", "<b>untaught</b>", 630, 2, 0],
        ["2.png", confused, -500, 0, 0],
    ]
    results = evaluate(rows, "--min-found", 90, "--report", tmp_path / "report.html", code=3)
    assert counts(results) == (9, 5, 3)
    causes = ["confused", "no_label", "not_reported", "not_reported", "not_taught", "position"]
    assert sorted(each["cause"] for each in results["errors"]) == causes
    assert results["confusions"] == [{"labelled": parts[5].name, "reported": confused, "count": 1}]
    assert "9 of 14 parts are found, and 90% must be" in results["err"]
    assert [counts(each) for each in results["thresholds"] if each["min_confidence"] == 0.8] == [(9, 5, 3)]
    page = (tmp_path / "report.html").read_text()
    thumbnails = re.findall(r'src="data:image/jpeg;base64,([^"]+)"', page)
    assert [decode_picture(base64.b64decode(each)).shape for each in thumbnails] == [(240, 240)] * 6
    assert not re.search(r"<b>untaught|<script|https?:", page)
    assert all(text in page for text in ("&lt;b&gt;untaught", "Failed", "<polyline", "px off", "outside the picture"))


def test_pictures_without_labels_are_left_out_unless_they_are_said_to_be_empty(evaluate, rows):
    results = evaluate(rows[:4])
    assert counts(results) == (4, 0, 0)
    assert "left out 2 pictures" in results["err"]
    assert counts(evaluate([*rows[:4], ["1.png"]])) == (4, 0, 4)
    assert counts(evaluate(rows[:4], "--unlabelled-are-empty", "--max-wrong", 50, code=3)) == (4, 0, 8)
    assert counts(evaluate(rows, "--model", rows[0][1])) == (3, 0, 0)


@pytest.mark.parametrize("oriented", [False, True])
def test_yolo_boxes_are_matched_wherever_the_origin_is(evaluate, folder, parts, own_library, tmp_path, oriented):
    (tmp_path / "labels").mkdir()
    names = [each.name for each in parts]
    (tmp_path / "data.yaml").write_text(f"nc: 6\nnames: {names}\n")
    library = Library(own_library)
    for name, scene in folder[1].items():
        lines = []
        for each in library.find(scene.image).detections:
            points = library.station().outline(each).astype(np.float32) + 0.5
            box = (
                cv2.boxPoints(cv2.minAreaRect(points))
                if oriented
                else [(points.min(0) + points.max(0)) / 2, np.ptp(points, axis=0)]
            )
            lines.append(" ".join(map(str, [names.index(each.model), *np.divide(box, (640, 480)).ravel()])))
        (tmp_path / "labels" / name).with_suffix(".txt").write_text("\n".join(lines))
    library.edit(names[0], origin=(-80, 0))
    assert counts(evaluate(tmp_path / "labels", "--within-px", 2, library=own_library)) == (12, 0, 0)


def test_confirmed_results_show_what_a_changed_library_loses(
    run, evaluate, shared_library, own_library, folder, parts, tmp_path
):
    found = run("find", "--library", shared_library, "--json", "--csv", tmp_path / "found.csv", folder[0])
    assert found.err.splitlines()[-1] == "Total: 3 pictures, 12 parts, 0 unknown objects"
    (tmp_path / "found.jsonl").write_text(found.out)
    library = Library(own_library)
    library.remove(parts[0].name)
    library.rename(parts[1].name, "renamed")
    library.edit(parts[2].name, origin=(-80, 0))
    for confirmed in ("found.jsonl", "found.csv"):
        results = evaluate(tmp_path / confirmed, "--baseline", shared_library, library=own_library)
        assert (counts(results), counts(results["baseline"])) == ((6, 6, 3), (12, 0, 0))
        assert {each["model"] for each in results["newly_missed"]} == {parts[0].name, parts[2].name}
        assert ([each["model"] for each in results["newly_wrong"]], results["newly_found"]) == ([parts[2].name] * 3, [])
    table = run(
        "evaluate",
        "--library",
        own_library,
        "--labels",
        tmp_path / "found.csv",
        "--baseline",
        shared_library,
        folder[0],
    )
    assert re.search(r"all +12 +6 \(-6\) +6 \(\+6\) +3 \(\+3\) +0 +50.0%", table.out)


def test_a_picture_that_cannot_be_read_fails_the_evaluation(run, shared_library, folder, tmp_path):
    shutil.copy(folder[0] / "0.png", tmp_path)
    (tmp_path / "1.png").write_bytes(b"no picture")
    (tmp_path / "labels.csv").write_text("file,model,x,y\n0.png\n1.png\n")
    done = run(
        "evaluate",
        "--library",
        shared_library,
        "--labels",
        tmp_path / "labels.csv",
        "--max-wrong",
        100,
        "--json",
        tmp_path,
    )
    assert "1.png: not a PNG" in done.refusal
    assert (done.code, json.loads(done.out)["pass"]) == (1, False)


def test_repeatability_is_measured_for_each_part(run, shared_library, scene, tmp_path):
    noise = np.random.default_rng(0).normal(0, 3, (4, *scene.image.shape))
    for number, each in enumerate(noise):
        write_picture(tmp_path / f"{number}.png", (scene.image + each).clip(0, 255).astype(np.uint8))
    done = run(
        "evaluate", "--library", shared_library, "--repeatability", "--json", "--report", tmp_path / "r.html", tmp_path
    )
    measured = json.loads(done.out)["repeatability"]
    assert [each["pictures"] for each in measured] == [4] * 4
    assert all(0 < value["three_sigma"] < 0.3 for each in measured for value in each["measurements"])
    assert "4 of 4" in (tmp_path / "r.html").read_text()
    assert (
        "needs --labels"
        in run("evaluate", "--library", shared_library, "--repeatability", "--min-found", 9, tmp_path).refusal
    )


def test_repeatability_is_three_sample_deviations_also_where_the_angle_wraps():
    repeatability = Repeatability()
    for offset, angle in ((-1, 179.9), (0, 180), (1, -179.9)):
        inspection = Inspection(True, 0, 0, gauges=(GaugeReading("x", 8 + offset / 100, "mm", True),))
        repeatability.add([part("a", 500), part("a", offset, angle=angle, inspection=inspection)][:: offset or 1])
    moving, still = repeatability.as_maps()
    assert [each["three_sigma"] for each in moving["measurements"]] == pytest.approx([3, 0, 0.3, 0.03])
    assert [each["three_sigma"] for each in still["measurements"]] == [0, 0, 0]


@pytest.mark.parametrize(
    ("labels", "parts", "causes"),
    [
        ([Label("a", 0), Label("a", 30)], [part("a", 12), part("a", -20)], []),  # The nearest pair is not the best.
        ([Label("a", 0)], [part("a", 0), part("a", 5)], ["duplicate"]),
        ([Label("a", 0, 90)], [part("a", 0)], ["angle"]),
        ([Label("a", 0, flipped=True)], [part("a", 0)], ["flipped"]),
        ([Label("a", 0, size=10)], [part("a", 3)], ["position"]),
        ([Label("a", 40j, -90)], [part("a", 40, centre=0j, symmetry=4)], []),
        ([Label("a", 40 * (0.6 + 0.8j), 17)], [part("a", 40, centre=0j, symmetry=0)], []),
    ],
)
def test_reports_are_paired_with_labels(labels, parts, causes):
    assert [error.cause for error in match(labels, parts, TOLERANCES, frozenset("a")).errors] == causes


def test_an_oriented_box_must_lie_in_the_part_s_direction():
    label = label_in_pixels(
        Label("a", 0, corners=(0.1 + 0.4j, 0.9 + 0.4j, 0.9 + 0.6j, 0.1 + 0.6j), oriented=True), 100, 100
    )
    assert (label.position, label.size) == pytest.approx((49.5 + 49.5j, 80))
    for axis, causes in ((178, []), (45, ["angle"])):
        turned = part("a", 50, 50)._replace(rotated=BoundingBox(50 + 50j, 80, axis))
        assert [error.cause for error in match([label], [turned], TOLERANCES, frozenset("a")).errors] == causes


def test_the_curve_counts_what_each_threshold_reports():
    accepted_up_to = {
        0.92: part("a", 0, confidence=0.92),
        0.65: part("a", 200, confidence=0.65),
        0.25: part("a", 400, confidence=0.25),
        0.96: part("a", 600, confidence=0.48, ambiguous=True),
    }

    def search(threshold):
        return [each for limit, each in accepted_up_to.items() if threshold <= limit]

    score = Score(frozenset("a"), TOLERANCES, 0.8)
    by_threshold = parts_by_threshold(search, 0.8, search(0.8))
    score.add("f", [Label("a", x) for x in (0, 200, 600)], Searched((9, 9), search(0.8), 0, True, by_threshold))
    assert by_threshold == {each: search(each) for each in THRESHOLDS}
    assert score.total == score.thresholds[0.8] == Counts(2, 1, 0, 1)
    counts = [score.thresholds[each] for each in (0.2, 0.6, 0.9, 0.95, 0.99)]
    assert [(each.found, each.wrong) for each in counts] == [(3, 1), (3, 0), (2, 0), (1, 0), (0, 0)]
    assert [each.found_at for each in score.errors] == [0.6]


def test_a_picture_of_sure_parts_is_searched_only_once_more_for_the_curve():
    searched, sure = [], [part("a", 0, confidence=0.999)]
    parts_by_threshold(lambda threshold: searched.append(threshold) or sure, 0.8, sure)
    assert searched == [THRESHOLDS[0]]


def test_a_rate_that_is_exactly_the_required_one_passes():
    assert not Requirements(99.9, 0.7).failures(Counts(999, 1, 7))
    assert not Requirements(57, 57).failures(Counts(57, 43, 57))
    assert len(Requirements(99.9, 0.7).failures(Counts(998, 2, 8))) == 2


@pytest.mark.parametrize(
    "text",
    [
        "file,model,x,y\na.png,nut,10.5,20\n",
        "\ufeffShift 2\r\n\r\nY ;X;Model;File;Note\r\n20;10,5; nut ;C:\\shots\\A.PNG;ok\r\n;;;;\r\n",
        "file\tmodel\tx\ty\tangle\n\t\tpx\tpx\tdeg\na\tnut\t10.5 px\t20\t\n",
        '{"file": "x/a.png", "detections": [{"model": "nut", "x": 10.5, "y": 20}]}\n\n',
        '[\n  {\n    "file": "a.png",\n    "detections": [{"model": "nut", "x": 10.5, "y": 20}]\n  }\n]',
    ],
)
def test_labels_are_read_as_people_save_them(tmp_path, text):
    (tmp_path / "labels").write_text(text, newline="")
    assert read_labels(tmp_path / "labels", [Path("s/a.png")]) == {Path("s/a.png"): [Label("nut", 10.5 + 20j)]}


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b"file,model,x\n", "no row names the columns"),
        (b"file,model,x,y\n", "no labels"),
        (b"file,model,x,y\nb.png,nut,1,2", "line 2: the folder has no picture 'b.png'"),
        (b"file,model,x,y\na.png,nut,1,", "line 2: y must be a number"),
        (b"file,model,x,y\na.png,,1,2", "line 2 names no model"),
        (b"file,model,x,y\na.png,nut,1e999,2", "line 2: a label's numbers"),
        (b"file,model,x,y,size\na.png,nut,1,2,0", "line 2: a label's size"),
        (b"file,model,x,y\na.png,H\xfclse,1,2", "not in UTF-8"),
        (b'{"file": "a.png", "detections": []}\n\n{"file": "a.png"}', "line 3 is not a result.*lacks 'detections'"),
        (b'{"file": "a.png",\n"detections": [,]}', "line 2 is not valid JSON"),
    ],
)
def test_bad_labels_are_refused_with_their_line(tmp_path, data, cause):
    (tmp_path / "labels").write_bytes(data)
    with pytest.raises(LineamentError, match=cause):
        read_labels(tmp_path / "labels", [Path("a.png")])


def test_pictures_of_one_name_are_told_apart_by_their_folders():
    finder = PictureFinder(
        [Path(each) for each in ("s/a.png", "s/day/a.png", "s/day/b.png", "s/night/b.png", "s/c.png", "s/c.jpg")]
    )
    assert [str(finder.find(each)) for each in ("a.png", "day/a.png", "/mnt/night/b.png", "c.jpg")] == [
        "s/a.png",
        "s/day/a.png",
        "s/night/b.png",
        "s/c.jpg",
    ]
    assert PictureFinder([Path("Hu\u0308lse.png")]).find("hülse.png")
    with pytest.raises(LineamentError, match="could be"):
        finder.find("b.png")


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("0 320 240 50 50", "shares"),
        ("2 .5 .5 .1 .1", "class 2 has no name"),
        ("nut .5 .5 .1 .1", "class number"),
        ("0 nan .5 .1 .1", "shares"),
    ],
)
def test_bad_yolo_labels_are_refused(tmp_path, line, cause):
    (tmp_path / "a.txt").write_text(line)
    with pytest.raises(LineamentError, match="give --classes"):
        read_yolo(tmp_path, None, [Path("a.png")])
    (tmp_path / "classes.txt").write_text("nut\r\nbolt\r\n")
    with pytest.raises(LineamentError, match=f"a.txt: line 1.*{cause}"):
        read_yolo(tmp_path, None, [Path("a.png")])


def test_a_label_is_compared_only_with_the_pictures_of_its_own_folder(monkeypatch):
    pictures = [Path(f"shots/{serial}/image.png") for serial in range(50)]
    compared, real = [], labels_module._path_match
    monkeypatch.setattr(labels_module, "_path_match", lambda *pair: compared.append(pair) or real(*pair))
    finder = labels_module.PictureFinder(pictures)
    assert [finder.find(f"C:\\shots\\{serial}\\Image.PNG") for serial in range(50)] == pictures
    assert len(compared) == 50


def test_a_fault_in_the_class_names_is_given_with_its_line(tmp_path):
    (tmp_path / "data.yaml").write_text("names:\n\t0: bracket\n")
    with pytest.raises(LineamentError, match="line 2 is not valid YAML"):
        read_yolo(tmp_path, None, [])
