"""A tracker answers as a search without history would, and keeps each part's id."""

import tracemalloc
from dataclasses import replace
from itertools import islice

import cv2
import numpy as np
import pytest

from lineament.extract.colour import as_one_channel
from lineament.learn.learn import learn
from lineament.options import SearchOptions
from lineament.recogniser import Recogniser
from lineament.track.common_motion import Observation
from lineament.track.identities import TrackAssigner
from lineament.track.tracker import Tracker
from lineament_tools import simulation
from lineament_tools.simulation import Look, Part, bar, disc, photograph
from tests.core.truth import (
    assert_exactly,
    at,
    bored_plate,
    circle,
    distance,
    model_of,
    names,
    nearest,
    plate,
    pose_errors,
    taught,
    tilted_plane,
)

SIZE = (400, 300)
FRAME_NS = 40_000_000
EPOCH_NS = 1_800_000_000 * 10**9
PLATES = [plate(holes) for holes in range(3)]
ANY = SearchOptions()


class Camera:
    """A tracker that is shown placed parts, with fresh noise in each frame."""

    def __init__(self, recogniser, size=SIZE):
        self.recogniser, self.size, self.tracker, self.frames = recogniser, size, Tracker(), 0

    def show(self, placed, time_ns=None, look=None, options=ANY):
        self.frames += 1
        self.image = photograph(placed, self.size, look, exposure=self.frames)
        return self.tracker.find(self.recogniser, self.image, options, time_ns)


@pytest.fixture(scope="module")
def recogniser(parts):
    return taught(*parts[1:], *PLATES)


@pytest.fixture
def camera(recogniser):
    return Camera(recogniser)


def moved(placed, dx, dy=0.0, degrees=0.0):
    pose = placed.pose
    return replace(placed, pose=replace(pose, x=pose.x + dx, y=pose.y + dy, angle=pose.angle + degrees))


def differences(result, untracked):
    if names(result) != names(untracked):
        return [(names(result), names(untracked))]
    pairs = [(nearest(result, found.pose), found) for found in untracked.detections]
    return [
        (ours, theirs)
        for ours, theirs in pairs
        if (ours.model, ours.ambiguous) != (theirs.model, theirs.ambiguous)
        or max(pose_errors(ours, theirs.pose)) > 0.2
        or abs(ours.visible - theirs.visible) > 0.08
    ]


@pytest.mark.parametrize("seed", range(6))
def test_random_sequences_are_answered_as_by_a_search_without_history(parts, recogniser, seed):
    """Taught and untaught parts come, go, shift, turn and are swapped, each in its own cell of a tray."""
    rng, camera, tray = np.random.default_rng(seed), Camera(recogniser, (510, 340)), {}
    shapes = [*parts[1:], *PLATES, *simulation.parts(2, size=120, first=50)]
    for _ in range(30):
        for cell in rng.integers(6, size=rng.integers(3)).tolist():
            shape, action = shapes[rng.integers(len(shapes))], rng.integers(4)
            if cell not in tray:
                tray[cell] = at(shape, 85 + 170 * (cell % 3), 85 + 170 * (cell // 3), rng.uniform(-180, 180))
            elif action == 0:
                del tray[cell]
            elif action == 1:
                tray[cell] = replace(tray[cell], part=shape)
            else:
                tray[cell] = moved(tray[cell], *rng.normal(0, rng.choice([0.1, 0.5, 2]), 3))
        result, untracked = camera.show(list(tray.values())), recogniser.find(camera.image)
        assert differences(result, untracked) == [], camera.frames
        assert len(result.unknown) == len(untracked.unknown), camera.frames


@pytest.mark.parametrize("seed", range(4))
def test_a_pile_that_is_built_and_picked_is_answered_as_by_a_search_without_history(parts, recogniser, seed):
    camera, pile = Camera(recogniser, (400, 400)), simulation.pile(parts[1:], (400, 400), seed=seed).truth
    for height in (*range(len(pile)), *range(len(pile), -1, -1)):
        assert differences(camera.show(pile[:height]), recogniser.find(camera.image)) == [], height


def test_a_still_scene_is_not_searched_again(parts, camera):
    placed = [at(parts[1], 100, 100), at(parts[2], 280, 180)]
    first = camera.show(placed)
    for _ in range(5):
        result = camera.show(placed)
        assert_exactly(result, placed)
        assert "lookup" in first.stages and "lookup" not in result.stages


@pytest.mark.parametrize("step", [(0.1, 0, 0), (0.01, 0.01, 0), (0, 0, 0.05)], ids=["creep", "drift", "turn"])
@pytest.mark.parametrize("look", [Look(), Look(background=120, part=90)], ids=["clear", "faint"])
def test_slow_motion_is_followed(parts, camera, step, look):
    placed = at(parts[2], 200, 150, 20)
    for _ in range(40):
        placed = moved(placed, *step)
        assert_exactly(camera.show([placed], look=look), [placed], px=0.2, degrees=0.25)


def test_a_lamp_that_switches_is_noticed(parts, camera):
    placed, tracks = [at(parts[1], 100, 100), at(parts[2], 280, 180)], set()
    dim, off = Look(background=95, part=35), Look(background=4, part=4, texture=0, noise=1)
    for look in (Look(), dim, dim, Look(), off, off, Look()):
        result = camera.show(placed, look=look)
        assert_exactly(result, [] if look is off else placed)
        tracks |= {(found.model, found.track) for found in result.detections}
    assert len(tracks) == 2


def test_a_part_that_fades_in_and_out_slowly_is_noticed(parts, camera):
    placed = at(parts[1], 200, 150)
    for intensity in range(190, 130, -1):
        result = camera.show([replace(placed, intensity=intensity)], look=Look(shadow=0))
    assert_exactly(result, [placed])
    for intensity in range(130, 191):
        result = camera.show([replace(placed, intensity=intensity)], look=Look(shadow=0, texture=3))
    assert names(result) == names(camera.recogniser.find(camera.image))


@pytest.mark.parametrize("step_px", [0, 6])
@pytest.mark.parametrize("radius", [7, 2.5])
def test_a_look_alike_swapped_in_place_is_noticed_and_is_another_part(step_px, radius):
    twins = [PLATES[1], Part("drilled", PLATES[1].shape - circle(0, 0, radius))]
    camera, tracks = Camera(taught(*twins)), []
    for frame, which in enumerate([0, 0, 0, 1, 1, 0, 1, 0]):
        placed = at(twins[which], 150 + step_px * frame, 150, 30)
        result = camera.show([placed])
        assert_exactly(result, [placed])
        tracks.append(result.detections[0].track)
    assert tracks[0] == tracks[2] != tracks[3] == tracks[4]


def test_a_swap_for_an_untaught_look_alike_ends_the_reports():
    camera = Camera(taught(PLATES[1]))
    for holes in (1, 1, 2, 1, 0):
        assert names(camera.show([at(PLATES[holes], 150, 150, 30)])) == ["plate-1"] * (holes == 1)


def test_a_new_library_options_or_frame_size_take_effect_at_once(parts, camera):
    placed = [at(parts[1], 100, 100), at(parts[2], 280, 180)]
    track = nearest(camera.show(placed), placed[0].pose).track
    assert_exactly(camera.show(placed, options=SearchOptions(region=(0, 0, 200, 300))), placed[:1])
    assert_exactly(camera.show(placed), placed)
    camera.recogniser = camera.recogniser.updated([model_of(parts[0])], [parts[2].name])
    assert_exactly(camera.show(placed), placed[:1])
    for camera.size in ((1, 1), (1, 1), (9, 5), (9, 5), (201, 199)):
        result = camera.show(placed[:1])
    assert [found.track for found in result.detections] == [track]


def test_a_search_that_was_cut_short_is_not_remembered(parts, camera, monkeypatch):
    placed, options = [at(parts[1], 100, 100)], SearchOptions(budget_ms=60_000)
    camera.show([], options=options)
    with monkeypatch.context() as patch:
        patch.setattr("lineament.runtime.stage_timer.StageTimer.elapsed_ms", 1e9)
        assert not camera.show(placed, options=options).complete
    assert_exactly(camera.show(placed, options=options), placed)


def test_a_buffer_that_the_camera_fills_again_is_searched_again(parts, recogniser):
    tracker, buffer = Tracker(), np.empty(SIZE[::-1], np.uint8)
    for x in (100, 250, 100):
        placed = [at(parts[1], x, 150)]
        buffer[:] = photograph(placed, SIZE)
        assert_exactly(tracker.find(recogniser, buffer, ANY), placed)


@pytest.mark.parametrize("timed", [False, True])
@pytest.mark.parametrize("step_px", [12, 40])
def test_each_part_on_a_belt_keeps_one_id_through_skipped_frames(parts, recogniser, timed, step_px):
    tracker, pairs = Tracker(), set()
    for frame, scene in enumerate(islice(simulation.belt(parts[1:3], (480, 280), step_px=step_px), 30)):
        if frame in (7, 15, 16):
            continue
        result = tracker.find(recogniser, scene.image, ANY, EPOCH_NS + frame * FRAME_NS if timed else None)
        for placed in scene.truth:
            here = [found for found in result.detections if distance(found, placed.pose) < 1]
            assert len(here) == 1 or placed.visible < 1
            pairs |= {(placed.track, found.track) for found in here}
            assert timed or all(found.velocity is None for found in here)
    assert len(pairs) == len({part for part, _ in pairs}) == len({track for _, track in pairs}) > 5


def test_close_equal_parts_keep_their_ids_when_a_frame_is_skipped_without_notice():
    camera, tracks = Camera(taught(disc(40)), (480, 100)), set()
    for frame in (0, 1, 2, 3, 5, 6):
        placed = [at(disc(40), 40 + 50 * k + 15 * frame, 50) for k in range(4)]
        result = camera.show(placed, EPOCH_NS + frame * FRAME_NS)
        tracks.add(tuple(nearest(result, one.pose).track for one in placed))
    assert len(tracks) == 1


@pytest.mark.parametrize("step_px", [0, 9])
def test_an_id_outlasts_a_brief_occlusion(parts, camera, step_px):
    tracks = set()
    for frame in range(14):
        placed, occluded = at(parts[1], 100 + step_px * frame, 150), 5 <= frame < 10
        result = camera.show([placed] + [at(bar(380, 200), 200, 150, intensity=130)] * occluded, frame * FRAME_NS)
        assert_exactly(result, [] if occluded else [placed])
        tracks |= {found.track for found in result.detections}
    assert len(tracks) == 1


def test_an_id_outlasts_the_belt_stopping_and_starting(parts, camera):
    xs = np.cumsum([70, 35, 35, 35, 0, 0, 0, 0, 0, 35, 35, 35])
    results = [camera.show([at(parts[1], x, 150)], frame * FRAME_NS) for frame, x in enumerate(xs.tolist())]
    assert len({result.detections[0].track for result in results}) == 1


def test_a_part_far_from_one_that_left_has_a_new_id(parts, camera):
    tracks = [camera.show([at(parts[1], x, 150)]).detections[0].track for x in (80, 80, 320)]
    assert tracks[0] == tracks[1] != tracks[2]


def test_velocity_is_in_pixels_a_second_however_unevenly_frames_come(parts, camera):
    for seconds in (0, 0.04, 0.08, 0.2, 0.21, 0.3):
        placed = at(parts[1], 100 + 250 * seconds, 180 - 100 * seconds)
        (found,) = camera.show([placed], EPOCH_NS + round(seconds * 1e9)).detections
        assert found.velocity == (pytest.approx((250, -100), abs=5) if seconds else None)


@pytest.mark.parametrize(
    "step_s",
    [
        -3600,
        -0.04,
        -0.039,
        1,
        3600,
    ],
)
def test_ids_and_velocities_outlast_a_clock_that_steps(parts, camera, step_s):
    tracks = set()
    for frame in range(10):
        time_ns = EPOCH_NS + frame * FRAME_NS + round(step_s * 1e9) * (frame >= 5)
        placed = at(parts[1], 100 + 10 * frame, 150)
        result = camera.show([placed], time_ns)
        assert_exactly(result, [placed])
        tracks.add(result.detections[0].track)
    assert len(tracks) == 1
    assert result.detections[0].velocity == pytest.approx((250, 0), abs=25)


def test_frames_of_one_time_give_no_velocity(parts, camera):
    results = [camera.show([at(parts[1], x, 150)], EPOCH_NS) for x in (100, 110, 120)]
    assert [result.detections[0].velocity for result in results] == [None] * 3


def test_under_a_tilted_camera_what_only_rides_the_belt_is_not_searched_again(parts):
    size, tilt = (640, 480), np.array([[1.1, 0.1, -20], [0, 0.95, 10], [1e-4, 3e-4, 1]])
    recogniser, tracker = Recogniser(map(model_of, parts), tilted_plane(size, tilt)), Tracker()
    riding, untaught, changed_cells = list(zip(parts[:2], (130, 330), strict=True)), simulation.part(90, size=100), []
    for step in range(6):
        placed = [at(shape, 150 + 9 * step, y, 20) for shape, y in riding]
        flat = simulation.photograph([*placed, at(untaught, 470 + 9 * step, 240)], (900, 700), simulation.CLEAN)
        frame = cv2.warpPerspective(flat, tilt, size, borderMode=cv2.BORDER_REPLICATE)
        result = tracker.find(recogniser, frame, SearchOptions())
        assert_exactly(result, placed)
        (unknown,), (untracked,) = result.unknown, recogniser.find(frame).unknown
        assert unknown.box == pytest.approx(untracked.box, abs=5)
        changed_cells.append(result.stages["changes"].count if step else None)
    assert changed_cells[1] > 0 == sum(changed_cells[2:])


def assert_as_without_history(camera, result):
    untracked = camera.recogniser.find(camera.image)
    assert differences(result, untracked) == [], camera.frames
    assert len(result.unknown) == len(untracked.unknown), camera.frames


@pytest.mark.parametrize("step_px", [0, 0.5, 6, 17.3])
def test_a_large_look_alike_that_differs_in_one_bore_meets_its_rival_after_a_swap(step_px):
    twins = [bored_plate(20), bored_plate(24)]
    camera = Camera(taught(*twins), (720, 480))
    for frame, which in enumerate([0, 0, 0, 1, 1, 1, 0, 0, 1, 0]):
        placed = at(twins[which], 260 + step_px * frame, 240, 10)
        assert_exactly(camera.show([placed]), [placed])


@pytest.mark.parametrize("drift", [-0.03, -0.015, 0.02, 0.03])
def test_a_faint_part_is_seen_to_go_and_come_after_the_exposure_has_drifted(drift):
    look = Look(background=200, part=185, uneven=0, shadow=0, texture=0, noise=1)
    camera = Camera(Recogniser([learn(PLATES[1].name, simulation.teach_picture(PLATES[1], look))]))
    first, second = [at(PLATES[1], 100, 100, 20)], [at(PLATES[1], 290, 200, 70)]
    for frame, placed in enumerate([first] * 6 + [[]] * 2 + [second] * 2):
        gain = 1 + drift * min(frame / 5, 1)
        result = camera.show(placed, look=replace(look, background=200 * gain, part=185 * gain))
        assert_exactly(result, placed, px=0.5, degrees=1)


@pytest.mark.parametrize("seed", range(8))
def test_look_alikes_faint_parts_and_drift_on_a_belt_are_answered_as_by_a_search_without_history(parts, seed):
    """Parts are put on a moving belt, swapped and taken off in full view, while the exposure wanders."""
    rng, faint, step_px = np.random.default_rng(seed), seed % 2, (0, 2.5, 9.3, 21)[seed // 2]
    look = Look(background=200, part=182, uneven=0.03, shadow=0, texture=0, noise=1) if faint else Look()
    shapes = [*PLATES, parts[1], simulation.part(50, size=120)]
    models = (learn(shape.name, simulation.teach_picture(shape, replace(look, noise=0))) for shape in shapes[:-1])
    camera, belt, gain = Camera(Recogniser(models), (900, 340)), {}, 1.0
    for frame in range(18):
        for cell in rng.integers(6, size=rng.integers(3) if frame else 5).tolist():
            shape = shapes[rng.integers(len(shapes))]
            if cell not in belt:
                belt[cell] = at(shape, 85 + 170 * (cell % 3), 85 + 170 * (cell // 3), rng.uniform(-180, 180))
            elif rng.integers(3):
                belt[cell] = replace(belt[cell], part=shape)
            else:
                del belt[cell]
        gain += rng.normal(0, 0.006)
        exposed = replace(look, background=look.background * gain, part=look.part * gain)
        result = camera.show([moved(each, step_px * frame) for each in belt.values()], look=exposed)
        assert_as_without_history(camera, result)


@pytest.mark.parametrize("timed", [False, True])
@pytest.mark.parametrize("step_px", [70, 140, 200])
@pytest.mark.parametrize(("shape", "turned"), [(PLATES[1], True), (PLATES[1], False), (disc(110), False)])
@pytest.mark.parametrize("first_x", [-80, 880], ids=["starts empty", "starts full"])
def test_each_part_on_a_fast_belt_keeps_one_id_and_has_its_velocity(shape, turned, step_px, timed, first_x):
    rng, size, pairs = np.random.default_rng(step_px), (960, 200), set()
    camera = Camera(taught(shape), size)
    xs = first_x - np.cumsum(rng.uniform(150, 260, 12))
    belt = [at(shape, x, rng.uniform(80, 120), turned * rng.uniform(-180, 180), track=k) for k, x in enumerate(xs)]
    for frame in range(12):
        placed = [each for each in (moved(one, step_px * frame) for one in belt) if -80 < each.pose.x < size[0] + 80]
        result = camera.show(placed, EPOCH_NS + frame * FRAME_NS if timed else None, simulation.CLEAN)
        for each in (each for each in placed if 70 < each.pose.x < size[0] - 70):
            found = nearest(result, each.pose)
            if timed and (each.track, found.track) in pairs:
                assert found.velocity == pytest.approx((step_px * 1e9 / FRAME_NS, 0), abs=10)
            pairs.add((each.track, found.track))
    assert len(pairs) == len({part for part, _ in pairs}) == len({track for _, track in pairs}) > 2


def test_the_memory_for_track_ids_grows_in_proportion_to_the_parts():
    assigner, grid = TrackAssigner(), [complex(40 * (k % 100), 40 * (k // 100)) for k in range(5000)]
    tracemalloc.start()
    for frame in range(3):
        assigner.advance(None)
        tracks = assigner.assign(
            [Observation("a", position + 3 * frame, 16.0, False, 1) for position in grid], (0j, 4000 + 2000j)
        )
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert [track.number for track in tracks] == list(range(1, 5001))
    assert peak < 4000 * len(grid)


def test_choosing_other_models_needs_no_new_search(parts, camera):
    placed = [at(parts[1], 100, 100), at(parts[2], 280, 180)]
    camera.show(placed)
    for chosen, other in (placed, placed[::-1]):
        result = camera.show(placed, options=SearchOptions(models=frozenset({chosen.part.name})))
        assert_exactly(result, [chosen])
        assert [each.similar for each in result.unknown] == [(other.part.name,)]
        assert "lookup" not in result.stages


def test_a_change_of_colour_alone_is_searched_when_the_models_use_colour():
    recogniser, tracker = taught(PLATES[1]), Tracker()
    recogniser.uses_colour = True
    covered = photograph([at(PLATES[1], 200, 150)], SIZE, simulation.CLEAN)[..., None] < 130
    red, green = (np.where(covered, bgr, 190).astype(np.uint8) for bgr in ((0, 0, 196), (0, 100, 0)))
    assert np.array_equal(as_one_channel(red), as_one_channel(green))
    searched = ["lookup" in tracker.find(recogniser, frame, ANY).stages for frame in (red, red, green, green)]
    assert searched == [True, False, True, False]


def test_an_unknown_object_that_is_swapped_in_place_gets_its_own_similar_models(parts, camera):
    for shape in (parts[1], parts[2], parts[1]):
        result = camera.show([at(shape, 200, 150, scale=1.3)])
        assert result.unknown == camera.recogniser.find(camera.image).unknown


@pytest.mark.parametrize("pitch_px", [126, 170])
@pytest.mark.parametrize("batch", ["taught", "untaught"])
def test_no_part_of_a_batch_is_lost_when_the_belt_moves_by_exactly_the_pitch(parts, recogniser, batch, pitch_px):
    camera, like = Camera(recogniser, (6 * pitch_px, 180)), parts[2] if batch == "taught" else parts[0]
    row = [*parts[3:], *parts[3:], *[like] * 7, parts[3], *[like] * 5, parts[4], parts[4], *[like] * 9]
    for frame in range(len(row) - 4):
        places = ((part, (3.5 + frame - index) * pitch_px) for index, part in enumerate(row))
        result = camera.show([at(part, x, 90, 20) for part, x in places if 0 < x < camera.size[0]], frame * FRAME_NS)
        afresh = recogniser.find(camera.image)
        assert (names(result), len(result.unknown)) == (names(afresh), len(afresh.unknown)), frame
