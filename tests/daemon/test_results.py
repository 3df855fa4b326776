"""Frames in and results out, through the real process."""

import itertools
import json
import subprocess
from contextlib import closing

import cv2
import msgpack
import numpy as np
import pytest
import zmq

from lineament.files.pictures import encode_picture
from lineament_daemon.client import Camera, Report, subscribe
from tests.daemon.bench import BLANK, WAIT_LIMIT_S, assert_truth, eventually, names


def test_a_result_has_the_truth_and_echoes_its_frame(bench, scene):
    result = bench.ask("größe 1", scene.image, time_ns=1234)
    assert_truth(result, scene, 0.2)
    expected = {"v": 1, "camera": "größe 1", "time_ns": 1234, "complete": True, "method": "auto", "dropped": 0}
    assert result.items() >= expected.items()
    assert Report.from_map(result).as_map() == result


def test_every_encoding(bench, scene):
    grey = scene.image
    frames = {"mono16": grey.astype(np.uint16) * 16, "png": encode_picture(grey), "jpeg": encode_picture(grey, ".jpg")}
    frames |= dict.fromkeys(["bgr8", "rgb8"], cv2.cvtColor(grey, cv2.COLOR_GRAY2BGR))
    frames |= {f"bayer_{order}8": grey for order in ("rggb", "bggr", "gbrg", "grbg")}
    for encoding, image in frames.items():
        assert_truth(bench.ask(encoding, image, encoding=encoding), scene)


@pytest.mark.parametrize("shape", [(1, 1), (1, 700), (3, 2), (400, 410), (479, 641)])
def test_an_empty_frame_of_any_size_is_ok(bench, shape):
    assert names(bench.ask("sizes", np.full(shape, 128, np.uint8))) == []


def test_broken_frames_get_errors_and_displace_no_valid_one(bench, scene):
    jpeg = encode_picture(scene.image, ".jpg")
    assert "truncated" in bench.ask("broken", jpeg[:2000])["error"]
    bench.send("broken", scene.image)
    bench.camera.publish_parts([b"broken", b"\xc1", b""])
    valid, garbled, short = bench.results_up_to("broken", bench.send("broken", b"123", encoding="mono8"))
    assert_truth(valid, scene)
    assert (garbled["status"], garbled["seq"], garbled["detections"], garbled["complete"]) == ("error", None, [], False)
    assert "width" in short["error"]
    bench.camera.publish_parts([b"\xff", b"", b""])
    assert "name" in bench.result(None)["error"]


def test_after_an_oversized_frame_the_daemon_reconnects(bench, scene):
    bench.send("huge", np.zeros((2500, 2500), np.uint8))
    eventually(lambda: any(event["event"] == "frames disconnected" for event in bench.log()))
    bench.wait_until_connected()
    assert_truth(bench.ask("huge", scene.image), scene)


def test_a_camera_may_restart(bench, scene):
    bench.ask("restarting", scene.image)
    bench.camera.close()
    bench.camera = Camera("", bench.daemon.frames, backlog=0)
    bench.camera.wait_for_daemon(WAIT_LIMIT_S)
    result = bench.ask("restarting", scene.image)
    assert (result["seq"], result["dropped"]) == (1, 0)
    assert_truth(result, scene)


def test_a_flood_is_accounted_for_and_starves_nobody(bench, scene):
    images = [scene.image, scene.image[::-1, ::-1].copy()]
    with closing(subscribe(bench.daemon.results, camera="modest")) as modest:
        eventually(lambda: bench.send("modest", BLANK) and modest.poll(0.05))
        for index in range(400):
            last = bench.send("flood", images[index % 2])
            if index == 200:
                between = bench.send("modest", scene.image)
        results = bench.results_up_to("flood", last)
        eventually(lambda: (modest.poll(0.05) or {}).get("seq") == between)
    assert len(results) < 400 == len(results) + sum(result["dropped"] for result in results)
    assert [result["seq"] for result in results] == sorted(result["seq"] for result in results)


def test_a_queue_answers_every_frame_in_order(bench, scene):
    seqs = [bench.send("queued", scene.image) for _ in range(30)]
    results = bench.results_up_to("queued", seqs[-1])
    assert [(result["seq"], result["status"]) for result in results] == [(seq, "ok") for seq in seqs]


def test_an_overflow_is_an_error_in_its_place(bench, scene):
    slow = encode_picture(cv2.resize(scene.image, None, fx=2, fy=2), ".jpg")
    seqs = [bench.send("short", slow) for _ in range(40)]
    results = bench.results_up_to("short", seqs[-1])
    assert [result["seq"] for result in results] == seqs
    assert {result.get("error") for result in results} == {None, "the queue of 2 frames overflowed"}


def test_imagezmq_in_both_modes(bench, scene):
    header = json.dumps({"msg": "pi", "dtype": "uint8", "shape": scene.image.shape}).encode()
    bench.camera.publish_parts([header, scene.image.tobytes()])
    assert_truth(bench.result("pi"), scene)
    with zmq.Context.instance().socket(zmq.REQ) as sender:
        sender.rcvtimeo = WAIT_LIMIT_S * 1000
        sender.connect(f"ipc://{bench.folder}/hub")
        for parts in ([header, scene.image], [b'{"msg": "pi"}', encode_picture(scene.image, ".jpg")]):
            sender.send_multipart(parts)
            assert sender.recv() == b"OK"
            assert_truth(bench.result("pi"), scene)


def test_a_subscription_gets_only_its_own_camera(bench):
    with subscribe(bench.daemon.results, camera="cam1", timeout_s=WAIT_LIMIT_S) as own:
        eventually(lambda: bench.send("cam1", BLANK) and own.poll(0.05))
        for name in ("cam10", "cam1/left", "cam1"):
            last = bench.ask(name, BLANK)["seq"]
        while (report := own.receive()).seq != last:
            assert report.camera == "cam1"


def test_a_camera_that_freezes_or_falls_silent_shows_and_recovers(bench, reconfigure, scene, run):
    reconfigure(after="watched.silent_after_s = 0.5")
    with zmq.Context.instance().socket(zmq.SUB) as beats:
        beats.rcvtimeo = WAIT_LIMIT_S * 1000
        beats.subscribe(b"heartbeat/")
        beats.connect(bench.daemon.results)
        with bench.streaming("watched", scene.image):
            eventually(lambda: bench.status("watched")["state"] == "frozen")
            assert_truth(bench.request("trigger", camera="watched")["result"], scene)
        while "camera watched is silent" not in (beat := msgpack.unpackb(beats.recv_multipart()[1]))["problems"]:
            pass
    assert (beat["healthy"], beat["cameras"]["watched"]) == (False, {"state": "silent"})
    shown = run("status", "--control", bench.daemon.control)
    assert "camera watched: silent" in shown.out
    assert "camera watched is silent" in shown.refusal
    shades = itertools.cycle([BLANK, BLANK + 1])
    eventually(lambda: bench.ask("watched", next(shades)) and bench.status("watched")["state"] == "live")


def test_watch(bench, scene, program):
    call = [program, "watch", "--results", bench.daemon.results, "--camera", "seen", "--count", "2", "--timeout", "20"]
    with bench.streaming("seen", scene.image):
        lines = subprocess.run(call, capture_output=True, text=True, check=True).stdout.splitlines()
    assert len(lines) == 2
    assert all(line.startswith("seen #") and placed.part.name in line for line in lines for placed in scene.truth)


def test_repeats_in_the_log_are_limited(bench):
    for _ in range(50):
        bench.ask("noisy", b"", encoding="mono8")
    assert bench.status("noisy")["state"] == "failing"
    events = eventually(lambda: [event for event in bench.log() if event.get("camera") == "noisy"])
    assert len(events) <= 10
    assert events[0].keys() >= {"event", "level", "timestamp", "error"}
