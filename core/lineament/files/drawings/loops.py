"""Loose strokes joined into closed loops.

Strokes that meet end to end are joined first, whatever crosses them, so centre lines, bend lines and exploded
dimensions stay apart. What is left may still close where strokes overlap or end on each other's sides.
"""

from __future__ import annotations

from collections import defaultdict
from itertools import pairwise
from typing import Any

import numpy as np
import shapely
from shapely import Polygon

from lineament.errors import LineamentError
from lineament.runtime.arrays import Flags, Floats, Ints, Table

ROUNDING = 1e-4  # of the gap: ends this close are the same point
MAX_CONTACTS = 1_000_000  # pairs of strokes that touch or cross
MAX_CROSSINGS = 50_000  # likewise within one tangle, beyond the joints that any chain has


def join(strokes: list[Floats], gap: float) -> tuple[list[Polygon], Table]:
    """The loops, each as a polygon without holes, and the line strings that belong to none."""
    lines = _distinct(strokes, gap * ROUNDING)
    closed = shapely.is_closed(lines)
    chains = np.concatenate([lines[closed], merged(lines[~closed])])
    chains = chains[shapely.length(chains) > gap]
    closed = shapely.is_closed(chains)
    loops = [loop for chain in chains[closed] for loop in _enclosed([chain], gap)]
    loose = chains[~closed]
    for end_to_end in (True, False):
        if len(loose):
            found, loose = _close(loose, gap, end_to_end)
            loops += found
    return loops, loose


def merged(lines: Table) -> Table:
    """Line strings run together wherever just two of them share an end."""
    return shapely.get_parts(shapely.line_merge(shapely.multilinestrings(lines))) if len(lines) else lines


def ends_of(lines: Table) -> Table:
    """(n, 2) points: the first and the last of each line."""
    return np.column_stack([shapely.get_point(lines, 0), shapely.get_point(lines, -1)])


def faces_of(lines: Any, gap: float) -> Table:
    """The areas that lines enclose, wherever they meet or cross."""
    pieces = []  # a line that crosses itself is counted side by side
    for line in lines:
        points = shapely.get_coordinates(line)
        pieces += [line] if line.is_simple else list(map(shapely.LineString, pairwise(points)))
    contacts(pieces, pieces, 0, MAX_CROSSINGS + 3 * len(pieces))
    noded = shapely.union_all(lines, grid_size=gap * ROUNDING)
    return shapely.get_parts(shapely.polygonize([noded]))


def contacts(these: Any, those: Any, gap: float, limit: int = MAX_CONTACTS) -> Ints:
    """(2, n) indices of the pairs that come within the gap of each other."""
    tree, found, count, batch = shapely.STRtree(those), [np.empty((2, 0), int)], 0, 64
    for start in range(0, len(these), batch):
        some = these[start : start + batch]
        pairs = tree.query(some, "dwithin", gap) if gap else tree.query(some, "intersects")
        found.append(pairs + np.array([[start], [0]]))
        if (count := count + pairs.shape[1]) > limit:
            raise LineamentError(f"the drawing's lines meet more than the limit of {limit:,} times")
    return np.hstack(found)


def _distinct(strokes: list[Floats], grid: float) -> Table:
    """The strokes on a fine grid, without those that are drawn twice."""
    counts = np.array([len(stroke) for stroke in strokes])
    points, starts = np.round(np.concatenate(strokes) / grid), np.cumsum(counts) - counts
    first, last = points[starts], points[starts + counts - 1]
    keys = np.column_stack([first + last, np.abs(first - last), np.add.reduceat(points, starts), counts])
    keys = np.column_stack([keys, np.sign(first - last).prod(axis=1)])
    lines = np.asarray(shapely.linestrings(points * grid, indices=np.repeat(np.arange(len(counts)), counts)))
    lines = lines[np.unique(keys, axis=0, return_index=True)[1]]
    return lines[shapely.length(lines) > 0]


def _close(lines: Table, gap: float, end_to_end: bool) -> tuple[list[Polygon], Table]:
    """Loops of the lines whose ends both rest on other such lines, and the lines that they leave over."""
    ends = ends_of(lines).ravel()
    end, target = contacts(ends, ends, gap)
    end, target = end[end != target], target[end != target]
    support, rest = target // 2, ends[target]
    if not end_to_end:
        resting, line = contacts(ends, lines, gap)
        resting, line = resting[resting // 2 != line], line[resting // 2 != line]
        end, support, rest = np.r_[end, resting], np.r_[support, line], np.concatenate([rest, lines[line]])
    alive = _supported(len(lines), end, support)
    live = alive[end // 2] & alive[support]
    end, support, rest = end[live], support[live], rest[live]
    group = _groups(len(lines), end // 2, support)
    members = defaultdict(list)
    for index in np.flatnonzero(alive):
        members[group[index]].append(index)
    bridges: dict[int, list[Any]] = defaultdict(list)
    for index, bridge in zip(end // 2, _overshot(shapely.shortest_line(ends[end], rest), gap), strict=True):
        bridges[group[index]] += [bridge] if bridge else []
    loops = []
    for label, indices in members.items():
        found = _enclosed([*lines[indices], *bridges[label]], gap)
        # Copies of an open stroke rest on each other, and enclose nothing.
        alive[indices] = shapely.covers(shapely.union_all(found).buffer(gap), lines[indices])
        loops += found
    return loops, lines[~alive]


def _overshot(bridges: Table, gap: float) -> list[Any]:
    """Each bridge made a little longer, so that rounding cannot leave it short of its line; None for no bridge."""
    points = shapely.get_coordinates(bridges).reshape(-1, 2, 2)
    runs, lengths = points[:, 1] - points[:, 0], shapely.length(bridges)
    return [
        shapely.LineString([*pair, pair[1] + run * (4 * gap * ROUNDING / length)]) if length else None
        for pair, run, length in zip(points, runs, lengths, strict=True)
    ]


def _supported(count: int, ends: Ints, supports: Ints) -> Flags:
    """Which lines remain when those with a free end are taken away, again and again."""
    holds = np.bincount(ends, minlength=2 * count)
    held = defaultdict(list)
    for end, support in zip(ends.tolist(), supports.tolist(), strict=True):
        held[support].append(end)
    alive: Flags = holds.reshape(-1, 2).min(axis=1) > 0
    fallen = np.flatnonzero(~alive).tolist()
    while fallen:
        for end in held[fallen.pop()]:
            holds[end] -= 1
            if not holds[end] and alive[end // 2]:
                alive[end // 2] = False
                fallen.append(end // 2)
    return alive


def _groups(count: int, these: Ints, those: Ints) -> Ints:
    """A label for each line, shared by those that are linked."""
    from scipy.sparse import coo_array, csgraph  # slow to import, and clean drawings never come here

    return csgraph.connected_components(coo_array((np.ones(len(these)), (these, those)), (count, count)).tocsr())[1]


def _enclosed(lines: list[Any], gap: float) -> list[Polygon]:
    """The loops in one connected tangle: its outer boundary, and the areas inside that keep clear of that."""
    if len(lines) == 1 and lines[0].is_ring:
        loops = [Polygon(shapely.get_coordinates(lines[0]))]
    else:
        loops, faces = [], faces_of(lines, gap)
        while len(faces):
            outer = [Polygon(each.exterior) for each in shapely.get_parts(shapely.union_all(faces))]
            loops += outer
            boundary = shapely.multilinestrings([each.exterior for each in outer])
            faces = faces[~shapely.dwithin(faces, boundary, gap)]
    return [loop for loop in loops if loop.area > loop.length * gap / 4]  # the rest are slivers between doubled strokes
