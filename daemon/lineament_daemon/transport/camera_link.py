"""The daemon's side of a camera that takes commands: it can be fired, and its exposure can be set.

Such a camera announces itself with heartbeats among its frames. Commands go back on the same connection.
"""

from __future__ import annotations

import time
from collections.abc import Callable
from dataclasses import dataclass

from lineament_daemon.protocol import HEARTBEAT_S, Map, TriggerMode

_LINK_TIMEOUT_S = 3 * HEARTBEAT_S  # A camera without a heartbeat for this long gets no commands.


@dataclass(slots=True)
class CameraHeartbeat:
    """What a camera says about itself."""

    arrived: float  # This is the arrival time by `time.monotonic`.
    trigger: TriggerMode | None  # This is None for a camera that runs freely.
    requested_exposure_us: float | None  # The camera has obeyed this request. None stands for its own exposure.
    error: str | None  # This says why it has not obeyed the last request.
    reply: Callable[[Map], None] | None = None  # This sends a command to the camera, from any thread.


class CameraLink:
    """Sends commands to one camera for as long as its heartbeats come."""

    def __init__(self, name: str) -> None:
        self._name = name
        self._heartbeat: CameraHeartbeat | None = None
        self._exposure_us: float | None = None

    @property
    def _recent(self) -> CameraHeartbeat | None:
        heartbeat = self._heartbeat
        return heartbeat if heartbeat and time.monotonic() - heartbeat.arrived < _LINK_TIMEOUT_S else None

    @property
    def trigger(self) -> TriggerMode | None:
        """Return how the camera is triggered, or None if it runs freely or its heartbeats have stopped."""
        return heartbeat.trigger if (heartbeat := self._recent) else None

    @property
    def problem(self) -> str | None:
        """Return why the camera does not have the wanted exposure, or None."""
        if self._heartbeat:
            return self._heartbeat.error
        return None if self._exposure_us is None else "its exposure cannot be set, because it takes no commands"

    def receive(self, heartbeat: CameraHeartbeat) -> None:
        """Note a heartbeat, and correct the exposure, which a restart of either side may have left wrong."""
        self._heartbeat = heartbeat
        if heartbeat.requested_exposure_us != self._exposure_us or heartbeat.error:
            self._send()

    def set_exposure(self, exposure_us: float | None) -> None:
        """Have the camera use this exposure from now on, or its own again for None."""
        if exposure_us != self._exposure_us:
            self._exposure_us = exposure_us
            self._send()

    def is_outdated(self, requested_exposure_us: float | None) -> bool:
        """Return whether a frame with this header value was taken before the camera obeyed `set_exposure`."""
        return self._recent is not None and requested_exposure_us != self._exposure_us

    def fire(self, trigger_id: int) -> bool:
        """Have the camera expose one frame that carries this id. Return False if it cannot be fired now."""
        return self.trigger == "software" and self._send(trigger_id=trigger_id)

    def _send(self, **keys: int) -> bool:
        """Send a command, and return whether that was possible. Each command repeats the wanted exposure."""
        if (heartbeat := self._recent) is None or heartbeat.reply is None:
            return False
        heartbeat.reply({"camera": self._name, "exposure_us": self._exposure_us, **keys})
        return True
