"""The image pyramid equals OpenCV's."""

import cv2
import numpy as np
import pytest

from lineament.extract.pyramid import build_pyramid


@pytest.mark.parametrize("shape", [(8, 8), (9, 11), (479, 641), (400, 410), (1501, 1500)], ids=str)
def test_each_level_is_opencvs_pyramid_to_the_bit(shape):
    picture = np.random.default_rng(0).integers(0, 256, shape, np.uint8)
    for level in build_pyramid(picture, 3).levels[1 : 4 if min(shape) > 64 else 2]:
        picture = cv2.pyrDown(picture)
        assert np.array_equal(level, picture)


@pytest.mark.parametrize("shape", [(4, 4), (9, 31), (64, 65), (1501, 1403)])
def test_the_first_level_is_opencvs_small_blur(shape):
    picture = np.random.default_rng(0).integers(256, size=shape, dtype=np.uint8)
    assert (build_pyramid(picture).levels[0] == cv2.GaussianBlur(picture, (3, 3), 0)).all()
