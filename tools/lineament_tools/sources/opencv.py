"""Read grey pictures through OpenCV's VideoCapture."""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import contextmanager

import cv2

from lineament.files.pictures import to_grey
from lineament.runtime.arrays import Grey


@contextmanager
def open_capture(source: str | int, backend: int, settings: dict[int, int] | None = None) -> Iterator[cv2.VideoCapture]:
    """Yield a VideoCapture with its logging silenced, and release it afterwards."""
    # OpenCV and FFmpeg would log every failed attempt, and would quote a stream's password.
    os.environ.setdefault("OPENCV_FFMPEG_LOGLEVEL", "-8")
    if "OPENCV_LOG_LEVEL" not in os.environ:
        cv2.utils.logging.setLogLevel(cv2.utils.logging.LOG_LEVEL_SILENT)
    capture = cv2.VideoCapture(source, backend, [number for pair in (settings or {}).items() for number in pair])
    try:
        yield capture
    finally:
        capture.release()


def read_pictures(capture: cv2.VideoCapture) -> Iterator[tuple[Grey, float]]:
    """Yield each picture with the source's timestamp in seconds, until a read fails."""
    while True:
        delivered, pixels = capture.read()
        if not delivered:
            return
        yield to_grey(pixels), capture.get(cv2.CAP_PROP_POS_MSEC) / 1000
