"""Extracting a part's nominal contours and material mask, from a drawing or from a taught picture."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, NamedTuple

import cv2
import numpy as np

from lineament.extract.image_sampler import ImageSampler
from lineament.geometry.outline import Ring, resample_ring
from lineament.runtime.arrays import ComplexArray, Flags, Floats, Grey, finite_median

if TYPE_CHECKING:
    from lineament.geometry.shape import Shape

MIN_CORNER_DEG = 30.0  # A sharper turn is a corner, which the lens rounds off.
CORNER_MARGIN_PX = 2.0  # At least this much of the outline is left out on each side of a corner.

CORNER_MARGIN_TOLERANCES = 0.6  # In a drawing, that margin is also at least this many tolerances.
MAX_CORNER_MARGIN_SHARE = 0.7  # A small ring's margin shrinks to this share of its largest distance from a corner.
MIN_HOLE_PX = 3.0  # A narrower hole in a drawing shows no edge, and is not inspected.
MATERIAL_GREY = 128  # A rendered drawing is darker than this on the material.
FULL_MATERIAL_GREY = 8  # It is darker than this where the material fills the whole pixel.

SMOOTHING_SIGMA_PX = 0.7  # A taught picture is blurred by this much before it is thresholded.
MIN_BLOB_SHARE = 0.05  # A blob with less than this share of the largest one's area is dirt.
MIN_CONTOUR_PX = 12  # A shorter contour is ignored.
EDGE_MARGIN_PX = 3  # The picture's border, the mask's edge and the part's own edge each affect pixels this far off.
TRACING_RANGE_PX = 3.0  # A thresholded contour is moved up to this far onto its edge.
POSITION_SIGMA_PX = 1.0  # A traced contour's positions are smoothed by this much along it.
TANGENT_SIGMA_PX = 1.5  # Its tangents are smoothed by this much.
BEST_EDGE_RANGE_PX = 10.0  # A traced point is kept only if its edge is the best one within this distance.
MAX_TRACING_ERROR_PX = 0.5  # A traced point is kept only if it lies this near to that edge.
MIN_CORNER_MEDIANS = 1.5  # A traced corner also turns this many times as sharply as the contour's median.
MIN_GRADIENT_SHARE = 0.45  # An edge with less than this share of the picture's median edge gradient is not inspected.
MIN_HOLE_EDGE_SHARE = 0.7  # A ring with less of its edge left is a pattern on the part, and not a hole.
MIN_UNIFORM_CONTRAST_SHARE = 0.6  # Uniform material differs from the background by this share of the contrast.


class NominalPart(NamedTuple):
    """A good part, in the pixels of a picture."""

    rings: list[Ring]  # Their positions are measured from the origin.
    material: Flags
    uniform: Flags  # This is true where the material has its usual intensity, so that an extra hole would show.
    origin: complex
    max_gap_px: float  # Points of a ring that lie farther apart are not neighbours.


def nominal_from_shape(shape: Shape, px_per_mm: float, tolerance_px: float) -> NominalPart:
    """Return the nominal part of a drawing at a scale."""
    picture, origin = shape.render(px_per_mm)
    margin = max(CORNER_MARGIN_PX, tolerance_px * CORNER_MARGIN_TOLERANCES)
    rings = [_polygon_ring((ring @ (1, 1j)) * px_per_mm, margin) for ring in shape.rings]
    rings = [ring for ring in rings if not ring.hole or ring.width >= MIN_HOLE_PX]
    return NominalPart(rings, picture < MATERIAL_GREY, picture < FULL_MATERIAL_GREY, complex(*origin), 2 * margin + 2)


def _polygon_ring(vertices: ComplexArray, corner_margin: float) -> Ring:
    """Return a polygon's ring, with points a pixel apart that keep `corner_margin` pixels from its corners."""
    vertices = vertices[np.r_[True, np.diff(vertices) != 0]]
    positions, tangents = resample_ring(vertices)
    sides = np.diff(vertices)
    length = np.abs(sides).sum()
    is_corner = np.abs(np.angle(sides / np.roll(sides, 1), deg=True)) > MIN_CORNER_DEG
    corner_arcs = np.r_[0, np.cumsum(np.abs(sides))][:-1][is_corner]
    corner_arcs = np.r_[-np.inf, corner_arcs - length, corner_arcs, corner_arcs + length, np.inf]
    point_arcs = np.arange(len(positions)) * length / len(positions)
    following = np.searchsorted(corner_arcs, point_arcs)
    distances = np.minimum(corner_arcs[following] - point_arcs, point_arcs - corner_arcs[following - 1])
    kept = distances >= min(corner_margin, MAX_CORNER_MARGIN_SHARE * distances.max())
    return Ring.of(positions, -1j * tangents, kept)


def nominal_from_picture(picture: Grey, mask: Flags, origin: complex) -> NominalPart:
    """Segment a taught picture by Otsu's threshold, and move the contours onto the sub-pixel edges.

    The part is whichever of dark and bright the picture's border has less of.
    """
    smooth = cv2.GaussianBlur(picture, (0, 0), SMOOTHING_SIGMA_PX)
    masked = smooth[mask] if mask.any() else smooth
    bright = smooth > cv2.threshold(masked.reshape(1, -1), 0, 1, cv2.THRESH_OTSU)[0]
    border = np.ones(picture.shape, bool)
    border[1:-1, 1:-1] = False
    sign = 1.0 if bright[border].mean() > 0.5 else -1.0
    is_background = bright == (sign > 0)
    material = _part_blobs(~is_background, border, mask)
    if not material.any() or material.all():
        return NominalPart([], material, material, origin, 0.0)

    image = ImageSampler(picture)
    margin_element = np.ones((2 * EDGE_MARGIN_PX + 1,) * 2)
    inner_mask = ImageSampler(np.asarray(cv2.erode(mask.astype(np.uint8), margin_element), np.uint8))
    contours = cv2.findContours(material.astype(np.uint8), cv2.RETR_LIST, cv2.CHAIN_APPROX_NONE)[0]
    traced = [
        _trace_contour(image, inner_mask, contour[::-1, 0] @ (1, 1j), sign)
        for contour in contours
        if len(contour) >= MIN_CONTOUR_PX
    ]
    all_gradients = np.concatenate([[0.0], *(gradients for *_, gradients in traced)])
    min_gradient = 0.0
    for _ in range(3):  # The median should be that of the edges which are kept.
        min_gradient = MIN_GRADIENT_SHARE * finite_median(all_gradients[all_gradients > min_gradient])
    rings = []
    for positions, normals, gradients in traced:
        ring = Ring.of(positions - origin, normals, _without_short_chains(gradients > min_gradient))
        rings.append(ring._replace(hole=ring.hole and len(ring.positions) > MIN_HOLE_EDGE_SHARE * ring.length))

    background = float(np.median(smooth[is_background]))
    contrast = float(np.median(smooth[material])) - background
    uniform = material & mask & ((smooth - background) * contrast > MIN_UNIFORM_CONTRAST_SHARE * contrast**2)
    magnitudes = np.hypot(*(cv2.Sobel(smooth, cv2.CV_32F, dx, 1 - dx, scale=1 / 8) for dx in (0, 1)))
    near_edge = cv2.dilate((~material).astype(np.uint8), margin_element) > 0
    uniform &= near_edge | (magnitudes < min_gradient / 2)  # A pattern on the part is no extra hole.
    return NominalPart(rings, material, uniform, origin, 2 * CORNER_MARGIN_PX + 2)


def _trace_contour(
    image: ImageSampler, mask: ImageSampler, positions: ComplexArray, sign: float
) -> tuple[ComplexArray, ComplexArray, Floats]:
    """Move a contour onto its edge. Return its positions, normals and gradients, which are 0 at unreliable points."""
    positions = _smooth_ring(positions, POSITION_SIGMA_PX)
    for _ in range(2):
        positions, tangents = resample_ring(np.r_[positions, positions[:1]])
        tangents = _smooth_ring(tangents, TANGENT_SIGMA_PX)
        normals = -1j * tangents / np.maximum(np.abs(tangents), 1e-9)
        offsets = image.edges(positions, normals, TRACING_RANGE_PX, sign)["offset"]
        positions = positions + normals * _smooth_ring(offsets, POSITION_SIGMA_PX).real
    edges = image.edges(positions, normals, BEST_EDGE_RANGE_PX, sign)
    turns_deg = np.abs(np.angle(np.roll(normals, 1) * np.roll(normals, -1).conj(), deg=True))
    usable = mask.intensities(positions, EDGE_MARGIN_PX) > 0.5
    usable &= turns_deg < max(MIN_CORNER_DEG, MIN_CORNER_MEDIANS * finite_median(turns_deg))
    usable &= np.abs(edges["offset"]) < MAX_TRACING_ERROR_PX
    return positions, normals, edges["strength"] * usable


def _without_short_chains(flags: Flags) -> Flags:
    """Clear each chain of fewer than five set flags along a ring, by a morphological opening."""
    for combine in (np.logical_and, np.logical_and, np.logical_or, np.logical_or):
        flags = combine(flags, combine(np.roll(flags, 1), np.roll(flags, -1)))
    return flags


def _part_blobs(foreground: Flags, border: Flags, mask: Flags) -> Flags:
    """Return the foreground without dirt, and without neighbouring parts that reach in over the border."""
    count, labels = cv2.connectedComponents(foreground.astype(np.uint8))
    areas = np.bincount(labels[foreground & mask], minlength=count)
    kept = areas > MIN_BLOB_SHARE * areas.max()
    kept[labels[border]] = False
    kept[areas.argmax()] = areas.max() > 0
    return np.asarray(kept[labels])


def _smooth_ring(values: ComplexArray, sigma: float) -> ComplexArray:
    """Return the values along a closed ring, smoothed by a Gaussian."""
    radius = math.ceil(3 * sigma)
    taps = cv2.getGaussianKernel(2 * radius + 1, sigma).ravel()
    return np.asarray(np.convolve(np.pad(values, radius, "wrap"), taps, "valid"), complex)
