"""Deciding whether a frame holds exactly the expected parts, all of them good."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping

from lineament.errors import LineamentError
from lineament.records import Detection, Result, Verdict

# A part that is not inspected counts as fully visible from this share of its outline. Shadows and glare take the rest.
MIN_VISIBLE_SHARE = 0.9
MAX_COUNT_DIGITS = 9  # An expected count with more digits is refused.


def parse_expected(texts: Iterable[str]) -> dict[str, int]:
    """Return the counts from texts of the form `MODEL=COUNT`, or `MODEL` for one. Counts for the same model add up."""
    expected: dict[str, int] = {}
    for text in texts:
        name, count = (each.strip() for each in (text.rsplit("=", 1) if "=" in text else (text, "1")))
        if not name or not count.isdecimal() or len(count) > MAX_COUNT_DIGITS:
            raise LineamentError(f"an expected part reads MODEL or MODEL=COUNT, not {text!r}")
        expected[name] = expected.get(name, 0) + int(count)
    return expected


def verdict_of(result: Result, expected: Mapping[str, int]) -> Verdict:
    """Pass or fail a frame's result against the expected count of each model.

    Each reason begins with one of: incomplete, missing, extra, unknown, ambiguous, unseen, defective, gauge.
    """
    reasons = [] if result.complete else ["incomplete: the search was cut short"]
    found = Counter(detection.model for detection in result.detections)
    for name in sorted({*expected, *found}):
        if found[name] != (count := expected.get(name, 0)):
            reasons.append(f"{'missing' if found[name] < count else 'extra'}: {name}, {found[name]} of {count}")
    for x, y, width, height in (unknown.box for unknown in result.unknown):
        reasons.append(f"unknown: an object at {x + width // 2},{y + height // 2}")
    for detection in result.detections:
        reasons += _failure_reasons(detection)
    return Verdict(not reasons, tuple(reasons))


def _failure_reasons(detection: Detection) -> Iterator[str]:
    """Yield each reason for which one detection fails its frame."""
    part = f"{detection.model} at {detection.x:.0f},{detection.y:.0f}"
    inspection = detection.inspection
    if detection.ambiguous:
        yield f"ambiguous: {part}"
    unseen = inspection.unseen > 0 if inspection else detection.visible < MIN_VISIBLE_SHARE
    if unseen:
        yield f"unseen: {'the inspected side' if inspection and detection.view else 'some'} of {part}"
    if inspection:
        failed = [reading.name for reading in inspection.gauges if not reading.passed]
        if inspection.defects or not (inspection.passed or unseen or failed):
            yield ", ".join([f"defective: {part}", *dict.fromkeys(defect.kind for defect in inspection.defects)])
        yield from (f"gauge: {name} of {part}" for name in failed)
