"""Compares a frame with a picture of the empty scene, so that pockets and clamps are not reported."""

from __future__ import annotations

from collections.abc import Iterable

import cv2
import numpy as np

from lineament.errors import LineamentError
from lineament.extract.colour import as_one_channel
from lineament.line.neighbours import PlacedSilhouette
from lineament.line.silhouettes import clear_covered_samples
from lineament.line.work_plane import RigidMotion
from lineament.records import Box
from lineament.runtime.arrays import Flags, Grey, finite_median
from lineament.runtime.jit import inline, kernel

MAX_SHIFT_PX = 3  # An edge of the empty scene may lie this far from its taught place.
SAMPLE_STEP_PX = 3  # A box is compared at points with this spacing.
LARGE_BOX_STEP_PX = 5  # A large box, such as that of a whole tray, is compared with this spacing.
LARGE_BOX_PIXELS = 40_000
QUICK_SAMPLES = 12  # A part is first compared at about this many points along each side of its box.
CONTRAST_SHARE = 0.25  # A sample has changed when it differs by this share of its box's contrast, within these limits:
MIN_CHANGE_GREYS = 8.0
MAX_CHANGE_GREYS = 25.0
MIN_CHANGED_PAIRS = 6  # A box holds something new from this many pairs of changed samples that are neighbours.
PART_MARGIN_PX = 8.0  # A recognised part explains the changes within this distance, such as its shadow.
GAIN_SAMPLES = 16  # The change in brightness is measured at this many points along each side of the frame.
MAX_GAIN = 1.4  # A greater change in brightness, up or down, is not compensated.


class EmptyScene:
    """A picture of the scene without any parts. It never changes, so threads may share it."""

    def __init__(self, picture: Grey) -> None:
        self.picture = grey = as_one_channel(picture)
        window = np.ones((2 * MAX_SHIFT_PX + 1,) * 2, np.uint8)
        # Each pixel has the darkest and the brightest intensity that may appear there.
        self.limits: Grey = np.dstack([cv2.erode(grey, window), cv2.dilate(grey, window)])
        self.gain_step = max(min(grey.shape) // GAIN_SAMPLES, 1)
        self.gain_samples = np.maximum(grey[:: self.gain_step, :: self.gain_step], 1).astype(float)


class SceneComparison:
    """Compares boxes of one frame with the empty scene.

    `motion` takes the empty scene's pixels to this frame's, for what has moved with the anchor. A sample may match
    either in place or moved, because a tray moves and a clamp does not.
    """

    def __init__(self, scene: EmptyScene, image: Grey, motion: RigidMotion) -> None:
        if image.shape[:2] != scene.limits.shape[:2]:
            sizes = (*image.shape[1::-1], *scene.limits.shape[1::-1])
            raise LineamentError("the picture is {}×{}, and the empty scene is {}×{}".format(*sizes))
        self._image = np.ascontiguousarray(as_one_channel(image)).view()
        self._image.flags.writeable = False  # Received frames are read-only, and one signature serves all.
        self._limits = scene.limits
        self._inverse = 1 / motion.rotation, motion.undo(0j)
        ratios = self._image[:: scene.gain_step, :: scene.gain_step] / scene.gain_samples
        self._gain = min(max(finite_median(ratios.ravel()), 1 / MAX_GAIN), MAX_GAIN)

    def shows_part(self, centre: complex, radius: float) -> bool:
        """Return whether a detection is a real part, and not a pocket that has the part's shape."""
        side = round(2 * radius)
        box = round(centre.real - radius), round(centre.imag - radius), side, side
        steps = max(side // QUICK_SAMPLES, SAMPLE_STEP_PX), SAMPLE_STEP_PX
        return any(_holds_object(self._changed(box, step)) for step in steps)

    def shows_object(self, box: Box, parts: Iterable[PlacedSilhouette]) -> bool:
        """Return whether a box holds anything besides the empty scene and these parts, which lie in the raw frame."""
        step = LARGE_BOX_STEP_PX if box[2] * box[3] > LARGE_BOX_PIXELS else SAMPLE_STEP_PX
        changed = self._changed(box, step)
        if not _holds_object(changed):
            return False
        corner = complex(max(box[0], 0), max(box[1], 0))
        for silhouette, placement in parts:
            clear_covered_samples(silhouette.distances, *placement, PART_MARGIN_PX, changed, corner, step)
        return _holds_object(changed)

    def _changed(self, box: Box, step: int) -> Flags:
        x, y, width, height = box
        return _changed_samples(
            self._image, self._limits, x, y, x + width, y + height, step, self._gain, *self._inverse
        )


@inline
def _lies_within(limits: Grey, row: int, column: int, low: float, high: float) -> bool:
    """Return whether the intensities that a pixel of the empty scene may have overlap the range from low to high."""
    y, x = np.uint32(row), np.uint32(column)  # Unsigned indices need no test for wrapping around.
    return bool((limits[y, x, 0] <= high) & (limits[y, x, 1] >= low))


@kernel
def _changed_samples(
    image: Grey,
    limits: Grey,
    left: int,
    top: int,
    right: int,
    bottom: int,
    step: int,
    gain: float,
    rotation: complex,
    shift: complex,
) -> Flags:
    """Return which samples of a box match the empty scene neither in place nor at `rotation * point + shift`."""
    height, width = image.shape
    left, top = max(left, 0), max(top, 0)
    rows, columns = max(-((top - min(bottom, height)) // step), 0), max(-((left - min(right, width)) // step), 0)
    samples = np.empty((rows, columns), np.uint8)
    for row in range(rows):
        pixels = image[top + row * step, left:]
        for column in range(columns):
            samples[row, column] = pixels[np.uint32(column * step)]
    darkest, brightest = np.uint8(255), np.uint8(0)
    for sample in samples.ravel():
        darkest, brightest = min(darkest, sample), max(brightest, sample)
    tolerance = min(max(CONTRAST_SHARE * (float(brightest) - float(darkest)), MIN_CHANGE_GREYS), MAX_CHANGE_GREYS)
    changed, inverse_gain = np.zeros(samples.shape, np.bool_), 1 / gain
    for row in range(rows):
        y = top + row * step
        row_start = rotation * complex(0, y) + shift + (0.5 + 0.5j)
        for column in range(columns):
            x, value = left + column * step, samples[row, column] * inverse_gain
            low, high = value - tolerance, value + tolerance
            if not _lies_within(limits, y, x, low, high):
                moved_x, moved_y = row_start.real + rotation.real * x, row_start.imag + rotation.imag * x
                taught = (moved_x >= 0) & (moved_x < width) & (moved_y >= 0) & (moved_y < height)
                changed[row, column] = not (taught and _lies_within(limits, int(moved_y), int(moved_x), low, high))
    return changed


@kernel
def _holds_object(changed: Flags) -> bool:
    """Return whether enough changed samples are neighbours. Noise changes only single ones."""
    pairs = 0
    for row in range(changed.shape[0] - 1):
        for column in range(1, changed.shape[1] - 1):
            if changed[row, column]:
                below = changed[row + 1, column - 1] or changed[row + 1, column] or changed[row + 1, column + 1]
                pairs += changed[row, column + 1] or below
        if pairs >= MIN_CHANGED_PAIRS:
            return True
    return False
