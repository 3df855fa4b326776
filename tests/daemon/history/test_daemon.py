"""The history of a real daemon, read through `lineament history`."""

import csv
import io
import json
import socket
import threading
from contextlib import closing
from datetime import date, datetime, timedelta

import click
import cv2
import msgpack
import numpy as np
import pytest
import shapely

from lineament import Library, LineamentError, Pose
from lineament_tools import simulation
from lineament_tools.driver.daemon_process import LaunchedDaemon
from lineament_tools.simulation import Part, Placed
from lineament_tools.terminal.periods import Day, Moment
from tests.daemon.bench import WAIT_LIMIT_S, Bench, eventually, free_port

CONFIG = """
history.file = "history.db"
defaults = { latency_ms = 0, frozen_after = 0, silent_after_s = 0 }
cameras.gate.job.expect = { plate = 1 }
cameras.stuck.frozen_after = 2
gateways.text = { listen = "127.0.0.1:PORT", cameras = ["stuck"], unit = "px", timeout_ms = 4000 }
"""


def plate(bore_px):
    return Part(
        "plate", shapely.box(-70, -40, 70, 40) - shapely.box(40, 15, 70, 40) - shapely.Point(-30, 0).buffer(bore_px / 2)
    )


def photograph(bore_px, x=500):
    return simulation.photograph([Placed(plate(bore_px), Pose(x, 150, 20))], (800, 300))


def send_pulsed(bench, name, image, seq):
    header = {"seq": seq, "encoding": "mono8", "width": 800, "height": 300, "trigger": "hardware"}
    bench.camera.publish_parts([name.encode(), msgpack.packb(header), image.tobytes()])
    return bench.result(name)


@pytest.fixture(scope="module")
def station(tmp_path_factory):
    """Yield a daemon that has seen a good, a bad and a good part at the camera `gate`, and then a timeout."""
    folder = tmp_path_factory.mktemp("history")
    port = free_port()
    (folder / "c.toml").write_text(CONFIG.replace("PORT", str(port)))
    picture = simulation.teach_picture(plate(30))
    x, y = (picture.shape[1] - 1) / 2 - 30, (picture.shape[0] - 1) / 2
    with Library(folder / "parts.db", create=True) as library:
        library.teach("plate", picture, gauges=[f"bore=diameter hole@{x},{y} 29:31"])
    with LaunchedDaemon(library.path, folder, "--config", folder / "c.toml") as daemon, closing(Bench(daemon)) as bench:
        for serial, bore_px, x in [("A1", 29.7, 150), ("=A2", 33, 400), (3, 30.2, 650)]:
            with bench.streaming("gate", photograph(bore_px, x)):
                daemon.request("trigger", camera="gate", serial=serial, timeout_ms=4000)
        with pytest.raises(LineamentError):
            daemon.request("trigger", camera="gate", serial="A4", timeout_ms=1)
        eventually(lambda: daemon.request("history_records", serial="A4")["records"])
        bench.sources = [["--control", daemon.control], ["--file", folder / "history.db"]]
        bench.text_port = port
        yield bench
        assert not [event for event in bench.log() if "exception" in event]


@pytest.fixture(params=["daemon", "file"])
def history(request, station, run):
    source = station.sources[request.param == "file"]
    return lambda *arguments: run("history", *arguments, "--camera", "gate", *source)


def test_each_trigger_and_each_part_has_one_record(history):
    records = [json.loads(line) for line in history("list", "--json").out.splitlines()]
    assert [(each["serial"], each["verdict"]) for each in records if each["kind"] == "trigger"] == [
        ("A1", "pass"),
        ("=A2", "fail"),
        ("3", "pass"),
        ("A4", "error"),
    ]
    parts = [each for each in records if each["kind"] == "part"]
    assert [each["verdict"] for each in parts] == ["pass", "fail", "pass"]
    assert [each["gauges"][0]["value"] for each in parts] == pytest.approx([29.7, 33, 30.2], abs=0.3)
    assert [each["has_picture"] for each in records] == [each["verdict"] == "fail" for each in records]
    assert len(history("list", "--limit", 2).out.splitlines()) == 3
    assert len(history("list", "--day", "yesterday", "--serial", "none").out.splitlines()) == 1


def test_failures_come_with_reasons_and_small_marked_pictures(history, tmp_path):
    shown = history("failures", "--pictures", tmp_path / "failures")
    assert shown.out.count("gauge: bore of plate at 400,150") == 2 and "gave no result" in shown.out
    part, frame = sorted((cv2.imread(file) for file in (tmp_path / "failures").iterdir()), key=np.size)
    assert frame.shape == (240, 640, 3) and 160 < part.shape[1] < 260
    for picture, centre in [(frame, (320, 120)), (part, np.divide(part.shape[1::-1], 2))]:
        red = np.argwhere(picture[..., 2].astype(int) - picture[..., 1] > 80)[:, ::-1]
        assert (red.min(axis=0) + red.max(axis=0)) / 2 == pytest.approx(centre, abs=15)


def test_yield_gauges_and_export(history, tmp_path):
    assert history("yield", "--kind", "trigger").out.splitlines()[-1].split() == "all trigger 4 2 1 1 66.67%".split()  # noqa: SIM905
    gauge = json.loads(history("gauges", "--kind", "part", "--json").out)
    assert (gauge["low"], gauge["high"], gauge["count"], gauge["failed"]) == (29, 31, 3, 1)
    bars = [
        line.split()[-1][0] for line in history("gauges", "bore", "--kind", "part", "--bins", 2).out.splitlines()[-2:]
    ]
    assert bars == ["#", "x"]
    assert history("export", "--kind", "trigger", "--out", tmp_path / "out.csv").code == 0
    rows = list(csv.DictReader(io.StringIO((tmp_path / "out.csv").read_text("utf-8-sig"))))
    assert [(row["serial"], bool(row["bore (px)"])) for row in rows] == [
        ("A1", True),
        ("'=A2", True),
        ("3", True),
        ("A4", False),
    ]


def test_a_pulse_has_one_record_whether_or_not_a_request_waits_for_it(station):
    image, seq = photograph(33), 1
    send_pulsed(station, "pulsed", image, seq)
    request = threading.Thread(
        target=station.request, args=["trigger"], kwargs={"camera": "pulsed", "serial": "P", "timeout_ms": 4000}
    )
    request.start()
    while request.is_alive():
        send_pulsed(station, "pulsed", image, seq := seq + 1)
        request.join(0.1)

    def records():
        found = station.request("history_records", camera="pulsed", kind="trigger")["records"]
        return {"P"} < {each["serial"] for each in found} and found[0]["seq"] == seq and found

    assert [(each["seq"], each["verdict"]) for each in eventually(records)] == [(n, "fail") for n in range(seq, 0, -1)]


def test_a_frozen_cameras_good_picture_is_no_pass_for_a_controller(station):
    with (
        station.streaming("stuck", photograph(30)),
        socket.create_connection(("127.0.0.1", station.text_port), WAIT_LIMIT_S) as controller,
    ):
        eventually(lambda: station.status("stuck")["state"] == "frozen")
        controller.sendall(b"TRIGGER 1\n")
        controller.recv(100)
    (record,) = eventually(lambda: station.request("history_records", camera="stuck", kind="trigger")["records"])
    assert (record["verdict"], record["reasons"]) == ("error", ["camera stuck repeats the same frame"])


def test_a_daemon_without_a_history_says_how_to_get_one(bench, run):
    assert "set history.file" in run("history", "yield", "--control", bench.daemon.control).refusal


def test_mistakes_are_named(station, run, tmp_path):
    file = station.sources[1]
    assert "there is no history" in run("history", "yield", "--file", tmp_path / "h.db").refusal
    assert "cannot go with" in run("history", "yield", *file, "--day", "today", "--since", "8h").refusal
    assert "would overwrite" in run("history", "export", *file, "--out", file[1]).refusal


def test_days_and_times_are_read_as_people_type_them():
    midnight = datetime.combine(date.today(), datetime.min.time())
    assert Day().convert(" Yesterday", None, None) == ((midnight - timedelta(1)).timestamp(), midnight.timestamp())
    for text, moment in {
        "2026-03-31": datetime(2026, 3, 31),
        "2026-03-31 14:05": datetime(2026, 3, 31, 14, 5),
        "6:30": midnight.replace(hour=6, minute=30),
        "TODAY": midnight,
        "1.5 H": datetime.now() - timedelta(minutes=90),
    }.items():
        assert Moment().convert(text, None, None) == pytest.approx(moment.timestamp(), abs=60)
    for text in ("03/04/2026", "25:00", "", "0001-01-01"):
        with pytest.raises(click.BadParameter):
            Moment().convert(text, None, None)
