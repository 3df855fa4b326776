"""Video files and folders of pictures."""

from __future__ import annotations

import re
from collections.abc import Iterator
from pathlib import Path

import cv2

from lineament.errors import LineamentError
from lineament.files.bit_depth import DepthMemory
from lineament.files.pictures import SUFFIXES, read_pixels, to_8_bit
from lineament.runtime.arrays import Grey
from lineament_tools.sources.opencv import open_capture, read_pictures
from lineament_tools.terminal import console
from lineament_tools.terminal.arguments import expand_folders

DEFAULT_FPS = 10.0  # A source without a frame rate of its own plays at this rate.

StoredFrames = Iterator[tuple[Grey, float]]  # Each item is a picture and the seconds since the previous one.


def stored_frames(path: Path, fps: float | None, loop: bool) -> StoredFrames:
    """Yield the frames of a video, a picture or a folder. `fps` overrides a video's own frame rate."""
    path.stat()  # This gives a missing file its usual error message.
    is_pictures = path.is_dir() or path.suffix.lower() in SUFFIXES - {".gif"}
    while True:
        empty = True
        for frame in _picture_frames(path, fps or DEFAULT_FPS) if is_pictures else _video_frames(path, fps):
            empty = False
            yield frame
        if empty:
            raise LineamentError(f"{path} holds no {'picture' if is_pictures else 'video'} that can be read")
        if not loop:
            return


def _picture_frames(path: Path, fps: float) -> StoredFrames:
    """Yield a picture, or a folder's pictures in natural order. Unreadable ones in a folder are skipped."""
    depth_memory = DepthMemory()
    for file in sorted(expand_folders([path], SUFFIXES), key=_natural_sort_key):
        try:
            yield to_8_bit(read_pixels(file, colour=True, upright=False), colour=True, depth=depth_memory), 1 / fps
        except LineamentError as error:
            if file == path:
                raise
            console.warn(f"skipped {error}")


def _natural_sort_key(file: Path) -> list[str | int]:
    """Return a sort key that puts frame2 before frame10."""
    return [int(word) if index % 2 else word for index, word in enumerate(re.split("([0-9]+)", str(file).casefold()))]


def _video_frames(path: Path, fps: float | None) -> StoredFrames:
    """Yield a video's frames, with the intervals of its timestamps unless `fps` is given."""
    # FFmpeg would read a relative path such as "a:b.mp4" as a protocol.
    with open_capture(str(path.absolute()), cv2.CAP_FFMPEG) as capture:
        rate = capture.get(cv2.CAP_PROP_FPS)
        interval_s = 1 / (fps or (rate if rate > 0 else DEFAULT_FPS))
        last_s = None
        for picture, timestamp_s in read_pictures(capture, cv2.CAP_FFMPEG):
            yield picture, interval_s if fps or last_s is None or timestamp_s <= last_s else timestamp_s - last_s
            last_s = timestamp_s
