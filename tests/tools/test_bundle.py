"""A station goes into a bundle and comes out again, without its secrets."""

import json
import shutil
import tomllib
import zipfile

import pytest

from lineament import Library, ModelName
from lineament_tools.bundle.archive import MANIFEST_NAME

TOKEN = "a-token-of-twenty-letters"


@pytest.fixture
def station(run, own_library, parts, tmp_path):
    """Return the configuration of a station with two calibrations of one name, keys, a token and a password."""
    for side, scale in (("left", 2), ("right", 3)):
        (tmp_path / side).mkdir()
        points = [(0, 0), (600, 0), (600, 400), (0, 400), (300, 100)]
        rows = "".join(f"{x},{y},{x / scale},{y / scale}\n" for x, y in points)
        (tmp_path / "points.csv").write_text("x_px,y_px,x_mm,y_mm\n" + rows)
        assert (
            run(
                "calibrate", "points", tmp_path / "points.csv", "--size", "640x480", "--out", tmp_path / side / "c.json"
            ).code
            == 0
        )
    (tmp_path / "keys").mkdir()
    assert run("keys", tmp_path / "keys/station", tmp_path / "keys/robot").code == 0
    Library(own_library).documents.put("note", "left", [ModelName(parts[0].name)])
    (tmp_path / "cell.toml").write_text(f"""
        library = "{own_library}"
        # token = "the-token-of-last-year"
        http = {{ listen = "127.0.0.1:8080", token = "{TOKEN}" }}
        keys = {{ secret = "keys/station.key_secret", clients = ["keys/robot.key", "keys/robot.key_secret"] }}
        gateways.mqtt = {{ username = "cell", password = "the-password" }}
        recorder.folder = "recordings"
        history.file = "{tmp_path}/history.db"
        defaults.calibration = "left/c.json"
        cameras."a.b" = {{ calibration = "right/c.json", job.expect = {{ {parts[0].name} = 1 }} }}
        cameras.inherits.queue = 2
    """)
    assert run("bundle", "--config", tmp_path / "cell.toml", "--out", tmp_path / "cell.zip").code == 0
    return tmp_path / "cell.toml"


def test_a_bundle_holds_no_secret(station, tmp_path):
    with zipfile.ZipFile(tmp_path / "cell.zip") as archive:
        assert set(archive.namelist()) == {MANIFEST_NAME, "parts.db", "c.json", "c-2.json", "robot.key", "cell.toml"}
        everything = b"".join(map(archive.read, archive.namelist()))
    assert [text for text in (TOKEN, "last-year", "the-password", "secret-key") if text.encode() in everything] == []


def test_a_restored_station_finds_the_same_and_starts_only_with_its_secrets(run, station, own_library, parts, tmp_path):
    new = tmp_path / "new"
    done = run("restore", tmp_path / "cell.zip", new)
    assert all(key in done.err for key in ("http.token", "keys.secret", "keys.clients.1", "gateways.mqtt.password"))
    assert f"writes to {tmp_path}/history.db" in done.err
    assert "token needs" in run("config", "check", new / "cell.toml").refusal
    tables = tomllib.loads((new / "cell.toml").read_text())
    for side, table in (("left", tables["defaults"]), ("right", tables["cameras"]["a.b"])):
        assert (new / table["calibration"]).read_bytes() == (tmp_path / side / "c.json").read_bytes()
    restored = Library(new / tables["library"])
    assert restored.fingerprint() == Library(own_library).fingerprint()
    assert restored.documents.get("note", "left") == [parts[0].name]


def test_restoring_over_a_station_needs_replace_and_keeps_its_secrets(run, station, own_library, parts, tmp_path):
    station.chmod(0o640)
    own_library.write_bytes(b"damaged")
    assert "--replace" in run("restore", tmp_path / "cell.zip", tmp_path).refusal
    assert "secrets" not in run("restore", tmp_path / "cell.zip", tmp_path, "--replace").err
    assert run("config", "check", station).code == 0
    assert (TOKEN in station.read_text(), station.stat().st_mode & 0o777) == (True, 0o640)


def test_only_the_library_is_restored_and_a_running_program_follows(run, shared_library, own_library, tmp_path):
    assert run("bundle", "--library", shared_library, "--out", tmp_path / "parts.zip").code == 0
    library = Library(own_library)
    library.remove(library.names()[0])
    assert len(library.recogniser().names) == 5
    assert run("restore", tmp_path / "parts.zip", "--library", own_library, "--replace").out == f"{own_library}\n"
    assert len(library.recogniser().names) == 6
    assert "own files" in run("bundle", "--library", own_library, "--out", own_library, "--replace").refusal


def test_a_bundle_that_was_packed_again_inside_a_folder_is_restored(run, shared_library, tmp_path):
    run("bundle", "--library", shared_library, "--out", tmp_path / "b.zip")
    shutil.unpack_archive(tmp_path / "b.zip", tmp_path / "b")
    assert "is a folder" in run("restore", tmp_path / "b", tmp_path / "cell").refusal
    assert run("restore", shutil.make_archive(tmp_path / "again", "zip", tmp_path, "b"), tmp_path / "cell").code == 0
    assert (tmp_path / "cell" / shared_library.name).read_bytes() == shared_library.read_bytes()


def test_a_damaged_bundle_replaces_nothing(run, station, own_library, tmp_path):
    data = bytearray((tmp_path / "cell.zip").read_bytes())
    before = station.read_bytes(), own_library.read_bytes(), sorted(tmp_path.iterdir())
    data[len(data) // 2] ^= 1
    for damaged in (data, data[:5000], b""):
        (tmp_path / "cell.zip").write_bytes(damaged)
        assert "damaged" in run("restore", tmp_path / "cell.zip", tmp_path, "--replace").refusal
    assert (station.read_bytes(), own_library.read_bytes(), sorted(tmp_path.iterdir())) == before


@pytest.mark.parametrize(
    ("change", "cause"), [({"library": "../outside.db"}, "not a plain one"), ({"format": 2}, "format 2")]
)
def test_a_bundle_with_another_layout_is_refused(run, tmp_path, change, cause):
    manifest = {"format": 1, "library": "a.db", "config": None, "calibrations": [], "other_files": [], "secrets": []}
    with zipfile.ZipFile(tmp_path / "a.zip", "w") as archive:
        archive.writestr(MANIFEST_NAME, json.dumps(manifest | change))
    assert cause in run("restore", tmp_path / "a.zip", tmp_path / "new").refusal
    assert [path.name for path in tmp_path.iterdir()] == ["a.zip"]
