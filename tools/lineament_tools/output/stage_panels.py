"""The picture that `explain` writes: a panel for each stage of the search."""

from __future__ import annotations

import cv2
import numpy as np

from lineament.explain.records import Explanation
from lineament.records import Point
from lineament.runtime.arrays import ComplexArray, Grey
from lineament_tools.output.overlay import AMBER, BLUE, GREEN, RED, Canvas, Colour, draw_label, draw_points, to_canvas

PANEL_PX = 800  # A panel's longer side has this length.
TITLE_PX = 30  # The title bar above a panel is this high.
MARGIN_SHARE = 0.5  # A close-up shows this share of the part's span on each side of it.
MAX_DOTS = 200_000  # A longer list of points is subsampled to at most this many.


class _Panel:
    """A zoomed view of the frame, on which points and labels are drawn in frame coordinates."""

    def __init__(self, background: Canvas, corner: complex, zoom: float) -> None:
        self.canvas = background.copy()
        self._corner = corner
        self._zoom = zoom

    def _to_panel(self, positions: ComplexArray) -> ComplexArray:
        """Convert frame pixels to panel pixels."""
        return (positions - self._corner + (0.5 + 0.5j)) * self._zoom - (0.5 + 0.5j)

    def draw_dots(self, positions: ComplexArray, colour: Colour) -> None:
        if len(positions):
            shown = self._to_panel(positions[:: len(positions) // MAX_DOTS + 1])
            draw_points(self.canvas, np.column_stack([shown.real, shown.imag]), colour)

    def label(self, text: str, position: complex, colour: Colour) -> None:
        (shown,) = self._to_panel(np.array([position]))
        draw_label(self.canvas, text, (shown.real, shown.imag), colour)

    def with_title(self, title: str) -> Canvas:
        """Return the panel with a border and a title bar."""
        canvas = np.pad(self.canvas, ((TITLE_PX, 2), (2, 2), (0, 0)), constant_values=24)
        cv2.putText(canvas, title, (8, TITLE_PX - 10), cv2.FONT_HERSHEY_SIMPLEX, 0.5, (235, 235, 235), 1, cv2.LINE_AA)
        return canvas


def draw_stages(image: Grey, explanation: Explanation, at: Point | None = None) -> Canvas:
    """Return panels of the contours, proposals, hypotheses and findings. With `at`, zoom in on the part there."""
    left, top, right, bottom = 0, 0, image.shape[1], image.shape[0]
    if at and len(positions := np.concatenate([finding.outline for finding in explanation.findings])):
        margin = MARGIN_SHARE * max(np.ptp(positions.real), np.ptp(positions.imag))
        left, right = np.clip([positions.real.min() - margin, positions.real.max() + margin], left, right).astype(int)
        top, bottom = np.clip([positions.imag.min() - margin, positions.imag.max() + margin], top, bottom).astype(int)
    zoom = PANEL_PX / max(right - left, bottom - top)
    size = max(round((right - left) * zoom), 1), max(round((bottom - top) * zoom), 1)
    shown = cv2.resize(image[top:bottom, left:right], size, interpolation=cv2.INTER_AREA)
    background = to_canvas(np.asarray(shown // 5 * 3, np.uint8))  # Dimming makes every colour visible.
    contours, proposals, hypotheses, findings = (_Panel(background, complex(left, top), zoom) for _ in range(4))

    contours.draw_dots(explanation.contours, BLUE)
    proposals.draw_dots(explanation.proposed, AMBER)
    proposals.draw_dots(explanation.checked, GREEN)
    for outlines, colour in ((explanation.rejected, AMBER), (explanation.accepted, GREEN)):
        for outline in outlines:
            hypotheses.draw_dots(outline, colour)
    for finding in explanation.findings:
        findings.draw_dots(finding.outline[finding.seen], GREEN)
        findings.draw_dots(finding.outline[~finding.seen], RED)
    for finding in explanation.findings:
        if finding.at is not None:
            causes = ", ".join(reason.cause for reason in finding.reasons) or "found"
            findings.label(f"{finding.model or 'unknown'}: {causes}", finding.at, GREEN if finding.found else AMBER)

    top_row = [
        contours.with_title("1  Contours"),
        proposals.with_title(f"2  Proposals: {len(explanation.proposed)}; green passed the gradient check"),
    ]
    bottom_row = [
        hypotheses.with_title("3  Hypotheses: green is accepted, amber is rejected"),
        findings.with_title("4  Findings: green matches the image, red does not"),
    ]
    return np.vstack([np.hstack(top_row), np.hstack(bottom_row)])
