"""Which cells of a frame changed, and which hypotheses that disturbs."""

import numpy as np
import pytest

from lineament.extract.line_pattern import CELL_PX
from lineament.extract.pyramid import build_pyramid
from lineament.geometry.plane import IDENTITY_PLANE
from lineament.model.model import MODEL_HEADER
from lineament.refine.hypotheses import HYPOTHESIS
from lineament.track.changes import CHANGE_LEVEL, find_changes, touched_by_changes, update_reference

CELL = CELL_PX >> CHANGE_LEVEL


def changes(picture, reference):
    picture = build_pyramid(picture.astype(np.uint8)).frame
    changes = find_changes(picture, reference, 12.0)
    update_reference(picture, changes, reference)
    return changes > 0


@pytest.mark.parametrize("shape", [(40, 64), (37, 51), (5, 90), (4, 4)], ids=str)
def test_the_cells_with_a_changed_pixel_are_marked_and_only_they_are_remembered(shape):
    rng = np.random.default_rng(0)
    before, changed = rng.integers(60, 190, shape, np.uint8), rng.random(shape) < 0.02
    changed[-1, -1] = True
    after, reference = before + rng.integers(-1, 2, shape) + changed * rng.choice([-40, 40], shape), before.copy()
    expected = np.zeros([-(-side // CELL) for side in shape], bool)
    expected[tuple(np.argwhere(changed).T // CELL)] = True
    assert np.array_equal(changes(after, reference), expected)
    pixels = np.kron(expected, np.ones((CELL, CELL)))[: shape[0], : shape[1]]
    assert np.array_equal(reference, np.where(pixels, after, before))


@pytest.mark.parametrize("area", [np.s_[:], np.s_[8:12, 8:12]], ids=["everywhere", "in one cell"])
def test_a_drift_of_one_grey_level_a_frame_adds_up_until_it_shows(area):
    picture = np.full((40, 40), 100, np.uint8)
    reference = picture.copy()
    for _ in range(100):
        picture[area] += 1
        changes(picture, reference)
        assert (picture - reference).max() < 20


@pytest.mark.parametrize("noise", [0.3, 1, 2])
def test_noise_alone_changes_next_to_nothing(noise):
    first, second = np.random.default_rng(0).normal(120, noise, (2, 120, 160)).round()
    assert changes(second, first.astype(np.uint8)).mean() < 0.005


def test_a_hypothesis_is_disturbed_by_a_change_within_its_radius_and_not_by_a_far_one():
    rng, models, hypotheses = np.random.default_rng(0), np.zeros(2, MODEL_HEADER), np.zeros(2000, HYPOTHESIS)
    models["radius"], hypotheses["model"] = (12, 70), rng.integers(2, size=2000)
    hypotheses["position"], hypotheses["rotation"] = (
        rng.uniform(-80, 400, (2000, 2)) @ [1, 1j],
        1j * rng.uniform(0.5, 2, 2000),
    )
    cells = np.zeros((15, 20), np.uint8)
    cells[0, 0] = cells[14, 19] = cells[7, 9] = 1
    pixels = np.argwhere(np.kron(cells, np.ones((CELL_PX, CELL_PX)))) @ [1j, 1]
    clearance = abs(hypotheses["position"][:, None] - pixels).min(1) - models["radius"][hypotheses["model"]] * abs(
        hypotheses["rotation"]
    )
    marks = touched_by_changes(cells, IDENTITY_PLANE, models, hypotheses)
    assert marks[clearance <= 0].all()
    assert not marks[clearance > 2 * CELL_PX].any()
