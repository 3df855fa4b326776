"""Fit the verifier's scorer to simulated scenes, and write its weights into the source tree."""

import argparse
from pathlib import Path

import numpy as np
from tqdm import tqdm

from lineament.runtime.arrays import Row
from lineament.verify.scorer import WEIGHTS_FILE
from lineament_tools.training.verifier.curriculum import ROUND_ENDS, applications_of_round, simulate
from lineament_tools.training.verifier.examples import Examples, recogniser_of, search_examples
from lineament_tools.training.verifier.fitting import fit_scorer, initial_scorer


def fit(share: float) -> Row:
    """Search and fit in turn. Each fit uses the examples of all rounds so far."""
    scorer, examples = initial_scorer(), []
    for number in range(len(ROUND_ENDS)):
        for kind, seed in tqdm(applications_of_round(number, share), f"round {number + 1}"):
            application = simulate(kind, seed)
            examples.append(search_examples(application, recogniser_of(application), scorer))
        scorer = fit_scorer(Examples.joined(examples))
    return scorer


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--share", type=float, default=1.0, help="the share of the applications, for a trial run")
    parser.add_argument("--out", type=Path, default=WEIGHTS_FILE, help="the file for the weights")
    arguments = parser.parse_args()
    np.save(arguments.out, np.array([fit(arguments.share)]))


if __name__ == "__main__":
    main()
