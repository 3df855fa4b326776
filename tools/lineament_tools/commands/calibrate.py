"""`lineament calibrate` prints a board, and fits a calibration to board pictures or to measured points."""

from __future__ import annotations

import functools
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from lineament.errors import LineamentError
from lineament_tools.terminal import console
from lineament_tools.terminal.arguments import PATH, NumberTuple, expand_folders, with_options

if TYPE_CHECKING:
    from lineament.calibration.board import Board
    from lineament.calibration.fit import CalibrationFit

DEFAULT_DICTIONARY = "5x5_1000"
MAX_ROWS = 60  # A longer table of residuals shows only this many of the largest.

_BOARD_OPTIONS = (
    click.option(
        "--squares", type=NumberTuple("NxM", int), default="10x7", show_default=True, help="Columns and rows."
    ),
    click.option("--charuco", is_flag=True, help="A ChArUco board, which may reach out of the picture."),
    click.option("--dictionary", metavar="NAME", help=f"The ArUco dictionary.  [default: {DEFAULT_DICTIONARY}]"),
    click.option("--marker-mm", type=float, metavar="MM", help="A marker's side.  [default: 3/4 of a square]"),
)
_out_option = click.option("--out", type=PATH, required=True, metavar="FILE", help="The calibration to write.")


def _board_options(function: Callable[..., None]) -> Callable[..., None]:
    """Add the options that describe a board. The command gets them, with its own --square-mm, as `board`."""

    @functools.wraps(function)
    def wrapper(
        squares: tuple[int, int],
        square_mm: float,
        charuco: bool,
        dictionary: str | None,
        marker_mm: float | None,
        **others: Any,
    ) -> None:
        from lineament.calibration.board import Board

        dictionary = dictionary or (DEFAULT_DICTIONARY if charuco or marker_mm else None)
        function(board=Board(squares, square_mm, dictionary, marker_mm), **others)

    return with_options(_BOARD_OPTIONS, wrapper)


@click.group("calibrate")
def command() -> None:
    """Calibrate a camera, so that results have millimetres."""


@command.command("print")
@click.argument("out", metavar="FILE", type=PATH)
@click.option("--square-mm", type=float, default=25.0, show_default=True, metavar="MM", help="A square's side.")
@_board_options
def print_board(board: Board, out: Path) -> None:
    """Write a board as a .pdf or .png at true size. The default fits A4 and Letter paper."""
    board.write(out)
    click.echo(f"Wrote a {board} to {out}. Print it at 100%, and measure it.", err=True)


@command.command("board")
@click.argument("paths", metavar="[TILTED]...", type=PATH, nargs=-1)
@click.option("--plane", type=PATH, required=True, metavar="FILE", help="The board lying on the work plane.")
@click.option("--square-mm", type=float, required=True, metavar="MM", help="A square's side, as measured.")
@click.option("--thickness", type=float, default=0.0, metavar="MM", help="The board's thickness.  [default: 0]")
@_out_option
@_board_options
def from_board(board: Board, paths: tuple[Path, ...], plane: Path, thickness: float, out: Path) -> None:
    """Fit the lens and the work plane to pictures of a board.

    TILTED are about ten more pictures, or a folder of them, with the board held at other angles all over the frame.
    """
    from lineament.calibration.board import fit_board
    from lineament.files.pictures import SUFFIXES, read_picture
    from lineament.runtime.parallel import map_in_threads

    files = list({file.resolve(): file for file in [plane, *expand_folders(paths, SUFFIXES)]}.values())
    _refuse_overwriting(out)
    corners = console.progress(
        map_in_threads(lambda file: board.corners(read_picture(file, upright=False)), files),
        len(files),
        "Reading",
        "files",
    )
    _save_and_report(fit_board(board, dict(zip(map(str, files), corners, strict=True)), thickness), "picture", out)


@command.command("points")
@click.argument("table", metavar="FILE.csv", type=PATH)
@click.option("--size", type=NumberTuple("WxH", int), help="The camera's frame size.  [default: that of --lens]")
@click.option("--lens", type=PATH, metavar="FILE", help="A calibration from a board, to build on.")
@click.option(
    "--height", type=float, default=0.0, metavar="MM", help="The marks' height above the work plane.  [default: 0]"
)
@click.option("--on-board", is_flag=True, help="The rows have x_board, y_board in millimetres, in place of pixels.")
@_out_option
def from_points(
    table: Path, size: tuple[int, int] | None, lens: Path | None, height: float, on_board: bool, out: Path
) -> None:
    """Fit pixels to a robot's own frame, from rows of x_px, y_px, x_mm, y_mm under that header."""
    from lineament.calibration.file import read_calibration
    from lineament.calibration.points import fit_points
    from lineament.files.point_table import BOARD_COLUMNS, COLUMNS, read_points

    lens_calibration = read_calibration(lens) if lens else None
    if on_board and not lens_calibration:
        raise LineamentError("--on-board needs --lens, the calibration from that board")
    if not (size := size or (lens_calibration.size if lens_calibration else None)):
        raise LineamentError("give the size of the camera's frames with --size WxH, or a calibration with --lens")
    _refuse_overwriting(out)
    observed, world, names = read_points(table, BOARD_COLUMNS if on_board else COLUMNS)
    pixels = lens_calibration.lowered(-height).to_pixels(observed) if lens_calibration and on_board else observed
    _save_and_report(fit_points(pixels, world, size, lens_calibration, names, height), "point", out)


def _refuse_overwriting(out: Path) -> None:
    """Raise an error if `out` is an existing file that is neither empty nor a calibration."""
    from lineament.calibration.file import FORMAT

    if out.is_file():
        with out.open("rb") as file:
            if (head := file.read(200)) and FORMAT.encode() not in head:
                raise LineamentError(f"--out would overwrite {out}, which is not a calibration")


def _save_and_report(fit: CalibrationFit, noun: str, out: Path) -> None:
    """Write the calibration, and print the residual of each picture or point and a summary."""
    from lineament.calibration.file import write_calibration
    from lineament.calibration.rectifier import Rectifier

    write_calibration(out, fit.calibration, fitted=fit.kind, rms_mm=round(fit.rms_mm, 4))
    shown = list(fit.residuals)
    if len(shown) > MAX_ROWS:
        shown = sorted(shown, key=lambda each: -(each.mm or 0))[:MAX_ROWS]
    rows = [(name, "-" if mm is None else f"{mm:.3f}", "" if used else "left out") for name, mm, used in shown]
    console.print_table((noun, "residual mm", ""), rows, "<><")
    rectifier = Rectifier(fit.calibration)
    camera = fit.calibration.camera
    click.echo(f"Fitted {fit.kind}: {fit.rms_mm:.3f} mm RMS, {rectifier.px_per_mm:.4f} px/mm at the centre.")
    click.echo(f"The axes are {'right' if rectifier.right_handed else 'left'}-handed, seen from the camera.")
    if camera:
        click.echo("The camera is above {:.1f}, {:.1f}, at a height of {:.1f} mm.".format(*camera))
    else:
        click.echo("The camera's position is unknown, so models cannot have a height.")
    for warning in fit.warnings:
        console.warn(warning)
