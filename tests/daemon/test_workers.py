"""Worker processes give the answers that the daemon itself would give, whatever happens to them or to the library."""

import os
import signal
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from lineament import EmptyScene, Job, Library, LineamentError, SearchOptions
from lineament.calibration.file import write_calibration
from lineament.layout import Zone
from lineament_daemon.config.settings import CameraConfig, Config
from lineament_daemon.pipeline.finder import CameraFinder
from lineament_daemon.pipeline.live_library import LiveLibrary
from lineament_daemon.pipeline.recipes import Recipe
from lineament_daemon.pipeline.selection import SearchSetup
from lineament_daemon.workers import pool
from lineament_tools import simulation
from lineament_tools.driver.daemon_process import LaunchedDaemon
from lineament_tools.simulation import conveyor
from tests.daemon.bench import Bench, assert_truth, eventually, names


@pytest.fixture(scope="module")
def worker():
    worker = pool.WorkerProcess()
    yield worker
    if worker.process:
        worker.process.kill()
        worker.process.wait()


def load(worker, live):
    eventually(lambda: worker.is_ready(live.for_workers))
    return live


def approximately(value):
    if isinstance(value, dict):
        return {key: approximately(item) for key, item in value.items()}
    if isinstance(value, list):
        return [approximately(item) for item in value]
    return pytest.approx(value, abs=0.001) if isinstance(value, float) else value


def test_tracks_go_on_when_a_camera_moves_between_processes(worker, shared_library, scene):
    live = load(worker, LiveLibrary(Config(shared_library)))
    moving, staying, before = CameraFinder("moving"), CameraFinder("staying"), worker.frames
    for number, chosen in enumerate([None, worker, worker, None, worker, None, None, worker]):
        shown = [scene.truth[index] for index in (0, 2, 3)][: 1 + number // 3]
        placed = [replace(each, pose=replace(each.pose, x=each.pose.x + 2 * number)) for each in shown]
        frame = live.snapshot, simulation.photograph(placed, (640, 480), exposure=number), SearchSetup(), number * 10**8
        ours, expected = (
            sorted(result.detections, key=lambda part: part.track)
            for result in (moving.find(*frame, chosen), staying.find(*frame))
        )
        assert [(part.track, part.model) for part in ours] == [(part.track, part.model) for part in expected]
        assert len(ours) == len(shown)
        for part, other in zip(ours, expected, strict=True):
            assert (part.x, part.y) == pytest.approx((other.x, other.y), abs=0.05)
            assert part.velocity == (other.velocity and pytest.approx(other.velocity, abs=0.5))
    assert worker.frames == before + 4


def test_a_worker_skips_what_has_not_changed_since_its_own_last_frame(worker, shared_library, scene):
    live, finder = load(worker, LiveLibrary(Config(shared_library))), CameraFinder("still")
    results = [finder.find(live.snapshot, scene.image, SearchSetup(), None, each) for each in (worker, worker, None)]
    assert ["lookup" in result.stages for result in results] == [True, False, True]


def test_each_setup_and_kind_of_picture_gives_the_same_result(worker, own_library, parts, pictures, scene, tmp_path):
    Library(own_library).teach(parts[0].name, pictures[0], picks=["a=origin"], tolerance=2, replace=True)
    write_calibration(file := tmp_path / "camera.json", conveyor.calibration((640, 480)))
    cameras = {"calibrated": CameraConfig(calibration=file), "plain": CameraConfig()}
    live = LiveLibrary(Config(own_library, cameras=cameras))
    file.unlink()  # The worker must use the calibration that the daemon has read.
    load(worker, live)
    empty = EmptyScene(simulation.photograph(scene.truth[:1], (640, 480), seed=1))
    larger = np.pad(scene.image, 200, "edge")
    cases = [
        ("calibrated", scene.image, SearchSetup(job=Job(expect={parts[0].name: 1}, clearance="2mm"))),
        ("plain", scene.image, SearchSetup(Recipe(load_empty_scene=lambda: empty))),
        ("plain", scene.image, SearchSetup(options=SearchOptions(models=frozenset([parts[1].name])))),
        (
            "plain",
            larger[:, 3:],
            SearchSetup(job=Job(zones=(Zone("left", (0, 0, 600, 900)),))),
        ),
        ("unlisted", np.dstack([scene.image] * 3), SearchSetup()),
    ]
    before = worker.frames
    for camera, image, setup in cases:
        result = CameraFinder(camera).find(live.snapshot, image, setup, None, worker)
        expected = CameraFinder(camera).find(live.snapshot, image, setup, None)
        assert result.detections and result.as_map() == approximately(expected.as_map())
    with pytest.raises(LineamentError, match="the calibration is for 640×480"):
        CameraFinder("calibrated").find(live.snapshot, scene.image[:100], SearchSetup(), None, worker)
    assert worker.frames == before + len(cases)


@pytest.mark.parametrize("change", ["removal", "damage", "deletion"])
def test_a_worker_is_not_used_with_other_models_than_the_daemons(worker, own_library, parts, change, monkeypatch):
    live, original, refusals = LiveLibrary(Config(own_library)), own_library.read_bytes(), []
    monkeypatch.setattr(pool.log, "info", lambda _, **keys: refusals.extend(filter(None, [keys.get("cause")])))
    monkeypatch.setattr(pool, "RETRY_S", 0.05)
    if change == "removal":
        Library(own_library).remove(parts[0].name)
    elif change == "damage":
        own_library.write_bytes(b"rubbish" * 1000)
    else:
        own_library.unlink()
    eventually(lambda: worker.is_ready(live.for_workers) or len(refusals) > 1)
    assert not worker.is_ready(live.for_workers)
    own_library.write_bytes(original)
    load(worker, live)


def test_a_worker_of_another_release_is_not_used(shared_library, monkeypatch, capfd):
    worker, live, failures = pool.WorkerProcess(), LiveLibrary(Config(shared_library)), []
    monkeypatch.setattr(pool, "_RELEASE", "0.0.1")
    monkeypatch.setattr(pool.log, "warning", lambda event, **_: failures.append(event))
    eventually(lambda: worker.is_ready(live.for_workers) or failures)
    assert not worker.is_ready(live.for_workers)
    assert "restart the daemon" in capfd.readouterr().err


def test_only_overlapping_searches_go_to_a_worker(monkeypatch):
    monkeypatch.setattr(pool.WorkerProcess, "is_ready", lambda *_: True)
    workers = pool.WorkerPool(2)
    assert not any(workers.choose(0, 1 + (number % 20 == 0), None) for number in range(300))
    assert [workers.choose(1, 2, None) for _ in range(pool.MIN_OVERLAPS)][-1]
    assert not [workers.choose(0, 1, None) for _ in range(pool.RECENT_SEARCHES)][-1]


def has_ended(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] == "Z"
    except OSError:
        return True


def test_a_daemon_with_busy_cameras_loses_nothing_to_a_change_or_to_a_killed_worker(own_library, parts, tmp_path):
    (tmp_path / "c.toml").write_text("limits.workers = 2\ndefaults = { frozen_after = 0, silent_after_s = 0 }")
    scenes = {str(seed): simulation.separate(parts[seed : seed + 3], seed=seed) for seed in range(4)}
    tracks = set()

    def search_all_at_once():
        for name, scene in scenes.items():
            bench.send(name, scene.image)
        results = {result["camera"]: result for result in (bench.results.receive_map() for _ in scenes)}
        tracks.update((name, part["model"], part["track"]) for name in scenes for part in results[name]["detections"])
        return results

    def busy_workers(since=()):
        for _ in range(5):
            for name, result in search_all_at_once().items():
                assert_truth(result, scenes[name])
        workers = bench.request("status")["worker_processes"]
        return workers if sum(each["frames"] > 0 and each not in since for each in workers) == 2 else None

    with LaunchedDaemon(own_library, tmp_path, "--config", tmp_path / "c.toml") as daemon:
        with closing(bench := Bench(daemon)):
            assert bench.request("status")["worker_processes"] == []
            workers = eventually(busy_workers)
            bench.request("remove", models=[parts[5].name])
            assert parts[5].name not in names(search_all_at_once()["3"])
            scenes["3"] = replace(scenes["3"], truth=[each for each in scenes["3"].truth if each.part != parts[5]])
            workers = bench.request("status")["worker_processes"]
            eventually(lambda: busy_workers(since=workers))
            os.kill(workers[0]["pid"], signal.SIGKILL)
            eventually(lambda: busy_workers() is None)
            assert len(tracks) == 12
            assert bench.problems() == ""
        daemon.process.kill()
        eventually(lambda: has_ended(workers[1]["pid"]))
