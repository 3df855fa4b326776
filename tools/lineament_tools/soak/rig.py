"""Simulated cameras and a result consumer around one daemon, which account for every frame."""

from __future__ import annotations

import itertools
import math
from collections import deque
from collections.abc import Iterator

from lineament.errors import LineamentError
from lineament.records import wrap_degrees
from lineament_daemon.client import Camera, subscribe
from lineament_daemon.protocol import Map
from lineament_tools.driver.daemon_process import LaunchedDaemon
from lineament_tools.simulation import Placed, Scene
from lineament_tools.soak.summary import SoakSummary

PART_PX = 72.0  # Every part is this far across.
MAX_POSE_ERROR_PX = 3.0  # A detection is wrong if it puts any of the outline further off than this.
TIMEOUT_S = 30.0  # Each result, reply or connection must come within this time.
_SUBSCRIBE_POLL_S = 0.1  # A new subscription is tested this often until it works.


class Feed:
    """One camera and its unanswered frames, each with its scene or with None for a broken frame."""

    def __init__(self, name: str, endpoint: str, scenes: list[Scene]) -> None:
        self.name = name
        self.endpoint = endpoint
        self.scenes: Iterator[Scene] = itertools.cycle(scenes)
        self.unanswered: deque[tuple[int, Scene | None]] = deque()
        self.camera = Camera(name, endpoint, backlog=0)

    def restart(self) -> None:
        """Reopen the camera's socket, which also resets its sequence number."""
        self.camera.close()
        self.camera = Camera(self.name, self.endpoint, backlog=0)
        self.camera.wait_for_daemon(TIMEOUT_S)


class Rig:
    """The test's cameras and consumer. It sends frames, checks their results and counts both in `summary`."""

    def __init__(self, daemon: LaunchedDaemon, feeds: list[Feed], taught: frozenset[str]) -> None:
        self.daemon = daemon
        self.summary = SoakSummary()
        self.feeds = {feed.name: feed for feed in feeds}
        self._taught = taught
        for feed in feeds:
            feed.camera.wait_for_daemon(TIMEOUT_S)
        self._subscribe()

    def restart_consumer(self) -> None:
        self._results.close()
        self._subscribe()

    def close(self) -> None:
        self._results.close()
        for feed in self.feeds.values():
            feed.camera.close()

    def send(self, feed: Feed, scene: Scene | None = None) -> None:
        """Publish the given scene, or the feed's next one."""
        scene = scene or next(feed.scenes)
        feed.unanswered.append((feed.camera.publish_frame(scene.image), scene))
        self.summary.sent += 1

    def send_broken(self, feed: Feed, data: bytes, encoding: str) -> None:
        """Publish data that the daemon must answer with an error."""
        feed.unanswered.append((feed.camera.publish_frame(data, encoding=encoding), None))
        self.summary.sent += 1

    def stream(self, frames: int, in_flight: dict[str, int]) -> None:
        """Send frames as fast as the daemon answers, with `in_flight` unanswered frames for each camera."""
        last = self.summary.sent + frames
        while self.summary.sent < last:
            for feed in self.feeds.values():
                while len(feed.unanswered) < in_flight[feed.name] and self.summary.sent < last:
                    self.send(feed)
            self._check_result(self._results.receive_map())
        self.settle()

    def settle(self) -> None:
        """Read and check results until no frame is unanswered."""
        while any(feed.unanswered for feed in self.feeds.values()):
            self._check_result(self._results.receive_map())

    def _subscribe(self) -> None:
        """Subscribe to the results, and send messages without a camera name until the error for one arrives."""
        self._results = subscribe(self.daemon.results, timeout_s=TIMEOUT_S)
        camera = next(iter(self.feeds.values())).camera
        for _ in range(round(TIMEOUT_S / _SUBSCRIBE_POLL_S)):
            camera.publish_parts([b""])
            if self._results.poll(_SUBSCRIBE_POLL_S):
                return
        raise LineamentError("the soak failed: a new consumer gets no results")

    def _check_result(self, result: Map) -> None:
        """Compare a result with its frame's ground truth, and update the summary."""
        if result["camera"] is None:
            return
        summary = self.summary
        unanswered = self.feeds[result["camera"]].unanswered
        while unanswered and unanswered[0][0] < result["seq"]:
            unanswered.popleft()
        if not unanswered or unanswered[0][0] != result["seq"]:
            raise LineamentError(f"the soak failed: result {result['seq']} of {result['camera']} is out of order")
        _, scene = unanswered.popleft()
        failed = result["status"] != "ok"
        summary.dropped += result["dropped"]
        summary.errors += failed
        summary.searched += not failed
        if failed != (scene is None):
            self._count_wrong_report(result, result.get("error", "a broken frame passed"))
        if scene is None or failed:
            return
        unmatched = [placed for placed in scene.truth if placed.part.name in self._taught]
        summary.parts_shown += sum(placed.visible == 1 for placed in unmatched)
        for detection in result["detections"]:
            index = next((index for index, placed in enumerate(unmatched) if _matches_truth(detection, placed)), None)
            if index is None:
                self._count_wrong_report(result, detection)
            else:
                summary.parts_found += unmatched.pop(index).visible == 1

    def _count_wrong_report(self, result: Map, what: object) -> None:
        self.summary.wrong_reports += 1
        self.summary.first_wrong = self.summary.first_wrong or f"{result['camera']} #{result['seq']}: {what}"


def _matches_truth(detection: Map, placed: Placed) -> bool:
    """Return whether a detection has a placed part's model and pose."""
    pose = placed.pose
    shift = math.hypot(detection["x"] - pose.x, detection["y"] - pose.y)
    rotation_px = abs(math.radians(wrap_degrees(detection["angle"] - pose.angle))) * PART_PX / 2
    return detection["model"] == placed.part.name and shift + rotation_px <= MAX_POSE_ERROR_PX
