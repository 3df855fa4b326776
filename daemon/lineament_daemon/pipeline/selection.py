"""What a camera searches for: its recipe, and the models and counts by which clients have overridden that."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING

from lineament import Job, SearchOptions
from lineament_daemon.pipeline.recipes import NO_RECIPE, Recipe

if TYPE_CHECKING:
    from lineament import EmptyScene


@dataclass(frozen=True)
class SearchSetup:
    """All that decides how a frame is searched."""

    recipe: Recipe = NO_RECIPE
    options: SearchOptions = field(default_factory=SearchOptions)
    job: Job = field(default_factory=Job)

    @cached_property
    def empty_scene(self) -> EmptyScene | None:
        return self.recipe.load_empty_scene()


@dataclass(frozen=True, slots=True)
class Selection:
    """The models to report and the counts to expect. None stands for the recipe's value."""

    models: frozenset[str] | None = None
    expect: dict[str, int] | None = None

    @property
    def named_models(self) -> frozenset[str]:
        return frozenset([*(self.models or ()), *(self.expect or ())])

    def applied_to(self, setup: SearchSetup) -> SearchSetup:
        """Return a setup with this selection in place of its own."""
        if self.models is not None:
            setup = replace(setup, options=replace(setup.options, models=self.models))
        return setup if self.expect is None else replace(setup, job=replace(setup.job, expect=self.expect))

    def after_change(self, before: SearchSetup, after: SearchSetup) -> Selection:
        """Return this selection without the values that a reload or an edit has changed underneath it."""
        return Selection(
            self.models if before.options.models == after.options.models else None,
            self.expect if before.job == after.job else None,
        )


class Overrides:
    """The selections that clients have made for one camera since its recipe was switched."""

    def __init__(self) -> None:
        self.published = Selection()  # The published results have this selection, which is the last of any client.
        self._shared = Selection()  # This is the last one that came from no robot or PLC.
        self._by_controller: dict[str, Selection] = {}  # Robots and PLCs have made these since then.

    def select(self, selection: Selection, controller: str | None) -> None:
        """Record a selection. `controller` identifies the robot or PLC that has made it."""
        if controller:
            self._by_controller[controller] = selection
        else:
            self._shared = selection
            self._by_controller.clear()
        self.published = selection

    def default_for(self, controller: str | None) -> Selection:
        """Return the selection for a trigger that carries none. A controller never gets that of another."""
        return self._by_controller.get(controller, self._shared) if controller else self.published

    def follow_change(self, before: SearchSetup, after: SearchSetup) -> None:
        """Drop the selected values that a reload or an edit has changed underneath."""
        self.published = self.published.after_change(before, after)
        self._shared = self._shared.after_change(before, after)
        self._by_controller = {key: each.after_change(before, after) for key, each in self._by_controller.items()}
