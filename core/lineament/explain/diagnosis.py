"""Follows a search to where a part was lost. If it left no trace, its model is tried again with every limit lifted."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace

import cv2
import numpy as np

from lineament.calibration.optics import AS_TAUGHT, Optics
from lineament.errors import LineamentError
from lineament.explain import reasons
from lineament.explain.candidate_models import FAINT_GAIN, candidate_models
from lineament.explain.records import Explanation, Finding, Reason
from lineament.explain.rejections import NOTABLE_VISIBLE, nearest_model_reason, rejection_reason, suppression_reason
from lineament.explain.search_trace import SearchTrace, TracedHypothesis
from lineament.learn.learn import learn
from lineament.library.lessons import Lesson
from lineament.library.library import Library
from lineament.model.model import Model
from lineament.options import FULL_TURN_DEG, SCALE_LIMITS, SearchOptions
from lineament.recogniser import Recogniser
from lineament.records import Box, Point, box_centre, box_contains
from lineament.refine.hypotheses import Status
from lineament.runtime.arrays import ComplexArray, Grey
from lineament.verify.suppression import MAX_CLAIMED

WIDEST_SCALE = 2.1  # times the taught range, each way
MIN_VISIBLE = 0.25  # a fit with less says nothing about what lies there
TELLING_VISIBLE, ACCEPTED_VISIBLE = 0.7, 0.55  # with every limit lifted, chance fits are better too
FAINT = 0.5  # of the strength of the taught edges
NEAR_MISS = 0.7  # of the evidence that was needed
CLEAR_LEAD = 0.05  # of score, that a fit outside the limits needs over one within them
MAX_MISSED = 8  # places that are looked into when none is named
MAX_DRAWN = 30  # refused fits
BARE_PX = 40  # a place with no contour this near has no edges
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
    """What became of `model`, of the part `at` a place, of both, or with neither of every object in the picture."""
    height, width = image.shape
    optics.check_size(width, height)
    place = None if at is None else complex(*at)
    if place is not None and not box_contains((0, 0, width, height), place):
        raise LineamentError(f"the place {place.real:g},{place.imag:g} lies outside the {width}×{height} picture")
    inquiry = _Diagnosis(library, image, options, optics)
    real = inquiry.real
    proposals, refused = real.proposals(model), real.rejected(model)[:MAX_DRAWN]
    passed = (proposals["status"] != Status.FAILED_CHECK) & (proposals["check"] > 0)
    return Explanation(
        tuple(inquiry.findings(model, place)),
        real.contours,
        real.raw(proposals["position"]),
        real.raw(proposals["position"][passed]),
        tuple(attempt.outline for attempt in refused),
        tuple(attempt.outline for attempt in real.accepted if model in (None, attempt.part.model)),
        real.result.stages,
    )


class _Diagnosis:
    def __init__(self, library: Library, image: Grey, options: SearchOptions, optics: Optics) -> None:
        self._library, self._image, self._options, self._optics = library, image, options, optics
        self.real = SearchTrace(library.station(optics).recogniser, optics, image, options)
        self._lessons: dict[str, tuple[Lesson, Model]] = {}

    def findings(self, model: str | None, place: complex | None) -> list[Finding]:
        won = [
            finding
            for attempt, finding in self._winners()
            if model in (None, attempt.part.model) and attempt.contains(place)
        ]
        if won and place is not None:  # a part that lies under it may be the one that is meant
            under = [] if model else [*filter(_is_telling, self._notable(None, place))][:1]
            return won + [_finding(each, rejection_reason(each, self.real.accepted)) for each in under]
        if place is not None or (model and not won):
            return [self._missed(model, place)]
        missed: list[Finding] = []
        for spot in self._open_places(model):
            if len(missed) < MAX_MISSED and not any(_spans(earlier.outline, spot) for earlier in missed):
                missed.append(self._missed(model, spot))
        if model:  # other objects are no news
            missed = [each for each in missed if (each.visible or 0) >= NOTABLE_VISIBLE]
        return won + missed or [self._missed(None, None)]

    def _winners(self) -> Iterator[tuple[TracedHypothesis, Finding]]:
        rank = 0
        for attempt in sorted(self.real.accepted, key=lambda each: -each.part.score):
            held = tuple(reasons.withheld(attempt, rank, self._options))
            rank += all(reason.cause == "max_detections" for reason in held)
            yield attempt, _finding(attempt, *held)

    def _is_free(self, attempt: TracedHypothesis, model: str | None) -> bool:
        """Whether no better winner has its edges. A named model may share them with other models."""
        better = (each for each in self.real.accepted if each.part.score > attempt.part.score - CLEAR_LEAD)
        others = (each for each in better if model in (None, each.part.model))
        return sum(map(attempt.share_on, others)) < MAX_CLAIMED

    def _notable(self, model: str | None, place: complex | None) -> list[TracedHypothesis]:
        refused = self.real.rejected(model, place)
        return [each for each in refused if each.part.visible >= NOTABLE_VISIBLE and self._is_free(each, None)]

    def _open_places(self, model: str | None) -> list[complex]:
        unknown = [box_centre(each.box) for each in self.real.result.unknown]
        return [*unknown, *(each.centre for each in self._notable(model, None))]

    def _missed(self, model: str | None, place: complex | None) -> Finding:
        if model and not self._loosened(model)[1].findable:
            return Finding(model, place, (reasons.UNFINDABLE,))
        refused = (each for each in self.real.rejected(model, place) if each.part.visible >= MIN_VISIBLE)
        real = next((each for each in refused if self._is_free(each, model)), None)
        names = [model] if model else candidate_models(self.real.recogniser, self._image, place, self._room(place))
        names = list(dict.fromkeys(names + ([real.part.model] if real else [])))
        for loose, faint in self._second_searches(names, model, place):
            if loose and (real is None or loose.part.score > real.part.score + CLEAR_LEAD):
                return _finding(loose, *self._kept_out(loose, faint))
        if real and (model or _is_telling(real)):
            return _finding(real, rejection_reason(real, self.real.accepted))
        if real:
            return replace(_finding(real, nearest_model_reason(real, self.real.accepted)), model=None)
        contours = self.real.contours
        if not (len(contours) if place is None else (np.abs(contours - place) < self._reach()).any()):
            return Finding(model, place, (reasons.NO_EDGES,))
        return Finding(model, place, (reasons.NOT_THERE if model else reasons.UNTAUGHT,))

    def _kept_out(self, loose: TracedHypothesis, faint: bool) -> list[Reason]:
        """Why the real search did not come to a fit that the loosened one did."""
        name, options = loose.part.model, self._options
        found = [reasons.NOT_SEARCHED] if options.models and name not in options.models else []
        taught = self._loosened(name)[0].options
        for reason in reasons.outside_options(loose, taught):
            found.append(reasons.RIM if reason.cause == "scale" and reasons.is_mere_rim(loose, taught) else reason)
        if faint:
            found += self._faintness(loose)
        found += reasons.withheld(loose, 0, SearchOptions(region=options.region))
        if found:
            return found
        if sum(map(loose.share_on, self.real.accepted)) >= MAX_CLAIMED:
            return [suppression_reason(loose, self.real.accepted)]
        if loose.status != Status.ACCEPTED:
            return [rejection_reason(loose, self.real.accepted)]
        if not self.real.result.complete:
            return [reasons.CUT_SHORT]
        return [reasons.unverified_reason(loose, self.real.proposals(name))]

    def _second_searches(
        self, names: Sequence[str], model: str | None, place: complex | None
    ) -> Iterator[tuple[TracedHypothesis | None, bool]]:
        """The best fit of each, and whether it needed fainter edges."""
        for faint in (False, True):
            yield self._best_loosened(names, model, place, faint), faint
        for name in names:  # in a heap, lifted limits bring so many more proposals that they can hide the part
            alone = SearchOptions(models=frozenset([name]))
            won = SearchTrace(
                self.real.recogniser, self._optics, self._image, alone, self.real.search.evidence_threshold
            ).accepted
            yield next((each for each in won if each.contains(place) and self._is_free(each, model)), None), False

    def _best_loosened(
        self, names: Sequence[str], model: str | None, place: complex | None, faint: bool
    ) -> TracedHypothesis | None:
        models = [self._loosened(name)[1] for name in names]
        if faint:
            models = [replace(each, header=each.header.copy()) for each in models]
            for each in models:
                each.header["threshold"] /= FAINT_GAIN
        recogniser = Recogniser(models, self.real.recogniser.plane)
        region = None if place is None else _around(place, max(recogniser.largest_radius, 1))
        hearing = SearchTrace(
            recogniser, self._optics, self._image, SearchOptions(region=region), self.real.search.evidence_threshold
        )

        def merit(attempt: TracedHypothesis) -> float:
            """0 for a fit that could be chance. Each limit that it breaks gives chance more room, and so costs."""
            broken = reasons.outside_options(attempt, self._loosened(attempt.part.model)[0].options)
            causes, part = [reason.cause for reason in broken], attempt.part
            least = TELLING_VISIBLE
            if attempt.status == Status.ACCEPTED and "scale" not in causes:
                least = ACCEPTED_VISIBLE if causes or faint else 0.0
            telling = max(part.visible, part.score) >= least + CLEAR_LEAD * max(len(causes) + faint - 1, 0)
            if not telling or (attempt.status == Status.SUPPRESSED and not causes) or not self._is_free(attempt, model):
                return 0.0
            return part.score - CLEAR_LEAD * len(causes)

        attempts = [*(each for each in hearing.accepted if each.contains(place)), *hearing.rejected(None, place)]
        best = max(attempts, key=merit, default=None)
        return best if best and merit(best) > 0 else None

    def _loosened(self, name: str) -> tuple[Lesson, Model]:
        if name not in self._lessons:
            lesson = self._library.lesson(name)
            (least, most), sample = lesson.options.scale, lesson.sample(self._optics)
            scale = max(least / WIDEST_SCALE, SCALE_LIMITS[0]), min(most * WIDEST_SCALE, SCALE_LIMITS[1])
            lifted = replace(lesson.options, angle=FULL_TURN_DEG, scale=scale, polarity="any", flip=True)
            model = learn(name, sample.picture, origin=sample.origin, mask=sample.mask, options=lifted)
            self._lessons[name] = lesson, model
        return self._lessons[name]

    def _faintness(self, attempt: TracedHypothesis) -> list[Reason]:
        lesson, model = self._loosened(attempt.part.model)
        level, taught = attempt.header["work_level"], model.outline()[:, :2] @ (1, 1j) + complex(*model.origin)
        here = _edge_strength(self._image, attempt.outline[attempt.seen], level)
        then = _edge_strength(lesson.sample(self._optics).picture, taught, level)
        return [reasons.too_faint(here, then)] if here < FAINT * then else []

    def _reach(self) -> float:
        return max(self.real.recogniser.largest_radius, BARE_PX)

    def _room(self, place: complex | None) -> float:
        """How far from a place the unknown object there reaches, or failing that the largest model could."""
        for box in (each.box for each in self.real.result.unknown):
            if place is not None and box_contains(box, place):
                off = place - box_centre(box)
                return max(abs(off.real) + box[2] / 2, abs(off.imag) + box[3] / 2) + BARE_PX / 2
        return 2 * self._reach()


def _finding(attempt: TracedHypothesis, *why: Reason) -> Finding:
    part = attempt.part
    return Finding(part.model, attempt.centre, why, part.score, part.visible, attempt.outline, attempt.seen)


def _is_telling(attempt: TracedHypothesis) -> bool:
    """Whether a refused fit is good enough to put a name to the object."""
    hypothesis = attempt.hypothesis
    near_miss = (
        attempt.status == Status.TOO_LITTLE_EVIDENCE and hypothesis["evidence"] > NEAR_MISS * hypothesis["threshold"]
    )
    return bool(near_miss or attempt.part.visible >= TELLING_VISIBLE)


def _around(place: complex, reach: float) -> Box:
    return round(place.real - reach), round(place.imag - reach), round(2 * reach), round(2 * reach)


def _spans(outline: ComplexArray, place: complex) -> bool:
    xs, ys = outline.real, outline.imag
    return len(outline) > 0 and bool(xs.min() <= place.real <= xs.max() and ys.min() <= place.imag <= ys.max())


def _edge_strength(picture: Grey, positions: ComplexArray, level: int) -> float:
    """The median gradient at the places, in grey levels a pixel of that pyramid level."""
    greys = picture.astype(np.float32)
    for _ in range(level):
        greys = np.asarray(cv2.pyrDown(greys), np.float32)
    rows = np.clip(np.rint(positions.imag / 2**level), 0, greys.shape[0] - 1).astype(int)
    columns = np.clip(np.rint(positions.real / 2**level), 0, greys.shape[1] - 1).astype(int)
    return float(np.median(np.hypot(*np.gradient(greys))[rows, columns]))
