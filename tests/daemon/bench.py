"""A test bench around a real daemon, and small helpers for the tests that use it."""

import json
import math
import threading
import time
from contextlib import contextmanager

from lineament_tools.bench import daemon_rig
from lineament_tools.bench.daemon_rig import BLANK as BLANK
from lineament_tools.bench.daemon_rig import DaemonRig
from lineament_tools.bench.daemon_rig import eventually as eventually
from lineament_tools.driver.daemon_process import free_port as free_port

WAIT_LIMIT_S = daemon_rig.WAIT_LIMIT_S


class Bench(DaemonRig):
    """A rig that can also send control requests, read the daemon's log and stream frames."""

    def __init__(self, daemon):
        self.request = daemon.request
        super().__init__(daemon)

    def status(self, name):
        return self.request("status")["cameras"][name]

    def problems(self):
        return "; ".join(self.request("status")["problems"])

    def log(self):
        return [json.loads(line) for line in self.daemon.log.read_text().splitlines()]

    @contextmanager
    def streaming(self, name, image, stamp=lambda: None):
        """Send a frame every 10 ms while the context is open. Yield the monotonic time at which each seq was sent."""
        stop, sent = threading.Event(), {}

        def stream():
            while not stop.wait(0.01):
                sent[self.camera.seq + 1] = time.monotonic()
                self.send(name, image, time_ns=stamp())

        thread = threading.Thread(target=stream)
        thread.start()
        try:
            yield sent
        finally:
            stop.set()
            thread.join()
            self.ask(name, image)


def names(result):
    """Return the sorted model names in a successful result."""
    assert result["status"] == "ok", result
    return sorted(detection["model"] for detection in result["detections"])


def assert_truth(result, scene, limit_px=0.5):
    """Assert that the result has exactly the scene's parts, each within `limit_px` of its true position."""
    truth = {placed.part.name: placed.pose for placed in scene.truth}
    assert names(result) == sorted(truth)
    for found in result["detections"]:
        pose = truth[found["model"]]
        assert math.dist((found["x"], found["y"]), (pose.x, pose.y)) < limit_px
