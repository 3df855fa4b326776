"""Reads a camera's message. The header is checked on arrival; pixels are touched only if the frame is searched."""

from __future__ import annotations

import json
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import cv2
import msgpack
import numpy as np

from lineament.errors import LineamentError
from lineament_daemon.core_adapter import MAX_PIXELS, Grey, Pixels, decode_pixels, encode_picture, to_grey
from lineament_daemon.protocol import MAX_CAMERA_NAME_BYTES, Map, is_camera_name

MAX_HEADER_BYTES = 1 << 16

# encoding: type of a sample, samples in a pixel, OpenCV's conversion to grey where `to_grey` would not know it
_RAW: dict[str, tuple[np.dtype[Any], int, int | None]] = {
    "mono8": (np.dtype("u1"), 1, None),
    "mono16": (np.dtype("<u2"), 1, None),
    "bgr8": (np.dtype("u1"), 3, None),
    "bgra8": (np.dtype("u1"), 4, cv2.COLOR_BGRA2GRAY),  # cameras leave the fourth byte at any value
    "rgb8": (np.dtype("u1"), 3, cv2.COLOR_RGB2GRAY),
    "bayer_rggb8": (np.dtype("u1"), 1, cv2.COLOR_BayerRGGB2GRAY),
    "bayer_bggr8": (np.dtype("u1"), 1, cv2.COLOR_BayerBGGR2GRAY),
    "bayer_gbrg8": (np.dtype("u1"), 1, cv2.COLOR_BayerGBRG2GRAY),
    "bayer_grbg8": (np.dtype("u1"), 1, cv2.COLOR_BayerGRBG2GRAY),
}
_ENCODINGS = (*_RAW, "jpeg", "png")
_IMAGEZMQ = {("uint8", 1): "mono8", ("uint16", 1): "mono16", ("uint8", 3): "bgr8", ("uint8", 4): "bgra8"}
_NO_PAYLOAD = memoryview(b"")


@dataclass(slots=True)
class Frame:
    """As much as could be read of one message. With a `fault` it is answered by an error, and holds no pixels."""

    arrived: float  # by time.monotonic
    camera: str | None = None
    seq: int | None = None
    time_ns: int | None = None
    encoding: str = ""
    width: int = 0  # these three are 0 for JPEG and PNG
    height: int = 0
    step: int = 0
    payload: memoryview = _NO_PAYLOAD
    fault: str | None = None

    def refuse(self, fault: str) -> None:
        self.fault, self.payload = fault, _NO_PAYLOAD

    def image(self, grey_of: Callable[[Pixels], Grey] = to_grey) -> Grey:
        """The grey picture; for plain mono8 it is the received memory itself."""
        if self.encoding not in _RAW:
            return grey_of(decode_pixels(self.payload))
        sample, channels, conversion = _RAW[self.encoding]
        shape, strides = (self.height, self.width, channels), (self.step, channels * sample.itemsize, sample.itemsize)
        axes = 2 if channels == 1 else 3
        pixels: Any = np.ascontiguousarray(np.ndarray(shape[:axes], sample, self.payload, 0, strides[:axes]))
        grey: Any = pixels if conversion is None else cv2.cvtColor(pixels, conversion)
        return grey if grey.ndim == 2 and grey.itemsize == 1 else grey_of(grey)

    def repeats(self, other: Frame) -> bool:
        """Whether both hold the same bytes. A sparse sample settles it for a live sensor."""
        ours, theirs = np.frombuffer(self.payload, np.uint8), np.frombuffer(other.payload, np.uint8)
        stride = len(ours) // 251 + 1
        return ours[::stride].tobytes() == theirs[::stride].tobytes() and np.array_equal(ours, theirs)


def read_frame(parts: Sequence[memoryview], arrived: float) -> Frame:
    """Read three parts as Lineament's own format, and two as imagezmq's. Never raises."""
    frame = Frame(arrived, payload=parts[-1])
    try:
        if len(parts) == 2 and bytes(parts[0][:1]) == b"{":
            header = _imagezmq_header(frame, parts[0])
        else:
            frame.camera = _camera_name(parts[0])
            if len(parts) != 3:
                raise LineamentError(f"a frame has three parts (camera, header, pixels), not {len(parts)}")
            header = _header(parts[1])
        frame.seq = _whole(header, "seq")
        frame.time_ns = _whole(header, "time_ns")
        _read_layout(frame, header)
    except LineamentError as error:
        frame.refuse(str(error))
    return frame


def warm_decoders() -> None:
    """They load on first use, which would cost a camera's first frame some 40 ms."""
    decode_pixels(encode_picture(np.zeros((8, 8), np.uint8), ".jpg"))


def _camera_name(data: bytes | memoryview) -> str:
    name = str(data[: MAX_CAMERA_NAME_BYTES + 1], errors="surrogateescape")
    if not is_camera_name(name):
        raise LineamentError(f"a camera's name must be 1 to {MAX_CAMERA_NAME_BYTES} bytes of printable UTF-8")
    return name


def _header(data: memoryview, *, as_json: bool = False) -> Map:
    if len(data) > MAX_HEADER_BYTES:
        raise LineamentError(f"the header is longer than {MAX_HEADER_BYTES} bytes")
    try:
        if as_json:
            header = json.loads(bytes(data))
        else:
            header = msgpack.unpackb(data, strict_map_key=False, unicode_errors="replace")
    except (ValueError, TypeError, RecursionError):
        header = None
    if not isinstance(header, dict):
        raise LineamentError(f"the header is not a {'JSON' if as_json else 'msgpack'} map")
    return header


def _imagezmq_header(frame: Frame, data: memoryview) -> Map:
    header = _header(data, as_json=True)
    name = header.get("msg")
    frame.camera = _camera_name(str(name if isinstance(name, str | int) else "").encode(errors="surrogatepass"))
    match header:
        case {"dtype": str(kind), "shape": [height, width]}:
            encoding = _IMAGEZMQ.get((kind, 1))
        case {"dtype": str(kind), "shape": [height, width, int(channels)]}:
            encoding = _IMAGEZMQ.get((kind, channels))
        case {"dtype": _} | {"shape": _}:
            encoding = None
        case _:
            return {"encoding": "jpeg"}
    if encoding is None:
        raise LineamentError("an imagezmq array must be uint8 with 1, 3 or 4 channels, or uint16 with one")
    return {"encoding": encoding, "width": width, "height": height}


def _whole(header: Map, key: str) -> int | None:
    value = header.get(key)
    if type(value) is float and math.isfinite(value) and value.is_integer():  # some languages have no other numbers
        value = int(value)
    if value is None or (type(value) is int and -(2**63) <= value < 2**64):
        return value
    raise LineamentError(f"the header's {key} is not a whole number")


def _read_layout(frame: Frame, header: Map) -> None:
    encoding = header.get("encoding")
    if encoding not in _ENCODINGS:
        given = f", not {encoding[:40]!r}" if isinstance(encoding, str) else ""
        raise LineamentError(f"the header's encoding must be one of {', '.join(_ENCODINGS)}{given}")
    frame.encoding = encoding
    if encoding not in _RAW:
        return
    width, height = _whole(header, "width") or 0, _whole(header, "height") or 0
    if min(width, height) < 1:
        raise LineamentError(f"a {encoding} frame needs a positive width and height")
    if width * height > MAX_PIXELS:
        raise LineamentError(f"{width}×{height} is more than the limit of {MAX_PIXELS:,} pixels")
    sample, channels, _ = _RAW[encoding]
    row = width * channels * sample.itemsize
    step = _whole(header, "step") or row
    if step < row:
        raise LineamentError(f"the step is {step} bytes, and a row of {width} {encoding} pixels takes {row}")
    if not step * (height - 1) + row <= len(frame.payload) <= step * height:  # the last row need not be padded
        raise LineamentError(
            f"a {width}×{height} {encoding} frame takes {step * height} bytes, and {len(frame.payload)} came"
        )
    frame.width, frame.height, frame.step = width, height, step if height > 1 else row
