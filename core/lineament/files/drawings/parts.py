"""Loops nested into parts and their holes, without the frames, title blocks and symbols around them."""

from __future__ import annotations

import math
from dataclasses import dataclass, field
from functools import cached_property
from typing import NoReturn

import numpy as np
import shapely
from shapely import LineString, Polygon
from shapely.geometry.base import BaseGeometry

from lineament.errors import LineamentError
from lineament.files.drawings.loops import contacts, ends_of, faces_of, join, merged
from lineament.files.drawings.sheet import MAX_DEPTH, Stroke, on_frame_layer
from lineament.geometry.shape import Shape, signed_area
from lineament.records import Point
from lineament.runtime.arrays import Floats, Table

GAP_MM, GAP_SHARE = 0.1, 1e-3  # ends join across the smaller of these; the share is of the drawing's extent
DOUBLE_MM, DOUBLE_SHARE = 0.25, 4e-3  # likewise, for two loops to be one that was drawn twice or with its kerf
SAG_SHARE = 1e-5  # of a part's extent: how far its stored outline may stray from the flattened curves
INSIDE_SHARE = 0.995  # of a loop's area: with this much in another, it lies inside that
SPECK_SHARE = 0.01  # of the largest part's extent: a smaller loop with no hole is a dot or a letter
ARROW_SHARE = 0.08  # likewise, for a triangle at the end of a loose line
CELL_SHARE = 0.25  # of a frame's area: the most that a cell of its title block takes
OPEN_PART_SHARE, OPEN_HOLE_SHARE = 0.15, 0.03  # of a chain's length: with a smaller opening it was meant to close
PAPER_MM = ((297, 210), (420, 297), (594, 420), (841, 594), (1189, 841), (279.4, 215.9), (431.8, 279.4), (558.8, 431.8))


@dataclass(slots=True, eq=False)
class _Loop:
    area: Polygon
    inner: list[_Loop] = field(default_factory=list)


def parts_of(strokes: list[Stroke], texts: list[Point], unit: Point) -> list[Shape]:
    """The parts that strokes draw, in reading order."""
    return _Parts(strokes, texts, unit).shapes()


def _extent(geometry: BaseGeometry) -> float:
    return float(_sides(geometry).max())


def _sides(geometry: BaseGeometry) -> Floats:
    left, top, right, bottom = geometry.bounds
    return np.array([right - left, bottom - top])


def _is_box(area: Polygon) -> bool:
    return area.area > 0.999 * area.envelope.area


def _is_round(area: Polygon) -> bool:
    return 4 * math.pi * area.area > 0.99 * area.length**2


class _Parts:
    """Works in millimetres with y down."""

    def __init__(self, strokes: list[Stroke], texts: list[Point], unit: Point) -> None:
        self._unit, self._strokes = unit, strokes
        self._texts = shapely.STRtree(shapely.points(np.reshape(texts, (-1, 2)) * unit))
        points = [stroke.points * unit for stroke in strokes]
        extent = float(np.ptp(np.concatenate(points), axis=0).max())
        self._gap, self._double = min(GAP_MM, GAP_SHARE * extent) or GAP_MM, min(DOUBLE_MM, DOUBLE_SHARE * extent)
        self._areas, loose = join(points, self._gap)
        self._loose = merged(loose)
        self._loose_tree = shapely.STRtree(self._loose)

    def shapes(self) -> list[Shape]:
        outlines = self._without_furniture(self._nested(self._without_symbols(self._areas)))
        self._refuse_open(outlines)
        parts = []
        while outlines:
            self._refuse_crossing(outlines)
            holes = [self._holes(outline) for outline in outlines]
            parts += [self._cut(outline.area, each) for outline, each in zip(outlines, holes, strict=True)]
            outlines = [island for each in holes for hole in each for island in hole.inner]
        speck = SPECK_SHARE * max(map(_extent, parts))
        return [self._shape(part) for part in _reading_order([p for p in parts if p.interiors or _extent(p) > speck])]

    def _without_symbols(self, areas: list[Polygon]) -> list[Polygon]:
        """Without the arrowheads of exploded dimensions, and pitch circles drawn through the centres of holes."""
        small = ARROW_SHARE * max(map(_extent, areas), default=0)
        symbols = {
            index
            for index, area in enumerate(areas)
            if shapely.get_num_coordinates(area) == 4
            and _extent(area) < small
            and len(self._loose_tree.query(area, "dwithin", self._gap))
        }
        circles = np.array([index for index, area in enumerate(areas) if _is_round(area)], int)
        if len(circles) > 2:
            discs = np.array(areas)[circles]
            pitch, hole = contacts(shapely.boundary(discs), shapely.centroid(discs), self._gap)
            sizes = shapely.area(discs)
            crossed = np.bincount(pitch[sizes[pitch] > 4 * sizes[hole]], minlength=len(circles))
            symbols.update(circles[crossed > 1].tolist())
        return [area for index, area in enumerate(areas) if index not in symbols]

    def _nested(self, areas: list[Polygon]) -> list[_Loop]:
        """The outermost loops, each holding those inside it. A loop drawn twice counts once."""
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
            if any(self._same(areas[other], loop.area) for other in candidates):
                continue
            kept.add(index)
            parent = next((loops[other] for other in candidates if _holds(areas[other], loop.area)), None)
            (parent.inner if parent else roots).append(loop)
        return roots

    def _same(self, larger: Polygon, smaller: Polygon) -> bool:
        alike = larger.area - smaller.area < self._double * larger.length
        return alike and smaller.exterior.buffer(self._double).covers(larger.exterior)

    def _without_furniture(self, loops: list[_Loop], framed: bool = False) -> list[_Loop]:
        """Frames give way to what they hold, and tables go."""
        kept = []
        for loop in loops:
            rules = self._rules(loop) if _is_box(loop.area) else []
            cells = self._written_cells(loop.area, rules)
            title = self._title_block(loop.area, cells, rules)
            inner = [each for each in loop.inner if not title.covers(each.area.representative_point())]
            if inner and _is_box(loop.area) and (not title.is_empty or self._is_frame(loop)):
                kept += self._without_furniture(inner, framed=True)
            elif inner or len(loops) == 1 or not cells or (self._writing(loop.area) if framed else len(cells)) < 2:
                kept.append(loop)
        return kept

    @cached_property
    def _upright(self) -> shapely.STRtree:
        """The strokes that run only along the axes."""
        drawn = (stroke.points * self._unit for stroke in self._strokes)
        return shapely.STRtree(
            [LineString(xy) for xy in drawn if np.abs(np.diff(xy, axis=0)).min(axis=1).max() < self._gap]
        )

    @cached_property
    def _framing(self) -> shapely.STRtree:
        """A point of each stroke on a layer that is named for frames."""
        return shapely.STRtree(
            [shapely.Point(each.points[0] * self._unit) for each in self._strokes if on_frame_layer(each)]
        )

    def _rules(self, box: _Loop) -> list[LineString]:
        """The lines that divide a box with writing in it."""
        if not self._writing(box.area):
            return []
        return list(self._upright.geometries[self._upright.query(box.area.buffer(self._gap), "covers")])

    def _writing(self, area: Polygon) -> int:
        return len(self._texts.query(area, "intersects"))

    def _written_cells(self, box: Polygon, rules: list[LineString]) -> list[Polygon]:
        faces: list[Polygon] = list(faces_of([box.exterior, *rules], self._gap)) if rules else []
        return [face for face in faces if self._writing(face)]

    def _title_block(self, box: Polygon, cells: list[Polygon], rules: list[LineString]) -> BaseGeometry:
        """Small written cells against a box's side. Bend lines reach right across, so a flange with a note is none."""
        small = [cell for cell in cells if cell.area < CELL_SHARE * box.area and _is_box(Polygon(cell.exterior))]
        if not small:
            return Polygon()
        across = [rule for rule in rules if (_sides(rule) > _sides(box) - self._gap).any()]
        bends = shapely.multilinestrings([box.exterior, *across]).buffer(self._gap)
        if not any(cell.dwithin(box.exterior, self._gap) and not bends.covers(cell.exterior) for cell in small):
            return Polygon()
        blocks = shapely.get_parts(shapely.union_all(shapely.buffer(small, self._gap, join_style="mitre")))
        return shapely.union_all([block.envelope for block in blocks if block.intersects(box.exterior)])

    def _is_frame(self, box: _Loop) -> bool:
        """Whether a box is a frame around parts, and not a plate with holes."""
        largest = box.inner[0]
        nests = [each for each in box.inner if each.inner and not _is_counterbore(each)]
        if sum(each.area.area for each in nests) > sum(each.area.area for each in box.inner) / 2 and (
            _extent(largest.area) > _extent(box.area) / 10
        ):
            return True
        if self._on_frame_layer(box.area) and not self._on_frame_layer(largest.area) and not _is_round(largest.area):
            return True
        sides = np.sort(_sides(box.area))[::-1]
        paper = bool((np.abs(np.subtract(PAPER_MM, sides)).max(axis=1) < 1).any())
        return paper and self._writing(box.area) > 0 and not _is_round(largest.area)

    def _on_frame_layer(self, area: Polygon) -> bool:
        return len(self._framing.query(area.exterior, "dwithin", self._gap)) > 0

    def _holes(self, outline: _Loop) -> list[_Loop]:
        """A counterbore shows its inner circle. A loop that would cut the part in two marks a bend, and is no hole."""
        holes, waiting = [], list(outline.inner)
        while waiting:
            hole = waiting.pop()
            inside = shapely.contains_properly(outline.area, hole.area)
            divides = not inside and outline.area.difference(hole.area.buffer(self._gap)).geom_type != "Polygon"
            if divides or _is_counterbore(hole):
                waiting += hole.inner
            else:
                holes.append(hole)
        return holes

    def _cut(self, outline: Polygon, holes: list[_Loop]) -> Polygon:
        part = Polygon(outline.exterior, [hole.area.exterior for hole in holes])
        if part.is_valid:
            return part
        pieces = shapely.get_parts(outline.difference(shapely.union_all([hole.area for hole in holes])))
        if not len(pieces):
            self._refuse("holes take up all of the part near {}", outline.centroid)
        return max(pieces, key=lambda piece: piece.area)  # type: ignore[no-any-return]

    def _refuse_open(self, outlines: list[_Loop]) -> None:
        """An outline that does not close would leave its holes to be taught as parts, or a part without a hole."""
        areas: Table = np.array([outline.area for outline in outlines], object)
        largest, tree = max(map(_extent, areas), default=0), shapely.STRtree(areas)
        chains, drawn = self._loose, set(map(id, self._loose))
        if len(chains) > 1:  # an outline may be open in several places, or meet other lines on its way
            reach = max(self._gap, OPEN_HOLE_SHARE * _extent(shapely.MultiLineString(list(chains))) / 2)
            ends = ends_of(chains).ravel()
            one, other = shapely.STRtree(ends).query_nearest(ends, reach, exclusive=True, all_matches=False)
            bridges = shapely.shortest_line(ends[one[one < other]], ends[other[one < other]])
            chains = np.concatenate([chains, merged(np.concatenate([chains, bridges]))])
        for chain in sorted(chains, key=lambda chain: -chain.length):
            hull, (first, last) = chain.convex_hull, ends_of(np.array([chain]))[0]
            opening = first.distance(last) / chain.length
            if len(tree.query(hull, "within")):
                meant = opening < OPEN_HOLE_SHARE and id(chain) in drawn and hull.area > self._gap * chain.length
            elif len(tree.query(hull, "covers")):
                meant = opening < 0.8 and not len(tree.query(chain, "dwithin", self._gap))
            else:
                apart = not len(tree.query(chain, "dwithin", self._gap))
                meant = apart and opening < OPEN_PART_SHARE and _extent(chain) > largest / 5
            if meant or not outlines:
                free = ends_of(self._loose).ravel()
                self._refuse("an outline is open near {}", free[np.argmin(shapely.distance(free, first))])
        if not outlines:
            raise LineamentError("the drawing holds no closed outline")

    def _refuse_crossing(self, outlines: list[_Loop]) -> None:
        areas = [outline.area for outline in outlines]
        for one, other in contacts(areas, areas, 0).T if len(areas) > 1 else ():
            if one < other and (shared := areas[one].intersection(areas[other])).area > self._gap * shared.length:
                self._refuse("two outlines cross near {}", shared.centroid)

    def _refuse(self, message: str, point: shapely.Point) -> NoReturn:
        place = f"({point.x / self._unit[0] + 0:.6g}, {point.y / self._unit[1] + 0:.6g})"
        raise LineamentError(f"{message.format(place)}: mend the drawing, or choose its layers with --layer")

    def _shape(self, part: Polygon) -> Shape:
        x, y = centre = np.reshape(part.bounds, (2, 2)).mean(axis=0)
        holes = sorted(part.interiors, key=lambda hole: hole.bounds)
        rings: list[Floats] = []
        for ring in shapely.simplify([part.exterior, *holes], SAG_SHARE * _extent(part), preserve_topology=False):
            points = shapely.get_coordinates(ring) - centre
            rings.append(points if (signed_area(points) > 0) == (not rings) else points[::-1])
        return Shape(tuple(rings), (float(x / self._unit[0]), float(y / self._unit[1])), self._unit)


def _holds(outer: Polygon, inner: Polygon) -> bool:
    return outer.covers(inner) or outer.intersection(inner).area > INSIDE_SHARE * inner.area


def _is_counterbore(hole: _Loop) -> bool:
    if len(hole.inner) != 1 or not _is_round(hole.area):
        return False
    bore = hole.inner[0]
    concentric = bore.area.centroid.distance(hole.area.centroid) < _extent(hole.area) / 100
    return concentric and _is_round(bore.area) and (not bore.inner or _is_counterbore(bore))


def _reading_order(parts: list[Polygon]) -> list[Polygon]:
    """Rows from the top, each from the left. A part joins a row when its centre is above the row's first's bottom."""
    rows: list[list[Polygon]] = []
    for part in sorted(parts, key=lambda part: (round(part.bounds[1], 3), part.bounds[0])):
        if rows and (part.bounds[1] + part.bounds[3]) / 2 < rows[-1][0].bounds[3]:
            rows[-1].append(part)
        else:
            rows.append([part])
    return [part for row in rows for part in sorted(row, key=lambda part: np.round(part.bounds, 3).tolist())]
