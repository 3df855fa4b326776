"""Folders and recordings give the same output in one process, in several, and on a Dask cluster."""

import itertools
import json
import signal
import subprocess
import sys
import time

import numpy as np
import pytest

from lineament import Library
from lineament.files.bit_depth import DepthMemory
from lineament.files.pictures import encode_picture, write_picture
from lineament_daemon.pipeline.recipes import EMPTY_SCENE, store_recipe
from lineament_daemon.recording.file import Entry, RecordingWriter
from lineament_daemon.reports import Report
from lineament_daemon.transport.frames import Frame
from lineament_tools import simulation
from lineament_tools.batch import workers
from lineament_tools.driver.daemon_process import free_port
from lineament_tools.recordings import offline_search

distributed = pytest.importorskip("distributed")


def frame_of(image, camera, seq, encoding="mono8"):
    return Frame(
        0.0, camera, seq, seq * 10**7, encoding, *image.shape[::-1], image.strides[0], memoryview(image.tobytes())
    )


@pytest.fixture(scope="module")
def inputs(parts, shared_library, tmp_path_factory):
    """Return a folder with pictures, their labels, and a recording of two cameras whose every result is empty."""
    folder = tmp_path_factory.mktemp("inputs")
    (folder / "shots").mkdir()
    rows = ["file,model,x,y", f"03.png,{parts[0].name},3,3"]
    with RecordingWriter(folder / "belt.mcap") as recording:
        for seq, scene in enumerate(itertools.islice(simulation.belt(parts, (480, 240), step_px=12), 20)):
            write_picture(folder / "shots" / f"{seq:02}.png", scene.image)
            rows += [
                f"{seq:02}.png,{each.part.name},{each.pose.x},{each.pose.y}"
                for each in scene.truth
                if each.visible == 1
            ]
            for camera in "ab":
                recording.write(Entry(frame_of(scene.image, camera, seq), Report(camera=camera, seq=seq).as_map()))
    (folder / "labels.csv").write_text("\n".join(rows))
    (folder / "shots" / "07.jpg").write_bytes(b"no picture")
    return folder


@pytest.fixture
def outputs(run, inputs, shared_library, tmp_path, monkeypatch):
    """Return a function that runs all three commands with further options, and returns all that they write."""
    monkeypatch.setattr(offline_search, "SEGMENT_FRAMES", 4)

    def outputs(*options):
        common = ("--library", shared_library, "--json", *options)
        found = run("find", *common, inputs / "shots", "--draw", tmp_path / "drawn")
        report = ("--report", tmp_path / "report.html")
        score = json.loads(run("evaluate", *common, "--labels", inputs / "labels.csv", inputs / "shots", *report).out)
        del score["time_ms"]
        cards = (tmp_path / "report.html").read_text().partition('<div class="cards">')[2]
        checked = run("replay", inputs / "belt.mcap", "--check", *common)
        assert (len(found.out.splitlines()), len(checked.out.splitlines())) == (21, 40)
        assert score["found"] > 20
        assert cards
        return found, [file.read_bytes() for file in sorted((tmp_path / "drawn").iterdir())], score, cards, checked

    return outputs


def test_threads_give_the_output_of_one(outputs):
    assert outputs("--workers", 2) == outputs("--workers", 1)


def test_processes_take_over_long_work_and_give_the_output_of_one(run, inputs, shared_library, monkeypatch):
    find = ("find", "--library", shared_library, "--json", inputs / "shots", "--workers")
    submitted = []
    submit = workers._LocalPool.submit
    monkeypatch.setattr(workers._LocalPool, "submit", lambda *given: submitted.append(1) or submit(*given))
    monkeypatch.setattr(workers, "MIN_TIMED_S", 0)
    monkeypatch.setattr(workers, "PROCESSES_WORTH_S", 0)
    assert run(*find, 2) == run(*find, 1)
    assert len(submitted) > 4


def wait_until(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


@pytest.fixture
def cluster(tmp_path):
    """Run a scheduler and two workers on the loopback interface. Yield a client, and the workers' processes."""
    address = f"tcp://127.0.0.1:{free_port()}"
    local = ("--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0")
    commands = [("dask_scheduler", "--port", address.rpartition(":")[2])]
    commands += [("dask_worker", address, "--no-nanny", "--nthreads", "1", "--local-directory", tmp_path)] * 2
    processes = [
        subprocess.Popen([sys.executable, "-m", f"distributed.cli.{name}", *rest, *local], stderr=subprocess.DEVNULL)
        for name, *rest in commands
    ]
    try:
        with distributed.Client(address, timeout=120, set_as_default=False) as client:
            client.wait_for_workers(2)
            yield client, processes[1:]
    finally:
        for process in processes:
            process.kill()
            process.wait()


def test_a_cluster_gives_the_same_output_even_when_a_worker_dies(outputs, cluster, tmp_path, monkeypatch):
    from lineament_tools.batch.cluster import _ClusterPool

    client, (doomed, _) = cluster
    alone = outputs("--workers", 1)
    copies, submit, tasks = [], _ClusterPool.submit, itertools.count()

    def submit_and_kill(pool, task):
        if (number := next(tasks)) == 5:  # The stopped worker has been given tasks that it will never finish.
            wait_until(lambda: len([*filter(None, client.processing().values())]) == 2)
            doomed.kill()
        waiting = submit(pool, task)
        if number == 0:
            copies.extend(tmp_path.rglob("0-parts.db"))
            doomed.send_signal(signal.SIGSTOP)
        return waiting

    monkeypatch.setattr(_ClusterPool, "submit", submit_and_kill)
    assert outputs("--cluster", client.scheduler.address) == alone
    assert (len(copies), doomed.wait(10)) == (2, -signal.SIGKILL)
    wait_until(lambda: len(list(tmp_path.rglob("0-parts.db"))) == 1)  # Only the dead worker's copy is left.


def test_a_cluster_that_does_not_answer_is_named(run, shared_library, pictures, monkeypatch):
    monkeypatch.setattr("lineament_tools.batch.cluster.CONNECT_TIMEOUT_S", 0.2)
    find = ("find", "--library", shared_library, pictures[0], "--cluster", f"tcp://127.0.0.1:{free_port()}")
    assert "cannot reach a Dask scheduler" in run(*find).refusal
    monkeypatch.setitem(sys.modules, "distributed", None)
    monkeypatch.delitem(sys.modules, "lineament_tools.batch.cluster")
    assert ".[cluster]" in run(*find).refusal


def test_a_recipe_is_used_for_pictures_and_for_the_frames_that_were_recorded_under_it(
    run, own_library, parts, scene, tmp_path
):
    library = Library(own_library)
    store_recipe(library, "one", {"search": {"models": [parts[0].name]}})
    store_recipe(library, "empty", {})
    library.documents.put(EMPTY_SCENE, "empty", encode_picture(scene.image))
    write_picture(tmp_path / "scene.png", scene.image)
    find = ("find", "--library", own_library, "--json", tmp_path / "scene.png")
    results = {name: json.loads(run(*find, *["--recipe", name] * bool(name)).out) for name in ("", "one", "empty")}
    assert [len(each["detections"]) for each in results.values()] == [4, 1, 0]
    assert "no recipe 'other'" in run(*find, "--recipe", "other").refusal
    explained = json.loads(run("explain", *find[1:], "--recipe", "one", "--out", tmp_path / "stages.png").out)
    assert [each["model"] for each in explained["findings"]] == [parts[0].name]
    with RecordingWriter(tmp_path / "switches.mcap") as recording:
        for seq, name in enumerate(["one", "", "empty", "one"]):
            recording.write(Entry(frame_of(scene.image, "a", seq), results[name] | {"recipe": name or None}))
    assert "no difference in 4" in run("replay", tmp_path / "switches.mcap", "--check", "--library", own_library).err


def test_a_dim_frame_is_read_with_the_depth_of_the_whole_recording():
    bright = np.random.default_rng(0).integers(0, 4096, (32, 32), np.uint16)
    frames = [frame_of(bright if seq < 5 else bright // 8, "a", seq, "mono16") for seq in range(250)]
    memory = DepthMemory()
    expected = [frame.image(memory) for frame in frames][-1]
    *_, last = offline_search._segments(offline_search._with_depth_memories(map(Entry, frames)))
    assert [each.frame.seq for each in last.lead_in] == [197, 198, 199]
    assert np.array_equal(frames[-1].image(last.frames[-1].depth_memory), expected)
    assert not np.array_equal(frames[-1].image(), expected)
