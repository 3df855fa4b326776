"""The texts that say why a part was never verified or was left out of the result, and what a user can do about it."""

from __future__ import annotations

import math
from collections.abc import Iterator

import numpy as np

from lineament.appearance.matcher import SIZE_ERROR
from lineament.explain.records import Reason
from lineament.explain.search_trace import TracedHypothesis
from lineament.options import SCALE_LIMITS, MatchOptions, SearchOptions
from lineament.records import box_contains, wrap_degrees
from lineament.refine.hypotheses import Status
from lineament.runtime.arrays import Table
from lineament.verify.suppression import SAME_POSITION_RADII
from lineament.verify.verifier import ANGLE_SLACK_RAD

SCALE_TOLERANCE = 0.004  # A scale that edges have measured may be wrong by this much.
SCALE_MARGIN = 0.02  # An advised scale range extends this far beyond the measured scale.
ANGLE_MARGIN_DEG = 5.0  # An advised angle range extends this far beyond the measured angle.

ADD_EXAMPLE = "If it is this part, teach it as a further example with --add."

NO_EDGES = Reason(
    "no_edges", "contours", "No edges were traced here.", "Check the light and focus, or point at the part itself."
)
UNTAUGHT = Reason(
    "no_match",
    "proposals",
    "No model's outline lines up well here, even at another size, face down or with light and dark swapped.",
    "Teach this part. If it is taught, name its model to ask about that one.",
)
NOT_THERE = Reason(
    "no_match",
    "proposals",
    "Too little of its outline lines up to place it, even at another size, face down or with light and dark swapped.",
    "In a pile, it may be covered or lie on a part of the same shade: spread the parts out."
    " If it is in plain view, check the focus, or teach it again in this light.",
)
NOTHING_LIKE_IT = Reason(
    "no_match",
    "proposals",
    "No object here looks like it, even at another size, face down or with light and dark swapped.",
    f"If it touches other things, move it clear of them. {ADD_EXAMPLE}",
)
NOT_COMPARED = Reason(
    "not_proposed",
    "proposals",
    "It is found when searched for alone, but other models looked more like this object, so it was not compared.",
    ADD_EXAMPLE,
)
COLOUR = Reason(
    "colour",
    "verify",
    "Its outline fits, but its colour is not the taught one.",
    f"{ADD_EXAMPLE} If its colour does not matter, teach it with --ignore-colour.",
)
COUNTER_EXAMPLE = Reason(
    "counter_example",
    "report",
    "It looks most like a counter-example of this model, so it is reported as unknown.",
    ADD_EXAMPLE,
)
UNFINDABLE = Reason(
    "unfindable", "teaching", "The model has too few edges to be found.", "Teach it from a larger or sharper picture."
)
NOT_SEARCHED = Reason(
    "not_searched",
    "report",
    "It is not among the chosen models, so it is reported as unknown.",
    "Add it to --model, or select it.",
)
CUT_SHORT = Reason(
    "cut_short",
    "proposals",
    "The search was cut short before it came to this part.",
    "Narrow the search with --region or --model. If --budget-ms is set, raise it.",
)
SWAPPED = Reason(
    "polarity",
    "verify",
    "Along most of its edges, light and dark are swapped against the taught picture.",
    "If it lies on other parts, spread them out. Otherwise teach it with --polarity any, or again on this background.",
)
RIM = Reason(
    "rim",
    "verify",
    "Its top looks like the background, so mostly its side wall and shadow show, and they are not its outline.",
    "Use a background with more contrast, such as a dark one for bare metal, or a backlight.",
)


def outside_options(traced: TracedHypothesis, options: MatchOptions) -> Iterator[Reason]:
    """Yield a reason for each of scale, flip, polarity and angle in which a part is outside its taught limits."""
    part = traced.part
    min_scale, max_scale = options.scale
    tolerance = SIZE_ERROR if traced.by_appearance else SCALE_TOLERANCE
    if not min_scale - tolerance <= part.scale <= max_scale + tolerance:
        low = max(min(min_scale, part.scale - SCALE_MARGIN), SCALE_LIMITS[0])
        high = min(max(max_scale, part.scale + SCALE_MARGIN), SCALE_LIMITS[1])
        text = f"Its size is {part.scale:.2f} times the taught one, outside --scale {min_scale:g}:{max_scale:g}."
        advice = f"Teach it with --scale {low:.2f}:{high:.2f}, or check whether the camera has moved."
        yield Reason("scale", "proposals", text, advice, part.scale, max_scale if part.scale > max_scale else min_scale)
    if part.flipped and not options.flip:
        text = "It lies face down: it is the mirror image of the taught part."
        yield Reason("flipped", "proposals", text, "Teach it with --flip, unless it is the other-handed part.")
    if traced.hypothesis["sign"] < 0 and options.polarity == "taught":
        yield SWAPPED
    if part.symmetry:
        first, last = options.angle
        span = last - first if last >= first else (last - first) % 360
        period = 360 / part.symmetry
        from_middle = (part.angle - first - span / 2 + period / 2) % period - period / 2
        if (beyond := abs(from_middle) - span / 2) > math.degrees(ANGLE_SLACK_RAD):
            angle = first + span / 2 + from_middle
            low, high = min(first, angle - ANGLE_MARGIN_DEG), max(first + span, angle + ANGLE_MARGIN_DEG)
            text = f"It lies at {wrap_degrees(angle):.0f}°, which is {beyond:.0f}° outside --angle {first:g}:{last:g}."
            advice = f"Teach it with --angle {low:.0f}:{high:.0f}, or with none."
            yield Reason("angle", "proposals", text, advice, wrap_degrees(angle), last if from_middle > 0 else first)


def too_faint(strength: float, taught: float) -> Reason:
    """Return the reason for edges that are much weaker than the taught ones."""
    text = f"Its edges are too faint: {strength:.1f} grey levels per pixel, {strength / taught:.0%} of the taught ones."
    return Reason(
        "faint", "contours", text, "Give it more light or sharper focus, or teach it as it looks now.", strength
    )


def out_of_focus(blur_px: float, taught_blur_px: float) -> Reason:
    """Return the reason for edges that are much more blurred than the taught ones."""
    text = f"It is out of focus or smeared: its blur is {blur_px:.1f} px, and {taught_blur_px:.1f} px was taught."
    return Reason("blurred", "contours", text, "Focus the lens. If the part moves, shorten the exposure.", blur_px)


def scale_error_is_within_rim(traced: TracedHypothesis, options: MatchOptions) -> bool:
    """Return whether the scale is out of range by no more than the width of a rim of side wall and shadow."""
    beyond = max(traced.part.scale - options.scale[1], options.scale[0] - traced.part.scale)
    return bool(traced.hypothesis["rimmed"]) and beyond * traced.radius < traced.same_edge_px


def unverified_reason(traced: TracedHypothesis, proposals: Table) -> Reason:
    """Return why a part was lost although it is found when its model is searched for alone.

    `proposals` are that model's proposals in the user's search.
    """
    if traced.by_appearance:
        return NOT_COMPARED
    opening = f"Searched for alone it scores {traced.part.score:.2f}, but"
    advice = "Spread the parts out, or search among fewer models (--model) or in a smaller --region."
    near = proposals[
        np.abs(proposals["position"] - traced.hypothesis["position"]) < SAME_POSITION_RADII * traced.radius
    ]
    if not (checked := near[near["check"] > 0]).size:
        return Reason("not_proposed", "proposals", f"{opening} too little of its outline was recognised here.", advice)
    best = float(checked["check"].max())
    # A postponed proposal is listed again when it is tried, so its furthest status counts.
    status = checked["status"][checked["check"] == best].max()
    if status == Status.PROPOSED:
        text = f"{opening} so many likelier positions had failed that the search ended before it tried this one."
        return Reason("not_tried", "verify", text, advice, best)
    if status == Status.SUPPRESSED:
        return Reason("outdone", "verify", f"{opening} its edges had already been taken for another part's.", advice)
    text = f"{opening} the first estimate of its position was too rough: only {best:.0%} of the edges agreed."
    return Reason("failed_check", "check", text, advice, best)


def filter_reasons(traced: TracedHypothesis, rank: int, options: SearchOptions) -> Iterator[Reason]:
    """Yield what keeps an accepted part out of the result. `rank` counts the better parts that are reported."""
    part = traced.part
    limit = options.max_detections
    if traced.header["counter"]:
        yield COUNTER_EXAMPLE
    elif options.models is not None and part.model not in options.models:
        yield NOT_SEARCHED
    elif options.region and not box_contains(options.region, traced.centre):
        text = "Its centre lies outside --region {},{},{},{}.".format(*options.region)
        yield Reason("region", "report", text, "Widen --region.")
    elif part.score < options.min_score:
        text = f"It scores {part.score:.2f}, under --min-score {options.min_score:g}."
        yield Reason("min_score", "report", text, "Lower --min-score.", part.score, options.min_score)
    elif part.visible < options.min_visible:
        text = f"{part.visible:.0%} of it is visible, under --min-visible {options.min_visible:g}."
        yield Reason("min_visible", "report", text, "Lower --min-visible.", part.visible, options.min_visible)
    elif limit and rank >= limit:
        text = f"It is number {rank + 1} by score, past --max-detections {limit}."
        yield Reason("max_detections", "report", text, "Raise --max-detections.", rank + 1, limit)
