"""`lineament demo` runs the daemon on a simulated belt."""

from __future__ import annotations

import itertools
import signal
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
DAEMON_TIMEOUT_S = 60.0  # The daemon must connect, and answer each frame, within this time.


@click.command("demo")
@click.option("--frames", type=click.IntRange(min=1), default=20, metavar="N", help="Results to print.  [default: 20]")
@click.option("--page", is_flag=True, help="Show the belt on the live page instead, until Ctrl-C.")
def command(frames: int, page: bool) -> None:
    """Teach built-in parts, and watch the daemon find them on a simulated belt."""
    from lineament import Lesson, Library, PictureSource
    from lineament.warm_up import load_kernels
    from lineament_daemon.client import Camera, subscribe
    from lineament_tools import simulation
    from lineament_tools.driver.daemon_process import LaunchedDaemon, free_port

    for number in (signal.SIGTERM, signal.SIGHUP):  # Like Ctrl-C, these must stop the daemon and delete the folder.
        if signal.getsignal(number) == signal.SIG_DFL:
            signal.signal(number, signal.default_int_handler)
    parts = simulation.parts(MODELS + UNTAUGHT_PARTS * page, size=PART_SIZE_PX)
    address = f"127.0.0.1:{free_port()}" if page else None
    with tempfile.TemporaryDirectory(prefix="lineament-") as folder:
        click.echo(f"Teaching {MODELS} built-in parts, each from one picture.", err=True)
        with Library(Path(folder, "parts.db"), create=True) as library, console.compile_progress():
            library.teach_all(
                Lesson(part.name, PictureSource.framed(simulation.teach_picture(part))) for part in parts[:MODELS]
            )
            load_kernels()  # Compiling here shows progress, and the daemon then finds the kernels cached.
        click.echo("Starting the daemon and a simulated camera.", err=True)
        with (
            LaunchedDaemon(library.path, Path(folder), *(["--http", address] if address else [])) as daemon,
            Camera("belt", daemon.frames) as camera,
        ):
            if page:
                click.echo(f"Open http://{address}/ and teach a part that is marked unknown. Ctrl-C ends the demo.")
                _stream(simulation.belt(parts, PAGE_FRAME_SIZE, step_px=PAGE_STEP_PX), camera, daemon)
            else:
                with subscribe(daemon.results, timeout_s=DAEMON_TIMEOUT_S) as results:
                    camera.wait_for_daemon(DAEMON_TIMEOUT_S)
                    for scene in itertools.islice(simulation.belt(parts, FRAME_SIZE, step_px=BELT_STEP_PX), frames):
                        camera.publish_frame(scene.image)
                        click.echo(report_line(results.receive()))
                click.echo("To watch it live, and teach a part by drawing a box: lineament demo --page", err=True)
    click.echo("Next, your own part: lineament teach --library parts.db part.png", err=True)


def _stream(scenes: Iterable[Scene], camera: Camera, daemon: LaunchedDaemon) -> None:
    """Publish the scenes at a steady rate until Ctrl-C."""
    with suppress(KeyboardInterrupt):
        for scene in scenes:
            if daemon.process.poll() is not None:
                raise LineamentError("the daemon has stopped")
            time.sleep(-time.monotonic() % (1 / PAGE_FRAMES_PER_S))
            camera.publish_frame(scene.image, time_ns=time.time_ns())
