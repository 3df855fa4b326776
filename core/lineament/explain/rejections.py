"""The texts that say why the verifier or non-maximum suppression rejected a hypothesis."""

from __future__ import annotations

from collections.abc import Sequence

from lineament.appearance.measuring import Measured
from lineament.explain.appearance_doubts import costliest_appearance_doubts
from lineament.explain.doubts import LOOK_ALIKE_ADVICE, Doubt, costliest_doubts
from lineament.explain.reasons import ADD_EXAMPLE, COLOUR, SWAPPED
from lineament.explain.records import Reason
from lineament.explain.search_trace import TracedHypothesis
from lineament.refine.hypotheses import Status

# A hypothesis with a smaller visible share may lie anywhere, so its intensities say nothing about the part.
NOTABLE_VISIBLE = 0.5
CONVINCING_VISIBLE = 0.7  # A rejected hypothesis with this visible share identifies the object.
MAX_DOUBTS = 3  # At most this many doubts are named.

_SHAPE_CAUSES = ("lacks_material", "extra_material")
_DEFECTIVE = f"{LOOK_ALIKE_ADVICE} To have defective parts named and failed, teach with --tolerance."
_MAYBE_WHOLE = (
    f"If the part is whole, uncover it, soften any glare, or use a contrasting background. {LOOK_ALIKE_ADVICE}"
)


def rejection_reason(traced: TracedHypothesis, accepted: Sequence[TracedHypothesis]) -> Reason:
    """Return why a verified hypothesis was not accepted."""
    match traced.status:
        case Status.SUPPRESSED:
            return suppression_reason(traced, accepted)
        case Status.OUT_OF_RANGE:
            text = f"It lies at {traced.part.angle:.0f}°, outside its --angle."
            return Reason("angle", "verify", text, "Teach it with a wider --angle.", traced.part.angle)
        case Status.WRONG_POLARITY:
            return SWAPPED
        case Status.WRONG_COLOUR:
            return COLOUR
    return _unlike_reason(traced, traced.measured) if traced.measured else _low_confidence_reason(traced)


def _doubt_sentences(doubts: Sequence[Doubt]) -> str:
    """Return a sentence for each of the first few doubts."""
    openings = "The main doubt is that", *["Also,"] * (MAX_DOUBTS - 1)
    return "".join(f" {opening} {doubt.text}." for opening, doubt in zip(openings, doubts, strict=False))


def _unlike_reason(traced: TracedHypothesis, measured: Measured) -> Reason:
    """Return the reason for a match by appearance whose confidence is too low."""
    doubts, confidence = costliest_appearance_doubts(measured), traced.part.confidence
    text = f"Its appearance gives a confidence of {confidence:.0%} where {traced.min_confidence:.0%} is needed."
    cause, advice = (doubts[0].cause, doubts[0].advice) if doubts else ("unlike", ADD_EXAMPLE)
    return Reason(cause, "verify", text + _doubt_sentences(doubts), advice, confidence, traced.min_confidence)


def _low_confidence_reason(traced: TracedHypothesis) -> Reason:
    """Return the reason that names the measurements which cost the most. The costliest gives the cause and advice."""
    visible = traced.part.visible
    doubts = costliest_doubts(traced.hypothesis)
    if visible < NOTABLE_VISIBLE:
        doubts = [doubt for doubt in doubts if doubt.cause not in _SHAPE_CAUSES]
    text = (
        f"{visible:.0%} of its outline lines up, which gives a confidence of {traced.part.confidence:.0%}"
        f" where {traced.min_confidence:.0%} is needed."
    )
    cause, advice = "too_little_seen", "If it is this part, uncover it, or accept less with --min-confidence."
    if doubts:
        cause, advice = doubts[0].cause, doubts[0].advice
    if cause in _SHAPE_CAUSES:  # A tolerance is advised only if enough matches for it to name the part.
        advice = f"{advice} {_DEFECTIVE if visible >= CONVINCING_VISIBLE else _MAYBE_WHOLE}".strip()
    return Reason(
        cause, "verify", text + _doubt_sentences(doubts), advice, traced.part.confidence, traced.min_confidence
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
    if traced.by_appearance or winner.by_appearance:
        other = "at another angle" if winner.part.model == traced.part.model else f"as {winner.part.model!r}"
        return Reason("outdone", "suppression", f"This object is a better match {other}.", ADD_EXAMPLE)
    score, winner_score = traced.part.score, winner.part.score
    text = (
        f"The model {winner.part.model!r} is a better match: it uses {share:.0%} of the same edges"
        f" and scores {winner_score:.2f} against {score:.2f}."
    )
    advice = "If that is wrong, teach both from sharper pictures, or search only for the models that can be here."
    return Reason("outdone", "suppression", text, advice, score, winner_score)
