"""Tests the k-d tree against brute force, and the votes and their clusters."""

import numpy as np
import pytest

from lineament.extract.descriptors import DESCRIPTOR_LENGTH, LOCAL_FEATURE, PATCH, WINDOW
from lineament.model.model import (
    ENTRY_POSITION_STEPS,
    FLIPPED_BIT,
    MODEL_HEADER,
    SCALE_STEPS_PER_OCTAVE,
    UNIT_SCALE_CODE,
)
from lineament.propose.indexed.index import MAX_DESCRIPTOR_DISTANCES, VOTE, cast_votes, cluster_votes
from lineament.propose.indexed.kd_tree import PAYLOAD, build_tree


def headers(count, symmetry=1):
    models = np.zeros(count, MODEL_HEADER)
    models["radius"], models["symmetry"], models["half_angle_range"] = 50, symmetry, 4
    return models


def entries(count, seed=0, first=0, spread=30):
    """Return random entries. Each belongs to a model of its own, so that a vote identifies its entry."""
    payloads = np.zeros(count, PAYLOAD)
    payloads["model"], payloads["variant"] = first + np.arange(count), UNIT_SCALE_CODE
    descriptors = np.random.default_rng(seed).normal(0, spread, (count, DESCRIPTOR_LENGTH))
    return descriptors.clip(-127, 127).astype(np.int8), payloads


def features_with(descriptors):
    """Return features with these descriptors. Each lies at its own number, so that a vote identifies its feature."""
    features = np.zeros(len(descriptors), LOCAL_FEATURE)
    features["descriptor"] = descriptors
    features["kind"] = WINDOW
    features["direction"] = 1
    features["position"] = np.arange(len(descriptors))
    return features


def nearest(tree, descriptors, leaves):
    """Return for each descriptor the model of the entry that the tree finds, or -1."""
    models = headers(tree.payloads["model"].max() + 1)
    votes = cast_votes(tree, WINDOW, features_with(descriptors), models, leaves, 1)
    found = np.full(len(descriptors), -1)
    found[votes["position"].real.astype(int)] = votes["model"]
    return found


def disturbed(descriptors, spread):
    return (
        (descriptors + np.random.default_rng(1).normal(0, spread, descriptors.shape))
        .round()
        .clip(-127, 127)
        .astype(np.int8)
    )


@pytest.mark.parametrize("count", [1, 31, 32, 33, 150])
def test_a_search_of_every_leaf_is_exact(count):
    descriptors, payloads = entries(count, spread=8)
    queries, tree = disturbed(descriptors[np.arange(200) % count], 7), build_tree(descriptors, payloads)
    distances = np.linalg.norm(queries[:, None] * 1.0 - descriptors, axis=2)
    found, min_distances = nearest(tree, queries, len(tree.splits)), distances.min(1)
    assert np.array_equal(found >= 0, min_distances <= MAX_DESCRIPTOR_DISTANCES[WINDOW])
    assert np.array_equal(distances[np.arange(200), found][found >= 0], min_distances[found >= 0])


def test_a_large_tree_finds_every_entry_and_more_leaves_find_more_neighbours():
    descriptors, payloads = entries(20_000)
    tree, numbers = build_tree(descriptors, payloads), np.arange(len(descriptors))
    assert (nearest(tree, descriptors, 1) == numbers).mean() > 0.99
    one, two, six = ((nearest(tree, disturbed(descriptors, 3), leaves) == numbers).mean() for leaves in (1, 2, 6))
    assert 0.5 < one < two < six
    assert six > 0.95


@pytest.mark.parametrize(("old", "new"), [(1, 1), (20, 0), (500, 30), (100, 3000)])
def test_a_tree_built_onto_another_holds_the_kept_and_the_new_entries(old, new):
    (old_descriptors, old_payloads), (new_descriptors, new_payloads) = entries(old), entries(new, 1, old)
    keep = (np.arange(old + new) % 3 != 1) | (np.arange(old + new) >= old)
    tree = build_tree(new_descriptors, new_payloads, build_tree(old_descriptors, old_payloads), keep)
    assert sorted(tree.payloads["model"]) == np.flatnonzero(keep).tolist()
    found = nearest(tree, np.r_[old_descriptors, new_descriptors], 2)
    assert (found == np.where(keep, np.arange(old + new), -1)).mean() > 0.995


def test_a_tree_of_equal_descriptors_still_answers():
    descriptors, payloads = entries(5000, spread=0)
    assert (nearest(build_tree(descriptors, payloads), descriptors[:3], 2) >= 0).all()


def test_a_vote_is_the_pose_that_maps_its_entry_onto_the_feature():
    rng, (descriptors, payloads) = np.random.default_rng(0), entries(30)
    octaves, flipped = rng.integers(-2, 3, 30) / 2, rng.random(30) < 0.5
    payloads["x"], payloads["y"] = rng.integers(-90, 90, (2, 30))
    payloads["direction"] = rng.integers(256, size=30)
    payloads["variant"] = UNIT_SCALE_CODE + SCALE_STEPS_PER_OCTAVE * octaves + FLIPPED_BIT * flipped
    features, tree = features_with(descriptors), build_tree(descriptors, payloads)
    features["position"], features["direction"] = (
        rng.uniform(0, 500, (30, 2)) @ [1, 1j],
        np.exp(1j * rng.uniform(0, 7, 30)),
    )
    votes = cast_votes(tree, WINDOW, features, headers(30), 2, 4)
    assert (votes["model"].tolist(), votes["flipped"].tolist()) == (list(range(30)), flipped.tolist())
    offsets, directions = (payloads["x"] + 1j * payloads["y"]) * 50 / ENTRY_POSITION_STEPS, payloads["direction"] / 256
    assert votes["position"] + votes["rotation"] * offsets == pytest.approx(features["position"], abs=1e-3)
    assert votes["rotation"] * np.exp(2j * np.pi * directions) == pytest.approx(
        2**octaves * features["direction"], abs=1e-4
    )
    assert len(cast_votes(tree, PATCH, features, headers(30), 2, 4)) == 0


def clustered(votes, models):
    return cluster_votes(np.frombuffer(bytearray(votes.tobytes()), VOTE), models)


def test_votes_that_agree_become_one_proposal_at_their_mean():
    poses = [(0, False, 40 + 40j, 1), (1, False, 40 + 40j, 1), (0, True, 40 + 40j, 1), (0, False, 40 + 40j, 1j)]
    poses += [(0, False, 200 + 40j, -1)]
    rng, votes = np.random.default_rng(0), np.zeros(100, VOTE)
    cluster = rng.integers(len(poses), size=len(votes))
    for column, field in enumerate(["model", "flipped", "position", "rotation"]):
        votes[field] = [poses[number][column] for number in cluster]
    votes["position"] += rng.normal(0, 0.7, (100, 2)) @ [1, 1j]
    votes["rotation"] *= np.exp(1j * rng.normal(0, 0.02, 100))
    votes["weight"] = rng.choice([0.5, 1], 100)
    proposals = clustered(votes, headers(2))
    assert len(proposals) == len(poses)
    for proposal, number in zip(proposals, dict.fromkeys(cluster), strict=True):
        own = votes[cluster == number]
        assert (proposal["model"], proposal["flipped"], proposal["votes"]) == (*poses[number][:2], own["weight"].sum())
        for field in ("position", "rotation"):
            assert proposal[field] == pytest.approx(np.average(own[field], weights=own["weight"]), abs=1e-3)


def test_votes_for_a_round_part_agree_at_any_rotation():
    votes = np.zeros(12, VOTE)
    votes["position"], votes["rotation"], votes["weight"] = 40 + 40j, np.exp(2j * np.pi * np.arange(12) / 12), 1
    (proposal,) = clustered(votes, headers(1, symmetry=0))
    assert (proposal["votes"], abs(proposal["rotation"])) == pytest.approx((12, 1))


def test_votes_that_agree_are_counted_together_wherever_they_lie():
    votes = np.zeros(2, VOTE)
    votes["rotation"], votes["weight"], split = 1, 1, []
    for coordinate in range(400):
        votes["position"] = np.array([coordinate - 0.5, coordinate + 0.5]) * (1 + 1j)
        split += [coordinate] * (len(clustered(votes, headers(1))) > 1)
    assert split == []
