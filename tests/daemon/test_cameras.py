import random
from collections import Counter
from itertools import pairwise
from pathlib import Path

import pytest

from lineament.errors import LineamentError
from lineament_daemon.config.settings import CameraConfig, Config, LimitsConfig
from lineament_daemon.pipeline.cameras import Cameras
from lineament_daemon.transport.frames import Frame


@pytest.mark.parametrize("seed", range(10))
def test_every_frame_is_accounted_for_in_order(seed):
    rng, workers = random.Random(seed), 1 + seed % 3
    cameras = Cameras(Config(Path(), cameras={"a": CameraConfig(queue=3)}), workers)
    sent, taken, running = Counter(), [], []

    def schedule(finished=None):
        if task := cameras.take(finished):
            running.append(task)
            taken.append(task)
        assert len({task.camera.name for task in running}) == len(running) <= workers

    for _ in range(500):
        name = rng.choice("aabbbc")
        sent[name] += 1
        cameras.put(name, Frame(0, name, sent[name], fault="broken" if rng.random() < 0.1 else None))
        schedule(running.pop(rng.randrange(len(running))) if running and rng.random() < 0.5 else None)
    while running:
        schedule(running.pop())

    for name, count in sent.items():
        tasks = [task for task in taken if task.camera.name == name]
        seqs = [task.frame.seq for task in tasks]
        assert seqs == sorted(set(seqs))
        assert seqs[-1] == count == len(tasks) + sum(task.dropped for task in tasks)
    assert sum(task.camera.name == "a" for task in taken) == sent["a"]


def test_a_busy_camera_cannot_starve_another():
    cameras, order, task = Cameras(Config(Path()), workers=1), [], None
    for name in ("fast", "other", "third"):
        cameras.put(name, Frame(0))
    for _ in range(4):
        task = cameras.take(task)
        order.append(task.camera.name)
        cameras.put("fast", Frame(0))
    assert order == ["fast", "other", "third", "fast"]


def test_cameras_share_the_workers_evenly_and_then_keep_to_their_own():
    cameras, rng, served = Cameras(Config(Path()), workers=2), random.Random(0), []
    for name in "abcdefgh":
        cameras.put(name, Frame(0))
    running = {rng.random(): cameras.take() for _ in range(2)}  # The key is the time at which a task ends.
    for _ in range(800):
        finished = running.pop(now := min(running))
        served.append((finished.camera.name, finished.camera.worker))
        running[now + rng.lognormvariate(0, 0.3)] = cameras.take(finished)
        cameras.put(finished.camera.name, Frame(0))
    for name in "abcdefgh":
        workers = [worker for camera, worker in served if camera == name]
        assert 90 <= len(workers) <= 110
        assert sum(first != second for first, second in pairwise(workers)) <= 5


def test_a_camera_leaves_a_worker_that_another_camera_blocks():
    cameras = Cameras(Config(Path()), workers=2)
    for name in ("hung", "busy", "blocked"):
        cameras.put(name, Frame(0))
    _, task, order = cameras.take(), cameras.take(), []
    for _ in range(4):
        cameras.put("busy", Frame(0))
        order.append((task := cameras.take(task)).camera.name)
    assert order == ["busy", "busy", "blocked", "busy"]


def test_only_a_silent_unlisted_camera_makes_room(monkeypatch):
    now = 0.0
    monkeypatch.setattr("time.monotonic", lambda: now)
    cameras = Cameras(Config(Path(), limits=LimitsConfig(cameras=2), cameras={"listed": CameraConfig()}), workers=1)
    cameras.put("first", Frame(now))
    cameras.take(cameras.take())
    with pytest.raises(LineamentError, match="limit of 2 cameras"):
        cameras.put("second", Frame(now))
    now = 60.0
    cameras.put("second", Frame(now))
    assert [camera.name for camera in cameras.all()] == ["listed", "second"]
