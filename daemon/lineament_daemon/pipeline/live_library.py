"""Keeps the models and recipes of a library file loaded and up to date."""

from __future__ import annotations

import asyncio
import threading
from collections.abc import Callable
from contextlib import suppress

import structlog

from lineament import Job, Lesson, Library, Optics
from lineament.errors import LineamentError
from lineament.records import Method, Result
from lineament_daemon.config.recipes import RecipeConfig
from lineament_daemon.config.settings import CameraConfig, Config
from lineament_daemon.core_adapter import FORMER_NAME, OutdatedError, compiling_on_two_cores
from lineament_daemon.pipeline.finder import self_test
from lineament_daemon.pipeline.recipes import EMPTY_BOOK, Recipe, RecipeBook
from lineament_daemon.pipeline.snapshot import LibrarySnapshot
from lineament_daemon.workers.messages import LoadRequest

log = structlog.get_logger()

_MAX_RETRIES = 3  # One frame is searched again at most this often while its models keep changing.
MAX_NAMED_MODELS = 5  # The problems name at most this many missing or unusable models.


class LiveLibrary:
    """Keeps the models of a library file loaded for the cameras of one configuration.

    While the file cannot be read, the models in memory stay in use. When every listed camera has its own optics, the
    models for unlisted cameras are loaded only once such a camera sends a frame.
    """

    @compiling_on_two_cores()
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
        self_test(self.snapshot)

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

    async def require_models(self, names: frozenset[str]) -> None:
        """Raise LineamentError if the library lacks one of these models."""
        if self.snapshot.missing_models(names):  # The model may have been taught a moment ago.
            await asyncio.to_thread(self.refresh)
        if missing := self.snapshot.missing_models(names):
            raise LineamentError(f"there is no model {missing[0]!r}")

    def check_recipe(self, recipe: Recipe, camera: str) -> None:
        """Refuse a recipe that a camera cannot use, and otherwise prepare it for that camera's frames."""
        if recipe.fault:
            raise LineamentError(recipe.fault)
        options, job = recipe.applied_to(self._config.camera(camera))
        station = self.snapshot.loaded_station(camera) or self.file.station(self.optics(camera))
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
            if first := next((each for each in stations.values() if each.traits or each.recogniser.matcher), None):
                first.warm_up()  # The first model with a tolerance, a pick point or an appearance needs more kernels.
        names = frozenset.intersection(
            *(frozenset([*station.recogniser.names, *station.unusable]) for station in loaded.values())
        )
        return LibrarySnapshot(stations, names, stamp, self._request_default_station)

    def _request_default_station(self) -> str:
        """Have the next refresh load the station for unlisted cameras, and return why it is not loaded yet."""
        self._wants_default = True
        return "the models for cameras that the configuration does not list are being loaded"
