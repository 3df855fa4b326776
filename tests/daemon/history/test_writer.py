"""Keeping the history's file: its format, its limits, and what a failing disk or a kill does to it."""

import json
import sqlite3
import subprocess
import sys
import time
from contextlib import closing, contextmanager

import pytest

from lineament import LineamentError
from lineament_daemon.config.history import HistoryConfig
from lineament_daemon.history import writer as writer_module
from lineament_daemon.history.file import open_for_reading
from lineament_daemon.history.records import GaugeDefinition, Reading, Record
from lineament_daemon.history.store import HistoryStore
from lineament_daemon.history.writer import HistoryWriter
from tests.daemon.bench import WAIT_LIMIT_S, eventually

READING = Reading(0, GaugeDefinition("plate", "bore", "mm", 7.9, 8.1), 8.0, True)


def record(seq, age_days=0.0, **fields):
    return Record(round((time.time() - age_days * 86_400) * 1000), "trigger", "a", seq, readings=(READING,), **fields)


def column(path, query="SELECT seq FROM records ORDER BY id"):
    with open_for_reading(path) as connection:
        return [value for (value,) in connection.execute(query)]


def append_and_prune(config, records):
    with closing(HistoryStore(config)) as store:
        store.append(records)
        while store.prune_step():
            pass


@pytest.fixture
def path(tmp_path):
    return tmp_path / "new folder" / "history.db"


@contextmanager
def running(path, faults):
    writer = HistoryWriter(HistoryConfig(path), faults)
    writer.start()
    try:
        yield writer
    finally:
        writer.stop(WAIT_LIMIT_S)


def test_old_records_go_with_their_readings_and_pictures(path):
    append_and_prune(HistoryConfig(path, days=2), [record(seq, 3 if seq % 2 else 1, jpeg=b"x") for seq in range(1500)])
    assert column(path) == list(range(0, 1500, 2))
    assert column(path, "SELECT count(*) FROM readings") == column(path, "SELECT count(*) FROM pictures") == [750]


def test_pictures_make_room_before_records_do_and_a_lower_limit_shrinks_the_file(path):
    append_and_prune(HistoryConfig(path, size_mb=4), [record(seq, jpeg=bytes(30_000)) for seq in range(300)])
    assert column(path) == list(range(300))
    assert len(kept := column(path, "SELECT record FROM pictures ORDER BY record")) > 100 and kept[-1] == 300
    assert 3 << 20 < path.stat().st_size <= 4 << 20
    append_and_prune(HistoryConfig(path, size_mb=1), [record(seq) for seq in range(300, 30_000)])
    assert (kept := column(path)) == list(range(kept[0], 30_000)) and len(kept) > 10_000
    assert path.stat().st_size <= 1 << 20


def test_a_request_takes_over_the_record_of_its_hardware_triggered_frame(path):
    claims = [record(2, serial=serial, replaces_unrequested=True) for serial in "AB"]
    append_and_prune(HistoryConfig(path), [record(1), record(2), *claims, record(2**64 - 1)])
    assert column(path, "SELECT format('%s %s', seq, serial) FROM records") == ["1 ", "2 A", "2 B", " "]


def test_another_kind_of_file_and_a_later_format_are_refused_and_left_alone(path, own_library, tmp_path):
    (tmp_path / "text").write_text("not a database, " * 100)
    HistoryStore(HistoryConfig(path)).close()
    with closing(sqlite3.connect(path)) as connection:
        connection.execute("PRAGMA user_version = 2")
    for file, cause in [(own_library, "not a Lineament history"), (tmp_path / "text", "not a"), (path, "format 2")]:
        before = file.read_bytes()
        with pytest.raises(LineamentError, match=cause):
            HistoryWriter(HistoryConfig(file), {})
        with pytest.raises(LineamentError, match=cause):
            column(file)
        assert file.read_bytes() == before


def test_while_the_file_is_locked_records_wait_up_to_a_limit(path, monkeypatch):
    monkeypatch.setattr(writer_module, "MAX_UNWRITTEN_ROWS", 20)
    faults = {}
    with running(path, faults) as writer, closing(sqlite3.connect(path)) as other:
        other.execute("BEGIN IMMEDIATE")
        for seq in range(15):
            writer.add(record(seq))
        assert "locked); records are being lost" in eventually(lambda: faults.get("history"))
        other.rollback()
        eventually(lambda: not faults)
    assert (column(path), writer.lost) == (list(range(10)), 5)


def test_a_history_that_is_moved_away_stays_whole_and_a_new_one_is_started(path):
    with running(path, {}) as writer:
        writer.add(record(1))
        eventually(lambda: column(path))
        archive = path.rename(path.with_name("archive.db"))
        writer.add(record(2))
    assert (column(archive), column(path)) == ([1], [2])
    assert not list(path.parent.glob("history.db-*"))


def test_a_serial_number_that_is_not_unicode_blocks_no_record(path):
    append_and_prune(HistoryConfig(path), [record(1, serial="a\ud800", reasons=("\udc00",)), record(2, serial="\0é")])
    assert column(path, "SELECT serial FROM records ORDER BY id") == ["a?", "\0é"]


PRELUDE = """
import json, pathlib, sys, time
from lineament_daemon.config.history import HistoryConfig
from lineament_daemon.history.file import open_for_reading
from lineament_daemon.history.records import GaugeDefinition, Reading, Record
from lineament_daemon.history.store import HistoryStore
from lineament_daemon.history.writer import HistoryWriter
path = pathlib.Path(sys.argv[1])
def record(seq):
    reading = Reading(0, GaugeDefinition("plate", "bore", "mm", 7.9, 8.1), 8.0, True)
    return Record(time.time_ns() // 10**6, "part", "a", seq, readings=(reading,), jpeg=bytes(5000))
"""


def test_a_kill_amid_writing_loses_no_committed_record(path):
    code = """
store = HistoryStore(HistoryConfig(path))
for first in range(0, 10**6, 20):
    store.append(map(record, range(first, first + 20)))
    print(first + 20, flush=True)
"""
    committed = 0
    for batches in (1, 8):
        with subprocess.Popen([sys.executable, "-c", PRELUDE + code, path], stdout=subprocess.PIPE) as process:
            committed += [int(process.stdout.readline()) for _ in range(batches)][-1]
            process.kill()
        assert column(path, "PRAGMA integrity_check") == ["ok"]
        counts = {column(path, f"SELECT count(*) FROM {table}")[0] for table in ("records", "readings", "pictures")}
        assert len(counts) == 1 and counts.pop() >= committed


def test_on_a_full_disk_the_writer_starts_waits_and_then_writes_everything(tmp_path):
    code = """
def fill():
    try:
        (path.parent / "filler").write_bytes(bytes(8 << 20))
    except OSError:
        pass
def wait_until(condition):
    while not condition():
        time.sleep(0.02)
def count():
    with open_for_reading(path) as connection:
        return connection.execute("SELECT count(*) FROM records").fetchone()[0]
faults, seen = {}, []
fill()
writer = HistoryWriter(HistoryConfig(path), faults)
writer.start()
for first in (0, 100):
    for seq in range(first, first + 100):
        writer.add(record(seq))
    wait_until(lambda: faults)
    seen.append([faults["history"], count() if first else None])
    (path.parent / "filler").unlink()
    wait_until(lambda: not faults)
    fill()
writer.stop(10)
(path.parent / "filler").unlink()
print(json.dumps([seen, count()]))
"""
    namespace = ["unshare", "--user", "--map-root-user", "--mount", "sh", "-c"]
    mount = 'mount -t tmpfs -o size=6m none "$0"'
    if subprocess.run([*namespace, mount, tmp_path]).returncode:
        pytest.skip("a small file system cannot be mounted here")
    command = [*namespace, f'{mount} && exec "$@"', tmp_path, sys.executable, "-c", PRELUDE + code, tmp_path / "h.db"]
    (at_start, later), total = json.loads(subprocess.check_output(command, timeout=3 * WAIT_LIMIT_S))
    assert all("records wait in memory" in fault for fault, _ in (at_start, later))
    assert "disk is full" in later[0]
    assert (later[1], total) == (100, 200)
