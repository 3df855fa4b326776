import numpy as np
import pytest

from lineament.edge_network.network import QUICK, THOROUGH, WEIGHTS, Layers, forward, trained_layers
from lineament.edge_network.prediction import network_inputs, predict
from lineament.edge_network.sample_points import DIRECTION_BINS, SamplePoints, direction_weights, neighbourhoods
from lineament.edge_network.strip import strip_of
from lineament.extract.image_sampler import ImageSampler
from lineament.geometry.similarity import Similarity
from lineament_tools.studies.inspection_plain import reference, trial


def plain(design):
    layers = [each.astype(float) for each in np.load(WEIGHTS / f"{design.name}.npz").values()]

    def layer(number, values, company, rectified):
        values = values if company is None else values[company].reshape(len(values), -1)
        return (values @ layers[number][:-1] + layers[number][-1]).clip(0 if rectified else -np.inf)

    return Layers(layer, np.matmul)


def inputs(trail, placing=Similarity(140 + 140j, 1j, False), image=None):  # noqa: B008
    strip = strip_of(ImageSampler(trial(3)[2] if image is None else image), trail, placing)
    return network_inputs(strip, trail, 200.0, 60.0, trail.zooms == 0)


@pytest.mark.parametrize("design", [QUICK, THOROUGH])
@pytest.mark.parametrize("index", range(3))
def test_the_kernel_computes_what_numpy_does(design, index):
    given = inputs(reference(index, 2).sampled_outlines[-1].samples)
    assert forward(design, trained_layers(design), given, []) == pytest.approx(
        forward(design, plain(design), given, []), abs=2e-3
    )


@pytest.mark.parametrize("count", [0, 1, 5])
def test_guests_read_the_same_with_the_outline_or_after_it(count):
    own, pools = reference(0, 2).sampled_outlines[-1].samples, []
    guests = SamplePoints.on_circles(10.0 * np.arange(count) + 0j, 4, 3, np.ones(count), np.ones(count))
    later = guests._replace(previous=guests.previous + len(own.positions), next=guests.next + len(own.positions))
    together = predict(QUICK, inputs(SamplePoints(*map(np.concatenate, zip(own, later, strict=True)))), pools)
    for joint, apart in zip(together, predict(QUICK, inputs(guests), pools), strict=True):
        assert apart == pytest.approx(joint[len(own.positions) :], abs=1e-5)
        assert joint.sum(axis=1) == pytest.approx(1, abs=1e-5)


def test_a_part_that_lies_face_down_is_read_as_in_a_mirror():
    trail, image = reference(1, 2).sampled_outlines[-1].samples, trial(3)[2]
    up = inputs(trail, Similarity(139.5 + 139.5j, 1 + 0j, False), image)
    down = inputs(trail, Similarity(139.5 + 139.5j, 1 + 0j, True), image[:, ::-1])
    assert down.features == pytest.approx(up.features, abs=0.02)


def test_companies_go_round_a_ring_and_stop_at_an_end():
    before, after = np.array([4, 0, 1, 2, 3, 5, 5, 6]), np.array([1, 2, 3, 4, 0, 6, 7, 7])
    found = neighbourhoods(before, after)
    assert found[:, 0].tolist() == [[4, 0, 1], [3, 0, 2], [1, 0, 4], [2, 0, 3]]
    assert found[:, 6].tolist() == [[5, 6, 7]] * 4


def test_only_pooled_readings_speak_for_a_bearing():
    strides = 2 * np.exp(2j * np.pi * np.arange(DIRECTION_BINS) / DIRECTION_BINS)
    belonging, shares = direction_weights(strides, np.arange(DIRECTION_BINS) != 3)
    assert belonging.argmax(axis=1).tolist() == list(range(DIRECTION_BINS))
    assert (shares[:, 3] == 0).all()
    assert np.r_[belonging.sum(axis=1), shares.sum(axis=1)] == pytest.approx(1, abs=3e-3)
