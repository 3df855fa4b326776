"""Read USB and network cameras, and reconnect whenever they fail."""

from __future__ import annotations

import os
import re
import ssl
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import cv2

from lineament.errors import LineamentError
from lineament.runtime.arrays import Grey
from lineament_tools.sources.clocks import StreamClock, driver_age
from lineament_tools.sources.opencv import open_capture, read_pictures
from lineament_tools.sources.reconnection import OnConnected, with_reconnection

STREAM_TIMEOUT_MS = 5000  # A stream that gives no frame for this long has failed.
_SCHEMES = ("rtsp", "http", "https")

LiveFrames = Iterator[tuple[Grey, float]]  # Each item is a picture and its age in seconds.


@dataclass(frozen=True)
class Device:
    """A V4L2 camera."""

    name: str
    size: tuple[int, int] | None = None
    fps: float | None = None
    fourcc: str | None = None

    def frames(self) -> LiveFrames:
        """Open the device, and yield each picture with its age until the device fails."""
        if not Path(self.name).exists():
            raise LineamentError("there is no such device")
        if not os.access(self.name, os.R_OK | os.W_OK):
            raise LineamentError("permission denied: join the group video")
        with open_capture(self.name, cv2.CAP_V4L2) as capture:
            if not capture.isOpened():
                raise LineamentError("it is in use, or is not a V4L2 camera")
            self._configure(capture)
            for picture, driver_s in read_pictures(capture, cv2.CAP_V4L2):
                if self.size and picture.shape[1::-1] != self.size:  # A driver silently picks its nearest size.
                    raise LineamentError("it gives {}×{}, not {}×{}".format(*picture.shape[1::-1], *self.size))
                yield picture, driver_age(driver_s, time.monotonic())

    def _configure(self, capture: cv2.VideoCapture) -> None:
        """Set the format, size and rate in that order, because each limits the choices for the next."""
        if self.fourcc:
            capture.set(cv2.CAP_PROP_FOURCC, int.from_bytes(self.fourcc.encode().ljust(4), "little"))
        if self.size:
            capture.set(cv2.CAP_PROP_FRAME_WIDTH, self.size[0])
            capture.set(cv2.CAP_PROP_FRAME_HEIGHT, self.size[1])
        if self.fps:
            capture.set(cv2.CAP_PROP_FPS, self.fps)


class Stream:
    """A network camera that sends RTSP, or Motion JPEG over HTTP."""

    def __init__(self, url: str) -> None:
        scheme, _, rest = url.partition("://")
        self._scheme = scheme.lower()
        if self._scheme not in _SCHEMES:
            raise LineamentError(f"a stream's address starts with one of {', '.join(f'{s}://' for s in _SCHEMES)}")
        self._url = f"{self._scheme}://{rest}"
        # Only the host is ever shown: some cameras take their password in the path. After a slash, an @ may end the
        # password or be part of it, and then the host cannot be told for certain.
        authority, *path = re.split("[/?#]", rest, maxsplit=1)
        self.name = f"{self._scheme}://{'…' if '@' in ''.join(path) else authority.rpartition('@')[2]}"

    def frames(self) -> LiveFrames:
        """Open the stream, and yield each picture with its age until the stream fails."""
        settings = {
            cv2.CAP_PROP_OPEN_TIMEOUT_MSEC: 2 * STREAM_TIMEOUT_MS,  # Opening waits for a key frame.
            cv2.CAP_PROP_READ_TIMEOUT_MSEC: STREAM_TIMEOUT_MS,
            cv2.CAP_PROP_N_THREADS: 1,  # Each further decoding thread delays the stream by a frame.
        }
        if self._scheme == "https":
            _use_system_certificates()
        with open_capture(self._url, cv2.CAP_FFMPEG, settings) as capture:
            if not capture.isOpened():
                certificate = "certificate, " if self._scheme == "https" else ""
                raise LineamentError(f"no stream opens: check the address, {certificate}path and password")
            clock = StreamClock()
            for picture, stream_s in read_pictures(capture, cv2.CAP_FFMPEG):
                # Motion JPEG has no timestamps, and FFmpeg makes some up.
                age_s = clock.age(stream_s if self._scheme == "rtsp" else 0.0, time.monotonic())
                if age_s is not None:
                    yield picture, age_s


def _use_system_certificates() -> None:
    """Have FFmpeg verify servers as Python does. The copy in OpenCV looks for certificates where it was built."""
    paths = ssl.get_default_verify_paths()
    for variable, path in ((paths.openssl_cafile_env, paths.cafile), (paths.openssl_capath_env, paths.capath)):
        if path:
            os.environ[variable] = path
    os.environ.setdefault(
        "OPENCV_FFMPEG_CAPTURE_OPTIONS", "tls_verify;1" + f"|ca_file;{paths.cafile}" * bool(paths.cafile)
    )


def frames_with_reconnection(source: Device | Stream) -> LiveFrames:
    """Yield a source's frames forever, reopening it after a failure."""

    def frames(on_connected: OnConnected) -> LiveFrames:
        for picture, age_s in source.frames():
            on_connected(picture.shape[1], picture.shape[0])
            yield picture, age_s

    return with_reconnection(source.name, frames)
