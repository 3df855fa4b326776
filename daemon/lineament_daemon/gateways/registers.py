"""One camera's Modbus registers, and the handshake that runs through them. docs/gateways.md has the map."""

from __future__ import annotations

import asyncio
from collections.abc import Sequence
from enum import IntFlag

from lineament_daemon.config.gateways import ModbusConfig
from lineament_daemon.gateways.api import GatewayApi
from lineament_daemon.gateways.offers import MAX_PARTS, Grade, Offer, Outcome
from lineament_daemon.gateways.session import Choice, Session

COMMAND, REQUEST_ID, MODELS, EXPECT, WRITABLE = 0, 1, 10, 20, 40  # addresses: the PLC writes those below the last
STATE, PARTS, PART_WORDS = 100, 110, 10
END = PARTS + MAX_PARTS * PART_WORDS
_WORD = 0xFFFF


class Command(IntFlag):
    TRIGGER = 1
    ACKNOWLEDGE = 2
    ALL_PARTS = 4


class State(IntFlag):
    READY = 1
    BUSY = 2
    DONE = 4
    ERROR = 8
    PART = 16
    PASS = 32
    FAIL = 64
    HEALTHY = 128


class Registers:
    def __init__(self, desk: GatewayApi, config: ModbusConfig, camera: str | None) -> None:
        self._desk, self._config, self._session = desk, config, Session(desk, config, camera)
        self._written = [0] * WRITABLE
        self._cycle: asyncio.Task[None] | None = None  # from a trigger until its acknowledgement
        self._request_id, self._asker = 0, ""

    def read(self, address: int, count: int) -> list[int]:
        """All of one moment: nothing changes during a request."""
        outcome = self._session.outcome if self._cycle and self._cycle.done() else None
        words = [0] * END
        words[:WRITABLE] = self._written
        words[STATE : STATE + 2] = self._state(outcome), int(self._desk.health.uptime_s()) & _WORD
        if outcome:
            summary = self._request_id, outcome.status, outcome.verdict, len(outcome.offers), outcome.withheld
            words[STATE + 2 : STATE + 7] = map(int, summary)
            for start, offer in zip(range(PARTS, address + count, PART_WORDS), outcome.offers, strict=False):
                words[start : start + PART_WORDS] = self._part(offer)
        return words[address : address + count]

    def write(self, address: int, values: Sequence[int], peer: str) -> None:
        """The earlier result is gone before the write that triggers is confirmed."""
        before = self._written[COMMAND]
        self._written[address : address + len(values)] = values
        risen = self._written[COMMAND] & ~before
        if risen & (Command.TRIGGER | Command.ACKNOWLEDGE):
            self.cancel()
        if risen & Command.TRIGGER:
            self._request_id, self._asker = self._written[REQUEST_ID], peer
            all_parts = bool(self._written[COMMAND] & Command.ALL_PARTS)
            self._cycle = asyncio.create_task(self._run(self._choice(), all_parts))

    def cancel(self) -> None:
        if self._cycle:
            self._cycle.cancel()
        self._cycle = None

    def greet(self, peer: str) -> None:
        """A PLC that connects anew may have restarted, and must not take an earlier run's result for its own."""
        if peer == self._asker and not self._config.keep_on_reconnect:
            self._written[COMMAND] = 0
            if self._cycle:
                self._cycle.cancel()
                self._session.withdraw()

    async def _run(self, choice: Choice, all_parts: bool) -> None:
        if choice != self._session.choice:
            await self._session.choose(choice)
        await self._session.trigger(all_parts)

    def _choice(self) -> Choice:
        pairs = zip(self._written[EXPECT::2], self._written[EXPECT + 1 :: 2], strict=True)
        models = tuple(str(model) for model in self._written[MODELS:EXPECT] if model)
        return Choice(models, tuple(f"{model}={count}" for model, count in pairs if model))

    def _state(self, outcome: Outcome | None) -> int:
        health = 0 if self._desk.health.problems() else State.HEALTHY.value
        if outcome is None:
            return health + (State.BUSY if self._cycle else State.READY)
        verdict = State.PASS * (outcome.verdict == Grade.PASS) + State.FAIL * (outcome.verdict == Grade.FAIL)
        return health + State.DONE + State.ERROR * outcome.status.failed + State.PART * bool(outcome.offers) + verdict

    def _part(self, offer: Offer) -> list[int]:
        shifts = (16, 0) if self._config.word_order == "high-first" else (0, 16)
        place = [round(1000 * value) >> shift & _WORD for value in (offer.x, offer.y, offer.angle) for shift in shifts]
        return [offer.model, offer.flags, *place, offer.pick, round(1000 * offer.score)]
