"""What the daemon and a worker process send to each other, and the channel that carries it."""

from __future__ import annotations

import math
import mmap
import os
import pickle
from collections.abc import Mapping
from dataclasses import dataclass
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from lineament import Job, Optics
from lineament.records import Method, Result
from lineament_daemon.core_adapter import Grey


@dataclass(frozen=True, eq=False)
class LoadRequest:
    """Asks a worker to load exactly the models that the daemon has. The reply is None, or the reason why it has not."""

    revision: str  # This identifies the daemon's snapshot of the library.
    library: Path
    stamp: int  # The file had this stamp when the daemon loaded it.
    optics: Mapping[str | None, Optics]  # The key None stands for all unlisted cameras.
    unusable: frozenset[str]  # The daemon has left out the models with these names.
    job: Job  # Each station is prepared for this job, and for these methods.
    methods: frozenset[Method]


class SearchRequest(NamedTuple):
    """Asks a worker to search the picture in the shared memory. The reply is a SearchReply, or None if that fails."""

    camera: str
    shape: tuple[int, ...]
    time_ns: int | None
    one_core: bool  # The other cores are busy with other frames.
    changes: dict[str, Any]  # These values of `CameraContext` differ from those that the worker has for this camera.
    forget_cameras: bool  # The worker first drops what it has for every camera.


class SearchReply(NamedTuple):
    result: Result
    tracks: bytes  # With this state, any process can continue the camera's track ids.


class Channel:
    """One end of a socket for messages, and of the shared memory for one picture. It owns both descriptors."""

    def __init__(self, socket_descriptor: int, memory_descriptor: int) -> None:
        self._connection = Connection(socket_descriptor)
        self._memory_descriptor = memory_descriptor
        self._memory = np.empty(0, np.uint8)

    def send(self, message: object) -> None:
        self._connection.send_bytes(pickle.dumps(message, pickle.HIGHEST_PROTOCOL))

    def receive(self) -> Any:
        """Wait for the next message. Raise EOFError or OSError if the other process has ended."""
        return pickle.loads(self._connection.recv_bytes())

    def picture(self, shape: tuple[int, ...]) -> Grey:
        """Return the shared memory as a picture of this shape. The memory grows if it is too small."""
        if (size := math.prod(shape)) > len(self._memory):
            os.posix_fallocate(self._memory_descriptor, 0, size)
            self._memory = np.frombuffer(mmap.mmap(self._memory_descriptor, size), np.uint8)
        return self._memory[:size].reshape(shape)

    def close(self) -> None:
        self._connection.close()
        os.close(self._memory_descriptor)
