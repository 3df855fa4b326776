"""Converts a result's zones, slots, anchor and gauges, and a camera's counters, into numbers for controllers."""

from __future__ import annotations

import time
from collections.abc import Mapping
from typing import NamedTuple

from lineament.records import Result
from lineament_daemon.core_adapter import in_pick_order
from lineament_daemon.gateways.numbers import model_number
from lineament_daemon.gateways.offers import MAX_COORDINATE, Outcome
from lineament_daemon.protocol import Map

MAX_GAUGES = 200  # A controller can read this many gauges of a result.
MAX_AGE_MS = 65_535  # An older pose is reported with this age.

# Controllers' programs hold these codes, so new ones go at the end. Each is its place in the list, from 1.
SLOT_FAULTS = ("missing", "wrong_model", "unknown", "face", "position", "angle", "defective", "uncertain", "no_anchor")
ANCHOR_STATES = ("found", "missing", "distance", "ambiguous")
# Each kind of reason for a failed verdict has the bit of its place in this list, from 0.
REASONS = ("missing", "extra", "unknown", "ambiguous", "unseen", "defective", "gauge", "slot", "anchor", "incomplete")


class ZoneReading(NamedTuple):
    parts: int
    face_up: int
    face_down: int
    unknown: int
    fill: float
    fill_face_up: float
    fill_face_down: float


class SlotReading(NamedTuple):
    fault: int  # This is 0 for a slot that passes.
    expected_model: int
    found_model: int


class KitReading(NamedTuple):
    slots: int
    failed_slots: int
    first_failed: int  # This is the slot's number, from 1.
    first_fault: int
    reasons: int  # This has a bit for each kind of reason for which the verdict fails.


class AnchorReading(NamedTuple):
    state: int = 0  # This is 0 for a recipe without an anchor.
    x: float = 0.0
    y: float = 0.0
    angle: float = 0.0
    distance: float = 0.0


class GaugeValue(NamedTuple):
    state: int  # This is 1 for pass, 2 for fail, and 3 for a feature that was not seen.
    part: int  # This is the part's place among all parts, from 1.
    value: float


class CounterReading(NamedTuple):
    passed: int
    failed: int
    unseen: int
    waiting: int
    taken: int
    missed: int
    triggers_passed: int
    triggers_failed: int


def zone_readings(result: Result) -> list[ZoneReading]:
    return [
        ZoneReading(z.count, z.face_up, z.face_down, z.unknown, z.fill, z.fill_face_up, z.fill_face_down)
        for z in result.zones or ()
    ]


def slot_readings(result: Result, numbers: Mapping[str, int]) -> list[SlotReading]:
    return [
        SlotReading(
            SLOT_FAULTS.index(slot.fault) + 1 if slot.fault else 0,
            model_number(slot.model, numbers),
            model_number(slot.found, numbers) if slot.found else 0,
        )
        for slot in result.slots or ()
    ]


def kit_reading(result: Result) -> KitReading:
    slots = slot_readings(result, {})
    failed = [(number, slot.fault) for number, slot in enumerate(slots, 1) if slot.fault]
    kinds = {reason.partition(":")[0] for reason in result.verdict.reasons} if result.verdict else set()
    reasons = sum(1 << bit for bit, kind in enumerate(REASONS) if kind in kinds)
    return KitReading(len(slots), len(failed), *(failed[0] if failed else (0, 0)), reasons)


def anchor_reading(result: Result, unit: str) -> AnchorReading | None:
    """Return the anchor's state and pose, or None if it was found but has no pose in this unit."""
    if not (anchor := result.anchor):
        return AnchorReading()
    state = ANCHOR_STATES.index(anchor.fault or "found") + 1
    distance = (anchor.distance_mm if unit == "mm" else anchor.distance) or 0.0
    if not anchor.found:
        return AnchorReading(state, distance=distance)
    pose = anchor.world if unit == "mm" else anchor
    if pose is None or max(abs(pose.x or 0), abs(pose.y or 0)) >= MAX_COORDINATE:
        return None
    return AnchorReading(state, pose.x or 0.0, pose.y or 0.0, pose.angle or 0.0, distance)


def gauge_values(result: Result) -> list[GaugeValue]:
    """Return the gauges of a kit's parts in the order of its slots, and otherwise those of all parts in picking order.

    A part's number is its slot's, or else its place among all parts.
    """
    parts = in_pick_order(result.detections)
    if result.slots:
        numbered = [
            (number, part) for number, slot in enumerate(result.slots, 1) for part in parts if part.slot == slot.name
        ]
    else:
        numbered = list(enumerate(parts, 1))
    values = [
        GaugeValue(3 if gauge.value is None else 1 if gauge.passed else 2, number, gauge.value or 0.0)
        for number, part in numbered
        for gauge in (part.inspection.gauges if part.inspection else ())
    ]
    return values[:MAX_GAUGES]


def counter_reading(counters: Map, model: str | None = None) -> CounterReading:
    """Return a camera's counters. With a model, the first three count only its parts."""
    parts = [verdicts for name, verdicts in counters["parts"].items() if model in (None, name)]
    passed, failed, unseen = (sum(each[verdict] for each in parts) for verdict in ("pass", "fail", "unseen"))
    queue, triggers = counters["queue"], counters["triggers"]
    return CounterReading(
        passed, failed, unseen, queue["waiting"], queue["taken"], queue["missed"], triggers["pass"], triggers["fail"]
    )


def age_ms(outcome: Outcome) -> int:
    """Return how long ago the frame of a taken part was exposed, or 0 if the outcome has no such part."""
    return 0 if outcome.exposed is None else min(round(1000 * (time.monotonic() - outcome.exposed)), MAX_AGE_MS)
