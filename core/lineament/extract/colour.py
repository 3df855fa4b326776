"""Converting between grey and BGR pictures."""

from __future__ import annotations

import cv2
import numpy as np

from lineament.runtime.arrays import Grey


def as_three_channels(picture: Grey) -> Grey:
    """Return a grey picture with its one channel repeated, and a colour picture as it is."""
    return picture if picture.ndim == 3 else np.asarray(cv2.cvtColor(picture, cv2.COLOR_GRAY2BGR), np.uint8)


def as_one_channel(picture: Grey) -> Grey:
    """Return a BGR picture in grey, and a grey picture as it is."""
    return picture if picture.ndim == 2 else np.asarray(cv2.cvtColor(picture, cv2.COLOR_BGR2GRAY), np.uint8)
