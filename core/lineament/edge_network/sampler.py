"""Reading the edges of one part in one frame."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from lineament.edge_network.network import Design, Pool
from lineament.edge_network.prediction import Odds, inputs_of, read
from lineament.edge_network.sample_points import Trail
from lineament.edge_network.sampled_outline import Course
from lineament.extract.image_sampler import View
from lineament.geometry.similarity import Placing
from lineament.runtime.arrays import Flags, Floats, Places, median

BORDER_CELLS = 2.5  # of the frame, where an edge cannot be told


class Gaze(NamedTuple):
    view: View
    placing: Placing
    design: Design
    ground: float  # grey
    face: float
    pools: list[Pool]  # what the part's edges look like; empty until its outline has been read

    @classmethod
    def at(cls, view: View, placing: Placing, design: Design, course: Course) -> Gaze:
        face, ground = view.tones(placing.placed(course.beside))
        return cls(view, placing, design, median(ground), median(face), [])

    def tones(self, points: Places, margin: float = 0.0, width: float = 0.0) -> Floats:
        """As `View.tones`, at points of the model."""
        return self.view.tones(self.placing.placed(points), margin, width)

    def in_frame(self, trail: Trail) -> Flags:
        return np.isfinite(self.tones(trail.places, BORDER_CELLS * abs(trail.strides[0])))

    def strip(self, trail: Trail) -> Floats:
        return self.view.strip(trail, self.placing)

    def read(self, trail: Trail, strip: Floats, pooled: Flags) -> Odds:
        return read(self.design, inputs_of(strip, trail, self.ground, self.face, pooled), self.pools)

    def odds(self, guests: Trail) -> Odds:
        """Once the outline has been read."""
        return self.read(guests, self.strip(guests), guests.zooms == 0)
