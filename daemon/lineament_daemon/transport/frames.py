"""Parses a camera's message. The header is checked on arrival, and the pixels are decoded only for a search."""

from __future__ import annotations

import json
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, get_args

import cv2
import msgpack
import numpy as np

from lineament.errors import LineamentError
from lineament_daemon.core_adapter import MAX_PIXELS, DepthMemory, Grey, decode_pixels, encode_picture, to_8_bit
from lineament_daemon.protocol import MAX_CAMERA_NAME_BYTES, Map, TriggerMode, is_camera_name
from lineament_daemon.transport.camera_link import CameraHeartbeat
from lineament_daemon.transport.encodings import RAW_ENCODINGS, read_samples

MAX_HEADER_BYTES = 1 << 16  # A longer header is refused.
_REPEAT_SAMPLES = 251  # Two frames are first compared in about this many bytes.
_MAX_ERROR_CHARACTERS = 300  # A camera's error text is cut to this length.
_BIT_DEPTHS = range(8, 17)  # A header may state that 16-bit samples use this many bits.
_FILE_ENCODINGS = ("jpeg", "png")
# An imagezmq array's encoding follows from its dtype and its number of channels.
_IMAGEZMQ_ENCODINGS = {
    ("uint8", 1): "mono8",
    ("uint16", 1): "mono16",
    (">u2", 1): "mono16",
    ("uint8", 3): "bgr8",
    ("uint8", 4): "bgra8",
}
_NO_PAYLOAD = memoryview(b"")


@dataclass(slots=True)
class Frame:
    """A camera's message, as far as it could be parsed. A frame with a `fault` has no pixels, and gets an error."""

    arrived: float  # This is the arrival time by `time.monotonic`.
    camera: str | None = None
    seq: int | None = None
    time_ns: int | None = None
    encoding: str = ""
    width: int = 0  # Width, height and step are 0 for JPEG and PNG.
    height: int = 0
    step: int = 0  # One row takes this many bytes, including its padding. It is 0 for packed rows without padding.
    payload: memoryview = _NO_PAYLOAD
    fault: str | None = None
    is_bigendian: bool = False
    bit_depth: int | None = None  # With None, the depth of 16-bit samples is estimated.
    encoder: int | None = None  # The belt's encoder had this count at the exposure.
    trigger: TriggerMode | None = None  # This is None for a camera that runs freely.
    trigger_id: int | None = None  # The command that fired the frame had this id.
    requested_exposure_us: float | None = None  # The frame was exposed under this request of the daemon's.
    heartbeat: CameraHeartbeat | None = None  # With this, the message is no frame, and has no pixels.

    def refuse(self, fault: str) -> None:
        """Mark the frame as faulty, and release its pixels."""
        self.fault = fault
        self.payload = _NO_PAYLOAD

    def image(self, depth_memory: DepthMemory | None = None, *, colour: bool = False) -> Grey:
        """Return the frame in 8-bit grey, or with `colour` in BGR if it has colour. Unpadded mono8 is not copied."""
        if (raw := RAW_ENCODINGS.get(self.encoding)) is None:
            return to_8_bit(decode_pixels(self.payload, colour=colour), colour, self.bit_depth or depth_memory)
        depth = self.bit_depth or raw.bit_depth or depth_memory
        pixels: Any = read_samples(self.payload, raw, (self.width, self.height), self.step, self.is_bigendian)
        if (conversion := raw.to_bgr if colour else raw.to_grey) is not None:
            pixels = cv2.cvtColor(pixels, conversion)
        return pixels if pixels.ndim == 2 and pixels.itemsize == 1 else to_8_bit(pixels, colour, depth)

    def repeats(self, other: Frame) -> bool:
        """Return whether both frames hold the same bytes. For a live sensor, a sparse sample already differs."""
        ours = np.frombuffer(self.payload, np.uint8)
        theirs = np.frombuffer(other.payload, np.uint8)
        stride = len(ours) // _REPEAT_SAMPLES + 1
        return ours[::stride].tobytes() == theirs[::stride].tobytes() and np.array_equal(ours, theirs)


def read_frame(parts: Sequence[memoryview], arrived: float) -> Frame:
    """Parse a message of three parts in Lineament's format, or of two in imagezmq's. An error becomes the `fault`."""
    frame = Frame(arrived, payload=parts[-1])
    try:
        if len(parts) == 2 and bytes(parts[0][:1]) == b"{":
            header = _parse_imagezmq_header(frame, parts[0])
        else:
            frame.camera = _parse_camera_name(parts[0])
            if len(parts) != 3:
                raise LineamentError(f"a frame has three parts (camera, header, pixels), not {len(parts)}")
            header = _parse_header(parts[1])
        frame.seq = _integer_field(header, "seq")
        frame.time_ns = _integer_field(header, "time_ns")
        frame.encoder = _integer_field(header, "encoder")
        _read_trigger(frame, header)
        error_text = _error_text(header)
        if header.get("heartbeat") is True and not len(frame.payload):
            frame.heartbeat = CameraHeartbeat(arrived, frame.trigger, frame.requested_exposure_us, error_text)
            frame.refuse("a heartbeat has no pixels")
        elif error_text and not len(frame.payload):
            frame.refuse(f"the camera reports: {error_text}")
        else:
            _read_sample_format(frame, header)
            _read_layout(frame, header)
    except LineamentError as error:
        frame.refuse(str(error))
    return frame


def warm_decoders() -> None:
    """Load the image decoders now. Loading them on first use would delay a camera's first frame by about 40 ms."""
    decode_pixels(encode_picture(np.zeros((8, 8), np.uint8), ".jpg"))


def _parse_camera_name(data: bytes | memoryview) -> str:
    """Decode a camera's name, or raise LineamentError if it is not valid."""
    name = str(data[: MAX_CAMERA_NAME_BYTES + 1], errors="surrogateescape")
    if not is_camera_name(name):
        raise LineamentError(f"a camera's name must be 1 to {MAX_CAMERA_NAME_BYTES} bytes of printable UTF-8")
    return name


def _parse_header(data: memoryview, *, as_json: bool = False) -> Map:
    """Decode a msgpack or JSON header, or raise LineamentError if it is not a map."""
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


def _parse_imagezmq_header(frame: Frame, data: memoryview) -> Map:
    """Set the frame's camera from an imagezmq header, and return the equivalent Lineament header."""
    header = _parse_header(data, as_json=True)
    name = header.get("msg")
    frame.camera = _parse_camera_name(str(name if isinstance(name, str | int) else "").encode(errors="surrogatepass"))
    match header:
        case {"dtype": str(kind), "shape": [height, width]}:
            encoding = _IMAGEZMQ_ENCODINGS.get((kind, 1))
        case {"dtype": str(kind), "shape": [height, width, int(channels)]}:
            encoding = _IMAGEZMQ_ENCODINGS.get((kind, channels))
        case {"dtype": _} | {"shape": _}:
            encoding = None
        case _:
            return {"encoding": "jpeg"}
    if encoding is None:
        raise LineamentError("an imagezmq array must be uint8 with 1, 3 or 4 channels, or uint16 with one")
    return {"encoding": encoding, "width": width, "height": height, "is_bigendian": kind.startswith(">")}


def _integer_field(header: Map, key: str) -> int | None:
    """Return a header's 64-bit integer field, or None if it is absent. Raise LineamentError for any other value."""
    value = header.get(key)
    if type(value) is float and math.isfinite(value) and value.is_integer():  # Some languages have only floats.
        value = int(value)
    if value is None or (type(value) is int and -(2**63) <= value < 2**64):
        return value
    raise LineamentError(f"the header's {key} is not a whole number")


def _read_trigger(frame: Frame, header: Map) -> None:
    """Store in the frame how it was triggered and exposed. Values with another meaning are ignored."""
    if header.get("trigger") in get_args(TriggerMode):
        frame.trigger = header["trigger"]
        frame.trigger_id = _integer_field(header, "trigger_id")
    if type(exposure_us := header.get("requested_exposure_us")) in (int, float):
        frame.requested_exposure_us = exposure_us


def _error_text(header: Map) -> str | None:
    """Return the error that a camera reports in a header, or None."""
    text = header.get("error")
    return text[:_MAX_ERROR_CHARACTERS] if isinstance(text, str) else None


def _read_sample_format(frame: Frame, header: Map) -> None:
    """Check the header's byte order and bit depth, and store them in the frame."""
    if header.get("is_bigendian") not in (None, False, True):  # ROS sends 0 or 1, which equal these.
        raise LineamentError("the header's is_bigendian must be true, false, 1 or 0")
    frame.is_bigendian = bool(header.get("is_bigendian"))
    frame.bit_depth = _integer_field(header, "bit_depth")
    if frame.bit_depth is not None and frame.bit_depth not in _BIT_DEPTHS:
        raise LineamentError(f"the header's bit_depth must lie between {_BIT_DEPTHS[0]} and {_BIT_DEPTHS[-1]}")


def _read_layout(frame: Frame, header: Map) -> None:
    """Check the header's encoding and size against the payload, and store them in the frame."""
    encoding = header.get("encoding")
    if not isinstance(encoding, str) or not (encoding in RAW_ENCODINGS or encoding in _FILE_ENCODINGS):
        given = f", not {encoding[:40]!r}" if isinstance(encoding, str) else ""
        raise LineamentError(
            f"the header's encoding must be jpeg, png or a ROS or GenICam name such as mono8, bgr8 or Mono12p{given}"
        )
    frame.encoding = encoding
    if (raw := RAW_ENCODINGS.get(encoding)) is None:
        return
    width, height = _integer_field(header, "width") or 0, _integer_field(header, "height") or 0
    if min(width, height) < 1:
        raise LineamentError(f"a {encoding} frame needs a positive width and height")
    if width * height > MAX_PIXELS:
        raise LineamentError(f"{width}×{height} is more than the limit of {MAX_PIXELS:,} pixels")
    if raw.needs_even_width and width % 2:
        raise LineamentError(f"a {encoding} frame needs an even width, not {width}")
    frame.width = width
    frame.height = height
    step = _integer_field(header, "step")
    if not step and raw.packing and len(frame.payload) == raw.bytes_for(width * height):
        return  # The rows are one stream of bits, and need not start at whole bytes.
    row_bytes = raw.bytes_for(width)
    step = step or row_bytes
    if step < row_bytes:
        raise LineamentError(f"the step is {step} bytes, and a row of {width} {encoding} pixels takes {row_bytes}")
    if not step * (height - 1) + row_bytes <= len(frame.payload) <= step * height:  # The last row need not be padded.
        raise LineamentError(
            f"a {width}×{height} {encoding} frame takes {step * height} bytes, and {len(frame.payload)} came"
        )
    frame.step = step if height > 1 else row_bytes
