"""Prepare the query of `lineament similar`, and draw its contact sheet."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

import cv2
import numpy as np

from lineament.errors import LineamentError
from lineament.files.drawings import is_drawing, read_drawing
from lineament.files.pictures import read_picture
from lineament.learn.learn import learn
from lineament.library.sources import PictureSource
from lineament.options import Framing
from lineament.propose.huet.similar import SimilarityQuery
from lineament.records import Box
from lineament.runtime.arrays import Grey
from lineament_tools.output.overlay import BLUE, GREEN, Canvas, draw_label, to_canvas

SPAN_PX = 180  # A query is also learnt at this size, which is typical of a part.
MAX_RESIZED_PX = 20 * SPAN_PX  # No side grows beyond this, so a speck in a large picture is not enlarged without limit.
MAX_STROKE_SHARE = 0.06  # A picture may be a sketch if its mean stroke width is below this share of its span.
MAX_GAP_SHARE = 0.04  # Gaps in a sketch's lines are closed up to this share of its span.
TILE_PX = 200  # Each picture on the sheet gets a square of this side.
LABEL_PX = 24  # The label above each picture is this high.
COLUMNS = 6  # The sheet has this many pictures in a row.


def query_picture(file: Path, roi: Box | None) -> Grey:
    """Read a picture, or render a drawing of one part, to compare with the library."""
    if not is_drawing(file):
        return PictureSource.framed(read_picture(file), Framing(roi), None).sample().picture
    if roi:
        raise LineamentError(f"{file}: a region is for a picture")
    shapes = read_drawing(file, units="mm")  # The unit does not matter, because the shape is rescaled.
    if len(shapes) > 1:
        raise LineamentError(f"{file}: the drawing holds {len(shapes)} parts, and a query is one")
    return shapes[0].render(SPAN_PX / max(shapes[0].size)).picture


def learn_queries(name: str, picture: Grey) -> list[SimilarityQuery]:
    """Learn a picture at its own size and at a typical size. For a sketch, also learn the filled shape."""
    queries = []
    for version in (picture, *_fill_sketch(picture)):
        model = learn(name, version)
        if model.findable:
            typical = _resize(version, SPAN_PX / float(np.ptp(model.outline()[:, :2], axis=0).max()))
            queries += [
                SimilarityQuery(model),
                SimilarityQuery(learn(name, typical), max(typical.shape) / max(version.shape)),
            ]
    if not queries:
        raise LineamentError(f"{name} has too few edges to compare")
    return [query for query in queries if query.model.findable]


def _resize(picture: Grey, zoom: float) -> Grey:
    zoom = min(zoom, MAX_RESIZED_PX / max(picture.shape))
    size = [max(round(side * zoom), 1) for side in picture.shape[::-1]]
    return np.asarray(cv2.resize(picture, size, interpolation=cv2.INTER_AREA if zoom < 1 else cv2.INTER_CUBIC))


def _fill_sketch(picture: Grey) -> list[Grey]:
    """Return a list with a line sketch's silhouette, or an empty list if the picture is not a sketch.

    The outer line encloses material, a line inside it a hole, and so on.
    """
    light = cv2.threshold(picture, 0, 1, cv2.THRESH_OTSU)[1]
    ink = np.asarray(1 - light if light.mean() > 0.5 else light, np.uint8)
    left, top, width, height = cv2.boundingRect(ink)
    span = max(width, height)
    contours = cv2.findContours(ink, cv2.RETR_LIST, cv2.CHAIN_APPROX_NONE)[0]
    stroke_width = 2 * int(ink.sum()) / max(sum(map(len, contours)), 1)
    if not 0 < stroke_width < MAX_STROKE_SHARE * span:
        return []
    radius = int(MAX_GAP_SHARE * span / 2)
    ink = np.pad(ink[top : top + height, left : left + width], 2 * radius + 8)
    dilated = (cv2.distanceTransform(1 - ink, cv2.DIST_L2, 5) <= radius).astype(np.uint8)
    contours, hierarchy = cv2.findContours(dilated, cv2.RETR_TREE, cv2.CHAIN_APPROX_SIMPLE)
    material = np.zeros_like(ink)
    depths = [0] * len(contours)
    for number, parent in enumerate(hierarchy[0, :, 3].tolist()):  # A parent comes before its children.
        depths[number] = depths[parent] + 1 if parent >= 0 else 0
        if depths[number] % 2 == 0:  # This contour is the outer side of a line.
            inside = np.zeros_like(ink)
            cv2.drawContours(inside, contours, number, 1, cv2.FILLED)
            material ^= cv2.distanceTransform(inside, cv2.DIST_L2, 5) > radius + stroke_width / 2
    return [np.asarray(cv2.GaussianBlur(255 - 255 * material, (3, 3), 0))]


def contact_sheet(tiles: Sequence[tuple[str, Grey]], paired: bool) -> Canvas:
    """Return labelled pictures in rows. The first is marked as the query, or with `paired` the first of each two."""
    rows = -(-len(tiles) // COLUMNS)
    row_height = TILE_PX + LABEL_PX
    sheet = np.full((max(rows, 1) * row_height, min(max(len(tiles), 1), COLUMNS) * TILE_PX, 3), 255, np.uint8)
    for number, (label, picture) in enumerate(tiles):
        tile = np.full((row_height, TILE_PX, 3), 255, np.uint8)
        small = to_canvas(_resize(picture, (TILE_PX - 8) / max(picture.shape)))
        top, left = LABEL_PX + (TILE_PX - small.shape[0]) // 2, (TILE_PX - small.shape[1]) // 2
        tile[top : top + small.shape[0], left : left + small.shape[1]] = small
        draw_label(tile, label, (TILE_PX / 2, LABEL_PX), GREEN if (number % 2 if paired else number) else BLUE)
        row, column = divmod(number, COLUMNS)
        sheet[row * row_height : (row + 1) * row_height, column * TILE_PX : (column + 1) * TILE_PX] = tile
    return sheet
