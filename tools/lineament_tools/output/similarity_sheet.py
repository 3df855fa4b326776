"""What `lineament similar` asks with, and the sheet that it draws."""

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
from lineament.propose.huet.similar import Query
from lineament.records import Box
from lineament.runtime.arrays import Grey
from lineament_tools.output.overlay import BLUE, GREEN, Canvas, canvas_of, draw_label

SPAN_PX = 180  # a query is also learnt at this size, which is typical of a part
STROKE_SHARE = 0.06  # of its span: a picture whose ink is thinner on average may be a sketch
GAP_SHARE = 0.04  # of its span: a sketch's lines may miss each other by this much
TILE_PX, LABEL_PX, COLUMNS = 200, 24, 6


def query_picture(file: Path, roi: Box | None) -> Grey:
    if not is_drawing(file):
        return PictureSource.framed(read_picture(file), Framing(roi), None).sample().picture
    if roi:
        raise LineamentError(f"{file}: a region is for a picture")
    shapes = read_drawing(file, units="mm")  # any unit will do
    if len(shapes) > 1:
        raise LineamentError(f"{file}: the drawing holds {len(shapes)} parts, and a query is one")
    return shapes[0].render(SPAN_PX / max(shapes[0].size)).picture


def looks_of(name: str, picture: Grey) -> list[Query]:
    """The picture learnt as it is and at a typical size; of a sketch, also the part that its lines enclose."""
    looks = []
    for one in (picture, *_filled(picture)):
        model = learn(name, one)
        if model.findable:
            typical = _resized(one, SPAN_PX / float(np.ptp(model.outline()[:, :2], axis=0).max()))
            looks += [Query(model), Query(learn(name, typical), max(typical.shape) / max(one.shape))]
    if not looks:
        raise LineamentError(f"{name} has too few edges to compare")
    return [look for look in looks if look.model.findable]


def _resized(picture: Grey, zoom: float) -> Grey:
    zoom = min(zoom, 20 * SPAN_PX / max(picture.shape))  # a speck in a large picture is not blown up
    size = [max(round(side * zoom), 1) for side in picture.shape[::-1]]
    return np.asarray(cv2.resize(picture, size, interpolation=cv2.INTER_AREA if zoom < 1 else cv2.INTER_CUBIC))


def _filled(picture: Grey) -> list[Grey]:
    """A sketch as a silhouette: the outer line encloses material, a line within that a hole, and so on."""
    light = cv2.threshold(picture, 0, 1, cv2.THRESH_OTSU)[1]
    ink = np.asarray(1 - light if light.mean() > 0.5 else light, np.uint8)
    left, top, width, height = cv2.boundingRect(ink)
    span, borders = max(width, height), cv2.findContours(ink, cv2.RETR_LIST, cv2.CHAIN_APPROX_NONE)[0]
    stroke = 2 * int(ink.sum()) / max(sum(map(len, borders)), 1)
    if not 0 < stroke < STROKE_SHARE * span:
        return []
    reach = int(GAP_SHARE * span / 2)
    ink = np.pad(ink[top : top + height, left : left + width], 2 * reach + 8)
    bridged = (cv2.distanceTransform(1 - ink, cv2.DIST_L2, 5) <= reach).astype(np.uint8)
    borders, links = cv2.findContours(bridged, cv2.RETR_TREE, cv2.CHAIN_APPROX_SIMPLE)
    material, depths = np.zeros_like(ink), [0] * len(borders)
    for number, parent in enumerate(links[0, :, 3].tolist()):  # a parent comes before its children
        depths[number] = depths[parent] + 1 if parent >= 0 else 0
        if depths[number] % 2 == 0:  # the outer side of a line
            inside = np.zeros_like(ink)
            cv2.drawContours(inside, borders, number, 1, cv2.FILLED)
            material ^= cv2.distanceTransform(inside, cv2.DIST_L2, 5) > reach + stroke / 2
    return [np.asarray(cv2.GaussianBlur(255 - 255 * material, (3, 3), 0))]


def contact_sheet(tiles: Sequence[tuple[str, Grey]], paired: bool) -> Canvas:
    """Labelled pictures in rows. The first is marked as the query, or the first of each two when they are `paired`."""
    rows, pitch = -(-len(tiles) // COLUMNS), TILE_PX + LABEL_PX
    sheet = np.full((max(rows, 1) * pitch, min(max(len(tiles), 1), COLUMNS) * TILE_PX, 3), 255, np.uint8)
    for number, (label, picture) in enumerate(tiles):
        tile = np.full((pitch, TILE_PX, 3), 255, np.uint8)
        small = canvas_of(_resized(picture, (TILE_PX - 8) / max(picture.shape)))
        top, left = LABEL_PX + (TILE_PX - small.shape[0]) // 2, (TILE_PX - small.shape[1]) // 2
        tile[top : top + small.shape[0], left : left + small.shape[1]] = small
        draw_label(tile, label, (TILE_PX / 2, LABEL_PX), GREEN if (number % 2 if paired else number) else BLUE)
        row, column = divmod(number, COLUMNS)
        sheet[row * pitch : (row + 1) * pitch, column * TILE_PX : (column + 1) * TILE_PX] = tile
    return sheet
