"""A fast renderer of parts on a table: shiny and matt materials, lamps, shadows, neighbours, holders and a camera.

It shades height maps. Its ranges are meant to be wider than those of real stations.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import torch
from torch.nn import functional

from lineament_tools.training.appearance.designs import VARIANTS, Design
from lineament_tools.training.appearance.surfaces import Surface, Tensor, as_table, specimens, surface_of

SIDE_PX = 144  # Every picture is a square of this side, with one part at its centre.
VIEWS = 3  # Each design is photographed this many times.
NEIGHBOURS = 3  # Up to this many other parts lie around the central one.
FIXTURES = 6  # Up to this many bars and plates lie on the table.
IDENTITY_SIDE_PX = 48  # The maps that tell designs apart have this side.
IDENTITY_REACH = 1.2  # They reach this many radii from the centroid.


class Photographs(NamedTuple):
    """Pictures with their truth. Positions are x + iy, from -1 to 1 across a picture."""

    pixels: Tensor  # The bytes are blue, green, red, and the central part's filled mask.
    rotation: Tensor  # This takes the design, centred on its centroid and of radius 1, into the picture.
    skew: Tensor  # A point z of the picture shows what a camera square to the table sees at z + skew * conj(z).
    visible: Tensor  # This is the share of the central part that no neighbour occludes.
    clarity: Tensor  # This is the gradient on the central part's outline over that in the whole picture.
    objects: Tensor  # Each part has its centroid's x and y, RMS radius, elongation vector and share in the picture.
    identity: Tensor  # Each design has maps of its mask, relief and colour, without light or noise.
    order: Tensor  # This is each design's order of symmetry.


def uniform(count: int, low: float, high: float, channels: int = 1) -> Tensor:
    """Return random numbers that broadcast over the maps of `count` pictures."""
    return low + (high - low) * torch.rand(count, channels, 1, 1)


def chance(count: int, probability: float) -> Tensor:
    """Return 1 for a random share of the pictures, and 0 for the rest."""
    return (uniform(count, 0, 1) < probability).float()


def pixel_grid(side: int) -> Tensor:
    """Return the centres of a square picture's pixels as x + iy."""
    axis = (torch.arange(side) * 2 + 1) / side - 1
    return axis + 1j * axis[:, None]


def sample(maps: Tensor, points: Tensor, padding: str = "zeros") -> Tensor:
    """Interpolate maps at points of shape (pictures, rows, columns)."""
    return functional.grid_sample(maps, torch.view_as_real(points), padding_mode=padding, align_corners=False)


def blurred(maps: Tensor, side: int) -> Tensor:
    """Apply a box filter twice."""
    box = torch.ones(side) / side
    taps = functional.conv1d(box[None, None], box[None, None], padding=side - 1)
    planes = functional.pad(maps, [side - 1] * 4, mode="replicate").flatten(0, 1)[None]
    for kernel in (taps[:, :, None], taps[..., None]):
        planes = functional.conv2d(planes, kernel.repeat(planes.shape[1], 1, 1, 1), groups=planes.shape[1])
    return planes.view(maps.shape)


def noise(count: int, cells: int, side: int = SIDE_PX) -> Tensor:
    """Return smooth noise with about `cells` blobs along a side."""
    return functional.interpolate(
        torch.randn(count, 1, cells, cells), (side, side), mode="bicubic" if 4 * cells < side else "bilinear"
    )


def moments(masks: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Return each mask's centroid, its RMS radius, and its elongation at twice the angle of its long axis."""
    grid, weights = pixel_grid(masks.shape[-1]), masks[:, 0] / (masks.sum((1, 2, 3))[:, None, None] + 1e-6)
    centroid = (weights * grid).sum((1, 2))
    offsets = grid - centroid[:, None, None]
    variance = (weights * offsets.abs() ** 2).sum((1, 2)) + 1e-6
    return centroid, variance.sqrt(), (weights * offsets**2).sum((1, 2)) / variance


class _Station:
    """Random settings that the pictures of one family mostly share, as those of one station do."""

    def __init__(self, count: int, share_changed: float) -> None:
        self.count, self._changed = count, chance(count, share_changed)

    def uniform(self, low: float, high: float, channels: int = 1) -> Tensor:
        """Return a random setting for each picture."""
        shared = uniform(self.count // (VARIANTS * VIEWS), low, high, channels).repeat_interleave(VARIANTS * VIEWS, 0)
        return torch.lerp(shared, uniform(self.count, low, high, channels), self._changed)

    def chance(self, probability: float) -> Tensor:
        """Return a random switch for each picture."""
        return (self.uniform(0, 1) < probability).float()

    def direction(self) -> Tensor:
        """Return a random unit vector for each picture."""
        return torch.exp(1j * self.uniform(0, math.tau))


def _streaks(count: int, direction: Tensor, frequency: Tensor, stretch: Tensor) -> Tensor:
    """Return noise that is drawn out along a direction, as wood grain and brushed metal are."""
    points = pixel_grid(SIDE_PX) * direction[:, 0] * frequency[:, 0]
    return sample(torch.randn(count, 1, 96, 96), torch.complex(points.real / stretch[:, 0], points.imag), "reflection")


def _background(station: _Station) -> Tensor:
    """Return the colour of the table, with its texture and pattern, and with fixtures that may touch the part."""
    count, grid = station.count, pixel_grid(SIDE_PX)
    value = torch.lerp(station.uniform(0.05, 0.9) ** 2, station.uniform(0.45, 0.9), station.chance(0.45))
    colour = value * torch.exp(station.uniform(-1.2, 0.3, 3) * station.chance(0.2))
    texture = sum(noise(count, cells) * station.uniform(0, 1) ** 3 * 0.4 for cells in (5, 16, 45, 100))
    texture += (
        _streaks(count, station.direction(), station.uniform(0.1, 0.7), station.uniform(2, 25))
        * 0.5
        * station.chance(0.3)
    )
    points, waves = grid * station.direction() * station.uniform(12, 75), 0
    for turn in (1, torch.exp(1j * station.uniform(1.0, 1.6)), torch.exp(1j * station.uniform(2.0, 2.2))):
        waves += torch.cos((points * turn).real + uniform(count, 0, 7)) * station.chance(0.8)
    texture += (
        torch.tanh((waves + station.uniform(-1, 1)) * station.uniform(0.5, 4))
        * station.uniform(0.1, 1.2)
        * station.chance(0.35)
    )
    picture = colour * torch.exp(texture * torch.lerp(uniform(count, 0, 0.15), torch.ones(1), station.chance(0.35)))
    fixture_share = 0.05 + 0.6 * station.chance(0.12)
    for _ in range(FIXTURES):
        points = grid * station.direction() - torch.complex(station.uniform(0.1, 0.9), station.uniform(-0.7, 0.7))
        half_width = station.uniform(0.08, 1.0) ** 2
        outside = torch.maximum(-points.real - 3 * station.chance(0.3), points.imag.abs() - half_width)
        cover = (0.5 - outside * SIDE_PX / 2).clamp(0, 1) * (station.uniform(0, 1) < fixture_share)
        grain = _streaks(count, station.direction(), station.uniform(0.1, 0.5), station.uniform(1, 30))
        fixture = station.uniform(0.1, 1) ** 2 * torch.exp(
            station.uniform(-0.15, 0.1, 3) + grain * station.uniform(0, 0.4)
        )
        picture = torch.lerp(picture, fixture, cover)
    dust = (noise(count, 60) - uniform(count, 2.4, 5)).clamp(0, 0.5) * 2
    return torch.lerp(picture, uniform(count, 0, 0.8), dust).clamp(max=1)


def _with_neighbours(part: Surface) -> tuple[Surface, Tensor, Tensor]:
    """Lay other pictures' parts beside, under and over each part. Also return its visible share and all objects."""
    count, grid = len(part.material), pixel_grid(SIDE_PX)
    layers, (centroid, radius, elongation) = torch.cat(part, 1), moments(part.filled)
    scene, visible, crowded = layers, part.filled, chance(count, 0.6)
    objects = [torch.stack([centroid.real, centroid.imag, radius, elongation.real, elongation.imag, 1 + 0 * radius], 1)]
    for _ in range(NEIGHBOURS):
        family = torch.arange(count) // (VARIANTS * VIEWS) * (VARIANTS * VIEWS)
        kin = family + torch.randint(VARIANTS * VIEWS, (count,))
        other = torch.where(torch.rand(count) < 0.5, kin, torch.randint(count, (count,)))
        rotation = torch.polar(0.4 + 0.8 * torch.rand(count), math.tau * torch.rand(count))
        shift = torch.polar(0.25 + 0.8 * torch.rand(count), math.tau * torch.rand(count))
        layer = sample(layers[other], (grid - shift[:, None, None]) / rotation[:, None, None])
        area = layer[:, 1].sum((1, 2)) + 1e-3
        overlap = (layer[:, 1] * scene[:, 1]).sum((1, 2)) / torch.minimum(area, part.filled.sum((1, 2, 3)))
        present = (overlap[:, None, None, None] < uniform(count, 0.3, 0.74) ** 4 * 1.3) * crowded
        layer[:, :2] *= present
        on_top = torch.lerp(1 - scene[:, :1], torch.ones(1), chance(count, 0.5)) * layer[:, :1]
        layer[:, 2:3] = layer[:, 2:3] * rotation.abs()[:, None, None, None] + 0.5 * scene[:, 2:3]
        weight = torch.where(scene[:, :1] > 0, on_top, (layer[:, :1] > 0).float())
        scene = torch.cat(
            [torch.maximum(scene[:, :2], layer[:, :2]), torch.lerp(scene[:, 2:], layer[:, 2:], weight)], 1
        )
        visible = visible * (1 - on_top * part.material)
        centre, axis = shift + rotation * centroid[other], elongation[other] * (rotation / rotation.abs()) ** 2
        share = present.flatten() * area / (part.filled[other].sum((1, 2, 3)) * rotation.abs() ** 2 + 1e-3)
        objects.append(
            torch.stack([centre.real, centre.imag, radius[other] * rotation.abs(), axis.real, axis.imag, share], 1)
        )
    visible_share = visible.sum((1, 2, 3)) / (part.filled.sum((1, 2, 3)) + 1e-3)
    return Surface(*scene.split([1, 1, 1, 3, 1], 1)), visible_share, torch.stack(objects, 1)


def _shaded(scene: Surface, table: Tensor, px_per_unit: Tensor, lamps: _Station, finish: _Station) -> Tensor:
    """Return the light that reaches the camera from a scene on a table."""
    count, grid, height = lamps.count, pixel_grid(SIDE_PX), scene.height * px_per_unit
    padded = functional.pad(height, (1, 1, 1, 1), mode="replicate")
    slope = (
        torch.complex(padded[..., 1:-1, :-2] - padded[..., 1:-1, 2:], padded[..., :-2, 1:-1] - padded[..., 2:, 1:-1])
        / 2
    )
    roughness = torch.complex(noise(count, 70), noise(count, 70)) * finish.uniform(0, 0.55) ** 3
    waviness = torch.complex(noise(count, 10), noise(count, 10)) * finish.uniform(0, 0.5) ** 2
    slope = slope + roughness + waviness + torch.randn(count, 1, 1, 1, dtype=torch.cfloat) * 0.12
    upward = (1 + slope.abs() ** 2).rsqrt()
    sideways = slope * upward
    mirror_sideways, mirror_upward = 2 * upward * sideways, 2 * upward**2 - 1
    ambient, gloss = lamps.uniform(0.15, 0.8), finish.uniform(0.12, 0.6) ** 2
    matt, glints, table_light = (
        ambient * (0.6 + 0.4 * upward),
        0,
        ambient * (1 - blurred(scene.material, 5) * (height.amax((2, 3), True) / 18).clamp(max=0.6)),
    )
    for power in (0.7, 0.3):
        tilt = (lamps.uniform(0, 0.95) + uniform(count, -0.15, 0.15)).abs()
        bearing = lamps.direction() * torch.exp(1j * uniform(count, -0.5, 0.5))
        strength = (1 - ambient) * power
        matt = (
            matt + strength * ((sideways * bearing.conj()).real * tilt.sin() + upward * tilt.cos()).relu() / tilt.cos()
        )
        facing = (mirror_sideways * bearing.conj()).real * tilt.sin() + mirror_upward * tilt.cos()
        glints = glints + power * torch.exp((facing - 1) / gloss) * (0.55 / gloss.sqrt())
        shadow = torch.zeros_like(height)
        for rise_px in (1.2, 3.0, 5.5, 9.0):
            points = grid + (bearing * tilt.tan() * rise_px * 2 / SIDE_PX)[:, 0]
            shadow = torch.maximum(shadow, (sample(height, points) - rise_px + 1).clamp(0, 1))
        table_light = table_light + strength * (
            1 - torch.lerp(blurred(shadow, 3), blurred(shadow, 7), lamps.uniform(0, 1))
        )
    grain = _streaks(count, torch.exp(1j * uniform(count, 0, 7)), finish.uniform(0.1, 0.6), finish.uniform(1, 20))
    stains = grain * finish.uniform(0, 0.65) ** 3 + noise(count, 14) * finish.uniform(0, 0.6) ** 3
    colour = scene.colour * torch.exp(stains * uniform(count, 0.7, 1.3, 3) + uniform(count, -0.15, 0.15))
    # Metal mirrors the room above it and, where it is steep, the table.
    room = lamps.uniform(0.12, 0.85) ** 2 * torch.exp(0.9 * sample(noise(count, 5, 16), mirror_sideways[:, 0] * 0.99))
    mirrored = torch.lerp(room.expand_as(table), table * lamps.uniform(0.1, 0.8), (-3 * mirror_upward).clamp(0, 1))
    plastic = colour * matt + glints * finish.uniform(0, 0.55) ** 3
    part = torch.lerp(plastic, colour * (mirrored + glints), scene.metal)
    backlit = finish.chance(0.06)
    table = torch.lerp(table * table_light, torch.ones(1), backlit)
    # Off the camera's axis, a thick part shows a side wall.
    parallax = (
        torch.randn(count, 1, 1, dtype=torch.cfloat)
        * finish.uniform(0, 0.65)[:, 0] ** 2
        * height.amax((2, 3))[..., None]
        * 2
        / SIDE_PX
    )
    wall = sample(torch.cat([scene.material, scene.colour], 1), grid + parallax)
    table = torch.lerp(table, wall[:, 1:] * uniform(count, 0.15, 0.8) * (1 - backlit), wall[:, :1])
    return torch.lerp(table, part * (1 - backlit * uniform(count, 0.85, 1)), scene.material)


def _exposed(light: Tensor, lamps: _Station, camera: _Station) -> Tensor:
    """Return what a camera makes of the light: exposure, colour cast, blur, sharpening and noise, from 0 to 1."""
    count = lamps.count
    cast = lamps.uniform(-0.12, 0.12, 3) + uniform(count, -0.65, 0.65, 3) * chance(count, 0.2)
    exposure = camera.uniform(-0.4, 0.4) + uniform(count, -0.25, 0.25) + uniform(count, -0.9, 0.3) * chance(count, 0.25)
    brightest = blurred(light, 5).amax((1, 2, 3), True)
    light = light * torch.lerp(torch.ones(1), 0.8 / brightest.clamp(min=0.1), camera.chance(0.7))
    light = light * torch.exp(cast + exposure + noise(count, 3) * uniform(count, 0, 0.2))
    defocus = (camera.uniform(-0.3, 0.9) + uniform(count, -0.3, 0.3)).clamp(0.2, 1)
    light = torch.lerp(light, blurred(light, 3), defocus)
    picture = light.clamp(1e-4, 1) ** (camera.uniform(0.4, 0.8) * uniform(count, 0.92, 1.08))
    picture = picture + (picture - blurred(picture, 3)) * camera.uniform(-1.5, 1.5).relu()
    grey = picture.mean(1, True)
    chroma = torch.lerp(picture - grey, blurred(picture - grey, 3), camera.uniform(0, 1)) * uniform(count, 0.8, 1.25)
    return (grey + chroma + torch.randn_like(picture) * camera.uniform(0.04, 0.17) ** 2).clamp(0, 1)


def photograph(designs: list[Design]) -> Photographs:
    """Render `VIEWS` pictures of each design. The designs must be whole families."""
    table, reach = as_table(designs), 1.9
    points = (pixel_grid(64) * reach).expand(len(designs), 1, -1, -1)
    mask = surface_of(table, points.real, points.imag, torch.tensor(2 * reach / 64), False).filled
    centroid = moments(mask)[0][:, None, None, None] * reach
    radius = ((points - centroid).abs() * (mask > 0.5)).amax((2, 3), True).clamp(min=0.2)
    points = centroid + pixel_grid(IDENTITY_SIDE_PX) * IDENTITY_REACH * radius
    plain = surface_of(table, points.real, points.imag, 2 * IDENTITY_REACH * radius / IDENTITY_SIDE_PX, False)
    relief = (plain.height - blurred(plain.height, 3)) * 25
    identity = torch.cat(
        [plain.filled, plain.material, relief.clamp(-0.6, 0.6), plain.colour.sqrt() * plain.material], 1
    )

    count = len(designs) * VIEWS
    variation = torch.tensor([design.variation for design in designs])
    table, centroid, radius, variation = (
        each.repeat_interleave(VIEWS, 0) for each in (table, centroid, radius, variation)
    )
    stations, lamps, finish = _Station(count, 0.12), _Station(count, 0.35), _Station(count, 0.0)
    rotation = torch.polar(finish.uniform(0.38, 0.6) * uniform(count, 0.9, 1.1), uniform(count, 0, math.tau))
    tilt = finish.uniform(0, 0.04) + 0.06 * finish.chance(0.25)  # The camera is not square to the table.
    skew = torch.randn(count, 1, 1, 1, dtype=torch.cfloat) * tilt
    points = centroid + (pixel_grid(SIDE_PX) + skew * pixel_grid(SIDE_PX).conj()) / rotation * radius
    px_per_unit = rotation.abs() / radius * SIDE_PX / 2
    part = surface_of(specimens(table, variation), points.real, points.imag, 1 / px_per_unit)
    scene, visible, objects = _with_neighbours(part)
    picture = _exposed(_shaded(scene, _background(stations), px_per_unit, lamps, finish), lamps, finish)
    smooth, band = blurred(picture, 3), (blurred(part.filled, 3) - 0.5).abs() < 0.3
    gradient = ((smooth - smooth.roll(1, 2)).abs() + (smooth - smooth.roll(1, 3)).abs()).amax(1, True)
    clarity = (gradient * band).sum((1, 2, 3)) / (band.sum((1, 2, 3)) + 1) / (gradient.mean((1, 2, 3)) + 0.01)
    pixels = (torch.cat([picture.flip(1), part.filled], 1).nan_to_num() * 255 + 0.5).byte()
    order = torch.tensor([design.order for design in designs])
    return Photographs(
        pixels, rotation.flatten(), skew.flatten(), visible, clarity.nan_to_num(), objects, identity.half(), order
    )
