"""Checks a kit: each slot must hold its own model, at its place and angle, with the taught face up."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from lineament.calibration.reporting import direction_to_angle
from lineament.geometry.neighbours import pairs_within
from lineament.layout import Slot, length_px
from lineament.line.work_plane import LocatedPart, RigidMotion, WorkPlane, rotation_between, shows_taught_face
from lineament.picking.order import is_certain_and_whole
from lineament.records import SlotFault, SlotResult


class SlotChecker:
    """A job's slots on the work plane."""

    def __init__(self, slots: Sequence[Slot], plane: WorkPlane) -> None:
        self._slots = slots
        self._plane = plane
        self._taught = [plane.locate_taught(slot) for slot in slots]
        self._tolerances_px = [
            length_px(slot.tolerance, plane.optics.px_per_mm, f"the tolerance of slot {slot.name!r}") for slot in slots
        ]
        self._centres = np.array([taught.centre for taught in self._taught], complex)
        # A part belongs to a slot, however badly it lies there, when its centre is within this distance.
        self._reaches = np.maximum([taught.radius for taught in self._taught], self._tolerances_px)

    def check(
        self, parts: Sequence[LocatedPart], unknown: Sequence[complex], motion: RigidMotion | None
    ) -> tuple[tuple[SlotResult, ...], dict[int, str]]:
        """Return each slot's state, and the slot's name for each part's index. `unknown` are objects' centres."""
        if motion is None:
            lost = (
                SlotResult(each.name, each.model, each.x, each.y, each.angle, False, "no_anchor")
                for each in self._slots
            )
            return tuple(lost), {}
        at_taught_pose = [
            LocatedPart(part.detection, 0j, motion.undo(part.centre), part.heading / motion.rotation, part.radius)
            for part in parts
        ]
        occupants = self._assign(at_taught_pose)
        objects = [motion.undo(centre) for centre in unknown]
        results = tuple(
            self._result(slot, at_taught_pose[occupants[slot]] if slot in occupants else None, objects, motion)
            for slot in range(len(self._slots))
        )
        return results, {index: self._slots[slot].name for slot, index in occupants.items()}

    def _assign(self, parts: Sequence[LocatedPart]) -> dict[int, int]:
        """Return the index of each slot's part. Parts that fit their slots come first, and then the nearest."""
        pairs = []
        centres = np.array([part.centre for part in parts], complex)
        for slot, index in pairs_within(self._centres, self._reaches, centres).T.tolist():
            distance = abs(parts[index].centre - self._taught[slot].centre)
            fits = parts[index].detection.model == self._slots[slot].model and distance <= self._tolerances_px[slot]
            pairs.append((not fits, distance, slot, index))
        occupants: dict[int, int] = {}
        used = set()
        for *_, slot, index in sorted(pairs):
            if slot not in occupants and index not in used:
                occupants[slot] = index
                used.add(index)
        return occupants

    def _result(self, index: int, part: LocatedPart | None, objects: list[complex], motion: RigidMotion) -> SlotResult:
        slot, taught = self._slots[index], self._taught[index]
        pose = slot.x, slot.y, slot.angle
        if motion != RigidMotion():
            raw, heading = self._plane.pose_in_frame(
                motion.apply(taught.origin), motion.rotation * taught.heading, slot.model
            )
            pose = raw.real, raw.imag, direction_to_angle(heading)
        if part is None:
            occupied = any(abs(centre - taught.centre) < taught.radius for centre in objects)
            return SlotResult(slot.name, slot.model, *pose, False, "unknown" if occupied else "missing")
        found = part.detection
        if found.model != slot.model:
            return SlotResult(slot.name, slot.model, *pose, False, "wrong_model", found.model)
        offset, offset_deg = abs(part.centre - taught.centre), -math.degrees(rotation_between(taught, part))
        fault: SlotFault | None = None
        if not shows_taught_face(taught, part):
            fault = "face"
        elif offset > self._tolerances_px[index]:
            fault = "position"
        elif abs(offset_deg) > slot.tolerance_deg:
            fault = "angle"
        elif not is_certain_and_whole(found):
            fault = "uncertain"
        elif found.inspection and not found.inspection.passed:
            fault = "defective"
        return SlotResult(slot.name, slot.model, *pose, fault is None, fault, found.model, offset, offset_deg)
