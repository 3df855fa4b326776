"""The sockets that frames come in by. One thread at a time listens."""

from __future__ import annotations

import time
from collections import deque
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, suppress

import structlog
import zmq

from lineament_daemon.config.settings import Config
from lineament_daemon.keys import ClientKeys
from lineament_daemon.transport.frames import Frame, read_frame
from lineament_daemon.transport.sockets import Context, Socket, bind, connect, open_socket
from lineament_daemon.transport.wake_up import Bell

log = structlog.get_logger()

TICK_MS = 100  # the longest wait for a frame; also the pause before a lost camera is called again
_BACKLOG = 16  # messages that ZeroMQ holds for each peer; they are drained all the time
_BURST = 64  # messages taken from one socket before the others get a turn
_MAX_PARTS = 8  # of a longer message, the rest is thrown away

# Plain numbers are quicker than pyzmq's enums.
_NOBLOCK, _POLLIN, _EVENTS = int(zmq.NOBLOCK), int(zmq.POLLIN), int(zmq.EVENTS)


def _waiting(socket: Socket) -> Iterator[list[memoryview]]:
    """The messages that can be had at once, uncopied."""
    for _ in range(_BURST):
        if not socket.get(_EVENTS) & _POLLIN:  # type: ignore[operator]
            return
        part = socket.recv(_NOBLOCK, copy=False)
        parts = [part.buffer]
        while part.more:
            part = socket.recv(copy=False)
            if len(parts) < _MAX_PARTS:
                parts.append(part.buffer)
        yield parts


class _Link:
    """The subscription to one publisher."""

    def __init__(self, context: Context, endpoint: str, keys: ClientKeys | None, max_bytes: int) -> None:
        self.endpoint, self.keys = endpoint, keys
        self.socket = open_socket(context, zmq.SUB, max_bytes=max_bytes)
        self.socket.rcvhwm = _BACKLOG
        self.socket.subscribe(b"")
        self.events: Socket = self.socket.get_monitor_socket(zmq.EVENT_DISCONNECTED | zmq.EVENT_HANDSHAKE_SUCCEEDED)
        self.connected = False
        self.redial_at: float | None = None

    def dial(self) -> None:
        self.redial_at = None
        connect(self.socket, self.endpoint, self.keys)

    def follow_events(self) -> None:
        """ZeroMQ never calls again after an oversized message, so every lost connection is made anew here."""
        for event, _ in _waiting(self.events):
            self.connected = event[:2].cast("H")[0] == zmq.EVENT_HANDSHAKE_SUCCEEDED
            if self.connected:
                log.info("frames connected", endpoint=self.endpoint)
            elif self.redial_at is None:
                causes = "the sender stopped, has other keys, or sent more than limits.message_mb"
                log.warning("frames disconnected", endpoint=self.endpoint, hint=causes)
                with suppress(zmq.ZMQError):  # it may have forgotten the endpoint already
                    self.socket.disconnect(self.endpoint)
                self.redial_at = time.monotonic() + TICK_MS / 1000

    def close(self) -> None:
        if not self.socket.closed:
            self.socket.disable_monitor()
        self.events.close(0)
        self.socket.close()


class Inlet:
    def __init__(self, context: Context, config: Config) -> None:
        self._context, self._max_bytes = context, config.limits.message_mb << 20
        self._links: tuple[_Link, ...] = ()
        self._retired: deque[_Link] = deque()  # only the listening thread may close them
        self._hub: Socket | None = None
        self._watched: tuple[_Link, ...] | None = None  # the links that the bell and the poll are set up for
        self._polled: list[tuple[Socket, int]] = []
        self.bell = Bell()
        self.drained = True  # else messages may be left, for which no bell would ring
        if config.frames.imagezmq:
            self._hub = open_socket(context, zmq.ROUTER, max_bytes=self._max_bytes)
            self._hub.rcvhwm = _BACKLOG
            bind(self._hub, config.frames.imagezmq)

    def subscribe(self, endpoints: tuple[str, ...], keys: Mapping[str, ClientKeys]) -> None:
        """Take frames from just these publishers. Those that stay lose no frame; on failure nothing changes."""
        known = {(link.endpoint, link.keys): link for link in self._links}
        links = []
        with ExitStack() as undo:
            for endpoint in dict.fromkeys(endpoints):
                link = known.pop((endpoint, keys.get(endpoint)), None)
                if link is None:
                    link = _Link(self._context, endpoint, keys.get(endpoint), self._max_bytes)
                    undo.callback(link.close)
                    link.dial()
                links.append(link)
            undo.pop_all()
        self._links = tuple(links)
        self._retired.extend(known.values())

    def connections(self) -> dict[str, bool]:
        return {link.endpoint: link.connected for link in self._links}

    def receive(self) -> Iterator[Frame]:
        """Wait at most a tick, and give the frames that have come."""
        links = self._links
        if links is not self._watched or self._retired:
            self._watch(links)
        for link in links:
            if link.redial_at is not None and time.monotonic() >= link.redial_at:
                link.dial()
        if not self._polled:
            time.sleep(TICK_MS / 1000)
        ready = dict(zmq.zmq_poll(self._polled, TICK_MS))
        self.drained = True
        for link in links:
            if link.socket in ready or link.events in ready:  # a last frame is read before its link is dropped
                for count, parts in enumerate(_waiting(link.socket), 1):
                    self.drained &= count < _BURST
                    yield read_frame(parts, time.monotonic())
            if link.events in ready:
                link.follow_events()
                self.drained = False
        if self._hub and self._hub in ready:
            for count, (sender, *parts) in enumerate(_waiting(self._hub), 1):
                self.drained &= count < _BURST
                self._hub.send_multipart([sender, b"", b"OK"])
                yield read_frame(parts[1:] or parts, time.monotonic())

    def _watch(self, links: tuple[_Link, ...]) -> None:
        sockets = [socket for link in links for socket in (link.socket, link.events)] + [*filter(None, [self._hub])]
        self.bell.watch({socket.fileno() for socket in sockets})
        self._watched, self._polled = links, [(socket, _POLLIN) for socket in sockets]
        while self._retired and self._retired[0] not in links:
            self._retired.popleft().close()
