"""The protocol for triggered cameras, as a publisher of the user's own would speak it."""

import time

import msgpack

from lineament_daemon.transport.camera_link import CameraHeartbeat, CameraLink
from tests.daemon.bench import BLANK


def layout(image):
    return {"encoding": "mono8", "height": image.shape[0], "width": image.shape[1]}


def test_a_burst_of_pulses_is_answered_frame_by_frame(bench, scene):
    for seq in range(20):
        header = layout(scene.image) | {"seq": seq, "trigger": "hardware"}
        bench.camera.publish_parts([b"burst", msgpack.packb(header), (scene.image + seq % 2).tobytes()])
    results = bench.results_up_to("burst", 19)
    assert [(each["seq"], each["status"], each["dropped"]) for each in results] == [(n, "ok", 0) for n in range(20)]


def test_keys_of_the_same_names_with_another_meaning_change_nothing(bench):
    header = layout(BLANK) | {"seq": 1, "trigger": 4, "trigger_id": "x", "heartbeat": True, "error": "none"}
    bench.camera.publish_parts([b"older publisher", msgpack.packb(header), BLANK.tobytes()])
    assert bench.result("older publisher")["status"] == "ok"


def test_commands_follow_the_wanted_exposure_and_end_with_the_heartbeats():
    link, sent = CameraLink("a"), []
    link.set_exposure(500)
    assert "takes no commands" in link.problem and not link.fire(1) and not link.is_outdated(None)
    link.receive(CameraHeartbeat(time.monotonic(), "software", None, None, sent.append))
    assert link.fire(2) and link.is_outdated(None) and not link.is_outdated(500)
    link.receive(CameraHeartbeat(time.monotonic(), "software", 500, None, sent.append))
    assert sent == [{"camera": "a", "exposure_us": 500}, {"camera": "a", "exposure_us": 500, "trigger_id": 2}]
    link.receive(CameraHeartbeat(time.monotonic() - 4, "software", 500, None, sent.append))
    assert link.trigger is None and not link.fire(3)
