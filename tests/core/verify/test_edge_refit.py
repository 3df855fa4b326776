"""The edge refit, on sheet metal whose hard shadows pull the edge search off the part's own edges."""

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
from lineament_tools.studies.inspection_sheet_metal import PART_COUNT, simulate_case, write_part_drawing

SHADOWED_SEEDS = 800193, 800280, 800411, 800666, 800823, 800947, 800987, 801379, 801687, 801759


@pytest.fixture(scope="module")
def similar_parts(tmp_path_factory):
    """Return a station of sheet-metal parts, half of which are blanks that differ by one to three millimetres."""
    folder = tmp_path_factory.mktemp("similar_parts")
    library = Library(folder / "parts.db", create=True)
    for index in range(PART_COUNT):
        library.teach(str(index), write_part_drawing(folder / "part.dxf", index), px_per_mm=2.5)
    return library.station()


@pytest.mark.parametrize("seed", [*SHADOWED_SEEDS, 801453, 801541, 801653, 801756])
def test_a_part_beside_its_hard_shadow_is_found_once_and_named(similar_parts, seed):
    scene = simulate_case(seed)
    result = similar_parts.find(scene.photo.image)
    (part,) = result.detections
    assert part.model == str(scene.index)
    assert math.dist((part.x, part.y), scene.photo.place(0, 0)) < 2
    assert not result.unknown


@pytest.mark.parametrize(
    ("seed", "defect", "across_px"),
    [(2002251, None, 200), (2000736, "missing_hole", 200), (2000004, "extra_hole", 900), (2000035, "hole_size", 900)],
)
def test_an_inspected_part_of_any_size_is_reported_once_beside_its_shadow(tmp_path, seed, defect, across_px):
    scene, library = simulate_case(seed, defect, across_px), Library(tmp_path / "parts.db", create=True)
    drawing = write_part_drawing(tmp_path / "part.dxf", scene.index)
    library.teach("part", drawing, px_per_mm=scene.px_per_mm, tolerance="1mm")
    (part,) = library.find(scene.photo.image).detections
    assert math.dist((part.x, part.y), scene.photo.place(0, 0)) < 1.5 * scene.px_per_mm
    assert part.inspection.passed == (defect is None)


def test_few_parts_are_lost_or_misnamed_in_any_lighting(similar_parts):
    found = [
        (similar_parts.find(scene.photo.image).detections, str(scene.index)) for scene in map(simulate_case, range(190))
    ]
    assert sum([part.model for part in parts] == [name] for parts, name in found) >= 187
    assert sum(part.model != name and not part.ambiguous for parts, name in found for part in parts) <= 1


def test_a_still_part_is_refitted_once(similar_parts):
    image, tracker = simulate_case(SHADOWED_SEEDS[1]).photo.image, Tracker()
    first, second = (similar_parts.find(image, tracker=tracker) for _ in range(2))
    assert first.stages["edge_refit"].count > 0
    assert "edge_refit" not in second.stages
    assert [part.track for part in second.detections] == [first.detections[0].track]


def test_parts_that_are_isolated_or_in_a_pile_are_seldom_refitted():
    parts = [simulation.part(index) for index in range(8)]
    recogniser = Recogniser(learn(part.name, simulation.teach_picture(part)) for part in parts)
    for spacing_px, max_refits in ((230, 0), (70, 2)):
        placed = [
            simulation.Placed(part, Pose(150 + spacing_px * (k % 4), 150 + spacing_px * (k // 4), 50 * k), 60 + 10 * k)
            for k, part in enumerate(parts)
        ]
        refits = recogniser.find(simulation.photograph(placed, (1000, 560))).stages.get("edge_refit")
        assert (refits.count if refits else 0) <= max_refits


@pytest.mark.parametrize("seed", range(6))
def test_a_scratch_on_the_background_is_no_slit_in_a_part_of_the_same_intensity(seed):
    dome = shapely.Point(0, 0).buffer(65) & shapely.box(-70, -70, 70, -3)
    slit = shapely.union_all([dome, shapely.box(-75, 3, 75, 15), shapely.box(-65, -4, -58, 4)])
    picture = simulation.teach_picture(simulation.Part("slit", affinity.translate(slit, 0, 25)))
    recogniser = Recogniser([learn("slit", picture, options=MatchOptions(polarity="any"))])
    rng = np.random.default_rng(seed)
    image = np.full((400, 400), 120, np.float32)
    end = (130 * np.exp(1j * rng.uniform(0, 7, 1))).view(float)
    cv2.line(image, *np.int32([200 - end, 200 + end]).tolist(), float(rng.choice([85, 155])), 5)
    image = cv2.GaussianBlur(image + rng.normal(0, 12, image.shape), (0, 0), 1.5) + rng.normal(0, 4, image.shape)
    assert not recogniser.find(image.astype(np.uint8)).detections
