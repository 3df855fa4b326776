"""A calibrated table with two good plates, a defective one and a lever on it, and a daemon that watches it."""

from contextlib import closing, contextmanager
from functools import cache

import pytest
import shapely

from lineament import Library
from lineament.calibration.file import write_calibration
from lineament.calibration.points import fit_points
from lineament_tools.driver.daemon_process import LaunchedDaemon
from lineament_tools.simulation.robot_cell import Cell, laid, write_dxf
from tests.daemon.bench import Bench

CELL = Cell(size=(640, 512), tilt=0, barrel=0)
PLATE = shapely.box(-45, -30, 45, 30) - shapely.box(20, 10, 45, 30) - shapely.Point(-20, 0).buffer(10)
LEVER = shapely.box(-50, -25, 50, 25) - shapely.box(-20, -5, 50, 25)
GOOD, SPOILT, LEVER_AT = [(360, -50, 0), (540, -50, 90)], (360, -190, 0), (540, -190, -30)
PICKS = [pytest.approx(pick, abs=0.4) for pick in ([370, -60, 0], [550, -40, 90])]  # 10,-10 of each good plate


def furnish(folder):
    with Library(folder / "parts.db", create=True) as library:
        picks = ["a=10,-10 cup 8mm"]
        library.teach("top plate", write_dxf(folder / "a.dxf", PLATE), px_per_mm=1.6, picks=picks, tolerance="1.5mm")
        library.teach("70", write_dxf(folder / "b.dxf", LEVER), px_per_mm=1.6)
    pixels, world = CELL.marks(4, 4)
    write_calibration(folder / "table.json", fit_points(pixels @ (1, 1j), world @ (1, 1j), CELL.size).calibration)


@cache
def picture(kind="all"):
    spoilt = laid(PLATE - shapely.Point(15, -12).buffer(5), *SPOILT)
    plates, lever = [laid(PLATE, *pose) for pose in GOOD], laid(LEVER, *LEVER_AT)
    return CELL.picture({"all": [*plates, spoilt, lever], "good": plates, "spoilt": [spoilt], "none": []}[kind])


@contextmanager
def watched(furnished, folder, gateways):
    (folder / "c.toml").write_text(f"""
        defaults = {{ silent_after_s = 0, frozen_after = 0, latency_ms = 20 }}
        cameras.table.calibration = "{furnished}/table.json"
        cameras.bare = {{}}
        cameras.stuck.frozen_after = 2
        gateways.numbers = {{ "top plate" = 3 }}
        {gateways}
    """)
    daemon = LaunchedDaemon(furnished / "parts.db", folder, "--config", folder / "c.toml")
    with daemon, closing(Bench(daemon)) as bench:
        bench.config = folder / "c.toml"
        yield bench
        assert not [event for event in bench.log() if "exception" in event]


def restart(bench):
    bench.daemon.process.kill()
    bench.daemon.process.wait()
    bench.daemon.start()
    bench.daemon.wait_until_ready()
    bench.join()
