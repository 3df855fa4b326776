"""What inspection found, drawn over a frame."""

from __future__ import annotations

import cv2

from lineament.records import Point, Result
from lineament_tools.output.csv_report import described
from lineament_tools.output.overlay import AMBER, GREEN, RED, Canvas, Colour, draw_label, pen_of

RING_GAP_PX = 5  # between a defect and the ring around it
LINE_PX = 20  # from one label to the next
MAX_LABELLED = 6  # of a part's defects, the largest; the rest get rings alone


def draw_inspections(canvas: Canvas, result: Result) -> None:
    """Ring and name each defect, note what is unseen or out of limits, and put the verdict in the corner."""
    pen = pen_of(canvas)
    labels: list[tuple[str, Point, Colour]] = []
    for part in result.detections:
        if (inspection := part.inspection) is None:
            continue
        for rank, defect in enumerate(inspection.defects):
            radius = round(defect.extent / 2) + RING_GAP_PX * pen
            cv2.circle(canvas, (round(defect.x), round(defect.y)), radius, RED, pen + 1, cv2.LINE_AA)
            if rank < MAX_LABELLED:
                labels.append((described(defect), (defect.x, defect.y - radius), RED))
        notes = [("pass", GREEN)] if inspection.passed else []
        if inspection.unseen:
            notes.append((f"{max(inspection.unseen, 0.01):.0%} not seen", AMBER))
        for reading in inspection.gauges:
            if not reading.passed:
                value = "not seen" if reading.value is None else f"{reading.value:.2f} {reading.unit}"
                notes.append((f"{reading.name} {value}", RED))
        labels += [(text, (part.x, part.y + line * LINE_PX * pen), colour) for line, (text, colour) in enumerate(notes)]
    if result.verdict:
        labels.append(("PASS", (0, 0), GREEN) if result.verdict.passed else ("FAIL", (0, 0), RED))
    for label in labels:
        draw_label(canvas, *label)
