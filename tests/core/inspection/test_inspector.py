import math

import cv2
import numpy as np
import pytest
import shapely
from shapely import affinity

from lineament.calibration.camera import apply_homography
from lineament.edge_network import prediction, sampler
from lineament.errors import LineamentError
from lineament.inspection.inspector import inspect, inspect_all
from lineament.inspection.reference import Reference
from lineament.learn.learn import learn
from lineament.model.criteria import Tolerance, parse_gauges
from lineament.options import MatchOptions
from lineament.recogniser import Recogniser
from lineament.records import Pose
from lineament_tools.simulation import CLEAN, Look, Part, Placed, photograph, teach_picture
from lineament_tools.simulation.camera import coverage
from lineament_tools.studies.inspection_plain import DEFECT_KINDS, FRAME_SIZE, simulate_and_inspect, to_shape
from tests.core.truth import tilted_plane

BODY = shapely.Polygon([(-80, -50), (80, -50), (80, 20), (50, 50), (-80, 50)])
BORE = shapely.Point(-45, -10).buffer(15, quad_segs=64)
PIN = shapely.Point(45, -20).buffer(6, quad_segs=64)
WINDOW = shapely.box(-10, 10, 20, 30)
PLATE = BODY - BORE - PIN - WINDOW
POSE = Pose(140.3, 139.6, 31.0)
GAUGES = {
    "bore=diameter hole@-45,-10 29.8:30.2": 30,
    "pin=diameter hole@45,-20 11.8:12.2": 12,
    "pitch=distance hole@-45,-10 hole@45,-20 90:91": math.hypot(90, 10),
    "margin=distance hole@-45,-10 edge@0,-50 39:41": 40,
    "window=distance hole@0,20 edge@-80,0 84:86": 85,
    "length=distance edge@-80,0 edge@80,0 159:161": 160,
    "chamfer=angle edge@80,0 edge@65,35 134:136": 135,
}


def render_front_lit(polygon, pose, seed):
    """Render brushed grey metal on a bright background, with a side wall and a shadow that is as dark as the part."""
    rng = np.random.default_rng(seed)
    shape = Placed(Part("part", polygon), pose).shape
    top = coverage(shape, (0, 0), FRAME_SIZE)
    bottom = coverage(affinity.translate(shape, 1.5, 1.0), (0, 0), FRAME_SIZE)
    solid = np.maximum(top, bottom)
    image = 200 * (1 - 0.45 * cv2.GaussianBlur(np.roll(solid, (2, 2), (1, 0)), (0, 0), 2))
    image += solid * (95 - image)
    brushing = cv2.GaussianBlur(rng.standard_normal(FRAME_SIZE), (0, 0), 8, sigmaY=0.7)
    image += top * (125 + 6 * brushing / brushing.std() - image)
    return (cv2.GaussianBlur(image, (0, 0), 0.9) + 2 * rng.standard_normal(FRAME_SIZE)).clip(0, 255).astype(np.uint8)


def drawn_reference(polygon=PLATE, tolerance=2, gauges=()):
    return Reference.from_shape(to_shape(polygon), 1.0, tolerance and Tolerance(tolerance), parse_gauges(gauges))


def frame(polygon=PLATE, pose=POSE, look=None, others=(), seed=0):
    return photograph([Placed(Part("plate", polygon), pose), *others], FRAME_SIZE, look, seed)


def kinds(inspection):
    return [defect.kind for defect in inspection.defects]


@pytest.mark.parametrize("taught", ["drawing", "picture"])
def test_good_parts_pass_under_shadow_walls_grain_dust_and_glare(taught):
    for seed in range(100):
        inspection = simulate_and_inspect(seed, taught=taught)[0]
        assert inspection.passed, seed
        assert inspection.deviation <= 2, seed


@pytest.mark.parametrize("taught", ["drawing", "picture"])
@pytest.mark.parametrize("kind", DEFECT_KINDS)
def test_a_defect_of_one_and_a_half_tolerances_is_named_and_placed(kind, taught):
    for seed in range(12):
        inspection, place, _ = simulate_and_inspect(seed, kind, taught=taught)
        assert not inspection.passed
        assert kinds(inspection) == [kind], seed
        assert math.dist(place, (inspection.defects[0].x, inspection.defects[0].y)) < 6


@pytest.mark.parametrize(
    ("polygon", "kind", "size"),
    [
        (PLATE - shapely.box(-20, -60, 0, -46), "missing_material", 4),
        (PLATE - shapely.box(-20, -60, 0, -25), "missing_material", 25),
        (PLATE | shapely.box(-20, -70, 0, -40), "extra_material", 20),
        (PLATE - shapely.box(0, 27, 8, 34), "missing_material", 4),
        (PLATE | PIN.buffer(1), "missing_hole", 12),
        (PLATE - shapely.Point(10, -25).buffer(9), "extra_hole", 18),
        (BODY - BORE - WINDOW - affinity.translate(PIN, 0, 4), "shifted_hole", 4),
        (BODY - BORE - WINDOW - affinity.translate(PIN, 0, 14), "shifted_hole", 14),
        (PLATE - BORE.buffer(5), "hole_size", 5),
        (BODY - BORE - PIN - WINDOW.buffer(-5), "hole_size", 5),
    ],
    ids=range(10),
)
@pytest.mark.parametrize("look", [Look(), Look(background=40, part=200)])
def test_a_defects_size_is_measured(polygon, kind, size, look):
    inspection = inspect(frame(polygon, look=look), drawn_reference(), POSE)
    assert [(defect.kind, defect.size) for defect in inspection.defects] == [(kind, pytest.approx(size, abs=0.5))]


@pytest.mark.parametrize("angle", range(0, 360, 40))
def test_wall_and_shadow_on_a_bright_background_are_no_material_and_hide_no_defect(angle):
    pose, reference = Pose(140, 140, angle), drawn_reference(tolerance=3)
    assert inspect(render_front_lit(PLATE, pose, seed=angle), reference, pose).passed
    for polygon, kind in [
        (PLATE - shapely.box(-20, -60, 0, -45.5), "missing_material"),
        (PLATE | shapely.box(-20, -54.5, 0, -40), "extra_material"),
        (PLATE | PIN.buffer(1), "missing_hole"),
    ]:
        assert kinds(inspect(render_front_lit(polygon, pose, seed=angle), reference, pose)) == [kind]


def test_a_part_that_passes_reports_no_deviation_beyond_the_tolerance():
    inspection = simulate_and_inspect(100276, "extra_hole", taught="picture")[0]  # This has glare beside the outline.
    assert inspection.deviation <= 2 or inspection.defects


def test_a_neighbouring_hole_does_not_stand_in_for_a_missing_one():
    twins = PLATE - affinity.translate(PIN, 0, 17)
    assert kinds(inspect(frame(twins | PIN.buffer(1)), drawn_reference(twins), POSE)) == ["missing_hole"]


def test_a_deviation_within_the_tolerance_passes_and_is_measured():
    inspection = inspect(frame(PLATE - shapely.box(-20, -60, 0, -48.5)), drawn_reference(), POSE)
    assert inspection.passed
    assert inspection.deviation == pytest.approx(1.5, abs=0.15)


DEVIATIONS = {
    "notch": lambda depth: PLATE - shapely.box(-20, -60, -5, depth - 50),
    "lump": lambda depth: PLATE | affinity.scale(shapely.Point(0, -50).buffer(1), 8, depth),
    "step": lambda depth: PLATE | shapely.box(-60, -50 - depth, 30, -40),
    "side": lambda depth: PLATE - shapely.box(-90, -60, 90, depth - 50),
    "shifted": lambda depth: BODY - BORE - WINDOW - affinity.translate(PIN, 0, depth),
    "bored": lambda depth: PLATE - BORE.buffer(depth),
}


@pytest.mark.parametrize("tolerance", [1, 2, 4, 8])
@pytest.mark.parametrize("name", DEVIATIONS)
def test_step_edges_are_held_closely_to_the_tolerance(name, tolerance):
    reference = drawn_reference(tolerance=tolerance)
    for seed, look in enumerate([Look(), Look(background=40, part=200)] * 2):
        pose = Pose(140.2, 139.7, 20 + 85 * seed)
        depths = tolerance + max(0.2 * tolerance, 0.3) * np.array([-1, 1])
        within, beyond = (frame(DEVIATIONS[name](depth), pose, look, seed=seed) for depth in depths)
        assert inspect(within, reference, pose).passed
        assert inspect(beyond, reference, pose).defects


@pytest.mark.parametrize("depth", [5, 5.6, 6.2, 6.8])
@pytest.mark.parametrize("name", ["bored", "side", "notch"])
def test_an_edge_that_deviates_within_a_wide_tolerance_is_no_extra_hole(name, depth):
    for angle in range(0, 360, 70):
        pose = Pose(140, 140, angle)
        assert inspect(frame(DEVIATIONS[name](depth), pose, seed=angle), drawn_reference(tolerance=8), pose).passed


@pytest.mark.parametrize("tolerance", [1, 2, 4])
def test_an_arm_that_is_slightly_bent_fails(tolerance):
    holes = shapely.MultiPoint([(-90, 0), (-30, 0)]).buffer(8)
    bar = shapely.segmentize(shapely.box(-120, -25, 120, 25) - holes, 3)
    bent = shapely.transform(bar, lambda at: at + np.outer((at[:, 0] - 20).clip(0), (0, 1.6 * tolerance / 100)))
    assert set(kinds(inspect(frame(bent), drawn_reference(bar, tolerance), POSE))) == {
        "extra_material",
        "missing_material",
    }


@pytest.mark.parametrize("tolerance", [3, 5, 8])
def test_a_corner_that_is_cut_off_fails(tolerance):
    cut = shapely.Point(-80, -50).buffer(1.5 * math.sqrt(2) * tolerance, 1)
    assert kinds(inspect(frame(PLATE - cut), drawn_reference(tolerance=tolerance), POSE)) == ["missing_material"]


@pytest.mark.parametrize(("tolerance", "more"), [(1, 1.5), (2, 3), (2, 5), (2, 9), (2, 14), (4, 6), (4, 12), (4, 20)])
@pytest.mark.parametrize("half_width", [10, 50])
@pytest.mark.parametrize("longer", [False, True])
def test_a_blank_that_is_too_long_or_wide_is_not_taken_for_one_with_a_wall(tolerance, more, half_width, longer):
    reference = drawn_reference(shapely.box(-80, -half_width, 80, half_width), tolerance)
    for back, look in ((0, CLEAN), (more / 2, CLEAN), (0, Look()), (more / 2, Look(background=40, part=200))):
        x, y = longer, not longer
        large = shapely.box(
            -80 - back * x, -half_width - back * y, 80 + (more - back) * x, half_width + (more - back) * y
        )
        assert "extra_material" in kinds(inspect(frame(large, look=look), reference, POSE))


@pytest.mark.parametrize("more", [3, 5, 9, 13, 16, 20])
@pytest.mark.parametrize("radius", [2, 3, 4, 8])
def test_a_plate_that_is_too_long_fails_whatever_its_holes(more, radius):
    holes = shapely.MultiPoint([(-50, -10), (0, 12), (45, 0)]).buffer(radius)
    nominal, long = (shapely.box(-80, -30, end, 30) - holes for end in (80, 80 + more))
    for look in (CLEAN, Look(), Look(background=40, part=200)):
        assert set(kinds(inspect(frame(long, look=look), drawn_reference(nominal), POSE))) == {"extra_material"}


@pytest.mark.parametrize("less", [3, 6, 10, 20, 40])
@pytest.mark.parametrize("half_width", [6, 10, 50])
@pytest.mark.parametrize("look", [CLEAN, Look(), Look(background=40, part=200)])
def test_a_blank_that_is_too_short_fails(less, half_width, look):
    whole, short = (shapely.box(-80, -half_width, end, half_width) for end in (80, 80 - less))
    assert "missing_material" in kinds(inspect(frame(short, look=look), drawn_reference(whole), POSE))


@pytest.mark.parametrize("tolerance", [2, 5, 8])
def test_holes_that_deviate_within_the_tolerance_pass(tolerance):
    slack = 0.75 * tolerance
    for polygon in (BODY - BORE - WINDOW - affinity.translate(PIN, 0, slack), PLATE - BORE.buffer(slack)):
        assert inspect(frame(polygon), drawn_reference(tolerance=tolerance), POSE).passed


@pytest.mark.parametrize("tolerance", [2, 5, 8])
def test_a_wide_tolerance_forgives_no_missing_or_extra_hole(tolerance):
    defective = [(PLATE | PIN.buffer(1), "missing_hole"), (PLATE - shapely.Point(0, -38).buffer(7), "extra_hole")]
    for polygon, kind in defective:
        assert kinds(inspect(frame(polygon), drawn_reference(tolerance=tolerance), POSE)) == [kind]


@pytest.mark.parametrize("tolerance", [1, 2, 4])
def test_neither_the_fitted_scale_nor_a_split_difference_hides_a_part_that_is_too_long(tolerance):
    bar, extra = shapely.box(-100, -15, 100, 15), 1.5 * tolerance
    image = frame(affinity.scale(bar, 1 + extra / 200, 1))
    inspection = inspect(image, drawn_reference(bar, tolerance), Pose(POSE.x, POSE.y, POSE.angle, 1 + extra / 200))
    assert kinds(inspection) == ["extra_material"]
    assert inspection.deviation == pytest.approx(extra, abs=0.3)


def test_a_missing_end_does_not_bias_the_pose_fit():
    inspection = inspect(
        frame(PLATE - shapely.box(75, -60, 90, 60)), drawn_reference(), Pose(POSE.x - 2, POSE.y + 1, 31.5, 0.985)
    )
    assert kinds(inspection) == ["missing_material"]
    assert inspection.deviation == pytest.approx(5, abs=0.3)


@pytest.mark.parametrize("x", [-300, 20, 70, 215])
def test_what_is_outside_the_frame_is_not_seen(x):
    pose = Pose(x, 140)
    inspection = inspect(frame(pose=pose), drawn_reference(), pose)
    assert (inspection.passed, inspection.defects) == (False, ())
    assert inspection.unseen > 0.05


@pytest.mark.parametrize("place", [(70, 0), (-45, -10), (15, -25)])
@pytest.mark.parametrize("intensity", [70, 130])
def test_what_another_part_occludes_is_not_seen(place, intensity):
    lid, pose = shapely.Point(0, 0).buffer(19), Pose(*POSE.place(place))
    image = frame(others=[Placed(Part("lid", lid), pose, intensity)])
    inspection = inspect(image, drawn_reference(), POSE, [(drawn_reference(lid, None), pose)])
    assert (inspection.passed, inspection.defects) == (False, ())
    assert inspection.unseen > 0


def test_the_part_on_top_and_a_close_neighbour_pass():
    lid = shapely.box(-20, -20, 20, 20)
    for place, intensity in [((70, 0), 130), ((104, -20), 70)]:
        pose = Pose(*POSE.place(place), POSE.angle)
        image = frame(others=[Placed(Part("lid", lid), pose, intensity)], look=Look(shadow=0))
        assert inspect(image, drawn_reference(lid), pose, [(drawn_reference(), POSE)]).passed


def test_an_unknown_object_on_the_outline_never_passes():
    for intensity in (20, 70, 130, 250):
        unknown = Placed(Part("lid", shapely.Point(0, 0).buffer(25)), Pose(*POSE.place((80, -10))), intensity)
        found = inspect(frame(others=[unknown]), drawn_reference(), POSE)
        assert not found.passed, intensity
        assert found.unseen > 0 or intensity == 70  # With the part's own intensity, it looks like extra material.


@pytest.mark.parametrize("look", [CLEAN, Look(blur_px=0), Look(), Look(background=40, part=200, blur_px=1.2)])
def test_gauges_read_to_a_twentieth_of_a_pixel(look):
    reference, rng = drawn_reference(gauges=GAUGES), np.random.default_rng(0)
    errors = []
    for seed, angle in enumerate([0, 90, *rng.uniform(-180, 180, 10)]):
        pose = Pose(*rng.uniform(139, 141, 2), angle, flipped=bool(seed % 2))
        inspection = inspect(frame(pose=pose, look=look, seed=seed), reference, pose)
        assert inspection.passed
        errors.append([reading.value for reading in inspection.gauges] - np.array(list(GAUGES.values())))
    *lengths, angle = np.sqrt(np.mean(np.square(errors), axis=0))
    assert max(lengths) < 0.05
    assert math.radians(angle) * 30 < 0.06  # This is the error over the chamfer's length.


def test_a_gauge_fails_out_of_limits_or_out_of_sight():
    reference = drawn_reference(tolerance=None, gauges=["bore=diameter hole@-45,-10 30+-0.2"])
    wide = inspect(frame(PLATE - BORE.buffer(0.25, quad_segs=64)), reference, POSE)
    assert (wide.passed, wide.defects, wide.gauges[0].value) == (False, (), pytest.approx(30.5, abs=0.06))
    assert inspect(frame(PLATE | BORE.buffer(1)), reference, POSE).gauges[0].value is None


@pytest.mark.parametrize(
    ("gauge", "message"),
    [
        ("a=diameter hole@0,20 1:2", "not round"),
        ("a=diameter hole@300,0 1:2", "from any hole"),
        ("a=distance edge@80,0 edge@0,-50 1:2", "parallel"),
        ("a=distance edge@0,-50 edge@9,-50 1:2", "same feature"),
        ("a=angle edge@45,-26 edge@0,-50 1:2", "not a straight edge"),
    ],
)
def test_a_gauge_that_does_not_fit_the_model_is_refused(gauge, message):
    with pytest.raises(LineamentError, match=f"gauge 'a'.*{message}"):
        drawn_reference(gauges=[gauge])


def test_tolerances_and_gauges_may_be_in_millimetres():
    small = to_shape(affinity.scale(PLATE, 0.25, 0.25, origin=(0, 0)))
    gauges = parse_gauges(["bore=diameter hole@-11,-2 7.5+-0.05mm"])
    reference = Reference.from_shape(small, 4.0, Tolerance.parse("0.5mm"), gauges)
    inspection = inspect(frame(PLATE - shapely.box(-20, -60, 0, -47)), reference, POSE)
    assert (inspection.defects[0].size_mm, inspection.deviation_mm) == pytest.approx((0.75, 0.75), abs=0.05)
    assert inspection.gauges[0].passed
    with pytest.raises(LineamentError, match="drawing or a calibration"):
        Reference.from_picture(teach_picture(Part("plate", PLATE)), Tolerance.parse("0.5mm"))


def test_a_picture_with_a_region_an_origin_a_mask_and_gauges():
    whole = frame(pose=Pose(140, 140))
    mask = np.full((130, 200), 255, np.uint8)
    mask[25:65, 125:165] = 0  # This masks the pin's hole.
    gauges = parse_gauges(["bore=diameter hole@95,130 30+-0.15", "length=distance edge@60,140 edge@220,140 160+-0.15"])
    reference = Reference.from_picture(
        whole[75:205, 40:240],
        Tolerance(2),
        gauges,
        origin=(20, 15),
        mask=mask,
        locate=lambda p: complex(*p) - (60 + 90j),
    )
    pose = Pose(*POSE.place((-80, -50)), POSE.angle)
    for polygon in (PLATE, PLATE | PIN.buffer(1), PLATE - PIN.buffer(6)):
        assert inspect(frame(polygon, seed=1), reference, pose).passed
    assert kinds(inspect(frame(PLATE | WINDOW.buffer(1)), reference, pose)) == ["missing_hole"]


@pytest.mark.parametrize("shape", [(1, 1), (2, 50), (40, 40)])
def test_a_picture_without_an_outline_cannot_be_inspected(shape):
    blank = np.full(shape, 90, np.uint8)
    assert not Reference.from_picture(blank).inspected
    with pytest.raises(LineamentError, match="too little clear outline"):
        Reference.from_picture(blank, Tolerance(2))


def test_a_blank_or_tiny_frame_does_not_pass():
    for shape in [(2, 2), FRAME_SIZE]:
        assert not inspect(np.full(shape, 128, np.uint8), drawn_reference(), POSE).passed


def test_under_a_tilted_camera_the_plane_is_measured_and_defects_are_placed_in_the_frame():
    tilt = np.array([[1.05, 0.08, -10], [0.02, 0.9, 12], [3e-4, 1e-4, 1]])
    plane, reference = tilted_plane(FRAME_SIZE, tilt), drawn_reference(gauges=list(GAUGES)[2:3])
    good, bad = (
        cv2.warpPerspective(frame(each), tilt, FRAME_SIZE, borderValue=190)
        for each in (PLATE, PLATE | WINDOW.buffer(1))
    )
    inspection = inspect(good, reference, POSE, plane=plane)
    assert inspection.passed
    assert inspection.gauges[0].value == pytest.approx(math.hypot(90, 10), abs=0.05)
    [defect] = inspect(bad, reference, POSE, plane=plane).defects
    assert complex(defect.x, defect.y) == pytest.approx(apply_homography(tilt, complex(*POSE.place((5, 20)))), abs=0.3)


@pytest.mark.parametrize("look", [Look(), Look(background=40, part=200)])
@pytest.mark.parametrize("flipped", [False, True])
def test_a_part_from_a_drawing_is_found_and_then_failed(look, flipped):
    picture, origin = to_shape(PLATE).render(1.0)
    model = learn("plate", picture, origin=origin, options=MatchOptions(polarity="any", flip=True, inspected=True))
    pose = Pose(POSE.x, POSE.y, POSE.angle, flipped=flipped)
    for polygon, expected in [(PLATE, []), (PLATE | BORE.buffer(1), ["missing_hole"])]:
        image = frame(polygon, pose, look)
        [part] = inspect_all(image, Recogniser([model]).find(image).detections, lambda name: drawn_reference())
        assert (part.x, part.y, part.angle) == pytest.approx((pose.x, pose.y, pose.angle), abs=0.15)
        assert (part.inspection.passed, kinds(part.inspection)) == (not expected, expected)


@pytest.mark.parametrize("seed", [700019, 700085, 700330])
def test_glare_hides_no_extra_hole(seed):
    assert kinds(simulate_and_inspect(seed, "extra_hole")[0]) == ["extra_hole"]


@pytest.mark.parametrize("wall_px", [3, 5, 8])
def test_an_extra_hole_close_to_a_corner_fails(wall_px):
    blank = (shapely.box(-100, -70, 100, 70) - shapely.Point(-40, 0).buffer(15)).buffer(-12).buffer(12)
    good = Part("blank", blank)
    reference = Reference.from_picture(teach_picture(good), Tolerance(3))
    holed = Part("holed", blank - shapely.Point(91 - wall_px, 61 - wall_px).buffer(9))
    for angle in range(0, 360, 50):
        pose = Pose(139.5, 139.5, angle)
        found = inspect(photograph([Placed(holed, pose)], (280, 280)), reference, pose)
        (defect,) = found.defects
        assert math.dist((defect.x, defect.y), pose.place((91 - wall_px, 61 - wall_px))) < 18


@pytest.mark.parametrize("look", [CLEAN, Look(shadow=0), Look(background=40, part=200)])
def test_strong_step_edges_need_no_network_but_a_spot_among_them_does(look, monkeypatch):
    networks_run = []
    monkeypatch.setattr(
        sampler,
        "predict",
        lambda architecture, *rest: networks_run.append(architecture.name) or prediction.predict(architecture, *rest),
    )
    assert inspect(frame(look=look), drawn_reference(), POSE).passed
    assert not networks_run
    assert kinds(inspect(frame(PLATE - shapely.Point(10, -25).buffer(3), look=look), drawn_reference(), POSE)) == [
        "extra_hole"
    ]
    assert networks_run[0] == "quick"
