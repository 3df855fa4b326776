"""Restoring a station, or only its library, from a bundle."""

from __future__ import annotations

from contextlib import ExitStack
from pathlib import Path
from typing import NamedTuple

import tomli_w

from lineament import Library
from lineament.errors import LineamentError
from lineament.runtime.atomic_file import replacing
from lineament_daemon.config.file import read_toml
from lineament_tools.bundle.archive import Manifest, open_bundle
from lineament_tools.bundle.config_keys import OUTPUT_KEYS, key_text, set_value, value_at


class Restored(NamedTuple):
    """What a restore has written, and what is left for the user to do."""

    paths: list[Path]
    calibrations: list[Path]
    missing_secrets: list[str]  # These are keys of the configuration.
    outside_paths: list[str]  # The configuration has the daemon write to these absolute paths.


def restore_station(path: Path, folder: Path | None, library: Path | None, *, replace: bool) -> Restored:
    """Write a bundle's files into a folder, and its library to `library` if that is given.

    No file is replaced until all have been unpacked and checked.
    """
    with open_bundle(path) as bundle, ExitStack() as stack:
        manifest = bundle.manifest
        targets = {name: folder / name for name in manifest.files if folder}
        if library:
            targets[manifest.library] = library
        if len({target.resolve() for target in targets.values()}) < len(targets):
            raise LineamentError(f"{library} is also the place of another of the bundle's files")
        for target in targets.values():
            if target.is_dir():
                raise LineamentError(f"{target} is a folder")
            if target.exists() and not replace:
                raise LineamentError(f"{target} already exists: give --replace to overwrite the station's files")
        missing_secrets = []
        for name, target in reversed(targets.items()):  # The stack puts them in place in the opposite order.
            target.parent.mkdir(parents=True, exist_ok=True)
            bundle.extract(name, new := stack.enter_context(replacing(target)))
            if name == manifest.config:
                missing_secrets = _adapt_config(new, target, manifest, library)
            elif name == manifest.library:
                Library(new).revisions()  # This refuses a library of a later release.
        # SQLite would roll a crashed writer's journal back into the new file.
        Path(f"{targets[manifest.library].resolve()}-journal").unlink(missing_ok=True)
    calibrations = [targets[name] for name in manifest.calibrations if name in targets]
    tables = read_toml(targets[manifest.config]) if manifest.config and folder else {}
    outputs = (str(value_at(tables, key) or "") for key in OUTPUT_KEYS)
    outside_paths = [path for path in outputs if Path(path).is_absolute()]
    return Restored(list(targets.values()), calibrations, missing_secrets, outside_paths)


def _adapt_config(new: Path, target: Path, manifest: Manifest, library: Path | None) -> list[str]:
    """Give the unpacked configuration its library, and the secrets of the one it replaces. Return those it lacks."""
    tables = read_toml(new)
    if library:
        tables["library"] = str(library.absolute())
    try:
        earlier = read_toml(target)
    except LineamentError:  # There is none, or it is restored because it is damaged.
        earlier = {}
    missing = []
    for key in manifest.secrets:
        if secret := value_at(earlier, key):
            set_value(tables, key, secret)
        else:
            missing.append(key_text(key))
    new.write_bytes(tomli_w.dumps(tables).encode())
    return missing
