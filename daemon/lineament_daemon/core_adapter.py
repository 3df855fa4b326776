"""The daemon's only access to the core beyond the `lineament` package's public names, records and errors.

List the names that need Numba in `_LAZY_MODULES`, so that they are loaded when they are first imported from here. The
tools that only read frames or recordings therefore start without it.
"""

import importlib
from typing import TYPE_CHECKING

from lineament.calibration.optics import AS_TAUGHT
from lineament.files.bit_depth import DepthMemory
from lineament.files.drawings import is_drawing
from lineament.files.pictures import MAX_PIXELS, Pixels, decode_pixels, encode_picture, to_8_bit, to_grey
from lineament.files.spreadsheets import CSV_ENCODING, format_cell
from lineament.inspection.verdict import parse_expected, verdict_of
from lineament.library.derivation import view_examples
from lineament.library.documents import FORMER_NAME
from lineament.library.lessons import MAX_EXAMPLES, FurtherExample
from lineament.library.sources import DrawingSource
from lineament.options import MAX_HEIGHT_MM
from lineament.picking.order import in_pick_order
from lineament.runtime.arrays import ComplexArray, Floats, Grey
from lineament.runtime.parallel import AVAILABLE_CORES, use_one_core

# Each name that needs Numba is imported from this module on first use.
_LAZY_MODULES = {
    "Counted": "lineament.line.part_queue",
    "PartQueue": "lineament.line.part_queue",
    "PartVerdict": "lineament.line.followed_part",
    "QueuedPart": "lineament.line.followed_part",
    "Sample": "lineament.line.part_follower",
    "teach_marks": "lineament.line.teaching",
    "teach_slots": "lineament.line.teaching",
    "Model": "lineament.model.model",
    "OutdatedError": "lineament.station",
    "Tracker": "lineament.track.tracker",
    "compiling_on_two_cores": "lineament.runtime.second_compiler",
    "explain": "lineament.explain.diagnosis",
}

if TYPE_CHECKING:
    from lineament.explain.diagnosis import explain
    from lineament.line.followed_part import PartVerdict, QueuedPart
    from lineament.line.part_follower import Sample
    from lineament.line.part_queue import Counted, PartQueue
    from lineament.line.teaching import teach_marks, teach_slots
    from lineament.model.model import Model
    from lineament.runtime.second_compiler import compiling_on_two_cores
    from lineament.station import OutdatedError
    from lineament.track.tracker import Tracker
else:

    def __getattr__(name):
        if name not in _LAZY_MODULES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(importlib.import_module(_LAZY_MODULES[name]), name)


__all__ = [
    "AS_TAUGHT",
    "AVAILABLE_CORES",
    "CSV_ENCODING",
    "FORMER_NAME",
    "MAX_EXAMPLES",
    "MAX_HEIGHT_MM",
    "MAX_PIXELS",
    "ComplexArray",
    "Counted",
    "DepthMemory",
    "DrawingSource",
    "Floats",
    "FurtherExample",
    "Grey",
    "Model",
    "OutdatedError",
    "PartQueue",
    "PartVerdict",
    "Pixels",
    "QueuedPart",
    "Sample",
    "Tracker",
    "compiling_on_two_cores",
    "decode_pixels",
    "encode_picture",
    "explain",
    "format_cell",
    "in_pick_order",
    "is_drawing",
    "parse_expected",
    "teach_marks",
    "teach_slots",
    "to_8_bit",
    "to_grey",
    "use_one_core",
    "verdict_of",
    "view_examples",
]
