"""The constants that the daemon and its clients share. docs/protocol.md describes the protocol in full."""

from typing import Any, Literal, TypeAlias

Map: TypeAlias = dict[str, Any]  # A message is a map with string keys, as msgpack carries it.
TriggerMode = Literal["software", "hardware"]  # A camera exposes a frame on a command, or on a pulse at its input.

VERSION = 1  # This changes when a key is removed or changes its meaning.

# These are the default endpoints.
FRAMES_ENDPOINT = "tcp://127.0.0.1:5555"
RESULTS_ENDPOINT = "tcp://127.0.0.1:5556"
CONTROL_ENDPOINT = "tcp://127.0.0.1:5557"

RESULT_PREFIX = b"result/"
HEARTBEAT_TOPIC = b"heartbeat/"
HEARTBEAT_S = 1.0  # The daemon, and a camera that takes commands, publish a heartbeat this often.
MAX_UNREAD_RESULTS = 1000  # The daemon queues this many messages for a subscriber, which misses further ones.
RESULT_BUFFER_BYTES = 16384  # The kernel's socket buffers are this small, or they would hold thousands more.

TRIGGER_TIMEOUT_MS = 1000.0  # A trigger waits this long unless its request says otherwise.
MAX_TRIGGER_TIMEOUT_MS = 600_000  # No trigger may wait longer.
MAX_CAMERA_NAME_BYTES = 255  # The limit applies to the name in UTF-8.


def result_topic(camera: str | None) -> bytes:
    """Return the topic of a camera's results. The closing slash keeps a subscriber to cam1 from getting cam10."""
    return b"%b%b/" % (RESULT_PREFIX, (camera or "").encode())


def is_camera_name(name: str) -> bool:
    """Return whether the name is printable, not empty and not too long."""
    return name.isprintable() and 0 < len(name.encode()) <= MAX_CAMERA_NAME_BYTES
