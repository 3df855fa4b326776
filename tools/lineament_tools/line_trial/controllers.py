"""A controller for each of the daemon's interfaces. All of them switch recipes, take parts and check kits alike.

Addresses and codes are copied from docs/gateways.md, not imported, so that a change in the daemon fails the trial.
"""

from __future__ import annotations

import itertools
import struct
import time
from collections.abc import Callable
from typing import NamedTuple, Protocol

from lineament.errors import LineamentError
from lineament_daemon.protocol import Map
from lineament_tools.bench import gateway_peers as peers
from lineament_tools.bench.daemon_rig import WAIT_LIMIT_S
from lineament_tools.line_trial.station import BELT, MODEL_NUMBERS

_SLOT_FAULTS = (
    None,
    "missing",
    "wrong_model",
    "unknown",
    "face",
    "position",
    "angle",
    "defective",
    "uncertain",
    "no_anchor",
)
_PART, _NO_MORE, _OK, _FIRST_ERROR = 1, 4, 5, 10  # These are status codes.
_PASS = 1  # This is the code of a verdict, and also that of an anchor which was found.
_TAKE = 8  # This is a bit of the Modbus command register.


class Taken(NamedTuple):
    model: int
    position: complex  # This is in millimetres.
    encoder: int


class KitReport(NamedTuple):
    passed: bool
    slot_faults: tuple[str | None, ...]
    anchor: complex | None  # This is in millimetres.
    gauges: tuple[float, ...]  # These are in pixels, in the order of the slots.


class Controller(Protocol):
    """A robot or PLC that is connected to one camera."""

    def switch(self, number: int) -> int:
        """Switch to a recipe, and return the number that is echoed."""

    def active_recipe(self) -> int: ...

    def take(self, robot: str, request_id: int) -> Taken | None: ...

    def check_kit(self, serial: int) -> KitReport: ...

    def counters(self) -> tuple[int, int, int]:
        """Return the numbers of parts that have passed, were taken and were missed."""


class MapController:
    """A client of the control socket or of MQTT, which have the same requests. `ask` sends one."""

    def __init__(self, ask: Callable[..., Map], camera: str) -> None:
        self._ask = ask
        self._camera = camera

    def _request(self, op: str, **fields: object) -> Map:
        if not (reply := self._ask(op, camera=self._camera, **fields))["ok"]:
            raise LineamentError(reply["error"])
        return reply

    def switch(self, number: int) -> int:
        return int(self._request("recipe", number=number)["number"])

    def active_recipe(self) -> int:
        return self._request("recipe")["number"] or 0

    def take(self, robot: str, request_id: int) -> Taken | None:
        part = self._request("take", robot=robot, id=f"{robot}-{request_id}")["part"]
        return Taken(MODEL_NUMBERS[part["model"]], _position(part["world"]), part["encoder"]) if part else None

    def check_kit(self, serial: int) -> KitReport:
        result = self._request("trigger", serial=serial, all_parts=True, timeout_ms=1000 * WAIT_LIMIT_S)["result"]
        in_slots = sorted((part for part in result["detections"] if "slot" in part), key=lambda part: part["slot"])
        return KitReport(
            result["verdict"]["pass"],
            tuple(slot.get("fault") for slot in result["slots"]),
            _position(result["anchor"]["world"]) if result["anchor"]["found"] else None,
            tuple(gauge["value"] for part in in_slots for gauge in part.get("inspection", {}).get("gauges", ())),
        )

    def counters(self) -> tuple[int, int, int]:
        counters = self._request("counters")["counters"]
        passed = sum(verdicts["pass"] for verdicts in counters["parts"].values())
        return passed, counters["queue"]["taken"], counters["queue"]["missed"]


class TextController:
    """A robot on the text gateway."""

    def __init__(self, robot: peers.Robot, camera: str) -> None:
        self._robot = robot
        self._ids = itertools.count(1)
        self._ask("CAMERA", camera)

    def _ask(self, command: str, *arguments: object, request_id: int | None = None) -> tuple[float, ...]:
        """Return a reply's status and its eight values."""
        request_id = request_id or next(self._ids)
        status, echo, *values = self._robot.ask(" ".join(map(str, (command, request_id, *arguments))))
        if status >= _FIRST_ERROR or echo != request_id:
            raise LineamentError(f"{command} {request_id} got the status {status:g} and the id {echo:g}")
        return status, *values

    def switch(self, number: int) -> int:
        return int(self._ask("RECIPE", number)[1])

    def active_recipe(self) -> int:
        return int(self._ask("RECIPE")[1])

    def take(self, robot: str, request_id: int) -> Taken | None:
        status, _, model, x, y, *_, encoder = self._ask("TAKE", robot, request_id=request_id)
        return Taken(int(model), complex(x, y), int(encoder)) if status == _PART else None

    def check_kit(self, serial: int) -> KitReport:
        self._ask("SERIAL", serial)
        verdict = self._ask("TRIGGER")[-1]
        slots = int(self._ask("KIT")[1])
        faults = tuple(_SLOT_FAULTS[int(self._ask("SLOT", number)[1])] for number in range(1, slots + 1))
        _, state, x, y, *_ = self._ask("ANCHOR")
        gauges = itertools.takewhile(lambda reply: reply[0] == _OK, (self._ask("GAUGE", n) for n in itertools.count(1)))
        return KitReport(
            verdict == _PASS, faults, complex(x, y) if state == _PASS else None, tuple(g[3] for g in gauges)
        )

    def counters(self) -> tuple[int, int, int]:
        _, passed, _, _, _, taken, missed, *_ = map(int, self._ask("COUNTERS"))
        return passed, taken, missed


class ModbusController:
    """A PLC on the Modbus gateway, whose first unit is the belt's camera and whose second is the tray's."""

    def __init__(self, plc: peers.Plc, camera: str) -> None:
        self._plc = plc
        self._unit = 1 if camera == BELT else 2
        self._recipe = 0

    def _get(self, address: int, layout: str) -> tuple[int, ...]:
        """Read registers as the values of a `struct` layout."""
        self._plc.unit = self._unit
        words = self._plc.get(address, struct.calcsize(f">{layout}") // 2)
        return struct.unpack(f">{layout}", struct.pack(f">{len(words)}H", *words))

    def _put(self, command: int, request_id: int = 0, robot: int = 0, serial: int = 0) -> None:
        """Write the first six registers, as a PLC does in each scan."""
        self._plc.unit = self._unit
        self._plc.put(0, command, request_id & 0xFFFF, self._recipe, robot, serial >> 16, serial & 0xFFFF)

    def _cycle(self, command: int, request_id: int, robot: int = 0, serial: int = 0) -> tuple[int, ...]:
        """Run the handshake up to the result, and return the registers from the status to the first part's y."""
        self._put(0)
        self._put(command, request_id, robot, serial)
        _wait_until(lambda: self._get(100, "H")[0] & peers.DONE)
        echo, status, *values = self._get(102, "HHHHHHIHHii")
        if status >= _FIRST_ERROR or echo != request_id & 0xFFFF:
            raise LineamentError(f"the request {request_id} got the status {status} and the id {echo}")
        return status, *values

    def switch(self, number: int) -> int:
        self._recipe = number
        self._put(0)
        _wait_until(lambda: self.active_recipe() == number)
        return self.active_recipe()

    def active_recipe(self) -> int:
        return self._get(107, "H")[0]

    def take(self, robot: str, request_id: int) -> Taken | None:
        status, *_, encoder, model, _, x, y = self._cycle(_TAKE, 1 + request_id % 0xFFFF, int(robot))
        return None if status == _NO_MORE else Taken(model, complex(x, y) / 1000, encoder)

    def check_kit(self, serial: int) -> KitReport:
        verdict = self._cycle(peers.TRIGGER, serial, serial=serial)[1]
        (slots,), (passing,) = self._get(2000, "H"), self._get(2020, "H")
        faults = tuple(_SLOT_FAULTS[code] for code in self._get(2100, f"{slots}H"))
        if [not fault for fault in faults] != [bool(passing >> bit & 1) for bit in range(slots)]:
            raise LineamentError(f"the slots' bits {passing:b} contradict their faults {faults}")
        state, _, x, y = self._get(2010, "HHii")
        words = self._get(3000, "HHi" * slots)
        gauges = tuple(value / 1000 for used, value in zip(words[::3], words[2::3], strict=True) if used)
        return KitReport(verdict == _PASS, faults, complex(x, y) / 1000 if state == _PASS else None, gauges)

    def counters(self) -> tuple[int, int, int]:
        passed, _, _, _, taken, missed = self._get(4000, "6I")
        return passed, taken, missed


def _position(pose: Map) -> complex:
    return complex(pose["x"], pose["y"])


def _wait_until(condition: Callable[[], object]) -> None:
    """Poll without a pause. The gateway paces its replies."""
    deadline = time.monotonic() + WAIT_LIMIT_S
    while not condition():
        if time.monotonic() > deadline:
            raise LineamentError(f"the Modbus gateway did not finish a request in {WAIT_LIMIT_S} s")
