"""`lineament soak` runs an endurance test of the daemon."""

from __future__ import annotations

import click

from lineament.errors import LineamentError


@click.command()
@click.option(
    "--frames", type=click.IntRange(1000), default=1_000_000, show_default=True, help="The minimum number to send."
)
@click.option("--seed", type=click.IntRange(0), default=0, show_default=True, help="The seed of the parts and scenes.")
@click.option(
    "--flood-share",
    type=click.FloatRange(0, 0.9),
    default=0.5,
    show_default=True,
    help="The share of the frames that is sent faster than it can be searched, and so is mostly dropped.",
)
def command(frames: int, seed: int, flood_share: float) -> None:
    """Run an endurance test with injected faults.

    It starts a daemon of its own, and prints a summary as JSON. It fails on a wrong report, a frame that is not
    accounted for, or growth in the daemon's memory or file handles.
    """
    import json
    from dataclasses import asdict

    from lineament_tools.soak.run import soak

    summary = soak(frames, seed, flood_share)
    click.echo(json.dumps(asdict(summary)))
    if failures := summary.failures():
        raise LineamentError(f"the soak failed: {'; '.join(failures)}")
