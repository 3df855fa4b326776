"""What a model keeps of its taught picture for the appearance networks."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from lineament.extract.colour import as_one_channel
from lineament.runtime.arrays import Floats, Grey


class Appearance(NamedTuple):
    """Lengths are in pixels of the taught picture, and points are x + iy."""

    centroid: complex  # This is the centroid of the part's area, measured from the model's centre.
    axis: complex  # The crop's rows run in this direction, which is that of the part's long axis.
    along: float  # The crop reaches this far from the centroid along the axis.
    across: float  # It reaches this far across the axis.
    radius: float  # This is the RMS distance of the part's area from its centroid.
    elongation: float  # This is 0 for a disc and 1 for a line.
    reach: float  # This is the largest distance of the part from its centroid.
    box_corner: complex  # The taught box's first pixel lies here, in pixels of the crop.
    box_right: complex  # This leads from there to the end of the box's first row,
    box_down: complex  # and this to the end of its first column.
    crisp: bool  # The part is a sharp silhouette.
    crop: Grey  # The crop is grey, or BGR when the model uses colour.
    mask: Grey  # This is 255 on the part and in its holes.
    rings: Floats  # These samples around the centroid give the part's angle.
    embeddings: Floats  # The first row describes the crop in grey, and the second as it is.

    @property
    def colour_only(self) -> bool:
        """Whether edges identify the part, and a small crop is kept only to check its colour."""
        return not self.embeddings.size

    def crop_in(self, colour: bool) -> Grey:
        """Return the crop as it is, or in grey."""
        return self.crop if colour else as_one_channel(self.crop)

    def measured_from(self, centre: complex) -> Appearance:
        """Return the appearance with its centroid measured from the model's centre."""
        return self._replace(centroid=self.centroid - centre)

    def packed(self) -> list[Any]:
        """Return the fields as values that msgpack can store."""
        arrays = [(each.dtype.str, each.shape, each.tobytes()) for each in map(np.asarray, self[_NUMBERS:])]
        return [np.array(self[:_NUMBERS], complex).tobytes(), *arrays]

    @classmethod
    def unpacked(cls, values: list[Any]) -> Appearance:
        """Return the appearance that `packed` gave these values for."""
        centroid, axis, *lengths, corner, right, down, crisp = np.frombuffer(values[0], complex).tolist()
        arrays = [np.frombuffer(data, dtype).reshape(shape) for dtype, shape, data in values[1:]]
        return cls._make([centroid, axis, *(each.real for each in lengths), corner, right, down, bool(crisp), *arrays])


_NUMBERS = Appearance._fields.index("crop")  # The fields before this one are plain numbers.
