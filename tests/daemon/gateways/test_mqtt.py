"""The MQTT gateway, against Mosquitto."""

import asyncio
import signal
from contextlib import closing

import pytest

from lineament_daemon.config.gateways import MqttConfig
from lineament_daemon.gateways.broker import Broker
from lineament_tools.bench.gateway_peers import Mosquitto, Subscriber
from lineament_tools.bench.gateway_scene import picture
from tests.daemon.bench import BLANK, eventually, names
from tests.daemon.gateways.peers import needs_mosquitto

pytestmark = needs_mosquitto


def join(cell):
    subscriber = Subscriber(cell.broker.port, "plant/cell")
    subscriber.wait("status", online=True)
    return closing(subscriber)


@pytest.fixture
def client(cell):
    with join(cell) as client:
        yield client


def test_results_hold_only_pickable_parts_and_are_not_retained(cell, client):
    whole = cell.ask("table", picture())
    result = client.wait("result/table", seq=whole["seq"])
    good = [part | {"pickable": True} for part in whole["detections"] if part.get("inspection", {}).get("pass", True)]
    assert sorted(result["detections"], key=str) == sorted(good, key=str)
    assert (len(good), result["withheld"]) == (3, 1)
    assert all(0 < part["confidence"] <= 1 for part in result["detections"])
    with join(cell) as later:
        assert later.ask("models")["models"] == ["70", "top plate"]
        assert "plant/cell/result/table" not in later.topics_read


def test_a_cameras_name_stays_one_level_of_its_topic(cell, client):
    cell.ask("a/+#%é", BLANK)
    assert client.wait("result/a%2F%2B%23%25%C3%A9")["camera"] == "a/+#%é"


def test_select_trigger_and_verdict(cell, client):
    assert client.ask("select", camera="table", models=["top plate"], expect=["top plate=3"])["ok"]
    with cell.streaming("table", picture()):
        safe, everything = (
            client.ask("trigger", camera="table", timeout_ms=20_000, all_parts=each) for each in (None, True)
        )
    assert names(safe["result"]) == ["top plate"] * 2
    assert all(0 < part["confidence"] <= 1 for part in safe["result"]["detections"])
    assert not safe["result"]["verdict"]["pass"]
    assert [part["pickable"] for part in everything["result"]["detections"]] == [True, True, False]
    late = client.ask("trigger", camera="table", timeout_ms=50)
    assert late["timed_out"]
    assert "result" not in late


def test_a_frozen_camera_gives_errors_and_shows_in_the_status(cell, client):
    with cell.streaming("stuck", BLANK):
        assert "repeats" in client.wait("result/stuck", status="error")["error"]
        assert client.ask("trigger", camera="stuck", timeout_ms=20_000)["frozen"]
    with join(cell) as later:
        assert later.ask("status")["problems"] == ["camera stuck repeats the same frame"]
    with closing(Subscriber(cell.broker.port, "plant/cell")) as later:
        assert later.wait("status", healthy=False)["cameras"]["stuck"] == {"state": "frozen"}


def test_other_requests_are_refused(client):
    for op in ("teach", "remove", "reload", ["trigger"]):
        allowed = client.ask(op, models=["70"])["error"].removeprefix("op must be one of ")
        assert allowed == "status, models, select, trigger, recipe, take, counters, recipes"
    for payload, cause in (
        (b"\xff", "one json map"),
        (b"[" * 100_000, "one json map"),
        (b" " * 2_000_000, "at most 1 MB"),
        (b'{"op": "trigger"}', "needs an id"),
        (b'{"op": "trigger", "id": "\\ud800", "all_parts": 1}', "true or false"),
    ):
        client.send(payload)
        assert cause in client.wait("reply")["error"]


def test_the_broker_may_restart_and_what_it_missed_is_counted_not_sent(cell):
    with join(cell) as client:
        client.wait("result/gap", seq=cell.ask("gap", BLANK)["seq"])
    cell.broker.close()
    eventually(lambda: "MQTT broker" in cell.problems())
    for _ in range(3):
        assert cell.ask("gap", BLANK)["status"] == "ok"
    cell.broker.start()
    with join(cell) as client:
        seq = cell.ask("gap", BLANK)["seq"]
        result = client.wait("result/gap")
        assert (result["seq"], result["dropped"]) == (seq, 3)
        assert client.ask("status")["healthy"]


def test_a_broker_that_hangs_holds_up_no_frame(cell, client):
    cell.broker.process.send_signal(signal.SIGSTOP)
    try:
        assert all(cell.ask("hung", BLANK)["status"] == "ok" for _ in range(300))
    finally:
        cell.broker.process.send_signal(signal.SIGCONT)
    assert client.wait("result/hung", seq=cell.ask("hung", BLANK)["seq"])


def after_connecting(mosquitto, then):
    """Start the broker, attempt one connection, and return `then` of that connection."""

    async def attempt():
        changed = asyncio.Event()
        broker = Broker(MqttConfig(f"127.0.0.1:{mosquitto.port}"), ("will", b""), None, changed.set, print)
        broker.open()
        try:
            await changed.wait()
            return then(broker)
        finally:
            await broker.close()

    with closing(mosquitto.start()):
        return asyncio.run(attempt())


def test_a_refusal_by_the_broker_is_named(tmp_path):
    assert "Not authorized" in after_connecting(
        Mosquitto(tmp_path, "allow_anonymous false"), lambda broker: broker.problem
    )


def test_what_waits_for_a_hung_broker_is_bounded(tmp_path):
    mosquitto = Mosquitto(tmp_path)

    def flood(broker):
        mosquitto.process.send_signal(signal.SIGSTOP)
        return sum(broker.publish("a", bytes(50_000)) for _ in range(3000))

    assert 256 <= after_connecting(mosquitto, flood) < 1000  # the sockets' buffers take some
