"""What the network learns from: strips as inspection makes them, and the right answers."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from lineament.edge_network.network import QUICK, THOROUGH, Inputs
from lineament.edge_network.prediction import OFFSETS, REACH, Odds, inputs_of
from lineament.edge_network.sample_points import DEEPEST, PITCH, Trail
from lineament.edge_network.sampler import Gaze
from lineament.edge_network.strip import AREA
from lineament.extract.image_sampler import View
from lineament.geometry.similarity import Placing
from lineament.inspection import spots
from lineament.runtime.arrays import Floats, Places, Table
from lineament_tools.training.looks import Shot, pictured
from lineament_tools.training.parts import MIDDLE, Specimen, specimen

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
        ("zoom", "f2"),
        ("answers", "f2", len(Odds._fields)),  # a fraction is shared by the two nearest; NaN where none is asked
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
        strip[:-1] = rows["greys"].reshape(len(rows), PITCH, -1)[:, :: -1 if mirrored else 1].reshape(len(rows), -1)
        strides = (rows["stride"].conj() if mirrored else rows["stride"]).astype(complex)
        before, after = (rows[name].astype(int) for name in ("before", "after")[:: -1 if mirrored else 1])
        trail = Trail(strides, strides, before, after, rows["rooms"].astype(float), rows["zoom"].astype(float))
        return inputs_of(strip, trail, self.ground, self.face, trail.zooms == 0)


def examples(seed: int) -> list[Example]:
    """One part in several looks."""
    rng = np.random.default_rng(seed)
    part = specimen(rng)
    return [_example(rng, part) for _ in range(LOOKS)]


def _example(rng: np.random.Generator, part: Specimen) -> Example:
    trail, covered = _traced(rng, part.reference.courses[-1].trail), rng.random() < 0.12
    shot = pictured(rng, part, covered)
    view, placing = View(shot.picture), _misplaced(rng, shot)
    body, stranger = _view(part.body), _view(part.stranger * covered)

    def readings(trail: Trail) -> Table:
        rows, places = np.empty(len(trail.places), READING), placing.placed(trail.places)
        rows["greys"] = np.rint(view.strip(trail, placing)[:-1])
        rows["stride"], rows["zoom"] = trail.strides, trail.zooms
        rows["before"], rows["after"], rows["rooms"] = trail.before, trail.after, trail.rooms.clip(0, DEEPEST)
        rows["answers"] = np.nan
        rows["answers"][:, 0] = _ends(body, places, placing.turned(trail.strides))
        rows["answers"][stranger.tones(places) > 0, 0] = np.nan
        return rows

    growth = rng.normal(0, 0.3) + rng.normal(0, 0.3, 2) @ (1, 1j) * ((trail.places - MIDDLE) / 60) ** 2 / trail.strides
    own = readings(trail._replace(places=trail.places + trail.strides * growth.real))
    under = stranger.tones(trail.places[:, None] + 1.5 * _NEAR) > 127
    own["answers"][:, 1] = np.where(under.any(axis=1), np.nan, _ends(body, trail.places, trail.strides))
    own["answers"][:, 2] = np.where(under.all(axis=1), 1, np.where(under.any(axis=1), np.nan, 0))

    # Spots are sought once the pose has been fitted.
    placing = Placing(complex(*rng.normal(0, 0.7, 2)), 1 + 0j, False)
    points, cells, opened = _spots(rng, part, view, placing)
    rays = QUICK.rays if rng.random() < 0.4 else THOROUGH.rays
    circles = readings(spots.circles(part.reference, points, cells, rays))
    opened[stranger.tones(placing.placed(points)) > 0] = np.nan
    circles["answers"][:, 3] = opened.repeat(rays)
    circles["answers"][circles["answers"][:, 3] != 1, 0] = np.nan

    guests = _guests(rng, part, own["answers"][:, 0] + OFFSETS[0], points[opened == 1], cells[opened == 1])
    tables, first = [own, circles, *map(readings, guests)], 0
    for table in tables:
        table["before"] += first
        table["after"] += first
        first += len(table)
    tones = Gaze.at(view, placing, QUICK, part.reference.courses[-1]) if part.alien else shot
    return Example(np.concatenate(tables), tones.ground, tones.face)


def _view(cover: Floats) -> View:
    return View(np.rint(255 * cover).astype(np.uint8))


def _traced(rng: np.random.Generator, trail: Trail) -> Trail:
    """At times with the gaps and the rough normals of an outline that was taught from a picture."""
    if rng.random() < 0.85:
        return trail
    own = np.arange(len(trail.places))
    kept = np.repeat(np.r_[True, rng.random(len(own)) < 0.8], rng.integers(2, 9))[own]
    numbers = np.cumsum(kept) - 1
    before, after = (numbers[np.where(kept[each], each, own)] for each in (trail.before, trail.after))
    strides = trail.strides * np.exp(1j * rng.normal(0, 0.06, len(own)))
    return Trail(*(each[kept] for each in trail._replace(strides=strides, before=before, after=after)))


def _misplaced(rng: np.random.Generator, shot: Shot) -> Placing:
    """As a search errs: mostly a little, and else along the shadow or the walls."""
    rough = rng.random() < 0.15
    shift = rng.normal(0, 2 if rough else 0.4, 2) @ (1, 1j)
    if rng.random() < 0.3:
        skirt = shot.skirts[int(rng.random() < 0.3)]
        shift += skirt * rng.uniform(0, 1) * min(1, 6 / (abs(skirt) + 1e-9))
    turn = 1 + rng.normal(0, 0.014 if rough else 0.005, 2) @ (1, 1j)
    return Placing(complex(shift + MIDDLE * (1 - turn)), complex(turn), False)


def _ends(body: View, places: Places, strides: Places) -> Floats:
    """Where among OFFSETS the material ends: outwards from a place on it, and else inwards."""
    steps = np.arange(0, OFFSETS[-1] + 0.1, 0.5)
    sides, each = np.where(body.tones(places) > 127.5, 1, -1), np.arange(len(places))
    left = (body.tones(places[:, None] + (strides * sides)[:, None] * steps) - 127.5) * sides[:, None]
    ended = (left < 0).argmax(axis=1)
    depths = steps[ended] + 0.5 * left[each, ended] / (left[each, ended - 1] - left[each, ended] + 1e-9)
    return np.asarray(sides * np.where(ended, depths, steps[-1]) - OFFSETS[0])


def _spots(rng: np.random.Generator, part: Specimen, view: View, placing: Placing) -> tuple[Places, Floats, Floats]:
    """Some of a picture's spots, and whether each is an extra hole."""
    probes = part.reference.probes
    points, cells = spots.spots_on(part.reference, view.tones(placing.placed(probes.places), width=probes.step))
    around = placing.placed(points[:, None] + cells[:, None] * _NEAR * 1.5)
    extra = _view(part.extra).tones(around) > 127
    spoilt = (_view(part.body).tones(around) < 127) & part.reference.solid(around)
    opened = np.where(extra.sum(axis=1) > 3, 1.0, np.where(spoilt.any(axis=1), np.nan, 0.0))
    plain = np.flatnonzero(opened == 0)
    plain = plain[np.argsort(rng.random(len(plain)) * (np.arange(len(plain)) + 2))[:PLAIN_SPOTS]]
    chosen = np.r_[plain, rng.permutation(np.flatnonzero(opened == 1))[:OPEN_SPOTS]]
    return points[chosen], cells[chosen], opened[chosen]


def _guests(rng: np.random.Generator, part: Specimen, offsets: Floats, holes: Places, cells: Floats) -> Iterator[Trail]:
    """As inspection reads them to measure a defect: a displaced hole, a far edge, and an extra hole."""
    course = part.reference.courses[-1]
    trail, rings = course.trail, course.read.members[1:]
    if rings and rng.random() < 0.3:
        ring, shrinkage = rings[rng.integers(len(rings))], rng.normal(0, 1.2)
        places = trail.places[ring] + rng.normal(0, 2.5, 2) @ (1, 1j) + trail.strides[ring] * shrinkage
        yield Trail.of_guests(places, trail.strides[ring], (trail.rooms[ring] + shrinkage * np.array([1, -2])).clip(2))
    far = np.flatnonzero(np.abs(offsets) > REACH)[: FOLLOWED * (len(offsets) == len(trail.places))]
    if len(far) and rng.random() < 0.5:
        places = trail.places[far] + trail.strides[far] * np.sign(offsets[far]) * rng.choice([12, 12, 24])
        yield Trail.of_guests(places, trail.strides[far], (DEEPEST, DEEPEST))
    if len(holes) and rng.random() < 0.4:
        radius = cells[0] * spots.RADIUS_CELLS * rng.uniform(0.6, 1.4)
        rays = max(THOROUGH.rays, round(2 * np.pi * radius / PITCH))
        yield Trail.of_circles(holes[:1], radius, rays, np.ones(1), np.ones(1))
