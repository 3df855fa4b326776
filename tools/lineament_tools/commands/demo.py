"""`lineament demo` runs the daemon on a simulated belt, kit or conveyor."""

from __future__ import annotations

import itertools
import tempfile
import time
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

import click

from lineament.errors import LineamentError
from lineament_tools.commands.watch import report_line
from lineament_tools.terminal import console

if TYPE_CHECKING:
    from lineament_daemon.client import Camera
    from lineament_tools.driver.daemon_process import LaunchedDaemon
    from lineament_tools.simulation import Scene

MODELS = 30  # This many built-in parts are taught.
UNTAUGHT_PARTS = 6  # With --page, the belt also carries this many parts for the user to teach.
PART_SIZE_PX = 150  # Every part is this far across.
FRAME_SIZE = (640, 240)  # Frames have this width and height in pixels when results are printed.
PAGE_FRAME_SIZE = (800, 600)  # Frames have this width and height in pixels with --page.
BELT_STEP_PX = 16.0  # The belt moves this far in each frame when results are printed.
PAGE_STEP_PX = 3.0  # The belt moves this far in each frame with --page.
PAGE_FRAMES_PER_S = 25  # The simulated camera runs at this rate with --page.
PAGE_KIT_S = 2.0  # The page shows each kit for this long.
PAGE_CONVEYOR_FRAME_S = 0.4  # It shows each frame of the conveyor for this long.
DAEMON_TIMEOUT_S = 60.0  # The daemon must connect, and answer each frame, within this time.


@click.command("demo")
@click.option("--frames", type=click.IntRange(min=1), default=20, metavar="N", help="Results to print.  [default: 20]")
@click.option(
    "--scene",
    type=click.Choice(["belt", "kit", "conveyor"], case_sensitive=False),
    default="belt",
    help="Find parts on a belt, check the slots of kits, or hand a conveyor's parts to two robots.  [default: belt]",
)
@click.option("--page", is_flag=True, help="Show the scene on the live page instead, until Ctrl-C.")
def command(frames: int, scene: str, page: bool) -> None:
    """Watch the daemon find built-in parts in a simulated scene."""
    from lineament_tools.driver.daemon_process import free_port

    address = f"127.0.0.1:{free_port()}" if page else None
    with tempfile.TemporaryDirectory(prefix="lineament-") as folder:
        if scene == "belt":
            _run_belt(Path(folder), frames, address)
        else:
            _run_line(Path(folder), frames, address, scene)
    click.echo("Next, your own part: lineament teach --library parts.db part.png", err=True)


def _run_belt(folder: Path, frames: int, address: str | None) -> None:
    """Print the results of a belt, or with an address show the belt on the page."""
    from lineament import Lesson, Library, PictureSource
    from lineament.warm_up import load_kernels
    from lineament_daemon.client import Camera, subscribe
    from lineament_tools import simulation
    from lineament_tools.driver.daemon_process import LaunchedDaemon

    parts = simulation.parts(MODELS + UNTAUGHT_PARTS * bool(address), size=PART_SIZE_PX)
    click.echo(f"Teaching {MODELS} built-in parts, each from one picture.", err=True)
    with Library(folder / "parts.db", create=True) as library, console.compile_progress():
        library.teach_all(
            Lesson(part.name, PictureSource.framed(simulation.teach_picture(part))) for part in parts[:MODELS]
        )
        load_kernels()  # Compiling here shows progress, and the daemon then finds the kernels cached.
    click.echo("Starting the daemon and a simulated camera.", err=True)
    with (
        LaunchedDaemon(library.path, folder, *(["--http", address] if address else [])) as daemon,
        Camera("belt", daemon.frames) as camera,
    ):
        if address:
            click.echo(f"Open http://{address}/ and teach a part that is marked unknown. Ctrl-C ends the demo.")
            _stream(simulation.belt(parts, PAGE_FRAME_SIZE, step_px=PAGE_STEP_PX), camera, daemon)
            return
        with subscribe(daemon.results, timeout_s=DAEMON_TIMEOUT_S) as results:
            camera.wait_for_daemon(DAEMON_TIMEOUT_S)
            for scene in itertools.islice(simulation.belt(parts, FRAME_SIZE, step_px=BELT_STEP_PX), frames):
                camera.publish_frame(scene.image)
                click.echo(report_line(results.receive()))
    click.echo("To watch it live, and teach a part by drawing a box: lineament demo --page", err=True)


def _run_line(folder: Path, frames: int, address: str | None, scene: str) -> None:
    """Print what becomes of kits or of a conveyor's parts, or with an address show them on the page."""
    from lineament.warm_up import load_kernels
    from lineament_daemon.client import Camera, subscribe
    from lineament_tools.line_trial import station
    from lineament_tools.line_trial.demos import LineDemo

    click.echo("Teaching the built-in parts.", err=True)
    with console.compile_progress():
        station.write_files(folder)
        load_kernels(inspection=True)
    click.echo("Starting the daemon and a simulated camera.", err=True)
    cameras = [station.TRAY if scene == "kit" else station.BELT]
    settings = f'http.listen = "{address}"\nhistory.file = "history.db"' if address else ""
    with (
        station.line_daemon(folder, settings, cameras) as daemon,
        Camera("", daemon.frames) as camera,
        subscribe(daemon.results, timeout_s=DAEMON_TIMEOUT_S) as results,
    ):
        camera.wait_for_daemon(DAEMON_TIMEOUT_S)
        demo = LineDemo(daemon, camera, results)
        lines = demo.kits() if scene == "kit" else demo.conveyor()
        if not address:
            for line in itertools.islice(lines, frames):
                click.echo(line)
            return
        click.echo(f"Open http://{address}/ to watch. Ctrl-C ends the demo.")
        with suppress(KeyboardInterrupt):
            for _ in lines:
                time.sleep(PAGE_KIT_S if scene == "kit" else PAGE_CONVEYOR_FRAME_S)


def _stream(scenes: Iterable[Scene], camera: Camera, daemon: LaunchedDaemon) -> None:
    """Publish the scenes at a steady rate until Ctrl-C."""
    with suppress(KeyboardInterrupt):
        for scene in scenes:
            if daemon.process.poll() is not None:
                raise LineamentError("the daemon has stopped")
            time.sleep(-time.monotonic() % (1 / PAGE_FRAMES_PER_S))
            camera.publish_frame(scene.image, time_ns=time.time_ns())
