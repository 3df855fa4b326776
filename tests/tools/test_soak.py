import json
from dataclasses import replace

from lineament_tools.soak.summary import SoakSummary


def test_a_short_soak(run):
    outcome = run("soak", "--frames", 2000)
    assert outcome.code == 0, outcome.err
    summary = json.loads(outcome.out)
    assert summary["sent"] >= 2000
    assert min(summary[count] for count in ("searched", "errors", "dropped", "faults", "parts_found")) > 0


def test_each_kind_of_failure_is_noticed():
    passing = SoakSummary(
        sent=9, searched=9, parts_shown=5, parts_found=5, memory_mb=[200, 201], handles=[9, 9], exit_code=0
    )
    assert passing.failures() == []
    flaws = {
        "wrong_reports": 1,
        "sent": 10,
        "parts_found": 1,
        "memory_mb": [200, 230],
        "handles": [9, 20],
        "exit_code": 1,
    }
    for name, value in flaws.items():
        assert len(replace(passing, **{name: value}).failures()) == 1
