import numpy as np
import pytest
import shapely

from lineament import Library, LineamentError, Pose, pickable
from lineament.model.pick_points import PickPoint
from lineament_tools import simulation
from lineament_tools.simulation import Part, Placed
from lineament_tools.simulation.robot_cell import write_dxf

PLATE = Part("plate", shapely.box(-70, -40, 70, 40) - shapely.box(40, -40, 70, -15) - shapely.Point(-40, 10).buffer(12))
NUT = simulation.nut(90)
UNKNOWN = Part("unknown", shapely.box(-7, -5, 7, 5))


@pytest.fixture(scope="module")
def library(tmp_path_factory):
    folder = tmp_path_factory.mktemp("picks")
    library = Library(folder / "parts.db", create=True)
    picks = {"plate": ["cup=15,-5 cup 10mm", "sides=0,0 angle 90 jaws 45 5x15mm"], "nut": ["a=0,16 angle 90 box 80x20"]}
    for name, part in (("plate", PLATE), ("nut", NUT)):
        drawn = shapely.transform(part.shape, lambda points: points * (0.5, -0.5))
        library.teach(name, write_dxf(folder / "a.dxf", drawn), px_per_mm=2, picks=picks[name])
    return library


def find_parts(library, *placed, **options):
    result = library.find(simulation.photograph(placed, (400, 300)), **options)
    return {part.model: part for part in result.detections}


def free_picks(part):
    return {pick.name for pick in part.picks if pick.free}


@pytest.mark.parametrize(
    ("text", "canonical"),
    [
        ("a=1,2", "a=1,2"),
        ("my grip = -1.5, 2e1  Angle -90° CUP 8 mm", "my grip=-1.5,20 angle -90 cup 8mm"),
        ("a=jaws 30 4x12mm reversible", "a=origin jaws 30 4x12mm reversible"),
        ("a=box 10 × 20 5,6", "a=5,6 box 10x20px"),
    ],
)
def test_a_pick_point_reads_and_prints(text, canonical):
    assert str(PickPoint.parse(text)) == canonical
    assert PickPoint.parse(canonical) == PickPoint.parse(text)


@pytest.mark.parametrize(
    "text", ["1,2", "a=", "a=1", "a=1,2 3,4", "a=cup 0", "a=cup 2,5mm", "a=box 5", "a=box 5mm x 4px", "a=1e999,0"]
)
def test_a_wrong_pick_point_is_refused(text):
    with pytest.raises(LineamentError, match="pick point"):
        PickPoint.parse(text)


def test_a_lone_part_has_clearance_despite_its_shadow(library):
    pose = Pose(200, 150, 30)
    plate = find_parts(library, Placed(PLATE, pose))["plate"]
    cup, sides = plate.picks
    assert (cup.x, cup.y, cup.angle, sides.angle) == pytest.approx((*pose.place((30, 10)), 30, 120), abs=0.1)
    assert cup.free and sides.free and plate.on_top and pickable(plate)


@pytest.mark.parametrize(
    "other", [Placed(NUT, Pose(200, 240)), Placed(UNKNOWN, Pose(200, 202))], ids=["known", "unknown"]
)
def test_anything_beside_the_part_blocks_the_jaws(library, other):
    plate = find_parts(library, Placed(PLATE, Pose(200, 150)), other)["plate"]
    assert plate.on_top
    assert free_picks(plate) == {"cup"}


def test_the_frames_border_blocks_the_jaws(library):
    assert free_picks(find_parts(library, Placed(PLATE, Pose(200, 48)))["plate"]) == {"cup"}


def test_the_upper_part_comes_first_and_occludes_the_cup(library):
    pile = Placed(PLATE, Pose(160, 130)), Placed(NUT, Pose(222, 178, 10), intensity=120)
    parts = find_parts(library, *pile, order="pick")
    assert [(name, part.on_top) for name, part in parts.items()] == [("nut", True), ("plate", False)]
    assert "cup" not in free_picks(parts["plate"])
    assert not pickable(parts["plate"])
    assert list(find_parts(library, *pile, order="pick", max_detections=1)) == ["nut"]


def test_of_two_silhouettes_that_overlap_neither_is_on_top(library):
    parts = find_parts(library, Placed(PLATE, Pose(160, 130)), Placed(NUT, Pose(262, 150)))
    assert [part.on_top for part in parts.values()] == [False, False]


@pytest.mark.parametrize(
    ("angle", "wrist", "expected_angle"), [(10, 0, -20), (50, 0, 20), (10, 170, 160), (10, -90, -80)]
)
def test_symmetry_gives_the_smallest_rotation_of_the_wrist(library, angle, wrist, expected_angle):
    (pick,) = find_parts(library, Placed(NUT, Pose(200, 150, angle)), wrist_deg=wrist)["nut"].picks
    assert (pick.x, pick.y, pick.angle) == pytest.approx(
        (*Pose(200, 150, expected_angle).place((32, 0)), expected_angle), abs=0.15
    )


def test_a_free_equivalent_pick_beats_a_smaller_rotation(library):
    obstacle = Placed(UNKNOWN, Pose(*Pose(200, 150, -20).place((62, 0))))
    (pick,) = find_parts(library, Placed(NUT, Pose(200, 150, 10)), obstacle)["nut"].picks
    assert (pick.free, pick.angle) == (True, pytest.approx(40, abs=0.15))


def heap(seed):
    """Return unknown things around the frame's middle, some lighter and some darker than the plate."""
    rng, shapes = np.random.default_rng(seed), simulation.parts(8, size=110, first=40)
    poses = (Pose(*rng.uniform((90, 70, 0), (310, 230, 360)).tolist()) for _ in shapes)
    greys = (25, 120, 35, 150, 110, 20, 130, 30)
    return [Placed(*each, intensity=grey) for *each, grey in zip(shapes, poses, greys, strict=True)]


@pytest.mark.parametrize("seed", range(4))
def test_a_part_on_a_heap_of_unknown_things_is_on_top_and_its_cup_is_free(library, seed):
    plate = find_parts(library, *heap(seed), Placed(PLATE, Pose(200, 150, 25 * seed)))["plate"]
    assert plate.on_top
    assert free_picks(plate) == {"cup"}


@pytest.mark.parametrize("intensity", [25, 70, 82, 130])
@pytest.mark.parametrize("seed", range(2))
def test_a_part_under_an_unknown_thing_of_any_grey_is_not_on_top(library, seed, intensity):
    occluder = Placed(simulation.disc(80), Pose(140, 180), intensity=intensity)
    parts = find_parts(library, *heap(seed), Placed(PLATE, Pose(200, 150)), occluder, order="pick")
    assert not any(part.on_top for part in parts.values())
