"""The program of a worker process. It is given the daemon's release, and descriptors of a socket and shared memory."""

from __future__ import annotations

import gc
import os
import select
import sys
import threading
from contextlib import suppress
from dataclasses import dataclass, field
from importlib.metadata import version

from lineament import EmptyScene, Job, Library, SearchOptions, Station
from lineament_daemon import allocator
from lineament_daemon.core_adapter import Tracker, use_one_core
from lineament_daemon.workers.messages import Channel, LoadRequest, SearchReply, SearchRequest


@dataclass(slots=True)
class CameraContext:
    """What a worker keeps of a camera from frame to frame."""

    options: SearchOptions = field(default_factory=SearchOptions)
    job: Job = field(default_factory=Job)
    empty_scene: EmptyScene | None = None
    tracks: bytes | None = None  # The daemon sets this when another process has searched the camera's last frame.
    tracker: Tracker = field(default_factory=Tracker)


class Worker:
    """Answers the daemon's requests, one at a time."""

    def __init__(self, channel: Channel) -> None:
        self._channel = channel
        self._library: Library | None = None
        self._stations: dict[str | None, Station] = {}
        self._cameras: dict[str, CameraContext] = {}

    def serve(self) -> None:
        while True:
            request = self._channel.receive()
            reply: SearchReply | str | None
            try:
                reply = self._load(request) if isinstance(request, LoadRequest) else self._search(request)
            except Exception as error:  # The daemon then searches by itself, and reports any error that it meets.
                reply = repr(error) if isinstance(request, LoadRequest) else None
            self._channel.send(reply)

    def _load(self, request: LoadRequest) -> str | None:
        """Load and prepare the models. Return why they are not the daemon's, or None if they are."""
        if self._library is None or self._library.path != request.library:
            self._library = Library(request.library, missing_ok=True, skip_unusable=True)
        self._stations.clear()
        self._library.close(keep=request.optics.values())
        loaded = {optics: self._library.station(optics) for optics in set(request.optics.values())}
        unusable = frozenset(name for station in loaded.values() for name in station.unusable)
        if (self._library.stamp(), unusable) != (request.stamp, request.unusable):
            return "the library's file has changed since the daemon read it"
        self._stations = {camera: loaded[optics] for camera, optics in request.optics.items()}
        for method in request.methods:
            next(iter(loaded.values())).warm_up(request.job, method)
        for station in loaded.values():
            station.prepare(request.job)
        if not gc.get_freeze_count():
            gc.freeze()  # A full collection would otherwise traverse all of Numba's objects during a search.
        allocator.release_free_memory()
        allocator.keep_freed_memory()
        return None

    def _search(self, request: SearchRequest) -> SearchReply:
        if request.forget_cameras:
            self._cameras.clear()
        if (camera := self._cameras.get(request.camera)) is None:
            camera = self._cameras[request.camera] = CameraContext()
        for name, value in request.changes.items():
            setattr(camera, name, value)
        if camera.tracks:
            camera.tracker, camera.tracks = Tracker(camera.tracks), None
        use_one_core(request.one_core)
        image = self._channel.picture(request.shape)
        station = self._stations.get(request.camera) or self._stations[None]
        result = station.find(image, camera.options, camera.job, camera.tracker, request.time_ns, camera.empty_scene)
        return SearchReply(result, camera.tracker.assigner.to_bytes())


def _exit_with_daemon(socket_descriptor: int) -> None:
    """End this process as soon as the daemon closes its socket or dies, even in the middle of a long load."""
    hang_up = select.poll()
    hang_up.register(socket_descriptor, select.POLLRDHUP)
    hang_up.poll()
    os._exit(0)


def main() -> None:
    if sys.argv[1] != version("lineament"):  # Another release could misread the daemon's records.
        sys.exit("lineament: the installed release has changed, so restart the daemon")
    socket_descriptor, memory_descriptor = map(int, sys.argv[2:])
    allocator.use_single_arena()
    threading.Thread(target=_exit_with_daemon, args=[socket_descriptor], daemon=True).start()
    with suppress(EOFError, OSError):  # The daemon has ended.
        Worker(Channel(socket_descriptor, memory_descriptor)).serve()


if __name__ == "__main__":
    main()
