"""A short run of the simulated line through each interface."""

import pytest

from lineament_tools.line_trial.trials import run_conveyor, run_kits
from lineament_tools.simulation import kits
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
