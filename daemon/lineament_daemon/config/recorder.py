"""The `[recorder]` table of the configuration."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from lineament.errors import LineamentError

Cause = Literal["failed", "unknown", "ambiguous", "error"]


@dataclass(frozen=True)
class RecorderConfig:
    """The settings of the recorder, which keeps recent frames in memory and saves them to a folder."""

    folder: Path
    seconds: float = 10.0  # Each camera's frames are kept this long, counted back from its newest frame.
    memory_mb: int = 256  # All cameras share this memory.
    quota_mb: int = 2048  # The saved recordings may take this much disk space.
    save_on: frozenset[Cause] = frozenset()  # A result with one of these causes saves a recording.

    def __post_init__(self) -> None:
        if self.seconds < 0 or min(self.memory_mb, self.quota_mb) < 1:
            raise LineamentError("recorder.seconds must be 0 or more, and memory_mb and quota_mb 1 or more")
