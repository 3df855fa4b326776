"""Reads and writes the calibration file, which is JSON with a format version."""

from __future__ import annotations

import json
import os
from pathlib import Path
from typing import Any

from lineament.calibration.camera import Calibration
from lineament.errors import LineamentError
from lineament.runtime.atomic_file import replacing

FORMAT = "lineament-calibration"
FORMAT_VERSION = 1
MAX_FILE_KB = 1024
MAX_SIDE_PX = 32768


def read_calibration(path: str | os.PathLike[str]) -> Calibration:
    """Read a calibration file, and refuse one that is damaged or describes no real camera."""
    try:
        with Path(path).open("rb") as file:
            fields = json.loads(file.read(MAX_FILE_KB << 10))
        if fields["format"] != FORMAT or fields["version"] < 1:
            raise ValueError
        if fields["version"] > FORMAT_VERSION:
            raise LineamentError(f"it has format {fields['version']}, and this release reads {FORMAT_VERSION}: upgrade")
        calibration = Calibration.from_map(fields)
        if max(calibration.size) > MAX_SIDE_PX:
            raise ValueError
        return calibration.checked()
    except OSError as error:
        raise LineamentError(f"cannot read the calibration {path}: {error.strerror}") from error
    except (ValueError, KeyError, TypeError, OverflowError, RecursionError) as error:
        raise LineamentError(f"{path} is not a calibration as `lineament calibrate` writes it") from error
    except LineamentError as error:
        raise LineamentError(f"the calibration {path}: {error}") from error


def write_calibration(path: str | os.PathLike[str], calibration: Calibration, **notes: Any) -> None:
    """Write a calibration file atomically. `notes` say how it was fitted, and are not read again."""
    fields = {"format": FORMAT, "version": FORMAT_VERSION, **calibration.as_map(), **notes}
    text = ",\n".join(f"  {json.dumps(key)}: {json.dumps(value)}" for key, value in fields.items())
    try:
        with replacing(Path(path)) as new:
            new.write_text(f"{{\n{text}\n}}\n")
    except OSError as error:
        raise LineamentError(f"cannot write the calibration {path}: {error.strerror}") from error
