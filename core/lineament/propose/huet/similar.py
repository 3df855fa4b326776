"""Retrieval for its own sake: the models that resemble a picture, and the pairs of models that resemble each other."""

from __future__ import annotations

import cmath
import math
from collections.abc import Iterable
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.spatial import KDTree

from lineament.model.bank import ModelBank, pack_models
from lineament.model.contours import model_contours
from lineament.model.model import Model
from lineament.propose.huet.alignment import Alignment
from lineament.propose.huet.graph import nearest_graphs
from lineament.propose.huet.hierarchy import MIN_SEGMENTS, Hierarchy, Recognition, model_lines
from lineament.propose.huet.histograms import histograms, roots_of
from lineament.runtime.arrays import ComplexArray, Floats

AFTER_HISTOGRAMS, AFTER_HAUSDORFF = 400, 60  # models that each level passes on, unless more are asked for
LIKE_SHARE = 0.06  # of a picture's size: an outline this far from it counts for a half
CONFUSING_PX = 1.0  # of the work level: the same for two models
SIZE_SLACK, NEAREST, MIN_COEFFICIENT = 0.05, 6, 0.7  # which models are held against one
SETTLINGS = 5  # of a pose on the nearest points
ROUGHNESS, ROUGH_LIKENESS = 2.0, 0.75  # an unsettled pose gets so many tolerances, and has this share of its likeness
LIKENESS_STRIDE = 3  # between the contour points that a likeness is measured on
TRIED_POINTS = 40  # with which the best of a match's poses is chosen and settled


class Query(NamedTuple):
    """One way of learning the thing that is asked about."""

    model: Model
    zoom: float = 1.0  # by which its picture was enlarged first


class Resemblance(NamedTuple):
    model: int
    likeness: float  # 0 to 1: the share of an outline that lies on the other, of the one that has less
    angle: float  # degrees by which the model is turned to lie on the query,
    scale: float  # and enlarged,
    flipped: bool  # after it is mirrored


def resemblances(hierarchy: Hierarchy, looks: Iterable[Query], count: int) -> list[Resemblance]:
    """The models most like a thing at any size and angle, the best first."""
    found: list[Resemblance] = []
    for model, zoom in looks:
        bank = pack_models([model])
        query = nearest_graphs(model_lines(bank, np.array([0])))
        if len(query.lines.segments) < MIN_SEGMENTS:
            continue
        shortlist = hierarchy.rank(roots_of(histograms(query))[0], hierarchy.live, max(AFTER_HISTOGRAMS, 2 * count))
        shortlist = hierarchy.narrow(query, shortlist, max(AFTER_HAUSDORFF, count))
        recognitions = hierarchy.recognise(query, shortlist, any_size=True)
        laid = _laid_on(_Outline(bank, 0), hierarchy, recognitions, LIKE_SHARE * float(query.lines.sizes[0]))
        found += [one._replace(scale=one.scale / zoom) for one in laid]
    return _each_once(found)[:count]


def look_alikes(hierarchy: Hierarchy, number: int, least: float) -> list[Resemblance]:
    """The models of about its own size whose likeness to one of the library is `least` or more, the best first."""
    query = nearest_graphs(model_lines(hierarchy.bank, np.array([number])))
    header, others = hierarchy.bank.models[number], hierarchy.live.copy()
    others[number] = False
    scale = np.clip(1, header["min_scale"], header["max_scale"])  # a size at which it may appear
    sized = query.lines._replace(sizes=query.lines.sizes * scale, lengths=query.lines.lengths * scale)
    shortlist = hierarchy.rank(
        roots_of(histograms(query))[0], others & hierarchy.of_size(sized, 0, SIZE_SLACK), NEAREST
    )
    shortlist = shortlist.taken(shortlist.scores >= MIN_COEFFICIENT)
    if not len(shortlist.models):
        return []
    recognitions = hierarchy.recognise(query, shortlist, any_size=True)
    tolerance = CONFUSING_PX * 2.0 ** int(header["work_level"])
    found = _laid_on(_Outline(hierarchy.bank, number), hierarchy, recognitions, tolerance, least)
    models = hierarchy.bank.models
    return [
        one
        for one in _each_once(found)
        if one.likeness >= least
        and models[one.model]["min_scale"] / header["max_scale"] <= one.scale
        and one.scale <= models[one.model]["max_scale"] / header["min_scale"]
    ]


def _each_once(found: list[Resemblance]) -> list[Resemblance]:
    best: dict[int, Resemblance] = {}
    for one in sorted(found, key=lambda one: -one.likeness):
        best.setdefault(one.model, one)
    return list(best.values())


class _Outline:
    """A model's contour points, from its centre."""

    def __init__(self, bank: ModelBank, number: int, flipped: bool = False) -> None:
        zoom = 2.0 ** int(bank.models["work_level"][number]) / 2
        points = model_contours(bank.models, bank.points, np.array([number]), np.array([zoom]))[0]
        position, normals = points["position"].astype(complex) * zoom, points["normal"].astype(complex)
        self.at, self.normals = (-position.conj(), -normals.conj()) if flipped else (position, normals)

    @cached_property
    def _tree(self) -> KDTree:
        return KDTree(self.at.view(float).reshape(-1, 2))

    def nearest(self, positions: ComplexArray) -> tuple[ComplexArray, ComplexArray]:
        """For each place, the way to the nearest point, and the normal there."""
        numbers = self._tree.query(positions.view(float).reshape(*positions.shape, 2))[1]
        return self.at[numbers] - positions, self.normals[numbers]

    def nearness(self, positions: ComplexArray, tolerance: float) -> Floats:
        """1 on the outline, a half at the tolerance, and soon 0 beyond."""
        return np.asarray(1 / (1 + (abs(self.nearest(positions)[0]) / tolerance) ** 4))


def _laid_on(
    query: _Outline, hierarchy: Hierarchy, recognitions: list[Recognition], tolerance: float, least: float = 0.0
) -> list[Resemblance]:
    """Those that clearly cannot reach a likeness of `least` are left out."""
    found = []
    for number, flipped, _, poses in recognitions:
        if not poses:
            continue
        model = _Outline(hierarchy.bank, number, flipped)
        few = model.at[:: max(len(model.at) // TRIED_POINTS, 1)]
        shares = query.nearness(
            np.array([pose.position + pose.rotation * few for pose in poses]), ROUGHNESS * tolerance
        ).mean(1)
        if shares.max() < ROUGH_LIKENESS * least:
            continue
        position, rotation = _settled(query, few, poses[shares.argmax()], tolerance)
        theirs = query.nearness(position + rotation * model.at[::LIKENESS_STRIDE], tolerance).mean()
        ours = model.nearness((query.at[::LIKENESS_STRIDE] - position) / rotation, tolerance / abs(rotation)).mean()
        found.append(
            Resemblance(number, float(min(ours, theirs)), -math.degrees(cmath.phase(rotation)), abs(rotation), flipped)
        )
    return found


def _settled(query: _Outline, points: ComplexArray, pose: Alignment, tolerance: float) -> tuple[complex, complex]:
    """Weighted point-to-line least squares, damped so that a round outline keeps its turn."""
    position, rotation = pose.position, pose.rotation
    for _ in range(SETTLINGS):
        offsets = rotation * points
        ways, normals = query.nearest(position + offsets)
        weights, reach = 1 / (1 + (abs(ways) / (ROUGHNESS * tolerance)) ** 2), float(abs(offsets).max())
        levers = normals * offsets.conj() / reach
        rows = np.array([normals.real, normals.imag, levers.real, levers.imag]) * weights
        x, y, grow, swing = np.linalg.solve(
            rows @ rows.T + np.eye(4) / 2, rows @ ((ways * normals.conj()).real * weights)
        )
        position, rotation = position + complex(x, y), rotation * cmath.exp(complex(grow, swing) / reach)
    return position, rotation
