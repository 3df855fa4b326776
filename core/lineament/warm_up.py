"""Compiling or loading the kernels ahead of the first frame, by running every stage once on tiny samples."""

from __future__ import annotations

import importlib
from collections.abc import Iterable

import numpy as np

from lineament.calibration.reporting import map_to_frame
from lineament.extract.line_pattern import LinePattern
from lineament.extract.pyramid import build_pyramid
from lineament.geometry.plane import IDENTITY_PLANE
from lineament.learn.learn import learn
from lineament.line.empty_scene import EmptyScene, SceneComparison
from lineament.line.neighbours import gap_px
from lineament.line.silhouettes import Silhouette
from lineament.line.work_plane import RigidMotion
from lineament.model.criteria import Tolerance
from lineament.options import SearchOptions
from lineament.propose.huet.graph import nearest_graphs
from lineament.propose.huet.hierarchy import (
    Hierarchy,
    Shortlist,
    model_lines,
    nearest_in_eigenmodes,
    untrained_eigenmodes,
)
from lineament.propose.indexed.wall_erosion import erode_walls
from lineament.recogniser import Recogniser
from lineament.records import Method, Pose
from lineament.refine.hypotheses import PROPOSAL
from lineament.runtime.arrays import Grey
from lineament.track.changes import frame_shift
from lineament.track.tracker import Tracker
from lineament.verify.cascade import Thresholds, run_cascade
from lineament.verify.edge_refit import measure_edges, refit_rivals, sampled_outline_of
from lineament.verify.refit_candidates import find_refit_candidates
from lineament.verify.scorer import fitted_scorer, score_hypotheses

_PART_REGION = (0, 0, 96, 96)


def load_kernels(methods: Iterable[Method] = ("auto",), *, inspection: bool = False, appearance: bool = True) -> None:
    """Compile or load every kernel that these methods need.

    `inspection` adds those that use parts' geometry, and `appearance` the networks for shiny and coloured parts.
    """
    scene = _sample_scene()
    part = scene[:96, :96].copy()
    recogniser = Recogniser([learn("sample", part)])
    for method in methods:
        recogniser.find(scene, SearchOptions(method))
    recogniser.find(part, SearchOptions(models=frozenset()))  # A part that was not chosen gets a bounding box.
    _run_hierarchy(recogniser.proposers.hierarchy)
    _run_edge_refit(recogniser, part)
    _run_tracker(recogniser, part)
    map_to_frame(IDENTITY_PLANE, 0j, 1j)
    if appearance:
        _run_appearance(part)
    if inspection:
        erode_walls(LinePattern(build_pyramid(part), 1.0), np.ones((1, 1), np.uint8), 1.0)
        _run_inspection()
        _run_layout(part)
        importlib.import_module("lineament.picking.picker")


def compile_later_stages() -> None:
    """Compile those kernels of the later stages that need no learnt model.

    A second process runs this while the first compiles the kernels that learn, and they share the cache.
    The calls have no rows to work on, because only the types of their arguments matter.
    """
    scene, recogniser = _sample_scene(), Recogniser([])
    search = recogniser.start_search(scene, SearchOptions())
    bank, pyramid, table, scratch = search.bank, search.pattern.pyramid, search.table, search.scratch
    no_rows, thresholds = np.zeros(0, np.int64), Thresholds(0.0, 0.0, search.verifier, 0, 0)
    run_cascade(bank, pyramid, np.zeros(0, PROPOSAL), no_rows, thresholds, table, scratch)
    search.suppress_non_maxima()
    search.refine_accepted()
    refit_rivals(search, {})
    find_refit_candidates(bank, pyramid, table, no_rows, scratch)
    _run_inspection()
    _run_tracker(recogniser, scene[:96, :96])


def _sample_scene() -> Grey:
    """Return a frame with an L-shaped part in its top left corner, and an unknown object beside that."""
    scene = np.full((256, 192), 200, np.uint8)
    scene[20:70, 24:50] = scene[50:70, 24:80] = scene[30:60, 120:170] = 50
    scene[128:160] = scene[192:224] = 120  # These bands leave the frame, so the search also traces flat regions.
    return scene


def _run_hierarchy(hierarchy: Hierarchy) -> None:
    """Run the levels of Huet's hierarchy that a library of one model never reaches."""
    twice = Shortlist(np.zeros(2, np.int64), np.zeros(2, np.bool_), np.ones(2))
    query, modes = nearest_graphs(model_lines(hierarchy.bank, twice.models)).pattern(0), untrained_eigenmodes()
    nearest_in_eigenmodes(hierarchy.roots[0], modes.axes, modes.offsets, modes.weights, hierarchy.live[:0], 1)
    hierarchy.match_and_align(query, hierarchy.rank_by_hausdorff(query, twice, 1))


def _run_edge_refit(recogniser: Recogniser, part: Grey) -> None:
    """Force an edge refit, which a clean part does not need."""
    search, outline = recogniser.start_search(part, SearchOptions()), sampled_outline_of(recogniser.bank, 0)
    recogniser.run(search)
    measure_edges(search, search.hypotheses[0], outline).consensus_pose()
    refit_rivals(search, {0: outline})
    find_refit_candidates(search.bank, search.pattern.pyramid, search.table, np.zeros(0, np.int64), search.scratch)
    score_hypotheses(fitted_scorer(), search.hypotheses.copy(), search.scratch)  # Only `explain` calls this.


def _run_tracker(recogniser: Recogniser, part: Grey) -> None:
    """Follow a part that moves as on a belt."""
    frame, tracker = np.pad(part, ((0, 0), (0, 224)), mode="edge"), Tracker()
    for shift_px in (0, 3, 6):
        tracker.find(recogniser, np.roll(frame, shift_px), SearchOptions(region=_PART_REGION))
    frame_shift(IDENTITY_PLANE, 0j, 0j)


def _run_appearance(part: Grey) -> None:
    """Teach and find a red part, which is matched by its appearance too."""
    red = np.dstack([part, part, np.full_like(part, 200)])
    Recogniser([learn("sample", red)]).find(red)


def _run_inspection() -> None:
    """Inspect a square that has a notch and an extra hole."""
    from lineament.inspection.inspector import inspect  # A station that inspects nothing never imports these.
    from lineament.inspection.reference import Reference

    picture = np.pad(np.zeros((40, 40), np.uint8), 12, constant_values=255)
    reference = Reference.from_picture(picture, Tolerance(2))
    picture[12:18, 25:40] = picture[30:38, 28:36] = 255
    for x in (31.5, 36):  # The second pose is so far off that it needs the thorough network.
        inspect(picture, reference, Pose(x, 31.5))


def _run_layout(part: Grey) -> None:
    """Measure a gap, and compare a picture that holds a part with its empty scene."""
    disc = Silhouette.of(lambda points: np.abs(points) < 8, 0j, 8, 2)
    placed = disc, disc.placed(0j, 1 + 0j, False)
    gap_px(placed, placed)
    SceneComparison(EmptyScene(np.full_like(part, 200)), part, RigidMotion()).shows_object(_PART_REGION, [placed])
