"""The Modbus TCP gateway. pymodbus reads and answers the requests. Its own listener would let anybody in."""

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
from lineament_daemon.gateways.registers import COMMAND, END, STATE, WRITABLE, Registers

_HEADER = struct.Struct(">HHH")  # transaction, protocol, bytes that follow
_MAX_BODY_BYTES = 254
_BITS = 16
_BIT_FUNCTIONS = {1: COMMAND, 5: COMMAND, 15: COMMAND, 2: STATE}  # coils and discrete inputs are these registers' bits
_FUNCTIONS = {*_BIT_FUNCTIONS, 3, 4, 6, 16, 22, 23}
_ANY_UNIT = (0, 255)  # what a client sends that addresses the server itself


async def _get(
    registers: Registers, unit: int, function: int, address: int, count: int
) -> list[int] | list[bool] | ExcCodes:
    if address + count > (_BITS if function in _BIT_FUNCTIONS else END):
        return ExcCodes.ILLEGAL_ADDRESS
    if function not in _BIT_FUNCTIONS:
        return registers.read(address, count)
    (word,) = registers.read(_BIT_FUNCTIONS[function], 1)
    return [bool(word >> bit & 1) for bit in range(address, address + count)]


async def _set(
    registers: Registers, peer: str, unit: int, function: int, address: int, values: Sequence[int]
) -> ExcCodes | None:
    if address + len(values) > (_BITS if function in _BIT_FUNCTIONS else WRITABLE):
        return ExcCodes.ILLEGAL_ADDRESS
    if function in _BIT_FUNCTIONS:
        (word,) = registers.read(COMMAND, 1)
        for bit, value in enumerate(values, address):
            word = word & ~(1 << bit) | value << bit
        address, values = COMMAND, [word]
    registers.write(address, values, peer)
    return None


class _Server:
    def __init__(self, desk: GatewayApi, config: ModbusConfig) -> None:
        self.units = [Registers(desk, config, camera) for camera in config.cameras or [None]]
        self._framer = FramerSocket(True, None)

    async def dialogue(self, reader: asyncio.StreamReader, peer: str) -> AsyncIterator[bytes]:
        for registers in self.units:
            registers.greet(peer)
        while True:
            header = await reader.readexactly(_HEADER.size)
            transaction, protocol, length = _HEADER.unpack(header)
            if protocol or not 2 <= length <= _MAX_BODY_BYTES:
                raise LineamentError("it does not speak Modbus TCP")
            body = await reader.readexactly(length)
            unit, function = body[:2]
            reply = await self._reply(header + body, unit, function, peer)
            if isinstance(reply, ExcCodes):
                reply = PDUexception(unit, function, reply)
            reply.dev_id, reply.transaction_id = unit, transaction
            yield self._framer.buildFrame(reply)

    async def _reply(self, frame: bytes, unit: int, function: int, peer: str) -> ModbusPdu | ExcCodes:
        if function not in _FUNCTIONS:
            return ExcCodes.ILLEGAL_FUNCTION
        number = 1 if unit in _ANY_UNIT or len(self.units) == 1 else unit
        if number > len(self.units):
            return ExcCodes.GATEWAY_PATH_UNAVIABLE
        try:
            _, request = self._framer.handleFrame(frame, 0, 0)
        except (ModbusIOException, struct.error, IndexError):
            request = None
        if request is None or request.isError():
            return ExcCodes.ILLEGAL_VALUE
        registers = self.units[number - 1]
        return await request.build_response(partial(_get, registers), partial(_set, registers, peer))


@asynccontextmanager
async def modbus_gateway(desk: GatewayApi, config: ModbusConfig) -> AsyncIterator[None]:
    server = _Server(desk, config)
    try:
        async with listening(config, server.dialogue):
            yield
    finally:
        for registers in server.units:
            registers.cancel()
