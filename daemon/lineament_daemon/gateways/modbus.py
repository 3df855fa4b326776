"""The Modbus TCP gateway. pymodbus decodes and answers requests, but its server is not used: it admits any address."""

from __future__ import annotations

import asyncio
import struct
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from functools import partial

from pymodbus.constants import ExcCodes
from pymodbus.exceptions import ModbusIOException
from pymodbus.framer.base import FramerSocket
from pymodbus.pdu import ModbusPdu, PDUexception

from lineament.errors import LineamentError
from lineament_daemon.config.gateways import ModbusConfig
from lineament_daemon.gateways.api import GatewayApi
from lineament_daemon.gateways.listener import listening
from lineament_daemon.gateways.registers import (
    COMMAND_ADDRESS,
    STATE_ADDRESS,
    WRITABLE_COUNT,
    Registers,
    is_readable,
)

_HEADER = struct.Struct(">HHH")  # A frame starts with the transaction id, the protocol id and the length of its body.
_MIN_BODY_BYTES = 2  # A body holds at least the unit id and the function code.
_MAX_BODY_BYTES = 254  # Modbus TCP allows no longer body.
_REGISTER_BITS = 16
# The coils (function codes 1, 5 and 15) and the discrete inputs (2) are the bits of these registers.
_BIT_FUNCTIONS = {1: COMMAND_ADDRESS, 5: COMMAND_ADDRESS, 15: COMMAND_ADDRESS, 2: STATE_ADDRESS}
_FUNCTIONS = {*_BIT_FUNCTIONS, 3, 4, 6, 16, 22, 23}  # The gateway supports these function codes.
_WRITE_THEN_READ = 23  # This function's write comes before its read.
_READ_RANGE = struct.Struct(">HH")  # Its data start with the address and the count of the read.
_SERVER_UNIT_IDS = (0, 255)  # A client sends one of these unit ids to address the server itself.


async def _read_values(
    registers: Registers, unit: int, function: int, address: int, count: int
) -> list[int] | list[bool] | ExcCodes:
    """Return the registers or bits that a request reads, or an exception code. pymodbus calls this."""
    if not (address + count <= _REGISTER_BITS if function in _BIT_FUNCTIONS else is_readable(address, count)):
        return ExcCodes.ILLEGAL_ADDRESS
    if function not in _BIT_FUNCTIONS:
        return registers.read(address, count)
    (word,) = registers.read(_BIT_FUNCTIONS[function], 1)
    return [bool(word >> bit & 1) for bit in range(address, address + count)]


async def _write_values(
    registers: Registers, peer: str, unit: int, function: int, address: int, values: Sequence[int]
) -> ExcCodes | None:
    """Write the registers or coils of a request, or return an exception code. pymodbus calls this."""
    if address + len(values) > (_REGISTER_BITS if function in _BIT_FUNCTIONS else WRITABLE_COUNT):
        return ExcCodes.ILLEGAL_ADDRESS
    if function in _BIT_FUNCTIONS:
        (word,) = registers.read(COMMAND_ADDRESS, 1)
        for bit, value in enumerate(values, address):
            word = word & ~(1 << bit) | value << bit
        address = COMMAND_ADDRESS
        values = [word]
    registers.write(address, values, peer)
    return None


class _Server:
    """The Modbus server, with one unit for each camera."""

    def __init__(self, api: GatewayApi, config: ModbusConfig) -> None:
        self.units = [Registers(api, config, camera) for camera in config.cameras or [None]]
        self._framer = FramerSocket(True, None)

    async def handle_connection(self, reader: asyncio.StreamReader, peer: str) -> AsyncIterator[bytes]:
        """Read one connection's requests, and yield the encoded reply to each."""
        for registers in self.units:
            registers.on_connect(peer)
        while True:
            header = await reader.readexactly(_HEADER.size)
            transaction, protocol, length = _HEADER.unpack(header)
            if protocol or not _MIN_BODY_BYTES <= length <= _MAX_BODY_BYTES:
                raise LineamentError("it does not speak Modbus TCP")
            body = await reader.readexactly(length)
            unit, function = body[:2]
            reply = await self._reply(header + body, unit, function, peer)
            if isinstance(reply, ExcCodes):
                reply = PDUexception(unit, function, reply)
            reply.dev_id = unit
            reply.transaction_id = transaction
            yield self._framer.buildFrame(reply)

    async def _reply(self, frame: bytes, unit: int, function: int, peer: str) -> ModbusPdu | ExcCodes:
        """Carry out one request, and return its response or an exception code."""
        if function not in _FUNCTIONS:
            return ExcCodes.ILLEGAL_FUNCTION
        number = 1 if unit in _SERVER_UNIT_IDS or len(self.units) == 1 else unit
        if number > len(self.units):
            return ExcCodes.GATEWAY_PATH_UNAVIABLE
        try:
            _, request = self._framer.handleFrame(frame, 0, 0)
        except (ModbusIOException, struct.error, IndexError):
            request = None
        if request is None or request.isError():
            return ExcCodes.ILLEGAL_VALUE
        # A refused request must change nothing, and pymodbus would check the read only after the write.
        if function == _WRITE_THEN_READ:
            address, count = _READ_RANGE.unpack_from(frame, _HEADER.size + _MIN_BODY_BYTES)
            if not is_readable(address, count):
                return ExcCodes.ILLEGAL_ADDRESS
        registers = self.units[number - 1]
        return await request.build_response(partial(_read_values, registers), partial(_write_values, registers, peer))


@asynccontextmanager
async def modbus_gateway(api: GatewayApi, config: ModbusConfig) -> AsyncIterator[None]:
    """Run the Modbus gateway while the context is open."""
    server = _Server(api, config)
    try:
        async with listening(config, server.handle_connection):
            yield
    finally:
        for registers in server.units:
            registers.cancel()
