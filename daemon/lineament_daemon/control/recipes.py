"""The operations that list, save, remove and teach recipes."""

from __future__ import annotations

import asyncio
from collections.abc import Awaitable, Callable
from dataclasses import asdict, replace

import structlog

from lineament import Job, Station
from lineament.errors import LineamentError
from lineament.layout import check_name
from lineament.records import Result
from lineament_daemon.config.recipes import RecipeConfig, RecipeTable, dotted_keys, named_models, overlaid
from lineament_daemon.config.validation import validate
from lineament_daemon.control.requests import Request
from lineament_daemon.control.stills import Still
from lineament_daemon.core_adapter import Grey, encode_picture, teach_marks, teach_slots
from lineament_daemon.pipeline.active_setup import ActiveSetup
from lineament_daemon.pipeline.cameras import Cameras
from lineament_daemon.pipeline.finder import with_available_models
from lineament_daemon.pipeline.recipes import EMPTY_SCENE, RECIPE, Recipe, store_recipe
from lineament_daemon.protocol import Map

log = structlog.get_logger()

MAX_RECIPES = 1000  # A library may hold this many recipes.


class RecipeOperations:
    """Answers the operations that change recipes in the library. Each change applies at once."""

    def __init__(self, setup: ActiveSetup, cameras: Cameras, still_of: Callable[[Request], Still]) -> None:
        self._setup = setup
        self._cameras = cameras
        self._still_of = still_of
        self._lock = asyncio.Lock()
        self.operations: dict[str, Callable[[Request], Awaitable[Map]]] = {
            "recipes": self._list,
            "save_recipe": self._save,
            "remove_recipe": self._remove,
            "teach_anchor": self._teach_anchor,
            "teach_slots": self._teach_slots,
            "teach_empty_scene": self._teach_empty_scene,
        }

    async def _list(self, request: Request) -> Map:
        return {
            "recipes": [self._describe(recipe) for recipe in self._setup.library.recipes.recipes.values()],
            "active": {camera.name: camera.line.recipe.name for camera in self._cameras.all()},
        }

    async def _save(self, request: Request) -> Map:
        name, table = _read_name(request), request.table("recipe")
        request.refuse_other_keys()
        if table is None:
            raise LineamentError("save_recipe needs recipe, a map")
        return await self._change(name, lambda: self._store(name, table))

    async def _remove(self, request: Request) -> Map:
        name = _read_name(request)
        request.refuse_other_keys()
        config, documents = self._setup.config, self._setup.library.file.documents
        if name not in config.recipes:
            if users := [line.name for line in self._cameras.lines.all() if line.recipe.name == name]:
                raise LineamentError(f"camera {users[0]} uses the recipe {name!r}: switch it first")
        elif self._recipe(name).stored is None:
            raise LineamentError(f"the recipe {name!r} is in the configuration file: remove it there")

        def remove() -> None:
            documents.remove(RECIPE, name)
            if name in documents.revisions(EMPTY_SCENE):
                documents.remove(EMPTY_SCENE, name)

        await self._change(name, remove)
        return {}

    async def _teach_anchor(self, request: Request) -> Map:
        """Make one part of a picture, or two, the recipe's anchor."""
        name, still = _read_name(request), self._still(request)
        places, models = request.points("at"), request.texts("models")
        tolerance = _given(tolerance=request.text_or_number("tolerance"))
        request.refuse_other_keys()
        if (places is None) == (models is None) or len(places or models or ()) not in (1, 2):
            raise LineamentError(
                "teach_anchor needs either at, with one or two points, or models, with one or two names"
            )

        def teach() -> None:
            station, _, found = self._search(name, still, lambda _: Job(), every_model=True)
            marks = teach_marks(station.work_plane, found, places or models or [])
            self._store_job_key(name, "anchor", {"marks": list(map(asdict, marks)), **tolerance})

        return await self._change(name, teach)

    async def _teach_slots(self, request: Request) -> Map:
        """Make a slot of each part in the picture of a good kit."""
        name, still = _read_name(request), self._still(request)
        tolerances = _given(
            tolerance=request.text_or_number("tolerance"), tolerance_deg=request.number("tolerance_deg", 0, 180)
        )
        request.refuse_other_keys()

        def teach() -> None:
            station, job, found = self._search(name, still, lambda job: replace(job, slots=(), expect=None))
            slots = [asdict(slot) | tolerances for slot in teach_slots(station.work_plane, job, found)]
            self._store_job_key(name, "slots", slots)

        return await self._change(name, teach)

    async def _teach_empty_scene(self, request: Request) -> Map:
        """Store a picture as the recipe's empty scene, or remove that."""
        name = _read_name(request)
        still = None if request.flag("remove") else self._still(request)
        request.refuse_other_keys()
        documents = self._setup.library.file.documents

        def teach() -> None:
            if still is None:
                documents.remove(EMPTY_SCENE, name)
                return
            image = _picture(still)
            self._setup.library.optics(still.camera or "").check_size(*image.shape[1::-1])
            if self._recipe(name).stored is None:
                self._store(name, {})
            documents.put(EMPTY_SCENE, name, encode_picture(image, ".png"))

        return await self._change(name, teach)

    async def _change(self, name: str, change: Callable[[], None]) -> Map:
        """Change the library in a thread, apply that to the cameras, and describe the recipe."""
        async with self._lock:
            library = self._setup.library
            await asyncio.to_thread(library.refresh)  # Another program may just have changed this recipe.
            await asyncio.to_thread(change)
            await asyncio.to_thread(library.refresh)
            self._cameras.lines.configure(self._setup.config, self._setup.library.recipes)
        log.info("recipe changed", recipe=name)
        return self._describe(self._recipe(name))

    def _still(self, request: Request) -> Still:
        """Return the picture to teach from. An uploaded one counts as a frame of the camera that is named with it."""
        camera, still = request.text("camera"), self._still_of(request)
        if still.camera is None and camera is None and len(cameras := self._cameras.all()) == 1:
            camera = cameras[0].name
        return still if still.camera else replace(still, camera=camera)

    def _search(
        self, name: str, still: Still, adapt: Callable[[Job], Job], *, every_model: bool = False
    ) -> tuple[Station, Job, Result]:
        """Search a still under a recipe whose job is adapted, without a time budget or a limit on the parts."""
        recipe, camera, library = self._recipe(name), still.camera or "", self._setup.library
        options, job = recipe.applied_to(self._setup.config.camera(camera))
        options = replace(options, budget_ms=None, max_detections=None, models=None if every_model else options.models)
        station, job = library.file.station(library.optics(camera)), adapt(job)
        image = _picture(still, colour=station.recogniser.uses_colour)
        empty_scene = None if every_model else recipe.load_empty_scene()
        return station, job, station.find(image, with_available_models(options, station), job, empty_scene=empty_scene)

    def _store_job_key(self, name: str, key: str, value: object) -> None:
        recipe = self._recipe(name)
        if f"job.{key}" in dotted_keys(recipe.configured or {}):
            raise LineamentError(f"recipes.{name}.job.{key} is set in the configuration file: remove it there first")
        self._store(name, overlaid(recipe.stored or {}, {"job": {key: value}}))

    def _store(self, name: str, table: RecipeTable) -> None:
        """Check a recipe, and write it to the library. The configuration's keys are left out, because they win."""
        library = self._setup.library
        validate(RecipeConfig, table)
        configured = self._recipe(name).configured or {}
        table = _without_keys(table, configured)
        settings = validate(RecipeConfig, overlaid(table, configured))
        named = named_models(settings.search, settings.job)
        if missing := library.snapshot.missing_models(frozenset(named)):
            raise LineamentError(f"{named[missing[0]]} names {missing[0]!r}, which the library lacks")
        others = [recipe for recipe in library.recipes.recipes.values() if recipe.name != name]
        if len(others) >= MAX_RECIPES:
            raise LineamentError(f"there may be at most {MAX_RECIPES} recipes")
        changed = replace(self._recipe(name), stored=table, settings=settings, fault=None)
        for other in others:
            if changed.number and other.number == changed.number:
                raise LineamentError(f"the recipe {other.name!r} already has the number {changed.number}")
        for line in self._cameras.lines.all():
            if line.recipe.name == name:
                library.check_recipe(changed, line.name)
        store_recipe(library.file, name, table)

    def _recipe(self, name: str) -> Recipe:
        return self._setup.library.recipes.named(name)

    def _describe(self, recipe: Recipe) -> Map:
        named = frozenset(named_models(recipe.settings.search, recipe.settings.job))
        missing = self._setup.library.snapshot.missing_models(named)
        return {
            "name": recipe.name,
            "number": recipe.number,
            "recipe": recipe.table,
            "configured": dotted_keys(recipe.configured or {}),
            "stored": recipe.stored is not None,
            "empty_scene": recipe.scene_revision is not None,
            "problem": recipe.fault or (f"the library lacks the model {missing[0]!r}" if missing else None),
        }


def _read_name(request: Request) -> str:
    check_name(name := request.text("name") or "", "a recipe")
    return name


def _given(**values: object) -> Map:
    return {key: value for key, value in values.items() if value is not None}


def _picture(still: Still, *, colour: bool = False) -> Grey:
    if (image := still.in_colour() if colour else still.image) is None:
        raise LineamentError("a recipe is taught from a picture, not from a drawing")
    return image


def _without_keys(table: RecipeTable, removed: RecipeTable) -> RecipeTable:
    """Return a recipe without the keys that another sets."""
    return {
        key: {inner: each for inner, each in value.items() if inner not in removed.get(key, ())}
        if isinstance(value, dict)
        else value
        for key, value in table.items()
        if isinstance(value, dict) or key not in removed
    }
