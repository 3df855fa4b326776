"""Sampling one part in one frame, and running the edge network on the samples."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from lineament.edge_network.network import Architecture, DirectionContext
from lineament.edge_network.prediction import EdgeProbabilities, network_inputs, predict
from lineament.edge_network.sample_points import SamplePoints
from lineament.edge_network.sampled_outline import SampledOutline
from lineament.edge_network.strip import sample_strip
from lineament.extract.image_sampler import ImageSampler
from lineament.geometry.similarity import Similarity
from lineament.runtime.arrays import ComplexArray, Flags, Floats, finite_median

BORDER_CELLS = 2.5  # An edge that lies this near to the frame's border cannot be measured.


class EdgeSampler(NamedTuple):
    """A frame, the pose of a part in it, and the network that measures the part's edges."""

    image: ImageSampler
    pose: Similarity
    architecture: Architecture
    background: float  # This is the median intensity around the part, in grey levels.
    material: float  # This is the median intensity of its top face.
    contexts: list[DirectionContext]  # The network fills this list when it runs on the part's outline.

    @classmethod
    def at(
        cls, image: ImageSampler, pose: Similarity, architecture: Architecture, sampled: SampledOutline
    ) -> EdgeSampler:
        """Return a sampler for the part at a pose, with the intensities of its material and background measured."""
        material, background = image.intensities(pose.map_points(sampled.intensity_points))
        return cls(image, pose, architecture, finite_median(background), finite_median(material), [])

    @property
    def contrast(self) -> float:
        """Return the background's intensity minus the material's."""
        return self.background - self.material

    @property
    def has_context(self) -> bool:
        """Return whether the network has run on the outline, which it must before it can take query points."""
        return bool(self.contexts)

    def intensities(self, points: ComplexArray, margin: float = 0.0, width: float = 0.0) -> Floats:
        """Return the frame's intensities at points of the model. The options are those of the image sampler."""
        return self.image.intensities(self.pose.map_points(points), margin, width)

    def in_frame(self, samples: SamplePoints) -> Flags:
        """Return which sample points lie far enough inside the frame to be measured."""
        return np.isfinite(self.intensities(samples.positions, BORDER_CELLS * abs(samples.steps[0])))

    def strip(self, samples: SamplePoints) -> Floats:
        """Return the frame's intensity profiles across the sample points."""
        return sample_strip(self.image, samples, self.pose)

    def predict_strip(self, samples: SamplePoints, strip: Floats, pooled: Flags) -> EdgeProbabilities:
        """Run the network on a strip. If there is no context yet, the `pooled` points provide it."""
        inputs = network_inputs(strip, samples, self.background, self.material, pooled)
        return predict(self.architecture, inputs, self.contexts)

    def predict(self, queries: SamplePoints) -> EdgeProbabilities:
        """Run the network on query points. It must have run on the outline before."""
        return self.predict_strip(queries, self.strip(queries), queries.cell_ratios == 0)
