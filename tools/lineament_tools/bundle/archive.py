"""A bundle's file: a ZIP archive with a manifest. docs/commissioning.md describes it."""

from __future__ import annotations

import json
import shutil
import zipfile
import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from importlib.metadata import version
from pathlib import Path, PurePosixPath
from typing import IO

from lineament.errors import LineamentError
from lineament.runtime.atomic_file import replacing

FORMAT_VERSION = 1  # This changes whenever the archive's layout does.
MANIFEST_NAME = "lineament-bundle.json"
MAX_MANIFEST_BYTES = 1 << 20
_COMPRESSION_LEVEL = 1  # Most of a library is PNG already.


@dataclass(frozen=True)
class Manifest:
    """What a bundle holds. Each file has a plain name, without a folder."""

    library: str
    config: str | None
    calibrations: list[str]
    other_files: list[str]
    secrets: list[list[str | int]]  # These keys of the configuration were emptied, or name files that were left out.

    @property
    def files(self) -> list[str]:
        """All files, in the order in which they are restored. The configuration names the others, so it is last."""
        return [self.library, *self.calibrations, *self.other_files, *filter(None, [self.config])]


def write_bundle(path: Path, manifest: Manifest, contents: Mapping[str, bytes]) -> None:
    """Write a bundle, whole or not at all."""
    fields = {"format": FORMAT_VERSION, "release": version("lineament"), **asdict(manifest)}
    with (
        replacing(path) as new,
        zipfile.ZipFile(new, "w", zipfile.ZIP_DEFLATED, compresslevel=_COMPRESSION_LEVEL) as archive,
    ):
        archive.writestr(MANIFEST_NAME, json.dumps(fields, indent=2))
        for name in manifest.files:
            archive.writestr(name, contents[name])


class Bundle:
    """A bundle that is open for reading."""

    def __init__(self, archive: zipfile.ZipFile) -> None:
        self._archive = archive
        # A bundle that was unpacked and packed again by a file manager has its files in a folder.
        manifests = [name for name in archive.namelist() if PurePosixPath(name).name == MANIFEST_NAME]
        if len(manifests) != 1:
            raise ValueError(f"it must hold one {MANIFEST_NAME}")
        self._folder = manifests[0].removesuffix(MANIFEST_NAME)
        with archive.open(manifests[0]) as file:
            self.manifest = _read_manifest(file)

    def extract(self, name: str, path: Path) -> None:
        """Write one of the bundle's files to a path, and check it against its checksum."""
        member = self._archive.getinfo(self._folder + name)
        if (size := member.file_size) > shutil.disk_usage(path.parent).free:
            raise LineamentError(f"{name} needs {size >> 20:,} MB, and the disk has less room")
        with self._archive.open(member) as source, path.open("wb") as target:
            shutil.copyfileobj(source, target)


def _read_manifest(file: IO[bytes]) -> Manifest:
    fields = json.loads(file.read(MAX_MANIFEST_BYTES))
    if fields["format"] != FORMAT_VERSION:
        raise LineamentError(f"the bundle has format {fields['format']}, and this release reads {FORMAT_VERSION}")
    manifest = Manifest(*(fields[key] for key in Manifest.__annotations__))
    if any(name != Path(name).name or name in ("", "..") for name in manifest.files):
        raise ValueError("a file's name is not a plain one")
    return manifest


@contextmanager
def open_bundle(path: Path) -> Iterator[Bundle]:
    """Open a bundle, and name the cause if it turns out to be damaged."""
    if not path.is_file():
        raise LineamentError(f"{path} is a folder, not a ZIP file" if path.is_dir() else f"there is no bundle {path}")
    try:
        with zipfile.ZipFile(path) as archive:
            yield Bundle(archive)
    except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, LookupError, TypeError, ValueError) as error:
        raise LineamentError(f"{path} is not a Lineament bundle, or is damaged ({error})") from error
