"""Starts, supervises, reloads and stops the daemon's parts. All but the worker threads run on one event loop."""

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
from lineament_daemon import allocator
from lineament_daemon.config.settings import Config
from lineament_daemon.control.operations import Operations
from lineament_daemon.control.socket import ControlSocket, KeyAuthenticator
from lineament_daemon.core_adapter import AVAILABLE_CORES
from lineament_daemon.gateways.api import GatewayApi
from lineament_daemon.gateways.startup import open_gateways
from lineament_daemon.history.startup import keeping_history
from lineament_daemon.keys import Keyring
from lineament_daemon.monitoring import systemd
from lineament_daemon.monitoring.health import Health
from lineament_daemon.monitoring.logs import set_log_level
from lineament_daemon.pipeline.active_setup import ActiveSetup
from lineament_daemon.pipeline.cameras import Cameras
from lineament_daemon.pipeline.finder import self_test
from lineament_daemon.pipeline.live_library import LiveLibrary
from lineament_daemon.pipeline.observers import AnswerObservers
from lineament_daemon.pipeline.pipeline import Pipeline
from lineament_daemon.protocol import HEARTBEAT_S, HEARTBEAT_TOPIC
from lineament_daemon.transport.frame_receiver import FrameReceiver
from lineament_daemon.transport.frames import warm_decoders
from lineament_daemon.transport.result_publisher import ResultPublisher

log = structlog.get_logger()

LIBRARY_POLL_S = 0.25  # The library file is checked for changes this often.
_SAVE_COUNTERS_S = 2.0  # A kill loses at most the counts of this time.
_STOP_WAIT_S = 0.7  # When the daemon stops, it waits this long for the searches in progress.
_START_EXTENSION_S = 30  # While models and kernels load, systemd's timeout is extended by this much each time.
_EXTENSION_PERIOD_S = 5  # The extension is renewed this often.
_CHECKS_PER_WATCHDOG_TIMEOUT = 4  # The self-test runs this often within the watchdog's timeout.


class Service:
    """One run of the daemon. `load_config` is called again for each reload."""

    def __init__(self, load_config: Callable[[], Config], sighup: asyncio.Event) -> None:
        self._load_config = load_config
        self._sighup = sighup
        self._reloading = asyncio.Lock()

    async def run(self) -> None:
        """Serve until cancelled."""
        async with AsyncExitStack() as stack:
            await self._start(stack)
            try:
                await asyncio.gather(
                    self._control.serve(self._operations.handle),
                    self._publish_heartbeats(),
                    self._poll_library(),
                    self._save_counters(),
                    self._reload_on_sighup(),
                    self._feed_watchdog(),
                )
            finally:
                systemd.notify("STOPPING=1")

    async def _start(self, stack: AsyncExitStack) -> None:
        """Bind the sockets, load the library, build the daemon's parts and start them. `stack` stops them again."""
        config = self._load_config()
        set_log_level(config.log_level)
        keyring = Keyring.read(config)
        self._own_key = keyring.own

        # Bind first, so that a second daemon is refused before the slow part.
        context = zmq.Context()
        async_context = zmq.asyncio.Context(context)
        self._authenticator = KeyAuthenticator(async_context, keyring.clients)
        self._publisher = ResultPublisher(context, config.results.bind, keyring.own if config.results.curve else None)
        control_keys = keyring.own if config.control.curve else None
        self._control = ControlSocket(async_context, config.control.bind, control_keys, self._authenticator)
        self._receiver = FrameReceiver(context, config)

        self._setup = ActiveSetup(config, await _load_library(config))
        self._cameras = Cameras(config, config.limits.workers or AVAILABLE_CORES, self._setup.library.recipes)
        self._observers = AnswerObservers()
        self._pipeline = Pipeline(self._setup, self._cameras, self._observers, self._receiver, self._publisher)
        self._health = Health(self._setup, self._cameras, self._receiver, self._pipeline)
        self._operations = Operations(self._setup, self._cameras, self._observers, self._health, self._reload)
        await self._start_optional_parts(stack, config)
        warm_decoders()
        allocator.keep_freed_memory()
        gc.freeze()  # A full collection would otherwise traverse all of Numba's objects during a search.
        self._receiver.subscribe(config.frames.connect, keyring.cameras)
        self._pipeline.start()
        stack.callback(self._cameras.lines.save_all_counters)
        stack.callback(self._pipeline.stop, _STOP_WAIT_S)
        systemd.notify("READY=1")
        log.info(
            "ready",
            version=self._health.version,
            models=len(self._setup.library.snapshot.names),
            frames=config.frames.connect,
            results=config.results.bind,
            control=config.control.bind,
            http=config.http.listen,
        )

    async def _start_optional_parts(self, stack: AsyncExitStack, config: Config) -> None:
        """Start the history, the recorder, the web server and the gateways, as far as they are configured."""
        await stack.enter_async_context(
            keeping_history(
                config.history, self._setup, self._cameras, self._operations, self._observers, self._health.faults
            )
        )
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

    async def _publish_heartbeats(self) -> None:
        """Publish a heartbeat at a fixed interval, and pass the daemon's health to the log and to systemd."""
        while True:
            heartbeat = self._health.heartbeat()
            self._publisher.publish(HEARTBEAT_TOPIC, heartbeat)
            self._health.log_changes(heartbeat["problems"])
            systemd.notify(f"STATUS={'; '.join(heartbeat['problems']) or 'healthy'}")
            await asyncio.sleep(HEARTBEAT_S)

    async def _poll_library(self) -> None:
        """Poll the library file, and load its changes."""
        revision = self._setup.library.snapshot.revision
        while True:
            await asyncio.sleep(LIBRARY_POLL_S)
            if revision != (revision := self._setup.library.snapshot.revision):
                await asyncio.to_thread(allocator.release_free_memory)  # By now, no search uses the previous models.
            await asyncio.to_thread(self._setup.library.refresh)
            self._cameras.lines.configure(self._setup.config, self._setup.library.recipes)

    async def _save_counters(self) -> None:
        """Write the counters that have changed to the state folder, at a fixed interval."""
        while True:
            await asyncio.sleep(_SAVE_COUNTERS_S)
            await asyncio.to_thread(self._cameras.lines.save_all_counters)

    async def _reload_on_sighup(self) -> None:
        """Reload the configuration after each SIGHUP."""
        while await self._sighup.wait():
            self._sighup.clear()
            await self._operations.handle({"op": "reload"})

    async def _feed_watchdog(self) -> None:
        """Notify systemd's watchdog for as long as a test search succeeds and the pipeline is not stalled.

        A silent camera is no reason for a restart, but a daemon that cannot search its frames is.
        """
        while limit_s := systemd.watchdog_s():
            try:
                await asyncio.to_thread(self_test, self._setup.library.snapshot)
            except Exception as error:
                self._health.faults["self-test"] = f"a trial search failed: {error!r}"
            else:
                self._health.faults.pop("self-test", None)
                if not self._pipeline.stall_reason():
                    systemd.notify("WATCHDOG=1")
            await asyncio.sleep(limit_s / _CHECKS_PER_WATCHDOG_TIMEOUT)

    async def _reload(self) -> None:
        """Read the configuration again and apply it. If it is refused, keep the running one and report a fault."""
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
        """Switch to a new configuration. Everything that can fail comes before the first change."""
        running = self._setup.config.fixed_at_start()
        library = self._setup.library
        if fixed := [key for key, value in config.fixed_at_start().items() if value != running[key]]:
            raise LineamentError(f"a change to {' and '.join(fixed)} needs a restart")
        keyring = Keyring.read(config)
        if keyring.own != self._own_key:
            raise LineamentError(f"a new key in {config.keys.secret} needs a restart")
        revoked = self._authenticator.clients - keyring.clients
        library = await _load_library(config, library)
        config.check_models(library.snapshot.names)
        for name, camera in config.cameras.items():
            await asyncio.to_thread(library.check_recipe, library.recipes.named(camera.recipe), name)
        self._receiver.subscribe(config.frames.connect, keyring.cameras)
        self._setup.config = config
        self._setup.library = library
        self._authenticator.clients = keyring.clients
        self._cameras.configure(config, library.recipes)
        set_log_level(config.log_level)
        if revoked and config.results.curve:
            await asyncio.to_thread(self._publisher.disconnect_subscribers)
        await asyncio.to_thread(library.release_unused_models)


async def _load_library(config: Config, earlier: LiveLibrary | None = None) -> LiveLibrary:
    """Load the models and kernels in a thread, and keep extending systemd's timeout meanwhile."""
    loading = asyncio.ensure_future(asyncio.to_thread(LiveLibrary, config, earlier))
    while True:
        systemd.notify("STATUS=loading models and kernels", f"EXTEND_TIMEOUT_USEC={_START_EXTENSION_S * 10**6}")
        await asyncio.wait([loading], timeout=_EXTENSION_PERIOD_S)
        if loading.done():
            return loading.result()
        log.info("still loading", hint="the first start on a machine compiles kernels, for up to a minute")


async def serve(load_config: Callable[[], Config]) -> None:
    """Run the daemon until SIGTERM or SIGINT; SIGHUP reloads."""
    loop = asyncio.get_running_loop()
    sighup = asyncio.Event()
    service = loop.create_task(Service(load_config, sighup).run())
    loop.add_signal_handler(signal.SIGHUP, sighup.set)
    for stop in (signal.SIGTERM, signal.SIGINT):
        loop.add_signal_handler(stop, service.cancel)
    await asyncio.wait([service])
    if not service.cancelled():
        service.result()
    log.info("stopped")
