"""How one camera sees parts: through a calibration, at a known scale, or just as they were taught."""

from __future__ import annotations

import math
import os
from dataclasses import dataclass
from typing import TypeAlias

from lineament.calibration.camera import Calibration
from lineament.calibration.file import read_calibration
from lineament.calibration.rectifier import Rectifier
from lineament.errors import LineamentError

CalibrationOrPath: TypeAlias = Calibration | str | os.PathLike[str]

UNDISTORTED = "unbent"  # This stored key stands for every camera that needs no rectification.


@dataclass(frozen=True, slots=True, eq=False)
class Optics:
    """One camera's calibration or scale. With neither, parts are expected to look as they were taught."""

    rectifier: Rectifier | None = None
    px_per_mm: float | None = None  # This is the scale on the work plane.

    @classmethod
    def of(cls, calibration: CalibrationOrPath | None = None, px_per_mm: float | None = None) -> Optics:
        """Return the optics for a calibration or a scale. The scale counts only when there is no calibration."""
        if px_per_mm is not None and not 0 < px_per_mm < math.inf:
            raise LineamentError(f"the pixels for each millimetre must be a positive number, not {px_per_mm}")
        if calibration is None:
            return cls(None, px_per_mm and float(px_per_mm))
        rectifier = Rectifier(calibration if isinstance(calibration, Calibration) else read_calibration(calibration))
        return cls(rectifier, rectifier.px_per_mm)

    @property
    def key(self) -> str:
        """A text that is equal for optics that give equal models, and empty for models as they were taught."""
        return self.rectifier.key if self.rectifier else f"{self.px_per_mm!r} px/mm" if self.px_per_mm else ""

    @property
    def distorts(self) -> bool:
        """Whether frames differ from the rectified plane, through perspective or lens distortion."""
        return self.rectifier is not None and not self.rectifier.is_identity

    def magnification(self, height_mm: float) -> float:
        """Return how much larger a top face at that height looks. Without a calibration, this is 1."""
        return self.rectifier.calibration.magnification(height_mm) if self.rectifier else 1.0

    def scale(self, height_mm: float) -> float | None:
        """Return the pixels per millimetre of a top face at that height, or None if no scale is known."""
        return self.px_per_mm and self.px_per_mm * self.magnification(height_mm)

    def check_size(self, width: int, height: int) -> None:
        """Refuse a picture whose size is not the calibrated one."""
        if self.rectifier and (size := self.rectifier.calibration.size) != (width, height):
            raise LineamentError(f"the picture is {width}×{height}, and the calibration is for {size[0]}×{size[1]}")


AS_TAUGHT = Optics()
