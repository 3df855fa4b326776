"""The edge refit: verifying a silhouette again, with edges that the edge network has located.

A hard shadow or a side wall pulls the edge search onto its own edge. The part is then rejected, taken for a similar
model, or reported twice. The network tells which edge is the top face's, and its edges go to the usual verifier.
"""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from lineament.edge_network.measurement import EdgeMeasurement
from lineament.edge_network.network import QUICK_NETWORK
from lineament.edge_network.sample_points import SAMPLE_PITCH_CELLS
from lineament.edge_network.sampled_outline import SampledOutline
from lineament.edge_network.sampler import EdgeSampler
from lineament.extract.image_sampler import ImageSampler
from lineament.extract.pyramid import Pyramid
from lineament.geometry.outline import Outline
from lineament.geometry.similarity import Similarity
from lineament.geometry.vectors import scaled
from lineament.model.bank import ModelBank, level_points
from lineament.model.model import MATERIAL_THUMBNAIL, MAX_POINTS, STARTS_CONTOUR, outline_of
from lineament.refine.edge_probes import MATCHED_PX, edge_criteria, frame_level_for, measure_probes, place_probes
from lineament.refine.hypotheses import HYPOTHESIS, Status
from lineament.refine.pose import solve_pose
from lineament.refine.scratch import Scratch
from lineament.runtime.arrays import Floats, Grey, Row, Table
from lineament.runtime.jit import nonallocating_kernel
from lineament.verify.hypothesis_table import add_verified
from lineament.verify.intensities import level_intensity
from lineament.verify.refit_candidates import (
    MIN_VISIBLE,
    SETTLED,
    SETTLED_VISIBLE,
    SHARP_EXACT_SHARE,
    find_refit_candidates,
    is_merely_occluded,
)
from lineament.verify.search import Search
from lineament.verify.verifier import UNSCORED_LOG_ODDS, Verifier, verify_hypothesis

MIN_PILE_PARTS = 2  # A frame shows a pile when this many accepted parts are occluded.
MIN_PILED_SHARE = 0.1  # Each of those parts has more than this share of its outline occluded.
GOOD_VISIBLE = 0.92  # An accepted hypothesis with a larger visible share and no rival needs no refit.
GOOD_EXACT_VISIBLE = 0.85  # This visible share is enough when the matched edges are exactly in place.
MAX_REFITS_PER_MEGAPIXEL = 12  # This limits the time that refits add to a frame.
MAX_CLOSING_GAP_SPACINGS = 2.5  # A contour is closed when its ends are within this many point spacings.
INTENSITY_DEPTH_PX = 2.0  # Intensities are sampled this far on each side of an edge, in pixels of the work level.
WIDEST_CUTOFF_PX = 3.0  # Tukey's cut-off starts at this many pixels of the work level, and ends at MATCHED_PX.
NETWORK_EDGE_STRENGTH = 20.0  # An edge from the network counts as a clear one, of this many grey levels per pixel.


def sampled_outline_of(bank: ModelBank, number: int) -> SampledOutline:
    """Return a silhouette's outline about its centre, with a sample point at each point of its work level."""
    model = bank.models[number]
    x, y, nx, ny = outline_of(model, bank.points).T
    positions = x + 1j * y + complex(model["origin"])
    normals = -model["material"] * (nx + 1j * ny)
    flags = bank.points["flags"][model["levels"][model["work_level"]] :][: len(positions)]
    contours = np.split(np.arange(len(positions)), np.flatnonzero(flags & STARTS_CONTOUR)[1:])
    # The rings of an Outline run in a fixed direction relative to their normals.
    direction = 1 if (np.diff(positions) / normals[1:]).imag.clip(-1, 1).sum() > 0 else -1
    rings = [contour[::direction] for contour in contours]
    spacing = float(model["spacing"])
    outline = Outline.linked(positions, normals / np.abs(normals), rings, MAX_CLOSING_GAP_SPACINGS * spacing)
    rows, columns = model["thumbnail_shape"]
    thumbnail = ImageSampler(bank.thumbnails[model["thumbnail_start"] :][: rows * columns].reshape(rows, columns))
    corner = complex(model["thumbnail_corner"])
    to_cells = 0.5 ** int(model["check_level"])
    return SampledOutline.of(
        outline,
        spacing / SAMPLE_PITCH_CELLS,
        lambda position: thumbnail.intensities((position - corner) * to_cells) > MATERIAL_THUMBNAIL,
    )


def refit_edges(search: Search, outline_of_model: Callable[[int], SampledOutline]) -> None:
    """Refit the hypotheses of a search whose edges are near but out of place, the most complete first."""
    hypotheses, pyramid = search.hypotheses, search.pattern.pyramid
    if not any(MIN_VISIBLE <= share < SETTLED_VISIBLE for share in hypotheses["visible"].tolist()):
        return
    occluded = is_merely_occluded(hypotheses) & (hypotheses["occluded"] > MIN_PILED_SHARE)
    if np.count_nonzero(hypotheses["status"][occluded] == Status.ACCEPTED.value) >= MIN_PILE_PARTS:
        return  # Hardly any part of a pile is isolated, and testing each would slow every frame.
    order = (-hypotheses["visible"]).argsort()
    candidates, count = find_refit_candidates(search.bank, pyramid, search.table, order, search.scratch)
    groups: dict[int, list[int]] = {}
    for number, group in candidates[:count].tolist():
        if group != SETTLED:
            groups.setdefault(group, []).append(number)
    refits = 0
    for rivals in groups.values():
        if len(rivals) == 1 and _is_good_enough(hypotheses[rivals[0]]):
            continue
        if refits >= MAX_REFITS_PER_MEGAPIXEL * search.pattern.megapixels or search.out_of_time():
            break
        refit_rivals(search, {number: outline_of_model(int(hypotheses[number]["model"])) for number in rivals})
        refits += len(rivals)
    search.timer.lap("edge_refit", refits)


def refit_rivals(search: Search, rivals: dict[int, SampledOutline]) -> None:
    """Refit the hypotheses at one position, given by row, and add the results to the table as further hypotheses."""
    bank, pyramid, table = search.bank, search.pattern.pyramid, search.table
    if len(search.hypotheses) + len(rivals) > len(table.hypotheses):
        return
    hypotheses, supports = np.zeros(len(rivals), HYPOTHESIS), np.zeros((len(rivals), MAX_POINTS), np.uint8)
    for name in ("model", "position", "rotation", "flipped", "sign", "check"):
        hypotheses[name] = search.hypotheses[name][list(rivals)]
    residuals_px = np.full(supports.shape, np.nan)
    for hypothesis, row_px, sampled in zip(hypotheses, residuals_px, rivals.values(), strict=True):
        measurement = measure_edges(search, hypothesis, sampled).realigned()
        pose = measurement.sampler.pose
        hypothesis["position"], hypothesis["rotation"], _ = pose
        offsets_px = (measurement.fitted_offsets + measurement.residuals) * (sampled.cell * abs(pose.rotation))
        row_px[: len(offsets_px)] = np.where(measurement.unoccluded, offsets_px, np.nan)
    _verify_again(bank, pyramid, search.verifier, hypotheses, supports, residuals_px, search.scratch)
    add_verified(bank, pyramid.plane, hypotheses, supports, table)


def _is_good_enough(hypothesis: Row) -> bool:
    """Return whether a hypothesis without a rival matches so well that its verdict needs no refit."""
    if hypothesis["status"] == Status.ACCEPTED.value and hypothesis["visible"] > GOOD_VISIBLE:
        return True
    return bool(hypothesis["exact_share"] > SHARP_EXACT_SHARE and hypothesis["visible"] > GOOD_EXACT_VISIBLE)


def measure_edges(search: Search, hypothesis: Row, sampled: SampledOutline) -> EdgeMeasurement:
    """Run the quick edge network along a hypothesis's outline."""
    image = ImageSampler(search.pattern.pyramid.frame, search.pattern.pyramid.plane)
    pose = Similarity(complex(hypothesis["position"]), complex(hypothesis["rotation"]), bool(hypothesis["flipped"]))
    return EdgeMeasurement.of(EdgeSampler.at(image, pose, QUICK_NETWORK, sampled), sampled)


@nonallocating_kernel
def _verify_again(
    bank: ModelBank,
    pyramid: Pyramid,
    verifier: Verifier,
    hypotheses: Table,
    supports: Grey,
    residuals_px: Floats,
    scratch: Scratch,
) -> None:
    """Refine and verify hypotheses with the network's edges in place of those of the edge search.

    The residuals count outwards from each point of the work level, and are NaN where there is no edge.
    """
    for row in range(len(hypotheses)):
        hypothesis = hypotheses[row]
        model, probes = bank.models[hypothesis.model], scratch.probes
        frame = frame_level_for(pyramid, model.work_level, hypothesis)
        count = place_probes(model, level_points(bank, model, model.work_level), MAX_POINTS, hypothesis, probes)
        measure_probes(frame, hypothesis.position, 0, edge_criteria(model, hypothesis), probes, 0, count)
        for k in range(count):
            outward = scaled(probes.normal[k], -model.material)
            found = not np.isnan(residuals_px[row, k])
            residual = residuals_px[row, k] if found else 0.0
            edge = hypothesis.position + probes.offset[k] + scaled(outward, residual)
            depth = scaled(outward, INTENSITY_DEPTH_PX * frame.pixel_size)
            probes.residual[k] = -model.material * residual / frame.pixel_size
            probes.strength[k] = NETWORK_EDGE_STRENGTH * found
            probes.inner_intensity[k] = level_intensity(frame, edge - depth)
            probes.outer_intensity[k] = level_intensity(frame, edge + depth)
        solve_pose(count, frame.pixel_size, model, WIDEST_CUTOFF_PX, MATCHED_PX, hypothesis, scratch)
        hypothesis.soft_edged = hypothesis.refit_considered = True
        hypothesis.refitted = 1
        hypothesis.log_odds = UNSCORED_LOG_ODDS
        hypothesis.status = verify_hypothesis(bank, pyramid, verifier, hypothesis, supports[row], scratch)
