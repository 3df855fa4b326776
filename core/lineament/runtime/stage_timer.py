"""Times and counts the stages of one search."""

from __future__ import annotations

from time import perf_counter

from lineament.records import Stage


class StageTimer:
    def __init__(self) -> None:
        self.start = self._last = perf_counter()
        self._laps: dict[str, tuple[float, int]] = {}

    def lap(self, stage: str, count: int = 0) -> None:
        """Book the time since the last lap, and `count` things passed on, to a stage."""
        now = perf_counter()
        seconds, total = self._laps.get(stage, (0.0, 0))
        self._laps[stage] = seconds + now - self._last, total + count
        self._last = now

    def restart(self) -> None:
        """Book the time since the last lap to no stage."""
        self._last = perf_counter()

    def merge(self, *others: StageTimer) -> None:
        """Add the stages of work that ran beside this one's. The time spent waiting for it is not booked twice."""
        for stage, (seconds, count) in (lap for other in others for lap in other._laps.items()):
            own_seconds, own_count = self._laps.get(stage, (0.0, 0))
            self._laps[stage] = own_seconds + seconds, own_count + count
        self.restart()

    @property
    def elapsed_ms(self) -> float:
        return 1000 * (perf_counter() - self.start)

    def stages(self) -> dict[str, Stage]:
        return {stage: Stage(*lap) for stage, lap in self._laps.items()}
