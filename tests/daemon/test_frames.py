import json

import cv2
import msgpack
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from lineament.errors import LineamentError
from lineament_daemon.recording.file import header_of
from lineament_daemon.transport.encodings import RAW_ENCODINGS
from lineament_daemon.transport.frames import read_frame

GREY = np.add.outer(np.arange(12) * 7, np.arange(10) * 11).astype(np.uint8)
HEADER = {"seq": 5, "encoding": "mono8", "width": 10, "height": 12}


def read(*parts):
    return read_frame([memoryview(bytearray(part)) for part in parts], 0.0)


def framed(payload=GREY, name=b"cam", **header):
    return read(name, msgpack.packb(HEADER | header), payload if isinstance(payload, bytes) else payload.tobytes())


def test_mono8_is_not_copied():
    frame = framed(time_ns=7, other={1: [2]})
    assert (frame.camera, frame.seq, frame.time_ns, frame.fault) == ("cam", 5, 7, None)
    assert np.shares_memory(frame.image(), np.asarray(frame.payload))
    assert np.array_equal(frame.image(), GREY)


@pytest.mark.parametrize("cut", [0, 6])
def test_padded_rows(cut):
    padded = np.pad(GREY, ((0, 0), (0, 6)), constant_values=255).tobytes()
    assert np.array_equal(framed(padded[: len(padded) - cut], step=16).image(), GREY)


@pytest.mark.parametrize("bits", [10, 12, 16])
def test_mono16_of_any_depth(bits):
    deep = np.rint(GREY / 255 * (2**bits - 1)).astype("<u2")
    assert np.array_equal(framed(deep, encoding="mono16").image(), GREY)


BAYER_ORDERS = {"RG": "rggb", "BG": "bggr", "GB": "gbrg", "GR": "grbg"}
CHANNEL_ORDERS = {
    **{f"{order}{bits}": order for order in ("rgb", "bgr", "rgba", "bgra") for bits in (8, 16)},
    **{"8UC3": "bgr", "8UC4": "bgra", "RGB8": "rgb", "BGR8Packed": "bgr", "RGBa8": "rgba", "BGRa8": "bgra"},
    **{f"bayer_{order}{bits}": order for order in BAYER_ORDERS.values() for bits in (8, 16)},
    **{f"Bayer{pair}{bits}": order for pair, order in BAYER_ORDERS.items() for bits in (8, 16)},
}


@pytest.mark.parametrize("is_bigendian", [False, True])
def test_red_weighs_as_red(is_bigendian):
    for encoding, order in CHANNEL_ORDERS.items():
        pixel = np.array([200 * (colour == "r") for colour in order])
        red = np.tile(pixel.reshape(2, 2), (6, 5)) if "ayer" in encoding else np.tile(pixel, (12, 10, 1))
        red = (red * 256).astype(">u2" if is_bigendian else "<u2") if "16" in encoding else red.astype(np.uint8)
        frame = framed(red, encoding=encoding, is_bigendian=is_bigendian, bit_depth=16)
        assert frame.image()[5, 5] == pytest.approx(0.299 * 200, abs=1), encoding
        assert list(frame.image(colour=True)[5, 5]) == pytest.approx([0, 0, 200], abs=1), encoding


@pytest.mark.parametrize(
    ("encoding", "bits"), [("8UC1", 8), ("Mono8", 8), ("16UC1", 16), ("Mono10", 10), ("Mono12", 12)]
)
def test_other_names_of_grey_frames(encoding, bits):
    samples = np.rint(GREY / 255 * (2**bits - 1)).astype("u1" if bits == 8 else "<u2")
    assert np.array_equal(framed(samples, encoding=encoding).image(), GREY)


def test_a_depth_in_the_encodings_name_keeps_a_dim_frame_dim():
    assert np.array_equal(framed(np.rint(GREY // 8 / 255 * 4095).astype("<u2"), encoding="Mono12").image(), GREY // 8)


def lowest_bit_first(samples, bits):
    number = sum(int(sample) << (bits * index) for index, sample in enumerate(samples))
    return number.to_bytes(-(-bits * len(samples) // 8), "little")


def gige_packed(samples, bits):
    pairs = zip(samples[::2], [*samples[1::2], 0], strict=False)
    groups = ((a >> (bits - 8), a % 2 ** (bits - 8) | b % 2 ** (bits - 8) << 4, b >> (bits - 8)) for a, b in pairs)
    return bytes(int(byte) for group in groups for byte in group)[: -(-12 * len(samples) // 8)]


@pytest.mark.parametrize("bits", [10, 12])
@pytest.mark.parametrize(("suffix", "pack"), [("p", lowest_bit_first), ("Packed", gige_packed)])
def test_packed_pixels_of_any_width_with_and_without_padding(bits, suffix, pack):
    for width in range(1, 10):
        samples = np.random.default_rng(width).integers(0, 2**bits, (5, width))
        rows = [pack(row, bits) for row in samples]
        header = {"encoding": f"Mono{bits}{suffix}", "width": width, "height": 5}
        for frame in (
            framed(pack(samples.ravel(), bits), **header),
            framed(b"".join(rows), step=len(rows[0]), **header),
            framed(b"\xff\xff".join(rows), step=len(rows[0]) + 2, **header),
        ):
            recorded = read(b"cam", msgpack.packb(header_of(frame)), frame.payload)
            assert recorded.image() == pytest.approx(samples * 255 / (2**bits - 1), abs=1)


@pytest.mark.parametrize(
    ("encoding", "luma_at"), [("yuv422", 1), ("YUV422_8_UYVY", 1), ("yuv422_yuy2", 0), ("YUV422_8", 0)]
)
def test_yuv_gives_its_luma_or_its_colour(encoding, luma_at):
    pixels = np.empty((12, 10, 2), np.uint8)
    pixels[..., luma_at] = GREY
    pixels[..., 1 - luma_at] = np.tile([90, 240], 5)  # This is the chroma of red.
    frame = framed(pixels, encoding=encoding)
    assert np.array_equal(frame.image(), GREY)
    assert list(frame.image(colour=True)[5, 4]) == pytest.approx([0, 0, 255], abs=4)


def test_the_encoder_count_is_read_and_recorded():
    assert header_of(framed(encoder=0))["encoder"] == 0
    assert "encoder" not in header_of(framed())


def test_colour_is_decoded_on_request_from_files_and_from_four_channels():
    orange = np.tile(np.uint8([20, 120, 240]), (12, 10, 1))
    files = [framed(cv2.imencode(f".{kind}", orange)[1], encoding=kind) for kind in ("jpeg", "png")]
    for frame in [*files, framed(np.dstack([orange, GREY]), encoding="bgra8")]:
        assert frame.image().shape == GREY.shape
        assert cv2.absdiff(frame.image(colour=True), orange).max() <= 2
    for grey in (framed(), framed(np.dstack([GREY] * 3), encoding="rgb8")):
        assert np.array_equal(grey.image(colour=True), GREY)


def test_a_stated_depth_and_byte_order_are_obeyed():
    dim = np.rint(GREY // 8 / 255 * 4095).astype(">u2")
    for true in (1, True):
        assert np.array_equal(framed(dim, encoding="mono16", bit_depth=12, is_bigendian=true).image(), GREY // 8)
    header = json.dumps({"msg": "pi", "dtype": str(dim.dtype), "shape": dim.shape}).encode()
    assert np.array_equal(read(header, GREY.astype(">u2").tobytes()).image(), GREY)


@pytest.mark.parametrize(
    ("frame", "cause"),
    [
        (framed(GREY[:-1]), "takes 120 bytes, and 110 came"),
        (framed(width=9), "takes 108 bytes, and 120 came"),
        (framed(width=-10, height=-12), "positive width"),
        (framed(width=True), "width is not a whole number"),
        (framed(width=10**6, height=10**6), "limit"),
        (framed(step=4), "step"),
        (framed(bit_depth=17), "bit_depth must lie between 8 and 16"),
        (framed(is_bigendian="no"), "is_bigendian"),
        (framed(encoding="yuv422", width=5), "even width"),
        (framed(encoding="Mono12p"), "takes 180 bytes, and 120 came"),
        (framed(encoder="1"), "encoder is not a whole number"),
        (framed(encoding="yuv"), "not 'yuv'"),
        (framed(encoding=["mono8"]), "encoding must be"),
        (framed(time_ns=float("nan")), "time_ns"),
        (framed(junk=bytes(1 << 17)), "longer than"),
        (framed(name=b"\xff"), "name"),
        (framed(name=b"a\nb"), "name"),
        (framed(name=b"a" * 256), "name"),
        (read(b"cam", b"\xc1", b""), "not a msgpack map"),
        (read(b"cam", b"\x91" * 5000, b""), "not a msgpack map"),
        (read(b"cam", b""), "three parts"),
        (read(b'{"a":' * 5000, b""), "not a JSON map"),
        (read(b'{"msg": "pi", "dtype": "object", "shape": [1, 1]}', bytes(8)), "uint8"),
    ],
)
def test_a_fault_is_named_and_keeps_no_pixels(frame, cause):
    assert cause in frame.fault
    assert not len(frame.payload)


def test_imagezmq_arrays_and_jpegs():
    array = read(json.dumps({"msg": "pi", "dtype": "uint8", "shape": [12, 10]}).encode(), GREY.tobytes())
    jpeg = read(b'{"msg": 3}', cv2.imencode(".jpg", GREY)[1].tobytes())
    assert (array.camera, array.seq, jpeg.camera) == ("pi", None, "3")
    assert np.array_equal(array.image(), GREY)
    assert cv2.absdiff(jpeg.image(), GREY).max() < 4


def test_one_changed_byte_is_no_repeat():
    large = np.zeros((120, 100), np.uint8)
    first, second = framed(large, width=100, height=120), framed(large, width=100, height=120)
    assert first.repeats(second)
    second.payload[1] = 1
    assert not first.repeats(second)


values = st.recursive(
    st.none()
    | st.booleans()
    | st.integers(-2, 5)
    | st.integers(-(2**63), 2**64 - 1)
    | st.floats()
    | st.text(max_size=4),
    lambda inner: st.lists(inner, max_size=3),
    max_leaves=4,
)
sizes = st.integers(1, 3)
encodings = st.sampled_from([*RAW_ENCODINGS, "jpeg"])
headers = st.fixed_dictionaries(
    {"encoding": encodings, "width": sizes, "height": sizes}, optional={"step": values, "seq": values}
) | st.dictionaries(st.sampled_from([*HEADER, "step", "time_ns"]), values | encodings)
foreign = st.fixed_dictionaries({"msg": values}, optional={"dtype": st.just("uint8") | values, "shape": values})
payloads = st.integers(0, 9).map(bytes)
messages = (
    st.lists(st.binary(max_size=12), min_size=1, max_size=4)
    | st.tuples(st.just(b"cam"), headers.map(msgpack.packb), payloads)
    | st.tuples(foreign.map(lambda header: json.dumps(header).encode()), payloads)
)


@settings(max_examples=400, derandomize=True, deadline=None, database=None)
@given(messages, st.booleans())
def test_any_message_gives_a_picture_or_a_reason(parts, colour):
    frame = read(*parts)
    msgpack.packb([frame.camera, frame.seq, frame.time_ns, frame.fault])
    if frame.fault is None:
        try:
            image = frame.image(colour=colour)
        except LineamentError:
            return
        assert (image.shape[:2] if colour else image.shape, image.dtype) == ((frame.height, frame.width), np.uint8)
