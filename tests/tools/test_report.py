import csv
import io
from dataclasses import replace

import numpy as np

from lineament.records import Defect, Detection, GaugeReading, Inspection, Result, Verdict
from lineament_tools.output.csv_report import write_report
from lineament_tools.output.defect_overlay import draw_inspections
from lineament_tools.output.overlay import RED

INSPECTION = Inspection(
    False, 4, 0, (Defect("missing_hole", 60, 70, 8, 10, 2),), (GaugeReading("@bore", 7.5, "mm", False),)
)
PART = Detection('=SUM(1,"2")', 150, 150, -30, 1, False, 0.9, 1, 1.0, inspection=INSPECTION)
RESULT = Result((PART, replace(PART, model="plain", inspection=None)), verdict=Verdict(False, ("extra: plain",)))


def test_a_row_for_each_part_in_which_text_stays_text():
    stream = io.StringIO(newline="")
    write_report(stream, [("-a.png", RESULT), ("empty.png", Result())])
    failed, plain, empty = csv.DictReader(io.StringIO(stream.getvalue()))
    assert (failed["file"], failed["model"], failed["angle"]) == ("'-a.png", "'" + PART.model, "-30.0000")
    assert (failed["verdict"], failed["inspection"], failed["'@bore (mm)"]) == ("fail", "fail", "7.5000")
    assert failed["defects"] == "missing hole 2.00 mm at 60,70"
    assert (plain["inspection"], empty["file"], empty["model"]) == ("", "empty.png", "")


def test_a_defect_is_ringed_and_left_in_view():
    canvas = np.zeros((200, 200, 3), np.uint8)
    draw_inspections(canvas, RESULT)
    assert tuple(canvas[70, 70]) == tuple(canvas[80, 60]) == RED
    assert not canvas[66:75, 56:65].any()
