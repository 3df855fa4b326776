import re
from pathlib import Path

import pytest

from lineament.errors import LineamentError
from lineament.options import SearchOptions
from lineament_daemon.config.addresses import is_local
from lineament_daemon.config.file import load_config

SAMPLE = Path(__file__).parents[2] / "systemd" / "station.toml"


@pytest.fixture
def load(tmp_path):
    def load(text, **flags):
        (tmp_path / "c.toml").write_text(f'library = "parts.db"\n{text}')
        return load_config(tmp_path / "c.toml", flags)

    return load


def test_defaults_stay_on_this_machine():
    config = load_config(None, {"library": Path("parts.db")})
    assert all(map(is_local, [*config.frames.connect, config.results.bind, config.control.bind]))
    assert config.http.listen is config.frames.imagezmq is None


def test_a_camera_inherits_defaults_and_flags_win_over_them(load, tmp_path):
    config = load(
        "defaults = { queue = 4, search.min_score = 0.5 }\ncameras.a.search.region = [1, 2, 3, 4]",
        defaults={"search": {"min_score": 0.7, "models": frozenset({"x"})}},
    )
    assert config.library == tmp_path / "parts.db"
    assert config.camera("a").queue == config.camera("other").queue == 4
    assert config.camera("a").search == SearchOptions(region=(1, 2, 3, 4), min_score=0.7, models=frozenset({"x"}))


def test_a_camera_may_have_its_own_minimum_confidence(load):
    config = load("cameras.a.search.min_confidence = 0.95", defaults={"search": {"min_confidence": 0.6}})
    assert [config.camera(name).search.min_confidence for name in ("a", "other")] == [0.95, 0.6]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("libary = 1", "unknown key libary"),
        ("cameras.a.search.modles = []", "unknown key cameras.a.search.modles"),
        ("cameras.a.queue = true", "cameras.a.queue: input should be a valid integer"),
        ("cameras.a.queue = -1", "queue must lie between"),
        ("cameras.a.latency_ms = nan", "latency_ms"),
        ("cameras.a.clock_offset_s = 1e6", "clock_offset_s must lie between"),
        ("defaults.search.min_confidence = 1", "minimum confidence"),
        ("cameras = 3", "cameras: input should be"),
        ('cameras."" = {}', "cannot name a camera"),
        ('defaults.search.method = "best"', "defaults.search.method"),
        ('results.bind = "localhost:5556"', "is not an endpoint"),
        ('control.bind = "tcp://*:5557"', "needs CURVE"),
        ('control.bind = "tcp://[::]:5557"', "needs CURVE"),
        ('control.bind = "tcp://eth0:5557"', "needs CURVE"),
        ('control.curve = true\nkeys.secret = "s"', "keys.clients"),
        ("results.curve = true", "keys.secret"),
        ('http.listen = "0.0.0.0:80"', "http.token"),
        ("[frames", "line 2|end of document"),
        ("a = " + "[" * 5000, "not TOML"),
    ],
)
def test_a_mistake_is_named(load, text, cause):
    with pytest.raises(LineamentError, match=f"c.toml: .*({cause})"):
        load(text)


def test_flags_alone_are_checked_too():
    with pytest.raises(LineamentError, match="needs CURVE"):
        load_config(None, {"library": Path(), "control": {"bind": "tcp://*:1"}})


def test_the_sample_is_good_with_every_line_switched_on_and_as_windows_saves_it(tmp_path):
    text = re.sub(r"(?m)^# (\[|[\w.]+ = )", r"\1", SAMPLE.read_text())
    (tmp_path / "c.toml").write_text(text, encoding="utf-8-sig", newline="\r\n")
    assert load_config(tmp_path / "c.toml", {}).camera("gate").queue == 32
    assert load_config(SAMPLE, {}).cameras == {}


def test_config_check(run, own_library, parts):
    file = own_library.with_name("c.toml")
    file.write_text(f'library = "parts.db"\ncameras.a.search.models = ["{parts[0].name}"]')
    assert "is good" in run("config", "check", file).out
    file.write_text('library = "parts.db"\ncameras.a.search.models = ["absent"]')
    assert "cameras.a.search.models names 'absent'" in run("config", "check", file).refusal
    file.write_text('library = "parts.db"\nkeys.secret = "c.toml"')
    assert "not a key file" in run("config", "check", file).refusal
    assert "No such file" in run("config", "check", file.with_name("none.toml")).refusal
