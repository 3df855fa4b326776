"""A part as the user gave it, a picture or a drawing, and how it looks through any optics."""

from __future__ import annotations

import json
from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, ClassVar, NamedTuple, Self, TypeAlias

import numpy as np

from lineament.calibration.camera import Calibration
from lineament.calibration.optics import AS_TAUGHT, UNDISTORTED, Optics
from lineament.calibration.warp import Warp
from lineament.errors import LineamentError
from lineament.files.pictures import Picture, as_grey, decode_picture, encode_picture, read_mask
from lineament.geometry.shape import Shape
from lineament.library.store import UNSCALED
from lineament.options import Framing
from lineament.records import Point
from lineament.runtime.arrays import Grey

TRIAL_PX_PER_MM = 3.0  # at which a drawing with no scale yet is checked and shown,
TRIAL_SPAN_PX = (100.0, 500.0)  # unless it would then span less or more than this


class Sample(NamedTuple):
    """A part as one camera would see it: what `learn` takes."""

    picture: Grey
    origin: Point  # in this picture's pixels
    mask: Grey | None
    px_per_mm: float | None
    locate: Callable[[Point], complex]  # from the whole picture's or the drawing's own terms to pixels from the origin
    unseen_hole_px: float = 0.0  # as in `MatchOptions`


@dataclass(frozen=True, slots=True, eq=False)
class PictureSource:
    """A region of a picture. `corner` and `origin` are in the pixels of the whole picture, whose size is `frame`."""

    kind: ClassVar[str] = "picture"

    picture: Grey
    mask: Grey | None
    corner: tuple[int, int]
    origin: Point
    frame: tuple[int, int]  # width, height
    optics: Optics = AS_TAUGHT  # the calibration that it was taken under

    @classmethod
    def framed(
        cls, picture: Picture, framing: Framing | None = None, mask: Picture | None = None, optics: Optics = AS_TAUGHT
    ) -> Self:
        """Cut the region out. The mask has the size of the whole picture or of the region."""
        whole, framing = as_grey(picture), framing or Framing()
        frame = whole.shape[1], whole.shape[0]
        optics.check_size(*frame)
        x, y, width, height = map(int, framing.roi or (0, 0, *frame))
        if x < 0 or y < 0 or x + width > frame[0] or y + height > frame[1]:
            raise LineamentError(f"the region {x},{y},{width},{height} reaches outside the {_size(whole)} picture")
        window = slice(y, y + height), slice(x, x + width)
        region = whole[window].copy()
        keep = None if mask is None else read_mask(mask)
        if keep is not None:
            keep = keep[window].copy() if keep.shape == whole.shape else keep
            if keep.shape != region.shape:
                sizes = " or ".join(dict.fromkeys([_size(whole), _size(region)]))
                raise LineamentError(f"the mask is {_size(keep)}, but must be {sizes} to fit the picture")
            if not keep.any():
                raise LineamentError("the mask leaves nothing to learn: white marks what to learn")
        x0, y0 = framing.origin or (x + (width - 1) / 2, y + (height - 1) / 2)
        return cls(region, keep, (x, y), (float(x0), float(y0)), frame, optics if optics.rectifier else AS_TAUGHT)

    @property
    def serves(self) -> str:
        """The key of the optics that see it just as it was taught."""
        return self.optics.key or UNDISTORTED

    def sample(self, optics: Optics = AS_TAUGHT, height_mm: float = 0.0) -> Sample:
        """A picture with no calibration of its own is taken as seen at the centre of the frame."""
        corner, origin = complex(*self.corner), complex(*self.origin)
        own_scale, scale = self.optics.scale(height_mm), optics.scale(height_mm)
        zoom = scale / own_scale if scale and own_scale and optics.key != self.optics.key else 1.0
        rectifier = self.optics.rectifier or optics.rectifier
        if rectifier is None or (rectifier.square and zoom == 1 and not height_mm):
            inside = (origin - corner).real, (origin - corner).imag
            return Sample(self.picture, inside, self.mask, scale or own_scale, lambda point: complex(*point) - origin)
        height, width = self.picture.shape
        place = corner if own_scale else rectifier.centre - complex(width - 1, height - 1) / 2
        warp = Warp(rectifier, place, (width, height), origin - corner, zoom)
        (picture, mask), unseen = warp.applied(self.picture, self.mask), 0.0
        if height_mm:
            from lineament.calibration.wall_removal import without_walls

            magnification = rectifier.calibration.magnification(height_mm)
            picture, mask, unseen = without_walls(picture, mask, warp.foot, magnification)
        return Sample(
            picture, warp.origin, mask, scale or own_scale, lambda point: warp.locate(complex(*point) - corner), unseen
        )

    def packed(self) -> tuple[dict[str, Any], bytes, bytes | None]:
        """Its placing, which is kept as JSON, its data and its mask."""
        placing: dict[str, Any] = {"corner": self.corner, "origin": self.origin, "frame": self.frame}
        if self.optics.rectifier:
            placing["calibration"] = self.optics.rectifier.calibration.as_map()
        return placing, encode_picture(self.picture), None if self.mask is None else encode_picture(self.mask)

    @classmethod
    def unpacked(cls, placing: dict[str, Any], data: bytes, mask: bytes | None) -> Self:
        corner, origin, frame = (tuple(placing[key]) for key in ("corner", "origin", "frame"))
        optics = _optics_of(json.dumps(placing["calibration"])) if "calibration" in placing else AS_TAUGHT
        return cls(decode_picture(data), None if mask is None else decode_picture(mask), corner, origin, frame, optics)


@dataclass(frozen=True, slots=True, eq=False)
class DrawingSource:
    """A part's geometry in millimetres. Its scale, if it has one, serves only optics that bring none."""

    kind: ClassVar[str] = "drawing"

    shape: Shape
    px_per_mm: float | None = None
    serves: str = UNSCALED

    @property
    def resized(self) -> bool:
        """Whether it has no scale, and is too small or large for the usual trial one."""
        return not self.px_per_mm and not TRIAL_SPAN_PX[0] <= TRIAL_PX_PER_MM * max(self.shape.size) <= TRIAL_SPAN_PX[1]

    def sample(self, optics: Optics = AS_TAUGHT, height_mm: float = 0.0) -> Sample:
        span = max(self.shape.size)
        scale = optics.scale(height_mm) or self.px_per_mm or np.clip(TRIAL_PX_PER_MM * span, *TRIAL_SPAN_PX) / span
        picture, origin = self.shape.render(scale)
        return Sample(picture, origin, None, float(scale), lambda point: complex(*self.shape.locate(point)) * scale)

    def packed(self) -> tuple[dict[str, Any], bytes, bytes | None]:
        placing = {"px_per_mm": self.px_per_mm, "serves": self.serves, "size_mm": self.shape.size}
        return placing, self.shape.to_bytes(), None

    @classmethod
    def unpacked(cls, placing: dict[str, Any], data: bytes, mask: bytes | None) -> Self:
        return cls(Shape.from_bytes(data), placing["px_per_mm"], placing["serves"])


Source: TypeAlias = PictureSource | DrawingSource
SOURCES: dict[str, type[Source]] = {source.kind: source for source in (PictureSource, DrawingSource)}


@lru_cache(maxsize=16)
def _optics_of(calibration: str) -> Optics:
    return Optics.of(Calibration.from_map(json.loads(calibration)))


def _size(picture: Grey) -> str:
    return f"{picture.shape[1]}×{picture.shape[0]}"
