"""A second hearing for a silhouette whose edges are all near, but many not in place.

A hard shadow or a side wall draws the search onto its own edge, and the part is then refused, taken for a sibling, or
reported twice. The reader knows which edge is the face's. Its edges go to the same judge.
"""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from lineament.edge_network.measurement import EdgeMeasurement
from lineament.edge_network.network import QUICK
from lineament.edge_network.sample_points import SAMPLE_PITCH
from lineament.edge_network.sampled_outline import SampledOutline
from lineament.edge_network.sampler import EdgeSampler
from lineament.extract.image_sampler import ImageSampler
from lineament.extract.pyramid import Pyramid
from lineament.geometry.outline import Outline
from lineament.geometry.plane import Plane
from lineament.geometry.similarity import Similarity
from lineament.geometry.vectors import scaled
from lineament.model.bank import ModelBank, level_points
from lineament.model.model import MAX_POINTS, STARTS_CONTOUR, outline_of
from lineament.refine.hypotheses import Status, reset_measurements
from lineament.refine.pose import solve_pose
from lineament.refine.probes import Scratch, edge_criteria, frame_level_for, measure_probes, place_probes
from lineament.refine.thick_parts import MATERIAL_THUMBNAIL
from lineament.runtime.arrays import Floats, Grey, Ints, Row
from lineament.runtime.jit import nonallocating_kernel
from lineament.verify.candidates import PILE_HYPOTHESES
from lineament.verify.hypothesis_table import HypothesisTable, take_ownership
from lineament.verify.intensities import level_intensity
from lineament.verify.refit_candidates import MIN_VISIBLE, SETTLED, SETTLED_VISIBLE, SOUND_EXACT, find_refit_candidates
from lineament.verify.search import Search
from lineament.verify.verifier import verify_hypothesis

UPHELD_SHARE, INSPECTED_SHARE = 0.95, 0.85  # of the outline in the frame must prove in place; less if it may be faulty
SOUND_VISIBLE = 0.92  # of a fit that needs no appeal,
EXACT_VISIBLE = 0.85  # or so much, when it is exact
MAX_APPEALS = 12  # in a megapixel
GAP_SPACINGS = 2.5  # between the ends of a contour that is closed
TONE_DEPTH_PX, CUTOFFS_PX = 2.0, (3.0, 1.0)  # of the work level
READ_STRENGTH = 20.0  # grey levels a pixel: an edge that the reader vouches for counts as a clear one


def sampled_outline_of(bank: ModelBank, number: int) -> SampledOutline:
    """With a reading at each point of a silhouette's work level, measured from its centre."""
    model = bank.models[number]
    x, y, nx, ny = outline_of(model, bank.points).T
    positions, normals = x + 1j * y + complex(model["origin"]), -model["material"] * (nx + 1j * ny)
    flags = bank.points["flags"][model["levels"][model["work_level"]] :][: len(positions)]
    members = np.split(np.arange(len(positions)), np.flatnonzero(flags & STARTS_CONTOUR)[1:])
    way = 1 if (np.diff(positions) / normals[1:]).imag.clip(-1, 1).sum() > 0 else -1  # as a ring runs
    spacing = float(model["spacing"])
    read = Outline.linked(
        positions, normals / np.abs(normals), [each[::way] for each in members], GAP_SPACINGS * spacing
    )
    rows, columns = model["thumbnail_shape"]
    thumbnail = ImageSampler(bank.thumbnails[model["thumbnail_start"] :][: rows * columns].reshape(rows, columns))
    corner, shrink = complex(model["thumbnail_corner"]), 0.5 ** int(model["check_level"])
    return SampledOutline.of(
        read,
        spacing / SAMPLE_PITCH,
        lambda position: thumbnail.intensities((position - corner) * shrink) > MATERIAL_THUMBNAIL,
    )


def refit_edges(search: Search, courses: Callable[[int], SampledOutline]) -> None:
    hypotheses, pyramid = search.hypotheses, search.pattern.pyramid
    if not any(MIN_VISIBLE <= share < SETTLED_VISIBLE for share in hypotheses["visible"].tolist()):
        return
    if np.count_nonzero(hypotheses["status"][hypotheses["occlusions"] > 1] == Status.ACCEPTED.value) >= PILE_HYPOTHESES:
        return  # in a pile hardly any fit lies apart, and asking each would slow every frame
    found, count = find_refit_candidates(
        search.bank, pyramid, search.table, (-hypotheses["visible"]).argsort(), search.scratch
    )
    positions, heard = dict[int, list[int]](), 0
    for number, place in found[:count].tolist():
        if place != SETTLED:
            positions.setdefault(place, []).append(number)
    for rivals in positions.values():
        if len(rivals) == 1 and _is_sound(hypotheses[rivals[0]]):
            continue
        if heard >= MAX_APPEALS * max(pyramid.frame.size / 1e6, 1) or search.out_of_time():
            break
        refit_rivals(search, {number: courses(int(hypotheses[number]["model"])) for number in rivals})
        heard += len(rivals)
    search.timer.lap("edge_refit", heard)


def refit_rivals(search: Search, rivals: dict[int, SampledOutline]) -> None:
    """If one of the fits at a place proves a nearly whole part, all of them stay as they were judged anew."""
    bank, pyramid, numbers = search.bank, search.pattern.pyramid, list(rivals)
    hypotheses, support = search.hypotheses[numbers], search.table.support[numbers]
    for hypothesis, borne, sampled in zip(hypotheses, support, rivals.values(), strict=True):
        measurement = measure_edges(search, hypothesis, sampled).realigned()
        hypothesis["position"], hypothesis["rotation"], _ = pose = measurement.sampler.pose
        residuals = np.where(
            measurement.unoccluded,
            (measurement.fitted + measurement.residuals) * (sampled.cell * abs(pose.rotation)),
            np.nan,
        )
        _verify_again(
            bank,
            pyramid,
            search.evidence_threshold,
            search.pattern.background_intensity,
            hypothesis,
            borne,
            residuals,
            search.scratch,
        )
    accepted = hypotheses["status"] == Status.ACCEPTED.value
    needed = np.where(bank.models["inspected"][hypotheses["model"]], INSPECTED_SHARE, UPHELD_SHARE)
    if (accepted & (hypotheses["visible"] > needed * (1 - hypotheses["outside"]))).any():
        search.hypotheses[numbers], search.table.support[numbers] = hypotheses, support
        _hold_all(bank, pyramid.plane, search.table, np.array(numbers)[accepted])


def _is_sound(hypothesis: Row) -> bool:
    """With no rival, so good a fit stays as it was judged."""
    accepted, exact = hypothesis["status"] == Status.ACCEPTED.value, hypothesis["exact"] > SOUND_EXACT
    return bool(
        (accepted and hypothesis["visible"] > SOUND_VISIBLE) or (exact and hypothesis["visible"] > EXACT_VISIBLE)
    )


def measure_edges(search: Search, hypothesis: Row, sampled: SampledOutline) -> EdgeMeasurement:
    view = ImageSampler(search.pattern.pyramid.frame, search.pattern.pyramid.plane)
    pose = Similarity(complex(hypothesis["position"]), complex(hypothesis["rotation"]), bool(hypothesis["flipped"]))
    return EdgeMeasurement.of(EdgeSampler.at(view, pose, QUICK, sampled), sampled)


@nonallocating_kernel
def _verify_again(
    bank: ModelBank,
    pyramid: Pyramid,
    threshold: float,
    background_intensity: float,
    hypothesis: Row,
    support: Grey,
    residuals: Floats,
    scratch: Scratch,
) -> None:
    """`gaps` are in px, outwards from each point of the work level; NaN where there is no edge."""
    model, probes = bank.models[hypothesis.model], scratch.probes
    frame = frame_level_for(pyramid, model.work_level, hypothesis)
    count = place_probes(model, level_points(bank, model, model.work_level), MAX_POINTS, hypothesis, probes)
    measure_probes(frame, hypothesis.position, 0, edge_criteria(model, hypothesis), probes, 0, count)
    for k in range(count):
        outward, found = scaled(probes.normal[k], -model.material), residuals[k] == residuals[k]
        residual = residuals[k] if found else 0.0
        edge, depth = (
            hypothesis.position + probes.offset[k] + scaled(outward, residual),
            scaled(outward, TONE_DEPTH_PX * frame.pixel_size),
        )
        probes.residual[k], probes.strength[k] = -model.material * residual / frame.pixel_size, READ_STRENGTH * found
        probes.inner_intensity[k], probes.outer_intensity[k] = (
            level_intensity(frame, edge - depth),
            level_intensity(frame, edge + depth),
        )
    solve_pose(count, frame.pixel_size, model, CUTOFFS_PX[0], CUTOFFS_PX[1], hypothesis, scratch)
    reset_measurements(hypothesis)
    hypothesis.status, hypothesis.soft = (
        verify_hypothesis(bank, pyramid, threshold, background_intensity, hypothesis, support, scratch),
        True,
    )


@nonallocating_kernel
def _hold_all(bank: ModelBank, plane: Plane, table: HypothesisTable, numbers: Ints) -> None:
    for number in numbers:
        take_ownership(bank, plane, table, number)
