import numpy as np
import pytest

from lineament.edge_network.network import (
    QUICK_NETWORK,
    THOROUGH_NETWORK,
    WEIGHTS,
    NetworkBackend,
    forward,
    trained_backend,
)
from lineament.edge_network.prediction import network_inputs, predict
from lineament.edge_network.sample_points import DIRECTION_BINS, SamplePoints, direction_weights, neighbourhoods
from lineament.edge_network.strip import sample_strip
from lineament.extract.image_sampler import ImageSampler
from lineament.geometry.similarity import Similarity
from lineament_tools.studies.inspection_plain import part_reference, simulate_and_inspect


def numpy_backend(architecture):
    """Return the network's operations in plain NumPy, to check the kernel against."""
    layers = [each.astype(float) for each in np.load(WEIGHTS / f"{architecture.name}.npz").values()]

    def layer(number, values, neighbours, relu):
        values = values if neighbours is None else values[neighbours].reshape(len(values), -1)
        return (values @ layers[number][:-1] + layers[number][-1]).clip(0 if relu else -np.inf)

    return NetworkBackend(layer, np.matmul)


def inputs(samples, pose=Similarity(140 + 140j, 1j, False), image=None):  # noqa: B008
    strip = sample_strip(ImageSampler(simulate_and_inspect(3)[2] if image is None else image), samples, pose)
    return network_inputs(strip, samples, 200.0, 60.0, samples.cell_ratios == 0)


@pytest.mark.parametrize("architecture", [QUICK_NETWORK, THOROUGH_NETWORK])
@pytest.mark.parametrize("index", range(3))
def test_the_kernel_computes_what_numpy_does(architecture, index):
    given = inputs(part_reference(index, 2).sampled_outlines[-1].samples)
    assert forward(architecture, trained_backend(architecture), given, []) == pytest.approx(
        forward(architecture, numpy_backend(architecture), given, []), abs=2e-3
    )


@pytest.mark.parametrize("count", [0, 1, 5])
def test_query_points_get_the_same_prediction_with_the_outline_or_after_it(count):
    outline = part_reference(0, 2).sampled_outlines[-1].samples
    contexts = []
    queries = SamplePoints.on_circles(10.0 * np.arange(count) + 0j, 4, 3, np.ones(count), np.ones(count))
    renumbered = queries._replace(
        previous=queries.previous + len(outline.positions), next=queries.next + len(outline.positions)
    )
    together = predict(
        QUICK_NETWORK, inputs(SamplePoints(*map(np.concatenate, zip(outline, renumbered, strict=True)))), contexts
    )
    for joint, apart in zip(together, predict(QUICK_NETWORK, inputs(queries), contexts), strict=True):
        assert apart == pytest.approx(joint[len(outline.positions) :], abs=1e-5)
        assert joint.sum(axis=1) == pytest.approx(1, abs=1e-5)


def test_a_part_that_lies_face_down_is_sampled_as_in_a_mirror():
    samples = part_reference(1, 2).sampled_outlines[-1].samples
    image = simulate_and_inspect(3)[2]
    up = inputs(samples, Similarity(139.5 + 139.5j, 1 + 0j, False), image)
    down = inputs(samples, Similarity(139.5 + 139.5j, 1 + 0j, True), image[:, ::-1])
    assert down.features == pytest.approx(up.features, abs=0.02)


def test_neighbourhoods_go_round_a_ring_and_stop_at_an_end():
    before, after = np.array([4, 0, 1, 2, 3, 5, 5, 6]), np.array([1, 2, 3, 4, 0, 6, 7, 7])
    taps = neighbourhoods(before, after)
    assert taps[:, 0].tolist() == [[4, 0, 1], [3, 0, 2], [1, 0, 4], [2, 0, 3]]
    assert taps[:, 6].tolist() == [[5, 6, 7]] * 4


def test_only_pooled_points_contribute_to_a_direction_bin():
    steps = 2 * np.exp(2j * np.pi * np.arange(DIRECTION_BINS) / DIRECTION_BINS)
    memberships, pooling_weights = direction_weights(steps, np.arange(DIRECTION_BINS) != 3)
    assert memberships.argmax(axis=1).tolist() == list(range(DIRECTION_BINS))
    assert (pooling_weights[:, 3] == 0).all()
    assert np.r_[memberships.sum(axis=1), pooling_weights.sum(axis=1)] == pytest.approx(1, abs=3e-3)
