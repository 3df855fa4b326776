"""From designs to height maps and material maps, for a batch of pictures at once."""

from __future__ import annotations

import math
from typing import Any, NamedTuple, TypeAlias

import torch

from lineament_tools.training.appearance.designs import MAX_PRIMITIVES, Design, Operation, Primitive

Tensor: TypeAlias = Any


class Surface(NamedTuple):
    """Maps of shape (pictures, channels, rows, columns). Heights are in the units of the design."""

    material: Tensor  # This is the share of each pixel that the part covers.
    filled: Tensor  # This is the same with the part's holes filled.
    height: Tensor
    colour: Tensor
    metal: Tensor


def as_table(designs: list[Design]) -> Tensor:
    """Return the primitives' parameters, with shape (designs, MAX_PRIMITIVES, parameters)."""
    rows = [[*design.primitives, *[Primitive()] * MAX_PRIMITIVES][:MAX_PRIMITIVES] for design in designs]
    return torch.tensor(rows, dtype=torch.float32)


def specimens(table: Tensor, variation: Tensor) -> Tensor:
    """Return a table in which every primitive has slightly other sizes, as one specimen of each design has."""
    table = table.clone()
    for field, gain in (("half_length", 0.5), ("half_width", 1.0), ("height", 3.0)):
        column = table[..., Primitive._fields.index(field)]
        column *= torch.exp(torch.randn_like(column) * gain * variation[:, None])
    for field in ("x", "y", "angle"):
        column = table[..., Primitive._fields.index(field)]
        column += torch.randn_like(column) * 0.3 * variation[:, None]
    return table


def _signed_distance(shape: Any, x: Tensor, y: Tensor, with_thread: bool) -> tuple[Tensor, Tensor]:
    """Return each point's distance outside one primitive, and its coordinate along that primitive."""
    sector = math.tau / shape.copies
    turn = torch.round(torch.atan2(y, x) / sector) * sector * (shape.copies > 1)
    x, y = x * turn.cos() + y * turn.sin() - shape.x, y * turn.cos() - x * turn.sin() - shape.y
    x, y = x * shape.angle.cos() + y * shape.angle.sin(), y * shape.angle.cos() - x * shape.angle.sin()
    along = (x / shape.half_length).clamp(-1, 1)
    y = y - shape.bend * torch.sin(along * 3 + shape.bend_phase)
    half_width = shape.half_width * (1 + shape.taper * along)
    if with_thread:
        phase = torch.rand_like(shape.pitch)
        half_width = half_width + shape.thread_depth * torch.sin(math.tau * ((x + 0.25 * y) / shape.pitch + phase))
    corner = shape.rounding * torch.minimum(shape.half_length, half_width)
    past_x, past_y = x.abs() - shape.half_length + corner, y.abs() - half_width + corner
    box = torch.hypot(past_x.relu(), past_y.relu()) + torch.maximum(past_x, past_y).clamp(max=0) - corner
    y = y * shape.half_length / shape.half_width
    radius, bearing, wedge = torch.hypot(x, y), torch.atan2(y, x), math.tau / shape.sides.clamp(min=3)
    flat = radius * torch.cos(bearing % wedge - wedge / 2) - shape.half_length * torch.cos(wedge / 2)
    polygon = (
        torch.lerp(flat, radius - shape.half_length, shape.rounding) * (shape.half_width / shape.half_length).sqrt()
    )
    return torch.where(shape.sides > 0, polygon, box) + shape.lobe_depth * torch.cos(shape.lobes * bearing), x


def _print_cover(shape: Any, x: Tensor, y: Tensor, pixel: Tensor) -> Tensor:
    """Return the share of each pixel that a primitive's pattern covers, or 1 if it has none."""
    x, y, phase = x * shape.print_frequency, y * shape.print_frequency, shape.print_phase
    waves = torch.sin(x + 1.5 * torch.sin(0.7 * y + phase) + 2 * phase) * torch.sin(
        y + 1.5 * torch.sin(0.6 * x + 3 * phase) + 5 * phase
    )
    cover = (0.5 + (waves - 0.2) / (shape.print_frequency * pixel + 1e-3)).clamp(0, 1)
    return torch.where(shape.print_frequency > 0, cover, 1)


def surface_of(table: Tensor, x: Tensor, y: Tensor, pixel: Tensor, with_thread: bool = True) -> Surface:
    """Draw each design at points x and y of shape (pictures, 1, rows, columns), which lie `pixel` apart."""
    material, filled, height, metal = (torch.zeros_like(x) for _ in range(4))
    colour = torch.zeros_like(x).repeat(1, 3, 1, 1)
    for number in range(MAX_PRIMITIVES):
        shape: Any = Primitive(*table[:, number].T[:, :, None, None, None])
        distance, along = _signed_distance(shape, x, y, with_thread)
        inside = (0.5 - distance / pixel).clamp(0, 1)
        stripes = (0.5 + (shape.hatching / 2 - (along / shape.pitch % 1 - 0.5).abs()) * shape.pitch / pixel).clamp(0, 1)
        stripes = torch.where((shape.pitch > 2.5 * pixel) & with_thread, stripes, shape.hatching) * (shape.hatching > 0)
        distance = torch.where(shape.stroke > 0, (distance + shape.stroke / 2).abs() - shape.stroke / 2, distance)
        cover = torch.maximum((0.5 - distance / pixel).clamp(0, 1), inside * stripes)
        cover = cover * _print_cover(shape, x, y, pixel)
        adds, cuts, paints, embosses = (shape.operation == each for each in list(Operation)[1:])
        # A cut rounds the material outside its outline, and everything else is rounded inside.
        depth = (torch.where(cuts, distance, -distance) / shape.bevel).clamp(0, 1)
        profile = (1 - (1 - depth) ** 2 + 1e-6).sqrt()
        on_top = cover * (paints | (adds & ((shape.height * profile >= height) | (material < 0.5))))
        on_top = torch.where(adds & (material == 0), (cover > 0).float(), on_top)
        colour = torch.lerp(colour, torch.cat([shape.red, shape.green, shape.blue], 1), on_top)
        metal = torch.lerp(metal, shape.metal, on_top)
        height = torch.where(adds, torch.maximum(height, shape.height * profile), height)
        height = torch.where(cuts, height * profile, height + embosses * shape.height * profile * cover * material)
        material = torch.where(adds, torch.maximum(material, cover), material * (1 - cuts * cover))
        filled = torch.where(adds, torch.maximum(filled, inside), filled)
    return Surface(material, filled, height * (material > 0), colour, metal)
