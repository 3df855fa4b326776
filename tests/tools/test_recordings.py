"""camera, record, save, unpack and replay, around a real daemon."""

import itertools
import json
import math
import random
import shutil
import signal
import subprocess
import time
from contextlib import closing, contextmanager
from dataclasses import replace

import cv2
import msgpack
import numpy as np
import pytest
import zmq
from mcap.reader import make_reader

from lineament import Detection, Library, LineamentError, read_picture
from lineament.records import Inspection, Pick, Unknown, Verdict, WorldPose
from lineament_daemon.client import Camera, Report
from lineament_daemon.recording.file import Entry, Recording, RecordingWriter
from lineament_daemon.transport.frames import Frame
from lineament_tools import simulation
from lineament_tools.driver.daemon_process import LaunchedDaemon
from lineament_tools.driver.frame_player import SUBSCRIBER_WAIT_S
from lineament_tools.recordings import pairing, replaying
from lineament_tools.recordings.differences import Tolerances, differences
from tests.daemon.bench import BLANK, WAIT_LIMIT_S, Bench, assert_truth, eventually

SIZE, FRAMES = (480, 240), 12


@pytest.fixture(scope="module")
def daemon(shared_library, tmp_path_factory):
    folder = tmp_path_factory.mktemp("station")
    (folder / "c.toml").write_text('[recorder]\nfolder = "saved"\nsave_on = ["unknown"]\n')
    with LaunchedDaemon(shared_library, folder, "--config", folder / "c.toml") as daemon:
        daemon.saved, daemon.endpoints = folder / "saved", ["--frames", daemon.frames, "--results", daemon.results]
        yield daemon


@contextmanager
def recorder(program, *arguments):
    with subprocess.Popen([program, "record", *map(str, arguments)], stderr=subprocess.PIPE, text=True) as process:
        try:
            assert process.stderr.readline().startswith("recording from")
            yield process
        finally:
            process.kill()


@pytest.fixture(scope="module")
def scenes(parts):
    return list(itertools.islice(simulation.belt(parts, SIZE), FRAMES))


@pytest.fixture(scope="module")
def recorded(daemon, scenes, program, tmp_path_factory):
    """A video file that went through `camera`, `serve` and `record`."""
    folder = tmp_path_factory.mktemp("recorded")
    video = cv2.VideoWriter(str(folder / "belt.avi"), cv2.VideoWriter.fourcc(*"MJPG"), 25, SIZE, False)
    for scene in scenes:
        video.write(scene.image)
    video.release()
    with recorder(program, folder / "belt.mcap", *daemon.endpoints) as process:
        camera = [program, "camera", folder / "belt.avi", "--name", "belt", "--lockstep", *daemon.endpoints]
        subprocess.run(camera, check=True, timeout=60)
        process.send_signal(signal.SIGINT)
        assert f"{FRAMES} frames, {FRAMES} with a result" in process.stderr.read()
        assert process.wait() == 0
    return folder / "belt.mcap"


def test_a_video_goes_through_camera_serve_record_and_check_with_no_difference(
    recorded, scenes, daemon, shared_library, run
):
    entries = list(Recording(recorded))
    assert np.diff([entry.frame.time_ns for entry in entries]) == pytest.approx(40e6, abs=1000)
    for entry, scene in zip(entries, scenes, strict=True):
        whole = [placed for placed in scene.truth if placed.visible == 1]
        assert whole
        for placed in whole:
            found = (part for part in entry.result["detections"] if part["model"] == placed.part.name)
            assert min(math.dist((part["x"], part["y"]), (placed.pose.x, placed.pose.y)) for part in found) < 0.5
    for against in (["--library", shared_library], daemon.endpoints):
        assert run("replay", recorded, "--check", *against) == (0, "", f"no difference in {FRAMES} frames\n")


@pytest.mark.parametrize("step_px", [0, 5])
def test_a_recording_that_starts_amid_a_run_shows_no_difference(daemon, parts, shared_library, tmp_path, run, step_px):
    """The daemon had tracked its parts for a while, and the check starts without that history."""
    with closing(Bench(daemon)) as bench:
        for scene in itertools.islice(simulation.belt(parts, SIZE, step_px=step_px), 16):
            bench.ask(f"amid {step_px}", scene.image)
    entries = list(Recording(daemon.saved / daemon.request("save", camera=f"amid {step_px}")["file"]))
    with RecordingWriter(tmp_path / "r.mcap") as writer:
        for entry in entries[7::2]:
            writer.write(entry)
    checked = run("replay", writer.path, "--check", "--library", shared_library)
    assert checked == (0, "", "no difference in 5 frames\n")


def test_a_check_says_where_a_changed_library_differs(recorded, own_library, parts, run):
    name = next(iter(Recording(recorded))).result["detections"][0]["model"]
    picture = simulation.teach_picture(next(part for part in parts if part.name == name))
    with Library(own_library) as library:
        library.teach(name, picture, origin=((picture.shape[1] + 3) / 2, (picture.shape[0] - 1) / 2), replace=True)
    check = ["replay", recorded, "--check", "--library", own_library]
    moved = run(*check)
    assert "differences in" in moved.refusal
    assert all(name in line and "moved" in line for line in moved.out.splitlines())
    assert float(moved.out.splitlines()[0].split()[-2]) == pytest.approx(2, abs=0.1)
    assert run(*check, "--within-px", 2.5).code == 0
    run("remove", "--library", own_library, name)
    first = json.loads(run(*check, "--json").out.splitlines()[0])
    assert (first["number"], first["camera"], first["seq"]) == (1, "belt", 1)
    assert any(line.startswith(name) and line.endswith("lost") for line in first["differences"])


def test_a_check_with_a_stations_configuration_opens_no_socket_and_writes_no_recording(
    recorded, daemon, shared_library, tmp_path, run
):
    config = tmp_path / "c.toml"
    config.write_text(f'library = "{shared_library}"\nresults.bind = "{daemon.results}"\nrecorder.folder = "new"\n')
    assert run("replay", recorded, "--check", "--config", config).code == 0
    assert not (tmp_path / "new").exists()
    assert "lost" in run("replay", recorded, "--check", "--config", config, "--region", "0,0,1,1").out


def test_a_cut_off_recording_is_checked_and_unpacked_up_to_its_end(recorded, shared_library, tmp_path, run):
    cut = tmp_path / "cut.mcap"
    cut.write_bytes(recorded.read_bytes()[: round(recorded.stat().st_size * 4.5 / FRAMES)])
    checked = run("replay", cut, "--check", "--library", shared_library)
    assert checked.code == 0
    assert "cut off after 4 whole frames" in checked.err and "no difference in 4 frames" in checked.err
    assert len(run("unpack", cut).out.splitlines()) == 4
    third = json.loads(run("unpack", cut, "--seq", 3, "--out", tmp_path / "out", "--json").out)
    original = list(Recording(recorded))[2]
    assert np.array_equal(read_picture(third["file"]), original.frame.image())
    assert third["result"] == original.result


def test_a_check_fails_when_a_frame_is_damaged_and_checks_the_others(recorded, shared_library, tmp_path, run):
    with recorded.open("rb") as stream:
        second = make_reader(stream).get_summary().chunk_indexes[1].chunk_start_offset
    data = bytearray(recorded.read_bytes())
    data[second + 4] ^= 1  # This is the chunk's length.
    (tmp_path / "r.mcap").write_bytes(data)
    checked = run("replay", tmp_path / "r.mcap", "--check", "--library", shared_library)
    assert checked.code == 1
    assert f"no difference in {FRAMES - 1} frames" in checked.err and "1 damaged frame could not" in checked.err


def test_confidence_is_compared_only_if_it_was_recorded():
    def check(result):
        now = Report((replace(PART, confidence=0.82, view=0),)).as_map()
        replaying.check(
            lambda frames: [now for _ in frames], [(1, Entry(Frame(0.0, "a"), result))], 1, Tolerances(), False
        )

    result = Report((PART,)).as_map()
    with pytest.raises(LineamentError, match="differences in 1"):
        check(result)
    del result["detections"][0]["confidence"]
    check(result)


@pytest.mark.parametrize("restamp", [[], ["--restamp"]])
def test_a_replay_sends_the_same_frames_no_faster_than_their_pace(recorded, tmp_path, run, restamp):
    frames, endpoint = [entry.frame for entry in Recording(recorded)], f"ipc://{tmp_path}/frames"
    with zmq.Context.instance().socket(zmq.SUB) as listener:
        listener.rcvtimeo, listener.linger = 1000 * WAIT_LIMIT_S, 0
        listener.subscribe(b"")
        listener.connect(endpoint)
        before = time.monotonic()
        assert run("replay", recorded, "--frames", endpoint, *restamp).code == 0
        assert time.monotonic() - before > SUBSCRIBER_WAIT_S + frames[-1].arrived - frames[0].arrived
        names, headers, pixels = zip(*(listener.recv_multipart() for _ in frames), strict=True)
    assert set(names) == {b"belt"} and list(pixels) == [frame.payload for frame in frames]
    shifts = [msgpack.unpackb(one)["time_ns"] - frame.time_ns for one, frame in zip(headers, frames, strict=True)]
    assert min(shifts) > 0 if restamp else not any(shifts)


def test_a_killed_recorder_leaves_what_it_had(daemon, program, tmp_path):
    path = tmp_path / "r.mcap"
    with closing(Bench(daemon)) as bench, recorder(program, path, *daemon.endpoints, "--camera", "kept") as process:
        eventually(lambda: bench.ask("other", BLANK) and bench.ask("kept", BLANK) and len(list(Recording(path))) > 2)
        process.kill()
    recording = Recording(path)
    assert {entry.frame.camera for entry in recording} == {"kept"} and recording.cut_off


def test_frames_are_recorded_without_a_daemon(program, tmp_path, run, shared_library):
    endpoints = ["--frames", f"ipc://{tmp_path}/frames", "--results", f"ipc://{tmp_path}/results"]
    with (
        Camera("a", endpoints[1]) as camera,
        recorder(program, tmp_path / "r.mcap", *endpoints, "--count", 2) as process,
    ):
        camera.wait_for_daemon()
        camera.publish_parts([b"junk"])
        camera.publish_frame(BLANK)
        camera.seq += 5
        camera.publish_frame(BLANK)
        messages = process.stderr.read()
    assert all(words in messages for words in ("2 frames, 0 with a result", "1 unreadable", "5 frames never arrived"))
    assert (
        "no frame has a recorded" in run("replay", tmp_path / "r.mcap", "--check", "--library", shared_library).refusal
    )


def test_the_daemon_saves_on_request_and_for_an_unknown_part(daemon, scene, shared_library, run):
    unknown = simulation.separate(simulation.parts(9, size=120)[-1:], (320, 240), seed=2)
    with closing(Bench(daemon)) as bench:
        results = [bench.ask("cell", image) for image in (scene.image, BLANK, unknown.image, unknown.image)]
        assert results[2]["unknown"]
        asked = run("save", "--control", daemon.control, "--camera", "cell", "--note", "bad pick")
    recording = Recording(daemon.saved / asked.out.strip())
    assert [entry.result for entry in recording] == results and recording.notes["note"] == "bad pick"
    assert_truth(next(iter(recording)).result, scene)
    [automatic] = daemon.saved.glob("*-unknown-cell.mcap")
    assert [entry.result for entry in Recording(automatic)] == results[:3]
    assert run("replay", recording.path, "--check", "--library", shared_library).code == 0
    for fields, cause in [
        ({"camera": "nobody"}, "no such frame"),
        ({"file": "x"}, "unknown key"),
        ({"seconds": 0}, "no such"),
    ]:
        with pytest.raises(LineamentError, match=cause):
            daemon.request("save", **fields)


def test_a_folder_that_cannot_be_written_costs_only_the_recording(daemon):
    with closing(Bench(daemon)) as bench:
        shutil.rmtree(daemon.saved)
        daemon.saved.touch()
        with pytest.raises(LineamentError, match="saved"):
            daemon.request("save")
        assert bench.ask("cell", BLANK)["status"] == "ok"
        daemon.saved.unlink()
        assert daemon.request("save", camera="cell")["frames"]


def test_mistakes_get_one_line(recorded, tmp_path, run):
    nowhere = ["--frames", f"ipc://{tmp_path}/frames", "--results", f"ipc://{tmp_path}/results"]
    before = recorded.read_bytes()
    assert "exists" in run("record", recorded, *nowhere).refusal and recorded.read_bytes() == before
    assert "no frame came" in run("record", tmp_path / "r.mcap", "--seconds", 0, *nowhere).err
    assert not (tmp_path / "r.mcap").exists()
    assert "No such file" in run("replay", tmp_path / "none.mcap", *nowhere).refusal
    assert "not a Lineament recording" in run("replay", recorded.with_suffix(".avi"), *nowhere).refusal
    assert "no whole frame of camera left" in run("replay", recorded, "--camera", "left", *nowhere).refusal
    assert "need --check" in run("replay", recorded, "--library", "x", *nowhere).refusal
    assert "own settings" in run("replay", recorded, "--check", "--min-score", 0.5, *nowhere).refusal
    assert "not a number" in run("replay", recorded, "--check", "--within-px", "nan", *nowhere).refusal


@pytest.mark.parametrize("seed", range(20))
def test_results_find_their_frames_in_any_order_of_arrival(seed):
    rng, pairs, out = random.Random(seed), pairing.Pairing(), []
    frames = [Frame(0.0, rng.choice("ab"), index % 17, index) for index in range(60)]  # the counters restart
    answered = [frame for frame in frames if rng.random() < 0.7]
    queues = [list(frames), [{"camera": f.camera, "seq": f.seq, "time_ns": f.time_ns} for f in answered]]
    while any(queues):
        item = rng.choice([queue for queue in queues if queue]).pop(0)
        pairs.add_frame(item) if isinstance(item, Frame) else pairs.add_result(item, 0.0)
        out += pairs.ready(0.0)
    out += pairs.ready(pairing.RESULT_WAIT_S)
    assert [entry.frame for entry in out] == frames
    assert [entry.frame for entry in out if entry.result] == answered
    assert all(entry.result["time_ns"] == entry.frame.time_ns for entry in out if entry.result)


def test_a_frame_without_seq_or_time_gets_no_result_rather_than_a_wrong_one():
    pairs = pairing.Pairing()
    pairs.add_frame(Frame(0.0, "a"))
    pairs.add_result({"camera": "a", "seq": None, "time_ns": None}, 0.0)
    assert ([entry.result for entry in pairs.ready(0.0)], pairs.unidentified) == ([None], 1)


PART = Detection("m", 100, 50, 179.95, 1, False, 0.9, 1, 1, track=1)
PICK = Pick("grip", 140, 50, 0, True)


@pytest.mark.parametrize(
    ("then", "now", "expected"),
    [
        ({}, {"x": 100.1, "angle": -179.95, "score": 0.8, "track": 7, "velocity": (1, 2)}, []),
        ({}, {"x": 100.3}, ["moved 0.30 px"]),
        ({}, {"x": 200}, ["lost", "new"]),
        ({}, {"angle": -179.5}, ["turned 0.55°"]),
        ({"symmetry": 4, "angle": 44.99}, {"angle": -44.99}, []),
        ({"symmetry": 4, "angle": 44}, {"angle": -44}, ["turned 2.00°"]),
        ({"symmetry": 0}, {"angle": 10}, []),
        ({}, {"model": "n"}, ["now n"]),
        ({"ambiguous": True}, {"model": "n"}, []),
        ({}, {"ambiguous": True, "flipped": True}, ["flipped: no, now yes", "ambiguous: no, now yes"]),
        ({}, {"confidence": 0.95, "view": 1}, []),
        ({}, {"confidence": 0.85}, ["confidence 1.00, now 0.85"]),
        ({"view": 0}, {"view": 1, "angle": 0}, ["view: 0, now 1"]),
        ({}, {"scale": 1.01}, ["scale 1.000, now 1.010"]),
        ({"world": WorldPose(1, 1, 0)}, {"world": WorldPose(1, 2, 1)}, ["moved 1.00 mm", "turned 1.00° in the world"]),
        ({"world": WorldPose(1, 1, 0)}, {"world": None}, ["millimetres given: yes, now no"]),
        (
            {"inspection": Inspection(True, 0, 0)},
            {"inspection": Inspection(False, 3, 0)},
            ["inspection passed: yes, now no"],
        ),
        ({"picks": (PICK,)}, {"picks": (replace(PICK, free=False),)}, ["free picks: grip, now none"]),
        ({"picks": (PICK,)}, {"picks": (replace(PICK, y=52),)}, ["pick grip moved 2.00 px"]),
        ({"picks": (PICK,)}, {"picks": (replace(PICK, angle=90),)}, ["pick grip turned 90.00°"]),
    ],
)
def test_what_counts_as_a_difference(then, now, expected):
    old, inside = replace(PART, **then), replace(PART, model="in its hole")
    found = differences(Report((old, inside)), Report((inside, replace(old, **now))), Tolerances())
    assert [line.partition("): ")[2] for line in found] == expected


def test_differences_of_a_whole_frame():
    def between(then, now):
        return list(differences(then, now, Tolerances()))

    assert between(Report(), Report()) == []
    assert between(Report(complete=False), Report((PART,))) == []
    assert between(Report((PART,)), Report(complete=False)) == ["the search is now cut short"]
    assert between(Report((PART,)), Report(status="error", error="why")) == ["now an error: why"]
    now = Report(unknown=(Unknown((0, 0, 9, 9)),), verdict=Verdict(False))
    assert between(Report(verdict=Verdict(True)), now) == ["unknown objects: 0, now 1", "verdict passed: yes, now no"]
    assert between(now, replace(now, unknown=now.unknown * 2)) == []
