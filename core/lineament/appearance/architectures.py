"""The small networks that judge appearance. Training and the runtime share these definitions.

- The *segmenter* separates a part from the rest of a taught box. It is a U-Net (Ronneberger et al., 2015).
- The *detector* finds the centres and sizes of part-like objects in a frame, as CenterNet does (Zhou et al., 2019).
- The *comparator* says whether a crop of the frame shows the same part as a model's crop, and how to correct the pose.

Arrays have the shape (pictures, rows, columns, channels). They are NumPy's at run time and PyTorch's in training, so
this module imports neither.
"""

from __future__ import annotations

from typing import Any, Protocol, TypeAlias

Maps: TypeAlias = Any

SEGMENTER_SIDE_PX = 64  # A taught box is scaled to fit a square of this side.
DETECTOR_STRIDE_PX = 4  # The detector answers once for each square of this side.
DETECTOR_RADIUS_PX = 10.0  # The detector gives an object's RMS radius as the logarithm of its ratio to this.
CROP_SIDE_PX = 64  # The comparator's crops have this side.
CROP_MARGIN = 0.35  # A crop reaches this share of the part's half length beyond the part.
MAX_CROP_STRETCH = 2.2  # The crop of a slender part is magnified across the part by up to this factor.
CORRECTION_UNIT = 0.1  # The comparator gives pose corrections in this share of the crop's half sides, or of a radian.
EMBEDDING_LENGTH = 48  # An object's appearance is indexed by this many numbers.


class Backend(Protocol):
    """The operations that differ between NumPy and PyTorch."""

    def convolve(self, name: str, maps: Maps, channels: int, side: int, stride: int, linear: bool = False) -> Maps:
        """Apply the named convolution with zero padding, followed by a ReLU unless it is `linear`."""

    def concatenate(self, *maps: Maps) -> Maps:
        """Join maps along their channels."""

    def normalise(self, pictures: Maps, *levels: tuple[Maps, Maps]) -> Maps:
        """Return the pictures' channels once for each pair of a mean to subtract and a gain.

        Each of those has a row for each picture, with one value or one for each of the three channels.
        """

    def upsample(self, maps: Maps) -> Maps:
        """Repeat every row and column."""


def _standard_levels(pictures: Maps) -> tuple[Maps, Maps]:
    """Return the mean and the gain that give each picture's values mean 0 and a spread of about 1."""
    sample = pictures[:, 1::4, 1::4].reshape(len(pictures), -1)
    mean = sample.mean(1)[:, None]
    return mean, 1 / (((sample - mean) ** 2).mean(1)[:, None] ** 0.5 + 0.03)


def segment(backend: Backend, pictures: Maps, in_box: Maps) -> Maps:
    """Return the logit that each pixel lies within the part's outer outline."""
    maps, skipped = backend.concatenate(backend.normalise(pictures, _standard_levels(pictures)) * in_box, in_box), []
    for level, channels in enumerate((16, 32, 48, 64, 96)):
        maps = backend.convolve(f"segmenter.down{level}", maps, channels, 3, 2 if level else 1)
        maps = backend.convolve(f"segmenter.encode{level}", maps, channels, 3, 1)
        skipped.append(maps)
    for number in range(2):
        maps = maps + backend.convolve(f"segmenter.middle{number}", maps, 96, 3, 1)
    for level, channels in ((3, 64), (2, 48), (1, 32), (0, 16)):
        maps = backend.concatenate(backend.upsample(maps), skipped[level])
        maps = backend.convolve(f"segmenter.up{level}", maps, channels, 3, 1)
        maps = backend.convolve(f"segmenter.decode{level}", maps, channels, 3, 1)
    return backend.convolve("segmenter.output", maps, 16, 1, 1, linear=True)[..., :1]


def detect(backend: Backend, pictures: Maps) -> Maps:
    """Return six values for each square of colours between 0 and 1. The pictures' sides must be multiples of 16.

    They are the logit that an object's centroid lies in the square, that centroid's offset in x and y in squares, the
    logarithm of the object's radius, and its elongation as a vector at twice the angle of its long axis.
    """
    maps = backend.convolve("detector.down1", pictures * 4 - 2, 16, 4, 2)
    fine = backend.convolve("detector.down2", maps, 32, 3, 2)
    middle = backend.convolve("detector.encode3", backend.convolve("detector.down3", fine, 32, 3, 2), 32, 3, 1)
    maps = backend.convolve("detector.down4", middle, 64, 3, 2)
    for number in range(2):
        maps = maps + backend.convolve(f"detector.encode4{number}", maps, 64, 3, 1)
    maps = backend.upsample(backend.convolve("detector.up3", maps, 32, 1, 1)) + middle
    maps = backend.convolve("detector.decode3", maps, 32, 3, 1)
    maps = backend.upsample(backend.convolve("detector.up2", maps, 32, 3, 1)) + fine
    maps = backend.convolve("detector.decode2", maps, 16, 3, 1)
    return backend.convolve("detector.output", maps, 16, 1, 1, linear=True)[..., :6]


def encode(backend: Backend, crops: Maps) -> Maps:
    """Return the feature maps of crops with colours between 0 and 1. Model and frame go through the same layers."""
    border = (crops[:, 0] + crops[:, -1] + crops[:, :, 0] + crops[:, :, -1]).mean(1) / 4
    # Colour relative to the background stays the same under another lamp (von Kries).
    maps = backend.normalise(crops, _standard_levels(crops), (border, 2 / (border + 0.15)))
    maps = backend.convolve("encoder.down1", maps, 32, 4, 2)
    maps = backend.convolve("encoder.down2", maps, 32, 3, 2)
    return maps + backend.convolve("encoder.encode2", maps, 32, 3, 1)


def encode_model(backend: Backend, features: Maps, masks: Maps) -> Maps:
    """Return what the comparator needs of a model, from its crop's features and its mask. It is computed once."""
    maps = backend.concatenate(features, backend.convolve("model.mask", masks, 16, 4, 4))
    maps = backend.convolve("model.encode", maps, 64, 3, 1)
    for number in range(2):
        maps = maps + backend.convolve(f"model.context{number}", maps, 64, 3, 1)
    return backend.concatenate(backend.convolve("model.output", maps, 32, 1, 1, linear=True), features)


def compare(backend: Backend, model: Maps, features: Maps) -> Maps:
    """Return ten values for each pair of an encoded model and the features of a crop of the frame.

    The first is the logit that the crop shows this part at about this pose. Six correct the pose, as an affine map:
    x, y, and the logarithm of the scale and the angle of each of the crop's two axes. The last are the share of the
    part that is visible, and the logits that its shape and its colour differ, which only guide the training.
    """
    context, taught = model[..., :32], model[..., 32:]
    maps = backend.concatenate(features, context, abs(features - taught), features * context)
    maps = backend.convolve("comparator.join", maps, 64, 1, 1)
    maps = backend.convolve("comparator.down3", maps, 64, 3, 2)
    for number in range(3):
        maps = maps + backend.convolve(f"comparator.encode3{number}", maps, 64, 3, 1)
    maps = backend.convolve("comparator.down4", maps, 128, 3, 2)
    maps = maps + backend.convolve("comparator.encode4", maps, 128, 3, 1)
    maps = backend.convolve("comparator.gather", maps, 128, 4, 4)
    maps = maps + backend.convolve("comparator.mix", maps, 128, 1, 1)
    return backend.convolve("comparator.output", maps, 16, 1, 1, linear=True)[:, 0, 0, :10]


def embed(backend: Backend, features: Maps) -> Maps:
    """Return a unit vector for each crop. Crops of one part have similar vectors, whatever their angle."""
    maps = backend.convolve("embedding.down3", features, 48, 3, 2)
    maps = backend.convolve("embedding.down4", maps, 96, 3, 2)
    maps = backend.convolve("embedding.gather", maps, 128, 4, 4)
    vectors = backend.convolve("embedding.output", maps, EMBEDDING_LENGTH, 1, 1, linear=True)[:, 0, 0]
    return vectors / ((vectors * vectors).sum(1)[:, None] + 1e-6) ** 0.5


def crop_half_sides(half_length: Any, half_width: Any) -> tuple[Any, Any]:
    """Return how far a crop reaches from a part's centroid, along its long axis and across it."""
    along = (1 + CROP_MARGIN) * half_length
    across, narrowest = half_width + CROP_MARGIN * half_length, along / MAX_CROP_STRETCH
    return along, (across + narrowest + abs(across - narrowest)) / 2


def object_half_sides(radius: Any, elongation: Any) -> tuple[Any, Any]:
    """Return about half an object's length and width, from its RMS radius and the length of its elongation."""
    return 1.35 * radius * (1 + elongation) ** 0.5, 1.35 * radius * (1 - elongation) ** 0.5
