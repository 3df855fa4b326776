"""The history screen, on records of yesterday and on a trigger that fails today."""

import csv
import statistics
from contextlib import closing
from datetime import date, datetime, time, timedelta

import numpy as np
import pytest
from playwright.sync_api import expect

from lineament.files.pictures import encode_picture
from lineament_daemon.config.history import HistoryConfig
from lineament_daemon.history.records import GaugeDefinition, Reading, Record
from lineament_daemon.history.store import HistoryStore
from tests.daemon.bench import eventually
from tests.daemon.page.station import BELT, BRACKET_AT, SCENE

BORE = GaugeDefinition("<u>plate</u>", "bore", "mm", 7.9, 8.1)
VALUES = np.random.default_rng(0).normal(8.01, 0.06, 300).round(4).tolist()
FAILURES = sum(not BORE.low <= value <= BORE.high for value in VALUES)


@pytest.fixture(scope="module")
def yesterday(running_station):
    """Add a record for each of the values, spread over ten hours of yesterday."""
    start_s = datetime.combine(date.today() - timedelta(1), time(6)).timestamp()
    jpeg = encode_picture(SCENE, ".jpg")

    def record(number, value):
        passed = BORE.low <= value <= BORE.high
        outcome = {"verdict": "pass"} if passed else {"verdict": "fail", "reasons": ("gauge: bore",), "jpeg": jpeg}
        source = {"camera": "press", "recipe": "plates", "serial": f"SN{number:04}", "model": BORE.model}
        time_ms = round(1000 * (start_s + 120 * number))
        return Record(time_ms, "trigger", readings=(Reading(0, BORE, value, passed),), **source, **outcome)

    with closing(HistoryStore(HistoryConfig(running_station.library_path.with_name("history.db")))) as store:
        store.append(map(record, range(len(VALUES)), VALUES))


def figure(user, name):
    return user.locator("#history .figures div", has=user.get_by_text(name, exact=True)).locator("dd")


def test_yesterdays_yield_gauge_and_failures_are_shown_and_exported(yesterday, user, tmp_path):
    user.open("History")
    user.get_by_label("Period").select_option("yesterday")
    expect(figure(user, "Failed")).to_have_text(str(FAILURES))
    expect(figure(user, "Yield")).to_have_text(f"{1 - FAILURES / len(VALUES):.1%}")
    expect(user.get_by_role("img", name="Yield by hour").locator("rect.good")).to_have_count(10)
    expect(user.locator("#gauge-choice")).to_have_text("<u>plate</u>: bore, 7.9 to 8.1 mm")
    expect(user.get_by_role("img", name="Histogram of bore").locator(".limit")).to_have_count(2)
    expect(figure(user, "Ppk")).to_have_text(f"{(8.1 - statistics.mean(VALUES)) / 3 / statistics.stdev(VALUES):.2f}")
    expect(figure(user, "Cpk")).to_contain_text("0.")

    user.press("Show more")
    expect(user.locator(".record canvas[aria-busy=false]")).to_have_count(FAILURES)
    user.locator(".record").first.click()
    expect(user.dialog).to_contain_text("outside its limits")
    user.answer("Close")

    with user.expect_download() as download:
        user.press("Export CSV")
    download.value.save_as(tmp_path / "history.csv")
    rows = list(csv.DictReader((tmp_path / "history.csv").read_text("utf-8-sig").splitlines()))
    assert sorted(row["serial"] for row in rows) == [f"SN{number:04}" for number in range(len(VALUES))]

    user.get_by_label("Period").select_option("today")
    user.get_by_label("Serial number").fill("SN0000")
    user.keyboard.press("Enter")
    expect(user.locator(".record")).to_contain_text(["SN0000"])


def test_a_failed_trigger_appears_with_its_picture(station, user):
    station.teach("bracket", BRACKET_AT)
    station.control("trigger", camera=BELT, expect=["bracket=2"], serial="today-1", timeout_ms=10_000)
    eventually(lambda: station.control("history_records", serial="today-1")["records"])
    user.open("History")
    record = user.locator(".record", has_text="today-1")
    expect(record).to_contain_text("Missing: bracket, 1 of 2")
    expect(record.locator("canvas")).to_have_attribute("width", "640")
