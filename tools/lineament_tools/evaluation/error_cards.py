"""A thumbnail and a cause for each error in one picture. A worker makes them for the report."""

from __future__ import annotations

import base64
from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

import cv2
import numpy as np

from lineament.errors import LineamentError
from lineament.explain.diagnosis import explain
from lineament.files.pictures import encode_picture
from lineament.records import Box, Pose
from lineament.runtime.arrays import Floats, Grey
from lineament_tools.batch.pictures import PictureFile, SearchSetup
from lineament_tools.batch.workspace import Workspace
from lineament_tools.evaluation.boxes import corners_px
from lineament_tools.evaluation.labels import Label
from lineament_tools.evaluation.matching import Error
from lineament_tools.evaluation.score import PictureError
from lineament_tools.output import overlay

if TYPE_CHECKING:
    from lineament import Station

THUMBNAIL_PX = 240  # A thumbnail is a square with this side.
CONTEXT_FACTOR = 1.5  # It shows this many times the part's size.
MIN_SHOWN_PX = 48  # It shows at least this many of the picture's pixels across.
UNTAUGHT_SIZE_SHARE = 0.25  # A part of unknown size is taken to span this share of the picture's shorter side.
MARKER_PX = 14  # A label's cross is this wide in the thumbnail.
ROI_MARGIN_SHARE = 0.1  # A suggested region leaves this share of the part's size free on each side.

_ADVICE = {
    "confused": "Add this region as a further example of the labelled model.",
    "angle": "Check the label. If it is right, add this region as a further example.",
    "position": "Check that the label marks the model's origin.",
    "no_label": "Check that no label is missing. Otherwise add this region as a counter-example.",
}


class ErrorCard(NamedTuple):
    """One error as the report shows it."""

    file: str
    error: Error
    cause: str
    advice: str
    roi: Box  # This region of the picture can be taught as a further example or a counter-example.
    thumbnail: str  # This is a JPEG in Base64.


def error_cards(
    setup: SearchSetup, workspace: Workspace, item: tuple[PictureFile, Sequence[PictureError]]
) -> list[ErrorCard]:
    """Return a card for each of a picture's errors."""
    file, errors = item
    station = setup.station(workspace)
    shown = setup.decode(file, colour=True)
    if isinstance(shown, LineamentError):
        raise shown
    cards = []
    for name, error, found_at in errors:
        cause, advice = error.text, _ADVICE.get(error.cause, "")
        if found_at is not None:
            cause = f"It is found at a minimum confidence of {found_at:g}, but not at {setup.options.min_confidence:g}."
            advice = "Add this part as a further example, or lower the minimum confidence."
        elif error.missed and error.cause == "not_reported":
            cause, advice = _diagnosis(setup, workspace, file, error.missed) or (cause, advice)
        extent = _extent(shown, error, station)
        jpeg = encode_picture(_thumbnail(shown, error, station, extent), ".jpg")
        cards.append(ErrorCard(name, error, cause, advice, _region(extent, shown), base64.b64encode(jpeg).decode()))
    return cards


def _diagnosis(setup: SearchSetup, workspace: Workspace, file: PictureFile, label: Label) -> tuple[str, str] | None:
    """Return the reasons and the advice that `lineament explain` gives for a missed part, if it has any."""
    image = setup.decode(file, colour=setup.station(workspace).recogniser.uses_colour)
    if isinstance(image, LineamentError):
        raise image
    x, y = label.position.real, label.position.imag
    if not (0 <= x <= image.shape[1] - 1 and 0 <= y <= image.shape[0] - 1):
        return "The label lies outside the picture.", ""
    library = workspace.library(setup.library)
    findings = explain(
        library, image, model=label.model, at=(x, y), options=setup.options, optics=setup.optics
    ).findings
    if not (reasons := [reason for finding in findings[:1] for reason in finding.reasons]):
        return None
    return " ".join(reason.text for reason in reasons), " ".join(dict.fromkeys(reason.advice for reason in reasons))


def _extent(image: Grey, error: Error, station: Station) -> Floats:
    """Return the top left and the bottom right corner of a box around an error's label and report."""
    points = [station.outline(error.part.detection)] if error.part else []
    if (label := error.missed) and label.corners:
        points.append(corners_px(label, *image.shape[1::-1]))
    elif label:
        half = (label.size or _model_size(label.model, station, image)) / 2
        points.append(np.add([label.position.real, label.position.imag], [[-half], [half]]))
    return np.array([np.vstack(points).min(axis=0), np.vstack(points).max(axis=0)])


def _region(extent: Floats, image: Grey) -> Box:
    """Return the region of the picture that holds an extent and some background."""
    margin = ROI_MARGIN_SHARE * np.ptp(extent, axis=0).max()
    (left, top), (right, bottom) = (
        np.clip(np.add(extent, [[-margin], [margin]]), 0, image.shape[1::-1]).astype(int).tolist()
    )
    return left, top, right - left, bottom - top


def _thumbnail(image: Grey, error: Error, station: Station, extent: Floats) -> overlay.Canvas:
    """Return the picture around an error, with the missed label in blue and the report in red, or amber."""
    label, part, (low, high) = error.missed, error.part, extent
    zoom = THUMBNAIL_PX / max(CONTEXT_FACTOR * float((high - low).max()), MIN_SHOWN_PX)
    shift = (THUMBNAIL_PX - 1) / 2 - zoom * (low + high) / 2
    canvas = overlay.to_canvas(_resampled(image, zoom, shift))
    if part:
        colour = overlay.RED if error.wrong else overlay.AMBER
        overlay.draw_points(canvas, station.outline(part.detection) * zoom + shift, colour)
        x, y = np.array([part.detection.x, part.detection.y]) * zoom + shift
        _draw_marker(canvas, Pose(x, y, part.detection.angle), True, colour)
    if label:
        x, y = np.array([label.position.real, label.position.imag]) * zoom + shift
        _draw_marker(canvas, Pose(x, y, label.angle or 0), label.angle is not None, overlay.BLUE)
        if label.corners:
            corners = np.rint(corners_px(label, *image.shape[1::-1]) * zoom + shift).astype(np.int32)
            cv2.polylines(canvas, [corners], True, overlay.BLUE, 2, cv2.LINE_AA)
    return canvas


def _resampled(image: Grey, zoom: float, shift: Floats) -> Grey:
    """Return the thumbnail's pixels, in which a point p of the picture lies at `zoom * p + shift`."""
    step = 1
    while zoom * step < 0.5 and min(image.shape[:2]) > 1:  # Halving first keeps fine texture from aliasing.
        image, step = np.asarray(cv2.pyrDown(image), np.uint8), 2 * step
    matrix = np.column_stack([np.eye(2) * zoom * step, shift])
    return np.asarray(cv2.warpAffine(image, matrix, (THUMBNAIL_PX, THUMBNAIL_PX), borderValue=(64, 64, 64)), np.uint8)


def _draw_marker(canvas: overlay.Canvas, pose: Pose, with_direction: bool, colour: overlay.Colour) -> None:
    """Draw a cross at a pose, and perhaps an arrow along its x axis."""
    centre, tip = (np.rint(point).astype(int).tolist() for point in ((pose.x, pose.y), pose.place((3 * MARKER_PX, 0))))
    cv2.drawMarker(canvas, centre, colour, cv2.MARKER_CROSS, MARKER_PX, 2, cv2.LINE_AA)
    if with_direction:
        cv2.arrowedLine(canvas, centre, tip, colour, 2, cv2.LINE_AA, tipLength=0.25)


def _model_size(name: str, station: Station, image: Grey) -> float:
    """Return the diameter of the circle about a model's origin that holds its outline."""
    if name not in station.recogniser.numbers:
        return UNTAUGHT_SIZE_SHARE * float(min(image.shape[:2]))
    return 2 * float(np.hypot(*station.recogniser.outline(name)[:, :2].T).max(initial=0))
