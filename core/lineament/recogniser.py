"""The recogniser: an indexed set of models, and the sequence of stages that a frame goes through."""

from __future__ import annotations

import copy
import math
from collections.abc import Collection, Iterable, Sequence
from functools import lru_cache, partial
from itertools import compress
from typing import NamedTuple

import numpy as np

from lineament.appearance.colour_check import check_colours, colour_checks_of
from lineament.appearance.decision import decide_by_appearance, unknown_after_appearance
from lineament.appearance.matcher import AppearanceMatcher
from lineament.appearance.measuring import detect_objects
from lineament.errors import LineamentError
from lineament.extract.colour import as_one_channel
from lineament.extract.crop_source import CropSource
from lineament.extract.descriptors import FEATURE_KINDS
from lineament.extract.edges import ROW_STRIDE
from lineament.extract.line_pattern import MAX_THRESHOLD_FACTOR, LinePattern, cells_of_box, dilate_cells
from lineament.extract.pyramid import build_pyramid
from lineament.geometry.plane import IDENTITY_PLANE, Plane
from lineament.geometry.plane_maps import frame_position
from lineament.indexed_models import IndexedModels
from lineament.model.appearance_bank import Appearances
from lineament.model.model import Model, outline_of
from lineament.options import SearchOptions
from lineament.propose.indexed.lookup import WHOLE_FRAME_LEVEL
from lineament.propose.methods import Proposers
from lineament.records import Result, Unknown, box_centre, box_contains
from lineament.runtime.arrays import Floats, Grey, Table
from lineament.runtime.parallel import start_task
from lineament.runtime.stage_timer import StageTimer
from lineament.unknown.detector import UnknownObjectDetector
from lineament.unknown.hypotheses import unknown_objects_of
from lineament.verify.detections import Motions, detections_of
from lineament.verify.edge_refit import refit_edges, sampled_outline_of
from lineament.verify.hypothesis_table import new_hypothesis_table
from lineament.verify.search import Parts, Search

SMALL_MODEL_RAISE = 3.5  # Noise may raise a small model's edge threshold by this factor, which limits the contours.
MAX_EDGE_THRESHOLD = 6.0  # Noise never raises the edge threshold above this many grey levels per pixel.
MAX_PIXELS = 1 << 30  # The SIMD kernels index a frame's pixels with 32-bit integers.
SAMPLED_OUTLINES_KEPT = 256  # The edge refit caches the outlines of this many models, at about 40 KB each.

_NO_LIMITS = SearchOptions()


class History:
    """What earlier frames of the same camera add to a search. This base class adds nothing."""

    def reuse(self, search: Search) -> bool:
        """Give the search what is still valid from the last frame, and return whether anything is left to search."""
        return True

    def earlier_unknown(self) -> tuple[Unknown, ...]:
        """Return the last frame's unknown objects that look the same, but lie in the area that is searched again."""
        return ()

    def unchanged_parts(self) -> Parts | None:
        """Return the last frame's parts, if this frame is the same everywhere."""
        return None

    def update(self, search: Search) -> Motions:
        """Complete and remember a finished search, and return the track id and velocity of each named part."""
        return ()


_NO_HISTORY = History()


class Recogniser:
    """An indexed set of models. It never changes, so threads may share it."""

    def __init__(self, models: Iterable[Model] | IndexedModels, plane: Plane | None = None) -> None:
        """Index the models. With a `plane`, parts are matched in it, and poses are given in its pixels."""
        self.plane = plane or IDENTITY_PLANE
        self._set_up(models if isinstance(models, IndexedModels) else IndexedModels.empty().updated(models), None)

    def find(self, image: Grey, options: SearchOptions = _NO_LIMITS) -> Result:
        """Return every instance of every model in a grey or BGR picture."""
        return self.run(self.start_search(image, options))

    def run(self, search: Search, history: History = _NO_HISTORY) -> Result:
        """Take a frame through every stage, from its pyramid to its result."""
        changed, matcher = history.reuse(search), self.matcher
        detected = start_task(partial(detect_objects, search, matcher), changed) if matcher else None
        if changed:
            self.proposers.propose(search)  # Each batch of proposals is checked, refined and verified at once.
            refit_edges(search, self._sampled_outlines)
            check_colours(search, self._colour_checks)
        search.suppress_non_maxima()
        if changed:
            search.unknown = self._unknown_detector.find(search, history.earlier_unknown())
            search.complete &= search.pattern.complete
        search.refine_accepted()
        if matcher and detected:
            search.parts = history.unchanged_parts() or decide_by_appearance(search, matcher, detected())
        else:
            search.parts = Parts(search.accepted.hypotheses, search.accepted.hypotheses[:0])
        motions = history.update(search)
        return self._report(search, motions)

    def start_search(self, image: Grey, options: SearchOptions) -> Search:
        """Check a frame and build its pyramid. The search that is returned has no hypotheses yet."""
        _check_frame(image)
        for name in options.models or ():
            self.number_of(name)
        timer, needs = StageTimer(), self._edge_needs
        pyramid = build_pyramid(
            as_one_channel(image), self._coarsest_level, self.plane, smooth_first=needs.full_resolution
        )
        pattern = LinePattern(pyramid, needs.threshold, needs.max_threshold)
        if options.region:
            pattern.restrict(dilate_cells(cells_of_box(options.region, image.shape[:2]), self.largest_radius))
        table = new_hypothesis_table(image.shape[:2], self.largest_radius)
        search = Search(self.bank, pattern, table, len(self.numbers), options, timer)
        search.colour = CropSource(image, self.plane) if image.ndim == 3 and self.uses_colour else None
        timer.lap("pyramid")
        return search

    def _report(self, search: Search, motions: Motions) -> Result:
        """Turn the accepted hypotheses into the detections that the search options ask for, best first."""
        options, accepted, unknown = search.options, search.parts.named, search.unknown
        if self.matcher:
            unknown = unknown_after_appearance(search, self.matcher, self.labels)
        detections = detections_of(self.bank.models, self.labels, accepted, motions)
        # Every model has competed. A winner that is a counter-example or was not chosen is an unknown object.
        if options.models is not None or self._has_counter_examples:
            chosen = ~self.bank.models["counter"][accepted["model"]]
            if options.models is not None:
                chosen &= np.array([each.model in options.models for each in detections], np.bool_)
            unknown += unknown_objects_of(search, self.labels, accepted[~chosen])
            detections, accepted = list(compress(detections, chosen)), accepted[chosen]
        if region := options.region:
            centres = (frame_position(self.plane, position) for position in accepted["position"].tolist())
            detections = list(compress(detections, (box_contains(region, centre) for centre in centres)))
            unknown = tuple(each for each in unknown if box_contains(region, box_centre(each.box)))
        reported = options.limit(sorted(detections, key=lambda detection: -detection.score))
        search.timer.lap("report", len(reported))
        return Result(reported, unknown, search.complete, options.method, stages=search.timer.stages())

    @property
    def names(self) -> Sequence[str]:
        """The names of the models that can be found."""
        return list(self.numbers)

    def number_of(self, name: str, view: int | None = None) -> int:
        """Return the row in the bank of a model's first view, or of another one."""
        if name not in self.numbers:
            raise LineamentError(f"the library has no model named {name!r}")
        first = self.numbers[name]
        return first + int(np.argmax(self.bank.models["view"][first:] == view + 1)) if view else first

    def outline(self, name: str, view: int | None = None) -> Floats:
        """Return a model's edge points as rows of x, y, nx, ny, measured from its origin."""
        return outline_of(self.bank.models[self.number_of(name, view)], self.bank.points)

    def updated(self, added: Iterable[Model], removed: Collection[str] = ()) -> Recogniser:
        """Return a copy without the removed models and with the added ones, which replace those of the same name."""
        other, models = copy.copy(self), self.models.updated(added, removed)
        # Models are renumbered only when the dead ones are dropped, which leaves all live.
        other._set_up(models, None if models.live.all() else self.proposers)
        return other

    def _set_up(self, models: IndexedModels, earlier: Proposers | None) -> None:
        """Set up each stage for a set of models."""
        self.models, live = models, models.live
        self.bank, self.numbers, self.labels = models.bank, models.numbers, models.labels
        indexes = models.mapped_index, models.index
        self.proposers: Proposers = Proposers(self.bank, live, indexes, models.histograms, earlier)
        self._sampled_outlines = lru_cache(SAMPLED_OUTLINES_KEPT)(partial(sampled_outline_of, self.bank))
        self._unknown_detector = UnknownObjectDetector(self.proposers.hierarchy, self.labels)
        findable = self.bank.models[live & (self.bank.models["threshold"] > 0)]
        self._edge_needs = _edge_needs_of(findable)
        self._coarsest_level = max(
            max(self.proposers.statistics.trees, default=0) // FEATURE_KINDS + 1, WHOLE_FRAME_LEVEL
        )
        examples = models.appearances.rows
        matched = Appearances(models.appearances, live[examples["owner"]] & ~examples["colour_only"])
        self.matcher = AppearanceMatcher(self.bank.models, matched) if matched else None
        self._colour_checks = colour_checks_of(models.appearances, live)
        self._has_counter_examples = bool(findable["counter"].any())
        # When this is false, a colour frame gives the same result as a grey one.
        self.uses_colour = bool(self._colour_checks or (self.matcher and self.matcher.uses_colour))
        self.largest_radius = float((findable["radius"] * findable["max_scale"]).max(initial=0))


class _EdgeNeeds(NamedTuple):
    """What a set of models needs from edge detection."""

    threshold: float  # This is the faintest edge that a model needs, in grey levels per pixel.
    max_threshold: float  # A noisy frame may raise the threshold up to this.
    full_resolution: bool  # Some model is so small that it is matched on level 0.


def _edge_needs_of(headers: Table) -> _EdgeNeeds:
    """Return the edge thresholds that serve all of these models."""
    small = 2.0 ** headers["work_level"] * headers["min_scale"] < math.sqrt(2)
    raised = headers["threshold"] * np.where(small, SMALL_MODEL_RAISE, MAX_THRESHOLD_FACTOR)
    max_threshold = min(float(raised.min(initial=math.inf)), MAX_EDGE_THRESHOLD)
    return _EdgeNeeds(float(headers["threshold"].min(initial=math.inf)), max_threshold, bool(small.any()))


def _check_frame(image: Grey) -> None:
    """Refuse a frame that is not 8-bit grey or BGR, or that is too large for the kernels' indices."""
    if image.ndim < 2 or image.shape[2:] not in ((), (3,)) or image.dtype != np.uint8:
        raise LineamentError(f"a frame must be 8-bit grey or BGR, not {image.dtype} of shape {image.shape}")
    if max(image.shape) >= ROW_STRIDE - 2:
        raise LineamentError(f"a frame's side may be {ROW_STRIDE - 3} px at most, not {max(image.shape)}")
    if (pixels := image.shape[0] * image.shape[1]) > MAX_PIXELS:
        raise LineamentError(f"a frame may have {MAX_PIXELS:,} pixels at most, not {pixels:,}")
