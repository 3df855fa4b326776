"""The tables and plots of a study or a benchmark, and their output to the terminal and to files."""

from __future__ import annotations

import csv
import importlib.util
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import click

from lineament_tools.terminal import console

TableCell = str | int | float | None  # None means that the figure does not apply, or that there was no data for it.
PANELS_PER_ROW = 3  # A plot has at most this many panels side by side.


@dataclass(frozen=True, slots=True)
class ReportTable:
    name: str  # This is the stem of the table's file.
    title: str  # A table without a title is too long for the terminal, and is only written to its file.
    header: Sequence[str]
    rows: Sequence[Sequence[TableCell]]

    @property
    def texts(self) -> list[list[str]]:
        """Return the rows with every cell formatted."""
        return [[_format_cell(cell) for cell in row] for row in self.rows]


@dataclass(frozen=True, slots=True)
class Plot:
    name: str
    x_label: str
    y_label: str
    xs: Sequence[float]
    # The curves are keyed by the panel's title and then by their label.
    panels: Mapping[str, Mapping[str, Sequence[float]]]
    logarithmic: bool = False  # If true, both axes are logarithmic. Otherwise the values lie between 0 and 1.


@dataclass(frozen=True, slots=True)
class StudyReport:
    tables: Sequence[ReportTable]
    plots: Sequence[Plot]


def _format_cell(cell: TableCell) -> str:
    if isinstance(cell, float):
        return f"{cell:.0f}" if abs(cell) >= 100 else f"{cell:.3g}"
    return "" if cell is None else str(cell)


def print_tables(report: StudyReport) -> None:
    """Print each table that has a title."""
    for table in report.tables:
        if table.title:
            click.echo(table.title)
            console.print_table(table.header, table.texts, "<" + ">" * (len(table.header) - 1))
            click.echo()


def write_report_files(report: StudyReport, folder: Path) -> None:
    """Write each table as a CSV file and, if matplotlib is installed, each plot as a PNG file."""
    for table in report.tables:
        with (folder / f"{table.name}.csv").open("w", encoding="utf-8", newline="") as stream:
            csv.writer(stream).writerows([table.header, *table.texts])
    if importlib.util.find_spec("matplotlib") is None:
        console.warn("no plots were drawn: they need matplotlib, which `lineament[plots]` installs")
        return
    for plot in report.plots:
        _save_plot(plot, folder / f"{plot.name}.png")


def _save_plot(plot: Plot, file: Path) -> None:
    from matplotlib.figure import Figure
    from matplotlib.ticker import LogLocator

    columns = min(len(plot.panels), PANELS_PER_ROW)
    rows = -(-len(plot.panels) // PANELS_PER_ROW)
    figure = Figure(figsize=(4.2 * columns + 2.5, 3.4 * rows), layout="constrained")
    for number, (title, curves) in enumerate(plot.panels.items(), 1):
        axes = figure.add_subplot(rows, columns, number, title=title, xlabel=plot.x_label, ylabel=plot.y_label)
        for label, values in curves.items():
            axes.plot(plot.xs, values, marker="o", markersize=3, label=label)
        if plot.logarithmic:
            axes.loglog()
            axes.set_ylim(axes.get_ylim()[0] / 2, axes.get_ylim()[1] * 2)  # The margin makes a flat curve look flat.
            for axis, marks in ((axes.xaxis, (1, 3)), (axes.yaxis, (1, 2, 5))):
                axis.set_major_locator(LogLocator(subs=marks))
                axis.set_major_formatter("{x:g}")
            axes.minorticks_off()
        else:
            axes.set_ylim(-0.03, 1.03)
        axes.grid(alpha=0.3)
    figure.legend(*axes.get_legend_handles_labels(), loc="outside right upper")
    figure.savefig(file, dpi=100)
