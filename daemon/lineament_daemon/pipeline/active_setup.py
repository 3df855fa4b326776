"""The part of the daemon's state that a reload replaces."""

from __future__ import annotations

from dataclasses import dataclass

from lineament_daemon.config.settings import Config
from lineament_daemon.pipeline.live_library import LiveLibrary


@dataclass(slots=True)
class ActiveSetup:
    """The configuration and the library that are in use. A reload replaces both, so read them anew for each use."""

    config: Config
    library: LiveLibrary
