"""The histograms of a whole library, and the three levels run against it (sections 5.6 and 6.2)."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from lineament.extract.segments import Lines, polygonise
from lineament.model.bank import ModelBank
from lineament.model.contours import model_contours
from lineament.propose.huet.alignment import Alignment, alignments
from lineament.propose.huet.graph import Graphs, nearest_graphs
from lineament.propose.huet.hausdorff import hausdorff
from lineament.propose.huet.histograms import BINS, coefficients, histograms, mirrored, roots_of
from lineament.propose.huet.matching import match
from lineament.runtime.arrays import Flags, Floats, Grey, Ints
from lineament.runtime.jit import kernel
from lineament.runtime.parallel import map_in_threads

MIN_SEGMENTS = 2  # a pattern with fewer has no pair
MODELS_AT_ONCE = 128
LENGTH_SLACK = 3.0  # times that of the size: noise lengthens a contour, and blur shortens it
MODES = 16  # eigenmodes of the histograms that are kept
MIN_SIFTED = 400  # a smaller library is ranked in full
TRAINING_MODELS = 1000
MODE_STEPS = 0.75  # of an eigenmode's byte, for each step of a root
PARTITIONED = 8  # times as many scores as are wanted: from here on, a partition is quicker than a sort
_ALL, _ANY_SCALE = slice(None), (1e-3, 1e3)


class Shortlist(NamedTuple):
    """Models, the likeliest first."""

    models: Ints
    flipped: Flags
    scores: Floats  # higher is likelier

    def taken(self, positions: Ints | Flags | slice) -> Shortlist:
        return Shortlist(self.models[positions], self.flipped[positions], self.scores[positions])


class Recognition(NamedTuple):
    model: int
    flipped: bool
    score: float  # of the graph match, 0 to 1
    poses: list[Alignment]  # of the model, mirrored first when it is flipped


def model_lines(bank: ModelBank, numbers: Ints) -> Lines:
    zooms = 2.0 ** bank.models["work_level"][numbers]
    return polygonise(*model_contours(bank.models, bank.points, numbers, zooms), len(numbers))


class Hierarchy:
    """Holds a histogram for each model. The graphs of a shortlist are made anew from the bank, to save memory."""

    def __init__(self, bank: ModelBank, live: Flags, earlier: Hierarchy | None = None) -> None:
        """The bank must begin with the models of `earlier`."""
        count, known = len(bank.models), len(earlier.sizes) if earlier else 0
        self.bank = bank
        self.roots: Grey = np.empty((count, BINS), np.uint8)
        self.sizes: Floats = np.empty(count)
        self.relative_lengths: Floats = np.empty(count)  # the length of its contours over its size
        if earlier:
            self.roots[:known], self.sizes[:known] = earlier.roots, earlier.sizes
            self.relative_lengths[:known] = earlier.relative_lengths
        batches = [
            np.arange(first, min(first + MODELS_AT_ONCE, count)) for first in range(known, count, MODELS_AT_ONCE)
        ]
        list((map_in_threads if len(batches) > 1 else map)(self._enter, batches))
        self.live: Flags = live & (self.sizes > 0)
        self.flips: Flags = bank.models["flip"].copy()
        self.least_sizes, self.most_sizes = (self.sizes * bank.models[end] for end in ("min_scale", "max_scale"))
        self._flipping = bool((self.flips & self.live).any())
        self._modes: _Modes = earlier._modes if earlier else blank_modes()
        if count >= MIN_SIFTED:
            self._modes = _modes_of(self.roots, self._modes)

    def _enter(self, numbers: Ints) -> None:
        lines = model_lines(self.bank, numbers)
        self.roots[numbers] = roots_of(histograms(nearest_graphs(lines)))
        self.sizes[numbers] = lines.sizes * (np.diff(lines.starts) >= MIN_SEGMENTS)
        self.relative_lengths[numbers] = lines.lengths / np.maximum(lines.sizes, 1)

    def of_size(self, lines: Lines, number: int, slack: float, models: int | slice = _ALL) -> Flags:
        """Which models may be as large as a pattern and have as much contour, give or take a share."""
        size, winding = lines.sizes[number], lines.lengths[number] / lines.sizes[number]
        sized = (self.least_sizes[models] <= size * (1 + slack)) & (self.most_sizes[models] >= size / (1 + slack))
        return np.asarray(sized & (abs(self.relative_lengths[models] - winding) <= LENGTH_SLACK * slack * winding))

    def rank(self, roots: Grey, among: Flags, count: int, pool: int | None = None) -> Shortlist:
        """Level 1: the models whose histograms are nearest, by their Bhattacharyya coefficients.

        With a `pool`, only so many are compared in full: those that are nearest in the first eigenmodes.
        """
        models, scores = self._compare(roots, among, pool)
        upright = len(models)
        if self._flipping:
            more, their_scores = self._compare(mirrored(roots)[0], among & self.flips, pool)
            models, scores = np.concatenate([models, more]), np.concatenate([scores, their_scores])
        best = (-scores).argpartition(count)[:count] if len(scores) > PARTITIONED * count else None
        best = (-scores).argsort()[:count] if best is None else best[(-scores[best]).argsort()]
        return Shortlist(models[best], best >= upright, scores[best])

    def _compare(self, roots: Grey, among: Flags, pool: int | None) -> tuple[Ints, Floats]:
        if pool and self._modes.trained_on:
            models = nearest_in_modes(roots, self._modes.axes, self._modes.offsets, self._modes.weights, among, pool)
        else:
            models = among.nonzero()[0]
        return models, coefficients(roots[None], self.roots, models)[0]

    def narrow(self, query: Graphs, shortlist: Shortlist, count: int) -> Shortlist:
        """Level 2: the best of a shortlist by the fuzzy Hausdorff distance."""
        if len(shortlist.models) <= count:
            return shortlist
        scores = np.empty(len(shortlist.models))
        for flipped in set(shortlist.flipped.tolist()):
            side = shortlist.flipped == flipped
            graphs = nearest_graphs(model_lines(self.bank, shortlist.models[side]))
            scores[side] = 1 - hausdorff(query.mirrored() if flipped else query, graphs)
        return shortlist._replace(scores=scores).taken(np.argsort(-scores, kind="stable")[:count])

    def recognise(self, query: Graphs, shortlist: Shortlist, any_size: bool = False) -> list[Recognition]:
        """Level 3: each model of a shortlist matched with the query and posed on it, the best first."""
        graphs, found = nearest_graphs(model_lines(self.bank, shortlist.models)), []
        for place, number in enumerate(shortlist.models.tolist()):
            flipped, header = bool(shortlist.flipped[place]), self.bank.models[number]
            model = graphs.pattern(place).mirrored() if flipped else graphs.pattern(place)
            scales = _ANY_SCALE if any_size else (float(header["min_scale"]), float(header["max_scale"]))
            labels, score = match(query, model)
            found.append(Recognition(number, flipped, score, alignments(query, model, labels, scales)))
        return sorted(found, key=lambda one: -one.score)


class _Modes(NamedTuple):
    axes: Floats  # (MODES, BINS)
    offsets: Floats  # of the mean histogram along them
    weights: Ints  # (MODES, models)
    trained_on: int  # models


def blank_modes() -> _Modes:
    return _Modes(np.zeros((MODES, BINS), np.float32), np.zeros(MODES, np.float32), np.zeros((MODES, 0), np.int8), 0)


def _modes_of(roots: Grey, earlier: _Modes) -> _Modes:
    """The earlier axes serve until the library has doubled."""
    if len(roots) > 2 * earlier.trained_on:
        sample = roots[:: max(len(roots) // TRAINING_MODELS, 1)].astype(np.float32)
        mean = sample.mean(0)
        sample -= mean
        axes = np.ascontiguousarray(np.linalg.eigh(sample.T @ sample)[1][:, -MODES:].T * MODE_STEPS, np.float32)
        earlier = blank_modes()._replace(axes=axes, offsets=axes @ mean, trained_on=len(roots))
    firsts = range(earlier.weights.shape[1], len(roots), MODELS_AT_ONCE)
    added = (earlier.axes @ roots[first : first + MODELS_AT_ONCE].T - earlier.offsets[:, None] for first in firsts)
    return earlier._replace(
        weights=np.hstack([earlier.weights, *(np.rint(part).clip(-127, 127).astype(np.int8) for part in added)])
    )


@kernel
def nearest_in_modes(roots: Grey, axes: Floats, offsets: Floats, weights: Ints, among: Flags, count: int) -> Ints:
    """The `count` models that are nearest in the eigenmodes."""
    distances = np.zeros(len(among), np.float32)
    for mode in range(len(axes)):
        wanted, axis, row = -offsets[mode], axes[mode], weights[mode]
        for cell in range(len(roots)):
            wanted += axis[cell] * np.float32(roots[cell])
        for model in range(len(distances)):
            residual = np.float32(row[model]) - wanted
            distances[model] += residual * residual
    nearest, found, bound = np.empty(count, np.int64), 0, np.float32(np.inf)
    for model in range(len(distances)):
        if distances[model] < bound and among[model]:
            found = min(found + 1, count)
            place = found - 1
            while place and distances[nearest[place - 1]] > distances[model]:
                nearest[place], place = nearest[place - 1], place - 1
            nearest[place] = model
            bound = distances[nearest[-1]] if found == count else bound
    return nearest[:found]
