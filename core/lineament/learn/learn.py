"""From a picture to a model."""

from __future__ import annotations

import math
from dataclasses import replace

import numpy as np

from lineament.errors import LineamentError
from lineament.learn.edge_points import choose_points
from lineament.learn.index_entries import index_entries
from lineament.learn.symmetry import with_symmetry
from lineament.learn.template import Portrait, portray
from lineament.model.model import ENTRY, HEADER, POINT, TURN, Model
from lineament.options import MatchOptions
from lineament.records import Point
from lineament.runtime.arrays import Grey

LARGEST_SIDE_PX = 8192
_DEFAULTS = MatchOptions()


def learn(
    name: str,
    picture: Grey,
    *,
    origin: Point | None = None,
    mask: Grey | None = None,
    options: MatchOptions = _DEFAULTS,
) -> Model:
    """Learn the part that `picture` shows where `mask` is nonzero. `origin` is in its pixels, by default its centre.

    A picture with too few edges gives a model that is not `findable`.
    """
    height, width = picture.shape
    if max(height, width) > LARGEST_SIDE_PX:
        raise LineamentError(f"{name}: a part may span {LARGEST_SIDE_PX} px, and this is {width}×{height}")
    if mask is not None and mask.shape != picture.shape:
        raise LineamentError(f"{name}: the mask must be as large as the picture, {width}×{height}")
    origin = origin or ((width - 1) / 2, (height - 1) / 2)
    header = _header_for(options)
    nothing = np.zeros(0, POINT), np.zeros(0, TURN), np.zeros(0, np.uint8), np.zeros(0, ENTRY), np.zeros(0, np.int32)
    model = Model(name, options, origin, (height, width), header, *nothing)
    portrait = portray(picture, mask)
    if portrait is None:
        return model
    points, centre = choose_points(portrait, header)
    model, centre = with_symmetry(replace(model, points=points), portrait, centre)
    header["origin"] = complex(*origin) + portrait.margin * (1 + 1j) - centre
    entries, tree_sizes = index_entries(portrait, centre, header[0])
    return replace(model, thumb=_thumbnail(portrait, centre, header), entries=entries, tree_sizes=tree_sizes)


def _header_for(options: MatchOptions) -> np.ndarray:
    header = np.zeros(1, HEADER)
    first, last = options.angle
    span = last - first if last >= first else (last - first) % 360
    header["mid_angle"], header["angle_reach"] = math.radians(first + span / 2), math.radians(span / 2) + 1e-6
    header["least_scale"], header["most_scale"] = options.scale
    header["any_polarity"], header["inspected"] = options.polarity == "any", options.inspected
    header["symmetry"], header["radius"], header["height_mm"] = 1, 1, options.height_mm
    header["unseen_hole_px"] = options.unseen_hole_px
    return header


def _thumbnail(portrait: Portrait, centre: complex, header: np.ndarray) -> Grey:
    level = portrait.check_level
    zoom, picture = 1 << level, portrait.pyramid.levels[level]
    left, top = (max(math.floor(value / zoom) - 1, 0) for value in portrait.box[:2])
    right, bottom = (math.ceil(value / zoom) + 2 for value in portrait.box[2:])
    greys = picture[top:bottom, left:right].astype(np.float32)
    known = portrait.known(level)[top:bottom, left:right]
    if portrait.tones:
        ground, material = portrait.tones
        greys = (greys - ground) * (255 / (material - ground))
        known = known | ~portrait.framed(level)[top:bottom, left:right]
    header["thumb_corner"], header["thumb_shape"] = complex(left, top) * zoom - centre, greys.shape
    return np.asarray((np.clip(greys, 1, 255) * known).astype(np.uint8).ravel())
