"""A tray with pockets and two fiducial marks beside a fixed clamp, and kits on it with each kind of fault."""

from __future__ import annotations

import cmath
import math
from dataclasses import replace
from typing import Literal, NamedTuple, get_args

import numpy as np
import shapely

from lineament import Library
from lineament.records import Pose, wrap_degrees
from lineament.runtime.arrays import Grey
from lineament_tools.simulation.camera import Look, Placed, photograph, teach_picture
from lineament_tools.simulation.shapes import Part, disc, nut, part, washer

FRAME_SIZE = (640, 480)
BORE_PX = 20.0  # The plate's hole has this diameter, which its gauge measures.

_BODY = shapely.box(-45, -30, 45, 30) - shapely.box(20, 10, 45, 30)
PLATE = Part("plate", _BODY - shapely.Point(-20, 0).buffer(BORE_PX / 2))
LEVER = replace(part(2, size=100), name="lever")
FLANGE = replace(part(5, size=96), name="flange")
NUT = replace(nut(70), name="nut")
FIDUCIAL = replace(washer(44, 20), name="fiducial")
MODELS = (PLATE, LEVER, FLANGE, NUT, FIDUCIAL)

# Each kit has the part and its angle for the four pockets, in reading order.
KITS = {
    "gearbox": ((PLATE, 0.0), (LEVER, 40.0), (FLANGE, -90.0), (NUT, 28.0)),
    "hinge": ((LEVER, 180.0), (PLATE, 90.0), (NUT, 0.0), (PLATE, -30.0)),
}

Fault = Literal[
    "none", "missing", "wrong_model", "unknown", "face", "position", "angle", "defective", "uncertain",
    "no_anchor", "extra",
]  # fmt: skip
FAULTS: tuple[Fault, ...] = get_args(Fault)

_CENTRE = complex(FRAME_SIZE[0] - 1, FRAME_SIZE[1] - 1) / 2
_POCKETS = (-100 - 90j, 100 - 90j, -100 + 90j, 100 + 90j)  # Positions on the tray are measured from its centre.
_MARKS = (-230 - 150j, 230 + 150j)
_POCKET = disc(150)
_POCKET_GREY = 155.0
_CLAMP = Placed(part(1, size=90), Pose(70, 410, 20), 110.0)
FOREIGN = part(3, size=80)  # No model is taught for this part.
_OVERSIZE_PLATE = Part("plate", _BODY - shapely.Point(-20, 0).buffer(BORE_PX / 2 + 1.5))
_LOOK = Look(shadow=0.1)
_MAX_TRAY_SHIFT_PX = 14.0
_MAX_TRAY_ROTATION_DEG = 5.0
_PLAY_PX = 2.0  # A good part lies within this distance of its place,
_PLAY_DEG = 3.0  # and within this angle.


class Kit(NamedTuple):
    """The picture of a kit, and what is true of it."""

    image: Grey
    slot_faults: tuple[str | None, ...]
    anchor: complex  # This is the midpoint of the marks.
    anchor_angle: float  # This is the direction from the first mark to the second.


def teach_models(library: Library) -> None:
    """Teach the kits' parts. The plate is inspected, and has a gauge on its bore."""
    for model in MODELS[1:]:
        library.teach(model.name, teach_picture(model), flip=model in (LEVER, FLANGE))
    picture = teach_picture(PLATE)
    bore = f"hole@{(picture.shape[1] - 1) / 2 - 20},{(picture.shape[0] - 1) / 2}"
    library.teach(PLATE.name, picture, tolerance=3, gauges=[f"bore=diameter {bore} {BORE_PX - 1}:{BORE_PX + 1}"])


def kit(name: str | None, fault: Fault = "none", seed: int = 0, *, as_taught: bool = False) -> Kit:
    """Render a kit with one fault, or with no name the empty tray. Only with `as_taught` is all exactly in place."""
    rng = np.random.default_rng(seed)
    play = 0.0 if as_taught else 1.0
    shift = _CENTRE + play * complex(*rng.uniform(-_MAX_TRAY_SHIFT_PX, _MAX_TRAY_SHIFT_PX, 2))
    tray_deg = play * rng.uniform(-_MAX_TRAY_ROTATION_DEG, _MAX_TRAY_ROTATION_DEG)
    rotation = cmath.rect(1, -math.radians(tray_deg))

    def on_tray(item: _Item, grey: float | None = None) -> Placed:
        at = shift + rotation * item.place
        return Placed(item.part, Pose(at.real, at.imag, wrap_degrees(item.angle + tray_deg), 1.0, item.flipped), grey)

    items = [
        _Item(
            model,
            pocket + play * complex(*rng.uniform(-1, 1, 2)) * _PLAY_PX,
            angle + play * rng.uniform(-1, 1) * _PLAY_DEG,
        )
        for (model, angle), pocket in zip(KITS[name] if name else (), _POCKETS, strict=False)
    ]
    slot_faults, covers = _add_fault(items, fault, rng) if name else ((), [])
    placed = [_CLAMP, *(on_tray(_Item(_POCKET, pocket), _POCKET_GREY) for pocket in _POCKETS)]
    placed += [on_tray(_Item(FIDUCIAL, mark)) for mark in _MARKS[: 1 if fault == "no_anchor" else 2]]
    placed += [*map(on_tray, items), *(on_tray(cover, _POCKET_GREY) for cover in covers)]
    direction = rotation * (_MARKS[1] - _MARKS[0])
    image = photograph(placed, FRAME_SIZE, _LOOK, exposure=seed)
    return Kit(image, slot_faults, shift, -math.degrees(cmath.phase(direction)))


class _Item(NamedTuple):
    part: Part
    place: complex
    angle: float = 0.0
    flipped: bool = False


def _add_fault(
    items: list[_Item], fault: Fault, rng: np.random.Generator
) -> tuple[tuple[str | None, ...], list[_Item]]:
    """Change a good kit's items, and return each slot's fault and what lies on top of the parts."""
    suitable = {"face": (LEVER, FLANGE), "defective": (PLATE,), "uncertain": (FLANGE, NUT)}.get(fault, MODELS)
    slot = int(rng.choice([index for index, item in enumerate(items) if item.part in suitable]))
    item, covers = items[slot], []
    faulty = {"none": [], "extra": [], "no_anchor": list(range(len(items)))}.get(fault, [slot])
    slots = len(items)
    match fault:
        case "missing":
            del items[slot]
        case "wrong_model":  # Two parts are swapped, so that the counts stay right.
            other = int(rng.choice([index for index, each in enumerate(items) if each.part != item.part]))
            items[slot], items[other] = items[other]._replace(place=item.place), item._replace(place=items[other].place)
            faulty.append(other)
        case "unknown":
            items[slot] = item._replace(part=FOREIGN)
        case "face":
            items[slot] = item._replace(flipped=True)
        case "position":
            items[slot] = item._replace(place=item.place + cmath.rect(16, rng.uniform(0, math.tau)))
        case "angle":
            items[slot] = item._replace(angle=item.angle + 24)
        case "defective":
            items[slot] = item._replace(part=_OVERSIZE_PLATE)
        case "uncertain":  # A scrap of foam hides a piece of the outline.
            covers.append(_Item(disc(36), item.place + 36))
        case "extra":
            items.append(_Item(NUT, 240 - 100j))
    return tuple(fault if index in faulty else None for index in range(slots)), covers
