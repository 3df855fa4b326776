"""Training examples for the edge network: image strips as inspection samples them, with their labels."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from lineament.edge_network.network import QUICK_NETWORK, THOROUGH_NETWORK, NetworkInputs
from lineament.edge_network.prediction import MAX_OFFSET_CELLS, OFFSET_CLASSES, EdgeProbabilities, network_inputs
from lineament.edge_network.sample_points import MAX_DEPTH_CELLS, SAMPLE_PITCH_CELLS, SamplePoints
from lineament.edge_network.sampler import EdgeSampler
from lineament.edge_network.strip import STRIP_ROW_CELLS, sample_strip
from lineament.extract.image_sampler import ImageSampler
from lineament.geometry.similarity import Similarity
from lineament.inspection import spots
from lineament.runtime.arrays import ComplexArray, Floats, Table
from lineament_tools.training.parts import CENTRE, Specimen, random_specimen
from lineament_tools.training.rendering import Rendering, render_specimen

PICTURES_PER_PART = 5  # Each part is rendered this many times.
MAX_PLAIN_SPOTS = 10  # A picture contributes at most this many spots that are not holes.
MAX_HOLE_SPOTS = 3  # A picture contributes at most this many spots that are extra holes.
MAX_FAR_POINTS = 12  # At most this many sample points whose edge is out of reach are sampled again nearer to it.
OCCLUDED_SHARE = 0.12  # This share of the pictures has an occluder.
# There is one label for each field of EdgeProbabilities. It is a class number, or NaN where it is undefined.
# A fractional label is shared between the two nearest classes.
LABELLED_SAMPLE = np.dtype(
    [
        ("strip_greys", "u1", STRIP_ROW_CELLS),
        ("normal_step", "c8"),
        ("previous_point", "i2"),
        ("next_point", "i2"),
        ("clearance_cells", "u1", 2),
        ("cell_zoom", "f2"),
        ("labels", "f2", len(EdgeProbabilities._fields)),
    ]
)
_OFFSET, _DEVIATION, _OCCLUDED, _IS_HOLE = range(4)  # These are the columns of the labels.
_NEIGHBOURHOOD = np.r_[0, 1j ** np.arange(0, 4, 0.5)]  # These offsets are a point and eight more around it.


class Example(NamedTuple):
    """One picture's labelled sample points, with estimates of its background's and its material's grey levels."""

    samples: Table
    background: float
    material: float

    def inputs(self, mirrored: bool = False) -> NetworkInputs:
        """Return the network's inputs for this example, or for its mirror image."""
        rows = self.samples
        greys = rows["strip_greys"].reshape(len(rows), SAMPLE_PITCH_CELLS, -1)
        steps = rows["normal_step"].astype(complex)
        previous, following = rows["previous_point"].astype(int), rows["next_point"].astype(int)
        if mirrored:
            greys = greys[:, ::-1]
            steps = steps.conj()
            previous, following = following, previous
        strip = np.zeros((len(rows) + 1, STRIP_ROW_CELLS), np.float32)
        strip[:-1] = greys.reshape(len(rows), -1)
        zooms = rows["cell_zoom"].astype(float)
        points = SamplePoints(steps, steps, previous, following, rows["clearance_cells"].astype(float), zooms)
        return network_inputs(strip, points, self.background, self.material, zooms == 0)


def make_examples(seed: int) -> list[Example]:
    """Return the examples for several pictures of one random part."""
    rng = np.random.default_rng(seed)
    part = random_specimen(rng)
    return [_make_example(rng, part) for _ in range(PICTURES_PER_PART)]


def _make_example(rng: np.random.Generator, part: Specimen) -> Example:
    """Render the part, and label sample points on its outline, around its spots and at its defects."""
    samples = _imitate_tracing(rng, part.reference.sampled_outlines[-1].samples)
    occluded = rng.random() < OCCLUDED_SHARE
    rendering = render_specimen(rng, part, occluded)
    sampler = ImageSampler(rendering.picture)
    pose_error = _random_pose_error(rng, rendering)
    body = _mask_sampler(part.body)
    occluder = _mask_sampler(part.occluder * occluded)

    def labelled_rows(samples: SamplePoints) -> Table:
        """Sample the picture at these points, and label each with its edge's offset."""
        rows = np.empty(len(samples.positions), LABELLED_SAMPLE)
        positions = pose_error.map_points(samples.positions)
        rows["strip_greys"] = np.rint(sample_strip(sampler, samples, pose_error)[:-1])
        rows["normal_step"] = samples.steps
        rows["cell_zoom"] = samples.cell_ratios
        rows["previous_point"] = samples.previous
        rows["next_point"] = samples.next
        rows["clearance_cells"] = samples.clearances.clip(0, MAX_DEPTH_CELLS)
        rows["labels"] = np.nan
        rows["labels"][:, _OFFSET] = _edge_offset_labels(body, positions, pose_error.map_directions(samples.steps))
        rows["labels"][occluder.intensities(positions) > 0, _OFFSET] = np.nan
        return rows

    growth = (
        rng.normal(0, 0.3) + rng.normal(0, 0.3, 2) @ (1, 1j) * ((samples.positions - CENTRE) / 60) ** 2 / samples.steps
    )
    outline_rows = labelled_rows(samples._replace(positions=samples.positions + samples.steps * growth.real))
    under_occluder = occluder.intensities(samples.positions[:, None] + 1.5 * _NEIGHBOURHOOD) > 127
    outline_rows["labels"][:, _DEVIATION] = np.where(
        under_occluder.any(axis=1), np.nan, _edge_offset_labels(body, samples.positions, samples.steps)
    )
    outline_rows["labels"][:, _OCCLUDED] = np.where(
        under_occluder.all(axis=1), 1, np.where(under_occluder.any(axis=1), np.nan, 0)
    )

    # Inspection looks for spots after it has refined the pose, so the pose error is small.
    pose_error = Similarity(complex(*rng.normal(0, 0.7, 2)), 1 + 0j, False)
    points, cells, is_hole = _labelled_spots(rng, part, sampler, pose_error)
    rays = QUICK_NETWORK.spot_points if rng.random() < 0.4 else THOROUGH_NETWORK.spot_points
    circle_rows = labelled_rows(spots.spot_query_points(part.reference, points, cells, rays))
    is_hole[occluder.intensities(pose_error.map_points(points)) > 0] = np.nan
    circle_rows["labels"][:, _IS_HOLE] = is_hole.repeat(rays)
    circle_rows["labels"][circle_rows["labels"][:, _IS_HOLE] != 1, _OFFSET] = np.nan

    queries = _query_points(
        rng, part, outline_rows["labels"][:, _OFFSET] + OFFSET_CLASSES[0], points[is_hole == 1], cells[is_hole == 1]
    )
    tables = [outline_rows, circle_rows, *map(labelled_rows, queries)]
    first = 0
    for table in tables:
        table["previous_point"] += first
        table["next_point"] += first
        first += len(table)
    intensities = (
        EdgeSampler.at(sampler, pose_error, QUICK_NETWORK, part.reference.sampled_outlines[-1])
        if part.is_wrong_part
        else rendering
    )
    return Example(np.concatenate(tables), intensities.background, intensities.material)


def _mask_sampler(mask: Floats) -> ImageSampler:
    """Return a sampler of a coverage mask, scaled to 255."""
    return ImageSampler(np.rint(255 * mask).astype(np.uint8))


def _imitate_tracing(rng: np.random.Generator, samples: SamplePoints) -> SamplePoints:
    """Return the sample points, at times with the gaps and noisy normals of an outline taught from a picture."""
    if rng.random() < 0.85:
        return samples
    indices = np.arange(len(samples.positions))
    kept = np.repeat(np.r_[True, rng.random(len(indices)) < 0.8], rng.integers(2, 9))[indices]
    new_indices = np.cumsum(kept) - 1
    previous, following = (
        new_indices[np.where(kept[each], each, indices)] for each in (samples.previous, samples.next)
    )
    normals = samples.steps * np.exp(1j * rng.normal(0, 0.06, len(indices)))
    return SamplePoints(*(each[kept] for each in samples._replace(steps=normals, previous=previous, next=following)))


def _random_pose_error(rng: np.random.Generator, rendering: Rendering) -> Similarity:
    """Return an error like a search's: mostly small, and at times towards the shadow or the side walls."""
    rough = rng.random() < 0.15
    shift = rng.normal(0, 2 if rough else 0.4, 2) @ (1, 1j)
    if rng.random() < 0.3:
        offset = rendering.shadow_and_wall_offsets[int(rng.random() < 0.3)]
        shift += offset * rng.uniform(0, 1) * min(1, 6 / (abs(offset) + 1e-9))
    rotation = 1 + rng.normal(0, 0.014 if rough else 0.005, 2) @ (1, 1j)
    return Similarity(complex(shift + CENTRE * (1 - rotation)), complex(rotation), False)


def _edge_offset_labels(body: ImageSampler, positions: ComplexArray, normals: ComplexArray) -> Floats:
    """Return the edge's fractional index in OFFSETS, searching outwards from material and otherwise inwards."""
    steps = np.arange(0, OFFSET_CLASSES[-1] + 0.1, 0.5)
    sides = np.where(body.intensities(positions) > 127.5, 1, -1)
    rows = np.arange(len(positions))
    signed = (body.intensities(positions[:, None] + (normals * sides)[:, None] * steps) - 127.5) * sides[:, None]
    crossing = (signed < 0).argmax(axis=1)
    depths = steps[crossing] + 0.5 * signed[rows, crossing] / (
        signed[rows, crossing - 1] - signed[rows, crossing] + 1e-9
    )
    return np.asarray(sides * np.where(crossing, depths, steps[-1]) - OFFSET_CLASSES[0])


def _labelled_spots(
    rng: np.random.Generator, part: Specimen, sampler: ImageSampler, pose_error: Similarity
) -> tuple[ComplexArray, Floats, Floats]:
    """Return the positions and cell sizes of some of a picture's spots, and whether each is an extra hole."""
    probes = part.reference.probes
    points, cells = spots.find_spots(
        part.reference, sampler.intensities(pose_error.map_points(probes.positions), width=probes.step)
    )
    around = pose_error.map_points(points[:, None] + cells[:, None] * _NEIGHBOURHOOD * 1.5)
    extra = _mask_sampler(part.extra_holes).intensities(around) > 127
    defective = (_mask_sampler(part.body).intensities(around) < 127) & part.reference.is_material(around)
    is_hole = np.where(extra.sum(axis=1) > 3, 1.0, np.where(defective.any(axis=1), np.nan, 0.0))
    plain = np.flatnonzero(is_hole == 0)
    plain = plain[np.argsort(rng.random(len(plain)) * (np.arange(len(plain)) + 2))[:MAX_PLAIN_SPOTS]]
    chosen = np.r_[plain, rng.permutation(np.flatnonzero(is_hole == 1))[:MAX_HOLE_SPOTS]]
    return points[chosen], cells[chosen], is_hole[chosen]


def _query_points(
    rng: np.random.Generator, part: Specimen, offsets: Floats, holes: ComplexArray, cells: Floats
) -> Iterator[SamplePoints]:
    """Yield points like those with which inspection measures a shifted hole, a far edge and an extra hole."""
    sampled_outline = part.reference.sampled_outlines[-1]
    samples = sampled_outline.samples
    rings = sampled_outline.outline.ring_indices[1:]
    if rings and rng.random() < 0.3:
        ring = rings[rng.integers(len(rings))]
        shrinkage = rng.normal(0, 1.2)
        positions = samples.positions[ring] + rng.normal(0, 2.5, 2) @ (1, 1j) + samples.steps[ring] * shrinkage
        yield SamplePoints.along_edge(
            positions, samples.steps[ring], (samples.clearances[ring] + shrinkage * np.array([1, -2])).clip(2)
        )
    far = np.flatnonzero(np.abs(offsets) > MAX_OFFSET_CELLS)[:MAX_FAR_POINTS]
    has_every_point = len(offsets) == len(samples.positions)
    if has_every_point and len(far) and rng.random() < 0.5:
        positions = samples.positions[far] + samples.steps[far] * np.sign(offsets[far]) * rng.choice([12, 12, 24])
        yield SamplePoints.along_edge(positions, samples.steps[far], (MAX_DEPTH_CELLS, MAX_DEPTH_CELLS))
    if len(holes) and rng.random() < 0.4:
        radius = cells[0] * spots.SPOT_RADIUS_CELLS * rng.uniform(0.6, 1.4)
        rays = max(THOROUGH_NETWORK.spot_points, round(2 * np.pi * radius / SAMPLE_PITCH_CELLS))
        yield SamplePoints.on_circles(holes[:1], radius, rays, np.ones(1), np.ones(1))
