"""The Python client, and what a trigger says when it times out."""

import msgpack
import pytest

from lineament import records
from lineament_daemon.client import Camera, NoAnswer, Report, trigger
from tests.daemon.bench import BLANK


def test_every_record_comes_back_as_it_was_sent():
    world = records.WorldPose(1.0, 2.0, 3.0)
    unseen = records.GaugeReading("bore", None, "mm", False)
    inspection = records.Inspection(False, 2.0, 0.1, (records.Defect("extra_hole", 1, 2, 3, 4),), (unseen,))
    picks = (records.Pick("a", 1, 2, 3, True, world),)
    part = records.Detection(
        "a", 1, 2, 3, 1, False, 0.9, 1, 1, velocity=(1.0, 2.0), world=world, picks=picks, inspection=inspection
    )
    report = Report((part,), (records.Unknown((1, 2, 3, 4), ("b",)),), verdict=records.Verdict(False, ("c",)), seq=3)
    assert Report.from_map(msgpack.unpackb(msgpack.packb(report.as_map()))) == report


def test_a_frame_that_nobody_would_get_times_out(tmp_path):
    with Camera("lonely", f"ipc://{tmp_path}/frames") as camera:
        with pytest.raises(NoAnswer, match="no daemon subscribed"):
            camera.publish_frame(BLANK, timeout_s=0.05)
        assert camera.publish_frame(bytearray(b"\x89PNG")) == 1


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
