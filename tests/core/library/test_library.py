import resource
import shutil
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import shapely

from lineament import Lesson, Library, LineamentError, MatchOptions, PictureSource, Pose
from lineament.learn import examples
from lineament.model import model
from lineament_tools import simulation
from lineament_tools.simulation import CLEAN, Look, Placed
from lineament_tools.simulation.robot_cell import write_dxf
from tests.core.library.files import contents, make_read_only, sql

NEW_PART = simulation.part(20, size=100)
NEW = simulation.teach_picture(NEW_PART)


@pytest.fixture
def learnt(monkeypatch):
    """Return a list that collects the names of the models that are learnt from here on."""
    names, real = [], examples.learn_examples
    monkeypatch.setattr(examples, "learn_examples", lambda name, *a, **k: names.append(name) or real(name, *a, **k))
    return names


def test_taught_parts_are_found_at_their_poses(shared_library, scene):
    found = {part.model: part for part in Library(shared_library).find(scene.image).detections}
    assert found.keys() == {one.part.name for one in scene.truth}
    for one in scene.truth:
        part = found[one.part.name]
        assert (part.x, part.y, part.angle) == pytest.approx((one.pose.x, one.pose.y, one.pose.angle), abs=0.3)


def test_region_and_origin_are_in_the_whole_picture(tmp_path, parts):
    photo = simulation.photograph([Placed(parts[0], Pose(200, 110)), Placed(parts[1], Pose(60, 70))], (300, 200))
    library = Library(tmp_path / "a.db", create=True)
    library.teach("centred", photo, roi=(130, 40, 141, 140))
    (part,) = library.find(photo).detections
    assert (part.x, part.y) == pytest.approx((200, 109.5), abs=0.1)
    library.teach("centred", photo, roi=(130, 40, 141, 140), origin=(10, 20.5), replace=True)
    (part,) = library.find(photo).detections
    assert (part.x, part.y) == pytest.approx((10, 20.5), abs=0.3)


def test_source_options_and_traits_are_kept(own_library):
    mask = np.full(NEW.shape, 255, np.uint8)
    mask[:5] = 0
    options = {"angle": np.array([-30, 45]), "scale": (0.9, 1.1), "polarity": "any", "flip": True}
    Library(own_library).teach("a", NEW, roi=(2, 1, 90, 60), mask=mask, height_mm=3, **options)
    lesson = Library(own_library).lesson("a")
    assert lesson.options == MatchOptions((-30, 45), (0.9, 1.1), "any", True, height_mm=3)
    assert np.array_equal(lesson.source.picture, NEW[1:61, 2:92])
    assert np.array_equal(lesson.source.mask, mask[1:61, 2:92])
    assert (lesson.source.corner, lesson.source.frame) == ((2, 1), NEW.shape[::-1])
    assert lesson.traits.height_mm == 3


@pytest.mark.parametrize("name", ["Écrou 六角", "a'); DROP TABLE models; --", "../up", "007", "1e3", "%_"])
def test_a_name_is_text(own_library, name):
    library = Library(own_library)
    library.teach(name, NEW)
    assert [part.model for part in library.find(NEW).detections] == [name]
    library.remove(name)
    assert len(library.names()) == 6


@pytest.mark.parametrize("name", ["", " ", "a\nb", "a\0", "\udcff", "x" * 256])
def test_names_that_cannot_be_shown_are_refused(own_library, name):
    with pytest.raises(LineamentError, match="name"):
        Library(own_library).teach(name, NEW)


def test_a_path_may_hold_what_a_uri_escapes(tmp_path):
    Library(tmp_path / "é ?#%41.db", create=True).teach("a", NEW)
    assert [file.name for file in tmp_path.iterdir()] == ["é ?#%41.db"]


def test_a_change_touches_one_model_and_reaches_other_users(own_library, learnt):
    reader, writer = Library(own_library), Library(own_library)
    before, stamp = reader.revisions(), reader.stamp()
    assert not reader.find(NEW).detections
    with pytest.raises(LineamentError, match="'plate-0' already exists"):
        writer.teach("plate-0", NEW)
    assert reader.stamp() == stamp
    writer.teach("plate-0", NEW, replace=True)
    assert [name for name, revision in reader.revisions().items() if revision != before[name]] == ["plate-0"]
    assert [part.model for part in reader.find(NEW).detections] == ["plate-0"]
    writer.remove("plate-0")
    assert not reader.find(NEW).detections
    assert set(learnt) == {"plate-0"}


def test_reading_and_failing_leave_the_file_as_it_was(own_library):
    library, before = Library(own_library), own_library.read_bytes()
    good = Lesson("a", PictureSource.framed(NEW))
    library.find(NEW)
    for failing, cause in [
        (lambda: library.teach_all([good, good]), "two models would be named 'a'"),
        (lambda: library.teach_all([good, Lesson("cam-3", good.source)]), "already exists"),
        (lambda: library.remove("cam-3", "nut"), "no model 'nut'"),
        (lambda: library.models(["nut"]), "no model 'nut'"),
    ]:
        with pytest.raises(LineamentError, match=cause):
            failing()
    assert own_library.read_bytes() == before
    assert list(own_library.parent.iterdir()) == [own_library]


def test_a_batch_is_read_only_a_little_ahead(own_library, learnt):
    def lessons():
        for index in range(60):
            assert index - len(learnt) < 20
            yield Lesson(str(index), PictureSource.framed(np.zeros((8, 8), np.uint8)))

    assert len(Library(own_library).teach_all(lessons())) == 60


def test_processes_learn_the_same_models(tmp_path, pictures, shared_library):
    lessons = (Lesson(file.stem, PictureSource.framed(file)) for file in pictures)
    Library(tmp_path / "a.db", create=True).teach_all(lessons, processes=True)
    assert contents(tmp_path / "a.db") == contents(shared_library)


KILLED_WRITER = """
import os, signal, sys
from lineament.library import rows, store

def insert(connection, name, view, derived, real=store._insert_derived):
    real(connection, name, view, derived)
    if name == "40":
        os.kill(os.getpid(), signal.SIGKILL)

store._insert_derived = insert
names = ["cam-3", *map(str, range(50))]
big = rows.DerivedRow(1, 1, 1, 1, True, 1, False, b"", bytes(200_000))
store.Store(sys.argv[1]).add([(rows.SourceRow(n, "", "", "", "", "", b"", None), big) for n in names], replace=True)
"""


def test_a_writer_killed_halfway_through_its_pages_changes_nothing(own_library):
    before, size = contents(own_library), own_library.stat().st_size
    assert subprocess.run([sys.executable, "-c", KILLED_WRITER, own_library]).returncode == -signal.SIGKILL
    assert own_library.stat().st_size > size
    assert contents(own_library) == before
    assert list(own_library.parent.iterdir()) == [own_library]


@pytest.mark.parametrize("room", [0.01, 1])  # The first is too little for the batch, the second for the library.
def test_a_full_disk_changes_nothing(own_library, room):
    before, limits = contents(own_library), resource.getrlimit(resource.RLIMIT_FSIZE)
    library = Library(own_library)
    library.teach("warm", NEW)
    size = own_library.stat().st_size
    resource.setrlimit(resource.RLIMIT_FSIZE, (int(room * size), limits[1]))
    try:
        with pytest.raises(LineamentError, match=r"cannot \w+ the library"):
            library.teach("a", NEW)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    library.remove("warm")
    assert contents(own_library) == before


def test_writers_and_readers_at_once(tmp_path):
    def work(index):
        library = Library(tmp_path / "a.db", create=True)
        library.teach_all(Lesson(f"{index}-{k}", PictureSource.framed(np.zeros((9, 9), np.uint8))) for k in range(5))
        return len(list(library.models()))

    with ThreadPoolExecutor(8) as pool:
        counts = list(pool.map(work, range(8)))
    assert max(counts) == 40
    assert all(count % 5 == 0 for count in counts)


def test_a_stream_that_is_left_open_blocks_no_writer(own_library):
    library = Library(own_library)
    stream = library.models()
    library.remove(next(stream).name)
    assert len(library.names()) == 5


def test_another_derivation_is_learnt_again_once(own_library, learnt, monkeypatch):
    before, revisions = contents(own_library), Library(own_library).revisions()
    monkeypatch.setattr(model, "DERIVATION", model.DERIVATION + 1)
    assert contents(own_library) == contents(own_library) == before
    assert sorted(learnt) == list(before)
    assert Library(own_library).revisions() == revisions


def test_processes_learn_outdated_models_again_and_keep_them(own_library, learnt, monkeypatch):
    before = contents(own_library)
    sql(own_library, "UPDATE derived SET derivation = 0 WHERE name != 'cam-3'")
    monkeypatch.setattr("lineament.library.derivation.MODELS_WORTH_PROCESSES", 5)
    monkeypatch.setattr("lineament.library.derivation.MODELS_AT_ONCE", 4)
    monkeypatch.setattr("lineament.runtime.processes.CORES", 2)
    streamed = [(one.name, one.to_bytes()) for one in Library(own_library, processes=True).models()]
    assert streamed == list(before.items()) == list(contents(own_library).items())
    assert len(learnt) == 1  # The rest were learnt in worker processes.


def test_a_read_only_library_serves_even_when_its_models_are_stale(own_library, monkeypatch):
    before = contents(own_library)
    sql(own_library, "UPDATE derived SET derivation = 0")
    make_read_only(own_library, monkeypatch)
    assert contents(own_library) == before
    with pytest.raises(LineamentError, match="read-only"):
        Library(own_library, create=True).remove("cam-3")


def test_each_scale_has_its_own_cached_models_and_old_ones_go(own_library, learnt, tmp_path, monkeypatch):
    def width(px_per_mm):
        return np.ptp(Library(own_library).station(px_per_mm=px_per_mm).recogniser.outline("bar")[:, 0])

    monkeypatch.setattr("lineament.library.store.KEPT_OPTICS", 2)
    Library(own_library).teach("bar", write_dxf(tmp_path / "bar.dxf", shapely.box(0, 0, 40, 15)), px_per_mm=2)
    learnt.clear()
    assert [width(scale) for scale in (None, 2, 3, 3, 4, 3)] == pytest.approx([80, 80, 120, 120, 160, 120], abs=1)
    assert learnt == ["bar"] * 2  # No picture is learnt again.
    assert [width(5), width(3)] == pytest.approx([200, 120], abs=1)
    assert learnt == ["bar"] * 4
    Library(own_library).teach("bar", write_dxf(tmp_path / "bar.dxf", shapely.box(0, 0, 50, 15)), replace=True)
    assert width(3) == pytest.approx(150, abs=1)


def test_what_is_no_library_is_refused_and_left_alone(tmp_path, own_library, pictures):
    sql(tmp_path / "other.db", "CREATE TABLE accounts (name)")
    sql(own_library, "PRAGMA user_version = 3")
    picture = tmp_path / shutil.copy(pictures[0], tmp_path)
    for path, cause in [(tmp_path / "other.db", "not a Line"), (picture, "not a Line"), (own_library, "format 3")]:
        before = path.read_bytes()
        with pytest.raises(LineamentError, match=cause):
            Library(path, create=True)
        assert path.read_bytes() == before
    for path, create, cause in [("no.db", False, "no library"), ("", True, "folder"), ("no/a.db", True, "folder")]:
        with pytest.raises(LineamentError, match=cause):
            Library(tmp_path / path, create)
    assert not (tmp_path / "no.db").exists()


@pytest.mark.parametrize("shape", [(1, 1), (3, 200), (60, 60)])
def test_too_few_edges_is_a_warning(own_library, shape):
    library = Library(own_library)
    assert "too few edges" in library.teach("blank", np.full(shape, 90, np.uint8)).warning
    assert not library.find(np.full((99, 99), 90, np.uint8)).detections


@pytest.mark.parametrize("index", range(6))
def test_the_same_part_in_another_picture_is_a_duplicate(own_library, parts, pictures, index):
    library, part = Library(own_library), parts[index]
    photo = simulation.photograph([Placed(part, Pose(80.3, 74.6, 61 * index))], (170, 150), Look(part=40), index)
    assert library.teach("photo", photo).duplicates == part.name
    library.remove("photo")
    assert library.teach("copy", pictures[index]).duplicates == part.name


def test_a_batch_warns_of_its_duplicates_and_of_no_look_alike(tmp_path):
    parts = [*simulation.parts(60, size=100), *simulation.plain_parts(12)]
    pictures = {part.name: simulation.teach_picture(part) for part in parts}
    pictures |= {"mirrored": np.fliplr(pictures["bracket-1"]), "turned": np.rot90(pictures["sector-4"])}
    lessons = (Lesson(name, PictureSource.framed(picture)) for name, picture in pictures.items())
    learnt = Library(tmp_path / "a.db", create=True).teach_all(lessons)
    assert {one.name: one.duplicates for one in learnt if one.warning} == {"turned": "sector-4"}


def test_a_part_that_only_contains_another_is_no_duplicate(own_library, parts):
    pair = simulation.photograph([Placed(parts[0], Pose(70, 70)), Placed(NEW_PART, Pose(200, 70))], (270, 140), CLEAN)
    pierced = simulation.Part("", parts[3].shape - simulation.disc(8).shape)
    assert pierced.shape.length > parts[3].shape.length + 10
    for name, picture in {"pair": pair, "pierced": simulation.teach_picture(pierced)}.items():
        assert Library(own_library).teach(name, picture).warning is None


def test_the_package_imports_nothing_heavy_until_it_must():
    script = """if True:
        import sys, lineament
        assert "numpy" not in sys.modules
        lineament.Library
        assert "numba" not in sys.modules
        [getattr(lineament, name) for name in lineament.__all__]
    """
    subprocess.run([sys.executable, "-c", script], check=True)


SEARCHING_THREAD = """
import resource, sys, numpy, lineament.runtime.parallel
from lineament import Library

library, frame = Library(sys.argv[1]), numpy.full((1024, 1280), 200, numpy.uint8)
library.teach("small", numpy.pad(numpy.zeros((20, 30), numpy.uint8), 8, constant_values=200))
station = library.station()

def faults(_):
    counts = []
    for _ in range(9):
        before = resource.getrusage(resource.RUSAGE_THREAD).ru_minflt
        station.find(frame)
        counts.append(resource.getrusage(resource.RUSAGE_THREAD).ru_minflt - before)
    return sorted(counts)[4]

print(*lineament.runtime.parallel.map_in_threads(faults, [0]))
"""


def test_a_thread_keeps_its_scratch_memory_from_frame_to_frame(own_library):
    assert int(subprocess.check_output([sys.executable, "-c", SEARCHING_THREAD, own_library])) < 20


def test_a_failing_first_teach_takes_nothing_from_a_teach_beside_it(tmp_path):
    path, lesson = tmp_path / "a.db", Lesson("a", PictureSource.framed(NEW))

    def lessons(options):
        with pytest.raises(LineamentError, match="No such file"), Library(path, **options) as failing:
            failing.teach("b", tmp_path / "none.png")
        yield lesson

    for options in ({"create": True}, {"missing_ok": True}):
        with Library(path, **options) as library:
            library.teach_all(lessons(options))
        assert Library(path).names() == ["a"]
        path.unlink()


def test_a_missing_file_may_count_as_empty_until_it_has_been_seen(tmp_path):
    library = Library(tmp_path / "a.db", missing_ok=True)
    assert (library.names(), library.find(NEW).detections) == ([], ())
    with pytest.raises(LineamentError, match="no model 'a'"):
        library.remove("a")
    assert not list(tmp_path.iterdir())
    Library(library.path, create=True).teach("a", NEW)
    assert len(library.find(NEW).detections) == 1
    library.path.unlink()
    with pytest.raises(LineamentError, match="there is no library"):
        library.find(NEW)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"origin": (1e300, 1)}, "origin"),
        ({"origin": (1, -1e8)}, "origin lies more than"),
        ({"angle": (0, 1e300)}, "angle range"),
        ({"height_mm": 1e300}, "height"),
        ({"picks": ["a=1e300,1"]}, "pick point 'a' lies more than"),
    ],
)
def test_numbers_that_a_model_cannot_hold_are_refused(own_library, tmp_path, options, cause):
    for source in (NEW, write_dxf(tmp_path / "bar.dxf", shapely.box(0, 0, 40, 15))):
        with pytest.raises(LineamentError, match=cause):
            Library(own_library).teach("a", source, px_per_mm=2, **options)


def test_flip_warns_only_of_a_mirror_symmetric_part(own_library):
    library, bar = Library(own_library), simulation.Part("bar", shapely.box(-50, -20, 50, 20))
    assert "mirror-symmetric" in library.teach("bar", simulation.teach_picture(bar), flip=True).warning
    assert library.teach("bar", simulation.teach_picture(bar), replace=True).warning is None
    assert library.teach("a", NEW, flip=True).warning is None


def test_a_drawing_s_unit_can_be_forced(own_library, tmp_path):
    drawing = write_dxf(tmp_path / "bar.dxf", shapely.box(0, 0, 4, 2))
    assert Library(own_library).teach("bar", drawing, units="cm", force_units=True).size_mm == pytest.approx((40, 20))
