"""Where two results for one frame differ in a way that matters to whoever acts on them."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from lineament.records import Detection, Pick, wrap_degrees

if TYPE_CHECKING:
    from lineament_daemon.reports import Report

SAME_PART_PX = 20.0  # farther apart, one part is lost and another is new


@dataclass(frozen=True)
class Tolerances:
    """A search that follows a part from the last frame ends within about 0.05 px of one that starts afresh."""

    px: float = 0.25
    deg: float = 0.25
    mm: float = 0.25
    scale: float = 0.005


def differences(then: Report, now: Report, limits: Tolerances) -> Iterator[str]:
    if then.status != now.status:
        yield f"now an error: {now.error}" if now.error else f"no longer an error: {then.error}"
        return
    if then.complete and not now.complete:
        yield "the search is now cut short"
    for old, new in _pairs(then.detections, now.detections):
        if old and new:
            yield from (f"{_named(old)}: {change}" for change in _changes(old, new, limits))
        elif old and now.complete:
            yield f"{_named(old)}: lost"
        elif new and then.complete:
            yield f"{_named(new)}: new"
    if then.complete and now.complete:
        if not (then.unknown and now.unknown):  # how many there are depends on the frames before
            yield from _changed("unknown objects", len(then.unknown), len(now.unknown))
        yield from _changed("verdict passed", *(one.verdict and one.verdict.passed for one in (then, now)))


def _pairs(then: Sequence[Detection], now: Sequence[Detection]) -> Iterator[tuple[Detection | None, Detection | None]]:
    """By place, and among parts at one place by name."""
    import numpy as np
    from scipy.optimize import linear_sum_assignment

    places = [np.array([complex(part.x, part.y) for part in parts]) for parts in (then, now)]
    names = [np.array([part.model for part in parts], str) for parts in (then, now)]
    apart = np.abs(places[0][:, None] - places[1])
    cost = np.where(apart > SAME_PART_PX, 3 * SAME_PART_PX, apart + SAME_PART_PX * (names[0][:, None] != names[1]))
    partner = {
        int(old): int(new)
        for old, new in zip(*linear_sum_assignment(cost), strict=True)
        if apart[old, new] <= SAME_PART_PX
    }
    yield from ((part, now[partner[index]] if index in partner else None) for index, part in enumerate(then))
    yield from ((None, now[index]) for index in sorted(set(range(len(now))).difference(partner.values())))


def _changes(old: Detection, new: Detection, limits: Tolerances) -> Iterator[str]:
    if old.ambiguous and new.ambiguous:  # either of the rivals may come out on top
        return
    if old.model != new.model:
        yield f"now {new.model}"
        return
    yield from (displaced := list(_displaced(old, new, limits)))
    if abs(new.scale - old.scale) > limits.scale:
        yield f"scale {old.scale:.3f}, now {new.scale:.3f}"
    for field in ("flipped", "symmetry", "ambiguous", "on_top"):
        yield from _changed(field, getattr(old, field), getattr(new, field))
    yield from _changed("inspection passed", *(part.inspection and part.inspection.passed for part in (old, new)))
    if old.inspection and new.inspection:
        kinds = (sorted({defect.kind for defect in one.defects}) for one in (old.inspection, new.inspection))
        yield from _changed("defects", *kinds)
    free = (sorted({pick.name for pick in part.picks or () if pick.free}) for part in (old, new))
    yield from _changed("free picks", *free)
    if not displaced:  # else its picks have moved with it
        yield from _moved_picks(old, new, limits)


def _moved_picks(old: Detection, new: Detection, limits: Tolerances) -> Iterator[str]:
    for pick in old.picks or ():
        namesakes = (other for other in new.picks or () if other.name == pick.name)
        if twin := min(namesakes, key=lambda other: _distance(pick, other), default=None):
            lever_px = math.radians(limits.deg) * _distance(old, pick)  # what a turn within the tolerance carries it
            if (moved := _distance(pick, twin)) > limits.px + lever_px:
                yield f"pick {pick.name} moved {moved:.2f} px"
            if (turned := _turn(pick.angle, twin.angle, old.symmetry)) > limits.deg:
                yield f"pick {pick.name} turned {turned:.2f}°"


def _displaced(old: Detection, new: Detection, limits: Tolerances) -> Iterator[str]:
    if (moved := _distance(old, new)) > limits.px:
        yield f"moved {moved:.2f} px"
    if (turned := _turn(old.angle, new.angle, old.symmetry)) > limits.deg:
        yield f"turned {turned:.2f}°"
    yield from _changed("millimetres given", old.world is not None, new.world is not None)
    if old.world and new.world:
        if (moved := math.dist((old.world.x, old.world.y), (new.world.x, new.world.y))) > limits.mm:
            yield f"moved {moved:.2f} mm"
        if turned <= limits.deg < (in_world := _turn(old.world.angle, new.world.angle, old.symmetry)):
            yield f"turned {in_world:.2f}° in the world"


def _turn(before: float, after: float, symmetry: int) -> float:
    """To the nearest angle that looks the same."""
    return abs(wrap_degrees((after - before) * symmetry)) / symmetry if symmetry else 0.0


def _distance(one: Detection | Pick, other: Detection | Pick) -> float:
    return math.dist((one.x, one.y), (other.x, other.y))


def _changed(what: str, *values: object) -> Iterator[str]:
    old, new = values
    if old != new:
        yield f"{what}: {_worded(old)}, now {_worded(new)}"


def _worded(value: object) -> str:
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, list):
        return ", ".join(value) or "none"
    return "none" if value is None else str(value)


def _named(part: Detection) -> str:
    return f"{part.model} at ({part.x:.1f}, {part.y:.1f})"
