"""Puts into words why the judge or the competition refused a fit."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from lineament.explain.reasons import RIM, SWAPPED
from lineament.explain.records import Reason
from lineament.explain.search_trace import Attempt
from lineament.refine.hypotheses import Fate
from lineament.verify.evidence import WHOLE
from lineament.verify.silhouette import HOLE_BAR, LEAST_GRIP, LENIENT_ASTRAY, MOST_CLUTTER, SURE_GRIP, TRUSTED
from lineament.verify.verifier import LEAST_TAUGHT_SIGN

CUT_OFF = 0.5  # of the unseen outline: with more of it out of the frame, the border is to blame
NOTABLE_VISIBLE = 0.5  # a fit with less may lie anywhere, so its greys say nothing of the part

_LOOK_ALIKE = "If it is a look-alike, teach it too."
_DEFECTIVE = f"{_LOOK_ALIKE} To have defective parts named and failed, teach with --tolerance."
_MAYBE_WHOLE = f"If the part is whole, uncover it, soften any glare, or use a ground less like it. {_LOOK_ALIKE}"
_HOLE = Reason(
    "polarity",
    "judge",
    "Its outline lines up, but it looks like a hole of that shape in something else.",
    "If it is the part, lay it on a bare ground that fills most of the picture.",
)


def refusal(attempt: Attempt, winners: Sequence[Attempt]) -> Reason:
    """Why a judged fit did not win."""
    fit, visible = attempt.fit, attempt.part.visible
    match attempt.fate:
        case Fate.OUTDONE:
            return outdone(attempt, winners)
        case Fate.OUT_OF_RANGE:
            text = f"It lies at {attempt.part.angle:.0f}°, outside its --angle."
            return Reason("angle", "judge", text, "Teach it with a wider --angle.", attempt.part.angle)
        case Fate.WRONG_POLARITY:
            return _HOLE if fit["plain"] and fit["taught"] >= LEAST_TAUGHT_SIGN else SWAPPED
    if fit["rimmed"] and visible >= NOTABLE_VISIBLE:
        return RIM
    could_be_chance = visible < TRUSTED and fit["evidence"] < fit["bar"]
    if attempt.fate == Fate.TOO_LITTLE_EVIDENCE or could_be_chance:
        return _too_little(attempt) if attempt.header["material"] else _unlike(attempt)
    return _lacking(attempt) if attempt.fate == Fate.LACKS_MATERIAL else _extra(attempt)


def merely_nearest(attempt: Attempt, winners: Sequence[Attempt]) -> Reason:
    """For a fit so poor that the object is as likely to be untaught."""
    name, why = attempt.part.model, refusal(attempt, winners)
    text = f"No model fits here. The nearest is {name!r}: {why.text[0].lower()}{why.text[1:]}"
    advice = f"If it is a new part, teach it. If it is {name!r}, uncover it, or ask about that model."
    return Reason("no_match", "judge", text, advice, why.measured, why.limit)


def outdone(attempt: Attempt, winners: Sequence[Attempt]) -> Reason:
    winner = max(winners, key=attempt.share_on, default=None)
    if winner is None or not (share := attempt.share_on(winner)):
        text = "Another model fits the same edges better, though it was itself refused."
        return Reason("outdone", "compete", text, "Ask about this place with no model named.")
    mine, theirs = attempt.part.score, winner.part.score
    text = (
        f"It was outdone by {winner.part.model!r}, which explains {share:.0%} of the same edges"
        f" and scores {theirs:.2f} against {mine:.2f}."
    )
    advice = "If that is wrong, teach both from sharper pictures, or search only for the models that can be here."
    return Reason("outdone", "compete", text, advice, mine, theirs)


def _lines_up(attempt: Attempt) -> str:
    return f"{attempt.part.visible:.0%} of its outline lines up"


def _advice_on_shape(attempt: Attempt) -> str:
    """A tolerance does not have a part named when so little of it lines up."""
    return _DEFECTIVE if attempt.part.visible >= TRUSTED else _MAYBE_WHOLE


def _lacking(attempt: Attempt) -> Reason:
    absent = float(attempt.fit["absent"])
    where = f"along {absent:.0f} px of the outline" if absent else "as a hole within it"
    text = f"{_lines_up(attempt)}, but the ground's tone shows where material should be, {where}."
    heap = "In a heap, something of that tone may cover it. " if attempt.fit["clutter"] > MOST_CLUTTER else ""
    return Reason("lacks_material", "judge", text, heap + _advice_on_shape(attempt), absent or None)


def _extra(attempt: Attempt) -> Reason:
    excess, filled = float(attempt.fit["excess"]), float(attempt.fit["filled"])
    if not excess and not filled:
        return _ends_unseen(attempt, SURE_GRIP)
    amount = f"about {excess:.0f} square px" if excess else f"{filled:.0f} px of a hole's rim"
    text = f"{_lines_up(attempt)}, but there is material where the model has none: {amount}."
    cause = "If it touches a part of its own tone, move them apart." if excess else "Check that the hole shows clearly."
    return Reason("extra_material", "judge", text, f"{cause} {_advice_on_shape(attempt)}", excess or filled)


def _ends_unseen(attempt: Attempt, needed: float) -> Reason:
    grip = float(attempt.fit["grip"])
    text = f"{_lines_up(attempt)}, but only {grip:.0%} of its ends, which alone place so slender a part."
    return Reason(
        "too_little_seen", "judge", text, "Uncover its ends. If it has another length, teach it too.", grip, needed
    )


def _too_little(attempt: Attempt) -> Reason:
    fit, visible = attempt.fit, attempt.part.visible
    if fit["grip"] < LEAST_GRIP:
        return _ends_unseen(attempt, LEAST_GRIP)
    if fit["evidence"] >= fit["bar"]:
        text = f"{_lines_up(attempt)}, but among so many edges a piece as plain as that could be chance."
        advice = "Uncover it, or clear the picture of clutter."
        return Reason("too_little_seen", "judge", text, advice, visible, WHOLE)
    return _weighed(attempt, "If it is this part, uncover it. If it is in plain view, check the focus and the light.")


def _unlike(attempt: Attempt) -> Reason:
    """A textured model is judged by its greys as well as by its edges."""
    advice = "If it is this part, uncover it, or paint out what varies from part to part and teach it again."
    correlation = float(attempt.fit["correlation"])
    if attempt.fit["evidence"] < attempt.fit["bar"]:
        return _weighed(attempt, advice)
    text = f"{_lines_up(attempt)}, but its greys are unlike the taught ones: they correlate by {correlation:.2f}."
    return Reason("unlike", "judge", text, advice, correlation)


def _weighed(attempt: Attempt, advice: str) -> Reason:
    evidence, bar, outside = (float(attempt.fit[key]) for key in ("evidence", "bar", "outside"))
    doubts = " and ".join(_doubts(attempt))
    weighed = f"Its evidence is {evidence:.1f}, and {bar:.1f} is needed{doubts and f', partly because {doubts}'}."
    if outside > CUT_OFF * (1 - attempt.part.visible):
        text = f"{outside:.0%} of its outline is out of the frame. {weighed}"
        return Reason("out_of_frame", "judge", text, "Bring more of the part into view.", evidence, bar)
    return Reason("too_little_seen", "judge", f"Only {_lines_up(attempt)}. {weighed}", advice, evidence, bar)


def _doubts(attempt: Attempt) -> Iterator[str]:
    """What raised a silhouette's bar."""
    fit = attempt.fit
    if attempt.fate != Fate.TOO_LITTLE_EVIDENCE or not attempt.header["material"]:
        return
    if fit["astray"] > LENIENT_ASTRAY:
        yield f"another {fit['astray']:.0%} is near an edge but out of place"
    if fit["overruns"]:
        yield "an edge runs straight on where it should turn"
    if HOLE_BAR * fit["hole"] > 1:
        yield "a spot within it looks like the ground"
    if fit["glossy"]:
        yield "its tone is uneven"
    elif fit["merged"]:
        yield "it touches something of its own tone"
