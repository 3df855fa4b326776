"""Keeps each camera's `CameraLine`, and carries its recipe and its counters over a restart."""

from __future__ import annotations

import threading
from collections.abc import Collection

import structlog

from lineament.errors import LineamentError
from lineament_daemon.config.settings import Config
from lineament_daemon.core_adapter import PartQueue
from lineament_daemon.pipeline.camera_line import CameraLine
from lineament_daemon.pipeline.recipes import EMPTY_BOOK, Recipe, RecipeBook
from lineament_daemon.pipeline.state_folder import Kind, StateFolder
from lineament_daemon.protocol import Map, is_camera_name

log = structlog.get_logger()

_UNREADABLE = (OSError, ValueError, KeyError, TypeError, AttributeError)  # A damaged state file raises one of these.


class Lines:
    """The lines of all cameras. A client may switch the recipe of a camera that has sent no frame yet."""

    def __init__(self, config: Config, book: RecipeBook = EMPTY_BOOK) -> None:
        self.faults: dict[Kind, str] = {}  # This says why the last file of each kind could not be written.
        self._config = config
        self._book = book
        self._folder = StateFolder(config.state_folder)
        self._lines: dict[str, CameraLine] = {}
        self._saved_changes: dict[CameraLine, int] = {}
        self._lock = threading.Lock()
        self._writing = threading.Lock()

    def of(self, camera: str) -> CameraLine:
        """Return a camera's line. On first use it continues from the state folder."""
        with self._lock:
            if camera not in self._lines:
                if not is_camera_name(camera):
                    raise LineamentError(f"{camera!r:.80} cannot name a camera")
                self._lines[camera] = self._restore(camera)
            return self._lines[camera]

    def all(self) -> list[CameraLine]:
        with self._lock:
            return list(self._lines.values())

    def forget_all_but(self, cameras: Collection[str]) -> None:
        """Drop the oldest lines of other cameras once there are too many. Their state files stay."""
        with self._lock:
            others = [name for name in self._lines if name not in cameras]
            for name in others[: -self._config.limits.cameras]:
                self._saved_changes.pop(self._lines.pop(name), None)

    def configure(self, config: Config, book: RecipeBook) -> None:
        """Apply a new configuration or changed recipes. A camera whose configured `recipe` has changed switches."""
        if config is self._config and book is self._book:
            return
        self._config, self._book = config, book
        for line in self.all():
            settings, recipe = config.camera(line.name), line.recipe
            switching = settings.recipe != line.config.recipe
            # A recipe with a fault and no name stands for an unreadable state file, which only a switch clears.
            line.configure(settings, book.named(recipe.name) if recipe.name else recipe)
            if switching:
                line.switch(book.named(settings.recipe))
                if line.in_use:
                    self.save_recipe(line)

    def save_recipe(self, line: CameraLine) -> None:
        """Write which recipe a camera uses, and its counters."""
        with self._writing:
            self._write(line, "recipe", {"recipe": line.recipe.name, "configured": line.config.recipe}, sync=True)
        self.save_counters(line)

    def save_counters(self, line: CameraLine, *, sync: bool = False) -> None:
        """Write a camera's counters and the parts near its picture, if they have changed.

        Unless the state folder is configured, a daemon that only publishes results leaves no files behind.
        """
        with self._writing:
            if not (line.in_use or line.recipe.name or self._config.state):
                return
            with line.lock:
                if (changes := line.changes) == self._saved_changes.get(line, 0):
                    return
                content = {"queue": line.queue.saved(), "triggers": dict(line.trigger_verdicts)}
            if self._write(line, "counters", content, sync=sync):
                self._saved_changes[line] = changes

    def save_all_counters(self) -> None:
        for line in self.all():
            self.save_counters(line, sync=True)

    def _write(self, line: CameraLine, kind: Kind, content: Map, *, sync: bool) -> bool:
        """Write a state file, and return whether that worked. The line keeps running when it does not."""
        try:
            self._folder.write(line.name, kind, content, sync=sync)
        except OSError as error:
            cause = f"cannot write to the state folder {self._folder.path}: {error.strerror}"
            self.faults[kind] = f"the {kind} will not survive a restart: {cause}"
            return False
        self.faults.pop(kind, None)
        return True

    def _restore(self, camera: str) -> CameraLine:
        settings = self._config.camera(camera)
        recipe, chosen = self._book.named(settings.recipe), None
        try:
            chosen = self._folder.read(camera, "recipe")
            if chosen and chosen["configured"] == settings.recipe:
                recipe = self._book.named(chosen["recipe"])
        except _UNREADABLE as error:  # Running on another recipe than the chosen one could report the wrong product.
            file = self._folder.file(camera, "recipe")
            recipe = Recipe(fault=f"{file} cannot be read ({error}): switch the camera's recipe again")
        line = CameraLine(camera, settings, recipe)
        line.in_use = chosen is not None
        try:
            if saved := self._folder.read(camera, "counters"):
                line.queue, line.in_use = PartQueue.restored(saved["queue"]), True
                line.trigger_verdicts.update({verdict: int(count) for verdict, count in saved["triggers"].items()})
        except _UNREADABLE as error:
            log.warning("counters start from 0", file=str(self._folder.file(camera, "counters")), error=str(error))
        return line
