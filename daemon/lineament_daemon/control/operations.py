"""The one path for requests, whichever socket, page or gateway they come by."""

from __future__ import annotations

import asyncio
from collections.abc import Awaitable, Callable, Collection

import structlog

from lineament.errors import LineamentError
from lineament_daemon.control.editing import Editing
from lineament_daemon.control.requests import Request
from lineament_daemon.control.stills import Stills
from lineament_daemon.control.viewing import Viewing
from lineament_daemon.core_adapter import parse_expected
from lineament_daemon.monitoring.health import Health
from lineament_daemon.pipeline.active_setup import ActiveSetup
from lineament_daemon.pipeline.cameras import Cameras, CameraState
from lineament_daemon.pipeline.observers import AnswerObservers
from lineament_daemon.pipeline.triggers import TriggerTimeout, fresh_answer
from lineament_daemon.protocol import MAX_TRIGGER_TIMEOUT_MS, TRIGGER_TIMEOUT_MS, Map

log = structlog.get_logger()

MAX_UNDER_WAY = 256  # requests that wait for a frame or for the library


class Operations:
    """Each operation takes a `Request` and gives the fields of its reply, or raises LineamentError."""

    def __init__(
        self,
        setup: ActiveSetup,
        cameras: Cameras,
        observers: AnswerObservers,
        health: Health,
        reload: Callable[[], Awaitable[None]],
    ) -> None:
        self._setup, self._cameras, self._observers, self._health = setup, cameras, observers, health
        self._reload_config = reload
        self._under_way = 0
        viewing = Viewing(setup, cameras, observers, Stills(), self._camera)
        editing = Editing(setup, viewing.still_of, self._camera)
        self._table: dict[str, Callable[[Request], Awaitable[Map]]] = {
            "status": self._status,
            "models": self._models,
            "select": self._select,
            "trigger": self._trigger,
            "teach": editing.teach,
            "preview": editing.preview,
            "remove": editing.remove,
            "restore": editing.restore,
            "model": editing.model,
            "view": viewing.view,
            "freeze": viewing.freeze,
            "upload": viewing.upload,
            "explain": viewing.explain,
            "reload": self._reload,
            "save": self._save,
        }

    def offer(self, op: str, operation: Callable[[Request], Awaitable[Map]]) -> None:
        """For an operation that an optional part of the daemon answers."""
        self._table[op] = operation

    async def handle(self, fields: object, allowed: Collection[str] | None = None) -> Map:
        """Answer a request with a map that has `ok`; never raises. `allowed` narrows the operations on offer."""
        if not isinstance(fields, dict):
            return {"ok": False, "error": "a request must be one map, with an op"}
        op, echo = fields.get("op"), {"id": fields["id"]} if isinstance(fields.get("id"), int | str) else {}
        offered = [name for name in self._table if allowed is None or name in allowed]
        self._under_way += 1
        try:
            if op not in offered:
                raise LineamentError(f"op must be one of {', '.join(offered)}")
            if self._under_way > MAX_UNDER_WAY and op != "status":
                raise LineamentError(f"{MAX_UNDER_WAY} requests are under way already")
            return {"ok": True, **echo, **await self._table[op](Request(fields))}
        except TriggerTimeout as error:
            return {"ok": False, **echo, "error": str(error), "timed_out": True}
        except (LineamentError, OSError) as error:
            return {"ok": False, **echo, "error": str(error)}
        except Exception as error:
            log.exception("request failed", op=op)
            return {"ok": False, **echo, "error": f"internal error: {error!r}"}
        finally:
            self._under_way -= 1

    async def _status(self, request: Request) -> Map:
        return self._health.status()

    async def _models(self, request: Request) -> Map:
        return {"models": sorted(self._setup.library.catalogue.names)}

    async def _select(self, request: Request) -> Map:
        camera, names = self._camera(request), request.texts("models")
        counts = request.texts("expect")
        request.refuse_other_keys()
        models, expect = None if names is None else frozenset(names), None if counts is None else parse_expected(counts)
        named = frozenset([*(models or ()), *(expect or ())])
        if self._setup.library.catalogue.lacks(named):  # it may have been taught a moment ago
            await asyncio.to_thread(self._setup.library.refresh)
        if lacking := self._setup.library.catalogue.lacks(named):
            raise LineamentError(f"there is no model {lacking[0]!r}")
        before = camera.options, camera.job
        camera.select(models, expect)
        if before != (camera.options, camera.job):  # a gateway repeats its choice with each trigger
            log.info("models selected", camera=camera.name, models=names and names[:20])
        return {"models": camera.selection}

    async def _trigger(self, request: Request) -> Map:
        timeout_ms = request.number("timeout_ms", 0, MAX_TRIGGER_TIMEOUT_MS)
        camera = self._camera_name(request)
        if timeout_ms is None:
            timeout_ms = TRIGGER_TIMEOUT_MS
        latency_ms = self._setup.config.camera(camera).latency_ms
        answer = await fresh_answer(self._cameras, self._observers, camera, latency_ms, timeout_ms)
        failure = {} if answer.result else {"ok": False, "error": answer.message["error"]}
        return {"result": answer.message, **failure}

    async def _reload(self, request: Request) -> Map:
        await self._reload_config()
        return {}

    async def _save(self, request: Request) -> Map:
        raise LineamentError("no frames are kept: set recorder.folder in the configuration")

    def _camera(self, request: Request) -> CameraState:
        return self._cameras.named(self._camera_name(request))

    def _camera_name(self, request: Request) -> str:
        if (name := request.text("camera")) is not None:
            return name
        cameras = self._cameras.all()
        if len(cameras) != 1:
            raise LineamentError(f"the request must name its camera, as there are {len(cameras)}")
        return cameras[0].name
