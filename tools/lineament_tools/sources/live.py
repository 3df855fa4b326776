"""Cameras on USB or the network, called again whenever they drop."""

from __future__ import annotations

import os
import re
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import click
import cv2

from lineament.errors import LineamentError
from lineament.runtime.arrays import Grey
from lineament_tools.sources.clocks import StreamClock, driver_age
from lineament_tools.sources.opencv import opened, pictures_of
from lineament_tools.terminal import console

RETRY_S = 1.0
STREAM_TIMEOUT_MS = 5000
_SCHEMES = ("rtsp", "http", "https")

Shots = Iterator[tuple[Grey, float]]  # each picture, and its age in seconds


@dataclass(frozen=True)
class Device:
    """A V4L2 camera."""

    name: str
    size: tuple[int, int] | None = None
    fps: float | None = None
    fourcc: str | None = None

    def shots(self) -> Shots:
        if not Path(self.name).exists():
            raise LineamentError("there is no such device")
        if not os.access(self.name, os.R_OK | os.W_OK):
            raise LineamentError("permission denied: join the group video")
        with opened(self.name, cv2.CAP_V4L2) as capture:
            if not capture.isOpened():
                raise LineamentError("it is in use, or is no V4L2 camera")
            self._set_up(capture)
            for picture, driver_s in pictures_of(capture):
                if self.size and picture.shape[::-1] != self.size:  # a driver silently takes its nearest size
                    raise LineamentError("it gives {}×{}, not {}×{}".format(*picture.shape[::-1], *self.size))
                yield picture, driver_age(driver_s, time.monotonic())

    def _set_up(self, capture: cv2.VideoCapture) -> None:
        """In this order: the format decides which sizes there are, and the size which rates."""
        if self.fourcc:
            capture.set(cv2.CAP_PROP_FOURCC, int.from_bytes(self.fourcc.encode().ljust(4), "little"))
        if self.size:
            capture.set(cv2.CAP_PROP_FRAME_WIDTH, self.size[0])
            capture.set(cv2.CAP_PROP_FRAME_HEIGHT, self.size[1])
        if self.fps:
            capture.set(cv2.CAP_PROP_FPS, self.fps)


class Stream:
    """RTSP, or Motion JPEG over HTTP."""

    def __init__(self, url: str) -> None:
        scheme, _, rest = url.partition("://")
        self._scheme = scheme.lower()
        if self._scheme not in _SCHEMES:
            raise LineamentError(f"a stream's address starts with one of {', '.join(f'{s}://' for s in _SCHEMES)}")
        self._url = f"{self._scheme}://{rest}"
        # Only the host is ever shown: some cameras take their password in the path. After a slash, an @ may end the
        # password or be part of it, and then no piece is surely the host.
        authority, *path = re.split("[/?#]", rest, maxsplit=1)
        self.name = f"{self._scheme}://{'…' if '@' in ''.join(path) else authority.rpartition('@')[2]}"

    def shots(self) -> Shots:
        settings = {
            cv2.CAP_PROP_OPEN_TIMEOUT_MSEC: 2 * STREAM_TIMEOUT_MS,  # it waits for a key frame
            cv2.CAP_PROP_READ_TIMEOUT_MSEC: STREAM_TIMEOUT_MS,
            cv2.CAP_PROP_N_THREADS: 1,  # each further one holds a frame back
        }
        with opened(self._url, cv2.CAP_FFMPEG, settings) as capture:
            if not capture.isOpened():
                raise LineamentError("no stream opens: check the address, path and password")
            clock = StreamClock()
            for picture, stream_s in pictures_of(capture):
                # Motion JPEG has no stamps, and FFmpeg makes some up.
                age_s = clock.age(stream_s if self._scheme == "rtsp" else 0.0, time.monotonic())
                if age_s is not None:
                    yield picture, age_s


def reconnecting(source: Device | Stream) -> Shots:
    """Never ends. Each change of state is said once."""
    trouble: str | None = ""
    while True:
        try:
            for picture, age_s in source.shots():
                if trouble is not None:
                    trouble = None
                    click.echo(f"{source.name}: connected, {picture.shape[1]}×{picture.shape[0]}", err=True)
                yield picture, age_s
            cause = "no frame comes"
        except (LineamentError, cv2.error) as error:
            cause = str(error).strip()
        if cause != trouble:
            console.warn(f"{source.name}: {cause}; trying again")
        trouble = cause
        time.sleep(RETRY_S)
