"""Starts, stops and failures of the real process."""

import os
import resource
import shutil
import socket
import subprocess
import sys
import time
from contextlib import closing, suppress
from pathlib import Path

import msgpack
import numpy as np
import pytest
import zmq

from lineament import Library
from lineament.errors import LineamentError
from lineament_daemon.client import Camera, subscribe, trigger
from lineament_tools.driver.daemon_process import LaunchedDaemon
from tests.daemon.bench import BLANK, WAIT_LIMIT_S, Bench, assert_truth, eventually

SYSTEMD = Path(__file__).parents[2] / "systemd"


@pytest.fixture(scope="module")
def service(shared_library, tmp_path_factory):
    """A daemon that believes it runs under systemd."""
    folder = tmp_path_factory.mktemp("service")
    library, config = shutil.copy(shared_library, folder / "parts.db"), folder / "config.toml"
    config.write_text("limits = { stall_s = 0.3, workers = 2 }\ndefaults.silent_after_s = 0")
    (folder / "step_s").touch()
    env = os.environ | {"FAULT_FOLDER": str(folder), "NOTIFY_SOCKET": str(folder / "notify"), "WATCHDOG_USEC": "200000"}
    daemon = LaunchedDaemon(library, folder, "--config", config, env=env)
    daemon.command[1:3] = [str(Path(__file__).with_name("fault_injection.py"))]
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as manager:
        manager.bind(env["NOTIFY_SOCKET"])
        with daemon, closing(Bench(daemon)) as bench:
            bench.folder, bench.library, bench.manager = folder, library, manager
            bench.first_notices = notices(bench)
            yield bench


def notices(service, wait_s=0.0):
    """Return the notifications that systemd has received since the last call."""
    time.sleep(wait_s)
    heard = []
    with suppress(BlockingIOError):
        while True:
            heard += service.manager.recv(4096, socket.MSG_DONTWAIT).decode().splitlines()
    return heard


def test_systemd_hears_of_the_start_and_of_reloads(service):
    assert service.first_notices[1].startswith("EXTEND_TIMEOUT_USEC=")
    assert "READY=1" in service.first_notices
    notices(service)
    service.request("reload")
    assert [notice for notice in notices(service) if notice.startswith("RE")] == ["RELOADING=1", "READY=1"]


@pytest.mark.parametrize(("fault", "problem"), [("hang", "camera stuck has hung"), ("crash", "trial search failed")])
def test_the_watchdog_is_fed_only_while_frames_can_be_searched(service, fault, problem):
    (service.folder / fault).touch()
    seq = service.send("stuck", BLANK[:7, :7])
    eventually(lambda: problem in service.problems())
    notices(service)
    assert "WATCHDOG=1" not in notices(service, wait_s=0.3)
    other = service.ask("other", BLANK)
    assert other.get("error") == {"hang": None, "crash": "internal error: MemoryError()"}[fault]
    (service.folder / fault).unlink()
    eventually(lambda: "WATCHDOG=1" in notices(service))
    assert service.ask("stuck", BLANK)["seq"] > seq


@pytest.mark.parametrize("step_s", [-3600, 3600])
def test_a_step_of_the_clock_upsets_no_timer(service, step_s):
    (service.folder / "step_s").write_text(str(step_s))
    with service.streaming("clock", BLANK):
        assert trigger("clock", service.daemon.control, timeout_s=WAIT_LIMIT_S).status == "ok"
    status = service.request("status")
    assert 0 < status["uptime_s"] < 1000
    assert status["time_ns"] / 1e9 - time.time() == pytest.approx(step_s, abs=100)
    assert 0 <= status["cameras"]["clock"]["quiet_s"] < 100
    with pytest.raises(LineamentError, match="no result"):
        trigger("clock", service.daemon.control, timeout_s=0.05)


def test_a_full_disk_fails_a_teach_and_nothing_else(service, scene):
    before, pid = service.library.read_bytes(), service.daemon.process.pid
    limits = resource.prlimit(pid, resource.RLIMIT_FSIZE)
    resource.prlimit(pid, resource.RLIMIT_FSIZE, (0, limits[1]))  # no file can take another byte, the log included
    try:
        assert service.ask("full", b"junk")["status"] == "error"
        service.ask("full", scene.image)
        with pytest.raises(LineamentError, match=r"^(?!internal)"):
            service.request("teach", camera="full", name="new", roi=[0, 0, 200, 200], timeout_s=WAIT_LIMIT_S)
        assert_truth(service.ask("full", scene.image), scene)
    finally:
        resource.prlimit(pid, resource.RLIMIT_FSIZE, limits)
    assert service.library.read_bytes() == before


def test_a_second_daemon_is_refused_and_the_first_unharmed(bench, scene):
    second = subprocess.run(bench.daemon.command, capture_output=True, text=True, timeout=60)
    assert (second.returncode, second.stderr) == (
        1,
        f"lineament: cannot listen at {bench.daemon.results}: Address already in use\n",
    )
    assert bench.request("status")["pid"] == bench.daemon.process.pid
    assert_truth(bench.ask("first", scene.image), scene)


def test_an_endpoint_never_replaces_a_file(tmp_path):
    (tmp_path / "notes").write_text("keep")
    with pytest.raises(LineamentError, match="in the way"):
        Camera("cam", f"ipc://{tmp_path}/notes")
    assert (tmp_path / "notes").read_text() == "keep"


def test_a_damaged_library_stops_the_start_with_one_line(tmp_path):
    (tmp_path / "parts.db").write_bytes(bytes(range(256)) * 20)
    with (
        pytest.raises(LineamentError, match="not a Lineament library"),
        LaunchedDaemon(tmp_path / "parts.db", tmp_path),
    ):
        pass
    assert len((tmp_path / "log").read_text().splitlines()) == 1


def test_sigkill_in_a_teach_then_a_restart_then_sigterm_with_a_stalled_consumer(own_library, tmp_path, scene, parts):
    with LaunchedDaemon(own_library, tmp_path) as daemon, closing(Bench(daemon)) as bench:
        noise = np.random.default_rng(0).integers(256, size=(1000, 1000), dtype=np.uint8)
        bench.ask("cam", noise)
        journal = own_library.with_name(own_library.name + "-journal")
        with zmq.Context.instance().socket(zmq.DEALER) as teacher:
            teacher.linger = 0
            teacher.connect(daemon.control)
            teacher.send(msgpack.packb({"op": "teach", "camera": "cam", "name": "cut"}))
            while not (journal.exists() or teacher.poll(0)):
                pass
            daemon.process.kill()
            daemon.process.wait()

        daemon.start()
        daemon.wait_until_ready()
        bench.wait_until_connected()
        assert_truth(bench.ask("cam", scene.image), scene)
        with Library(own_library) as library:
            assert {model.name for model in library.models()} - {"cut"} == {part.name for part in parts}

        with subscribe(daemon.results):
            for _ in range(5000):
                bench.camera.publish_parts([b""])
            eventually(lambda: bench.request("status")["refused"] >= 5000)
            daemon.process.terminate()
            assert daemon.process.wait(2) == 0
        assert bench.log()[-1]["event"] == "stopped"


def test_sigterm_during_the_first_compilation(shared_library, tmp_path):
    daemon = LaunchedDaemon(shared_library, tmp_path, env=os.environ | {"NUMBA_CACHE_DIR": str(tmp_path / "cache")})
    daemon.start()
    try:
        eventually((tmp_path / "control").exists)
        daemon.process.terminate()
        assert daemon.process.wait(2) == 0
    finally:
        daemon.stop()


def test_the_client_imports_nothing_heavy():
    code = "import sys, lineament_daemon.client; print({'numpy', 'numba', 'cv2', 'pydantic'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"


@pytest.mark.skipif(not shutil.which("systemd-analyze"), reason="systemd-analyze is not installed")
def test_the_unit_is_sound_and_confined(tmp_path, program):
    unit = tmp_path / "lineament@station.service"
    unit.write_text((SYSTEMD / "lineament@.service").read_text().replace("/opt/lineament/bin/lineament", program))
    for check in (["verify", "--recursive-errors=no"], ["security", "--offline=true", "--threshold=20"]):
        done = subprocess.run(["systemd-analyze", *check, unit], capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr


def test_the_unit_allows_what_zeromq_and_numba_cannot_do_without():
    settings = [line for line in (SYSTEMD / "lineament@.service").read_text().splitlines() if not line.startswith("#")]
    assert [line for line in settings if line.startswith("SystemCallFilter")][-1].endswith("=sched_setscheduler")
    assert any(line.startswith("RestrictAddressFamilies") and "AF_NETLINK" in line for line in settings)
    assert not any(line.startswith("MemoryDenyWriteExecute") for line in settings)
