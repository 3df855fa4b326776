"""The outermost pixels of a taught picture, which show the background around its part."""

from __future__ import annotations

import numpy as np


def border_pixels(picture: np.ndarray) -> np.ndarray:
    """Return the pixels of a picture's first and last rows and columns."""
    return np.concatenate([picture[0], picture[-1], picture[:, 0], picture[:, -1]])
