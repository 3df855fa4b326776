"""What the network learns from: strips as inspection makes them, and the right answers."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from lineament.edge_network.network import QUICK, THOROUGH, Inputs
from lineament.edge_network.prediction import OFFSETS, REACH, EdgeProbabilities, network_inputs
from lineament.edge_network.sample_points import MAX_DEPTH_CELLS, SAMPLE_PITCH, SamplePoints
from lineament.edge_network.sampler import EdgeSampler
from lineament.edge_network.strip import AREA, strip_of
from lineament.extract.image_sampler import ImageSampler
from lineament.geometry.similarity import Similarity
from lineament.inspection import spots
from lineament.runtime.arrays import ComplexArray, Floats, Table
from lineament_tools.training.parts import MIDDLE, Specimen, specimen
from lineament_tools.training.rendering import Shot, pictured

LOOKS = 5  # of each part
PLAIN_SPOTS, OPEN_SPOTS = 10, 3  # are kept of each picture
FOLLOWED = 12  # readings whose edge is out of reach
READING = np.dtype(
    [
        ("greys", "u1", AREA),
        ("stride", "c8"),
        ("before", "i2"),
        ("after", "i2"),
        ("rooms", "u1", 2),
        ("pixel_size", "f2"),
        (
            "answers",
            "f2",
            len(EdgeProbabilities._fields),
        ),  # a fraction is shared by the two nearest; NaN where none is asked
    ]
)
_NEAR = np.r_[0, 1j ** np.arange(0, 4, 0.5)]


class Example(NamedTuple):
    readings: Table
    ground: float
    face: float

    def inputs(self, mirrored: bool = False) -> Inputs:
        rows = self.readings
        strip = np.zeros((len(rows) + 1, AREA), np.float32)
        strip[:-1] = (
            rows["greys"].reshape(len(rows), SAMPLE_PITCH, -1)[:, :: -1 if mirrored else 1].reshape(len(rows), -1)
        )
        strides = (rows["stride"].conj() if mirrored else rows["stride"]).astype(complex)
        before, after = (rows[name].astype(int) for name in ("before", "after")[:: -1 if mirrored else 1])
        trail = SamplePoints(
            strides, strides, before, after, rows["rooms"].astype(float), rows["pixel_size"].astype(float)
        )
        return network_inputs(strip, trail, self.ground, self.face, trail.zooms == 0)


def examples(seed: int) -> list[Example]:
    """One part in several looks."""
    rng = np.random.default_rng(seed)
    part = specimen(rng)
    return [_example(rng, part) for _ in range(LOOKS)]


def _example(rng: np.random.Generator, part: Specimen) -> Example:
    trail, covered = _traced(rng, part.reference.sampled_outlines[-1].samples), rng.random() < 0.12
    shot = pictured(rng, part, covered)
    view, placing = ImageSampler(shot.picture), _misplaced(rng, shot)
    body, stranger = _view(part.body), _view(part.stranger * covered)

    def readings(trail: SamplePoints) -> Table:
        rows, places = np.empty(len(trail.positions), READING), placing.map_points(trail.positions)
        rows["greys"] = np.rint(strip_of(view, trail, placing)[:-1])
        rows["stride"], rows["pixel_size"] = trail.steps, trail.zooms
        rows["before"], rows["after"], rows["rooms"] = (
            trail.previous,
            trail.next,
            trail.clearances.clip(0, MAX_DEPTH_CELLS),
        )
        rows["answers"] = np.nan
        rows["answers"][:, 0] = _ends(body, places, placing.map_directions(trail.steps))
        rows["answers"][stranger.intensities(places) > 0, 0] = np.nan
        return rows

    growth = rng.normal(0, 0.3) + rng.normal(0, 0.3, 2) @ (1, 1j) * ((trail.positions - MIDDLE) / 60) ** 2 / trail.steps
    own = readings(trail._replace(positions=trail.positions + trail.steps * growth.real))
    under = stranger.intensities(trail.positions[:, None] + 1.5 * _NEAR) > 127
    own["answers"][:, 1] = np.where(under.any(axis=1), np.nan, _ends(body, trail.positions, trail.steps))
    own["answers"][:, 2] = np.where(under.all(axis=1), 1, np.where(under.any(axis=1), np.nan, 0))

    # Spots are sought once the pose has been fitted.
    placing = Similarity(complex(*rng.normal(0, 0.7, 2)), 1 + 0j, False)
    points, cells, opened = _spots(rng, part, view, placing)
    rays = QUICK.rays if rng.random() < 0.4 else THOROUGH.rays
    circles = readings(spots.circles(part.reference, points, cells, rays))
    opened[stranger.intensities(placing.map_points(points)) > 0] = np.nan
    circles["answers"][:, 3] = opened.repeat(rays)
    circles["answers"][circles["answers"][:, 3] != 1, 0] = np.nan

    guests = _guests(rng, part, own["answers"][:, 0] + OFFSETS[0], points[opened == 1], cells[opened == 1])
    tables, first = [own, circles, *map(readings, guests)], 0
    for table in tables:
        table["before"] += first
        table["after"] += first
        first += len(table)
    tones = EdgeSampler.at(view, placing, QUICK, part.reference.sampled_outlines[-1]) if part.alien else shot
    return Example(np.concatenate(tables), tones.background, tones.material)


def _view(cover: Floats) -> ImageSampler:
    return ImageSampler(np.rint(255 * cover).astype(np.uint8))


def _traced(rng: np.random.Generator, trail: SamplePoints) -> SamplePoints:
    """At times with the gaps and the rough normals of an outline that was taught from a picture."""
    if rng.random() < 0.85:
        return trail
    own = np.arange(len(trail.positions))
    kept = np.repeat(np.r_[True, rng.random(len(own)) < 0.8], rng.integers(2, 9))[own]
    numbers = np.cumsum(kept) - 1
    before, after = (numbers[np.where(kept[each], each, own)] for each in (trail.previous, trail.next))
    strides = trail.steps * np.exp(1j * rng.normal(0, 0.06, len(own)))
    return SamplePoints(*(each[kept] for each in trail._replace(steps=strides, previous=before, next=after)))


def _misplaced(rng: np.random.Generator, shot: Shot) -> Similarity:
    """As a search errs: mostly a little, and else along the shadow or the walls."""
    rough = rng.random() < 0.15
    shift = rng.normal(0, 2 if rough else 0.4, 2) @ (1, 1j)
    if rng.random() < 0.3:
        skirt = shot.skirts[int(rng.random() < 0.3)]
        shift += skirt * rng.uniform(0, 1) * min(1, 6 / (abs(skirt) + 1e-9))
    turn = 1 + rng.normal(0, 0.014 if rough else 0.005, 2) @ (1, 1j)
    return Similarity(complex(shift + MIDDLE * (1 - turn)), complex(turn), False)


def _ends(body: ImageSampler, places: ComplexArray, strides: ComplexArray) -> Floats:
    """Where among OFFSETS the material ends: outwards from a place on it, and else inwards."""
    steps = np.arange(0, OFFSETS[-1] + 0.1, 0.5)
    sides, each = np.where(body.intensities(places) > 127.5, 1, -1), np.arange(len(places))
    left = (body.intensities(places[:, None] + (strides * sides)[:, None] * steps) - 127.5) * sides[:, None]
    ended = (left < 0).argmax(axis=1)
    depths = steps[ended] + 0.5 * left[each, ended] / (left[each, ended - 1] - left[each, ended] + 1e-9)
    return np.asarray(sides * np.where(ended, depths, steps[-1]) - OFFSETS[0])


def _spots(
    rng: np.random.Generator, part: Specimen, view: ImageSampler, placing: Similarity
) -> tuple[ComplexArray, Floats, Floats]:
    """Some of a picture's spots, and whether each is an extra hole."""
    probes = part.reference.probes
    points, cells = spots.spots_on(
        part.reference, view.intensities(placing.map_points(probes.positions), width=probes.step)
    )
    around = placing.map_points(points[:, None] + cells[:, None] * _NEAR * 1.5)
    extra = _view(part.extra).intensities(around) > 127
    spoilt = (_view(part.body).intensities(around) < 127) & part.reference.solid(around)
    opened = np.where(extra.sum(axis=1) > 3, 1.0, np.where(spoilt.any(axis=1), np.nan, 0.0))
    plain = np.flatnonzero(opened == 0)
    plain = plain[np.argsort(rng.random(len(plain)) * (np.arange(len(plain)) + 2))[:PLAIN_SPOTS]]
    chosen = np.r_[plain, rng.permutation(np.flatnonzero(opened == 1))[:OPEN_SPOTS]]
    return points[chosen], cells[chosen], opened[chosen]


def _guests(
    rng: np.random.Generator, part: Specimen, offsets: Floats, holes: ComplexArray, cells: Floats
) -> Iterator[SamplePoints]:
    """As inspection reads them to measure a defect: a displaced hole, a far edge, and an extra hole."""
    course = part.reference.sampled_outlines[-1]
    trail, rings = course.samples, course.outline.ring_indices[1:]
    if rings and rng.random() < 0.3:
        ring, shrinkage = rings[rng.integers(len(rings))], rng.normal(0, 1.2)
        places = trail.positions[ring] + rng.normal(0, 2.5, 2) @ (1, 1j) + trail.steps[ring] * shrinkage
        yield SamplePoints.along_edge(
            places, trail.steps[ring], (trail.clearances[ring] + shrinkage * np.array([1, -2])).clip(2)
        )
    far = np.flatnonzero(np.abs(offsets) > REACH)[: FOLLOWED * (len(offsets) == len(trail.positions))]
    if len(far) and rng.random() < 0.5:
        places = trail.positions[far] + trail.steps[far] * np.sign(offsets[far]) * rng.choice([12, 12, 24])
        yield SamplePoints.along_edge(places, trail.steps[far], (MAX_DEPTH_CELLS, MAX_DEPTH_CELLS))
    if len(holes) and rng.random() < 0.4:
        radius = cells[0] * spots.RADIUS_CELLS * rng.uniform(0.6, 1.4)
        rays = max(THOROUGH.rays, round(2 * np.pi * radius / SAMPLE_PITCH))
        yield SamplePoints.on_circles(holes[:1], radius, rays, np.ones(1), np.ones(1))
