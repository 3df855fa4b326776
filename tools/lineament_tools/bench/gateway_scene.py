"""A calibrated table with two good plates, a defective plate and a lever, and a daemon that is configured for it."""

from __future__ import annotations

from functools import cache
from pathlib import Path
from typing import Literal

import numpy as np
import shapely

from lineament import Library
from lineament.calibration.file import write_calibration
from lineament.calibration.points import fit_points
from lineament.runtime.arrays import Grey
from lineament_tools.driver.daemon_process import LaunchedDaemon
from lineament_tools.simulation.robot_cell import RobotCell, place_in_world, write_dxf

CELL = RobotCell(size=(640, 512), tilt=0, barrel=0)
PX_PER_MM = 1.6  # The drawings are taught at the scale of the cell's camera.
CONFIG_NAME = "daemon.toml"

# The shapes are in millimetres.
PLATE = shapely.box(-45, -30, 45, 30) - shapely.box(20, 10, 45, 30) - shapely.Point(-20, 0).buffer(10)
DEFECTIVE_PLATE = PLATE - shapely.Point(15, -12).buffer(5)
LEVER = shapely.box(-50, -25, 50, 25) - shapely.box(-20, -5, 50, 25)

# Each pose is x and y in millimetres, and an angle in degrees.
GOOD_PLATE_POSES = [(360, -50, 0), (540, -50, 90)]
DEFECTIVE_PLATE_POSE = (360, -190, 0)
LEVER_POSE = (540, -190, -30)


def write_library_and_calibration(folder: Path) -> None:
    """Write parts.db with the plate and the lever, and table.json with the camera's calibration."""
    with Library(folder / "parts.db", create=True) as library:
        plate = write_dxf(folder / "plate.dxf", PLATE)
        library.teach("top plate", plate, px_per_mm=PX_PER_MM, picks=["a=10,-10 cup 8mm"], tolerance="1.5mm")
        library.teach("70", write_dxf(folder / "lever.dxf", LEVER), px_per_mm=PX_PER_MM)
    pixels, world = CELL.calibration_points(4, 4)
    to_complex = np.array([1, 1j])
    fit = fit_points(pixels @ to_complex, world @ to_complex, CELL.size)
    write_calibration(folder / "table.json", fit.calibration)


@cache
def picture(contents: Literal["all", "good", "defective", "none"] = "all") -> Grey:
    """Return the camera's picture of the table with all parts, the good plates, the defective plate or nothing."""
    good = [place_in_world(PLATE, *pose) for pose in GOOD_PLATE_POSES]
    defective = place_in_world(DEFECTIVE_PLATE, *DEFECTIVE_PLATE_POSE)
    lever = place_in_world(LEVER, *LEVER_POSE)
    shapes = {"all": [*good, defective, lever], "good": good, "defective": [defective], "none": []}
    return CELL.picture(shapes[contents])


def table_daemon(scene_folder: Path, folder: Path, gateway_settings: str) -> LaunchedDaemon:
    """Write a configuration with the given TOML lines into `folder`, and return a daemon that is not yet started.

    `scene_folder` holds the files from `write_library_and_calibration`. The camera "table" is calibrated, "bare" is
    not, and "stuck" counts as frozen after two repeated frames.
    """
    (folder / CONFIG_NAME).write_text(f"""
        defaults = {{ silent_after_s = 0, frozen_after = 0, latency_ms = 20 }}
        cameras.table.calibration = "{scene_folder}/table.json"
        cameras.bare = {{}}
        cameras.stuck.frozen_after = 2
        gateways.numbers = {{ "top plate" = 3 }}
        {gateway_settings}
    """)
    return LaunchedDaemon(scene_folder / "parts.db", folder, "--config", folder / CONFIG_NAME)
