"""Follows a search to the stage where a part was lost.

If the search holds no hypothesis for the part, its model is learnt again with relaxed limits (any angle, either face,
either polarity and a wider scale range) and is searched for alone.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace

import cv2
import numpy as np

from lineament.calibration.optics import AS_TAUGHT, Optics
from lineament.errors import LineamentError
from lineament.explain import reasons
from lineament.explain.candidate_models import FAINT_GAIN, candidate_models
from lineament.explain.focus import edge_blur_px
from lineament.explain.records import Explanation, Finding, Reason
from lineament.explain.rejections import (
    CONVINCING_VISIBLE,
    NOTABLE_VISIBLE,
    nearest_model_reason,
    rejection_reason,
    suppression_reason,
)
from lineament.explain.search_trace import SearchTrace, TracedHypothesis
from lineament.extract.colour import as_one_channel
from lineament.library.lessons import Lesson
from lineament.library.library import Library
from lineament.model.model import Model
from lineament.options import FULL_TURN_DEG, SCALE_LIMITS, SearchOptions
from lineament.recogniser import Recogniser
from lineament.records import Box, Point, box_centre, box_contains
from lineament.refine.hypotheses import Status
from lineament.runtime.arrays import ComplexArray, Grey
from lineament.verify.suppression import MAX_LOST_SHARE

SCALE_RANGE_FACTOR = 2.1  # A relaxed model's scale range is wider by this factor at each end.
MIN_VISIBLE = 0.25  # A hypothesis with a smaller visible share says nothing about what lies there.
# An accepted hypothesis outside the taught limits needs this visible share, because relaxed limits also improve chance
# matches.
ACCEPTED_VISIBLE = 0.55
FAINT_SHARE = 0.5  # Edges with less than this share of the taught gradient are too faint.
SURE_CONFIDENCE = 0.95  # With two limits relaxed at once, a match by appearance with less may be chance.
NEAR_MISS_CONFIDENCE = 0.25  # A rejected hypothesis with this confidence identifies the object.
MIN_BLUR_PX = 2.0  # A part is out of focus only if its edges are blurred by more than this.
MIN_BLUR_FACTOR = 2.0  # They must also be this many times more blurred than the taught ones.
SCORE_MARGIN = 0.05  # A hypothesis outside the limits must score this much more than one within them.
MAX_MISSED = 8  # When no point is given, at most this many missed objects are diagnosed.
MAX_DRAWN = 30  # At most this many rejected hypotheses are returned for drawing.
EDGE_RADIUS_PX = 40  # A point has no edges if no contour is this near, nor within the largest model's radius.
# Blur can bring about each of these causes, whose advice would then be wrong.
_EFFECTS_OF_BLUR = {
    "no_match",
    "no_edges",
    "faint",
    "too_little_seen",
    "lacks_material",
    "extra_material",
    "rim",
    "unlike",
}
_NO_LIMITS = SearchOptions()


def explain(
    library: Library,
    image: Grey,
    *,
    model: str | None = None,
    at: Point | None = None,
    options: SearchOptions = _NO_LIMITS,
    optics: Optics = AS_TAUGHT,
) -> Explanation:
    """Explain what became of `model`, of the part `at` a point, of both, or with neither of every object in view."""
    height, width = image.shape[:2]
    optics.check_size(width, height)
    point = None if at is None else complex(*at)
    if point is not None and not box_contains((0, 0, width, height), point):
        raise LineamentError(f"the place {point.real:g},{point.imag:g} lies outside the {width}×{height} picture")
    diagnosis = _Diagnosis(library, image, options, optics)
    trace = diagnosis.trace
    proposals = trace.proposals(model)
    rejected = trace.rejected(model)[:MAX_DRAWN]
    passed = (proposals["status"] != Status.FAILED_CHECK) & (proposals["check"] > 0)
    return Explanation(
        tuple(diagnosis.findings(model, point)),
        trace.contours,
        trace.to_frame(proposals["position"]),
        trace.to_frame(proposals["position"][passed]),
        tuple(traced.outline for traced in rejected),
        tuple(traced.outline for traced in trace.accepted if model in (None, traced.part.model)),
        trace.result.stages,
    )


class _Diagnosis:
    """Runs the user's search on one picture, and then further searches to find out why parts were missed."""

    def __init__(self, library: Library, image: Grey, options: SearchOptions, optics: Optics) -> None:
        self._library, self._image, self._options, self._optics = library, image, options, optics
        self.trace = SearchTrace(library.station(optics).recogniser, optics, image, options)
        self._relaxed_models: dict[tuple[str, bool], tuple[Lesson, Model]] = {}

    def findings(self, model: str | None, point: complex | None) -> list[Finding]:
        """Return a finding for each found or missed part that matches the model and the point. None means any."""
        found = [
            finding
            for traced, finding in self._accepted_findings()
            if model in (None, traced.part.model) and traced.contains(point)
        ]
        if found and point is not None:  # The user may mean a part that lies under the one that was found.
            under = [] if model else [*filter(_is_convincing, self._notable_rejections(None, point))][:1]
            return found + [_finding(each, rejection_reason(each, self.trace.accepted)) for each in under]
        if point is not None or (model and not found):
            return [self._diagnose_miss(model, point)]
        missed: list[Finding] = []
        for position in self._unexplained_positions(model):
            if len(missed) < MAX_MISSED and not any(_bounds_contain(earlier.outline, position) for earlier in missed):
                missed.append(self._diagnose_miss(model, position))
        if model:  # Objects that do not resemble the named model are of no interest.
            missed = [each for each in missed if (each.visible or 0) >= NOTABLE_VISIBLE]
        return found + missed or [self._diagnose_miss(None, None)]

    def _accepted_findings(self) -> Iterator[tuple[TracedHypothesis, Finding]]:
        """Yield each accepted hypothesis, best first, with a finding that says whether a search option hid it."""
        rank = 0
        for traced in sorted(self.trace.accepted, key=lambda each: -each.part.score):
            filtered_by = tuple(reasons.filter_reasons(traced, rank, self._options))
            rank += all(reason.cause == "max_detections" for reason in filtered_by)
            yield traced, _finding(traced, *filtered_by)

    def _has_own_edges(self, traced: TracedHypothesis, model: str | None) -> bool:
        """Return whether no better accepted part owns the edges. A named model may share them with other models."""
        better = (each for each in self.trace.accepted if each.quality > traced.quality - SCORE_MARGIN)
        others = (each for each in better if model in (None, each.part.model))
        return sum(map(traced.edge_overlap, others)) < MAX_LOST_SHARE

    def _notable_rejections(self, model: str | None, point: complex | None) -> list[TracedHypothesis]:
        """Return the rejected hypotheses that are largely visible and whose edges no accepted part owns."""
        rejected = self.trace.rejected(model, point)
        return [each for each in rejected if _is_notable(each) and self._has_own_edges(each, None)]

    def _unexplained_positions(self, model: str | None) -> list[complex]:
        """Return the centres of the unknown objects and of the notable rejected hypotheses."""
        unknown = [box_centre(each.box) for each in self.trace.result.unknown]
        return [*unknown, *(each.centre for each in self._notable_rejections(model, None))]

    def _diagnose_miss(self, model: str | None, point: complex | None) -> Finding:
        """Return the finding that says why no part was reported for this model and point."""
        finding = self._trace_miss(model, point)
        names = [finding.model] if finding.model else self.trace.recogniser.names[:1]
        if not names or not {reason.cause for reason in finding.reasons} <= _EFFECTS_OF_BLUR:
            return finding
        crop = as_one_channel(self._image)
        if finding.at is not None:
            left, top, width, height = _box_around(finding.at, self._edge_radius())
            crop = crop[max(top, 0) : top + height, max(left, 0) : left + width]
        blur_px = edge_blur_px(crop) if min(crop.shape) > 1 else 0.0
        taught_blur_px = edge_blur_px(self._library.lesson(names[0]).sample(self._optics).picture)
        if blur_px > max(MIN_BLUR_PX, MIN_BLUR_FACTOR * taught_blur_px):
            return replace(finding, reasons=(reasons.out_of_focus(blur_px, taught_blur_px),))
        return finding

    def _trace_miss(self, model: str | None, point: complex | None) -> Finding:
        """Return the finding for the stage at which the search lost a part."""
        if model and not self._relaxed_model(model)[1].findable:
            return Finding(model, point, (reasons.UNFINDABLE,))
        rejected = (each for each in self.trace.rejected(model, point) if each.part.visible >= MIN_VISIBLE)
        best_rejected = next((each for each in rejected if self._has_own_edges(each, model)), None)
        if best_rejected and best_rejected.by_appearance and _is_convincing(best_rejected):
            # With relaxed limits, some other model would often look as similar by chance.
            return _finding(best_rejected, rejection_reason(best_rejected, self.trace.accepted))
        names = (
            [model] if model else candidate_models(self.trace.recogniser, self._image, point, self._crop_radius(point))
        )
        names = list(dict.fromkeys(names + ([best_rejected.part.model] if best_rejected else [])))
        for relaxed, faint in self._further_searches(names, model, point):
            if relaxed and (best_rejected is None or relaxed.quality > best_rejected.quality + SCORE_MARGIN):
                why = self._reasons_for_miss(relaxed, faint)
                if not (best_rejected and why == [reasons.NOT_COMPARED]):
                    return _finding(relaxed, *why)
        if best_rejected and (model or _is_convincing(best_rejected)):
            return _finding(best_rejected, rejection_reason(best_rejected, self.trace.accepted))
        if best_rejected:
            reason = nearest_model_reason(best_rejected, self.trace.accepted)
            return replace(_finding(best_rejected, reason), model=None)
        contours = self.trace.contours
        if not (len(contours) if point is None else (np.abs(contours - point) < self._edge_radius()).any()):
            return Finding(model, point, (reasons.NO_EDGES,))
        if model is None:
            return Finding(None, point, (reasons.UNTAUGHT,))
        reason = reasons.NOTHING_LIKE_IT if self.trace.by_appearance(model) else reasons.NOT_THERE
        return Finding(model, point, (reason,))

    def _reasons_for_miss(self, relaxed: TracedHypothesis, faint: bool) -> list[Reason]:
        """Return why the user's search did not accept a hypothesis that a relaxed search found."""
        name, options = relaxed.part.model, self._options
        why: list[Reason] = []
        taught = self._relaxed_model(name)[0].options
        for reason in reasons.outside_options(relaxed, taught):
            caused_by_rim = reason.cause == "scale" and reasons.scale_error_is_within_rim(relaxed, taught)
            why.append(reasons.RIM if caused_by_rim else reason)
        if faint:
            why += self._faintness(relaxed)
        why += reasons.filter_reasons(relaxed, 0, SearchOptions(region=options.region, models=options.models))
        if why:
            return why
        if sum(map(relaxed.edge_overlap, self.trace.accepted)) >= MAX_LOST_SHARE:
            return [suppression_reason(relaxed, self.trace.accepted)]
        if relaxed.status != Status.ACCEPTED:
            return [rejection_reason(relaxed, self.trace.accepted)]
        if not self.trace.result.complete:
            return [reasons.CUT_SHORT]
        return [reasons.unverified_reason(relaxed, self.trace.proposals(name))]

    def _further_searches(
        self, names: Sequence[str], model: str | None, point: complex | None
    ) -> Iterator[tuple[TracedHypothesis | None, bool]]:
        """Yield the best hypothesis of each further search, and whether that search used a lower edge threshold."""
        # A part that is matched by appearance often passes for its mirror image too, which would hide the true cause.
        if by_appearance := list(filter(self.trace.by_appearance, names)):
            unmirrored = [self._relaxed_model(name, either_side=False)[1] for name in by_appearance]
            yield self._best_relaxed(unmirrored, model, point), False
        yield self._best_relaxed([self._relaxed_model(name)[1] for name in names], model, point), False
        if by_edges := [_for_faint_edges(self._relaxed_model(name)[1]) for name in names if name not in by_appearance]:
            yield self._best_relaxed(by_edges, model, point, faint=True), True
        # In a pile, relaxed limits bring so many proposals that they can hide the part, so it is tried as taught too.
        for name in names:
            alone = Recogniser([self._library.model(name, self._optics)], self.trace.recogniser.plane)
            at_point = (each for each in self._search_again(alone, _NO_LIMITS).accepted if each.contains(point))
            yield next((each for each in at_point if self._has_own_edges(each, model)), None), False

    def _search_again(self, recogniser: Recogniser, options: SearchOptions) -> SearchTrace:
        """Search the picture for a few models, and allow for as many chance matches as the whole library has."""
        return SearchTrace(recogniser, self._optics, self._image, options, self.trace.search.verifier.chance_evidence)

    def _best_relaxed(
        self, models: Sequence[Model], model: str | None, point: complex | None, faint: bool = False
    ) -> TracedHypothesis | None:
        """Search for models whose limits are relaxed, and return the best hypothesis that is not chance."""
        recogniser = Recogniser(models, self.trace.recogniser.plane)
        region = None if point is None else _box_around(point, max(recogniser.largest_radius, 1))
        trace = self._search_again(recogniser, SearchOptions(region=region))

        def merit(traced: TracedHypothesis) -> float:
            """Return the score less a penalty for each broken limit, or 0 for a hypothesis that could be chance."""
            broken = reasons.outside_options(traced, self._relaxed_model(traced.part.model)[0].options)
            causes = [reason.cause for reason in broken]
            part = traced.part
            if "flipped" in causes and (traced.status != Status.ACCEPTED or part.ambiguous):
                return 0.0  # Much of a nearly symmetric part fits its mirror image too.
            if traced.by_appearance:
                convincing = traced.status == Status.ACCEPTED and self._has_own_edges(traced, model)
                convincing &= len(causes) < 2 or part.confidence > SURE_CONFIDENCE
                return (part.confidence - SCORE_MARGIN * len(causes)) * convincing
            min_visible = CONVINCING_VISIBLE
            if traced.status == Status.ACCEPTED and "scale" not in causes:
                min_visible = ACCEPTED_VISIBLE if causes or faint else 0.0
            convincing = max(part.visible, part.score) >= min_visible + SCORE_MARGIN * max(len(causes) + faint - 1, 0)
            if (
                not convincing
                or (traced.status == Status.SUPPRESSED and not causes)
                or not self._has_own_edges(traced, model)
            ):
                return 0.0
            return part.score - SCORE_MARGIN * len(causes)

        candidates = [*(each for each in trace.accepted if each.contains(point)), *trace.rejected(None, point)]
        best = max(candidates, key=merit, default=None)
        return best if best and merit(best) > 0 else None

    def _relaxed_model(self, name: str, either_side: bool = True) -> tuple[Lesson, Model]:
        """Return a model's lesson, and the model learnt again with relaxed limits. Both are cached.

        Its angle and scale are always relaxed. With `either_side`, it may also be mirrored or have any polarity.
        """
        if (name, either_side) not in self._relaxed_models:
            lesson = self._library.lesson(name)
            min_scale, max_scale = lesson.options.scale
            scale = (
                max(min_scale / SCALE_RANGE_FACTOR, SCALE_LIMITS[0]),
                min(max_scale * SCALE_RANGE_FACTOR, SCALE_LIMITS[1]),
            )
            relaxed = replace(lesson.options, angle=FULL_TURN_DEG, scale=scale)
            if either_side:
                relaxed = replace(relaxed, polarity="any", flip=True)
            model = replace(lesson, options=relaxed).learn(lesson.samples(self._optics))
            self._relaxed_models[name, either_side] = lesson, model
        return self._relaxed_models[name, either_side]

    def _faintness(self, traced: TracedHypothesis) -> list[Reason]:
        """Return the reason "faint" if the matched edges are much weaker than the taught ones, or else nothing."""
        lesson, model = self._relaxed_model(traced.part.model)
        level = traced.header["work_level"]
        taught_points = model.outline()[:, :2] @ (1, 1j) + complex(*model.origin)
        strength = _edge_strength(as_one_channel(self._image), traced.outline[traced.seen], level)
        taught_strength = _edge_strength(lesson.sample(self._optics).picture, taught_points, level)
        return [reasons.too_faint(strength, taught_strength)] if strength < FAINT_SHARE * taught_strength else []

    def _edge_radius(self) -> float:
        """Return how far from a point the edges of a part there could lie, in pixels."""
        return max(self.trace.recogniser.largest_radius, EDGE_RADIUS_PX)

    def _crop_radius(self, point: complex | None) -> float:
        """Return how far the unknown object at a point extends from it, or else how far the largest model could."""
        for box in (each.box for each in self.trace.result.unknown):
            if point is not None and box_contains(box, point):
                offset = point - box_centre(box)
                return max(abs(offset.real) + box[2] / 2, abs(offset.imag) + box[3] / 2) + EDGE_RADIUS_PX / 2
        return 2 * self._edge_radius()


def _finding(traced: TracedHypothesis, *why: Reason) -> Finding:
    """Return the finding for a hypothesis with these reasons."""
    part = traced.part
    return Finding(part.model, traced.centre, why, part.score, part.visible, traced.outline, traced.seen)


def _for_faint_edges(model: Model) -> Model:
    """Return a copy of a model, with all its views, that accepts fainter edges."""
    header = model.header.copy()
    header["threshold"] /= FAINT_GAIN
    return replace(model, header=header, others=tuple(map(_for_faint_edges, model.others)))


def _is_convincing(traced: TracedHypothesis) -> bool:
    """Return whether a rejected hypothesis is good enough to identify the object."""
    near_miss = traced.status == Status.LOW_CONFIDENCE and traced.part.confidence > NEAR_MISS_CONFIDENCE
    return near_miss or (traced.part.visible >= CONVINCING_VISIBLE and not traced.by_appearance)


def _is_notable(traced: TracedHypothesis) -> bool:
    """Return whether a rejected hypothesis shows that there is an object at all."""
    return _is_convincing(traced) if traced.by_appearance else traced.part.visible >= NOTABLE_VISIBLE


def _box_around(point: complex, radius: float) -> Box:
    """Return the square box that extends a radius from a point."""
    return round(point.real - radius), round(point.imag - radius), round(2 * radius), round(2 * radius)


def _bounds_contain(outline: ComplexArray, point: complex) -> bool:
    """Return whether an outline's bounding box contains a point."""
    xs, ys = outline.real, outline.imag
    return len(outline) > 0 and bool(xs.min() <= point.real <= xs.max() and ys.min() <= point.imag <= ys.max())


def _edge_strength(picture: Grey, positions: ComplexArray, level: int) -> float:
    """Return the median gradient at the positions, in grey levels per pixel of that pyramid level."""
    greys = picture.astype(np.float32)
    for _ in range(level):
        greys = np.asarray(cv2.pyrDown(greys), np.float32)
    rows = np.clip(np.rint(positions.imag / 2**level), 0, greys.shape[0] - 1).astype(int)
    columns = np.clip(np.rint(positions.real / 2**level), 0, greys.shape[1] - 1).astype(int)
    return float(np.median(np.hypot(*np.gradient(greys))[rows, columns]))
