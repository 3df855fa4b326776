"""The page's main jobs in the system's Firefox. Playwright needs a build of its own, so this uses WebDriver BiDi."""

import asyncio
import json
import subprocess
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager

import aiohttp
import pytest

from tests.daemon.bench import WAIT_LIMIT_S, eventually
from tests.daemon.page.station import BELT, BRACKET_AT, CAM_AT, LEVER_AT, SIZE, TOKEN
from tests.daemon.page.user import program_or_skip

POLL_S = 0.1
ENTER = "\ue007"
# This finds the box of a shown element that has a text.
FIND = """[...document.querySelectorAll(%s)]
    .find((each) => each.checkVisibility() && !each.disabled && each.textContent.includes(%s))
    ?.getBoundingClientRect()"""


class Firefox:
    def __init__(self, socket):
        self._socket, self._context, self.errors = socket, None, []

    async def send(self, method, **params):
        await self._socket.send_json({"id": 1, "method": method, "params": params})
        while (reply := await self._socket.receive_json())["type"] == "event":
            if reply["params"].get("type") == "javascript":
                self.errors.append(reply["params"]["text"])
        assert reply["type"] == "success", reply
        return reply["result"]

    async def open(self, url):
        await self.send("session.new", capabilities={})
        await self.send("session.subscribe", events=["log.entryAdded"])
        self._context = (await self.send("browsingContext.create", type="tab"))["context"]
        await self.send("browsingContext.navigate", context=self._context, url=url, wait="complete")

    async def find(self, selector, text=""):
        """Wait for an element, and return its box."""
        expression = f"JSON.stringify({FIND % (json.dumps(selector), json.dumps(text))} ?? null)"
        for _ in range(round(WAIT_LIMIT_S / POLL_S)):
            target = {"context": self._context}
            reply = await self.send("script.evaluate", expression=expression, target=target, awaitPromise=False)
            if box := json.loads(reply["result"]["value"]):
                return box
            await asyncio.sleep(POLL_S)
        pytest.fail(f"the page shows no {selector} with {text!r}; its errors are {self.errors}")

    async def _perform(self, device, actions):
        sources = [{"type": device, "id": device, "actions": actions}]
        await self.send("input.performActions", context=self._context, actions=sources)

    async def type(self, text):
        await self._perform("key", [{"type": kind, "value": key} for key in text for kind in ("keyDown", "keyUp")])

    async def _stroke(self, points):
        first, *rest = ({"type": "pointerMove", "x": round(x), "y": round(y)} for x, y in points)
        down, up = ({"type": kind, "button": 0} for kind in ("pointerDown", "pointerUp"))
        await self._perform("pointer", [first, down, *rest, up])

    async def press(self, text):
        box = await self.find("button", text)
        await self._stroke([(box["x"] + box["width"] / 2, box["y"] + box["height"] / 2)])

    async def point(self, *places):
        """Click a place in the camera's picture, or drag through several."""
        box = await self.find(".viewer canvas")
        scale = min(box["width"] / SIZE[0], box["height"] / SIZE[1])
        left, top = box["x"] + (box["width"] - scale * SIZE[0]) / 2, box["y"] + (box["height"] - scale * SIZE[1]) / 2
        await self._stroke([(left + scale * x, top + scale * y) for x, y in places])


@asynccontextmanager
async def running_firefox(program, profile):
    command = [program, "--headless", "--no-remote", "--profile", profile, "--remote-debugging-port", "0"]
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    try:
        file = profile / "WebDriverBiDiServer.json"
        server = json.loads(eventually(lambda: file.exists() and file.read_text()))
        address = "ws://{ws_host}:{ws_port}/session".format_map(server)
        async with aiohttp.ClientSession() as session, session.ws_connect(address) as socket:
            yield Firefox(socket)
    finally:
        process.terminate()
        process.wait()


def test_a_part_is_taught_corrected_and_edited_in_firefox(station, tmp_path):
    program = program_or_skip("firefox-esr", "firefox")
    x, y = BRACKET_AT

    async def work():
        async with running_firefox(program, tmp_path) as browser:
            await browser.open(f"http://127.0.0.1:{station.port}/#camera={BELT}")
            await browser.find("#token")
            await browser.type(TOKEN + ENTER)
            await browser.find("#results", "Teach your first part")
            await browser.point((x - 80, y - 80), (x, y), (x + 80, y + 80))
            await browser.find("#teach-message", "will be learnt")
            await browser.type("bracket")
            await browser.press("Paint out")
            await browser.point((x - 75, y - 75))
            await browser.press("Save")
            await browser.find(".parts .name", "bracket")
            for at, answer in ((LEVER_AT, "This is a bracket"), (CAM_AT, "This is not a bracket")):
                await browser.point(at)
                await browser.press(answer)
                await browser.find("#live .badge", "live")
            await browser.type("/")
            await browser.press("3 examples")
            await browser.press("2: Counter-example")
            await browser.find("#teach .badge", "example 2")
            assert not browser.errors

    with ThreadPoolExecutor() as elsewhere:  # This thread's event loop may be Playwright's.
        elsewhere.submit(asyncio.run, work()).result()
    lesson = station.library.lesson("bracket")
    assert [example.counter for example in lesson.examples] == [False, True]
    assert (lesson.source.mask[5, 5], lesson.source.mask[80, 80]) == (0, 255)
