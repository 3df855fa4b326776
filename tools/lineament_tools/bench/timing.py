"""Time a workload. Run this in a fresh process, so that the memory figures count nothing else."""

from __future__ import annotations

import itertools
import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from statistics import fmean
from typing import NamedTuple

import numpy as np

from lineament import Library, LineamentError, Recogniser, Result, Station
from lineament.runtime.arrays import Grey
from lineament.runtime.parallel import CORES, map_in_threads
from lineament.track.tracker import Tracker
from lineament.warm_up import load_kernels
from lineament_tools.bench.bandwidth import WHOLE_SEARCH, bandwidth_table
from lineament_tools.bench.comparison import compare
from lineament_tools.bench.memory import memory_mb
from lineament_tools.bench.workload import Workload
from lineament_tools.output.study_report import Plot, ReportTable, StudyReport, TableCell
from lineament_tools.terminal import console

# The search is timed at these widths and heights in pixels.
FRAME_SIZES = ((320, 240), (640, 480), (1280, 1024), (2448, 2048), (5472, 3648))
FRAMES_PER_SIZE = 3  # This many frames are timed at each size.
LIBRARY_STEPS = (1, 3)  # Library sizes are these multiples of each power of ten.


class TimedSearch(NamedTuple):
    ms: float
    result: Result


def measure(workload: Workload, *, with_peers: bool, vary_sizes: bool, min_seconds: float) -> StudyReport:
    """Run the benchmark. For each figure, the frames are searched repeatedly for at least `min_seconds`."""
    load_kernels([workload.options.method])
    empty_mb = memory_mb("VmRSS")
    start = time.perf_counter()
    station = Library(workload.library).station(workload.optics)
    load_s = time.perf_counter() - start
    loaded_mb = memory_mb("VmRSS")
    find = partial(station.find, options=workload.options)
    # Peak memory is measured with one frame at a time, as from a camera. This also warms up the search.
    for file in workload.frames:
        image = workload.read(file)
        try:
            workload.optics.check_size(*image.shape[1::-1])
        except LineamentError as error:
            raise LineamentError(f"{file}: {error}") from error
        find(image)
    memory = [len(station.recogniser.names), load_s, empty_mb, loaded_mb, memory_mb("VmHWM")]
    images = [workload.read(file) for file in workload.frames]
    searches = _repeat_for(lambda: _time_searches(find, images), min_seconds)
    tables = [
        ReportTable(
            "library", "Loading and memory", ("models", "load s", "MB before", "MB loaded", "MB peak"), [memory]
        ),
        _speed_table(workload, station, images, searches, min_seconds),
        _stage_table(searches),
        bandwidth_table(station.recogniser, images, workload.options, _mean_ms(searches)),
        compare(workload, station, images, with_peers=with_peers),
    ]
    if not vary_sizes:
        return StudyReport(tables, [])
    scaling = [_by_library_size(workload, station, images, searches, min_seconds)]
    if not workload.optics.rectifier:  # a calibration holds for one size of frame
        scaling.append(_by_frame_size(find, images, min_seconds))
    return StudyReport([*tables, *scaling], [_plot(table) for table in scaling])


def _time_searches(find: Callable[[Grey], Result], images: Iterable[Grey]) -> Iterator[TimedSearch]:
    """Search each image once, and yield the time and the result."""
    for image in images:
        start = time.perf_counter()
        result = find(image)
        yield TimedSearch(1000 * (time.perf_counter() - start), result)


def _repeat_for(one_round: Callable[[], Iterable[TimedSearch]], min_seconds: float) -> list[TimedSearch]:
    """Run a round of searches once, and then again until `min_seconds` have passed."""
    end = time.perf_counter() + min_seconds
    searches = list(one_round())
    while time.perf_counter() < end:
        searches += one_round()
    return searches


def _summary(searches: Sequence[TimedSearch]) -> list[TableCell]:
    """Return the median time, its 95th percentile, and the mean number of detections in a frame."""
    median, p95 = np.percentile([search.ms for search in searches], (50, 95)).tolist()
    return [median, p95, fmean(len(search.result.detections) for search in searches)]


def _speed_table(
    workload: Workload, station: Station, images: Sequence[Grey], searches: Sequence[TimedSearch], min_seconds: float
) -> ReportTable:
    """Tabulate the frame rate without tracking, on all cores at once, and with tracking."""

    def row(case: str, searches: Sequence[TimedSearch], seconds: float | None = None) -> list[TableCell]:
        return [case, len(searches) / (seconds or sum(search.ms for search in searches) / 1000), *_summary(searches)]

    find = partial(station.find, options=workload.options)
    rows = [row("each frame afresh", searches)]
    start = time.perf_counter()
    if CORES > 1:
        by_thread = map_in_threads(
            lambda _: _repeat_for(lambda: _time_searches(find, images), min_seconds), range(CORES)
        )
        rows.append(row(f"afresh, {CORES} threads", [*itertools.chain(*by_thread)], time.perf_counter() - start))
    if len(workload.sequence) > 1:
        sequence = images if workload.sequence == workload.frames else [*map(workload.read, workload.sequence)]
        tracked = _repeat_for(lambda: [*_time_searches(partial(find, tracker=Tracker()), sequence)][1:], min_seconds)
        rows.append(row("in turn, tracked", tracked))
    sizes = {f"{image.shape[1]}×{image.shape[0]}" for image in images}
    title = f"{console.format_count(len(images), 'frame')} of {sizes.pop() if len(sizes) == 1 else 'several sizes'}"
    if incomplete := sum(not search.result.complete for search in searches[: len(images)]):
        title += f"; the search was cut short in {incomplete}"
    return ReportTable("speed", title, ("search", "frames/s", "ms", "ms 95%", "parts"), rows)


def _mean_ms(searches: Sequence[TimedSearch]) -> dict[str, float]:
    """Return the mean time of each stage and of the whole search, by name."""
    means: dict[str, float] = defaultdict(float)
    for search in searches:
        for name, stage in search.result.stages.items():
            means[name] += 1000 * stage.seconds / len(searches)
    return {**means, WHOLE_SEARCH: fmean(search.ms for search in searches)}


def _stage_table(searches: Sequence[TimedSearch]) -> ReportTable:
    """Tabulate each stage's mean time and the mean number of items that it passes on."""
    means = _mean_ms(searches)
    whole_ms = means.pop(WHOLE_SEARCH)

    def passed_on(name: str) -> float:
        return fmean(search.result.stages[name].count if name in search.result.stages else 0 for search in searches)

    rows: list[list[TableCell]] = [[name, ms, 100 * ms / whole_ms, passed_on(name)] for name, ms in means.items()]
    rest_ms = whole_ms - sum(means.values())
    rows.append(["other", rest_ms, 100 * rest_ms / whole_ms, None])
    return ReportTable("stages", "Means by stage, without tracking", ("stage", "ms", "share %", "passed on"), rows)


def _by_library_size(
    workload: Workload, station: Station, images: Sequence[Grey], searches: Sequence[TimedSearch], min_seconds: float
) -> ReportTable:
    """Tabulate the time by library size. Every library holds the models in the frames, so each finds the same."""
    needed = {part.model for search in searches for part in search.result.detections}
    needed.update(workload.options.models or ())
    names = sorted(station.recogniser.names, key=lambda name: name not in needed)
    steps = (step * 10**power for power in range(len(str(len(names)))) for step in LIBRARY_STEPS)
    counts = sorted({max(len(needed), 1), len(names), *(n for n in steps if 2 * len(needed) <= n <= len(names) / 2)})
    rows: list[list[TableCell]] = []
    for count in console.progress(counts, len(counts), "Library sizes", "sizes"):
        models = Library(workload.library).models(names[:count], workload.optics)
        smaller_station = replace(station, recogniser=Recogniser(models, station.recogniser.plane))
        rows.append(
            [count, *_time_after_warm_up(partial(smaller_station.find, options=workload.options), images, min_seconds)]
        )
    return ReportTable("library-size", "By library size", ("models", "ms", "ms 95%", "parts"), rows)


def _by_frame_size(find: Callable[[Grey], Result], images: Sequence[Grey], min_seconds: float) -> ReportTable:
    """Tabulate the time by frame size. Frames are cropped or tiled, so the parts keep their size and density."""
    rows: list[list[TableCell]] = []
    for width, height in console.progress(FRAME_SIZES, len(FRAME_SIZES), "Frame sizes", "sizes"):
        resized = [
            image[np.ix_(np.arange(height) % image.shape[0], np.arange(width) % image.shape[1])]
            for image in images[:FRAMES_PER_SIZE]
        ]
        rows.append([width * height / 1e6, *_time_after_warm_up(find, resized, min_seconds), f"{width}×{height}"])
    return ReportTable("frame-size", "By frame size", ("megapixels", "ms", "ms 95%", "parts", "size"), rows)


def _time_after_warm_up(find: Callable[[Grey], Result], images: Sequence[Grey], min_seconds: float) -> list[TableCell]:
    """Search once without timing, and then return the summary of repeated searches."""
    find(images[0])
    return _summary(_repeat_for(lambda: _time_searches(find, images), min_seconds / 2))


def _plot(table: ReportTable) -> Plot:
    """Plot a scaling table's median and 95th percentile against its first column."""
    xs, medians, p95 = np.array([row[:3] for row in table.rows], float).T.tolist()
    curves = {"median": medians, "95th percentile": p95}
    return Plot(table.name, table.header[0], "ms a frame", xs, {table.title: curves}, logarithmic=True)
