from dataclasses import replace

import numpy as np
import pytest

from lineament import Library
from lineament.records import Defect, Detection, GaugeReading, Inspection, Result
from lineament_tools.output.overlay import AMBER, GREEN, MAGENTA, RED, SHOWN_SIZE_PX, draw_model, draw_result


@pytest.mark.parametrize(
    ("inspection", "colour"),
    [
        (None, GREEN),
        (Inspection(True, 0.2, 0), GREEN),
        (Inspection(False, 4, 0, (Defect("extra_hole", 90, 90, 4, 4),)), RED),
        (Inspection(False, 0.2, 0, gauges=(GaugeReading("bore", 9, "px", False),)), RED),
        (Inspection(False, 0.2, 0.3, gauges=(GaugeReading("bore", None, "px", False),)), AMBER),
    ],
)
def test_only_a_part_that_has_not_failed_is_green(inspection, colour):
    part = Detection("plate", 100, 100, 0, 1, False, 0.9, 1, 1, inspection=inspection)
    canvas = draw_result(np.zeros((200, 200), np.uint8), Result((part,)), lambda _: np.array([[60, 60], [140, 140.0]]))
    label = canvas[:57]
    assert [each for each in (GREEN, AMBER, RED) if (label == each).all(axis=2).any()] == [colour]


def test_the_outline_of_what_was_taken_as_the_part_is_drawn_in_its_place(shared_library):
    library = Library(shared_library)
    sample, corners = library.lesson("cam-3").sample(), np.array([[2, 3], [40, 3], [40, 6], [2, 6.0]])
    canvas = draw_model(sample, replace(library.model("cam-3"), part_outline=[corners]))
    zoom = SHOWN_SIZE_PX // max(sample.picture.shape)
    drawn = (np.argwhere(np.abs(canvas.astype(int) - MAGENTA).max(axis=2) < 60)[:, ::-1] + 0.5) / zoom - 0.5
    assert [*drawn.min(axis=0), *drawn.max(axis=0)] == pytest.approx([2, 3, 40, 6], abs=0.3)
