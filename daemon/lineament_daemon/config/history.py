"""The `[history]` table of the configuration."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path
from typing import Literal, get_args

from lineament.errors import LineamentError

RecordKind = Literal["trigger", "part"]

MAX_DAYS = 36_500  # Records are kept for at most a hundred years.


@dataclass(frozen=True)
class HistoryConfig:
    """The settings of the history, which keeps a record of each trigger and each counted part."""

    file: Path
    days: float = 90.0  # Older records are deleted.
    size_mb: int = 4096  # Beyond this size, the oldest pictures and records are deleted.
    kinds: frozenset[RecordKind] = frozenset(get_args(RecordKind))  # Only these kinds are recorded.

    def __post_init__(self) -> None:
        if not 0 < self.days <= MAX_DAYS or self.size_mb < 1:
            raise LineamentError(f"history.days must be above 0 and at most {MAX_DAYS:,}, and size_mb 1 or more")
