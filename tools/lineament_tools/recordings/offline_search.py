"""Search recorded frames in this process, with the daemon's own pipeline code."""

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


class OfflineSearch:
    """A callable that returns the message that a daemon with this configuration would publish for a frame.

    It opens no socket, so a running station's configuration can be checked without any result reaching its robot.
    """

    def __init__(self, config: Config) -> None:
        self._config = config
        self._cameras: dict[str, tuple[CameraState, LiveLibrary]] = {}
        self._latest_library: LiveLibrary | None = None

    def __call__(self, frame: Frame) -> Map:
        camera, library = self._cameras.get(frame.camera or "") or self._add_camera(frame.camera or "")
        frame = replace(frame, arrived=time.monotonic())
        try:
            image = frame.image(camera.depth_memory, colour=library.snapshot.uses_colour)
            result = camera.finder.find(library.snapshot, image, camera.options, camera.job, frame.time_ns)
        except LineamentError as error:
            return error_message(frame, str(error), camera.options.method, 0)
        return result_message(frame, result, 0)

    def _add_camera(self, name: str) -> tuple[CameraState, LiveLibrary]:
        """Set up a camera on its first frame, reusing the models that are already loaded."""
        settings = self._config.camera(name)
        with console.compile_progress():
            self._latest_library = LiveLibrary(replace(self._config, cameras={name: settings}), self._latest_library)
        self._cameras[name] = CameraState(name, settings), self._latest_library
        return self._cameras[name]
