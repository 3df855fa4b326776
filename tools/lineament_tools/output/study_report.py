"""A study's or a benchmark's tables and plots, and the files that they become."""

from __future__ import annotations

import csv
import importlib.util
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import click

from lineament_tools.terminal import console

Cell = str | int | float | None  # None: it does not apply, or there was nothing to measure it on
PANELS_PER_ROW = 3


@dataclass(frozen=True, slots=True)
class Table:
    name: str  # of its file
    title: str
    header: Sequence[str]
    rows: Sequence[Sequence[Cell]]

    @property
    def texts(self) -> list[list[str]]:
        return [[_text(cell) for cell in row] for row in self.rows]


@dataclass(frozen=True, slots=True)
class Plot:
    name: str
    x_label: str
    y_label: str
    xs: Sequence[float]
    panels: Mapping[str, Mapping[str, Sequence[float]]]  # by title, then by the label of the curve
    logarithmic: bool = False  # on both axes; otherwise the values lie from 0 to 1


@dataclass(frozen=True, slots=True)
class StudyReport:
    tables: Sequence[Table]
    plots: Sequence[Plot]


def _text(cell: Cell) -> str:
    if isinstance(cell, float):
        return f"{cell:.0f}" if abs(cell) >= 100 else f"{cell:.3g}"
    return "" if cell is None else str(cell)


def show(findings: StudyReport) -> None:
    for table in findings.tables:
        if table.title:  # one without is too long to read here
            click.echo(table.title)
            console.print_table(table.header, table.texts, "<" + ">" * (len(table.header) - 1))
            click.echo()


def write(findings: StudyReport, folder: Path) -> None:
    for table in findings.tables:
        with (folder / f"{table.name}.csv").open("w", encoding="utf-8", newline="") as stream:
            csv.writer(stream).writerows([table.header, *table.texts])
    if importlib.util.find_spec("matplotlib") is None:
        console.warn("no plots were drawn: they need matplotlib, which `lineament[plots]` installs")
        return
    for plot in findings.plots:
        _draw(plot, folder / f"{plot.name}.png")


def _draw(plot: Plot, file: Path) -> None:
    from matplotlib.figure import Figure
    from matplotlib.ticker import LogLocator

    columns, rows = min(len(plot.panels), PANELS_PER_ROW), -(-len(plot.panels) // PANELS_PER_ROW)
    figure = Figure(figsize=(4.2 * columns + 2.5, 3.4 * rows), layout="constrained")
    for number, (title, curves) in enumerate(plot.panels.items(), 1):
        axes = figure.add_subplot(rows, columns, number, title=title, xlabel=plot.x_label, ylabel=plot.y_label)
        for label, values in curves.items():
            axes.plot(plot.xs, values, marker="o", markersize=3, label=label)
        if plot.logarithmic:
            axes.loglog()
            axes.set_ylim(axes.get_ylim()[0] / 2, axes.get_ylim()[1] * 2)  # so that a flat curve looks flat
            for axis, marks in ((axes.xaxis, (1, 3)), (axes.yaxis, (1, 2, 5))):
                axis.set_major_locator(LogLocator(subs=marks))
                axis.set_major_formatter("{x:g}")
            axes.minorticks_off()
        else:
            axes.set_ylim(-0.03, 1.03)
        axes.grid(alpha=0.3)
    figure.legend(*axes.get_legend_handles_labels(), loc="outside right upper")
    figure.savefig(file, dpi=100)
