"""The operations behind the page, tested through the control socket, and the web server's access checks."""

import asyncio
import json

import aiohttp
import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from lineament import Library, LineamentError
from lineament.files.pictures import decode_picture, encode_picture
from lineament_daemon.control import stills
from lineament_daemon.web.control_socket import pack, unpack
from lineament_tools import simulation
from tests.daemon.bench import BLANK, WAIT_LIMIT_S, assert_truth, names

PLATE_SVG = (
    b'<svg xmlns="http://www.w3.org/2000/svg" width="60mm" height="60mm" viewBox="0 0 60 60">'
    b'<path d="M10 10H50V22H24V45H10Z"/></svg>'
)


@pytest.fixture
def ask(bench):
    return lambda op, **fields: bench.request(op, timeout_s=WAIT_LIMIT_S, **fields)


def points(packed):
    return np.frombuffer(packed, "<f4").reshape(-1, 2)


def test_a_view_is_one_frame_with_its_own_result(bench, ask, scene):
    result = bench.ask("viewed", scene.image)
    view = ask("view", camera="viewed", most_px=400)
    assert (view["result"], view["size"]) == (result, [640, 480])
    assert decode_picture(view["jpeg"]).shape == (240, 320)
    truth = {placed.part.name: placed.shape for placed in scene.truth}
    for part, outline in zip(result["detections"], view["outlines"], strict=True):
        box = *points(outline).min(axis=0), *points(outline).max(axis=0)
        assert box == pytest.approx(truth[part["model"]].bounds, abs=4)
    assert "still" not in ask("view", camera="viewed", after=view["still"])
    assert ask("view", camera="viewed", most_px=400)["age_s"] > view["age_s"] + 0.5  # That request has waited.
    later = bench.ask("viewed", BLANK)
    assert ask("view", camera="viewed", after=view["still"])["result"] == later
    assert ask("freeze", still=view["still"])["result"] == result


def test_a_frozen_frame_is_taught_after_the_camera_has_moved_on(bench, ask):
    part = simulation.part(77, size=120)
    picture, later = simulation.teach_picture(part), simulation.separate([part], (320, 240), seed=2)
    bench.ask("frozen", picture)
    still = ask("freeze", camera="frozen")["still"]
    bench.ask("frozen", BLANK)
    mask = np.full(picture.shape, 255, np.uint8)
    mask[:, : picture.shape[1] // 2] = 0
    whole, half = (points(ask("preview", still=still, mask=each)["outline"]) for each in (None, encode_picture(mask)))
    assert whole[:, 0].min() < picture.shape[1] / 4 and half[:, 0].min() > picture.shape[1] / 2 - 1
    assert "late" not in ask("models")["models"]
    ask("teach", still=still, name=part.name)
    assert_truth(bench.ask("frozen", later.image), later)
    ask("remove", models=[part.name])


def test_removing_and_replacing_can_be_undone(bench, ask, parts, scene):
    name, library = parts[0].name, Library(bench.library)
    before = library.revisions()
    undo = ask("remove", models=[name])["undo"]
    assert name not in names(bench.ask("undone", scene.image))
    assert ask("restore", undo=undo)["models"] == [name]
    assert_truth(bench.ask("undone", scene.image), scene)
    with pytest.raises(LineamentError, match="no longer be undone"):
        ask("restore", undo=undo)
    undo = ask("teach", camera="undone", name=name, roi=[0, 0, 200, 200], replace=True)["undo"]
    assert library.revisions() != before
    ask("restore", undo=undo)
    assert library.revisions() == before


def test_a_drawing_needs_a_scale_and_its_preview_maps_its_coordinates(ask):
    still = ask("upload", filename="../plate.SVG", data=PLATE_SVG)["still"]
    with pytest.raises(LineamentError, match="needs a scale"):
        ask("teach", still=still, name="plate")
    preview = ask("preview", still=still, px_per_mm=3, origin=[10, 10])
    assert preview["size_mm"] == pytest.approx([40, 35])
    assert np.array([10, 10, 1]) @ np.reshape(preview["matrix"], (3, 2)) == pytest.approx(preview["origin"])
    assert points(preview["outline"]).min(axis=0) == pytest.approx(preview["origin"], abs=1)


@pytest.mark.parametrize(
    ("op", "fields", "cause"),
    [
        ("upload", {"filename": "a.png", "data": b"text"}, "not a PNG"),
        ("upload", {"filename": "a.png", "data": "text"}, "must be bytes"),
        ("freeze", {"still": "gone"}, "no longer held"),
        ("model", {"name": "nobody"}, "no model 'nobody'"),
        ("preview", {"camera": "joined", "rio": [0, 0, 1, 1]}, "unknown key"),
        ("preview", {"camera": "joined", "roi": [0, 0, 999, 9]}, "reaches outside"),
        ("explain", {"camera": "joined", "at": [999, 0]}, "lies outside"),
    ],
)
def test_bad_requests_name_their_cause(ask, op, fields, cause):
    with pytest.raises(LineamentError, match=cause):
        ask(op, **fields)


def test_stills_are_bounded_and_the_last_used_stay():
    cache = stills.StillCache()
    first, second = (cache.keep(stills.Still(BLANK)).id for _ in range(2))
    for _ in range(stills.MAX_KEPT):
        cache.get(first)
        cache.keep(stills.Still(BLANK))
    with pytest.raises(LineamentError):
        cache.get(second)
    cache.keep(stills.Still(np.broadcast_to(np.uint8(0), (stills.MAX_KEPT_BYTES, 1))))
    with pytest.raises(LineamentError):
        cache.get(first)


def test_a_client_that_keeps_many_stills_displaces_only_its_own():
    cache = stills.StillCache()
    mine = cache.keep(stills.Still(BLANK), "me").id
    for _ in range(2 * stills.MAX_KEPT):
        cache.keep(stills.Still(BLANK), "another")
    assert cache.get(mine).id == mine


@settings(derandomize=True, max_examples=50, suppress_health_check=[HealthCheck.too_slow], deadline=None)
@given(st.dictionaries(st.text("abé<"), st.lists(st.binary() | st.text('é"<') | st.integers())), st.binary())
def test_web_messages_come_back_whole_and_junk_raises_nothing(message, junk):
    assert unpack(pack(message)) == message
    unpack(junk)


def test_a_web_message_cannot_refer_to_more_than_it_holds():
    text = json.dumps([{"$bytes": [0, 4]}] * 2).encode()
    assert unpack(len(text).to_bytes(4, "little") + text + b"data") is None


def over_websocket(port, fields, **handshake):
    async def talk():
        address = f"http://127.0.0.1:{port}/control"
        async with aiohttp.ClientSession() as session, session.ws_connect(address, **handshake) as socket:
            await socket.send_bytes(pack(fields))
            return unpack(await socket.receive_bytes())

    return asyncio.run(talk())


def test_a_browser_that_reads_nothing_holds_up_no_result_or_request(bench):
    noise = np.random.default_rng(0).integers(256, size=(600, 800), dtype=np.uint8)
    bench.ask("stalled", noise)

    async def stall():
        address = f"http://127.0.0.1:{bench.port}/control"
        async with aiohttp.ClientSession() as session:
            socket = await session.ws_connect(address)
            for _ in range(300):  # far more than the sockets' buffers hold, and than may be under way
                await socket.send_bytes(pack({"op": "view", "camera": "stalled"}))
            assert names(bench.ask("stalled", BLANK)) == []
            assert bench.request("view", camera="stalled")["size"] == [64, 48]

    asyncio.run(stall())


def test_only_the_pages_own_origin_gets_through(bench):
    own = f"http://127.0.0.1:{bench.port}"
    assert over_websocket(bench.port, {"op": "status"}, origin=own)["ok"]
    assert "op must be" in over_websocket(bench.port, {"op": "reload"}, origin=own)["error"]
    rebound = {"origin": f"http://elsewhere.test:{bench.port}", "headers": {"Host": f"elsewhere.test:{bench.port}"}}
    for handshake in (
        {"origin": "http://elsewhere.test"},
        {"origin": "http://127.0.0.1:1"},
        {"origin": "null"},
        rebound,
    ):
        with pytest.raises(aiohttp.WSServerHandshakeError, match="403"):
            over_websocket(bench.port, {"op": "status"}, **handshake)
