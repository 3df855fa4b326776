"""The recording's file, the ring buffer, the causes and the quota, tested without a daemon."""

import random
import threading
import time
from dataclasses import replace

import msgpack
import pytest
from mcap.reader import make_reader
from mcap.writer import Writer

from lineament import Detection, LineamentError, Result, Unknown
from lineament.records import Defect, Inspection, Verdict
from lineament_daemon.config.recorder import RecorderConfig
from lineament_daemon.pipeline.answers import Answer, result_message
from lineament_daemon.recording import file
from lineament_daemon.recording.causes import CauseDetector
from lineament_daemon.recording.file import Entry, Recording, RecordingWriter
from lineament_daemon.recording.folder import RecordingFolder
from lineament_daemon.recording.recorder import Recorder
from lineament_daemon.recording.ring_buffer import RingBuffer
from lineament_daemon.transport.frames import Frame

NOTHING, UNKNOWN_OBJECT = Result(), Result(unknown=(Unknown((1, 2, 30, 40)),))


def entry(seq, camera="a", width=8, at=None, result=NOTHING):
    pixels = memoryview(random.Random(seq).randbytes(width * width))
    frame = Frame(seq / 10 if at is None else at, camera, seq, seq * 1000, "mono8", width, width, width, pixels)
    return Entry(frame, result and result_message(frame, result, 0))


def write(path, entries, **options):
    """Write a recording, and return the file's length after each entry."""
    with RecordingWriter(path, **options) as writer:
        return [writer.write(one) or path.stat().st_size for one in entries]


def seqs(entries):
    return [one.frame.seq for one in entries]


@pytest.mark.parametrize("compress", [True, False])
def test_frames_and_results_come_back_as_they_were(tmp_path, compress):
    jpeg = Entry(Frame(0.35, "zelle/ü 1", None, None, "jpeg", payload=memoryview(b"not decoded")))
    padded = Entry(
        Frame(0.4, "b", 2**64 - 1, -5, "mono16", 2, 2, 6, memoryview(bytes(10)), is_bigendian=True, bit_depth=12)
    )
    written = [entry(1, result=UNKNOWN_OBJECT), entry(2, result=None), entry(3), jpeg, padded]
    write(tmp_path / "r.mcap", written, compress=compress, note="why")
    recording = Recording(tmp_path / "r.mcap")
    read = list(recording)
    assert [one.frame.arrived - read[0].frame.arrived for one in read] == pytest.approx(
        [0, 0.1, 0.2, 0.25, 0.3], abs=1e-5
    )
    for ours, theirs in zip(written, read, strict=True):
        theirs.frame.arrived = ours.frame.arrived
        assert theirs == ours
    assert (recording.notes["note"], recording.cut_off, recording.damaged) == ("why", False, 0)


def test_other_programs_read_it_by_its_index(tmp_path):
    write(tmp_path / "r.mcap", [entry(1), entry(2, "b")])
    with (tmp_path / "r.mcap").open("rb") as stream:
        reader = make_reader(stream, validate_crcs=True)
        assert reader.get_summary().statistics.message_count == 4
        [(_, _, message)] = reader.iter_messages(topics=["frame/b/"])
    assert msgpack.unpackb(message.data)["data"] == entry(2).frame.payload


@pytest.mark.parametrize("compress", [True, False])
def test_cut_at_any_byte_it_opens_up_to_its_last_whole_frame(tmp_path, compress):
    path = tmp_path / "r.mcap"
    start, *ends = write(path, [entry(seq) for seq in range(4)], compress=compress)
    whole, index_bytes = path.read_bytes(), 62  # the chunk's own index follows it, and is not needed
    for length in range(start, len(whole), 11):
        for tail in (b"", bytes(64)):  # a power cut can leave zeros
            path.write_bytes(whole[:length] + tail)
            recording = Recording(path)
            read = list(recording)
            assert seqs(read) == list(range(len(read)))
            assert all(one.result and one.frame.payload == entry(one.frame.seq).frame.payload for one in read)
            if not tail:
                assert len(read) == 1 + sum(end - index_bytes <= length for end in ends)
                assert recording.cut_off


def test_a_damaged_frame_costs_only_itself(tmp_path):
    path = tmp_path / "r.mcap"
    ends = write(path, [entry(seq, width=64) for seq in range(3)])
    data = bytearray(path.read_bytes())
    data[ends[0] - 2000] ^= 1
    path.write_bytes(data)
    recording = Recording(path)
    assert (seqs(recording), recording.damaged) == ([1, 2], 1)


@pytest.mark.parametrize("compress", [True, False])
def test_any_damaged_byte_costs_at_most_one_frame_and_is_counted(tmp_path, compress):
    path = tmp_path / "r.mcap"
    write(path, [entry(seq) for seq in range(3)], compress=compress)
    whole = path.read_bytes()
    with path.open("rb") as stream:
        chunks = make_reader(stream).get_summary().chunk_indexes
    for chunk in chunks:
        start, end = chunk.chunk_start_offset, chunk.chunk_start_offset + chunk.chunk_length
        for offset in [*range(start, start + 60), *range(end, end + chunk.message_index_length)]:
            for bit in (1, 64):
                path.write_bytes(whole[:offset] + bytes([whole[offset] ^ bit]) + whole[offset + 1 :])
                recording = Recording(path)
                read = len(list(recording))
                assert read >= 2 and not recording.cut_off
                assert read == 3 or recording.damaged == 1


def test_random_damage_never_gives_a_wrong_frame_or_a_crash(tmp_path):
    path, rng = tmp_path / "r.mcap", random.Random(1)
    write(path, [entry(seq) for seq in range(3)])
    whole = path.read_bytes()
    for _ in range(200):
        data = bytearray(whole)
        data[rng.randrange(len(data))] = rng.randrange(256)
        path.write_bytes(data)
        try:
            assert all(one.frame.payload == entry(one.frame.seq).frame.payload for one in Recording(path))
        except LineamentError as error:
            assert "format" in str(error) or "not a Lineament recording" in str(error)


def test_other_files_and_later_formats_are_refused(tmp_path, monkeypatch):
    (tmp_path / "text").write_text("hello, this is no recording")
    (tmp_path / "empty").touch()
    foreign = Writer(str(tmp_path / "foreign"))
    foreign.start()
    foreign.finish()
    for name in ("text", "empty", "foreign"):
        with pytest.raises(LineamentError, match="not a Lineament recording"):
            Recording(tmp_path / name)
    with monkeypatch.context() as later:
        later.setattr(file, "FORMAT", 2)
        write(tmp_path / "later", [entry(1)])
    with pytest.raises(LineamentError, match="format '2', and this release reads 1"):
        Recording(tmp_path / "later")


def test_the_ring_keeps_each_cameras_last_seconds_within_its_memory():
    ring = RingBuffer(0.25, 1 << 20)
    ring.add("gate", entry(0, "gate"))
    for seq in range(1, 30):
        ring.add("a", entry(seq))
    assert seqs(ring.entries()) == [0, 27, 28, 29]
    ring = RingBuffer(100, 3 * entry(0).size)
    ring.add("gate", entry(0, "gate"))
    for seq in range(1, 30):
        ring.add("a", entry(seq))
    assert (seqs(ring.entries("gate")), seqs(ring.entries("a"))) == ([0], [28, 29])


def inspected(*tracks, passed=False):
    inspection = Inspection(passed, 3.0, 0.0)
    return Result(tuple(Detection("m", 0, 0, 0, 1, False, 1, 1, 1, track=one, inspection=inspection) for one in tracks))


def test_an_event_is_a_cause_once_while_it_lasts():
    causes = CauseDetector(frozenset({"failed", "unknown", "error"}))
    steps = [
        (0.0, inspected(1, passed=True), None),
        (0.1, inspected(2), "failed"),
        (0.2, NOTHING, None),
        (0.9, inspected(2), None),
        (1.8, inspected(2, 3), "failed"),
        (1.9, UNKNOWN_OBJECT, "unknown"),
        (2.0, UNKNOWN_OBJECT, None),
        (2.1, Result(unknown=UNKNOWN_OBJECT.unknown * 2), "unknown"),
        (5.0, UNKNOWN_OBJECT, "unknown"),
        (5.1, Result(verdict=Verdict(False)), "failed"),
        (5.2, None, "error"),
    ]
    assert [causes.new_cause("a", result, at) for at, result, _ in steps] == [cause for *_, cause in steps]
    assert causes.new_cause("b", None, 5.3) == "error"
    assert CauseDetector(frozenset({"failed"})).new_cause("a", UNKNOWN_OBJECT, 0) is None


def test_a_failure_that_directly_follows_another_is_a_cause():
    def verdict(*reasons, track=1):
        return Result(inspected(track, passed=True).detections, verdict=Verdict(not reasons, reasons))

    def defective(kind, x, belt_px=0):
        inspection = Inspection(False, 3.0, 0.0, (Defect(kind, x + belt_px, 0, 3, 9),))
        return Result((replace(inspected(1).detections[0], x=belt_px, inspection=inspection),))

    steps = [
        (verdict("missing: m, 1 of 2"), True),
        (verdict("missing: m, 1 of 2"), False),
        (verdict("missing: m, 1 of 2", track=2), True),
        (verdict("ambiguous: m at 10,20"), True),
        (verdict("ambiguous: m at 40,20"), False),
        (verdict(), False),
        (verdict("ambiguous: m at 40,20"), True),
        (defective("extra_hole", 30), True),
        (defective("extra_hole", 31, belt_px=50), False),
        (defective("extra_hole", 90), True),
        (defective("missing_hole", 90), True),
        (inspected(1, passed=True), False),
        (defective("missing_hole", 90), True),
    ]
    causes = CauseDetector(frozenset({"failed"}))
    found = [causes.new_cause("a", result, index / 100) == "failed" for index, (result, _) in enumerate(steps)]
    assert found == [is_new for _, is_new in steps]


def test_the_quota_deletes_the_oldest_and_spares_requests_and_foreign_files(tmp_path):
    (tmp_path / "keep me.mcap").write_bytes(bytes(1 << 20))
    folder, frames = RecordingFolder(tmp_path, 1 << 20), [entry(seq, width=256) for seq in range(30)]
    asked = folder.save(frames[:4], "request", None)["file"]
    saved = [folder.save(frames[:4], "unknown", "../../a/\N{SNOWMAN}")["file"] for _ in range(6)]
    ours = sorted(tmp_path.glob("2*"))
    assert list(map(str, ours)) == [asked, *saved[-2:]]
    assert saved[0].endswith("-unknown-______a__.mcap")
    too_many = folder.save(frames, "request", None)
    assert seqs(Recording(tmp_path / too_many["file"])) == list(range(16, 30))
    assert sum(path.stat().st_size for path in tmp_path.glob("2*")) <= 1 << 20
    assert (tmp_path / "keep me.mcap").exists()


def observe(recorder, seq, result, width=8):
    one = entry(seq, width=width, at=time.monotonic(), result=result)
    recorder.observe(answer := Answer(one.frame, None, result, one.result))
    return answer


def test_saves_for_a_cause_repeat_no_frame(tmp_path):
    recorder = Recorder(RecorderConfig(tmp_path, save_on=frozenset({"failed"})))
    for seq, result in enumerate([NOTHING, inspected(1), inspected(1), inspected(2), NOTHING]):
        observe(recorder, seq, result)
    recorder.drained().result()
    assert [seqs(Recording(path)) for path in sorted(tmp_path.iterdir())] == [[0, 1], [2, 3]]


def test_a_request_has_the_frame_whose_result_was_just_published(tmp_path):
    recorder = Recorder(RecorderConfig(tmp_path))
    seen, unseen = observe(recorder, 1, NOTHING), entry(2, at=time.monotonic())
    assert recorder.save(None, None, "", [seen]).result()["frames"] == 1
    assert recorder.save("a", None, "", [Answer(unseen.frame, None, NOTHING, unseen.result)]).result()["frames"] == 2


def test_a_failed_save_is_a_fault_until_one_succeeds(tmp_path):
    folder, faults = tmp_path / "saved", {}
    recorder = Recorder(RecorderConfig(folder, save_on=frozenset({"failed"})), faults)
    folder.rmdir()
    folder.touch()
    observe(recorder, 1, inspected(1))
    recorder.drained().result()
    assert "not saved" in faults["recorder"]
    folder.unlink()
    recorder.save(None, None, "", []).result()
    assert not faults


def test_a_hung_disk_holds_up_no_frame_and_takes_bounded_memory(tmp_path, monkeypatch):
    disk_recovered, save = threading.Event(), RecordingFolder.save
    monkeypatch.setattr(RecordingFolder, "save", lambda *arguments: disk_recovered.wait() and save(*arguments))
    recorder = Recorder(RecorderConfig(tmp_path, memory_mb=1, save_on=frozenset({"failed"})))
    try:
        for seq in range(200):
            observe(recorder, seq, inspected(seq), width=256)
        with pytest.raises(LineamentError, match="disk is still busy"):
            recorder.save(None, None, "", [])
    finally:
        disk_recovered.set()
    recorder.drained().result()
    assert 1 << 20 < sum(path.stat().st_size for path in tmp_path.iterdir()) < 2.1 * (1 << 20)
    assert recorder.save(None, None, "", []).result()["frames"] > 10
