"""The page in headless Chromium, against a real daemon that asks for a token."""

import shutil
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import aiohttp
import pytest
from playwright.sync_api import expect, sync_playwright

from lineament import Library, Pose
from lineament.files.pictures import encode_picture
from lineament_tools import simulation
from lineament_tools.driver.daemon_process import LaunchedDaemon
from lineament_tools.simulation import Placed
from tests.daemon.bench import WAIT_LIMIT_S, Bench, free_port
from tests.daemon.test_viewing import PLATE_SVG, over_websocket

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
QUIET = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]
TOKEN = "a long enough tökén, with spaces"
CAMERA, MARKUP = "<b>cam</b>", '<img src=x onerror="document.title=1">'
SIZE, UNTAUGHT_AT, LARGE_AT = (640, 480), (460, 140), (300, 350)

pytestmark = pytest.mark.skipif(not CHROMIUM, reason="the page's tests need `chromium` on the PATH")


@pytest.fixture(scope="module")
def untaught_part():
    return simulation.part(77, size=120)


@pytest.fixture(scope="module")
def station(shared_library, parts, untaught_part, tmp_path_factory):
    """Yield a daemon whose camera shows a taught part, an untaught part, and a taught part that is too large."""
    folder, port = tmp_path_factory.mktemp("page"), free_port()
    library, config = shutil.copy(shared_library, folder / "parts.db"), folder / "config.toml"
    config.write_text(
        f'http = {{ listen = "127.0.0.1:{port}", token = "{TOKEN}" }}\ndefaults.frozen_after = 0', "utf-8"
    )
    placed = [Placed(parts[0], Pose(140, 140, 30)), Placed(untaught_part, Pose(*UNTAUGHT_AT))]
    image = simulation.photograph([*placed, Placed(parts[1], Pose(*LARGE_AT, 50, 1.2))], SIZE)
    with LaunchedDaemon(library, folder, "--config", config) as daemon, closing(Bench(daemon)) as bench:
        bench.port, bench.library, stop = port, Library(library), threading.Event()

        def stream():
            while not stop.wait(0.1):
                bench.send(CAMERA, image)

        camera = threading.Thread(target=stream)
        camera.start()
        yield bench
        stop.set()
        camera.join()
        assert not [event for event in bench.log() if "exception" in event]


@pytest.fixture(scope="module")
def browser():
    expect.set_options(timeout=WAIT_LIMIT_S * 1000)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=CHROMIUM, args=QUIET)


def log_in(page, token):
    page.get_by_label("Token", exact=True).fill(token)
    page.get_by_role("button", name="Connect", exact=True).click()


@pytest.fixture
def page(browser, station):
    """Yield a page that is logged in and live. It must raise no error, and ask no other server for anything."""
    page, faults, address = browser.new_page(), [], f"http://127.0.0.1:{station.port}/"
    page.on("pageerror", lambda error: faults.append(error))
    page.on("request", lambda request: request.url.startswith(address) or faults.append(request.url))
    page.goto(address)
    log_in(page, TOKEN)
    page.locator("#cameras").get_by_role("button", name=CAMERA).click()
    expect(page.locator("#detections td").first).to_be_visible()
    yield page
    assert page.title() == "Lineament"
    page.close()
    assert not faults


def on_screen(page, x, y):
    box = page.locator("#screen").bounding_box()
    scale = min((box["width"] - 2) / SIZE[0], (box["height"] - 2) / SIZE[1])
    return box["x"] + box["width"] / 2 + (x - SIZE[0] / 2) * scale, box["y"] + box["height"] / 2 + (
        y - SIZE[1] / 2
    ) * scale


def drag(page, start, end):
    page.mouse.move(*on_screen(page, *start))
    page.mouse.down()
    page.mouse.move(*on_screen(page, *end), steps=3)
    page.mouse.up()


def test_a_part_is_taught_by_drawing_a_box_then_found_removed_and_restored(page, station):
    (x, y), row = UNTAUGHT_AT, page.locator("#detections tr", has_text=MARKUP)
    page.get_by_role("tab", name="Teach").click()
    page.get_by_role("button", name="Teach from the camera").click()
    expect(page.locator("#learnt")).to_contain_text("Draw a box")
    drag(page, (x - 80, y - 80), (x + 80, y + 80))
    expect(page.locator("#learnt")).to_contain_text("edge points will be learnt")
    page.get_by_role("button", name="Paint out").click()
    drag(page, (x - 75, y - 75), (x - 70, y - 75))
    page.get_by_role("button", name="Origin").click()
    page.mouse.click(*on_screen(page, x + 20, y - 10))
    page.get_by_role("button", name="Pick point").click()
    drag(page, (x, y), (x, y - 40))
    page.get_by_label("Name", exact=True).fill(MARKUP)
    page.get_by_role("button", name="Save").click()

    expect(row).to_be_visible()
    place = [float(cell) for cell in row.inner_text().split("\t")[1:3]]
    assert place == pytest.approx([x + 20, y - 10], abs=2)
    lesson = station.library.lesson(MARKUP)
    assert (lesson.source.mask[5, 7], lesson.source.mask[80, 80]) == (0, 255)
    assert (*lesson.traits.picks[0].at, lesson.traits.picks[0].angle) == pytest.approx((x, y, 90), abs=2)

    page.keyboard.press("/")
    page.keyboard.type("ONERROR")
    expect(page.locator(".card")).to_have_count(1)
    page.locator(".card").click()
    page.get_by_role("button", name="Remove").click()
    expect(page.locator(".card")).to_have_count(0)
    assert MARKUP not in station.library.names()
    page.get_by_role("button", name="Undo", exact=True).click()
    expect(page.locator(".card")).to_have_text(MARKUP)
    station.request("remove", models=[MARKUP])


def test_a_counter_example_is_added_to_a_model_shown_and_undone(page, station, parts):
    (x, y), name = UNTAUGHT_AT, parts[0].name
    page.get_by_role("tab", name="Teach").click()
    page.get_by_role("button", name="Teach from the camera").click()
    expect(page.locator("#learnt")).to_contain_text("Draw a box")
    drag(page, (x - 80, y - 80), (x + 80, y + 80))
    page.get_by_label("Name", exact=True).fill(name)
    page.get_by_label("This model exists").select_option("counter_example")
    expect(page.locator("#learnt")).to_have_text("It will be added as a counter-example.")
    expect(page.get_by_label("Origin x")).to_be_hidden()
    page.get_by_role("button", name="Save").click()
    expect(page.locator("#toasts")).to_contain_text(f"Added a counter-example to {name}.")
    assert [example.counter for example in station.library.lesson(name).examples] == [True]

    page.get_by_role("tab", name="Library").click()
    page.locator(".card", has_text=name).click()
    page.get_by_role("button", name="2: counter-example").click()
    expect(page.get_by_role("button", name="2: counter-example")).to_have_attribute("aria-pressed", "true")
    page.get_by_role("button", name="Close").click()
    page.get_by_role("button", name="Undo", exact=True).click()
    expect(page.locator("#toasts")).to_contain_text("Restored")
    assert not station.library.lesson(name).examples


def test_clicking_a_missed_part_tells_why(page, parts):
    page.mouse.click(*on_screen(page, *LARGE_AT))
    expect(page.locator("#findings")).to_contain_text(f"{parts[1].name} is lost")
    expect(page.locator("#findings")).to_contain_text("Its size is 1.20 times the taught one")


def test_a_region_can_be_drawn_by_keyboard(page):
    page.keyboard.press("t")
    expect(page.locator("#lesson")).to_be_visible()
    for key in ["Enter", *["Shift+ArrowRight", "Shift+ArrowUp"] * 8, "Enter"]:
        page.keyboard.press(key)
    expect(page.locator("#learnt")).to_contain_text("edge points will be learnt")
    expect(page.get_by_label("Region x")).to_have_value("320")
    page.keyboard.press("Escape")
    expect(page.get_by_role("button", name="Freeze")).to_be_enabled()


def test_one_finger_draws_and_two_zoom(page):
    touchscreen = page.context.new_cdp_session(page)

    def touch(*moments):
        for kind, places in zip(("touchStart", "touchMove", "touchEnd"), (*moments, []), strict=True):
            points = [dict(zip("xy", on_screen(page, *place), strict=True)) for place in places]
            touchscreen.send("Input.dispatchTouchEvent", {"type": kind, "touchPoints": points})

    page.keyboard.press("t")
    expect(page.locator("#lesson")).to_be_visible()
    touch([(220, 140)], [(420, 340)])
    expect(page.get_by_label("Region width")).to_have_value("200")
    touch([(280, 240), (360, 240)], [(240, 240), (400, 240)])
    expect(page.get_by_label("Region width")).to_have_value("200")
    touch([(220, 140)], [(420, 340)])
    expect(page.get_by_label("Region width")).to_have_value("100")


def drop(page, name, data):
    script = """([name, data]) => {
        const dragged = new DataTransfer();
        dragged.items.add(new File([Uint8Array.from(data)], name));
        return dragged;
    }"""
    page.dispatch_event("body", "drop", {"dataTransfer": page.evaluate_handle(script, [name, list(data)])})


def test_dropped_files_are_taught(page, station, untaught_part):
    drop(page, "notes.txt", b"no picture")
    expect(page.locator("#toasts")).to_contain_text("Not a PNG")
    drop(page, "dropped.png", encode_picture(simulation.teach_picture(untaught_part)))
    page.get_by_role("button", name="Save").click()
    expect(page.locator("#detections")).to_contain_text("dropped")
    drop(page, "plate.svg", PLATE_SVG)
    expect(page.locator("#learnt")).to_contain_text("needs a scale")
    page.get_by_label("Pixels for each mm").fill("3")
    expect(page.locator("#learnt")).to_contain_text("40.00 × 35.00 mm")
    page.get_by_role("button", name="Save").click()
    expect(page.locator("#toasts")).to_contain_text("Taught plate")
    station.request("remove", models=["dropped", "plate"])


def test_nothing_is_shown_without_the_token(browser, station):
    with browser.new_page() as page:
        page.goto(f"http://127.0.0.1:{station.port}/")
        log_in(page, "not the token of this station")
        expect(page.get_by_text("That token was refused.")).to_be_visible()
        expect(page.locator("#cameras button")).to_have_count(0)


def test_the_websocket_asks_for_the_token_itself(station):
    with ThreadPoolExecutor() as elsewhere:  # this thread's event loop is the browser's
        for offered in ([], ["lineament.1", "token.00"]):
            with pytest.raises(aiohttp.WSServerHandshakeError, match="401"):
                elsewhere.submit(over_websocket, station.port, {"op": "status"}, protocols=offered).result()
