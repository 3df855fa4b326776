"""Learns a model from a picture: its edge points, symmetries, thumbnail and index entries."""

from __future__ import annotations

import math
from dataclasses import replace

import numpy as np

from lineament.appearance.comparison import max_skew
from lineament.errors import LineamentError
from lineament.extract.colour import as_one_channel
from lineament.learn.appearance import apparent_symmetry, learn_appearance
from lineament.learn.edge_points import choose_points
from lineament.learn.index_entries import index_entries
from lineament.learn.part_region import PartRegion, find_part, is_coloured
from lineament.learn.symmetry import with_symmetry
from lineament.learn.template import Template
from lineament.model.appearance import Appearance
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
    check_picture(name, picture, mask)
    return learn_region(name, picture, find_part(in_use(picture, options), mask), origin, options)


def check_picture(name: str, picture: Grey, mask: Grey | None) -> None:
    """Refuse a picture that is too large, or a mask that does not fit it."""
    height, width = picture.shape[:2]
    if max(height, width) > MAX_SIDE_PX:
        raise LineamentError(f"{name}: a part may span {MAX_SIDE_PX} px, and this is {width}×{height}")
    if mask is not None and mask.shape != (height, width):
        raise LineamentError(f"{name}: the mask must be as large as the picture, {width}×{height}")


def learn_region(name: str, picture: Grey, region: PartRegion, origin: Point | None, options: MatchOptions) -> Model:
    """Learn a part whose region in the picture is known."""
    height, width = picture.shape[:2]
    origin = origin or ((width - 1) / 2, (height - 1) / 2)
    model, template = blank_model(name, options, origin, (height, width)), region.template
    if template is None:
        return model
    header, margin = model.header, template.margin * (1 + 1j)
    appearance = _appearance_of(picture, region, options)
    # Highlights pull the centroid of the edges away from the centre about which the part is symmetric.
    points, centre = choose_points(
        template, header, appearance.centroid + margin if appearance and region.segmented else None
    )
    model, centre = with_symmetry(replace(model, points=points), template, centre)
    header["origin"] = complex(*origin) + margin - centre
    header["reported_symmetry"] = header["symmetry"]
    if appearance:
        # Coloured marks may lower a crisp part's symmetry, and highlights hide that of any other.
        multiple = 0 if region.segmented else int(header["symmetry"][0])
        if multiple != 1 and not appearance.colour_only:
            header["reported_symmetry"] = apparent_symmetry(
                in_use(picture, options), appearance, max_skew(*options.scale), multiple
            )
        model = replace(model, appearances=(appearance.measured_from(centre - margin),))
    entries, tree_sizes = index_entries(template, centre, header[0])
    thumbnail = _thumbnail(template, centre, header)
    return replace(model, thumbnail=thumbnail, entries=entries, tree_sizes=tree_sizes, part_outline=region.polygons())


def in_use(picture: Grey, options: MatchOptions) -> Grey:
    """Return a picture with its colour, or in grey if the model ignores colour."""
    return picture if options.colour else as_one_channel(picture)


def _appearance_of(picture: Grey, region: PartRegion, options: MatchOptions) -> Appearance | None:
    """Return the part's appearance, or None if its edges say everything."""
    picture = in_use(picture, options)
    colour_only = region.filled is None or (region.crisp and not is_coloured(picture))
    if colour_only and picture.ndim == 2:
        return None
    return learn_appearance(picture, region.filled, crisp=region.crisp, colour_only=colour_only)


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
    header["symmetry"] = header["reported_symmetry"] = 1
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
