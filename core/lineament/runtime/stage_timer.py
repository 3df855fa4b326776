"""The time and the count of each stage of one search."""

from __future__ import annotations

from time import perf_counter

from lineament.records import Stage


class StageTimer:
    """This stopwatch adds each lap to a named stage."""

    def __init__(self) -> None:
        self._start = self._last = perf_counter()
        self._laps: dict[str, tuple[float, int]] = {}

    def lap(self, stage: str, count: int = 0) -> None:
        """Add the time since the last lap to a stage, and `count` to the number of items that it passed on."""
        now = perf_counter()
        seconds, total = self._laps.get(stage, (0.0, 0))
        self._laps[stage] = seconds + now - self._last, total + count
        self._last = now

    def restart(self) -> None:
        """Start a new lap, without adding the time since the last one to any stage."""
        self._last = perf_counter()

    def merge(self, other: StageTimer) -> None:
        """Add the stages of work that ran in parallel. The time spent waiting for it is not counted twice."""
        for stage, (seconds, count) in other._laps.items():
            own_seconds, own_count = self._laps.get(stage, (0.0, 0))
            self._laps[stage] = own_seconds + seconds, own_count + count
        self.restart()

    @property
    def elapsed_ms(self) -> float:
        return 1000 * (perf_counter() - self._start)

    def stages(self) -> dict[str, Stage]:
        """Return the total time and count of each stage."""
        return {stage: Stage(*lap) for stage, lap in self._laps.items()}
