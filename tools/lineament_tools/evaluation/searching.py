"""The searches that a worker runs on one picture of an evaluation."""

from __future__ import annotations

import time
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, NamedTuple

import cv2
import numpy as np

from lineament.errors import LineamentError
from lineament.records import Detection
from lineament.runtime.arrays import Grey
from lineament_tools.batch.pictures import PictureFile, SearchSetup
from lineament_tools.batch.workspace import Workspace
from lineament_tools.evaluation.boxes import BoundingBox, rotated_box, upright_box

if TYPE_CHECKING:
    from lineament import Station

THRESHOLDS = (0.05, 0.2, 0.4, 0.6, 0.7, 0.8, 0.9, 0.95, 0.99)  # The report shows these minimum confidences.
SAME_PLACE_SHARE = 0.25  # Two searches report the same part if its centre moves no more than this share of its size.


class Part(NamedTuple):
    """A detection, with the extent of its outline in the picture."""

    detection: Detection
    centre: complex  # A symmetric part turns about this point.
    upright: BoundingBox
    rotated: BoundingBox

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
    by_threshold: dict[float, list[Part]]  # This has the parts at each minimum confidence, if those were asked for.


def search_picture(
    setups: Sequence[SearchSetup], with_thresholds: bool, workspace: Workspace, file: PictureFile
) -> list[Searched] | LineamentError:
    """Search a picture with each library. Only the first is also searched at other minimum confidences."""
    outcomes: list[Searched] = []
    for setup in setups:
        station = setup.station(workspace)
        # Loading the kernels must not count as search time.
        workspace.cached(("warm", setup.library), partial(station.warm_up, setup.job, setup.options.method))
        image = setup.decode(file, colour=station.recogniser.uses_colour)
        if isinstance(image, LineamentError):
            return image
        outcomes.append(_search(setup, workspace, image, with_thresholds and not outcomes))
    return outcomes


def _search(setup: SearchSetup, workspace: Workspace, image: Grey, with_thresholds: bool) -> Searched:
    station = setup.station(workspace)
    find = partial(station.find, image, job=setup.job, empty_scene=setup.empty_scene(workspace))

    def parts_at(threshold: float) -> list[Part]:
        return [_part(station, each) for each in find(replace(setup.options, min_confidence=threshold)).detections]

    start = time.perf_counter()
    result = find(setup.options)
    seconds = time.perf_counter() - start
    parts = [_part(station, each) for each in result.detections]
    by_threshold = parts_by_threshold(parts_at, setup.options.min_confidence, parts) if with_thresholds else {}
    return Searched((image.shape[1], image.shape[0]), parts, seconds, result.complete, by_threshold)


def parts_by_threshold(
    search: Callable[[float], list[Part]], tested: float, tested_parts: list[Part]
) -> dict[float, list[Part]]:
    """Return the parts at each threshold, in rising order. The picture is searched again wherever they may change.

    Filtering one search would not do, because an ambiguous part is accepted on more than its own confidence.
    """
    found, parts = {tested: tested_parts}, tested_parts
    for threshold in (each for each in THRESHOLDS if each > tested):
        if any(part.detection.confidence < threshold for part in parts):
            parts = search(threshold)
        found[threshold] = parts
    if lower := [each for each in THRESHOLDS if each < tested]:
        found[lower[0]], parts = search(lower[0]), tested_parts
        for threshold in reversed(lower[1:]):
            if not _same_reports(parts, found[lower[0]]):
                parts = search(threshold)
            found[threshold] = parts
    return dict(sorted(found.items()))


def _same_reports(parts: list[Part], others: list[Part]) -> bool:
    """Return whether two searches report the same parts, in the same order and equally ambiguous."""
    return len(parts) == len(others) and all(
        one.is_same_as(other) and one.detection.ambiguous == other.detection.ambiguous
        for one, other in zip(parts, others, strict=True)
    )


def _part(station: Station, detection: Detection) -> Part:
    outline = station.outline(detection)
    centre, _ = cv2.minEnclosingCircle(outline.astype(np.float32))
    return Part(detection, complex(*centre), upright_box(outline), rotated_box(outline))
