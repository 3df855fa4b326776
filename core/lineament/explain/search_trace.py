"""The trace of one finished search: every hypothesis that it tried, with its outline in the raw frame."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import cv2
import numpy as np

from lineament.calibration.optics import Optics
from lineament.model.model import outline_of
from lineament.options import SearchOptions
from lineament.recogniser import Recogniser
from lineament.records import Detection
from lineament.refine.hypotheses import PROPOSAL, Status
from lineament.runtime.arrays import ComplexArray, Flags, Grey, Row, Table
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
        self.accepted = list(self._traced(*search.accepted))

    def to_frame(self, positions: ComplexArray) -> ComplexArray:
        """Map positions from the rectified plane to the raw frame."""
        positions = np.asarray(positions, complex)
        return self._rectifier.to_frame(positions) if self._rectifier and len(positions) else positions

    def rejected(self, model: str | None = None, point: complex | None = None) -> list[TracedHypothesis]:
        """Return the best hypotheses that were verified and rejected, best first."""
        hypotheses = self.search.hypotheses
        rejected = (hypotheses["status"] > Status.DUPLICATE) & (hypotheses["status"] < Status.ACCEPTED)
        rows = np.flatnonzero(rejected & self._select(hypotheses, model, point))
        rows = rows[np.argsort(-hypotheses["score"][rows], kind="stable")[:MAX_HYPOTHESES]]
        return [
            each for each in self._traced(hypotheses[rows], self.search.table.support[rows]) if each.contains(point)
        ]

    def proposals(self, model: str | None = None) -> Table:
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
            chosen &= hypotheses["model"] == self.recogniser.number_of(model)
        if point is not None:
            radii = self.recogniser.bank.models["radius"][hypotheses["model"]] * np.abs(hypotheses["rotation"])
            chosen &= np.abs(self.to_frame(hypotheses["position"]) - point) < radii + HULL_MARGIN_PX
        return chosen

    def _traced(self, hypotheses: Table, support: Grey) -> Iterator[TracedHypothesis]:
        """Yield each hypothesis with its outline in the raw frame and the points of it that matched."""
        bank = self.recogniser.bank
        for hypothesis, point_support, part in zip(
            hypotheses, support, detections_of(bank.models, self.recogniser.labels, hypotheses), strict=True
        ):
            header = bank.models[hypothesis["model"]]
            offsets = outline_of(header, bank.points)[:, :2] @ (1, 1j) + header["origin"]
            positions = self.to_frame(
                hypothesis["position"]
                + hypothesis["rotation"] * np.append(-offsets.conj() if part.flipped else offsets, 0)
            )
            seen = point_support[: len(offsets)] > 0
            min_confidence = float(header["min_confidence"]) or self.search.options.min_confidence
            yield TracedHypothesis(
                hypothesis, header, part, complex(positions[-1]), positions[:-1], seen, min_confidence
            )
