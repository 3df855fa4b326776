"""Holds the histograms of a whole library, and runs the three levels against it (sections 5.6 and 6.2)."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from lineament.extract.segments import LineSegments, polygonise
from lineament.model.bank import ModelBank
from lineament.model.contours import model_contours
from lineament.propose.huet.alignment import Alignment, alignments
from lineament.propose.huet.graph import Graphs, nearest_graphs
from lineament.propose.huet.hausdorff import hausdorff
from lineament.propose.huet.histograms import BINS, bhattacharyya_coefficients, histogram_roots, histograms, mirrored
from lineament.propose.huet.matching import match_graphs
from lineament.runtime.arrays import Flags, Floats, Grey, Ints
from lineament.runtime.jit import kernel
from lineament.runtime.mapped_arrays import appended
from lineament.runtime.parallel import map_in_threads

MIN_SEGMENTS = 2  # A pattern with fewer segments has no pair, and so no attributes.
MODELS_PER_BATCH = 128  # Histograms and eigenmode weights are computed for this many models at a time.
LENGTH_SLACK_FACTOR = 3.0  # Noise and blur change a contour's length, so its tolerance is this many times the size's.
EIGENMODES = 16  # This many principal components of the histograms are kept.
MIN_MODELS_FOR_EIGENMODES = 400  # A smaller library is always ranked by its full histograms.
TRAINING_MODELS = 1000  # The eigenmodes are computed from a sample of about this many models.
EIGENMODE_GAIN = 0.75  # An eigenmode's weight, a signed byte, changes by this much for each step of a histogram's root.
PARTITION_FACTOR = 8  # With this many times more scores than are wanted, a partition is quicker than a sort.
_ALL_MODELS = slice(None)
_ANY_SCALE = (1e-3, 1e3)


class Shortlist(NamedTuple):
    """The candidate models for a query, the likeliest first."""

    models: Ints
    flipped: Flags
    scores: Floats  # A higher score is likelier.

    def subset(self, rows: Ints | Flags | slice) -> Shortlist:
        return Shortlist(self.models[rows], self.flipped[rows], self.scores[rows])


class Recognition(NamedTuple):
    """The result of level 3 for one model."""

    model: int
    flipped: bool
    score: float  # This is the graph match's score, from 0 to 1.
    poses: list[Alignment]  # A flipped model is mirrored before these poses apply.


def model_lines(bank: ModelBank, numbers: Ints) -> LineSegments:
    """Return the contours of these models as line patterns."""
    zooms = 2.0 ** bank.models["work_level"][numbers]
    return polygonise(*model_contours(bank.models, bank.points, numbers, zooms), len(numbers))


class ModelHistograms(NamedTuple):
    """What level 1 knows of each model in a bank."""

    roots: Grey
    sizes: Floats
    relative_lengths: Floats  # Each is a model's contour length over its size.
    modes: Eigenmodes


def model_histograms(bank: ModelBank, earlier: ModelHistograms | None = None) -> ModelHistograms:
    """Compute the histograms that `earlier` lacks. The bank must begin with the models of `earlier`."""
    count, known = len(bank.models), len(earlier.sizes) if earlier else 0
    roots, sizes, lengths = np.empty((count - known, BINS), np.uint8), np.empty(count - known), np.empty(count - known)

    def describe(rows: Ints) -> None:
        lines = model_lines(bank, known + rows)
        roots[rows] = histogram_roots(histograms(nearest_graphs(lines)))
        sizes[rows] = lines.sizes * (np.diff(lines.starts) >= MIN_SEGMENTS)
        lengths[rows] = lines.lengths / np.maximum(lines.sizes, 1)

    batches = [
        np.arange(first, min(first + MODELS_PER_BATCH, len(sizes))) for first in range(0, len(sizes), MODELS_PER_BATCH)
    ]
    list((map_in_threads if len(batches) > 1 else map)(describe, batches))
    added = ModelHistograms(roots, sizes, lengths, untrained_eigenmodes())
    joined = ModelHistograms._make([*map(appended, earlier[:3], added[:3]), earlier.modes]) if earlier else added
    if count < MIN_MODELS_FOR_EIGENMODES:
        return joined
    return joined._replace(modes=_updated_eigenmodes(joined.roots, joined.modes))


class Hierarchy:
    """Holds a histogram for each model. The graphs of a shortlist are made anew from the bank, to save memory."""

    def __init__(self, bank: ModelBank, live: Flags, known: ModelHistograms | None = None) -> None:
        """The bank's histograms are computed unless they are `known`."""
        self.bank = bank
        self.roots, self.sizes, self.relative_lengths, self._modes = known or model_histograms(bank)
        self.live: Flags = live & (self.sizes > 0)
        self.flips: Flags = bank.models["flip"].copy()
        self.min_sizes, self.max_sizes = (self.sizes * bank.models[end] for end in ("min_scale", "max_scale"))
        self._any_flips = bool((self.flips & self.live).any())

    def models_of_similar_size(
        self, lines: LineSegments, number: int, slack: float, models: int | slice = _ALL_MODELS
    ) -> Flags:
        """Flag the models whose size and contour length can match those of a pattern, within the share `slack`."""
        size, relative_length = lines.sizes[number], lines.lengths[number] / lines.sizes[number]
        sized = (self.min_sizes[models] <= size * (1 + slack)) & (self.max_sizes[models] >= size / (1 + slack))
        length_errors = abs(self.relative_lengths[models] - relative_length)
        return np.asarray(sized & (length_errors <= LENGTH_SLACK_FACTOR * slack * relative_length))

    def rank_by_histogram(self, roots: Grey, among: Flags, count: int, pool: int | None = None) -> Shortlist:
        """Run level 1: return the `count` models whose histograms have the highest Bhattacharyya coefficients.

        With a `pool`, only that many models are compared in full: those that are nearest in the eigenmodes.
        """
        models, scores = self._compare(roots, among, pool)
        unflipped_count = len(models)
        if self._any_flips:
            mirrored_models, mirrored_scores = self._compare(mirrored(roots)[0], among & self.flips, pool)
            models, scores = np.concatenate([models, mirrored_models]), np.concatenate([scores, mirrored_scores])
        if len(scores) > PARTITION_FACTOR * count:
            best = (-scores).argpartition(count)[:count]
            best = best[(-scores[best]).argsort()]
        else:
            best = (-scores).argsort()[:count]
        return Shortlist(models[best], best >= unflipped_count, scores[best])

    def _compare(self, roots: Grey, among: Flags, pool: int | None) -> tuple[Ints, Floats]:
        """Return the models that are compared in full with one histogram, and their Bhattacharyya coefficients."""
        if pool and self._modes.trained_on:
            models = nearest_in_eigenmodes(
                roots, self._modes.axes, self._modes.offsets, self._modes.weights, among, pool
            )
        else:
            models = among.nonzero()[0]
        return models, bhattacharyya_coefficients(roots[None], self.roots, models)[0]

    def rank_by_hausdorff(self, query: Graphs, shortlist: Shortlist, count: int) -> Shortlist:
        """Run level 2: return the `count` best models of a shortlist by the fuzzy Hausdorff distance."""
        if len(shortlist.models) <= count:
            return shortlist
        scores = np.empty(len(shortlist.models))
        for flipped in set(shortlist.flipped.tolist()):
            side = shortlist.flipped == flipped
            graphs = nearest_graphs(model_lines(self.bank, shortlist.models[side]))
            scores[side] = 1 - hausdorff(query.mirrored() if flipped else query, graphs)
        return shortlist._replace(scores=scores).subset(np.argsort(-scores, kind="stable")[:count])

    def match_and_align(self, query: Graphs, shortlist: Shortlist, any_size: bool = False) -> list[Recognition]:
        """Run level 3: match each model of a shortlist with the query, and return their poses, the best first."""
        graphs, found = nearest_graphs(model_lines(self.bank, shortlist.models)), []
        for rank, number in enumerate(shortlist.models.tolist()):
            flipped, header = bool(shortlist.flipped[rank]), self.bank.models[number]
            model = graphs.pattern(rank).mirrored() if flipped else graphs.pattern(rank)
            scales = _ANY_SCALE if any_size else (float(header["min_scale"]), float(header["max_scale"]))
            labels, score = match_graphs(query, model)
            found.append(Recognition(number, flipped, score, alignments(query, model, labels, scales)))
        return sorted(found, key=lambda recognition: -recognition.score)


class Eigenmodes(NamedTuple):
    """The principal components of the histograms' roots, and each model's coordinates in them."""

    axes: Floats  # The shape is (EIGENMODES, BINS).
    offsets: Floats  # These are the mean histogram's coordinates.
    weights: Ints  # The shape is (EIGENMODES, models).
    trained_on: int  # The library had this many models when the axes were computed.


def untrained_eigenmodes() -> Eigenmodes:
    """Return eigenmodes that have not been trained and hold no models."""
    return Eigenmodes(
        np.zeros((EIGENMODES, BINS), np.float32),
        np.zeros(EIGENMODES, np.float32),
        np.zeros((EIGENMODES, 0), np.int8),
        0,
    )


def _updated_eigenmodes(roots: Grey, earlier: Eigenmodes) -> Eigenmodes:
    """Return the eigenmodes with the new models added. The axes are computed again when the library has doubled."""
    if len(roots) > 2 * earlier.trained_on:
        sample = roots[:: max(len(roots) // TRAINING_MODELS, 1)].astype(np.float32)
        mean = sample.mean(0)
        sample -= mean
        axes = np.ascontiguousarray(
            np.linalg.eigh(sample.T @ sample)[1][:, -EIGENMODES:].T * EIGENMODE_GAIN, np.float32
        )
        earlier = untrained_eigenmodes()._replace(axes=axes, offsets=axes @ mean, trained_on=len(roots))
    firsts = range(earlier.weights.shape[1], len(roots), MODELS_PER_BATCH)
    added = (earlier.axes @ roots[first : first + MODELS_PER_BATCH].T - earlier.offsets[:, None] for first in firsts)
    return earlier._replace(
        weights=np.hstack([earlier.weights, *(np.rint(part).clip(-127, 127).astype(np.int8) for part in added)])
    )


@kernel
def nearest_in_eigenmodes(roots: Grey, axes: Floats, offsets: Floats, weights: Ints, among: Flags, count: int) -> Ints:
    """Return the `count` flagged models that are nearest to a histogram in the eigenmodes, the nearest first."""
    distances = np.zeros(len(among), np.float32)
    for mode in range(len(axes)):
        axis, row = axes[mode], weights[mode]
        coordinate = -offsets[mode]
        for cell in range(len(roots)):
            coordinate += axis[cell] * np.float32(roots[cell])
        for model in range(len(distances)):
            difference = np.float32(row[model]) - coordinate
            distances[model] += difference * difference
    nearest = np.empty(count, np.int64)
    found = 0
    worst_kept = np.float32(np.inf)
    for model in range(len(distances)):
        if distances[model] < worst_kept and among[model]:
            found = min(found + 1, count)
            rank = found - 1
            while rank and distances[nearest[rank - 1]] > distances[model]:
                nearest[rank] = nearest[rank - 1]
                rank -= 1
            nearest[rank] = model
            worst_kept = distances[nearest[-1]] if found == count else worst_kept
    return nearest[:found]
