"""A daemon with a camera over a conveyor and one over a kitting tray, and the teaching of its recipes."""

from __future__ import annotations

from collections.abc import Callable, Collection
from functools import partial
from pathlib import Path

from lineament import Library
from lineament.calibration.file import write_calibration
from lineament.runtime.arrays import Grey
from lineament_tools.driver.daemon_process import LaunchedDaemon
from lineament_tools.simulation import conveyor, kits, teach_picture

BELT, TRAY = "belt", "tray"  # These are the cameras' names.
REACHES_MM = {"1": 500, "2": 900}  # Each robot reaches this far downstream of the picture's centre.
RECIPE_NUMBERS = {"gearbox": 11, "hinge": 12}
MODEL_NUMBERS = {each.name: number for number, each in enumerate([*conveyor.belt_parts(), *kits.MODELS], 1)}
_TEACH_TIMEOUT_S = 120  # The first recipe may have to compile kernels.


def write_files(folder: Path) -> None:
    """Write parts.db with all models, and a calibration for each camera."""
    with Library(folder / "parts.db", create=True) as library:
        kits.teach_models(library)
        for part in conveyor.belt_parts():
            library.teach(part.name, teach_picture(part))
    write_calibration(folder / f"{BELT}.json", conveyor.calibration())
    write_calibration(folder / f"{TRAY}.json", conveyor.calibration(kits.FRAME_SIZE))


def line_daemon(folder: Path, settings: str = "", cameras: Collection[str] = (BELT, TRAY)) -> LaunchedDaemon:
    """Write a configuration with further TOML lines beside `write_files`' files, and return an unstarted daemon."""
    numbers = ", ".join(f'"{name}" = {number}' for name, number in MODEL_NUMBERS.items())
    robots = ", ".join(f'{robot} = "{reach}mm"' for robot, reach in REACHES_MM.items())
    tables = {
        BELT: f'{BELT} = {{ calibration = "{BELT}.json", recipe = "conveyor" }}',
        TRAY: f'{TRAY} = {{ calibration = "{TRAY}.json" }}',
    }
    (folder / "line.toml").write_text(f"""
        defaults = {{ silent_after_s = 0, frozen_after = 0, latency_ms = 0 }}
        cameras = {{ {", ".join(tables[camera] for camera in cameras)} }}
        recipes.conveyor = {{ number = 1, job.conveyor.robots = {{ {robots} }} }}
        gateways.numbers = {{ {numbers} }}
        {settings}
    """)
    return LaunchedDaemon(folder / "parts.db", folder, "--config", folder / "line.toml")


def teach_kits(daemon: LaunchedDaemon, show: Callable[[Grey], object]) -> None:
    """Teach a recipe for each kit, as a user would. `show` sends a frame of the tray and waits for its result."""
    request = partial(daemon.request, timeout_s=_TEACH_TIMEOUT_S)
    for name, number in RECIPE_NUMBERS.items():
        request("save_recipe", name=name, recipe={"number": number})
        show(kits.kit(None, as_taught=True).image)
        request("teach_anchor", name=name, camera=TRAY, models=[kits.FIDUCIAL.name] * 2)
        request("teach_empty_scene", name=name, camera=TRAY)
        show(kits.kit(name, as_taught=True).image)
        request("teach_slots", name=name, camera=TRAY, tolerance="4mm", tolerance_deg=10)
