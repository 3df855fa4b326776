"""Measures the time that each gateway adds to a frame: `python -m lineament_tools.bench.gateways`.

It needs Linux, Mosquitto, and the `modbus` and `mqtt` extras. A camera sends a frame as soon as it has the previous
frame's result, so the work that a gateway does after a result delays the next frame. The cases alternate in rounds,
and each is compared with the daemon that has no gateway in the same round.
"""

from __future__ import annotations

import multiprocessing
import statistics
import tempfile
import time
from contextlib import ExitStack, closing
from multiprocessing.synchronize import Event
from pathlib import Path
from typing import NamedTuple

from lineament.runtime.arrays import Grey
from lineament_tools.bench import gateway_peers as peers
from lineament_tools.bench.daemon_rig import DaemonRig
from lineament_tools.bench.gateway_scene import picture, table_daemon, write_library_and_calibration
from lineament_tools.driver.daemon_process import free_port

ROUNDS = 12  # Every case is timed once in each round.
FRAMES_PER_ROUND = 20  # A case's time in a round is the mean over this many frames.
WARM_UP_FRAMES = 2  # These frames come before the timed ones.
PLC_SCAN_S = 0.01  # The simulated PLC pauses this long between its scans.
PLC_SCAN_REGISTERS = 120  # The simulated PLC reads this many registers in each scan.
FLOOD_BATCH = 20  # The flooding client sends this many requests before it reads the replies.
PEER_START_S = 3.0  # The peers' processes need this long for their imports.
SETTLE_S = 0.03  # After a case, its peer gets this long to finish its last request.


class Case(NamedTuple):
    """A daemon to time, and the event that lets its peer (if it has one) send requests."""

    rig: DaemonRig
    running: Event


def run_robot(port: int, running: Event) -> None:
    """Trigger through the text gateway without a pause, while `running` is set."""
    robot = peers.Robot(port)
    while running.wait():
        robot.ask("TRIGGER 1")


def run_plc(port: int, running: Event) -> None:
    """Repeat the Modbus handshake at a PLC's scan rate, while `running` is set."""
    plc = peers.Plc(port)
    command = peers.TRIGGER
    while running.wait():
        plc.put(peers.COMMAND_ADDRESS, command)
        state = plc.get(peers.STATE_ADDRESS, PLC_SCAN_REGISTERS)[0]
        command = peers.ACKNOWLEDGE if state & peers.DONE else peers.TRIGGER
        time.sleep(PLC_SCAN_S)


def run_flood(port: int, running: Event) -> None:
    """Send status requests to the text gateway as fast as it answers them, while `running` is set."""
    connection = peers.connect(port)
    while running.wait():
        connection.sendall(b"STATUS 1\n" * FLOOD_BATCH)
        with connection.makefile("rb") as replies:
            for _ in range(FLOOD_BATCH):
                replies.readline()


def start_cases(folder: Path, stack: ExitStack) -> dict[str, Case]:
    """Start the broker, the daemons and the peers, and return the cases by name. `stack` stops the processes."""
    write_library_and_calibration(folder)
    broker = stack.enter_context(closing(peers.Mosquitto(folder).start()))
    ports = {"text": free_port(), "modbus": free_port()}
    settings = {
        "none": "",
        "listeners": "\n".join(
            f'gateways.{kind} = {{ listen = "127.0.0.1:{port}", cameras = ["table"] }}' for kind, port in ports.items()
        ),
        "mqtt": f'gateways.mqtt.broker = "127.0.0.1:{broker.port}"',
    }
    context = multiprocessing.get_context("spawn")
    cases = {}
    for name, gateway_settings in settings.items():
        (folder / name).mkdir()
        daemon = stack.enter_context(table_daemon(folder, folder / name, gateway_settings))
        cases[name] = Case(stack.enter_context(closing(DaemonRig(daemon))), context.Event())
    with closing(peers.Subscriber(broker.port, "lineament")) as subscriber:
        subscriber.wait("status", online=True)
    for name, peer, kind in (("robot", run_robot, "text"), ("plc", run_plc, "modbus"), ("flood", run_flood, "text")):
        cases[name] = Case(cases["listeners"].rig, context.Event())
        process = context.Process(target=peer, args=(ports[kind], cases[name].running))
        process.start()
        stack.callback(process.kill)
    time.sleep(PEER_START_S)
    return cases


def round_trip_ms(rig: DaemonRig, image: Grey) -> float:
    """Return the time from sending a frame to receiving its result."""
    start = time.perf_counter()
    rig.ask("table", image)
    return 1000 * (time.perf_counter() - start)


def time_cases(cases: dict[str, Case]) -> dict[str, list[float]]:
    """Return each case's mean milliseconds per frame in each round."""
    image = picture()
    means_ms: dict[str, list[float]] = {name: [] for name in cases}
    for _ in range(ROUNDS):
        for name, (rig, running) in cases.items():
            running.set()
            times_ms = [round_trip_ms(rig, image) for _ in range(WARM_UP_FRAMES + FRAMES_PER_ROUND)]
            means_ms[name].append(statistics.fmean(times_ms[WARM_UP_FRAMES:]))
            running.clear()
            time.sleep(SETTLE_S)
    return means_ms


def main() -> None:
    """Print each case's median time per frame, and the quartiles of what it adds to the case without a gateway."""
    with tempfile.TemporaryDirectory() as folder, ExitStack() as stack:
        means_ms = time_cases(start_cases(Path(folder), stack))
    for name, rounds in means_ms.items():
        low, added, high = statistics.quantiles(own - base for own, base in zip(rounds, means_ms["none"], strict=True))
        print(f"{name:10}{statistics.median(rounds):6.2f} ms a frame, {added:+.2f} (quartiles {low:+.2f}, {high:+.2f})")


if __name__ == "__main__":
    main()
