"""Sheet metal under hard shadows, whose edges draw the search off the part's own."""

import math

import cv2
import numpy as np
import pytest
import shapely
from shapely import affinity

from lineament import Library
from lineament.learn.learn import learn
from lineament.options import MatchOptions
from lineament.recogniser import Recogniser
from lineament.records import Pose
from lineament.track.tracker import Tracker
from lineament_tools import simulation
from lineament_tools.studies.inspection_sheet_metal import PARTS, case, drawing

SHADOWED = 800193, 800280, 800411, 800666, 800823, 800947, 800987, 801379, 801687, 801759


@pytest.fixture(scope="module")
def siblings(tmp_path_factory):
    """Half of them are blanks that differ by a millimetre or three."""
    folder = tmp_path_factory.mktemp("siblings")
    library = Library(folder / "parts.db", create=True)
    for index in range(PARTS):
        library.teach(str(index), drawing(folder / "part.dxf", index), px_per_mm=2.5)
    return library.station()


@pytest.mark.parametrize("seed", [*SHADOWED, 801453, 801541, 801653, 801756])
def test_a_part_beside_its_hard_shadow_is_found_once_and_named(siblings, seed):
    one = case(seed)
    result = siblings.find(one.photo.image)
    (part,) = result.detections
    assert part.model == str(one.index)
    assert math.dist((part.x, part.y), one.photo.place(0, 0)) < 2
    assert not result.unknown


def test_few_parts_are_lost_or_misnamed_in_any_look(siblings):
    found = [(siblings.find(one.photo.image).detections, str(one.index)) for one in map(case, range(190))]
    assert sum([part.model for part in parts] == [name] for parts, name in found) >= 187
    assert sum(part.model != name and not part.ambiguous for parts, name in found for part in parts) <= 1


def test_a_still_part_appeals_once(siblings):
    image, tracker = case(SHADOWED[1]).photo.image, Tracker()
    first, second = (siblings.find(image, tracker=tracker) for _ in range(2))
    assert first.stages["edge_refit"].count > 0
    assert "edge_refit" not in second.stages
    assert [part.track for part in second.detections] == [first.detections[0].track]


def test_parts_that_lie_clear_or_in_a_pile_seldom_appeal():
    parts = [simulation.part(index) for index in range(8)]
    recogniser = Recogniser(learn(part.name, simulation.teach_picture(part)) for part in parts)
    for apart, most in ((230, 0), (70, 2)):
        placed = [
            simulation.Placed(part, Pose(150 + apart * (k % 4), 150 + apart * (k // 4), 50 * k), 60 + 10 * k)
            for k, part in enumerate(parts)
        ]
        appeals = recogniser.find(simulation.photograph(placed, (1000, 560))).stages.get("edge_refit")
        assert (appeals.count if appeals else 0) <= most


@pytest.mark.parametrize("seed", range(6))
def test_a_scratch_on_bare_ground_is_no_slit_in_a_part_of_the_grounds_tone(seed):
    dome = shapely.Point(0, 0).buffer(65) & shapely.box(-70, -70, 70, -3)
    slit = shapely.union_all([dome, shapely.box(-75, 3, 75, 15), shapely.box(-65, -4, -58, 4)])
    picture = simulation.teach_picture(simulation.Part("slit", affinity.translate(slit, 0, 25)))
    recogniser, rng = (
        Recogniser([learn("slit", picture, options=MatchOptions(polarity="any"))]),
        np.random.default_rng(seed),
    )
    image, end = np.full((400, 400), 120, np.float32), (130 * np.exp(1j * rng.uniform(0, 7, 1))).view(float)
    cv2.line(image, *np.int32([200 - end, 200 + end]).tolist(), float(rng.choice([85, 155])), 5)
    image = cv2.GaussianBlur(image + rng.normal(0, 12, image.shape), (0, 0), 1.5) + rng.normal(0, 4, image.shape)
    assert not recogniser.find(image.astype(np.uint8)).detections
