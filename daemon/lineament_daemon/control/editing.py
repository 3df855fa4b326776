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
from lineament_daemon.control.viewing import STILL_PX, STILL_QUALITY, jpeg_of, packed_points
from lineament_daemon.core_adapter import AS_TAUGHT, ComplexArray, DrawingSource, decode_pixels, learn
from lineament_daemon.pipeline.active_setup import ActiveSetup
from lineament_daemon.pipeline.cameras import CameraState
from lineament_daemon.protocol import Map

log = structlog.get_logger()

Outcome = TypeVar("Outcome")

MAX_HEIGHT_MM, MAX_PX_PER_MM = 10_000, 10_000
MAX_UNDOS, MAX_UNDONE_MODELS = 16, 16  # changes that can be taken back, and the models in one
THUMBNAIL_PX = 256
_DEFAULTS = MatchOptions()


class Editing:
    def __init__(
        self, setup: ActiveSetup, still_of: Callable[[Request], Still], camera_of: Callable[[Request], CameraState]
    ) -> None:
        self._setup, self._still_of, self._camera_of = setup, still_of, camera_of
        self._lock = asyncio.Lock()
        self._undos: dict[str, tuple[list[Lesson], bool]] = {}  # what was lost, and whether to another of its name

    async def teach(self, request: Request) -> Map:
        name, replacing = request.text("name"), request.flag("replace")
        if name is None:
            raise LineamentError("teach needs a name")
        still, lessons = await self._lessons(name, request)
        if still.camera and request.text("still") is None and self._camera_of(request).state == "silent":
            raise LineamentError(f"camera {still.camera} is silent, so its last picture is not current")
        frame = still.answer and still.answer.frame
        taken = {"seq": frame.seq, "age_s": time.monotonic() - frame.arrived} if frame else {}
        names, file = [lesson.name for lesson in lessons], self._setup.library.file
        lost, learnt = await self._edit(
            lambda: (self._as_they_are(names if replacing else []), file.teach_all(lessons, replace=replacing))
        )
        log.info("taught", camera=still.camera, model=name)
        warning = "; ".join(each.warning for each in learnt if each.warning) or None
        facts = {"name": names[0], "names": names, "symmetry": learnt[0].symmetry, "warning": warning}
        return facts | taken | self._undo_for(lost, replaced=True)

    async def preview(self, request: Request) -> Map:
        request.flag("replace")
        still, lessons = await self._lessons(request.text("name") or "part", request)
        optics = self._setup.library.optics(still.camera) if still.camera else AS_TAUGHT
        return {"parts": len(lessons), **await asyncio.to_thread(_previewed, lessons[0], optics)}

    async def remove(self, request: Request) -> Map:
        names = request.texts("models")
        request.refuse_other_keys()
        if not names:
            raise LineamentError("remove needs models, a list of names")

        def remove() -> list[Lesson]:
            lost = self._as_they_are(names)
            self._setup.library.file.remove(*names)
            return lost

        lost = await self._edit(remove)
        log.info("removed", models=names[:20])
        return self._undo_for(lost, replaced=False)

    async def restore(self, request: Request) -> Map:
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
        name, most_px = request.text("name"), request.number("most_px", 16, STILL_PX) or THUMBNAIL_PX
        if name is None:
            raise LineamentError("model needs a name")
        return await asyncio.to_thread(self._portrayed, name, most_px)

    async def _edit(self, change: Callable[[], Outcome]) -> Outcome:
        """Change the library. Every search that starts after the reply sees the change."""
        async with self._lock:
            outcome = await asyncio.to_thread(change)
            await asyncio.to_thread(self._setup.library.refresh)
        return outcome

    def _as_they_are(self, names: list[str]) -> list[Lesson]:
        lessons = []
        for name in dict.fromkeys(names) if len(names) <= MAX_UNDONE_MODELS else ():
            with suppress(LineamentError):  # it is new; or it is damaged, and must be able to go all the same
                lessons.append(self._setup.library.file.lesson(name))
        return lessons

    def _undo_for(self, lost: list[Lesson], replaced: bool) -> Map:
        if not lost:
            return {}
        key = secrets.token_hex(8)
        self._undos = dict([*self._undos.items(), (key, (lost, replaced))][-MAX_UNDOS:])
        return {"undo": key}

    async def _lessons(self, name: str, request: Request) -> tuple[Still, list[Lesson]]:
        camera, px_per_mm = request.text("camera"), request.number("px_per_mm", 0, MAX_PX_PER_MM)
        teaching, mask = _teaching(request), request.blob("mask")
        request.text("still")
        request.refuse_other_keys()
        still, library = self._still_of(request), self._setup.library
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
            raise LineamentError("a mask is for a picture; of a drawing, choose layers")
        return still, await asyncio.to_thread(_drawing_lessons, replace(teaching, optics=optics), name, still)

    def _portrayed(self, name: str, most_px: float) -> Map:
        library = self._setup.library
        lesson = library.file.lesson(name)
        sample, source = lesson.sample(), lesson.source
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
            "outline": packed_points(model.outline()[:, :2] @ (1, 1j) + origin),
            "jpeg": jpeg_of(sample.picture, most_px, STILL_QUALITY),
        }


def _teaching(request: Request) -> Teaching:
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
    with tempfile.TemporaryDirectory(prefix="lineament-") as folder:
        file = Path(folder, f"drawing{still.suffix}")
        file.write_bytes(still.drawing)
        try:
            return teaching.lessons(name, file)
        except LineamentError as error:
            raise LineamentError(str(error).removeprefix(f"{file}: ")) from error


def _previewed(lesson: Lesson, optics: Optics) -> Map:
    """Places are in the pixels of the still, or for a drawing in those of the `jpeg` that comes with them."""
    source, sample, rectifier = lesson.source, lesson.sample(optics), optics.rectifier
    model = learn(lesson.name, sample.picture, origin=sample.origin, mask=sample.mask, options=lesson.options)
    origin = complex(*(sample.origin if isinstance(source, DrawingSource) else source.origin))

    def placed(arms: ComplexArray) -> bytes:
        if rectifier and len(arms):
            return packed_points(rectifier.to_frame(rectifier.from_frame(np.array([origin])) + arms))
        return packed_points(origin + arms)

    grips = lesson.geometry(optics).grips if lesson.traits.picks or lesson.traits.inspected else ()
    reply = {
        "symmetry": model.symmetry,
        "findable": model.findable,
        "origin": (origin.real, origin.imag),
        "outline": placed(model.outline()[:, :2] @ (1, 1j)),
        "footprints": [placed(grip.position + grip.heading * grip.footprint) for grip in grips],
    }
    if not isinstance(source, DrawingSource):
        return reply
    zero, right, up = (origin + sample.locate(point) for point in ((0, 0), (1, 0), (0, 1)))
    return reply | {
        "size": sample.picture.shape[::-1],
        "size_mm": source.shape.size,
        "jpeg": jpeg_of(sample.picture, STILL_PX, STILL_QUALITY),
        "matrix": [part for column in (right - zero, up - zero, zero) for part in (column.real, column.imag)],
    }
