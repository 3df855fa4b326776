"""The texts that say why the verifier or non-maximum suppression rejected a hypothesis."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from lineament.explain.reasons import RIM, SWAPPED
from lineament.explain.records import Reason
from lineament.explain.search_trace import TracedHypothesis
from lineament.refine.hypotheses import Status
from lineament.verify.evidence import COMPLETE_SHARE
from lineament.verify.silhouette import (
    HOLE_FACTOR,
    LENIENT_MISPLACED,
    MAX_BACKGROUND_VARIATION,
    MIN_END_SUPPORT,
    SURE_END_SUPPORT,
    TRUSTED_VISIBLE,
)
from lineament.verify.verifier import MIN_TAUGHT_SHARE

# If more than this share of the unmatched outline is outside the frame, the frame's border is the cause.
OUT_OF_FRAME_SHARE = 0.5
# A hypothesis with a smaller visible share may lie anywhere, so its intensities say nothing about the part.
NOTABLE_VISIBLE = 0.5

_LOOK_ALIKE = "If it is a look-alike, teach it too."
_DEFECTIVE = f"{_LOOK_ALIKE} To have defective parts named and failed, teach with --tolerance."
_MAYBE_WHOLE = f"If the part is whole, uncover it, soften any glare, or use a contrasting background. {_LOOK_ALIKE}"
_HOLE = Reason(
    "polarity",
    "verify",
    "Its outline lines up, but it looks like a hole of that shape in something else.",
    "If it is the part, lay it on a plain background that fills most of the picture.",
)


def rejection_reason(traced: TracedHypothesis, accepted: Sequence[TracedHypothesis]) -> Reason:
    """Return why a verified hypothesis was not accepted."""
    hypothesis = traced.hypothesis
    visible = traced.part.visible
    match traced.status:
        case Status.SUPPRESSED:
            return suppression_reason(traced, accepted)
        case Status.OUT_OF_RANGE:
            text = f"It lies at {traced.part.angle:.0f}°, outside its --angle."
            return Reason("angle", "verify", text, "Teach it with a wider --angle.", traced.part.angle)
        case Status.WRONG_POLARITY:
            return (
                _HOLE if hypothesis["simple_shape"] and hypothesis["taught_polarity"] >= MIN_TAUGHT_SHARE else SWAPPED
            )
    if hypothesis["rimmed"] and visible >= NOTABLE_VISIBLE:
        return RIM
    could_be_chance = visible < TRUSTED_VISIBLE and hypothesis["evidence"] < hypothesis["threshold"]
    if traced.status == Status.TOO_LITTLE_EVIDENCE or could_be_chance:
        return _silhouette_reason(traced) if traced.header["material"] else _textured_reason(traced)
    return (
        _missing_material_reason(traced) if traced.status == Status.LACKS_MATERIAL else _extra_material_reason(traced)
    )


def nearest_model_reason(traced: TracedHypothesis, accepted: Sequence[TracedHypothesis]) -> Reason:
    """Return the reason for a hypothesis so poor that the object may as well be untaught."""
    name = traced.part.model
    why = rejection_reason(traced, accepted)
    text = f"No model fits here. The nearest is {name!r}: {why.text[0].lower()}{why.text[1:]}"
    advice = f"If it is a new part, teach it. If it is {name!r}, uncover it, or ask about that model."
    return Reason("no_match", "verify", text, advice, why.measured, why.limit)


def suppression_reason(traced: TracedHypothesis, accepted: Sequence[TracedHypothesis]) -> Reason:
    """Return the reason for a hypothesis whose edges a better hypothesis owns."""
    winner = max(accepted, key=traced.edge_overlap, default=None)
    if winner is None or not (share := traced.edge_overlap(winner)):
        text = "Another model fits the same edges better, but that one was not accepted either."
        return Reason("outdone", "suppression", text, "Ask about this place with no model named.")
    score, winner_score = traced.part.score, winner.part.score
    text = (
        f"The model {winner.part.model!r} is a better match: it uses {share:.0%} of the same edges"
        f" and scores {winner_score:.2f} against {score:.2f}."
    )
    advice = "If that is wrong, teach both from sharper pictures, or search only for the models that can be here."
    return Reason("outdone", "suppression", text, advice, score, winner_score)


def _lines_up(traced: TracedHypothesis) -> str:
    """Return the phrase that says how much of the outline matches."""
    return f"{traced.part.visible:.0%} of its outline lines up"


def _advice_on_shape(traced: TracedHypothesis) -> str:
    """Return advice on a wrong shape. A tolerance is advised only if enough matches for it to name the part."""
    return _DEFECTIVE if traced.part.visible >= TRUSTED_VISIBLE else _MAYBE_WHOLE


def _missing_material_reason(traced: TracedHypothesis) -> Reason:
    """Return the reason for background that shows where the model has material."""
    absent = float(traced.hypothesis["absent"])
    where = f"along {absent:.0f} px of the outline" if absent else "as a hole within it"
    text = f"{_lines_up(traced)}, but the background shows where material should be, {where}."
    advice = _advice_on_shape(traced)
    if traced.hypothesis["background_variation"] > MAX_BACKGROUND_VARIATION:
        advice = f"In a pile, something that looks like the background may cover it. {advice}"
    return Reason("lacks_material", "verify", text, advice, absent or None)


def _extra_material_reason(traced: TracedHypothesis) -> Reason:
    """Return the reason for material that shows where the model has none."""
    excess, filled = float(traced.hypothesis["extra_area"]), float(traced.hypothesis["filled"])
    if not excess and not filled:
        return _unmatched_ends_reason(traced, SURE_END_SUPPORT)
    amount = f"about {excess:.0f} square px" if excess else f"{filled:.0f} px of a hole's rim"
    text = f"{_lines_up(traced)}, but there is material where the model has none: {amount}."
    advice = "If it touches a similar part, move them apart." if excess else "Check that the hole shows clearly."
    return Reason("extra_material", "verify", text, f"{advice} {_advice_on_shape(traced)}", excess or filled)


def _unmatched_ends_reason(traced: TracedHypothesis, needed: float) -> Reason:
    """Return the reason for a slender part whose ends do not match."""
    end_support = float(traced.hypothesis["end_support"])
    text = f"{_lines_up(traced)}, but only {end_support:.0%} of its ends, and a slender part is located by its ends."
    return Reason(
        "too_little_seen",
        "verify",
        text,
        "Uncover its ends. If it has another length, teach it too.",
        end_support,
        needed,
    )


def _silhouette_reason(traced: TracedHypothesis) -> Reason:
    """Return the reason for a silhouette model with too little evidence."""
    hypothesis = traced.hypothesis
    visible = traced.part.visible
    if hypothesis["end_support"] < MIN_END_SUPPORT:
        return _unmatched_ends_reason(traced, MIN_END_SUPPORT)
    if hypothesis["evidence"] >= hypothesis["threshold"]:
        text = f"{_lines_up(traced)}, but among so many edges such a simple shape could match by chance."
        advice = "Uncover it, or clear the picture of clutter."
        return Reason("too_little_seen", "verify", text, advice, visible, COMPLETE_SHARE)
    return _low_evidence_reason(
        traced, "If it is this part, uncover it. If it is in plain view, check the focus and the light."
    )


def _textured_reason(traced: TracedHypothesis) -> Reason:
    """Return the reason for a textured model, which is verified by its intensities as well as by its edges."""
    advice = "If it is this part, uncover it, or paint out what varies from part to part and teach it again."
    correlation = float(traced.hypothesis["correlation"])
    if traced.hypothesis["evidence"] < traced.hypothesis["threshold"]:
        return _low_evidence_reason(traced, advice)
    text = f"{_lines_up(traced)}, but its surface differs from the taught one: they correlate by {correlation:.2f}."
    return Reason("unlike", "verify", text, advice, correlation)


def _low_evidence_reason(traced: TracedHypothesis, advice: str) -> Reason:
    """Return the reason for evidence below the threshold, which the frame's border may have caused."""
    evidence, threshold, outside = (float(traced.hypothesis[key]) for key in ("evidence", "threshold", "outside"))
    doubts = " and ".join(_threshold_penalties(traced))
    because = f", partly because {doubts}" if doubts else ""
    verdict = f"Too little matches to be sure of the part{because}."
    if outside > OUT_OF_FRAME_SHARE * (1 - traced.part.visible):
        text = f"{outside:.0%} of its outline is out of the frame. {verdict}"
        return Reason("out_of_frame", "verify", text, "Bring more of the part into view.", evidence, threshold)
    return Reason("too_little_seen", "verify", f"Only {_lines_up(traced)}. {verdict}", advice, evidence, threshold)


def _threshold_penalties(traced: TracedHypothesis) -> Iterator[str]:
    """Yield a phrase for each thing that raised a silhouette's evidence threshold."""
    hypothesis = traced.hypothesis
    if traced.status != Status.TOO_LITTLE_EVIDENCE or not traced.header["material"]:
        return
    if hypothesis["misplaced"] > LENIENT_MISPLACED:
        yield f"another {hypothesis['misplaced']:.0%} is near an edge but out of place"
    if hypothesis["overruns"]:
        yield "an edge runs straight on where it should turn"
    if HOLE_FACTOR * hypothesis["hole"] > 1:
        yield "a spot within it looks like the background"
    if hypothesis["glossy"]:
        yield "its brightness is uneven"
    elif hypothesis["merged"]:
        yield "it touches something of the same shade"
