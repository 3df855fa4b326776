"""Keeps the models of a library file loaded and up to date, and searches frames for them."""

from __future__ import annotations

import secrets
import threading
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace

import numpy as np
import structlog

from lineament import Job, Lesson, Library, Optics, SearchOptions, Station
from lineament.errors import LineamentError
from lineament.records import Method, Result
from lineament_daemon.config.recipes import RecipeConfig
from lineament_daemon.config.settings import CameraConfig, Config
from lineament_daemon.core_adapter import AS_TAUGHT, FORMER_NAME, Grey, OutdatedError, Tracker
from lineament_daemon.pipeline.recipes import EMPTY_BOOK, Recipe, RecipeBook
from lineament_daemon.pipeline.selection import SearchSetup
from lineament_daemon.workers.messages import LoadRequest
from lineament_daemon.workers.pool import WorkerProcess

log = structlog.get_logger()

_MAX_RETRIES = 3  # One frame is searched again at most this often while its models keep changing.
MAX_NAMED_MODELS = 5  # The problems name at most this many missing or unusable models.


@dataclass(frozen=True)
class LibrarySnapshot:
    """The loaded models of a library at one moment. All cameras share it, and a change makes a new snapshot."""

    stations: Mapping[str | None, Station]  # Each camera has a station. The key None stands for all unlisted cameras.
    names: frozenset[str]  # These include the models that a station cannot use.
    stamp: int  # The library's file had this stamp when the models were loaded.
    # This asks for the unlisted cameras' station, and returns why it is not loaded yet.
    request_default_station: Callable[[], str]
    revision: str = field(default_factory=lambda: secrets.token_hex(8))

    @property
    def uses_colour(self) -> bool:
        """Return whether the models need frames to be decoded in colour."""
        return any(station.recogniser.uses_colour for station in self.stations.values())

    @property
    def unusable(self) -> list[str]:
        """The cause for each model that some station leaves out."""
        return list(dict.fromkeys(cause for station in self.stations.values() for cause in station.unusable.values()))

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
            finder.find(snapshot, image, SearchSetup(), None)


class CameraFinder:
    """Finds and tracks parts in the frames of one camera."""

    def __init__(self, camera: str) -> None:
        self._camera = camera
        self._tracker: Tracker | bytes = Tracker()  # After a worker process has searched, only its tracks are here.

    def find(
        self,
        snapshot: LibrarySnapshot,
        image: Grey,
        setup: SearchSetup,
        time_ns: int | None,
        worker: WorkerProcess | None = None,
    ) -> Result:
        """Search one frame with the snapshot's models, in the worker process if one is given and does not fail."""
        if setup.recipe.fault:
            raise LineamentError(setup.recipe.fault)
        station = snapshot.station(self._camera)
        options = with_available_models(setup.options, station)
        if setup.job.conveyor:  # A conveyor that cannot be followed must fail the frame, and not only the queue.
            station.field_of_view((image.shape[1], image.shape[0]), options.region, setup.job)
        if worker:
            tracks = self._tracker if isinstance(self._tracker, bytes) else self._tracker.assigner.to_bytes()
            context = {"options": options, "job": setup.job, "empty_scene": setup.empty_scene, "tracks": tracks}
            if reply := worker.search(self._camera, image, time_ns, context):
                self._tracker = reply.tracks
                return reply.result
        if isinstance(self._tracker, bytes):
            self._tracker = Tracker(self._tracker)
        return station.find(image, options, setup.job, self._tracker, time_ns, setup.empty_scene)


def with_available_models(options: SearchOptions, station: Station) -> SearchOptions:
    """Return the options without the selected models that the station lacks. Raise an error if no model is left.

    Losing one model must not stop the search for the others. The daemon's status names it.
    """
    available = station.recogniser.numbers.keys()
    if not available and station.unusable:
        raise LineamentError(next(iter(station.unusable.values())))
    if not options.models or options.models <= available:
        return options
    if not (present := frozenset(available & options.models)):
        causes = (station.unusable[name] for name in sorted(options.models) if name in station.unusable)
        raise LineamentError(next(causes, "none of this camera's models is in the library"))
    return replace(options, models=present)


class LiveLibrary:
    """Keeps the models of a library file loaded for the cameras of one configuration.

    While the file cannot be read, the models in memory stay in use. When every listed camera has its own optics, the
    models for unlisted cameras are loaded only once such a camera sends a frame.
    """

    def __init__(self, config: Config, earlier: LiveLibrary | None = None) -> None:
        self.path = config.library
        if earlier and earlier.path == self.path:
            self.file: Library = earlier.file
        else:
            # A reload needs the file to exist, so that a mistyped path does not empty a running station.
            self.file = Library(self.path, missing_ok=earlier is None, skip_unusable=True, processes=True)
        self.fault: str | None = None
        self._config = config
        self._optics = config.optics()
        self._lock = threading.Lock()
        listed = {self._optics[name].key for name in config.cameras}
        self._wants_default = not listed or self._optics[None].key in listed
        self.snapshot = self._load_snapshot()
        self.recipes = RecipeBook.load(self.file, config.recipes, EMPTY_BOOK)
        self._warm: set[tuple[bool, Method]] = set()
        self._named_models = config.named_models()
        self._prepare()
        self.snapshot.self_test()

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

    def check(self, lesson: Lesson) -> None:
        """Refuse a lesson whose model one of the loaded stations could not use."""
        cameras = {station.optics: camera for camera, station in self.snapshot.stations.items()}
        for optics, camera in cameras.items():
            try:
                lesson.check(optics)
            except LineamentError as error:
                if camera is None or len(cameras) == 1:
                    raise
                raise LineamentError(f"{error}, as the camera {camera} would see it") from error

    def check_recipe(self, recipe: Recipe, camera: str) -> None:
        """Refuse a recipe that a camera cannot use, and otherwise prepare it for that camera's frames."""
        if recipe.fault:
            raise LineamentError(recipe.fault)
        options, job = recipe.applied_to(self._config.camera(camera))
        stations = self.snapshot.stations
        station = stations.get(camera) or stations.get(None) or self.file.station(self.optics(camera))
        if recipe.name and (missing := self.snapshot.missing_models(options.models)):
            raise LineamentError(f"the recipe {recipe.name!r} names {missing[0]!r}, which the library lacks")
        if recipe.name:
            station.check(job, recipe.load_empty_scene())

    def release_unused_models(self) -> None:
        """Drop the models that only an earlier configuration needed."""
        self.file.close(keep=self._optics.values())

    def refresh(self) -> None:
        """Load the changes to the library file. Meanwhile, searches continue with the previous snapshot."""
        with self._lock:
            try:
                snapshot = self._load_snapshot(self.snapshot)
                recipes = RecipeBook.load(self.file, self._config.recipes, self.recipes)
                self.fault = None
            except Exception as error:  # No content of the file may stop the daemon.
                expected = isinstance(error, LineamentError | OSError)
                self.fault = f"{error if expected else repr(error)}; the models in memory are still used"
                if not expected:
                    log.exception("library failed to load")
                return
            if snapshot is not self.snapshot:
                log.info("library changed", models=len(snapshot.names))
            if snapshot is not self.snapshot or recipes is not self.recipes:
                self.snapshot, self.recipes = snapshot, recipes
                self._prepare()

    def _prepare(self) -> None:
        """Load the kernels and geometries that any camera or recipe needs, so that no frame waits for them."""
        config, recipes = self._config, self.recipes.recipes.values()
        settings: list[CameraConfig | RecipeConfig] = [config.defaults, *config.cameras.values()]
        settings += [recipe.settings for recipe in recipes]
        # Any job with geometry needs the same of a station. An empty scene needs that too.
        needs_geometry = any(each.job.needs_geometry for each in settings) or any(r.scene_revision for r in recipes)
        job = Job(order="pick" if needs_geometry else "score")
        methods = frozenset(each.search.method for each in settings)
        for method in methods:
            if (needs_geometry, method) not in self._warm:
                # All stations have the same models, and so need the same kernels.
                next(iter(self.snapshot.stations.values())).warm_up(job, method)
                self._warm.add((needs_geometry, method))
        for station in self.snapshot.stations.values():
            station.prepare(job)
        self.for_workers = self._load_request(job, methods)
        missing = self.snapshot.missing_models(frozenset(self._named_models))
        self.lacking = {model: self._describe_lacking(model) for model in missing[:MAX_NAMED_MODELS]}

    def _load_request(self, job: Job, methods: frozenset[Method]) -> LoadRequest:
        """Return the request with which a worker process loads the same models as the snapshot has."""
        snapshot = self.snapshot
        optics = {camera: station.optics for camera, station in snapshot.stations.items()}
        unusable = frozenset(name for station in snapshot.stations.values() for name in station.unusable)
        return LoadRequest(snapshot.revision, self.file.path, snapshot.stamp, optics, unusable, job, methods)

    def _describe_lacking(self, model: str) -> str:
        """Say that the library lacks a model which the configuration names, and what that is called now."""
        problem = f"{self._named_models[model]} names {model!r}, which the library lacks"
        with suppress(LineamentError):
            if present_name := self.file.documents.get(FORMER_NAME, model):
                return f"{problem}: it has been renamed {str(present_name)!r}"
        return problem

    def _load_snapshot(self, earlier: LibrarySnapshot | None = None) -> LibrarySnapshot:
        """Load a station for each camera, and return them as a snapshot. Return `earlier` if nothing has changed."""
        stamp = self.file.stamp()
        wanted = {optics for name, optics in self._optics.items() if name or self._wants_default}
        loaded = {optics: self.file.station(optics) for optics in wanted}
        stations = {name: loaded[optics] for name, optics in self._optics.items() if optics in loaded}
        if earlier:
            before = {name: station.recogniser for name, station in earlier.stations.items()}
            if stamp == earlier.stamp and before == {name: station.recogniser for name, station in stations.items()}:
                return earlier
            if first := next((station for station in stations.values() if station.traits), None):
                first.warm_up()  # The first model with a tolerance or a pick point needs further kernels.
        names = frozenset.intersection(
            *(frozenset([*station.recogniser.names, *station.unusable]) for station in loaded.values())
        )
        return LibrarySnapshot(stations, names, stamp, self._request_default_station)

    def _request_default_station(self) -> str:
        """Have the next refresh load the station for unlisted cameras, and return why it is not loaded yet."""
        self._wants_default = True
        return "the models for cameras that the configuration does not list are being loaded"
