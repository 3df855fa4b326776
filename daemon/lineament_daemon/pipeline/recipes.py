"""The recipes of a configuration and its library. Where both have a recipe, the configuration's keys win."""

from __future__ import annotations

import copy
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from typing import TYPE_CHECKING
from weakref import WeakValueDictionary

from lineament import Job, ModelName, SearchOptions
from lineament.errors import LineamentError
from lineament_daemon.config.gateways import parse_number
from lineament_daemon.config.recipes import RecipeConfig, RecipeTable, overlaid
from lineament_daemon.config.settings import CameraConfig
from lineament_daemon.config.validation import validate
from lineament_daemon.core_adapter import decode_pixels, to_8_bit

if TYPE_CHECKING:
    from lineament import EmptyScene, Library

# These are the kinds of the library's documents. An empty scene is a PNG file that has its recipe's name.
RECIPE = "recipe"
EMPTY_SCENE = "empty scene"

_scenes_in_use: WeakValueDictionary[int, EmptyScene] = WeakValueDictionary()  # The key is the document's revision.


@dataclass(frozen=True)
class Recipe:
    """One recipe at one moment. The one without a name leaves a camera's own settings as they are."""

    name: str | None = None
    stored: RecipeTable | None = None  # These keys come from the library.
    configured: RecipeTable | None = None  # These keys come from the configuration.
    scene_revision: int | None = None
    fault: str | None = None  # A camera with this recipe gets this error for each frame.
    settings: RecipeConfig = field(default_factory=RecipeConfig, compare=False)
    load_empty_scene: Callable[[], EmptyScene | None] = field(default=lambda: None, compare=False)

    @property
    def table(self) -> RecipeTable:
        return overlaid(self.stored or {}, self.configured or {})

    @property
    def number(self) -> int | None:
        """The recipe's number. Without one, a name such as 4711 serves as that."""
        return self.settings.number or parse_number(self.name or "")

    def applied_to(self, camera: CameraConfig) -> tuple[SearchOptions, Job]:
        """Return a camera's search options and job, with the keys that the recipe sets in place of its own."""
        table, settings = self.table, self.settings
        search = {key: getattr(settings.search, key) for key in table.get("search", ())}
        job = {key: getattr(settings.job, key) for key in table.get("job", ())}
        return replace(camera.search, **search), replace(camera.job, **job)


NO_RECIPE = Recipe()


class RecipeBook:
    """All recipes at one moment. It never changes, so threads may share it."""

    def __init__(self, recipes: Mapping[str, Recipe], revisions: Mapping[str, int]) -> None:
        self.recipes = recipes
        self._revisions = revisions  # These are the revisions of the stored recipes.

    @classmethod
    def load(cls, library: Library, configured: Mapping[str, RecipeTable], earlier: RecipeBook) -> RecipeBook:
        """Read the recipes that have changed since `earlier`, and return that book itself if none has."""
        revisions, scenes = library.documents.revisions(RECIPE), library.documents.revisions(EMPTY_SCENE)
        recipes = {}
        for name in sorted({*configured, *revisions}):
            known = earlier.recipes.get(name)
            sources = configured.get(name), scenes.get(name), revisions.get(name)
            if known and (known.configured, known.scene_revision, earlier._revisions.get(name)) == sources:
                recipes[name] = known
            else:
                recipes[name] = _read_recipe(library, name, configured.get(name), scenes.get(name))
        return earlier if recipes == earlier.recipes and revisions == earlier._revisions else cls(recipes, revisions)

    def named(self, name: str | None) -> Recipe:
        """Return a recipe. For one that does not exist, return a recipe whose fault says so."""
        return self.recipes.get(name) or Recipe(name, fault=f"there is no recipe {name!r:.80}") if name else NO_RECIPE

    def numbered(self, number: int) -> Recipe:
        """Return the recipe with a number, or NO_RECIPE for 0. A number that is unknown or shared is an error."""
        owners = [recipe for recipe in self.recipes.values() if recipe.number == number]
        if len(owners) > 1:
            raise LineamentError(f"the recipes {owners[0].name!r} and {owners[1].name!r} both have the number {number}")
        if number and not owners:
            raise LineamentError(f"no recipe has the number {number}")
        return owners[0] if owners else NO_RECIPE


EMPTY_BOOK = RecipeBook({}, {})


def store_recipe(library: Library, name: str, table: RecipeTable) -> None:
    """Write a valid recipe to the library, with its models marked so that renaming one changes the recipe too."""
    table = copy.deepcopy(table)
    search, job = table.get("search", {}), table.get("job", {})
    if search.get("models"):
        search["models"] = [*map(ModelName, search["models"])]
    if job.get("expect"):
        job["expect"] = {ModelName(model): count for model, count in job["expect"].items()}
    for placement in (*job.get("slots", ()), *(job.get("anchor") or {}).get("marks", ())):
        placement["model"] = ModelName(placement["model"])
    library.documents.put(RECIPE, name, table)


def _read_recipe(library: Library, name: str, configured: RecipeTable | None, scene_revision: int | None) -> Recipe:
    """Read one recipe. A damaged one gets a fault, and does not affect the others."""
    recipe = Recipe(name, None, configured, scene_revision)
    try:
        stored = library.documents.get(RECIPE, name)
        validate(RecipeConfig, {} if stored is None else stored)
        recipe = replace(recipe, stored=stored)
        recipe = replace(recipe, settings=validate(RecipeConfig, recipe.table))
    except LineamentError as error:
        return replace(recipe, fault=f"the recipe {name!r} cannot be used: {error}")
    if scene_revision is None:
        return recipe
    return replace(recipe, load_empty_scene=partial(_empty_scene, library, name, scene_revision))


def _empty_scene(library: Library, name: str, revision: int) -> EmptyScene:
    """Return a recipe's empty scene. Only those in use stay in memory, because a plant may have hundreds."""
    from lineament import EmptyScene  # The tools that only read recordings start without Numba.

    if (scene := _scenes_in_use.get(revision)) is None:
        if (png := library.documents.get(EMPTY_SCENE, name)) is None:
            raise LineamentError(f"the empty scene of the recipe {name!r} has been removed")
        scene = _scenes_in_use[revision] = EmptyScene(to_8_bit(decode_pixels(png)))
    return scene
