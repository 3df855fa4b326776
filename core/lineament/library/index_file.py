"""A large library's index, kept in a file beside it. The file is only a cache, and may be deleted at any time."""

from __future__ import annotations

import glob
import os
import shutil
import tempfile
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from lineament.indexed_models import IndexedModels
from lineament.library.rows import digest
from lineament.model.appearance_bank import APPEARANCE_ROW, AppearanceBank
from lineament.model.bank import ModelBank
from lineament.model.model import DERIVATION, MODEL_HEADER, MODEL_POINT, NEAR_SYMMETRY
from lineament.propose.huet.hierarchy import Eigenmodes, ModelHistograms
from lineament.propose.indexed.kd_tree import PAYLOAD, KdTree
from lineament.runtime.arrays import Table
from lineament.runtime.mapped_arrays import DamagedFileError, MappedArrays, write_arrays

INDEX_VERSION = 1  # Raise this whenever the same models would give another index, other histograms or another layout.
KEPT_FILES = 8  # A library keeps this many files, for the calibrations and scales that were indexed last.

_DTYPES = (MODEL_HEADER, MODEL_POINT, NEAR_SYMMETRY, PAYLOAD, APPEARANCE_ROW)


class Contents(NamedTuple):
    """Which models a station or an index file holds. The models that cannot be used are left out."""

    stamp: int  # This is the library's stamp when they were read.
    revisions: dict[str, int]
    traits: dict[str, str]
    complete: bool  # No model is left out.


class MappedIndex(NamedTuple):
    models: IndexedModels
    contents: Contents
    file: MappedArrays


class IndexFile:
    """The file for one library under one calibration or scale."""

    def __init__(self, library: Path, optics_key: str) -> None:
        self._library = library.resolve()
        self._prefix = f"{self._library.name}.index-"
        key = digest(repr((optics_key, DERIVATION, INDEX_VERSION, _DTYPES)).encode())
        self.path = self._library.with_name(f"{self._prefix}{key:012x}")

    @property
    def writable(self) -> bool:
        return os.access(self.path.parent, os.W_OK)

    def write(self, models: IndexedModels, contents: Contents) -> bool:
        """Store newly built models, whole or not at all, and return whether that succeeded."""
        *histograms, modes = models.histograms
        arrays = _named("bank", models.bank) | _named("appearances", models.appearances)
        arrays |= _named("histograms", histograms) | _named("eigenmodes", modes[:-1])
        for number, tree in models.index.items():
            arrays |= _named(f"tree {number}", tree)
        notes = [contents, models.labels, list(models.numbers.values()), list(models.index), modes.trained_on]
        with suppress(OSError):
            descriptor, temporary = tempfile.mkstemp(prefix=self._prefix, dir=self.path.parent)
            try:
                with os.fdopen(descriptor, "wb") as file:
                    write_arrays(file, arrays, notes, _DTYPES)
                shutil.copymode(self._library, temporary)
                Path(temporary).replace(self.path)
            finally:
                Path(temporary).unlink(missing_ok=True)
            self._prune()
            return True
        return False

    def _prune(self) -> None:
        """Delete the library's oldest index files, and with them any that a killed process left half written."""
        with suppress(OSError):
            files = self.path.parent.glob(glob.escape(self._prefix) + "*")
            for old in sorted(files, key=lambda each: -each.stat().st_mtime)[KEPT_FILES:]:
                old.unlink()

    def read(self) -> MappedIndex | None:
        """Map the file, or return None if it is missing or damaged."""
        try:
            with self.path.open("rb") as stream:
                file = MappedArrays(stream, _DTYPES)
            file.check()
        except (OSError, DamagedFileError):
            return None

        def group(name: str) -> list[Any]:
            return [array for key, array in file.arrays.items() if key.rpartition("/")[0] == name]

        contents, labels, first_rows, trees, trained_on = file.notes
        models = IndexedModels(
            labels,
            {labels[row]: row for row in first_rows},
            np.ones(len(labels), np.bool_),
            ModelBank._make(group("bank")),
            AppearanceBank._make(group("appearances")),
            ModelHistograms._make([*group("histograms"), Eigenmodes._make([*group("eigenmodes"), trained_on])]),
            index={},
            mapped_index={number: KdTree._make(group(f"tree {number}")) for number in trees},
        )
        return MappedIndex(models, Contents(*contents), file)

    def delete(self) -> None:
        with suppress(OSError):
            self.path.unlink()


def _named(group: str, arrays: Iterable[Any]) -> dict[str, Table]:
    return {f"{group}/{number}": array for number, array in enumerate(arrays)}
