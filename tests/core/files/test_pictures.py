import io
import struct
import zlib
from functools import partial

import cv2
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image, ImageOps

from lineament import LineamentError
from lineament.files.bit_depth import DEPTH_MEMORY_FRAMES, DepthMemory
from lineament.files.pictures import (
    MAX_BYTES,
    as_picture,
    decode_picture,
    encode_picture,
    read_mask,
    read_picture,
    to_8_bit,
    to_grey,
    write_picture,
)
from lineament_tools import simulation

GREY = simulation.teach_picture(simulation.part(0, size=100), simulation.Look())
COLOUR = np.dstack([GREY] * 3)
ORANGE = np.dstack([GREY // 4, GREY // 2, GREY])


def deep(picture, bits):
    return np.rint(picture * ((2**bits - 1) / 255)).astype(np.uint16)


def stream():
    return partial(to_8_bit, depth=DepthMemory())


def saved(image, kind, **options):
    buffer = io.BytesIO()
    image.save(buffer, kind, **options)
    return buffer.getvalue()


def assert_close(found, wanted=GREY, levels=1):
    assert found.dtype == np.uint8
    assert found.flags.c_contiguous
    assert np.abs(found.astype(int) - wanted).max() <= levels


@pytest.mark.parametrize("name", ["Écrou à 6 pans.PNG", "a.bmp", "a.tif", "a.webp", "a.ppm"])
def test_colour_files_read_like_grey_ones(tmp_path, name):
    write_picture(tmp_path / name, COLOUR)
    assert_close(read_picture(tmp_path / name), levels=0)


@pytest.mark.parametrize("suffix", [".png", ".bmp", ".tif", ".ppm", ".jpg"])
def test_colour_is_kept_only_when_it_is_asked_for_and_is_there(tmp_path, suffix):
    levels = 16 if suffix == ".jpg" else 1
    for name, picture in {"orange": ORANGE, "neutral": COLOUR}.items():
        write_picture(tmp_path / f"{name}{suffix}", picture)
    assert_close(read_picture(tmp_path / f"orange{suffix}", colour=True), ORANGE, levels)
    assert_close(as_picture(tmp_path / f"orange{suffix}"), cv2.cvtColor(ORANGE, cv2.COLOR_BGR2GRAY), levels)
    assert_close(as_picture(tmp_path / f"neutral{suffix}", colour=True), GREY, levels)


def test_colour_of_any_depth_and_transparency():
    for picture in (ORANGE / 255, deep(ORANGE, 12), np.dstack([ORANGE, np.zeros_like(GREY)])):
        assert_close(as_picture(picture, colour=True), ORANGE)
    assert_close(decode_picture(encode_picture(deep(ORANGE, 12)), colour=True), ORANGE)
    opaque = GREY < 128
    cut_out = encode_picture(np.dstack([ORANGE, opaque.astype(np.uint8) * 255]))
    assert_close(decode_picture(cut_out, colour=True), np.where(opaque[..., None], ORANGE, 255))


@pytest.mark.parametrize("bits", [8, 10, 12, 14, 16])
@pytest.mark.parametrize(
    ("suffix", "picture"), [(".png", GREY), (".tif", GREY), (".pgm", GREY), (".png", COLOUR), (".tif", COLOUR)]
)
def test_any_depth_in_sixteen_bits_keeps_its_intensities(suffix, picture, bits):
    assert_close(decode_picture(encode_picture(deep(picture, bits), suffix)))


@pytest.mark.parametrize(
    ("mode", "kind"), [("P", "PNG"), ("P", "GIF"), ("LA", "PNG"), ("RGBA", "PNG"), ("CMYK", "JPEG"), ("F", "TIFF")]
)
def test_other_modes(mode, kind):
    data = saved(Image.fromarray(GREY).convert(mode), kind, quality=100 if kind == "JPEG" else None)
    assert_close(decode_picture(data), levels=2)


@pytest.mark.parametrize(
    "array",
    [
        GREY / 255,
        GREY.astype(np.float16),
        GREY.astype(int),
        GREY[..., None],
        np.asfortranarray(COLOUR),
        deep(GREY, 12).astype(">u2"),
        np.dstack([COLOUR, np.zeros_like(GREY)]),
    ],
)
def test_arrays_of_any_type(array):
    assert_close(to_grey(array))


@pytest.mark.parametrize(("intensity", "background"), [(0, 255), (60, 255), (230, 0)])
@pytest.mark.parametrize("hidden", [0, 255])
def test_a_transparent_background_contrasts_with_the_part(intensity, background, hidden):
    alpha = simulation.teach_picture(simulation.part(0), simulation.Look(0, 255, 0, 0, 0, 0, 0))
    intensities = np.where(alpha, intensity, hidden).astype(np.uint8)
    wanted = background + (intensity - background) * (alpha / 255)
    assert_close(decode_picture(encode_picture(np.dstack([intensities] * 3 + [alpha]))), wanted)
    assert_close(decode_picture(encode_picture(deep(np.dstack([intensities] * 3 + [alpha]), 16))), wanted)


def test_a_transparent_palette_entry_is_background():
    image = Image.fromarray((GREY > 128).astype(np.uint8)).convert("P")
    image.putpalette([0, 0, 0] * 2)
    assert_close(decode_picture(saved(image, "PNG", transparency=1)), (GREY > 128) * 255)


@pytest.mark.parametrize("orientation", range(1, 9))
@pytest.mark.parametrize("kind", ["JPEG", "PNG", "TIFF"])
def test_a_file_is_turned_as_a_viewer_shows_it(tmp_path, orientation, kind):
    exif = Image.Exif()
    exif[0x0112] = orientation
    data = saved(Image.fromarray(GREY), kind, exif=exif)
    (tmp_path / "a").write_bytes(data)
    assert_close(read_picture(tmp_path / "a"), np.asarray(ImageOps.exif_transpose(Image.open(io.BytesIO(data)))))
    if kind == "JPEG":  # a frame stays as the sensor saw it
        assert decode_picture(data).shape == GREY.shape
        assert np.array_equal(read_picture(tmp_path / "a", upright=False), decode_picture(data))


def test_a_stream_does_not_flicker_when_its_peak_crosses_a_power_of_two():
    grey = stream()
    dim, glinting = np.full((4, 4), 1000, np.uint16), np.full((4, 4), 1000, np.uint16)
    glinting[3, 3] = 1030
    assert {grey(frame)[0, 0] for frame in [glinting, dim] * 5} == {62}


@pytest.mark.parametrize("picture", [GREY, ORANGE])
def test_hot_pixels_do_not_set_the_depth(picture):
    hot, wanted = deep(picture, 10), picture.copy()
    hot[4:7, 4:7], wanted[4:7, 4:7] = 65535, 255
    assert_close(as_picture(hot, colour=True), wanted)


@pytest.mark.parametrize("corrupt_bits", [12, 16])
def test_a_corrupt_frame_does_not_change_the_next(corrupt_bits):
    grey, good = stream(), deep(GREY, 10)
    assert_close([grey(frame) for frame in (good, good, deep(GREY, corrupt_bits), good)][-1])


@pytest.mark.parametrize("offset", [3_000, 29_000, 60_000])
def test_a_narrow_band_of_a_deep_picture_keeps_its_contrast(offset):
    band = GREY.astype(np.uint16) + offset
    band[0, :2] = 0, 65535
    found = to_grey(band)
    assert (found[0, 0], found[0, 1]) == (0, 255)
    assert np.ptp(found[1:]) >= np.ptp(GREY) / 4 and np.corrcoef(found[1:].ravel(), GREY[1:].ravel())[0, 1] > 0.999


def test_an_empty_scene_is_not_stretched_into_objects():
    noisy = np.random.default_rng(0).normal(3000, 24, (100, 100)).astype(np.uint16)
    saturated = np.full((100, 100), 4095, np.uint16)
    saturated[:30] -= 50
    for picture in (noisy, saturated):
        assert_close(to_grey(picture), np.rint(picture / 4095 * 255))


def test_a_stream_recovers_when_its_camera_changes_to_fewer_bits():
    grey = stream()
    for _ in range(10):
        grey(deep(GREY, 16))
    twelve = deep(GREY, 12)
    assert_close([grey(twelve) for _ in range(DEPTH_MEMORY_FRAMES)][-1])


@pytest.mark.filterwarnings("ignore:::PIL")
@pytest.mark.parametrize("suffix", [".png", ".jpg", ".bmp", ".tif", ".webp", ".pgm"])
@pytest.mark.parametrize("share", [0.01, 0.5, 0.9])
def test_a_truncated_file_is_refused_without_noise(suffix, share, capfd):
    data = encode_picture(GREY, suffix)
    with pytest.raises(LineamentError, match="damaged"):
        decode_picture(data[: int(len(data) * share)])
    assert capfd.readouterr().err == ""


@pytest.mark.parametrize("progressive", [False, True])
@pytest.mark.parametrize("picture", [GREY, COLOUR])
@pytest.mark.parametrize("colour", [False, True])
def test_half_a_jpeg_with_an_end_marker_is_refused(picture, progressive, colour):
    data = saved(Image.fromarray(picture), "JPEG", quality=95, progressive=progressive)
    assert_close(decode_picture(data), levels=12)
    with pytest.raises(LineamentError, match="truncated"):
        decode_picture(data[: len(data) // 2] + b"\xff\xd9", colour)


def test_a_whole_jpeg_may_end_in_mid_grey():
    assert_close(decode_picture(encode_picture(np.full((40, 40), 128, np.uint8), ".jpg")), 128)


@pytest.mark.filterwarnings("ignore:Image size")
@pytest.mark.parametrize("side", [9_000, 10_000, 60_000])
def test_a_huge_picture_is_refused_by_its_header(side):
    data = bytearray(encode_picture(GREY))
    data[16:24] = struct.pack(">II", side, side)
    data[29:33] = struct.pack(">I", zlib.crc32(data[12:29]))
    with pytest.raises(LineamentError, match="limit of 80 megapixels"):
        decode_picture(bytes(data))


def test_a_bad_file_is_named_with_the_cause(tmp_path):
    (tmp_path / "empty.png").touch()
    (tmp_path / "text.png").write_text("hello")
    with (tmp_path / "sparse.png").open("wb") as file:
        file.truncate(MAX_BYTES + 1)
    causes = {"empty.png": "empty", "text.png": "not a PNG", "none.png": "No such", "sparse.png": "limit", "": "direc"}
    for name, cause in causes.items():
        with pytest.raises(LineamentError, match=f"{name}: .*{cause}"):
            read_picture(tmp_path / name)


@pytest.mark.parametrize("array", [None, np.zeros(5), np.zeros((0, 4)), np.zeros((3, 9, 9)), np.full((2, 2), np.nan)])
def test_an_array_that_is_no_picture(array):
    with pytest.raises(LineamentError, match="picture"):
        to_grey(array)


@pytest.mark.filterwarnings("ignore:::PIL")
@settings(max_examples=300, derandomize=True, deadline=None, database=None)
@given(st.sampled_from([".png", ".jpg", ".bmp", ".tif", ".webp", ".pgm"]), st.integers(0, 10**6), st.integers(0, 255))
def test_a_damaged_file_reads_or_is_refused(suffix, index, value):
    data = bytearray(encode_picture(GREY[:12, :12], suffix))
    data[index % len(data)] = value
    try:
        assert decode_picture(bytes(data)).ndim == 2
    except LineamentError as error:
        assert str(error)


def test_masks_as_people_paint_them(tmp_path):
    keep = np.zeros((32, 48), bool)
    keep[5:21, 7:30] = True
    white, black = keep.astype(np.uint8) * 255, np.zeros(keep.shape, np.uint8)
    cv2.imwrite(str(tmp_path / "mask.jpg"), white)
    red, on_clear_layer, painted_out = (
        np.dstack([black, black, white]),
        np.dstack([~black, white]),
        np.dstack([black, ~white]),
    )
    for mask in (keep, keep.astype(np.uint8), tmp_path / "mask.jpg", red, on_clear_layer, painted_out):
        assert np.array_equal(read_mask(mask), white)


def test_a_picture_that_was_read_can_be_drawn_on(tmp_path):
    write_picture(tmp_path / "grey.png", GREY)
    assert not cv2.line(read_picture(tmp_path / "grey.png"), (0, 0), (5, 0), 0)[0, :6].any()
