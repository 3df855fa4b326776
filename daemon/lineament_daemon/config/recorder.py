"""The `[recorder]` table of the configuration."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from lineament.errors import LineamentError

Cause = Literal["failed", "unknown", "ambiguous", "error"]


@dataclass(frozen=True)
class RecorderConfig:
    folder: Path
    seconds: float = 10.0  # of each camera, counted back from its newest frame
    memory_mb: int = 256  # for all cameras together
    quota_mb: int = 2048
    save_on: frozenset[Cause] = frozenset()

    def __post_init__(self) -> None:
        if self.seconds < 0 or min(self.memory_mb, self.quota_mb) < 1:
            raise LineamentError("recorder.seconds must be 0 or more, and memory_mb and quota_mb 1 or more")
