"""The operations that run the line: switching a camera's recipe, taking parts, and reading the counters."""

from __future__ import annotations

import asyncio
import time
from collections.abc import Awaitable, Callable

import structlog

from lineament.errors import LineamentError
from lineament.layout import check_name
from lineament_daemon.config.recipes import MAX_RECIPE_NUMBER
from lineament_daemon.control.requests import Request
from lineament_daemon.core_adapter import QueuedPart
from lineament_daemon.pipeline.active_setup import ActiveSetup
from lineament_daemon.pipeline.camera_line import CameraLine, TakeRequest
from lineament_daemon.pipeline.cameras import Cameras
from lineament_daemon.pipeline.recipes import Recipe
from lineament_daemon.protocol import Map

log = structlog.get_logger()


class LineOperations:
    """Answers the operations recipe, take and counters."""

    def __init__(self, setup: ActiveSetup, cameras: Cameras, camera_name: Callable[[Request], str]) -> None:
        self._setup = setup
        self._cameras = cameras
        self._camera_name = camera_name
        self._switching = asyncio.Lock()  # Switches take effect in the order in which they were asked for.
        self.operations: dict[str, Callable[[Request], Awaitable[Map]]] = {
            "recipe": self._recipe,
            "take": self._take,
            "counters": self._counters,
        }

    async def _recipe(self, request: Request) -> Map:
        """Switch a camera to the recipe with a name or a number, if one is given. Reply with the active recipe."""
        name, number = request.text("name"), request.whole_number("number", 0, MAX_RECIPE_NUMBER)
        line = self._line(request)
        request.refuse_other_keys()
        if name is not None and number is not None:
            raise LineamentError("give the recipe's name or its number, not both")
        if name is not None or number is not None:
            async with self._switching:
                checked = await asyncio.to_thread(self._checked_recipe, line.name, name, number)
                book = self._setup.library.recipes
                self._cameras.lines.configure(self._setup.config, book)
                line.in_use = True
                line.switch(book.named(checked.name))
                await asyncio.to_thread(self._cameras.lines.save_recipe, line)
                log.info("recipe switched", camera=line.name, recipe=checked.name)
        reply = {"camera": line.name, "name": line.recipe.name, "number": line.recipe.number}
        if not any(camera.line is line for camera in self._cameras.all()):
            reply["warning"] = f"no camera named {line.name!r} has sent a frame yet"
        return reply

    def _checked_recipe(self, camera: str, name: str | None, number: int | None) -> Recipe:
        """Return a recipe that is ready for a camera's frames, or raise LineamentError."""
        library = self._setup.library

        def look_up() -> Recipe:
            recipe = library.recipes.named(name) if number is None else library.recipes.numbered(number)
            library.check_recipe(recipe, camera)
            return recipe

        try:
            return look_up()
        except LineamentError:
            library.refresh()  # The recipe or its models may have been stored a moment ago.
            return look_up()

    async def _take(self, request: Request) -> Map:
        """Hand out a part that nobody has got before, or nil."""
        line, robot, models = self._line(request), request.text_or_number("robot"), request.texts("models")
        request.refuse_other_keys()
        if robot is not None:
            check_name(robot := str(robot), "a robot")
        await self._setup.library.require_models(frozenset(models or ()))
        line.in_use = True
        if (taken := line.take(TakeRequest(request.id, robot, request.controller), models)) is None:
            return {"part": None}
        reply = {"part": _part_message(taken, line), "age_ms": _age_ms(taken, line)}
        # The reply waits for this, so that a daemon which is killed now does not hand the part out again.
        await asyncio.to_thread(self._cameras.lines.save_counters, line)
        return reply

    async def _counters(self, request: Request) -> Map:
        """Reply with a camera's counters as they were before the optional reset."""
        line, resetting = self._line(request), request.flag("reset")
        request.refuse_other_keys()
        with line.lock:
            report = line.report()
            if resetting:
                line.reset_counters()
        if resetting:
            await asyncio.to_thread(self._cameras.lines.save_counters, line)
        return report

    def _line(self, request: Request) -> CameraLine:
        return self._cameras.line(self._camera_name(request))


def _part_message(taken: QueuedPart, line: CameraLine) -> Map:
    frame = {"time_ns": taken.time_ns, "encoder": taken.encoder}
    return taken.detection.as_map() | frame | ({"recipe": line.recipe.name} if line.recipe.name else {})


def _age_ms(taken: QueuedPart, line: CameraLine) -> float:
    """Return the time since a part's frame was exposed, or since it arrived if it has no usable time stamp."""
    since_arrival_s = time.monotonic() - taken.arrived
    if taken.time_ns is None:
        return 1000 * since_arrival_s
    return 1000 * max((time.time_ns() - taken.time_ns) / 1e9 + line.config.clock_offset_s, since_arrival_s)
