"""How much the measurements of parts that do not move vary from picture to picture."""

from __future__ import annotations

import statistics
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

from lineament.records import Detection, angle_offset
from lineament_tools.evaluation.searching import Part

SIGMAS = 3  # Repeatability is this many standard deviations.


class Repeatability:
    """Collects the detections of each part over all pictures."""

    def __init__(self) -> None:
        self._series: dict[str, list[list[Part]]] = defaultdict(list)  # Each model has one series for each place.

    def add(self, parts: Sequence[Part]) -> None:
        """Add one picture's parts. Each series takes at most one of them."""
        taken: set[int] = set()
        for part in parts:
            own = self._series[part.detection.model]
            free = (series for series in own if id(series) not in taken)
            series = min(free, key=lambda each: abs(each[0].centre - part.centre), default=None)
            if series is None or not part.is_same_as(series[0]):
                own.append(series := [])
            series.append(part)
            taken.add(id(series))

    def as_maps(self) -> list[dict[str, Any]]:
        """Return for each part in how many pictures it was found, and the spread of each of its measurements."""
        return [
            {
                "model": model,
                "pictures": len(series),
                "measurements": _measurements([part.detection for part in series]),
            }
            for model, own in sorted(self._series.items())
            for series in sorted(own, key=lambda each: (each[0].centre.imag, each[0].centre.real))
        ]


def _measurements(detections: Sequence[Detection]) -> list[dict[str, Any]]:
    values: dict[tuple[str, str, bool], list[float]] = defaultdict(list)
    for detection in detections:
        for name, unit, value in _pose_values(detection, detections[0]):
            values[name, unit, False].append(value)
        for gauge in detection.inspection.gauges if detection.inspection else ():
            if gauge.value is not None:
                values[gauge.name, gauge.unit, True].append(gauge.value)
    return [
        {
            "name": name,
            "unit": unit,
            "gauge": is_gauge,
            "count": len(own),
            "mean": statistics.fmean(own),
            "three_sigma": SIGMAS * statistics.stdev(own) if len(own) > 1 else None,
            "range": max(own) - min(own),
        }
        for (name, unit, is_gauge), own in values.items()
    ]


def _pose_values(part: Detection, first: Detection) -> Iterator[tuple[str, str, float]]:
    """Yield the name, unit and value of each coordinate. An angle is the equivalent nearest to the first picture's."""
    for prefix, unit, pose, start in (("", "px", part, first), ("world ", "mm", part.world, first.world)):
        if pose and start:
            yield f"{prefix}x", unit, pose.x
            yield f"{prefix}y", unit, pose.y
            if first.symmetry:
                yield f"{prefix}angle", "deg", start.angle + angle_offset(start.angle, pose.angle, first.symmetry)
