"""A taught picture made ready for learning: how large and sharp its part is, and whether it is a silhouette."""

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
from lineament.model.model import MODEL_LEVELS
from lineament.runtime.arrays import Flags, Grey, Table

CHECK_SPAN_PX = 64  # a model is checked on the first level where it is no larger,
WORK_SPAN_PX = 200  # and judged on the first where it is no larger than this,
FULL_SIZE_WORK_PX = 96  # but at full size only when it is smaller than this: level 1 is quicker and less noisy
MIN_WORK_SPAN_PX, MIN_ENDS_PX = 32, 20  # of the work level
SLENDER_MEAN = 0.76  # the length of a slender part's mean normal, its angle doubled
MIN_SPAN_PX = 16  # on the coarsest level that still shows a part
THRESHOLD_SHARE, THRESHOLD_RANGE = 0.12, (1.0, 3.0)  # of the median gradient; grey levels a pixel
KEPT_SHARE = 0.2  # of the strongest gradients: fainter edges are not learnt
FAINTEST_RIM = 4.0  # grey levels a pixel: on a plain ground, what is fainter than this is grain
MIN_GRADIENT = 1.5  # grey levels a pixel
MIN_CONTOUR_PX, MIN_OUTLINE_PX = 6, 20
BORDER_PX = 1.0  # an edge this near the picture's border may be an effect of the crop
MIN_SLOPE, SLOPE_MISFIT = 8, 0.45  # grey levels along the border; the share of its variation that a slope leaves
BACKGROUND_BORDER_SHARE = 0.6  # of a silhouette's border is ground,
RIM_SHARE, CLEAN_RIM_SHARE = 0.65, 0.95  # this much of its edges part ground from material (better, this much),
MIDTONE_SHARE = 0.1  # this much at most of its middle greys lie in patches and not along edges,
BACKGROUND_SPREAD = 0.3  # and its ground varies by no more than this share of the contrast


@dataclass(frozen=True)
class Template:
    """All lengths and places are in the pixels of the padded picture."""

    padded: Grey
    mask: Grey | None  # of the padded picture
    margin: float  # of padding, on each side
    pyramid: Pyramid
    intensities: tuple[float, float] | None = None  # a silhouette's ground and material
    threshold: float = THRESHOLD_RANGE[0]
    box: tuple[float, float, float, float] = (0, 0, 0, 0)  # left, top, right, bottom of the edges
    on_plain_background: bool = False
    work_shift: int = 0  # 1 for what is a silhouette only on a coarser level, as dotted print is; -1 for the very thin
    _contours: dict[int, Contours] = field(default_factory=dict, init=False)

    @property
    def span(self) -> float:
        return max(self.box[2] - self.box[0], self.box[3] - self.box[1])

    @property
    def check_level(self) -> int:
        return max(_level_within(self.span, CHECK_SPAN_PX), self.work_level)

    @property
    def work_level(self) -> int:
        return max(_level_within(self.span, WORK_SPAN_PX), int(self.span >= FULL_SIZE_WORK_PX)) + self.work_shift

    def in_picture(self, level: int) -> Flags:
        """The pixels of a level that lie within the taught picture."""
        inside = np.zeros(self.pyramid.levels[level].shape, np.bool_)
        first = math.ceil(self.margin / 2**level)
        rows, columns = (math.floor((side - 1 - self.margin) / 2**level) + 1 for side in self.padded.shape)
        inside[first:rows, first:columns] = True
        return inside

    def unmasked(self, level: int) -> Flags:
        """Those of them that are not masked."""
        framed = self.in_picture(level)
        return framed if self.mask is None else framed & (self.mask[:: 1 << level, :: 1 << level] > 0)

    def contours(self, level: int) -> Contours:
        if level not in self._contours:
            picture = self.pyramid.levels[level]
            edges = find_edges(picture, all_tiles(picture), self.threshold, picture.size // 2)
            self._contours[level] = trace_contours(self._admitted(edges, level), level, IDENTITY_PLANE)
        return self._contours[level]

    def _admitted(self, edges: Table, level: int) -> Table:
        position, (height, width) = edges["position"] * (1 << level), self.padded.shape
        # Blur moves a silhouette's outline outwards on coarse levels, and its padding is true ground.
        inset = self.margin + (-(1 << level) if self.intensities and level else BORDER_PX) - 0.5
        keep = (abs(position.real - (width - 1) / 2) < width / 2 - 0.5 - inset) & (
            abs(position.imag - (height - 1) / 2) < height / 2 - 0.5 - inset
        )
        if self.mask is not None:
            rows, columns = np.divmod(edges["pixel"], ROW_STRIDE)
            keep &= self.mask[rows << level, columns << level] > 0
        return edges if keep.all() else edges[keep]

    def strong(self, level: int) -> Flags:
        """Which contour points of a level are worth learning."""
        contours = self.contours(level)
        strengths, lengths = contours.points["strength"], np.diff(contours.starts)
        if not len(strengths):
            return np.zeros(0, np.bool_)
        means = np.add.reduceat(strengths, contours.starts[:-1]) / lengths
        strongest = _strongest(strengths)
        floor = max(KEPT_SHARE * strongest, min(FAINTEST_RIM, strongest / 2) if self.on_plain_background else 0)
        return np.asarray(
            np.repeat((means >= floor) & (lengths >= MIN_CONTOUR_PX), lengths) & (strengths >= 0.6 * floor)
        )

    def transformed(self, scale: float, flipped: bool, inverted: bool) -> tuple[Template, complex]:
        """The portrait at another size, mirrored or with light and dark swapped, and where its (0, 0) went."""
        if scale == 1 and not flipped and not inverted:
            return self, 0j
        shift = (scale - 1) / 2 * (1 + 1j)

        def alter(picture: Grey) -> Grey:
            if scale != 1:
                how = cv2.INTER_AREA if scale < 1 else cv2.INTER_LINEAR
                picture = np.asarray(cv2.resize(picture, None, fx=scale, fy=scale, interpolation=how))
            return np.ascontiguousarray(picture[:, ::-1]) if flipped else picture

        padded = alter(~self.padded if inverted else self.padded)
        mask = None if self.mask is None else alter(self.mask)
        other = replace(self, padded=padded, mask=mask, margin=self.margin * scale, pyramid=build_pyramid(padded))
        return other, complex(padded.shape[1] - 1 - shift.real, shift.imag) if flipped else shift


def _level_within(span: float, most: float) -> int:
    return min(max(math.ceil(math.log2(max(span, 1) / most)), 0), MODEL_LEVELS - 1)


def _strongest(strengths: np.ndarray) -> float:
    """The strength above which a third of the edges' energy lies. Faint speckle does not lower it, however much."""
    ordered = np.sort(strengths)
    energy = np.cumsum(ordered * ordered)
    return float(ordered[np.searchsorted(energy, energy[-1] * 2 / 3)])


def prepare_template(picture: Grey, mask: Grey | None) -> Template | None:
    """None when the picture has too few edges."""
    picture = _evenly_lit(picture)
    intensities = _two_tones(picture, mask)
    template = _measure(picture, mask, intensities, bool(intensities))
    if not template or not intensities:
        return template
    if _is_flat(template, CLEAN_RIM_SHARE):
        return replace(template, work_shift=-1) if template.work_level and _ends_are_lost(template) else template
    coarser = replace(template, work_shift=1)
    if coarser.span / 2**coarser.work_level >= MIN_WORK_SPAN_PX and _is_flat(coarser, CLEAN_RIM_SHARE):
        return coarser
    return template if _is_flat(template, RIM_SHARE) else _measure(picture, mask, None, True)


def _evenly_lit(picture: Grey) -> Grey:
    """Without the slope of light that its border shows, when that is a plain ground's."""
    border = border_pixels(picture).astype(np.float32)
    if np.ptp(border) < MIN_SLOPE:
        return picture
    ys, xs = (np.linspace(-1, 1, side, dtype=np.float32) for side in picture.shape)
    across, down = (border_pixels(ramp) for ramp in np.broadcast_arrays(xs, ys[:, None]))
    dx, dy = border @ across / (across @ across + 1e-9), border @ down / (down @ down + 1e-9)
    if np.std(border - dx * across - dy * down) > SLOPE_MISFIT * border.std():
        return picture
    return np.asarray(np.clip(picture - (dx * xs + dy * ys[:, None]) + 0.5, 0, 255), np.uint8)


def _ends_are_lost(template: Template) -> bool:
    """Whether a slender part shows next to nothing of its ends on the work level."""
    level = template.work_level
    doubled = template.contours(level).points["normal"][template.strong(level)] ** 2
    mean = doubled.mean()
    return bool(abs(mean) > SLENDER_MEAN and np.count_nonzero((doubled * mean.conjugate()).real < 0) < MIN_ENDS_PX)


def _is_flat(template: Template, rim_share: float) -> bool:
    """Whether the edges part ground from material, and nothing between the two tones lies away from the edges."""
    level = template.work_level
    rim = boundary_flags(template, level)[template.strong(level)]
    if not template.intensities or np.count_nonzero(rim) <= rim_share * len(rim):
        return False
    picture, (low, high) = template.pyramid.levels[level], sorted(template.intensities)
    between = cv2.inRange(picture, np.array(low + 0.3 * (high - low)), np.array(high - 0.3 * (high - low)))
    wide = cv2.erode(between, np.ones((3, 3) if level else (5, 5), np.uint8))[template.unmasked(level)]
    return bool(np.count_nonzero(wide) <= MIDTONE_SHARE * np.count_nonzero(between))


def _two_tones(picture: Grey, mask: Grey | None) -> tuple[float, float] | None:
    """The ground and material of a picture that could be a silhouette."""
    stride = max(max(picture.shape) // 128, 1)
    greys = (
        picture[::stride, ::stride].ravel()
        if mask is None
        else picture[::stride, ::stride][mask[::stride, ::stride] > 0]
    )
    if greys.size < MIN_OUTLINE_PX:
        return None
    split = int(cv2.threshold(greys, 0, 255, cv2.THRESH_OTSU)[0])
    border = border_pixels(picture)
    light_share = np.count_nonzero(border > split) / len(border)
    below = np.cumsum(np.bincount(greys, minlength=256))
    dark, light = below[split], below[-1] - below[split]
    if max(light_share, 1 - light_share) < BACKGROUND_BORDER_SHARE or not dark or not light:
        return None
    # Quantiles of each side, from its far end: blurred edges fill the near end.
    shares = np.array([0.1, 0.4, 0.6])
    darks, lights = np.searchsorted(below, shares * dark), np.searchsorted(below, below[-1] - shares * light)
    background, material = (lights, darks) if light_share > 0.5 else (darks, lights)
    if abs(background[0] - background[2]) > BACKGROUND_SPREAD * abs(background[1] - material[1]):
        return None
    return float(background[1]), float(material[1])


def _measure(
    picture: Grey, mask: Grey | None, intensities: tuple[float, float] | None, on_plain_ground: bool
) -> Template | None:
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
        on_plain_background=on_plain_ground,
    )
    while True:  # the picture's size gives the first level to look on; the part may prove smaller
        level = template.work_level
        points = template.contours(level).points[template.strong(level)]
        if len(points) < MIN_OUTLINE_PX or _strongest(points["strength"]) < MIN_GRADIENT:
            if level == 0:
                return None
            box = (0.0, 0.0, template.span / 2, 0.0)
        else:
            position = points["position"] * (1 << level)
            box = (
                float(position.real.min()),
                float(position.imag.min()),
                float(position.real.max()),
                float(position.imag.max()),
            )
            threshold = float(np.clip(THRESHOLD_SHARE * np.median(points["strength"]), *THRESHOLD_RANGE))
            sized = replace(template, box=box, threshold=threshold)
            if sized.work_level >= level:
                return sized if sized.strong(sized.work_level).sum() >= MIN_OUTLINE_PX else None
        template = replace(template, box=box)


def boundary_flags(template: Template, level: int) -> Flags:
    """Which contour points of a level part a silhouette's ground from its material."""
    points, picture = template.contours(level).points, template.pyramid.levels[level]
    if not template.intensities:
        return np.zeros(len(points), np.bool_)
    background, material = template.intensities
    # The side towards the ground is read at two depths, for a narrow gap ends before the deeper one.
    outwards = points["normal"] * (1 if background > material else -1)
    sides = points["position"] + outwards * np.array([[-1.0], [-2.0], [1.0], [2.0]], np.float32) + (0.5 + 0.5j)
    bareness = (picture[sides.imag.astype(np.intp), sides.real.astype(np.intp)] - material) / (background - material)
    return np.asarray((bareness[:2].min(0) < 0.5) & (bareness[2:].max(0) > 0.5))
