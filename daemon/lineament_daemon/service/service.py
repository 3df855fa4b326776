"""The daemon's life: start, heartbeat, reload and stop. All but the frames' own threads runs on one event loop."""

from __future__ import annotations

import asyncio
import gc
import signal
from collections.abc import Callable
from contextlib import AsyncExitStack

import structlog
import zmq
import zmq.asyncio

from lineament.errors import LineamentError
from lineament_daemon.config.settings import Config
from lineament_daemon.control.operations import Operations
from lineament_daemon.control.socket import ControlSocket, Doorkeeper
from lineament_daemon.core_adapter import CORES
from lineament_daemon.gateways.api import GatewayApi
from lineament_daemon.gateways.startup import open_gateways
from lineament_daemon.keys import Keyring
from lineament_daemon.monitoring import systemd
from lineament_daemon.monitoring.health import Health
from lineament_daemon.monitoring.logs import set_log_level
from lineament_daemon.pipeline.active_setup import ActiveSetup
from lineament_daemon.pipeline.cameras import Cameras
from lineament_daemon.pipeline.observers import AnswerObservers
from lineament_daemon.pipeline.pipeline import Pipeline
from lineament_daemon.pipeline.recognition import LiveLibrary
from lineament_daemon.protocol import HEARTBEAT_S, HEARTBEAT_TOPIC
from lineament_daemon.service import allocator
from lineament_daemon.transport.frame_receiver import Inlet
from lineament_daemon.transport.frames import warm_decoders
from lineament_daemon.transport.result_publisher import Outlet

log = structlog.get_logger()

LIBRARY_POLL_S = 0.25
_LAST_SEARCH_S = 0.7  # how long a stop waits for the searches under way
_START_PATIENCE_S = 30  # asked of systemd again and again while kernels compile


class Service:
    """One run of the daemon. `load_config` is called again for each reload."""

    def __init__(self, load_config: Callable[[], Config], hangups: asyncio.Event) -> None:
        self._load_config, self._hangups = load_config, hangups
        self._reloading = asyncio.Lock()

    async def run(self) -> None:
        """Serve until cancelled."""
        async with AsyncExitStack() as stack:
            await self._start(stack)
            try:
                await asyncio.gather(
                    self._control.serve(self._operations.handle),
                    self._beat(),
                    self._follow_library(),
                    self._follow_hangups(),
                    self._feed_watchdog(),
                )
            finally:
                systemd.notify("STOPPING=1")

    async def _start(self, stack: AsyncExitStack) -> None:
        config = self._load_config()
        set_log_level(config.log_level)
        keyring = Keyring.read(config)
        self._own_key = keyring.own

        # Bind first, so that a second daemon is refused before the slow part.
        context = zmq.Context()
        awaitable = zmq.asyncio.Context(context)
        self._door = Doorkeeper(awaitable, keyring.clients)
        self._outlet = Outlet(context, config.results.bind, keyring.own if config.results.curve else None)
        control_keys = keyring.own if config.control.curve else None
        self._control = ControlSocket(awaitable, config.control.bind, control_keys, self._door)
        self._inlet = Inlet(context, config)

        self._setup = ActiveSetup(config, await _warm_library(config))
        self._cameras = Cameras(config, workers=config.limits.workers or CORES)
        self._observers = AnswerObservers()
        self._pipeline = Pipeline(self._setup, self._cameras, self._observers, self._inlet, self._outlet)
        self._health = Health(self._setup, self._cameras, self._inlet, self._pipeline)
        self._operations = Operations(self._setup, self._cameras, self._observers, self._health, self._reload)
        await self._open_doors(stack, config)
        warm_decoders()
        allocator.keep_for_frames()
        gc.freeze()  # a full collection would otherwise walk all of Numba in the middle of a frame
        self._inlet.subscribe(config.frames.connect, keyring.cameras)
        self._pipeline.start()
        stack.callback(self._pipeline.stop, _LAST_SEARCH_S)
        systemd.notify("READY=1")
        log.info(
            "ready",
            version=self._health.version,
            models=len(self._setup.library.catalogue.names),
            frames=config.frames.connect,
            results=config.results.bind,
            control=config.control.bind,
            http=config.http.listen,
        )

    async def _open_doors(self, stack: AsyncExitStack, config: Config) -> None:
        """Start each optional way in. It is a context manager around `Operations`, imported only when asked for."""
        if config.recorder:
            from lineament_daemon.recording.recorder import recording

            recorder = recording(config.recorder, self._operations, self._cameras, self._observers, self._health.faults)
            await stack.enter_async_context(recorder)
        if config.http.listen:
            from lineament_daemon.monitoring.metrics import metrics_registry
            from lineament_daemon.web.server import web_server

            registry = metrics_registry(self._setup, self._cameras, self._health)
            await stack.enter_async_context(
                web_server(self._operations, registry, config.http.listen, config.http.token)
            )
        api = GatewayApi(self._operations, self._setup, self._cameras, self._health)
        await open_gateways(stack, api, self._observers, config.gateways)

    async def _beat(self) -> None:
        while True:
            heartbeat = self._health.heartbeat()
            self._outlet.publish(HEARTBEAT_TOPIC, heartbeat)
            self._health.log_changes(heartbeat["problems"])
            systemd.notify(f"STATUS={'; '.join(heartbeat['problems']) or 'healthy'}")
            await asyncio.sleep(HEARTBEAT_S)

    async def _follow_library(self) -> None:
        revision = self._setup.library.catalogue.revision
        while True:
            await asyncio.sleep(LIBRARY_POLL_S)
            if revision != (revision := self._setup.library.catalogue.revision):
                await asyncio.to_thread(allocator.give_back)  # by now, frames have let go of the earlier models
            await asyncio.to_thread(self._setup.library.refresh)

    async def _follow_hangups(self) -> None:
        while await self._hangups.wait():
            self._hangups.clear()
            await self._operations.handle({"op": "reload"})

    async def _feed_watchdog(self) -> None:
        """A silent camera is no reason for a restart. A daemon that could not search its frames is."""
        while limit_s := systemd.watchdog_s():
            try:
                await asyncio.to_thread(self._setup.library.catalogue.probe)
            except Exception as error:
                self._health.faults["probe"] = f"a trial search failed: {error!r}"
            else:
                self._health.faults.pop("probe", None)
                if not self._pipeline.stall():
                    systemd.notify("WATCHDOG=1")
            await asyncio.sleep(limit_s / 4)

    async def _reload(self) -> None:
        async with self._reloading:
            systemd.notify("RELOADING=1")
            try:
                await self._apply(await asyncio.to_thread(self._load_config))
            except (LineamentError, OSError) as error:
                self._health.faults["reload"] = f"the last reload was refused: {error}"
                log.error("reload refused, keeping the running configuration", error=str(error))
                raise
            else:
                self._health.faults.pop("reload", None)
                log.info("reloaded")
            finally:
                systemd.notify("READY=1")

    async def _apply(self, config: Config) -> None:
        """All that can fail comes before the first change."""
        running, library = self._setup.config.fixed_at_start(), self._setup.library
        if fixed := [key for key, value in config.fixed_at_start().items() if value != running[key]]:
            raise LineamentError(f"a change to {' and '.join(fixed)} needs a restart")
        keyring = Keyring.read(config)
        if keyring.own != self._own_key:
            raise LineamentError(f"a new key in {config.keys.secret} needs a restart")
        revoked = self._door.clients - keyring.clients
        library = await _warm_library(config, library)
        config.check_models(library.catalogue.names)
        self._inlet.subscribe(config.frames.connect, keyring.cameras)
        self._setup.config, self._setup.library, self._door.clients = config, library, keyring.clients
        self._cameras.configure(config)
        set_log_level(config.log_level)
        if revoked and config.results.curve:
            await asyncio.to_thread(self._outlet.hang_up)
        await asyncio.to_thread(library.free_others)


async def _warm_library(config: Config, earlier: LiveLibrary | None = None) -> LiveLibrary:
    loading = asyncio.ensure_future(asyncio.to_thread(LiveLibrary, config, earlier))
    while True:
        systemd.notify("STATUS=loading models and kernels", f"EXTEND_TIMEOUT_USEC={_START_PATIENCE_S * 10**6}")
        await asyncio.wait([loading], timeout=_START_PATIENCE_S / 6)
        if loading.done():
            return loading.result()
        log.info("still loading", hint="the first start on a machine compiles kernels, for up to a minute")


async def serve(load_config: Callable[[], Config]) -> None:
    """Run the daemon until SIGTERM or SIGINT; SIGHUP reloads."""
    loop, hangups = asyncio.get_running_loop(), asyncio.Event()
    service = loop.create_task(Service(load_config, hangups).run())
    loop.add_signal_handler(signal.SIGHUP, hangups.set)
    for stop in (signal.SIGTERM, signal.SIGINT):
        loop.add_signal_handler(stop, service.cancel)
    await asyncio.wait([service])
    if not service.cancelled():
        service.result()
    log.info("stopped")
