"""One controller's selection and last outcome for one camera, for both the text and the Modbus gateway."""

from __future__ import annotations

import time
from collections.abc import Sequence
from dataclasses import dataclass

import structlog

from lineament_daemon.config.gateways import ListenerConfig, parse_number
from lineament_daemon.gateways.api import GatewayApi
from lineament_daemon.gateways.numbers import model_name
from lineament_daemon.gateways.offers import Outcome, Status, make_offer, outcome_of
from lineament_daemon.pipeline.camera_line import CameraLine
from lineament_daemon.pipeline.recipes import Recipe
from lineament_daemon.protocol import Map
from lineament_daemon.reports import Report, TakenPart

log = structlog.get_logger()

_NOT_CURRENT = Outcome(Status.NOT_CURRENT)


@dataclass(frozen=True)
class Choice:
    """The models that a controller selects, by number or name. An empty field means the configured value."""

    models: tuple[str, ...] = ()
    expect: tuple[str, ...] = ()  # Each entry is MODEL or MODEL=COUNT.


class Session:
    """Selects models, triggers and takes parts for one controller, and holds the outcome until it expires."""

    def __init__(self, api: GatewayApi, config: ListenerConfig, camera: str | None, controller: str) -> None:
        self._api = api
        self._config = config
        self._camera = camera
        self._controller = controller
        self._choice: Choice | None = None
        self._switches_at_choice = 0
        self._outcome = _NOT_CURRENT
        self._outcome_recipe: tuple[int, Recipe] | None = None
        self._expiry = 0.0

    @property
    def line(self) -> CameraLine | None:
        return self._api.line(self._camera)

    @property
    def switches(self) -> int:
        """Return how often any client has switched the camera's recipe."""
        return line.switches if (line := self.line) else 0

    @property
    def recipe_number(self) -> int:
        """Return the active recipe's number, or 0 if there is no recipe or it has no number."""
        return (line.recipe.number or 0) if (line := self.line) else 0

    @property
    def choice(self) -> Choice | None:
        """Return the controller's choice, or None if it has made none since the recipe was switched."""
        return self._choice if self._switches_at_choice == self.switches else None

    @choice.setter
    def choice(self, choice: Choice) -> None:
        self._choice, self._switches_at_choice = choice, self.switches

    @property
    def outcome(self) -> Outcome:
        """Return the last outcome, or NOT_CURRENT once it has expired, was invalidated or belongs to another recipe."""
        current = time.monotonic() < self._expiry and self._outcome_recipe == self._active_recipe()
        return self._outcome if current else _NOT_CURRENT

    def invalidate(self) -> None:
        """Discard the last outcome."""
        self._outcome = _NOT_CURRENT

    def hold(self, outcome: Outcome) -> Outcome:
        """Keep an outcome for the controller to read, and return it."""
        self._outcome, self._outcome_recipe = outcome, self._active_recipe()
        self._expiry = time.monotonic() + self._config.hold_s
        return outcome

    def _active_recipe(self) -> tuple[int, Recipe] | None:
        return (line.switches, line.recipe) if (line := self.line) else None

    async def switch_recipe(self, word: str) -> Status:
        """Switch to the recipe with this number or name, and return OK or REFUSED."""
        self.invalidate()
        number = 0 if word == "0" else parse_number(word)
        request = {"op": "recipe", "camera": self._camera}
        reply = await self._api.ask(request | ({"name": word} if number is None else {"number": number}))
        return Status.OK if reply["ok"] else self._log_failure(Status.REFUSED, reply["error"]).status

    async def take(self, request_id: int, robot: str | None, models: Sequence[str]) -> Outcome:
        """Take a part from the queue, and keep and return the outcome. A request with the id 0 cannot be repeated."""
        self.invalidate()
        numbers = self._api.numbers
        line = self.line
        if self._config.unit == "mm" and line and not line.config.calibration:  # The part must stay in the queue.
            return self.hold(self._log_failure(Status.NO_MILLIMETRES, f"camera {line.name} has no calibration"))
        request = {"op": "take", "camera": self._camera, "id": request_id or None, "robot": robot}
        reply = await self._api.ask(
            request | {"models": [model_name(word, numbers) for word in models] or None}, self._controller
        )
        if not reply["ok"]:
            return self.hold(self._log_failure(Status.REFUSED, reply["error"]))
        if reply["part"] is None:
            return self.hold(Outcome(Status.NO_MORE))
        part = TakenPart.from_map(reply["part"])
        if (offer := make_offer(part, self._config.unit, numbers)) is None:
            return self.hold(self._log_failure(Status.NO_MILLIMETRES, "a taken part lies out of range"))
        exposed = time.monotonic() - reply["age_ms"] / 1000
        return self.hold(Outcome(Status.PART, (offer,), encoder=_low_32_bits(part.encoder or 0), exposed=exposed))

    async def select(self, choice: Choice) -> Status:
        """Apply a choice to the camera, and return OK or REFUSED.

        A refused choice is kept and fails each later trigger, because the controller no longer wants the previous one.
        """
        self.invalidate()
        self.choice = choice
        reply = await self._ask("select")
        return Status.OK if reply["ok"] else self._log_failure(Status.REFUSED, reply["error"]).status

    async def trigger(self, all_parts: bool, serial: str | None = None) -> Outcome:
        """Trigger the camera, and keep and return the outcome. `serial` identifies the product in the history."""
        self.invalidate()
        return self.hold(await self._fresh_outcome(all_parts, serial))

    async def _fresh_outcome(self, all_parts: bool, serial: str | None) -> Outcome:
        """Trigger with the controller's choice, and convert the reply to an outcome."""
        # The published results follow the controller that triggers, which usually saves a second search of the frame.
        if self.choice and (status := await self.select(self.choice)).failed:
            return Outcome(status)
        reply = await self._ask("trigger", timeout_ms=self._config.timeout_ms, serial=serial)
        if not reply["ok"]:
            statuses = {"timed_out": Status.TIMEOUT, "frozen": Status.FROZEN, "result": Status.FRAME_FAILED}
            status = next((statuses[key] for key in statuses if key in reply), Status.REFUSED)
            return self._log_failure(status, reply["error"])
        report = Report.from_map(reply["result"])
        outcome = outcome_of(report, unit=self._config.unit, numbers=self._api.numbers, all_parts=all_parts)
        if outcome.status.failed:
            self._log_failure(outcome.status, f"camera {report.camera} has no calibration that places its parts")
        return outcome

    async def _ask(self, op: str, **fields: object) -> Map:
        """Send a request that carries the controller's choice, with the models' names in place of their numbers."""
        choice = self.choice or Choice()
        numbers = self._api.numbers
        models = [model_name(word, numbers) for word in choice.models]
        counts = (text.rpartition("=") if "=" in text else (text, "=", "1") for text in choice.expect)
        expect = [f"{model_name(word, numbers)}={count}" for word, _, count in counts]
        request = {"op": op, "camera": self._camera, "models": models or None, "expect": expect or None, **fields}
        return await self._api.ask(request, self._controller)

    def _log_failure(self, status: Status, cause: str) -> Outcome:
        """Log the cause of a failure, and return its outcome. A controller gets only the status code."""
        log.warning(
            "gateway request failed", endpoint=self._config.listen, camera=self._camera, status=int(status), error=cause
        )
        return Outcome(status)


def _low_32_bits(count: int) -> int:
    """Return a count unchanged if 32 bits hold it, signed or unsigned, and otherwise its low 32 bits."""
    return count if -(1 << 31) <= count < 1 << 32 else count & 0xFFFF_FFFF
