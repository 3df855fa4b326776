"""Writing a file whole or not at all."""

from __future__ import annotations

import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Provide a temporary path whose file takes the place of `path` when the block ends without an error."""
    path = path.resolve()
    with tempfile.TemporaryDirectory(dir=path.parent, prefix=".lineament-") as folder:
        yield (new := Path(folder, path.name))
        if path.exists():  # A service must still be able to use the file, and nobody else.
            shutil.copymode(path, new)
            with suppress(PermissionError):
                os.chown(new, path.stat().st_uid, path.stat().st_gid)
        with new.open("rb") as file:
            os.fsync(file.fileno())
        new.replace(path)
