"""Train the appearance networks and fit their scorer, and write the weights into the source tree."""

from __future__ import annotations

import json
from pathlib import Path

import click
import numpy as np

from lineament.appearance.backend import WEIGHTS
from lineament.appearance.scorer import SCORER_FILE
from lineament_tools.training.appearance.scorer_fit import RENDERED, fit_scorer

FAMILIES = 2700  # The networks learn from the pictures of this many families of parts.
FAMILIES_AT_ONCE = 2  # This many are rendered in one batch, which then fits the processor's cache.
PAIRS_PER_STEP = 96  # The segmenter and the detector take fewer pictures in a step than this.
STEPS = {"comparator": 12_000, "segmenter": 9000, "detector": 14_000}
SCORER_FAMILIES = 80  # The scorer learns from the matches in this many further families.
MATCHES_FILE = Path(__file__).with_name("matches.npz")


@click.group(help=__doc__)
def main() -> None:
    pass


@main.command()
@click.option("--scale", default=1.0, help="Multiply the numbers of pictures and of steps by this.")
@click.option("--out", type=click.Path(path_type=Path), default=WEIGHTS, help="The folder for the weights.")
def networks(scale: float, out: Path) -> None:
    """Train the comparator, the detector and the segmenter on rendered parts."""
    import torch  # Only fitting the scorer works without it.

    from lineament_tools.training.appearance import optimiser
    from lineament_tools.training.appearance.examples import Examples, render_pool

    torch.set_flush_denormal(True)
    examples = Examples(render_pool(max(round(scale * FAMILIES), 1), FAMILIES_AT_ONCE))
    for name, steps in STEPS.items():
        torch.manual_seed(1)
        trained = optimiser.train(optimiser.LOSSES[name], examples, PAIRS_PER_STEP, max(round(scale * steps), 1))
        trained.save(out / f"{name}.npz")


@main.command()
@click.argument("folders", nargs=-1, type=click.Path(exists=True, file_okay=False, path_type=Path))
def measure(folders: tuple[Path, ...]) -> None:
    """Measure the matches in rendered scenes, and in folders of labelled photographs. Other stored sets are kept."""
    from lineament_tools.training.appearance.matches import matches_of, photographed_scenes, rendered_scenes

    sets = {**np.load(MATCHES_FILE), RENDERED: matches_of(rendered_scenes(SCORER_FAMILIES))}
    sets.update({folder.name: matches_of(photographed_scenes(folder)) for folder in folders})
    np.savez_compressed(MATCHES_FILE, **sets)


@main.command()
@click.option("--leave-out", multiple=True, help="Fit without this set, in order to test on it.")
def scorer(leave_out: tuple[str, ...]) -> None:
    """Fit the scorer to the stored matches."""
    sets = {name: matches for name, matches in np.load(MATCHES_FILE).items() if name not in leave_out}
    SCORER_FILE.write_text(json.dumps(fit_scorer(sets), indent=2) + "\n")


if __name__ == "__main__":
    main()
