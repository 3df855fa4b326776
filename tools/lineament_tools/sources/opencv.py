"""Read grey or BGR pictures through OpenCV's VideoCapture."""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import contextmanager

import cv2

from lineament.errors import LineamentError
from lineament.files.pictures import decode_picture, to_8_bit
from lineament.runtime.arrays import Grey
from lineament_tools.terminal import console

_JPEG_CODECS = (b"MJPG", b"JPEG")  # These are the four-character codes of Motion JPEG.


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


def read_pictures(capture: cv2.VideoCapture, backend: int) -> Iterator[tuple[Grey, float]]:
    """Yield each picture with the source's timestamp in seconds, until a read fails. Damaged JPEGs are left out."""
    undecoded = _ask_for_undecoded_jpegs(capture, backend)
    warned = False
    while True:
        delivered, data = capture.read()
        if not delivered:
            return
        try:
            picture = decode_picture(data.tobytes(), colour=True) if undecoded else to_8_bit(data, colour=True)
        except LineamentError as error:
            if not warned:
                console.warn(f"frames that cannot be read are left out: {error}")
            warned = True
        else:
            yield picture, capture.get(cv2.CAP_PROP_POS_MSEC) / 1000


def _ask_for_undecoded_jpegs(capture: cv2.VideoCapture, backend: int) -> bool:
    """Have a Motion JPEG source deliver each frame's bytes, and return whether it will.

    OpenCV would fill a truncated frame in from the previous one, and would scale every frame to the first one's size.
    """
    codec = (int(capture.get(cv2.CAP_PROP_FOURCC)) % 2**32).to_bytes(4, "little")
    if codec.upper() not in _JPEG_CODECS:
        return False
    return capture.set(cv2.CAP_PROP_CONVERT_RGB, 0) if backend == cv2.CAP_V4L2 else capture.set(cv2.CAP_PROP_FORMAT, -1)
