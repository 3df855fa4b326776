"""A model's source, which is a picture or a drawing, and how it is rendered for a camera's optics."""

from __future__ import annotations

import json
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any, ClassVar, NamedTuple, Self, TypeAlias

import numpy as np

from lineament.calibration.camera import Calibration
from lineament.calibration.optics import AS_TAUGHT, UNDISTORTED, Optics
from lineament.calibration.warp import Warp
from lineament.errors import LineamentError
from lineament.extract.border import border_pixels
from lineament.extract.colour import as_one_channel
from lineament.files.pictures import Picture, as_picture, decode_picture, encode_picture, read_mask
from lineament.geometry.shape import MAX_PICTURE_PX, Shape
from lineament.library.rows import UNSCALED
from lineament.options import Framing
from lineament.records import Box, Point, box_centre
from lineament.runtime.arrays import Grey

PREVIEW_PX_PER_MM = 3.0  # A drawing with no scale yet is checked and shown at this scale.
PREVIEW_SPAN_PX = (100.0, 500.0)  # That scale is adjusted so that the drawing's longer side lies in this range.
MAX_OFFSET_PX = 1e6  # An origin or a pick point may lie this far from its part. 32-bit floats resolve 0.06 px there.
REPAINTED_LEVELS = 8  # Wall removal has repainted a pixel whose grey level has changed by more than this.


class PartPicture(NamedTuple):
    """A part's picture as one camera would see it, which is the input of `learn`."""

    picture: Grey  # This is always grey.
    origin: Point  # The model's origin is given in this picture's pixels.
    mask: Grey | None
    px_per_mm: float | None
    # This maps a point of the whole picture or of the drawing to pixels from the origin.
    locate: Callable[[Point], complex]
    unseen_hole_px: float = 0.0  # This has the same meaning as in `MatchOptions`.
    colour: Grey | None = None  # This is the same picture in BGR, if it has colour.

    @property
    def colour_or_grey(self) -> Grey:
        return self.picture if self.colour is None else self.colour


@dataclass(frozen=True, slots=True, eq=False)
class PictureSource:
    """A region of a picture. `corner` and `origin` are in the pixels of the whole picture, whose size is `frame`."""

    kind: ClassVar[str] = "picture"

    picture: Grey  # This is BGR if the picture has colour.
    mask: Grey | None
    corner: tuple[int, int]
    origin: Point
    frame: tuple[int, int]  # This is the width and height in pixels.
    optics: Optics = AS_TAUGHT  # The picture was taken under this calibration.

    @classmethod
    def framed(
        cls, picture: Picture, framing: Framing | None = None, mask: Picture | None = None, optics: Optics = AS_TAUGHT
    ) -> Self:
        """Crop a picture to the framing's region. The mask has the size of the whole picture or of the region."""
        whole = as_picture(picture, colour=True, upright=optics.rectifier is None)
        framing = framing or Framing()
        frame = whole.shape[1], whole.shape[0]
        optics.check_size(*frame)
        x, y, width, height = map(int, framing.roi or (0, 0, *frame))
        if x < 0 or y < 0 or x + width > frame[0] or y + height > frame[1]:
            raise LineamentError(f"the region {x},{y},{width},{height} reaches outside the {_size_text(frame)} picture")
        region = as_picture(whole[y : y + height, x : x + width], colour=True).copy()
        keep = region_mask(mask, (x, y, width, height), frame)
        source = cls(region, keep, (x, y), (0.0, 0.0), frame, optics if optics.rectifier else AS_TAUGHT)
        return source.with_origin(framing.origin)

    @property
    def roi(self) -> Box:
        """The region within the whole picture."""
        return *self.corner, self.picture.shape[1], self.picture.shape[0]

    def with_origin(self, origin: Point | None) -> Self:
        """Return the source with its origin at a point of the whole picture, or with None at the region's centre."""
        point = box_centre(self.roi) if origin is None else complex(*origin)
        check_offset("the origin", point - complex(*self.corner))
        return replace(self, origin=(point.real, point.imag))

    @property
    def serves(self) -> str:
        """The key of the optics for which the model as taught is valid, so that it need not be learnt again."""
        return self.optics.key or UNDISTORTED

    def sample(self, optics: Optics = AS_TAUGHT, height_mm: float = 0.0) -> PartPicture:
        """Return the picture rectified and scaled for these optics, and without side walls if it has a height.

        A picture with no calibration of its own is assumed to lie at the centre of the frame.
        """
        corner, origin = complex(*self.corner), complex(*self.origin)
        own_scale, scale = self.optics.scale(height_mm), optics.scale(height_mm)
        zoom = scale / own_scale if scale and own_scale and optics.key != self.optics.key else 1.0
        rectifier = self.optics.rectifier or optics.rectifier
        if rectifier is None or (rectifier.is_identity and zoom == 1 and not height_mm):
            return PartPicture(
                as_one_channel(self.picture),
                ((origin - corner).real, (origin - corner).imag),
                self.mask,
                scale or own_scale,
                lambda point: complex(*point) - origin,
                colour=self.picture if self.picture.ndim == 3 else None,
            )
        height, width = self.picture.shape[:2]
        frame_corner = corner if own_scale else rectifier.centre - complex(width - 1, height - 1) / 2
        warp = Warp(rectifier, frame_corner, (width, height), origin - corner, zoom)
        warped, mask = warp.apply(self.picture, self.mask)
        grey, colour = as_one_channel(warped), warped if warped.ndim == 3 else None
        unseen_hole_px = 0.0
        if height_mm:
            from lineament.calibration.wall_removal import without_walls

            magnification = rectifier.calibration.magnification(height_mm)
            grey, mask, unseen_hole_px = without_walls(grey, mask, warp.foot, magnification)
            colour = None if colour is None else _with_grey_levels(colour, grey)
        return PartPicture(
            grey,
            warp.origin,
            mask,
            scale or own_scale,
            lambda point: warp.locate(complex(*point) - corner),
            unseen_hole_px,
            colour,
        )

    def packed(self) -> tuple[dict[str, Any], bytes, bytes | None]:
        """Return what the library stores: the placement (kept as JSON), the encoded picture and the encoded mask."""
        placing: dict[str, Any] = {"corner": self.corner, "origin": self.origin, "frame": self.frame}
        if self.optics.rectifier:
            placing["calibration"] = self.optics.rectifier.calibration.as_map()
        return placing, encode_picture(self.picture), None if self.mask is None else encode_picture(self.mask)

    @classmethod
    def unpacked(cls, placing: dict[str, Any], data: bytes, mask: bytes | None) -> Self:
        """Rebuild the source from what `packed` returned."""
        corner, origin, frame = (tuple(placing[key]) for key in ("corner", "origin", "frame"))
        optics = _optics_of(json.dumps(placing["calibration"])) if "calibration" in placing else AS_TAUGHT
        picture = decode_picture(data, colour=True)
        return cls(picture, None if mask is None else decode_picture(mask), corner, origin, frame, optics)


@dataclass(frozen=True, slots=True, eq=False)
class DrawingSource:
    """A part's geometry in millimetres. Its own scale, if any, is used only for optics that have none."""

    kind: ClassVar[str] = "drawing"

    shape: Shape
    px_per_mm: float | None = None
    serves: str = UNSCALED  # The model as taught is valid for the optics with this key.
    warnings: tuple[str, ...] = ()  # These say what was guessed, repaired or left out when the file was read.

    @property
    def resized(self) -> bool:
        """Whether the drawing has no scale and is too small or too large for the usual preview scale."""
        return (
            not self.px_per_mm
            and not PREVIEW_SPAN_PX[0] <= PREVIEW_PX_PER_MM * max(self.shape.size) <= PREVIEW_SPAN_PX[1]
        )

    def with_origin(self, origin: Point | None) -> Self:
        """Return the source with its origin at a point of the drawing, or with None at its bounding box's centre."""
        if origin is None:
            outline = self.shape.rings[0]
            x, y = self.shape.anchor + (outline.min(axis=0) + outline.max(axis=0)) / 2 / self.shape.unit
            origin = float(x), float(y)
        return replace(self, shape=self.shape.with_origin(origin))

    def too_large_for(self, optics: Optics, height_mm: float) -> bool:
        """Return whether the part cannot be rendered at the scale of these optics, and so is meant for other ones."""
        return max(self.shape.size) * (optics.scale(height_mm) or 0) > MAX_PICTURE_PX

    def sample(self, optics: Optics = AS_TAUGHT, height_mm: float = 0.0) -> PartPicture:
        """Render the drawing at the scale of these optics, or else at its own, or else at the preview scale."""
        span = max(self.shape.size)
        scale = optics.scale(height_mm) or self.px_per_mm or np.clip(PREVIEW_PX_PER_MM * span, *PREVIEW_SPAN_PX) / span
        picture, origin = self.shape.render(scale)
        check_offset("the origin", complex(*origin))
        return PartPicture(
            picture, origin, None, float(scale), lambda point: complex(*self.shape.locate(point)) * scale
        )

    def packed(self) -> tuple[dict[str, Any], bytes, bytes | None]:
        """Return what the library stores: the scale, size and warnings (as JSON), the encoded shape and no mask."""
        data = self.shape.to_bytes()
        # The size is that of the stored shape, so that storing the model again gives the same revision.
        placing = {"px_per_mm": self.px_per_mm, "serves": self.serves, "size_mm": Shape.from_bytes(data).size}
        return placing | ({"warnings": self.warnings} if self.warnings else {}), data, None

    @classmethod
    def unpacked(cls, placing: dict[str, Any], data: bytes, mask: bytes | None) -> Self:
        """Rebuild the source from what `packed` returned."""
        return cls(Shape.from_bytes(data), placing["px_per_mm"], placing["serves"], tuple(placing.get("warnings", ())))


Source: TypeAlias = PictureSource | DrawingSource
SOURCES: dict[str, type[Source]] = {source.kind: source for source in (PictureSource, DrawingSource)}


def region_mask(mask: Picture | None, roi: Box, frame: tuple[int, int]) -> Grey | None:
    """Read a mask that has the size of the whole picture or of its region, and return the region's part."""
    if mask is None:
        return None
    x, y, width, height = roi
    keep = read_mask(mask)
    if keep.shape[::-1] == frame:
        keep = keep[y : y + height, x : x + width].copy()
    if keep.shape != (height, width):
        sizes = " or ".join(dict.fromkeys([_size_text(frame), _size_text((width, height))]))
        raise LineamentError(f"the mask is {_size_text(keep.shape[::-1])}, but must be {sizes} to fit the picture")
    if not keep.any():
        raise LineamentError("the mask leaves nothing to learn: white marks what to learn")
    return keep


def check_offset(what: str, offset: complex) -> None:
    """Refuse a point that lies so far from its part that its reported position would be wrong."""
    if not abs(offset) <= MAX_OFFSET_PX:
        raise LineamentError(f"{what} lies more than {MAX_OFFSET_PX:,.0f} px from the part")


def _with_grey_levels(colour: Grey, grey: Grey) -> Grey:
    """Return a BGR picture with the grey levels that wall removal gave. The former walls get the background's hue."""
    earlier = as_one_channel(colour).astype(np.int16)
    chroma = colour - earlier[..., None]
    chroma[np.abs(grey - earlier) > REPAINTED_LEVELS] = np.median(border_pixels(chroma), axis=0)
    return np.asarray(np.clip(grey[..., None] + chroma, 0, 255), np.uint8)


@lru_cache(maxsize=16)
def _optics_of(calibration: str) -> Optics:
    """Return the optics of a calibration that is given as JSON text."""
    return Optics.of(Calibration.from_map(json.loads(calibration)))


def _size_text(size: tuple[int, ...]) -> str:
    return f"{size[0]}×{size[1]}"
