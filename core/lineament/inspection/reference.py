"""The reference that detections are compared with: a model's nominal outline, mask, probes and gauges."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple

import cv2
import numpy as np

from lineament.edge_network.sample_points import SAMPLE_PITCH_CELLS
from lineament.edge_network.sampled_outline import SampledOutline
from lineament.errors import LineamentError
from lineament.extract.image_sampler import ImageSampler
from lineament.geometry.outline import Outline
from lineament.inspection.gauges import BoundGauge, bind_gauge
from lineament.inspection.nominal_part import NominalPart, nominal_from_picture, nominal_from_shape
from lineament.model.criteria import Gauge, Tolerance
from lineament.records import Point, Pose
from lineament.runtime.arrays import ComplexArray, Flags, Floats, Grey, Ints

if TYPE_CHECKING:
    from lineament.geometry.shape import Shape

# Inspection uses the largest cell of whole pixels that meets these three minimums, or else one pixel.
MIN_TOLERANCE_CELLS = 3.5  # The tolerance spans at least this many cells.
MIN_HOLE_CELLS = 6  # Every hole is at least this many cells wide.
MIN_RADIUS_CELLS = 60  # The part's radius spans at least this many cells.

COARSE_RADIUS_CELLS = 130  # The coarse outline has cells of which about this many span the part's radius.
MAX_CORNER_GAP_CELLS = 6  # Sample points are still neighbours across a gap of this width at a corner.
MIN_OUTLINE_POINTS = 24  # A model with fewer points on its outline cannot be inspected.
PROBE_STEP_CELLS = 2  # Probes lie at least this far apart.
MAX_PROBES = 40_000  # The probes' step grows to keep their number near this.
EDGE_BLUR_CELLS = 2.5  # Probes keep this far from an edge's blur, and up to as far again for the tolerance.
MARGIN_PX = 4  # A part spoils its neighbours' edges within this margin around it.
MARGIN_LEVEL = 100  # A reference's mask has this value in that margin.
MATERIAL_LEVEL = 200  # A reference's mask has this value on the material.


class SurfaceProbes(NamedTuple):
    """A grid of points inside the material, at which an extra hole would show."""

    positions: ComplexArray
    grid: Flags  # This is true at each node that has a probe. The positions are in its row-major order.
    depths: Floats  # This is the distance from each node to the nearest edge, in grid steps.
    step: int  # This is the grid's spacing, in pixels.
    corner: complex  # This is the position of the grid's first node.


class Reference:
    """A model as inspection and picking need it. It is immutable, and threads share it.

    Lengths are in pixels of the plane, measured from the model's origin. A model without a tolerance or gauges is not
    inspected, and its reference only tells where it occludes its neighbours.
    """

    def __init__(
        self,
        nominal: NominalPart,
        tolerance: Tolerance | None,
        gauges: Sequence[Gauge],
        px_per_mm: float | None,
        locate: Callable[[Point], complex],
    ) -> None:
        self.px_per_mm = px_per_mm
        self.tolerance = None if tolerance is None else tolerance.pixels(px_per_mm)
        self.inspected = bool(tolerance or gauges)
        self.outline = Outline.of(nominal.rings, nominal.max_gap_px)
        if self.inspected and len(self.outline.positions) < MIN_OUTLINE_POINTS:
            raise LineamentError("the model has too little clear outline to be inspected")
        self.gauges: tuple[BoundGauge, ...] = tuple(
            bind_gauge(gauge, self.outline, locate, px_per_mm) for gauge in gauges
        )

        material = np.pad(nominal.material, MARGIN_PX + 1).astype(np.uint8)
        dilated = cv2.dilate(material, cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (2 * MARGIN_PX + 1,) * 2))
        levels = material * (MATERIAL_LEVEL - MARGIN_LEVEL) + dilated * MARGIN_LEVEL
        self._mask = ImageSampler(np.asarray(levels, np.uint8))
        self._mask_origin = nominal.origin + (MARGIN_PX + 1) * (1 + 1j)
        left, top, width, height = cv2.boundingRect(dilated)
        self.centre = complex(left + (width - 1) / 2, top + (height - 1) / 2) - self._mask_origin
        self.radius = math.hypot(width, height) / 2
        hole_limits = [ring.width / MIN_HOLE_CELLS for ring in self.outline.rings if ring.hole]
        max_cell = min([(self.tolerance or 0.0) / MIN_TOLERANCE_CELLS, self.radius / MIN_RADIUS_CELLS, *hole_limits])
        self.cell = max(1, int(max_cell))
        self.probes = _place_probes(nominal, self.tolerance or 0.0, self.cell)

    @cached_property
    def sampled_outlines(self) -> tuple[SampledOutline, ...]:
        """Return the outline at one or two cell sizes.

        The first is coarse enough to find the pose among wide shadows, and the last is the one that is inspected.
        """
        coarse_cell = round(self.radius / COARSE_RADIUS_CELLS)
        cells = (coarse_cell, self.cell) if coarse_cell > self.cell else (self.cell,)
        return tuple(map(self._sampled_outline, cells))

    def _sampled_outline(self, cell: int) -> SampledOutline:
        """Return the outline, subsampled for cells of this many pixels."""
        kept = self.outline.subsample_mask(cell * SAMPLE_PITCH_CELLS)
        max_gap_px = cell * (SAMPLE_PITCH_CELLS + MAX_CORNER_GAP_CELLS)
        return SampledOutline.of(self.outline.subset(kept, max_gap_px), cell, self.is_material)

    @cached_property
    def sample_indices(self) -> Ints:
        """Return, for each point of the outline, the index of the last sample point at or before it."""
        return np.cumsum(self.outline.subsample_mask(self.cell * SAMPLE_PITCH_CELLS)) - 1

    def is_material(self, points: ComplexArray) -> Flags:
        """Return whether each point lies on the material."""
        return self.mask_levels(points) > (MATERIAL_LEVEL + MARGIN_LEVEL) / 2

    def centre_at(self, pose: Pose) -> complex:
        """Return where the centre of the model's bounding box lies at a pose."""
        return complex(*pose.place((self.centre.real, self.centre.imag)))

    def mask_levels(self, points: ComplexArray) -> Floats:
        """Return MATERIAL_LEVEL for points on the part, MARGIN_LEVEL just around it, and 0 or NaN farther off."""
        return self._mask.intensities(points + self._mask_origin)

    @classmethod
    def from_shape(
        cls, shape: Shape, px_per_mm: float, tolerance: Tolerance | None = None, gauges: Sequence[Gauge] = ()
    ) -> Reference:
        """Return the reference of a drawing at a scale."""
        nominal = nominal_from_shape(shape, px_per_mm, tolerance.pixels(px_per_mm) if tolerance else 0.0)
        return cls(nominal, tolerance, gauges, px_per_mm, lambda point: complex(*shape.locate(point)) * px_per_mm)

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
        """Return the reference of a taught picture. `picture`, `origin` and `mask` are as `learn` takes them.

        `locate` maps a gauge's point to pixels from the origin. By default such points are in this picture's pixels.
        """
        height, width = picture.shape
        origin_px = complex(*origin) if origin else complex(width - 1, height - 1) / 2
        nominal = nominal_from_picture(picture, np.ones(picture.shape, bool) if mask is None else mask > 0, origin_px)
        return cls(nominal, tolerance, gauges, px_per_mm, locate or (lambda point: complex(*point) - origin_px))


def _place_probes(nominal: NominalPart, tolerance_px: float, cell: int) -> SurfaceProbes:
    """Lay a grid over the uniform material, clear of its edges."""
    depths = cv2.distanceTransform(np.pad(nominal.uniform, 1).astype(np.uint8), cv2.DIST_L2, 5)[1:-1, 1:-1]
    inner = depths > EDGE_BLUR_CELLS * cell + min(tolerance_px, EDGE_BLUR_CELLS * cell)
    step = max(PROBE_STEP_CELLS * cell, math.ceil(math.sqrt(np.count_nonzero(inner) / MAX_PROBES)))
    grid = inner[::step, ::step].copy()
    rows, columns = np.nonzero(grid)
    positions = (columns + 1j * rows) * step - nominal.origin
    return SurfaceProbes(positions, grid, np.ascontiguousarray(depths[::step, ::step] / step), step, -nominal.origin)
