"""The daemon's state folder, with two small JSON files for each camera: its recipe and its counters."""

from __future__ import annotations

import hashlib
import json
import os
from pathlib import Path
from typing import Literal
from urllib.parse import quote

from lineament_daemon.protocol import Map

FORMAT = 1
_MAX_STEM_CHARACTERS = 100  # A file's name holds this much of its camera's name, and a digest of all of it.

Kind = Literal["recipe", "counters"]


class StateFolder:
    """Reads and writes the files. The folder is made by the first write."""

    def __init__(self, path: Path) -> None:
        self.path = path

    def read(self, camera: str, kind: Kind) -> Map | None:
        """Return a file's content, or None if there is none. Raise OSError or ValueError if it cannot be read."""
        try:
            content = json.loads(self.file(camera, kind).read_bytes())
        except (FileNotFoundError, NotADirectoryError):
            return None
        if not isinstance(content, dict) or content.get("format") != FORMAT:
            raise ValueError(f"it does not have format {FORMAT}")
        return content

    def write(self, camera: str, kind: Kind, content: Map, *, sync: bool) -> None:
        """Replace a file in one step, so that a kill leaves it whole. With `sync`, so does a power cut."""
        file = self.file(camera, kind)
        self.path.mkdir(parents=True, exist_ok=True)
        with (partial := file.with_suffix(".partial")).open("w", encoding="ascii") as stream:
            stream.write(json.dumps({"format": FORMAT, **content}))
            if sync:
                stream.flush()
                os.fsync(stream.fileno())
        partial.replace(file)

    def file(self, camera: str, kind: Kind) -> Path:
        digest = hashlib.blake2b(camera.encode(), digest_size=4).hexdigest()
        return self.path / f"{quote(camera, safe='')[:_MAX_STEM_CHARACTERS]}-{digest}.{kind}.json"
