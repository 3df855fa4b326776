"""Batches of training examples for each network, cut from a pool of rendered pictures."""

from __future__ import annotations

import math
from typing import NamedTuple

import torch
from torch.nn import functional

from lineament.appearance.architectures import (
    CORRECTION_UNIT,
    CROP_SIDE_PX,
    DETECTOR_RADIUS_PX,
    DETECTOR_STRIDE_PX,
    SEGMENTER_SIDE_PX,
    crop_half_sides,
    object_half_sides,
)
from lineament_tools.training.appearance.designs import VARIANTS, family
from lineament_tools.training.appearance.photographs import (
    IDENTITY_REACH,
    IDENTITY_SIDE_PX,
    SIDE_PX,
    VIEWS,
    Photographs,
    blurred,
    chance,
    moments,
    noise,
    photograph,
    pixel_grid,
    sample,
    uniform,
)
from lineament_tools.training.appearance.surfaces import Tensor

GREY_SHARE = 0.3  # This share of the examples has no colour.
MIN_CLARITY = 1.3  # A part with a lower clarity is lost in its background, and is no example of anything.
MIN_TAUGHT_VISIBLE = 0.96  # A taught picture shows at least this share of its part.
SAME_SHAPE = 0.12  # Two designs whose identity maps differ by less have the same shape.
OTHER_SHAPE = 0.3  # With more than this they have different shapes. Pairs in between are not used.
SAME_COLOUR = 0.06  # The same two limits apply to colour.
OTHER_COLOUR = 0.24
CUT_OFF_SHARE = 0.08  # The frame's border runs through this share of the crops.
DETECTOR_SIDE_PX = 128  # The detector trains on squares of this side.
_FAMILY = VARIANTS * VIEWS
_LUMINANCE = (0.114, 0.587, 0.299)


def render_pool(families: int, at_once: int) -> Photographs:
    """Render every picture of some families, in batches of which each has its own seed."""
    batches, pool = -(-families // at_once), None
    for seed in range(batches):
        torch.manual_seed(seed)
        numbers = range(seed * at_once, (seed + 1) * at_once)
        rendered = photograph([design for number in numbers for design in family(number)])
        pool = pool or Photographs(*(each.new_empty(batches * len(each), *each.shape[1:]) for each in rendered))
        for whole, part in zip(pool, rendered, strict=True):
            whole[seed * len(part) : (seed + 1) * len(part)] = part
    assert pool
    return pool


def _normal(count: int) -> Tensor:
    return torch.randn(count).clamp(-2.2, 2.2)


def _maybe_grey(pictures: Tensor, grey: Tensor) -> Tensor:
    """Return pictures in the networks' layout, without colour where `grey` is 1."""
    luminance = sum(weight * pictures[:, k : k + 1] for k, weight in enumerate(_LUMINANCE))
    return torch.lerp(pictures, luminance, grey).permute(0, 2, 3, 1)


def _relit(pictures: Tensor, channels: Tensor) -> Tensor:
    """Return the first three channels of pictures in another order, with another tone curve and saturation."""
    count = len(pictures)
    colours = pictures[:, :3][torch.arange(count)[:, None], channels]
    strength = 0.3 + chance(count, 0.35)  # Some pictures are from another camera, or from another day.
    grey = colours.mean(1, True)
    colours = grey + (colours - grey) * torch.exp(uniform(count, -0.45, 0.35) * strength)
    middle = grey.mean((2, 3), True) + 0.02
    colours = middle * (colours / middle).clamp(min=1e-3) ** torch.exp(uniform(count, -0.3, 0.3) * strength)
    gain = torch.exp(uniform(count, -0.2, 0.15) + uniform(count, -0.04, 0.04, 3))
    return (colours * gain + uniform(count, -0.03, 0.05)).clamp(0, 1)


def _channel_orders(count: int) -> Tensor:
    return torch.rand(count, 3).argsort(1)


def _resampled(pixels: Tensor, points: Tensor) -> Tensor:
    """Return pictures at some points, some of them as blurred as a small part is."""
    pictures = sample(pixels.float(), points, "border") / 255
    soft = torch.lerp(pictures[:, :3], blurred(pictures[:, :3], 3), uniform(len(pixels), -1.5, 0.8).relu())
    soft = torch.lerp(soft, blurred(soft, 3), chance(len(pixels), 0.08))
    return torch.cat([soft, pictures[:, 3:]], 1)


def _boxes(masks: Tensor) -> tuple[Tensor, Tensor]:
    """Return two corners of the box that a user might drag around each mask: tight, loose or off centre."""
    axis, count = pixel_grid(SIDE_PX)[0].real, len(masks)
    covered = torch.stack([masks.amax(1), masks.amax(2)], 1) > 127
    low, high = torch.where(covered, axis, 0).amin(2), torch.where(covered, axis, 0).amax(2)
    size = (high - low).amax(1, True) * (0.2 + torch.rand(count, 1) ** 2)
    low, high = low - size * (torch.rand(count, 2) * 0.3 - 0.02), high + size * (torch.rand(count, 2) * 0.3 - 0.02)
    return low.clamp(-1, -0.04), high.clamp(0.04, 1)


def _taught(pixels: Tensor, points: Tensor) -> Tensor:
    """Return crops of which only a dragged box is known, with its border repeated outwards."""
    low, high = _boxes(pixels[:, 3])
    return _resampled(
        pixels, torch.view_as_complex(torch.view_as_real(points).clamp(low[:, None, None], high[:, None, None]))
    )


def _crop_points(along: Tensor, across: Tensor) -> Tensor:
    grid = pixel_grid(CROP_SIDE_PX)
    return torch.complex(grid.real * along[:, None, None], grid.imag * across[:, None, None])


def _stretched(points: Tensor, along: Tensor, across: Tensor) -> Tensor:
    """Apply the linear map that multiplies the x axis and the y axis by one complex factor each."""
    return along[:, None, None] * points.real + 1j * across[:, None, None] * points.imag


def _cross(one: Tensor, other: Tensor) -> Tensor:
    return (one.conj() * other).imag


class Sameness(NamedTuple):
    """Whether two designs are the same, and how they differ. A label is 1, 0, or -1 where the truth is unclear."""

    same: Tensor
    other_shape: Tensor
    other_colour: Tensor


def compare_designs(own: Tensor, theirs: Tensor, points: Tensor, grey: Tensor) -> Sameness:
    """Compare the identity maps of designs. The pixels of the first lie at `points` in the second."""
    theirs = sample(theirs, points)
    shape_difference = blurred(own[:, 1:3] - theirs[:, 1:3], 3).abs().amax((1, 2, 3))
    colours = (own[:, 3:] * theirs[:, 1:2] - theirs[:, 3:] * own[:, 1:2]) / (own[:, 1:2] * theirs[:, 1:2]).clamp(
        min=0.3
    ).sqrt()
    colours = torch.lerp(colours, colours.mean(1, True) * 0.7, grey)
    colour_difference = blurred(colours, 3).abs().amax((1, 2, 3))
    other_shape = torch.where(shape_difference > OTHER_SHAPE, 1, torch.where(shape_difference < SAME_SHAPE, 0, -1))
    other_colour = torch.where(colour_difference > OTHER_COLOUR, 1, torch.where(colour_difference < SAME_COLOUR, 0, -1))
    same = torch.where(
        (other_shape == 1) | (other_colour == 1), 0, torch.where((other_shape == 0) & (other_colour == 0), 1, -1)
    )
    return Sameness(same, other_shape, other_colour)


class Pairs(NamedTuple):
    """Examples for the comparator. A label is 1, 0, or -1 where the truth is unclear."""

    models: Tensor
    masks: Tensor
    crops: Tensor
    same: Tensor
    corrections: Tensor
    aligned: Tensor  # The corrections are meaningful.
    visible: Tensor
    other_shape: Tensor
    other_colour: Tensor


class Examples:
    """Draws random batches from a pool."""

    def __init__(self, pool: Photographs) -> None:
        self._pool = pool
        self._teachable = torch.nonzero((pool.visible > MIN_TAUGHT_VISIBLE) & (pool.clarity > MIN_CLARITY))[:, 0]

    def _taught_pictures(self, count: int) -> Tensor:
        return self._teachable[torch.randint(len(self._teachable), (count,))]

    def _in_pictures(self, numbers: Tensor, points: Tensor) -> Tensor:
        """Return where points of the designs lie in some pictures."""
        square, skew = self._pool.rotation[numbers][:, None, None] * points, self._pool.skew[numbers][:, None, None]
        return (square - skew * square.conj()) / (1 - skew.abs() ** 2)

    def boxes(self, count: int) -> tuple[Tensor, Tensor, Tensor]:
        """Return the segmenter's pictures, the pixels that lie in each box, and the masks."""
        pixels = self._pool.pixels[self._taught_pictures(count)]
        pixels = torch.where(chance(count, 0.5) > 0, pixels.flip(2), pixels)
        pixels = torch.where(chance(count, 0.5) > 0, pixels.flip(3), pixels)
        pixels = torch.where(chance(count, 0.5) > 0, pixels.transpose(2, 3), pixels)
        low, high = _boxes(pixels[:, 3])
        within = torch.where(torch.rand(count, 1) < 0.06, 0.3 + 0.35 * torch.rand(count, 2), 1)  # A box on a part.
        low, high = low * within, high * within
        half = (high - low).amax(1) / 2
        points = torch.view_as_complex((low + high) / 2)[:, None, None] + half[:, None, None] * pixel_grid(
            SEGMENTER_SIDE_PX
        )
        xy = torch.view_as_real(points)
        in_box = ((xy >= low[:, None, None]) & (xy <= high[:, None, None])).all(3)[..., None].float()
        crops = _resampled(pixels, torch.view_as_complex(xy.clamp(low[:, None, None], high[:, None, None])))
        return (
            _maybe_grey(_relit(crops, _channel_orders(count)), chance(count, GREY_SHARE)),
            in_box,
            crops[:, 3:].permute(0, 2, 3, 1),
        )

    def scenes(self, count: int) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        """Return the detector's mosaics of nine pictures, their heat maps, its weights, and the regression targets."""
        pool, cells = self._pool, DETECTOR_SIDE_PX // DETECTOR_STRIDE_PX
        numbers = (
            torch.randint(len(pool.pixels) // _FAMILY, (count, 1)) * _FAMILY
            + torch.rand(count, _FAMILY).argsort(1)[:, :9]
        )
        tiles = pool.pixels[numbers.flatten(), :3].view(count, 3, 3, 3, SIDE_PX, SIDE_PX)
        mosaics = tiles.permute(0, 3, 1, 4, 2, 5).reshape(count, 3, 3 * SIDE_PX, 3 * SIDE_PX).float()
        reach = torch.exp(torch.rand(count) * 1.25 - 1.2)  # The square shows this share of the mosaic's side.
        shift = torch.view_as_complex(torch.rand(count, 2) * 2 - 1) * (1 - reach).relu()
        points = shift[:, None, None] + reach[:, None, None] * pixel_grid(2 * DETECTOR_SIDE_PX)
        pictures = functional.interpolate(sample(mosaics, points), scale_factor=0.5, mode="bilinear") / 255
        pictures = torch.lerp(pictures, blurred(pictures, 3), uniform(count, -0.5, 0.7).relu())

        objects = pool.objects[numbers]
        centres = (torch.complex(objects[..., 0], objects[..., 1]) / 3 + pixel_grid(3).reshape(1, 9, 1)).flatten(1)
        centres = (centres - shift[:, None]) / reach[:, None] * cells / 2
        radii = objects[..., 2].flatten(1) / 3 / reach[:, None] * cells / 2
        shares = objects[..., 5].flatten(1)
        clear = (
            (shares > 0.8)
            & (pool.clarity[numbers] > MIN_CLARITY).repeat_interleave(objects.shape[2], 1)
            & (radii > 0.8)
        )
        offsets = centres[:, :, None, None] - pixel_grid(cells) * cells / 2
        bumps = torch.exp(-0.5 * (offsets.abs() / (0.45 + 0.16 * radii)[:, :, None, None]) ** 2)
        heat, owner = (bumps * clear[:, :, None, None]).max(1)
        doubtful = (
            (offsets.abs() < 1.3 * radii[:, :, None, None] + 1) & ((shares > 0) & ~clear)[:, :, None, None]
        ).any(1)
        rows = torch.arange(count)[:, None, None]
        offset = offsets.gather(1, owner[:, None])[:, 0]
        log_radius = torch.log(radii[rows, owner].clamp(min=0.1) * DETECTOR_STRIDE_PX / DETECTOR_RADIUS_PX)
        targets = torch.cat(
            [torch.view_as_real(offset), log_radius[..., None], objects.flatten(1, 2)[rows, owner][..., 3:5]], 3
        )
        return (
            _maybe_grey(_relit(pictures, _channel_orders(count)), chance(count, GREY_SHARE)),
            heat,
            (~doubtful | (heat > 0.2)).float(),
            targets,
        )

    def objects(self, families: int) -> tuple[Tensor, Tensor]:
        """Return two crops of every design in some families, cut as the detector's answers would have them cut."""
        pool = self._pool
        designs = (
            torch.randint(len(pool.pixels) // _FAMILY, (families, 1)) * VARIANTS + torch.arange(VARIANTS)
        ).flatten()
        count, grey, crops = len(designs), chance(families, GREY_SHARE).repeat_interleave(VARIANTS, 0), []
        view = (pool.clarity.clamp(max=3) * pool.visible**8).view(-1, VIEWS)[designs].argmax(1)
        for error, cut in ((0.3, _taught), (1.0, _resampled)):
            numbers = designs * VIEWS + view
            x, y, radius, real, imaginary, _ = pool.objects[numbers, 0].T
            elongation = torch.complex(real + 0.06 * _normal(count), imaginary + 0.06 * _normal(count))
            radius = radius * torch.exp(0.07 * error * _normal(count))
            axis = torch.exp(0.5j * elongation.angle() + 1j * math.pi * torch.randint(2, (count,)))
            centre = torch.complex(x, y) + 0.08 * error * radius * torch.complex(_normal(count), _normal(count))
            points = _crop_points(*crop_half_sides(*object_half_sides(radius, elongation.abs().clamp(max=0.995))))
            crops.append(
                _maybe_grey(
                    cut(pool.pixels[numbers], centre[:, None, None] + axis[:, None, None] * points)[:, :3], grey
                )
            )
            view = (view + torch.randint(1, VIEWS, (count,))) % VIEWS
        return crops[0], crops[1]

    def pairs(self, count: int) -> Pairs:
        """Return crops of models with crops that show the same part, a wrong pose of it, or another part."""
        pool, taught, kind = self._pool, self._taught_pictures(count), torch.rand(count)
        design = taught // VIEWS
        turned, look_alike, unrelated, misplaced = (
            (low <= kind) & (kind < high) for low, high in ((0.38, 0.51), (0.51, 0.84), (0.84, 0.89), (0.89, 1))
        )
        sibling = design // VARIANTS * VARIANTS + (design + torch.randint(1, VARIANTS, (count,))) % VARIANTS
        other = torch.where(look_alike | (misplaced & (torch.rand(count) < 0.6)), sibling, design)
        other = torch.where(unrelated, torch.randint(len(pool.order), (count,)), other)
        seen = other * VIEWS + (taught + torch.randint(1, VIEWS, (count,))) % VIEWS

        own, theirs = pool.identity[design].float(), pool.identity[other].float()
        (_, radius, elongation), (_, their_radius, their_elongation) = moments(own[:, :1]), moments(theirs[:, :1])
        axis = torch.exp(0.5j * (elongation + 0.03 * torch.randn(count, dtype=torch.cfloat)).angle()) * (
            torch.randint(2, (count,)) * 2 - 1
        )
        body = pixel_grid(IDENTITY_SIDE_PX) * IDENTITY_REACH / axis[:, None, None] * (own[:, 0] > 0.3)
        along, across = crop_half_sides(body.real.abs().amax((1, 2)).clamp(min=0.5), body.imag.abs().amax((1, 2)))
        along, across = along * torch.exp(0.05 * _normal(count)), across * torch.exp(0.07 * _normal(count))

        # `relation` takes the model's design into the other one, as the pose under test would.
        order = torch.where(pool.order[design] == 0, torch.randint(2, 9, (count,)), pool.order[design])
        steps = (1 + (torch.rand(count) * (order - 1)).floor()) - 0.5 * (
            (order <= 6) & (order > 2) & (torch.rand(count) < 0.3)
        )
        by_axis = unrelated | (look_alike & ((design % VARIANTS == VARIANTS - 1) | (other % VARIANTS == VARIANTS - 1)))
        angle = by_axis * (their_elongation * elongation.conj()).angle() / 2 + math.pi * (
            by_axis & (torch.rand(count) < 0.5)
        )
        angle = (
            angle
            + turned * math.tau * steps / order
            + misplaced * (torch.rand(count) < 0.6) * torch.rand(count) * math.tau
        )
        relation = torch.exp(1j * angle)

        # Alignment gives another part the model's width, so most look-alikes are shown that way.
        slenderness = elongation.abs()
        width_ratio = their_radius / radius * ((1.02 - their_elongation.abs()) / (1.02 - slenderness)).sqrt()
        widened = (look_alike | unrelated) & (slenderness > 0.3) & (torch.rand(count) < 0.6)
        width = torch.where(widened, width_ratio.clamp(0.7, 1.4), 1)

        def in_other_design(points: Tensor) -> Tensor:
            return (relation * axis)[:, None, None] * _stretched(points, torch.ones(count), width)

        spread = torch.rand(count) ** 1.3
        shift = torch.complex(0.09 * along * _normal(count), 0.11 * across * _normal(count)) * spread
        change = torch.complex(0.1 * _normal(count), 0.15 * (across / along).sqrt() * _normal(count)) * spread
        skew = torch.complex(_normal(count), _normal(count)) * (0.008 + 0.1 * spread * torch.rand(count))
        inside = misplaced & (torch.rand(count) < 0.55)  # A small model lies within a larger object.
        far = torch.polar(
            torch.where(inside, 0.7 * torch.rand(count), 0.55 + 0.8 * torch.rand(count)), torch.rand(count) * math.tau
        )
        shift, change = shift + misplaced * far, change - inside * (0.42 + 0.7 * torch.rand(count))
        lengthwise, crosswise = change + skew * (1 - slenderness), change - skew * (1 + slenderness)
        points = _crop_points(along, across)
        mirrored = torch.rand(count) < 0.5  # Mirroring both crops gives another example.
        points = torch.where(mirrored[:, None, None], points.conj(), points)
        centre = (0.025 * torch.randn(count, dtype=torch.cfloat))[:, None, None]
        models = _taught(pool.pixels[taught], self._in_pictures(taught, axis[:, None, None] * (points + centre)))
        masks = (blurred(models[:, 3:4], 3) - 0.5 + noise(count, 7, CROP_SIDE_PX) * uniform(count, 0, 0.15)) * 3 + 0.5
        moved = _stretched(points, lengthwise.exp(), crosswise.exp()) + shift[:, None, None] + centre
        moved = self._in_pictures(seen, in_other_design(moved))
        border = torch.where(
            torch.rand(count) < CUT_OFF_SHARE, pool.rotation[seen].abs() * (0.3 - torch.rand(count)), -9
        )
        beyond = moved.real < border[:, None, None]
        cut_off = (models[:, 3] * beyond).sum((1, 2)) / (models[:, 3].sum((1, 2)) + 1)
        crops = _resampled(pool.pixels[seen, :3], torch.complex(moved.real.maximum(border[:, None, None]), moved.imag))

        right, down, side = lengthwise.exp(), 1j * crosswise.exp(), 1 - 2 * mirrored
        errors = (
            _cross(shift, down) / _cross(right, down) / along,
            side * _cross(right, shift) / _cross(right, down) / across,
            *(part for each in (lengthwise, crosswise) for part in (each.real, side * each.imag)),
        )
        corrections = -torch.stack(errors, 1) / CORRECTION_UNIT

        grey, channels = chance(count, GREY_SHARE), _channel_orders(count)
        identity_points = in_other_design(pixel_grid(IDENTITY_SIDE_PX) / axis[:, None, None])
        same, other_shape, other_colour = compare_designs(own, theirs, identity_points, grey)
        same, other_shape = torch.where(misplaced | (cut_off > 0.5), 0, same), torch.where(misplaced, 1, other_shape)
        visible = pool.visible[seen] * (1 - cut_off)
        usable = (pool.clarity[seen] > 0.8 * MIN_CLARITY) & (visible > 0.55)
        return Pairs(
            _maybe_grey(_relit(models, channels), grey),
            masks.clamp(0, 1).permute(0, 2, 3, 1),
            _maybe_grey(_relit(crops, channels), grey),
            torch.where(usable | (same == 0), same, -1),
            corrections,
            usable
            & ~misplaced
            & ((same == 1) | (other == design) & ~turned | look_alike & ~by_axis & (other_shape == 0)),
            visible,
            other_shape,
            torch.where(misplaced, -1, other_colour),
        )
