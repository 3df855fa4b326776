"""Count the good sheet-metal parts that fail inspection and the defective ones that pass.

Each part is taught from a DXF drawing, photographed in one of the simulated finishes, found and inspected.
"""

import argparse
import tempfile
from collections import Counter, defaultdict
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np
import shapely
from shapely import affinity
from shapely.geometry.base import BaseGeometry

from lineament import Library
from lineament.station import Station
from lineament_tools import simulation
from lineament_tools.simulation.defects import add_defect
from lineament_tools.simulation.robot_cell import write_dxf
from lineament_tools.simulation.sheet_metal import FINISHES_AND_BACKGROUNDS, Photo, photograph_sheet_metal

DEFECT_KINDS = ("missing_material", "extra_material", "missing_hole", "extra_hole", "shifted_hole", "hole_size")
PART_SIZE_MM = 80  # Every part is about this far across.
PART_COUNT = 24  # The study has this many different parts.
TOLERANCE_MM = 1.0  # Parts are inspected to this tolerance.
TIGHT_TOLERANCE_PX = 3  # This tolerance applies instead in a tight case.
DEFECT_DEPTH_TOLERANCES = 1.5  # A defect is this many tolerances deep.
BURR_TOLERANCES = 0.3  # A burr, which is no defect, is at most this many tolerances high.


@cache
def part_shape(index: int) -> BaseGeometry:
    """Return a part's shape in millimetres with y down, centred on its box. Even ones are blanks with screw holes."""
    if index % 2:
        return simulation.part(index // 2, size=PART_SIZE_MM).shape
    rng = np.random.default_rng(index)
    width = 64
    height = rng.uniform(36, 48)
    leg = rng.uniform(14, 20)
    cut = [(leg, leg, 99, 99), (leg, leg, width - 1.2 * leg, 99), (2 * leg, 1.4 * leg, 99, 99)][index // 2 % 3]
    radius = rng.uniform(0.2, 4)
    body: BaseGeometry = (shapely.box(0, 0, width, height) - shapely.box(*cut)).buffer(-radius).buffer(radius)
    for x, y, length in [(leg / 2, leg / 2, 0), (leg / 2, height - leg / 2, 0), (width - leg / 2 - 9, leg / 2, 9)]:
        body -= shapely.LineString([(x, y), (x + length, y)]).buffer(rng.uniform(1.6, 3.5))
    return affinity.translate(body, -width / 2, -height / 2)


@dataclass(frozen=True)
class InspectionCase:
    """A photograph of one good or defective part, with its ground truth."""

    index: int  # The part's number.
    look: tuple[str, str]  # The finish and the background.
    px_per_mm: float
    tolerance_mm: float
    photo: Photo
    defect: tuple[float, float]  # The defect's position in the frame, or the centre of a good part.


def simulate_case(
    seed: int, kind: str | None = None, across_px: int = 200, tight: bool = False, look: tuple[str, str] | None = None
) -> InspectionCase:
    """Simulate a part with a defect of the given kind, or a good part.

    A `tight` case has an exact scale, a camera that looks straight down, and the tight tolerance.
    """
    rng = np.random.default_rng([seed, DEFECT_KINDS.index(kind) + 1 if kind else 0, across_px])
    look = look or FINISHES_AND_BACKGROUNDS[seed % len(FINISHES_AND_BACKGROUNDS)]
    px_per_mm = across_px / PART_SIZE_MM
    tolerance_mm = TIGHT_TOLERANCE_PX / px_per_mm if tight else TOLERANCE_MM
    made = None
    while made is None:
        index = int(rng.integers(PART_COUNT))
        made = add_defect(part_shape(index), kind, DEFECT_DEPTH_TOLERANCES * tolerance_mm, rng, PART_SIZE_MM / 200)
    shape, defect = made
    side = int(1.4 * across_px)
    photo = photograph_sheet_metal(shape, px_per_mm, look, rng, (side, side), not tight, BURR_TOLERANCES * tolerance_mm)
    return InspectionCase(index, look, px_per_mm, tolerance_mm, photo, photo.place(defect.x, defect.y))


def write_part_drawing(path: Path, index: int) -> Path:
    """Write a part's DXF drawing, in which y points up, and return the path."""
    return write_dxf(path, affinity.scale(part_shape(index), 1, -1, origin=(0, 0)))


@cache
def _taught_station(folder: Path, indices: tuple[int, ...], px_per_mm: float, tolerance_mm: float) -> Station:
    """Return a station that has been taught the given parts from their drawings."""
    library = Library(folder / f"{hash((indices, px_per_mm, tolerance_mm))}.db", create=True)
    for index in indices:
        path = write_part_drawing(folder / "part.dxf", index)
        library.teach(str(index), path, px_per_mm=px_per_mm, tolerance=f"{tolerance_mm}mm")
    return library.station()


def _outcome(folder: Path, sample: InspectionCase, teach_all_parts: bool) -> str:
    """Find and inspect the part, and return the heading under which the outcome is counted."""
    indices = tuple(range(PART_COUNT)) if teach_all_parts else (sample.index,)
    station = _taught_station(folder, indices, sample.px_per_mm, sample.tolerance_mm)
    detections = station.find(sample.photo.image).detections
    if not detections:
        return "not found"
    if [detection.model for detection in detections] != [str(sample.index)]:
        ambiguous = all(detection.ambiguous for detection in detections)
        return "misnamed or doubled, as ambiguous" if ambiguous else "misnamed or doubled"
    inspection = detections[0].inspection
    assert inspection is not None
    if inspection.passed:
        return "passed"
    return "defective" if inspection.defects else "unseen"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("count", type=int, help="the number of good parts, and also of defective ones")
    parser.add_argument("--first", type=int, default=0, help="the first seed")
    parser.add_argument("--across", type=int, default=200, help="a part's size in pixels")
    parser.add_argument("--tight", action="store_true", help="use an exact camera and a tolerance of 3 px")
    parser.add_argument("--among", action="store_true", help="teach all parts, half of which are very similar")
    arguments = parser.parse_args()
    outcomes: defaultdict[tuple[str, str], Counter[str]] = defaultdict(Counter)
    with tempfile.TemporaryDirectory() as folder:
        for seed in range(arguments.first, arguments.first + arguments.count):
            for kind in (None, DEFECT_KINDS[seed // len(FINISHES_AND_BACKGROUNDS) % len(DEFECT_KINDS)]):
                sample = simulate_case(seed, kind, arguments.across, arguments.tight)
                outcome = _outcome(Path(folder), sample, arguments.among)
                for group in ("all", sample.look[1], *([kind] if kind else [])):
                    outcomes["defective" if kind else "good", group][outcome] += 1
    for (truth, group), counts in sorted(outcomes.items()):
        print(f"{truth}, {group}: {dict(counts.most_common())}")


if __name__ == "__main__":
    main()
