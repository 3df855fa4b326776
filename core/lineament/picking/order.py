"""Deciding which parts a robot may pick, and in what order."""

from __future__ import annotations

from collections.abc import Iterable

from lineament.inspection.verdict import MIN_VISIBLE_SHARE
from lineament.records import Detection


def pickable(part: Detection) -> bool:
    """Return False for a part that is ambiguous, occluded, defective or withheld, or has picks but no free one."""
    return (
        not part.ambiguous
        and part.withheld is None
        and (part.visible >= MIN_VISIBLE_SHARE if part.on_top is None else part.on_top)
        and (part.inspection is None or part.inspection.passed)
        and (part.picks is None or any(pick.free for pick in part.picks))
    )


def is_certain_and_whole(part: Detection) -> bool:
    """Return whether a part is certain and is seen whole, so that its inspection, if any, is final."""
    return not part.ambiguous and (
        part.inspection.unseen == 0 if part.inspection else part.visible >= MIN_VISIBLE_SHARE
    )


def in_pick_order(parts: Iterable[Detection]) -> tuple[Detection, ...]:
    """Sort the parts: first the pickable ones, then the others that lie on top, each group by falling score."""
    return tuple(sorted(parts, key=lambda part: (not pickable(part), not part.on_top, -part.score)))
