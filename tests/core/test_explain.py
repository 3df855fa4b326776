"""Each way to lose a part gets its own cause, and following the advice finds the part."""

import json
import re
from dataclasses import replace

import numpy as np
import pytest
import shapely

from lineament import Lesson, Library, LineamentError, MatchOptions, Optics, PictureSource, Pose, SearchOptions
from lineament.explain.diagnosis import explain
from lineament.explain.reasons import scale_error_is_within_rim, unverified_reason
from lineament.explain.rejections import rejection_reason
from lineament.explain.search_trace import SearchTrace
from lineament.files.pictures import read_picture, write_picture
from lineament.refine.hypotheses import PROPOSAL, Status
from lineament_tools import simulation
from lineament_tools.simulation import Look, Placed

SIZE, AT = (400, 320), (200.0, 160.0)
LYING = Pose(*AT, 70)


@pytest.fixture(scope="module")
def many():
    return simulation.parts(40, size=120)


@pytest.fixture(scope="module")
def part(many, library):
    """Return a part with no symmetry, whose mirror image is another shape."""
    return next(
        one
        for one in many
        if Placed(one, Pose(0, 0)).shape.hausdorff_distance(Placed(one, Pose(0, 0, flipped=True)).shape) > 10
        and next(library.models([one.name])).symmetry == 1
        and not library.find(shot(one, replace(LYING, flipped=True))).detections
    )


@pytest.fixture(scope="module")
def library(many, tmp_path_factory):
    library = Library(tmp_path_factory.mktemp("explain") / "parts.db", create=True)
    library.teach_all(Lesson(one.name, PictureSource.framed(simulation.teach_picture(one))) for one in many)
    return library


def shot(part, pose=LYING, look=None):
    return simulation.photograph([Placed(part, pose)], SIZE, look, seed=1)


def causes(finding):
    return [reason.cause for reason in finding.reasons]


LOSSES = {
    "larger": (replace(LYING, scale=1.08), None, ["scale"]),
    "much smaller": (replace(LYING, scale=0.7), None, ["scale"]),
    "face down": (replace(LYING, flipped=True), None, ["flipped"]),
    "swapped": (LYING, Look(background=70, part=190), ["polarity"]),
    "faint": (LYING, Look(background=120, part=112, noise=0.5, texture=0, shadow=0, uneven=0), ["faint"]),
    "two at once": (replace(LYING, scale=1.2, flipped=True), None, ["scale", "flipped"]),
}


@pytest.mark.parametrize("asked", ["model", "place", "both"])
@pytest.mark.parametrize("loss", LOSSES)
def test_the_cause_is_named(library, part, loss, asked):
    pose, look, expected = LOSSES[loss]
    image = shot(part, pose, look)
    assert not library.find(image).detections
    model, at = part.name if asked != "place" else None, AT if asked != "model" else None
    (finding,) = explain(library, image, model=model, at=at).findings
    assert (finding.model, causes(finding)) == (part.name, expected)
    if "scale" in expected:
        assert finding.reasons[0].measured == pytest.approx(pose.scale, abs=0.005)


@pytest.mark.parametrize(
    ("option", "taught", "pose"), [("scale", (0.98, 1.02), Pose(*AT, 70, 1.15)), ("angle", (-20, 20), LYING)]
)
def test_following_the_advice_finds_the_part(part, tmp_path, option, taught, pose):
    library, image = Library(tmp_path / "one.db", create=True), shot(part, pose)
    library.teach("part", simulation.teach_picture(part), **{option: taught})
    (finding,) = explain(library, image).findings
    assert causes(finding) == [option]
    advised = re.search(rf"--{option} (\S+):([-\d.]+)", finding.reasons[0].advice).groups()
    library.teach("part", simulation.teach_picture(part), replace=True, **{option: tuple(map(float, advised))})
    assert [each.found for each in explain(library, image).findings] == [True]


def test_a_broken_part_lacks_material_where_it_is_broken(library, part):
    left, top, right, bottom = part.shape.bounds
    cut = left + 0.25 * (right - left)
    broken = replace(part, shape=part.shape & shapely.box(cut, top, right, bottom))
    (finding,) = explain(library, shot(broken, Pose(*AT)), at=AT).findings
    assert (finding.model, causes(finding)) == (part.name, ["lacks_material"])
    assert np.median(finding.outline[~finding.seen].real) < AT[0] + cut


def test_a_look_alike_is_suppressed_by_the_part(part, tmp_path):
    library = Library(tmp_path / "two.db", create=True)
    notch = shapely.Point(part.shape.exterior.coords[0]).buffer(9)
    for name, one in (("whole", part), ("notched", replace(part, shape=part.shape - notch))):
        library.teach_all([Lesson(name, PictureSource.framed(simulation.teach_picture(one)), MatchOptions())])
    (finding,) = explain(library, shot(part), model="notched").findings
    assert causes(finding) in (["outdone"], ["extra_material"])
    assert finding.visible > 0.8


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (SearchOptions(min_score=1.0), "min_score"),
        (SearchOptions(region=(0, 0, 20, 20)), "region"),
        (SearchOptions(budget_ms=1e-6), "cut_short"),
    ],
)
def test_a_search_option_is_named(library, part, options, cause):
    assert causes(explain(library, shot(part), at=AT, options=options).findings[0]) == [cause]


def test_a_model_that_was_not_searched_for(library, many, part):
    others = SearchOptions(models=frozenset(one.name for one in many if one is not part))
    (finding,) = explain(library, shot(part), at=AT, options=others).findings
    assert (finding.model, causes(finding)) == (part.name, ["not_searched"])


def test_unknown_objects_and_empty_background_get_no_made_up_cause(library):
    for number in range(100, 104):
        (finding,) = explain(library, shot(simulation.part(number, size=120)), at=AT).findings
        look_alike = causes(finding) in (["lacks_material"], ["extra_material"]) and finding.visible >= 0.7
        assert look_alike or (finding.model, causes(finding)) == (None, ["no_match"])
    assert causes(explain(library, np.full((200, 200), 180, np.uint8)).findings[0]) == ["no_edges"]


def test_a_rotated_part_is_told_from_its_neighbours(many, tmp_path):
    library = Library(tmp_path / "upright.db", create=True)
    upright = MatchOptions(angle=(-15, 15))
    library.teach_all(
        Lesson(one.name, PictureSource.framed(simulation.teach_picture(one)), upright) for one in many[:12]
    )
    row = [Placed(many[0], Pose(90, 160)), Placed(many[1], Pose(220, 160, 90)), Placed(many[2], Pose(350, 160))]
    (finding,) = explain(library, simulation.photograph(row, (440, 320)), at=(220, 160)).findings
    assert (finding.model, causes(finding)) == (many[1].name, ["angle"])
    assert (finding.reasons[0].measured, finding.reasons[0].limit) == pytest.approx((90, 15), abs=1)


def test_an_occluded_part_has_too_little_evidence(library, part):
    """Somewhere between whole and hidden, the verifier must reject the part."""
    left, _, right, _ = part.shape.bounds
    occluder = simulation.Part("occluder", shapely.box(0, -120, 180, 120))
    for share in np.arange(0.5, 0.1, -0.04):
        over = Placed(occluder, Pose(AT[0] + left + share * (right - left), AT[1]), intensity=20)
        image = simulation.photograph([Placed(part, Pose(*AT)), over], SIZE)
        (finding,) = explain(library, image, model=part.name).findings
        if not finding.found:
            break
    assert causes(finding) == ["too_little_seen"]
    assert finding.reasons[0].measured < finding.reasons[0].limit


def test_bad_questions_are_refused(library, part):
    with pytest.raises(LineamentError, match="outside the 400×320 picture"):
        explain(library, shot(part), at=(400, 10))
    with pytest.raises(LineamentError, match="no model named 'nobody'"):
        explain(library, shot(part), model="nobody")


def test_the_command_tells_and_draws(library, part, run, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_picture("shot.png", shot(part, replace(LYING, scale=1.1)))
    told = run("explain", "--library", library.path, "shot.png", part.name)
    assert "Its size is 1.10 times the taught one, outside --scale 0.98:1.02." in told.out
    assert read_picture("shot.explained.png").shape[1] > 1600
    answer = json.loads(run("explain", "--library", library.path, "shot.png", "--at", "200,160", "--json").out)
    assert answer["findings"][0]["reasons"][0]["limit"] == 1.02


def pile(many, seed):
    return simulation.pile(many[seed : seed + 10], (440, 360), seed=seed, min_visible=0.35)


def test_a_part_lost_in_a_pile_is_not_called_defective_on_a_poor_match(library, many):
    lost = []
    for scene in (pile(many, seed) for seed in range(6)):
        found = {one.model for one in library.find(scene.image).detections}
        for one in (one for one in scene.truth if one.part.name not in found):
            lost += explain(library, scene.image, model=one.part.name).findings
    assert len(lost) >= 3
    for finding in lost:
        assert finding.visible is None or finding.visible >= 0.7 or "--tolerance" not in finding.reasons[0].advice


@pytest.fixture(scope="module")
def verified(library, part):
    """Return a function that copies a whole part's accepted hypothesis and sets the verifier's measurements in it."""
    trace = SearchTrace(library.recogniser(), Optics(), shot(part), SearchOptions())

    def with_measurements(visible=1.0, material=1, **measurements):
        (traced,) = trace.accepted
        hypothesis, header = traced.hypothesis.copy(), traced.header.copy()
        header["material"] *= material
        for key, value in measurements.items():
            hypothesis[key] = value
        return replace(traced, hypothesis=hypothesis, header=header, part=replace(traced.part, visible=visible))

    return with_measurements


def test_the_costliest_measurement_gives_the_cause(part, tmp_path):
    plate = simulation.Part("plate", shapely.box(-70, -45, 70, 45) - shapely.Point(-35, 10).buffer(12))
    library = Library(tmp_path / "one.db", create=True)
    library.teach("plate", simulation.teach_picture(plate))
    for shape, cause, words in [
        (plate.shape - shapely.Point(30, 0).buffer(7), "lacks_material", "a spot within it looks like a hole"),
        (plate.shape - shapely.box(10, 30, 35, 50), "lacks_material", "the background shows where it should"),
        (plate.shape | shapely.box(10, 30, 35, 60), "extra_material", "material of its own shade sticks out"),
        (plate.shape.envelope, "extra_material", "there is material in a hole"),
    ]:
        (finding,) = explain(library, shot(replace(plate, shape=shape)), at=AT).findings
        (reason,) = finding.reasons
        assert reason.cause == cause and f"The main doubt is that {words}" in reason.text
        assert reason.measured < reason.limit == 0.8


INTENSITIES = "contrast", "sharpness", "material_variation", "background_variation", "prevailing_background"
TEXTURED = {"material": 0, "textured": 1, "thumbnail_cells": 30} | dict.fromkeys(INTENSITIES, 0)


@pytest.mark.parametrize(
    ("measurements", "words"),
    [
        (TEXTURED | {"correlation": 0.3, "trimmed_correlation": 0.4, "missing_texture": 0.4}, "correlate by only 0.30"),
        ({"status": Status.WRONG_POLARITY}, "light and dark are swapped"),
    ],
)
def test_other_rejections_have_their_own_texts(verified, measurements, words):
    assert words in rejection_reason(verified(**{"status": Status.LOW_CONFIDENCE} | measurements), []).text


@pytest.mark.parametrize("blur_px", [9, 12])
@pytest.mark.parametrize("named", [False, True])
def test_a_part_out_of_focus_is_not_called_untaught(library, part, blur_px, named):
    image = shot(part, look=Look(blur_px=blur_px))
    (finding,) = explain(library, image, model=part.name if named else None, at=AT).findings
    assert causes(finding) == ["blurred"]
    assert finding.reasons[0].measured == pytest.approx(blur_px, rel=0.35)


def test_a_damaged_part_that_resembles_its_mirror_image_is_not_called_face_down(tmp_path):
    body = shapely.box(-70, -45, 70, 45) - shapely.Point(0, 20).buffer(12)
    plate = simulation.Part("plate", body - shapely.box(40, -50, 52, -33))
    library = Library(tmp_path / "one.db", create=True)
    library.teach("plate", simulation.teach_picture(plate))
    for damaged in (
        body - shapely.box(-60, -50, -30, -25),
        body - shapely.box(-52, -50, -40, -33) - shapely.box(0, 35, 30, 50),
    ):
        (finding,) = explain(library, shot(replace(plate, shape=damaged)), at=AT).findings
        assert not finding.found and "flipped" not in causes(finding)


@pytest.mark.parametrize(
    ("statuses", "offset", "cause"),
    [
        ([Status.PROPOSED], 0, "not_tried"),
        ([Status.PROPOSED, Status.FAILED_REFINEMENT], 0, "failed_check"),
        ([Status.SUPPRESSED], 0, "outdone"),
        ([Status.PROPOSED], 50, "not_proposed"),
    ],
)
def test_what_became_of_a_parts_own_proposal_is_told(verified, statuses, offset, cause):
    proposals = np.zeros(len(statuses), PROPOSAL)
    proposals["position"], proposals["check"], proposals["status"] = (
        verified().hypothesis["position"] + offset,
        0.4,
        statuses,
    )
    assert unverified_reason(verified(), proposals).cause == cause


def test_a_rim_accounts_for_a_little_size_but_not_for_much(verified):
    def larger(scale, rimmed):
        traced = verified(rimmed=rimmed)
        return scale_error_is_within_rim(replace(traced, part=replace(traced.part, scale=scale)), MatchOptions())

    assert [larger(1.04, True), larger(1.04, False), larger(1.4, True)] == [True, False, False]
