from itertools import islice

import numpy as np
import pytest

from lineament.edge_network import network
from lineament.edge_network.network import QUICK, THOROUGH
from lineament.edge_network.prediction import predict
from lineament_tools.training.examples import examples


@pytest.fixture(scope="module")
def unseen():
    return [each for seed in range(10**6, 10**6 + 40) for each in examples(seed)]


@pytest.mark.parametrize(("design", "least"), [(QUICK, 0.9), (THOROUGH, 0.92)])
def test_the_stored_weights_fit_todays_features(design, least, unseen):
    right = np.concatenate([each.readings["answers"] for each in unseen])
    for mirrored in (False, True):
        answers = zip(*(predict(design, each.inputs(mirrored), []) for each in unseen), strict=True)
        offsets, strays, covered, opened = (np.concatenate(each).argmax(axis=1) for each in answers)
        for found, truth, slack in zip((offsets, strays, covered, opened), right.T, (2, 1.5, 0, 0), strict=True):
            asked = np.isfinite(truth)
            assert np.mean(np.abs(found - truth)[asked] <= slack) > least
        defective = np.abs(right[:, 1] - 9) > 3
        assert np.mean(np.abs(strays[defective] - 9) > 1) > least - 0.25


def test_descent_learns_and_what_it_saves_reads_the_same(unseen, tmp_path, monkeypatch):
    pytest.importorskip("torch")
    from lineament_tools.training.optimiser import Descent

    design = QUICK._replace(name="trial")
    descent = Descent(design, 300, 1e-2)
    losses = [descent.step(batch) for batch in islice(descent.batches(unseen), 150)]
    assert np.mean(losses[-10:]) < 0.5 * losses[0]
    descent.save(tmp_path / "trial.npz")
    monkeypatch.setattr(network, "WEIGHTS", tmp_path)
    stored = network.forward(design, network.trained_layers(design), unseen[0].inputs(), [])
    assert stored == pytest.approx(descent.scores(unseen[:1], [False])[0].detach().numpy(), abs=0.3)
