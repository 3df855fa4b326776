"""The operations that carry models between libraries, as the bytes of a library file."""

from __future__ import annotations

import asyncio
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import structlog

from lineament import Library
from lineament.errors import LineamentError
from lineament_daemon.control.changes import LibraryChanges, refuse_to_overwrite
from lineament_daemon.control.requests import Request
from lineament_daemon.monitoring.logs import MAX_LOGGED_MODELS
from lineament_daemon.pipeline.active_setup import ActiveSetup
from lineament_daemon.protocol import Map

log = structlog.get_logger()

MAX_EXPORT_MB = 60  # A larger file could not be imported through the page again.


@contextmanager
def temporary_file(name: str) -> Iterator[Path]:
    """Yield a path in a temporary folder. That path is left out of the messages of errors, as no user knows it."""
    with tempfile.TemporaryDirectory(prefix="lineament-") as folder:
        file = Path(folder, name)
        try:
            yield file
        except LineamentError as error:
            raise LineamentError(str(error).removeprefix(f"{file}: ").replace(str(file), "the file")) from error


class TransferOperations:
    """Answers the operations export and import."""

    def __init__(self, setup: ActiveSetup, changes: LibraryChanges) -> None:
        self._setup = setup
        self._changes = changes

    async def export_models(self, request: Request) -> Map:
        """Return the named models, or all, as a library file."""
        names = request.texts("models")
        request.refuse_other_keys()

        def export() -> Map:
            with temporary_file("models.db") as file:
                exported = self._setup.library.file.export_models(file, names)
                if file.stat().st_size > MAX_EXPORT_MB << 20:
                    raise LineamentError(f"these models take more than {MAX_EXPORT_MB} MB: export fewer at a time")
                return {"models": exported, "data": file.read_bytes()}

        return await asyncio.to_thread(export)

    async def import_models(self, request: Request) -> Map:
        """Add the models of a library file: all or none. A refusal lists the `conflicts` that need a decision."""
        data, chosen = request.blob("data"), request.texts("models")
        replaces_all, replaceable = request.flag("replace"), request.texts("replace_models") or ()
        request.refuse_other_keys()
        if not data:
            raise LineamentError("import needs data, the bytes of an exported file")
        library = self._setup.library
        with temporary_file("models.db") as file:

            def compare() -> tuple[list[str], list[str], list[str]]:
                """Return the names to import, those that differ from the library's, and those that it has too."""
                file.write_bytes(data)
                source = Library(file)
                names = source.names() if chosen is None else chosen
                theirs, ours = source.revisions(), library.file.revisions(names)
                differing = [name for name in names if name not in ours or ours[name] != theirs.get(name)]
                for name in differing:
                    library.check(source.lesson(name))
                return names, differing, [name for name in differing if name in ours]

            names, differing, conflicts = await asyncio.to_thread(compare)

            def add() -> list[str | None]:
                refuse_to_overwrite(library.file, differing, differing if replaces_all else replaceable)
                return [each.warning for each in library.file.import_models(file, differing, replace=True)]

            if not replaces_all and (undecided := [name for name in conflicts if name not in replaceable]):
                error = f"the library has a different model {undecided[0]!r}: replace it, or leave it out"
                return {"ok": False, "error": error, "conflicts": conflicts, "models": names}
            warnings, undo = await self._changes.apply("import", differing, add) if differing else ([], {})
        log.info("imported", models=differing[:MAX_LOGGED_MODELS])
        warning = "; ".join(filter(None, warnings)) or None
        return {"models": differing, "unchanged": len(names) - len(differing), "warning": warning} | undo
