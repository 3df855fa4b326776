"""Prepares a template image for learning: finds the part's size and contrast, and whether it is a silhouette."""

from __future__ import annotations

import math
from dataclasses import dataclass, field, replace

import cv2
import numpy as np

from lineament.extract.border import border_pixels
from lineament.extract.contours import Contours, trace_contours
from lineament.extract.edges import ROW_STRIDE, all_tiles, find_edges
from lineament.extract.pyramid import Pyramid, build_pyramid
from lineament.geometry.plane import IDENTITY_PLANE
from lineament.model.model import MODEL_LEVELS, SLENDER_MEAN_NORMAL
from lineament.runtime.arrays import Flags, Grey, Table

CHECK_SPAN_PX = 64  # The check level is the first on which the part's span is no larger than this.
WORK_SPAN_PX = 200  # The work level is the first on which the part's span is no larger than this.
MAX_LEVEL_0_WORK_SPAN_PX = 96  # Only a smaller part is verified on level 0, because level 1 is quicker and less noisy.
MIN_WORK_SPAN_PX = 32  # The work level is made coarser only if the part still spans this much there.
MIN_SPAN_PX = 16  # A part spans at least this much on the coarsest level that is used.
MIN_ENDS_PX = 20  # A slender part's ends need this much contour on the work level.
THRESHOLD_SHARE = 0.12  # The edge threshold is this share of the median gradient.
THRESHOLD_RANGE = (1.0, 3.0)  # The edge threshold stays within this range, in grey levels per pixel.
KEPT_GRADIENT_SHARE = 0.2  # A contour that is fainter than this share of the dominant gradient is not learnt.
KEPT_POINT_SHARE = 0.6  # A single point needs this share of the gradient that its contour needs.
MAX_GRAIN_GRADIENT = 4.0  # On a plain background, an edge with fewer grey levels per pixel is surface grain.
MIN_GRADIENT = 1.5  # A part's dominant gradient is at least this many grey levels per pixel.
MIN_CONTOUR_PX = 6  # A shorter contour is not learnt.
MIN_OUTLINE_PX = 20  # A part needs this much strong contour in all.
BORDER_PX = 1.0  # An edge this near the picture's border may be an effect of the crop.
SILHOUETTE_BORDER_PX = 0.5  # A silhouette's edge is true as soon as one pixel of background lies beyond it.
MIN_SLOPE_GREYS = 8  # The lighting is corrected only when the border varies by this many grey levels.
MAX_SLOPE_RESIDUAL_SHARE = 0.45  # A linear slope of light may leave this share of the border's variation unexplained.
BACKGROUND_BORDER_SHARE = 0.6  # At least this share of a silhouette's border is background.
MIN_BOUNDARY_SHARE = 0.65  # More than this share of a silhouette's edges separate background from material.
CLEAN_BOUNDARY_SHARE = 0.95  # A work level on which this share of the edges do so is preferred.
MID_GREY_MARGIN_SHARE = 0.3  # A middle grey differs from both background and material by this share of the contrast.
MAX_MID_GREY_SHARE = 0.1  # At most this share of a silhouette's middle greys lie in patches and not along edges.
CRISPNESS_SPAN_PX = 400  # Crispness is measured on the first level on which the part is no longer than this.
DENOISING_SIGMA_PX = 0.8  # The picture is smoothed by this first.
EDGE_SIGMAS_PX = (1.2, 0.9, 1.6, 2.2)  # It is compared with its thresholded copy under each of these blurs.
# A crisp part's RMS difference from one such copy is at most this share of its contrast.
MAX_CRISP_RESIDUAL_SHARE = 0.072
MAX_BACKGROUND_SPREAD_SHARE = 0.3  # A silhouette's background varies by at most this share of the contrast.


@dataclass(frozen=True)
class Template:
    """A padded template image with its pyramid and contours. Lengths and positions are in its pixels."""

    padded: Grey
    mask: Grey | None  # It has the size of the padded picture, and is nonzero where the part may be learnt.
    margin: float  # This is the width of the padding on each side.
    pyramid: Pyramid
    intensities: tuple[float, float] | None = None  # These are a silhouette's background and material intensities.
    threshold: float = THRESHOLD_RANGE[0]  # This is the edge threshold, in grey levels per pixel.
    box: tuple[float, float, float, float] = (0, 0, 0, 0)  # These are the left, top, right and bottom of the edges.
    on_plain_background: bool = False
    # This is 1 for a part that is a silhouette only on a coarser level, as dotted print is, and -1 for a very thin one.
    work_shift: int = 0
    _contours: dict[int, Contours] = field(default_factory=dict, init=False)
    _strong: dict[int, Flags] = field(default_factory=dict, init=False)

    @property
    def span(self) -> float:
        """The longer side of the box around the part's edges."""
        return max(self.box[2] - self.box[0], self.box[3] - self.box[1])

    @property
    def check_level(self) -> int:
        """The pyramid level on which proposals get their gradient check."""
        return max(_first_level_within(self.span, CHECK_SPAN_PX), self.work_level)

    @property
    def work_level(self) -> int:
        """The pyramid level on which hypotheses are verified."""
        finest = int(self.span >= MAX_LEVEL_0_WORK_SPAN_PX)
        return max(_first_level_within(self.span, WORK_SPAN_PX), finest) + self.work_shift

    def in_picture(self, level: int) -> Flags:
        """Flag the pixels of a level that lie within the taught picture, and not in the padding."""
        inside = np.zeros(self.pyramid.levels[level].shape, np.bool_)
        first = math.ceil(self.margin / 2**level)
        rows, columns = (math.floor((side - 1 - self.margin) / 2**level) + 1 for side in self.padded.shape)
        inside[first:rows, first:columns] = True
        return inside

    def unmasked(self, level: int) -> Flags:
        """Flag the pixels of a level that lie within the taught picture and are not masked out."""
        inside = self.in_picture(level)
        return inside if self.mask is None else inside & (self.mask[:: 1 << level, :: 1 << level] > 0)

    def contours(self, level: int) -> Contours:
        """Return the contours of a level, which are traced on first use."""
        if level not in self._contours:
            picture = self.pyramid.levels[level]
            edges = find_edges(picture, all_tiles(picture), self.threshold, picture.size // 2)
            self._contours[level] = trace_contours(self._valid_edges(edges, level), level, IDENTITY_PLANE)
        return self._contours[level]

    def _valid_edges(self, edges: Table, level: int) -> Table:
        """Return the edges that are clear of the picture's border and are not masked out."""
        positions = edges["position"] * (1 << level)
        height, width = self.padded.shape
        # Blur moves a silhouette's outline outwards on coarse levels, and its padding is true background.
        silhouette_inset = -(1 << level) if level else SILHOUETTE_BORDER_PX
        inset = self.margin + (silhouette_inset if self.intensities else BORDER_PX) - 0.5
        keep = abs(positions.real - (width - 1) / 2) < width / 2 - 0.5 - inset
        keep &= abs(positions.imag - (height - 1) / 2) < height / 2 - 0.5 - inset
        if self.mask is not None:
            rows, columns = np.divmod(edges["pixel"], ROW_STRIDE)
            keep &= self.mask[rows << level, columns << level] > 0
        return edges if keep.all() else edges[keep]

    def strong(self, level: int) -> Flags:
        """Flag the contour points of a level that are strong enough, on a long enough contour, to be learnt."""
        if level not in self._strong:
            self._strong[level] = self._strong_points(self.contours(level))
        return self._strong[level]

    def _strong_points(self, contours: Contours) -> Flags:
        strengths, lengths = contours.points["strength"], np.diff(contours.starts)
        if not len(strengths):
            return np.zeros(0, np.bool_)
        means = np.add.reduceat(strengths, contours.starts[:-1]) / lengths
        dominant = _dominant_gradient(strengths)
        grain = min(MAX_GRAIN_GRADIENT, dominant / 2) if self.on_plain_background else 0
        min_mean = max(KEPT_GRADIENT_SHARE * dominant, grain)
        on_strong_contour = np.repeat((means >= min_mean) & (lengths >= MIN_CONTOUR_PX), lengths)
        return np.asarray(on_strong_contour & (strengths >= KEPT_POINT_SHARE * min_mean))

    def transformed(self, scale: float, flipped: bool, inverted: bool) -> tuple[Template, complex]:
        """Return the template scaled, mirrored or with light and dark swapped, and the new position of its (0, 0)."""
        if scale == 1 and not flipped and not inverted:
            return self, 0j
        shift = (scale - 1) / 2 * (1 + 1j)

        def transform(picture: Grey) -> Grey:
            if scale != 1:
                interpolation = cv2.INTER_AREA if scale < 1 else cv2.INTER_LINEAR
                picture = np.asarray(cv2.resize(picture, None, fx=scale, fy=scale, interpolation=interpolation))
            return np.ascontiguousarray(picture[:, ::-1]) if flipped else picture

        padded = transform(~self.padded if inverted else self.padded)
        mask = None if self.mask is None else transform(self.mask)
        other = replace(self, padded=padded, mask=mask, margin=self.margin * scale, pyramid=build_pyramid(padded))
        return other, complex(padded.shape[1] - 1 - shift.real, shift.imag) if flipped else shift


def _first_level_within(span: float, max_span: float) -> int:
    """Return the first pyramid level on which `span` shrinks to `max_span` or less."""
    return min(max(math.ceil(math.log2(max(span, 1) / max_span)), 0), MODEL_LEVELS - 1)


def _dominant_gradient(strengths: np.ndarray) -> float:
    """Return the gradient above which a third of the edges' energy lies. Faint speckle hardly lowers it."""
    ordered = np.sort(strengths)
    energy = np.cumsum(ordered * ordered)
    return float(ordered[np.searchsorted(energy, energy[-1] * 2 / 3)])


def prepare_template(picture: Grey, mask: Grey | None) -> Template | None:
    """Return the picture as a silhouette's or a textured model's template, or None when it has too few edges."""
    picture = _remove_light_slope(picture)
    intensities = _silhouette_intensities(picture, mask)
    template = _build_template(picture, mask, intensities, bool(intensities))
    if not template or not intensities:
        return template
    if _is_silhouette(template, CLEAN_BOUNDARY_SHARE):
        return replace(template, work_shift=-1) if template.work_level and _ends_are_lost(template) else template
    coarser = replace(template, work_shift=1)
    if coarser.span / 2**coarser.work_level >= MIN_WORK_SPAN_PX and _is_silhouette(coarser, CLEAN_BOUNDARY_SHARE):
        return coarser
    return template if _is_silhouette(template, MIN_BOUNDARY_SHARE) else _build_template(picture, mask, None, True)


def _remove_light_slope(picture: Grey) -> Grey:
    """Subtract the linear slope of light that the picture's border shows, if the border is a plain background."""
    border = border_pixels(picture).astype(np.float32)
    if np.ptp(border) < MIN_SLOPE_GREYS:
        return picture
    ys, xs = (np.linspace(-1, 1, side, dtype=np.float32) for side in picture.shape)
    border_x, border_y = (border_pixels(ramp) for ramp in np.broadcast_arrays(xs, ys[:, None]))
    slope_x = border @ border_x / (border_x @ border_x + 1e-9)
    slope_y = border @ border_y / (border_y @ border_y + 1e-9)
    if np.std(border - slope_x * border_x - slope_y * border_y) > MAX_SLOPE_RESIDUAL_SHARE * border.std():
        return picture
    return np.asarray(np.clip(picture - (slope_x * xs + slope_y * ys[:, None]) + 0.5, 0, 255), np.uint8)


def _ends_are_lost(template: Template) -> bool:
    """Return whether the part is slender and shows almost nothing of its ends on the work level."""
    level = template.work_level
    doubled = template.contours(level).points["normal"][template.strong(level)] ** 2
    mean = doubled.mean()
    end_points = np.count_nonzero((doubled * mean.conjugate()).real < 0)
    return bool(abs(mean) > SLENDER_MEAN_NORMAL and end_points < MIN_ENDS_PX)


def _is_silhouette(template: Template, min_boundary_share: float) -> bool:
    """Return whether the edges separate background from material, and middle greys occur only along the edges."""
    level = template.work_level
    on_boundary = boundary_flags(template, level)[template.strong(level)]
    if not template.intensities or np.count_nonzero(on_boundary) <= min_boundary_share * len(on_boundary):
        return False
    low, high = sorted(template.intensities)
    margin = MID_GREY_MARGIN_SHARE * (high - low)
    mid_grey = cv2.inRange(template.pyramid.levels[level], np.array(low + margin), np.array(high - margin))
    in_patches = cv2.erode(mid_grey, np.ones((3, 3) if level else (5, 5), np.uint8))[template.unmasked(level)]
    return bool(np.count_nonzero(in_patches) <= MAX_MID_GREY_SHARE * np.count_nonzero(mid_grey))


def is_crisp(template: Template) -> bool:
    """Return whether a silhouette has no highlights, shading or shadow, so that two greys and a blur explain it."""
    if not template.intensities or not _is_silhouette(template, MIN_BOUNDARY_SHARE):
        return False
    (background, material), level = template.intensities, _first_level_within(template.span, CRISPNESS_SPAN_PX)
    picture = template.pyramid.levels[level] if level else template.padded
    relative = (picture - np.float32(background)) / np.float32(material - background)
    # The threshold is applied at twice the resolution, or an edge through the middle of its pixels would seem soft.
    doubled = (cv2.resize(relative, None, fx=2, fy=2) > 0.5).astype(np.float32)
    ideal = cv2.resize(doubled, relative.shape[::-1], interpolation=cv2.INTER_AREA)
    near = (cv2.dilate(ideal, np.ones((5, 5), np.uint8)) > 0.5) & template.unmasked(level)
    smooth = cv2.GaussianBlur(relative, (0, 0), DENOISING_SIGMA_PX)
    errors = (
        cv2.norm(smooth, cv2.GaussianBlur(ideal, (0, 0), each), cv2.NORM_L2, near.view(np.uint8))
        for each in EDGE_SIGMAS_PX
    )
    return any(error <= MAX_CRISP_RESIDUAL_SHARE * math.sqrt(np.count_nonzero(near)) for error in errors)


def _silhouette_intensities(picture: Grey, mask: Grey | None) -> tuple[float, float] | None:
    """Return the background and material intensities by Otsu's method, or None if the picture is no silhouette."""
    stride = max(max(picture.shape) // 128, 1)
    sample = picture[::stride, ::stride]
    greys = sample.ravel() if mask is None else sample[mask[::stride, ::stride] > 0]
    if greys.size < MIN_OUTLINE_PX:
        return None
    split = int(cv2.threshold(greys, 0, 255, cv2.THRESH_OTSU)[0])
    border = border_pixels(picture)
    light_share = np.count_nonzero(border > split) / len(border)
    cumulative = np.cumsum(np.bincount(greys, minlength=256))
    dark_count, light_count = cumulative[split], cumulative[-1] - cumulative[split]
    if max(light_share, 1 - light_share) < BACKGROUND_BORDER_SHARE or not dark_count or not light_count:
        return None
    # Each class's quantiles are counted from its far end, because blurred edges fill the near end.
    shares = np.array([0.1, 0.4, 0.6])
    darks = np.searchsorted(cumulative, shares * dark_count)
    lights = np.searchsorted(cumulative, cumulative[-1] - shares * light_count)
    background, material = (lights, darks) if light_share > 0.5 else (darks, lights)
    if abs(background[0] - background[2]) > MAX_BACKGROUND_SPREAD_SHARE * abs(background[1] - material[1]):
        return None
    return float(background[1]), float(material[1])


def _build_template(
    picture: Grey, mask: Grey | None, intensities: tuple[float, float] | None, on_plain_background: bool
) -> Template | None:
    """Pad the picture, and measure the part's box and edge threshold. Return None when it has too few edges."""
    coarsest = min(max(int(math.log2(max(picture.shape) / MIN_SPAN_PX)), 0), MODEL_LEVELS - 1)
    margin = 3 << coarsest
    border, background = (cv2.BORDER_CONSTANT, intensities[0]) if intensities else (cv2.BORDER_REPLICATE, 0.0)
    padded = np.asarray(cv2.copyMakeBorder(picture, margin, margin, margin, margin, border, value=background), np.uint8)
    if mask is not None:
        mask = np.pad(mask, margin, mode="edge")
    template = Template(
        padded,
        mask,
        margin,
        build_pyramid(padded, coarsest),
        intensities,
        box=(0, 0, max(picture.shape), 0),
        on_plain_background=on_plain_background,
    )
    while True:  # The picture's size gives the first level to look on, but the part may prove smaller.
        level = template.work_level
        points = template.contours(level).points[template.strong(level)]
        if len(points) < MIN_OUTLINE_PX or _dominant_gradient(points["strength"]) < MIN_GRADIENT:
            if level == 0:
                return None
            box = (0.0, 0.0, template.span / 2, 0.0)
        else:
            positions = points["position"] * (1 << level)
            x, y = positions.real, positions.imag
            box = (float(x.min()), float(y.min()), float(x.max()), float(y.max()))
            threshold = float(np.clip(THRESHOLD_SHARE * np.median(points["strength"]), *THRESHOLD_RANGE))
            sized = replace(template, box=box, threshold=threshold)
            if sized.work_level >= level:
                return sized if sized.strong(sized.work_level).sum() >= MIN_OUTLINE_PX else None
        template = replace(template, box=box)


def boundary_flags(template: Template, level: int) -> Flags:
    """Flag the contour points of a level that separate a silhouette's background from its material."""
    points, picture = template.contours(level).points, template.pyramid.levels[level]
    if not template.intensities:
        return np.zeros(len(points), np.bool_)
    background, material = template.intensities
    # Each side is sampled at two depths, because a narrow gap ends before the deeper one.
    outwards = points["normal"] * (1 if background > material else -1)
    samples = points["position"] + outwards * np.array([[-1.0], [-2.0], [1.0], [2.0]], np.float32) + (0.5 + 0.5j)
    greys = picture[samples.imag.astype(np.intp), samples.real.astype(np.intp)]
    relative_intensity = (greys - material) / (background - material)
    return np.asarray((relative_intensity[:2].min(0) < 0.5) & (relative_intensity[2:].max(0) > 0.5))
