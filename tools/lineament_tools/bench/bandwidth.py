"""How far the stages that pass over a frame are from the speed of the machine's memory."""

from __future__ import annotations

import timeit
from collections.abc import Mapping, Sequence

import numpy as np

from lineament import Recogniser, SearchOptions
from lineament.propose.indexed.lookup import WHOLE_FRAME_LEVEL
from lineament.runtime.arrays import Grey
from lineament_tools.output.study_report import Cell, Table

COPIED_BYTES, COPIES = 128_000_000, 5  # more than a processor's cache holds; the quickest copy counts
WHOLE_SEARCH = "whole search"


def bandwidth(recogniser: Recogniser, images: Sequence[Grey], options: SearchOptions, ms: Mapping[str, float]) -> Table:
    """`ms` has the mean time of each stage, and of `WHOLE_SEARCH`."""
    source, target = np.ones((2, COPIED_BYTES), np.uint8)
    copy_ms = 1000 * min(timeit.repeat(lambda: np.copyto(target, source), number=1, repeat=COPIES))
    touched = [_least_bytes(recogniser, image, options) for image in images]

    def row(name: str, count: float, its_ms: float) -> list[Cell]:
        return [name, count / 1e6, its_ms, count / its_ms / 1e6, its_ms / count / (copy_ms / (2 * COPIED_BYTES))]

    means = {name: float(np.mean([frame[name] for frame in touched])) for name in touched[0]}
    rows = [row(name, count, ms[name]) for name, count in means.items() if count and name in ms]
    header = ("stage", "MB", "ms", "GB/s", "times the limit")
    return Table(
        "bandwidth", "Against the speed of memory", header, [row("a plain copy", 2 * COPIED_BYTES, copy_ms), *rows]
    )


def _least_bytes(recogniser: Recogniser, image: Grey, options: SearchOptions) -> dict[str, int]:
    """The frame is read and each level written once; the levels that are traced everywhere are read once more."""
    search = recogniser.start_search(image, options)
    recogniser.run(search)
    levels, sharp, _ = search.pattern.pyramid
    pyramid = sharp.size + sum(level.size for level in levels if level is not sharp)
    traced = [] if options.region else [level for level in search.pattern.traced if level >= WHOLE_FRAME_LEVEL]
    contours = sum(levels[level].size for level in traced)
    return {"pyramid": pyramid, "contours": contours, WHOLE_SEARCH: pyramid + contours}
