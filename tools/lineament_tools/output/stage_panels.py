"""The picture that `explain` writes: a panel for each stage of the search."""

from __future__ import annotations

import cv2
import numpy as np

from lineament.explain.records import Explanation
from lineament.records import Point
from lineament.runtime.arrays import ComplexArray, Grey
from lineament_tools.output.overlay import AMBER, BLUE, GREEN, RED, Canvas, Colour, canvas_of, draw_label, draw_points

PANEL_PX = 800  # its longer side
TITLE_PX = 30
SURROUND = 0.5  # of a part's span, shown on each side of it
MAX_DOTS = 200_000  # in one panel


class _Panel:
    def __init__(self, backdrop: Canvas, corner: complex, zoom: float) -> None:
        self.canvas, self._corner, self._zoom = backdrop.copy(), corner, zoom

    def _shown(self, places: ComplexArray) -> ComplexArray:
        return (places - self._corner + (0.5 + 0.5j)) * self._zoom - (0.5 + 0.5j)

    def dots(self, places: ComplexArray, colour: Colour) -> None:
        if len(places):
            shown = self._shown(places[:: len(places) // MAX_DOTS + 1])
            draw_points(self.canvas, np.column_stack([shown.real, shown.imag]), colour)

    def label(self, text: str, place: complex, colour: Colour) -> None:
        (shown,) = self._shown(np.array([place]))
        draw_label(self.canvas, text, (shown.real, shown.imag), colour)

    def titled(self, title: str) -> Canvas:
        canvas = np.pad(self.canvas, ((TITLE_PX, 2), (2, 2), (0, 0)), constant_values=24)
        cv2.putText(canvas, title, (8, TITLE_PX - 10), cv2.FONT_HERSHEY_SIMPLEX, 0.5, (235, 235, 235), 1, cv2.LINE_AA)
        return canvas


def draw_stages(image: Grey, explanation: Explanation, at: Point | None = None) -> Canvas:
    """Contours, proposals, judged fits and findings. With `at`, only the surroundings of the part there are shown."""
    left, top, right, bottom = 0, 0, image.shape[1], image.shape[0]
    if at and len(places := np.concatenate([finding.outline for finding in explanation.findings])):
        margin = SURROUND * max(np.ptp(places.real), np.ptp(places.imag))
        left, right = np.clip([places.real.min() - margin, places.real.max() + margin], left, right).astype(int)
        top, bottom = np.clip([places.imag.min() - margin, places.imag.max() + margin], top, bottom).astype(int)
    zoom = PANEL_PX / max(right - left, bottom - top)
    size = max(round((right - left) * zoom), 1), max(round((bottom - top) * zoom), 1)
    shown = cv2.resize(image[top:bottom, left:right], size, interpolation=cv2.INTER_AREA)
    backdrop = canvas_of(np.asarray(shown // 5 * 3, np.uint8))  # dimmed, so that every colour shows
    contours, proposals, fits, findings = (_Panel(backdrop, complex(left, top), zoom) for _ in range(4))

    contours.dots(explanation.contours, BLUE)
    proposals.dots(explanation.proposed, AMBER)
    proposals.dots(explanation.checked, GREEN)
    for outlines, colour in ((explanation.rejected, AMBER), (explanation.accepted, GREEN)):
        for outline in outlines:
            fits.dots(outline, colour)
    for finding in explanation.findings:
        findings.dots(finding.outline[finding.seen], GREEN)
        findings.dots(finding.outline[~finding.seen], RED)
    for finding in explanation.findings:
        if finding.at is not None:
            causes = ", ".join(reason.cause for reason in finding.reasons) or "found"
            findings.label(f"{finding.model or 'unknown'}: {causes}", finding.at, GREEN if finding.found else AMBER)

    first = [
        contours.titled("1  Contours"),
        proposals.titled(f"2  Proposals: {len(explanation.proposed)}; green passed the check"),
    ]
    second = [
        fits.titled("3  Judged fits: green won, amber did not"),
        findings.titled("4  Findings: green lines up, red does not"),
    ]
    return np.vstack([np.hstack(first), np.hstack(second)])
