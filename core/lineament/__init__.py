"""Recognise flat parts out of a library of thousands.

    with lineament.Library("parts.db", create=True) as library:
        library.teach("bracket", "bracket.png")
        for part in library.find(frame).detections:
            print(part.model, part.x, part.y, part.angle)

The names that need NumPy, OpenCV or Numba are imported when they are first used.
"""

import importlib
from typing import TYPE_CHECKING

from lineament.errors import LineamentError
from lineament.options import Framing, Job, MatchOptions, SearchOptions
from lineament.records import Detection, Pose, Result, Unknown

_LAZY = {
    "Calibration": "lineament.calibration.camera",
    "ChangedModelError": "lineament.library.store",
    "Edits": "lineament.library.edits",
    "EmptyScene": "lineament.line.empty_scene",
    "Learnt": "lineament.library.learnt",
    "Lesson": "lineament.library.lessons",
    "Library": "lineament.library.library",
    "ModelName": "lineament.library.documents",
    "Optics": "lineament.calibration.optics",
    "PictureSource": "lineament.library.sources",
    "Recogniser": "lineament.recogniser",
    "Station": "lineament.station",
    "Teaching": "lineament.library.lessons",
    "Traits": "lineament.model.traits",
    "pickable": "lineament.picking.order",
    "read_calibration": "lineament.calibration.file",
    "read_picture": "lineament.files.pictures",
}

if TYPE_CHECKING:
    from lineament.calibration.camera import Calibration
    from lineament.calibration.file import read_calibration
    from lineament.calibration.optics import Optics
    from lineament.files.pictures import read_picture
    from lineament.library.documents import ModelName
    from lineament.library.edits import Edits
    from lineament.library.learnt import Learnt
    from lineament.library.lessons import Lesson, Teaching
    from lineament.library.library import Library
    from lineament.library.sources import PictureSource
    from lineament.library.store import ChangedModelError
    from lineament.line.empty_scene import EmptyScene
    from lineament.model.traits import Traits
    from lineament.picking.order import pickable
    from lineament.recogniser import Recogniser
    from lineament.station import Station
else:

    def __getattr__(name):
        if name not in _LAZY:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(importlib.import_module(_LAZY[name]), name)


__all__ = [
    "Calibration",
    "ChangedModelError",
    "Detection",
    "Edits",
    "EmptyScene",
    "Framing",
    "Job",
    "Learnt",
    "Lesson",
    "Library",
    "LineamentError",
    "MatchOptions",
    "ModelName",
    "Optics",
    "PictureSource",
    "Pose",
    "Recogniser",
    "Result",
    "SearchOptions",
    "Station",
    "Teaching",
    "Traits",
    "Unknown",
    "pickable",
    "read_calibration",
    "read_picture",
]
