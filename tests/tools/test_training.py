import numpy as np
import pytest

from lineament.inspection.network import WEIGHTS
from lineament_tools.training.__main__ import COURSES
from lineament_tools.training.descent import Descent, Examples, gradients


@pytest.mark.parametrize(("name", "most"), [("edges", 1.25), ("spots", 0.2)])
def test_the_stored_weights_fit_todays_features_and_descent_learns(name, most):
    made, _, sizes, _ = COURSES[name]
    data = Examples(*map(np.concatenate, zip(*map(made, range(10**6, 10**6 + 15)), strict=True)))
    with np.load(WEIGHTS / f"{name}.npz") as stored:
        layers = [layer.astype(np.float32) for layer in stored.values()]
    assert [(len(layer) - 1, layer.shape[1]) for layer in layers] == sizes
    assert gradients(layers, data)[0] < most
    descent = Descent(sizes, 1000)
    losses = [descent.step(data) for _ in range(120)]
    assert np.mean(losses[-10:]) < 0.8 * losses[0]
