from itertools import islice

import numpy as np
import pytest

from lineament.edge_network import network
from lineament.edge_network.network import QUICK_NETWORK, THOROUGH_NETWORK
from lineament.edge_network.prediction import predict
from lineament_tools.training.examples import make_examples


@pytest.fixture(scope="module")
def unseen():
    return [each for seed in range(10**6, 10**6 + 40) for each in make_examples(seed)]


@pytest.mark.parametrize(("architecture", "min_accuracy"), [(QUICK_NETWORK, 0.9), (THOROUGH_NETWORK, 0.92)])
def test_the_stored_weights_fit_the_current_features(architecture, min_accuracy, unseen):
    labels = np.concatenate([each.samples["labels"] for each in unseen])
    for mirrored in (False, True):
        answers = zip(*(predict(architecture, each.inputs(mirrored), []) for each in unseen), strict=True)
        offsets, deviations, occluded, is_hole = (np.concatenate(each).argmax(axis=1) for each in answers)
        for found, truth, tolerance in zip(
            (offsets, deviations, occluded, is_hole), labels.T, (2, 1.5, 0, 0), strict=True
        ):
            labelled = np.isfinite(truth)
            assert np.mean(np.abs(found - truth)[labelled] <= tolerance) > min_accuracy
        defective = np.abs(labels[:, 1] - 9) > 3
        assert np.mean(np.abs(deviations[defective] - 9) > 1) > min_accuracy - 0.25


def test_training_lowers_the_loss_and_the_saved_weights_give_the_same_outputs(unseen, tmp_path, monkeypatch):
    pytest.importorskip("torch")
    from lineament_tools.training.trainer import Trainer

    architecture = QUICK_NETWORK._replace(name="trial")
    trainer = Trainer(architecture, 300, 1e-2)
    losses = [trainer.step(batch) for batch in islice(trainer.batches(unseen), 150)]
    assert np.mean(losses[-10:]) < 0.5 * losses[0]
    trainer.save(tmp_path / "trial.npz")
    monkeypatch.setattr(network, "WEIGHTS", tmp_path)
    stored = network.forward(architecture, network.trained_backend(architecture), unseen[0].inputs(), [])
    assert stored == pytest.approx(trainer.logits(unseen[:1], [False])[0].detach().numpy(), abs=0.3)
