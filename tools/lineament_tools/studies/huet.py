"""Huet's experiments: how well each level and variant retrieves a model from a spoilt copy of its line pattern."""

from __future__ import annotations

import cmath
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence

import cv2
import numpy as np

from lineament.errors import LineamentError
from lineament.extract.border import border_pixels
from lineament.extract.segments import Lines, lines_of
from lineament.learn.learn import learn
from lineament.model.bank import ModelBank, pack_models
from lineament.propose.huet.graph import Graphs, complete_graphs, delaunay_graphs, nearest_graphs
from lineament.propose.huet.hausdorff import WEIGHTINGS, hausdorff
from lineament.propose.huet.hierarchy import MIN_SEGMENTS, model_lines
from lineament.propose.huet.histograms import DISTANCES, histograms
from lineament.propose.huet.matching import match
from lineament.runtime.arrays import Floats, Grey, Ints
from lineament_tools.output.study_report import Cell, Plot, StudyReport, Table
from lineament_tools.studies.errors import ERRORS
from lineament_tools.terminal import console

AFTER_HISTOGRAMS, AFTER_HAUSDORFF = 100, 20  # models that levels 1 and 2 pass on
SHARES = (0.2, 0.4, 0.6, 0.8)  # of the lines that an error affects
TABLED_SHARE = 0.4
SCALES = (0.8, 1.25)  # of a query
NOISE = 2.5  # grey levels, in a picture that is taken anew
MODELS_AT_ONCE = 64

GRAPHS: dict[str, Callable[[Lines], Graphs]] = {
    "": nearest_graphs,
    "Delaunay": delaunay_graphs,
    "ungated": complete_graphs,
}
Variant = tuple[int, str]  # its level and its name
MAIN: tuple[Variant, ...] = ((1, "Bhattacharyya"), (2, "fuzzy, Gaussian"), (3, "histograms"))  # as the method runs


class Retriever:
    """Ranks a library by every variant. Each level reorders the best of the main variant of the one before."""

    def __init__(self, bank: ModelBank, numbers: Ints) -> None:
        self._bank, self.numbers = bank, numbers
        batches = [model_lines(bank, numbers[k : k + MODELS_AT_ONCE]) for k in range(0, len(numbers), MODELS_AT_ONCE)]
        self._histograms = {
            name: np.vstack([histograms(make(lines)) for lines in batches]) for name, make in GRAPHS.items()
        }

    def ranks(self, lines: Lines, wanted: int) -> dict[Variant, int]:
        """The place of model `wanted` in each variant's answer, from 1."""
        order, ranks, query = np.arange(len(self.numbers)), {}, nearest_graphs(lines)
        for main, count in zip(MAIN, (len(order), AFTER_HISTOGRAMS, AFTER_HAUSDORFF), strict=True):
            best, rest = order[:count], order[count:]
            level = (self._level_1(lines), self._level_2(query, best), self._level_3(query, best))[main[0] - 1]
            for name, distances in level:
                variant, answer = (main[0], name), np.r_[best[np.argsort(distances, kind="stable")], rest]
                ranks[variant] = int(np.flatnonzero(self.numbers[answer] == wanted)[0]) + 1
                order = answer if variant == main else order
        return ranks

    def _level_1(self, lines: Lines) -> Iterator[tuple[str, Floats]]:
        for graph, make in GRAPHS.items():
            query = histograms(make(lines))[0]
            for name in [MAIN[0][1]] if graph else DISTANCES:
                yield ", ".join(filter(None, (name, graph))), DISTANCES[name](query, self._histograms[graph])

    def _level_2(self, query: Graphs, places: Ints) -> Iterator[tuple[str, Floats]]:
        models = nearest_graphs(model_lines(self._bank, self.numbers[places]))
        for name, weighting in WEIGHTINGS.items():
            yield f"fuzzy, {name}", hausdorff(query, models, "fuzzy", weighting)
        yield "quantile", hausdorff(query, models, "quantile")
        yield "plain", hausdorff(query, models, "plain")

    def _level_3(self, query: Graphs, places: Ints) -> Iterator[tuple[str, Floats]]:
        graphs = nearest_graphs(model_lines(self._bank, self.numbers[places]))
        models = [graphs.pattern(place) for place in range(len(places))]
        for persistent in (True, False):
            for attributes in ("histogram", "vector"):
                scores = [match(query, model, attributes, persistent).score for model in models]
                yield f"{attributes}s{'' if persistent else ', initialisation only'}", -np.array(scores)


def study(bank: ModelBank, live: Ints, picture_of: Callable[[int], Grey], queries: int, seed: int) -> StudyReport:
    """`live` are the numbers of the models to rank, and `picture_of` gives the picture that one was taught from."""
    if len(live) < 2:
        raise LineamentError("the study needs two or more models that can be found")
    rng, retriever = np.random.default_rng(seed), Retriever(bank, live)
    ranks: dict[tuple[str, float], list[dict[Variant, int]]] = defaultdict(list)
    for number in console.progress(np.resize(rng.permutation(live), queries).tolist(), queries, "Querying", "models"):
        turn = cmath.rect(rng.uniform(*SCALES), rng.uniform(-np.pi, np.pi))
        segments = model_lines(bank, np.array([number])).segments * turn
        ranks["exact", 0].append(retriever.ranks(lines_of(segments), number))
        for name, error in ERRORS.items():
            for share in SHARES:
                ranks[name, share].append(retriever.ranks(lines_of(error(segments, share, rng)), number))
        lines = model_lines(pack_models([learn("query", _retaken(picture_of(number), turn, rng))]), np.array([0]))
        lost = dict.fromkeys(ranks["exact", 0][0], len(live))
        ranks["new picture", 0].append(retriever.ranks(lines, number) if len(lines.segments) >= MIN_SEGMENTS else lost)
    return _findings(ranks, len(live))


def _retaken(picture: Grey, turn: complex, rng: np.random.Generator) -> Grey:
    """Turned, scaled and noisy, so that its contours are found and cut into segments anew."""
    height, width = picture.shape
    side = int(np.hypot(height, width) * abs(turn)) + 1
    matrix = cv2.getRotationMatrix2D((width / 2, height / 2), np.degrees(cmath.phase(turn)), abs(turn))
    matrix[:, 2] += (side - width) / 2, (side - height) / 2
    ground = float(np.median(border_pixels(picture)))
    turned = cv2.warpAffine(picture, matrix, (side, side), borderValue=ground)
    return np.asarray(np.clip(turned + rng.normal(0.5, NOISE, turned.shape), 0, 255), np.uint8)


def accuracy(ranks: Sequence[int]) -> float:
    """IAVRR/AVRR (section 2.5), averaged over the queries. With one right answer to each, the ideal rank is 1."""
    return float(np.mean(1 / np.array(ranks)))


def _findings(ranks: dict[tuple[str, float], list[dict[Variant, int]]], models: int) -> StudyReport:
    variants = list(ranks["exact", 0][0])
    places = {(variant, *trial): [one[variant] for one in ranks[trial]] for variant in variants for trial in ranks}
    tabled = [("exact", 0), ("new picture", 0), *((name, TABLED_SHARE) for name in ERRORS)]
    summary: list[list[Cell]] = [
        [
            f"{variant[0]}: {variant[1]}",
            *(100 * accuracy(places[variant, *trial]) for trial in tabled),
        ]
        for variant in variants
    ]
    details: list[list[Cell]] = [
        [*variant, name, share, 100 * accuracy(found), 100 * found.count(1) / len(found), max(found)]
        for (variant, name, share), found in places.items()
    ]
    title = f"Retrieval accuracy in % among {models:,} models, with {TABLED_SHARE:.0%} of lines spoilt"

    def plot(name: str, shown: Sequence[Variant]) -> Plot:
        panels = {
            f"{error} lines".replace("combined lines", "combined"): {
                f"{one[0]}: {one[1]}": [
                    accuracy(places[one, *trial]) for trial in [("exact", 0), *((error, share) for share in SHARES)]
                ]
                for one in shown
            }
            for error in ERRORS
        }
        return Plot(name, "share of the lines affected", "retrieval accuracy", (0, *SHARES), panels)

    return StudyReport(
        [
            Table("huet-accuracy", title, ["level and variant", *(name for name, _ in tabled)], summary),
            Table(
                "huet-errors",
                "",
                ["level", "variant", "query", "share", "accuracy %", "first %", "worst rank"],
                details,
            ),
        ],
        [
            plot("huet-levels", MAIN),
            *(plot(f"huet-level-{n}", [one for one in variants if one[0] == n]) for n in (1, 2, 3)),
        ],
    )
