"""Searching picture files in a worker, which may run on another machine."""

from __future__ import annotations

from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple, Self

from lineament import Job, Optics, SearchOptions
from lineament.errors import LineamentError
from lineament.files.pictures import decode_pixels, read_picture_bytes, to_8_bit
from lineament.runtime.arrays import Grey
from lineament_tools.batch.workspace import Workspace

if TYPE_CHECKING:
    from lineament import Station


class PictureFile(NamedTuple):
    """A picture's path, with its bytes or with the error that kept them from being read."""

    name: str
    data: bytes | LineamentError

    @classmethod
    def read(cls, name: str) -> Self:
        try:
            return cls(name, read_picture_bytes(name))
        except LineamentError as error:
            return cls(name, error)


@dataclass(frozen=True)
class SearchSetup:
    """How the pictures of a batch are searched."""

    library: Path
    optics: Optics
    options: SearchOptions
    job: Job = field(default_factory=Job)

    def station(self, workspace: Workspace) -> Station:
        """Return the library's models, and refuse a job that expects a model which it lacks."""
        station = workspace.station(self.library, self.optics)
        station.check(self.job)
        return station

    def decode(self, file: PictureFile, *, colour: bool) -> Grey | LineamentError:
        """Return a file's picture, or the error that keeps it from being searched."""
        if isinstance(file.data, LineamentError):
            return file.data
        try:
            image = to_8_bit(decode_pixels(file.data, upright=not self.optics.rectifier, colour=colour), colour)
            self.optics.check_size(*image.shape[1::-1])
        except LineamentError as error:
            return LineamentError(f"{file.name}: {error}")
        return image
