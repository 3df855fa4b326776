"""Huet's experiments: how well each level and variant retrieves a model from a corrupted copy of its line pattern."""

from __future__ import annotations

import cmath
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence

import cv2
import numpy as np

from lineament.errors import LineamentError
from lineament.extract.border import border_pixels
from lineament.extract.segments import LineSegments, line_segments_of
from lineament.learn.learn import learn
from lineament.model.bank import ModelBank, pack_models
from lineament.propose.huet.graph import Graphs, complete_graphs, delaunay_graphs, nearest_graphs
from lineament.propose.huet.hausdorff import WEIGHTINGS, hausdorff
from lineament.propose.huet.hierarchy import MIN_SEGMENTS, model_lines
from lineament.propose.huet.histograms import DISTANCES, histograms
from lineament.propose.huet.matching import match_graphs
from lineament.runtime.arrays import Floats, Grey, Ints
from lineament_tools.output.study_report import Plot, ReportTable, StudyReport, TableCell
from lineament_tools.studies.line_errors import ERRORS
from lineament_tools.terminal import console

AFTER_HISTOGRAMS = 100  # Level 1 passes on this many models.
AFTER_HAUSDORFF = 20  # Level 2 passes on this many models.
SHARES = (0.2, 0.4, 0.6, 0.8)  # Each error is applied to these shares of the lines.
TABLED_SHARE = 0.4  # The summary table shows this one of the shares.
SCALES = (0.8, 1.25)  # A query is scaled by a factor in this range.
NOISE_GREYS = 2.5  # A simulated new picture has noise of this standard deviation.
MODELS_PER_BATCH = 64  # Histograms are computed for this many models at a time.

GRAPHS: dict[str, Callable[[LineSegments], Graphs]] = {
    "": nearest_graphs,
    "Delaunay": delaunay_graphs,
    "ungated": complete_graphs,
}
Variant = tuple[int, str]  # A variant is identified by its level and its name.
# The product's own method uses these variants.
MAIN_VARIANTS: tuple[Variant, ...] = ((1, "Bhattacharyya"), (2, "fuzzy, Gaussian"), (3, "histograms"))


class Retriever:
    """Ranks a library by every variant. Each level reorders the best models of the previous level's main variant."""

    def __init__(self, bank: ModelBank, numbers: Ints) -> None:
        self._bank = bank
        self.numbers = numbers
        batches = [
            model_lines(bank, numbers[k : k + MODELS_PER_BATCH]) for k in range(0, len(numbers), MODELS_PER_BATCH)
        ]
        self._histograms = {
            name: np.vstack([histograms(make(lines)) for lines in batches]) for name, make in GRAPHS.items()
        }

    def ranks(self, lines: LineSegments, wanted: int) -> dict[Variant, int]:
        """Return the rank of model `wanted`, from 1, in each variant's ordering of the library."""
        order = np.arange(len(self.numbers))
        ranks = {}
        query = nearest_graphs(lines)
        for main, count in zip(MAIN_VARIANTS, (len(order), AFTER_HISTOGRAMS, AFTER_HAUSDORFF), strict=True):
            best, rest = order[:count], order[count:]
            level = (self._level_1(lines), self._level_2(query, best), self._level_3(query, best))[main[0] - 1]
            for name, distances in level:
                variant = main[0], name
                ordering = np.r_[best[np.argsort(distances, kind="stable")], rest]
                ranks[variant] = int(np.flatnonzero(self.numbers[ordering] == wanted)[0]) + 1
                order = ordering if variant == main else order
        return ranks

    def _level_1(self, lines: LineSegments) -> Iterator[tuple[str, Floats]]:
        """Yield each variant's name and the histogram distances to all models."""
        for graph, make in GRAPHS.items():
            query = histograms(make(lines))[0]
            for name in [MAIN_VARIANTS[0][1]] if graph else DISTANCES:
                yield ", ".join(filter(None, (name, graph))), DISTANCES[name](query, self._histograms[graph])

    def _level_2(self, query: Graphs, candidates: Ints) -> Iterator[tuple[str, Floats]]:
        """Yield each variant's name and the Hausdorff distances to the candidates."""
        models = nearest_graphs(model_lines(self._bank, self.numbers[candidates]))
        for name, weighting in WEIGHTINGS.items():
            yield f"fuzzy, {name}", hausdorff(query, models, "fuzzy", weighting)
        yield "quantile", hausdorff(query, models, "quantile")
        yield "plain", hausdorff(query, models, "plain")

    def _level_3(self, query: Graphs, candidates: Ints) -> Iterator[tuple[str, Floats]]:
        """Yield each variant's name and the negated graph-matching scores of the candidates."""
        graphs = nearest_graphs(model_lines(self._bank, self.numbers[candidates]))
        models = [graphs.pattern(index) for index in range(len(candidates))]
        for persistent in (True, False):
            for attributes in ("histogram", "vector"):
                scores = [match_graphs(query, model, attributes, persistent).score for model in models]
                yield f"{attributes}s{'' if persistent else ', initialisation only'}", -np.array(scores)


def study(bank: ModelBank, live: Ints, picture_of: Callable[[int], Grey], queries: int, seed: int) -> StudyReport:
    """Query the library with corrupted copies of its own models, and report the retrieval accuracy.

    `live` holds the numbers of the models to rank, and `picture_of` returns the picture that a model was taught from.
    """
    if len(live) < 2:
        raise LineamentError("the study needs two or more models that can be found")
    rng = np.random.default_rng(seed)
    retriever = Retriever(bank, live)
    ranks: dict[tuple[str, float], list[dict[Variant, int]]] = defaultdict(list)
    for number in console.progress(np.resize(rng.permutation(live), queries).tolist(), queries, "Querying", "models"):
        rotation = cmath.rect(rng.uniform(*SCALES), rng.uniform(-np.pi, np.pi))
        segments = model_lines(bank, np.array([number])).segments * rotation
        ranks["exact", 0].append(retriever.ranks(line_segments_of(segments), number))
        for name, error in ERRORS.items():
            for share in SHARES:
                ranks[name, share].append(retriever.ranks(line_segments_of(error(segments, share, rng)), number))
        lines = model_lines(
            pack_models([learn("query", _simulate_new_picture(picture_of(number), rotation, rng))]), np.array([0])
        )
        lost = dict.fromkeys(ranks["exact", 0][0], len(live))
        ranks["new picture", 0].append(retriever.ranks(lines, number) if len(lines.segments) >= MIN_SEGMENTS else lost)
    return _report(ranks, len(live))


def _simulate_new_picture(picture: Grey, rotation: complex, rng: np.random.Generator) -> Grey:
    """Return the picture rotated, scaled and noisy, so that its contours are found and segmented anew."""
    height, width = picture.shape
    side = int(np.hypot(height, width) * abs(rotation)) + 1
    matrix = cv2.getRotationMatrix2D((width / 2, height / 2), np.degrees(cmath.phase(rotation)), abs(rotation))
    matrix[:, 2] += (side - width) / 2, (side - height) / 2
    background = float(np.median(border_pixels(picture)))
    rotated = cv2.warpAffine(picture, matrix, (side, side), borderValue=background)
    return np.asarray(np.clip(rotated + rng.normal(0.5, NOISE_GREYS, rotated.shape), 0, 255), np.uint8)


def accuracy(ranks: Sequence[int]) -> float:
    """Return Huet's IAVRR/AVRR (section 2.5), averaged over queries that each have one right answer."""
    return float(np.mean(1 / np.array(ranks)))


def _report(ranks: dict[tuple[str, float], list[dict[Variant, int]]], models: int) -> StudyReport:
    """Build the tables and plots from the ranks, which are keyed by kind of error and share."""
    variants = list(ranks["exact", 0][0])
    ranks_by_case = {
        (variant, *trial): [one[variant] for one in ranks[trial]] for variant in variants for trial in ranks
    }
    tabled = [("exact", 0), ("new picture", 0), *((name, TABLED_SHARE) for name in ERRORS)]
    summary: list[list[TableCell]] = [
        [
            f"{variant[0]}: {variant[1]}",
            *(100 * accuracy(ranks_by_case[variant, *trial]) for trial in tabled),
        ]
        for variant in variants
    ]
    details: list[list[TableCell]] = [
        [*variant, name, share, 100 * accuracy(found), 100 * found.count(1) / len(found), max(found)]
        for (variant, name, share), found in ranks_by_case.items()
    ]
    title = f"Retrieval accuracy in % among {models:,} models, with {TABLED_SHARE:.0%} of lines corrupted"

    def plot(name: str, shown: Sequence[Variant]) -> Plot:
        panels = {
            f"{error} lines".replace("combined lines", "combined"): {
                f"{one[0]}: {one[1]}": [
                    accuracy(ranks_by_case[one, *trial])
                    for trial in [("exact", 0), *((error, share) for share in SHARES)]
                ]
                for one in shown
            }
            for error in ERRORS
        }
        return Plot(name, "share of the lines affected", "retrieval accuracy", (0, *SHARES), panels)

    return StudyReport(
        [
            ReportTable("huet-accuracy", title, ["level and variant", *(name for name, _ in tabled)], summary),
            ReportTable(
                "huet-errors",
                "",
                ["level", "variant", "query", "share", "accuracy %", "first %", "worst rank"],
                details,
            ),
        ],
        [
            plot("huet-levels", MAIN_VARIANTS),
            *(plot(f"huet-level-{n}", [one for one in variants if one[0] == n]) for n in (1, 2, 3)),
        ],
    )
