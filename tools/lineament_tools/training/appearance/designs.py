"""Random designs of parts, each a short list of primitives, and look-alikes of them. A part's radius is about 1."""

from __future__ import annotations

import colorsys
import itertools
import math
from enum import IntEnum
from random import Random
from typing import NamedTuple

MAX_PRIMITIVES = 8
VARIANTS = 4  # A family is one design and three look-alikes of it.

Colour = tuple[float, float, float]


class Operation(IntEnum):
    """What a primitive does to the part."""

    NONE = 0
    ADD = 1
    CUT = 2
    PAINT = 3
    EMBOSS = 4


class Primitive(NamedTuple):
    """A rounded box or a regular polygon, with its relief and material."""

    operation: int = Operation.NONE
    x: float = 0.0
    y: float = 0.0
    angle: float = 0.0
    half_length: float = 1.0
    half_width: float = 1.0
    rounding: float = 0.0  # At 1, a square or a polygon is a disc.
    sides: int = 0  # This is 0 for a box.
    taper: float = 0.0
    bend: float = 0.0
    bend_phase: float = 0.0
    lobe_depth: float = 0.0
    lobes: int = 0
    stroke: float = 0.0  # When this is not 0, only a stroke of this width along the outline is drawn.
    hatching: float = 0.0  # Stripes cover this share of the inside of a stroked outline.
    print_frequency: float = 0.0  # When this is not 0, a pattern like lettering is drawn, in radians a unit.
    print_phase: float = 0.0  # Each phase gives another pattern.
    copies: int = 1  # The primitive is repeated so many times around the origin.
    height: float = 0.1
    bevel: float = 0.03  # The edge is rounded over this width.
    thread_depth: float = 0.0
    pitch: float = 0.1  # This is the period of the thread or the hatching.
    red: float = 0.5
    green: float = 0.5
    blue: float = 0.5
    metal: float = 0.0

    def coloured(self, colour: Colour) -> Primitive:
        """Return this primitive in another colour."""
        return self._replace(red=colour[0], green=colour[1], blue=colour[2])


class Design(NamedTuple):
    """One part."""

    primitives: list[Primitive]
    order: int  # The main outline repeats so many times in a turn, and 0 stands for a circle.
    variation: float  # Two specimens differ by about this share in their primitives' sizes.


def random_colour(rng: Random) -> Colour:
    """Return a grey or a saturated colour, in linear light."""
    saturation = rng.uniform(0.55, 0.98) if rng.random() < 0.55 else rng.uniform(0, 0.3)
    value = rng.uniform(0.12, 0.9) if saturation > 0.5 else rng.uniform(0.15, 0.97) ** 2
    return colorsys.hsv_to_rgb(rng.random(), saturation, value)


def _material(rng: Random, metal_share: float) -> Primitive:
    """Return a primitive that has only its material set."""
    if rng.random() > metal_share:
        return Primitive(Operation.ADD).coloured(random_colour(rng))
    tint = rng.choice([(1, 1, 1)] * 5 + [(1, 0.78, 0.35), (1, 0.55, 0.38), (0.88, 0.95, 1)])
    value = rng.uniform(0.12, 0.9)
    return Primitive(Operation.ADD, metal=rng.uniform(0.5, 1)).coloured(
        (value * tint[0], value * tint[1], value * tint[2])
    )


def _turned_part(rng: Random) -> Design:
    """Return a body of revolution that lies on its side, such as a screw, a pin or a resistor."""
    material, radius = _material(rng, 0.8), rng.uniform(0.06, 0.24)
    head = rng.uniform(0.1, 0.45) if rng.random() < 0.75 else 0.0
    cuts = sorted(rng.uniform(-1 + head, 0.95) for _ in range(rng.choice((0, 1, 1, 2, 3))))
    ends, primitives = [-1.0] * (head > 0) + [-1 + head, *cuts, 1.0], []
    for number, (start, end) in enumerate(itertools.pairwise(ends)):
        is_head, is_tip = head > 0 and number == 0, end == 1 and number > 0
        width = radius * (rng.uniform(1.4, 2.5) if is_head else rng.choice((1, 1, rng.uniform(0.3, 1.6))))
        taper = rng.choice((0, 0, -0.4, 0.3)) if is_head else rng.choice((0, 0, 0, -0.7 * is_tip))
        threaded = not is_head and rng.random() < 0.5
        if rng.random() < 0.08:
            material = _material(rng, 0.5)
        primitives.append(
            material._replace(
                x=(start + end) / 2,
                half_length=(end - start) / 2 + 0.015,
                half_width=width,
                rounding=rng.choice((0.05, 0.2, 0.6)) * (is_head or is_tip),
                taper=taper,
                height=width,
                bevel=width * (rng.uniform(0.4, 1) if is_head else 1),
                thread_depth=threaded * rng.uniform(0.008, 0.04),
                pitch=rng.uniform(0.05, 0.17),
            )
        )
    return Design(primitives, 2, rng.uniform(0.005, 0.07))


def _outline(rng: Random, material: Primitive) -> tuple[Primitive, int]:
    """Return a simple outline and its order of symmetry."""
    kind = rng.random()
    if kind < 0.24:
        return material._replace(rounding=1), 0
    if kind < 0.52:
        sides = rng.choice((3, 4, 4, 5, 6, 6, 6, 8))
        stretch = rng.uniform(0.4, 0.8) if rng.random() < 0.25 else 1
        polygon = material._replace(sides=sides, half_width=stretch, rounding=rng.uniform(0, 0.25))
        return polygon, sides if stretch == 1 else 2
    if kind < 0.64:
        lobes = rng.choice((2, 3, 4, 5, 6, 8, 12, 16, 24))
        return material._replace(rounding=1, half_length=0.9, half_width=0.9, lobes=lobes, lobe_depth=0.1), lobes
    box = material._replace(half_width=rng.uniform(0.2, 1), rounding=rng.choice((0, 0.1, 0.3, 1)))
    if rng.random() < 0.35:
        box = box._replace(bend=rng.uniform(0, 0.25), bend_phase=rng.choice((0, 1.57)), taper=rng.choice((0, 0.4)))
    return box, 2


def _detail(rng: Random, body: Primitive, order: int) -> Primitive:
    """Return a hole, a printed mark, a dimple or a tab for a body."""
    operation = rng.choice((Operation.CUT, Operation.CUT, Operation.PAINT, Operation.EMBOSS, Operation.EMBOSS, 1))
    detail = body._replace(sides=0, lobes=0, lobe_depth=0, bend=0, taper=0, stroke=0, thread_depth=0)
    detail = detail._replace(operation=operation, height=rng.uniform(-0.12, 0.12), bevel=rng.uniform(0.02, 0.1))
    if operation == Operation.PAINT:
        detail = detail._replace(metal=0).coloured(random_colour(rng))
    width = min(body.half_width, body.half_length)
    if rng.random() < 0.25 and operation in (Operation.PAINT, Operation.EMBOSS):  # Lettering, a logo or a circuit.
        return detail._replace(
            half_length=body.half_length * rng.uniform(0.4, 0.85),
            half_width=body.half_width * rng.uniform(0.3, 0.85),
            rounding=max(body.rounding, body.sides > 0),
            height=detail.height / 2,
            print_frequency=rng.uniform(4, 18),
            print_phase=rng.uniform(0, 100),
        )
    if rng.random() < 0.4 and operation != Operation.ADD:
        radius, ring = rng.uniform(0.25, 0.8 if operation == Operation.EMBOSS else 0.62) * width, rng.random() < 0.5
        stroke = rng.uniform(0.04, 0.12) * (ring and operation != Operation.CUT)
        return detail._replace(half_length=radius, half_width=radius, rounding=1, stroke=stroke)
    size, reach = rng.uniform(0.08, 0.26), 0.95 if operation == Operation.ADD or rng.random() < 0.15 else 0.65
    copies = rng.choice((1, 1, 2, order if 0 < order <= 8 else 3))
    x = body.x + body.half_length * reach * rng.uniform(0.5, 1)
    y = body.y + body.half_width * reach * rng.uniform(-0.7, 0.7) * (copies < 3)
    return detail._replace(
        x=x,
        y=y,
        half_length=size * rng.choice((1, 1, 2)),
        half_width=size,
        rounding=rng.choice((1, 1, 0.1)),
        copies=copies,
        angle=rng.choice((0, 1.57)),
        height=body.height if operation == Operation.ADD else detail.height,
    )


def _plate(rng: Random) -> Design:
    """Return a part that lies on its face, such as a nut, a washer, a cap or a bracket."""
    height = rng.choice((0.03, 0.1, 0.3)) * rng.uniform(0.6, 1.5)
    body, order = _outline(rng, _material(rng, 0.5)._replace(height=height, bevel=rng.uniform(0.14, 0.6) ** 2))
    details = [_detail(rng, body, order) for _ in range(rng.choice((0, 1, 1, 2, 2, 3, 5)))]
    if rng.random() < 0.25 and order != 2:  # A bore with a chamfer makes it a nut or a washer.
        bore = rng.uniform(0.3, 0.62)
        details = [
            body._replace(operation=Operation.CUT, sides=0, lobe_depth=0, rounding=1, bevel=rng.uniform(0.02, 0.2))
        ]
        details[0] = details[0]._replace(half_length=bore, half_width=bore)
    elif rng.random() < 0.2:  # A large cut makes it a fork, a clip or an angle.
        opening = body._replace(operation=Operation.CUT, sides=0, lobe_depth=0, rounding=rng.choice((0.1, 1)))
        y, width = body.half_width * rng.choice((0, 0, 0.7)), body.half_width * rng.uniform(0.25, 0.75)
        details = [opening._replace(x=rng.uniform(0.5, 1.2), y=y, half_width=width), *details]
    elif rng.random() < 0.1:  # It is a ring, a gasket or a bent wire.
        body = body._replace(stroke=rng.uniform(0.07, 0.3))
    return Design([body, *details], order, rng.uniform(0.003, 0.03))


def _assembly(rng: Random) -> Design:
    """Return a body with limbs of any material, such as a connector, a tool or a component with leads."""
    material = _material(rng, 0.4)._replace(height=rng.uniform(0.05, 0.3), bevel=rng.uniform(0.02, 0.3))
    body = material._replace(
        half_length=rng.uniform(0.3, 0.8), half_width=rng.uniform(0.15, 0.55), rounding=rng.choice((0, 0.2, 1))
    )
    primitives, mixed = [body], rng.random() < 0.5
    for _ in range(rng.randint(1, 4)):
        limb = _material(rng, 0.7) if mixed else material
        angle = rng.choice((0, 0, 1.57, 3.14, rng.uniform(0, math.tau)))
        length, width = rng.uniform(0.15, 0.5), rng.uniform(0.17, 0.5) ** 2
        x, y = body.half_length * rng.uniform(-0.9, 0.9), body.half_width * rng.uniform(-0.9, 0.9)
        limb = limb._replace(x=x + length * math.cos(angle), y=y + length * math.sin(angle), angle=angle)
        primitives.append(
            limb._replace(
                half_length=length + 0.05,
                half_width=width,
                rounding=rng.choice((0, 1)),
                height=rng.uniform(0.03, 0.3),
                bevel=rng.uniform(0.3, 1) * width,
                bend=rng.choice((0, 0, 0.1)),
                copies=rng.choice((1, 1, 1, 2)),
            )
        )
    primitives += [_detail(rng, body, 2) for _ in range(rng.randint(0, 3))]
    return Design(primitives, 2, rng.uniform(0.005, 0.07))


def _printed_mark(rng: Random) -> Design:
    """Return a flat mark that is filled, outlined or hatched."""
    body, order = _outline(rng, Primitive(Operation.ADD, height=0, pitch=rng.uniform(0.05, 0.14)))
    body = _restyled(rng, body.coloured(random_colour(rng)))
    return Design([body], order, rng.uniform(0.003, 0.025))


def _restyled(rng: Random, mark: Primitive) -> Primitive:
    """Return a mark with a random fill."""
    style = rng.randrange(3)
    stroke = mark.stroke or rng.uniform(0.035, 0.13)
    return mark._replace(stroke=stroke * (style > 0), hatching=rng.uniform(0.12, 0.45) * (style == 2))


def _look_alike(rng: Random, design: Design) -> Design:
    """Return a design that differs in one respect."""
    primitives, change = list(design.primitives), rng.random()
    number = rng.randrange(len(primitives))
    chosen, body = primitives[number], primitives[0]
    factor = rng.uniform(1.3, 1.9) ** rng.choice((-1, 1))
    if body.height == 0 and change < 0.5:
        primitives[0] = _restyled(rng, body)
    elif chosen.print_frequency and change < 0.7:
        primitives[number] = chosen._replace(print_phase=rng.uniform(0, 100))
    elif change < 0.17 or (body.height == 0 and change < 0.8):
        old, colour = (body.red, body.green, body.blue), random_colour(rng)
        primitives = [
            each.coloured(colour) if (each.red, each.green, each.blue) == old else each for each in primitives
        ]
    elif change < 0.32 and number > 0:
        del primitives[number]
    elif change < 0.47:
        primitives = [*primitives[: MAX_PRIMITIVES - 1], _detail(rng, body, design.order)]
    elif change < 0.54:
        primitives = [each._replace(y=-each.y, angle=-each.angle, bend=-each.bend) for each in primitives]
    elif change < 0.65:
        primitives = [
            each._replace(y=each.y * factor**0.7, half_width=each.half_width * factor**0.7) for each in primitives
        ]
    elif change < 0.82 and len(primitives) > 1:
        length = chosen.half_length * (factor if chosen.rounding == 1 else 1)
        primitives[number] = chosen._replace(half_length=length, half_width=chosen.half_width * factor)
    elif design.order != 2 or len(primitives) == 1:
        plain = body._replace(sides=0, lobe_depth=0, bend=0, taper=0, half_length=1, half_width=1, rounding=0)
        primitives[0], order = _outline(rng, plain)
        return Design(primitives, order, design.variation)
    else:
        primitives[number] = chosen._replace(taper=rng.choice((-0.7, 0.6)), half_length=chosen.half_length * 1.25)
    return design._replace(primitives=primitives)


def family(seed: int) -> list[Design]:
    """Return a design and its look-alikes. The last is an unrelated design of the same kind and material."""
    rng = Random(seed)
    (make,) = rng.choices((_turned_part, _plate, _assembly, _printed_mark), (0.27, 0.38, 0.23, 0.12))
    design, other = make(rng), make(rng)
    body = design.primitives[0]
    same_material = [
        each._replace(metal=body.metal).coloured((body.red, body.green, body.blue))
        if each.operation == Operation.ADD
        else each
        for each in other.primitives
    ]
    look_alikes = [_look_alike(rng, design) for _ in range(VARIANTS - 2)]
    return [design, *look_alikes, other._replace(primitives=same_material)]
