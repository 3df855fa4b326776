"""Reading the edges of one part in one frame."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from lineament.edge_network.network import Architecture, Pool
from lineament.edge_network.prediction import EdgeProbabilities, network_inputs, predict
from lineament.edge_network.sample_points import SamplePoints
from lineament.edge_network.sampled_outline import SampledOutline
from lineament.edge_network.strip import strip_of
from lineament.extract.image_sampler import ImageSampler
from lineament.geometry.similarity import Similarity
from lineament.runtime.arrays import ComplexArray, Flags, Floats, finite_median

BORDER_CELLS = 2.5  # of the frame, where an edge cannot be told


class EdgeSampler(NamedTuple):
    image: ImageSampler
    pose: Similarity
    architecture: Architecture
    background: float  # grey
    material: float
    pools: list[Pool]  # what the part's edges look like; empty until its outline has been read

    @classmethod
    def at(
        cls, view: ImageSampler, pose: Similarity, architecture: Architecture, sampled: SampledOutline
    ) -> EdgeSampler:
        face, background = view.intensities(pose.map_points(sampled.intensity_points))
        return cls(view, pose, architecture, finite_median(background), finite_median(face), [])

    def intensities(self, points: ComplexArray, margin: float = 0.0, width: float = 0.0) -> Floats:
        """As `View.tones`, at points of the model."""
        return self.image.intensities(self.pose.map_points(points), margin, width)

    def in_frame(self, samples: SamplePoints) -> Flags:
        return np.isfinite(self.intensities(samples.positions, BORDER_CELLS * abs(samples.steps[0])))

    def strip(self, samples: SamplePoints) -> Floats:
        return strip_of(self.image, samples, self.pose)

    def predict_strip(self, samples: SamplePoints, strip: Floats, pooled: Flags) -> EdgeProbabilities:
        return predict(
            self.architecture, network_inputs(strip, samples, self.background, self.material, pooled), self.pools
        )

    def predict(self, queries: SamplePoints) -> EdgeProbabilities:
        """Once the outline has been read."""
        return self.predict_strip(queries, self.strip(queries), queries.zooms == 0)
