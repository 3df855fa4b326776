"""The counts of a soak test, and its pass criteria."""

from __future__ import annotations

from dataclasses import dataclass, field

MEMORY_GROWTH_LIMIT_MB = 8.0  # The daemon's resident memory may grow by this much after it has warmed up.
HANDLE_GROWTH_LIMIT = 2  # This many more handles may be open, such as the library and a request's connection.
MIN_FOUND_SHARE = 0.9  # This share of the parts must be found, so that a daemon that reports nothing fails.


@dataclass
class SoakSummary:
    sent: int = 0
    searched: int = 0
    errors: int = 0
    dropped: int = 0
    faults: int = 0
    parts_shown: int = 0  # This counts the taught parts that were wholly in view.
    parts_found: int = 0
    wrong_reports: int = 0
    first_wrong: str | None = None
    seconds: float = 0.0
    memory_mb: list[float] = field(default_factory=list)  # This is the resident memory after each round of faults.
    handles: list[int] = field(default_factory=list)
    exit_code: int | None = None

    def failures(self) -> list[str]:
        """Return a sentence for each criterion that the test failed."""
        settled = len(self.memory_mb) // 4  # Caches and allocators fill during the first rounds.
        grown_mb = self.memory_mb[-1] - self.memory_mb[settled]
        opened = self.handles[-1] - self.handles[settled]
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
