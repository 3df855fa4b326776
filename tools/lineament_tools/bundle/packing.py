"""Packing a station into a bundle."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

import tomli_w

from lineament import Library, read_calibration
from lineament.errors import LineamentError
from lineament.library.database import read_whole_file
from lineament_daemon.config.file import load_config, read_toml
from lineament_tools.bundle.archive import MANIFEST_NAME, Manifest, write_bundle
from lineament_tools.bundle.config_keys import OUTPUT_KEYS, paths_and_secrets, set_value, value_at

# Only calibrations and files under these keys are packed. Any other file is taken for a secret.
_PUBLIC_FILE_KEYS = (("keys", "clients"), ("frames", "keys"), ("gateways", "mqtt", "ca"))
_SECRET_MARKS = (b"secret-key", b"PRIVATE KEY")  # A file under a public key may still hold a secret one.


class _Contents:
    """The files of a bundle, each under a name of its own."""

    def __init__(self, config_name: str | None) -> None:
        self.data: dict[str, bytes] = {}
        self.names: dict[Path, str] = {}
        self._taken = {MANIFEST_NAME, (config_name or "").casefold()}

    def add(self, path: Path) -> str:
        """Read a file, unless it is already here, and return its name in the bundle."""
        if (resolved := path.resolve()) not in self.names:
            name, number = path.name, 1
            while name.casefold() in self._taken:
                number += 1
                name = f"{path.stem}-{number}{path.suffix}"
            self._taken.add(name.casefold())
            self.names[resolved], self.data[name] = name, read_whole_file(path)
        return self.names[resolved]


def pack_station(out: Path, config_file: Path | None, library: Path | None, calibrations: Sequence[Path]) -> Manifest:
    """Write a bundle of a configuration's files, or of a library, with these further calibrations."""
    config = load_config(config_file, {"library": library.absolute()} if library else {})
    models = Library(config.library)
    for name in sorted(set(models.names()) - models.revisions().keys()):
        models.lesson(name)  # This raises the error for a damaged model.
    config_name = config_file.name if config_file else None
    contents = _Contents(config_name)
    manifest = Manifest(contents.add(config.library), config_name, [], [], [])

    def add_calibration(path: Path) -> str:
        read_calibration(path)
        if (name := contents.add(path)) not in manifest.calibrations:
            manifest.calibrations.append(name)
        return name

    for path in calibrations:
        add_calibration(path)
    if config_file:
        tables = read_toml(config_file) | {"library": manifest.library}
        for key, file in paths_and_secrets(config):
            if key in (("library",), *OUTPUT_KEYS) or value_at(tables, key) is None:
                continue
            if file and key[-1] == "calibration":
                set_value(tables, key, add_calibration(file))
            elif file and any(key[: len(each)] == each for each in _PUBLIC_FILE_KEYS) and not _holds_secret(file):
                set_value(tables, key, name := contents.add(file))
                manifest.other_files.extend({name}.difference(manifest.other_files))
            else:
                manifest.secrets.append(list(key))
                if not file:  # An empty token is refused, whereas a missing one would leave the page open.
                    set_value(tables, key, "")
        contents.data[config_file.name] = tomli_w.dumps(tables).encode()  # Comments go, as they may hold old secrets.
    if out.resolve() in {*contents.names, config_file and config_file.resolve()}:
        raise LineamentError(f"{out} is one of the station's own files")
    write_bundle(out, manifest, contents.data)
    return manifest


def _holds_secret(file: Path) -> bool:
    data = file.read_bytes()
    return any(mark in data for mark in _SECRET_MARKS)
