"""The gateways' configuration, and what they make of a result."""

import asyncio
import socket
import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from lineament.errors import LineamentError
from lineament.records import Detection, Inspection, Pick, Result, Unknown
from lineament_daemon.config.file import load_config
from lineament_daemon.config.gateways import TextConfig
from lineament_daemon.gateways.listener import listening
from lineament_daemon.gateways.numbers import model_name, model_number
from lineament_daemon.gateways.offers import MAX_PARTS, Offer, Outcome, Status, VerdictCode, outcome_of
from lineament_daemon.gateways.text import MAX_ID, reply_line


@pytest.fixture
def load(tmp_path):
    def load(text):
        (tmp_path / "c.toml").write_text(f'library = "a.db"\ncameras.a.calibration = "a.json"\n{text}')
        return load_config(tmp_path / "c.toml", {})

    return load


def test_gateways_are_off_and_then_stay_on_this_machine(load):
    off, on = load("").gateways, load("[gateways.text]\n[gateways.modbus]\n[gateways.mqtt]").gateways
    assert off.text is off.modbus is off.mqtt is None
    assert (on.text.listen, on.modbus.listen, on.mqtt.broker) == ("127.0.0.1:5560", "127.0.0.1:5020", "127.0.0.1:1883")
    assert all(network.is_loopback for network in on.text.networks())


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('text.listen = "0.0.0.0:5560"', "list the controllers' addresses"),
        ('modbus.listen = "*:502"', "list the controllers' addresses"),
        ('text.allow = ["robot"]', "'robot' does not appear to be"),
        ('text.allow = ["10.0.0.7/8"]', "has host bits set"),
        ('text.cameras = ["b"]', "none of its cameras has a calibration"),
        ("text.alow = []", "unknown key gateways.text.alow"),
        ("modbus.timeout_ms = 0", "timeout_ms"),
        ("numbers = { a = 1, b = 1 }", "1 to both 'a' and 'b'"),
        ("numbers.a = 0", "from 1 to 65535"),
        ('mqtt.prefix = "a/#"', "prefix"),
        ('mqtt.prefix = "a/"', "prefix"),
        ('mqtt.ca = "ca.pem"', "tls = true"),
        ('mqtt.broker = "broker"', "HOST:PORT"),
    ],
)
def test_a_mistake_is_named(load, text, cause):
    with pytest.raises(LineamentError, match=cause):
        load(f"[gateways]\n{text}")


def test_a_number_must_belong_to_a_model(load):
    with pytest.raises(LineamentError, match="numbers names 'levr'"):
        load("gateways.numbers.levr = 1").check_models(["lever"])


@pytest.mark.parametrize(("extra", "module"), [("modbus", "pymodbus"), ("mqtt", "paho")])
def test_a_missing_extra_is_named(load, monkeypatch, extra, module):
    monkeypatch.setitem(sys.modules, module, None)
    load("[gateways.text]")
    with pytest.raises(LineamentError, match=rf"needs {module}.*\[{extra}\]"):
        load(f"[gateways.{extra}]")


def test_an_extra_is_imported_only_by_its_gateway():
    code = "import sys, lineament_daemon.gateways.startup, lineament_daemon.gateways.text; print(*sys.modules)"
    assert not {"pymodbus", "paho"}.intersection(
        subprocess.check_output([sys.executable, "-c", code], text=True).split()
    )


def test_a_port_that_is_taken_is_named():
    with socket.create_server(("127.0.0.1", 0)) as taken, pytest.raises(LineamentError, match="already in use"):
        asyncio.run(listening(TextConfig(f"127.0.0.1:{taken.getsockname()[1]}"), None).__aenter__())


def test_no_two_models_share_a_number():
    numbers, models = {"lever": 7, "9": 2}, ["lever", "7", "07", "8", "9", "70000", "bracket"]
    assert [model_number(model, numbers) for model in models] == [7, 0, 0, 8, 2, 0, 0]
    assert [model_name(word, numbers) for word in ("7", "07", "8", "2", "lever")] == ["lever", "07", "8", "9", "lever"]


def part(visible=1.0, **fields):
    return Detection("a", 1.0, 2.0, 3.0, 1.0, False, 0.9, 1, visible, **fields)


def outcome(result, all_parts=False):
    return outcome_of(result, unit="px", numbers={}, all_parts=all_parts)


@pytest.mark.parametrize(
    ("fields", "flags"),
    [
        ({"ambiguous": True}, 4),
        ({"on_top": False}, 8),
        ({"visible": 0.6}, 8),
        ({"inspection": Inspection(False, 3.0, 0.0)}, 16),
        ({"picks": (Pick("a", 0, 0, 0, False),)}, 32),
        ({"ambiguous": True, "on_top": False}, 12),
    ],
)
def test_an_unpickable_part_is_withheld_or_says_why(fields, flags):
    result = Result((part(**fields),))
    assert outcome(result) == Outcome(Status.NONE_TO_PICK, withheld=1, result=result)
    assert [offer.flags for offer in outcome(Result((part(**fields), part())), all_parts=True).offers] == [1, flags]


def test_the_first_pick_point_with_room_is_given():
    (offer,) = outcome(Result((part(picks=(Pick("a", 4, 5, 6, False), Pick("b", 7, 8, 9, True))),))).offers
    assert (offer.pick, offer.x, offer.y, offer.angle) == (2, 7, 8, 9)


def test_empty_means_that_nothing_is_there():
    results = Result(), Result(complete=False), Result(unknown=(Unknown((0, 0, 9, 9)),))
    assert [outcome(result).status for result in results] == [Status.EMPTY, Status.NONE_TO_PICK, Status.NONE_TO_PICK]


@settings(derandomize=True)
@given(st.floats(-2e6, 2e6), st.floats(-180, 180))
def test_a_reply_is_plain_decimals_that_fit_an_abb_string(place, angle):
    offers = (Offer(65535, place, place, angle, 16, 63),) * MAX_PARTS
    line = reply_line(MAX_ID, Outcome(Status.PART, offers, VerdictCode.FAIL))
    assert len(line) + len("\r\n") <= 80
    assert set(line[1:-1]) <= set("0123456789-.,")
    assert float(line.split(",")[4]) == pytest.approx(place, abs=0.00051)


def test_the_urscript_sample_starts_with_its_function_and_calls_it():
    lines = (Path(__file__).parents[3] / "docs/controllers/pick.script").read_text().splitlines()
    assert [line for line in lines if not line.startswith(" ")] == ["def pick_parts():", "end", "pick_parts()"]
