"""`lineament`, with a wall clock that a test can step and searches that it can hang, through files in $MEDDLE."""

import os
import time
from pathlib import Path

from lineament_daemon.pipeline.recognition import Finder
from lineament_tools.cli import main

folder, true_ns, find = Path(os.environ["MEDDLE"]), time.time_ns, Finder.find


def stepped_ns():
    return true_ns() + int((folder / "step_s").read_text() or 0) * 10**9


def hanging_find(finder, catalogue, image, *more, **named):
    while image.shape == (7, 7) and (folder / "hang").exists():
        time.sleep(0.01)
    if (folder / "crash").exists():
        raise MemoryError
    return find(finder, catalogue, image, *more, **named)


time.time_ns, time.time, Finder.find = stepped_ns, lambda: stepped_ns() / 1e9, hanging_find
main()
