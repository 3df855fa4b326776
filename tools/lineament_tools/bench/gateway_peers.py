"""The programs that talk to the gateways: a robot controller, a PLC, the MQTT broker Mosquitto and an MQTT client.

Addresses and bits are copied from docs/gateways.md, not imported. Controllers' programs hold these numbers, so a
change in the daemon must fail the tests that use these peers.
"""

from __future__ import annotations

import json
import queue
import shutil
import socket
import struct
import subprocess
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple, Self

import msgpack
from paho.mqtt.client import Client, MQTTMessage
from paho.mqtt.enums import CallbackAPIVersion
from pymodbus.client import ModbusTcpClient

from lineament.errors import LineamentError
from lineament_daemon.protocol import Map
from lineament_tools.bench.daemon_rig import WAIT_LIMIT_S, eventually
from lineament_tools.driver.daemon_process import free_port

MOSQUITTO = shutil.which("mosquitto") or shutil.which("mosquitto", path="/usr/sbin:/usr/local/sbin")

# These are the addresses of Modbus registers.
COMMAND_ADDRESS = 0
STATE_ADDRESS = 100
SUMMARY_ADDRESS = 102
PARTS_ADDRESS = 110

# These are bits of the command register.
TRIGGER = 1
ACKNOWLEDGE = 2

# These are bits of the state register.
DONE = 4
HEALTHY = 128

_SUMMARY_WORDS = 5  # A result's summary takes this many registers.
_WORDS_PER_PART = 10  # Each part takes this many registers.


def connect(port: int, source: str = "127.0.0.1") -> socket.socket:
    """Open a TCP connection to a port on this machine, from the loopback address `source`."""
    return socket.create_connection(("127.0.0.1", port), WAIT_LIMIT_S, (source, 0))


class Reply(NamedTuple):
    """The ten numbers in a reply of the text gateway."""

    status: float
    id: float
    count: float  # type: ignore[assignment]  # The protocol's name hides `tuple.count`.
    model: float
    x: float
    y: float
    angle: float
    pick: float
    flags: float
    verdict: float


class Robot:
    """A robot controller's connection to the text gateway."""

    def __init__(self, port: int) -> None:
        self.socket = connect(port)
        self.file = self.socket.makefile("rb")

    def read(self) -> Reply:
        """Wait for the next reply, and return its numbers."""
        line = self.file.readline().decode("ascii")
        if not (line.startswith("(") and line.endswith(")\n")):
            raise LineamentError(f"the text gateway's reply is malformed: {line!r}")
        return Reply(*map(float, line[1:-2].split(",")))

    def ask(self, line: str) -> Reply:
        """Send one command, and return its reply."""
        self.socket.sendall(f"{line}\n".encode())
        return self.read()

    def close(self) -> None:
        self.file.close()
        self.socket.close()


class Plc(ModbusTcpClient):
    """A PLC's connection to the Modbus gateway."""

    def __init__(self, port: int, unit: int = 1) -> None:
        super().__init__("127.0.0.1", port=port, timeout=WAIT_LIMIT_S, retries=0)
        self.unit = unit
        if not self.connect():
            raise LineamentError(f"no Modbus gateway listens at port {port}")

    def get(self, address: int, count: int = 1) -> list[int]:
        """Return the values of `count` holding registers."""
        return list(self.read_holding_registers(address, count=count, device_id=self.unit).registers)

    def put(self, address: int, *values: int) -> None:
        """Write consecutive holding registers."""
        if self.write_registers(address, list(values), device_id=self.unit).isError():
            raise LineamentError(f"the Modbus gateway refused a write to register {address}")

    @property
    def signals(self) -> int:
        """Return the state register without its HEALTHY bit."""
        return self.get(STATE_ADDRESS)[0] & ~HEALTHY

    def cycle(self, request_id: int, command: int = TRIGGER) -> list[int]:
        """Trigger, wait for DONE and clear the trigger. Return the id, status, verdict, count and withheld count."""
        self.put(COMMAND_ADDRESS, command, request_id)
        eventually(lambda: self.signals & DONE)
        self.put(COMMAND_ADDRESS, 0)
        return self.get(SUMMARY_ADDRESS, _SUMMARY_WORDS)

    def part(self, index: int) -> tuple[int, int, list[float], int, int]:
        """Return the model number, flags, pose (x, y, angle), pick point number and score of one part."""
        words = self.get(PARTS_ADDRESS + _WORDS_PER_PART * index, _WORDS_PER_PART)
        model, flags, *thousandths, pick, score = struct.unpack(">HHiiiHH", struct.pack(">10H", *words))
        return model, flags, [value / 1000 for value in thousandths], pick, score


class Mosquitto:
    """An MQTT broker in a child process, on a free loopback port. `settings` are lines of its configuration."""

    def __init__(self, folder: Path, settings: str = "allow_anonymous true") -> None:
        self.port = free_port()
        self._file = folder / "mosquitto.conf"
        # Without `user root`, a broker that root starts changes to a user who cannot read the folder.
        self._file.write_text(f"user root\nset_tcp_nodelay true\nlistener {self.port} 127.0.0.1\n{settings}\n")

    def start(self) -> Self:
        """Start the broker, and wait until it accepts connections."""
        if MOSQUITTO is None:
            raise LineamentError("the MQTT broker mosquitto is not installed")
        self.process = subprocess.Popen([MOSQUITTO, "-c", self._file], stderr=subprocess.DEVNULL)
        eventually(self._accepts_connections)
        return self

    def _accepts_connections(self) -> bool:
        with suppress(ConnectionRefusedError), connect(self.port):
            return True
        return False

    def close(self) -> None:
        self.process.kill()
        self.process.wait()


class Subscriber:
    """An MQTT client that reads every topic under `prefix`. `prepare` may configure it before it connects."""

    def __init__(
        self, port: int, prefix: str, use_msgpack: bool = False, prepare: Callable[[Client], None] | None = None
    ) -> None:
        self.topics_read: list[str] = []
        self._prefix = prefix
        self._use_msgpack = use_msgpack
        self._messages: queue.Queue[MQTTMessage] = queue.Queue()
        subscriptions: queue.Queue[None] = queue.Queue()
        self.client = Client(CallbackAPIVersion.VERSION2)
        if prepare:
            prepare(self.client)

        def subscribe(*_: object) -> None:
            self.client.subscribe(f"{prefix}/#")

        self.client.on_connect = subscribe
        self.client.on_subscribe = lambda *_: subscriptions.put(None)
        self.client.on_message = lambda client, userdata, message: self._messages.put(message)
        self.client.connect("127.0.0.1", port)
        self.client.loop_start()
        subscriptions.get(timeout=WAIT_LIMIT_S)

    def wait(self, topic: str, **wanted: object) -> Map:
        """Return the next message at `topic` that has the wanted values, and skip all other messages."""
        deadline = time.monotonic() + WAIT_LIMIT_S
        while True:
            message = self._messages.get(timeout=max(deadline - time.monotonic(), 0))
            self.topics_read.append(message.topic)
            if message.topic == f"{self._prefix}/{topic}":
                fields: Map = msgpack.unpackb(message.payload) if self._use_msgpack else json.loads(message.payload)
                if all(fields.get(key) == value for key, value in wanted.items()):
                    return fields

    def send(self, payload: bytes | Map, **options: Any) -> None:
        """Publish a request. A map is encoded first, and bytes are sent as they are."""
        if not isinstance(payload, bytes):
            payload = msgpack.packb(payload) if self._use_msgpack else json.dumps(payload).encode()
        self.client.publish(f"{self._prefix}/request", payload, **options).wait_for_publish(WAIT_LIMIT_S)

    def ask(self, op: object, **fields: object) -> Map:
        """Send a request, and return its reply."""
        request_id = fields.pop("id", time.monotonic_ns())
        self.send({"op": op, "id": request_id, **fields})
        return self.wait("reply", id=request_id)

    def close(self) -> None:
        self.client.disconnect()
        self.client.loop_stop()
