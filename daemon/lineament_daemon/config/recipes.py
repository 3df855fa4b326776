"""A recipe's keys, which are the same in the configuration's `[recipes]`, in the library and in requests."""

from __future__ import annotations

from dataclasses import dataclass, field

from lineament import Job, SearchOptions
from lineament.errors import LineamentError
from lineament_daemon.protocol import Map

MAX_RECIPE_NUMBER = 65_535  # A recipe's number must fit one Modbus register.
EXPOSURE_LIMITS_US = (1.0, 60e6)

RecipeTable = Map  # This holds only the keys that a recipe sets, because the others keep the camera's values.


@dataclass(frozen=True)
class RecipeConfig:
    """The validated values of one recipe."""

    number: int | None = None
    exposure_us: float | None = None
    search: SearchOptions = field(default_factory=SearchOptions)
    job: Job = field(default_factory=Job)

    def __post_init__(self) -> None:
        if self.number is not None and not 0 < self.number <= MAX_RECIPE_NUMBER:
            raise LineamentError(f"a recipe's number must lie between 1 and {MAX_RECIPE_NUMBER}")
        low, high = EXPOSURE_LIMITS_US
        if self.exposure_us is not None and not low <= self.exposure_us <= high:
            raise LineamentError(f"exposure_us must lie between {low:.0f} and {high:.0f}")


def named_models(search: SearchOptions, job: Job) -> dict[str, str]:
    """Return each model that search options and a job name, with a key that names it."""
    lists = {
        "job.anchor": job.anchor_models,
        "job.slots": [slot.model for slot in job.slots],
        "job.expect": job.expect or (),
        "search.models": search.models or (),
    }
    return {model: key for key, models in lists.items() for model in models}


def overlaid(base: RecipeTable, override: RecipeTable) -> RecipeTable:
    """Return a recipe with the keys of `override` in place of its own."""
    sections = {key: base.get(key, {}) | override.get(key, {}) for key in ("search", "job")}
    return base | override | {key: section for key, section in sections.items() if section}


def dotted_keys(table: RecipeTable) -> list[str]:
    """Return the keys that a recipe sets, such as `number` and `job.zones`."""
    inner = {key: [f"{key}.{each}" for each in table.get(key, ())] for key in ("search", "job")}
    return [dotted for key in table for dotted in inner.get(key, [key])]
