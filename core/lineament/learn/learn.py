"""Learns a model from a picture: its edge points, symmetries, thumbnail and index entries."""

from __future__ import annotations

import math
from dataclasses import replace

import numpy as np

from lineament.errors import LineamentError
from lineament.extract.colour import as_one_channel
from lineament.learn.edge_points import choose_points
from lineament.learn.index_entries import index_entries
from lineament.learn.symmetry import with_symmetry
from lineament.learn.template import Template, prepare_template
from lineament.model.model import INDEX_ENTRY, MODEL_HEADER, MODEL_POINT, NEAR_SYMMETRY, Model
from lineament.options import MatchOptions
from lineament.records import Point
from lineament.runtime.arrays import Grey

MAX_SIDE_PX = 8192  # A picture with a longer side is refused.
_DEFAULTS = MatchOptions()


def learn(
    name: str,
    picture: Grey,
    *,
    origin: Point | None = None,
    mask: Grey | None = None,
    options: MatchOptions = _DEFAULTS,
) -> Model:
    """Learn the part that a grey or BGR `picture` shows where `mask` is nonzero.

    `origin` is in the picture's pixels, and by default its centre. A picture with too few edges gives a model that is
    not `findable`.
    """
    height, width = picture.shape[:2]
    if max(height, width) > MAX_SIDE_PX:
        raise LineamentError(f"{name}: a part may span {MAX_SIDE_PX} px, and this is {width}×{height}")
    if mask is not None and mask.shape != (height, width):
        raise LineamentError(f"{name}: the mask must be as large as the picture, {width}×{height}")
    origin = origin or ((width - 1) / 2, (height - 1) / 2)
    model = blank_model(name, options, origin, (height, width))
    header = model.header
    template = prepare_template(as_one_channel(picture), mask)
    if template is None:
        return model
    points, centre = choose_points(template, header)
    model, centre = with_symmetry(replace(model, points=points), template, centre)
    header["origin"] = complex(*origin) + template.margin * (1 + 1j) - centre
    entries, tree_sizes = index_entries(template, centre, header[0])
    return replace(model, thumbnail=_thumbnail(template, centre, header), entries=entries, tree_sizes=tree_sizes)


def blank_model(name: str, options: MatchOptions, origin: Point, shape: tuple[int, int]) -> Model:
    """Return a model that has no edges yet."""
    empty_arrays = (
        np.zeros(0, MODEL_POINT),
        np.zeros(0, NEAR_SYMMETRY),
        np.zeros(0, np.uint8),
        np.zeros(0, INDEX_ENTRY),
        np.zeros(0, np.int32),
    )
    return Model(name, options, origin, shape, _header_for(options), *empty_arrays)


def _header_for(options: MatchOptions) -> np.ndarray:
    """Return a model header in which the fields that come from the match options are set."""
    header = np.zeros(1, MODEL_HEADER)
    first, last = options.angle
    span = last - first if last >= first else (last - first) % 360
    header["mid_angle"] = math.radians(first + span / 2)
    header["half_angle_range"] = math.radians(span / 2) + 1e-6
    header["min_scale"], header["max_scale"] = options.scale
    header["any_polarity"] = options.polarity == "any"
    header["inspected"] = options.inspected
    header["min_confidence"] = options.min_confidence or 0
    header["symmetry"] = 1
    header["radius"] = 1
    header["height_mm"] = options.height_mm
    header["unseen_hole_px"] = options.unseen_hole_px
    return header


def _thumbnail(template: Template, centre: complex, header: np.ndarray) -> Grey:
    """Return the part's flattened picture on the check level, and note its corner and shape in the header.

    Masked pixels are 0. A silhouette's intensities are stretched, so that its background is 1 and its material 255.
    """
    level = template.check_level
    zoom, picture = 1 << level, template.pyramid.levels[level]
    left, top = (max(math.floor(value / zoom) - 1, 0) for value in template.box[:2])
    right, bottom = (math.ceil(value / zoom) + 2 for value in template.box[2:])
    greys = picture[top:bottom, left:right].astype(np.float32)
    known = template.unmasked(level)[top:bottom, left:right]
    if template.intensities:
        background, material = template.intensities
        greys = (greys - background) * (255 / (material - background))
        known = known | ~template.in_picture(level)[top:bottom, left:right]
    header["thumbnail_corner"] = complex(left, top) * zoom - centre
    header["thumbnail_shape"] = greys.shape
    return np.asarray((np.clip(greys, 1, 255) * known).astype(np.uint8).ravel())
