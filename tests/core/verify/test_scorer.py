"""The scorer's arithmetic, the calibration of its weights, and the minimum confidence."""

import numpy as np
import pytest
from scipy.special import expit

from lineament.options import SearchOptions
from lineament.refine.hypotheses import HYPOTHESIS
from lineament.refine.measurements import MEASUREMENTS
from lineament.refine.scratch import new_scratch
from lineament.verify.scorer import SCORER, fitted_scorer, score_hypotheses
from lineament_tools.simulation import bar, part, photograph
from lineament_tools.training.verifier.curriculum import SECOND_ROUND, WEIGHTS, simulate
from lineament_tools.training.verifier.examples import Examples, recogniser_of, search_examples
from lineament_tools.training.verifier.fitting import fit_scorer, log_odds_by_numpy
from tests.core.truth import at, names, taught

# The confidence is calibrated for the curriculum's mix of applications, so the sample has that mix.
UNSEEN = [(kind, 10**6 + k) for kind, count in SECOND_ROUND.items() for k in range(count // 50)]


def log_odds_by_kernel(scorer, measurements):
    hypotheses = np.zeros(len(measurements), HYPOTHESIS)
    for name, column in zip(MEASUREMENTS, measurements.T, strict=True):
        hypotheses[name] = column
    score_hypotheses(scorer, hypotheses, new_scratch())
    return hypotheses["log_odds"]


@pytest.fixture(scope="module")
def unseen():
    examples = []
    for kind, seed in UNSEEN:
        application = simulate(kind, seed)
        found = search_examples(application, recogniser_of(application), fitted_scorer())
        examples.append(found.weighted(WEIGHTS.get(kind, 1)))
    return Examples.joined(examples)


def test_the_kernel_computes_what_plain_matrix_products_do(unseen):
    scorer = fitted_scorer()
    assert scorer.dtype == SCORER
    expected = log_odds_by_numpy(scorer, unseen.measurements)
    assert log_odds_by_kernel(scorer, unseen.measurements) == pytest.approx(expected, abs=1e-3)


@pytest.mark.parametrize(("low", "high", "tolerance"), [(0, 0.05, 0.01), (0.05, 0.8, 0.12), (0.8, 1, 0.03)])
def test_the_stored_weights_are_calibrated_on_unseen_scenes(unseen, low, high, tolerance):
    confidence = expit(log_odds_by_kernel(fitted_scorer(), unseen.measurements))
    chosen = (low <= confidence) & (confidence <= high)
    assert np.count_nonzero(chosen) > 50
    assert abs(np.average((unseen.labels - confidence)[chosen], weights=unseen.weights[chosen])) < tolerance


def test_a_fit_is_repeatable_and_predicts_its_labels(unseen):
    scorer = fit_scorer(unseen)
    assert scorer.tobytes() == fit_scorer(unseen).tobytes()
    assert (
        np.average((log_odds_by_kernel(scorer, unseen.measurements) > 0) == unseen.labels, weights=unseen.weights) > 0.9
    )


def test_a_models_own_minimum_confidence_replaces_that_of_the_search():
    placed = at(part(1, size=120), 100, 100, 20)
    frame = photograph([placed, at(bar(60, 200), 150, 100, intensity=130)], (200, 200))
    lenient, strict = 0.01, 0.9999999
    for own, searched, found in [(None, lenient, 1), (None, strict, 0), (lenient, strict, 1), (strict, lenient, 0)]:
        result = taught(placed.part, min_confidence=own).find(frame, SearchOptions(min_confidence=searched))
        assert names(result) == [placed.part.name] * found
        assert found or result.unknown
