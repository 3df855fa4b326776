"""What speaks against a hypothesis, in a line engineer's words, and how many log-odds each doubt costs it."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from lineament.explain.reasons import RIM, SWAPPED
from lineament.refine.scratch import new_scratch
from lineament.runtime.arrays import Floats, Row
from lineament.verify.scorer import fitted_scorer, score_hypotheses

MIN_COST = 0.3  # A doubt that costs fewer log-odds is not worth naming.
MIN_CONTRADICTED_SHARE = 0.4  # When more of the missing outline lies in background or material, it is not occluded.

LOOK_ALIKE_ADVICE = "If it is a look-alike, teach it too."
_UNCOVER = "If it is this part, uncover it. If it is in plain view, check the focus and the light."
_REPAINT = "If it is this part, uncover it, or paint out what varies from part to part and teach it again."


class Doubt(NamedTuple):
    """A group of measurements that have one meaning to the user."""

    cause: str
    text: str  # This is formatted with the hypothesis's measurements.
    advice: str
    trigger: tuple[str, float]  # The doubt arises only when this measurement exceeds this value.
    flawless: Mapping[str, float]  # A flawless part has these values.


def _zero(*names: str) -> dict[str, float]:
    return dict.fromkeys(names, 0.0)


_DOUBTS = (
    Doubt(
        "lacks_material",
        "the background shows where it should have material, along {absent_px:.0f} px of its outline",
        "",
        ("absent_px", 0),
        _zero("absent", "longest_absent", "exposed", "fine_absent", "interior_background"),
    ),
    Doubt(
        "lacks_material",
        "a spot within it looks like a hole that the model does not have",
        "",
        ("hole", 0),
        _zero("hole", "hole_area"),
    ),
    Doubt(
        "extra_material",
        "there is material in a hole of the model, along {filled_px:.0f} px of its rim",
        "Check that the hole shows clearly.",
        ("filled_px", 0),
        _zero("filled", "shrunk", "fine_merged"),
    ),
    Doubt(
        "extra_material",
        "material of its own shade sticks out of its outline, along {merged:.0f} px",
        "If it touches a similar part, move them apart.",
        ("merged", 0),
        _zero("merged", "joined", "far_joined", "joint_difference", "blended", "fine_merged", "similar_neighbours"),
    ),
    Doubt(
        "out_of_frame",
        "{outside:.0%} of its outline is out of the frame",
        "Bring more of the part into view.",
        ("outside", 0.05),
        _zero("outside"),
    ),
    Doubt(
        "too_little_seen",
        "{missing:.0%} of its outline meets no edge",
        _UNCOVER,
        ("missing", 0.05),
        _zero("missing", "gaps", "longest_gap", "occluded", "in_glare", "foreign_share"),
    ),
    Doubt(
        "too_little_seen",
        "{missing_ends:.0%} of its ends meet no edge, and a slender part is located by its ends",
        "Uncover its ends. If it has another length, teach it too.",
        ("missing_ends", 0.25),
        _zero("missing_ends"),
    ),
    Doubt(
        "too_little_seen",
        "its edges lie near the outline but not on it",
        f"Check the focus, and soften hard shadows. {LOOK_ALIKE_ADVICE}",
        ("rms_residual", 0.25),
        _zero("misplaced", "fine_shifted", "mean_offset") | {"rms_residual": 0.1, "exact_share": 0.95},
    ),
    Doubt(
        "too_little_seen",
        "among so many edges, such a shape could match by chance",
        "Clear the picture of clutter.",
        ("clutter", 0),
        _zero("clutter", "background_variation"),
    ),
    Doubt(
        "outdone",
        "{shared_share:.0%} of its edges belong to a better match",
        "Move the parts apart.",
        ("shared_share", 0.1),
        _zero("shared_share"),
    ),
    Doubt(
        "polarity",
        "light and dark are swapped along {reversed_share:.0%} of its edges",
        SWAPPED.advice,
        ("reversed_share", 0.25),
        _zero("reversed_share"),
    ),
    Doubt(
        "polarity",
        "it has the background's shade, and looks like a hole of that shape in something else",
        "If it is the part, lay it on a plain background that fills most of the picture.",
        ("border_share", 0.7),
        _zero("border_share") | {"prevailing_background": 1.0},
    ),
    Doubt(
        "rim",
        "its top looks like the background, so mostly its side wall and shadow show",
        RIM.advice,
        ("rimmed", 0),
        _zero("rim_share", "material_variation", "interior_foreign"),
    ),
    Doubt(
        "unlike",
        "its surface differs from the taught one, and they correlate by only {correlation:.2f}",
        _REPAINT,
        ("textured", 0),
        _zero("missing_texture", "extra_texture") | {"correlation": 0.95, "trimmed_correlation": 0.98},
    ),
)


def _without_side_effects(doubts: Sequence[Doubt], values: Mapping[str, float]) -> list[Doubt]:
    """Fold each doubt that only follows from another one into that one, so that the cause bears the whole cost."""
    by_trigger = {each.trigger[0]: each for each in doubts}
    shares = {
        "absent_px": values["exposed"],
        "merged": values["joined"],
        "filled_px": values["filled_px"] / max(values["outline_length"] * values["pixel_size"], 1),
    }
    causes = {"hole": "absent_px"}  # A notch looks like a hole too.
    if sum(shares.values()) > MIN_CONTRADICTED_SHARE * values["missing"]:
        causes["missing"] = max(shares, key=shares.__getitem__)
    for effect, cause in causes.items():
        if effect in by_trigger and cause in by_trigger:
            flawless = {**by_trigger[cause].flawless, **by_trigger.pop(effect).flawless}
            by_trigger[cause] = by_trigger[cause]._replace(flawless=flawless)
    return list(by_trigger.values())


def costliest_doubts(hypothesis: Row) -> list[Doubt]:
    """Return the doubts about a hypothesis that are worth naming, the costliest first.

    A doubt's cost is the mean of the gain when it alone is removed and the loss when it alone is left.
    """
    values = {name: hypothesis[name] for name in hypothesis.dtype.names or ()}
    values["absent_px"] = max(values["absent"], values["longest_absent"], values["fine_absent"])
    values["filled_px"] = values["filled"] + values["shrunk"]
    doubts = _without_side_effects([each for each in _DOUBTS if values[each.trigger[0]] > each.trigger[1]], values)
    alone = np.eye(len(doubts), dtype=bool)
    removed = np.vstack([alone, ~alone, np.zeros(len(doubts), bool), np.ones(len(doubts), bool)])
    trials = np.array([hypothesis] * len(removed))
    for doubt, rows in zip(doubts, removed.T, strict=True):
        for name, value in doubt.flawless.items():
            trials[name][rows] = value
    # The outline that is no longer missing or out of the frame counts as matched.
    gain = (1 - trials["missing"] - trials["outside"]) / max(float(hypothesis["visible"]), 0.1)
    for name in ("visible", "score", "information", "evidence_ratio"):
        trials[name] *= gain
    score_hypotheses(fitted_scorer(), trials, new_scratch())
    log_odds = trials["log_odds"]
    costs = (log_odds[: len(doubts)] - log_odds[-2] + log_odds[-1] - log_odds[len(doubts) : -2]) / 2
    return ranked_doubts(doubts, costs, values)


def ranked_doubts(doubts: Sequence[Doubt], costs: Floats, values: Mapping[str, float]) -> list[Doubt]:
    """Return the doubts that cost enough log-odds, the costliest first, with the measurements in their texts."""
    ranked = sorted(zip(doubts, costs.tolist(), strict=True), key=lambda pair: -pair[1])
    return [doubt._replace(text=doubt.text.format(**values)) for doubt, cost in ranked if cost > MIN_COST]
