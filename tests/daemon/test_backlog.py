"""The detection of queued frames, on simulated arrival times."""

import pytest

from lineament_daemon.transport.backlog import BacklogDetector

STALL_START_S = 10.0


@pytest.mark.parametrize("period_s", [0.005, 0.033, 0.2, 0.9])
@pytest.mark.parametrize("drain_ratio", [1.1, 1.2, 1.5, 4, 100])
@pytest.mark.parametrize("stall_s", [0.5, 4])
def test_every_delayed_frame_is_marked_and_the_marking_ends(period_s, drain_ratio, stall_s):
    detector, resumed, arrived, marked = BacklogDetector(), STALL_START_S + stall_s, -1.0, []
    for index in range(round(70 / period_s)):
        sent = index * period_s
        if sent > STALL_START_S and arrived < resumed:
            detector.record_stall(resumed, stall_s)
            arrived = resumed
        arrived = max(sent, arrived + period_s / drain_ratio)
        if detector.record_arrival(arrived):
            marked.append(arrived)
        else:
            assert arrived - sent < max(0.1, period_s)
    caught_up = resumed + stall_s / (drain_ratio - 1)
    assert resumed <= min(marked, default=resumed) <= max(marked, default=resumed) < caught_up + 0.6 + 2 * period_s


def test_a_camera_that_starts_during_a_stall_is_trusted_in_the_end():
    detector = BacklogDetector()
    detector.record_stall(3600.0, 3600.0)
    assert [detector.record_arrival(3600 + index / 30) for index in range(330)] == [True] * 300 + [False] * 30


@pytest.mark.parametrize("new_period_s", [0.02, 0.04, 0.2])
def test_the_marking_ends_although_frames_were_dropped_or_the_rate_has_changed(new_period_s):
    detector, resumed = BacklogDetector(), STALL_START_S + 4
    for index in range(250):
        detector.record_arrival(index * 0.04)
    detector.record_stall(resumed, 4)
    arrivals = [resumed + index * new_period_s for index in range(1000)]
    last_marked = max(filter(detector.record_arrival, arrivals))
    assert last_marked - resumed < (2 if new_period_s == 0.04 else 10)
