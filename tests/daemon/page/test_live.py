"""The live screen: what it shows of results, and how it marks what is no longer current."""

import re

import pytest
import shapely
from playwright.sync_api import expect

from lineament_tools import simulation
from tests.daemon.bench import eventually
from tests.daemon.page.station import (
    BARE_AT,
    BELT,
    BRACKET,
    BRACKET_AT,
    CAM,
    CAM_AT,
    LEVER_AT,
    TRAY,
    photograph,
)

BRACKET_ALONE = photograph((BRACKET, *BRACKET_AT))


@pytest.fixture
def expects_bracket(station):
    """Have the belt and the tray expect one bracket. Only the belt shows one."""
    station.teach("bracket", BRACKET_AT)
    station.show(BELT, BRACKET_ALONE)
    station.show(TRAY, photograph())
    for camera in (BELT, TRAY):
        station.control("select", camera=camera, expect=["bracket"])
    yield
    for camera in (BELT, TRAY):
        station.control("select", camera=camera)


def assert_dimmed(user, cause):
    aged = re.compile(rf"{cause} · \d+ s old")
    expect(user.locator("#live .badge")).to_contain_text(aged)
    expect(user.locator("#results .camera > .heading")).to_contain_text(aged)
    expect(user.picture).to_have_css("opacity", "0.55")
    expect(user.locator("#results .result")).to_have_css("filter", "grayscale(1)")


def assert_bright(user):
    expect(user.picture).to_have_css("opacity", "1")
    expect(user.locator("#results .result")).to_have_css("filter", "none")


def test_everything_old_is_dimmed_and_shows_its_age(station, expects_bracket, visit, network):
    user = visit(network.port)
    expect(user.locator(".verdict")).to_have_text("Pass")
    assert_bright(user)
    user.press("Freeze")
    assert_dimmed(user, "frozen")
    user.press("Go live")
    assert_bright(user)
    station.stuck.add(BELT)
    assert_dimmed(user, "camera stuck")
    station.stuck.clear()
    assert_bright(user)
    del station.pictures[BELT]  # The daemon never calls this camera silent.
    assert_dimmed(user, "no new frame")
    network.cut()
    assert_dimmed(user, "not connected")


def test_each_camera_has_its_own_verdict_and_the_choice_survives_a_reload(expects_bracket, user):
    user.press("All")
    for camera, verdict in ((BELT, "Pass"), (TRAY, "Fail")):
        expect(user.get_by_label(f"Results of {camera}").locator(".verdict strong")).to_have_text(verdict)
    user.watch(TRAY)
    user.reload()
    expect(user.locator("#live .badge")).to_have_text(f"{TRAY} · live")


def test_names_stay_on_their_parts_and_keyboard_zoom_follows_the_crosshair(station, user):
    station.teach("bracket", BRACKET_AT)
    station.teach("cam", CAM_AT)
    station.show(BELT, photograph((BRACKET, 320, 70), (CAM, 320, 400)))
    eventually(lambda: user.labels() == ["bracket", "cam"])
    user.picture.focus()
    for key in ["Shift+ArrowDown"] * 8 + ["+"] * 3:
        user.keyboard.press(key)
    eventually(lambda: user.labels() == ["cam"])


def test_a_click_tells_why_a_part_failed_or_was_missed_or_that_nothing_is_there(station, user):
    station.teach("bracket", BRACKET_AT, tolerance="2")
    station.teach("cam", CAM_AT)
    chipped = simulation.Part("chipped", BRACKET.shape - shapely.Point(20, -45).buffer(9))
    station.show(BELT, photograph((chipped, *BRACKET_AT), (CAM, *CAM_AT, 50, 1.2)))
    expect(user.row("bracket")).to_contain_text(re.compile(r"fail.*#\d+.*\d+%"))
    findings = user.locator("#findings")
    user.click_at((BRACKET_AT[0] - 30, BRACKET_AT[1]))
    expect(findings.locator(".bad")).to_contain_text(re.compile("bracket has failed its inspection.*Missing material"))
    user.click_at(BARE_AT)
    expect(findings).to_contain_text("Nothing here")
    expect(user.locator("#answers button")).to_have_count(0)
    user.click_at(CAM_AT)
    expect(findings).to_contain_text(re.compile("cam was not reported.*1.20 times.*“Sizes” 0.98 to 1.02"))
    expect(findings).not_to_contain_text(re.compile("--|proposals"))


def test_long_names_leave_the_poses_in_view(station, user):
    for name, at in (("W" * 30, BRACKET_AT), ("W" * 29 + "X", BRACKET_AT), ("M" * 64, LEVER_AT)):
        station.teach(name, at)
    expect(user.row("MMM")).to_be_visible()
    assert user.locator("#live aside").evaluate("panel => panel.scrollWidth <= panel.clientWidth")
    expect(user.row("MMM").locator("td").last).to_be_in_viewport(ratio=1)


def test_a_half_open_connection_is_given_up_and_made_again(visit, network):
    user = visit(network.port)
    network.silence()
    assert_dimmed(user, "not connected")
    expect(user.locator("#live .badge")).to_have_text(f"{BELT} · live")


def test_text_in_health_stays_selected_while_the_figures_change(station, user):
    user.open("Health")
    user.get_by_text(str(station.library_path), exact=True).select_text()
    panels = user.locator("#health-panels")
    for _ in range(2):
        expect(panels).not_to_have_text(panels.text_content())
    assert user.evaluate("getSelection().toString()") == str(station.library_path)
