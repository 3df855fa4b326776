"""All that a gateway may ask of the daemon."""

from __future__ import annotations

from collections.abc import Mapping
from contextlib import suppress

from lineament.errors import LineamentError
from lineament_daemon.control.operations import Operations
from lineament_daemon.monitoring.health import Health
from lineament_daemon.pipeline.active_setup import ActiveSetup
from lineament_daemon.pipeline.cameras import Cameras
from lineament_daemon.protocol import Map

ALLOWED = frozenset({"status", "models", "select", "trigger"})
PACE_S = 0.001  # the pause after each of a peer's requests: a flood must leave the interpreter to the searches


class GatewayApi:
    def __init__(self, operations: Operations, setup: ActiveSetup, cameras: Cameras, health: Health) -> None:
        self._operations = operations
        self._setup, self._cameras, self.health = setup, cameras, health

    @property
    def numbers(self) -> Mapping[str, int]:
        return self._setup.config.gateways.numbers

    async def ask(self, request: object) -> Map:
        """As `Operations.handle`, but a frozen camera fails a trigger, with `frozen`: its picture is an old one."""
        reply = await self._operations.handle(request, ALLOWED)
        if reply["ok"] and "result" in reply and (error := self.frozen(reply["result"]["camera"])):
            del reply["result"]
            reply |= {"ok": False, "frozen": True, "error": error}
        return reply

    def frozen(self, camera: str) -> str | None:
        with suppress(LineamentError):  # a reload may just have forgotten it
            if self._cameras.named(camera).state == "frozen":
                return f"camera {camera} repeats the same frame; for a source that may, set frozen_after = 0"
        return None
