"""The searches that a worker runs on one picture of an evaluation."""

from __future__ import annotations

import time
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, NamedTuple

import cv2
import numpy as np

from lineament.errors import LineamentError
from lineament.records import Detection
from lineament_tools.batch.pictures import PictureFile, SearchSetup
from lineament_tools.batch.workspace import Workspace
from lineament_tools.evaluation.boxes import Box, rotated_box, upright_box

if TYPE_CHECKING:
    from lineament import Station

LOWEST_CONFIDENCE = 0.05  # A second search with this threshold shows what a lower one would report.
SAME_PLACE_SHARE = 0.25  # Two searches report the same part if its centre moves no more than this share of its size.


class Part(NamedTuple):
    """A detection, with the extent of its outline in the picture."""

    detection: Detection
    centre: complex  # A symmetric part turns about this point.
    upright: Box
    rotated: Box
    has_own_threshold: bool  # Its model ignores the search's minimum confidence.

    @property
    def origin(self) -> complex:
        return complex(self.detection.x, self.detection.y)

    def is_same_as(self, other: Part) -> bool:
        """Return whether another search's report names the same model at about the same place."""
        near = abs(self.centre - other.centre) <= SAME_PLACE_SHARE * self.rotated.size
        return near and self.detection.model == other.detection.model


class Searched(NamedTuple):
    """What one library found in one picture."""

    size: tuple[int, int]  # This is the picture's width and height.
    parts: list[Part]
    seconds: float
    complete: bool
    at_lowest_confidence: list[Part] | None


def search_picture(
    setups: Sequence[SearchSetup], with_lowest_confidence: bool, workspace: Workspace, file: PictureFile
) -> list[Searched] | LineamentError:
    """Search a picture with each library. Only the first is also searched at the lowest confidence."""
    outcomes: list[Searched] = []
    for setup in setups:
        station = setup.station(workspace)
        # Loading the kernels must not count as search time.
        workspace.cached(("warm", setup.library), partial(station.warm_up, setup.job, setup.options.method))
        image = setup.decode(file, colour=station.recogniser.uses_colour)
        if isinstance(image, LineamentError):
            return image
        find = partial(station.find, image, job=setup.job, empty_scene=setup.empty_scene(workspace))
        start = time.perf_counter()
        result = find(setup.options)
        seconds = time.perf_counter() - start
        lowest = None
        if with_lowest_confidence and not outcomes:
            options = replace(setup.options, min_confidence=min(LOWEST_CONFIDENCE, setup.options.min_confidence))
            lowest = [_part(station, each) for each in find(options).detections]
        parts = [_part(station, each) for each in result.detections]
        outcomes.append(Searched((image.shape[1], image.shape[0]), parts, seconds, result.complete, lowest))
    return outcomes


def _part(station: Station, detection: Detection) -> Part:
    outline, recogniser = station.outline(detection), station.recogniser
    centre, _ = cv2.minEnclosingCircle(outline.astype(np.float32))
    own_threshold = recogniser.bank.models["min_confidence"][recogniser.number_of(detection.model)]
    return Part(detection, complex(*centre), upright_box(outline), rotated_box(outline), bool(own_threshold))
