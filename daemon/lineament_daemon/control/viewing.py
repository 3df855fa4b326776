"""The operations that show what a camera sees. They do work only on request, so each viewer sets its own rate."""

from __future__ import annotations

import asyncio
import time
from collections import deque
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import PurePath

import cv2
import numpy as np

from lineament.errors import LineamentError
from lineament_daemon.control.requests import Request
from lineament_daemon.control.stills import Still, StillCache
from lineament_daemon.core_adapter import (
    ComplexArray,
    Floats,
    Grey,
    decode_pixels,
    encode_picture,
    explain,
    is_drawing,
    to_8_bit,
    to_grey,
)
from lineament_daemon.pipeline.active_setup import ActiveSetup
from lineament_daemon.pipeline.answers import Answer
from lineament_daemon.pipeline.cameras import Cameras, CameraState
from lineament_daemon.pipeline.finder import with_available_models
from lineament_daemon.pipeline.observers import AnswerObservers
from lineament_daemon.protocol import Map

MIN_IMAGE_PX = 16  # A request may not limit a picture's longer side to less.
VIEW_PX = 1280  # By default, a live picture's longer side is at most this.
STILL_PX = 8192  # No picture is sent with a longer side.
VIEW_QUALITY = 75  # Live pictures have this JPEG quality.
STILL_QUALITY = 92  # Stills have this JPEG quality.
VIEW_WAIT_S = 1.0  # A view waits this long for a picture that the viewer has not seen.
NEWER_FRAME_WAIT_S = 0.1  # If an unseen picture is available already, a view waits only this long for a newer one.
VIEW_PERIOD_S = 0.05  # On average, the frames that are shown lie at least this far apart.
SHOWN_FRAMES = 4  # This many of a camera's last shown frames can still be frozen.
SHOWN_EXPIRY_S = 10.0  # The shown frames are released when nobody has viewed the camera for this long.


def encode_jpeg(image: Grey, max_px: float, quality: int) -> bytes:
    """Encode the image as a JPEG whose sides are at most `max_px`.

    The image is halved until it fits, which is several times faster than any other reduction.
    """
    while max(image.shape[:2]) > max_px and min(image.shape[:2]) > 1:
        image = np.asarray(cv2.resize(image, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA), np.uint8)
    return cv2.imencode(".jpg", image, (cv2.IMWRITE_JPEG_QUALITY, quality))[1].tobytes()


def pack_points(points: Floats | ComplexArray) -> bytes:
    """Return points (rows of x and y, or x + iy) as pairs of little-endian 32-bit floats."""
    return points.astype("<c8" if np.iscomplexobj(points) else "<f4").tobytes()


def _age_field(still: Still) -> Map:
    """Return the reply's field with the time since a frame arrived."""
    return {"age_s": time.monotonic() - still.answer.frame.arrived} if still.answer else {}


@dataclass
class _ShownFrames:
    """The frames of one camera that were last sent to viewers. All viewers share them."""

    stills: deque[Still] = field(default_factory=lambda: deque(maxlen=SHOWN_FRAMES))
    # These are the replies for the newest still, by picture size.
    replies: dict[float, asyncio.Future[Map]] = field(default_factory=dict)
    next_arrival: float = 0.0  # The next frame to show must arrive at or after this monotonic time.
    expiry: asyncio.TimerHandle | None = None


class ViewingOperations:
    """Answers the operations view, freeze, upload and explain."""

    def __init__(
        self,
        setup: ActiveSetup,
        cameras: Cameras,
        observers: AnswerObservers,
        stills: StillCache,
        camera_of: Callable[[Request], CameraState],
    ) -> None:
        self._setup = setup
        self._cameras = cameras
        self._observers = observers
        self._stills = stills
        self._camera_of = camera_of
        self._shown: dict[str, _ShownFrames] = {}
        self._explaining = asyncio.Lock()
        self.operations: dict[str, Callable[[Request], Awaitable[Map]]] = {
            "view": self.view,
            "freeze": self.freeze,
            "upload": self.upload,
            "explain": self.explain,
        }

    async def view(self, request: Request) -> Map:
        """Return a camera's newest frame with its result. The reply is empty if no frame follows the still `after`."""
        camera = self._camera_of(request)
        after = request.text("after")
        max_px = request.number("most_px", MIN_IMAGE_PX, STILL_PX) or VIEW_PX
        if after is not None or camera.latest is None:
            await self._wait_for_next_frame(camera, after)
        if (still := self._newest_still(camera)) is None or still.id == after:
            return {}
        replies = self._shown[camera.name].replies
        if max_px not in replies:
            encoding = asyncio.get_running_loop().run_in_executor(
                None, self._describe_still, still, max_px, VIEW_QUALITY
            )
            replies.clear()
            replies[max_px] = encoding
        return await asyncio.shield(replies[max_px]) | _age_field(still)  # The shared reply may be old by now.

    async def freeze(self, request: Request) -> Map:
        """Keep a frame as a still for later requests, and return it at full size."""
        still = self._stills.keep(self.still_of(request), request.controller)
        return await asyncio.to_thread(self._describe_still, still, STILL_PX, STILL_QUALITY, request.flag("lossless"))

    async def upload(self, request: Request) -> Map:
        """Keep an uploaded picture or drawing as a still. With `camera`, a picture counts as that camera's frame."""
        filename = request.text("filename")
        data = request.blob("data")
        if filename is None or data is None:
            raise LineamentError("upload needs a filename and data")
        if is_drawing(filename):
            still = self._stills.keep(Still(drawing=data, suffix=PurePath(filename).suffix), request.controller)
            return {"still": still.id, "kind": "drawing"}
        camera = request.text("camera")
        pixels = await asyncio.to_thread(decode_pixels, data, upright=camera is None, colour=True)
        image = await asyncio.to_thread(to_8_bit, pixels, colour=True)
        still = self._stills.keep(Still(image, camera), request.controller)
        return await asyncio.to_thread(self._describe_still, still, STILL_PX, STILL_QUALITY)

    async def explain(self, request: Request) -> Map:
        """Search a still again, and return why each part was found or missed."""
        still = self.still_of(request)
        model = request.text("model")
        at = request.numbers("at", 2)
        async with self._explaining:  # Running one at a time leaves the other cores to the cameras.
            return await asyncio.to_thread(self._explain_still, still, model, at)

    def still_of(self, request: Request) -> Still:
        """Return the still that a request names, or else the last answered frame of its camera."""
        if (name := request.text("still")) is not None:
            return self._stills.get(name, request.controller)
        camera = self._camera_of(request)
        if (latest := camera.latest) is None:
            raise LineamentError(f"camera {camera.name} has given no picture yet")
        return Still(latest.image, camera.name, latest)

    def _newest_still(self, camera: CameraState) -> Still | None:
        """Return the camera's last answered frame as a still, and record that it was shown."""
        if (latest := camera.latest) is None:
            return None
        shown = self._shown.setdefault(camera.name, _ShownFrames())
        if not shown.stills or shown.stills[-1].answer is not latest:
            shown.stills.append(self._stills.register(Still(latest.image, camera.name, latest)))
            shown.replies.clear()
            shown.next_arrival = max(
                min(shown.next_arrival, latest.frame.arrived) + VIEW_PERIOD_S, latest.frame.arrived
            )
        if shown.expiry:
            shown.expiry.cancel()
        shown.expiry = asyncio.get_running_loop().call_later(SHOWN_EXPIRY_S, self._shown.pop, camera.name)
        return shown.stills[-1]

    async def _wait_for_next_frame(self, camera: CameraState, after: str | None) -> None:
        """Wait until the camera's next search ends, or until the wait for it times out.

        A picture that is encoded right after a search uses the idle time before the next frame.
        """
        loop = asyncio.get_running_loop()
        answered = asyncio.Event()
        shown = self._shown.get(camera.name)
        last = shown.stills[-1] if shown else None
        earliest = shown.next_arrival if shown else 0.0

        def observe(answer: Answer) -> None:
            is_shown = last is not None and answer is last.answer  # Observers hear of an answer after it is published.
            if answer is camera.latest and answer.frame.arrived >= earliest and not is_shown:
                loop.call_soon_threadsafe(answered.set)

        with self._observers.registered(observe):
            for wait_s in (NEWER_FRAME_WAIT_S, VIEW_WAIT_S - NEWER_FRAME_WAIT_S):
                with suppress(TimeoutError):
                    async with asyncio.timeout(wait_s):
                        await answered.wait()
                has_seen_all = camera.latest is (last.answer if last and last.id == after else None)
                if not has_seen_all:
                    return

    def _describe_still(self, still: Still, max_px: float, quality: int, lossless: bool = False) -> Map:
        """Return the reply that shows a still: its JPEG and, for a camera's frame, its result and outlines."""
        if (image := still.in_colour()) is None:
            raise LineamentError("a drawing has no picture of its own: ask for a preview")
        reply = {
            "still": still.id,
            "kind": "picture",
            "size": image.shape[1::-1],
            "jpeg": encode_jpeg(image, max_px, quality),
        }
        if lossless:
            reply["png"] = encode_picture(image)
        if still.answer is None or still.camera is None:
            return reply
        detections = still.answer.result.detections if still.answer.result else ()
        outlines = []
        for part in detections:
            try:
                outlines.append(pack_points(self._setup.library.snapshot.station(still.camera).outline(part)))
            except LineamentError:  # The model has been removed since the search.
                outlines.append(b"")
        return reply | {"kind": "frame", "result": still.answer.message, "outlines": outlines} | _age_field(still)

    def _explain_still(self, still: Still, model: str | None, at: tuple[float, ...] | None) -> Map:
        """Return the reply to an `explain` request. The search has the camera's options, but no time budget."""
        library = self._setup.library
        cameras = {each.name: each for each in self._cameras.all()}
        camera = cameras.get(still.camera or "")
        options = camera.options if camera else self._setup.config.defaults.search
        optics = library.optics(still.camera or "")
        station = library.file.station(optics)
        image = still.in_colour() if station.recogniser.uses_colour else still.image
        if image is None:
            raise LineamentError("explain needs a picture, not a drawing")
        if not station.recogniser.uses_colour:
            image = to_grey(image)
        point = None if at is None else (at[0], at[1])
        options = replace(with_available_models(options, station), budget_ms=None)
        explanation = explain(library.file, image, model=model, at=point, options=options, optics=optics)
        reply = explanation.as_map()
        for fields, finding in zip(reply["findings"], explanation.findings, strict=True):
            fields.update(outline=pack_points(finding.outline), seen=finding.seen.tobytes())
        return reply
