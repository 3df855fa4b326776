from contextlib import suppress

import structlog

from lineament_daemon.monitoring.logs import RepeatLimiter


def test_repeats_are_counted_and_hide_no_other_camera(monkeypatch):
    limiter, passed = RepeatLimiter(), []
    for now, camera in [(0, "a")] * 20 + [(1, "b"), (11, "a")]:
        monkeypatch.setattr("time.monotonic", lambda now=now: now)
        with suppress(structlog.DropEvent):
            passed.append(limiter(None, "warning", {"event": "frame failed", "camera": camera}))
    assert [(event["camera"], event.get("suppressed")) for event in passed[4:]] == [("a", None), ("b", None), ("a", 15)]
