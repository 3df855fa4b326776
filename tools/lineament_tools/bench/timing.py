"""Times a workload. It is meant for a fresh process, whose memory then holds nothing else."""

from __future__ import annotations

import itertools
import re
import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from statistics import fmean
from typing import NamedTuple

import numpy as np

from lineament import Library, LineamentError, Recogniser, Result, Station, read_picture
from lineament.runtime.arrays import Grey
from lineament.runtime.parallel import CORES, map_in_threads
from lineament.track.tracker import Tracker
from lineament.warm_up import load_kernels
from lineament_tools.bench.bandwidth import WHOLE_SEARCH, bandwidth
from lineament_tools.bench.comparison import compare
from lineament_tools.bench.workload import Workload
from lineament_tools.output.study_report import Cell, Plot, StudyReport, Table
from lineament_tools.terminal import console

FRAME_SIZES = ((320, 240), (640, 480), (1280, 1024), (2448, 2048), (5472, 3648))
FRAMES_OF_PER_SIZE = 3
LIBRARY_STEPS = (1, 3)  # in each power of ten


class Lap(NamedTuple):
    ms: float
    result: Result


def measure(workload: Workload, *, with_peers: bool, sweeps: bool, least_s: float) -> StudyReport:
    """For each figure, the frames are searched again and again for `least_s`."""
    load_kernels([workload.options.method])
    empty_mb, start = _memory_mb("VmRSS"), time.perf_counter()
    station = Library(workload.library).station(workload.optics)
    load_s, loaded_mb = time.perf_counter() - start, _memory_mb("VmRSS")
    find = partial(station.find, options=workload.options)
    for file in workload.frames:  # one at a time, as from a camera; this also warms what a first search loads
        image = read_picture(file)
        try:
            workload.optics.check_size(*image.shape[::-1])
        except LineamentError as error:
            raise LineamentError(f"{file}: {error}") from error
        find(image)
    memory = [len(station.recogniser.names), load_s, empty_mb, loaded_mb, _memory_mb("VmHWM")]
    images = [read_picture(file) for file in workload.frames]
    laps = _repeated(lambda: _laps(find, images), least_s)
    tables = [
        Table("library", "Loading and memory", ("models", "load s", "MB before", "MB loaded", "MB peak"), [memory]),
        _speeds(workload, station, images, laps, least_s),
        _stages(laps),
        bandwidth(station.recogniser, images, workload.options, _mean_ms(laps)),
        compare(workload, station, images, with_peers=with_peers),
    ]
    if not sweeps:
        return StudyReport(tables, [])
    swept = [_by_library_size(workload, station, images, laps, least_s)]
    if not workload.optics.rectifier:  # a calibration holds for one size of frame
        swept.append(_by_frame_size(find, images, least_s))
    return StudyReport([*tables, *swept], [_plot(table) for table in swept])


def _memory_mb(kind: str) -> float:
    return int(re.findall(rf"{kind}:\s*(\d+) kB", Path("/proc/self/status").read_text())[0]) * 1024 / 1e6


def _laps(find: Callable[[Grey], Result], images: Iterable[Grey]) -> Iterator[Lap]:
    for image in images:
        start = time.perf_counter()
        result = find(image)
        yield Lap(1000 * (time.perf_counter() - start), result)


def _repeated(one_round: Callable[[], Iterable[Lap]], least_s: float) -> list[Lap]:
    end, laps = time.perf_counter() + least_s, list(one_round())
    while time.perf_counter() < end:
        laps += one_round()
    return laps


def _summary(laps: Sequence[Lap]) -> list[Cell]:
    """The median time, the 95th percentile, and the parts found in a frame."""
    median, slow = np.percentile([lap.ms for lap in laps], (50, 95)).tolist()
    return [median, slow, fmean(len(lap.result.detections) for lap in laps)]


def _speeds(workload: Workload, station: Station, images: Sequence[Grey], laps: Sequence[Lap], least_s: float) -> Table:
    def row(case: str, laps: Sequence[Lap], seconds: float | None = None) -> list[Cell]:
        return [case, len(laps) / (seconds or sum(lap.ms for lap in laps) / 1000), *_summary(laps)]

    find = partial(station.find, options=workload.options)
    rows, start = [row("each frame afresh", laps)], time.perf_counter()
    if CORES > 1:
        shares = map_in_threads(lambda _: _repeated(lambda: _laps(find, images), least_s), range(CORES))
        rows.append(row(f"afresh, {CORES} threads", [*itertools.chain(*shares)], time.perf_counter() - start))
    if len(workload.sequence) > 1:
        sequence = images if workload.sequence == workload.frames else [*map(read_picture, workload.sequence)]
        tracked = _repeated(lambda: [*_laps(partial(find, tracker=Tracker()), sequence)][1:], least_s)
        rows.append(row("in turn, tracked", tracked))
    sizes = {f"{image.shape[1]}×{image.shape[0]}" for image in images}
    title = f"{console.counted(len(images), 'frame')} of {sizes.pop() if len(sizes) == 1 else 'several sizes'}"
    if cut := sum(not lap.result.complete for lap in laps[: len(images)]):
        title += f"; the search was cut short in {cut}"
    return Table("speed", title, ("search", "frames/s", "ms", "ms 95%", "parts"), rows)


def _mean_ms(laps: Sequence[Lap]) -> dict[str, float]:
    """Of each stage, and last of the whole search."""
    means: dict[str, float] = defaultdict(float)
    for lap in laps:
        for name, stage in lap.result.stages.items():
            means[name] += 1000 * stage.seconds / len(laps)
    return {**means, WHOLE_SEARCH: fmean(lap.ms for lap in laps)}


def _stages(laps: Sequence[Lap]) -> Table:
    means = _mean_ms(laps)
    whole_ms = means.pop(WHOLE_SEARCH)

    def passed_on(name: str) -> float:
        return sum(lap.result.stages[name].count for lap in laps if name in lap.result.stages) / len(laps)

    rows: list[list[Cell]] = [[name, ms, 100 * ms / whole_ms, passed_on(name)] for name, ms in means.items()]
    rest_ms = whole_ms - sum(means.values())
    rows.append(["other", rest_ms, 100 * rest_ms / whole_ms, None])
    return Table("stages", "Means by stage, each frame afresh", ("stage", "ms", "share %", "passed on"), rows)


def _by_library_size(
    workload: Workload, station: Station, images: Sequence[Grey], laps: Sequence[Lap], least_s: float
) -> Table:
    """Every library holds the models that are in the frames, so that each search has the same to find."""
    needed = {part.model for lap in laps for part in lap.result.detections} | (workload.options.models or set())
    names = sorted(station.recogniser.names, key=lambda name: name not in needed)
    steps = (step * 10**power for power in range(len(str(len(names)))) for step in LIBRARY_STEPS)
    counts = sorted({max(len(needed), 1), len(names), *(n for n in steps if 2 * len(needed) <= n <= len(names) / 2)})
    rows: list[list[Cell]] = []
    for count in console.progress(counts, len(counts), "Library sizes", "sizes"):
        models = Library(workload.library).models(names[:count], workload.optics)
        some = replace(station, recogniser=Recogniser(models, station.recogniser.plane))
        rows.append([count, *_steady(partial(some.find, options=workload.options), images, least_s)])
    return Table("library-size", "By library size", ("models", "ms", "ms 95%", "parts"), rows)


def _by_frame_size(find: Callable[[Grey], Result], images: Sequence[Grey], least_s: float) -> Table:
    """Frames are cut down or tiled, so that the parts keep their size and their density."""
    rows: list[list[Cell]] = []
    for width, height in console.progress(FRAME_SIZES, len(FRAME_SIZES), "Frame sizes", "sizes"):
        resized = [
            np.tile(image, (-(-height // image.shape[0]), -(-width // image.shape[1])))[:height, :width].copy()
            for image in images[:FRAMES_OF_PER_SIZE]
        ]
        rows.append([width * height / 1e6, *_steady(find, resized, least_s), f"{width}×{height}"])
    return Table("frame-size", "By frame size", ("megapixels", "ms", "ms 95%", "parts", "size"), rows)


def _steady(find: Callable[[Grey], Result], images: Sequence[Grey], least_s: float) -> list[Cell]:
    find(images[0])
    return _summary(_repeated(lambda: _laps(find, images), least_s / 2))


def _plot(table: Table) -> Plot:
    xs, medians, slow = np.array([row[:3] for row in table.rows], float).T.tolist()
    curves = {"median": medians, "95th percentile": slow}
    return Plot(table.name, table.header[0], "ms a frame", xs, {table.title: curves}, logarithmic=True)
