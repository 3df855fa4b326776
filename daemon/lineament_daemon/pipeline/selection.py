"""A client's choice of the models to report and the counts to expect."""

from __future__ import annotations

from dataclasses import dataclass, replace

from lineament import Job, SearchOptions
from lineament_daemon.config.settings import CameraConfig


@dataclass(frozen=True, slots=True)
class Selection:
    """The models to report and the counts to expect. None stands for the configured value."""

    models: frozenset[str] | None = None
    expect: dict[str, int] | None = None

    def applied_to(self, config: CameraConfig) -> tuple[SearchOptions, Job]:
        """Return a camera's search options and job with this selection in place of the configured one."""
        options = config.search if self.models is None else replace(config.search, models=self.models)
        job = config.job if self.expect is None else replace(config.job, expect=self.expect)
        return options, job

    def after_reload(self, before: CameraConfig, after: CameraConfig) -> Selection:
        """Return this selection without the values whose configuration has changed."""
        return Selection(
            self.models if before.search.models == after.search.models else None,
            self.expect if before.job == after.job else None,
        )
