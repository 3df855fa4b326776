"""Draw models and detections over their pictures."""

from __future__ import annotations

import math
import unicodedata
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, TypeAlias

import cv2
import numpy as np
from numpy.typing import NDArray

from lineament.extract.colour import as_three_channels
from lineament.library.sources import PartPicture
from lineament.records import Detection, Point, Pose, Result
from lineament.runtime.arrays import Floats, Grey

if TYPE_CHECKING:
    from lineament.model.model import Model
    from lineament.picking.grips import Grip

Canvas: TypeAlias = NDArray[np.uint8]  # (height, width, 3), BGR
Colour: TypeAlias = tuple[int, int, int]

GREEN = (60, 220, 0)
AMBER = (0, 180, 255)
RED = (50, 50, 255)
BLUE = (255, 170, 40)
MAGENTA = (255, 80, 255)
PICK_RADIUS_PX = 6  # A pick point's ring has this radius.
SHOWN_SIZE_PX = 640  # A small model is enlarged to about this size.
EXAMPLES_IN_A_ROW = 4  # A model's examples are drawn side by side, in rows of this many.
CAPTION_PX = 24  # The caption above each example is this high.

_FRACTION_BITS = 4  # OpenCV draws with this many fractional bits.
_FONT = cv2.FONT_HERSHEY_SIMPLEX
_PX_PER_LINE_WIDTH = 1000  # Lines get one pixel wider, and letters larger, for every so many pixels of picture.


def to_canvas(picture: Grey) -> Canvas:
    """Return a BGR copy of a grey or BGR picture to draw on."""
    return np.array(as_three_channels(picture), np.uint8, order="C")


def thin_line_width(canvas: Canvas) -> int:
    """Return the width of a thin line on this canvas, in pixels."""
    return max(1, round(int(max(canvas.shape)) / _PX_PER_LINE_WIDTH))


def _to_fixed_point(points: Floats) -> NDArray[np.int32]:
    """Convert points to the fixed-point integers that OpenCV draws with."""
    return np.asarray(np.rint(np.clip(points, -1e6, 1e6) * 2**_FRACTION_BITS), np.int32)


def _transform_outline(outline: Floats, pose: Pose) -> Floats:
    """Return an outline's points at a pose in the frame."""
    matrix = np.array(pose.matrix)
    points: Floats = outline[:, :2] @ matrix[:, :2].T + matrix[:, 2]
    return points


def draw_points(canvas: Canvas, points: Floats, colour: Colour) -> None:
    dots = np.repeat(_to_fixed_point(points)[:, None], 2, axis=1)
    cv2.polylines(canvas, list(dots), False, colour, thin_line_width(canvas) + 1, cv2.LINE_AA, _FRACTION_BITS)


def draw_axes(canvas: Canvas, pose: Pose, length: float) -> None:
    """Draw a model's x axis in red and its y axis in blue."""
    for tip, colour in (((length, 0), RED), ((0, length / 2), BLUE)):
        line = _to_fixed_point(np.array([(pose.x, pose.y), pose.place(tip)]))
        cv2.polylines(canvas, [line], False, colour, thin_line_width(canvas) + 1, cv2.LINE_AA, _FRACTION_BITS)


def draw_pick(canvas: Canvas, pose: Pose, colour: Colour) -> None:
    """Draw a pick point as a ring with a line along its direction."""
    line_width = thin_line_width(canvas)
    radius = PICK_RADIUS_PX * line_width
    centre, tip = _to_fixed_point(np.array([(pose.x, pose.y), pose.place((3 * radius, 0))])).tolist()
    cv2.circle(canvas, centre, radius << _FRACTION_BITS, colour, line_width + 1, cv2.LINE_AA, _FRACTION_BITS)
    cv2.line(canvas, centre, tip, colour, line_width + 1, cv2.LINE_AA, _FRACTION_BITS)


def draw_label(canvas: Canvas, text: str, at: Point, colour: Colour) -> None:
    """Draw text on a coloured box that is centred above a point and kept inside the picture."""
    # Not every OpenCV has letters beyond ASCII, so accents are dropped.
    letters = "".join(c for c in unicodedata.normalize("NFKD", text) if not unicodedata.combining(c))
    text = letters.encode("ascii", "replace").decode()
    line_width = thin_line_width(canvas)
    (width, height), baseline = cv2.getTextSize(text, _FONT, 0.45 * line_width, line_width)
    x = int(max(0, min(at[0] - width / 2, canvas.shape[1] - width)))
    y = int(max(height + line_width, min(at[1] - baseline - 3 * line_width, canvas.shape[0] - baseline)))
    corners = (x - 2 * line_width, y - height - line_width), (x + width + 2 * line_width, y + baseline)
    cv2.rectangle(canvas, *corners, colour, cv2.FILLED)
    cv2.putText(canvas, text, (x, y), _FONT, 0.45 * line_width, (0, 0, 0), line_width, cv2.LINE_AA)


def _status_colour(part: Detection) -> Colour:
    """Return red for a defect or a gauge out of limits, amber if ambiguous or partly unseen, and otherwise green."""
    inspection = part.inspection
    if inspection is None or inspection.passed:
        return AMBER if part.ambiguous else GREEN
    out_of_limits = any(not reading.passed and reading.value is not None for reading in inspection.gauges)
    return RED if inspection.defects or out_of_limits else AMBER


def draw_result(image: Grey, result: Result, outline_of: Callable[[Detection], Floats]) -> Canvas:
    """Return the image with each part's outline, axes, name and score, and a blue box around each unknown object.

    `outline_of` gives a part's edge points in the frame. A pick point is a ring with its axis: red when it has no room.
    """
    canvas = to_canvas(image)
    labels: list[tuple[str, Point, Colour]] = []
    for unknown in result.unknown:
        x, y, width, height = unknown.box
        cv2.rectangle(canvas, (x, y, width, height), BLUE, thin_line_width(canvas))
        labels.append(("unknown", (x + width / 2, y), BLUE))
    for part in reversed(result.detections):
        points = outline_of(part)
        colour = _status_colour(part)
        draw_points(canvas, points, colour)
        draw_axes(canvas, part.pose, np.ptp(points, axis=0).max() / 5)
        for pick in part.picks or ():
            draw_pick(canvas, Pose(pick.x, pick.y, pick.angle), GREEN if pick.free else RED)
        labels.append((f"{part.model} {part.score:.2f}", (points[:, 0].mean(), points[:, 1].min()), colour))
    for label in labels:
        draw_label(canvas, *label)
    return canvas


def draw_model(sample: PartPicture, model: Model, grips: Sequence[Grip] = ()) -> Canvas:
    """Return one example's picture with the part's outline, the learnt edges, the origin and the pick points.

    Masked areas are tinted red.
    """
    canvas = to_canvas(sample.colour_or_grey)
    if sample.mask is not None:
        canvas[sample.mask == 0] = canvas[sample.mask == 0] // 2 + np.array(RED, np.uint8) // 2
    size = max(sample.picture.shape)
    # The origin and the grippers may lie outside the picture: show them, unless they are far away.
    x, y = sample.origin
    footprints = [grip.position + grip.heading * grip.footprint for grip in grips]
    marks = np.concatenate([[0], *footprints]) + complex(x, y)
    xs, ys = marks.real, marks.imag
    overhang = np.array([[-ys.min(), ys.max() + 1 - canvas.shape[0]], [-xs.min(), xs.max() + 1 - canvas.shape[1]]])
    (top, bottom), (left, right) = np.where(overhang > 0, np.minimum(overhang + size / 5, size), 0).astype(int)
    canvas = np.pad(canvas, ((top, bottom), (left, right), (0, 0)), constant_values=128)
    zoom = max(1, SHOWN_SIZE_PX // max(canvas.shape))
    canvas = canvas.repeat(zoom, axis=0).repeat(zoom, axis=1)
    pose = Pose((x + left + 0.5) * zoom - 0.5, (y + top + 0.5) * zoom - 0.5, scale=zoom)
    polygons = [_to_fixed_point(_transform_outline(polygon - (x, y), pose)) for polygon in model.part_outline]
    cv2.polylines(canvas, polygons, True, MAGENTA, thin_line_width(canvas), cv2.LINE_AA, _FRACTION_BITS)
    if not model.findable:  # A further example of a known view has neither edges nor an origin of its own.
        return canvas
    draw_points(canvas, _transform_outline(model.outline(), pose), GREEN)
    for grip, footprint in zip(grips, footprints, strict=True):
        draw_points(canvas, _transform_outline(np.column_stack([footprint.real, footprint.imag]), pose), BLUE)
        position = pose.place((grip.position.real, grip.position.imag))
        draw_pick(canvas, Pose(*position, -np.angle(grip.heading, deg=True)), AMBER)
    draw_axes(canvas, pose, size / 5)
    return canvas


def draw_examples(samples: Sequence[PartPicture], model: Model, grips: Sequence[Sequence[Grip]]) -> Canvas:
    """Draw each of a model's examples with its `grips`. If there are several, each has a caption with its view."""
    if not model.others:
        return draw_model(samples[0], model, grips[0])
    examples = [model, *model.others]
    tiles = [draw_model(*each) for each in zip(samples, examples, grips, strict=True)]
    height, width = CAPTION_PX + max(tile.shape[0] for tile in tiles), max(tile.shape[1] for tile in tiles)
    rows, columns = math.ceil(len(tiles) / EXAMPLES_IN_A_ROW), min(len(tiles), EXAMPLES_IN_A_ROW)
    sheet = np.full((rows * height, columns * width, 3), 128, np.uint8)
    for number, (tile, example) in enumerate(zip(tiles, examples, strict=True)):
        row, column = divmod(number, columns)
        cell = np.full((height, width, 3), 128, np.uint8)
        cell[CAPTION_PX : CAPTION_PX + tile.shape[0], : tile.shape[1]] = tile
        caption, colour = ("counter-example", RED) if example.counter else (f"view {example.view}", BLUE)
        draw_label(cell, f"{number}: {caption}", (tile.shape[1] / 2, CAPTION_PX), colour)
        sheet[row * height : (row + 1) * height, column * width : (column + 1) * width] = cell
    return sheet
