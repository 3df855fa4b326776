"""Runs the simulated line through each interface: `python -m lineament_tools.line_trial`.

It needs Mosquitto, and the `modbus` and `mqtt` extras. It prints a line of JSON for each trial, and fails on any fault.
"""

from __future__ import annotations

import json
import tempfile
from dataclasses import asdict
from pathlib import Path

import click

from lineament_tools.line_trial.rig import INTERFACES, Interface, line_rig
from lineament_tools.line_trial.trials import run_conveyor, run_kits


@click.command()
@click.option("--parts", type=click.IntRange(1), default=10_000, show_default=True, help="Parts on the conveyor.")
@click.option("--kits", type=click.IntRange(0), default=220, show_default=True, help="Kits to check.")
@click.option("--restarts", type=click.IntRange(0), default=3, show_default=True, help="Kills among the kits.")
@click.option("--interface", "interfaces", type=click.Choice(INTERFACES), multiple=True, help="[default: all]")
@click.option("--seed", type=click.IntRange(0), default=0, show_default=True, help="The first interface's seed.")
def main(parts: int, kits: int, restarts: int, interfaces: tuple[Interface, ...], seed: int) -> None:
    """Run a conveyor with two robots, and kits with every kind of fault, through each interface."""
    failed = False
    for own_seed, interface in enumerate(interfaces or INTERFACES, seed):
        with tempfile.TemporaryDirectory(prefix="lineament-") as folder, line_rig(Path(folder)) as rig:
            belt = run_conveyor(rig, interface, parts, own_seed)
            click.echo(json.dumps({"interface": interface, "trial": "conveyor", **asdict(belt)}))
            trays = run_kits(rig, interface, kits, restarts, own_seed)
            click.echo(json.dumps({"interface": interface, "trial": "kits", **asdict(trays)}))
        failed = failed or any(belt.faults.values()) or bool(trays.mistakes)
    if failed:
        raise click.ClickException("the line trial failed")


if __name__ == "__main__":
    main()
