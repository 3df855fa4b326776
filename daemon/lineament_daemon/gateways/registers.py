"""One camera's Modbus registers and their trigger handshake. docs/gateways.md has the register map."""

from __future__ import annotations

import asyncio
from collections.abc import Sequence
from enum import IntFlag

from lineament_daemon.config.gateways import ModbusConfig
from lineament_daemon.gateways.api import GatewayApi
from lineament_daemon.gateways.offers import MAX_PARTS, Offer, Outcome, VerdictCode
from lineament_daemon.gateways.session import Choice, Session

COMMAND_ADDRESS = 0  # This register holds the `Command` bits.
REQUEST_ID_ADDRESS = 1  # The result repeats the id that the PLC writes here.
MODELS_ADDRESS = 10  # The numbers of the selected models start here.
EXPECT_ADDRESS = 20  # The pairs of a model number and its expected count start here.
WRITABLE_COUNT = 40  # The PLC may write only the registers below this address.
STATE_ADDRESS = 100  # This register holds the `State` bits.
UPTIME_ADDRESS = 101  # This register counts the daemon's seconds.
SUMMARY_ADDRESS = 102  # The request id, status, verdict, part count and withheld count start here.
PARTS_ADDRESS = 110  # The offered parts start here.
WORDS_PER_PART = 10  # Each part takes this many registers.
REGISTER_COUNT = PARTS_ADDRESS + MAX_PARTS * WORDS_PER_PART
_WORD_MASK = 0xFFFF


class Command(IntFlag):
    """The bits of the command register, which the PLC writes."""

    TRIGGER = 1
    ACKNOWLEDGE = 2
    ALL_PARTS = 4


class State(IntFlag):
    """The bits of the state register, which the PLC reads."""

    READY = 1
    BUSY = 2
    DONE = 4
    ERROR = 8
    PART = 16
    PASS = 32
    FAIL = 64
    HEALTHY = 128


class Registers:
    """The registers of one Modbus unit, which stands for one camera."""

    def __init__(self, api: GatewayApi, config: ModbusConfig, camera: str | None) -> None:
        self._api = api
        self._config = config
        self._session = Session(api, config, camera, controller=config.listen)  # All PLCs share the registers.
        self._written = [0] * WRITABLE_COUNT
        self._cycle: asyncio.Task[None] | None = None  # This is set from a trigger until its acknowledgement.
        self._request_id = 0
        self._triggering_peer = ""

    def read(self, address: int, count: int) -> list[int]:
        """Return `count` registers from `address` on. All values belong to the same moment."""
        outcome = self._session.outcome if self._cycle and self._cycle.done() else None
        words = [0] * REGISTER_COUNT
        words[:WRITABLE_COUNT] = self._written
        words[STATE_ADDRESS] = self._state_word(outcome)
        words[UPTIME_ADDRESS] = int(self._api.health.uptime_s()) & _WORD_MASK
        if outcome:
            summary = self._request_id, outcome.status, outcome.verdict, len(outcome.offers), outcome.withheld
            words[SUMMARY_ADDRESS : SUMMARY_ADDRESS + len(summary)] = map(int, summary)
            for start, offer in zip(
                range(PARTS_ADDRESS, address + count, WORDS_PER_PART), outcome.offers, strict=False
            ):
                words[start : start + WORDS_PER_PART] = self._part_words(offer)
        return words[address : address + count]

    def write(self, address: int, values: Sequence[int], peer: str) -> None:
        """Write registers, and act on the rising edges of the command bits.

        The previous result is cleared before the write that triggers is confirmed.
        """
        before = self._written[COMMAND_ADDRESS]
        self._written[address : address + len(values)] = values
        rising_edges = self._written[COMMAND_ADDRESS] & ~before
        if rising_edges & (Command.TRIGGER | Command.ACKNOWLEDGE):
            self.cancel()
        if rising_edges & Command.TRIGGER:
            self._request_id = self._written[REQUEST_ID_ADDRESS]
            self._triggering_peer = peer
            all_parts = bool(self._written[COMMAND_ADDRESS] & Command.ALL_PARTS)
            self._cycle = asyncio.create_task(self._run_cycle(self._written_choice(), all_parts))

    def cancel(self) -> None:
        """End the current trigger cycle, which clears its result."""
        if self._cycle:
            self._cycle.cancel()
        self._cycle = None

    def on_connect(self, peer: str) -> None:
        """Invalidate the result when the PLC that triggered it connects again.

        That PLC may have restarted, and must not take an earlier run's result for its own.
        """
        if peer == self._triggering_peer and not self._config.keep_on_reconnect:
            self._written[COMMAND_ADDRESS] = 0
            if self._cycle:
                self._cycle.cancel()
                self._session.invalidate()

    async def _run_cycle(self, choice: Choice, all_parts: bool) -> None:
        """Trigger with the PLC's choice. Registers that have always been 0 are no choice."""
        if self._session.choice or choice != Choice():
            self._session.choice = choice
        await self._session.trigger(all_parts)

    def _written_choice(self) -> Choice:
        """Return the models and expected counts that the PLC has written."""
        pairs = zip(self._written[EXPECT_ADDRESS::2], self._written[EXPECT_ADDRESS + 1 :: 2], strict=True)
        models = tuple(str(model) for model in self._written[MODELS_ADDRESS:EXPECT_ADDRESS] if model)
        return Choice(models, tuple(f"{model}={count}" for model, count in pairs if model))

    def _state_word(self, outcome: Outcome | None) -> int:
        """Return the value of the state register."""
        health = 0 if self._api.health.problems() else State.HEALTHY.value
        if outcome is None:
            return health + (State.BUSY if self._cycle else State.READY)
        verdict = State.PASS * (outcome.verdict == VerdictCode.PASS) + State.FAIL * (
            outcome.verdict == VerdictCode.FAIL
        )
        return health + State.DONE + State.ERROR * outcome.status.failed + State.PART * bool(outcome.offers) + verdict

    def _part_words(self, offer: Offer) -> list[int]:
        """Return the registers of one part. Its x, y and angle are thousandths, in two registers each."""
        shifts = (16, 0) if self._config.word_order == "high-first" else (0, 16)
        pose_words = [
            round(1000 * value) >> shift & _WORD_MASK for value in (offer.x, offer.y, offer.angle) for shift in shifts
        ]
        return [offer.model, offer.flags, *pose_words, offer.pick, round(1000 * offer.score)]
