"""Reads the lessons and the edits that teach, preview and edit requests describe."""

from __future__ import annotations

from dataclasses import replace
from typing import Any, cast

from lineament import Edits, Framing, Lesson, MatchOptions, Optics, Teaching, Traits
from lineament.errors import LineamentError
from lineament.records import Box
from lineament_daemon.control.requests import Request
from lineament_daemon.control.stills import Still
from lineament_daemon.control.transfer import temporary_file
from lineament_daemon.core_adapter import AS_TAUGHT, MAX_EXAMPLES, MAX_HEIGHT_MM, FurtherExample, decode_pixels
from lineament_daemon.pipeline.live_library import LiveLibrary

MAX_PX_PER_MM = 10_000  # A request may not give a drawing a greater scale.
_DEFAULTS = MatchOptions()


def optics_of(still: Still, library: LiveLibrary) -> Optics:
    """Return the optics under which a still was taken."""
    return library.optics(still.camera) if still.camera else AS_TAUGHT


def read_lessons(request: Request, name: str, still: Still, library: LiveLibrary) -> list[Lesson]:
    """Return a lesson for each part in the still, with the request's settings."""
    camera = request.text("camera")
    px_per_mm = request.number("px_per_mm", 0, MAX_PX_PER_MM)
    teaching = _read_teaching(request)
    mask = request.blob("mask")
    request.refuse_other_keys()
    if (image := still.in_colour()) is not None:
        optics = optics_of(still, library)
        pixels = None if mask is None else decode_pixels(mask)
        return replace(teaching, optics=optics if optics.rectifier else AS_TAUGHT, mask=pixels).lessons(name, image)
    # A drawing with no scale of its own could not be used by a camera that has none.
    optics = library.optics(camera or "") if px_per_mm is None else Optics.of(None, px_per_mm)
    if not optics.px_per_mm:
        raise LineamentError("a drawing needs a scale, and the camera has none: give the pixels for each millimetre")
    if mask is not None:
        raise LineamentError("a mask applies only to a picture; for a drawing, choose layers")
    with temporary_file(f"drawing{still.suffix}") as file:  # The drawing readers need a file.
        file.write_bytes(still.drawing)
        return replace(teaching, optics=optics).lessons(name, file)


def read_example(request: Request, name: str, still: Still, library: LiveLibrary) -> Lesson:
    """Return the named model's lesson with a region of the still as its last example."""
    request.text("camera")  # Beside a still, a camera is accepted and has no effect.
    roi, mask, counter = _read_roi(request), request.blob("mask"), request.flag("counter_example")
    request.refuse_other_keys()
    if (image := still.in_colour()) is None:
        raise LineamentError("a further example must be a picture, not a drawing")
    lesson = library.file.lesson(name)
    source = lesson.example_source(image, roi, None if mask is None else decode_pixels(mask), optics_of(still, library))
    return replace(lesson, examples=(*lesson.examples, FurtherExample(source, counter)))


def read_edits(request: Request) -> Edits:
    """Return the changes that a request gives. A key that is nil goes back to its default."""
    mask = request.blob("mask")
    values: dict[str, Any] = {
        "angle": request.numbers("angle", 2) or _DEFAULTS.angle,
        "scale": request.numbers("scale", 2) or _DEFAULTS.scale,
        "polarity": request.text("polarity") or _DEFAULTS.polarity,
        "flip": request.flag("flip"),
        "min_confidence": request.number("min_confidence", 0, 1),
        "mask": None if mask is None else decode_pixels(mask),
        "px_per_mm": request.number("px_per_mm", 0, MAX_PX_PER_MM),
        "height_mm": request.number("height_mm", 0, MAX_HEIGHT_MM) or 0.0,
        "tolerance": request.text("tolerance"),
        "gauges": request.texts("gauges") or (),
        "drop_examples": request.whole_numbers("drop_examples", 0, MAX_EXAMPLES - 1) or (),
        "further_views": _read_further_views(request),
    }
    edits = {key: value for key, value in values.items() if request.has(key)} | _read_view_edits(request)
    if request.has("ignore_colour"):
        edits["colour"] = not request.flag("ignore_colour")
    return cast(Edits, edits)


def _read_view_edits(request: Request) -> dict[str, Any]:
    """Return those of the origin and the pick points that a request gives."""
    values = {"origin": request.numbers("origin", 2), "picks": request.texts("picks") or ()}
    return {key: value for key, value in values.items() if request.has(key)}


def _read_further_views(request: Request) -> dict[int, dict[str, Any]]:
    """Return the changes to each further view, by its number."""
    views: dict[int, dict[str, Any]] = {}
    for entry in map(Request, request.tables("further_views") or ()):
        view = entry.whole_number("view", 1, MAX_EXAMPLES - 1)
        if view is None or view in views:
            raise LineamentError("each of further_views needs a different view")
        views[view] = _read_view_edits(entry)
        entry.refuse_other_keys()
    return views


def _read_roi(request: Request) -> Box | None:
    """Return the request's region in whole pixels."""
    roi = request.numbers("roi", 4)
    return (round(roi[0]), round(roi[1]), round(roi[2]), round(roi[3])) if roi else None


def _read_teaching(request: Request) -> Teaching:
    """Return the teaching settings that a request gives."""
    ranges = {key: (float(pair[0]), float(pair[1])) for key in ("angle", "scale") if (pair := request.numbers(key, 2))}
    polarity: Any = request.text("polarity")  # MatchOptions checks it
    return Teaching(
        MatchOptions(
            ranges.get("angle", _DEFAULTS.angle),
            ranges.get("scale", _DEFAULTS.scale),
            flip=request.flag("flip"),
            colour=not request.flag("ignore_colour"),
            min_confidence=request.number("min_confidence", 0, 1),
        ),
        polarity,
        Traits.parse(
            request.number("height_mm", 0, MAX_HEIGHT_MM) or 0.0,
            request.texts("picks") or (),
            request.text("tolerance"),
            request.texts("gauges") or (),
        ),
        framing=Framing(_read_roi(request), request.numbers("origin", 2)),
        units=request.text("units"),
        force_units=request.flag("force_units"),
        layers=request.texts("layers") or (),
    )
