"""`lineament camera genicam:` against Aravis's simulated camera. Aravis runs only in a network namespace."""

import shutil
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager

import msgpack
import numpy as np
import pytest
import zmq

from lineament import LineamentError
from lineament.files.pictures import decode_picture, write_picture
from lineament_daemon.client import subscribe
from lineament_daemon.transport.frames import read_frame
from lineament_tools import simulation
from lineament_tools.driver.daemon_process import LaunchedDaemon
from lineament_tools.simulation.gige_camera import ADDRESS, NOMINAL_EXPOSURE_US, network_namespace, simulated_camera
from lineament_tools.sources.clocks import ExposureClock
from lineament_tools.sources.genicam import frames_between
from tests.daemon.bench import WAIT_LIMIT_S, assert_truth, eventually

STOCK_SIMULATOR = "arv-fake-gv-camera-0.8"
SIZE = (320, 240)
SETTINGS = ["--region", "0,0,320,240", "--exposure-us", NOMINAL_EXPOSURE_US]


@pytest.fixture
def namespace():
    if not shutil.which(STOCK_SIMULATOR):
        pytest.skip("Debian's aravis-tools is not installed")
    with ExitStack() as stack:
        try:
            yield stack.enter_context(network_namespace())
        except LineamentError as error:
            pytest.skip(str(error))


@pytest.fixture(scope="module")
def small_scene(parts, tmp_path_factory):
    scene = simulation.separate(parts[:1], SIZE, seed=2)
    path = tmp_path_factory.mktemp("scene") / "scene.png"
    write_picture(path, scene.image)
    return scene, path


@pytest.fixture
def simulator(namespace, small_scene):
    with simulated_camera(namespace, small_scene[1]) as camera:
        yield camera


@pytest.fixture
def camera(namespace, program, tmp_path):
    """Return a context manager that runs `lineament camera` in the namespace."""

    def camera(*options, source=f"genicam:{ADDRESS}", frames=f"ipc://{tmp_path}/frames"):
        return namespace.running([program, "camera", source, "--frames", frames, *options], stderr=subprocess.PIPE)

    return camera


@pytest.fixture
def subscriber(tmp_path):
    with zmq.Context.instance().socket(zmq.XSUB) as socket:
        socket.rcvtimeo, socket.linger, socket.reconnect_ivl = 1000 * WAIT_LIMIT_S, 0, 10
        socket.connect(f"ipc://{tmp_path}/frames")
        socket.send(b"\x01")
        yield socket


def next_message(subscriber, *, heartbeat=False):
    deadline = time.monotonic() + WAIT_LIMIT_S
    while time.monotonic() < deadline:
        frame = read_frame(list(map(memoryview, subscriber.recv_multipart())), time.time())
        if bool(frame.heartbeat) == heartbeat:
            return frame
    raise TimeoutError


def test_settings_reach_the_camera_and_frames_carry_unix_time(simulator, camera, subscriber, small_scene):
    options = ["--region", "16,8,200,120", "--exposure-us", 1000, "--gain", 1, "--pixel-format", "mono8", "--fps", 20]
    with camera(*options, "--count", 8, source="genicam:") as process:
        frames = [next_message(subscriber) for _ in range(5)]
        assert process.wait(WAIT_LIMIT_S) == 0
        assert process.stderr.read().splitlines() == ["the GenICam camera: connected, 200×120", "sent 8 frames"]
    for frame in frames:
        assert (frame.encoding, frame.trigger) == ("Mono8", None)
        assert frame.image()[1:] == pytest.approx(small_scene[0].image[9:128, 16:216] / 2, abs=0.5)
        assert 0.001 <= frame.arrived - frame.time_ns / 1e9 < WAIT_LIMIT_S


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--exposure-us", 5e7], "an exposure of 50000000 µs is outside its range"),
        (["--region", "2000,0,100,100"], "within the sensor's 2048×2048"),
        (["--feature", "Sharpness=3"], "Sharpness"),
        (["--trigger", "line7"], "one of Line0, Software, and not Line7"),
    ],
)
def test_a_setting_that_the_camera_lacks_ends_the_command_with_one_line(simulator, camera, options, cause):
    with camera(*options) as process:
        assert process.wait(WAIT_LIMIT_S) == 1
        (line,) = process.stderr.read().splitlines()
    assert cause in line


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["0", "--gain", "0"], "--gain does not apply"),
        (["rtsp://127.0.0.1/a", "--trigger", "software"], "--trigger does not apply"),
        (["genicam:", "--size", "640x480"], "--size does not apply"),
        (["genicam:", "--trigger", "software", "--fps", "5"], "--fps does not apply"),
        (["genicam:", "--pixel-format", "Coord3D_C16"], "--pixel-format takes"),
        (["genicam:", "--feature", "Gamma"], "NAME=VALUE"),
    ],
)
def test_options_are_checked_before_a_camera_is_looked_for(run, monkeypatch, arguments, cause):
    monkeypatch.setattr("lineament_tools.sources.genicam.GenicamSource", None)
    assert cause in run("camera", *arguments).refusal


def test_no_incomplete_frame_is_published(simulator, camera, subscriber, small_scene, tmp_path):
    """The pictures alternate, so the gap of a lost packet would show what the buffer held before."""
    pictures = [small_scene[0].image, 255 - small_scene[0].image]
    write_picture(tmp_path / "negative.png", pictures[1])
    simulator.lose_packets(0.015)
    frames = []
    with camera(*SETTINGS, "--fps", 50) as process:
        for count in range(20):
            simulator.show([small_scene[1], tmp_path / "negative.png"][count % 2])
            frames.append(next_message(subscriber))
        process.terminate()
        assert "lost or incomplete" in process.stderr.read()
    assert frames[-1].seq - frames[0].seq > len(frames)
    assert all(any(np.array_equal(frame.image()[1:], each[1:]) for each in pictures) for frame in frames)


@contextmanager
def stock_simulator(namespace, *options):
    with namespace.running([STOCK_SIMULATOR, "--interface", ADDRESS, *options], stdout=subprocess.DEVNULL) as process:
        yield
        process.kill()


def test_a_camera_that_comes_late_and_restarts_is_set_up_again(namespace, camera, subscriber):
    with camera("--region", "0,0,64,48", "--pixel-format", "Mono16") as process:
        assert "trying again" in process.stderr.readline()
        with stock_simulator(namespace):
            before = next_message(subscriber)
        restarted_ns = time.time_ns()
        with stock_simulator(namespace, "--gvsp-lost-ratio", 20):
            while (after := next_message(subscriber)).time_ns < restarted_ns:
                pass
            process.terminate()
            assert process.wait(WAIT_LIMIT_S) == 0
    assert (after.encoding, after.image().shape) == (before.encoding, before.image().shape) == ("Mono16", (48, 64))
    assert after.seq > before.seq


def test_each_command_fires_one_frame_and_others_are_ignored(simulator, camera, subscriber):
    with camera(*SETTINGS, "--trigger", "software"):
        assert next_message(subscriber, heartbeat=True).trigger == "software"
        subscriber.send(b"\xc1")
        for fields in ([1], {"camera": "other", "trigger_id": 1}, {"camera": "camera", "trigger_id": "2"}):
            subscriber.send(msgpack.packb(fields))
        requested_ns = time.time_ns()
        for trigger_id in (7, 8, 9):
            subscriber.send(msgpack.packb({"camera": "camera", "trigger_id": trigger_id}))
        frames = [next_message(subscriber) for _ in range(3)]
    assert [(frame.seq, frame.trigger_id, frame.fault) for frame in frames] == [
        (1, 7, None),
        (2, 8, None),
        (3, 9, None),
    ]
    assert requested_ns < frames[0].time_ns < frames[1].time_ns < frames[2].time_ns


CONFIG = """
defaults = { latency_ms = 60000, silent_after_s = 0.5 }
cameras.free.latency_ms = 0
recipes.usual = {}
recipes.dark.exposure_us = 1000
recipes.impossible.exposure_us = 50_000_000
"""


@pytest.fixture(scope="module")
def daemon(shared_library, tmp_path_factory):
    """Yield a daemon whose latency is so long that no free-running camera but `free` can answer a trigger."""
    folder = tmp_path_factory.mktemp("fired")
    (folder / "c.toml").write_text(CONFIG)
    library = shutil.copy(shared_library, folder)
    with LaunchedDaemon(library, folder, "--config", folder / "c.toml") as daemon:
        yield daemon


def trigger(daemon, name):
    return daemon.request("trigger", camera=name, timeout_ms=1000 * WAIT_LIMIT_S, timeout_s=WAIT_LIMIT_S)["result"]


def brightness(daemon, name):
    jpeg = daemon.request("freeze", camera=name)["jpeg"]
    return decode_picture(jpeg).mean()


def test_a_trigger_fires_the_camera_and_is_answered_from_its_own_frame(simulator, camera, daemon, small_scene):
    with camera(*SETTINGS, "--trigger", "software", "--name", "fired", frames=daemon.frames):
        assert_truth(trigger(daemon, "fired"), small_scene[0])  # This request comes before the camera has connected.
        with ThreadPoolExecutor(6) as pool:
            assert sorted(result["seq"] for result in pool.map(trigger, [daemon] * 6, ["fired"] * 6)) == [*range(2, 8)]
        eventually(lambda: daemon.request("status")["cameras"]["fired"]["quiet_s"] > 0.6)
        status = daemon.request("status")["cameras"]["fired"]
        assert (status["state"], status["trigger"], status["received"]) == ("live", "software", 7)
        simulator.lose_packets(0.5)
        with pytest.raises(LineamentError, match="the camera reports: the frame arrived incomplete"):
            trigger(daemon, "fired")
        simulator.lose_packets(0)
        assert_truth(trigger(daemon, "fired"), small_scene[0])


@pytest.mark.parametrize(("name", "options"), [("exposed", ["--trigger", "software"]), ("free", ["--fps", 30])])
def test_a_recipe_sets_the_exposure_of_the_next_trigger(simulator, camera, daemon, small_scene, name, options):
    with camera(*SETTINGS, *options, "--name", name, frames=daemon.frames):
        trigger(daemon, name)
        for recipe, share in [("dark", 0.5), ("usual", 1), ("dark", 0.5)]:
            daemon.request("recipe", camera=name, name=recipe)
            trigger(daemon, name)
            assert brightness(daemon, name) == pytest.approx(share * small_scene[0].image.mean(), abs=2)
    with camera(*SETTINGS, *options, "--name", name, frames=daemon.frames):
        eventually(lambda: daemon.request("status")["frames"][daemon.frames])
        trigger(daemon, name)
        assert brightness(daemon, name) == pytest.approx(0.5 * small_scene[0].image.mean(), abs=2)
        daemon.request("recipe", camera=name, name="impossible")
        eventually(lambda: f"camera {name}: an exposure of" in str(daemon.request("status")["problems"]))
        with pytest.raises(LineamentError, match="outside its range"):
            daemon.request("trigger", camera=name, timeout_ms=1000)
        daemon.request("recipe", camera=name, name="usual")
        assert_truth(trigger(daemon, name), small_scene[0])


def test_each_pulse_is_answered_even_if_its_frame_is_lost(simulator, camera, daemon, small_scene):
    with (
        camera(*SETTINGS, "--trigger", "line0", "--name", "pulsed", frames=daemon.frames),
        subscribe(daemon.results, camera="pulsed", timeout_s=WAIT_LIMIT_S) as results,
    ):
        eventually(lambda: "pulsed" in daemon.request("status")["cameras"])
        with pytest.raises(LineamentError, match="no pulse came"):
            daemon.request("trigger", camera="pulsed", timeout_ms=200)
        for lost_share in (0, 0.5, 1, 0):
            simulator.lose_packets(lost_share)
            simulator.pulse()
        answers = [results.receive_map() for _ in range(4)]
        assert [(each["seq"], each["status"]) for each in answers] == [(1, "ok"), (2, "error"), (3, "error"), (4, "ok")]
        with ThreadPoolExecutor(1) as pool:
            reply = pool.submit(trigger, daemon, "pulsed")
            eventually(lambda: simulator.pulse() or reply.done())
        assert_truth(reply.result(), small_scene[0])


@pytest.mark.parametrize("seed", range(5))
def test_a_cameras_clock_is_followed_through_drift_delays_and_a_reset(seed):
    random, clock = np.random.default_rng(seed), ExposureClock()
    rate, exposure_s, least_delay_s = 1 + random.uniform(-100e-6, 100e-6), 0.004, 0.0002
    for frame, start_s in enumerate(5000 + np.cumsum(random.uniform(0.02, 0.06, 2000))):
        if frame % 1000 == 0:
            zero_s = start_s - random.uniform(0, 10)
        delay_s = least_delay_s + (random.exponential(0.02) if frame % 5 else 0)
        estimate_s = clock.exposure_start((start_s - zero_s) * rate, start_s + exposure_s + delay_s, exposure_s)
        assert estimate_s == pytest.approx(start_s + least_delay_s, abs=0.0001)


@pytest.mark.parametrize(
    ("last", "now", "missing"),
    [(None, 9, 0), (8, 9, 0), (5, 9, 3), (65535, 1, 0), (65534, 2, 2), (65536, 2, 0), (900, 1, 0), (2**40, 0, 0)],
)
def test_lost_frames_are_counted_across_the_counters_wrap(last, now, missing):
    assert frames_between(last, now) == missing
