"""Searches and tracks the frames of one camera."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from lineament import SearchOptions, Station
from lineament.errors import LineamentError
from lineament.records import Result
from lineament_daemon.core_adapter import AS_TAUGHT, Grey, Tracker
from lineament_daemon.pipeline.selection import SearchSetup
from lineament_daemon.pipeline.snapshot import LibrarySnapshot
from lineament_daemon.workers.pool import WorkerProcess


class CameraFinder:
    """Finds and tracks parts in the frames of one camera."""

    def __init__(self, camera: str) -> None:
        self._camera = camera
        self._tracker: Tracker | bytes = Tracker()  # After a worker process has searched, only its tracks are here.

    def find(
        self,
        snapshot: LibrarySnapshot,
        image: Grey,
        setup: SearchSetup,
        time_ns: int | None,
        worker: WorkerProcess | None = None,
    ) -> Result:
        """Search one frame with the snapshot's models, in the worker process if one is given and does not fail."""
        if setup.recipe.fault:
            raise LineamentError(setup.recipe.fault)
        station = snapshot.station(self._camera)
        options = with_available_models(setup.options, station)
        if setup.job.conveyor:  # A conveyor that cannot be followed must fail the frame, and not only the queue.
            station.field_of_view((image.shape[1], image.shape[0]), options.region, setup.job)
        if worker:
            tracks = self._tracker if isinstance(self._tracker, bytes) else self._tracker.assigner.to_bytes()
            context = {"options": options, "job": setup.job, "empty_scene": setup.empty_scene, "tracks": tracks}
            if reply := worker.search(self._camera, image, time_ns, context):
                self._tracker = reply.tracks
                return reply.result
        if isinstance(self._tracker, bytes):
            self._tracker = Tracker(self._tracker)
        return station.find(image, options, setup.job, self._tracker, time_ns, setup.empty_scene)


def with_available_models(options: SearchOptions, station: Station) -> SearchOptions:
    """Return the options without the selected models that the station lacks. Raise an error if no model is left.

    Losing one model must not stop the search for the others. The daemon's status names it.
    """
    available = station.recogniser.numbers.keys()
    if not available and station.unusable:
        raise LineamentError(next(iter(station.unusable.values())))
    if not options.models or options.models <= available:
        return options
    if not (present := frozenset(available & options.models)):
        causes = (station.unusable[name] for name in sorted(options.models) if name in station.unusable)
        raise LineamentError(next(causes, "none of this camera's models is in the library"))
    return replace(options, models=present)


def self_test(snapshot: LibrarySnapshot) -> None:
    """Search and track a small synthetic square as a camera's frames are searched. Raise if that fails."""
    uncalibrated = replace(next(iter(snapshot.stations.values())), optics=AS_TAUGHT, traits={})
    finder, snapshot = CameraFinder("self-test"), replace(snapshot, stations={None: uncalibrated})
    for left in (24, 24, 27):  # The square appears, stays still, and then moves.
        image = np.full((96, 96), 200, np.uint8)
        image[24:64, left : left + 40] = 40
        finder.find(snapshot, image, SearchSetup(), None)
