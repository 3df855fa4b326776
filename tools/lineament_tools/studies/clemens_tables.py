"""Build the tables of Clemens's thesis from our trials."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from lineament.propose.clemens.features import FeatureKind
from lineament.propose.clemens.method import ALGORITHMS
from lineament.runtime.arrays import Ints
from lineament_tools.output.study_report import Plot, ReportTable, StudyReport, TableCell
from lineament_tools.studies.clemens import Trial

LISTED_FAILURES = 7  # Table 3.2 lists this many failures, those with the most visible outline.
VISIBLE_BANDS = (0.2, 0.4, 0.6, 0.8, 1.0001)  # The plot groups trials into bins of visible share with these edges.
# Each column of table 3.1 adds up these kinds of feature.
TYPES = {
    "tip": [FeatureKind.TIP],
    "peak": [FeatureKind.PEAK],
    "valley": [FeatureKind.VALLEY],
    "arc start": [FeatureKind.ARC_START],
    "arc end": [FeatureKind.ARC_END],
    "line end": [FeatureKind.LINE_START, FeatureKind.LINE_END],
}


def build_report(trials: Sequence[Trial]) -> StudyReport:
    """Return the three tables, and a plot of success against visibility."""
    tables = [_features_table(trials), _outcomes_table(trials), _times_table(trials)]
    return StudyReport(tables, [_visibility_plot(trials)])


def _ratio(numerator: float, denominator: float) -> float | None:
    return float(numerator / denominator) if denominator else None


def _features_table(trials: Sequence[Trial]) -> ReportTable:
    """Return Clemens's table 3.1, which counts features and matches."""
    kinds = {"total": list(FeatureKind), **TYPES}

    def means(counts: Sequence[Ints]) -> list[float]:
        total = sum(counts, np.zeros(len(FeatureKind)))
        return [float(total[group].sum()) / len(trials) for group in kinds.values()]

    def ratios(numerator: Sequence[float], denominator: Sequence[float], factor: float = 1) -> list[TableCell]:
        return [_ratio(factor * a, b) for a, b in zip(numerator, denominator, strict=True)]

    mean = {key: means([trial.counts[key] for trial in trials]) for key in trials[0].counts}
    kept = np.multiply(mean["correct initial"], mean["possible"])
    screened = np.multiply(mean["correct"], mean["initial"])
    rows: list[Sequence[TableCell]] = [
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
            [f"14. correct used: {name}", *ratios(means([one.outcomes[name].used for one in trials]), mean["correct"])]
        )
    return ReportTable(
        "clemens-3.1", f"Table 3.1: features and matches, the mean of {len(trials)} trials", ["", *kinds], rows
    )


def _outcomes_table(trials: Sequence[Trial]) -> ReportTable:
    """Return Clemens's table 3.2, which compares the success of the three algorithms."""
    columns: list[dict[str, TableCell]] = []
    for name in ALGORITHMS:
        successes = [(trial, trial.outcomes[name]) for trial in trials if trial.outcomes[name].correct]
        failed = sorted((trial.visible for trial in trials if not trial.outcomes[name].correct), reverse=True)
        ranks = [outcome.seed_rank for _, outcome in successes if outcome.seed_rank]
        available = sum(int(trial.counts["correct"].sum()) for trial in trials)
        columns.append(
            {
                f"correct first, of {len(trials)}": len(successes),
                "correct first, %": 100 * len(successes) / len(trials),
                "correct matches found, %": _ratio(
                    100 * sum(int(outcome.used.sum()) for _, outcome in successes), available
                ),
                "worst failures: % visible": " ".join(f"{100 * share:.0f}" for share in failed[:LISTED_FAILURES]),
                "least % visible with success": min(
                    (round(100 * trial.visible) for trial, _ in successes), default=None
                ),
                "confidence": _ratio(sum(outcome.confidence for _, outcome in successes), len(successes)),
                "mean rank of the winning seed": _ratio(sum(ranks), len(ranks)),
                "lowest rank of a winning seed": max(ranks, default=None),
            }
        )
    rows = [[key, *(column[key] for column in columns)] for key in columns[0]]
    return ReportTable("clemens-3.2", "Table 3.2: the three algorithms", ["", *ALGORITHMS], rows)


def _times_table(trials: Sequence[Trial]) -> ReportTable:
    """Return Clemens's table 3.3, which gives the time of each module."""
    times = {name: [trial.seconds | trial.outcomes[name].seconds for trial in trials] for name in ALGORITHMS}
    rows: list[Sequence[TableCell]] = [
        [
            module,
            *(
                1000 * float(np.median([one[module] for one in timings])) if module in timings[0] else None
                for timings in times.values()
            ),
        ]
        for module in dict.fromkeys(module for timings in times.values() for module in timings[0])
    ]
    return ReportTable(
        "clemens-3.3", "Table 3.3: the median milliseconds of each module, for one model", ["", *ALGORITHMS], rows
    )


def _visibility_plot(trials: Sequence[Trial]) -> Plot:
    """Plot each algorithm's success rate against the visible share of the outline."""
    bands = np.digitize([trial.visible for trial in trials], VISIBLE_BANDS[1:])
    occupied = np.unique(bands).tolist()
    correct = {name: np.array([trial.outcomes[name].correct for trial in trials]) for name in ALGORITHMS}
    curves = {name: [float(flags[bands == band].mean()) for band in occupied] for name, flags in correct.items()}
    middles = [(VISIBLE_BANDS[band] + VISIBLE_BANDS[band + 1]) / 2 for band in occupied]
    return Plot("clemens-visibility", "share of the outline that is visible", "correct first", middles, {"": curves})
