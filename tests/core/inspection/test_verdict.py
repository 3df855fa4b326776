from dataclasses import replace

import pytest

from lineament.errors import LineamentError
from lineament.inspection.verdict import parse_expected, verdict_of
from lineament.records import Defect, Detection, GaugeReading, Inspection, Result, Unknown

GOOD = Detection("plate", 10, 20, 0, 1, False, 0.9, 1, 1.0)
HOLE = Defect("missing_hole", 1, 2, 8, 8)


def result_with(**changes):
    return Result((replace(GOOD, **changes),))


@pytest.mark.parametrize(
    ("result", "reasons"),
    [
        (result_with(), []),
        (result_with(visible=0.8, inspection=Inspection(True, 0.2, 0)), []),
        (Result(), ["missing"]),
        (Result((GOOD, GOOD)), ["extra"]),
        (result_with(model="bolt"), ["extra", "missing"]),
        (replace(result_with(), unknown=(Unknown((0, 0, 9, 9)),)), ["unknown"]),
        (replace(result_with(), complete=False), ["incomplete"]),
        (result_with(ambiguous=True), ["ambiguous"]),
        (result_with(visible=0.7), ["unseen"]),
        (result_with(inspection=Inspection(False, 0.2, 0.01)), ["unseen"]),
        (result_with(inspection=Inspection(False, 4, 0, (HOLE,))), ["defective"]),
        (result_with(inspection=Inspection(False, 0.2, 0, (), (GaugeReading("bore", None, "mm", False),))), ["gauge"]),
    ],
)
def test_what_fails_a_frame(result, reasons):
    verdict = verdict_of(result, {"plate": 1, "nut": 0})
    assert [reason.split(":")[0] for reason in verdict.reasons] == reasons
    assert verdict.passed == (not reasons)


def test_expected_counts():
    assert parse_expected(["plate", "nut = 4", "plate", "a=b=0"]) == {"plate": 2, "nut": 4, "a=b": 0}
    for text in ("", "=2", "nut=-1", "nut=many"):
        with pytest.raises(LineamentError, match="MODEL=COUNT"):
            parse_expected([text])
