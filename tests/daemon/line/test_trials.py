"""A short run of the simulated line through each interface."""

from contextlib import closing

import pytest

from lineament import Pose
from lineament_tools.line_trial.station import BELT, line_daemon, write_files
from lineament_tools.line_trial.trials import run_conveyor, run_kits
from lineament_tools.simulation import Placed, conveyor, kits, photograph
from tests.daemon.bench import Bench
from tests.daemon.gateways.peers import needs_mosquitto

each_interface = pytest.mark.parametrize(
    "interface", ["control", "text", "modbus", pytest.param("mqtt", marks=needs_mosquitto)]
)


@each_interface
def test_two_robots_get_each_part_of_a_conveyor_at_most_once(rig, interface):
    summary = run_conveyor(rig, interface, parts=60, seed=len(interface))
    assert {kind for kind, count in summary.faults.items() if count} == set()
    assert summary.taken > 10
    assert summary.learnt_belt_error_mm_per_m < 0.2


@each_interface
def test_each_fault_of_a_kit_reaches_the_controller_under_changeovers(rig, interface):
    summary = run_kits(rig, interface, len(kits.FAULTS), restarts=int(interface == "modbus"), seed=len(interface))
    assert summary.mistakes == []
    assert (summary.kits, summary.changeovers) == (11, 4)


def test_a_belt_full_of_identical_parts_is_a_problem_until_its_speed_changes(tmp_path):
    write_files(tmp_path)
    part = conveyor.belt_parts()[0]
    with line_daemon(tmp_path, cameras=[BELT]) as daemon, closing(Bench(daemon)) as bench:

        def show(travel_px):
            row = [Placed(part, Pose(x + travel_px % 100, 128)) for x in range(-100, 600, 100)]
            bench.ask(BELT, photograph(row, conveyor.FRAME_SIZE, exposure=travel_px), encoder=10 * travel_px)

        for travel_px in range(0, 700, 70):
            show(travel_px)
        assert "several belt speeds fit" in bench.problems()
        assert bench.request("take", camera=BELT)["part"] is None
        show(680)
        show(760)
        assert bench.request("counters", camera=BELT)["conveyor"]["px_per_count"] == pytest.approx([0.1, 0], abs=1e-3)
        assert bench.problems() == ""
