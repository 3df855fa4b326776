"""The operations that show and change the library's models."""

from __future__ import annotations

import asyncio
import secrets
import tempfile
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import structlog

from lineament import Framing, Lesson, MatchOptions, Optics, Teaching, Traits
from lineament.errors import LineamentError
from lineament_daemon.control.requests import Request
from lineament_daemon.control.stills import Still
from lineament_daemon.control.viewing import MIN_IMAGE_PX, STILL_PX, STILL_QUALITY, encode_jpeg, pack_points
from lineament_daemon.core_adapter import AS_TAUGHT, ComplexArray, DrawingSource, decode_pixels, learn
from lineament_daemon.monitoring.logs import MAX_LOGGED_MODELS
from lineament_daemon.pipeline.active_setup import ActiveSetup
from lineament_daemon.pipeline.cameras import CameraState
from lineament_daemon.protocol import Map

log = structlog.get_logger()

Value = TypeVar("Value")

MAX_HEIGHT_MM = 10_000  # A request may not give a part a greater height.
MAX_PX_PER_MM = 10_000  # A request may not give a drawing a greater scale.
MAX_UNDOS = 16  # This many of the last changes can be undone.
MAX_UNDONE_MODELS = 16  # A change to more models than this cannot be undone.
THUMBNAIL_PX = 256  # By default, a model's picture is reduced until its longer side fits this.
_DEFAULTS = MatchOptions()


class EditingOperations:
    """Answers the operations teach, preview, remove, restore and model."""

    def __init__(
        self, setup: ActiveSetup, still_of: Callable[[Request], Still], camera_of: Callable[[Request], CameraState]
    ) -> None:
        self._setup = setup
        self._still_of = still_of
        self._camera_of = camera_of
        self._lock = asyncio.Lock()
        # Each undo key maps to the earlier lessons, and to whether other models replaced them.
        self._undos: dict[str, tuple[list[Lesson], bool]] = {}

    async def teach(self, request: Request) -> Map:
        """Teach models from a still or from a camera's last frame, and add them to the library."""
        name = request.text("name")
        replacing = request.flag("replace")
        if name is None:
            raise LineamentError("teach needs a name")
        still, lessons = await self._read_lessons(name, request)
        if still.camera and request.text("still") is None and self._camera_of(request).state == "silent":
            raise LineamentError(f"camera {still.camera} is silent, so its last picture is not current")
        frame_fields = {}
        if still.answer:
            frame = still.answer.frame
            frame_fields = {"seq": frame.seq, "age_s": time.monotonic() - frame.arrived}
        names = [lesson.name for lesson in lessons]
        file = self._setup.library.file
        earlier, learnt = await self._edit(
            lambda: (self._stored_lessons(names if replacing else []), file.teach_all(lessons, replace=replacing))
        )
        log.info("taught", camera=still.camera, model=name)
        warning = "; ".join(model.warning for model in learnt if model.warning) or None
        reply = {"name": names[0], "names": names, "symmetry": learnt[0].symmetry, "warning": warning}
        return reply | frame_fields | self._record_undo(earlier, replaced=True)

    async def preview(self, request: Request) -> Map:
        """Return what `teach` would learn from the same request, without changing the library."""
        request.flag("replace")  # The key is accepted so that a teach request can be previewed unchanged.
        still, lessons = await self._read_lessons(request.text("name") or "part", request)
        optics = self._setup.library.optics(still.camera) if still.camera else AS_TAUGHT
        return {"parts": len(lessons), **await asyncio.to_thread(_preview_lesson, lessons[0], optics)}

    async def remove(self, request: Request) -> Map:
        """Remove the named models from the library."""
        names = request.texts("models")
        request.refuse_other_keys()
        if not names:
            raise LineamentError("remove needs models, a list of names")

        def remove() -> list[Lesson]:
            earlier = self._stored_lessons(names)
            self._setup.library.file.remove(*names)
            return earlier

        earlier = await self._edit(remove)
        log.info("removed", models=names[:MAX_LOGGED_MODELS])
        return self._record_undo(earlier, replaced=False)

    async def restore(self, request: Request) -> Map:
        """Undo a removal or a replacement, given the `undo` key from its reply."""
        key = request.text("undo")
        request.refuse_other_keys()
        if key not in self._undos:
            raise LineamentError("that change can no longer be undone")
        lessons, replaced = self._undos[key]
        await self._edit(lambda: self._setup.library.file.teach_all(lessons, replace=replaced))
        self._undos.pop(key, None)
        names = [lesson.name for lesson in lessons]
        log.info("restored", models=names)
        return {"models": names}

    async def model(self, request: Request) -> Map:
        """Return one model's settings, outline and taught picture."""
        name = request.text("name")
        max_px = request.number("most_px", MIN_IMAGE_PX, STILL_PX) or THUMBNAIL_PX
        if name is None:
            raise LineamentError("model needs a name")
        return await asyncio.to_thread(self._describe_model, name, max_px)

    async def _edit(self, change: Callable[[], Value]) -> Value:
        """Run `change` in a thread and reload the library. Every search that starts afterwards sees the change."""
        async with self._lock:
            value = await asyncio.to_thread(change)
            await asyncio.to_thread(self._setup.library.refresh)
        return value

    def _stored_lessons(self, names: list[str]) -> list[Lesson]:
        """Return the stored lessons of the named models for a later undo, or none if there are too many names."""
        if len(names) > MAX_UNDONE_MODELS:
            return []
        lessons = []
        for name in dict.fromkeys(names):
            with suppress(LineamentError):  # The model is new, or it is damaged and must still be removable.
                lessons.append(self._setup.library.file.lesson(name))
        return lessons

    def _record_undo(self, earlier: list[Lesson], replaced: bool) -> Map:
        """Remember the earlier lessons, and return the reply's `undo` field. Without lessons there is no such field."""
        if not earlier:
            return {}
        key = secrets.token_hex(8)
        self._undos = dict([*self._undos.items(), (key, (earlier, replaced))][-MAX_UNDOS:])
        return {"undo": key}

    async def _read_lessons(self, name: str, request: Request) -> tuple[Still, list[Lesson]]:
        """Return the still that a teach or preview request refers to, and a lesson for each part in it."""
        camera = request.text("camera")
        px_per_mm = request.number("px_per_mm", 0, MAX_PX_PER_MM)
        teaching = _read_teaching(request)
        mask = request.blob("mask")
        request.text("still")  # This marks the key as known. `_still_of` reads it.
        request.refuse_other_keys()
        still = self._still_of(request)
        library = self._setup.library
        if (image := still.image) is not None:
            optics = library.optics(still.camera) if still.camera else AS_TAUGHT
            teaching = replace(teaching, optics=optics if optics.rectifier else AS_TAUGHT)
            return still, await asyncio.to_thread(
                lambda: replace(teaching, mask=None if mask is None else decode_pixels(mask)).lessons(name, image)
            )
        # A drawing with no scale of its own would stop every camera that has none from loading the library.
        optics = library.optics(camera or "") if px_per_mm is None else Optics.of(None, px_per_mm)
        if not optics.px_per_mm:
            raise LineamentError(
                "a drawing needs a scale, and the camera has none: give the pixels for each millimetre"
            )
        if mask is not None:
            raise LineamentError("a mask applies only to a picture; for a drawing, choose layers")
        return still, await asyncio.to_thread(_drawing_lessons, replace(teaching, optics=optics), name, still)

    def _describe_model(self, name: str, max_px: float) -> Map:
        """Return the reply to a `model` request."""
        library = self._setup.library
        lesson = library.file.lesson(name)
        sample = lesson.sample()
        source = lesson.source
        model = library.file.model(name)
        origin = complex(*sample.origin)
        return {
            "name": name,
            "kind": source.kind,
            "size": sample.picture.shape[::-1],
            "size_mm": source.shape.size if isinstance(source, DrawingSource) else None,
            "symmetry": model.symmetry,
            "findable": model.findable,
            "options": asdict(lesson.options),
            "height_mm": lesson.traits.height_mm,
            "picks": [*map(str, lesson.traits.picks)],
            "tolerance": lesson.traits.tolerance and str(lesson.traits.tolerance),
            "gauges": [*map(str, lesson.traits.gauges)],
            "origin": sample.origin,
            "outline": pack_points(model.outline()[:, :2] @ (1, 1j) + origin),
            "jpeg": encode_jpeg(sample.picture, max_px, STILL_QUALITY),
        }


def _read_teaching(request: Request) -> Teaching:
    """Return the teaching settings that a request gives."""
    roi = request.numbers("roi", 4)
    ranges = {key: (float(pair[0]), float(pair[1])) for key in ("angle", "scale") if (pair := request.numbers(key, 2))}
    polarity: Any = request.text("polarity")  # MatchOptions checks it
    return Teaching(
        MatchOptions(
            ranges.get("angle", _DEFAULTS.angle), ranges.get("scale", _DEFAULTS.scale), flip=request.flag("flip")
        ),
        polarity,
        Traits.parse(
            request.number("height_mm", 0, MAX_HEIGHT_MM) or 0.0,
            request.texts("picks") or (),
            request.text("tolerance"),
            request.texts("gauges") or (),
        ),
        framing=Framing(
            (round(roi[0]), round(roi[1]), round(roi[2]), round(roi[3])) if roi else None, request.numbers("origin", 2)
        ),
        units=request.text("units"),
        layers=request.texts("layers") or (),
    )


def _drawing_lessons(teaching: Teaching, name: str, still: Still) -> list[Lesson]:
    """Return the lessons of an uploaded drawing. The drawing readers need a file, so it is written to one."""
    with tempfile.TemporaryDirectory(prefix="lineament-") as folder:
        file = Path(folder, f"drawing{still.suffix}")
        file.write_bytes(still.drawing)
        try:
            return teaching.lessons(name, file)
        except LineamentError as error:
            raise LineamentError(str(error).removeprefix(f"{file}: ")) from error


def _preview_lesson(lesson: Lesson, optics: Optics) -> Map:
    """Learn a model from the lesson, and return the reply to a `preview` request.

    Coordinates are in the still's pixels. For a drawing, they are in the pixels of the reply's `jpeg`.
    """
    source = lesson.source
    sample = lesson.sample(optics)
    rectifier = optics.rectifier
    model = learn(lesson.name, sample.picture, origin=sample.origin, mask=sample.mask, options=lesson.options)
    origin = complex(*(sample.origin if isinstance(source, DrawingSource) else source.origin))

    def in_picture(offsets: ComplexArray) -> bytes:
        """Return offsets from the model's origin as packed points in the picture."""
        if rectifier and len(offsets):
            return pack_points(rectifier.to_frame(rectifier.from_frame(np.array([origin])) + offsets))
        return pack_points(origin + offsets)

    grips = lesson.geometry(optics).grips if lesson.traits.picks or lesson.traits.inspected else ()
    reply = {
        "symmetry": model.symmetry,
        "findable": model.findable,
        "origin": (origin.real, origin.imag),
        "outline": in_picture(model.outline()[:, :2] @ (1, 1j)),
        "footprints": [in_picture(grip.position + grip.heading * grip.footprint) for grip in grips],
    }
    if not isinstance(source, DrawingSource):
        return reply
    zero, right, up = (origin + sample.locate(point) for point in ((0, 0), (1, 0), (0, 1)))
    return reply | {
        "size": sample.picture.shape[::-1],
        "size_mm": source.shape.size,
        "jpeg": encode_jpeg(sample.picture, STILL_PX, STILL_QUALITY),
        "matrix": [
            coordinate for column in (right - zero, up - zero, zero) for coordinate in (column.real, column.imag)
        ],
    }
