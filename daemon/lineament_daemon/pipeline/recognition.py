"""Keeps the models of a library file loaded and up to date, and searches frames for them."""

from __future__ import annotations

import secrets
import threading
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace

import numpy as np
import structlog

from lineament import Job, Library, Optics, SearchOptions, Station
from lineament.errors import LineamentError
from lineament.records import Result
from lineament_daemon.config.settings import Config
from lineament_daemon.core_adapter import AS_TAUGHT, Grey, OutdatedError, Tracker

log = structlog.get_logger()

_MAX_RETRIES = 3  # One frame is searched again at most this often while its models keep changing.


@dataclass(frozen=True)
class LibrarySnapshot:
    """The loaded models of a library at one moment. All cameras share it, and a change makes a new snapshot."""

    stations: Mapping[str | None, Station]  # Each camera has a station. The key None stands for all unlisted cameras.
    names: frozenset[str]
    # This asks for the unlisted cameras' station, and returns why it is not loaded yet.
    request_default_station: Callable[[], str]
    revision: str = field(default_factory=lambda: secrets.token_hex(8))

    @property
    def uses_colour(self) -> bool:
        """Return whether the models need frames to be decoded in colour."""
        return any(station.recogniser.uses_colour for station in self.stations.values())

    def missing_models(self, models: frozenset[str] | None) -> list[str]:
        """Return those of the given model names that are not in the library, sorted."""
        return sorted((models or frozenset()) - self.names)

    def station(self, camera: str) -> Station:
        """Return the camera's station. Raise LineamentError while the one for unlisted cameras is not loaded."""
        if station := self.stations.get(camera) or self.stations.get(None):
            return station
        raise LineamentError(self.request_default_station())

    def self_test(self) -> None:
        """Search and track a small synthetic square as a camera's frames are searched. Raise if that fails."""
        uncalibrated = replace(next(iter(self.stations.values())), optics=AS_TAUGHT, traits={})
        finder = CameraFinder("probe")
        snapshot = replace(self, stations={None: uncalibrated})
        for left in (24, 24, 27):  # The square appears, stays still, and then moves.
            image = np.full((96, 96), 200, np.uint8)
            image[24:64, left : left + 40] = 40
            finder.find(snapshot, image, SearchOptions(), Job(), None)


class CameraFinder:
    """Finds and tracks parts in the frames of one camera."""

    def __init__(self, camera: str) -> None:
        self._camera = camera
        self._tracker = Tracker()

    def find(
        self, snapshot: LibrarySnapshot, image: Grey, options: SearchOptions, job: Job, time_ns: int | None
    ) -> Result:
        """Search one frame with the snapshot's models. Selected models that the library lacks are left out."""
        if options.models and not options.models <= snapshot.names:
            # Removing one model must not stop the search for the others; `status` names it.
            present = options.models & snapshot.names
            if not present:
                raise LineamentError("none of this camera's models is in the library")
            options = replace(options, models=present)
        return snapshot.station(self._camera).find(image, options, job, self._tracker, time_ns)


class LiveLibrary:
    """Keeps the models of a library file loaded for the cameras of one configuration.

    While the file cannot be read, the models in memory stay in use. When every listed camera has its own optics, the
    models for unlisted cameras are loaded only once such a camera sends a frame.
    """

    def __init__(self, config: Config, earlier: LiveLibrary | None = None) -> None:
        self.path = config.library
        self.file: Library = (
            earlier.file if earlier and earlier.path == self.path else Library(self.path, processes=True)
        )
        self.fault: str | None = None
        self._config = config
        self._optics = config.optics()
        self._lock = threading.Lock()
        listed = {self._optics[name].key for name in config.cameras}
        self._wants_default = not listed or self._optics[None].key in listed
        self._default_fault: str | None = None
        self.snapshot = self._load_snapshot()
        # All stations have the same models, and so need the same kernels.
        station = next(iter(self.snapshot.stations.values()))
        orders_and_methods = {
            (each.job.order, each.search.method) for each in (config.defaults, *config.cameras.values())
        }
        for order, method in orders_and_methods:
            station.warm_up(Job(order=order), method)
        self.snapshot.self_test()
        self._prepare_stations()

    def search(self, find: Callable[[LibrarySnapshot], Result]) -> Result:
        """Call `find` with the current snapshot. If a model changes meanwhile, refresh and call it again."""
        for _ in range(_MAX_RETRIES):
            snapshot = self.snapshot
            try:
                return find(snapshot)
            except OutdatedError:
                self.refresh()
                if self.snapshot is snapshot:
                    raise
        return find(self.snapshot)

    def optics(self, camera: str) -> Optics:
        """Return the camera's optics, or the default optics if it is not listed."""
        return self._optics.get(camera, self._optics[None])

    def release_unused_models(self) -> None:
        """Drop the models that only an earlier configuration needed."""
        self.file.close(keep=self._optics.values())

    def refresh(self) -> None:
        """Load the changes to the library file. Meanwhile, searches continue with the previous snapshot."""
        with self._lock:
            try:
                snapshot = self._load_snapshot(self.snapshot)
                self.fault = None
            except Exception as error:  # No content of the file may stop the daemon.
                expected = isinstance(error, LineamentError | OSError)
                self.fault = f"{error if expected else repr(error)}; the models in memory are still used"
                if not expected:
                    log.exception("library failed to load")
                return
            if snapshot is not self.snapshot:
                self.snapshot = snapshot
                log.info("library changed", models=len(snapshot.names))
                self._prepare_stations()

    def _prepare_stations(self) -> None:
        """Prepare each station for its camera's job, so that the first frames need not wait for that."""
        for name, station in self.snapshot.stations.items():
            station.prepare(self._config.camera(name or "").job)

    def _load_snapshot(self, earlier: LibrarySnapshot | None = None) -> LibrarySnapshot:
        """Load a station for each camera, and return them as a snapshot. Return `earlier` if nothing has changed."""
        loaded = {optics: self.file.station(optics) for optics in {self._optics[name] for name in self._optics if name}}
        if self._wants_default and (default := self._optics[None]) not in loaded:
            try:
                loaded[default] = self.file.station(default)
            except LineamentError as error:  # An unlisted camera must not stop the listed ones.
                if not loaded:
                    raise
                self._default_fault = str(error)
        stations = {name: loaded[optics] for name, optics in self._optics.items() if optics in loaded}
        if earlier:
            before = {name: station.recogniser for name, station in earlier.stations.items()}
            if before == {name: station.recogniser for name, station in stations.items()}:
                return earlier
            if first := next((station for station in stations.values() if station.traits), None):
                first.warm_up()  # The first model with a tolerance or a pick point needs further kernels.
        names = frozenset.intersection(*(frozenset(station.recogniser.names) for station in loaded.values()))
        return LibrarySnapshot(stations, names, self._request_default_station)

    def _request_default_station(self) -> str:
        """Have the next refresh load the station for unlisted cameras, and return why it is not loaded yet."""
        self._wants_default = True
        return self._default_fault or "the models for cameras that the configuration does not list are being loaded"
