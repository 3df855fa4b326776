"""Runs the line's daemon with every gateway, and connects controllers to it."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from typing import Literal, get_args

from lineament_tools.bench import gateway_peers as peers
from lineament_tools.bench.daemon_rig import WAIT_LIMIT_S, DaemonRig, eventually
from lineament_tools.driver.daemon_process import free_port
from lineament_tools.line_trial import station
from lineament_tools.line_trial.controllers import Controller, MapController, ModbusController, TextController

Interface = Literal["control", "text", "modbus", "mqtt"]
INTERFACES: tuple[Interface, ...] = get_args(Interface)
_MQTT_PREFIX = "line"


class LineRig:
    """The running daemon, its cameras, and the ports of its gateways."""

    def __init__(self, frames: DaemonRig, ports: dict[str, int]) -> None:
        self.frames = frames
        self.daemon = frames.daemon
        self.ports = ports
        self.encoder = 0  # A trial goes on from where an earlier one has left the belt.

    @contextmanager
    def controller(self, interface: Interface, camera: str) -> Iterator[Controller]:
        """Connect a controller to a camera through one interface."""
        with ExitStack() as stack:
            if interface == "text":
                yield TextController(stack.enter_context(closing(peers.Robot(self.ports["text"]))), camera)
            elif interface == "modbus":
                yield ModbusController(stack.enter_context(closing(peers.Plc(self.ports["modbus"]))), camera)
            elif interface == "mqtt":
                eventually(lambda: not any("MQTT" in each for each in self.daemon.request("status")["problems"]))
                client = stack.enter_context(closing(peers.Subscriber(self.ports["mqtt"], _MQTT_PREFIX)))
                yield MapController(client.ask, camera)
            else:
                yield MapController(lambda op, **keys: self.daemon.request(op, timeout_s=WAIT_LIMIT_S, **keys), camera)

    def restart(self) -> None:
        """Kill the daemon, and start it again."""
        self.daemon.process.kill()
        self.daemon.process.wait()
        self.daemon.start()
        self.daemon.wait_until_ready()
        self.frames.wait_until_connected()


@contextmanager
def line_rig(folder: Path) -> Iterator[LineRig]:
    """Teach the models and the recipes in an empty folder, and run the daemon. MQTT needs Mosquitto."""
    station.write_files(folder)
    ports = {"text": free_port(), "modbus": free_port()}
    shared = f'cameras = ["{station.BELT}", "{station.TRAY}"], timeout_ms = {1000 * WAIT_LIMIT_S}'
    settings = [f'gateways.{kind} = {{ listen = "127.0.0.1:{port}", {shared} }}' for kind, port in ports.items()]
    with ExitStack() as stack:
        if peers.MOSQUITTO:
            ports["mqtt"] = stack.enter_context(closing(peers.Mosquitto(folder).start())).port
            broker = f'broker = "127.0.0.1:{ports["mqtt"]}", prefix = "{_MQTT_PREFIX}"'
            settings.append(f"gateways.mqtt = {{ {broker}, results = false }}")
        daemon = stack.enter_context(station.line_daemon(folder, "\n".join(settings)))
        frames = stack.enter_context(closing(DaemonRig(daemon)))
        station.teach_kits(daemon, lambda image: frames.ask(station.TRAY, image))
        yield LineRig(frames, ports)
