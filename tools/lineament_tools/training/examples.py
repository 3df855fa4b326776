"""What the networks learn from: features as inspection makes them, and their true classes."""

from __future__ import annotations

import numpy as np

from lineament.arrays import Floats, Places
from lineament.inspection.gaze import Gaze
from lineament.inspection.reader import OFFSETS
from lineament.inspection.spots import spots_on
from lineament.inspection.strip import FEATURES, describe
from lineament.inspection.view import Placing, View
from lineament_tools.training.descent import READINGS, Examples
from lineament_tools.training.looks import pictured
from lineament_tools.training.parts import MIDDLE, pierced, spoilt

LOOKS = 5  # of each part


def edges(seed: int) -> Examples:
    """Stretches along one part in several looks. Two parts in three are placed."""
    rng, placed, found = np.random.default_rng(seed), seed % 3 > 0, []
    course, cover = spoilt(rng, placed=placed)
    for _ in range(LOOKS):
        shift, turn = rng.normal(0, 0.4 if placed else 3.5, 2) @ (1, 1j), 1 + rng.normal(0, 0.004, 2) @ (1, 1j)
        places = (course.places - MIDDLE) * turn + MIDDLE + shift + course.normals * rng.normal(0, 0.4 if placed else 1)
        picture, tones = pictured(rng, cover, complex(rng.choice(course.normals)))
        context = np.column_stack([np.tile(tones, (len(course.rows), 1)), course.rooms]).astype(np.float32)
        features = np.empty((len(course.rows), FEATURES), np.float32)
        describe(View(picture).strip(places, course.normals), course.rows, context, placed, features)
        offsets = _ends(cover, places[course.rows], course.normals[course.rows])
        taken = rng.integers(len(offsets) % READINGS + 1) + np.arange(len(offsets) // READINGS * READINGS)
        found.append((features[taken].astype(np.float16), offsets[taken] - np.float32(OFFSETS[0])))
    features, offsets = map(np.concatenate, zip(*found, strict=True))
    return Examples(features.reshape(-1, READINGS, FEATURES), offsets.reshape(-1, READINGS))


def _ends(cover: Floats, places: Places, normals: Places) -> Floats:
    """How far along each normal the material ends: outwards from a place on it, and else inwards."""
    view, steps = View(np.rint(255 * cover).astype(np.uint8)), np.arange(0, OFFSETS[-1] + 0.1, 0.5)
    sides, each = np.where(view.tones(places) > 127.5, 1, -1), np.arange(len(places))
    left = (view.tones(places[:, None] + (normals * sides)[:, None] * steps) - 127.5) * sides[:, None]
    ended = (left < 0).argmax(axis=1)
    depths = steps[ended] + 0.5 * left[each, ended] / (left[each, ended - 1] - left[each, ended] + 1e-9)
    return np.asarray(sides * np.where(ended, depths, steps[-1]), np.float32)


def spots(seed: int) -> Examples:
    """The spots on one part in several looks, each a stretch of its own. Class 1 is an extra hole."""
    rng, found = np.random.default_rng(seed), []
    reference, cover = pierced(rng)
    for _ in range(LOOKS):
        placing = Placing(complex(*rng.normal(0, 0.7, 2)), 1 + 0j, False)
        picture, tones = pictured(rng, cover, complex(rng.choice(reference.outline.normals)))
        gaze = Gaze(View(picture), *tones)
        greys = gaze.view.tones(placing.placed(reference.probes.places), width=reference.probes.step)
        seen = spots_on(gaze, reference, placing, greys)
        near = seen.points[:, None] + seen.steps[:, None] * np.array([0, 0.5, -0.5, 0.5j, -0.5j])
        opened = View(np.rint(255 * cover).astype(np.uint8)).tones(placing.placed(near)) < 128
        opened &= reference.solid(near) & reference.solid(placing.placed(near))
        found.append((seen.features[: len(near)].astype(np.float16), opened.any(axis=1).astype(np.float32)))
    return Examples(*(np.concatenate(each)[:, None] for each in zip(*found, strict=True)))
