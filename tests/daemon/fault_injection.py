"""Runs `lineament` with faults that a test injects through files in $FAULT_FOLDER: clock steps, hangs and crashes."""

import os
import time
from pathlib import Path

from lineament_daemon.pipeline.finder import CameraFinder
from lineament_tools.cli import main

folder = Path(os.environ["FAULT_FOLDER"])
true_ns = time.time_ns
find = CameraFinder.find


def stepped_ns():
    return true_ns() + int((folder / "step_s").read_text() or 0) * 10**9


def hanging_find(finder, snapshot, image, *args, **kwargs):
    while image.shape == (7, 7) and (folder / "hang").exists():
        time.sleep(0.01)
    if (folder / "crash").exists():
        raise MemoryError
    return find(finder, snapshot, image, *args, **kwargs)


time.time_ns = stepped_ns
time.time = lambda: stepped_ns() / 1e9
CameraFinder.find = hanging_find
main()
