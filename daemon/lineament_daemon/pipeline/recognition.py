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

_MAX_RETRIES = 3  # of one frame, while its models keep changing


@dataclass(frozen=True)
class LibrarySnapshot:
    """A library as it stood at one moment. All cameras share it, and a change makes a new one."""

    stations: Mapping[str | None, Station]  # by camera; None stands for those that the configuration does not list
    names: frozenset[str]
    call_for_default: Callable[[], str]  # has that one loaded, and says why it is not yet
    revision: str = field(default_factory=lambda: secrets.token_hex(8))

    def lacks(self, models: frozenset[str] | None) -> list[str]:
        return sorted((models or frozenset()) - self.names)

    def station(self, camera: str) -> Station:
        if station := self.stations.get(camera) or self.stations.get(None):
            return station
        raise LineamentError(self.call_for_default())

    def probe(self) -> None:
        """Search a small moving square the way that a camera's frames are searched; raises if that is broken."""
        any_size = replace(next(iter(self.stations.values())), optics=AS_TAUGHT, traits={})
        finder, catalogue = Finder("probe"), replace(self, stations={None: any_size})
        for left in (24, 24, 27):
            image = np.full((96, 96), 200, np.uint8)
            image[24:64, left : left + 40] = 40
            finder.find(catalogue, image, SearchOptions(), Job(), None)


class Finder:
    """Finds parts in the frames of one camera."""

    def __init__(self, camera: str) -> None:
        self._camera, self._tracker = camera, Tracker()

    def find(
        self, catalogue: LibrarySnapshot, image: Grey, options: SearchOptions, job: Job, time_ns: int | None
    ) -> Result:
        if options.models and not options.models <= catalogue.names:
            # Removing one model must not stop the search for the others; `status` names it.
            present = options.models & catalogue.names
            if not present:
                raise LineamentError("none of this camera's models is in the library")
            options = replace(options, models=present)
        return catalogue.station(self._camera).find(image, options, job, self._tracker, time_ns)


class LiveLibrary:
    """Follows a library file for the cameras of one configuration. While it cannot be read, the models in memory stay.

    When every listed camera has optics of its own, models for other cameras are loaded only once such a camera sends.
    """

    def __init__(self, config: Config, earlier: LiveLibrary | None = None) -> None:
        self.path = config.library
        self.file: Library = (
            earlier.file if earlier and earlier.path == self.path else Library(self.path, processes=True)
        )
        self.fault: str | None = None
        self._config, self._optics = config, config.optics()
        self._lock = threading.Lock()
        listed = {self._optics[name].key for name in config.cameras}
        self._wants_default = not listed or self._optics[None].key in listed
        self._default_fault: str | None = None
        self.catalogue = self._catalogue()
        station = next(iter(self.catalogue.stations.values()))  # all have the same models, and need the same kernels
        needs = {(each.job.order, each.search.method) for each in (config.defaults, *config.cameras.values())}
        for order, method in needs:
            station.warm_up(Job(order=order), method)
        self.catalogue.probe()
        self._prepare()

    def search(self, find: Callable[[LibrarySnapshot], Result]) -> Result:
        """A frame that meets a model which has just been replaced or removed is searched again, with the change."""
        for _ in range(_MAX_RETRIES):
            catalogue = self.catalogue
            try:
                return find(catalogue)
            except OutdatedError:
                self.refresh()
                if self.catalogue is catalogue:
                    raise
        return find(self.catalogue)

    def optics(self, camera: str) -> Optics:
        return self._optics.get(camera, self._optics[None])

    def free_others(self) -> None:
        """Drop the models that only an earlier configuration needed."""
        self.file.close(keep=self._optics.values())

    def refresh(self) -> None:
        """Take in what has changed. Searches go on meanwhile, with the earlier catalogue."""
        with self._lock:
            try:
                catalogue, self.fault = self._catalogue(self.catalogue), None
            except Exception as error:  # whatever is in the file, the station goes on
                foreseen = isinstance(error, LineamentError | OSError)
                self.fault = f"{error if foreseen else repr(error)}; the models in memory are still used"
                if not foreseen:
                    log.exception("library failed to load")
                return
            if catalogue is not self.catalogue:
                self.catalogue = catalogue
                log.info("library changed", models=len(catalogue.names))
                self._prepare()

    def _prepare(self) -> None:
        for name, station in self.catalogue.stations.items():
            station.prepare(self._config.camera(name or "").job)

    def _catalogue(self, earlier: LibrarySnapshot | None = None) -> LibrarySnapshot:
        loaded = {optics: self.file.station(optics) for optics in {self._optics[name] for name in self._optics if name}}
        if self._wants_default and (default := self._optics[None]) not in loaded:
            try:
                loaded[default] = self.file.station(default)
            except LineamentError as error:  # a stray camera must not hold up the listed ones
                if not loaded:
                    raise
                self._default_fault = str(error)
        stations = {name: loaded[optics] for name, optics in self._optics.items() if optics in loaded}
        if earlier:
            before = {name: station.recogniser for name, station in earlier.stations.items()}
            if before == {name: station.recogniser for name, station in stations.items()}:
                return earlier
            if first := next((station for station in stations.values() if station.traits), None):
                first.warm_up()  # the first model with a tolerance or pick point brings new kernels
        names = frozenset.intersection(*(frozenset(station.recogniser.names) for station in loaded.values()))
        return LibrarySnapshot(stations, names, self._call_for_default)

    def _call_for_default(self) -> str:
        self._wants_default = True
        return self._default_fault or "the models for cameras that the configuration does not list are being loaded"
