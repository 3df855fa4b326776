"""What a soak counted, and whether that passes."""

from __future__ import annotations

from dataclasses import dataclass, field

MEMORY_GROWTH_LIMIT_MB = 8.0
HANDLE_GROWTH_LIMIT = 2  # the library, or a request's connection, may be open at the moment of counting
MIN_FOUND_SHARE = 0.9  # so that silence cannot pass for having no wrong report


@dataclass
class SoakSummary:
    sent: int = 0
    searched: int = 0
    errors: int = 0
    dropped: int = 0
    faults: int = 0
    parts_shown: int = 0  # taught, and wholly in view
    parts_found: int = 0
    wrong_reports: int = 0
    first_wrong: str | None = None
    seconds: float = 0.0
    memory_mb: list[float] = field(default_factory=list)  # resident, after each round of faults
    handles: list[int] = field(default_factory=list)
    exit_code: int | None = None

    def failures(self) -> list[str]:
        settled = len(self.memory_mb) // 4  # caches and allocators fill at first
        grown_mb, opened = self.memory_mb[-1] - self.memory_mb[settled], self.handles[-1] - self.handles[settled]
        checks = {
            f"{self.wrong_reports} wrong reports, the first: {self.first_wrong}": self.wrong_reports > 0,
            "results and drops do not add up to the frames": self.searched + self.errors + self.dropped != self.sent,
            f"only {self.parts_found} of {self.parts_shown} parts were found": (
                self.parts_found < MIN_FOUND_SHARE * self.parts_shown
            ),
            f"memory grew by {grown_mb:.1f} MB": grown_mb > MEMORY_GROWTH_LIMIT_MB,
            f"{opened} more file handles are open": opened > HANDLE_GROWTH_LIMIT,
            f"the daemon ended with {self.exit_code}": self.exit_code != 0,
        }
        return [complaint for complaint, failed in checks.items() if failed]
