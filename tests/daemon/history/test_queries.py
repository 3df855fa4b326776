"""The history's queries, against plain Python over the same records."""

import csv
import io
import random
import statistics
import time
from collections import Counter
from contextlib import closing
from datetime import datetime

import pytest

from lineament import LineamentError
from lineament_daemon.config.history import HistoryConfig
from lineament_daemon.control.requests import Request
from lineament_daemon.history import export
from lineament_daemon.history.file import open_for_reading
from lineament_daemon.history.queries import QUERIES, run_query
from lineament_daemon.history.records import GaugeDefinition, Reading, Record
from lineament_daemon.history.store import HistoryStore

START_S, HOURS = 1_700_000_000, 6
PERIOD = {"since": START_S, "until": START_S + HOURS * 3600}
BORE = GaugeDefinition("plate", "bore", "mm", 7.9, 8.1)
CAMERAS = ["left", "'; DROP TABLE records; --", "=cmd|' /c calc'!A1", 'käm"era,\n']


def store(path, records):
    with closing(HistoryStore(HistoryConfig(path))) as history:
        history.append(records)
    return lambda op, **fields: run_query(path, f"history_{op}", Request(fields))


def pages(ask, op, **fields):
    yield (reply := ask(op, **fields))
    while reply["cursor"]:
        yield (reply := ask(op, **fields, cursor=reply["cursor"]))


@pytest.fixture(scope="module")
def records():
    """Many records share their time, and they are not in the order of time, as after a step of the clock."""
    chance = random.Random(1)
    return [
        Record(
            1000 * (START_S + 600 * chance.randrange(-3, HOURS * 6 + 3)),
            chance.choice(["trigger", "part"]),
            chance.choice(CAMERAS),
            number,
            chance.choice([None, "a", "b"]),
            chance.choice([None, f"S{number % 7}"]),
            "plate",
            chance.choice(["pass", "pass", "fail", "error", None]),
            tuple(chance.sample(["gauge: bore", "missing: nut, 0 of 1"], chance.randrange(3))),
            tuple(Reading(part, BORE, chance.gauss(8, 0.02), True) for part in range(chance.randrange(3))),
        )
        for number in range(600)
    ]


@pytest.fixture(scope="module")
def ask(records, tmp_path_factory):
    return store(tmp_path_factory.mktemp("history") / "a b?#.db", records)


FILTERS = [
    {},
    {"failed": True},
    {"kind": "part", "recipe": "a"},
    {"serial": "S3"},
    {"model": "other"},
    *({"camera": name} for name in CAMERAS[1:]),
]


def selected(records, filters):
    return sorted(
        (
            record
            for record in records
            if PERIOD["since"] <= record.time_ms / 1000 < PERIOD["until"]
            and all(getattr(record, key) == value for key, value in filters.items() if key != "failed")
            and (record.verdict in ("fail", "error") or not filters.get("failed"))
        ),
        key=lambda record: record.time_ms,
    )


@pytest.mark.parametrize("filters", FILTERS)
def test_pages_list_each_selected_record_once_newest_first(ask, records, filters):
    listed = [record for page in pages(ask, "records", **PERIOD, **filters, limit=17) for record in page["records"]]
    assert [(each["seq"], tuple(each["reasons"]), [one["value"] for one in each["gauges"]]) for each in listed] == [
        (each.seq, each.reasons, [one.value for one in each.readings]) for each in selected(records, filters)[::-1]
    ]


@pytest.mark.parametrize("zone", ["UTC", "IST-5:30"])
def test_the_yield_is_counted_by_local_hours(ask, records, zone, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setenv("TZ", zone)
        time.tzset()
        reply = ask("yield", **PERIOD)
        counts = Counter(
            (
                datetime.fromtimestamp(each.time_ms / 1000).replace(minute=0, second=0).timestamp(),
                each.kind,
                each.verdict,
            )
            for each in selected(records, {})
        )
    time.tzset()
    assert sum(hour["total"] for hour in reply["hours"]) == counts.total() == sum(t["total"] for t in reply["totals"])
    for hour in reply["hours"]:
        passed, failed, errors = (counts[hour["time"], hour["kind"], each] for each in ("pass", "fail", "error"))
        assert (hour["passed"], hour["failed"], hour["errors"]) == (passed, failed, errors)
        assert hour["yield"] == (passed / (passed + failed) if passed + failed else None)


def test_each_kind_has_its_own_series_of_readings(ask, records):
    gauges = ask("gauges", **PERIOD, gauge="bore", bins=7)["gauges"]
    assert [gauge["kind"] for gauge in gauges] == ["trigger", "part"]
    for gauge in gauges:
        values = [one.value for each in selected(records, {"kind": gauge["kind"]}) for one in each.readings]
        assert gauge["count"] == sum(gauge["histogram"]["counts"]) == len(values)
        assert (gauge["mean"], gauge["sd"]) == pytest.approx((statistics.mean(values), statistics.stdev(values)))
        assert gauge["histogram"]["edges"][::7] == pytest.approx([7.9, 8.1])
    assert ask("gauges", **PERIOD, gauge="other") == {"gauges": []}


def test_cpk_and_ppk_of_known_values_and_a_new_series_for_new_limits(tmp_path):
    wider = BORE._replace(high=8.3)
    readings = [(BORE, 8.0), (BORE, 8.02), (BORE, None), (BORE, 8.04), (BORE, 8.06), (wider, 8.4), (wider, 8.4)]
    ask = store(
        tmp_path / "h.db",
        [
            Record(
                1000 * START_S + index, "part", "a", readings=(Reading(0, gauge, value, bool(value and value < 8.1)),)
            )
            for index, (gauge, value) in enumerate(readings)
        ],
    )
    first, second = ask("gauges", **PERIOD, model="plate")["gauges"]
    assert (first["count"], first["unmeasured"], first["failed"], second["failed"]) == (4, 1, 0, 2)
    assert first["cpk"] == pytest.approx(0.07 / (3 * 0.02 / 1.128))
    assert first["ppk"] == pytest.approx(0.07 / (3 * 0.025820), rel=1e-4)
    assert (second["high"], second["sd"], second["cpk"], second["ppk"]) == (8.3, 0, None, None)


@pytest.mark.parametrize("filters", FILTERS)
def test_the_pieces_of_an_export_make_one_table_without_formulas(ask, records, filters, monkeypatch):
    monkeypatch.setattr(export, "CHUNK_CHARACTERS", 2000)
    data = b"".join(page["csv"] for page in pages(ask, "csv", **PERIOD, **filters))
    assert data.count("\N{BYTE ORDER MARK}".encode()) == 1
    rows = list(csv.DictReader(io.StringIO(data.decode("utf-8-sig"), newline="")))
    assert [(row["camera"], row.get("bore (mm)", "")) for row in rows] == [
        ("'" * each.camera.startswith("=") + each.camera, value)
        for each in selected(records, filters)
        for value in [f"{one.value:.4f}" for one in each.readings] or [""]
    ]


def test_a_serial_number_is_found_at_any_age_and_other_records_only_in_the_last_day(ask, records):
    assert len(ask("records", serial="S3")["records"]) == sum(each.serial == "S3" for each in records)
    assert ask("records") == {"records": [], "cursor": None}
    assert ask("info", **PERIOD)["cameras"] == sorted(CAMERAS)


@pytest.mark.parametrize(
    ("op", "fields", "cause"),
    [
        ("records", {"since": 2, "until": 1}, "later than until"),
        ("records", {"since": time.time_ns()}, "since must be a number"),
        ("records", {"cursor": "1:1 OR 1"}, "cursor"),
        ("csv", {"cursor": f"1:1:{2**63}"}, "cursor"),
        ("yield", {"kind": "frame"}, "trigger or part"),
        ("gauges", {"guage": "bore"}, "unknown key"),
        ("picture", {"record": 1}, "no picture for record 1"),
        ("picture", {}, "record's id"),
    ],
)
def test_a_bad_query_is_refused_by_name(ask, op, fields, cause):
    with pytest.raises(LineamentError, match=cause):
        ask(op, **fields)


@pytest.mark.parametrize("filters", FILTERS[:4])
def test_no_query_reads_more_than_its_period(tmp_path, filters):
    """SQLite's instructions are counted, which shows a scan of the whole table without timing it."""
    reading = (Reading(0, BORE, 8.0, True),)
    times_ms = range(1000 * (START_S - 4000 * 3600), 1000 * (START_S + 4000 * 3600), 3_600_000)
    store(tmp_path / "h.db", [Record(ms, "part", "a", 1, "a", "S3", None, "fail", (), reading) for ms in times_ms])
    with open_for_reading(tmp_path / "h.db") as connection:
        for op in set(QUERIES) - {"history_picture"}:
            thousands = []
            connection.set_progress_handler(lambda: thousands.append(1), 1000)  # noqa: B023
            QUERIES[op](connection, Request(PERIOD | filters))
            assert len(thousands) < 4, op
