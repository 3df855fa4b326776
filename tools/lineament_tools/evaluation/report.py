"""The acceptance report: one HTML file with no script and no link to anything else."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from datetime import datetime
from importlib.metadata import version
from importlib.resources import files
from pathlib import Path
from typing import Any

import jinja2

from lineament_tools.evaluation.error_cards import ErrorCard
from lineament_tools.evaluation.tables import format_percent, result_tables


def write_report(
    path: Path, results: dict[str, Any], conditions: Mapping[str, str], cards: Sequence[ErrorCard]
) -> None:
    """Write the report for what `Evaluation.as_map` returned. `conditions` says what was tested, and how."""
    environment = jinja2.Environment(autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True)
    environment.filters["percent"] = format_percent
    template = environment.from_string(files(__package__).joinpath("report.html").read_text("utf-8"))
    made = {"Date": f"{datetime.now().astimezone():%Y-%m-%d %H:%M %Z}", "Lineament": version("lineament")}
    page = template.render(
        results=results, conditions={**conditions, **made}, tables=result_tables(results), cards=cards
    )
    path.write_text(page, "utf-8", errors="replace")
