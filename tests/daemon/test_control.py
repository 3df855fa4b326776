"""Requests, triggers, reloads and changes to the library, through the real process."""

import signal
import time
import urllib.error
import urllib.request
from concurrent.futures import ThreadPoolExecutor

import msgpack
import pytest
import zmq
from hypothesis import given, settings
from hypothesis import strategies as st
from prometheus_client.parser import text_string_to_metric_families

from lineament import Library
from lineament.errors import LineamentError
from lineament_daemon.client import Camera, trigger
from lineament_daemon.control.operations import MAX_PENDING_REQUESTS
from lineament_tools import simulation
from tests.daemon.bench import BLANK, WAIT_LIMIT_S, assert_truth, eventually, names


@pytest.fixture(scope="module")
def dealer(bench):
    with zmq.Context.instance().socket(zmq.DEALER) as socket:
        socket.rcvtimeo, socket.linger = WAIT_LIMIT_S * 1000, 0
        socket.connect(bench.daemon.control)
        yield socket


@pytest.fixture(scope="module")
def untaught_part():
    return simulation.part(40, size=120)


def test_status(bench, scene, parts):
    for _ in range(3):
        bench.ask("counted", scene.image)
    camera = eventually(lambda: (camera := bench.status("counted"))["answered"] == 3 and camera)
    assert (camera["received"], camera["dropped"], camera["size"], camera["state"]) == (3, 0, [640, 480], "live")
    assert 0 < min(stage["p50"] for stage in camera["stages_ms"].values()) < camera["latency_ms"]["p95"]
    library = bench.request("status")["library"]
    assert (library["path"], library["models"]) == (str(bench.library), len(parts))
    assert bench.request("models")["models"] == sorted(part.name for part in parts)


def test_metrics(bench, scene):
    name, address = 'say "hi" \\', f"http://127.0.0.1:{bench.port}/metrics"
    bench.ask(name, scene.image)
    eventually(lambda: bench.status(name)["latency_ms"])
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    families = text_string_to_metric_families(direct.open(address).read().decode())
    values = {one.name: one.value for family in families for one in family.samples if one.labels == {"camera": name}}
    assert values["lineament_results_total"] == values["lineament_latency_seconds_count"] == 1
    assert values["lineament_detections_total"] == 4
    with pytest.raises(urllib.error.HTTPError, match="403"):
        direct.open(urllib.request.Request(address, headers={"Host": "elsewhere.example"}))


def test_each_camera_has_its_own_models(bench, scene, parts):
    assert names(bench.ask("narrow", scene.image)) == [parts[0].name]
    bench.request("select", camera="narrow", models=[parts[1].name])
    bench.request("reload")
    assert names(bench.ask("narrow", scene.image)) == [parts[1].name]
    assert_truth(bench.ask("wide", scene.image), scene)
    with pytest.raises(LineamentError, match="no model 'absent'"):
        bench.request("select", camera="narrow", models=["absent"])
    with pytest.raises(LineamentError, match="unknown key 'model'"):
        bench.request("select", camera="narrow", model=[parts[2].name])
    assert bench.request("select", camera="narrow", models=[])["models"] == []
    assert names(bench.ask("narrow", scene.image)) == []
    assert bench.request("select", camera="narrow", models=None)["models"] == [parts[0].name]


def test_a_trigger_waits_out_the_latency(bench, scene):
    with bench.streaming("slow", scene.image, time.time_ns):
        asked, asked_ns = time.monotonic(), time.time_ns()
        report = trigger("slow", bench.daemon.control, timeout_s=WAIT_LIMIT_S)
        assert time.monotonic() - asked >= 0.3
    assert report.time_ns > asked_ns
    assert sorted(part.model for part in report.detections) == sorted(placed.part.name for placed in scene.truth)


def test_a_trigger_passes_over_frames_exposed_before_it_and_says_so(bench):
    def late():
        return time.time_ns() - 60 * 10**9

    with bench.streaming("late", BLANK, late), pytest.raises(LineamentError, match=r"stamp was \d+ ms before"):
        trigger("late", bench.daemon.control, timeout_s=0.6)


def test_a_trigger_never_gives_an_earlier_result(bench):
    bench.ask("once", BLANK, time_ns=time.time_ns())
    with pytest.raises(LineamentError, match="no result in 150 ms"):
        trigger("once", bench.daemon.control, timeout_s=0.15)


def test_a_trigger_fails_with_its_frame(bench):
    with bench.streaming("garbled", b"junk"), pytest.raises(LineamentError, match="not a PNG"):
        trigger("garbled", bench.daemon.control, timeout_s=WAIT_LIMIT_S)


def test_waiting_triggers_are_bounded_and_hold_up_no_status(bench, dealer):
    for index in range(MAX_PENDING_REQUESTS + 1):
        dealer.send(msgpack.packb({"op": "trigger", "camera": "awaited", "timeout_ms": 60_000, "id": index}))
    assert "under way" in msgpack.unpackb(dealer.recv())["error"]
    assert bench.request("status")["ok"]
    with bench.streaming("awaited", BLANK):
        replies = [msgpack.unpackb(dealer.recv()) for _ in range(MAX_PENDING_REQUESTS)]
    assert {reply["id"] for reply in replies if reply["result"]["camera"] == "awaited"} == set(
        range(MAX_PENDING_REQUESTS)
    )


def test_teach_from_the_current_frame(bench, untaught_part):
    taught, later = simulation.teach_picture(untaught_part), simulation.separate([untaught_part], (320, 240), seed=2)
    assert names(bench.ask("teacher", later.image)) == []
    bench.ask("teacher", taught)
    assert bench.request("teach", camera="teacher", name=untaught_part.name, timeout_s=WAIT_LIMIT_S)["warning"] is None
    assert_truth(bench.ask("teacher", later.image), later)
    with pytest.raises(LineamentError, match="already exists"):
        bench.request("teach", camera="teacher", name=untaught_part.name)
    bench.request("select", camera="teacher", models=[untaught_part.name])
    bench.request("remove", models=[untaught_part.name])
    assert "none of this camera's models" in bench.ask("teacher", later.image)["error"]
    assert f"camera teacher looks for {untaught_part.name}" in bench.problems()


def test_a_change_to_the_library_is_taken_in_with_no_frame_lost(bench, untaught_part):
    scene = simulation.separate([untaught_part], (320, 240), seed=3)

    def seen():
        seq = bench.send("shift", scene.image)
        result = bench.result("shift")
        assert (result["seq"], result["dropped"]) == (seq, 0)
        return names(result)

    with Library(bench.library) as library, ThreadPoolExecutor() as elsewhere:
        elsewhere.submit(library.teach, untaught_part.name, simulation.teach_picture(untaught_part))
        assert eventually(seen) == [untaught_part.name]
        elsewhere.submit(library.remove, untaught_part.name)
        eventually(lambda: not seen())


def test_a_damaged_library_leaves_the_models_in_memory(bench, scene):
    intact = bench.library.read_bytes()
    bench.library.write_bytes(intact[:50] + bytes(5000))
    eventually(lambda: "models in memory" in bench.problems())
    assert_truth(bench.ask("damaged", scene.image), scene)
    bench.library.write_bytes(intact)
    eventually(lambda: "models in memory" not in bench.problems())


def test_sighup_reloads(bench, reconfigure, scene):
    with bench.config.open("a") as file:
        file.write("limited.search.max_detections = 1\n")
    bench.daemon.process.send_signal(signal.SIGHUP)
    eventually(lambda: len(names(bench.ask("limited", scene.image))) == 1)


@pytest.mark.parametrize(
    ("before", "after", "cause"),
    [
        ("", "kept.quue = 1", "unknown key cameras.kept.quue"),
        ("", 'kept.search.models = ["absent"]', "names 'absent'"),
        ('http.token = "0123456789abcdef"', "", "http needs a restart"),
        ('keys.clients = ["absent.key"]', "", "cannot read the key"),
    ],
)
def test_a_bad_reload_changes_nothing_and_says_why(bench, reconfigure, scene, before, after, cause):
    with pytest.raises(LineamentError, match=cause):
        reconfigure(before, f"{after}\nkept.search.max_detections = 1")
    assert cause in bench.problems()
    assert_truth(bench.ask("kept", scene.image), scene)
    reconfigure()
    assert cause not in bench.problems()


values = st.recursive(
    st.none() | st.booleans() | st.integers(-5, 5) | st.floats() | st.text(max_size=3) | st.binary(max_size=3),
    lambda inner: st.lists(inner, max_size=4) | st.dictionaries(st.text(max_size=1), inner, max_size=1),
    max_leaves=4,
)
keys = st.sampled_from(["id", "camera", "models", "roi", "origin", "angle", "scale", "polarity", "flip"])
ops = st.sampled_from(["models", "select", "trigger", "teach", "remove"]) | values
requests = st.builds(
    lambda op, fields: {"op": op, "camera": "joined", **({"timeout_ms": 0} if op == "trigger" else {}), **fields},
    ops,
    st.dictionaries(keys, values, max_size=2),
)


@settings(max_examples=200, derandomize=True, deadline=None, database=None)
@given(st.binary(max_size=20) | (requests | values).map(msgpack.packb))
def test_any_request_gets_one_reply(dealer, data):
    dealer.send(data)
    reply = msgpack.unpackb(dealer.recv())
    assert reply["ok"] or not reply["error"].startswith("internal")


def test_an_oversized_request_is_refused(dealer):
    dealer.send_multipart([b"", bytes(5 << 20)])
    assert "at most 4 MB" in msgpack.unpackb(dealer.recv_multipart()[1])["error"]


def test_a_second_camera_cannot_take_an_endpoint(bench):
    with pytest.raises(LineamentError, match="in use"):
        Camera("second", bench.daemon.frames)
