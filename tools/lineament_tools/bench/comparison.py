"""Compare the speed and accuracy of Lineament and of OpenCV's matchers on the same frames."""

from __future__ import annotations

import math
import statistics
import time
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import cv2

from lineament import Library, Optics, Station
from lineament.files.pictures import to_grey
from lineament.records import wrap_degrees
from lineament.runtime.arrays import Grey
from lineament_tools.bench import peers
from lineament_tools.bench.workload import MODELS_IN_VIEW, ModelPose, Workload
from lineament_tools.output.study_report import ReportTable, TableCell
from lineament_tools.terminal import console

FRAMES = 4  # Only this many frames are used, because some matchers take seconds for each.
MAX_ERROR_PX = 8.0  # A correct detection lies at most this far from the true position.
MAX_ERROR_DEG = 8.0  # A correct detection's angle differs from the true one by at most this.

PartsByFrame = Sequence[Sequence[ModelPose]]  # There is one inner sequence for each frame.


class DetectionScore(NamedTuple):
    """The numbers of true parts, of those found and of wrong detections."""

    parts: int
    found: int
    wrong: int
    error_px: float | None  # This is the median position error of the parts that were found.


def score_detections(
    reported: PartsByFrame, truth: PartsByFrame, symmetric: frozenset[str] = frozenset()
) -> DetectionScore:
    """Score detections against the truth. A duplicate is wrong, and the angles of `symmetric` models are ignored."""
    errors = []
    for reports, parts in zip(reported, truth, strict=True):
        unmatched = list(parts)
        for name, pose in reports:
            candidates = (
                (math.hypot(pose.x - part.pose.x, pose.y - part.pose.y), number)
                for number, part in enumerate(unmatched)
                if part.model == name
                and (name in symmetric or abs(wrap_degrees(pose.angle - part.pose.angle)) <= MAX_ERROR_DEG)
            )
            error, number = min(candidates, default=(math.inf, 0))
            if error <= MAX_ERROR_PX:
                errors.append(error)
                del unmatched[number]
    wrong = sum(map(len, reported)) - len(errors)
    return DetectionScore(sum(map(len, truth)), len(errors), wrong, statistics.median(errors) if errors else None)


def compare(workload: Workload, station: Station, images: Sequence[Grey], *, with_peers: bool) -> ReportTable:
    """Tabulate each matcher's time and accuracy. Without ground truth, Lineament's own results serve as the truth."""
    images = images[:FRAMES]
    symmetric: set[str] = set()

    def find_with_lineament(image: Grey) -> list[ModelPose]:
        detections = station.find(image, workload.options).detections
        symmetric.update(part.model for part in detections if part.symmetry != 1)
        return [ModelPose(part.model, part.pose) for part in detections]

    truth = (workload.truth or [find_with_lineament(image) for image in images])[:FRAMES]

    def row(matcher: str, find: peers.Find, known: Sequence[str]) -> list[TableCell]:
        """Time and score one matcher, which has been taught the `known` models."""
        reported = []
        seconds = []
        frames = images if find is find_with_lineament else [*map(to_grey, images)]
        for image in console.progress(frames, len(frames), matcher, "frames"):
            start = time.perf_counter()
            reported.append(find(image))
            seconds.append(time.perf_counter() - start)
        findable = [[part for part in parts if part.model in known] for parts in truth]
        scores: Sequence[TableCell] = score_detections(reported, findable, frozenset(symmetric))
        if find is find_with_lineament and not workload.truth:
            scores = scores[0], None, None, None
        return [matcher, len(known), 1000 * statistics.median(seconds), *scores]

    names = sorted(workload.options.models or station.recogniser.names)
    rows = [row("Lineament", find_with_lineament, names)]
    if with_peers:
        seen = Counter(part.model for parts in truth for part in parts)
        taught = sorted(names, key=lambda name: -seen[name])[:MODELS_IN_VIEW]
        library = Library(workload.library)
        optics = Optics.of(px_per_mm=workload.optics.px_per_mm)
        samples = {name: library.lesson(name).sample(optics) for name in taught}
        for matcher, teach in peers.available().items():
            try:
                rows.append(row(f"OpenCV {matcher}", teach(samples), taught))
            except cv2.error as error:
                console.warn(f"OpenCV's {matcher} cannot take these models or frames: {error.err}")
    against = "the truth" if workload.truth else "Lineament's answers"
    header = ("matcher", "models", "ms", "parts", "found", "wrong", "error px")
    return ReportTable(
        "matchers", f"Matchers on {console.format_count(len(images), 'frame')}, against {against}", header, rows
    )
