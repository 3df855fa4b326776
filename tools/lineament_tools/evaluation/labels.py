"""Labels say which parts a picture shows. This module reads them from CSV and from confirmed results."""

from __future__ import annotations

import json
import math
import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, TypeAlias

from lineament.errors import LineamentError
from lineament.files.csv_table import decimal_marks, parse_number, reading_text, table_rows

MAX_FILE_MB = 256  # A larger file of labels is refused.
MAX_LABELS_PER_PICTURE = 10_000
MAX_COORDINATE_PX = 1e7  # A label's numbers may not be larger than this.

_NUMBER_UNITS = {"x": "px", "y": "px", "angle": "°", "size": "px"}
_FLAGS = {"yes": True, "true": True, "1": True, "no": False, "false": False, "0": False, "": None}
_SPREADSHEET_ESCAPE = re.compile(r"^'(?=\s*[-=+@])")  # `find --csv` writes this before text that looks like a formula.
_RESULT_START = re.compile(r"[^\s\[\],]")  # Between results there may be white space and the punctuation of a list.
_MALFORMED_RESULT_ERRORS = (ValueError, LookupError, TypeError, AttributeError, OverflowError, RecursionError)


@dataclass(frozen=True, slots=True)
class Label:
    """One part in a picture. Its position is the model's origin, or with `corners` the centre of a box."""

    model: str
    position: complex  # This is x + iy in pixels.
    angle: float | None = None
    size: float | None = None  # This is the part's length in pixels.
    flipped: bool | None = None
    corners: tuple[complex, ...] = ()  # These are in shares of the picture's width and height.
    oriented: bool = False  # The corners are those of a rotated box or a polygon.
    axis_deg: float | None = None  # An elongated, oriented box lies in this direction.

    def __post_init__(self) -> None:
        numbers = (self.position.real, self.position.imag, self.angle or 0, self.size or 0)
        if not all(abs(number) <= MAX_COORDINATE_PX for number in numbers):
            raise LineamentError(f"a label's numbers must lie within ±{MAX_COORDINATE_PX:g}")
        if self.size is not None and self.size <= 0:
            raise LineamentError("a label's size must be positive")


Labels: TypeAlias = dict[Path, list[Label]]  # A picture with an empty list is known to show no part.


def caseless(name: str) -> str:
    """Return a name in a form that ignores letter case, and how a system composes accents."""
    return unicodedata.normalize("NFKC", name).casefold()


class PictureFinder:
    """Finds the picture that a label names, also under another letter case, folder or suffix."""

    def __init__(self, pictures: Sequence[Path]) -> None:
        # Each picture is listed under its stem with its folder's name, and under its stem with None.
        self._index: dict[tuple[str, str | None], list[Path]] = defaultdict(list)
        for picture in pictures:
            for folder in (caseless(picture.parent.name), None):
                self._index[caseless(picture.stem), folder].append(picture)

    def _candidates(self, named: Path, folder: str | None) -> list[Path]:
        return [each for stem in (named.stem, named.name) for each in self._index.get((caseless(stem), folder), ())]

    def find(self, text: str) -> Path:
        """Return the picture whose path ends most like the given one. Refuse a name that fits none or several."""
        named = Path(text.replace("\\", "/"))
        in_folder = self._candidates(named, caseless(named.parent.name)) if named.parent.name else []
        candidates = in_folder or self._candidates(named, None)
        if not candidates:
            raise LineamentError(f"the folder has no picture {text[:200]!r}")
        ranks = {picture: _path_match(named, picture) for picture in candidates}
        highest = max(ranks.values())
        best = [picture for picture, rank in ranks.items() if rank == highest]
        if len(best) > 1:
            raise LineamentError(f"{text!r} could be {best[0]} or {best[1]}")
        return best[0]


def _path_match(named: Path, picture: Path) -> tuple[int, bool, bool, int]:
    """Rank a picture by how many of the named folders it lies in, then by its name, and then by its nearness."""
    pairs = zip(reversed(named.parent.parts), reversed(picture.parent.parts), strict=False)
    same = [caseless(one) == caseless(other) for one, other in pairs]
    shared = [*same, False].index(False)
    depth = len(picture.parts) if all(same) else 0  # A path that fits whole starts at the folder, and not below it.
    return shared, named.name == picture.name, caseless(named.name) == caseless(picture.name), -depth


def read_labels(path: Path, pictures: Sequence[Path]) -> Labels:
    """Read a CSV table of labels, or confirmed results as JSON."""
    labels: Labels = {}
    finder = PictureFinder(pictures)
    named: dict[str, Path] = {}
    with reading_text(path, MAX_FILE_MB << 10) as text:
        is_json = path.suffix.lower() in (".json", ".jsonl") or re.match(r"[\s\[]*\{", text)
        for line, file, own in (_confirmed_results if is_json else _csv_rows)(text):
            try:
                if file not in named:
                    named[file] = finder.find(file)
                labels.setdefault(named[file], []).extend(own)
                check_label_count(len(labels[named[file]]))
            except LineamentError as error:
                raise LineamentError(f"line {line}: {error}") from error
        if not labels:
            raise LineamentError("there are no labels")
    return labels


def check_label_count(count: int) -> None:
    if count > MAX_LABELS_PER_PICTURE:
        raise LineamentError(f"a picture may have {MAX_LABELS_PER_PICTURE:,} labels at most")


def _csv_rows(text: str) -> Iterator[tuple[int, str, list[Label]]]:
    """Yield each row's line, file and label. A row with only a file has no label."""
    rows = table_rows(text, ("file", "model", "x", "y"), ("angle", "size", "flipped"))
    marks = decimal_marks([row[column] for row in rows.values() for column in _NUMBER_UNITS])
    for line, row in rows.items():
        file, model = (_SPREADSHEET_ESCAPE.sub("", row[column]) for column in ("file", "model"))
        if "\N{REPLACEMENT CHARACTER}" in file + model:
            raise LineamentError(f"line {line} is not in UTF-8: save the file as CSV UTF-8")
        if not (file or model or re.search(r"\d", "".join(row.values()))):  # The row gives the units.
            continue
        if not file or (not model and (row["x"] or row["y"])):
            raise LineamentError(f"line {line} names no {'model' if file else 'file'}")
        if not model:
            yield line, file, []
            continue
        x, y, angle, size = (
            parse_number(row[column], marks, line, column, unit) if row[column] or column in "xy" else None
            for column, unit in _NUMBER_UNITS.items()
        )
        if row["flipped"].lower() not in _FLAGS:
            raise LineamentError(f"line {line}: flipped must be yes or no, not {row['flipped'][:40]!r}")
        try:
            label = Label(model, complex(x or 0, y or 0), angle, size, _FLAGS[row["flipped"].lower()])
        except LineamentError as error:
            raise LineamentError(f"line {line}: {error}") from error
        yield line, file, [label]


def _confirmed_results(text: str) -> Iterator[tuple[int, str, list[Label]]]:
    """Yield the line, file and labels of each result of `find --json`. An editor may have indented or listed them."""
    decoder, line, start, end = json.JSONDecoder(), 1, 0, 0
    while next_result := _RESULT_START.search(text, end):
        line, start = line + text.count("\n", start, next_result.start()), next_result.start()
        try:
            result, end = decoder.raw_decode(text, start)
            if result.get("status") != "error":  # A picture that could not be searched confirms nothing.
                yield line, str(result["file"]), [_confirmed_part(part) for part in result["detections"]]
        except json.JSONDecodeError as error:
            raise LineamentError(f"line {error.lineno} is not valid JSON: {error.msg}") from error
        except (*_MALFORMED_RESULT_ERRORS, LineamentError) as error:
            cause = f"it lacks {error}" if isinstance(error, KeyError) else f"{error!s:.100}"
            raise LineamentError(f"line {line} is not a result as `find --json` prints it: {cause}") from error


def _confirmed_part(part: dict[str, Any]) -> Label:
    label = Label(str(part["model"]), complex(float(part["x"]), float(part["y"])), flipped=part.get("flipped"))
    angle = float(part.get("angle", math.nan))
    return replace(label, angle=angle) if math.isfinite(angle) else label
