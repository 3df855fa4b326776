"""The totals of a folder's results."""

from __future__ import annotations

from collections import Counter

from lineament.errors import LineamentError
from lineament.records import Result
from lineament_tools.terminal.console import format_count

MAX_NAMED_MODELS = 20  # The totals name this many of the most frequent models.


class Totals:
    """Counts what many pictures held. Its text is a few lines for the terminal."""

    def __init__(self) -> None:
        self._pictures = 0
        self._unknown = 0
        self._parts = Counter[str]()
        self._part_remarks = Counter[str]()
        self._picture_remarks = Counter[str]()

    def add(self, result: Result | LineamentError) -> None:
        self._pictures += 1
        if isinstance(result, LineamentError):
            self._picture_remarks["not read"] += 1
            return
        self._unknown += len(result.unknown)
        self._picture_remarks.update(
            {"with no part": int(not result.detections), "cut short": int(not result.complete)}
        )
        if result.verdict:
            self._picture_remarks["passed" if result.verdict.passed else "failed"] += 1
        for part in result.detections:
            self._parts[part.model] += 1
            self._part_remarks["ambiguous"] += part.ambiguous
            self._part_remarks["failed inspection"] += bool(part.inspection and not part.inspection.passed)

    def __str__(self) -> str:
        counts = (
            format_count(self._pictures, "picture") + _in_brackets(self._picture_remarks),
            format_count(self._parts.total(), "part") + _in_brackets(self._part_remarks),
            format_count(self._unknown, "unknown object"),
        )
        lines = [f"{count:8,}  {model}" for model, count in self._parts.most_common(MAX_NAMED_MODELS)]
        if rest := self._parts.most_common()[MAX_NAMED_MODELS:]:
            lines.append(f"{sum(count for _, count in rest):8,}  of {format_count(len(rest), 'other model')}")
        return "\n".join([*lines, f"Total: {', '.join(counts)}"])


def _in_brackets(remarks: Counter[str]) -> str:
    text = ", ".join(f"{count:,} {remark}" for remark, count in remarks.items() if count)
    return f" ({text})" * bool(text)
