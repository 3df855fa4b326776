"""Searching picture files in a worker, which may run on another machine."""

from __future__ import annotations

from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, Self

from lineament import Job, Library, Optics, SearchOptions
from lineament.errors import LineamentError
from lineament.files.pictures import decode_pixels, read_picture_bytes, to_8_bit
from lineament.runtime.arrays import Grey
from lineament_tools.batch.workspace import Workspace

if TYPE_CHECKING:
    from lineament import EmptyScene, Station
    from lineament_daemon.pipeline.recipes import Recipe


class PictureFile(NamedTuple):
    """A picture's path, with its bytes or with the error that kept them from being read."""

    name: str
    data: bytes | LineamentError

    @classmethod
    def read(cls, name: str) -> Self:
        try:
            return cls(name, read_picture_bytes(name))
        except LineamentError as error:
            return cls(name, error)


@dataclass(frozen=True)
class SearchSetup:
    """How the pictures of a batch are searched."""

    library: Path
    optics: Optics
    options: SearchOptions
    job: Job
    recipe: tuple[Path, str] | None = None  # This library's recipe of this name may have an empty scene.

    @classmethod
    def of(cls, library: Path, optics: Optics, recipe: str | None, search: dict[str, Any], job: dict[str, Any]) -> Self:
        """Build a setup from a command's options, which override those of a recipe."""
        if recipe is None:
            return cls(library, optics, SearchOptions(**search), Job(**job))
        settings = _stored_recipe(Library(library), recipe).settings
        return cls(library, optics, replace(settings.search, **search), replace(settings.job, **job), (library, recipe))

    def empty_scene(self, workspace: Workspace) -> EmptyScene | None:
        if self.recipe is None:
            return None
        library, name = self.recipe
        return workspace.cached(
            self.recipe, lambda: _stored_recipe(workspace.library(library), name).load_empty_scene()
        )

    def station(self, workspace: Workspace) -> Station:
        """Return the library's models, and refuse a job that expects a model which it lacks."""
        station = workspace.station(self.library, self.optics)
        station.check(self.job)
        return station

    def decode(self, file: PictureFile, *, colour: bool) -> Grey | LineamentError:
        """Return a file's picture, or the error that keeps it from being searched."""
        if isinstance(file.data, LineamentError):
            return file.data
        try:
            image = to_8_bit(decode_pixels(file.data, upright=not self.optics.rectifier, colour=colour), colour)
            self.optics.check_size(*image.shape[1::-1])
        except LineamentError as error:
            return LineamentError(f"{file.name}: {error}")
        return image


def _stored_recipe(library: Library, name: str) -> Recipe:
    """Return one of a library's recipes, and refuse one that is missing or damaged."""
    from lineament_daemon.pipeline.recipes import EMPTY_BOOK, RecipeBook

    recipe = RecipeBook.load(library, {}, EMPTY_BOOK).named(name)
    if recipe.fault:
        raise LineamentError(f"{library.path}: {recipe.fault}")
    return recipe
