"""What one camera does on the line: its active recipe, the overrides of that, its queue of parts and its counters."""

from __future__ import annotations

import threading
import time
from collections import Counter, OrderedDict
from collections.abc import Callable, Collection
from dataclasses import replace
from typing import NamedTuple

from lineament import Station
from lineament.records import Result
from lineament_daemon.config.settings import CameraConfig
from lineament_daemon.core_adapter import Counted, PartQueue, QueuedPart, Sample
from lineament_daemon.pipeline.answers import Answer
from lineament_daemon.pipeline.recipes import NO_RECIPE, Recipe
from lineament_daemon.pipeline.selection import Overrides, SearchSetup, Selection
from lineament_daemon.protocol import Map

REPEAT_S = 60.0  # A request to take a part can be repeated, with the same answer, for this long.
MAX_REPEATABLE = 1024  # This many of the last requests can be repeated.


class TakeRequest(NamedTuple):
    """Who asks for a part. A request that equals an earlier one and has an id is a repeat of it."""

    id: int | str | None = None
    robot: str | None = None
    controller: str | None = None


class CameraLine:
    """One camera's place on the line. The event loop changes its setup, and the workers feed its queue."""

    def __init__(self, name: str, config: CameraConfig, recipe: Recipe = NO_RECIPE) -> None:
        self.name = name
        self.config = config
        # A worker holds this from its last look at the recipe until its result is published and queued.
        self.lock = threading.RLock()
        self.switches = 0  # This counts the switches, each of which ends the clients' selections.
        self.changes = 0  # This rises whenever the queue or the counters may have changed.
        self.in_use = False  # A client has switched the recipe or asked for a part.
        self.queue = PartQueue()
        self.trigger_verdicts: Counter[str] = Counter()
        self.on_recipe: Callable[[Recipe], None] = lambda _: None
        self._overrides = Overrides()
        self._counted: list[Counted] = []  # The observers have not been told of these parts yet.
        self._answers: OrderedDict[TakeRequest, tuple[float, QueuedPart | None]] = OrderedDict()
        self._base = self.setup = SearchSetup(recipe, *recipe.applied_to(config))

    @property
    def recipe(self) -> Recipe:
        return self.setup.recipe

    def switch(self, recipe: Recipe) -> None:
        """Activate a recipe, and clear the overrides."""
        with self.lock:
            self.switches += 1
            self._overrides = Overrides()
            self.configure(self.config, recipe)

    def configure(self, config: CameraConfig, recipe: Recipe) -> None:
        """Apply new settings. If the recipe differs in any way, withdraw all that was found under the old one."""
        base = SearchSetup(recipe, *recipe.applied_to(config))
        with self.lock:
            if recipe != self.recipe:
                self._counted += self.queue.withdraw()
                self._answers.clear()
                self.changes += 1
            if base != self._base:
                self._overrides.follow_change(self._base, base)
                self._base = base
            self.config = config
            self.setup = self._overrides.published.applied_to(self._base)
        self.on_recipe(recipe)

    def select(self, selection: Selection, controller: str | None = None) -> None:
        """Override the recipe's models and counts in the published results."""
        with self.lock:
            self._overrides.select(selection, controller)
            self.setup = selection.applied_to(self._base)

    def default_selection(self, controller: str | None) -> Selection:
        return self._overrides.default_for(controller)

    def setup_for(self, selection: Selection) -> SearchSetup:
        """Return the recipe's setup with a selection in place of the published one."""
        return selection.applied_to(self._base)

    def follow(self, answer: Answer, station: Station) -> list[Counted]:
        """Pass a searched frame to the queue, and return the parts that were counted. The caller holds the lock."""
        frame, result, options = answer.frame, answer.result, answer.setup.options
        if result is None or answer.image is None:
            return []
        if len(result.detections) == options.max_detections:  # A part that is missing from the list may be there.
            result = replace(result, complete=False)
        height, width = answer.image.shape[:2]
        view = station.field_of_view((width, height), options.region, answer.setup.job)
        sample = Sample(result, frame.time_ns, frame.encoder, frame.arrived, answer.message["dropped"], answer)
        counted, self._counted = self._counted + self.queue.update(sample, view), []
        self.changes += bool(counted) or frame.encoder is not None
        return counted

    def count_trigger(self, result: Result | None) -> None:
        """Count the verdict that a trigger has got, if it has one."""
        if result and result.verdict:
            with self.lock:
                self.trigger_verdicts["pass" if result.verdict.passed else "fail"] += 1
                self.changes += 1

    def take(self, request: TakeRequest, models: Collection[str] | None) -> QueuedPart | None:
        """Hand out the next part, or give a repeated request its earlier answer."""
        now = time.monotonic()
        with self.lock:
            expiry, part = self._answers.get(request, (0.0, None))
            if now < expiry:
                return part
            part = self.queue.take(request.robot, models)
            self.changes += part is not None
            if request.controller:  # A controller asks one thing at a time, and its ids start again with its program.
                for earlier in [key for key in self._answers if key[1:] == request[1:]]:
                    del self._answers[earlier]
            if request.id is not None:
                self._answers.pop(request, None)
                self._answers[request] = now + REPEAT_S, part
                if len(self._answers) > MAX_REPEATABLE:
                    self._answers.popitem(last=False)
            return part

    def reset_counters(self) -> None:
        with self.lock:
            for counter in (self.queue.verdicts, self.queue.outcomes, self.trigger_verdicts):
                counter.clear()
            self.changes += 1

    def report(self) -> Map:
        """Return the recipe's name, the counters and what is known of the belt, as `status` gives them."""
        with self.lock:
            parts: dict[str, dict[str, int]] = {}
            for (model, verdict), count in self.queue.verdicts.items():
                parts.setdefault(model, {"pass": 0, "fail": 0, "unseen": 0})[verdict] = count
            triggers = {verdict: self.trigger_verdicts[verdict] for verdict in ("pass", "fail")}
            counters = {"parts": parts, "triggers": triggers, "queue": self.queue.totals()}
            return {"recipe": self.recipe.name, "counters": counters, "conveyor": self.queue.belt_report()}
