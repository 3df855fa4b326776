"""The Python client, and what a trigger says when it times out."""

from dataclasses import replace

import msgpack
import numpy as np
import pytest
import zmq

from lineament import records
from lineament_daemon.client import Camera, NoAnswer, Report, trigger
from lineament_daemon.transport.frames import read_frame
from tests.daemon.bench import BLANK


def test_every_record_comes_back_as_it_was_sent():
    world = records.WorldPose(1.0, 2.0, 3.0)
    unseen = records.GaugeReading("bore", None, "mm", False)
    inspection = records.Inspection(False, 2.0, 0.1, (records.Defect("extra_hole", 1, 2, 3, 4),), (unseen,))
    picks = (records.Pick("a", 1, 2, 3, True, world),)
    part = records.Detection(
        "a", 1, 2, 3, 1, False, 0.9, 1, 1, velocity=(1.0, 2.0), world=world, picks=picks, inspection=inspection
    )
    part = replace(part, confidence=0.9, view=2)
    report = Report((part,), (records.Unknown((1, 2, 3, 4), ("b",)),), verdict=records.Verdict(False, ("c",)), seq=3)
    assert Report.from_map(msgpack.unpackb(msgpack.packb(report.as_map()))) == report


def test_a_frame_that_nobody_would_get_times_out(tmp_path):
    with Camera("lonely", f"ipc://{tmp_path}/frames") as camera:
        with pytest.raises(NoAnswer, match="no daemon subscribed"):
            camera.publish_frame(BLANK, timeout_s=0.05)
        assert camera.publish_frame(bytearray(b"\x89PNG")) == 1


def test_a_camera_sends_colour_depth_and_byte_order(tmp_path):
    orange = np.tile(np.uint8([20, 120, 240, 0]), (4, 4, 1))
    endpoint = f"ipc://{tmp_path}/frames"
    with Camera("a", endpoint) as camera, zmq.Context.instance().socket(zmq.SUB) as daemon:
        daemon.subscribe(b"")
        daemon.connect(endpoint)
        for image in (orange, orange[..., :3], np.full((4, 4), 321, ">u2")):
            camera.publish_frame(image, bit_depth=12, timeout_s=20)
        frames = [read_frame(list(map(memoryview, daemon.recv_multipart())), 0) for _ in range(3)]
    assert [frame.image(colour=True)[0, 0].tolist() for frame in frames] == [[20, 120, 240], [20, 120, 240], 20]


def test_a_timeout_names_its_cause(bench):
    def cause(camera, timeout_s=0.15):
        with pytest.raises(TimeoutError) as failure:
            trigger(camera, bench.daemon.control, timeout_s=timeout_s)
        return str(failure.value)

    assert "has never sent a frame, unlike '" in cause("misspelt")
    bench.ask("resting", BLANK)
    assert "sent no frame in that time" in cause("resting")
    bench.ask("slow", BLANK)
    with bench.streaming("slow", BLANK):
        assert "within its latency of 300 ms" in cause("slow")
