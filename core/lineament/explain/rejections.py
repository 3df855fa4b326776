"""Puts into words why the judge or the competition refused a fit."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from lineament.explain.reasons import RIM, SWAPPED
from lineament.explain.records import Reason
from lineament.explain.search_trace import TracedHypothesis
from lineament.refine.hypotheses import Status
from lineament.verify.evidence import COMPLETE_SHARE
from lineament.verify.silhouette import HOLE_THRESHOLD, LENIENT_ASTRAY, MAX_CLUTTER, MIN_GRIP, SURE_GRIP, TRUSTED
from lineament.verify.verifier import MIN_TAUGHT_SIGN

CUT_OFF = 0.5  # of the unseen outline: with more of it out of the frame, the border is to blame
NOTABLE_VISIBLE = 0.5  # a fit with less may lie anywhere, so its greys say nothing of the part

_LOOK_ALIKE = "If it is a look-alike, teach it too."
_DEFECTIVE = f"{_LOOK_ALIKE} To have defective parts named and failed, teach with --tolerance."
_MAYBE_WHOLE = f"If the part is whole, uncover it, soften any glare, or use a ground less like it. {_LOOK_ALIKE}"
_HOLE = Reason(
    "polarity",
    "verify",
    "Its outline lines up, but it looks like a hole of that shape in something else.",
    "If it is the part, lay it on a bare ground that fills most of the picture.",
)


def rejection_reason(attempt: TracedHypothesis, winners: Sequence[TracedHypothesis]) -> Reason:
    """Why a judged fit did not win."""
    hypothesis, visible = attempt.hypothesis, attempt.part.visible
    match attempt.status:
        case Status.SUPPRESSED:
            return suppression_reason(attempt, winners)
        case Status.OUT_OF_RANGE:
            text = f"It lies at {attempt.part.angle:.0f}°, outside its --angle."
            return Reason("angle", "verify", text, "Teach it with a wider --angle.", attempt.part.angle)
        case Status.WRONG_POLARITY:
            return _HOLE if hypothesis["plain"] and hypothesis["taught_polarity"] >= MIN_TAUGHT_SIGN else SWAPPED
    if hypothesis["rimmed"] and visible >= NOTABLE_VISIBLE:
        return RIM
    could_be_chance = visible < TRUSTED and hypothesis["evidence"] < hypothesis["threshold"]
    if attempt.status == Status.TOO_LITTLE_EVIDENCE or could_be_chance:
        return _too_little(attempt) if attempt.header["material"] else _unlike(attempt)
    return _lacking(attempt) if attempt.status == Status.LACKS_MATERIAL else _extra(attempt)


def nearest_model_reason(attempt: TracedHypothesis, winners: Sequence[TracedHypothesis]) -> Reason:
    """For a fit so poor that the object is as likely to be untaught."""
    name, why = attempt.part.model, rejection_reason(attempt, winners)
    text = f"No model fits here. The nearest is {name!r}: {why.text[0].lower()}{why.text[1:]}"
    advice = f"If it is a new part, teach it. If it is {name!r}, uncover it, or ask about that model."
    return Reason("no_match", "verify", text, advice, why.measured, why.limit)


def suppression_reason(attempt: TracedHypothesis, winners: Sequence[TracedHypothesis]) -> Reason:
    winner = max(winners, key=attempt.share_on, default=None)
    if winner is None or not (share := attempt.share_on(winner)):
        text = "Another model fits the same edges better, though it was itself refused."
        return Reason("outdone", "suppression", text, "Ask about this place with no model named.")
    mine, theirs = attempt.part.score, winner.part.score
    text = (
        f"It was outdone by {winner.part.model!r}, which explains {share:.0%} of the same edges"
        f" and scores {theirs:.2f} against {mine:.2f}."
    )
    advice = "If that is wrong, teach both from sharper pictures, or search only for the models that can be here."
    return Reason("outdone", "suppression", text, advice, mine, theirs)


def _lines_up(attempt: TracedHypothesis) -> str:
    return f"{attempt.part.visible:.0%} of its outline lines up"


def _advice_on_shape(attempt: TracedHypothesis) -> str:
    """A tolerance does not have a part named when so little of it lines up."""
    return _DEFECTIVE if attempt.part.visible >= TRUSTED else _MAYBE_WHOLE


def _lacking(attempt: TracedHypothesis) -> Reason:
    absent = float(attempt.hypothesis["absent"])
    where = f"along {absent:.0f} px of the outline" if absent else "as a hole within it"
    text = f"{_lines_up(attempt)}, but the ground's tone shows where material should be, {where}."
    heap = (
        "In a heap, something of that tone may cover it. "
        if attempt.hypothesis["background_variation"] > MAX_CLUTTER
        else ""
    )
    return Reason("lacks_material", "verify", text, heap + _advice_on_shape(attempt), absent or None)


def _extra(attempt: TracedHypothesis) -> Reason:
    excess, filled = float(attempt.hypothesis["extra_area"]), float(attempt.hypothesis["filled"])
    if not excess and not filled:
        return _ends_unseen(attempt, SURE_GRIP)
    amount = f"about {excess:.0f} square px" if excess else f"{filled:.0f} px of a hole's rim"
    text = f"{_lines_up(attempt)}, but there is material where the model has none: {amount}."
    cause = "If it touches a part of its own tone, move them apart." if excess else "Check that the hole shows clearly."
    return Reason("extra_material", "verify", text, f"{cause} {_advice_on_shape(attempt)}", excess or filled)


def _ends_unseen(attempt: TracedHypothesis, needed: float) -> Reason:
    grip = float(attempt.hypothesis["end_support"])
    text = f"{_lines_up(attempt)}, but only {grip:.0%} of its ends, which alone place so slender a part."
    return Reason(
        "too_little_seen", "verify", text, "Uncover its ends. If it has another length, teach it too.", grip, needed
    )


def _too_little(attempt: TracedHypothesis) -> Reason:
    hypothesis, visible = attempt.hypothesis, attempt.part.visible
    if hypothesis["end_support"] < MIN_GRIP:
        return _ends_unseen(attempt, MIN_GRIP)
    if hypothesis["evidence"] >= hypothesis["threshold"]:
        text = f"{_lines_up(attempt)}, but among so many edges a piece as plain as that could be chance."
        advice = "Uncover it, or clear the picture of clutter."
        return Reason("too_little_seen", "verify", text, advice, visible, COMPLETE_SHARE)
    return _weighed(attempt, "If it is this part, uncover it. If it is in plain view, check the focus and the light.")


def _unlike(attempt: TracedHypothesis) -> Reason:
    """A textured model is judged by its greys as well as by its edges."""
    advice = "If it is this part, uncover it, or paint out what varies from part to part and teach it again."
    correlation = float(attempt.hypothesis["correlation"])
    if attempt.hypothesis["evidence"] < attempt.hypothesis["threshold"]:
        return _weighed(attempt, advice)
    text = f"{_lines_up(attempt)}, but its greys are unlike the taught ones: they correlate by {correlation:.2f}."
    return Reason("unlike", "verify", text, advice, correlation)


def _weighed(attempt: TracedHypothesis, advice: str) -> Reason:
    evidence, threshold, outside = (float(attempt.hypothesis[key]) for key in ("evidence", "threshold", "outside"))
    doubts = " and ".join(_doubts(attempt))
    weighed = f"Its evidence is {evidence:.1f}, and {threshold:.1f} is needed{doubts and f', partly because {doubts}'}."
    if outside > CUT_OFF * (1 - attempt.part.visible):
        text = f"{outside:.0%} of its outline is out of the frame. {weighed}"
        return Reason("out_of_frame", "verify", text, "Bring more of the part into view.", evidence, threshold)
    return Reason("too_little_seen", "verify", f"Only {_lines_up(attempt)}. {weighed}", advice, evidence, threshold)


def _doubts(attempt: TracedHypothesis) -> Iterator[str]:
    """What raised a silhouette's bar."""
    hypothesis = attempt.hypothesis
    if attempt.status != Status.TOO_LITTLE_EVIDENCE or not attempt.header["material"]:
        return
    if hypothesis["misplaced"] > LENIENT_ASTRAY:
        yield f"another {hypothesis['misplaced']:.0%} is near an edge but out of place"
    if hypothesis["overruns"]:
        yield "an edge runs straight on where it should turn"
    if HOLE_THRESHOLD * hypothesis["hole"] > 1:
        yield "a spot within it looks like the ground"
    if hypothesis["glossy"]:
        yield "its tone is uneven"
    elif hypothesis["merged"]:
        yield "it touches something of its own tone"
