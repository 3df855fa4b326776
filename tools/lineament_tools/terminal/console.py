"""Print tables on standard output, and warnings and progress on standard error."""

from __future__ import annotations

import sys
import threading
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from typing import NoReturn, TypeVar

import click

Item = TypeVar("Item")

_TERMINAL_REFRESH_S = 0.1  # A progress bar on a terminal is redrawn this often.
_LOG_REFRESH_S = 5.0  # A progress bar in a log is redrawn this often, so that it takes few lines.
QUIET_S = 2.0  # Work that ends sooner than this shows no progress bar.


def print_table(header: Sequence[str], rows: Iterable[Sequence[str]], align: str) -> None:
    """Print rows in aligned columns. `align` has a "<" (left) or a ">" (right) for each column."""
    lines = [header, *rows]
    widths = [max(map(_display_width, column)) for column in zip(*lines, strict=True)]

    def padded(cell: str, width: int, side: str) -> str:
        return f"{cell:{side}{width + len(cell) - _display_width(cell)}}"

    click.echo("\n".join("  ".join(map(padded, line, widths, align)).rstrip() for line in lines))


def _display_width(text: str) -> int:
    """Return the number of terminal columns that the text takes."""
    if text.isascii():
        return len(text)
    return sum(1 + (unicodedata.east_asian_width(c) in "WF") for c in text if not unicodedata.combining(c))


def format_count(count: int, noun: str) -> str:
    """Return a count with its noun, such as "1 frame" or "2,000 frames"."""
    return f"{count:,} {noun}{'s' * (count != 1)}"


def format_size(pixels: Sequence[int], millimetres: Sequence[float] | None) -> str:
    """Format a width and height in millimetres if they are known, and otherwise in pixels."""
    return "{:.2f} × {:.2f} mm".format(*millimetres) if millimetres else "{}×{}".format(*pixels)


def echo_beside_progress(line: str) -> None:
    """Print a line on standard output without tearing a progress bar on the same terminal."""
    from tqdm import tqdm

    with tqdm.external_write_mode() if sys.stdout.isatty() else nullcontext():
        click.echo(line)


def warn(message: str) -> None:
    click.echo(f"lineament: warning: {message}", err=True)


def progress(items: Iterable[Item], total: int | None, description: str, unit: str) -> Iterable[Item]:
    """Yield the items, and show a progress bar if they take long."""
    from tqdm import tqdm

    refresh_s = _TERMINAL_REFRESH_S if sys.stderr.isatty() else _LOG_REFRESH_S
    return tqdm(items, description, total, unit=f" {unit}", delay=QUIET_S, mininterval=refresh_s, disable=total == 1)


@contextmanager
def compile_progress() -> Iterator[None]:
    """Show a count of the functions that Numba compiles inside the block. Show nothing if all are cached."""
    from numba.core import event
    from tqdm import tqdm

    from lineament.runtime.second_compiler import compiling_on_two_cores

    bars: list[tqdm[NoReturn]] = []
    lock = threading.Lock()

    class CompileListener(event.Listener):  # type: ignore[misc]
        def on_start(self, _: object) -> None:
            with lock:
                if not bars:
                    form = "Compiling for this machine, once only (up to a minute): {n} functions, {elapsed}"
                    bars.append(tqdm(bar_format=form, mininterval=0.2 if sys.stderr.isatty() else 5.0, delay=QUIET_S))

        def on_end(self, _: object) -> None:
            bars[0].update()

    try:
        with compiling_on_two_cores(), event.install_listener("numba:compile", CompileListener()):
            yield
    finally:
        for bar in bars:
            bar.close()
