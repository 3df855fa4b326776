"""Describes a stored model, or one that a lesson would give, in the replies to `model` and `preview`."""

from __future__ import annotations

from dataclasses import asdict
from typing import TYPE_CHECKING

import numpy as np

from lineament import Lesson, Library, Optics, PictureSource
from lineament.errors import LineamentError
from lineament_daemon.control.viewing import STILL_PX, STILL_QUALITY, encode_jpeg, pack_points
from lineament_daemon.core_adapter import AS_TAUGHT, ComplexArray, DrawingSource, encode_picture, view_examples
from lineament_daemon.protocol import Map

if TYPE_CHECKING:
    from lineament_daemon.core_adapter import Model


def describe_model(library: Library, name: str, example: int, max_px: float, with_mask: bool) -> Map:
    """Return the reply to a `model` request. Its picture and outlines are those of the numbered example."""
    revision = library.revision(name)  # It is read first, so that a change meanwhile makes it outdated.
    lesson = library.lesson(name)
    source = lesson.source
    model = library.model(name)
    if example > min(len(lesson.examples), len(model.others)):
        raise LineamentError(f"the model {name!r} has no example {example}")
    sample = lesson.sample(example=example)
    shown, first_examples = (model, *model.others)[example], view_examples(model)
    return {
        "name": name,
        "revision": revision,
        "kind": source.kind,
        **_source_fields(source, with_mask),
        "size": sample.picture.shape[::-1],
        "size_mm": source.shape.size if isinstance(source, DrawingSource) else None,
        "symmetry": model.symmetry,
        "findable": model.findable,
        "options": asdict(lesson.options),
        "height_mm": lesson.traits.height_mm,
        "picks": [*map(str, lesson.traits.picks)],
        "tolerance": lesson.traits.tolerance and str(lesson.traits.tolerance),
        "gauges": [*map(str, lesson.traits.gauges)],
        "views": len(first_examples),
        "further_views": [
            {
                "view": view,
                "origin": lesson.examples[number - 1].source.origin,
                "picks": [*map(str, lesson.traits.picks_of(number))],
            }
            for view, number in enumerate(first_examples[1:], 1)
        ],
        "example_views": [_view_of(each) for each in (model, *model.others)],
        "origin": sample.origin,
        "outline": pack_points(shown.outline()[:, :2] @ (1, 1j) + complex(*sample.origin)),
        "part_outline": [pack_points(polygon) for polygon in shown.part_outline],
        "jpeg": encode_jpeg(sample.colour_or_grey, max_px, STILL_QUALITY),
    }


def _source_fields(source: PictureSource | DrawingSource, with_mask: bool) -> Map:
    """Return what an editor needs to know about a model's first example, in the terms in which it was taught."""
    if isinstance(source, DrawingSource):
        return {"source_origin": source.shape.anchor, "px_per_mm": source.px_per_mm}
    mask = encode_picture(source.mask) if with_mask and source.mask is not None else None
    return {"source_origin": source.origin, "source_size": source.picture.shape[1::-1], "mask": mask}


def _view_of(example: Model) -> int | None:
    """Return the view that an example shows, or None for a counter-example."""
    return None if example.counter else example.view


def _gauge_values(lesson: Lesson, optics: Optics) -> list[Map]:
    """Return what each gauge measures on the taught part."""
    if not lesson.traits.gauges:
        return []
    reference = lesson.geometry(optics).reference
    readings = (gauge.read_nominal(reference.outline) for gauge in reference.gauges)
    return [{"name": each.name, "value": each.value, "unit": each.unit} for each in readings]


def preview_stored_example(lesson: Lesson, example: int) -> Map:
    """Return the reply to the `preview` of an edit. It shows the region that was stored for the numbered example."""
    if example > len(lesson.examples):
        raise LineamentError(f"the model {lesson.name!r} has no example {example}")
    source = lesson.sources[example]
    if not isinstance(source, PictureSource):
        return {"parts": 1} | preview_lesson(lesson, AS_TAUGHT, example)
    x, y = source.corner
    return preview_lesson(lesson, AS_TAUGHT, example, complex(x, y)) | {
        "parts": 1,
        "size": source.picture.shape[1::-1],
        "jpeg": encode_jpeg(source.picture, STILL_PX, STILL_QUALITY),
        "matrix": [1, 0, 0, 1, -x, -y],
    }


def preview_lesson(lesson: Lesson, optics: Optics, example: int | None = None, corner: complex = 0j) -> Map:
    """Learn a model from the lesson, and return the reply to a `preview` request. It shows one example, or the last.

    Coordinates are in the still's pixels, counted from `corner`. For a drawing, they are those of the reply's `jpeg`.
    """
    example = len(lesson.examples) if example is None else example
    source = lesson.sources[example]
    samples = lesson.samples(optics)
    model = lesson.learn(samples)
    sample, shown = samples[example], (model, *model.others)[example]
    rectifier = None if isinstance(source, DrawingSource) else source.optics.rectifier
    origin = complex(*(sample.origin if isinstance(source, DrawingSource) else source.origin))

    def in_picture(offsets: ComplexArray) -> bytes:
        """Return offsets from the model's origin as packed points in the picture."""
        if rectifier and len(offsets):
            return pack_points(rectifier.to_frame(rectifier.from_frame(np.array([origin])) + offsets) - corner)
        return pack_points(origin + offsets - corner)

    grips = lesson.grips(optics, example)
    polygons = [polygon @ (1, 1j) - complex(*sample.origin) for polygon in shown.part_outline]
    reply = {
        "symmetry": model.symmetry,
        "findable": model.findable,
        "origin": ((origin - corner).real, (origin - corner).imag),
        "view": _view_of(shown),
        "uses_colour": any(appearance.crop.ndim == 3 for appearance in model.appearances),
        "has_scale": sample.px_per_mm is not None,
        "outline": in_picture(shown.outline()[:, :2] @ (1, 1j)),
        "part_outline": [in_picture(polygon) for polygon in polygons],
        "footprints": [in_picture(grip.position + grip.heading * grip.footprint) for grip in grips],
        "gauge_values": [] if example else _gauge_values(lesson, optics),
    }
    if not isinstance(source, DrawingSource):
        return reply
    zero, right, up = (origin + sample.locate(point) for point in ((0, 0), (1, 0), (0, 1)))
    return reply | {
        "size": sample.picture.shape[::-1],
        "size_mm": source.shape.size,
        "warnings": source.warnings,
        "jpeg": encode_jpeg(sample.picture, STILL_PX, STILL_QUALITY),
        "matrix": [
            coordinate for column in (right - zero, up - zero, zero) for coordinate in (column.real, column.imag)
        ],
    }
