"""A trigger's answer is fresh, and has the trigger's own selection. These tests use the real process."""

import signal
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from lineament.errors import LineamentError
from tests.daemon.bench import BLANK, WAIT_LIMIT_S, eventually, names

TAI_OFFSET_S = 37


def trigger(bench, camera, timeout_s=WAIT_LIMIT_S, **fields):
    reply = bench.request("trigger", camera=camera, timeout_ms=1000 * timeout_s, timeout_s=WAIT_LIMIT_S, **fields)
    return reply["result"]


def test_triggers_that_share_a_frame_each_get_their_own_selection(bench, scene):
    present = sorted(placed.part.name for placed in scene.truth)
    bench.ask("shared", scene.image)
    selections = [{"expect": present}, {"expect": present[1:]}, {"models": present[:1]}, {}]
    with ThreadPoolExecutor(len(selections)) as pool:
        replies = [pool.submit(trigger, bench, "shared", **selection) for selection in selections]
        time.sleep(0.5)
        bench.request("select", camera="shared", models=present[1:])
        published = bench.ask("shared", scene.image)
        passing, failing, narrow, plain = (reply.result() for reply in replies)
    assert {result["seq"] for result in (passing, failing, narrow, plain)} == {published["seq"]}
    assert (passing["verdict"]["pass"], failing["verdict"]["pass"]) == (True, False)
    assert (names(narrow), names(plain), names(published)) == (present[:1], present, present[1:])
    assert "verdict" not in plain
    tracks = {part["model"]: part["track"] for part in published["detections"]}
    assert {part["model"]: part["track"] for part in plain["detections"] if "track" in part} == tracks
    with pytest.raises(LineamentError, match="no model 'absent'"):
        trigger(bench, "shared", expect=["absent"])


def test_stamps_from_the_future_answer_no_trigger_until_the_offset_is_configured(bench, reconfigure):
    def tai_ns():
        return time.time_ns() + TAI_OFFSET_S * 10**9

    with bench.streaming("ptp", BLANK, tai_ns):
        with pytest.raises(LineamentError, match=r"stamps lie 3[67]\.\d+ s in the future"):
            trigger(bench, "ptp", 0.5)
        eventually(lambda: "camera ptp stamps its frames in the future" in bench.problems())
        reconfigure(after=f"ptp.clock_offset_s = {TAI_OFFSET_S}")
        asked_ns = tai_ns()
        assert trigger(bench, "ptp")["time_ns"] > asked_ns
        eventually(lambda: "in the future" not in bench.problems())
    with bench.streaming("ptp", BLANK, lambda: tai_ns() - 5 * 10**9), pytest.raises(LineamentError, match="ms before"):
        trigger(bench, "ptp", 0.5)


def test_frames_that_were_queued_during_a_stall_answer_no_trigger(bench):
    """The test plays the network, which delivers the frames of a stall at three times the camera's rate."""
    period_s = 0.03
    with ThreadPoolExecutor(1) as pool:
        exposed = time.monotonic()
        stall_start = exposed + 2.1
        exposures, reply = {}, None
        while not (reply and reply.done()):
            exposed += period_s
            if exposed > stall_start and not reply:
                bench.daemon.process.send_signal(signal.SIGSTOP)
                time.sleep(1)
                asked = time.monotonic()
                reply = pool.submit(trigger, bench, "stalled")
                bench.daemon.process.send_signal(signal.SIGCONT)
            time.sleep(max(exposed - time.monotonic(), period_s / 3))
            exposures[bench.send("stalled", BLANK)] = exposed
    bench.ask("stalled", BLANK[1:])
    assert exposures[reply.result()["seq"]] > asked
