"""Runs a conveyor with two robots, and kits with faults, and holds what the controllers get against the truth."""

from __future__ import annotations

import itertools
import time
from concurrent.futures import ThreadPoolExecutor, wait
from dataclasses import dataclass, field

import numpy as np

from lineament_tools.line_trial import station
from lineament_tools.line_trial.controllers import Controller, KitReport, Taken
from lineament_tools.line_trial.rig import Interface, LineRig
from lineament_tools.simulation import conveyor, kits

MAX_ERROR_MM = 0.2  # A part at its pick, an anchor and a gauge must all be right within this.
PICK_CHANCE = 0.55  # After each of its picks, a robot has time for another before the next frame with this chance.
BREAK_CHANCE = 0.01  # In each frame, the robots start a break with this chance, so that some parts are missed.
BREAK_FRAMES = 25
LOST_REPLY_CHANCE = 0.05  # A robot then repeats its request.
KITS_PER_RECIPE = 3  # The recipe is changed over after this many kits.
_ORIGIN_OFFSET_MM = 5.0  # A reach applies to a part's centre, and its origin lies up to this far from that.
_FRAME_PERIOD_S = 0.05  # While a trigger waits, the tray's picture is sent this often.

_MODEL_NAMES = {number: name for name, number in station.MODEL_NUMBERS.items()}
_request_ids = itertools.count(1)


@dataclass
class ConveyorSummary:
    """What became of the parts. Each count of a fault must be 0."""

    parts: int
    frames: int = 0
    counted: int = 0
    taken: int = 0
    missed: int = 0
    worst_error_mm: float = 0.0  # The robot follows the belt with its own conveyor calibration.
    learnt_belt_error_mm_per_m: float = 0.0
    faults: dict[str, int] = field(default_factory=dict)

    def add_fault(self, kind: str, count: int | bool) -> None:
        self.faults[kind] = self.faults.get(kind, 0) + count


@dataclass
class KitSummary:
    kits: int = 0
    changeovers: int = 0
    restarts: int = 0
    mistakes: list[str] = field(default_factory=list)


def run_conveyor(rig: LineRig, interface: Interface, parts: int, seed: int = 0) -> ConveyorSummary:
    """Carry parts past the camera and two robots, which ask through one interface."""
    run_out_px = max(station.REACHES_MM.values()) * conveyor.PX_PER_MM
    belt = conveyor.SimulatedConveyor(conveyor.belt_parts(), parts, seed, run_out_px)
    rng, summary = np.random.default_rng(seed), ConveyorSummary(parts)
    handed_out: list[int] = []
    first_count = rig.encoder
    with rig.controller(interface, station.BELT) as first, rig.controller(interface, station.BELT) as second:
        before = first.counters()
        break_ends = 0
        for frame in belt.frames():
            encoder = rig.encoder = (first_count + frame.counts) % conveyor.ENCODER_MODULUS
            rig.frames.ask(station.BELT, frame.image, encoder=encoder)
            summary.frames += 1
            if rng.random() < BREAK_CHANCE:
                break_ends = summary.frames + BREAK_FRAMES
            for robot, controller in zip(station.REACHES_MM, (first, second), strict=True):
                while summary.frames > break_ends and rng.random() < PICK_CHANCE:
                    if not (taken := _take(controller, robot, rng, summary)):
                        break
                    handed_out.append(_check_pick(belt, taken, robot, frame.counts, encoder, summary))
        counted, summary.taken, summary.missed = np.subtract(first.counters(), before).tolist()
    summary.counted = counted
    summary.add_fault("handed_out_twice", len(handed_out) - len(set(handed_out)))
    summary.add_fault("miscounted", abs(parts - counted) + abs(summary.taken - len(handed_out)))
    summary.add_fault("unaccounted_for", abs(parts - len(set(handed_out)) - summary.missed))
    learnt = complex(*rig.daemon.request("counters", camera=station.BELT)["conveyor"]["mm_per_count"])
    summary.learnt_belt_error_mm_per_m = 1000 * abs(learnt / conveyor.MM_PER_COUNT - 1)
    return summary


def _take(controller: Controller, robot: str, rng: np.random.Generator, summary: ConveyorSummary) -> Taken | None:
    taken = controller.take(robot, request_id := next(_request_ids))
    repeated = controller.take(robot, request_id) if rng.random() < LOST_REPLY_CHANCE else taken
    summary.add_fault("repeat_differs", repeated != taken)
    return taken


def _check_pick(
    belt: conveyor.SimulatedConveyor, taken: Taken, robot: str, counts: int, encoder: int, summary: ConveyorSummary
) -> int:
    """Follow the belt from a taken part's count to the present one, and return the index of the part that is there."""
    half = conveyor.ENCODER_MODULUS // 2
    travelled = (encoder - taken.encoder + half) % conveyor.ENCODER_MODULUS - half
    position = taken.position + conveyor.MM_PER_COUNT * travelled
    index, error_mm = belt.nearest(_MODEL_NAMES[taken.model], position, counts)
    downstream_mm = ((position - conveyor.to_world(conveyor.FRAME_CENTRE)) / conveyor.MM_PER_COUNT).real
    summary.worst_error_mm = max(summary.worst_error_mm, error_mm)
    summary.add_fault("misplaced", error_mm > MAX_ERROR_MM)
    summary.add_fault(
        "out_of_reach", downstream_mm * abs(conveyor.MM_PER_COUNT) > station.REACHES_MM[robot] + _ORIGIN_OFFSET_MM
    )
    return index


def run_kits(rig: LineRig, interface: Interface, count: int, restarts: int, seed: int = 0) -> KitSummary:
    """Check kits with each fault in turn through one interface. The daemon is killed `restarts` times on the way."""
    summary, recipe = KitSummary(), None
    recipes = itertools.cycle(station.RECIPE_NUMBERS)
    for run, numbers in enumerate(np.array_split(np.arange(count), restarts + 1)):
        if run:
            rig.restart()
            summary.restarts += 1
        with rig.controller(interface, station.TRAY) as controller:
            if recipe and controller.active_recipe() != station.RECIPE_NUMBERS[recipe]:
                summary.mistakes.append(f"the recipe {recipe} did not survive a restart")
            for number in numbers.tolist():
                if recipe is None or number % KITS_PER_RECIPE == 0:
                    wanted = station.RECIPE_NUMBERS[recipe := next(recipes)]
                    summary.changeovers += 1
                    if controller.switch(wanted) != wanted:
                        summary.mistakes.append(f"the switch to {recipe} was not echoed")
                fault = kits.FAULTS[number % len(kits.FAULTS)]
                kit = kits.kit(recipe, fault, seed * count + number)
                report = _inspect(rig, controller, kit, 1 + number)
                summary.kits += 1
                if not _is_right(report, kit, fault):
                    summary.mistakes.append(f"kit {number}, {recipe} with the fault {fault}, got {report}")
    return summary


def _inspect(rig: LineRig, controller: Controller, kit: kits.Kit, serial: int) -> KitReport:
    """Show a kit to the camera until the controller's trigger is answered."""
    with ThreadPoolExecutor(1) as thread:
        report = thread.submit(controller.check_kit, serial)
        while not wait([report], _FRAME_PERIOD_S).done:
            rig.frames.ask(station.TRAY, kit.image, time_ns=time.time_ns())
        return report.result()


def _is_right(report: KitReport, kit: kits.Kit, fault: kits.Fault) -> bool:
    # A part that is partly hidden may also go unrecognised.
    faults = tuple(fault if (fault, each) == ("uncertain", "unknown") else each for each in report.slot_faults)
    if (report.passed, faults) != (fault == "none", kit.slot_faults):
        return False
    if report.anchor is None:
        return fault == "no_anchor"
    bores_are_right = bool(report.gauges) and all(abs(value - kits.BORE_PX) < 0.5 for value in report.gauges)
    return abs(report.anchor - conveyor.to_world(kit.anchor)) < MAX_ERROR_MM and (fault != "none" or bores_are_right)
