"""Joins loose strokes into closed loops.

Strokes that meet end to end are joined first, whatever crosses them, so centre lines, bend lines and exploded
dimensions stay apart. What is left may still close where strokes overlap or end on each other's sides. Throughout,
`gap` is the largest distance across which two strokes are joined.
"""

from __future__ import annotations

import math
from collections import defaultdict
from itertools import pairwise
from typing import Any

import numpy as np
import shapely
from shapely import Polygon
from shapely.geometry.base import BaseGeometry

from lineament.errors import LineamentError
from lineament.runtime.arrays import Flags, Floats, Ints, Table

GRID_SHARE = 1e-4  # Coordinates are rounded to this share of the gap, so that nearly equal ends become equal.
MAX_CONTACTS = 1_000_000  # At most this many pairs of strokes may touch or cross.
MAX_CROSSINGS = 50_000  # One connected group may have this many contacts beyond the joints that any chain has.
BOX_AREA_SHARE = 0.999  # A loop that fills this share of its bounding box is a rectangle.
MIN_CIRCULARITY = 0.99  # A loop with a higher 4π · area / perimeter² is a circle.
CLIP_MARGIN_SHARE = 1e-6  # A line may leave its clip area by this share of its own length, as rounding makes it do.


def join_strokes(strokes: list[Floats], gap: float) -> tuple[list[Polygon], Table]:
    """Return the loops, each as a polygon without holes, and the line strings that belong to none."""
    lines = _distinct_lines(strokes, gap * GRID_SHARE)
    closed = shapely.is_closed(lines)
    chains = np.concatenate([lines[closed], merge_lines(lines[~closed])])
    chains = chains[shapely.length(chains) > gap]
    closed = shapely.is_closed(chains)
    loops = [loop for chain in chains[closed] for loop in _enclosed_loops([chain], gap)]
    loose = chains[~closed]
    for end_to_end in (True, False):
        if len(loose):
            found, loose = _close_loops(loose, gap, end_to_end)
            loops += found
    return loops, loose


def close_small_gaps(chains: Table, gap: float) -> tuple[list[Polygon], Table, Table]:
    """Return the loops that open chains form across a wider gap, the chains left over, and the ends joined."""
    if not len(chains):
        return [], chains, chains
    loops, loose = _close_loops(chains, gap, end_to_end=True)
    ends = ends_of(chains).ravel()
    return loops, loose, ends[shapely.dwithin(shapely.MultiLineString([loop.exterior for loop in loops]), ends, gap)]


def is_box(area: BaseGeometry) -> bool:
    """Return whether an area is a rectangle whose sides run along the axes."""
    return area.area > BOX_AREA_SHARE * area.envelope.area


def is_round(area: BaseGeometry) -> bool:
    """Return whether an area is a disc."""
    return 4 * math.pi * area.area > MIN_CIRCULARITY * area.length**2


def clip_line(points: Floats, area: BaseGeometry, margin: float = 0.0) -> list[Floats]:
    """Return the pieces of a line within an area. One that leaves it by at most the margin is returned itself."""
    if len(points) < 2:
        return []
    line = shapely.LineString(points)
    if area.covers(line) or area.buffer(margin + CLIP_MARGIN_SHARE * line.length, join_style="mitre").covers(line):
        return [points]
    pieces = shapely.get_parts(line.intersection(area))
    return [shapely.get_coordinates(piece, include_z=line.has_z) for piece in pieces if piece.length]


def merge_lines(lines: Table) -> Table:
    """Merge line strings wherever exactly two of them share an end."""
    return shapely.get_parts(shapely.line_merge(shapely.multilinestrings(lines))) if len(lines) else lines


def ends_of(lines: Table) -> Table:
    """Return the first and the last point of each line, with shape (n, 2)."""
    return np.column_stack([shapely.get_point(lines, 0), shapely.get_point(lines, -1)])


def enclosed_areas(lines: Any, gap: float) -> Table:
    """Return the areas that lines enclose, wherever they meet or cross."""
    segments = []  # A line that crosses itself is counted segment by segment.
    for line in lines:
        points = shapely.get_coordinates(line)
        segments += [line] if line.is_simple else list(map(shapely.LineString, pairwise(points)))
    contacts(segments, segments, 0, MAX_CROSSINGS + 3 * len(segments))
    noded = shapely.union_all(lines, grid_size=gap * GRID_SHARE)
    return shapely.get_parts(shapely.polygonize([noded]))


def contacts(these: Any, those: Any, gap: float, limit: int = MAX_CONTACTS) -> Ints:
    """Return the (2, n) indices of the pairs of geometries that come within the gap of each other."""
    tree = shapely.STRtree(those)
    found = [np.empty((2, 0), int)]
    count = 0
    batch = 64  # Small batches let the limit stop a query before it fills the memory.
    for start in range(0, len(these), batch):
        some = these[start : start + batch]
        pairs = tree.query(some, "dwithin", gap) if gap else tree.query(some, "intersects")
        found.append(pairs + np.array([[start], [0]]))
        if (count := count + pairs.shape[1]) > limit:
            raise LineamentError(f"the drawing's lines meet more than the limit of {limit:,} times")
    return np.hstack(found)


def _distinct_lines(strokes: list[Floats], grid: float) -> Table:
    """Return the strokes as line strings on a fine grid, without those that are drawn twice."""
    counts = np.array([len(stroke) for stroke in strokes])
    points, starts = np.round(np.concatenate(strokes) / grid), np.cumsum(counts) - counts
    first, last = points[starts], points[starts + counts - 1]
    keys = np.column_stack([first + last, np.abs(first - last), np.add.reduceat(points, starts), counts])
    keys = np.column_stack([keys, np.sign(first - last).prod(axis=1)])
    lines = np.asarray(shapely.linestrings(points * grid, indices=np.repeat(np.arange(len(counts)), counts)))
    lines = lines[np.unique(keys, axis=0, return_index=True)[1]]
    return lines[shapely.length(lines) > 0]


def _close_loops(lines: Table, gap: float, end_to_end: bool) -> tuple[list[Polygon], Table]:
    """Return the loops formed by lines whose ends both touch other such lines, and the lines that are left over."""
    ends = ends_of(lines).ravel()
    end, target = contacts(ends, ends, gap)
    end, target = end[end != target], target[end != target]
    touched_line, touched = target // 2, ends[target]
    if not end_to_end:
        touching, line = contacts(ends, lines, gap)
        touching, line = touching[touching // 2 != line], line[touching // 2 != line]
        end, touched_line = np.r_[end, touching], np.r_[touched_line, line]
        touched = np.concatenate([touched, lines[line]])
    connected = _prune_dangling(len(lines), end, touched_line)
    kept = connected[end // 2] & connected[touched_line]
    end, touched_line, touched = end[kept], touched_line[kept], touched[kept]
    group = _connected_components(len(lines), end // 2, touched_line)
    members = defaultdict(list)
    for index in np.flatnonzero(connected):
        members[group[index]].append(index)
    bridges: dict[int, list[Any]] = defaultdict(list)
    for index, bridge in zip(end // 2, _extend_bridges(shapely.shortest_line(ends[end], touched), gap), strict=True):
        bridges[group[index]] += [bridge] if bridge else []
    loops = []
    for label, indices in members.items():
        found = _enclosed_loops([*lines[indices], *bridges[label]], gap)
        # Copies of an open stroke touch each other, but enclose nothing.
        connected[indices] = shapely.covers(shapely.union_all(found).buffer(gap), lines[indices])
        loops += found
    return loops, lines[~connected]


def _extend_bridges(bridges: Table, gap: float) -> list[Any]:
    """Extend each bridge a little, so that rounding cannot leave it short of its line. An empty one becomes None."""
    points = shapely.get_coordinates(bridges).reshape(-1, 2, 2)
    runs, lengths = points[:, 1] - points[:, 0], shapely.length(bridges)
    return [
        shapely.LineString([*pair, pair[1] + run * (4 * gap * GRID_SHARE / length)]) if length else None
        for pair, run, length in zip(points, runs, lengths, strict=True)
    ]


def _prune_dangling(count: int, ends: Ints, touched_lines: Ints) -> Flags:
    """Return which lines remain when those with a free end are removed repeatedly."""
    contact_counts = np.bincount(ends, minlength=2 * count)
    ends_on_line = defaultdict(list)
    for end, line in zip(ends.tolist(), touched_lines.tolist(), strict=True):
        ends_on_line[line].append(end)
    remaining: Flags = contact_counts.reshape(-1, 2).min(axis=1) > 0
    removed = np.flatnonzero(~remaining).tolist()
    while removed:
        for end in ends_on_line[removed.pop()]:
            contact_counts[end] -= 1
            if not contact_counts[end] and remaining[end // 2]:
                remaining[end // 2] = False
                removed.append(end // 2)
    return remaining


def _connected_components(count: int, these: Ints, those: Ints) -> Ints:
    """Return the label of each line's connected component, given the pairs of linked lines."""
    from scipy.sparse import coo_array, csgraph  # It is slow to import, and clean drawings never need it.

    return csgraph.connected_components(coo_array((np.ones(len(these)), (these, those)), (count, count)).tocsr())[1]


def _enclosed_loops(lines: list[Any], gap: float) -> list[Polygon]:
    """Return the loops of one connected group of lines: its outer boundary, and inner areas that do not touch it."""
    if len(lines) == 1 and lines[0].is_ring:
        loops = [Polygon(shapely.get_coordinates(lines[0]))]
    else:
        loops, faces = [], enclosed_areas(lines, gap)
        while len(faces):
            outer = [Polygon(each.exterior) for each in shapely.get_parts(shapely.union_all(faces))]
            loops += outer
            boundary = shapely.multilinestrings([each.exterior for each in outer])
            faces = faces[~shapely.dwithin(faces, boundary, gap)]
    # Thinner loops are slivers between doubled strokes.
    return [loop for loop in loops if loop.area > loop.length * gap / 4]
