"""One finished search, with every fit that it tried laid out in the raw frame."""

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

BESIDE_PX = 6.0  # a place this near to a part's hull still means that part
MAX_HYPOTHESES = 200  # the best of a search's refused fits that are looked at


@dataclass(frozen=True, eq=False)
class TracedHypothesis:
    """A judged fit."""

    hypothesis: Row
    header: Row
    part: Detection  # in the plane
    centre: complex
    outline: ComplexArray
    seen: Flags

    @property
    def status(self) -> Status:
        return Status(self.hypothesis["status"])

    def contains(self, place: complex | None) -> bool:
        """None stands for anywhere."""
        if place is None:
            return True
        hull = cv2.convexHull(self.outline.astype(np.complex64).view(np.float32).reshape(-1, 2))
        return cv2.pointPolygonTest(hull, (place.real, place.imag), True) > -BESIDE_PX

    def share_on(self, other: TracedHypothesis) -> float:
        """The share of its seen points that lie on edges which the other has seen."""
        mine, theirs = self.outline[self.seen], other.outline[other.seen]
        apart = abs(self.centre - other.centre) > self.radius + other.radius
        if apart or not len(mine) or not len(theirs):
            return 0.0
        reach = other.header["spacing"] * other.part.scale / 2 + max(self.same_edge_px, other.same_edge_px)
        return float((np.abs(mine[:, None] - theirs).min(axis=1) < reach).mean())

    @property
    def same_edge_px(self) -> float:
        """How far from its outline an edge is still its own."""
        return (SAME_RIM_PX if self.hypothesis["rimmed"] else SAME_EDGE_PX) * 2.0 ** int(self.header["work_level"])

    @property
    def radius(self) -> float:
        return float(self.header["radius"]) * self.part.scale


class SearchTrace:
    def __init__(
        self,
        recogniser: Recogniser,
        optics: Optics,
        image: Grey,
        options: SearchOptions,
        threshold: float | None = None,
    ) -> None:
        """`bar` is the evidence to ask for, where a few models stand in for a whole library."""
        self.recogniser, self._rectifier = recogniser, optics.rectifier
        self.search = search = recogniser.start_search(image, options)
        search.evidence_threshold = threshold or search.evidence_threshold
        self.result = recogniser.run(search)
        self.accepted = list(self._attempts(*search.accepted))

    def raw(self, positions: ComplexArray) -> ComplexArray:
        positions = np.asarray(positions, complex)
        return self._rectifier.to_frame(positions) if self._rectifier and len(positions) else positions

    def rejected(self, model: str | None = None, place: complex | None = None) -> list[TracedHypothesis]:
        """The best fits that were judged and did not win, best first."""
        hypotheses = self.search.hypotheses
        judged = (hypotheses["status"] > Status.DUPLICATE) & (hypotheses["status"] < Status.ACCEPTED)
        numbers = np.flatnonzero(judged & self._near(hypotheses, model, place))
        numbers = numbers[np.argsort(-hypotheses["score"][numbers], kind="stable")[:MAX_HYPOTHESES]]
        return [
            each
            for each in self._attempts(hypotheses[numbers], self.search.table.support[numbers])
            if each.contains(place)
        ]

    def proposals(self, model: str | None = None) -> Table:
        return self._proposals[self._near(self._proposals, model, None)]

    @cached_property
    def _proposals(self) -> Table:
        failed = (each[each["rank"] == 0] for each in self.search.proposed)
        return np.concatenate([np.zeros(0, PROPOSAL), *failed, *self.search.checked_proposals])

    @cached_property
    def contours(self) -> ComplexArray:
        """Of every level that was traced."""
        traced = (each.points["position"] * 2**level for level, each in self.search.pattern.traced.items())
        return self.raw(np.concatenate([np.zeros(0, complex), *traced]))

    def _near(self, hypotheses: Table, model: str | None, place: complex | None) -> Flags:
        chosen = (
            np.ones(len(hypotheses), bool) if model is None else hypotheses["model"] == self.recogniser.number_of(model)
        )
        if place is not None:
            reach = (
                self.recogniser.bank.models["radius"][hypotheses["model"]] * np.abs(hypotheses["rotation"]) + BESIDE_PX
            )
            chosen &= np.abs(self.raw(hypotheses["position"]) - place) < reach
        return chosen

    def _attempts(self, hypotheses: Table, support: Grey) -> Iterator[TracedHypothesis]:
        bank = self.recogniser.bank
        for hypothesis, borne, part in zip(
            hypotheses, support, detections_of(bank.models, self.recogniser.labels, hypotheses), strict=True
        ):
            header = bank.models[hypothesis["model"]]
            offsets = outline_of(header, bank.points)[:, :2] @ (1, 1j) + header["origin"]
            positions = self.raw(
                hypothesis["position"]
                + hypothesis["rotation"] * np.append(-offsets.conj() if part.flipped else offsets, 0)
            )
            yield TracedHypothesis(
                hypothesis, header, part, complex(positions[-1]), positions[:-1], borne[: len(offsets)] > 0
            )
