"""Inspection of simulated photographs, whose generator the networks were not trained on."""

import math

import cv2
import numpy as np
import pytest
import shapely
from shapely import affinity

from lineament.inspection.inspector import inspect
from lineament.inspection.reference import Reference
from lineament.model.criteria import Tolerance
from lineament.records import Pose
from lineament_tools.simulation.camera import coverage
from lineament_tools.simulation.sheet_metal import FINISHES_AND_BACKGROUNDS
from lineament_tools.studies.inspection_plain import to_shape
from lineament_tools.studies.inspection_sheet_metal import DEFECT_KINDS, part_shape, simulate_case


def inspect_case(scene, pose_error_mm=0j):
    """Inspect a case from its true pose plus an error in millimetres, as when the search lands on a shadow."""
    origin, right = (complex(*scene.photo.place(x, 0)) for x in (0, 1))
    at = origin + pose_error_mm * scene.px_per_mm
    pose = Pose(at.real, at.imag, -np.angle(right - origin, deg=True), abs(right - origin) / scene.px_per_mm)
    tolerance = Tolerance(scene.tolerance_mm, "mm")
    return inspect(
        scene.photo.image, Reference.from_shape(to_shape(part_shape(scene.index)), scene.px_per_mm, tolerance), pose
    )


def test_good_parts_pass_in_every_look():
    failed = [
        seed
        for seed in range(4 * len(FINISHES_AND_BACKGROUNDS))
        if not inspect_case(simulate_case(seed), 1.5 * 1j ** (seed / 3)).passed
    ]
    assert len(failed) <= 1, failed


@pytest.mark.parametrize("kind", DEFECT_KINDS)
def test_defects_are_caught_named_and_placed_in_every_look(kind):
    named = 0
    for seed in range(len(FINISHES_AND_BACKGROUNDS)):
        inspection = inspect_case(scene := simulate_case(seed, kind))
        assert not inspection.passed, seed
        named += any(each.kind == kind and math.dist(scene.defect, (each.x, each.y)) < 8 for each in inspection.defects)
    assert named >= len(FINISHES_AND_BACKGROUNDS) - 2


@pytest.mark.parametrize(("across", "tight"), [(900, False), (500, True)])
def test_large_parts_with_a_wide_or_a_tight_tolerance(across, tight):
    look = "galvanised", "mat"
    assert inspect_case(simulate_case(0, None, across, tight, look), 1.5).passed
    for kind in ("missing_material", "extra_hole"):
        assert [each.kind for each in inspect_case(simulate_case(0, kind, across, tight, look), 1.5).defects] == [kind]


PLATE = shapely.box(-80, -50, 80, 50) - shapely.Point(-45, -10).buffer(15) - shapely.box(40, 10, 65, 35)


def inspect_uniform(polygon, shadow=(0, 0), intensity=110):
    """Inspect a uniform part on a background of 200, with a hard shadow of the same intensity as its top face."""
    copies = [affinity.translate(polygon, *(140 + share * np.array(shadow))) for share in np.linspace(0, 1, 8)]
    image = 200 + (intensity - 200) * coverage(shapely.union_all(copies), (0, 0), (280, 280))
    image = image + np.random.default_rng(0).normal(0, 1.5, image.shape)
    reference = Reference.from_shape(to_shape(PLATE), 1.0, Tolerance(2.5))
    return inspect(image.astype(np.uint8), reference, Pose(140, 140))


@pytest.mark.parametrize("shadow", [(4, 3), (-5, 1), (0, -4)])
def test_a_shadow_with_the_top_faces_intensity_is_no_material_but_a_longer_side_is(shadow):
    assert inspect_uniform(PLATE, shadow).passed
    assert not inspect_uniform(PLATE | shapely.box(-10, -55, 10, 55), shadow).passed
    assert not inspect_uniform(PLATE | affinity.translate(PLATE.envelope, *shadow) - PLATE.envelope).passed


@pytest.mark.parametrize("intensity", [30, 110, 250])
@pytest.mark.parametrize(
    "hole",
    [
        shapely.box(0, -10, 7, -3),
        shapely.box(-10, -20, 15, 5),
        shapely.box(-20, -35, 60, -29),
        shapely.box(-22, -40, 32, 40),
        shapely.Polygon([(0, 0), (30, -30), (-10, -25)]),
        shapely.Point(5, 0).buffer(30),
    ],
    ids=["small", "square", "slit", "window", "triangle", "large"],
)
def test_extra_holes_of_any_shape(hole, intensity):
    defects = inspect_uniform(PLATE - hole, intensity=intensity).defects
    assert {each.kind for each in defects} == {"extra_hole"}
    assert all(hole.distance(shapely.Point(each.x - 140, each.y - 140)) < 3 for each in defects)


@pytest.mark.parametrize("hole", [shapely.Point(30, 0).buffer(150), shapely.box(-250, -160, 200, 170)])
@pytest.mark.parametrize("background", [20, 160])
def test_an_extra_window_in_a_large_part_with_a_tight_tolerance(hole, background):
    sheet = shapely.box(-300, -220, 300, 220)
    image = background + (110 - background) * coverage(affinity.translate(sheet - hole, 350, 250), (0, 0), (700, 500))
    image = (image + np.random.default_rng(0).normal(0, 1.5, image.shape)).astype(np.uint8)
    (defect,) = inspect(image, Reference.from_shape(to_shape(sheet), 1.0, Tolerance(2)), Pose(350, 250)).defects
    assert defect.kind == "extra_hole"
    assert defect.size == pytest.approx(2 * math.sqrt(hole.area / math.pi), rel=0.1)


@pytest.mark.parametrize("depth", [4, 12])
def test_a_narrow_cut_is_no_dust(depth):
    (defect,) = inspect_uniform(PLATE - shapely.box(0, -60, 6, depth - 50)).defects
    assert (defect.kind, defect.size) == ("missing_material", pytest.approx(depth, abs=1))
    assert "missing_material" in [
        each.kind for each in inspect_uniform(PLATE - shapely.box(0, -60, 6, 3 * depth - 50)).defects
    ]


@pytest.mark.parametrize("intensity", [30, 110])
def test_a_notch_in_a_holes_edge_is_no_wrong_hole(intensity):
    assert [
        each.kind for each in inspect_uniform(PLATE - shapely.box(-50, 0, -40, 10), intensity=intensity).defects
    ] == ["missing_material"]


@pytest.mark.parametrize("radius", [4, 7, 12])
@pytest.mark.parametrize(("intensity", "kinds"), [(150, []), (125, []), (35, ["extra_hole"])])
def test_a_stain_that_is_far_lighter_than_a_dark_background_is_no_hole(radius, intensity, kinds):
    face, spot = (
        coverage(affinity.translate(shape, 140, 140), (0, 0), (280, 280))
        for shape in (PLATE, shapely.Point(5, 0).buffer(radius))
    )
    image = cv2.GaussianBlur(35 + (190 - 35) * face + (intensity - 190) * spot, (0, 0), 0.8)
    image = (image + np.random.default_rng(0).normal(0, 2, image.shape)).astype(np.uint8)
    inspection = inspect(image, Reference.from_shape(to_shape(PLATE), 1.0, Tolerance(2.5)), Pose(140, 140))
    assert [each.kind for each in inspection.defects] == kinds
