"""The two rounds of the fit. Each searches simulated applications on every core, and fits a scorer to them."""

from __future__ import annotations

from collections.abc import Mapping
from functools import partial

import numpy as np
from scipy.special import expit
from tqdm import tqdm

from lineament.runtime.arrays import Row
from lineament.runtime.parallel import CORES
from lineament.runtime.processes import process_pool
from lineament_tools.training.verifier.curriculum import FIRST_ROUND, SECOND_ROUND, WEIGHTS, applications, simulate
from lineament_tools.training.verifier.examples import Examples, recogniser_of, search_examples
from lineament_tools.training.verifier.fitting import fit_scorer, initial_scorer, log_odds_by_numpy

# Single fits differ on rare cases, so the scorer is distilled from one fit for each of these seeds.
ENSEMBLE_SEEDS = (0, 1, 3, 5)


def examples_of_application(scorer: Row, kind: str, seed: int) -> Examples:
    """Simulate one application, and search it with a scorer."""
    application = simulate(kind, seed)
    return search_examples(application, recogniser_of(application), scorer).weighted(WEIGHTS.get(kind, 1))


def examples_of_round(counts: Mapping[str, int], scorer: Row, share: float) -> Examples:
    """Simulate a round's applications, and search them with a scorer."""
    kinds, seeds = zip(*applications(counts, share), strict=True)
    with process_pool(CORES) as pool:
        examples = pool.map(partial(examples_of_application, scorer), kinds, seeds)
        return Examples.joined(list(tqdm(examples, total=len(seeds))))


def distilled(examples: Examples, rough: Row) -> Row:
    """Fit an ensemble, and return one scorer that is fitted to its mean log-odds."""
    with process_pool(CORES) as pool:
        members = pool.map(partial(fit_scorer, examples, rough), ENSEMBLE_SEEDS)
        log_odds = np.mean([log_odds_by_numpy(member, examples.measurements) for member in members], 0)
    return fit_scorer(examples._replace(labels=np.asarray(expit(log_odds))), rough)


def fit(share: float) -> Row:
    """Search and fit twice. A `share` of the applications under 1 makes a trial run."""
    rough = fit_scorer(examples_of_round(FIRST_ROUND, initial_scorer(), share))
    return distilled(examples_of_round(SECOND_ROUND, rough, share), rough)
