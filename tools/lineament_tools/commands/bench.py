"""`lineament bench` times the search on this machine."""

from __future__ import annotations

import json
import tempfile
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import click

from lineament.errors import LineamentError
from lineament.options import SearchOptions
from lineament_tools.terminal import console
from lineament_tools.terminal.arguments import (
    PATH,
    NumberRange,
    NumberTuple,
    calibration_option,
    expand_folders,
    json_option,
    scale_option,
    search_options,
)

# The built-in scenes have these defaults.
BUILT_IN: dict[str, Any] = {"models": 100, "size": (1280, 1024), "parts": 6, "seed": 0}
SIDES_PX = (64, 8000)  # Each side of a built-in frame lies in this range.


@click.command("bench")
@click.argument("paths", metavar="[IMAGE]...", nargs=-1, type=PATH)
@click.option("--library", type=PATH, metavar="FILE", help="Search the images for these models.")
@click.option("--models", "count", type=click.IntRange(1, 100_000), help="Built-in parts to teach.  [default: 100]")
@click.option("--size", type=NumberTuple("WxH", int), help="The size of built-in frames.  [default: 1280x1024]")
@click.option("--parts", type=click.IntRange(0, 1000), help="Parts in each built-in frame.  [default: 6]")
@click.option("--seed", type=click.IntRange(0), help="The seed of built-in scenes.  [default: 0]")
@click.option("--frames", type=click.IntRange(1, 1000), default=20, show_default=True, help="The most frames to use.")
@click.option("--seconds", type=NumberRange(0, 60), default=1.0, show_default=True, help="Minimum time per figure.")
@click.option("--peers/--no-peers", default=True, help="Also run OpenCV's matchers.  [default: peers]")
@click.option(
    "--cameras",
    type=click.IntRange(0, 64),
    default=8,
    show_default=True,
    help="Time the daemon with up to this many cameras. 0 skips that.",
)
@click.option("--out", type=PATH, metavar="FOLDER", help="Also vary library and frame size; write tables and plots.")
@json_option
@calibration_option
@scale_option
@search_options
def command(
    paths: tuple[Path, ...],
    library: Path | None,
    frames: int,
    seconds: float,
    peers: bool,
    cameras: int,
    out: Path | None,
    as_json: bool,
    calibration: Path | None,
    px_per_mm: float | None,
    search: dict[str, Any],
    **scenes: Any,
) -> None:
    """Time the search on this machine.

    It uses built-in scenes, or your library and images. A folder stands for the pictures in it.
    """
    scenes["models"] = scenes.pop("count")
    given = {name: value for name, value in scenes.items() if value is not None}
    if bool(library) != bool(paths):
        raise LineamentError("give both --library and images, or neither for built-in scenes")
    if library and given:
        raise LineamentError(f"--{next(iter(given))} is for built-in scenes, and cannot go with --library")
    if not library and (calibration or px_per_mm is not None):
        raise LineamentError("--calibration and --px-per-mm are for your own library and images")
    if not all(SIDES_PX[0] <= side <= SIDES_PX[1] for side in given.get("size", ())):
        raise LineamentError("each side of --size must lie between {} and {} px".format(*SIDES_PX))

    from lineament import Library, Optics
    from lineament.files.pictures import SUFFIXES
    from lineament.runtime.processes import run_in_fresh_process
    from lineament.warm_up import load_kernels
    from lineament_tools.bench.cameras import cameras_table
    from lineament_tools.bench.timing import measure
    from lineament_tools.bench.workload import Workload, built_in_workload
    from lineament_tools.output.study_report import print_tables, write_report_files

    options = SearchOptions(**search)
    if out:
        out.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix="lineament-") as folder:
        with console.compile_progress():
            if library:
                files = expand_folders(paths, SUFFIXES)[:frames]
                optics = Optics.of(calibration, px_per_mm)
                # Relearning and compiling happen here, so that they do not count as loading time.
                station = Library(library, processes=True).station(optics)
                if not station.recogniser.names:
                    raise LineamentError(f"the library {library} holds no model")
                station.warm_up(method=options.method)
                workload = Workload(library, files, files, options, optics, colour=station.recogniser.uses_colour)
                del station
            else:
                workload = built_in_workload(Path(folder), options, frames=frames, **BUILT_IN | given)
                load_kernels([options.method])
        report = run_in_fresh_process(
            partial(measure, workload, with_peers=peers, vary_sizes=bool(out), min_seconds=seconds)
        )
        if cameras:
            given_optics = {"calibration": calibration and str(calibration.absolute()), "px_per_mm": px_per_mm}
            defaults: dict[str, Any] = {key: value for key, value in given_optics.items() if value}
            defaults["search"] = {key: sorted(value) if key == "models" else value for key, value in search.items()}
            table = cameras_table(workload, defaults, Path(folder), cameras, seconds)
            report = replace(report, tables=[*report.tables, table])
    if as_json:
        for table in report.tables:
            for row in table.rows:
                click.echo(json.dumps({"table": table.name, **dict(zip(table.header, row, strict=True))}))
    else:
        print_tables(report)
    if out:
        write_report_files(report, out)
