"""One controller's dealings with one camera, whichever protocol carries them."""

from __future__ import annotations

import time
from dataclasses import dataclass

import structlog

from lineament_daemon.config.gateways import ListenerConfig
from lineament_daemon.gateways.api import GatewayApi
from lineament_daemon.gateways.numbers import model_of
from lineament_daemon.gateways.offers import Outcome, Status, outcome_of
from lineament_daemon.reports import Report

log = structlog.get_logger()

_NOT_CURRENT = Outcome(Status.NOT_CURRENT)


@dataclass(frozen=True)
class Choice:
    """Models by number or name. What is empty is as configured."""

    models: tuple[str, ...] = ()
    expect: tuple[str, ...] = ()  # MODEL or MODEL=COUNT


class Session:
    def __init__(self, desk: GatewayApi, config: ListenerConfig, camera: str | None) -> None:
        self._desk, self._config, self._camera = desk, config, camera
        self.choice = Choice()
        self._outcome, self._expiry = _NOT_CURRENT, 0.0

    @property
    def outcome(self) -> Outcome:
        """That of the last trigger, for as long as it counts as current."""
        return self._outcome if time.monotonic() < self._expiry else _NOT_CURRENT

    def withdraw(self) -> None:
        self._outcome = _NOT_CURRENT

    async def choose(self, choice: Choice) -> Status:
        """A choice that is refused stands all the same, and fails each trigger: the earlier one is no longer meant."""
        self.withdraw()
        self.choice = choice
        counts = (text.rpartition("=") if "=" in text else (text, "=", "1") for text in choice.expect)
        expect = [f"{model_of(word, self._desk.numbers)}={count}" for word, _, count in counts]
        request = {"op": "select", "camera": self._camera, "models": self._models() or None, "expect": expect or None}
        reply = await self._desk.ask(request)
        return Status.OK if reply["ok"] else self._failed(Status.REFUSED, reply["error"]).status

    async def trigger(self, all_parts: bool) -> Outcome:
        self.withdraw()
        self._outcome = await self._fresh_outcome(all_parts)
        self._expiry = time.monotonic() + self._config.hold_s
        return self._outcome

    async def _fresh_outcome(self, all_parts: bool) -> Outcome:
        # The selection is the camera's, so another client or a reload may have changed it.
        if self.choice != Choice() and (status := await self.choose(self.choice)).failed:
            return Outcome(status)
        reply = await self._desk.ask({"op": "trigger", "camera": self._camera, "timeout_ms": self._config.timeout_ms})
        if not reply["ok"]:
            signs = {"timed_out": Status.TIMEOUT, "frozen": Status.FROZEN, "result": Status.FRAME_FAILED}
            return self._failed(next((signs[key] for key in signs if key in reply), Status.REFUSED), reply["error"])
        report, unit, numbers = Report.from_map(reply["result"]), self._config.unit, self._desk.numbers
        outcome = outcome_of(report, unit=unit, numbers=numbers, models=self._models(), all_parts=all_parts)
        if outcome.status.failed:
            self._failed(outcome.status, f"camera {report.camera} has no calibration that places its parts")
        return outcome

    def _models(self) -> list[str]:
        return [model_of(word, self._desk.numbers) for word in self.choice.models]

    def _failed(self, status: Status, cause: str) -> Outcome:
        """A controller gets only the number, so the words go to the log."""
        log.warning(
            "gateway request failed", endpoint=self._config.listen, camera=self._camera, status=int(status), error=cause
        )
        return Outcome(status)
