"""Lineament and OpenCV's matchers on the same frames: how quick they are, and how right."""

from __future__ import annotations

import math
import statistics
import time
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import cv2

from lineament import Library, Optics, Station
from lineament.records import wrap_degrees
from lineament.runtime.arrays import Grey
from lineament_tools.bench import peers
from lineament_tools.bench.workload import MODELS_IN_VIEW, Sighting, Workload
from lineament_tools.output.study_report import Cell, Table
from lineament_tools.terminal import console

FRAMES = 4  # some matchers take seconds for each
NEAR_PX, NEAR_DEG = 8.0, 8.0  # a report this near the truth is right

Sightings = Sequence[Sequence[Sighting]]  # for each frame


class Tally(NamedTuple):
    parts: int
    found: int
    wrong: int
    error_px: float | None  # the median


def tally(reported: Sightings, truth: Sightings, symmetric: frozenset[str] = frozenset()) -> Tally:
    """A second report of one part is wrong. The angles of `symmetric` models are not compared."""
    errors = []
    for reports, parts in zip(reported, truth, strict=True):
        left = list(parts)
        for name, pose in reports:
            offers = (
                (math.hypot(pose.x - part.pose.x, pose.y - part.pose.y), number)
                for number, part in enumerate(left)
                if part.model == name
                and (name in symmetric or abs(wrap_degrees(pose.angle - part.pose.angle)) <= NEAR_DEG)
            )
            error, number = min(offers, default=(math.inf, 0))
            if error <= NEAR_PX:
                errors.append(error)
                del left[number]
    wrong = sum(map(len, reported)) - len(errors)
    return Tally(sum(map(len, truth)), len(errors), wrong, statistics.median(errors) if errors else None)


def compare(workload: Workload, station: Station, images: Sequence[Grey], *, with_peers: bool) -> Table:
    """Where no truth is known, Lineament's own answers stand for it."""
    images, symmetric = images[:FRAMES], set[str]()

    def ours(image: Grey) -> list[Sighting]:
        detections = station.find(image, workload.options).detections
        symmetric.update(part.model for part in detections if part.symmetry != 1)
        return [Sighting(part.model, part.pose) for part in detections]

    truth = (workload.truth or [ours(image) for image in images])[:FRAMES]

    def row(matcher: str, find: peers.Find, known: Sequence[str]) -> list[Cell]:
        reported, seconds = [], []
        for image in console.progress(images, len(images), matcher, "frames"):
            start = time.perf_counter()
            reported.append(find(image))
            seconds.append(time.perf_counter() - start)
        findable = [[part for part in parts if part.model in known] for parts in truth]
        scores: Sequence[Cell] = tally(reported, findable, frozenset(symmetric))
        if find is ours and not workload.truth:
            scores = scores[0], None, None, None
        return [matcher, len(known), 1000 * statistics.median(seconds), *scores]

    names = sorted(workload.options.models or station.recogniser.names)
    rows = [row("Lineament", ours, names)]
    if with_peers:
        seen = Counter(part.model for parts in truth for part in parts)
        taught = sorted(names, key=lambda name: -seen[name])[:MODELS_IN_VIEW]
        library, optics = Library(workload.library), Optics.of(px_per_mm=workload.optics.px_per_mm)
        samples = {name: library.lesson(name).sample(optics) for name in taught}
        for matcher, teach in peers.available().items():
            try:
                rows.append(row(f"OpenCV {matcher}", teach(samples), taught))
            except cv2.error as error:
                console.warn(f"OpenCV's {matcher} cannot take these models or frames: {error.err}")
    against = "the truth" if workload.truth else "Lineament's answers"
    header = ("matcher", "models", "ms", "parts", "found", "wrong", "error px")
    return Table("matchers", f"Matchers on {console.counted(len(images), 'frame')}, against {against}", header, rows)
