"""Reads and writes pictures, and converts any depth, colour and transparency to 8-bit grey or BGR."""

from __future__ import annotations

import io
import os
from pathlib import Path
from typing import Any, TypeAlias, cast

import cv2
import numpy as np
from numpy.typing import NDArray
from PIL import Image, UnidentifiedImageError

from lineament.errors import LineamentError
from lineament.files.bit_depth import DepthMemory, LinearMap, estimate_map
from lineament.runtime.arrays import Grey

Pixels: TypeAlias = NDArray[Any]  # The shape is (height, width), with optional channels: grey, grey + alpha, BGR, BGRA.
Picture: TypeAlias = Pixels | str | os.PathLike[str]

MAX_PIXELS = 80_000_000
MAX_BYTES = 8 * MAX_PIXELS  # This is room for four uncompressed 16-bit channels.
SUFFIXES = frozenset({".png", ".jpg", ".jpeg", ".bmp", ".tif", ".tiff", ".webp", ".gif", ".pgm", ".ppm", ".pbm"})

_FORMATS = ("PNG", "JPEG", "BMP", "PPM", "GIF", "TIFF", "WEBP")
_MID_GREY = 128
_EXIF_ORIENTATION = 0x0112
# Each EXIF orientation maps to whether to transpose, the step along rows, and the step along columns.
_UPRIGHT = {2: (0, 1, -1), 3: (0, -1, -1), 4: (0, -1, 1), 5: (1, 1, 1), 6: (1, 1, -1), 7: (1, -1, -1), 8: (1, -1, 1)}


def read_picture(path: str | os.PathLike[str], colour: bool = False, *, upright: bool = True) -> Grey:
    """Read a picture file as 8-bit grey, or with `colour` as 8-bit BGR if it has colour.

    It is turned as a viewer shows it. A calibration describes the sensor, so a calibrated camera needs `upright=False`.
    """
    picture = to_8_bit(read_pixels(path, colour=colour, upright=upright), colour)
    return np.require(picture, requirements="W")  # Pillow's own pixels are read-only.


def decode_picture(data: bytes | memoryview, colour: bool = False) -> Grey:
    """Decode a frame as `read_picture` does. It stays as the sensor saw it, whatever its EXIF orientation says."""
    return to_8_bit(decode_pixels(data, colour=colour), colour)


def as_picture(picture: Picture, colour: bool = False, *, upright: bool = True) -> Grey:
    """Return a picture file or an array as 8-bit grey, or with `colour` as 8-bit BGR if it has colour."""
    if isinstance(picture, str | os.PathLike):
        return read_picture(picture, colour, upright=upright)
    return to_8_bit(picture, colour)


def read_pixels(path: str | os.PathLike[str], *, colour: bool = False, upright: bool = True) -> Pixels:
    """Read a picture file, and keep its bit depth and transparency."""
    data = read_picture_bytes(path)
    try:
        return decode_pixels(data, upright=upright, colour=colour)
    except LineamentError as error:
        raise LineamentError(f"{path}: {error}") from error


def read_picture_bytes(path: str | os.PathLike[str]) -> bytes:
    """Read a picture file without decoding it, and refuse one that is too large."""
    try:
        with Path(path).open("rb") as file:
            # A pipe or a device has no size, so the read is bounded too.
            size = os.fstat(file.fileno()).st_size
            if size > MAX_BYTES:
                raise LineamentError(f"{path}: the file is larger than the limit of {MAX_BYTES // 10**6} MB")
            return file.read(size or MAX_BYTES)
    except OSError as error:
        raise LineamentError(f"{path}: {error.strerror}") from error


def decode_pixels(data: bytes | memoryview, *, upright: bool = False, colour: bool = False) -> Pixels:
    """Decode a picture and keep its bit depth and transparency. Its size is checked before it is decoded."""
    if not len(data):
        raise LineamentError("the picture is empty")
    try:
        with Image.open(io.BytesIO(data), formats=_FORMATS) as image:
            _check_size(*image.size)
            pixels = _load_pixels(image, data, colour)
            if image.format in ("JPEG", "MPO") and _is_truncated_jpeg(image, pixels, data, colour):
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


def _load_pixels(image: Image.Image, data: bytes | memoryview, colour: bool) -> Pixels:
    """Return an opened image's pixels. Colour channels are kept if `colour` asks for them or if they have 16 bits."""
    deep_colour = image.mode in ("RGB", "RGBA") and ";16" in str(getattr(image, "tile", "")) and image.format != "BMP"
    if not colour:
        image.draft("L", None)  # The JPEG decoder then skips the colour channels.
    image.load()
    if deep_colour:  # Pillow keeps only the high byte, which leaves four bits of twelve.
        return np.asarray(cv2.imdecode(np.frombuffer(data, np.uint8), cv2.IMREAD_UNCHANGED))
    if image.mode[0] in "IF" or (image.mode == "L" and not image.has_transparency_data):
        return np.asarray(image)
    if image.has_transparency_data:
        rgba = image.convert("RGBA")
        return cv2.cvtColor(np.asarray(rgba), cv2.COLOR_RGBA2BGRA) if colour else np.asarray(rgba.convert("LA"))
    return (
        cv2.cvtColor(np.asarray(image.convert("RGB")), cv2.COLOR_RGB2BGR) if colour else np.asarray(image.convert("L"))
    )


def _is_truncated_jpeg(image: Image.Image, pixels: Pixels, data: bytes | memoryview, colour: bool) -> bool:
    """Return whether a JPEG lost its tail but kept its end marker.

    Such a file decodes without an error and ends in mid-grey. It is recognised because extra data changes its pixels.
    """
    if np.any(pixels[-1, -1] != _MID_GREY) and not image.info.get("progressive"):
        return False
    whole = bytes(data)
    end = whole.rfind(b"\xff\xd9")
    with Image.open(io.BytesIO(whole[:end] + bytes(range(1, 255)) + whole[end:]), formats=["JPEG"]) as longer:
        return not np.array_equal(_load_pixels(longer, data, colour), pixels)


def to_grey(array: Pixels) -> Grey:
    """Convert an array to 8-bit grey, as `to_8_bit` does."""
    return to_8_bit(array)


def to_8_bit(array: Pixels, colour: bool = False, depth: int | DepthMemory | None = None) -> Grey:
    """Convert an array to 8-bit grey, or with `colour` to 8-bit BGR if its channels differ.

    Colour is in OpenCV's order. Values wider than a byte are scaled from `depth` bits if that is a number. Otherwise
    their depth is estimated, with the help of a camera's earlier frames if `depth` holds them. Transparent pixels
    become white, or black around a light part.
    """
    pixels = _checked(array)
    values = _colours(pixels)
    transparent = _has_transparency(pixels)
    linear_map = None
    if values.dtype != np.uint8:
        measured = pixels if transparent else values  # An opaque pixel's alpha shows the depth.
        linear_map = LinearMap(255 / (2**depth - 1)) if isinstance(depth, int) else estimate_map(measured, depth)
        if values.dtype != np.uint16:
            values = values.astype(np.float32)
    if not (colour and _has_colour(values)):
        values = cv2.cvtColor(values, cv2.COLOR_BGR2GRAY) if values.shape[2] == 3 else values[..., 0]
    if linear_map:  # Unlike `convertScaleAbs`, this clips negative values.
        values = cv2.addWeighted(values, linear_map.gain, values, 0, linear_map.offset, dtype=cv2.CV_8U)
    picture = np.ascontiguousarray(values)
    return cast(Grey, _blend_onto_background(picture, pixels[..., -1]) if transparent else picture)


def _checked(array: Pixels) -> Pixels:
    """Refuse an array that is not a picture, and return it with three axes."""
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
    """Return the grey or colour channels, without alpha."""
    return pixels[..., : 3 if pixels.shape[2] >= 3 else 1]


def _has_transparency(pixels: Pixels) -> bool:
    """Return whether there is an alpha channel that varies. A constant one is opaque or is only padding."""
    return pixels.shape[2] in (2, 4) and bool(pixels[..., -1].min() < pixels[..., -1].max())


def _has_colour(channels: Pixels) -> bool:
    """Return whether there are three channels that are not all equal."""
    if channels.shape[2] < 3:
        return False
    # The middle row almost always shows colour, which saves a pass over the whole picture.
    return any((rows[..., 1:] != rows[..., :1]).any() for rows in (channels[len(channels) // 2], channels))


def _blend_onto_background(picture: Pixels, alpha: Pixels) -> Pixels:
    """Blend a transparent picture onto black or white, whichever contrasts with its opaque pixels."""
    opacity = alpha.astype(np.float32) / np.float32(alpha.max())
    grey = picture if picture.ndim == 2 else cv2.cvtColor(picture, cv2.COLOR_BGR2GRAY)
    background = 0 if np.average(grey, weights=opacity) > _MID_GREY else 255
    return cv2.blendLinear(picture, np.full(picture.shape, background, np.uint8), opacity, 1 - opacity)


def read_mask(mask: Picture) -> Grey:
    """Return 255 where a mask is nearer to its lightest value than to black and is opaque, and 0 elsewhere."""
    pixels = _checked(read_pixels(mask) if isinstance(mask, str | os.PathLike) else mask)
    keep = _colours(pixels).max(axis=2)
    keep = keep > keep.max() / 2
    if _has_transparency(pixels):
        painted = pixels[..., -1] > pixels[..., -1].max() / 2
        # If there is only black paint on a transparent layer, the paint marks what to leave out.
        keep = keep & painted if (keep & painted).any() else ~painted
    return np.where(keep, 255, 0).astype(np.uint8)


def encode_picture(pixels: Pixels, suffix: str = ".png") -> bytes:
    """Encode a grey or BGR array in the file format of that suffix."""
    try:
        return cv2.imencode(suffix, pixels)[1].tobytes()
    except cv2.error as error:
        raise LineamentError(f"cannot write a picture as {suffix!r}: use .png or .jpg") from error


def write_picture(path: str | os.PathLike[str], pixels: Pixels) -> None:
    """Save a grey or BGR array in the format that the file's name asks for."""
    Path(path).write_bytes(encode_picture(pixels, Path(path).suffix))
