"""Video files and folders of pictures."""

from __future__ import annotations

import re
from collections.abc import Iterator
from pathlib import Path

import cv2

from lineament.errors import LineamentError
from lineament.files.pictures import SUFFIXES, GreyStream, read_pixels
from lineament.runtime.arrays import Grey
from lineament_tools.sources.opencv import opened, pictures_of
from lineament_tools.terminal import console
from lineament_tools.terminal.arguments import files_in

DEFAULT_FPS = 10.0  # for what has no pace of its own

Shots = Iterator[tuple[Grey, float]]  # each picture, and the seconds since the one before


def stored_shots(path: Path, fps: float | None, loop: bool) -> Shots:
    """`fps` replaces a video's own pace."""
    path.stat()  # names a missing file as that
    still = path.is_dir() or path.suffix.lower() in SUFFIXES - {".gif"}
    while True:
        empty = True
        for shot in _pictures(path, fps or DEFAULT_FPS) if still else _video(path, fps):
            empty = False
            yield shot
        if empty:
            raise LineamentError(f"{path} holds no {'picture' if still else 'video'} that can be read")
        if not loop:
            return


def _pictures(path: Path, fps: float) -> Shots:
    grey_of = GreyStream()
    for file in sorted(files_in([path], SUFFIXES), key=_as_numbered):
        try:
            yield grey_of(read_pixels(file)), 1 / fps
        except LineamentError as error:
            if file == path:
                raise
            console.warn(f"skipped {error}")


def _as_numbered(file: Path) -> list[str | int]:
    """Puts frame2 before frame10."""
    return [int(word) if index % 2 else word for index, word in enumerate(re.split("([0-9]+)", str(file).casefold()))]


def _video(path: Path, fps: float | None) -> Shots:
    with opened(str(path.absolute()), cv2.CAP_FFMPEG) as capture:  # absolute, or "a:b.mp4" would name a protocol
        rate = capture.get(cv2.CAP_PROP_FPS)
        usual_s, last_s = 1 / (fps or (rate if rate > 0 else DEFAULT_FPS)), None
        for picture, at_s in pictures_of(capture):
            yield picture, usual_s if fps or last_s is None or at_s <= last_s else at_s - last_s
            last_s = at_s
