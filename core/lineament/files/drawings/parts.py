"""Nests loops into parts and their holes, and leaves out the frames, title blocks and symbols around them."""

from __future__ import annotations

from dataclasses import dataclass, field
from functools import cached_property
from typing import NoReturn

import numpy as np
import shapely
from shapely import LineString, Polygon
from shapely.geometry.base import BaseGeometry

from lineament.errors import LineamentError
from lineament.files.drawings.loops import (
    close_small_gaps,
    contacts,
    enclosed_areas,
    ends_of,
    is_box,
    is_round,
    join_strokes,
    merge_lines,
)
from lineament.files.drawings.sheet import MAX_DEPTH, Stroke, Warn, on_frame_layer
from lineament.geometry.shape import Shape, signed_area
from lineament.records import Point
from lineament.runtime.arrays import Floats, Table

GAP_MM = 0.1  # Ends of strokes are joined across at most this distance.
GAP_SHARE = 1e-3  # The gap is also at most this share of the drawing's extent.
DOUBLE_MM = 0.25  # Two loops this close are one loop that was drawn twice, or with its kerf.
DOUBLE_SHARE = 4e-3  # That distance is also at most this share of the drawing's extent.
REPAIR_GAP_FACTOR = 2.5  # An opening of up to this many gaps is closed with a warning.
SAG_SHARE = 1e-5  # A stored outline may deviate from the flattened curves by this share of the part's extent.
INSIDE_SHARE = 0.995  # A loop with this share of its area in another loop lies inside that loop.
SPECK_SHARE = 0.01  # A loop with no hole that is below this share of the largest part's extent is a dot or a letter.
ARROW_SHARE = 0.08  # A triangle on a loose line that is below this share of the largest extent is an arrowhead.
CELL_SHARE = 0.25  # A cell of a title block takes at most this share of its frame's area.
OPEN_PART_SHARE = 0.15  # A separate chain was meant to close if its opening is below this share of its length.
OPEN_HOLE_SHARE = 0.03  # A chain inside a part was meant to be a hole if its opening is below this share of its length.
OPEN_SURROUND_SHARE = 0.8  # A chain around other loops was meant to close if its opening is below this share.
MARKER_SHARE = 0.05  # A single loop across an outline that is below this share of the outline's extent is a marker.
OVERLAP_SHARE = 0.6  # A loop that runs along the outline for this share of its length is a second outline.
NEST_OVERLAP_SHARE = 0.1  # For a loop with loops inside it, this share is enough.
# These are the sizes of A4 to A0 and of ANSI A to C.
PAPER_MM = ((297, 210), (420, 297), (594, 420), (841, 594), (1189, 841), (279.4, 215.9), (431.8, 279.4), (558.8, 431.8))


@dataclass(slots=True, eq=False)
class _Loop:
    """A closed loop and the loops directly inside it, largest first."""

    area: Polygon
    inner: list[_Loop] = field(default_factory=list)


def parts_of(strokes: list[Stroke], texts: list[Floats], unit: Point, warn: Warn) -> list[Shape]:
    """Return the parts that the strokes draw, in reading order."""
    return _PartFinder(strokes, texts, unit, warn).shapes()


def _extent(geometry: BaseGeometry) -> float:
    """Return the longer side of the bounding box."""
    return float(_sides(geometry).max())


def _sides(geometry: BaseGeometry) -> Floats:
    """Return the width and height of the bounding box."""
    left, top, right, bottom = geometry.bounds
    return np.array([right - left, bottom - top])


class _PartFinder:
    """Finds the parts among a drawing's strokes. It works in millimetres, with y pointing down."""

    def __init__(self, strokes: list[Stroke], texts: list[Floats], unit: Point, warn: Warn) -> None:
        self._unit, self._strokes, self._warn = unit, strokes, warn
        self._texts = shapely.STRtree([shapely.Point(position * unit) for position in texts])
        points = [stroke.points * unit for stroke in strokes]
        extent = float(np.ptp(np.concatenate(points), axis=0).max())
        self._gap = min(GAP_MM, GAP_SHARE * extent) or GAP_MM
        self._double_distance = min(DOUBLE_MM, DOUBLE_SHARE * extent)
        self._areas, loose = join_strokes(points, self._gap)
        repaired, self._loose, openings = close_small_gaps(merge_lines(loose), REPAIR_GAP_FACTOR * self._gap)
        self._areas += repaired
        if repaired:
            others = f", and so were {len(repaired) - 1} more" if len(repaired) > 1 else ""
            warn(f"an outline with a small gap near {self._place(openings[0])} was closed{others}")
        self._loose_tree = shapely.STRtree(self._loose)

    def shapes(self) -> list[Shape]:
        """Return every part, including those that lie in another part's hole."""
        outlines = self._without_frames(self._nested(self._without_symbols(self._areas)))
        self._refuse_open(outlines)
        parts = []
        while outlines:
            outlines = self._without_markers(outlines)
            holes = [self._holes(outline) for outline in outlines]
            parts += [self._cut(outline.area, each) for outline, each in zip(outlines, holes, strict=True)]
            outlines = [island for each in holes for hole in each for island in hole.inner]
        speck = SPECK_SHARE * max(map(_extent, parts))
        return [self._shape(part) for part in _reading_order([p for p in parts if p.interiors or _extent(p) > speck])]

    def _without_symbols(self, areas: list[Polygon]) -> list[Polygon]:
        """Drop the arrowheads of exploded dimensions, and pitch circles drawn through the centres of holes."""
        small = ARROW_SHARE * max(map(_extent, areas), default=0)
        symbols = {
            index
            for index, area in enumerate(areas)
            if shapely.get_num_coordinates(area) == 4
            and _extent(area) < small
            and len(self._loose_tree.query(area, "dwithin", self._gap))
        }
        circles = np.array([index for index, area in enumerate(areas) if is_round(area)], int)
        if len(circles) > 2:
            discs = np.array(areas)[circles]
            pitch, hole = contacts(shapely.boundary(discs), shapely.centroid(discs), self._gap)
            sizes = shapely.area(discs)
            crossed = np.bincount(pitch[sizes[pitch] > 4 * sizes[hole]], minlength=len(circles))
            symbols.update(circles[crossed > 1].tolist())
        return [area for index, area in enumerate(areas) if index not in symbols]

    def _nested(self, areas: list[Polygon]) -> list[_Loop]:
        """Return the outermost loops, each holding those inside it. A loop that is drawn twice counts once."""
        areas = sorted(areas, key=lambda area: -area.area)
        loops = [_Loop(area) for area in areas]
        roots: list[_Loop] = []
        shapely.prepare(areas)
        around: list[list[int]] = [[] for _ in areas]
        pairs = contacts(areas, shapely.point_on_surface(areas), 0, MAX_DEPTH * len(areas))
        for outer, inner in pairs.T.tolist():
            if outer < inner:
                around[inner].append(outer)
        kept: set[int] = set()
        for index, loop in enumerate(loops):
            candidates = sorted(kept.intersection(around[index]), reverse=True)
            if len(candidates) > MAX_DEPTH:
                raise LineamentError(f"the drawing's outlines are nested deeper than the limit of {MAX_DEPTH}")
            if any(self._is_drawn_twice(areas[other], loop.area) for other in candidates):
                continue
            kept.add(index)
            parent = next((loops[other] for other in candidates if _contains(areas[other], loop.area)), None)
            (parent.inner if parent else roots).append(loop)
        return roots

    def _is_drawn_twice(self, larger: Polygon, smaller: Polygon) -> bool:
        """Return whether two loops are one loop that was drawn twice."""
        alike = larger.area - smaller.area < self._double_distance * larger.length
        return alike and smaller.exterior.buffer(self._double_distance).covers(larger.exterior)

    def _without_frames(self, loops: list[_Loop], framed: bool = False) -> list[_Loop]:
        """Replace each drawing frame with the loops inside it, and drop title blocks and tables."""
        kept = []
        for loop in loops:
            rules = self._ruling_lines(loop) if is_box(loop.area) else []
            cells = self._text_cells(loop.area, rules)
            title = self._title_block(loop.area, cells, rules)
            inner = [each for each in loop.inner if not title.covers(each.area.representative_point())]
            if inner and is_box(loop.area) and (not title.is_empty or self._is_frame(loop)):
                if loop.area.exterior.dwithin(inner[0].area, self._gap):
                    self._warn("a rectangle that touches the outline inside it was taken for a frame")
                kept += self._without_frames(inner, framed=True)
            elif inner or len(loops) == 1 or not cells or (self._text_count(loop.area) if framed else len(cells)) < 2:
                kept.append(loop)
        return kept

    @cached_property
    def _axis_aligned_strokes(self) -> shapely.STRtree:
        """A spatial index of the strokes that run only along the axes."""
        drawn = (stroke.points * self._unit for stroke in self._strokes)
        return shapely.STRtree(
            [LineString(xy) for xy in drawn if np.abs(np.diff(xy, axis=0)).min(axis=1).max() < self._gap]
        )

    @cached_property
    def _frame_layer_points(self) -> shapely.STRtree:
        """A spatial index with one point of each stroke whose layer is named like a drawing frame."""
        return shapely.STRtree(
            [shapely.Point(each.points[0] * self._unit) for each in self._strokes if on_frame_layer(each)]
        )

    def _ruling_lines(self, box: _Loop) -> list[LineString]:
        """Return the horizontal and vertical lines that divide a box with text in it."""
        if not self._text_count(box.area):
            return []
        strokes = self._axis_aligned_strokes
        return list(strokes.geometries[strokes.query(box.area.buffer(self._gap), "covers")])

    def _text_count(self, area: Polygon) -> int:
        """Return the number of texts in an area."""
        return len(self._texts.query(area, "intersects"))

    def _text_cells(self, box: Polygon, rules: list[LineString]) -> list[Polygon]:
        """Return the cells of a ruled box that hold text."""
        faces: list[Polygon] = list(enclosed_areas([box.exterior, *rules], self._gap)) if rules else []
        return [face for face in faces if self._text_count(face)]

    def _title_block(self, box: Polygon, cells: list[Polygon], rules: list[LineString]) -> BaseGeometry:
        """Return the area of a box's title block, which consists of small cells with text against the box's side.

        Bend lines reach right across a part, so a flange with a note on it is not taken for a title block.
        """
        small = [cell for cell in cells if cell.area < CELL_SHARE * box.area and is_box(Polygon(cell.exterior))]
        if not small:
            return Polygon()
        across = [rule for rule in rules if (_sides(rule) > _sides(box) - self._gap).any()]
        bends = shapely.multilinestrings([box.exterior, *across]).buffer(self._gap)
        if not any(cell.dwithin(box.exterior, self._gap) and not bends.covers(cell.exterior) for cell in small):
            return Polygon()
        blocks = shapely.get_parts(shapely.union_all(shapely.buffer(small, self._gap, join_style="mitre")))
        return shapely.union_all([block.envelope for block in blocks if block.intersects(box.exterior)])

    def _is_frame(self, box: _Loop) -> bool:
        """Return whether a box is a drawing frame around parts, and not a plate with holes."""
        largest = box.inner[0]
        nests = [each for each in box.inner if each.inner and not _is_counterbore(each)]
        if sum(each.area.area for each in nests) > sum(each.area.area for each in box.inner) / 2 and (
            _extent(largest.area) > _extent(box.area) / 10
        ):
            return True
        if self._on_frame_layer(box.area) and not self._on_frame_layer(largest.area) and not is_round(largest.area):
            return True
        sides = np.sort(_sides(box.area))[::-1]
        paper = bool((np.abs(np.subtract(PAPER_MM, sides)).max(axis=1) < 1).any())
        return paper and self._text_count(box.area) > 0 and not is_round(largest.area)

    def _on_frame_layer(self, area: Polygon) -> bool:
        """Return whether a loop is drawn on a layer that is named like a drawing frame."""
        return len(self._frame_layer_points.query(area.exterior, "dwithin", self._gap)) > 0

    def _holes(self, outline: _Loop) -> list[_Loop]:
        """Return a part's holes.

        Of a counterbore, only the inner circle is a hole. A loop that would cut the part in two marks a bend.
        """
        holes, waiting, edge = [], list(outline.inner), outline.area.exterior
        shapely.prepare(edge)
        while waiting:
            hole = waiting.pop()
            inside = shapely.contains_properly(outline.area, hole.area)
            divides = not inside and outline.area.difference(hole.area.buffer(self._gap)).geom_type != "Polygon"
            if divides or _is_counterbore(hole):
                waiting += hole.inner
            else:
                if shapely.dwithin(edge, hole.area, self._gap):
                    self._refuse_overlap(outline, hole)
                holes.append(hole)
        return holes

    def _refuse_overlap(self, outline: _Loop, hole: _Loop) -> None:
        """Refuse a loop that touches the outline from inside, if it is a second outline and not a notch."""
        own_edge = hole.area.exterior.difference(outline.area.exterior.buffer(self._gap))
        if 1 - own_edge.length / hole.area.length > (NEST_OVERLAP_SHARE if hole.inner else OVERLAP_SHARE):
            place = (own_edge or hole.area.exterior).representative_point()
            self._refuse("two outlines overlap, and differ near {}", place)

    def _cut(self, outline: Polygon, holes: list[_Loop]) -> Polygon:
        """Subtract the holes from an outline. If that splits it, return the largest piece."""
        part = Polygon(outline.exterior, [hole.area.exterior for hole in holes])
        if part.is_valid:
            return part
        pieces = shapely.get_parts(outline.difference(shapely.union_all([hole.area for hole in holes])))
        if not len(pieces):
            self._refuse("holes take up all of the part near {}", outline.centroid)
        return max(pieces, key=lambda piece: piece.area)  # type: ignore[no-any-return]

    def _refuse_open(self, outlines: list[_Loop]) -> None:
        """Refuse an open outline. Its holes would be taught as parts, or a part would lose a hole."""
        areas: Table = np.array([outline.area for outline in outlines], object)
        largest = max(map(_extent, areas), default=0)
        tree = shapely.STRtree(areas)
        chains, drawn = self._loose, set(map(id, self._loose))
        if len(chains) > 1:  # An outline may be open in several places, or meet other lines on its way.
            max_bridge = max(self._gap, OPEN_HOLE_SHARE * _extent(shapely.MultiLineString(list(chains))) / 2)
            ends = ends_of(chains).ravel()
            one, other = shapely.STRtree(ends).query_nearest(ends, max_bridge, exclusive=True, all_matches=False)
            bridges = shapely.shortest_line(ends[one[one < other]], ends[other[one < other]])
            chains = np.concatenate([chains, merge_lines(np.concatenate([chains, bridges]))])
        for chain in sorted(chains, key=lambda chain: -chain.length):
            hull = chain.convex_hull
            first, last = ends_of(np.array([chain]))[0]
            opening = first.distance(last) / chain.length
            if len(tree.query(hull, "within")):
                should_close = opening < OPEN_HOLE_SHARE and id(chain) in drawn and hull.area > self._gap * chain.length
            elif len(tree.query(hull, "covers")):
                should_close = opening < OPEN_SURROUND_SHARE and not len(tree.query(chain, "dwithin", self._gap))
            else:
                apart = not len(tree.query(chain, "dwithin", self._gap))
                should_close = apart and opening < OPEN_PART_SHARE and _extent(chain) > largest / 5
            if should_close or not outlines:
                free = ends_of(self._loose).ravel()
                self._refuse("an outline is open near {}", free[np.argmin(shapely.distance(free, first))])
        if not outlines:
            raise LineamentError("the drawing holds no closed outline")

    def _without_markers(self, outlines: list[_Loop]) -> list[_Loop]:
        """Drop a single tiny loop across a part's outline, such as an origin marker, and refuse any other crossing.

        Several such loops on one part are more likely notches or tabs.
        """
        areas = [outline.area for outline in outlines]
        if len(areas) < 2:
            return outlines
        markers: dict[int, int] = {}  # This maps the index of a part to that of its marker.
        for one, other in contacts(areas, areas, 0).T.tolist():
            if one < other and (shared := areas[one].intersection(areas[other])).area > self._gap * shared.length:
                small, large = sorted((one, other), key=lambda index: _extent(areas[index]))
                if large in markers or _extent(areas[small]) > MARKER_SHARE * _extent(areas[large]):
                    self._refuse("two outlines cross near {}", shared.centroid)
                markers[large] = small
                self._warn(f"a small loop across the outline near {self._place(areas[small].centroid)} was left out")
        return [outline for index, outline in enumerate(outlines) if index not in markers.values()]

    def _place(self, point: shapely.Point) -> str:
        """Return a point in the drawing's own coordinates, for a message."""
        return f"({point.x / self._unit[0] + 0:.6g}, {point.y / self._unit[1] + 0:.6g})"

    def _refuse(self, message: str, point: shapely.Point) -> NoReturn:
        """Raise an error whose message gives a point in the drawing's own coordinates."""
        raise LineamentError(
            f"{message.format(self._place(point))}: repair the drawing, or choose its layers with --layer"
        )

    def _shape(self, part: Polygon) -> Shape:
        """Convert a polygon to a simplified `Shape` that is centred on its bounding box."""
        x, y = centre = np.reshape(part.bounds, (2, 2)).mean(axis=0)
        holes = sorted(part.interiors, key=lambda hole: hole.bounds)
        rings: list[Floats] = []
        for ring in shapely.simplify([part.exterior, *holes], SAG_SHARE * _extent(part), preserve_topology=False):
            points = shapely.get_coordinates(ring) - centre
            rings.append(points if (signed_area(points) > 0) == (not rings) else points[::-1])
        return Shape(tuple(rings), (float(x / self._unit[0]), float(y / self._unit[1])), self._unit)


def _contains(outer: Polygon, inner: Polygon) -> bool:
    """Return whether one loop lies inside another, or very nearly so."""
    return outer.covers(inner) or outer.intersection(inner).area > INSIDE_SHARE * inner.area


def _is_counterbore(hole: _Loop) -> bool:
    """Return whether a hole is a circle around smaller concentric circles and nothing else."""
    if len(hole.inner) != 1 or not is_round(hole.area):
        return False
    bore = hole.inner[0]
    concentric = bore.area.centroid.distance(hole.area.centroid) < _extent(hole.area) / 100
    return concentric and is_round(bore.area) and (not bore.inner or _is_counterbore(bore))


def _reading_order(parts: list[Polygon]) -> list[Polygon]:
    """Sort parts into rows from the top, each from the left.

    A part joins a row when its centre is above the bottom of the row's first part.
    """
    rows: list[list[Polygon]] = []
    for part in sorted(parts, key=lambda part: (round(part.bounds[1], 3), part.bounds[0])):
        if rows and (part.bounds[1] + part.bounds[3]) / 2 < rows[-1][0].bounds[3]:
            rows[-1].append(part)
        else:
            rows.append([part])
    return [part for row in rows for part in sorted(row, key=lambda part: np.round(part.bounds, 3).tolist())]
