"""Decides whether an encoder's step is the belt's true movement, or a jump of the count such as a reset."""

from __future__ import annotations

from collections.abc import Sequence
from enum import Enum, auto

from lineament.line.association import GATE_RADII
from lineament.line.belt import SAME_PLACE_PX
from lineament.line.encoder import Encoder
from lineament.line.field_of_view import FieldOfView
from lineament.line.followed_part import FollowedPart
from lineament.line.odometer import Odometer
from lineament.line.work_plane import LocatedPart

CONFIRMING_SHARE = 0.01  # A part confirms a step within SAME_PLACE_PX, plus this share of the step.
MAX_STEP_VIEW_RADII = 8.0  # A step downstream is a jump if it is longer than this and also exceeds the next limit.
MAX_STEP_FACTOR = 256  # This is a multiple of the largest earlier step.


class Evidence(Enum):
    """What the parts in a frame say about the encoder's step."""

    NONE = auto()  # No part shows, or none was expected that tells anything.
    CONFIRMS = auto()  # A part lies where the step puts it.
    UNEXPLAINED = auto()  # No part lies near its prediction, but none of them is known to move with the belt.
    DOUBTS = auto()  # The parts that moved with the belt are slightly off, or have vanished.
    CONTRADICTS = auto()  # Those parts have moved by another distance.


def evidence_of(
    followed: Sequence[FollowedPart], shift: complex, parts: Sequence[LocatedPart], view: FieldOfView
) -> Evidence:
    """Compare a frame's parts with those of the frame before, between which the encoder claims this shift."""
    tolerance_px = SAME_PLACE_PX + CONFIRMING_SHARE * abs(shift)
    expected, any_is_near = [], False
    for each in followed if parts else ():
        place, radius = each.seen.centre + shift, each.seen.radius
        if not each.unseen_frames and view.should_report(place, radius):
            if (distance := min(abs(part.centre - place) for part in parts)) <= tolerance_px:
                return Evidence.CONFIRMS
            expected.append(each)
            any_is_near |= distance < GATE_RADII * radius
    # A mark beside the belt, or a jammed part, says nothing about the encoder.
    tracks = {each.seen.detection.track for each in expected if each.has_moved_with_belt}
    if not tracks:
        return Evidence.UNEXPLAINED if expected and not any_is_near else Evidence.NONE
    # Parts that have only vanished may be hidden or picked. These have turned up elsewhere.
    displaced = sum(view.should_report(part.centre - shift, part.radius) for part in parts)
    is_tracked = any(part.detection.track in tracks for part in parts if part.detection.track is not None)
    return Evidence.CONTRADICTS if (is_tracked or displaced > 1) and not any_is_near else Evidence.DOUBTS


def has_jumped(encoder: Encoder, counts: int, odometer: Odometer, evidence: Evidence, view: FieldOfView) -> bool:
    """Return whether the encoder's last step of these counts is not the belt's movement.

    Without the parts' evidence, an unusually long step is a jump if it ends near 0 or goes upstream. If it does both,
    it is one even if a part confirms it, because identical parts at a regular pitch can confirm a wrong step.
    """
    px_per_count = odometer.along_belt(odometer.px_per_count or 0j)
    downstream_px, since_zero = px_per_count * counts, encoder.signed_count(view.encoder_modulus)
    # After a reset, the count is what the belt has moved downstream in less than one step.
    ends_near_zero = counts != 0 and abs(since_zero) <= encoder.largest_step and px_per_count * since_zero >= 0
    if evidence is Evidence.CONTRADICTS or (evidence is Evidence.DOUBTS and ends_near_zero):
        return True
    if not encoder.is_unusually_long(counts):
        return False
    goes_upstream = downstream_px < -SAME_PLACE_PX
    if evidence is Evidence.CONFIRMS:
        return ends_near_zero and goes_upstream
    is_far = downstream_px > MAX_STEP_VIEW_RADII * view.radius
    return ends_near_zero or goes_upstream or (is_far and abs(counts) > MAX_STEP_FACTOR * encoder.largest_step > 0)
