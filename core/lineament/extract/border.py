"""Around a taught part lies its ground, so a picture's outermost pixels tell what that is."""

from __future__ import annotations

import numpy as np


def border_pixels(picture: np.ndarray) -> np.ndarray:
    return np.concatenate([picture[0], picture[-1], picture[:, 0], picture[:, -1]])
