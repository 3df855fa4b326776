"""Reads YOLO's labels: a text file for each picture, with upright boxes, oriented boxes or polygons."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

import yaml

from lineament.errors import LineamentError
from lineament.files.csv_table import reading_text
from lineament_tools.evaluation.labels import Label, Labels, PictureFinder, caseless, check_label_count

CLASS_FILES = ("classes.txt", "obj.names", "data.yaml", "dataset.yaml")  # The class names are looked for in these.
CLASS_FILE_LEVELS = 2  # They are looked for in the labels' folder, and in this many folders above it.
MAX_FILE_KB = 4096  # A larger file of labels or of class names is refused.
MAX_OVERHANG_SHARE = 0.5  # A box may reach this share of the picture's size beyond its border.


def read_yolo(folder: Path, classes: Path | None, pictures: Sequence[Path]) -> tuple[Labels, list[Path]]:
    """Return the labels in and below a folder, and the text files that belong to none of the pictures."""
    classes = classes or _class_file(folder)
    names = _read_class_names(classes)
    finder, stems = PictureFinder(pictures), {caseless(picture.stem) for picture in pictures}
    labels: Labels = {}
    unmatched = []
    for file in sorted(folder.rglob("*")):
        if file.suffix.lower() != ".txt" or file.name.startswith(".") or file.samefile(classes):
            continue
        if caseless(file.stem) not in stems:
            unmatched.append(file)
            continue
        # The usual layout has the labels under `labels` where it has the pictures under `images`.
        picture = finder.find("/".join("images" if part == "labels" else part for part in file.parts))
        if picture in labels:
            raise LineamentError(f"{file} is the second file of labels for {picture}")
        with reading_text(file, MAX_FILE_KB) as text:
            rows = [(line, row.split()) for line, row in enumerate(text.splitlines(), 1)]
            labels[picture] = [_label(words, names, line) for line, words in rows if words]
            check_label_count(len(labels[picture]))
    if not labels:
        raise LineamentError(f"{folder} holds no .txt file that is named like one of the pictures")
    return labels, unmatched


def _class_file(folder: Path) -> Path:
    """Return the nearest file of class names."""
    for parent in (folder, *folder.resolve().parents[:CLASS_FILE_LEVELS]):
        for name in CLASS_FILES:
            if (parent / name).is_file():
                return parent / name
    raise LineamentError(f"there is no {' or '.join(CLASS_FILES)} in or above {folder}: give --classes FILE")


def _read_class_names(path: Path) -> dict[str, str]:
    """Map each class number, as text, to its name. The file has a name on each line, or is YAML with `names`."""
    with reading_text(path, MAX_FILE_KB) as text:
        names: object = [line.strip() for line in text.strip().splitlines()]
        if path.suffix.lower() in (".yaml", ".yml"):
            try:  # This loader keeps names such as `no` or `007` as text.
                names = yaml.load(text, yaml.BaseLoader)["names"]
            except yaml.MarkedYAMLError as error:
                line = error.problem_mark.line + 1 if error.problem_mark else 1
                raise LineamentError(f"line {line} is not valid YAML: {error.problem}") from error
            except (yaml.YAMLError, LookupError, TypeError, RecursionError) as error:
                raise LineamentError("this is not YAML with a list or map of `names`") from error
        by_number = {str(number): name for number, name in enumerate(names)} if isinstance(names, list) else names
        if not isinstance(by_number, dict) or not all(isinstance(name, str) for name in by_number.values()):
            raise LineamentError("`names` must be a list of names, or a map from numbers to names")
        return by_number


def _label(words: list[str], names: dict[str, str], line: int) -> Label:
    """Read a class with a box's centre, width and height, or with corners. A confidence at the end is ignored."""
    try:
        class_number, *numbers = map(float, words)
    except ValueError:
        class_number, numbers = 0, []
    if len(numbers) < 4:
        raise LineamentError(f"line {line} must hold a class number and then x, y, width and height, or corners")
    if not (name := names.get(f"{class_number:g}")):
        raise LineamentError(f"line {line}: class {class_number:g} has no name")
    points = [complex(x, y) for x, y in zip(numbers[::2], numbers[1::2], strict=False)]
    oriented = len(points) > 2
    if not oriented:
        centre, half = points[0], points[1] / 2
        points = [centre - half, centre + half.conjugate(), centre + half, centre - half.conjugate()]
    if not all(abs(share - 0.5) <= 0.5 + MAX_OVERHANG_SHARE for each in points for share in (each.real, each.imag)):
        raise LineamentError(f"line {line}: the numbers must be shares of the picture's size, from 0 to 1")
    return Label(name, 0j, corners=tuple(points), oriented=oriented)
