import numpy as np
import pytest

from lineament.edge_network.network import QUICK, THOROUGH, WEIGHTS, Arithmetic, scores, stored
from lineament.edge_network.prediction import inputs_of, read
from lineament.edge_network.sample_points import BEARINGS, Trail, bearings, companies
from lineament.extract.image_sampler import View
from lineament.geometry.similarity import Placing
from tests.core.inspection.scenes import reference, trial


def plain(design):
    layers = [each.astype(float) for each in np.load(WEIGHTS / f"{design.name}.npz").values()]

    def layer(number, values, company, rectified):
        values = values if company is None else values[company].reshape(len(values), -1)
        return (values @ layers[number][:-1] + layers[number][-1]).clip(0 if rectified else -np.inf)

    return Arithmetic(layer, np.matmul)


def inputs(trail, placing=Placing(140 + 140j, 1j, False), image=None):  # noqa: B008
    strip = View(trial(3)[2] if image is None else image).strip(trail, placing)
    return inputs_of(strip, trail, 200.0, 60.0, trail.zooms == 0)


@pytest.mark.parametrize("design", [QUICK, THOROUGH])
@pytest.mark.parametrize("index", range(3))
def test_the_kernel_computes_what_numpy_does(design, index):
    given = inputs(reference(index, 2).courses[-1].trail)
    assert scores(design, stored(design), given, []) == pytest.approx(
        scores(design, plain(design), given, []), abs=2e-3
    )


@pytest.mark.parametrize("count", [0, 1, 5])
def test_guests_read_the_same_with_the_outline_or_after_it(count):
    own, pools = reference(0, 2).courses[-1].trail, []
    guests = Trail.of_circles(10.0 * np.arange(count) + 0j, 4, 3, np.ones(count), np.ones(count))
    later = guests._replace(before=guests.before + len(own.places), after=guests.after + len(own.places))
    together = read(QUICK, inputs(Trail(*map(np.concatenate, zip(own, later, strict=True)))), pools)
    for joint, apart in zip(together, read(QUICK, inputs(guests), pools), strict=True):
        assert apart == pytest.approx(joint[len(own.places) :], abs=1e-5)
        assert joint.sum(axis=1) == pytest.approx(1, abs=1e-5)


def test_a_part_that_lies_face_down_is_read_as_in_a_mirror():
    trail, image = reference(1, 2).courses[-1].trail, trial(3)[2]
    up = inputs(trail, Placing(139.5 + 139.5j, 1 + 0j, False), image)
    down = inputs(trail, Placing(139.5 + 139.5j, 1 + 0j, True), image[:, ::-1])
    assert down.features == pytest.approx(up.features, abs=0.02)


def test_companies_go_round_a_ring_and_stop_at_an_end():
    before, after = np.array([4, 0, 1, 2, 3, 5, 5, 6]), np.array([1, 2, 3, 4, 0, 6, 7, 7])
    found = companies(before, after)
    assert found[:, 0].tolist() == [[4, 0, 1], [3, 0, 2], [1, 0, 4], [2, 0, 3]]
    assert found[:, 6].tolist() == [[5, 6, 7]] * 4


def test_only_pooled_readings_speak_for_a_bearing():
    strides = 2 * np.exp(2j * np.pi * np.arange(BEARINGS) / BEARINGS)
    belonging, shares = bearings(strides, np.arange(BEARINGS) != 3)
    assert belonging.argmax(axis=1).tolist() == list(range(BEARINGS))
    assert (shares[:, 3] == 0).all()
    assert np.r_[belonging.sum(axis=1), shares.sum(axis=1)] == pytest.approx(1, abs=3e-3)
