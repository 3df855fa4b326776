"""Today's answers to recorded frames, by the daemon's own search run in this process."""

from __future__ import annotations

import time
from dataclasses import replace

from lineament.errors import LineamentError
from lineament_daemon.config.settings import Config
from lineament_daemon.pipeline.answers import error_message, result_message
from lineament_daemon.pipeline.cameras import CameraState
from lineament_daemon.pipeline.recognition import LiveLibrary
from lineament_daemon.protocol import Map
from lineament_daemon.transport.frames import Frame
from lineament_tools.terminal import console


class OwnSearch:
    """It opens no socket, so a station's own configuration can be checked beside it without a robot hearing of it."""

    def __init__(self, config: Config) -> None:
        self._config = config
        self._cameras: dict[str, tuple[CameraState, LiveLibrary]] = {}
        self._last: LiveLibrary | None = None

    def __call__(self, frame: Frame) -> Map:
        camera, library = self._cameras.get(frame.camera or "") or self._admit(frame.camera or "")
        frame = replace(frame, arrived=time.monotonic())
        try:
            image = frame.image(camera.grey_of)
            result = camera.finder.find(library.catalogue, image, camera.options, camera.job, frame.time_ns)
        except LineamentError as error:
            return error_message(frame, str(error), camera.options.method, 0)
        return result_message(frame, result, 0)

    def _admit(self, name: str) -> tuple[CameraState, LiveLibrary]:
        settings = self._config.camera(name)
        with console.compiling():
            self._last = LiveLibrary(replace(self._config, cameras={name: settings}), self._last)
        self._cameras[name] = CameraState(name, settings), self._last
        return self._cameras[name]
