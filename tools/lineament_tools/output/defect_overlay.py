"""Draw inspection results over a frame."""

from __future__ import annotations

import cv2

from lineament.records import Point, Result
from lineament_tools.output.csv_report import describe_defect
from lineament_tools.output.overlay import AMBER, GREEN, RED, Canvas, Colour, draw_label, thin_line_width

RING_GAP_PX = 5  # A defect's ring lies this far outside it.
LINE_SPACING_PX = 20  # A part's labels lie this far apart.
MAX_LABELLED = 6  # This many of a part's largest defects get a label. The others get only a ring.


def draw_inspections(canvas: Canvas, result: Result) -> None:
    """Ring and name each defect, note what is unseen or out of limits, and put the verdict in the corner."""
    line_width = thin_line_width(canvas)
    labels: list[tuple[str, Point, Colour]] = []
    for part in result.detections:
        if (inspection := part.inspection) is None:
            continue
        for rank, defect in enumerate(inspection.defects):
            radius = round(defect.extent / 2) + RING_GAP_PX * line_width
            cv2.circle(canvas, (round(defect.x), round(defect.y)), radius, RED, line_width + 1, cv2.LINE_AA)
            if rank < MAX_LABELLED:
                labels.append((describe_defect(defect), (defect.x, defect.y - radius), RED))
        notes = [("pass", GREEN)] if inspection.passed else []
        if inspection.unseen:
            notes.append((f"{max(inspection.unseen, 0.01):.0%} not seen", AMBER))
        for reading in inspection.gauges:
            if not reading.passed:
                value = "not seen" if reading.value is None else f"{reading.value:.2f} {reading.unit}"
                notes.append((f"{reading.name} {value}", RED))
        labels += [
            (text, (part.x, part.y + line * LINE_SPACING_PX * line_width), colour)
            for line, (text, colour) in enumerate(notes)
        ]
    if result.verdict:
        labels.append(("PASS", (0, 0), GREEN) if result.verdict.passed else ("FAIL", (0, 0), RED))
    for label in labels:
        draw_label(canvas, *label)
