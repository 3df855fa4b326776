"""A lesson is what one model is learnt from. This module makes lessons and converts them to and from library rows."""

from __future__ import annotations

import json
import os
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field, replace
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from lineament.calibration.optics import AS_TAUGHT, UNDISTORTED, Optics
from lineament.errors import LineamentError
from lineament.files.drawings import is_drawing, part_names, read_drawing
from lineament.files.pictures import Picture, as_picture
from lineament.library.rows import UNSCALED, ExampleRow, SourceRow, check_name
from lineament.library.sources import SOURCES, DrawingSource, PartPicture, PictureSource, Source, check_offset
from lineament.model.traits import Traits
from lineament.options import Framing, MatchOptions, Polarity
from lineament.records import Box, box_centre

if TYPE_CHECKING:
    from lineament.model.model import Model
    from lineament.picking.grips import Grip, PartGeometry

MAX_EXAMPLES = 32  # A model may have this many examples, counting its first one and its counter-examples.


@contextmanager
def naming_model(name: str) -> Iterator[None]:
    """Put the model's name in front of any `LineamentError` that is raised within the block."""
    try:
        yield
    except LineamentError as error:
        raise LineamentError(f"the model {name!r}: {error}") from error


class FurtherExample(NamedTuple):
    """A picture that was added to a model after its first one."""

    source: PictureSource
    counter: bool = False  # The picture shows something that must not be taken for the part.


@dataclass(frozen=True, slots=True)
class Lesson:
    """One model as the user describes it: its name, its picture or drawing, its options and further examples."""

    name: str
    source: Source
    options: MatchOptions = field(default_factory=MatchOptions)
    traits: Traits = field(default_factory=Traits)
    examples: tuple[FurtherExample, ...] = ()
    # These come from the stored model, and only make learning it again quicker.
    segmentations: Mapping[bytes, bytes] = field(default_factory=dict, repr=False, compare=False)

    def __post_init__(self) -> None:
        if len(self.examples) >= MAX_EXAMPLES:
            raise LineamentError(f"a model may have {MAX_EXAMPLES} examples at most")
        if self.examples and self.source.serves == UNSCALED:
            raise LineamentError("a picture cannot be added to a drawing that was taught with no scale")
        check_name(self.name, "model")
        object.__setattr__(
            self, "options", replace(self.options, inspected=self.traits.inspected, height_mm=self.traits.height_mm)
        )

    @property
    def sources(self) -> list[Source]:
        """The picture or drawing of each example. The first has the number 0."""
        return [self.source, *(each.source for each in self.examples)]

    def sample(self, optics: Optics = AS_TAUGHT, example: int = 0) -> PartPicture:
        """Return an example's picture as a camera would see it. With no optics, it gets the first one's scale."""
        first = self.source
        if example and not optics.px_per_mm:
            optics = first.optics if isinstance(first, PictureSource) else Optics(None, first.px_per_mm)
        return self.sources[example].sample(optics, self.traits.height_mm)

    def samples(self, optics: Optics = AS_TAUGHT) -> list[PartPicture]:
        """Return the picture of each example under these optics."""
        return [self.sample(optics, example) for example in range(1 + len(self.examples))]

    def example_source(
        self, picture: Picture, roi: Box | None = None, mask: Picture | None = None, optics: Optics = AS_TAUGHT
    ) -> PictureSource:
        """Return a region of a picture as the source of a further example.

        With no calibration of its own, a picture of the first one's size gets the first one's calibration.
        """
        if isinstance(picture, str | os.PathLike) and is_drawing(os.fspath(picture)):
            raise LineamentError(f"{picture}: a further example must be a picture, not a drawing")
        first = self.source
        if not optics.rectifier and isinstance(first, PictureSource) and first.optics.rectifier:
            as_sensed = as_picture(picture, colour=True, upright=False)
            if as_sensed.shape[1::-1] == first.frame:
                picture, optics = as_sensed, first.optics
        return PictureSource.framed(picture, Framing(roi), mask, optics)

    def learn(self, samples: Sequence[PartPicture]) -> Model:
        """Learn the model from the pictures that `samples` returned."""
        from lineament.learn.examples import Example, learn_examples

        roles = [(False, True)]
        # What the user has set in an example must not be lost when another calibration makes two sides look alike.
        for number, (source, counter) in enumerate(self.examples, 1):
            has_own_origin = complex(*source.origin) != box_centre(source.roi)
            roles.append((counter, has_own_origin or bool(self.traits.picks_of(number))))
        examples = [
            Example(each.colour_or_grey if self.options.colour else each.picture, each.origin, each.mask, *role)
            for each, role in zip(samples, roles, strict=True)
        ]
        unseen_hole_px = max(each.unseen_hole_px for each in samples)
        options = replace(self.options, unseen_hole_px=unseen_hole_px)
        return learn_examples(self.name, examples, options, self.segmentations)

    def check(self, optics: Optics = AS_TAUGHT) -> None:
        """Refuse a height, tolerance, gauge or pick point that does not suit the part under these optics."""
        with naming_model(self.name):
            optics.magnification(self.traits.height_mm)
            if isinstance(self.source, DrawingSource) and self.source.too_large_for(optics, self.traits.height_mm):
                return
            if self.traits.inspected or self.traits.picks:
                self.geometry(optics)
            for example, _ in self.traits.example_picks:
                self.geometry(optics, example)

    def geometry(self, optics: Optics = AS_TAUGHT, example: int = 0) -> PartGeometry:
        """Build the reference and the pick points of the view whose first example has this number."""
        from lineament.inspection.reference import Reference
        from lineament.picking.grips import Grip, PartGeometry

        traits, source = self.traits, self.sources[example]
        picture, origin, mask, scale, locate, *_ = self.sample(optics, example)
        criteria = (None, ()) if example else (traits.tolerance, traits.gauges)
        if isinstance(source, DrawingSource) and scale:
            reference = Reference.from_shape(source.shape, scale, *criteria)
        else:
            reference = Reference.from_picture(
                picture, *criteria, origin=origin, mask=mask, locate=locate, px_per_mm=scale
            )
        grips = tuple(Grip.of(pick, locate, scale) for pick in traits.picks_of(example))
        for grip in grips:
            check_offset(f"the pick point {grip.name!r}", abs(grip.position) + np.abs(grip.footprint).max(initial=0))
        return PartGeometry(
            reference,
            grips,
            optics.magnification(traits.height_mm),
            first_pick_number=1 + sum(len(traits.picks_of(earlier)) for earlier in range(example)),
            needs_pick=bool(traits.all_picks),
        )

    def grips(self, optics: Optics = AS_TAUGHT, example: int = 0) -> tuple[Grip, ...]:
        """Return the pick points that lie in the numbered example, in pixels from its origin."""
        return self.geometry(optics, example).grips if self.traits.picks_of(example) else ()

    def packed(self) -> SourceRow:
        """Return the lesson as the row that the library stores."""
        placing, data, mask = self.source.packed()
        placing_text, options = (json.dumps(part, sort_keys=True) for part in (placing, asdict(self.options)))
        # Any calibration changes a thick part's picture, because its side walls are removed.
        serves = "" if self.traits.height_mm and self.source.serves == UNDISTORTED else self.source.serves
        if any(each.source.serves != serves for each in self.examples):
            serves = ""
        examples = tuple(map(_packed_example, self.examples))
        traits = self.traits.to_json()
        return SourceRow(self.name, self.source.kind, placing_text, options, traits, serves, data, mask, examples)

    @classmethod
    def unpacked(cls, row: SourceRow, segmentations: Mapping[bytes, bytes] | None = None) -> Lesson:
        """Rebuild a lesson from its stored row."""
        if row.kind not in SOURCES:
            raise LineamentError(f"the model {row.name!r} was taught from a {row.kind} by a later release")
        source = SOURCES[row.kind].unpacked(json.loads(row.placing), row.data, row.mask)
        given = json.loads(row.options)
        options = MatchOptions(**given | {key: tuple(value) for key, value in given.items() if isinstance(value, list)})
        examples = tuple(
            FurtherExample(PictureSource.unpacked(json.loads(each.placing), each.data, each.mask), bool(each.counter))
            for each in row.examples
        )
        return cls(row.name, source, options, Traits.from_json(row.traits), examples, segmentations or {})


def _packed_example(example: FurtherExample) -> ExampleRow:
    """Return a further example as the row that the library stores."""
    placing, data, mask = example.source.packed()
    return ExampleRow(int(example.counter), json.dumps(placing, sort_keys=True), data, mask)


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
        warnings: list[str] = []
        shapes = read_drawing(
            os.fspath(given),
            units=self.units,
            force_units=self.force_units,
            layers=[self.layers] if isinstance(self.layers, str) else self.layers,
            origin=self.framing.origin,
            on_warning=warnings.append,
        )
        if len(shapes) > 1 and (self.traits.gauges or any(pick.at for pick in self.traits.picks)):
            raise LineamentError(
                f"{given}: a gauge, or a pick point other than the origin, is for one part, and the drawing holds "
                f"{len(shapes)}: teach them, and then edit each"
            )
        sources = [DrawingSource(shape, scale, self.optics.key or UNSCALED) for shape in shapes]
        sources[0] = replace(sources[0], warnings=tuple(warnings))  # The user hears of them once for each file.
        return [
            Lesson(each, source, self._options("any"), self.traits)
            for each, source in zip(part_names(name, len(shapes)), sources, strict=True)
        ]

    def _options(self, default_polarity: Polarity) -> MatchOptions:
        """Return the match options, with the default polarity unless the user chose one."""
        return replace(self.options, polarity=self.polarity or default_polarity)
