import csv
import sys

import numpy as np
import pytest

from lineament import Library
from lineament.files.pictures import read_picture
from lineament_tools.studies import line_errors, scenes, thick_parts
from lineament_tools.studies.huet import accuracy

LINES = np.array([(10j * k, 10j * k + 100) for k in range(20)])


def table(file):
    with file.open(encoding="utf-8") as stream:
        header, *rows = csv.reader(stream)
    return {row[0]: dict(zip(header[1:], row[1:], strict=True)) for row in rows}


def test_accuracy_is_the_ideal_rank_over_the_actual():
    assert accuracy([1, 1, 2, 4]) == pytest.approx(2.75 / 4)


@pytest.mark.parametrize(
    ("name", "count", "unchanged"), [("extra", 28, 20), ("missing", 12, 12), ("split", 28, 12), ("displaced", 20, 12)]
)
def test_an_error_affects_its_share_of_the_lines(name, count, unchanged):
    corrupted = line_errors.ERRORS[name](LINES, 0.4, np.random.default_rng(0))
    assert (len(corrupted), np.isin(corrupted, LINES).all(1).sum()) == (count, unchanged)


def test_huets_study_covers_every_variant_and_repeats(run, tmp_path):
    for folder in ("a", "b"):
        assert "Bhattacharyya" in run("study", "huet", "--models", 12, "--queries", 2, "--out", tmp_path / folder).out
    summary = table(tmp_path / "a/huet-accuracy.csv")
    assert [name[0] for name in summary] == [*"1" * 7, *"2" * 6, *"3" * 4]
    assert {row["exact"] for row in summary.values()} == {"100"}
    assert (tmp_path / "a/huet-errors.csv").read_text() == (tmp_path / "b/huet-errors.csv").read_text()
    assert read_picture(tmp_path / "a/huet-levels.png").std() > 0


def test_clemenss_study_gives_his_three_tables(run, tmp_path):
    assert run("study", "clemens", "--piles", 3, "--out", tmp_path).code == 0
    features, outcomes, times = (table(tmp_path / f"clemens-3.{number}.csv") for number in (1, 2, 3))
    total = {int(name.split(".")[0]): float(row["total"]) for name, row in features.items()}
    assert total[7] <= total[5] <= total[3] <= total[2] < total[1]
    assert total[11] > 1  # screening raises the share of correct matches
    assert all(float(share) >= 50 for share in outcomes["correct first, %"].values())
    assert [bool(cell) for cell in times["voting"].values()] == [True, False, False]


def test_both_run_on_a_users_library_and_without_matplotlib(run, shared_library, tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "matplotlib", None)
    shared = ("--library", shared_library, "--out", tmp_path)
    assert "among 6 models" in run("study", "huet", "--queries", 1, *shared).out
    assert "lineament[plots]" in run("study", "clemens", "--piles", 2, *shared).err
    assert float(table(tmp_path / "clemens-3.2.csv")["correct first, %"]["pose-array"]) >= 50
    assert not list(tmp_path.glob("*.png"))


@pytest.mark.parametrize("thesis", ["huet", "clemens"])
def test_an_empty_library_is_refused(run, tmp_path, thesis):
    Library(tmp_path / "empty.db", create=True)
    assert "the study needs" in run("study", thesis, "--library", tmp_path / "empty.db", "--out", tmp_path).refusal


def test_the_scene_study_counts_the_parts_that_a_daemon_finds():
    rows = {kind: figures for kind, _, *figures in scenes.rows_for(models=5, frames=2, seed=3)}
    assert rows["separate"][:3] == ["12", "12", "0"]
    assert rows["untaught pile"][:3] == ["0", "0", "0"]


def test_thick_parts_that_are_taught_with_shaded_walls_are_found_at_any_angle(tmp_path):
    calibration = thick_parts.calibrate(tmp_path / "cell.json")
    errors = list(thick_parts.errors(calibration, "bright", drawn=False, frames=2, seed=1))
    assert len(errors) == 8
    assert max(map(max, errors)) < 0.1
