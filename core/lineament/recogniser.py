"""The way of a frame: pyramid, contours, proposals, tests, competition, detections."""

from __future__ import annotations

import copy
import math
import weakref
from collections.abc import Collection, Iterable, Iterator, Sequence
from functools import lru_cache, partial
from itertools import compress

import numpy as np

from lineament.errors import LineamentError
from lineament.extract.descriptors import FEATURE_KINDS
from lineament.extract.edges import ROW_STRIDE
from lineament.extract.line_pattern import MAX_RAISE, LinePattern, cells_of_box, dilate_cells
from lineament.extract.pyramid import build_pyramid
from lineament.geometry.plane import IDENTITY_PLANE, Plane
from lineament.geometry.plane_maps import frame_position
from lineament.model.bank import pack_models, select_models
from lineament.model.model import Model, outline_of
from lineament.options import SearchOptions
from lineament.propose.indexed.index import Index, IndexBuilder, renumbered
from lineament.propose.indexed.lookup import WHOLE_FRAME_LEVEL
from lineament.propose.methods import SUBSETS_KEPT, Proposers, warm_up
from lineament.records import Method, Result, Unknown, box_centre, box_contains
from lineament.runtime.arrays import Flags, Floats, Grey, Table
from lineament.runtime.stage_timer import StageTimer
from lineament.verify.detections import Motions, detections_of
from lineament.verify.hypothesis_table import new_hypothesis_table
from lineament.verify.search import Search

MAX_DEAD = 0.25  # of the bank may be replaced or removed models before it is packed again
# A small faint model must not have a whole frame's grain traced: for it, grain may raise the threshold so many times,
SMALL_RAISE, HIGHEST_THRESHOLD = 3.5, 6.0  # up to so many grey levels a pixel
MAX_PIXELS = 1 << 30  # lanes number them in 32 bits
_NO_LIMITS = SearchOptions()
_ALL_MODELS = np.zeros(0, np.bool_)


class Recogniser:
    """An indexed set of models. It never changes, so threads may share it."""

    def __init__(self, models: Iterable[Model], plane: Plane | None = None) -> None:
        """With a `plane`, parts are matched in it, and poses are given in its pixels."""
        self.plane = plane or IDENTITY_PLANE
        self.bank = pack_models([])
        self.index: Index = {}
        self.numbers: dict[str, int] = {}
        self.labels: list[str] = []  # by number; a replaced or removed model keeps its place
        self._take(models, None)

    @property
    def names(self) -> Sequence[str]:
        return list(self.numbers)

    def updated(self, added: Iterable[Model], removed: Collection[str] = ()) -> Recogniser:
        """A copy without the removed models and with the added ones, which replace those of the same name."""
        other = copy.copy(self)
        other.numbers = {name: number for name, number in self.numbers.items() if name not in removed}
        other.labels = list(self.labels)
        other._take(added, self.proposers)
        return other

    def _take(self, models: Iterable[Model], earlier: Proposers | None) -> None:
        nursery = IndexBuilder()

        def numbered() -> Iterator[Model]:
            for model in models:
                self.numbers[model.name] = len(self.labels)
                nursery.add(len(self.labels), model)
                self.labels.append(model.name)
                yield model

        self.bank = pack_models(numbered(), self.bank)
        live = self._marked(self.numbers)
        self.index = nursery.build(self.index, live)
        if np.count_nonzero(~live) > MAX_DEAD * len(live):
            self.bank, self.index, earlier = select_models(self.bank, live), renumbered(self.index, live), None
            self.labels = list(compress(self.labels, live))
            self.numbers, live = {name: number for number, name in enumerate(self.labels)}, live[live]
        self.proposers: Proposers = Proposers(self.bank, live, self.labels, self.index, earlier)
        self._allowed = lru_cache(SUBSETS_KEPT)(partial(Recogniser._marked, weakref.proxy(self)))  # makes no cycle
        headers = self.bank.models[live & (self.bank.models["threshold"] > 0)]
        self._threshold = float(headers["threshold"].min(initial=math.inf))
        small = 2.0 ** headers["work_level"] * headers["min_scale"] < math.sqrt(2)
        raised = headers["threshold"] * np.where(small, SMALL_RAISE, MAX_RAISE)
        self._small, self._highest = bool(small.any()), min(float(raised.min(initial=math.inf)), HIGHEST_THRESHOLD)
        self._coarsest = max(max(self.index, default=0) // FEATURE_KINDS + 1, WHOLE_FRAME_LEVEL)
        self.largest_radius = float((headers["radius"] * headers["max_scale"]).max(initial=0))

    def _marked(self, names: Iterable[str]) -> Flags:
        marks = np.zeros(len(self.labels), np.bool_)
        marks[[self.number_of(name) for name in names]] = True
        return marks

    def number_of(self, name: str) -> int:
        if name not in self.numbers:
            raise LineamentError(f"the library has no model named {name!r}")
        return self.numbers[name]

    def outline(self, name: str) -> Floats:
        """A model's edge points as rows of x, y, nx, ny, measured from its origin."""
        return outline_of(self.bank.models[self.number_of(name)], self.bank.points)

    def find(self, image: Grey, options: SearchOptions = _NO_LIMITS) -> Result:
        """Every instance of every model in a grey picture."""
        search = self.begin(image, options)
        unknown = self.proposers.run(options.method, search)
        return self.conclude(search, options, search.select().hypotheses, unknown)

    def begin(self, image: Grey, options: SearchOptions) -> Search:
        """A search that has its frame, and no proposals yet."""
        if image.ndim != 2 or image.dtype != np.uint8:
            raise LineamentError(f"a frame must be 8-bit grey, not {image.dtype} of shape {image.shape}")
        if max(image.shape) >= ROW_STRIDE - 2:
            raise LineamentError(f"a frame's side may be {ROW_STRIDE - 3} px at most, not {max(image.shape)}")
        if image.size > MAX_PIXELS:
            raise LineamentError(f"a frame may have {MAX_PIXELS:,} pixels at most, not {image.size:,}")
        allowed = _ALL_MODELS if options.models is None else self._allowed(options.models)
        self.proposers.statistics_for(allowed)  # a new subset is indexed before the time budget starts to run
        timer = StageTimer()
        pattern = LinePattern(
            build_pyramid(image, self._coarsest, self.plane, smooth_first=self._small), self._threshold, self._highest
        )
        if options.region:
            pattern.restrict(dilate_cells(cells_of_box(options.region, image.shape), self.largest_radius))
        table, models = new_hypothesis_table(image.shape, self.largest_radius), len(options.models or self.numbers)
        search = Search(self.bank, pattern, table, allowed, models, options.budget_ms, timer)
        timer.lap("pyramid")
        return search

    def conclude(
        self,
        search: Search,
        options: SearchOptions,
        hypotheses: Table,
        unknown: tuple[Unknown, ...],
        motions: Motions = (),
    ) -> Result:
        """The result of a search's winners. `motions` are their track ids and velocities, where known."""
        found = detections_of(self.bank.models, self.labels, hypotheses, motions)
        if region := options.region:
            centres = (frame_position(self.plane, at) for at in hypotheses["position"].tolist())
            found = [one for one, centre in zip(found, centres, strict=True) if box_contains(region, centre)]
            unknown = tuple(one for one in unknown if box_contains(region, box_centre(one.box)))
        kept = [one for one in found if one.score >= options.min_score and one.visible >= options.min_visible]
        kept.sort(key=lambda detection: -detection.score)
        search.timer.lap("report", len(kept))
        detections = tuple(kept[: options.max_detections])
        return Result(detections, unknown, search.complete, options.method, stages=search.timer.stages())

    def warm_up(self, method: Method = "auto") -> None:
        """Compile or load every kernel that a search needs, so that the first frame is as quick as the rest."""
        from lineament.learn.learn import learn
        from lineament.track.changes import raw_shift
        from lineament.track.tracker import Tracker

        warm_up(method)
        raw_shift(IDENTITY_PLANE, 0j, 0j)
        picture = np.full((96, 320), 200, np.uint8)
        picture[20:70, 24:50] = picture[50:70, 24:80] = 50
        sample, tracker = Recogniser([learn("sample", picture)]), Tracker()
        for shift in (0, 3, 6):
            tracker.find(sample, np.roll(picture, shift), SearchOptions(region=(0, 0, 96, 96)))
