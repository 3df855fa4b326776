"""What teaching reports about each model."""

from __future__ import annotations

import json
from dataclasses import dataclass
from typing import Self

from lineament.library.rows import DerivedRow, SourceRow
from lineament.records import Point


@dataclass(frozen=True, slots=True)
class Learnt:
    """A summary of one model that has just been taught, changed or imported."""

    name: str
    size: tuple[int, int]  # This is the width and height in pixels.
    symmetry: int
    findable: bool
    size_mm: Point | None = None  # Only a drawing has a size in millimetres.
    duplicates: str | None = None  # This names a model that the recogniser cannot tell from this one.
    mirror_symmetric: bool = False  # The model may lie face down, and looks the same when it does.
    examples: int = 1  # This includes the first example.
    counter_examples: int = 0
    views: int = 1
    added_views: tuple[int | None, ...] = ()  # Each added example shows this view. A counter-example has None.
    drawing_warnings: tuple[str, ...] = ()  # These say what was guessed, repaired or left out in its drawing.
    view_changes: tuple[str, ...] = ()  # These say which views an edit has renumbered, and what it has dropped.

    @classmethod
    def of(cls, source: SourceRow, derived: DerivedRow) -> Self:
        """Summarise a model's rows."""
        placing = json.loads(source.placing)
        size_mm = placing.get("size_mm")
        counter_examples = sum(example.counter for example in source.examples)
        return cls(
            source.name,
            (derived.width, derived.height),
            derived.symmetry,
            derived.findable,
            size_mm and tuple(size_mm),
            mirror_symmetric=derived.mirror_symmetric,
            examples=1 + len(source.examples) - counter_examples,
            counter_examples=counter_examples,
            views=derived.views,
            drawing_warnings=tuple(placing.get("warnings", ())),
        )

    @property
    def warning(self) -> str | None:
        """The warnings about the model and its drawing as one text, or None."""
        warnings = [f"{self.name!r}: {warning}" for warning in self.drawing_warnings + self.view_changes]
        if not self.findable:
            return "; ".join([*warnings, f"{self.name!r} has too few edges to be found"])
        if self.duplicates is not None:
            warnings.append(f"{self.name!r} duplicates {self.duplicates!r}: they cannot be told apart")
        if self.mirror_symmetric:
            warnings.append(f"{self.name!r} is mirror-symmetric, so it is reported as face up even when it is flipped")
        return "; ".join(warnings) or None
