"""The operations that show and change the library's models."""

from __future__ import annotations

import asyncio
import secrets
import tempfile
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any, TypeVar

import structlog

from lineament import Framing, Lesson, MatchOptions, Optics, Teaching, Traits
from lineament.errors import LineamentError
from lineament.records import Box
from lineament_daemon.control.model_replies import describe_model, preview_lesson
from lineament_daemon.control.requests import Request
from lineament_daemon.control.stills import Still
from lineament_daemon.control.viewing import MIN_IMAGE_PX, STILL_PX
from lineament_daemon.core_adapter import AS_TAUGHT, MAX_EXAMPLES, MAX_HEIGHT_MM, FurtherExample, decode_pixels
from lineament_daemon.monitoring.logs import MAX_LOGGED_MODELS
from lineament_daemon.pipeline.active_setup import ActiveSetup
from lineament_daemon.pipeline.cameras import CameraState
from lineament_daemon.protocol import Map

log = structlog.get_logger()

Value = TypeVar("Value")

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
        self.operations: dict[str, Callable[[Request], Awaitable[Map]]] = {
            "teach": self.teach,
            "preview": self.preview,
            "remove": self.remove,
            "restore": self.restore,
            "model": self.model,
        }

    async def teach(self, request: Request) -> Map:
        """Teach models from a still or from a camera's last frame, and add them to the library."""
        name = request.text("name")
        if _adds_example(request):
            return await self._add_example(name, request)
        replacing = request.flag("replace")
        if name is None:
            raise LineamentError("teach needs a name")
        still, lessons = await self._read_lessons(name, request)
        frame_fields = self._frame_fields(still, request)
        for lesson in lessons:
            await asyncio.to_thread(self._setup.library.check, lesson)
        names = [lesson.name for lesson in lessons]
        file = self._setup.library.file
        earlier, learnt = await self._edit(
            lambda: (self._stored_lessons(names if replacing else []), file.teach_all(lessons, replace=replacing))
        )
        log.info("taught", camera=still.camera, model=name)
        warning = "; ".join(model.warning for model in learnt if model.warning) or None
        reply = {"name": names[0], "names": names, "symmetry": learnt[0].symmetry, "warning": warning}
        return reply | frame_fields | self._record_undo(earlier, replaced=True)

    async def _add_example(self, name: str | None, request: Request) -> Map:
        """Add a still or a camera's last frame to a model as a further example."""
        still, lesson = await self._read_example(name, request)
        frame_fields = self._frame_fields(still, request)
        file = self._setup.library.file
        earlier, learnt = await self._edit(
            lambda: (self._stored_lessons([lesson.name]), file.add_examples(lesson.name, lesson.examples[-1:]))
        )
        log.info("added an example", camera=still.camera, model=name)
        reply = {
            "name": name,
            "names": [name],
            "symmetry": learnt.symmetry,
            "warning": learnt.warning,
            "view": learnt.added_views[0],
            "views": learnt.views,
            "examples": learnt.examples,
            "counter_examples": learnt.counter_examples,
        }
        return reply | frame_fields | self._record_undo(earlier, replaced=True)

    async def preview(self, request: Request) -> Map:
        """Return what `teach` would learn from the same request, without changing the library."""
        if _adds_example(request):
            still, lesson = await self._read_example(request.text("name"), request)
            lessons = [lesson]
        else:
            request.flag("replace")  # The key is accepted so that a teach request can be previewed unchanged.
            still, lessons = await self._read_lessons(request.text("name") or "part", request)
            await asyncio.to_thread(self._setup.library.check, lessons[0])
        optics = self._setup.library.optics(still.camera) if still.camera else AS_TAUGHT
        return {"parts": len(lessons), **await asyncio.to_thread(preview_lesson, lessons[0], optics)}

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
        """Undo a removal, a replacement or an added example, given the `undo` key from its reply."""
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
        """Return one model's settings, with the outline and the picture of one of its examples."""
        name = request.text("name")
        max_px = request.number("most_px", MIN_IMAGE_PX, STILL_PX) or THUMBNAIL_PX
        if name is None:
            raise LineamentError("model needs a name")
        example = round(request.number("example", 0, MAX_EXAMPLES - 1) or 0)
        return await asyncio.to_thread(describe_model, self._setup.library.file, name, example, max_px)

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
        if (image := await asyncio.to_thread(still.in_colour)) is not None:
            optics = library.optics(still.camera) if still.camera else AS_TAUGHT
            teaching = replace(teaching, optics=optics if optics.rectifier else AS_TAUGHT)
            return still, await asyncio.to_thread(
                lambda: replace(teaching, mask=None if mask is None else decode_pixels(mask)).lessons(name, image)
            )
        # A drawing with no scale of its own could not be used by a camera that has none.
        optics = library.optics(camera or "") if px_per_mm is None else Optics.of(None, px_per_mm)
        if not optics.px_per_mm:
            raise LineamentError(
                "a drawing needs a scale, and the camera has none: give the pixels for each millimetre"
            )
        if mask is not None:
            raise LineamentError("a mask applies only to a picture; for a drawing, choose layers")
        return still, await asyncio.to_thread(_drawing_lessons, replace(teaching, optics=optics), name, still)

    async def _read_example(self, name: str | None, request: Request) -> tuple[Still, Lesson]:
        """Return the still that a request adds to a model, and that model's lesson with the new example last."""
        if name is None:
            raise LineamentError("adding an example needs the model's name")
        request.text("camera")  # This marks the keys as known. `_still_of` reads them.
        request.text("still")
        roi, mask, counter = _read_roi(request), request.blob("mask"), request.flag("counter_example")
        request.refuse_other_keys()
        still = self._still_of(request)
        library = self._setup.library

        def extended_lesson() -> Lesson:
            if (image := still.in_colour()) is None:
                raise LineamentError("a further example must be a picture, not a drawing")
            lesson = library.file.lesson(name)
            optics = library.optics(still.camera) if still.camera else AS_TAUGHT
            source = lesson.example_source(image, roi, None if mask is None else decode_pixels(mask), optics)
            return replace(lesson, examples=(*lesson.examples, FurtherExample(source, counter)))

        return still, await asyncio.to_thread(extended_lesson)

    def _frame_fields(self, still: Still, request: Request) -> Map:
        """Return the reply's fields about the frame that is taught from. Refuse a silent camera's last frame."""
        if still.camera and request.text("still") is None and self._camera_of(request).state == "silent":
            raise LineamentError(f"camera {still.camera} is silent, so its last picture is not current")
        if still.answer is None:
            return {}
        return {"seq": still.answer.frame.seq, "age_s": time.monotonic() - still.answer.frame.arrived}


def _adds_example(request: Request) -> bool:
    """Return whether a teach or preview request adds an example to a model."""
    return any([request.flag("add"), request.flag("counter_example")])  # Both keys must be marked as known.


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
