"""What speaks against a match by appearance, in a line engineer's words, and how many log-odds each doubt costs it."""

from __future__ import annotations

import numpy as np

from lineament.appearance.measuring import MEASUREMENTS, Measured
from lineament.appearance.scorer import scores_of
from lineament.explain.doubts import LOOK_ALIKE_ADVICE, Doubt, ranked_doubts
from lineament.explain.reasons import ADD_EXAMPLE, COLOUR

SURE_COMPARATOR_LOG_ODDS = 6.0  # The comparator gives about this to a part that looks just as it was taught.

_DOUBTS = (
    Doubt(
        "unlike",
        "its outline and shading differ from those of the taught examples",
        f"{ADD_EXAMPLE} {LOOK_ALIKE_ADVICE}",
        ("comparator", -np.inf),
        {"comparator": SURE_COMPARATOR_LOG_ODDS, "cosine": 1.0},
    ),
    Doubt(
        "unlike",
        "the marks or the shade of its face differ from the taught ones",
        f"{ADD_EXAMPLE} {LOOK_ALIKE_ADVICE}",
        ("texture", -np.inf),
        {"missing_marks": 0.0, "texture": 0.0, "silhouette": 1.0},
    ),
    Doubt("colour", "its colour differs from the taught one", COLOUR.advice, ("hue", 0), {"hue": 0.0}),
    Doubt(
        "scale",
        "its size is about {size_error:.0%} outside the taught range",
        f"If it is this part, teach it with a wider --scale. {LOOK_ALIKE_ADVICE}",
        ("size_error", 0.01),
        {"size_error": 0.0},
    ),
)


def costliest_appearance_doubts(measured: Measured) -> list[Doubt]:
    """Return the doubts about a match that are worth naming, the costliest first."""
    values = dict(zip(MEASUREMENTS, measured.measurements, strict=True))
    doubts = [each for each in _DOUBTS if values[each.trigger[0]] > each.trigger[1]]
    trials = [values, *(values | dict(doubt.flawless) for doubt in doubts)]
    acceptance = scores_of(np.array([[trial[name] for name in MEASUREMENTS] for trial in trials]))[1]
    return ranked_doubts(doubts, acceptance[1:] - acceptance[0], values)
