"""One controller's selection and last outcome for one camera, for both the text and the Modbus gateway."""

from __future__ import annotations

import time
from dataclasses import dataclass

import structlog

from lineament_daemon.config.gateways import ListenerConfig
from lineament_daemon.gateways.api import GatewayApi
from lineament_daemon.gateways.numbers import model_name
from lineament_daemon.gateways.offers import Outcome, Status, outcome_of
from lineament_daemon.protocol import Map
from lineament_daemon.reports import Report

log = structlog.get_logger()

_NOT_CURRENT = Outcome(Status.NOT_CURRENT)


@dataclass(frozen=True)
class Choice:
    """The models that a controller selects, by number or name. An empty field means the configured value."""

    models: tuple[str, ...] = ()
    expect: tuple[str, ...] = ()  # Each entry is MODEL or MODEL=COUNT.


class Session:
    """Selects models and triggers for one controller, and holds the outcome until it expires."""

    def __init__(self, api: GatewayApi, config: ListenerConfig, camera: str | None, controller: str) -> None:
        self._api = api
        self._config = config
        self._camera = camera
        self._controller = controller
        self.choice: Choice | None = None  # This is None until the controller has chosen.
        self._outcome = _NOT_CURRENT
        self._expiry = 0.0

    @property
    def outcome(self) -> Outcome:
        """Return the last trigger's outcome, or NOT_CURRENT once it has expired or has been invalidated."""
        return self._outcome if time.monotonic() < self._expiry else _NOT_CURRENT

    def invalidate(self) -> None:
        """Discard the last trigger's outcome."""
        self._outcome = _NOT_CURRENT

    async def select(self, choice: Choice) -> Status:
        """Apply a choice to the camera, and return OK or REFUSED.

        A refused choice is kept and fails each later trigger, because the controller no longer wants the previous one.
        """
        self.invalidate()
        self.choice = choice
        reply = await self._ask("select")
        return Status.OK if reply["ok"] else self._log_failure(Status.REFUSED, reply["error"]).status

    async def trigger(self, all_parts: bool) -> Outcome:
        """Trigger the camera, and keep and return the outcome."""
        self.invalidate()
        self._outcome = await self._fresh_outcome(all_parts)
        self._expiry = time.monotonic() + self._config.hold_s
        return self._outcome

    async def _fresh_outcome(self, all_parts: bool) -> Outcome:
        """Trigger with the controller's choice, and convert the reply to an outcome."""
        # The published results follow the controller that triggers, which usually saves a second search of the frame.
        if self.choice and (status := await self.select(self.choice)).failed:
            return Outcome(status)
        reply = await self._ask("trigger", timeout_ms=self._config.timeout_ms)
        if not reply["ok"]:
            statuses = {"timed_out": Status.TIMEOUT, "frozen": Status.FROZEN, "result": Status.FRAME_FAILED}
            status = next((statuses[key] for key in statuses if key in reply), Status.REFUSED)
            return self._log_failure(status, reply["error"])
        report = Report.from_map(reply["result"])
        unit = self._config.unit
        numbers = self._api.numbers
        outcome = outcome_of(report, unit=unit, numbers=numbers, all_parts=all_parts)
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
