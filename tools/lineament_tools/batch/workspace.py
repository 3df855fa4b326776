"""What one worker keeps between the items of a batch."""

from __future__ import annotations

import threading
from collections.abc import Callable, Hashable, Mapping
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar, cast

from lineament import Library, Optics

if TYPE_CHECKING:
    from lineament import Station

Value = TypeVar("Value")


class Workspace:
    """A worker's copies of the batch's files, and what it has loaded from them. Its threads share it."""

    def __init__(
        self, copies: Mapping[Path, Path] | None = None, *, processes: bool = False, exact_index: bool = True
    ) -> None:
        """`copies` maps the command's paths to those on another machine. The flags are as for `Library`."""
        self._copies = copies or {}
        self._open_library = partial(Library, processes=processes, exact_index=exact_index)
        self._loaded: dict[Hashable, Any] = {}
        self._lock = threading.RLock()

    def path(self, original: Path) -> Path:
        """Return where this worker finds one of the batch's files."""
        return self._copies.get(original, original)

    def cached(self, key: Hashable, load: Callable[[], Value]) -> Value:
        """Call `load` the first time that a key is asked for, and return its value every time."""
        with self._lock:
            if key not in self._loaded:
                self._loaded[key] = load()
            return cast(Value, self._loaded[key])

    def library(self, path: Path) -> Library:
        return self.cached(path, lambda: self._open_library(self.path(path)))

    def station(self, library: Path, optics: Optics) -> Station:
        """Return a library's models as they were when this worker first needed them."""
        return self.cached((library, optics.key), lambda: self.library(library).station(optics))
