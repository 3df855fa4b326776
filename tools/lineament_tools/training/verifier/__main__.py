"""Fit the verifier's scorer to simulated scenes, and write its weights into the source tree."""

import argparse
from collections.abc import Mapping
from pathlib import Path

import numpy as np
from scipy.special import expit
from tqdm import tqdm

from lineament.runtime.arrays import Row
from lineament.verify.scorer import WEIGHTS_FILE
from lineament_tools.training.verifier.curriculum import FIRST_ROUND, SECOND_ROUND, WEIGHTS, applications, simulate
from lineament_tools.training.verifier.examples import Examples, recogniser_of, search_examples
from lineament_tools.training.verifier.fitting import fit_scorer, initial_scorer, log_odds_by_numpy

# Single fits differ on rare cases, so the scorer is distilled from one fit for each of these seeds.
ENSEMBLE_SEEDS = (0, 1, 3, 5)


def examples_of_round(counts: Mapping[str, int], scorer: Row, share: float) -> Examples:
    """Simulate a round's applications, and search them with a scorer."""
    examples = []
    for kind, seed in tqdm(applications(counts, share)):
        application = simulate(kind, seed)
        examples.append(search_examples(application, recogniser_of(application), scorer).weighted(WEIGHTS.get(kind, 1)))
    return Examples.joined(examples)


def fit(share: float) -> Row:
    """Search and fit twice. A `share` of the applications under 1 makes a trial run."""
    rough = fit_scorer(examples_of_round(FIRST_ROUND, initial_scorer(), share))
    examples = examples_of_round(SECOND_ROUND, rough, share)
    members = [log_odds_by_numpy(fit_scorer(examples, rough, seed), examples.measurements) for seed in ENSEMBLE_SEEDS]
    return fit_scorer(examples._replace(labels=np.asarray(expit(np.mean(members, 0)))), rough)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--share", type=float, default=1.0, help="the share of the applications, for a trial run")
    parser.add_argument("--out", type=Path, default=WEIGHTS_FILE, help="the file for the weights")
    arguments = parser.parse_args()
    np.save(arguments.out, np.array([fit(arguments.share)]))


if __name__ == "__main__":
    main()
