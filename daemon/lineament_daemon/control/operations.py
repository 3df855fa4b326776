"""Dispatches control requests, whether they come from the control socket, the web page or a gateway."""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Collection

import structlog

from lineament.errors import LineamentError
from lineament_daemon.control.editing import EditingOperations
from lineament_daemon.control.line import LineOperations
from lineament_daemon.control.recipes import RecipeOperations
from lineament_daemon.control.requests import Request
from lineament_daemon.control.stills import StillCache
from lineament_daemon.control.viewing import ViewingOperations
from lineament_daemon.core_adapter import parse_expected
from lineament_daemon.monitoring.health import Health
from lineament_daemon.monitoring.logs import MAX_LOGGED_MODELS
from lineament_daemon.pipeline.active_setup import ActiveSetup
from lineament_daemon.pipeline.answers import AnsweredTrigger
from lineament_daemon.pipeline.cameras import Cameras, CameraState
from lineament_daemon.pipeline.observers import AnswerObservers
from lineament_daemon.pipeline.selection import Selection
from lineament_daemon.pipeline.triggers import TriggerTimeout, answer_trigger
from lineament_daemon.protocol import MAX_TRIGGER_TIMEOUT_MS, TRIGGER_TIMEOUT_MS, Map

log = structlog.get_logger()

MAX_PENDING_REQUESTS = 256  # This many requests may wait for a frame or for the library at once.
MAX_SERIAL_CHARACTERS = 256


def _read_selection(request: Request) -> Selection:
    """Return the selection in a request's keys `models` and `expect`."""
    names = request.texts("models")
    counts = request.texts("expect")
    return Selection(None if names is None else frozenset(names), None if counts is None else parse_expected(counts))


def _read_serial(request: Request) -> str | None:
    """Return the serial number by which a controller identifies the product of a trigger."""
    serial = request.text_or_number("serial")
    if serial is not None and len(str(serial)) > MAX_SERIAL_CHARACTERS:
        raise LineamentError(f"a serial may have at most {MAX_SERIAL_CHARACTERS} characters")
    return None if serial is None else str(serial)


class Operations:
    """The table of control operations.

    Each takes a `Request` and returns its reply's fields, or raises LineamentError.
    """

    def __init__(
        self,
        setup: ActiveSetup,
        cameras: Cameras,
        observers: AnswerObservers,
        health: Health,
        reload: Callable[[], Awaitable[None]],
    ) -> None:
        self._setup = setup
        self._cameras = cameras
        self._observers = observers
        self._health = health
        self._reload_config = reload
        self._pending = 0
        viewing = ViewingOperations(setup, cameras, observers, StillCache(), self._camera)
        editing = EditingOperations(setup, viewing.still_of, self._camera)
        self._operations: dict[str, Callable[[Request], Awaitable[Map]]] = {
            "status": self._status,
            "models": self._models,
            "select": self._select,
            "trigger": self._trigger,
            **LineOperations(setup, cameras, self._camera_name).operations,
            **RecipeOperations(setup, cameras, viewing.still_of).operations,
            **editing.operations,
            **viewing.operations,
            "reload": self._reload,
            "save": self._save,
        }

    def register(self, op: str, operation: Callable[[Request], Awaitable[Map]]) -> None:
        """Add or replace an operation. The optional parts of the daemon use this."""
        self._operations[op] = operation

    async def handle(
        self, fields: object, allowed: Collection[str] | None = None, controller: str | None = None
    ) -> Map:
        """Answer a request with a map that has `ok`, and never raise. `allowed` limits the available operations."""
        if not isinstance(fields, dict):
            return {"ok": False, "error": "a request must be one map, with an op"}
        op = fields.get("op")
        echo = {"id": fields["id"]} if isinstance(fields.get("id"), int | str) else {}
        available = [name for name in self._operations if allowed is None or name in allowed]
        self._pending += 1
        try:
            if op not in available:
                raise LineamentError(f"op must be one of {', '.join(available)}")
            if self._pending > MAX_PENDING_REQUESTS and op != "status":
                raise LineamentError(f"{MAX_PENDING_REQUESTS} requests are under way already")
            return {"ok": True, **echo, **await self._operations[op](Request(fields, controller))}
        except TriggerTimeout as error:
            return {"ok": False, **echo, "error": str(error), "timed_out": True}
        except (LineamentError, OSError) as error:
            return {"ok": False, **echo, "error": str(error)}
        except Exception as error:
            log.exception("request failed", op=op)
            return {"ok": False, **echo, "error": f"internal error: {error!r}"}
        finally:
            self._pending -= 1

    async def _status(self, request: Request) -> Map:
        return self._health.status()

    async def _models(self, request: Request) -> Map:
        return {"models": sorted(self._setup.library.snapshot.names)}

    async def _select(self, request: Request) -> Map:
        """Set the models that a camera reports, and the counts that it expects."""
        camera = self._camera(request)
        selection = _read_selection(request)
        request.refuse_other_keys()
        await self._setup.library.require_models(selection.named_models)
        before = camera.line.setup
        camera.line.select(selection, request.controller)
        if before != camera.line.setup:  # A gateway repeats its selection with each trigger.
            names = None if selection.models is None else sorted(selection.models)[:MAX_LOGGED_MODELS]
            log.info("models selected", camera=camera.name, models=names)
        return {"models": camera.selection}

    async def _trigger(self, request: Request) -> Map:
        """Reply with the result of a frame that is exposed after the request. No later selection changes it."""
        timeout_ms = request.number("timeout_ms", 0, MAX_TRIGGER_TIMEOUT_MS)
        camera = self._camera_name(request)
        if timeout_ms is None:
            timeout_ms = TRIGGER_TIMEOUT_MS
        selection, serial, line = _read_selection(request), _read_serial(request), self._cameras.line(camera)
        await self._setup.library.require_models(selection.named_models)
        if selection == Selection():
            selection = line.default_selection(request.controller)
        notify = self._observers.triggers.notify
        try:
            answer = await answer_trigger(self._setup, self._cameras, self._observers, camera, selection, timeout_ms)
        except TriggerTimeout as error:
            notify(AnsweredTrigger(camera, line.recipe.name, None, str(error), serial, request.controller))
            raise
        line.count_trigger(answer.result)
        notify(
            AnsweredTrigger(camera, line.recipe.name, answer, answer.message.get("error"), serial, request.controller)
        )
        failure = {} if answer.result else {"ok": False, "error": answer.message["error"]}
        return {"result": answer.message, **failure}

    async def _reload(self, request: Request) -> Map:
        await self._reload_config()
        return {}

    async def _save(self, request: Request) -> Map:
        """Refuse the request. When the recorder is switched on, it replaces this operation."""
        raise LineamentError("no frames are kept: set recorder.folder in the configuration")

    def _camera(self, request: Request) -> CameraState:
        """Return the camera that the request refers to."""
        return self._cameras.named(self._camera_name(request))

    def _camera_name(self, request: Request) -> str:
        """Return the camera name in the request, or else the name of the only camera."""
        if (name := request.text("camera")) is not None:
            return name
        cameras = self._cameras.all()
        if len(cameras) != 1:
            raise LineamentError(f"the request must name its camera, as there are {len(cameras)}")
        return cameras[0].name
