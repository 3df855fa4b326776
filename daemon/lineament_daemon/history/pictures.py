"""Draws the small picture that is kept with a failure."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import cv2
import numpy as np

from lineament.records import Detection, SlotResult, Unknown
from lineament_daemon.core_adapter import Floats, Grey
from lineament_daemon.history.records import part_reasons

if TYPE_CHECKING:
    from lineament import Station

MAX_SIDE_PX = 640  # No side of a picture is longer.
_JPEG_QUALITY = 80
_CROP_MARGIN_SHARE = 0.15  # The picture of one part has a margin of this share of the part's size.
_RING_GAP_PX = 6  # A defect's ring lies this far outside it.
_SLOT_MARK_PX = 24  # The cross on a failed slot has this size.
_RED, _GREEN = (40, 40, 230), (70, 180, 60)


@dataclass(frozen=True, slots=True)
class FailurePicture:
    """A failed frame and what is to be marked in it. It holds only references, so making one costs no time."""

    image: Grey
    station: Station | None  # This supplies the parts' outlines.
    parts: tuple[Detection, ...] = ()
    unknown: tuple[Unknown, ...] = ()
    slots: tuple[SlotResult, ...] = ()
    crop: bool = False  # With this, the picture shows only the surroundings of the parts.

    def as_jpeg(self) -> bytes:
        """Return the picture with good parts outlined in green, and everything that has failed marked in red."""
        outlines = [(part, self.station.outline(part)) for part in self._drawable_parts() if self.station]
        corner: Floats = np.zeros(2)
        image = self.image
        if self.crop and outlines:
            corner, image = _cropped(image, np.concatenate([points for _, points in outlines]))
        scale = min(MAX_SIDE_PX / max(image.shape[:2]), 1.0)
        size = [max(round(side * scale), 1) for side in image.shape[1::-1]]
        canvas = cv2.resize(image, size, interpolation=cv2.INTER_AREA)
        if canvas.ndim == 2:
            canvas = cv2.cvtColor(canvas, cv2.COLOR_GRAY2BGR)

        def on_canvas(points: Floats | tuple[float, float]) -> Any:
            return np.rint((np.asarray(points) - corner + 0.5) * scale - 0.5).astype(np.int32)

        for part, points in outlines:
            dots = np.repeat(on_canvas(points)[:, None], 2, axis=1)  # Edge points have no order, so each is a line.
            cv2.polylines(canvas, list(dots), False, _RED if part_reasons(part) else _GREEN, 2)
        for defect in (defect for part in self.parts if part.inspection for defect in part.inspection.defects):
            radius = round(defect.extent / 2 * scale) + _RING_GAP_PX
            cv2.circle(canvas, on_canvas((defect.x, defect.y)), radius, _RED, 2, cv2.LINE_AA)
        for x, y, width, height in (each.box for each in self.unknown):
            cv2.rectangle(canvas, on_canvas((x, y)), on_canvas((x + width - 1, y + height - 1)), _RED, 2)
        for slot in (slot for slot in self.slots if not slot.passed):
            cv2.drawMarker(canvas, on_canvas((slot.x, slot.y)), _RED, cv2.MARKER_TILTED_CROSS, _SLOT_MARK_PX, 2)
        return cv2.imencode(".jpg", canvas, [cv2.IMWRITE_JPEG_QUALITY, _JPEG_QUALITY])[1].tobytes()

    def _drawable_parts(self) -> list[Detection]:
        """Return the parts whose model the station still has."""
        return [part for part in self.parts if self.station and part.model in self.station.recogniser.numbers]


def _cropped(image: Grey, points: Floats) -> tuple[Floats, Grey]:
    """Return the top-left corner and the pixels of the region around the points, within the image."""
    margin = _CROP_MARGIN_SHARE * np.ptp(points, axis=0).max()
    last_pixel = np.array(image.shape[1::-1]) - 1
    left, top = corner = np.clip(points.min(axis=0) - margin, 0, last_pixel).astype(int)
    right, bottom = np.clip(points.max(axis=0) + margin, 0, last_pixel).astype(int)
    return corner.astype(float), image[top : bottom + 1, left : right + 1]
