"""Find the differences between two results for one frame that matter to whoever acts on them."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from lineament.records import Detection, Pick, angle_offset

if TYPE_CHECKING:
    from lineament_daemon.reports import Report

SAME_PART_PX = 20.0  # Detections that lie farther apart than this count as one lost part and one new part.


@dataclass(frozen=True)
class Tolerances:
    """The largest changes that do not count as differences.

    They allow for tracking, whose poses lie within about 0.05 px of those of a search from scratch.
    """

    px: float = 0.25
    deg: float = 0.25
    mm: float = 0.25
    scale: float = 0.005
    confidence: float = 0.1


def differences(recorded: Report, current: Report, tolerances: Tolerances) -> Iterator[str]:
    """Yield a line of text for each difference between a frame's recorded result and its current one."""
    if recorded.status != current.status:
        yield f"now an error: {current.error}" if current.error else f"no longer an error: {recorded.error}"
        return
    if recorded.complete and not current.complete:
        yield "the search is now cut short"
    for old, new in _match_detections(recorded.detections, current.detections):
        if old and new:
            yield from (f"{_label(old)}: {change}" for change in _detection_changes(old, new, tolerances))
        elif old and current.complete:
            yield f"{_label(old)}: lost"
        elif new and recorded.complete:
            yield f"{_label(new)}: new"
    if recorded.complete and current.complete:
        if not (recorded.unknown and current.unknown):  # Their number depends on the previous frames.
            yield from _value_change("unknown objects", len(recorded.unknown), len(current.unknown))
        yield from _value_change("anchor found", *(one.anchor and one.anchor.found for one in (recorded, current)))
        faults = (
            sorted(f"{slot.name} {slot.fault}" for slot in one.slots or () if slot.fault) for one in (recorded, current)
        )
        yield from _value_change("slot faults", *faults)
        yield from _value_change("verdict passed", *(one.verdict and one.verdict.passed for one in (recorded, current)))


def _match_detections(
    recorded: Sequence[Detection], current: Sequence[Detection]
) -> Iterator[tuple[Detection | None, Detection | None]]:
    """Pair up detections by position, and those at one position by model. An unmatched one is paired with None."""
    import numpy as np
    from scipy.optimize import linear_sum_assignment

    positions = [np.array([complex(part.x, part.y) for part in parts]) for parts in (recorded, current)]
    names = [np.array([part.model for part in parts], str) for parts in (recorded, current)]
    distances = np.abs(positions[0][:, None] - positions[1])
    cost = np.where(
        distances > SAME_PART_PX, 3 * SAME_PART_PX, distances + SAME_PART_PX * (names[0][:, None] != names[1])
    )
    partner = {
        int(old): int(new)
        for old, new in zip(*linear_sum_assignment(cost), strict=True)
        if distances[old, new] <= SAME_PART_PX
    }
    yield from ((part, current[partner[index]] if index in partner else None) for index, part in enumerate(recorded))
    yield from ((None, current[index]) for index in sorted(set(range(len(current))).difference(partner.values())))


def _detection_changes(old: Detection, new: Detection, tolerances: Tolerances) -> Iterator[str]:
    """Yield the differences between two detections of the same part."""
    if old.ambiguous and new.ambiguous:  # Either of the competing models may win.
        return
    if old.model != new.model:
        yield f"now {new.model}"
        return
    if old.view is not None and new.view is not None and old.view != new.view:  # Each view has its own pose.
        yield from _value_change("view", old.view, new.view)
        return
    if abs(new.confidence - old.confidence) > tolerances.confidence:
        yield f"confidence {old.confidence:.2f}, now {new.confidence:.2f}"
    yield from (pose_changes := list(_pose_changes(old, new, tolerances)))
    if abs(new.scale - old.scale) > tolerances.scale:
        yield f"scale {old.scale:.3f}, now {new.scale:.3f}"
    for field in ("flipped", "symmetry", "ambiguous", "on_top", "zone", "slot", "withheld"):
        yield from _value_change(field, getattr(old, field), getattr(new, field))
    yield from _value_change("inspection passed", *(part.inspection and part.inspection.passed for part in (old, new)))
    if old.inspection and new.inspection:
        kinds = (sorted({defect.kind for defect in one.defects}) for one in (old.inspection, new.inspection))
        yield from _value_change("defects", *kinds)
    free = (sorted({pick.name for pick in part.picks or () if pick.free}) for part in (old, new))
    yield from _value_change("free picks", *free)
    if not pose_changes:  # Otherwise the picks have only moved with the part.
        yield from _pick_changes(old, new, tolerances)


def _pick_changes(old: Detection, new: Detection, tolerances: Tolerances) -> Iterator[str]:
    """Yield a line for each pick point that has moved or turned by more than the tolerances."""
    for pick in old.picks or ():
        same_name = (other for other in new.picks or () if other.name == pick.name)
        if nearest := min(same_name, key=lambda other: _distance(pick, other), default=None):
            allowance_px = math.radians(tolerances.deg) * _distance(old, pick)  # A tolerated turn moves it this far.
            if (moved := _distance(pick, nearest)) > tolerances.px + allowance_px:
                yield f"pick {pick.name} moved {moved:.2f} px"
            if (turned := abs(angle_offset(pick.angle, nearest.angle, old.symmetry))) > tolerances.deg:
                yield f"pick {pick.name} turned {turned:.2f}°"


def _pose_changes(old: Detection, new: Detection, tolerances: Tolerances) -> Iterator[str]:
    """Yield a line for each change of position or angle beyond the tolerances, in the frame and in the world."""
    if (moved := _distance(old, new)) > tolerances.px:
        yield f"moved {moved:.2f} px"
    if (turned := abs(angle_offset(old.angle, new.angle, old.symmetry))) > tolerances.deg:
        yield f"turned {turned:.2f}°"
    yield from _value_change("millimetres given", old.world is not None, new.world is not None)
    if old.world and new.world:
        if (moved := math.dist((old.world.x, old.world.y), (new.world.x, new.world.y))) > tolerances.mm:
            yield f"moved {moved:.2f} mm"
        if turned <= tolerances.deg < (in_world := abs(angle_offset(old.world.angle, new.world.angle, old.symmetry))):
            yield f"turned {in_world:.2f}° in the world"


def _distance(one: Detection | Pick, other: Detection | Pick) -> float:
    return math.dist((one.x, one.y), (other.x, other.y))


def _value_change(what: str, *values: object) -> Iterator[str]:
    """Yield one line if the two values, the old and the new, differ."""
    old, new = values
    if old != new:
        yield f"{what}: {_format_value(old)}, now {_format_value(new)}"


def _format_value(value: object) -> str:
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, list):
        return ", ".join(value) or "none"
    return "none" if value is None else str(value)


def _label(part: Detection) -> str:
    return f"{part.model} at ({part.x:.1f}, {part.y:.1f})"
