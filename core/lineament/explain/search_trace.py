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
from lineament.refine.hypotheses import PROPOSAL, Fate
from lineament.runtime.arrays import Flags, Grey, Places, Row, Table
from lineament.verify.detections import detections_of
from lineament.verify.edge_ownership import CLAIM_PX, RIM_CLAIM_PX

BESIDE_PX = 6.0  # a place this near to a part's hull still means that part
MOST_FITS = 200  # the best of a search's refused fits that are looked at


@dataclass(frozen=True, eq=False)
class Attempt:
    """A judged fit."""

    fit: Row
    header: Row
    part: Detection  # in the plane
    middle: complex
    outline: Places
    seen: Flags

    @property
    def fate(self) -> Fate:
        return Fate(self.fit["fate"])

    def covers(self, place: complex | None) -> bool:
        """None stands for anywhere."""
        if place is None:
            return True
        hull = cv2.convexHull(self.outline.astype(np.complex64).view(np.float32).reshape(-1, 2))
        return cv2.pointPolygonTest(hull, (place.real, place.imag), True) > -BESIDE_PX

    def share_on(self, other: Attempt) -> float:
        """The share of its seen points that lie on edges which the other has seen."""
        mine, theirs = self.outline[self.seen], other.outline[other.seen]
        apart = abs(self.middle - other.middle) > self.radius + other.radius
        if apart or not len(mine) or not len(theirs):
            return 0.0
        reach = other.header["spacing"] * other.part.scale / 2 + max(self.claim_px, other.claim_px)
        return float((np.abs(mine[:, None] - theirs).min(axis=1) < reach).mean())

    @property
    def claim_px(self) -> float:
        """How far from its outline an edge is still its own."""
        return (RIM_CLAIM_PX if self.fit["rimmed"] else CLAIM_PX) * 2.0 ** int(self.header["work_level"])

    @property
    def radius(self) -> float:
        return float(self.header["radius"]) * self.part.scale


class Hearing:
    def __init__(
        self, recogniser: Recogniser, optics: Optics, image: Grey, options: SearchOptions, bar: float | None = None
    ) -> None:
        """`bar` is the evidence to ask for, where a few models stand in for a whole library."""
        self.recogniser, self._rectifier = recogniser, optics.rectifier
        self.search = search = recogniser.begin(image, options)
        search.bar = bar or search.bar
        unknown = recogniser.methods.run(options.method, search)
        winners = search.winners()
        self.result = recogniser.conclude(search, options, winners.fits, unknown)
        self.winners = list(self._attempts(winners.fits, winners.support))

    def raw(self, places: Places) -> Places:
        places = np.asarray(places, complex)
        return self._rectifier.to_frame(places) if self._rectifier and len(places) else places

    def refused(self, model: str | None = None, place: complex | None = None) -> list[Attempt]:
        """The best fits that were judged and did not win, best first."""
        fits = self.search.tried
        judged = (fits["fate"] > Fate.REPEAT) & (fits["fate"] < Fate.ACCEPTED)
        numbers = np.flatnonzero(judged & self._near(fits, model, place))
        numbers = numbers[np.argsort(-fits["score"][numbers], kind="stable")[:MOST_FITS]]
        return [
            each for each in self._attempts(fits[numbers], self.search.ledger.support[numbers]) if each.covers(place)
        ]

    def proposals(self, model: str | None = None) -> Table:
        return self._proposals[self._near(self._proposals, model, None)]

    @cached_property
    def _proposals(self) -> Table:
        failed = (each[each["rank"] == 0] for each in self.search.proposed)
        return np.concatenate([np.zeros(0, PROPOSAL), *failed, *self.search.trials])

    @cached_property
    def contours(self) -> Places:
        """Of every level that was traced."""
        traced = (each.points["at"] * 2**level for level, each in self.search.pattern.traced.items())
        return self.raw(np.concatenate([np.zeros(0, complex), *traced]))

    def _near(self, fits: Table, model: str | None, place: complex | None) -> Flags:
        chosen = np.ones(len(fits), bool) if model is None else fits["model"] == self.recogniser.number_of(model)
        if place is not None:
            reach = self.recogniser.bank.models["radius"][fits["model"]] * np.abs(fits["turn"]) + BESIDE_PX
            chosen &= np.abs(self.raw(fits["at"]) - place) < reach
        return chosen

    def _attempts(self, fits: Table, support: Grey) -> Iterator[Attempt]:
        bank = self.recogniser.bank
        for fit, borne, part in zip(
            fits, support, detections_of(bank.models, self.recogniser.labels, fits), strict=True
        ):
            header = bank.models[fit["model"]]
            arms = outline_of(header, bank.points)[:, :2] @ (1, 1j) + header["origin"]
            places = self.raw(fit["at"] + fit["turn"] * np.append(-arms.conj() if part.flipped else arms, 0))
            yield Attempt(fit, header, part, complex(places[-1]), places[:-1], borne[: len(arms)] > 0)
