"""Receives frames from the cameras' sockets."""

from __future__ import annotations

import time
from collections import deque
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, suppress
from functools import partial

import structlog
import zmq

from lineament_daemon.config.settings import Config
from lineament_daemon.keys import ClientKeys
from lineament_daemon.transport.backlog import BacklogDetector
from lineament_daemon.transport.command_queue import CommandQueue
from lineament_daemon.transport.frames import Frame, read_frame
from lineament_daemon.transport.imagezmq_hub import ImagezmqHub
from lineament_daemon.transport.resolver import EndpointResolver
from lineament_daemon.transport.sockets import Context, Socket, connect, open_socket
from lineament_daemon.transport.wake_up import WakeUp

log = structlog.get_logger()

POLL_TIMEOUT_MS = 100  # One wait for frames lasts at most this long.
_STALL_S = 0.25  # The daemon was stalled if its sockets were not read for this long.
_RECONNECT_DELAY_S = 0.1  # A lost connection is made again after this pause.
_BACKLOG = 16  # ZeroMQ queues this many messages for each peer. The queues are read all the time.
_MAX_BURST = 64  # At most this many messages are read from one socket before the other sockets are served.
_MAX_PARTS = 8  # Further parts of a message are discarded.
_SUBSCRIBE_TO_ALL = b"\x01"

# Plain integers are faster than pyzmq's enums.
_NOBLOCK = int(zmq.NOBLOCK)
_POLLIN = int(zmq.POLLIN)
_EVENTS = int(zmq.EVENTS)


def _pending_messages(socket: Socket) -> Iterator[list[memoryview]]:
    """Yield the multipart messages that can be read without waiting, and without copying them."""
    for _ in range(_MAX_BURST):
        if not socket.get(_EVENTS) & _POLLIN:  # type: ignore[operator]
            return
        part = socket.recv(_NOBLOCK, copy=False)
        parts = [part.buffer]
        while part.more:
            part = socket.recv(copy=False)
            if len(parts) < _MAX_PARTS:
                parts.append(part.buffer)
        yield parts


class _Subscription:
    """The subscription to one frame publisher, with a monitor socket for its connection events."""

    def __init__(self, context: Context, endpoint: str, keys: ClientKeys | None, max_bytes: int) -> None:
        self.endpoint = endpoint
        self.keys = keys
        self.socket = open_socket(context, zmq.XSUB, max_bytes=max_bytes)  # Unlike a SUB, it can send commands.
        self.socket.rcvhwm = _BACKLOG
        self.socket.send(_SUBSCRIBE_TO_ALL)
        self.events: Socket = self.socket.get_monitor_socket(zmq.EVENT_DISCONNECTED | zmq.EVENT_HANDSHAKE_SUCCEEDED)
        self.connected = False
        self.resolver = EndpointResolver(endpoint)
        self.backlog = BacklogDetector()
        self._target: str | None = None  # ZeroMQ is connected or connecting to this numeric endpoint.
        self._reconnect_at = 0.0

    def connect(self) -> None:
        """Start connecting if that is due. The host name is looked up again for as long as there is no connection."""
        if self.connected:
            return
        self.resolver.refresh()
        resolved = self.resolver.resolved
        if resolved and resolved != self._target and time.monotonic() >= self._reconnect_at:
            self._disconnect()
            connect(self.socket, resolved, self.keys)
            self._target = resolved

    def _disconnect(self) -> None:
        if self._target:
            with suppress(zmq.ZMQError):  # ZeroMQ may have dropped the endpoint already.
                self.socket.disconnect(self._target)
        self._target = None

    def handle_events(self) -> None:
        """Read the connection events, and schedule a new connection if it was lost.

        ZeroMQ does not reconnect after an oversized message, so every lost connection is made again here.
        """
        for event, _ in _pending_messages(self.events):
            self.connected = bool(self._target) and event[:2].cast("H")[0] == zmq.EVENT_HANDSHAKE_SUCCEEDED
            if self.connected:
                log.info("frames connected", endpoint=self.endpoint)
            elif self._target:
                causes = "the sender stopped, has other keys, or sent more than limits.message_mb"
                log.warning("frames disconnected", endpoint=self.endpoint, hint=causes)
                self._disconnect()
                self._reconnect_at = time.monotonic() + _RECONNECT_DELAY_S

    def close(self) -> None:
        if not self.socket.closed:
            self.socket.disable_monitor()
        self.events.close(0)
        self.socket.close()


class FrameReceiver:
    """Receives frames from all publishers and from imagezmq senders. Only one thread at a time may receive."""

    def __init__(self, context: Context, config: Config) -> None:
        self._context = context
        self._max_bytes = config.limits.message_mb << 20
        self._subscriptions: tuple[_Subscription, ...] = ()
        self._retired: deque[_Subscription] = deque()  # Only the receiving thread may close these.
        self._imagezmq: ImagezmqHub | None = None
        # The wake-up and the poll are set up for these subscriptions.
        self._watched: tuple[_Subscription, ...] | None = None
        self._polled: list[tuple[Socket | int, int]] = []
        self._commands = CommandQueue()
        self._imagezmq_backlog = BacklogDetector()
        self._last_read: float | None = None
        self.wake_up = WakeUp()
        self.drained = True  # When this is false, messages may be left that would wake no thread.
        if config.frames.imagezmq:
            self._imagezmq = ImagezmqHub(context, config.frames.imagezmq, self._max_bytes, _BACKLOG)

    def subscribe(self, endpoints: tuple[str, ...], keys: Mapping[str, ClientKeys]) -> None:
        """Receive from exactly these publishers. Those that stay lose no frame, and a failure changes nothing."""
        known = {(subscription.endpoint, subscription.keys): subscription for subscription in self._subscriptions}
        subscriptions = []
        with ExitStack() as undo:
            for endpoint in dict.fromkeys(endpoints):
                subscription = known.pop((endpoint, keys.get(endpoint)), None)
                if subscription is None:
                    subscription = _Subscription(self._context, endpoint, keys.get(endpoint), self._max_bytes)
                    undo.callback(subscription.close)
                    subscription.connect()
                subscriptions.append(subscription)
            undo.pop_all()
        self._subscriptions = tuple(subscriptions)
        self._retired.extend(known.values())

    def connections(self) -> dict[str, bool]:
        """Return whether each publisher's endpoint is connected."""
        return {subscription.endpoint: subscription.connected for subscription in self._subscriptions}

    def problems(self) -> list[str]:
        """Return a description of each host name that keeps a publisher from being connected."""
        return list(filter(None, (each.resolver.problem for each in self._subscriptions if not each.connected)))

    def receive(self) -> Iterator[tuple[Frame, bool]]:
        """Wait at most POLL_TIMEOUT_MS, and yield each new frame and whether a stall may have delayed it."""
        self._check_for_stall()
        subscriptions = self._subscriptions
        if subscriptions is not self._watched or self._retired:
            self._watch(subscriptions)
        for subscription in subscriptions:
            subscription.connect()
        ready: dict[Socket | int, int] = dict(zmq.zmq_poll(self._polled, POLL_TIMEOUT_MS))
        self._check_for_stall()
        self.drained = True
        if sent := self._commands.fileno() in ready:
            self._send_commands(subscriptions)
        for subscription in subscriptions:
            # A last frame is read before its connection is dropped. Sending may hide that a frame has arrived.
            if subscription.socket in ready or subscription.events in ready or sent:
                for count, parts in enumerate(_pending_messages(subscription.socket), 1):
                    self.drained &= count < _MAX_BURST
                    yield self._read(parts, subscription.backlog, subscription.endpoint)
            if subscription.events in ready:
                subscription.handle_events()
                self.drained = False
        if hub := self._imagezmq:
            for _ in _pending_messages(hub.events):
                hub.add_connection()
                self.drained = False
            hub.reply_to_silent_senders()
            for count, (sender, *parts) in enumerate(_pending_messages(hub.socket), 1):
                self.drained &= count < _MAX_BURST
                hub.acknowledge(bytes(sender))
                yield self._read(parts[1:] or parts, self._imagezmq_backlog)

    def _send_commands(self, subscriptions: tuple[_Subscription, ...]) -> None:
        """Send the queued commands. ZeroMQ drops those for a publisher that is not connected."""
        for endpoint, command in self._commands.take_all():
            for subscription in subscriptions:
                if subscription.endpoint == endpoint:
                    subscription.socket.send(command)

    def _read(self, parts: list[memoryview], backlog: BacklogDetector, endpoint: str = "") -> tuple[Frame, bool]:
        """Return a message as a frame, and whether it may belong to its socket's backlog."""
        now = self._check_for_stall()
        frame = read_frame(parts, now)
        if frame.heartbeat is None:
            return frame, backlog.record_arrival(now)
        frame.heartbeat.reply = partial(self._commands.put, endpoint)
        return frame, False

    def _check_for_stall(self) -> float:
        """Tell the backlog detectors if the last call is too long ago, and return the monotonic time."""
        now = time.monotonic()
        if self._last_read is not None and (pause_s := now - self._last_read) > _STALL_S:
            for backlog in (self._imagezmq_backlog, *(subscription.backlog for subscription in self._subscriptions)):
                backlog.record_stall(now, pause_s)
        self._last_read = now
        return now

    def _watch(self, subscriptions: tuple[_Subscription, ...]) -> None:
        """Set up the poll and the wake-up for these subscriptions, and close the retired ones."""
        sockets = [socket for subscription in subscriptions for socket in (subscription.socket, subscription.events)]
        if self._imagezmq:
            sockets += [self._imagezmq.socket, self._imagezmq.events]
        self.wake_up.watch({self._commands.fileno(), *(socket.fileno() for socket in sockets)})
        self._watched = subscriptions
        self._polled = [(self._commands.fileno(), _POLLIN), *((socket, _POLLIN) for socket in sockets)]
        while self._retired and self._retired[0] not in subscriptions:
            self._retired.popleft().close()
