"""Compare the stages that read the whole frame with the machine's memory bandwidth."""

from __future__ import annotations

import timeit
from collections.abc import Mapping, Sequence

import numpy as np

from lineament import Recogniser, SearchOptions
from lineament.propose.indexed.lookup import WHOLE_FRAME_LEVEL
from lineament.runtime.arrays import Grey
from lineament_tools.output.study_report import ReportTable, TableCell

COPIED_BYTES = 128_000_000  # The reference copy is larger than any processor's cache.
COPIES = 5  # The fastest of this many copies counts.
WHOLE_SEARCH = "whole search"


def bandwidth_table(
    recogniser: Recogniser, images: Sequence[Grey], options: SearchOptions, ms: Mapping[str, float]
) -> ReportTable:
    """Tabulate each stage's throughput beside that of a plain copy.

    `ms` holds the mean time of each stage and of `WHOLE_SEARCH`.
    """
    source, target = np.ones((2, COPIED_BYTES), np.uint8)
    copy_ms = 1000 * min(timeit.repeat(lambda: np.copyto(target, source), number=1, repeat=COPIES))
    touched = [_min_bytes_touched(recogniser, image, options) for image in images]

    def row(name: str, byte_count: float, stage_ms: float) -> list[TableCell]:
        limit_ms = copy_ms * byte_count / (2 * COPIED_BYTES)
        return [name, byte_count / 1e6, stage_ms, byte_count / stage_ms / 1e6, stage_ms / limit_ms]

    means = {name: float(np.mean([frame[name] for frame in touched])) for name in touched[0]}
    rows = [row(name, byte_count, ms[name]) for name, byte_count in means.items() if byte_count and name in ms]
    header = ("stage", "MB", "ms", "GB/s", "times the limit")
    return ReportTable(
        "bandwidth", "Against the speed of memory", header, [row("a plain copy", 2 * COPIED_BYTES, copy_ms), *rows]
    )


def _min_bytes_touched(recogniser: Recogniser, image: Grey, options: SearchOptions) -> dict[str, int]:
    """Return the bytes that each stage must read or write.

    The frame is read once and each pyramid level is written once. Levels whose contours are traced everywhere are read
    once more.
    """
    search = recogniser.start_search(image, options)
    recogniser.run(search)
    levels, frame, _ = search.pattern.pyramid
    pyramid = frame.size + sum(level.size for level in levels if level is not frame)
    traced = [] if options.region else [level for level in search.pattern.traced if level >= WHOLE_FRAME_LEVEL]
    contours = sum(levels[level].size for level in traced)
    return {"pyramid": pyramid, "contours": contours, WHOLE_SEARCH: pyramid + contours}
