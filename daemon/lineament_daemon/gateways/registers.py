"""One camera's Modbus registers and their trigger handshake. docs/gateways.md has the register map."""

from __future__ import annotations

import asyncio
import time
from collections.abc import Sequence
from enum import IntFlag

from lineament_daemon.config.gateways import ModbusConfig
from lineament_daemon.gateways.api import GatewayApi
from lineament_daemon.gateways.detail_registers import (
    COUNTERS_ADDRESS,
    DETAILS_ADDRESS,
    DETAILS_END,
    WORD_MASK,
    WordOrder,
    detail_words,
)
from lineament_daemon.gateways.numbers import model_name
from lineament_daemon.gateways.offers import MAX_PARTS, Offer, Outcome, Status, VerdictCode
from lineament_daemon.gateways.session import Choice, Session

COMMAND_ADDRESS = 0  # This register holds the `Command` bits.
REQUEST_ID_ADDRESS = 1  # The result repeats the id that the PLC writes here.
RECIPE_ADDRESS = 2  # Writing a recipe's number here switches to it.
ROBOT_ADDRESS = 3  # This is the number of the robot that takes a part.
SERIAL_ADDRESS = 4  # These two registers hold the serial number of a trigger's product.
MODELS_ADDRESS = 10  # The numbers of the selected models start here.
EXPECT_ADDRESS = 20  # The pairs of a model number and its expected count start here.
WRITABLE_COUNT = 40  # The PLC may write only the registers below this address.
STATE_ADDRESS = 100  # This register holds the `State` bits.
UPTIME_ADDRESS = 101  # This register counts the daemon's seconds.
SUMMARY_ADDRESS = 102  # The request id, status, verdict, part count and withheld count start here.
ACTIVE_RECIPE_ADDRESS = 107
ENCODER_ADDRESS = 108  # These two registers hold the encoder count of a taken part.
PARTS_ADDRESS = 110  # The offered parts start here.
WORDS_PER_PART = 10  # Each part takes this many registers.
RETRY_SWITCH_S = 1.0  # A refused recipe's number that is written again is tried again after this time.
PARTS_END = PARTS_ADDRESS + MAX_PARTS * WORDS_PER_PART


def is_readable(address: int, count: int) -> bool:
    """Return whether all of these registers exist."""
    return address + count <= PARTS_END or DETAILS_ADDRESS <= address <= DETAILS_END - count


class Command(IntFlag):
    """The bits of the command register, which the PLC writes."""

    TRIGGER = 1
    ACKNOWLEDGE = 2
    ALL_PARTS = 4
    TAKE = 8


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
    RECIPE_REFUSED = 256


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
        self._words = WordOrder(config.word_order == "high-first")
        self._switch: asyncio.Task[Status] | None = None  # This is the last switch that the PLC has asked for.
        self._retry_time = 0.0
        self._switches_seen = self._session.switches

    def read(self, address: int, count: int) -> list[int]:
        """Return `count` registers from `address` on. All values belong to the same moment."""
        outcome = self._session.outcome if self._cycle and self._cycle.done() else None
        self._clear_choice_after_switch()
        if address >= DETAILS_ADDRESS:
            line, numbers = self._session.line, self._api.numbers
            chosen = self._written[MODELS_ADDRESS:EXPECT_ADDRESS]
            models = [model_name(str(number), numbers) if number else None for number in chosen]
            counters = line.report()["counters"] if line and address + count > COUNTERS_ADDRESS else None
            words = detail_words(outcome, counters, models, numbers, self._config.unit, self._words)
            return words[address - DETAILS_ADDRESS :][:count]
        words = [0] * PARTS_END
        words[:WRITABLE_COUNT] = self._written
        words[STATE_ADDRESS] = self._state_word(outcome)
        words[UPTIME_ADDRESS] = int(self._api.health.uptime_s()) & WORD_MASK
        words[ACTIVE_RECIPE_ADDRESS] = self._session.recipe_number
        if outcome:
            summary = self._request_id, outcome.status, outcome.verdict, len(outcome.offers), outcome.withheld
            words[SUMMARY_ADDRESS : SUMMARY_ADDRESS + len(summary)] = map(int, summary)
            words[ENCODER_ADDRESS:PARTS_ADDRESS] = self._words.split(outcome.encoder)
            for start, offer in zip(
                range(PARTS_ADDRESS, address + count, WORDS_PER_PART), outcome.offers, strict=False
            ):
                words[start : start + WORDS_PER_PART] = self._part_words(offer)
        return words[address : address + count]

    def write(self, address: int, values: Sequence[int], peer: str) -> None:
        """Write registers, switch the recipe if its number was written, and act on the command bits' rising edges.

        The previous result is cleared before the write that triggers is confirmed.
        """
        self._clear_choice_after_switch()
        before, recipe_before = self._written[COMMAND_ADDRESS], self._written[RECIPE_ADDRESS]
        if address <= RECIPE_ADDRESS < address + len(values):
            self._ask_for_recipe(values[RECIPE_ADDRESS - address], recipe_before)
        self._written[address : address + len(values)] = values
        rising_edges = self._written[COMMAND_ADDRESS] & ~before
        if rising_edges & (Command.TRIGGER | Command.TAKE | Command.ACKNOWLEDGE):
            self.cancel()
        if rising_edges & (Command.TRIGGER | Command.TAKE):
            self._request_id = self._written[REQUEST_ID_ADDRESS]
            self._triggering_peer = peer
            taking = not rising_edges & Command.TRIGGER
            self._cycle = asyncio.create_task(self._run_cycle(self._written.copy(), taking=taking))

    def _ask_for_recipe(self, number: int, before: int) -> None:
        """Start a switch, unless that recipe is active. A PLC may write the same number in every scan."""
        under_way = self._switch is not None and not self._switch.done()
        if number == before and (under_way or (self._recipe_refused and time.monotonic() < self._retry_time)):
            return
        if number and (under_way or number != self._session.recipe_number):
            self._clear_choice()
            self._retry_time = time.monotonic() + RETRY_SWITCH_S
            self._switch = asyncio.create_task(self._switch_recipe(number, self._switch))
        elif not under_way:
            self._switch = None

    async def _switch_recipe(self, number: int, earlier: asyncio.Task[Status] | None) -> Status:
        if earlier:
            await earlier
        status = await self._session.switch_recipe(str(number))
        self._switches_seen = self._session.switches  # What the PLC has written meanwhile is meant for this recipe.
        return status

    @property
    def _recipe_refused(self) -> bool:
        return self._switch is not None and self._switch.done() and self._switch.result().failed

    def _clear_choice_after_switch(self) -> None:
        """Clear the PLC's models and counts once another client has switched the recipe."""
        if (self._switch is None or self._switch.done()) and self._switches_seen != self._session.switches:
            self._switches_seen = self._session.switches
            self._clear_choice()

    def _clear_choice(self) -> None:
        self._written[MODELS_ADDRESS:] = [0] * (WRITABLE_COUNT - MODELS_ADDRESS)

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

    async def _run_cycle(self, written: list[int], *, taking: bool) -> None:
        """Take a part, or trigger with the PLC's choice, once the recipe that the PLC has asked for is active."""
        session = self._session
        if self._switch and (await asyncio.shield(self._switch)).failed:
            session.hold(Outcome(Status.REFUSED))
            return
        pairs = zip(written[EXPECT_ADDRESS::2], written[EXPECT_ADDRESS + 1 :: 2], strict=True)
        models = tuple(str(model) for model in written[MODELS_ADDRESS:EXPECT_ADDRESS] if model)
        if taking:
            await session.take(self._request_id, str(written[ROBOT_ADDRESS] or "") or None, models)
            return
        choice = Choice(models, tuple(f"{model}={count}" for model, count in pairs if model))
        if session.choice or choice != Choice():  # Registers that have always been 0 are no choice.
            session.choice = choice
        serial = self._words.join(*written[SERIAL_ADDRESS : SERIAL_ADDRESS + 2])
        await session.trigger(bool(written[COMMAND_ADDRESS] & Command.ALL_PARTS), str(serial) if serial else None)

    def _state_word(self, outcome: Outcome | None) -> int:
        """Return the value of the state register."""
        health = 0 if self._api.health.problems() else State.HEALTHY.value
        health += State.RECIPE_REFUSED * self._recipe_refused
        if outcome is None:
            return health + (State.BUSY if self._cycle else State.READY)
        verdict = {VerdictCode.PASS: State.PASS, VerdictCode.FAIL: State.FAIL}.get(outcome.verdict, 0)
        return health + State.DONE + State.ERROR * outcome.status.failed + State.PART * bool(outcome.offers) + verdict

    def _part_words(self, offer: Offer) -> list[int]:
        """Return the registers of one part. Its x, y and angle are thousandths, in two registers each."""
        pose_words = self._words.thousandths(offer.x, offer.y, offer.angle)
        return [offer.model, offer.flags, *pose_words, offer.pick, round(1000 * offer.score)]
