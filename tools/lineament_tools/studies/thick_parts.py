"""Measure how many thick parts are found in the simulated robot cell, and how exactly in the robot's millimetres.

python -m lineament_tools.studies.thick_parts [--frames 24] [--seed 1]
"""

from __future__ import annotations

import argparse
import math
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from shapely import affinity
from shapely.geometry.base import BaseGeometry

from lineament import Library
from lineament.calibration.board import Board, fit_board
from lineament.calibration.file import read_calibration, write_calibration
from lineament.calibration.points import fit_points
from lineament_tools import simulation
from lineament_tools.simulation.robot_cell import LOOKS, RobotCell, place_in_world, write_dxf
from lineament_tools.terminal import console

CELL = RobotCell()
HEIGHT_MM = 10.0
PART_SIZE_MM = 80
PLACES = (335 - 195j, 560 - 175j, 340 - 45j, 545 - 25j)  # One part lies near each of these points of the table.
JITTER_MM = 10.0  # It lies up to this far from it in x and in y.
BOX_SIDE_PX = 330  # A part is taught from a square of this side.
MAX_ERROR_MM = 1.0  # A report that is farther from its part than this is wrong.
MAX_ERROR_DEG = 2.0  # A report whose angle differs by more than this is wrong.


def calibrate(path: Path) -> Path:
    """Calibrate the lens from board pictures and the table from touched points, as a user would."""
    lens = fit_board(Board(), {str(k): Board().corners(picture) for k, picture in enumerate(CELL.boards())})
    pixels, world = (points @ (1, 1j) for points in CELL.calibration_points())
    write_calibration(path, fit_points(pixels, world, CELL.size, lens.calibration).calibration)
    return path


def teach_from_drawings(library: Library, shapes: list[BaseGeometry]) -> list[float]:
    """Teach each shape from a DXF file. Return the world angle of each model's angle 0."""
    for number, shape in enumerate(shapes):
        library.teach(str(number), write_dxf(library.path.with_name("part.dxf"), shape), height_mm=HEIGHT_MM)
    return [0.0] * len(shapes)


def teach_from_picture(library: Library, shapes: list[BaseGeometry], look: str, calibration: Path) -> list[float]:
    """Teach each shape from a box in one picture. Return the world angle of each model's angle 0."""
    placed = [place_in_world(shape, place.real, place.imag, 0) for shape, place in zip(shapes, PLACES, strict=True)]
    picture = CELL.picture(placed, HEIGHT_MM, 0, *LOOKS[look])
    origins = CELL.project([(place.real, place.imag) for place in PLACES], HEIGHT_MM)
    for number, (x, y) in enumerate(origins.tolist()):
        roi = round(x - BOX_SIDE_PX / 2), round(y - BOX_SIDE_PX / 2), BOX_SIDE_PX, BOX_SIDE_PX
        library.teach(str(number), picture, roi=roi, origin=(x, y), height_mm=HEIGHT_MM, calibration=calibration)
    return list(np.angle(read_calibration(calibration).steps(origins @ (1, 1j))[0], deg=True).tolist())


def errors(calibration: Path, look: str, drawn: bool, frames: int, seed: int) -> Iterator[tuple[float, float]]:
    """Yield the error of each report, in millimetres and in degrees."""
    parts = simulation.parts(len(PLACES), seed, size=PART_SIZE_MM)
    shapes, rng = [affinity.scale(part.shape, 1, -1, origin=(0, 0)) for part in parts], np.random.default_rng(seed)
    with Library(calibration.with_name(f"{look}-{drawn}.db"), create=True) as library:
        zero_angles = (
            teach_from_drawings(library, shapes) if drawn else teach_from_picture(library, shapes, look, calibration)
        )
        for frame in range(frames):
            places = rng.permutation(PLACES) + rng.uniform(-JITTER_MM, JITTER_MM, (len(PLACES), 2)) @ (1, 1j)
            angles = rng.uniform(-180, 180, len(PLACES))
            scene = map(place_in_world, shapes, places.real, places.imag, angles)
            picture = CELL.picture(scene, HEIGHT_MM, frame + 1, *LOOKS[look])
            for found in library.find(picture, calibration=calibration).detections:
                assert found.world
                number, period = int(found.model), 360 / max(found.symmetry, 1)
                error_deg = math.remainder(found.world.angle - zero_angles[number] - angles[number], period)
                yield abs(complex(found.world.x, found.world.y) - places[number]), abs(error_deg)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--frames", type=int, default=24, help="the number of frames for each look")
    parser.add_argument("--seed", type=int, default=1)
    arguments, rows = parser.parse_args(), []
    with tempfile.TemporaryDirectory(prefix="lineament-") as folder:
        calibration = calibrate(Path(folder, "cell.json"))
        for source in ("drawing", "picture"):
            for look in LOOKS:
                found = errors(calibration, look, source == "drawing", arguments.frames, arguments.seed)
                table = np.reshape(list(found), (-1, 2))
                right = table[(table < (MAX_ERROR_MM, MAX_ERROR_DEG)).all(1)]
                counts = len(PLACES) * arguments.frames, len(right), len(table) - len(right)
                percentiles = np.percentile(right, 95, 0) if len(right) else (math.nan, math.nan)
                rows.append([source, look, *map(str, counts), *(f"{each:.3f}" for each in percentiles)])
    console.print_table(("taught from", "walls", "parts", "found", "wrong", "95% mm", "95% deg"), rows, "<<>>>>>")


if __name__ == "__main__":
    main()
