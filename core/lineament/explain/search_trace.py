"""The trace of one finished search: every hypothesis that it tried, with its outline in the raw frame."""

from __future__ import annotations

import copy
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import cv2
import numpy as np

from lineament.appearance.decision import SAME_OBJECT_RADII, log_odds_of_first, scored_claims
from lineament.appearance.measuring import Measured, detect_objects
from lineament.calibration.optics import Optics
from lineament.model.model import outline_of
from lineament.options import SearchOptions
from lineament.recogniser import Recogniser
from lineament.records import Detection
from lineament.refine.hypotheses import PROPOSAL, Status
from lineament.runtime.arrays import ComplexArray, Flags, Grey, Row, Table
from lineament.runtime.stage_timer import StageTimer
from lineament.verify.cascade import measure_support
from lineament.verify.detections import detections_of
from lineament.verify.edge_ownership import SAME_EDGE_PX, SAME_RIM_PX

HULL_MARGIN_PX = 6.0  # A point this near to a part's convex hull still refers to that part.
MAX_HYPOTHESES = 200  # Only this many of a search's best rejected hypotheses are examined.


@dataclass(frozen=True, eq=False)
class TracedHypothesis:
    """A verified hypothesis, with its centre and outline in the raw frame."""

    hypothesis: Row
    header: Row
    part: Detection  # Its pose is in the rectified plane.
    centre: complex
    outline: ComplexArray
    seen: Flags  # These flags mark the outline's points that matched an edge.
    min_confidence: float
    by_appearance: bool  # The model's appearance decides, and not the edge verifier.
    measured: Measured | None = None  # A rejected match by appearance has these measurements.

    @property
    def quality(self) -> float:
        """What ranks rival hypotheses, from 0 to 1. The edges of a part that is matched by appearance say little."""
        if not self.by_appearance:
            return self.part.score
        return 1.0 if self.status == Status.ACCEPTED else self.part.confidence

    @property
    def status(self) -> Status:
        return Status(self.hypothesis["status"])

    def contains(self, point: complex | None) -> bool:
        """Return whether a point lies within or near the outline's convex hull. None stands for anywhere."""
        if point is None:
            return True
        hull = cv2.convexHull(self.outline.astype(np.complex64).view(np.float32).reshape(-1, 2))
        return cv2.pointPolygonTest(hull, (point.real, point.imag), True) > -HULL_MARGIN_PX

    def edge_overlap(self, other: TracedHypothesis) -> float:
        """Return the share of the matched points that lie on edges which the other hypothesis also matched."""
        if self.by_appearance or other.by_appearance:  # Such parts claim whole objects, and not single edges.
            return float(abs(self.centre - other.centre) < SAME_OBJECT_RADII * min(self.radius, other.radius))
        mine, theirs = self.outline[self.seen], other.outline[other.seen]
        apart = abs(self.centre - other.centre) > self.radius + other.radius
        if apart or not len(mine) or not len(theirs):
            return 0.0
        tolerance = other.header["spacing"] * other.part.scale / 2 + max(self.same_edge_px, other.same_edge_px)
        return float((np.abs(mine[:, None] - theirs).min(axis=1) < tolerance).mean())

    @property
    def same_edge_px(self) -> float:
        """The distance from the outline within which an edge still belongs to this hypothesis."""
        return (SAME_RIM_PX if self.hypothesis["rimmed"] else SAME_EDGE_PX) * 2.0 ** int(self.header["work_level"])

    @property
    def radius(self) -> float:
        return float(self.header["radius"]) * self.part.scale


class SearchTrace:
    """Runs one search and keeps its contours, proposals and hypotheses for inspection."""

    def __init__(
        self,
        recogniser: Recogniser,
        optics: Optics,
        image: Grey,
        options: SearchOptions,
        chance_evidence: float | None = None,
    ) -> None:
        """Run the search. `chance_evidence` is that of the whole library, where a few models stand in for it."""
        self.recogniser, self._rectifier = recogniser, optics.rectifier
        self.search = search = recogniser.start_search(image, options)
        search.verifier = search.verifier._replace(chance_evidence=chance_evidence or search.verifier.chance_evidence)
        self.result = recogniser.run(search)
        self._by_appearance = np.zeros(len(recogniser.labels), bool)  # There is a flag for each row of the bank.
        self._by_appearance[recogniser.matcher.owners if recogniser.matcher else []] = True
        named = search.parts.named
        by_edges = np.isin(search.accepted.hypotheses["position"], named["position"])
        by_edges &= ~self._by_appearance[search.accepted.hypotheses["model"]]
        self.accepted = [
            *self._traced(*(each[by_edges] for each in search.accepted)),
            *self._traced_matches(named[self._by_appearance[named["model"]]]),
        ]

    def by_appearance(self, name: str) -> bool:
        """Return whether a model is matched by its appearance."""
        return bool(self._by_appearance[self.recogniser.number_of(name)])

    def to_frame(self, positions: ComplexArray) -> ComplexArray:
        """Map positions from the rectified plane to the raw frame."""
        positions = np.asarray(positions, complex)
        return self._rectifier.to_frame(positions) if self._rectifier and len(positions) else positions

    def rejected(self, model: str | None, point: complex | None = None) -> list[TracedHypothesis]:
        """Return the best hypotheses that were verified and rejected, best first."""
        hypotheses = self.search.hypotheses
        rejected = (hypotheses["status"] > Status.DUPLICATE) & (hypotheses["status"] < Status.ACCEPTED)
        rejected &= ~self._by_appearance[hypotheses["model"]] | (hypotheses["status"] == Status.WRONG_COLOUR)
        rows = np.flatnonzero(rejected & self._select(hypotheses, model, point))
        rows = rows[np.argsort(-hypotheses["score"][rows], kind="stable")[:MAX_HYPOTHESES]]
        matches = (each for each in self._rejected_matches if model in (None, each.part.model))
        traced = *self._traced(hypotheses[rows], self.search.table.support[rows]), *matches
        return sorted((each for each in traced if each.contains(point)), key=lambda each: -each.quality)

    @cached_property
    def _rejected_matches(self) -> list[TracedHypothesis]:
        """The best match by appearance for each object, model and angle that was not named."""
        if (matcher := self.recogniser.matcher) is None:
            return []
        search = copy.copy(self.search)  # Measuring again must leave the first search's times and counts alone.
        search.timer = StageTimer()
        rejected = []
        for claims in scored_claims(search, matcher, detect_objects(search, matcher)):
            rankings = [claim[0].ranking for claim in claims]
            for rank, ((_, acceptance, measured), *_) in enumerate(claims):
                hypothesis = measured.hypothesis.copy()
                if hypothesis["position"] in self.search.parts.named["position"]:
                    continue
                own_first = [rankings[rank], *rankings[:rank], *rankings[rank + 1 :]]
                hypothesis["log_odds"], hypothesis["rival_odds"] = log_odds_of_first(acceptance, own_first), 0
                hypothesis["status"] = Status.LOW_CONFIDENCE
                (traced,) = self._traced_matches(np.array([hypothesis]))
                if any(map(traced.edge_overlap, self.accepted)):
                    traced.hypothesis["status"] = Status.SUPPRESSED
                if (edges := measured.by_edges) is not None and acceptance == edges["log_odds"]:
                    # The edge verifier has overruled the appearance of a crisp part, so its doubts are the true ones.
                    (traced,) = self._traced_matches(np.array([edges]))
                    rejected.append(replace(traced, by_appearance=False))
                else:
                    rejected.append(replace(traced, measured=measured))
        return rejected

    def _traced_matches(self, hypotheses: Table) -> Iterator[TracedHypothesis]:
        """Yield each match by appearance with its outline, and the points of it that lie on edges."""
        search = self.search
        support = measure_support(search.bank, search.pattern.pyramid, hypotheses.copy(), search.scratch)
        return self._traced(hypotheses, support)

    def proposals(self, model: str | None) -> Table:
        """Return the proposals of one model, or of all."""
        return self._proposals[self._select(self._proposals, model, None)]

    @cached_property
    def _proposals(self) -> Table:
        failed = (each[each["rank"] == 0] for each in self.search.proposed)
        return np.concatenate([np.zeros(0, PROPOSAL), *failed, *self.search.checked_proposals])

    @cached_property
    def contours(self) -> ComplexArray:
        """The contour points of every pyramid level that was traced."""
        traced = (each.points["position"] * 2**level for level, each in self.search.pattern.traced.items())
        return self.to_frame(np.concatenate([np.zeros(0, complex), *traced]))

    def _select(self, hypotheses: Table, model: str | None, point: complex | None) -> Flags:
        """Return which hypotheses belong to the model and could cover the point. None means any."""
        chosen = np.ones(len(hypotheses), bool)
        if model is not None:
            first_rows = hypotheses["model"] - self.recogniser.bank.models["rows_after_first"][hypotheses["model"]]
            chosen &= first_rows == self.recogniser.number_of(model)
        if point is not None:
            radii = self.recogniser.bank.models["radius"][hypotheses["model"]] * np.abs(hypotheses["rotation"])
            chosen &= np.abs(self.to_frame(hypotheses["position"]) - point) < radii + HULL_MARGIN_PX
        return chosen

    def _traced(self, hypotheses: Table, support: Grey) -> Iterator[TracedHypothesis]:
        """Yield each hypothesis with its outline in the raw frame and the points of it that matched."""
        bank = self.recogniser.bank
        parts = detections_of(bank.models, self.recogniser.labels, hypotheses)
        for hypothesis, point_support, part in zip(hypotheses, support, parts, strict=True):
            header = bank.models[hypothesis["model"]]
            offsets = outline_of(header, bank.points)[:, :2] @ (1, 1j) + header["origin"]
            offsets_and_centre = np.append(-offsets.conj() if part.flipped else offsets, 0)
            positions = self.to_frame(hypothesis["position"] + hypothesis["rotation"] * offsets_and_centre)
            seen = point_support[: len(offsets)] > 0
            min_confidence = float(header["min_confidence"]) or self.search.options.min_confidence
            centre, by_appearance = complex(positions[-1]), bool(self._by_appearance[hypothesis["model"]])
            by_appearance &= hypothesis["status"] != Status.WRONG_COLOUR
            yield TracedHypothesis(
                hypothesis, header, part, centre, positions[:-1], seen, min_confidence, by_appearance
            )
