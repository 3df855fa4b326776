"""The tables of Clemens's thesis, made of our trials."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from lineament.propose.clemens.features import Kind
from lineament.propose.clemens.method import ALGORITHMS
from lineament.runtime.arrays import Ints
from lineament_tools.output.study_report import Cell, Plot, StudyReport, Table
from lineament_tools.studies.clemens import Trial

LISTED_FAILURES = 7
VISIBLE_BANDS = (0.2, 0.4, 0.6, 0.8, 1.0001)
TYPES = {
    "tip": [Kind.TIP],
    "peak": [Kind.PEAK],
    "valley": [Kind.VALLEY],
    "arc start": [Kind.ARC_START],
    "arc end": [Kind.ARC_END],
    "line end": [Kind.LINE_START, Kind.LINE_END],
}


def findings_of(trials: Sequence[Trial]) -> StudyReport:
    tables = [_features_table(trials), _outcomes_table(trials), _times_table(trials)]
    return StudyReport(tables, [_visibility_plot(trials)])


def _ratio(above: float, below: float) -> float | None:
    return float(above / below) if below else None


def _features_table(trials: Sequence[Trial]) -> Table:
    """His table 3.1."""
    kinds = {"total": list(Kind), **TYPES}

    def means(counts: Sequence[Ints]) -> list[float]:
        total = sum(counts, np.zeros(len(Kind)))
        return [float(total[some].sum()) / len(trials) for some in kinds.values()]

    def ratios(above: Sequence[float], below: Sequence[float], factor: float = 1) -> list[Cell]:
        return [_ratio(factor * a, b) for a, b in zip(above, below, strict=True)]

    mean = {key: means([trial.counts[key] for trial in trials]) for key in trials[0].counts}
    kept, screened = (
        np.multiply(mean["correct initial"], mean["possible"]),
        np.multiply(mean["correct"], mean["initial"]),
    )
    rows: list[Sequence[Cell]] = [
        ["1. frame features", *mean["frame"]],
        ["2. model features", *mean["model"]],
        ["3. visible, in one polarity", *mean["visible"]],
        ["4. possible matches", *mean["possible"]],
        ["5. correct matches", *mean["correct"]],
        ["6. initial matches", *mean["initial"]],
        ["7. correct initial matches", *mean["correct initial"]],
        ["8. repeatability (5/3)", *ratios(mean["correct"], mean["visible"])],
        ["9. correct in 1,000 (5/4)", *ratios(mean["correct"], mean["possible"], 1000)],
        ["10. after screening (7/6)", *ratios(mean["correct initial"], mean["initial"], 1000)],
        ["11. improvement (10/9)", *ratios(kept.tolist(), screened.tolist())],
        ["12. reduction (6/4)", *ratios(mean["initial"], mean["possible"])],
        ["13. of correct matches (7/5)", *ratios(mean["correct initial"], mean["correct"])],
    ]
    for name in ALGORITHMS:
        rows.append(
            [f"14. correct used: {name}", *ratios(means([one.answers[name].used for one in trials]), mean["correct"])]
        )
    return Table(
        "clemens-3.1", f"Table 3.1: features and matches, the mean of {len(trials)} trials", ["", *kinds], rows
    )


def _outcomes_table(trials: Sequence[Trial]) -> Table:
    """His table 3.2."""
    columns: list[dict[str, Cell]] = []
    for name in ALGORITHMS:
        won = [(trial, trial.answers[name]) for trial in trials if trial.answers[name].correct]
        failed = sorted((trial.visible for trial in trials if not trial.answers[name].correct), reverse=True)
        ranks = [answer.seed_rank for _, answer in won if answer.seed_rank]
        available = sum(int(trial.counts["correct"].sum()) for trial in trials)
        columns.append(
            {
                f"correct first, of {len(trials)}": len(won),
                "correct first, %": 100 * len(won) / len(trials),
                "correct matches found, %": _ratio(100 * sum(int(answer.used.sum()) for _, answer in won), available),
                "worst failures: % visible": " ".join(f"{100 * share:.0f}" for share in failed[:LISTED_FAILURES]),
                "least % visible with success": min((round(100 * trial.visible) for trial, _ in won), default=None),
                "confidence": _ratio(sum(answer.confidence for _, answer in won), len(won)),
                "mean rank of the winning seed": _ratio(sum(ranks), len(ranks)),
                "lowest rank of a winning seed": max(ranks, default=None),
            }
        )
    rows = [[key, *(column[key] for column in columns)] for key in columns[0]]
    return Table("clemens-3.2", "Table 3.2: the three algorithms", ["", *ALGORITHMS], rows)


def _times_table(trials: Sequence[Trial]) -> Table:
    """His table 3.3."""
    times = {name: [trial.seconds | trial.answers[name].seconds for trial in trials] for name in ALGORITHMS}
    rows: list[Sequence[Cell]] = [
        [
            module,
            *(
                1000 * float(np.median([one[module] for one in all_of])) if module in all_of[0] else None
                for all_of in times.values()
            ),
        ]
        for module in dict.fromkeys(module for all_of in times.values() for module in all_of[0])
    ]
    return Table(
        "clemens-3.3", "Table 3.3: the median milliseconds of each module, for one model", ["", *ALGORITHMS], rows
    )


def _visibility_plot(trials: Sequence[Trial]) -> Plot:
    bands = np.digitize([trial.visible for trial in trials], VISIBLE_BANDS[1:])
    held = np.unique(bands).tolist()
    curves = {
        name: [
            float(np.mean([one.answers[name].correct for one, its in zip(trials, bands, strict=True) if its == band]))
            for band in held
        ]
        for name in ALGORITHMS
    }
    middles = [(VISIBLE_BANDS[band] + VISIBLE_BANDS[band + 1]) / 2 for band in held]
    return Plot("clemens-visibility", "share of the outline that is visible", "correct first", middles, {"": curves})
