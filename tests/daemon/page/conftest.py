import json
from contextlib import ExitStack, closing
from urllib.parse import urlencode

import pytest
from playwright.sync_api import expect, sync_playwright

from lineament.calibration.file import write_calibration
from lineament.calibration.points import fit_points
from lineament_tools.driver.daemon_process import LaunchedDaemon
from tests.daemon.bench import WAIT_LIMIT_S, free_port
from tests.daemon.page.station import BELT, CELL, TOKEN, Network, Station
from tests.daemon.page.user import LABEL_SPY, User, program_or_skip

CHROMIUM_FLAGS = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]
VIEWPORT = {"width": 1280, "height": 760}
CONFIG = """
http = {{ listen = "127.0.0.1:{port}", token = "{token}" }}
defaults = {{ silent_after_s = 0, frozen_after = 4 }}
cameras.lens.calibration = "lens.json"
history.file = "history.db"
recipes.fixed = {{ number = 9, exposure_us = 500.0, job.zones = [{{ name = "left", box = [0, 0, 320, 480] }}] }}
"""


@pytest.fixture(scope="package")
def running_station(tmp_path_factory):
    """Yield one daemon for all tests of the page. It starts with no library, and asks for a token."""
    folder, port = tmp_path_factory.mktemp("page"), free_port()
    pixels, world = CELL.calibration_points(4, 4)
    write_calibration(folder / "lens.json", fit_points(pixels @ (1, 1j), world @ (1, 1j), CELL.size).calibration)
    (folder / "config.toml").write_text(CONFIG.format(port=port, token=TOKEN), "utf-8")
    with (
        LaunchedDaemon(folder / "parts.db", folder, "--config", folder / "config.toml") as daemon,
        closing(Station(daemon, folder / "parts.db", port)) as station,
    ):
        yield station
        assert not [event for event in station.log() if "exception" in event]


@pytest.fixture
def station(running_station):
    running_station.reset()
    return running_station


@pytest.fixture
def network(station):
    with closing(Network(station.port)) as network:
        yield network


@pytest.fixture(scope="package")
def chromium():
    path = program_or_skip("chromium", "chromium-browser")
    expect.set_options(timeout=WAIT_LIMIT_S * 1000)
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=path, args=CHROMIUM_FLAGS)
        yield browser.new_context(viewport=VIEWPORT)


@pytest.fixture
def visit(chromium, station):
    """Yield a function that opens the page. The page must raise no error, and ask no other server for anything."""
    faults = []

    def visit(port=station.port, logs_in=True):
        page, address = pages.enter_context(chromium.new_page()), f"http://127.0.0.1:{port}/"
        page.set_default_timeout(WAIT_LIMIT_S * 1000)
        page.on("pageerror", lambda error: faults.append(error))
        page.on("request", lambda request: address in request.url or faults.append(request.url))
        page.add_init_script(LABEL_SPY)
        if logs_in:
            page.add_init_script(f"sessionStorage.token = {json.dumps(TOKEN)}")
        page.goto(f"{address}#{urlencode({'camera': BELT})}")
        pages.callback(lambda: page.title() == "Lineament" or faults.append("a name ran as a script"))
        user = User(page)
        if logs_in:
            user.wait_until_live(BELT)
        return user

    with ExitStack() as pages:
        yield visit
    assert not faults


@pytest.fixture
def user(visit):
    return visit()
