"""One evaluation: searching the pictures, and adding up the score, the comparison and the repeatability."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import groupby
from operator import attrgetter
from pathlib import Path
from typing import Any, NamedTuple

from lineament import Library
from lineament.errors import LineamentError
from lineament.library.documents import FORMER_NAME
from lineament_tools.batch.pictures import PictureFile, SearchSetup
from lineament_tools.batch.workers import Workers
from lineament_tools.evaluation.boxes import label_in_pixels
from lineament_tools.evaluation.error_cards import ErrorCard, error_cards
from lineament_tools.evaluation.labels import Label, Labels, caseless
from lineament_tools.evaluation.matching import Tolerances
from lineament_tools.evaluation.repeatability import Repeatability
from lineament_tools.evaluation.score import Counts, Score, label_map
from lineament_tools.evaluation.searching import Part, Searched, search_picture
from lineament_tools.terminal import console

MAX_CARDS = 500  # The report shows this many errors, the wrong reports first.


@dataclass(frozen=True)
class Requirements:
    """The rates that a library must reach, in percent of the labels. None requires nothing."""

    min_found_pct: float | None = None
    max_wrong_pct: float | None = None

    def failures(self, counts: Counts) -> list[str]:
        """Say which requirements the counts do not meet."""
        failures = []
        if self.min_found_pct is not None and (counts.found_pct or 0) < self.min_found_pct:
            failures.append(
                f"{counts.found:,} of {counts.labelled:,} parts are found, and {self.min_found_pct:g}% must be"
            )
        if self.max_wrong_pct is not None and 100 * counts.wrong / max(counts.labelled, 1) > self.max_wrong_pct:
            wrong = console.format_count(counts.wrong, "wrong report")
            failures.append(f"{counts.labelled:,} parts give {wrong}, and {self.max_wrong_pct:g}% are allowed")
        return failures


class _PictureScore(NamedTuple):
    """What a comparison needs to know of one library on one picture."""

    labels: dict[int, tuple[Label, bool]]  # Each label's index maps to it, and to whether it was found.
    wrong: list[Part]


class _LabelledLibrary:
    """One library's score, and the names that it has for the labels' models."""

    def __init__(self, setup: SearchSetup, library: Library, labels: Labels, tolerances: Tolerances) -> None:
        taught = frozenset(library.names())
        self.score = Score(taught, tolerances, setup.options.min_confidence)
        self._chosen = setup.options.models
        self._names = {}
        by_caseless_name = defaultdict(list)
        for name in taught:
            by_caseless_name[caseless(name)].append(name)
        for name in sorted({label.model for own in labels.values() for label in own} - taught):
            alike = by_caseless_name[caseless(name)]
            present = alike[0] if len(alike) == 1 else library.documents.get(FORMER_NAME, name)
            if present in taught:
                self._names[name] = str(present)
                console.warn(f"the labels of {name!r} are taken for the model {present!r} of {library.path}")
            elif not self._chosen:
                console.warn(f"{library.path} has no model {name!r}, so its labels count as missed")

    def add(self, file: str, labels: Sequence[Label], searched: Searched) -> _PictureScore:
        """Count one picture. When only some models are searched for, only their labels count."""
        named = {
            index: replace(each, model=self._names.get(each.model, each.model)) for index, each in enumerate(labels)
        }
        counted = {index: each for index, each in named.items() if not self._chosen or each.model in self._chosen}
        in_pixels = [label_in_pixels(label, *searched.size) for label in counted.values()]
        found, errors = self.score.add(file, in_pixels, searched)
        outcomes = {index: (in_pixels[number], number in found) for number, index in enumerate(counted)}
        return _PictureScore(outcomes, [error.part for error in errors if error.part and error.wrong])


class Evaluation:
    """Measures a library on pictures. A second setup is the baseline that the first is compared with."""

    def __init__(
        self,
        workers: Workers,
        folder: Path,
        setups: Sequence[SearchSetup],
        labels: Labels | None,
        tolerances: Tolerances,
    ) -> None:
        self._workers, self._setups, self._labels = workers, setups, labels or {}
        self._folder = folder
        self._libraries = [
            _LabelledLibrary(setup, workers.workspace.library(setup.library), labels, tolerances)
            for setup in setups
            if labels is not None
        ]
        self.score = self._libraries[0].score if self._libraries else None
        self.unreadable: list[str] = []
        self._pictures = 0
        self._changes: dict[str, list[dict[str, Any]]] = {"newly_wrong": [], "newly_missed": [], "newly_found": []}
        self._repeatability: Repeatability | None = None

    def run(self, pictures: Sequence[Path], *, with_thresholds: bool, with_repeatability: bool) -> None:
        """Search the pictures and add up their results. One that cannot be read is left out, and noted."""
        self._repeatability = Repeatability() if with_repeatability else None
        search = partial(search_picture, self._setups, with_thresholds)
        outcomes = self._workers.map(search, (PictureFile.read(str(each)) for each in pictures), len(pictures))
        for outcome, picture in zip(
            console.progress(outcomes, len(pictures), "Searching", "pictures"), pictures, strict=True
        ):
            if isinstance(outcome, LineamentError):
                self.unreadable.append(str(outcome))
                continue
            self._pictures += 1
            if self._repeatability:
                self._repeatability.add(outcome[0].parts)
            if self._libraries:
                self._add_labelled(picture, outcome)

    def _add_labelled(self, picture: Path, outcomes: Sequence[Searched]) -> None:
        file = str(picture.relative_to(self._folder))
        now, *baseline = (
            library.add(file, self._labels[picture], searched)
            for library, searched in zip(self._libraries, outcomes, strict=True)
        )
        for before in baseline:
            for index, (label, found) in now.labels.items():
                if found != (index in before.labels and before.labels[index][1]):
                    self._changes["newly_found" if found else "newly_missed"].append({"file": file, **label_map(label)})
            for part in now.wrong:
                if not any(part.is_same_as(earlier) for earlier in before.wrong):
                    self._changes["newly_wrong"].append(
                        {"file": file, **label_map(Label(part.detection.model, part.origin))}
                    )

    def cards(self) -> list[ErrorCard]:
        """Make a thumbnail and find the cause for each of the first errors."""
        errors = sorted(self.score.errors if self.score else (), key=lambda each: not each.error.wrong)[:MAX_CARDS]
        by_file = [
            (file, list(own)) for file, own in groupby(sorted(errors, key=attrgetter("file")), attrgetter("file"))
        ]
        items = ((PictureFile.read(str(self._folder / file)), own) for file, own in by_file)
        outcomes = self._workers.map(partial(error_cards, self._setups[0]), items, len(by_file))
        cards = [card for own in console.progress(outcomes, len(by_file), "Explaining", "pictures") for card in own]
        return sorted(cards, key=lambda card: not card.error.wrong)

    def as_map(self, requirements: Requirements) -> dict[str, Any]:
        """Return all results as plain data for JSON and for the report."""
        fields: dict[str, Any] = {"pictures": self._pictures, "unreadable": self.unreadable}
        if self.score:
            fields |= self.score.as_map()
            if requirements != Requirements():
                failures = requirements.failures(self.score.total)
                fields |= {"pass": not (failures or self.unreadable), "failures": failures}
        for baseline in self._libraries[1:]:
            fields |= {"baseline": baseline.score.as_map(), **self._changes}
        if self._repeatability:
            fields["repeatability"] = self._repeatability.as_maps()
        return fields
