"""A real daemon with a camera and a consumer attached, and small helpers for the tests around it."""

import json
import math
import threading
import time
from contextlib import contextmanager

import numpy as np

from lineament_daemon.client import Camera, subscribe
from lineament_tools.driver.daemon_process import free_port as free_port

PATIENCE_S = 20
BLANK = np.full((48, 64), 190, np.uint8)


class Bench:
    def __init__(self, daemon):
        self.daemon, self.request = daemon, daemon.request
        self.camera = Camera("", daemon.frames, backlog=0)
        self.results = subscribe(daemon.results, timeout_s=PATIENCE_S)
        self.join()

    def join(self):
        """Wait until frames reach the daemon, and its results reach us."""
        eventually(lambda: self.camera.publish_parts([b""]) or self.results.poll(0.05))
        self.ask("joined", BLANK)

    def close(self):
        self.camera.close()
        self.results.close()

    def send(self, name, image, **header):
        self.camera.name = name
        return self.camera.publish_frame(image, **header)

    def result(self, name):
        while (result := self.results.receive_map())["camera"] != name:
            pass
        return result

    def results_up_to(self, name, seq):
        results = [self.result(name)]
        while results[-1]["seq"] != seq:
            results.append(self.result(name))
        return results

    def ask(self, name, image, **header):
        return self.results_up_to(name, self.send(name, image, **header))[-1]

    def status(self, name):
        return self.request("status")["cameras"][name]

    def problems(self):
        return "; ".join(self.request("status")["problems"])

    def log(self):
        return [json.loads(line) for line in self.daemon.log.read_text().splitlines()]

    @contextmanager
    def streaming(self, name, image, stamp=lambda: None):
        """A frame every 10 ms. Gives the monotonic time at which each seq was sent."""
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


def eventually(condition):
    deadline = time.monotonic() + PATIENCE_S
    while not (value := condition()):
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.02)
    return value


def names(result):
    assert result["status"] == "ok", result
    return sorted(detection["model"] for detection in result["detections"])


def assert_truth(result, scene, limit_px=0.5):
    truth = {placed.part.name: placed.pose for placed in scene.truth}
    assert names(result) == sorted(truth)
    for found in result["detections"]:
        pose = truth[found["model"]]
        assert math.dist((found["x"], found["y"]), (pose.x, pose.y)) < limit_px
