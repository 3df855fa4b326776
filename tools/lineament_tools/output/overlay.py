"""Pictures of what was learnt and of what was found."""

from __future__ import annotations

import unicodedata
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, TypeAlias

import cv2
import numpy as np
from numpy.typing import NDArray

from lineament.library.sources import Sample
from lineament.records import Detection, Point, Pose, Result
from lineament.runtime.arrays import Floats, Grey

if TYPE_CHECKING:
    from lineament.picking.grips import Grip

Canvas: TypeAlias = NDArray[np.uint8]  # (height, width, 3), BGR
Colour: TypeAlias = tuple[int, int, int]

GREEN, AMBER, RED, BLUE = (60, 220, 0), (0, 180, 255), (50, 50, 255), (255, 170, 40)
PICK_RADIUS_PX = 6
SHOWN_SIZE_PX = 640  # a small model is enlarged to about this

_SHIFT = 4  # OpenCV draws at sixteenths of a pixel
_FONT = cv2.FONT_HERSHEY_SIMPLEX
_PX_PER_PEN = 1000  # lines and letters grow with the picture


def canvas_of(grey: Grey) -> Canvas:
    return np.repeat(grey[..., None], 3, axis=2)


def pen_of(canvas: Canvas) -> int:
    """The width of a thin line, in pixels."""
    return max(1, round(int(max(canvas.shape)) / _PX_PER_PEN))


def _fixed(points: Floats) -> NDArray[np.int32]:
    return np.asarray(np.rint(np.clip(points, -1e6, 1e6) * 2**_SHIFT), np.int32)


def placed(outline: Floats, pose: Pose) -> Floats:
    """An outline's points in the frame."""
    matrix = np.array(pose.matrix)
    points: Floats = outline[:, :2] @ matrix[:, :2].T + matrix[:, 2]
    return points


def draw_points(canvas: Canvas, points: Floats, colour: Colour) -> None:
    dots = np.repeat(_fixed(points)[:, None], 2, axis=1)
    cv2.polylines(canvas, list(dots), False, colour, pen_of(canvas) + 1, cv2.LINE_AA, _SHIFT)


def draw_axes(canvas: Canvas, pose: Pose, length: float) -> None:
    """A model's x axis in red and its y axis in blue."""
    for tip, colour in (((length, 0), RED), ((0, length / 2), BLUE)):
        line = _fixed(np.array([(pose.x, pose.y), pose.place(tip)]))
        cv2.polylines(canvas, [line], False, colour, pen_of(canvas) + 1, cv2.LINE_AA, _SHIFT)


def draw_pick(canvas: Canvas, pose: Pose, colour: Colour) -> None:
    pen = pen_of(canvas)
    centre, tip = _fixed(np.array([(pose.x, pose.y), pose.place((3 * PICK_RADIUS_PX * pen, 0))])).tolist()
    cv2.circle(canvas, centre, PICK_RADIUS_PX * pen << _SHIFT, colour, pen + 1, cv2.LINE_AA, _SHIFT)
    cv2.line(canvas, centre, tip, colour, pen + 1, cv2.LINE_AA, _SHIFT)


def draw_label(canvas: Canvas, text: str, at: Point, colour: Colour) -> None:
    """Text on a tag centred above a place, kept inside the picture."""
    # Not every OpenCV has letters beyond ASCII, so accents are dropped.
    letters = "".join(c for c in unicodedata.normalize("NFKD", text) if not unicodedata.combining(c))
    text, pen = letters.encode("ascii", "replace").decode(), pen_of(canvas)
    (width, height), below = cv2.getTextSize(text, _FONT, 0.45 * pen, pen)
    x = int(max(0, min(at[0] - width / 2, canvas.shape[1] - width)))
    y = int(max(height + pen, min(at[1] - below - 3 * pen, canvas.shape[0] - below)))
    cv2.rectangle(canvas, (x - 2 * pen, y - height - pen), (x + width + 2 * pen, y + below), colour, cv2.FILLED)
    cv2.putText(canvas, text, (x, y), _FONT, 0.45 * pen, (0, 0, 0), pen, cv2.LINE_AA)


def colour_of(part: Detection) -> Colour:
    """Red for a defect or a gauge out of limits, amber when ambiguous or partly unseen, else green."""
    inspection = part.inspection
    if inspection is None or inspection.passed:
        return AMBER if part.ambiguous else GREEN
    wrong = any(not reading.passed and reading.value is not None for reading in inspection.gauges)
    return RED if inspection.defects or wrong else AMBER


def draw_result(image: Grey, result: Result, outline_of: Callable[[Detection], Floats]) -> Canvas:
    """Each part's outline, axes, name and score, in its colour. Unknown objects get a blue box.

    `outline_of` gives a part's edge points in the frame. A pick point is a ring with its axis: red when it has no room.
    """
    canvas = canvas_of(image)
    labels: list[tuple[str, Point, Colour]] = []
    for unknown in result.unknown:
        x, y, width, height = unknown.box
        cv2.rectangle(canvas, (x, y, width, height), BLUE, pen_of(canvas))
        labels.append(("unknown", (x + width / 2, y), BLUE))
    for part in reversed(result.detections):
        points, colour = outline_of(part), colour_of(part)
        draw_points(canvas, points, colour)
        draw_axes(canvas, part.pose, np.ptp(points, axis=0).max() / 5)
        for pick in part.picks or ():
            draw_pick(canvas, Pose(pick.x, pick.y, pick.angle), GREEN if pick.free else RED)
        labels.append((f"{part.model} {part.score:.2f}", (points[:, 0].mean(), points[:, 1].min()), colour))
    for label in labels:
        draw_label(canvas, *label)
    return canvas


def draw_model(sample: Sample, outline: Floats, grips: Sequence[Grip] = ()) -> Canvas:
    """A model's picture with its learnt edges, origin and pick points. What the mask leaves out is tinted red."""
    canvas = canvas_of(sample.picture)
    if sample.mask is not None:
        canvas[sample.mask == 0] = canvas[sample.mask == 0] // 2 + np.array(RED, np.uint8) // 2
    size = max(sample.picture.shape)
    # The origin and the grippers may lie outside the picture: show them, unless they are far away.
    x, y = sample.origin
    footprints = [grip.position + grip.heading * grip.footprint for grip in grips]
    marks = np.concatenate([[0], *footprints]) + complex(x, y)
    xs, ys = marks.real, marks.imag
    beyond = np.array([[-ys.min(), ys.max() + 1 - canvas.shape[0]], [-xs.min(), xs.max() + 1 - canvas.shape[1]]])
    (top, bottom), (left, right) = np.where(beyond > 0, np.minimum(beyond + size / 5, size), 0).astype(int)
    canvas = np.pad(canvas, ((top, bottom), (left, right), (0, 0)), constant_values=128)
    zoom = max(1, SHOWN_SIZE_PX // max(canvas.shape))
    canvas = canvas.repeat(zoom, axis=0).repeat(zoom, axis=1)
    pose = Pose((x + left + 0.5) * zoom - 0.5, (y + top + 0.5) * zoom - 0.5, scale=zoom)
    draw_points(canvas, placed(outline, pose), GREEN)
    for grip, footprint in zip(grips, footprints, strict=True):
        draw_points(canvas, placed(np.column_stack([footprint.real, footprint.imag]), pose), BLUE)
        draw_pick(
            canvas,
            Pose(*pose.place((grip.position.real, grip.position.imag)), -np.angle(grip.heading, deg=True)),
            AMBER,
        )
    draw_axes(canvas, pose, size / 5)
    return canvas
