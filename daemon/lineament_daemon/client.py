"""Talks to a running daemon from Python. It imports neither NumPy, OpenCV nor Numba.

for report in subscribe(camera="left"):
    for part in report.detections:
        print(part.model, part.x, part.y, part.angle)
"""

from __future__ import annotations

import secrets
import time
import weakref
from collections.abc import Collection, Iterator, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any, Self

import msgpack
import zmq

from lineament.errors import LineamentError
from lineament_daemon import protocol
from lineament_daemon.protocol import Map
from lineament_daemon.reports import Report, TakenPart
from lineament_daemon.transport.sockets import Context, Socket, bind, connect, open_socket

if TYPE_CHECKING:
    from numpy.typing import NDArray

    from lineament_daemon.keys import ClientKeys

__all__ = [
    "Camera",
    "NoAnswer",
    "Report",
    "Subscription",
    "TakenPart",
    "request",
    "subscribe",
    "switch_recipe",
    "take",
    "trigger",
]

_REPLY_MARGIN_S = 1.0  # A trigger waits this much longer than its timeout, so that the daemon can report the cause.
_LINGER_MS = 500  # A closing camera tries this long to deliver the frames that it has sent.
_RESULT_BACKLOG = 16  # A subscription queues only this many results, because the daemon queues the rest.
# An array's encoding follows from its dtype and the shape of one pixel.
_ENCODINGS = {("uint8", ()): "mono8", ("uint16", ()): "mono16", ("uint8", (3,)): "bgr8", ("uint8", (4,)): "bgra8"}


class NoAnswer(LineamentError, TimeoutError):
    """The daemon did not answer in time, or had no frame for a trigger."""


class _Connection:
    """A context manager that closes its socket on exit."""

    _socket: Socket

    def close(self) -> None:
        self._socket.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *failure: object) -> None:
        self.close()


class Subscription(_Connection):
    """Receives results in the order in which they were published. It continues after a restart of the daemon."""

    def __init__(self, endpoint: str, camera: str | None, timeout_s: float | None, keys: ClientKeys | None) -> None:
        self._endpoint = endpoint
        self._camera = camera
        self._timeout_s = timeout_s
        self._socket = open_socket(zmq.Context.instance(), zmq.SUB)
        self._socket.rcvhwm = _RESULT_BACKLOG
        self._socket.rcvbuf = protocol.RESULT_BUFFER_BYTES
        self._socket.subscribe(protocol.RESULT_PREFIX if camera is None else protocol.result_topic(camera))
        connect(self._socket, endpoint, keys)

    def poll(self, wait_s: float | None) -> Map | None:
        """Return the next result as a plain map, or None if none comes in `wait_s`. None waits without a limit."""
        deadline = time.monotonic() + (wait_s or 0)
        while self._socket.poll(None if wait_s is None else max(round(1000 * (deadline - time.monotonic())), 0)):
            message: Map = msgpack.unpackb(self._socket.recv_multipart()[-1])
            if self._camera in (None, message["camera"]):  # The topic of "a" is also a prefix of the topic of "a/b".
                return message
        return None

    def receive_map(self) -> Map:
        """Return the next result as a plain map. Raise NoAnswer after the subscription's timeout."""
        message = self.poll(self._timeout_s)
        if message is None:
            raise NoAnswer(f"no result came from {self._endpoint} in {self._timeout_s:g} s")
        return message

    def receive(self) -> Report:
        """Return the next result as a typed record. Raise NoAnswer after the subscription's timeout."""
        return Report.from_map(self.receive_map())

    def __iter__(self) -> Iterator[Report]:
        while True:
            yield self.receive()


def subscribe(
    endpoint: str = protocol.RESULTS_ENDPOINT,
    *,
    camera: str | None = None,
    timeout_s: float | None = None,
    keys: ClientKeys | None = None,
) -> Subscription:
    """Subscribe to the results of one camera, or of all cameras."""
    return Subscription(endpoint, camera, timeout_s, keys)


def request(
    op: str,
    endpoint: str = protocol.CONTROL_ENDPOINT,
    *,
    timeout_s: float = 5.0,
    keys: ClientKeys | None = None,
    **fields: Any,
) -> Map:
    """Send one control request and return the reply. A refusal raises LineamentError with the daemon's reason."""
    # Each request has its own socket, so that a late reply is never taken for the next request's.
    with open_socket(zmq.Context.instance(), zmq.REQ) as socket:
        connect(socket, endpoint, keys)
        socket.send(msgpack.packb({"op": op, **fields}))
        if not socket.poll(round(1000 * timeout_s)):
            raise NoAnswer(f"no daemon answered at {endpoint} in {timeout_s:g} s")
        reply: Map = msgpack.unpackb(socket.recv())
    if not reply["ok"]:
        raise (NoAnswer if reply.get("timed_out") else LineamentError)(reply["error"])
    return reply


def trigger(
    camera: str | None = None,
    endpoint: str = protocol.CONTROL_ENDPOINT,
    *,
    timeout_s: float = protocol.TRIGGER_TIMEOUT_MS / 1000,
    serial: str | int | None = None,
    keys: ClientKeys | None = None,
) -> Report:
    """Return the result of a frame that is exposed after this call. `camera` is optional if there is only one.

    `serial` identifies the product in the history.
    """
    fields: Map = {"camera": camera, "timeout_ms": 1000 * timeout_s, "serial": serial}
    reply = request("trigger", endpoint, timeout_s=timeout_s + _REPLY_MARGIN_S, keys=keys, **fields)
    return Report.from_map(reply["result"])


def switch_recipe(
    recipe: str | int,
    camera: str | None = None,
    endpoint: str = protocol.CONTROL_ENDPOINT,
    *,
    keys: ClientKeys | None = None,
) -> str | None:
    """Switch a camera to the recipe with this name or number, or with 0 to none. Return the active recipe's name."""
    choice: Map = {"name" if isinstance(recipe, str) else "number": recipe}
    name: str | None = request("recipe", endpoint, keys=keys, camera=camera, **choice)["name"]
    return name


def take(
    camera: str | None = None,
    endpoint: str = protocol.CONTROL_ENDPOINT,
    *,
    robot: str | None = None,
    models: Collection[str] | None = None,
    timeout_s: float = 1.0,
    keys: ClientKeys | None = None,
) -> TakenPart | None:
    """Return a part that nobody has got before, or None if none waits. A request whose reply is lost is repeated."""
    fields: Map = {"id": secrets.token_hex(8), "camera": camera, "robot": robot, "models": models and list(models)}
    ask = partial(request, "take", endpoint, timeout_s=timeout_s, keys=keys, **fields)
    try:
        part = ask()["part"]
    except NoAnswer:
        part = ask()["part"]
    return TakenPart.from_map(part) if part else None


def _close_socket_and_context(socket: Socket, context: Context) -> None:
    socket.close()
    context.term()


class Camera(_Connection):
    """Publishes frames to a daemon, without waiting for their results.

    When `backlog` frames are still unsent, further frames are lost. A `backlog` of 0 means no limit.
    """

    def __init__(self, name: str, endpoint: str = protocol.FRAMES_ENDPOINT, *, backlog: int = 16) -> None:
        self.name = name
        self.seq = 0
        self._endpoint = endpoint
        self._has_subscriber = False
        self._context = zmq.Context()  # Only terminating its own context waits until the endpoint is free.
        self._socket = open_socket(self._context, zmq.XPUB)
        # If the garbage collector took both at once, the context would wait for its socket for ever.
        self._finalizer = weakref.finalize(self, _close_socket_and_context, self._socket, self._context)
        self._socket.sndhwm = backlog
        self._socket.linger = _LINGER_MS
        try:
            bind(self._socket, endpoint)
        except LineamentError:
            self.close()
            raise

    def close(self) -> None:
        self._finalizer()

    @property
    def has_subscriber(self) -> bool:
        """Return whether any subscriber is connected."""
        self._read_subscriptions()
        return self._has_subscriber

    def wait_for_daemon(self, timeout_s: float = 10.0) -> None:
        """Wait until a daemon has subscribed, or raise NoAnswer. Frames that are sent before that are lost."""
        deadline = time.monotonic() + timeout_s
        while not self.has_subscriber:
            if not self._socket.poll(max(round(1000 * (deadline - time.monotonic())), 0)):
                raise NoAnswer(f"no daemon subscribed to {self._endpoint} in {timeout_s:g} s")

    def publish_frame(
        self,
        image: NDArray[Any] | bytes | bytearray | memoryview,
        *,
        encoding: str | None = None,
        time_ns: int | None = None,
        encoder: int | None = None,
        bit_depth: int | None = None,
        timeout_s: float | None = None,
    ) -> int:
        """Send an array (grey or BGR, unless `encoding` says otherwise) or the bytes of a JPEG or PNG.

        `time_ns` is when the exposure began, `encoder` is the belt's count at that time, and `bit_depth` is how many
        bits of 16-bit samples the sensor uses. With `timeout_s`, wait that long for a daemon to listen, and raise
        NoAnswer if none does. Returns the frame's `seq`.
        """
        if timeout_s is not None:
            self.wait_for_daemon(timeout_s)
        header: Map = {"seq": self.seq + 1, "time_ns": None if time_ns is None else int(time_ns)}
        if encoder is not None:
            header["encoder"] = int(encoder)
        if bit_depth is not None:
            header["bit_depth"] = int(bit_depth)
        if isinstance(image, bytes | bytearray | memoryview):
            image = bytes(image)
            header["encoding"] = encoding or ("png" if image.startswith(b"\x89PNG") else "jpeg")
        else:
            encoding = encoding or _ENCODINGS.get((image.dtype.name, image.shape[2:]))
            if encoding is None or image.ndim < 2:
                raise LineamentError(f"a {image.dtype} array of shape {image.shape} is not a grey or BGR picture")
            header |= {"encoding": encoding, "height": image.shape[0], "width": image.shape[1]}
            if image.dtype.str.startswith(">"):
                header["is_bigendian"] = True
            image = image.tobytes()  # This copies the pixels, so that the caller may reuse its buffer at once.
        self.publish_parts([self.name.encode(), msgpack.packb(header), image])
        self.seq += 1
        return self.seq

    def publish_parts(self, parts: Sequence[bytes | memoryview]) -> None:
        """Send a multipart message unchanged, such as a recorded one."""
        self._read_subscriptions()
        self._socket.send_multipart(parts, copy=False)

    def _read_subscriptions(self) -> None:
        """Read the pending XPUB messages. One that starts with 1 subscribes, and one with 0 unsubscribes."""
        while self._socket.poll(0):
            self._has_subscriber = self._socket.recv().startswith(b"\x01")
