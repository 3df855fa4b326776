"""Publishes the frames of a GenICam camera, and fires it and sets its exposure when the daemon says so."""

from __future__ import annotations

import math
import time
from collections.abc import Generator, Iterator
from contextlib import suppress

from lineament.errors import LineamentError
from lineament_daemon.protocol import HEARTBEAT_S, Map
from lineament_tools.sources.aravis import library
from lineament_tools.sources.clocks import ExposureClock
from lineament_tools.sources.commanded_camera import CommandedCamera
from lineament_tools.sources.genicam_device import GenicamDevice, GenicamSettings, Grab, open_device
from lineament_tools.sources.reconnection import OnConnected, SettingError, with_reconnection
from lineament_tools.terminal import console

FRAME_TIMEOUT_S = 2.0  # A frame that is due must arrive within this time after its exposure.
_COMMAND_PERIOD_S = 0.02  # While frames are awaited, commands are read this often.
_LOSS_WARNING_PERIOD_S = 60.0  # Lost frames are reported at most this often.
_MAX_FRAME_ID_GAP = 1000  # A larger step of the camera's frame counter is no loss, but a wrap or a reset.
_GIGE_MAX_FRAME_ID = 0xFFFF  # GigE Vision 1 counts up to this, and then goes on with 1.
_INCOMPLETE = "the frame arrived incomplete or not at all"


class GenicamSource:
    """Runs one camera across its reconnections."""

    def __init__(self, device_id: str, settings: GenicamSettings, publisher: CommandedCamera, delay_s: float) -> None:
        library()  # A missing library is no reason to try again.
        self._device_id = device_id
        self._name = f"genicam:{device_id}" if device_id else "the GenICam camera"
        self._settings = settings
        self._publisher = publisher
        self._delay_s = delay_s
        self._own_exposure_us = settings.exposure_us  # Without a setting, this is read at the first connection.
        self._requested_exposure_us: float | None = None  # The camera has obeyed this request of the daemon's.
        self._exposure_error: str | None = None
        self._lost_frames = 0
        self._next_loss_warning = -math.inf

    def run(self) -> Generator[None]:
        """Publish for ever, and yield after each complete frame."""
        return with_reconnection(self._name, self._run_connection)

    def _run_connection(self, on_connected: OnConnected) -> Iterator[None]:
        """Open the camera, and serve it until it fails."""
        with open_device(self._device_id, self._settings) as device:
            self._start_connection(device)
            on_connected(*device.size)
            try:
                while True:
                    if time.monotonic() >= self._next_heartbeat or self._publisher.has_new_subscriber:
                        self._check_and_announce()
                    if self._serve_commanded_frame() if self._is_fired else self._serve_next_frame():
                        yield
            except (GeneratorExit, KeyboardInterrupt):
                with suppress(LineamentError):  # The next start would take a recipe's exposure for the camera's own.
                    self._obey_exposure(None)
                raise

    @property
    def _is_fired(self) -> bool:
        return self._settings.trigger == "software"

    def _start_connection(self, device: GenicamDevice) -> None:
        """Reset what belongs to one connection, and restore the exposure that the last one had."""
        self._device = device
        self._clock = ExposureClock()
        self._last_frame_id: int | None = None
        self._last_arrival = time.monotonic()
        self._next_heartbeat = -math.inf
        self._exposure_us = device.exposure_us()
        self._own_exposure_us = self._own_exposure_us or self._exposure_us
        # A frame that arrives before this time may have been exposed under the earlier request.
        self._exposure_settled_at = -math.inf
        self._earlier_request_us: float | None = None
        requested_us, self._requested_exposure_us = self._requested_exposure_us, None
        self._obey_exposure(requested_us)

    def _check_and_announce(self) -> None:
        """Publish a heartbeat, or raise LineamentError if the camera no longer works."""
        self._device.check_connection()
        self._exposure_us = self._device.exposure_us()  # An automatic exposure changes by itself.
        frame_period_s = max(1 / (self._settings.fps or 1), self._exposure_us / 1e6)
        if not self._settings.trigger and time.monotonic() - self._last_arrival > 2 * frame_period_s + FRAME_TIMEOUT_S:
            raise LineamentError("no frame arrives: check the firewall and the packet size")
        self._announce()

    def _announce(self) -> None:
        self._publisher.publish_heartbeat(self._header() | {"error": self._exposure_error})
        self._next_heartbeat = time.monotonic() + HEARTBEAT_S

    def _header(self) -> Map:
        """Return the keys that frames and heartbeats share."""
        return {"trigger": self._settings.trigger, "requested_exposure_us": self._requested_exposure_us}

    def _obey_exposure(self, requested_us: float | None) -> None:
        """Set the requested exposure, or the camera's own for None. A refusal is reported in the heartbeats."""
        error = None
        if requested_us != self._requested_exposure_us:
            try:
                self._change_exposure(requested_us)
            except SettingError as refusal:
                error = str(refusal)
        if error != self._exposure_error:
            self._exposure_error = error
            self._next_heartbeat = -math.inf

    def _change_exposure(self, requested_us: float | None) -> None:
        self._device.set_exposure(requested_us if requested_us is not None else self._own_exposure_us or 0)
        if not self._settings.trigger:  # A sensor that runs freely may take several frames to use a new exposure.
            self._device.stop()
            self._device.start()
            self._last_frame_id = None
        earlier_us, self._exposure_us = self._exposure_us, self._device.exposure_us()
        self._exposure_settled_at = time.monotonic() + max(earlier_us, self._exposure_us) / 1e6
        self._earlier_request_us, self._requested_exposure_us = self._requested_exposure_us, requested_us
        self._clock = ExposureClock()  # Some cameras stamp the end of the exposure.

    def _serve_commanded_frame(self) -> bool:
        """Wait for a command, and fire the camera if it says so. Return whether a complete frame was published."""
        command = self._publisher.next_command(max(self._next_heartbeat - time.monotonic(), 0))
        if command is None:
            return False
        self._obey_exposure(command.exposure_us)
        if command.trigger_id is None:
            return False
        header = self._header() | {"trigger_id": command.trigger_id}
        if self._exposure_error:
            self._publisher.publish(header | {"error": self._exposure_error})
            return False
        try:
            while self._device.grab(0):  # No trigger waits for these frames.
                pass
            fired_at = time.monotonic()
            self._device.fire()
            grab = self._await_frame(fired_at)
        except LineamentError as error:  # The camera is opened again, so a late frame cannot answer the next trigger.
            self._publisher.publish(header | {"error": str(error)})
            raise
        return self._publish(grab, header, earliest_exposure=fired_at)

    def _await_frame(self, fired_at: float) -> Grab:
        """Return the first frame that arrives after this monotonic time, or an incomplete one, or raise an error."""
        deadline = fired_at + self._exposure_us / 1e6 + FRAME_TIMEOUT_S
        while time.monotonic() < deadline:
            if (grab := self._device.grab(_COMMAND_PERIOD_S)) and (grab.pixels is None or grab.arrived_s >= fired_at):
                return grab
            if time.monotonic() >= self._next_heartbeat:  # An exposure may last for many seconds.
                self._announce()
        raise LineamentError("it sent no frame after a trigger")

    def _serve_next_frame(self) -> bool:
        """Wait a moment for a frame that no command has fired. Return whether a complete one was published."""
        while command := self._publisher.next_command(0):
            self._obey_exposure(command.exposure_us)
        if (grab := self._device.grab(_COMMAND_PERIOD_S)) is None:
            return False
        self._last_arrival = time.monotonic()
        header = self._header()
        # The first frame after a restart may have been under way before it, however late it arrives.
        restarted = self._last_frame_id is None and self._exposure_settled_at > -math.inf
        if grab.arrived_s < self._exposure_settled_at or (restarted and not self._settings.trigger):
            header["requested_exposure_us"] = self._earlier_request_us
        if grab.pixels is not None:
            for _ in range(frames_between(self._last_frame_id, grab.frame_id)):
                self._publish_loss(self._header())
            self._last_frame_id = grab.frame_id
        elif self._last_frame_id is not None:
            self._last_frame_id += 1
        return self._publish(grab, header)

    def _publish(self, grab: Grab, header: Map, earliest_exposure: float = -math.inf) -> bool:
        """Publish a frame with the Unix time of its exposure, or its loss. Return whether it was complete."""
        if grab.pixels is None or grab.layout is None:
            self._publish_loss(header)
            return False
        exposed_at = self._clock.exposure_start(grab.camera_s, grab.arrived_s, self._exposure_us / 1e6)
        age_s = time.monotonic() - max(exposed_at - self._delay_s, earliest_exposure)
        self._publisher.publish(header | grab.layout | {"time_ns": time.time_ns() - round(age_s * 1e9)}, grab.pixels)
        return True

    def _publish_loss(self, header: Map) -> None:
        """Answer a lost frame with an error if it was triggered, and otherwise leave a gap in `seq`."""
        if self._settings.trigger:
            self._publisher.publish(header | {"error": _INCOMPLETE})
        else:
            self._publisher.seq += 1
        self._lost_frames += 1
        if time.monotonic() >= self._next_loss_warning:
            self._next_loss_warning = time.monotonic() + _LOSS_WARNING_PERIOD_S
            lost = console.format_count(self._lost_frames, "frame")
            console.warn(f"{self._name}: {lost} lost or incomplete so far; check the cable and the bandwidth")


def frames_between(last_id: int | None, frame_id: int) -> int:
    """Return how many frames are missing between two values of a camera's frame counter."""
    if last_id is None:
        return 0
    missing = frame_id - last_id - 1
    if missing < 0:
        missing += _GIGE_MAX_FRAME_ID
    return missing if 0 <= missing <= _MAX_FRAME_ID_GAP else 0
