"""The queue of parts, on exact detections without pictures, so that thousands of frames take a moment."""

import cmath
import json
from collections import Counter
from dataclasses import replace

import numpy as np
import pytest

from lineament import Detection, Job, Library, Result, Unknown
from lineament.layout import Conveyor, Zone
from lineament.line.encoder import Encoder
from lineament.line.part_follower import Sample
from lineament.line.part_queue import PartQueue
from lineament.records import Inspection

SIZE = (800, 400)
RADIUS = 60
PX_PER_COUNT = cmath.rect(0.25, 0.04)
PITCH_PX = 150


@pytest.fixture(scope="module")
def station(shared_library):
    return Library(shared_library).station()


class Line:
    """A belt, a perfect camera and a queue. Each part is known by its score, which the queue hands back."""

    def __init__(self, station, starts, job=None, *, modulus=1 << 32, first_count=0, sign=1, tracks="none", seed=0):
        self.names = station.recogniser.names
        self.view = station.field_of_view(SIZE, None, job or Job())
        self.queue = PartQueue()
        self.starts = dict(enumerate(starts))
        self.modulus, self.first_count, self.sign, self.tracks = modulus, first_count, sign, tracks
        self.counts = 0
        self.rng = np.random.default_rng(seed)
        self.taken = []

    def position(self, number):
        return self.starts[number] + PX_PER_COUNT * self.counts

    def detections(self):
        for number in self.starts:
            at = self.position(number) + complex(*self.rng.normal(0, 0.05, 2))
            if 0 < at.real < SIZE[0]:
                visible = min(1.0, 0.5 + min(at.real, SIZE[0] - at.real) / (2 * RADIUS))
                # Aliased ids stay with a place in the picture, as a tracker's do when the step equals the pitch.
                track = {"none": None, "true": number, "aliased": round(at.real / PITCH_PX)}[self.tracks]
                yield Detection(
                    self.names[0], at.real, at.imag, 0, 1, False, 0.9 + number * 1e-6, 1, visible, track=track
                )

    def move(self, px, change=lambda part: part, *, encoder=True, unknown=()):
        self.counts += round(px / abs(PX_PER_COUNT))
        raw = (self.first_count + self.sign * self.counts) % self.modulus if encoder else None
        parts = tuple(filter(None, map(change, self.detections())))
        return self.queue.update(Sample(Result(parts, unknown), self.counts, raw), self.view)

    def take(self, robot=None):
        """Take a part, check that its pose leads to where it is now, and return its number."""
        if (part := self.queue.take(robot)) is None:
            return None
        self.taken.append(number := number_of(part.detection))
        followed = complex(part.detection.x, part.detection.y) + PX_PER_COUNT * (self.counts - part.time_ns)
        assert abs(followed - self.position(number)) < 0.4
        return number

    def drain(self):
        return list(iter(self.take, None))


def number_of(part):
    return round((part.score - 0.9) * 1e6)


def regular(count, first=-100):
    """Return the starts of identical parts in one lane."""
    return [200j + (first - PITCH_PX * number) * PX_PER_COUNT / abs(PX_PER_COUNT) for number in range(count)]


@pytest.mark.parametrize("seed", [*range(12), 42, 145])  # The last two run the belt back beyond its start.
def test_each_part_is_handed_out_once_or_missed_whatever_the_belt_does(station, seed):
    rng = np.random.default_rng(seed)
    modulus = [1 << 16, 1 << 32, 100_000, 1 << 20][seed % 4]
    job = Job(conveyor=Conveyor(robots={"a": 700, "b": 1500}))
    options = {"modulus": modulus, "first_count": modulus - 9000, "sign": (-1) ** (seed // 4), "seed": seed}
    line = Line(station, regular(120), job, tracks=["none", "true", "aliased"][seed % 3], **options)
    while line.position(119).real < 2200:
        step = rng.choice([0, -150, 20, 150, 240], p=[0.1, 0.1, 0.2, 0.3, 0.3]) if line.counts > 4000 else 150
        for _ in range(rng.integers(1, 6)):
            line.move(step * (2 if rng.random() < 0.15 else 1), lambda part: part if rng.random() > 0.002 else None)
            for robot, reach in (("a", 700), ("b", 1500)):
                if rng.random() < 0.35 and (number := line.take(robot)) is not None:
                    assert line.position(number).real - SIZE[0] / 2 < reach + 1
    totals = line.queue.totals()
    assert len(set(line.taken)) == len(line.taken) == totals["taken"] > 40
    assert line.queue.verdicts.total() == 120 == totals["taken"] + totals["missed"] + totals["rejected"]
    assert totals["rejected"] <= 1
    assert complex(*line.queue.belt_report()["px_per_count"]) == pytest.approx(line.sign * PX_PER_COUNT, rel=1e-4)


def test_a_belt_that_is_full_from_the_start_is_learnt_from_an_uneven_step(station):
    line = Line(station, regular(30, first=500), tracks="aliased")
    for step in [170, 170, 200, *[170] * 35]:
        line.move(step)
    assert line.drain() == list(range(30))


@pytest.mark.parametrize("step", [20, 100, 170])
def test_a_belt_that_fits_several_speeds_offers_nothing_until_its_speed_changes(station, step):
    line = Line(station, regular(100, first=800), tracks="aliased")
    for _ in range(20):
        line.move(step)
    assert (line.queue.belt_report()["state"], line.take()) == ("ambiguous", None)
    line.move(step + 20)
    while line.position(99).real < SIZE[0]:
        line.move(step + 35)
    assert line.drain() == list(range(1 + step // PITCH_PX, 100))  # The others had left before the first frame.
    assert complex(*line.queue.belt_report()["px_per_count"]) == pytest.approx(PX_PER_COUNT, rel=1e-3)


@pytest.mark.parametrize("step", [20, 100, 170])
def test_small_errors_in_a_regular_pitch_tell_the_belts_speed(station, step):
    errors = np.random.default_rng(step).normal(0, 1.5, (40, 2)) @ (1, 1j)
    line = Line(station, regular(40, first=500) + errors, tracks="aliased")
    while line.position(39).real < SIZE[0]:
        line.move(step)
    assert line.drain() == list(range(40))


def test_parts_are_handed_out_downstream_first_also_without_an_encoder(station):
    line = Line(station, regular(20), tracks="true")
    for _ in range(120):
        line.move(40, encoder=False)
    assert line.drain() == list(range(20))
    assert line.queue.belt_report() is None


def test_a_part_that_is_removed_from_a_table_is_not_offered_and_its_successor_is(station):
    line = Line(station, [200 + 200j, 500 + 200j], tracks="true")
    line.move(0, encoder=False)
    line.move(0, lambda part: part if number_of(part) else None, encoder=False)
    assert line.drain() == [1]
    for _ in range(3):
        line.move(0, lambda part: None, encoder=False)
    line.move(0, encoder=False)
    assert sorted(line.drain()) == [0, 1]
    assert line.queue.totals()["lost"] == 1


def test_a_part_under_the_robots_arm_is_neither_offered_nor_counted_again(station):
    line = Line(station, [200 + 200j], tracks="true")
    line.move(0, encoder=False)
    for _ in range(10):
        line.move(0, lambda part: None, encoder=False, unknown=(Unknown((100, 0, 300, 400)),))
        assert line.take() is None
    line.move(0, encoder=False)
    assert line.drain() == [0]
    assert line.queue.verdicts.total() == 1


def test_parts_that_a_feeder_shakes_away_are_not_offered_at_their_old_places(station):
    line = Line(station, [], tracks="true")
    for frame in range(40):
        line.starts = {frame * 3 + k: complex(*line.rng.uniform(20, 380, 2)) * (2 if k else 1) for k in range(3)}
        line.move(0, encoder=False)
        assert set(line.drain()) <= set(line.starts)


def test_a_part_that_is_taken_off_the_belt_by_hand_is_lost_and_one_that_slips_is_followed(station):
    line = Line(station, regular(4), tracks="true")
    for frame in range(60):
        if frame == 18:
            line.starts[2] += 35j
            del line.starts[1]
        line.move(40)
    assert line.drain() == [0, 2, 3]
    assert (line.queue.verdicts.total(), line.queue.totals()["lost"]) == (4, 1)


@pytest.mark.parametrize("fault", [{"withheld": "clearance"}, {"inspection": Inspection(False, 5.0, 0.0)}])
def test_a_fault_that_one_frame_shows_keeps_a_part_from_the_robot(station, fault):
    line = Line(station, regular(3))
    for frame in range(50):
        line.move(40, lambda part, now=frame == 16: replace(part, **fault) if now and number_of(part) == 1 else part)
    assert line.drain() == [0, 2]
    assert line.queue.totals()["rejected"] == 1


def test_with_a_clearance_a_part_waits_until_its_upstream_neighbours_are_in_view(station):
    line = Line(station, regular(3), Job(clearance=10))
    for _ in range(40):
        line.move(40)
        assert all(line.position(number).real > SIZE[0] / 2 - 1 for number in line.drain())
    assert line.taken == [0, 1, 2]


def test_a_part_that_leaves_the_search_zone_has_left_the_picture(station):
    line = Line(station, regular(5), Job(zones=(Zone("entry", (0, 0, 300, 400)),)))
    for _ in range(60):
        line.move(40, lambda part: part if part.x < 300 else None)
    assert line.drain() == list(range(5))


def test_a_switch_withdraws_the_waiting_parts_and_repeats_none_that_was_taken(station):
    line = Line(station, regular(12))
    for _ in range(16):
        line.move(100)
    in_view = [number for number in line.starts if RADIUS < line.position(number).real < SIZE[0] - RADIUS - 100]
    first = [line.take() for _ in range(in_view[0] + 1)]
    line.queue.withdraw()
    assert line.take() is None
    for _ in range(20):
        line.move(100)
    assert first + line.drain() == list(range(12))

    line = Line(station, regular(4))
    for _ in range(30):
        line.move(100)
    line.queue.withdraw()
    assert (line.take(), line.queue.totals()["withdrawn"]) == (None, 4)


@pytest.mark.parametrize("tracks", ["none", "true"])
def test_after_a_reset_of_the_encoder_no_part_is_offered_with_an_old_count(station, tracks):
    line = Line(station, regular(20), first_count=5_000_000, tracks=tracks)
    for frame in range(60):
        if frame == 20:
            line.first_count = -line.counts
        line.move(100)
    parts = list(iter(line.queue.take, None))
    numbers = [number_of(part.detection) for part in parts]
    assert all(part.encoder < 1_000_000 for part in parts)
    assert numbers == list(range(numbers[0], 20))
    assert line.queue.totals()["lost"] == numbers[0] > 0


@pytest.mark.parametrize("tracks", ["none", "true"])
@pytest.mark.parametrize(("loaded", "step"), [(30, 100), (30, 0), (4, 100), (4, 0)])  # Four parts have all left.
@pytest.mark.parametrize("count", [1300, 1800, 9100, 60_000])  # 1,800 counts are exactly three pitches.
def test_a_reset_from_a_small_count_loses_the_waiting_parts(station, tracks, loaded, step, count):
    line = Line(station, regular(loaded), modulus=1 << 16, first_count=count - 20 * 400, tracks=tracks)
    for _ in range(20):
        line.move(100)
    waiting = sum(line.position(number).real > SIZE[0] for number in line.starts)
    line.first_count, reset_at = -line.counts, line.counts
    line.move(step)
    for _ in range(40):
        while part := line.queue.take():
            assert part.encoder == part.time_ns - reset_at >= 0
            line.taken.append(number_of(part.detection))
        line.move(100)
    assert line.queue.totals()["lost"] >= waiting
    assert len(set(line.taken)) == len(line.taken) >= loaded - waiting - 1


@pytest.mark.parametrize("tracks", ["none", "true", "aliased"])
def test_a_part_that_was_taken_before_a_reset_is_not_offered_again(station, tracks):
    line = Line(station, regular(30), first_count=50_000, tracks=tracks)
    for frame in range(60):
        if frame == 20:
            line.first_count = -line.counts
        line.move(10 if frame == 20 else 140)
        line.drain()
    assert len(set(line.taken)) == len(line.taken) >= 29
    assert line.queue.verdicts.total() <= 31


@pytest.mark.parametrize(("count", "jump"), [(50_000, 250), (40, -40)])
def test_a_small_jump_of_the_count_is_noticed_by_the_parts_in_view(station, count, jump):
    line = Line(station, regular(30), first_count=count - 20 * 400, tracks="true")
    for frame in range(60):
        if frame == 20:
            line.first_count += jump
        line.move(100)
    assert (line.drain(), line.queue.totals()["lost"]) == (list(range(9, 30)), 9)


def test_parts_that_are_hidden_for_a_frame_are_no_sign_of_a_jump(station):
    line = Line(station, regular(20), tracks="true")
    for frame in range(30):
        line.move(150, lambda part, hidden=frame == 12: None if hidden and part.x > 150 else part)
    assert line.drain() == list(range(20))


def test_a_mark_beside_the_belt_is_no_sign_of_a_jump(station):
    line = Line(station, regular(3), tracks="true")
    mark = Detection(line.names[1], 400, 70, 0, 1, False, 0.5, 1, 1.0, track=99, withheld="face")
    on_belt = line.detections
    line.detections = lambda: [*on_belt(), mark]
    for _ in range(60):
        line.move(40)
    assert line.drain() == [0, 1, 2]


def test_a_changed_belt_is_learnt_again_without_counting_a_part_twice(station):
    line = Line(station, [start + 30j * (number % 3) for number, start in enumerate(regular(30))], tracks="true")
    for frame in range(110):
        if frame == 40:  # The encoder's wires are swapped.
            line.first_count, line.sign = 2 * line.counts, -1
        line.move(55)
    assert line.queue.verdicts.total() == 30
    assert complex(*line.queue.belt_report()["px_per_count"]) == pytest.approx(-PX_PER_COUNT, rel=1e-3)


def test_a_restart_hands_out_no_part_again_and_accounts_for_all(station):
    line = Line(station, regular(30))
    for frame in range(70):
        if frame in (15, 30):
            line.queue = PartQueue.restored(json.loads(json.dumps(line.queue.saved())))
            line.counts += 500
        line.move(100)
        if frame < 20 or frame > 30:
            line.drain()
    totals = Counter(line.queue.totals())
    assert len(set(line.taken)) == len(line.taken) == totals.pop("taken")
    assert line.queue.verdicts.total() == 30 == len(line.taken) + totals.total()
    assert totals["lost"] > 0


@pytest.mark.parametrize(
    ("low", "modulus"),
    [(0, 1 << 16), (-(1 << 15), 1 << 16), (-(1 << 31), 1 << 32), (0, 1 << 24), (0, 10**6), (0, 1 << 12)],
)
@pytest.mark.parametrize("step", [90, -90])
def test_a_wrap_is_recognised(low, modulus, step):
    encoder, start = Encoder(), low + modulus - 7 * step
    for index in range(60):
        assert encoder.step_to((start + index * step - low) % modulus + low, None) == (step if index else 0)
        encoder.largest_step = abs(step) if index else 0


def test_a_long_first_step_is_no_wrap_and_a_given_modulus_is_used():
    encoder = Encoder(0)
    assert [encoder.step_to(raw, None) for raw in (4000, 9000)] == [4000, 5000]
    assert Encoder(3590).step_to(10, 3600) == 20
