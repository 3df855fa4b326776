"""The nominal part that detections are compared with, made from a drawing's geometry or from a taught picture."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple

import cv2
import numpy as np

from lineament.edge_network.sample_points import SAMPLE_PITCH
from lineament.edge_network.sampled_outline import SampledOutline
from lineament.errors import LineamentError
from lineament.extract.image_sampler import ImageSampler
from lineament.geometry.outline import Outline, Ring, resample_ring
from lineament.inspection.gauges import BoundGauge, bind
from lineament.model.criteria import Gauge, Tolerance
from lineament.records import Point, Pose
from lineament.runtime.arrays import ComplexArray, Flags, Floats, Grey, Ints, finite_median

if TYPE_CHECKING:
    from lineament.geometry.shape import Shape

CORNER_DEG = 30.0  # a sharper turn is a corner, which the lens rounds off
CORNER_PX = 2.0  # of outline on each side of a corner that is not measured
CORNER_CELLS = 6  # the widest gap at a corner across which readings are still neighbours
SMALLEST_HOLE_PX = 3.0  # across: a smaller hole shows no edge, and is not inspected
# A part is inspected in cells of whole pixels: at least so many to its tolerance, and so many across each hole.
TOLERANCE_CELLS, HOLE_CELLS = 3.5, 6
MIN_RADIUS_CELLS, ROUGH_RADIUS_CELLS = 60, 130
PROBE_STEP_CELLS = 2
MAX_PROBES = 40_000  # beyond this the step grows
RIM_PX = 2.5  # inside an edge, where its blur still tints the material; up to as much again allows for its straying
SURROUND_PX = 4  # around a part, where it spoils a neighbour's edges
SURROUND, MATERIAL = 100, 200  # the greys of `Reference.body`
MIN_POINTS = 24
TAUGHT_EDGE_SHARE = 0.45  # of a taught picture's typical gradient: a weaker edge is not held against a part
SHORTEST_EDGE_PX = 12  # of a contour in a taught picture
TRACING_REACH_PX = 3.0  # A thresholded contour is moved up to this far onto its edge.
TRACED_PX = 0.5  # a taught edge is traced to within this,
RIVAL_PX = 10.0  # and has no stronger one within this
WHOLE_RING_SHARE = 0.7  # of a hole's edge in a taught picture
PLAIN_SHARE = 0.6  # of the way from the ground's grey to the material's
BODY_SHARE = 0.05  # of the largest blob in a taught picture: a smaller one is dirt


class Probes(NamedTuple):
    """Places inside the material, on a grid, at which an extra hole would show."""

    positions: ComplexArray
    grid: Flags  # true where a probe stands; they are in its row order
    depths: Floats  # from each place of the grid to the nearest edge, in steps
    step: int
    corner: complex  # where the grid begins


class _Figure(NamedTuple):
    """A part in the pixels of a picture."""

    rings: list[Ring]  # measured from the origin
    material: Flags
    plain: Flags  # where the material shows its usual tone
    origin: complex
    gap: float  # px: points of a ring that are farther apart are no neighbours


class Reference:
    """Immutable, and shared by threads. Lengths are in pixels of the plane, measured from the model's origin.

    Without a tolerance or gauges it is not inspected, and serves to tell what it covers of its neighbours.
    """

    def __init__(
        self,
        figure: _Figure,
        tolerance: Tolerance | None,
        gauges: Sequence[Gauge],
        px_per_mm: float | None,
        locate: Callable[[Point], complex],
    ) -> None:
        self.px_per_mm = px_per_mm
        self.tolerance = None if tolerance is None else tolerance.pixels(px_per_mm)
        self.inspected = bool(tolerance or gauges)
        self.outline = Outline.of(figure.rings, figure.gap)
        if self.inspected and len(self.outline.positions) < MIN_POINTS:
            raise LineamentError("the model has too little clear outline to be inspected")
        self.gauges: tuple[BoundGauge, ...] = tuple(bind(each, self.outline, locate, px_per_mm) for each in gauges)

        material = np.pad(figure.material, SURROUND_PX + 1).astype(np.uint8)
        surround = cv2.dilate(material, cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (2 * SURROUND_PX + 1,) * 2))
        self._body = ImageSampler(np.asarray(material * (MATERIAL - SURROUND) + surround * SURROUND, np.uint8))
        self._body_origin = figure.origin + (SURROUND_PX + 1) * (1 + 1j)
        left, top, width, height = cv2.boundingRect(surround)
        self.centre = complex(left + (width - 1) / 2, top + (height - 1) / 2) - self._body_origin
        self.radius = math.hypot(width, height) / 2
        widths = [ring.width / HOLE_CELLS for ring in self.outline.rings if ring.hole]
        fitting = min([(self.tolerance or 0.0) / TOLERANCE_CELLS, self.radius / MIN_RADIUS_CELLS, *widths])
        self.cell = max(1, int(fitting))
        self.probes = _probes(figure, self.tolerance or 0.0, self.cell)

    @cached_property
    def sampled_outlines(self) -> tuple[SampledOutline, ...]:
        """From one that is coarse enough to find the pose among wide shadows, to the one that is inspected."""
        rough = round(self.radius / ROUGH_RADIUS_CELLS)
        cells = (rough, self.cell) if rough > self.cell else (self.cell,)
        read = (
            self.outline.subset(self.outline.subsample_mask(cell * SAMPLE_PITCH), cell * (SAMPLE_PITCH + CORNER_CELLS))
            for cell in cells
        )
        return tuple(SampledOutline.of(points, cell, self.solid) for points, cell in zip(read, cells, strict=True))

    @cached_property
    def sample_indices(self) -> Ints:
        """For each point of the outline, the last reading up to it."""
        return np.cumsum(self.outline.subsample_mask(self.cell * SAMPLE_PITCH)) - 1

    def solid(self, points: ComplexArray) -> Flags:
        return self.body(points) > (MATERIAL + SURROUND) / 2

    def centre_at(self, pose: Pose) -> complex:
        return complex(*pose.place((self.centre.real, self.centre.imag)))

    def body(self, points: ComplexArray) -> Floats:
        """MATERIAL on the part, SURROUND just around it, and 0 or NaN farther off."""
        return self._body.intensities(points + self._body_origin)

    @classmethod
    def from_shape(
        cls, shape: Shape, px_per_mm: float, tolerance: Tolerance | None = None, gauges: Sequence[Gauge] = ()
    ) -> Reference:
        picture, origin = shape.render(px_per_mm)
        clear = max(CORNER_PX, tolerance.pixels(px_per_mm) * 0.6 if tolerance else 0)
        rings = [_drawn_ring((ring @ (1, 1j)) * px_per_mm, clear) for ring in shape.rings]
        rings = [ring for ring in rings if not ring.hole or ring.width >= SMALLEST_HOLE_PX]
        figure = _Figure(rings, picture < 128, picture < 8, complex(*origin), 2 * clear + 2)
        return cls(figure, tolerance, gauges, px_per_mm, lambda point: complex(*shape.locate(point)) * px_per_mm)

    @classmethod
    def from_picture(
        cls,
        picture: Grey,
        tolerance: Tolerance | None = None,
        gauges: Sequence[Gauge] = (),
        *,
        origin: Point | None = None,
        mask: Grey | None = None,
        locate: Callable[[Point], complex] | None = None,
        px_per_mm: float | None = None,
    ) -> Reference:
        """`picture`, `origin` and `mask` are as `learn` takes them.

        `locate` takes a gauge's point to pixels from the origin; by default such points are in this picture's pixels.
        """
        height, width = picture.shape
        zero = complex(*origin) if origin else complex(width - 1, height - 1) / 2
        figure = _pictured(picture, np.ones(picture.shape, bool) if mask is None else mask > 0, zero)
        return cls(figure, tolerance, gauges, px_per_mm, locate or (lambda point: complex(*point) - zero))


def _probes(figure: _Figure, tolerance: float, cell: int) -> Probes:
    depth = cv2.distanceTransform(np.pad(figure.plain, 1).astype(np.uint8), cv2.DIST_L2, 5)[1:-1, 1:-1]
    inner = depth > RIM_PX * cell + min(tolerance, RIM_PX * cell)
    step = max(PROBE_STEP_CELLS * cell, math.ceil(math.sqrt(np.count_nonzero(inner) / MAX_PROBES)))
    grid = inner[::step, ::step].copy()
    rows, columns = np.nonzero(grid)
    return Probes(
        (columns + 1j * rows) * step - figure.origin,
        grid,
        np.ascontiguousarray(depth[::step, ::step] / step),
        step,
        -figure.origin,
    )


def _drawn_ring(vertices: ComplexArray, clear: float) -> Ring:
    """Points a pixel apart that keep `clear` px from corners."""
    vertices = vertices[np.r_[True, np.diff(vertices) != 0]]
    positions, tangents = resample_ring(vertices)
    sides = np.diff(vertices)
    corners = np.r_[0, np.cumsum(np.abs(sides))][:-1][
        np.abs(np.angle(sides / np.roll(sides, 1), deg=True)) > CORNER_DEG
    ]
    length = np.abs(sides).sum()
    corners = np.r_[-np.inf, corners - length, corners, corners + length, np.inf]
    along = np.arange(len(positions)) * length / len(positions)
    following = np.searchsorted(corners, along)
    room = np.minimum(corners[following] - along, along - corners[following - 1])
    return Ring.of(positions, -1j * tangents, room >= min(clear, 0.7 * room.max()))


def _pictured(picture: Grey, wanted: Flags, origin: complex) -> _Figure:
    """The part is the tone that the picture's border has less of. Its outline is then moved onto the true edges."""
    smooth = cv2.GaussianBlur(picture, (0, 0), 0.7)
    known = smooth[wanted] if wanted.any() else smooth
    bright = smooth > cv2.threshold(known.reshape(1, -1), 0, 1, cv2.THRESH_OTSU)[0]
    border = np.pad(np.zeros(np.maximum(np.subtract(picture.shape, 2), 0), bool), 1, constant_values=True)
    border = border[: picture.shape[0], : picture.shape[1]]
    sign = 1.0 if bright[border].mean() > 0.5 else -1.0
    material = _bodies(bright != (sign > 0), border, wanted)
    if not material.any() or material.all():
        return _Figure([], material, material, origin, 0.0)
    intensity, background = float(np.median(smooth[material])), float(np.median(smooth[bright == (sign > 0)]))

    view, allowed = (
        ImageSampler(picture),
        ImageSampler(np.asarray(cv2.erode(wanted.astype(np.uint8), np.ones((7, 7))), np.uint8)),
    )
    contours = cv2.findContours(material.astype(np.uint8), cv2.RETR_LIST, cv2.CHAIN_APPROX_NONE)[0]
    traced = [
        _traced(view, allowed, each[::-1, 0] @ (1, 1j), sign) for each in contours if len(each) >= SHORTEST_EDGE_PX
    ]
    strengths, least = np.concatenate([[0.0], *(strength for *_, strength in traced)]), 0.0
    for _ in range(3):  # the typical gradient is that of the edges which are kept
        least = TAUGHT_EDGE_SHARE * finite_median(strengths[strengths > least])
    rings = [
        Ring.of(positions - origin, normals, _stretches(strength > least)) for positions, normals, strength in traced
    ]
    # What shows only in pieces is a pattern on the part, and is not judged as a hole.
    rings = [ring._replace(hole=ring.hole and len(ring.positions) > WHOLE_RING_SHARE * ring.length) for ring in rings]
    plain = (
        material
        & wanted
        & ((smooth - background) * (intensity - background) > PLAIN_SHARE * (intensity - background) ** 2)
    )
    slopes = np.hypot(*(cv2.Sobel(smooth, cv2.CV_32F, dx, 1 - dx, scale=1 / 8) for dx in (0, 1)))
    rim = cv2.dilate((~material).astype(np.uint8), np.ones((7, 7))) > 0
    plain &= rim | (slopes < least / 2)  # a pattern on the part is no extra hole
    return _Figure(rings, material, plain, origin, 2 * CORNER_PX + 2)


def _traced(
    view: ImageSampler, allowed: ImageSampler, positions: ComplexArray, sign: float
) -> tuple[ComplexArray, ComplexArray, Floats]:
    """A contour's places and normals on the true edge, and that edge's strength: 0 where it cannot be relied on."""
    positions = _smoothed(positions, 1.0)
    for _ in range(2):
        positions, tangents = resample_ring(np.r_[positions, positions[:1]])
        tangents = _smoothed(tangents, 1.5)
        normals = -1j * tangents / np.maximum(np.abs(tangents), 1e-9)
        positions = (
            positions + normals * _smoothed(view.edges(positions, normals, TRACING_REACH_PX, sign)["offset"], 1.0).real
        )
    edges = view.edges(positions, normals, RIVAL_PX, sign)
    bent = np.abs(np.angle(np.roll(normals, 1) * np.roll(normals, -1).conj(), deg=True))
    usable = (allowed.intensities(positions, 3.0) > 0.5) & (bent < max(CORNER_DEG, 1.5 * finite_median(bent)))
    return positions, normals, edges["strength"] * (usable & (np.abs(edges["offset"]) < TRACED_PX))


def _stretches(flags: Flags) -> Flags:
    """Without the short runs of a ring."""
    for keep in (np.logical_and,) * 2 + (np.logical_or,) * 2:
        flags = keep(flags, keep(np.roll(flags, 1), np.roll(flags, -1)))
    return flags


def _bodies(material: Flags, border: Flags, wanted: Flags) -> Flags:
    """Without dirt, and without neighbours that reach in over the border."""
    count, labels = cv2.connectedComponents(material.astype(np.uint8))
    areas = np.bincount(labels[material & wanted], minlength=count)
    kept = areas > BODY_SHARE * areas.max()
    kept[labels[border]] = False
    kept[areas.argmax()] = areas.max() > 0
    return np.asarray(kept[labels])


def _smoothed(ring: ComplexArray, sigma: float) -> ComplexArray:
    taps = cv2.getGaussianKernel(2 * (reach := math.ceil(3 * sigma)) + 1, sigma).ravel()
    return np.asarray(np.convolve(np.pad(ring, reach, "wrap"), taps, "valid"), complex)
