"""The interface through which the gateways use the daemon."""

from __future__ import annotations

from collections.abc import Mapping
from contextlib import suppress

from lineament.errors import LineamentError
from lineament_daemon.control.operations import Operations
from lineament_daemon.monitoring.health import Health
from lineament_daemon.pipeline.active_setup import ActiveSetup
from lineament_daemon.pipeline.camera_line import CameraLine
from lineament_daemon.pipeline.cameras import Cameras
from lineament_daemon.protocol import Map

ALLOWED_OPERATIONS = frozenset({"status", "models", "select", "trigger", "recipe", "recipes", "take", "counters"})
REQUEST_PAUSE_S = 0.001  # A gateway pauses this long after each request, so that a flood leaves the GIL to searches.


class GatewayApi:
    """The control operations and the state that a gateway may use."""

    def __init__(self, operations: Operations, setup: ActiveSetup, cameras: Cameras, health: Health) -> None:
        self._operations = operations
        self._setup = setup
        self._cameras = cameras
        self.health = health

    @property
    def numbers(self) -> Mapping[str, int]:
        """Return the configured number of each model, by its name."""
        return self._setup.config.gateways.numbers

    def line(self, camera: str | None) -> CameraLine | None:
        """Return the line of the named camera, or of the only camera if there is exactly one."""
        if camera is not None:
            return self._cameras.line(camera)
        cameras = self._cameras.all()
        return cameras[0].line if len(cameras) == 1 else None

    async def ask(self, request: object, controller: str | None = None) -> Map:
        """Answer a request like `Operations.handle`, but fail a frozen camera's trigger, with the key `frozen`.

        The picture of a frozen camera is an old one, so a robot must not move on its result.
        """
        reply = await self._operations.handle(request, ALLOWED_OPERATIONS, controller)
        if reply["ok"] and "result" in reply and (error := self.frozen_error(reply["result"]["camera"])):
            del reply["result"]
            reply |= {"ok": False, "frozen": True, "error": error}
        return reply

    def frozen_error(self, camera: str) -> str | None:
        """Return an error message if the camera is frozen, and otherwise None."""
        with suppress(LineamentError):  # A reload may just have removed the camera.
            if self._cameras.named(camera).state == "frozen":
                return f"camera {camera} repeats the same frame; if that is normal for it, set frozen_after = 0"
        return None
