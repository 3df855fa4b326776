"""A second hearing for a silhouette whose edges are all near, but many not in place.

A hard shadow or a side wall draws the search onto its own edge, and the part is then refused, taken for a sibling, or
reported twice. The reader knows which edge is the face's. Its edges go to the same judge.
"""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from lineament.edge_network.measurement import Sight
from lineament.edge_network.network import QUICK
from lineament.edge_network.sample_points import PITCH
from lineament.edge_network.sampled_outline import Course
from lineament.edge_network.sampler import Gaze
from lineament.extract.image_sampler import View
from lineament.extract.pyramid import Pyramid
from lineament.geometry.outline import Outline
from lineament.geometry.plane import Plane
from lineament.geometry.similarity import Placing
from lineament.geometry.vectors import times
from lineament.model.bank import Bank, rung
from lineament.model.model import MOST_POINTS, STARTS_CONTOUR, outline_of
from lineament.refine.hypotheses import Fate, forget_verdict
from lineament.refine.pose import solve
from lineament.refine.probes import Bench, aim, look, scene_of, wanted_by
from lineament.refine.thick_parts import MATERIAL_THUMB
from lineament.runtime.arrays import Floats, Grey, Ints, Row
from lineament.runtime.jit import lean_kernel
from lineament.verify.candidates import PILE_FITS
from lineament.verify.hypothesis_table import Ledger, hold
from lineament.verify.intensities import tone_of
from lineament.verify.refit_candidates import LEAST_VISIBLE, SETTLED, SETTLED_VISIBLE, SOUND_EXACT, appellants
from lineament.verify.search import Search
from lineament.verify.verifier import judge

UPHELD_SHARE, INSPECTED_SHARE = 0.95, 0.85  # of the outline in the frame must prove in place; less if it may be faulty
SOUND_VISIBLE = 0.92  # of a fit that needs no appeal,
EXACT_VISIBLE = 0.85  # or so much, when it is exact
MOST_APPEALS = 12  # in a megapixel
GAP_SPACINGS = 2.5  # between the ends of a contour that is closed
TONE_DEPTH_PX, CUTOFFS_PX = 2.0, (3.0, 1.0)  # of the work level
READ_STRENGTH = 20.0  # grey levels a pixel: an edge that the reader vouches for counts as a clear one


def course_of(bank: Bank, number: int) -> Course:
    """With a reading at each point of a silhouette's work level, measured from its centre."""
    model = bank.models[number]
    x, y, nx, ny = outline_of(model, bank.points).T
    places, normals = x + 1j * y + complex(model["origin"]), -model["material"] * (nx + 1j * ny)
    flags = bank.points["flags"][model["rungs"][model["work_level"]] :][: len(places)]
    members = np.split(np.arange(len(places)), np.flatnonzero(flags & STARTS_CONTOUR)[1:])
    way = 1 if (np.diff(places) / normals[1:]).imag.clip(-1, 1).sum() > 0 else -1  # as a ring runs
    spacing = float(model["spacing"])
    read = Outline.linked(places, normals / np.abs(normals), [each[::way] for each in members], GAP_SPACINGS * spacing)
    rows, columns = model["thumb_shape"]
    thumb = View(bank.thumbs[model["thumb_start"] :][: rows * columns].reshape(rows, columns))
    corner, shrink = complex(model["thumb_corner"]), 0.5 ** int(model["check_level"])
    return Course.of(read, spacing / PITCH, lambda at: thumb.tones((at - corner) * shrink) > MATERIAL_THUMB)


def hear_appeals(search: Search, courses: Callable[[int], Course]) -> None:
    fits, pyramid = search.tried, search.pattern.pyramid
    if not any(LEAST_VISIBLE <= share < SETTLED_VISIBLE for share in fits["visible"].tolist()):
        return
    if np.count_nonzero(fits["fate"][fits["covers"] > 1] == Fate.ACCEPTED.value) >= PILE_FITS:
        return  # in a pile hardly any fit lies apart, and asking each would slow every frame
    found, count = appellants(search.bank, pyramid, search.ledger, (-fits["visible"]).argsort(), search.bench)
    places, heard = dict[int, list[int]](), 0
    for number, place in found[:count].tolist():
        if place != SETTLED:
            places.setdefault(place, []).append(number)
    for rivals in places.values():
        if len(rivals) == 1 and _is_sound(fits[rivals[0]]):
            continue
        if heard >= MOST_APPEALS * max(pyramid.sharp.size / 1e6, 1) or search.out_of_time():
            break
        _hear(search, {number: courses(int(fits[number]["model"])) for number in rivals})
        heard += len(rivals)
    search.clock.lap("appeal", heard)


def warm_up(search: Search) -> None:
    """Compile or load the kernels of an appeal. The search must have found a whole silhouette first."""
    fit, course = search.tried[0], course_of(search.bank, 0)
    _sight(search, fit, course).consensus()
    _hear(search, {0: course})


def _hear(search: Search, rivals: dict[int, Course]) -> None:
    """If one of the fits at a place proves a nearly whole part, all of them stay as they were judged anew."""
    bank, pyramid, numbers = search.bank, search.pattern.pyramid, list(rivals)
    fits, support = search.tried[numbers], search.ledger.support[numbers]
    for fit, borne, course in zip(fits, support, rivals.values(), strict=True):
        sight = _sight(search, fit, course).calmed()
        fit["at"], fit["turn"], _ = placing = sight.gaze.placing
        gaps = np.where(sight.in_view, (sight.fitted + sight.residuals) * (course.cell * abs(placing.turn)), np.nan)
        _rejudge(bank, pyramid, search.bar, search.pattern.backdrop, fit, borne, gaps, search.bench)
    accepted = fits["fate"] == Fate.ACCEPTED.value
    needed = np.where(bank.models["inspected"][fits["model"]], INSPECTED_SHARE, UPHELD_SHARE)
    if (accepted & (fits["visible"] > needed * (1 - fits["outside"]))).any():
        search.tried[numbers], search.ledger.support[numbers] = fits, support
        _hold_all(bank, pyramid.plane, search.ledger, np.array(numbers)[accepted])


def _is_sound(fit: Row) -> bool:
    """With no rival, so good a fit stays as it was judged."""
    accepted, exact = fit["fate"] == Fate.ACCEPTED.value, fit["exact"] > SOUND_EXACT
    return bool((accepted and fit["visible"] > SOUND_VISIBLE) or (exact and fit["visible"] > EXACT_VISIBLE))


def _sight(search: Search, fit: Row, course: Course) -> Sight:
    view = View(search.pattern.pyramid.sharp, search.pattern.pyramid.plane)
    placing = Placing(complex(fit["at"]), complex(fit["turn"]), bool(fit["flipped"]))
    return Sight.of(Gaze.at(view, placing, QUICK, course), course)


@lean_kernel
def _rejudge(
    bank: Bank, pyramid: Pyramid, bar: float, backdrop: float, fit: Row, support: Grey, gaps: Floats, bench: Bench
) -> None:
    """`gaps` are in px, outwards from each point of the work level; NaN where there is no edge."""
    model, probes = bank.models[fit.model], bench.probes
    scene = scene_of(pyramid, model.work_level, fit)
    count = aim(model, rung(bank, model, model.work_level), MOST_POINTS, fit, probes)
    look(scene, fit.at, 0, wanted_by(model, fit), probes, 0, count)
    for k in range(count):
        outward, found = times(probes.normal[k], -model.material), gaps[k] == gaps[k]
        gap = gaps[k] if found else 0.0
        edge, depth = fit.at + probes.arm[k] + times(outward, gap), times(outward, TONE_DEPTH_PX * scene.zoom)
        probes.gap[k], probes.strength[k] = -model.material * gap / scene.zoom, READ_STRENGTH * found
        probes.grey[k], probes.beside[k] = tone_of(scene, edge - depth), tone_of(scene, edge + depth)
    solve(count, scene.zoom, model, CUTOFFS_PX[0], CUTOFFS_PX[1], fit, bench)
    forget_verdict(fit)
    fit.fate, fit.soft = judge(bank, pyramid, bar, backdrop, fit, support, bench), True


@lean_kernel
def _hold_all(bank: Bank, plane: Plane, ledger: Ledger, numbers: Ints) -> None:
    for number in numbers:
        hold(bank, plane, ledger, number)
