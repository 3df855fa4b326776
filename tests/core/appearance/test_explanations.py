"""`explain` tells the truth about models that are matched by their appearance or their colour."""

import cv2
import numpy as np
import pytest

from lineament import Library, SearchOptions
from lineament.explain.diagnosis import explain
from tests.core.appearance.shaded import bolt, box_of, pin, scene, tee
from tests.core.appearance.test_colour import OUTLINE, TAB, picture_of

AT = (200, 170)


@pytest.fixture
def library(tmp_path):
    return Library(tmp_path / "parts.db", create=True)


def teach(library, shape, **options):
    example = box_of(shape)
    library.teach(shape.__name__, example.picture, origin=example.origin, replace=True, **options)


def shot(shape, angle=140):
    return scene([(shape, *AT, angle)], (400, 340))[0]


def told(library, picture, **question):
    findings = explain(library, picture, **question).findings
    return [(each.model, *(reason.cause for reason in each.reasons)) for each in findings]


@pytest.mark.parametrize("angle", [-100, 20, 140])
def test_a_part_is_called_found_just_when_it_is_reported(library, angle):
    teach(library, bolt)
    assert told(library, shot(bolt, angle)) == [("bolt",)]
    for other in (tee, pin):
        assert not library.find(shot(other, angle)).detections
        assert told(library, shot(other, angle), model="bolt", at=AT) in ([("bolt", "unlike")], [("bolt", "no_match")])


def test_a_confidence_that_is_too_low_is_the_one_that_the_search_gives(library):
    teach(library, bolt)
    (part,) = library.find(shot(bolt)).detections
    (finding,) = explain(library, shot(bolt), at=AT, options=SearchOptions(min_confidence=1 - 1e-6)).findings
    (reason,) = finding.reasons
    assert (reason.cause, reason.measured) == ("unlike", pytest.approx(part.confidence, abs=0.03))


def test_a_limit_is_named_and_the_part_is_not_called_face_down(library):
    teach(library, bolt, angle=(-20, 20))
    assert told(library, shot(bolt), model="bolt") == [("bolt", "angle")]
    teach(library, bolt)
    larger = cv2.resize(shot(bolt), None, fx=1.4, fy=1.4)
    assert told(library, larger, model="bolt") == [("bolt", "scale")]


def test_another_model_and_a_counter_example_are_named(library):
    teach(library, bolt)
    teach(library, pin)
    assert told(library, shot(pin), model="bolt", at=AT) in ([("bolt", "outdone")], [("bolt", "no_match")])
    library.add_example("bolt", box_of(tee).picture, counter=True)
    assert told(library, shot(tee), at=AT) == [("bolt", "counter_example")]


def test_another_colour_is_named_and_following_the_advice_finds_the_part(library):
    library.teach("red", picture_of(["red"]))
    green = picture_of(["green"], 50)
    assert told(library, green, at=(80, 80)) == [("red", "colour")]
    library.add_example("red", picture_of(["green"]))
    assert told(library, green, at=(80, 80)) == [("red",)]


def test_a_tab_on_a_crisp_coloured_part_is_extra_material(library):
    library.teach("red", picture_of(["red"], zoom=3))
    tabbed = picture_of(["red"], 33, zoom=3, outlines=(OUTLINE, TAB))
    assert told(library, tabbed, at=tuple(np.array(tabbed.shape[:2]) / 2)) == [("red", "extra_material")]
