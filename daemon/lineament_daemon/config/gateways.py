"""The `[gateways]` tables of the configuration. A gateway is switched on when its table is present."""

from __future__ import annotations

import ipaddress
import re
from dataclasses import dataclass, field
from importlib.util import find_spec
from pathlib import Path
from typing import Literal

from lineament.errors import LineamentError
from lineament_daemon import protocol
from lineament_daemon.config.addresses import host_and_port, is_loopback

MAX_MODEL_NUMBER = 65_535  # A model's number must fit one Modbus register.
MAX_UNITS = 247  # Modbus has this many unit ids, and each camera takes one.
_MAX_PREFIX_BYTES = 255  # The MQTT topic prefix may be this long.


def parse_number(text: str) -> int | None:
    """Return the number of a model or a recipe that a text spells, or None. Each number has only one spelling."""
    return int(text) if re.fullmatch("[1-9][0-9]{0,4}", text) and int(text) <= MAX_MODEL_NUMBER else None


def _require(condition: object, message: str) -> None:
    """Raise LineamentError with the message unless the condition is true."""
    if not condition:
        raise LineamentError(message)


def _require_extra(extra: str, module: str, package: str) -> None:
    """Raise LineamentError unless the optional dependency of a gateway is installed."""
    _require(find_spec(module), f"gateways.{extra} needs {package}: install Lineament with its extra, '.[{extra}]'")


@dataclass(frozen=True)
class ListenerConfig:
    """The settings that the text and Modbus gateways share. Both listen for a controller's connection."""

    listen: str
    allow: tuple[str, ...] = ()  # These addresses or networks may connect. By default only this machine may.
    cameras: tuple[str, ...] = ()  # By default the gateway serves the daemon's only camera.
    unit: Literal["mm", "px"] = "mm"
    timeout_ms: float = protocol.TRIGGER_TIMEOUT_MS
    hold_s: float = 60.0  # A trigger's parts can be fetched for this long.

    def __post_init__(self) -> None:
        _require(
            is_loopback(host_and_port(self.listen)[0]) or self.allow,
            f"a gateway at {self.listen} reaches beyond this machine: list the controllers' addresses in its `allow`",
        )
        self.networks()
        _require(len(self.cameras) <= MAX_UNITS, f"a gateway serves at most {MAX_UNITS} cameras")
        for name in self.cameras:
            _require(protocol.is_camera_name(name), f"{name!r} cannot name a camera")
        limit_ms = protocol.MAX_TRIGGER_TIMEOUT_MS
        _require(0 < self.timeout_ms <= limit_ms, f"a gateway's timeout_ms must lie above 0, and up to {limit_ms}")
        _require(self.hold_s > 0, "a gateway's hold_s must be positive")

    def networks(self) -> list[ipaddress.IPv4Network | ipaddress.IPv6Network]:
        """Return the networks from which controllers may connect."""
        try:
            return [ipaddress.ip_network(entry.strip()) for entry in self.allow or ("127.0.0.0/8", "::1")]
        except ValueError as error:
            raise LineamentError(
                f"`allow` takes addresses such as 192.168.0.20 and networks such as 192.168.0.0/24: {error}"
            ) from None


@dataclass(frozen=True)
class TextConfig(ListenerConfig):
    """The `[gateways.text]` table."""

    listen: str = "127.0.0.1:5560"
    line_end: Literal["lf", "cr", "crlf"] = "lf"


@dataclass(frozen=True)
class ModbusConfig(ListenerConfig):
    """The `[gateways.modbus]` table."""

    listen: str = "127.0.0.1:5020"  # The standard port 502 would need a privilege.
    word_order: Literal["high-first", "low-first"] = "high-first"
    keep_on_reconnect: bool = False  # Set this for a client that opens a new connection for each request.

    def __post_init__(self) -> None:
        super().__post_init__()
        _require_extra("modbus", "pymodbus", "pymodbus")


@dataclass(frozen=True)
class MqttConfig:
    """The `[gateways.mqtt]` table."""

    broker: str = "127.0.0.1:1883"
    prefix: str = "lineament"
    format: Literal["json", "msgpack"] = "json"
    results: bool = True
    requests: bool = True
    all_parts: bool = False
    client_id: str | None = None
    username: str | None = None
    password: str | None = field(default=None, repr=False)
    tls: bool = False
    ca: Path | None = None  # By default the system's certificate authorities are trusted.
    certificate: Path | None = None  # This file holds the client's own certificate and its key.

    def __post_init__(self) -> None:
        host_and_port(self.broker)
        _require(
            self.prefix.isprintable()
            and len(self.prefix.encode()) <= _MAX_PREFIX_BYTES
            and all(self.prefix.split("/"))
            and not set("+#$").intersection(self.prefix),
            f"gateways.mqtt.prefix must be a topic such as plant/cell1, without +, # or $, not {self.prefix!r:.60}",
        )
        _require(self.username or self.password is None, "gateways.mqtt.password needs a username")
        _require(self.tls or not (self.ca or self.certificate), "gateways.mqtt.ca and .certificate need tls = true")
        _require_extra("mqtt", "paho", "paho-mqtt")


@dataclass(frozen=True)
class GatewaysConfig:
    """The `[gateways]` table."""

    # Each model's name maps to the number by which controllers know it.
    numbers: dict[str, int] = field(default_factory=dict)
    text: TextConfig | None = None
    modbus: ModbusConfig | None = None
    mqtt: MqttConfig | None = None

    def __post_init__(self) -> None:
        owners: dict[int, str] = {}
        for name, number in self.numbers.items():
            _require(
                0 < number <= MAX_MODEL_NUMBER,
                f"gateways.numbers: {name!r} needs a number from 1 to {MAX_MODEL_NUMBER}",
            )
            other = owners.setdefault(number, name)
            _require(other == name, f"gateways.numbers gives {number} to both {other!r} and {name!r}")

    def check_units(self, calibrated: dict[str, bool], others_calibrated: bool) -> None:
        """Refuse a gateway that reports millimetres although none of its cameras is calibrated.

        A robot must never take pixels for millimetres. `calibrated` covers the cameras that the configuration lists,
        and `others_calibrated` covers all other cameras.
        """
        for kind, gateway in (("text", self.text), ("modbus", self.modbus)):
            if gateway and gateway.unit == "mm":
                served = [calibrated.get(name, others_calibrated) for name in gateway.cameras]
                _require(
                    any(served or [others_calibrated, *calibrated.values()]),
                    f"gateways.{kind} gives millimetres, and none of its cameras has a calibration: "
                    'set one, or set unit = "px" there',
                )
