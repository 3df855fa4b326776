"""The faults that a soak test injects. Each leaves the rig ready for more frames."""

from __future__ import annotations

import signal
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from lineament.errors import LineamentError
from lineament.files.pictures import encode_picture
from lineament_daemon.client import subscribe, trigger
from lineament_tools.soak.rig import TIMEOUT_S, Rig

UNQUEUED_CAMERA = "belt"  # The daemon searches only this camera's newest frame.
QUEUED_CAMERA = "gate"  # The daemon queues this camera's frames.
CONFIG = f"""
limits.message_mb = 1
cameras.{UNQUEUED_CAMERA} = {{}}
cameras.{QUEUED_CAMERA}.queue = 16
"""
_BURST_FRAMES = 200  # A flood reads results after this many frames, before the consumer's queue can overflow.


class Faults:
    """The faults that can happen at a station. `all` holds one callable for each."""

    def __init__(self, rig: Rig, library: Path, config: Path, flood_frames: int) -> None:
        self._rig = rig
        self._library = library
        self._config = config
        self._flood_frames = flood_frames
        self._newest = rig.feeds[UNQUEUED_CAMERA]
        self._queued = rig.feeds[QUEUED_CAMERA]
        self._stalled = subscribe(rig.daemon.results)
        self.all: tuple[Callable[[], None], ...] = (
            self._broken_frames,
            self._oversized_frame,
            self._flood,
            self._frozen_camera,
            self._queued.restart,
            rig.restart_consumer,
            self._stalled_consumer,
            self._bad_requests,
            self._teach_and_remove,
            self._bad_reload,
            self._damaged_library,
        )

    def close(self) -> None:
        self._stalled.close()

    def _broken_frames(self) -> None:
        """Send truncated frames in four encodings."""
        image = next(self._queued.scenes).image
        for encoding, suffix in (("jpeg", ".jpg"), ("png", ".png")):
            whole = encode_picture(image, suffix)
            self._rig.send_broken(self._queued, whole[: len(whole) // 2], encoding)
        for encoding in ("mono8", "yuv422"):
            self._rig.send_broken(self._queued, image.tobytes()[:100], encoding)

    def _oversized_frame(self) -> None:
        """Send a frame above the size limit, and wait for the daemon to disconnect and reconnect."""
        self._newest.camera.publish_parts([UNQUEUED_CAMERA.encode(), b"", bytes(2 << 20)])
        self._wait_for(
            lambda: not self._newest.camera.has_subscriber, "an oversized frame to be refused", pause_s=0.002
        )
        self._newest.camera.wait_for_daemon(TIMEOUT_S)

    def _flood(self) -> None:
        """Send frames faster than the daemon can search them."""
        for sent in range(1, self._flood_frames + 1):
            self._rig.send(self._newest)
            if sent % _BURST_FRAMES == 0:
                self._rig.settle()

    def _frozen_camera(self) -> None:
        """Send the same picture several times."""
        scene = next(self._queued.scenes)
        for _ in range(10):
            self._rig.send(self._queued, scene)

    def _stalled_consumer(self) -> None:
        """Replace the subscriber that never reads with a new one."""
        self._stalled.close()
        self._stalled = subscribe(self._rig.daemon.results)

    def _bad_requests(self) -> None:
        """Send a malformed request, and a trigger for a camera that does not exist."""
        daemon = self._rig.daemon
        with suppress(LineamentError):
            daemon.request("select", camera=QUEUED_CAMERA, models=7)
        with suppress(LineamentError):
            trigger("absent", daemon.control, timeout_s=0.001)

    def _teach_and_remove(self) -> None:
        """Teach and remove an empty corner of the frame, which changes the library but not the correct results."""
        self._rig.daemon.request("teach", camera=QUEUED_CAMERA, name="passing", roi=[0, 0, 16, 4], timeout_s=TIMEOUT_S)
        self._rig.daemon.request("remove", models=["passing"], timeout_s=TIMEOUT_S)

    def _bad_reload(self) -> None:
        """Reload a configuration with an unknown key, and then the correct one."""
        for text, refused in ((CONFIG + "misspelt = 1\n", True), (CONFIG, False)):
            self._config.write_text(text)
            self._rig.daemon.process.send_signal(signal.SIGHUP)
            self._wait_for_problem("reload", refused)

    def _damaged_library(self) -> None:
        """Overwrite the library with zeros, have a frame searched, and restore the library."""
        intact = self._library.read_bytes()
        self._library.write_bytes(bytes(len(intact)))
        self._wait_for_problem("models in memory", True)
        self._rig.send(self._queued)
        self._rig.settle()
        self._library.write_bytes(intact)
        self._wait_for_problem("models in memory", False)

    def _wait_for_problem(self, words: str, present: bool) -> None:
        """Wait until the daemon's status has, or no longer has, a problem that contains these words."""

        def settled() -> bool:
            return any(words in problem for problem in self._rig.daemon.request("status")["problems"]) == present

        self._wait_for(settled, f"a problem with {words!r} to {'show' if present else 'clear'}")

    def _wait_for(self, condition: Callable[[], bool], what: str, pause_s: float = 0.02) -> None:
        """Poll until the condition holds. On a timeout, raise an error that names `what` was awaited."""
        deadline = time.monotonic() + TIMEOUT_S
        while not condition():
            if time.monotonic() > deadline:
                raise LineamentError(f"the soak failed: it timed out waiting for {what}")
            time.sleep(pause_s)
