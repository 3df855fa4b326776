"""Pictures as people and cameras save them, turned into 8-bit grey."""

from __future__ import annotations

import io
import os
from collections import deque
from pathlib import Path
from typing import Any, TypeAlias, cast

import cv2
import numpy as np
from numpy.typing import NDArray
from PIL import Image, UnidentifiedImageError

from lineament.errors import LineamentError
from lineament.runtime.arrays import Grey

Pixels: TypeAlias = NDArray[Any]  # (height, width), or with 1 to 4 channels: grey, grey and alpha, BGR, BGRA
Picture: TypeAlias = Pixels | str | os.PathLike[str]

MAX_PIXELS = 80_000_000
MAX_BYTES = 8 * MAX_PIXELS  # four uncompressed 16-bit channels
SUFFIXES = frozenset({".png", ".jpg", ".jpeg", ".bmp", ".tif", ".tiff", ".webp", ".gif", ".pgm", ".ppm", ".pbm"})
DEPTH_MEMORY_FRAMES = 1000

_FORMATS = ("PNG", "JPEG", "BMP", "PPM", "GIF", "TIFF", "WEBP")
_SENSOR_BITS = (8, 10, 12, 14, 16)
_MID_GREY = 128
_EXIF_ORIENTATION = 0x0112
# For each EXIF orientation: whether to transpose, then the step along rows and along columns.
_UPRIGHT = {2: (0, 1, -1), 3: (0, -1, -1), 4: (0, -1, 1), 5: (1, 1, 1), 6: (1, 1, -1), 7: (1, -1, -1), 8: (1, -1, 1)}


def read_picture(path: str | os.PathLike[str]) -> Grey:
    """A picture file in grey, turned upright as a viewer shows it."""
    return to_grey(read_pixels(path))


def decode_picture(data: bytes | memoryview) -> Grey:
    """An encoded frame in grey. It stays as the sensor saw it, whatever its EXIF orientation says."""
    return to_grey(decode_pixels(data))


def as_grey(picture: Picture) -> Grey:
    """From a file's path or from an array."""
    return read_picture(picture) if isinstance(picture, str | os.PathLike) else to_grey(picture)


def read_pixels(path: str | os.PathLike[str]) -> Pixels:
    """A picture file, upright, with its depth and transparency."""
    try:
        with Path(path).open("rb") as file:
            # A pipe or a device has no size, so the read is bounded too.
            size = os.fstat(file.fileno()).st_size
            if size > MAX_BYTES:
                raise LineamentError(f"the file is larger than the limit of {MAX_BYTES // 10**6} MB")
            return decode_pixels(file.read(size or MAX_BYTES), upright=True)
    except OSError as error:
        raise LineamentError(f"{path}: {error.strerror}") from error
    except LineamentError as error:
        raise LineamentError(f"{path}: {error}") from error


def decode_pixels(data: bytes | memoryview, *, upright: bool = False) -> Pixels:
    """An encoded picture with its depth and transparency. Its size is checked before it is decoded."""
    if not len(data):
        raise LineamentError("the picture is empty")
    try:
        with Image.open(io.BytesIO(data), formats=_FORMATS) as image:
            _check_size(*image.size)
            pixels = _pixels(image, data)
            if image.format in ("JPEG", "MPO") and _cut_short(image, pixels, data):
                raise OSError("its data ends early")
            orientation = image.getexif().get(_EXIF_ORIENTATION, 1) if upright else 1
    except UnidentifiedImageError as error:
        raise LineamentError("not a PNG, JPEG, BMP, TIFF, WebP, GIF or PNM picture, or a damaged one") from error
    except (Image.DecompressionBombError, Image.DecompressionBombWarning) as error:
        raise LineamentError(f"the picture is larger than the limit of {MAX_PIXELS // 10**6} megapixels") from error
    except (OSError, ValueError, SyntaxError, EOFError, TypeError, cv2.error) as error:
        raise LineamentError(f"the picture is truncated or damaged ({error})") from error
    transpose, rows, columns = _UPRIGHT.get(orientation, (0, 1, 1))
    return (pixels.swapaxes(0, 1) if transpose else pixels)[::rows, ::columns]


def _check_size(width: int, height: int) -> None:
    if width * height > MAX_PIXELS:
        raise LineamentError(f"{width}×{height} is larger than the limit of {MAX_PIXELS // 10**6} megapixels")


def _pixels(image: Image.Image, data: bytes | memoryview) -> Pixels:
    deep_colour = image.mode in ("RGB", "RGBA") and ";16" in str(getattr(image, "tile", "")) and image.format != "BMP"
    image.draft("L", None)  # a JPEG then skips its colour
    image.load()
    if deep_colour:  # Pillow keeps the high byte alone, which leaves four bits of twelve
        return np.asarray(cv2.imdecode(np.frombuffer(data, np.uint8), cv2.IMREAD_UNCHANGED))
    if image.mode[0] in "IF" or (image.mode == "L" and not image.has_transparency_data):
        return np.asarray(image)
    return np.asarray(image.convert("RGBA").convert("LA") if image.has_transparency_data else image.convert("L"))


def _cut_short(image: Image.Image, pixels: Pixels, data: bytes | memoryview) -> bool:
    """A JPEG that lost its tail but kept its end marker decodes, ending in mid-grey. More data would change it."""
    if pixels[-1, -1] != _MID_GREY and not image.info.get("progressive"):
        return False
    whole = bytes(data)
    end = whole.rfind(b"\xff\xd9")
    with Image.open(io.BytesIO(whole[:end] + bytes(range(1, 255)) + whole[end:]), formats=["JPEG"]) as longer:
        return not np.array_equal(_pixels(longer, data), pixels)


def to_grey(array: Pixels) -> Grey:
    """An array in 8-bit grey.

    Colour is in OpenCV's order. Integers wider than a byte are scaled from the least sensor depth that holds them, and
    floats from 0..1 when they stay within that. What is transparent becomes white, or black around a light part.
    """
    pixels = _checked(array)
    return _grey(pixels, _white(pixels))


class GreyStream:
    """`to_grey` for the frames of one camera. It remembers their depth, so that a dim frame stays dim."""

    def __init__(self) -> None:
        self._whites: deque[float] = deque(maxlen=DEPTH_MEMORY_FRAMES)

    def __call__(self, array: Pixels) -> Grey:
        pixels = _checked(array)
        if pixels.dtype == np.uint8:
            return _grey(pixels, 255)
        self._whites.append(_white(pixels))
        return _grey(pixels, max(self._whites))


def _checked(array: Pixels) -> Pixels:
    """With three axes."""
    pixels = np.asarray(array)
    if pixels.dtype.kind not in "buif":
        raise LineamentError(f"a picture must be an array of numbers, not {type(array).__name__} of {pixels.dtype}")
    if pixels.ndim not in (2, 3) or not pixels.size or np.atleast_3d(pixels).shape[2] > 4:
        raise LineamentError(f"a picture must be height × width with up to four channels, not {pixels.shape}")
    _check_size(pixels.shape[1], pixels.shape[0])
    if pixels.dtype.kind == "f" and not np.isfinite(pixels).all():
        raise LineamentError("the picture holds values that are not finite")
    return np.atleast_3d(pixels)


def _colours(pixels: Pixels) -> Pixels:
    return pixels[..., : 3 if pixels.shape[2] >= 3 else 1]


def _has_transparency(pixels: Pixels) -> bool:
    """A last channel that never varies is opaque, or only pads."""
    return pixels.shape[2] in (2, 4) and bool(pixels[..., -1].min() < pixels[..., -1].max())


def _white(pixels: Pixels) -> float:
    """The value that stands for white."""
    if pixels.dtype == np.uint8:
        return 255
    peak = float((pixels if _has_transparency(pixels) else _colours(pixels)).max())
    if pixels.dtype.kind in "bf" and peak < 2:  # filters overshoot 1 a little
        return 1
    return next((float(2**bits - 1) for bits in _SENSOR_BITS if peak < 2**bits), peak)


def _grey(pixels: Pixels, white: float) -> Grey:
    tones = _colours(pixels)
    if tones.dtype not in (np.uint8, np.uint16):
        tones = np.maximum(tones, 0).astype(np.float32)
    tones = cv2.cvtColor(tones, cv2.COLOR_BGR2GRAY) if tones.shape[2] == 3 else tones[..., 0]
    grey = tones if tones.dtype == np.uint8 else cv2.convertScaleAbs(tones, alpha=255 / white)
    if _has_transparency(pixels):
        grey = _on_ground(grey, pixels[..., -1])
    return cast(Grey, np.ascontiguousarray(grey))


def _on_ground(grey: Pixels, alpha: Pixels) -> Pixels:
    opacity = alpha.astype(np.float32) / np.float32(alpha.max())
    ground = 0 if np.average(grey, weights=opacity) > _MID_GREY else 255
    return cv2.blendLinear(np.ascontiguousarray(grey), np.full(grey.shape, ground, np.uint8), opacity, 1 - opacity)


def read_mask(mask: Picture) -> Grey:
    """255 where a mask is nearer to its lightest value than to black, and not transparent; 0 elsewhere."""
    pixels = _checked(read_pixels(mask) if isinstance(mask, str | os.PathLike) else mask)
    keep = _colours(pixels).max(axis=2)
    keep = keep > keep.max() / 2
    if _has_transparency(pixels):
        painted = pixels[..., -1] > pixels[..., -1].max() / 2
        keep = keep & painted if (keep & painted).any() else ~painted  # black on a clear layer paints out
    return np.where(keep, 255, 0).astype(np.uint8)


def encode_picture(pixels: Pixels, suffix: str = ".png") -> bytes:
    """A grey or BGR array in the file format of that suffix."""
    try:
        return cv2.imencode(suffix, pixels)[1].tobytes()
    except cv2.error as error:
        raise LineamentError(f"cannot write a picture as {suffix!r}: use .png or .jpg") from error


def write_picture(path: str | os.PathLike[str], pixels: Pixels) -> None:
    """Save a grey or BGR array in the format that the file's name asks for."""
    Path(path).write_bytes(encode_picture(pixels, Path(path).suffix))
