"""Simulated cameras and a consumer around one daemon, keeping account of every frame."""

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

PART_PX = 72.0  # across
POSE_LIMIT_PX = 3.0  # a report that puts any of the outline further off than this is wrong
PATIENCE_S = 30.0  # for one result
_JOIN_WAIT_S = 0.1


class Feed:
    """One camera, and the frames that it still expects an answer for. None stands for a broken frame."""

    def __init__(self, name: str, endpoint: str, scenes: list[Scene]) -> None:
        self.name, self.endpoint = name, endpoint
        self.scenes: Iterator[Scene] = itertools.cycle(scenes)
        self.unanswered: deque[tuple[int, Scene | None]] = deque()
        self.camera = Camera(name, endpoint, backlog=0)

    def restart(self) -> None:
        """Its counter starts again too."""
        self.camera.close()
        self.camera = Camera(self.name, self.endpoint, backlog=0)
        self.camera.wait_for_daemon(PATIENCE_S)


class Rig:
    def __init__(self, daemon: LaunchedDaemon, feeds: list[Feed], taught: frozenset[str]) -> None:
        self.daemon, self.findings = daemon, SoakSummary()
        self.feeds = {feed.name: feed for feed in feeds}
        self._taught = taught
        for feed in feeds:
            feed.camera.wait_for_daemon(PATIENCE_S)
        self._join()

    def restart_consumer(self) -> None:
        self._results.close()
        self._join()

    def close(self) -> None:
        self._results.close()
        for feed in self.feeds.values():
            feed.camera.close()

    def send(self, feed: Feed, scene: Scene | None = None) -> None:
        scene = scene or next(feed.scenes)
        feed.unanswered.append((feed.camera.publish_frame(scene.image), scene))
        self.findings.sent += 1

    def send_broken(self, feed: Feed, data: bytes, encoding: str) -> None:
        feed.unanswered.append((feed.camera.publish_frame(data, encoding=encoding), None))
        self.findings.sent += 1

    def stream(self, frames: int, depth: dict[str, int]) -> None:
        """Send as fast as the daemon answers, with so many frames of each camera under way."""
        last = self.findings.sent + frames
        while self.findings.sent < last:
            for feed in self.feeds.values():
                while len(feed.unanswered) < depth[feed.name] and self.findings.sent < last:
                    self.send(feed)
            self._judge(self._results.receive_map())
        self.settle()

    def settle(self) -> None:
        while any(feed.unanswered for feed in self.feeds.values()):
            self._judge(self._results.receive_map())

    def _join(self) -> None:
        """Subscribing takes a moment. A nameless message gets an error from no camera, which shows when it is over."""
        self._results = subscribe(self.daemon.results, timeout_s=PATIENCE_S)
        camera = next(iter(self.feeds.values())).camera
        for _ in range(round(PATIENCE_S / _JOIN_WAIT_S)):
            camera.publish_parts([b""])
            if self._results.poll(_JOIN_WAIT_S):
                return
        raise LineamentError("the soak failed: a new consumer gets no results")

    def _judge(self, result: Map) -> None:
        if result["camera"] is None:
            return
        findings, unanswered = self.findings, self.feeds[result["camera"]].unanswered
        while unanswered and unanswered[0][0] < result["seq"]:
            unanswered.popleft()
        if not unanswered or unanswered[0][0] != result["seq"]:
            raise LineamentError(f"the soak failed: result {result['seq']} of {result['camera']} is out of order")
        scene, failed = unanswered.popleft()[1], result["status"] != "ok"
        findings.dropped += result["dropped"]
        findings.errors += failed
        findings.searched += not failed
        if failed != (scene is None):
            self._wrong(result, result.get("error", "a broken frame passed"))
        if scene is None or failed:
            return
        unclaimed = [placed for placed in scene.truth if placed.part.name in self._taught]
        findings.parts_shown += sum(placed.visible == 1 for placed in unclaimed)
        for detection in result["detections"]:
            index = next((index for index, placed in enumerate(unclaimed) if _fits(detection, placed)), None)
            if index is None:
                self._wrong(result, detection)
            else:
                findings.parts_found += unclaimed.pop(index).visible == 1

    def _wrong(self, result: Map, what: object) -> None:
        self.findings.wrong_reports += 1
        self.findings.first_wrong = self.findings.first_wrong or f"{result['camera']} #{result['seq']}: {what}"


def _fits(detection: Map, placed: Placed) -> bool:
    pose = placed.pose
    shift = math.hypot(detection["x"] - pose.x, detection["y"] - pose.y)
    swing = abs(math.radians(wrap_degrees(detection["angle"] - pose.angle))) * PART_PX / 2
    return detection["model"] == placed.part.name and shift + swing <= POSE_LIMIT_PX
