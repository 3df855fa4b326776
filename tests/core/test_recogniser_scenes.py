"""Tests scenes that mislead matchers: look-alikes, unknown objects, piles, borders and clutter."""

from collections import defaultdict
from dataclasses import replace
from itertools import product

import cv2
import numpy as np
import pytest
import shapely

from lineament.learn.learn import learn
from lineament.options import SearchOptions
from lineament.recogniser import Recogniser
from lineament.records import Pose
from lineament_tools import simulation
from lineament_tools.simulation import Look, Part, bar, disc, part, photograph, scene_of, washer
from tests.core.truth import (
    assert_exactly,
    at,
    circle,
    gear,
    is_right,
    missed_parts,
    names,
    pasted,
    plate,
    pose_errors,
    taught,
    texture,
    wrong_detections,
)

SIZE = (240, 240)
PLATES = [plate(holes) for holes in range(3)]
MANY = simulation.parts(60, size=120)
KEYED = Part("keyed", circle(0, 0, 50) - circle(0, 0, 14) - shapely.box(42, -6, 60, 6))
TINY, FAINT = part(61, size=24), Look(background=190, part=172, texture=1, noise=1, shadow=0)
ANGLES = range(-170, 180, 50)


@pytest.fixture(scope="module")
def library():
    return taught(*MANY)


def placed_on(placed, point, other, intensity):
    """Return another part, placed on a point of a placed part and at its angle."""
    return at(other, *placed.pose.place(point), placed.pose.angle, intensity=intensity)


@pytest.mark.parametrize("holes", range(3))
def test_the_look_alike_that_the_evidence_supports_wins(holes):
    for angle in ANGLES:
        placed = at(PLATES[holes], 120, 120, angle)
        result = taught(*PLATES).find(photograph([placed], SIZE))
        assert_exactly(result, [placed])
        assert (result.detections[0].ambiguous, result.detections[0].runner_up) == (False, None)


@pytest.mark.parametrize(("known", "shown"), [(0, 1), (0, 2), (1, 0), (1, 2), (2, 0), (2, 1)])
def test_an_untaught_look_alike_is_not_reported(known, shown):
    for angle in ANGLES:
        assert names(taught(PLATES[known]).find(photograph([at(PLATES[shown], 120, 120, angle)], SIZE))) == []


@pytest.mark.parametrize(
    "intensity",
    [
        25,
        125,
        240,
    ],
)
@pytest.mark.parametrize("holes", [1, 2])
def test_a_hidden_difference_is_ambiguous_and_names_the_runner_up(holes, intensity):
    recogniser = taught(*PLATES[1:])
    for angle in ANGLES:
        placed = at(PLATES[holes], 120, 120, angle)
        (found,) = recogniser.find(
            photograph([placed, placed_on(placed, (50, 28), disc(50), intensity)], SIZE)
        ).detections
        assert found.ambiguous, found
        assert {found.model, found.runner_up} == {"plate-1", "plate-2"}


def test_an_occluder_that_leaves_the_difference_in_view_leaves_no_doubt():
    for holes, angle in product((2, 1, 0), ANGLES):
        placed = at(PLATES[holes], 120, 120, angle)
        result = taught(*PLATES).find(photograph([placed, placed_on(placed, (-50, -30), disc(50), 125)], SIZE))
        assert_exactly(result, [placed])
        assert not result.detections[0].ambiguous


def test_a_difference_beyond_the_border_is_ambiguous():
    (found,) = taught(*PLATES).find(photograph([at(PLATES[1], 212, 120)], SIZE)).detections
    assert found.ambiguous


def test_one_part_under_two_names_is_ambiguous():
    twins = [MANY[1], replace(MANY[1], name="twin")]
    (found,) = taught(*twins).find(photograph([at(MANY[1], 120, 120, 30)], SIZE)).detections
    assert {found.model, found.runner_up} == {twin.name for twin in twins}
    assert found.confidence == pytest.approx(0.5, abs=0.02)


def test_a_nearly_symmetric_part_takes_the_right_rotation():
    for angle in range(-175, 180, 19):
        placed = at(KEYED, 120, 120, angle)
        result = taught(KEYED).find(photograph([placed], SIZE))
        assert_exactly(result, [placed], degrees=1)
        assert not result.detections[0].ambiguous


@pytest.mark.parametrize(
    "occluder",
    [
        disc(36),
        bar(30, 70),
    ],
    ids=lambda one: one.name,
)
def test_a_nearly_symmetric_part_whose_key_is_occluded_is_never_sure_of_a_wrong_rotation(occluder):
    tabbed = Part("tabbed", shapely.box(-40, -40, 40, 40) - circle(0, 0, 12) - shapely.box(32, -6, 50, 6))
    for shape in (KEYED, tabbed):
        for angle in ANGLES:
            placed = at(shape, 120, 120, angle)
            result = taught(shape).find(photograph([placed, placed_on(placed, (44, 0), occluder, 125)], SIZE))
            assert names(result) == [shape.name]
            assert wrong_detections(result, [placed]) == []


def test_an_untaught_letter_is_not_misread():
    def letter(character):
        picture = np.full((110, 110), 190, np.uint8)
        return cv2.putText(picture, character, (22, 88), cv2.FONT_HERSHEY_SIMPLEX, 3, 70, 8, cv2.LINE_AA)

    alphabet = "BCDEFGHILOPQRT"
    everything, misread = Recogniser(learn(character, letter(character)) for character in alphabet), []
    for step, character in enumerate(alphabet):
        frame = pasted(letter(character), Pose(120, 120, 47 * step), SIZE)
        assert names(everything.find(frame)) == [character]
        misread += [(character, name) for name in names(everything.updated([], [character]).find(frame))]
    assert misread == []


@pytest.mark.parametrize("neck", [16, 26, 40])
def test_a_disc_is_not_an_unknown_objects_round_lug(neck):
    untaught = Part(
        "lugged", circle(-50, 0, 20) | shapely.box(-50, -neck / 2, 20, neck / 2) | shapely.box(0, -40, 60, 40)
    )
    for angle in ANGLES:
        assert names(taught(disc(40)).find(photograph([at(untaught, 120, 120, angle)], SIZE))) == []


@pytest.mark.parametrize("polarity", ["taught", "any"])
def test_a_hole_is_not_taken_for_a_disc(polarity):
    holed = Part("holed", shapely.box(-50, -50, 50, 50) - circle(0, 0, 20))
    placed = [at(disc(40), 40, 120), at(holed, 160, 120, 15)]
    library = [disc(40)] if polarity == "taught" else [disc(40), replace(holed, symmetry=4)]
    truth = [at(shape, one.pose.x, one.pose.y, one.pose.angle) for shape, one in zip(library, placed, strict=False)]
    assert_exactly(taught(*library, polarity=polarity).find(photograph(placed, SIZE)), truth)


def test_an_unknown_objects_hole_is_not_a_disc_of_any_polarity():
    assert names(taught(disc(40), polarity="any").find(photograph([at(washer(120, 40), 120, 120)], SIZE))) == []


@pytest.mark.parametrize("teeth", [20, 23, 25])
def test_a_gear_with_another_number_of_teeth_is_not_reported(teeth):
    for angle in (5, 12):
        assert names(taught(gear(24)).find(photograph([at(gear(teeth), 120, 120, angle)], SIZE))) == []


@pytest.mark.parametrize("diameter", [6, 8, 12])
def test_an_untaught_part_with_one_more_small_hole_is_not_reported(diameter):
    for shape, x, angle in product([PLATES[0], disc(80)], (0, 10), ANGLES):
        drilled = Part("drilled", shape.shape - circle(x, 0, diameter / 2))
        assert names(taught(shape).find(photograph([at(drilled, 120, 120, angle)], SIZE))) == []


def test_plain_parts_are_told_apart():
    plain = simulation.plain_parts(24)
    recogniser = taught(*plain)
    for seed in range(4):
        scene = simulation.separate(plain[seed::4] + plain[seed * 6 : seed * 6 + 6], seed=seed)
        assert_exactly(recogniser.find(scene.image), scene.truth, degrees=1)


@pytest.mark.parametrize("angle", [0, 20, 45, 90])
def test_a_slender_bar_among_stripes_does_not_slide(angle):
    placed = at(bar(200, 4), 160.3, 159.6, angle)
    stripes = [placed_on(placed, (0, 14 * k), bar(500, 4), None) for k in (-3, -2, -1, 1, 2, 3)]
    assert_exactly(taught(placed.part).find(photograph([*stripes, placed], (320, 320))), [placed], px=0.5)


@pytest.mark.parametrize(
    "scale",
    [
        0.96,
        1.04,
        1.07,
    ],
)
def test_a_slender_part_of_another_length_is_centred_or_doubted(scale):
    for shape, angle in product([bar(300, 12), Part("rod", bar(300, 14).shape - circle(135, 0, 3))], ANGLES):
        placed = at(shape, 180, 180, angle, scale)
        assert wrong_detections(taught(shape).find(photograph([placed], (360, 360))), [placed]) == []


@pytest.mark.parametrize("gap", [3, 6])
def test_tightly_packed_diagonal_bars_are_each_found_once(gap):
    middle = at(bar(110, 14), 120, 120, 45)
    placed = [placed_on(middle, (0, (14 + gap) * k), middle.part, None) for k in range(-3, 4)]
    assert_exactly(taught(middle.part).find(photograph(placed, SIZE)), placed, px=0.5)


def test_parts_in_each_others_holes_are_all_found():
    placed = [at(washer(200, 150), 120, 120), at(washer(130, 90), 122, 119), at(part(1, size=70), 121, 120, 30)]
    assert_exactly(taught(*(one.part for one in placed)).find(photograph(placed, SIZE)), placed)


@pytest.mark.parametrize("shape", [MANY[1], MANY[5], PLATES[2], washer(60, 30), disc(50)], ids=lambda one: one.name)
def test_parts_of_one_intensity_that_touch_are_both_found(shape):
    for angle in ANGLES:
        first = at(shape, 90, 120, angle)
        places = (at(shape, x, 125, angle + 70) for x in np.arange(230, 90, -1.0))
        second = next(one for one in places if one.shape.intersects(first.shape))
        assert_exactly(taught(shape).find(photograph([first, second], (320, 240))), [first, second], px=0.5)


def test_a_tray_of_two_hundred_is_found_whole():
    shape, rng = part(1, size=44), np.random.default_rng(0)
    placed = [at(shape, 36 + 56 * (k % 20), 36 + 56 * (k // 20), rng.uniform(-180, 180)) for k in range(200)]
    result = taught(shape).find(photograph(placed, (1140, 580)))
    assert_exactly(result, placed, px=0.4, degrees=1.5)
    assert result.complete


@pytest.mark.parametrize("side", [1, 1j, -1, -1j], ids=["right", "bottom", "left", "top"])
def test_a_part_that_slides_off_the_frame_is_found_with_its_visible_share(library, side):
    measurable = shapely.box(3, 3, 236, 236)  # An edge needs a few pixels on both its sides.
    for shape in MANY[:6]:
        for shift in (80, 100, 115):
            place = 119.5 + 119.5j + side * shift
            scene = scene_of([at(shape, place.real, place.imag, 25)], SIZE)
            result = library.find(scene.image)
            if scene.truth[0].visible >= 0.5:
                assert_exactly(result, scene.truth, px=0.6, degrees=0.8)
                surely = (scene.truth[0].shape.boundary & measurable).length / shape.shape.length
                assert surely - 0.08 < result.detections[0].visible < scene.truth[0].visible + 0.08
            assert wrong_detections(result, scene.truth) == []


@pytest.fixture(scope="module")
def piles(library):
    """Return pairs of a result and its ground truth, for each kind of pile."""
    junk, scenes = simulation.parts(30, size=60, first=200), defaultdict(list)
    for seed in range(30):
        scenes["pile"].append(simulation.pile(MANY[seed::9][:6], (400, 400), seed=seed))
        scenes["deep"].append(simulation.pile(MANY[seed % 6 :: 6], (320, 320), seed=seed, min_visible=0.25))
    for seed in range(20):
        rng, grey = np.random.default_rng(seed), at(MANY[seed], 120, 120, 40 * seed, intensity=120)
        clutter = [
            at(junk[k % 30], *rng.uniform(0, 240, 2), rng.uniform(0, 360), intensity=(30, 230)[k % 2])
            for k in range(70)
        ]
        scenes["junk"].append(simulation.Scene(photograph([*clutter, grey], SIZE, seed=seed), (grey,)))
    return {kind: [(library.find(scene.image), scene.truth) for scene in scenes[kind]] for kind in scenes}


def lost_share(piles, min_visible, max_visible):
    wanted = [(result, [one for one in truth if min_visible <= one.visible <= max_visible]) for result, truth in piles]
    return sum(len(missed_parts(result, truth)) for result, truth in wanted) / sum(len(truth) for _, truth in wanted)


@pytest.mark.parametrize("kind", ["pile", "deep", "junk"])
def test_piles_give_no_wrong_report(piles, kind):
    assert [found for result, truth in piles[kind] for found in wrong_detections(result, truth)] == []


def test_a_nearly_symmetric_part_deep_in_a_pile_is_never_sure_of_a_wrong_rotation():
    frame = Part("frame", shapely.box(-50, -50, 50, 50) - shapely.box(-38, -38, 38, 38) | shapely.box(-6, -40, 6, 5))
    recogniser = taught(frame)
    for seed in range(350, 400):
        scene = simulation.pile([frame, *MANY[seed % 10 :: 10][:5]], (280, 280), seed=seed, min_visible=0.25)
        assert wrong_detections(recogniser.find(scene.image), scene.truth) == []


def test_piles_give_few_wrong_reports_that_are_marked_ambiguous(piles):
    pairs = [pair for kind in piles.values() for pair in kind]
    wrong = [found for result, truth in pairs for found in wrong_detections(result, truth, ambiguous=True)]
    assert len(wrong) <= 0.005 * sum(len(truth) for _, truth in pairs)


@pytest.mark.parametrize(
    ("kinds", "min_visible", "max_visible", "max_lost"),
    [(("pile", "deep"), 0.9, 1, 0.02), (("pile",), 0.5, 1, 0.03), (("deep",), 0.25, 0.5, 0.55)],
    ids=["on top", "half visible", "buried"],
)
def test_piles_of_small_plain_parts_lose_no_more_than_the_limits_say(piles, kinds, min_visible, max_visible, max_lost):
    assert lost_share([pair for kind in kinds for pair in piles[kind]], min_visible, max_visible) <= max_lost


def test_a_grey_part_on_lighter_and_darker_junk_is_found(piles):
    assert lost_share(piles["junk"], 1, 1) <= 0.05


def test_visible_lies_between_the_outline_that_is_on_the_background_and_that_which_is_unoccluded(piles):
    """An edge against another part is seen only where their intensities differ."""
    for result, truth in piles["pile"]:
        for found, placed in product(result.detections, truth):
            if is_right(found, placed, 2, 3):
                others = shapely.union_all([other.shape for other in truth if other is not placed]).buffer(3)
                clear = (placed.shape.boundary & shapely.box(3, 3, 396, 396)) - others
                assert clear.length / placed.shape.length - 0.08 < found.visible < placed.visible + 0.1


@pytest.mark.parametrize("arrange", [simulation.separate, simulation.pile])
@pytest.mark.parametrize("plain", [0, 24], ids=["shaped", "plain"])
def test_unknown_objects_give_no_report(library, arrange, plain):
    recogniser, false = taught(*simulation.plain_parts(plain)) if plain else library, []
    for seed in range(25):
        scene = arrange(simulation.parts(6, size=120, first=100 + 6 * seed), (480, 400), seed=seed)
        false += [(seed, found.model, found.visible) for found in recogniser.find(scene.image).detections]
    assert false == []


@pytest.mark.parametrize("size", [24, 32, 48])
def test_small_unknown_objects_give_no_report(size):
    recogniser, untaught = taught(*simulation.parts(40, size=size)), simulation.parts(40, size=size, first=40)
    frames = (photograph([at(shape, 50, 50, 20)], (100, 100)) for shape in untaught)
    assert [name for frame in frames for name in names(recogniser.find(frame))] == []


def test_a_large_frame_of_blotches_holds_no_small_part():
    assert names(taught(*simulation.parts(20, size=24, first=900)).find(texture(1000, 0, 2))) == []


@pytest.mark.parametrize("grain_px", [1.5, 3, 6, 12])
def test_blotches_give_no_report(grain_px):
    recogniser = taught(*MANY, *simulation.plain_parts(8), *simulation.parts(6, size=30, first=70))
    assert [name for seed in range(4) for name in names(recogniser.find(texture(400, seed, grain_px)))] == []


def test_a_small_part_with_a_quarter_occluded_is_found():
    lost = []
    for index in range(12):
        placed = at(part(index, size=40), 60, 60, 31 * index)
        occluders = (at(bar(60, 100), x, 60, intensity=130) for x in range(120, 60, -1))
        occluder = next(
            one for one in occluders if (placed.shape.boundary & one.shape).length > 0.25 * placed.shape.length
        )
        lost += [index] * len(
            missed_parts(taught(placed.part).find(photograph([placed, occluder], (160, 120))), [placed])
        )
    assert lost == []


@pytest.mark.parametrize("blur_px", [0.8, 2.5])
def test_a_textured_part_with_a_quarter_occluded_is_found(blur_px):
    picture = texture(100, 2, 4)
    recogniser = Recogniser([learn("print", pasted(picture, Pose(59.5, 59.5), (120, 120), blur_px=blur_px))])
    picture[:, 75:] = 30
    for angle in ANGLES:
        pose = Pose(120, 120, angle)
        (found,) = recogniser.find(pasted(picture, pose, SIZE, blur_px=blur_px)).detections
        assert max(pose_errors(found, pose)) < 1
        assert found.visible == pytest.approx(0.75, abs=0.15)


@pytest.fixture(scope="module")
def mixed(library):
    return library.updated([learn(TINY.name, simulation.teach_picture(TINY, FAINT))])


def test_a_small_faint_part_is_found_among_large_clear_models(mixed):
    placed = at(TINY, 100, 100, 30)
    assert_exactly(mixed.find(photograph([placed], SIZE, FAINT)), [placed], px=0.5, degrees=3)


def test_a_small_faint_model_does_not_spoil_the_search_for_others(mixed):
    scene = simulation.separate(MANY[:5], seed=2)
    assert_exactly(mixed.find(scene.image), scene.truth)


def test_a_small_faint_model_adds_little_work_to_a_frame_without_it(library, mixed):
    image = simulation.separate(MANY[:5], seed=2).image
    assert mixed.find(image).stages["contours"].count < 3 * library.find(image).stages["contours"].count


@pytest.mark.parametrize(("background", "metal"), [(50, 150), (220, 130)], ids=["on dark", "on white"])
def test_bare_metal_is_found_by_its_silhouette_though_reflections_cross_it(background, metal):
    shapes, rng = simulation.parts(8, size=200), np.random.default_rng(0)
    recogniser, stencil = taught(*shapes, polarity="any"), Look(background=0, part=255, texture=0, noise=0, shadow=0)
    for step, shape in enumerate(shapes):
        placed = at(shape, 160, 160, 41 * step)
        coverage = photograph([placed], (320, 320), stencil).astype(np.float32)
        coverage = np.minimum(coverage / np.percentile(coverage[coverage > 128], 20), 1)
        sheen = 35 * cv2.resize(rng.standard_normal((4, 4)), (320, 320), interpolation=cv2.INTER_CUBIC)
        frame = background + coverage * (metal + sheen - background) + rng.normal(0, 2, coverage.shape)
        assert_exactly(recogniser.find(frame.clip(0, 255).astype(np.uint8)), [placed], px=1, degrees=1)


def test_a_bar_is_not_one_side_of_an_unknown_objects_plate():
    untaught = Part("tabbed", shapely.box(-60, -60, 60, 80) | shapely.box(24, -88, 60, 80))
    for angle in ANGLES:
        assert names(taught(bar(168, 36)).find(photograph([at(untaught, 130, 130, angle)], (260, 260)))) == []


def test_a_part_on_darker_parts_is_found_though_most_of_its_edges_are_reversed():
    shape = MANY[4]
    for angle in ANGLES:
        top = at(shape, 200, 200, angle, intensity=110)
        below = at(Part("below", shapely.box(-90, -90, 15, 90)), 200, 200, intensity=30)
        assert_exactly(taught(shape).find(photograph([below, top], (400, 400))), [top], px=0.5, degrees=1)


def test_the_bore_of_a_washer_is_no_disc_whatever_shows_through_it():
    for angle in ANGLES:
        below = at(Part("below", shapely.box(-90, -90, 0, 90)), 200, 200, angle, intensity=30)
        frame = photograph([below, at(washer(100, 50), 200, 200, intensity=100)], (400, 400))
        assert names(taught(disc(50)).find(frame)) == []


def test_a_part_under_a_lighter_one_is_occluded_and_not_broken():
    shape, look = MANY[4], Look(background=130, part=70)
    for angle in ANGLES:
        placed = at(shape, 200, 200, angle)
        beneath = at(Part("beneath", shapely.box(-80, 20, 0, 90)), 200, 200, intensity=200)
        occluder = at(Part("occluder", shapely.box(25, -80, 90, 80)), 200, 200, intensity=200)
        assert names(taught(shape).find(photograph([beneath, placed, occluder], (400, 400), look))) == [shape.name]


def test_glare_that_fades_an_edge_into_the_background_is_no_missing_material():
    shape, (y, x) = MANY[4], np.mgrid[:240, :240]
    for angle in ANGLES:
        placed = at(shape, 120, 120, angle)
        frame = photograph([placed], SIZE, Look(background=200, part=60)).astype(float)
        middle = placed.shape.exterior.interpolate(0.3, normalized=True)
        glare = np.minimum(1.25 * np.exp(-((x - middle.x) ** 2 + (y - middle.y) ** 2) / 30**2), 1)
        result = taught(shape).find(np.rint(frame + glare * (200 - frame)).astype(np.uint8))
        assert_exactly(result, [placed], px=0.5, degrees=1)


def test_the_failure_budget_runs_out_on_a_frame_of_clutter_however_many_proposals_pass(library):
    result = library.updated([learn("print", texture(120, 1))]).find(texture(1500, 0, 4))
    assert names(result) == []
    assert result.stages["check"].count > 4000
    assert result.stages["verify"].count < 0.1 * result.stages["check"].count


def test_a_large_frame_is_verified_in_bands_and_answered_the_same_each_time(library):
    rng, places = np.random.default_rng(0), product(range(100, 2000, 170), range(100, 2000, 170))
    placed = [
        at(MANY[k % 60], *place + rng.uniform(-9, 9, 2), rng.uniform(-180, 180)) for k, place in enumerate(places)
    ]
    frame = photograph(placed, (2080, 2080))
    assert len(library.start_search(frame, SearchOptions()).table.bands) > 2
    results = [library.find(frame) for _ in range(4)]
    assert_exactly(results[0], placed)
    assert all(result.detections == results[0].detections for result in results)


def test_a_bar_is_not_the_limb_beside_an_unknown_objects_slot():
    body = shapely.box(-32, -7, 32, 70) - shapely.box(-26, 7, 18, 15)
    untaught = Part("slotted", body | shapely.box(20, 10, 65, 70))
    for angle in ANGLES:
        assert names(taught(bar(64, 14)).find(photograph([at(untaught, 120, 120, angle)], SIZE))) == []
