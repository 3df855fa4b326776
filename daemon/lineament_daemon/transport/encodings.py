"""The raw encodings of frames, by their names in ROS and in GenICam, and how their bytes become samples."""

from __future__ import annotations

import math
from typing import Literal, NamedTuple

import cv2
import numpy as np

from lineament_daemon.core_adapter import Pixels


class RawEncoding(NamedTuple):
    """The layout of a raw encoding's pixels, and the OpenCV conversions that they need, if any."""

    sample_bits: int  # One sample takes this many bits of the payload.
    channels: int = 1
    to_grey: int | None = None
    to_bgr: int | None = None
    bit_depth: int | None = None  # The encoding's name says that the sensor uses this many bits.
    # "lsb" is a stream of bits, lowest first. "gige" puts the low bits of two samples between their high bytes.
    packing: Literal["lsb", "gige"] | None = None

    def bytes_for(self, pixels: int) -> int:
        """Return the number of bytes that hold this many pixels."""
        return -(-pixels * self.channels * self.sample_bits // 8)

    @property
    def needs_even_width(self) -> bool:
        """Return whether two neighbouring pixels share their chroma."""
        return self.channels == 2


def _single_channel_encodings(
    ros_name: str, genicam_name: str, to_grey: int | None = None, to_bgr: int | None = None
) -> dict[str, RawEncoding]:
    """Return the encodings of a monochrome or Bayer sensor in every depth and packing."""
    byte = RawEncoding(8, 1, to_grey, to_bgr)
    word = byte._replace(sample_bits=16)
    encodings = {f"{ros_name}8": byte, f"{ros_name}16": word, f"{genicam_name}8": byte, f"{genicam_name}16": word}
    for bits in (10, 12, 14):
        encodings[f"{genicam_name}{bits}"] = word._replace(bit_depth=bits)
    for bits in (10, 12):
        encodings[f"{genicam_name}{bits}p"] = byte._replace(sample_bits=bits, bit_depth=bits, packing="lsb")
        encodings[f"{genicam_name}{bits}Packed"] = byte._replace(sample_bits=12, packing="gige")
    return encodings


_BGR = RawEncoding(8, 3)
_RGB = RawEncoding(8, 3, cv2.COLOR_RGB2GRAY, cv2.COLOR_RGB2BGR)
_BGRA = RawEncoding(8, 4, cv2.COLOR_BGRA2GRAY, cv2.COLOR_BGRA2BGR)  # Cameras leave any value in the fourth channel.
_RGBA = RawEncoding(8, 4, cv2.COLOR_RGBA2GRAY, cv2.COLOR_RGBA2BGR)
_UYVY = RawEncoding(8, 2, cv2.COLOR_YUV2GRAY_UYVY, cv2.COLOR_YUV2BGR_UYVY)
_YUYV = RawEncoding(8, 2, cv2.COLOR_YUV2GRAY_YUYV, cv2.COLOR_YUV2BGR_YUYV)

RAW_ENCODINGS = {
    **_single_channel_encodings("mono", "Mono"),
    **_single_channel_encodings("bayer_rggb", "BayerRG", cv2.COLOR_BayerRGGB2GRAY, cv2.COLOR_BayerRGGB2BGR),
    **_single_channel_encodings("bayer_bggr", "BayerBG", cv2.COLOR_BayerBGGR2GRAY, cv2.COLOR_BayerBGGR2BGR),
    **_single_channel_encodings("bayer_gbrg", "BayerGB", cv2.COLOR_BayerGBRG2GRAY, cv2.COLOR_BayerGBRG2BGR),
    **_single_channel_encodings("bayer_grbg", "BayerGR", cv2.COLOR_BayerGRBG2GRAY, cv2.COLOR_BayerGRBG2BGR),
    "8UC1": RawEncoding(8),
    "16UC1": RawEncoding(16),
    **dict.fromkeys(("bgr8", "8UC3", "BGR8", "BGR8Packed"), _BGR),
    **dict.fromkeys(("rgb8", "RGB8", "RGB8Packed"), _RGB),
    **dict.fromkeys(("bgra8", "8UC4", "BGRa8", "BGRA8Packed"), _BGRA),
    **dict.fromkeys(("rgba8", "RGBa8", "RGBA8Packed"), _RGBA),
    **dict.fromkeys(("bgr16", "16UC3"), _BGR._replace(sample_bits=16)),
    **dict.fromkeys(("bgra16", "16UC4"), _BGRA._replace(sample_bits=16)),
    "rgb16": _RGB._replace(sample_bits=16),
    "rgba16": _RGBA._replace(sample_bits=16),
    **dict.fromkeys(("yuv422", "uyvy", "YUV422_8_UYVY", "YUV422Packed", "YCbCr422_8_CbYCrY"), _UYVY),
    **dict.fromkeys(("yuv422_yuy2", "yuyv", "YUV422_8", "YUV422_YUYV_Packed", "YCbCr422_8"), _YUYV),
}


def read_samples(
    payload: memoryview, raw: RawEncoding, size: tuple[int, int], step: int, is_bigendian: bool = False
) -> Pixels:
    """Return a payload's samples as a contiguous array of uint8 or uint16. It is not copied if it is one already.

    `size` is the width and the height. A `step` of 0 means that packed rows follow each other without a spare bit.
    """
    width, height = size
    if raw.packing and not step:
        return _unpack(payload, raw, width * height, 1, 0).reshape(height, width)
    if raw.packing:
        return _unpack(payload, raw, width, height, step)
    sample_bytes = raw.sample_bits // 8
    axes = 2 if raw.channels == 1 else 3
    shape = (height, width, raw.channels)[:axes]
    strides = (step, raw.channels * sample_bytes, sample_bytes)[:axes]
    samples: Pixels = np.ndarray(shape, f"{'>' if is_bigendian else '<'}u{sample_bytes}", payload, 0, strides)
    return np.ascontiguousarray(samples, f"u{sample_bytes}")


def _unpack(payload: memoryview, raw: RawEncoding, width: int, height: int, step: int) -> Pixels:
    """Return the samples of packed rows. The "gige" packing yields only the high byte of each sample."""
    group_samples = 8 // math.gcd(raw.sample_bits, 8)  # This many samples fill a whole number of bytes.
    group_bytes = raw.bytes_for(group_samples)
    samples = np.empty((height, width), np.uint8 if raw.packing == "gige" else np.uint16)
    for index in range(min(group_samples, width)):
        columns = samples[:, index::group_samples]
        if raw.packing == "gige":
            columns[:] = np.ndarray(columns.shape, np.uint8, payload, 2 * index, (step, group_bytes))
        else:
            offset, shift = divmod(index * raw.sample_bits, 8)
            words: Pixels = np.ndarray(columns.shape, "<u2", payload, offset, (step, group_bytes))
            columns[:] = (words >> shift) & (2**raw.sample_bits - 1)
    return samples
