"""The models that the daemon has loaded, at one moment."""

from __future__ import annotations

import secrets
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

from lineament import Station
from lineament.errors import LineamentError


@dataclass(frozen=True)
class LibrarySnapshot:
    """The loaded models of a library at one moment. All cameras share it, and a change makes a new snapshot."""

    stations: Mapping[str | None, Station]  # Each camera has a station. The key None stands for all unlisted cameras.
    names: frozenset[str]  # These include the models that a station cannot use.
    stamp: int  # The library's file had this stamp when the models were loaded.
    # This asks for the unlisted cameras' station, and returns why it is not loaded yet.
    request_default_station: Callable[[], str]
    revision: str = field(default_factory=lambda: secrets.token_hex(8))

    @property
    def uses_colour(self) -> bool:
        """Return whether the models need frames to be decoded in colour."""
        return any(station.recogniser.uses_colour for station in self.stations.values())

    @property
    def unusable(self) -> list[str]:
        """The cause for each model that some station leaves out."""
        return list(dict.fromkeys(cause for station in self.stations.values() for cause in station.unusable.values()))

    def missing_models(self, models: frozenset[str] | None) -> list[str]:
        """Return those of the given model names that are not in the library, sorted."""
        return sorted((models or frozenset()) - self.names)

    def loaded_station(self, camera: str) -> Station | None:
        """Return the camera's station, or None while the one for unlisted cameras is not loaded."""
        return self.stations.get(camera) or self.stations.get(None)

    def station(self, camera: str) -> Station:
        """Return the camera's station. Raise LineamentError while the one for unlisted cameras is not loaded."""
        if station := self.loaded_station(camera):
            return station
        raise LineamentError(self.request_default_station())
