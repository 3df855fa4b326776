"""A lesson is what one model is learnt from. This module makes lessons and converts them to and from library rows."""

from __future__ import annotations

import json
import os
import unicodedata
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field, replace
from typing import TYPE_CHECKING

from lineament.calibration.optics import AS_TAUGHT, UNDISTORTED, Optics
from lineament.errors import LineamentError
from lineament.files.drawings import is_drawing, part_names, read_drawing
from lineament.files.pictures import Picture
from lineament.library.sources import SOURCES, DrawingSource, PartPicture, PictureSource, Source
from lineament.library.store import UNSCALED, SourceRow
from lineament.model.traits import Traits
from lineament.options import Framing, MatchOptions, Polarity

if TYPE_CHECKING:
    from lineament.picking.grips import PartGeometry

MAX_NAME_CHARACTERS = 255


@contextmanager
def naming_model(name: str) -> Iterator[None]:
    """Put the model's name in front of any `LineamentError` that is raised within the block."""
    try:
        yield
    except LineamentError as error:
        raise LineamentError(f"the model {name!r}: {error}") from error


@dataclass(frozen=True, slots=True)
class Lesson:
    """One model as the user describes it: its name, its picture or drawing, and its options."""

    name: str
    source: Source
    options: MatchOptions = field(default_factory=MatchOptions)
    traits: Traits = field(default_factory=Traits)

    def __post_init__(self) -> None:
        if not self.name.strip() or len(self.name) > MAX_NAME_CHARACTERS:
            raise LineamentError(f"a model's name needs 1 to {MAX_NAME_CHARACTERS} characters")
        if any(unicodedata.category(character) in ("Cc", "Cs") for character in self.name):
            raise LineamentError(f"the name {self.name!r} holds control characters or bytes that are no text")
        object.__setattr__(
            self, "options", replace(self.options, inspected=self.traits.inspected, height_mm=self.traits.height_mm)
        )

    def sample(self, optics: Optics = AS_TAUGHT) -> PartPicture:
        """Return the part's picture as a camera with these optics would see it."""
        return self.source.sample(optics, self.traits.height_mm)

    def geometry(self, optics: Optics = AS_TAUGHT) -> PartGeometry:
        """Build the inspection reference and the pick points of the part under these optics."""
        from lineament.inspection.reference import Reference
        from lineament.picking.grips import Grip, PartGeometry

        picture, origin, mask, scale, locate, _ = self.sample(optics)
        criteria = self.traits.tolerance, self.traits.gauges
        if isinstance(self.source, DrawingSource) and scale:
            reference = Reference.from_shape(self.source.shape, scale, *criteria)
        else:
            reference = Reference.from_picture(
                picture, *criteria, origin=origin, mask=mask, locate=locate, px_per_mm=scale
            )
        grips = tuple(Grip.of(pick, locate, scale) for pick in self.traits.picks)
        return PartGeometry(reference, grips, optics.magnification(self.traits.height_mm))

    def packed(self) -> SourceRow:
        """Return the lesson as the row that the library stores."""
        placing, data, mask = self.source.packed()
        placing_text, options = (json.dumps(part, sort_keys=True) for part in (placing, asdict(self.options)))
        # Any calibration changes a thick part's picture, because its side walls are removed.
        serves = "" if self.traits.height_mm and self.source.serves == UNDISTORTED else self.source.serves
        return SourceRow(self.name, self.source.kind, placing_text, options, self.traits.to_json(), serves, data, mask)

    @classmethod
    def unpacked(cls, row: SourceRow) -> Lesson:
        """Rebuild a lesson from its stored row."""
        if row.kind not in SOURCES:
            raise LineamentError(f"the model {row.name!r} was taught from a {row.kind} by a later release")
        source = SOURCES[row.kind].unpacked(json.loads(row.placing), row.data, row.mask)
        given = json.loads(row.options)
        options = MatchOptions(**given | {key: tuple(value) for key, value in given.items() if isinstance(value, list)})
        return cls(row.name, source, options, Traits.from_json(row.traits))


@dataclass(frozen=True, slots=True, eq=False)
class Teaching:
    """The options of `lineament teach`, which make lessons of pictures and drawings alike."""

    options: MatchOptions = field(default_factory=MatchOptions)
    polarity: Polarity | None = None  # None means the polarity of `options` for a picture, and "any" for a drawing.
    traits: Traits = field(default_factory=Traits)
    optics: Optics = AS_TAUGHT
    framing: Framing = field(default_factory=Framing)
    mask: Picture | None = None
    units: str | None = None
    force_units: bool = False
    layers: Collection[str] = ()

    def lessons(self, name: str, given: Picture) -> list[Lesson]:
        """Return one lesson for a picture or an array, or one for each part of a drawing."""
        scale = self.optics.scale(self.traits.height_mm)
        if not (isinstance(given, str | os.PathLike) and is_drawing(os.fspath(given))):
            source = PictureSource.framed(given, self.framing, self.mask, self.optics)
            return [Lesson(name, source, self._options(self.options.polarity), self.traits)]
        if self.framing.roi or self.mask is not None:
            raise LineamentError(f"{given}: a region or a mask is for a picture; of a drawing, choose layers")
        shapes = read_drawing(
            os.fspath(given),
            units=self.units,
            force_units=self.force_units,
            layers=[self.layers] if isinstance(self.layers, str) else self.layers,
            origin=self.framing.origin,
        )
        return [
            Lesson(each, DrawingSource(shape, scale, self.optics.key or UNSCALED), self._options("any"), self.traits)
            for each, shape in zip(part_names(name, len(shapes)), shapes, strict=True)
        ]

    def _options(self, default_polarity: Polarity) -> MatchOptions:
        """Return the match options, with the default polarity unless the user chose one."""
        return replace(self.options, polarity=self.polarity or default_polarity)
