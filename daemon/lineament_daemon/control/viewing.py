"""The operations that show what a camera sees. They work only when asked, so a viewer sets its own pace."""

from __future__ import annotations

import asyncio
import time
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import PurePath

import cv2
import numpy as np

from lineament.errors import LineamentError
from lineament_daemon.control.requests import Request
from lineament_daemon.control.stills import Still, Stills
from lineament_daemon.core_adapter import ComplexArray, Floats, Grey, decode_pixels, explain, is_drawing, to_grey
from lineament_daemon.pipeline.active_setup import ActiveSetup
from lineament_daemon.pipeline.answers import Answer
from lineament_daemon.pipeline.cameras import Cameras, CameraState
from lineament_daemon.pipeline.observers import AnswerObservers
from lineament_daemon.protocol import Map

VIEW_PX, STILL_PX = 1280, 8192  # the longest side of a picture that is sent
VIEW_QUALITY, STILL_QUALITY = 75, 92
VIEW_WAIT_S, GAP_WAIT_S = 1.0, 0.1  # for any new picture; and for a newer one, when an unseen one is at hand
PERIOD_S = 0.05  # between the frames that are shown, on average
SHOWN_FRAMES = 4  # of a camera: these can still be frozen, though newer ones have come
SHOWN_S = 10.0  # and they are let go when nobody has looked for so long


def jpeg_of(image: Grey, most_px: float, quality: int) -> bytes:
    """Halved until it fits, which is several times quicker than any other reduction."""
    while max(image.shape) > most_px and min(image.shape) > 1:
        image = np.asarray(cv2.resize(image, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA), np.uint8)
    return cv2.imencode(".jpg", image, (cv2.IMWRITE_JPEG_QUALITY, quality))[1].tobytes()


def packed_points(points: Floats | ComplexArray) -> bytes:
    """Rows of x and y, or x + iy, as pairs of little-endian floats."""
    return points.astype("<c8" if np.iscomplexobj(points) else "<f4").tobytes()


@dataclass
class _Shown:
    """What was last sent of one camera. Viewers share it."""

    stills: deque[Still] = field(default_factory=lambda: deque(maxlen=SHOWN_FRAMES))
    replies: dict[float, asyncio.Future[Map]] = field(default_factory=dict)  # of the newest still, by size
    due: float = 0.0  # the arrival from which the next frame is wanted
    expiry: asyncio.TimerHandle | None = None


class Viewing:
    def __init__(
        self,
        setup: ActiveSetup,
        cameras: Cameras,
        observers: AnswerObservers,
        stills: Stills,
        camera_of: Callable[[Request], CameraState],
    ) -> None:
        self._setup, self._cameras, self._observers, self._stills, self._camera_of = (
            setup,
            cameras,
            observers,
            stills,
            camera_of,
        )
        self._shown: dict[str, _Shown] = {}
        self._explaining = asyncio.Lock()

    async def view(self, request: Request) -> Map:
        camera, after = self._camera_of(request), request.text("after")
        most_px = request.number("most_px", 16, STILL_PX) or VIEW_PX
        if after is not None or camera.latest is None:
            await self._next_turn(camera, after)
        if (still := self._newest(camera)) is None or still.id == after:
            return {}
        replies = self._shown[camera.name].replies
        if most_px not in replies:
            work = asyncio.get_running_loop().run_in_executor(None, self._described, still, most_px, VIEW_QUALITY)
            replies.clear()
            replies[most_px] = work
        return await asyncio.shield(replies[most_px])

    async def freeze(self, request: Request) -> Map:
        return await asyncio.to_thread(
            self._described, self._stills.keep(self.still_of(request)), STILL_PX, STILL_QUALITY
        )

    async def upload(self, request: Request) -> Map:
        filename, data = request.text("filename"), request.blob("data")
        if filename is None or data is None:
            raise LineamentError("upload needs a filename and data")
        if is_drawing(filename):
            still = self._stills.keep(Still(drawing=data, suffix=PurePath(filename).suffix))
            return {"still": still.id, "kind": "drawing"}
        image = await asyncio.to_thread(lambda: to_grey(decode_pixels(data, upright=True)))
        return await asyncio.to_thread(self._described, self._stills.keep(Still(image)), STILL_PX, STILL_QUALITY)

    async def explain(self, request: Request) -> Map:
        still, model, at = self.still_of(request), request.text("model"), request.numbers("at", 2)
        if still.image is None:
            raise LineamentError("explain needs a picture, not a drawing")
        async with self._explaining:  # one at a time leaves the other cores to the cameras
            return await asyncio.to_thread(self._explained, still, still.image, model, at)

    def still_of(self, request: Request) -> Still:
        """The one that a request names, or else its camera's last answered picture."""
        if (name := request.text("still")) is not None:
            return self._stills.named(name)
        camera = self._camera_of(request)
        if (latest := camera.latest) is None:
            raise LineamentError(f"camera {camera.name} has given no picture yet")
        return Still(latest.image, camera.name, latest)

    def _newest(self, camera: CameraState) -> Still | None:
        if (latest := camera.latest) is None:
            return None
        shown = self._shown.setdefault(camera.name, _Shown())
        if not shown.stills or shown.stills[-1].answer is not latest:
            shown.stills.append(self._stills.note(Still(latest.image, camera.name, latest)))
            shown.replies.clear()
            shown.due = max(min(shown.due, latest.frame.arrived) + PERIOD_S, latest.frame.arrived)
        if shown.expiry:
            shown.expiry.cancel()
        shown.expiry = asyncio.get_running_loop().call_later(SHOWN_S, self._shown.pop, camera.name)
        return shown.stills[-1]

    async def _next_turn(self, camera: CameraState, after: str | None) -> None:
        """Wait for a search to end. A picture that is encoded just then falls into the gap before the next frame."""
        loop, came, shown = asyncio.get_running_loop(), asyncio.Event(), self._shown.get(camera.name)
        last = shown.stills[-1] if shown else None
        earliest = shown.due if shown else 0.0

        def observe(answer: Answer) -> None:
            if answer is camera.latest and answer.frame.arrived >= earliest:
                loop.call_soon_threadsafe(came.set)

        with self._observers.registered(observe):
            for wait_s in (GAP_WAIT_S, VIEW_WAIT_S - GAP_WAIT_S):
                with suppress(TimeoutError):
                    async with asyncio.timeout(wait_s):
                        await came.wait()
                has_seen_all = camera.latest is (last.answer if last and last.id == after else None)
                if not has_seen_all:
                    return

    def _described(self, still: Still, most_px: float, quality: int) -> Map:
        if (image := still.image) is None:
            raise LineamentError("a drawing has no picture of its own: ask for a preview")
        reply = {
            "still": still.id,
            "kind": "picture",
            "size": image.shape[::-1],
            "jpeg": jpeg_of(image, most_px, quality),
        }
        if still.answer is None or still.camera is None:
            return reply
        outlines = []
        for part in still.answer.result.detections if still.answer.result else ():
            try:
                outlines.append(packed_points(self._setup.library.catalogue.station(still.camera).outline(part)))
            except LineamentError:  # its model has been removed since
                outlines.append(b"")
        age_s = time.monotonic() - still.answer.frame.arrived
        return reply | {"kind": "frame", "result": still.answer.message, "outlines": outlines, "age_s": age_s}

    def _explained(self, still: Still, image: Grey, model: str | None, at: tuple[float, ...] | None) -> Map:
        library, cameras = self._setup.library, {each.name: each for each in self._cameras.all()}
        camera = cameras.get(still.camera or "")
        options = camera.options if camera else self._setup.config.defaults.search
        models = options.models and options.models & library.catalogue.names
        optics = library.optics(still.camera or "")
        place = None if at is None else (at[0], at[1])
        options = replace(options, models=models, budget_ms=None)
        explanation = explain(library.file, image, model=model, at=place, options=options, optics=optics)
        reply = explanation.as_map()
        for told, finding in zip(reply["findings"], explanation.findings, strict=True):
            told.update(outline=packed_points(finding.outline), seen=finding.seen.tobytes())
        return reply
