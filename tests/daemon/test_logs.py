import os
import subprocess
import sys
from contextlib import suppress

import pytest
import structlog

from lineament_daemon.monitoring.logs import RepeatLimiter


def test_repeats_are_counted_and_hide_no_other_camera(monkeypatch):
    limiter, passed = RepeatLimiter(), []
    for now, camera in [(0, "a")] * 20 + [(1, "b"), (11, "a")]:
        monkeypatch.setattr("time.monotonic", lambda now=now: now)
        with suppress(structlog.DropEvent):
            passed.append(limiter(None, "warning", {"event": "frame failed", "camera": camera}))
    assert [(event["camera"], event.get("suppressed")) for event in passed[4:]] == [("a", None), ("b", None), ("a", 15)]


@pytest.mark.parametrize(("journal", "start"), [("log", "<4>{"), ("other", "{")])
def test_only_lines_for_the_journal_have_a_priority(tmp_path, journal, start):
    code = "from lineament_daemon.monitoring.logs import *; start_logging(); logging.warning('a'); flush_log(20)"
    (tmp_path / "other").touch()
    with (tmp_path / "log").open("w") as log:
        stream = (tmp_path / journal).stat()
        environment = os.environ | {"JOURNAL_STREAM": f"{stream.st_dev}:{stream.st_ino}"}
        subprocess.run([sys.executable, "-c", code], stderr=log, env=environment, check=True)
    assert (tmp_path / "log").read_text().startswith(start)
