"""Puts into words what kept a part from the judge or out of the result, and what a user can do about it."""

from __future__ import annotations

import math
from collections.abc import Iterator

import numpy as np

from lineament.explain.records import Reason
from lineament.explain.search_trace import TracedHypothesis
from lineament.options import SCALE_LIMITS, MatchOptions, SearchOptions
from lineament.records import box_contains, wrap_degrees
from lineament.refine.hypotheses import Status
from lineament.runtime.arrays import Table
from lineament.verify.candidates import SAME_POSITION_RADII
from lineament.verify.verifier import ANGLE_SLACK_RAD

SCALE_SLACK = 0.004  # what a measured size may err by
SCALE_ROOM, ANGLE_ROOM_DEG = 0.02, 5.0  # that advice leaves beyond the measured value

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
    "In a heap, it may be covered or lie on its own tone: spread the parts out."
    " If it is in plain view, check the focus, or teach it again in this light.",
)
UNFINDABLE = Reason(
    "unfindable", "teaching", "The model has too few edges to be found.", "Teach it from a larger or sharper picture."
)
NOT_SEARCHED = Reason(
    "not_searched",
    "proposals",
    "It is not among the models that were searched for.",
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
    "If it lies on other parts, spread them out. Otherwise teach it with --polarity any, or again on this ground.",
)
RIM = Reason(
    "rim",
    "verify",
    "Its face is much like the ground, so it shows mostly by a rim of wall and shadow, which is not its outline.",
    "Use a ground that is less like it, such as a dark one for bare metal, or a backlight.",
)


def outside_options(attempt: TracedHypothesis, options: MatchOptions) -> Iterator[Reason]:
    """The ways in which a part lies that its model was not taught to allow."""
    part, (least, most) = attempt.part, options.scale
    if not least - SCALE_SLACK <= part.scale <= most + SCALE_SLACK:
        low = max(min(least, part.scale - SCALE_ROOM), SCALE_LIMITS[0])
        high = min(max(most, part.scale + SCALE_ROOM), SCALE_LIMITS[1])
        text = f"Its size is {part.scale:.2f} times the taught one, outside --scale {least:g}:{most:g}."
        advice = f"Teach it with --scale {low:.2f}:{high:.2f}, or check whether the camera has moved."
        yield Reason("scale", "proposals", text, advice, part.scale, most if part.scale > most else least)
    if part.flipped and not options.flip:
        text = "It lies face down: it is the mirror image of the taught part."
        yield Reason("flipped", "proposals", text, "Teach it with --flip, unless it is the other-handed part.")
    if attempt.hypothesis["sign"] < 0 and options.polarity == "taught":
        yield SWAPPED
    if part.symmetry:
        first, last = options.angle
        span, period = last - first if last >= first else (last - first) % 360, 360 / part.symmetry
        off = (part.angle - first - span / 2 + period / 2) % period - period / 2
        if (beyond := abs(off) - span / 2) > math.degrees(ANGLE_SLACK_RAD):
            angle = first + span / 2 + off
            low, high = min(first, angle - ANGLE_ROOM_DEG), max(first + span, angle + ANGLE_ROOM_DEG)
            text = f"It lies at {wrap_degrees(angle):.0f}°, which is {beyond:.0f}° outside --angle {first:g}:{last:g}."
            advice = f"Teach it with --angle {low:.0f}:{high:.0f}, or with none."
            yield Reason("angle", "proposals", text, advice, wrap_degrees(angle), last if off > 0 else first)


def too_faint(strength: float, taught: float) -> Reason:
    text = f"Its edges are too faint: {strength:.1f} grey levels a pixel, {strength / taught:.0%} of the taught ones."
    return Reason(
        "faint", "contours", text, "Give it more light or sharper focus, or teach it as it looks now.", strength
    )


def is_mere_rim(attempt: TracedHypothesis, options: MatchOptions) -> bool:
    """Whether a fit's size is out of range only by the rim of wall and shadow that it may have followed."""
    beyond = max(attempt.part.scale - options.scale[1], options.scale[0] - attempt.part.scale)
    return bool(attempt.hypothesis["rimmed"]) and beyond * attempt.radius < attempt.same_edge_px


def unverified_reason(attempt: TracedHypothesis, proposals: Table) -> Reason:
    """For a part that fits when its model is searched alone. `proposals` are the real search's, of that model."""
    hypotheses = f"Searched for alone it scores {attempt.part.score:.2f}, but"
    advice = "Spread the parts out, or search among fewer models (--model) or in a smaller --region."
    near = proposals[
        np.abs(proposals["position"] - attempt.hypothesis["position"]) < SAME_POSITION_RADII * attempt.radius
    ]
    if not (checked := near[near["check"] > 0]).size:
        return Reason("not_proposed", "proposals", f"{hypotheses} too few pieces of its contour voted for it.", advice)
    best = float(checked["check"].max())
    status = checked["status"][checked["check"] == best].max()  # one that was put off is listed again when it is tried
    if status == Status.PROPOSED:
        text = f"{hypotheses} so many likelier proposals had failed that the search ended before it tried this one."
        return Reason("not_tried", "verify", text, advice, best)
    if status == Status.SUPPRESSED:
        return Reason("outdone", "verify", f"{hypotheses} its edges had already been taken for another part's.", advice)
    text = f"{hypotheses} its best proposal was too rough: it agreed with {best:.0%} of the edges."
    return Reason("failed_check", "check", text, advice, best)


def withheld(attempt: TracedHypothesis, rank: int, options: SearchOptions) -> Iterator[Reason]:
    """The search options that keep a winner out of the result. `rank` counts the reported parts that are better."""
    part, before = attempt.part, options.max_detections
    if options.region and not box_contains(options.region, attempt.centre):
        text = "Its centre lies outside --region {},{},{},{}.".format(*options.region)
        yield Reason("region", "report", text, "Widen --region.")
    elif part.score < options.min_score:
        text = f"It scores {part.score:.2f}, under --min-score {options.min_score:g}."
        yield Reason("min_score", "report", text, "Lower --min-score.", part.score, options.min_score)
    elif part.visible < options.min_visible:
        text = f"{part.visible:.0%} of it is visible, under --min-visible {options.min_visible:g}."
        yield Reason("min_visible", "report", text, "Lower --min-visible.", part.visible, options.min_visible)
    elif before and rank >= before:
        text = f"It is number {rank + 1} by score, past --max-detections {before}."
        yield Reason("max_detections", "report", text, "Raise --max-detections.", rank + 1, before)
