"""Zones, clearance, faces, anchors, slots and the empty scene, on rendered pictures."""

import math
from dataclasses import replace

import numpy as np
import pytest
import shapely

from lineament import EmptyScene, Job, Library, LineamentError, Pose, SearchOptions, pickable
from lineament.calibration.points import fit_points
from lineament.layout import Anchor, Conveyor, Placement, Slot, Zone, length_px
from lineament.line.teaching import teach_marks, teach_slots
from lineament_tools.simulation import Look, Part, Placed, kits, photograph, teach_picture
from lineament_tools.simulation.kits import FLANGE, LEVER, NUT, PLATE
from lineament_tools.simulation.robot_cell import RobotCell, place_in_world, write_dxf
from lineament_tools.simulation.shapes import disc

SIZE = kits.FRAME_SIZE


@pytest.fixture(scope="module")
def station(tmp_path_factory):
    with Library(tmp_path_factory.mktemp("kits") / "parts.db", create=True) as library:
        kits.teach_models(library)
        library.teach("grip", teach_picture(BAR), picks=["left=30,25 cup 6", "right=90,25 cup 6"])
        return library.station(px_per_mm=2)


BAR = Part.centred("grip", shapely.box(0, 0, 110, 30) - shapely.box(0, 0, 20, 8))


def picture(*parts):
    return photograph([Placed(part, Pose(*pose)) for part, *pose in parts], SIZE)


@pytest.fixture(scope="module")
def kit(station):
    """Return the job and the empty scene of a taught kit. The empty tray lay elsewhere than the taught kit."""
    good, empty = kits.kit("gearbox", as_taught=True).image, EmptyScene(kits.kit(None, seed=5).image)
    job = Job(anchor=Anchor(tuple(teach_marks(station.work_plane, station.find(good), ["fiducial"] * 2))))
    slots = teach_slots(station.work_plane, job, station.find(good, job=job, empty_scene=empty))
    return replace(job, slots=tuple(slots)), empty


def test_zones_count_their_parts_and_ignore_others(station):
    image = picture((LEVER, 90, 90), (LEVER, 220, 100, 30, 1, True), (NUT, 100, 240), (NUT, 500, 380), (NUT, 400, 100))
    zones = (
        Zone("left", (0, 0, 320, 480)),
        Zone("clamp", (40, 190, 120, 100), ignore=True),
        Zone("corner", polygon=((640, 200), (640, 480), (330, 480))),
    )
    result = station.find(image, job=Job(zones=zones))
    assert sorted((part.model, part.zone) for part in result.detections) == [
        *[("lever", "left")] * 2,
        ("nut", "corner"),
    ]
    left, clamp, corner = result.zones
    assert (left.count, left.face_up, left.face_down, clamp.count, corner.count) == (2, 1, 1, 0, 1)
    assert [left.fill_face_up, left.fill_face_down] == pytest.approx([LEVER.shape.area / (320 * 480)] * 2, rel=0.06)
    assert corner.fill == pytest.approx(NUT.shape.area / (310 * 280 / 2), rel=0.06)


def test_an_unknown_object_fills_its_zone_and_fails_no_verdict_outside_the_zones(station):
    image, zones = picture((NUT, 100, 100), (kits.FOREIGN, 500, 300)), (Zone("a", (0, 0, 320, 480)),)
    assert station.find(image, job=Job({"nut": 1}, zones=zones)).verdict.passed
    (zone,) = station.find(image, job=Job(zones=(Zone("b", (320, 0, 320, 480)),))).zones
    assert (zone.count, zone.unknown, zone.fill > 0.02) == (0, 1, True)


@pytest.mark.parametrize("seed", range(10))
def test_a_part_is_offered_only_with_its_clearance(station, seed):
    rng = np.random.default_rng(seed)
    clearance = [0, 12, 30][seed % 3]
    first = Placed(LEVER, Pose(320, 240, rng.uniform(-180, 180), flipped=bool(seed % 2)))
    angle, direction = rng.uniform(-180, 180), np.exp(1j * rng.uniform(0, math.tau))
    for gap, offered in ((clearance + 4, True), (clearance - 2, False)):
        for distance in np.arange(170, 0, -0.5):
            second = Placed(FLANGE, Pose(320 + distance * direction.real, 240 + distance * direction.imag, angle))
            if first.shape.buffer(gap).intersects(second.shape):
                break
        found = station.find(photograph([first, second], SIZE), job=Job(clearance=f"{clearance / 2}mm")).detections
        assert [(pickable(part), part.withheld) for part in found] == [(offered, None if offered else "clearance")] * 2


def test_an_unknown_or_unreported_neighbour_also_needs_the_clearance(station):
    image = picture((NUT, 200, 200), (kits.FOREIGN, 290, 200), (NUT, 500, 100), (LEVER, 500, 190))
    job = Job(clearance=40, zones=(Zone("off", (400, 150, 200, 100), ignore=True),))
    assert [part.withheld for part in station.find(image, job=job).detections] == ["clearance"] * 2
    assert [part.withheld for part in station.find(image, job=replace(job, clearance=3)).detections] == [None] * 2


def test_the_wanted_face_and_pick_point(station):
    image = picture((LEVER, 100, 100), (LEVER, 300, 100, 0, 1, True), (BAR, 300, 300))
    for face, flipped in (("up", False), ("down", True)):
        found = station.find(image, SearchOptions(models=frozenset(["lever"])), Job(face=face)).detections
        assert [part.flipped for part in found if pickable(part)] == [flipped]
    (part,) = filter(pickable, station.find(image, job=Job(pick="right")).detections)
    assert [(pick.name, pick.number) for pick in part.picks] == [("right", 2)]
    with pytest.raises(LineamentError, match="no model has a pick point named 'top'"):
        station.check(Job(pick="top"))


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize("fault", kits.FAULTS)
def test_each_fault_of_a_kit_is_named_wherever_the_tray_lies(station, kit, fault, seed):
    truth = kits.kit("gearbox", fault, seed)
    result = station.find(truth.image, job=kit[0], empty_scene=kit[1])
    faults = tuple(
        "uncertain" if (fault, slot.fault) == ("uncertain", "unknown") else slot.fault for slot in result.slots
    )
    assert (faults, result.verdict.passed) == (truth.slot_faults, fault == "none")
    if fault == "no_anchor":
        assert result.verdict.reasons[0] == "anchor: missing"
        assert not any(map(pickable, result.detections))
    else:
        anchor = result.anchor
        assert (anchor.x, anchor.y) == pytest.approx((truth.anchor.real, truth.anchor.imag), abs=0.2)
        assert anchor.angle == pytest.approx(truth.anchor_angle, abs=0.05)


def test_the_empty_scene_hides_pockets_under_other_light_but_no_faint_or_small_object(station, kit):
    job, empty = kit
    good = kits.kit("gearbox", seed=3).image
    assert len(station.find(good, job=job).unknown) == 5
    for gain in (0.8, 1.15):
        assert station.find((good * gain).astype(np.uint8), job=job, empty_scene=empty).verdict.passed
    spoilt = good.copy()
    spoilt[20:60, 280:340] -= 30
    assert [reason[:7] for reason in station.find(spoilt, job=job, empty_scene=empty).verdict.reasons] == ["unknown"]
    with pytest.raises(LineamentError, match="the picture is 600×480, and the empty scene is 640×480"):
        station.find(good[:, :600].copy(), job=job, empty_scene=empty)


@pytest.mark.parametrize("grey", [70, 230])
def test_a_wire_beside_a_part_in_its_pocket_is_reported_once_it_reaches_beyond_the_shadow(station, grey):
    pocket, plate = Placed(disc(170), Pose(320, 240), 155), Placed(PLATE, Pose(320, 240))
    wire = Placed(Part("wire", shapely.box(-20, -1.5, 20, 1.5)), Pose(315, 201.5), grey)  # It reaches 10 px out.
    empty = EmptyScene(photograph([pocket], SIZE))
    images = [photograph(placed, SIZE, exposure=1) for placed in ([pocket, plate], [pocket, plate, wire])]
    assert [len(station.find(image, empty_scene=empty).unknown) for image in images] == [0, 1]


def test_a_pocket_with_the_shape_of_its_part_is_no_part(station):
    pockets = [Placed(FLANGE, Pose(x, 200), 130) for x in (200, 400)]
    empty, look = EmptyScene(photograph(pockets, SIZE)), Look()
    image = photograph([*pockets, Placed(FLANGE, Pose(400, 200), 50)], SIZE, look, exposure=1)
    assert len(station.find(image).detections) == 2
    assert [round(part.x) for part in station.find(image, empty_scene=empty).detections] == [400]


def test_two_marks_must_keep_their_distance_and_several_candidates_are_ambiguous(station):
    marks = (Placement("fiducial", 100, 100), Placement("fiducial", 500, 100))
    anchor = station.find(
        picture((kits.FIDUCIAL, 100, 100), (kits.FIDUCIAL, 506, 100)), job=Job(anchor=Anchor(marks))
    ).anchor
    assert (anchor.found, anchor.fault, anchor.distance_mm) == (False, "distance", pytest.approx(203, abs=0.1))
    job = Job(anchor=Anchor((Placement("nut", 300, 200),)))
    assert station.find(picture((NUT, 200, 200), (NUT, 420, 200)), job=job).anchor.fault == "ambiguous"
    assert station.find(picture((NUT, 290, 200), (NUT, 420, 200)), job=job).anchor.x == pytest.approx(290, abs=0.2)


def test_a_zone_follows_one_part_that_the_recipe_does_not_list(station):
    zones = (Zone("beside", (330, 150, 100, 100)), Zone("fixed", (450, 350, 150, 120), follows_anchor=False))
    job = Job({"nut": 2}, zones=zones, anchor=Anchor((Placement("plate", 200, 200),)))
    image = picture((PLATE, 220, 300, 90), (NUT, 220, 120), (NUT, 380, 200), (NUT, 520, 410))
    result = station.find(image, SearchOptions(models=frozenset(["nut"])), job)
    assert result.verdict.passed
    assert {(round(part.x), part.zone, pickable(part)) for part in result.detections} == {
        (220, "beside", True), (520, "fixed", True), (220, None, False)
    }  # fmt: skip
    assert result.zones[0].polygon[0] == pytest.approx((169.5, 170.5), abs=0.5)


def test_slots_are_measured_on_the_work_plane_under_a_tilted_camera(tmp_path):
    cell = RobotCell(size=(800, 640), tilt=15)
    pixels, world = cell.calibration_points(5, 5)
    calibration = fit_points(pixels @ [1, 1j], world @ [1, 1j], cell.size).calibration
    base = shapely.box(-45, -30, 45, 30) - shapely.box(20, 10, 45, 30)
    triangle = shapely.Polygon([(30, 0), (-15, 25.98), (-15, -25.98)]) - shapely.Point(0, 0).buffer(7)
    with Library(tmp_path / "parts.db", create=True) as library:
        for name, shape in (("base", base), ("triangle", triangle)):
            library.teach(name, write_dxf(tmp_path / f"{name}.dxf", shape), calibration=calibration)
        station = library.station(calibration)

    def scene(x, y, angle, slip=0.0):
        return cell.picture(
            [place_in_world(each, x, y, angle) for each in (base, place_in_world(triangle, 120 + slip, 0, 50))]
        )

    job = Job(anchor=Anchor(tuple(teach_marks(station.work_plane, station.find(scene(380, -150, 0)), ["base"]))))
    (slot,) = teach_slots(station.work_plane, job, station.find(scene(400, -160, 10), job=job))
    job = replace(job, slots=(replace(slot, tolerance="0.5mm", tolerance_deg=1),))
    result = station.find(scene(420, -170, 65), job=job)
    assert result.verdict.passed
    assert (result.anchor.world.x, result.anchor.world.y, result.anchor.world.angle) == pytest.approx(
        (420, -170, 65), abs=0.2
    )
    assert station.find(scene(420, -170, 65, slip=1.0), job=job).slots[0].fault == "position"


def test_a_kit_with_a_fault_is_not_taught(station, kit):
    job = replace(kit[0], slots=())
    for fault, cause in (("defective", "not a good kit"), ("unknown", "would fail every kit"), ("no_anchor", "anchor")):
        found = station.find(kits.kit("gearbox", fault).image, job=job, empty_scene=kit[1])
        with pytest.raises(LineamentError, match=cause):
            teach_slots(station.work_plane, job, found)


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda: Zone("a"), "either a box or a polygon"),
        (lambda: Zone("a", polygon=((0, 0), (5, 5), (9, 9))), "enclose an area"),
        (lambda: Zone("a", (0, 0, math.inf, 5)), "finite"),
        (lambda: Zone("a\n", (0, 0, 5, 5)), "printable"),
        (lambda: Job(zones=(Zone("a", (0, 0, 5, 5)),) * 2), "two zones are named 'a'"),
        (lambda: Job(slots=tuple(Slot("m", 0, 0, name=str(n)) for n in range(257))), "at most 256 slots"),
        (lambda: Job(clearance="2 inches"), "the clearance must be a length"),
        (lambda: Job(clearance=-1), "the clearance must be a length"),
        (lambda: Anchor(()), "one or two marks"),
        (lambda: Conveyor(mm_per_count=(0, 0)), "not both 0"),
        (lambda: length_px("2mm", None, "the reach"), "the reach is in mm, which needs"),
    ],
)
def test_a_bad_layout_is_refused(make, cause):
    with pytest.raises(LineamentError, match=cause):
        make()
