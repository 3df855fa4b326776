"""Retrieves the models that resemble a picture, and the pairs of models that resemble each other."""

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
from lineament.propose.huet.histograms import histogram_roots, histograms
from lineament.runtime.arrays import ComplexArray, Floats

KEPT_BY_HISTOGRAMS = 400  # Level 1 passes this many models on, unless more are asked for.
KEPT_BY_HAUSDORFF = 60  # Level 2 passes this many models on, unless more are asked for.
PICTURE_TOLERANCE_SHARE = 0.06  # A point this share of a picture's size away from its outline counts as half a match.
MODEL_TOLERANCE_PX = 1.0  # Between two models, a point this far away on the work level counts as half a match.
COMPARED_MODELS = 6  # A model is compared with this many others, which have the nearest histograms.
SIZE_SLACK_SHARE = 0.05  # Their sizes differ from its own by at most this share.
MIN_COEFFICIENT = 0.7  # Their histograms have at least this Bhattacharyya coefficient with its own.
ICP_ITERATIONS = 5  # A pose is refined by this many iterations of iterative closest point.
ROUGH_TOLERANCE_FACTOR = 2.0  # A pose that is not yet refined gets this multiple of the tolerance.
ROUGH_LIKENESS_SHARE = 0.75  # Such a pose is dropped when it has less than this share of the required likeness.
LIKENESS_STRIDE = 3  # A likeness is measured on contour points that lie this many points apart.
ALIGNMENT_POINTS = 40  # About this many points are used to choose and refine the best pose of a match.


class SimilarityQuery(NamedTuple):
    """A model that was learnt from the query picture. One picture may be learnt in several ways."""

    model: Model
    zoom: float = 1.0  # The picture was enlarged by this factor before it was learnt.


class Resemblance(NamedTuple):
    """How well a model matches a query, and the pose in which it does."""

    model: int
    likeness: float  # This is the share of one outline that lies on the other, for the outline with the lower share.
    angle: float  # The model is rotated by this many degrees to lie on the query.
    scale: float  # The model is enlarged by this factor.
    flipped: bool  # The model is mirrored before it is rotated.


def resemblances(hierarchy: Hierarchy, queries: Iterable[SimilarityQuery], count: int) -> list[Resemblance]:
    """Return the `count` models that most resemble any of the queries at any size and angle, the best first."""
    found: list[Resemblance] = []
    for model, zoom in queries:
        bank = pack_models([model])
        query = nearest_graphs(model_lines(bank, np.array([0])))
        if len(query.lines.segments) < MIN_SEGMENTS:
            continue
        shortlist = hierarchy.rank_by_histogram(
            histogram_roots(histograms(query))[0], hierarchy.live, max(KEPT_BY_HISTOGRAMS, 2 * count)
        )
        shortlist = hierarchy.rank_by_hausdorff(query, shortlist, max(KEPT_BY_HAUSDORFF, count))
        recognitions = hierarchy.match_and_align(query, shortlist, any_size=True)
        measured = _measure_similarity(
            _Outline(bank, 0), hierarchy, recognitions, PICTURE_TOLERANCE_SHARE * float(query.lines.sizes[0])
        )
        found += [one._replace(scale=one.scale / zoom) for one in measured]
    return _best_per_model(found)[:count]


def look_alikes(hierarchy: Hierarchy, number: int, min_likeness: float) -> list[Resemblance]:
    """Return the models of about the same size that have at least `min_likeness` to one model, the best first."""
    query = nearest_graphs(model_lines(hierarchy.bank, np.array([number])))
    header, others = hierarchy.bank.models[number], hierarchy.live.copy()
    others[number] = False
    scale = np.clip(1, header["min_scale"], header["max_scale"])  # The model may appear at this scale.
    sized = query.lines._replace(sizes=query.lines.sizes * scale, lengths=query.lines.lengths * scale)
    shortlist = hierarchy.rank_by_histogram(
        histogram_roots(histograms(query))[0],
        others & hierarchy.models_of_similar_size(sized, 0, SIZE_SLACK_SHARE),
        COMPARED_MODELS,
    )
    shortlist = shortlist.subset(shortlist.scores >= MIN_COEFFICIENT)
    if not len(shortlist.models):
        return []
    recognitions = hierarchy.match_and_align(query, shortlist, any_size=True)
    tolerance = MODEL_TOLERANCE_PX * 2.0 ** int(header["work_level"])
    found = _measure_similarity(_Outline(hierarchy.bank, number), hierarchy, recognitions, tolerance, min_likeness)
    models = hierarchy.bank.models
    return [
        one
        for one in _best_per_model(found)
        if one.likeness >= min_likeness
        and models[one.model]["min_scale"] / header["max_scale"] <= one.scale
        and one.scale <= models[one.model]["max_scale"] / header["min_scale"]
    ]


def _best_per_model(found: list[Resemblance]) -> list[Resemblance]:
    """Return each model's best resemblance, the best first."""
    best: dict[int, Resemblance] = {}
    for one in sorted(found, key=lambda one: -one.likeness):
        best.setdefault(one.model, one)
    return list(best.values())


class _Outline:
    """A model's contour points and normals, measured from its centre, with a nearest-point search."""

    def __init__(self, bank: ModelBank, number: int, flipped: bool = False) -> None:
        zoom = 2.0 ** int(bank.models["work_level"][number]) / 2
        points = model_contours(bank.models, bank.points, np.array([number]), np.array([zoom]))[0]
        position, normals = points["position"].astype(complex) * zoom, points["normal"].astype(complex)
        self.positions, self.normals = (-position.conj(), -normals.conj()) if flipped else (position, normals)

    @cached_property
    def _tree(self) -> KDTree:
        return KDTree(self.positions.view(float).reshape(-1, 2))

    def nearest(self, positions: ComplexArray) -> tuple[ComplexArray, ComplexArray]:
        """Return for each position the vector to the nearest contour point, and that point's normal."""
        numbers = self._tree.query(positions.view(float).reshape(*positions.shape, 2))[1]
        return self.positions[numbers] - positions, self.normals[numbers]

    def proximity(self, positions: ComplexArray, tolerance: float) -> Floats:
        """Score each position: 1 on the outline, 0.5 at the tolerance, and soon 0 beyond it."""
        return np.asarray(1 / (1 + (abs(self.nearest(positions)[0]) / tolerance) ** 4))


def _measure_similarity(
    query: _Outline, hierarchy: Hierarchy, recognitions: list[Recognition], tolerance: float, min_likeness: float = 0.0
) -> list[Resemblance]:
    """Align each model with the query and measure its likeness. Skip those that cannot reach `min_likeness`."""
    found = []
    for number, flipped, _, poses in recognitions:
        if not poses:
            continue
        model = _Outline(hierarchy.bank, number, flipped)
        sample = model.positions[:: max(len(model.positions) // ALIGNMENT_POINTS, 1)]
        shares = query.proximity(
            np.array([pose.position + pose.rotation * sample for pose in poses]), ROUGH_TOLERANCE_FACTOR * tolerance
        ).mean(1)
        if shares.max() < ROUGH_LIKENESS_SHARE * min_likeness:
            continue
        position, rotation = _refine_by_icp(query, sample, poses[shares.argmax()], tolerance)
        model_share = query.proximity(position + rotation * model.positions[::LIKENESS_STRIDE], tolerance).mean()
        query_share = model.proximity(
            (query.positions[::LIKENESS_STRIDE] - position) / rotation, tolerance / abs(rotation)
        ).mean()
        likeness, angle = float(min(query_share, model_share)), -math.degrees(cmath.phase(rotation))
        found.append(Resemblance(number, likeness, angle, abs(rotation), flipped))
    return found


def _refine_by_icp(query: _Outline, points: ComplexArray, pose: Alignment, tolerance: float) -> tuple[complex, complex]:
    """Refine a pose by weighted point-to-line ICP. It is damped, so that a round outline keeps its rotation."""
    position, rotation = pose.position, pose.rotation
    for _ in range(ICP_ITERATIONS):
        offsets = rotation * points
        residuals, normals = query.nearest(position + offsets)
        weights = 1 / (1 + (abs(residuals) / (ROUGH_TOLERANCE_FACTOR * tolerance)) ** 2)
        radius = float(abs(offsets).max())
        levers = normals * offsets.conj() / radius
        jacobian = np.array([normals.real, normals.imag, levers.real, levers.imag]) * weights
        x, y, d_scale, d_angle = np.linalg.solve(
            jacobian @ jacobian.T + np.eye(4) / 2, jacobian @ ((residuals * normals.conj()).real * weights)
        )
        position, rotation = position + complex(x, y), rotation * cmath.exp(complex(d_scale, d_angle) / radius)
    return position, rotation
