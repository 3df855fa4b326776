"""Turns filled shapes that have no stroke into the edges that show when they are painted over each other."""

from __future__ import annotations

from collections import defaultdict
from typing import Any

import numpy as np
import shapely
from shapely.geometry.base import BaseGeometry

from lineament.files.drawings.loops import contacts, enclosed_areas, is_box, is_round
from lineament.files.drawings.sheet import WHITE, Colour, Fill, Stroke, Warn
from lineament.runtime.arrays import Floats, Ints

PRECISION_SHARE = 1e-6  # Edges that are closer than this share of a shape's extent coincide.
PAGE_SHARE = 0.98  # A rectangle that covers this share of the page may be its background.
MIN_PAPER_INTENSITY = 0.85  # A colour whose channels all reach this value, from 0 to 1, is light.


def filled_area(subpaths: list[Floats], even_odd: bool) -> BaseGeometry:
    """Return the area that subpaths fill, by the even-odd rule or the nonzero winding rule."""
    rings = [np.vstack([points, points[:1]]) for points in subpaths if len(points) > 2]
    if len(rings) == 1 and (polygon := shapely.Polygon(rings[0])).is_valid:
        return polygon
    if not rings or not (extent := np.ptp(np.concatenate(rings), axis=0).max()):
        return shapely.Polygon()
    lines = [shapely.LineString(ring) for ring in rings]
    faces = enclosed_areas(lines, PRECISION_SHARE * extent)
    samples = shapely.point_on_surface(faces)
    tree, windings = shapely.STRtree(samples), np.zeros(len(faces), int)
    for ring, line in zip(rings, lines, strict=True):
        near = tree.query(line)
        windings[near] += _winding_numbers(ring, shapely.get_coordinates(samples[near]))
    return shapely.union_all(faces[(windings % 2 if even_odd else windings) != 0])


def _winding_numbers(ring: Floats, points: Floats) -> Ints:
    """Return how often a ring winds around each point, by its signed crossings of a ray to the right."""
    windings = np.zeros(len(points), int)
    for index, (x, y) in enumerate(points):
        directions = np.diff((ring[:, 1] > y).astype(int))
        sides = np.flatnonzero(directions)
        (x0, y0), (x1, y1) = ring[sides].T, ring[sides + 1].T
        windings[index] = directions[sides][x0 + (y - y0) / (y1 - y0) * (x1 - x0) > x].sum()
    return windings


def polygons_of(area: BaseGeometry) -> list[Any]:
    """Return the polygons of a geometry, without the lines and points that an overlay may leave."""
    return [each for each in shapely.get_parts(area) if each.area > 0]


def rings_of(area: BaseGeometry) -> list[Floats]:
    """Return the outer and inner boundaries of an area."""
    return [shapely.get_coordinates(ring) for each in polygons_of(area) for ring in shapely.get_rings(each)]


def visible_edges(strokes: list[Stroke], page: BaseGeometry | None, warn: Warn) -> list[Stroke]:
    """Replace the fills among the strokes with the boundaries between their colours."""
    paper = WHITE
    while page and len(strokes) > 1 and (background := _background(strokes, page, warn)):
        paper = background.fill.colour if background.fill else paper
        strokes = [each for each in strokes if each is not background]
    filled = [each for each in strokes if each.fill]
    if not filled:
        return strokes
    fills = [each.fill for each in filled if each.fill]
    visible = _painted(fills, paper)
    by_colour: dict[Colour, list[int]] = defaultdict(list)
    for index, fill in enumerate(fills):
        by_colour[fill.colour].append(index)
    regions = {colour: polygons_of(shapely.union_all(visible[indices])) for colour, indices in by_colour.items()}
    precision = PRECISION_SHARE * float(np.ptp(np.concatenate([each.points for each in filled]), axis=0).max())
    if paper in regions:
        inked = shapely.STRtree([each for colour in regions if colour != paper for each in regions[colour]])
        regions[paper] = [each for each in regions[paper] if _is_outline(each, inked, precision, warn)]
    edges = [each for each in strokes if not each.fill]
    for colour, polygons in regions.items():
        areas = shapely.STRtree(visible[by_colour[colour]])
        for polygon in polygons:
            members = np.sort(areas.query(polygon, "intersects"))
            source = filled[by_colour[colour][members[0]]]
            edges += [source._replace(points=ring, fill=None) for ring in rings_of(polygon)]
            if len(members) > 1 and shapely.contains_properly(polygon, areas.geometries[members]).any():
                warn("a shape lies inside another of the same colour and has no stroke, so it is not a hole")
    return edges


def _is_outline(blank: shapely.Polygon, inked: shapely.STRtree, precision: float, warn: Warn) -> bool:
    """Return whether a shape in the paper's colour is an outline of its own, although its edge does not show."""
    if len(inked.query(blank.exterior, "dwithin", precision)):
        return False  # It cuts into a coloured shape, whose boundary is the edge.
    if not blank.interiors:
        return True
    is_backdrop = is_box(shapely.Polygon(blank.exterior)) and not all(
        is_round(shapely.Polygon(ring)) for ring in blank.interiors
    )
    if len(inked.query(blank, "dwithin", precision)):
        warn(f"a shape in the page's colour was taken for {'a background' if is_backdrop else 'a part'}")
        return not is_backdrop
    return True


def _background(strokes: list[Stroke], page: BaseGeometry, warn: Warn) -> Stroke | None:
    """Return the rectangle that is the page's background, if there is one.

    A page may also be fitted to a rectangular plate. Only white shapes lie on that, or circles if it is dark.
    """
    for stroke in strokes:
        fill = stroke.fill
        if not (fill and is_box(fill.area) and fill.area.intersection(page).area > PAGE_SHARE * page.area):
            continue
        if fill.is_relative or fill.colour == WHITE:
            return stroke
        others, is_light = [each for each in strokes if each is not stroke], min(fill.colour) >= MIN_PAPER_INTENSITY
        is_plate = all(
            (each.fill and each.fill.colour == WHITE) or (not is_light and _is_circle(each)) for each in others
        )
        if not is_plate:
            if not is_light:
                warn("a filled rectangle of the page's size was taken for the background")
            return stroke
        if not all(map(_is_circle, others)):
            warn("a filled rectangle of the page's size may be a plate or the background: check the size")
    return None


def _is_circle(stroke: Stroke) -> bool:
    return len(stroke.points) > 3 and is_round(shapely.Polygon(stroke.points))


def _painted(fills: list[Fill], paper: Colour) -> Any:
    """Return what later fills of other colours leave of each fill.

    Two coloured shapes that overlap in part both stay whole, so that they are refused as crossing outlines.
    """
    areas = np.array([fill.area for fill in fills], object)
    shapely.prepare(areas)
    covers = defaultdict(list)
    for lower, upper in contacts(areas, areas, 0).T.tolist():
        colours = fills[lower].colour, fills[upper].colour
        if lower < upper and colours[0] != colours[1]:
            is_nested = areas[lower].covers(areas[upper]) or areas[upper].covers(areas[lower])
            if is_nested or paper in colours:
                covers[lower].append(areas[upper])
    for lower, uppers in covers.items():
        areas[lower] = areas[lower].difference(shapely.union_all(uppers))
    return areas
