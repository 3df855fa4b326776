"""Tables on standard output; warnings and progress on standard error."""

from __future__ import annotations

import sys
import threading
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import NoReturn, TypeVar

import click

Item = TypeVar("Item")

QUIET_S = 2.0  # work that ends sooner shows no progress


def print_table(header: Sequence[str], rows: Iterable[Sequence[str]], align: str) -> None:
    """`align` has a < or a > for each column."""
    lines = [header, *rows]
    widths = [max(map(_width, column)) for column in zip(*lines, strict=True)]

    def padded(cell: str, width: int, side: str) -> str:
        return f"{cell:{side}{width + len(cell) - _width(cell)}}"

    click.echo("\n".join("  ".join(map(padded, line, widths, align)).rstrip() for line in lines))


def _width(text: str) -> int:
    if text.isascii():
        return len(text)
    return sum(1 + (unicodedata.east_asian_width(c) in "WF") for c in text if not unicodedata.combining(c))


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def sized(pixels: Sequence[int], millimetres: Sequence[float] | None) -> str:
    return "{:.2f} × {:.2f} mm".format(*millimetres) if millimetres else "{}×{}".format(*pixels)


def warn(message: str) -> None:
    click.echo(f"lineament: warning: {message}", err=True)


def progress(items: Iterable[Item], total: int, doing: str, unit: str) -> Iterable[Item]:
    """The items, with a bar for as long as they take."""
    from tqdm import tqdm

    pause_s = 0.1 if sys.stderr.isatty() else 5.0  # a log needs few lines
    return tqdm(items, doing, total, unit=f" {unit}", delay=QUIET_S, mininterval=pause_s, disable=total < 2)


@contextmanager
def compiling() -> Iterator[None]:
    """Count the functions that Numba compiles meanwhile. With all of them cached, it shows nothing."""
    from numba.core import event
    from tqdm import tqdm

    bars: list[tqdm[NoReturn]] = []
    lock = threading.Lock()

    class Counter(event.Listener):  # type: ignore[misc]
        def on_start(self, _: object) -> None:
            with lock:
                if not bars:
                    form = "Compiling for this machine, once only (up to a minute): {n} functions, {elapsed}"
                    bars.append(tqdm(bar_format=form, mininterval=0.2 if sys.stderr.isatty() else 5.0, delay=QUIET_S))

        def on_end(self, _: object) -> None:
            bars[0].update()

    try:
        with event.install_listener("numba:compile", Counter()):
            yield
    finally:
        for bar in bars:
            bar.close()
