"""A large library is mapped from an index file, and follows changes without writing that anew."""

import mmap
import shutil
import threading

import numpy as np
import pytest

from lineament import Lesson, Library, SearchOptions
from lineament.library import loading
from lineament.library.store import Store
from lineament.runtime import mapped_arrays
from lineament.runtime.mapped_arrays import MappedArrays, appended, write_arrays
from lineament_tools import simulation
from tests.core.library.files import sql

PRINT = np.kron(np.random.default_rng(0).integers(0, 256, (10, 10, 3), np.uint8), np.ones((8, 8, 1), np.uint8))


@pytest.fixture
def large(own_library, monkeypatch):
    """Return a library that counts as large, with an index file. One of its models is matched by appearance."""
    monkeypatch.setattr(loading, "MIN_MAPPED_MODELS", 4)
    library = Library(own_library)
    library.teach("print", PRINT)
    library.store_index()
    return library


def index_file(library):
    (file,) = library.path.parent.glob("*.index-*")
    return file


def is_mapped(library):
    return isinstance(library.recogniser().bank.points.base, mmap.mmap)


def names(library, image):
    return sorted(part.model for part in library.find(image).detections)


def without_file(library, tmp_path, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(loading, "MIN_MAPPED_MODELS", 100)
        return Library(shutil.copy(library.path, tmp_path / "copy.db")).station()


def test_a_start_reads_no_model_and_finds_the_same(large, scene, tmp_path, monkeypatch):
    built = without_file(large, tmp_path, monkeypatch)
    for reader in ("catalogue", "derived"):
        monkeypatch.delattr(Store, reader)
    mapped = Library(large.path).station()
    for method in ("auto", "huet", "grouping"):
        assert mapped.find(scene.image, SearchOptions(method)) == built.find(scene.image, SearchOptions(method))
    frame = np.pad(PRINT, ((60, 60), (60, 60), (0, 0)), constant_values=128)
    assert mapped.find(frame) == built.find(frame)
    assert [part.model for part in mapped.find(frame).detections] == ["print"]


def test_changes_are_followed_without_copying_the_models_or_writing_the_file(large, parts, scene, monkeypatch):
    before, stored = large.station(), index_file(large).read_bytes()
    expected = before.find(scene.image)
    new = simulation.part(30, size=120)
    large.teach("new", simulation.teach_picture(new), tolerance=2)
    large.remove(parts[0].name)
    large.rename(parts[1].name, "renamed")
    large.rename("print", "label")
    large.edit(parts[2].name, origin=(0, 0))
    monkeypatch.delattr(Store, "catalogue")
    for library in (large, Library(large.path)):
        assert names(library, scene.image) == sorted(["renamed", parts[2].name, parts[3].name])
        (found,) = library.find(simulation.separate([new], seed=1).image).detections
        assert (found.model, found.inspection.passed) == ("new", True)
        assert names(library, np.pad(PRINT, ((60, 60), (60, 60), (0, 0)), constant_values=128)) == ["label"]
    assert np.shares_memory(large.recogniser().bank.models, before.recogniser.bank.models)
    assert before.find(scene.image) == expected
    assert index_file(large).read_bytes() == stored


@pytest.mark.parametrize("seed", range(3))
def test_any_series_of_changes_leaves_the_models_of_the_library(large, pictures, seed, monkeypatch):
    monkeypatch.setattr(loading, "MAX_CHANGED_MODELS", 4)
    monkeypatch.setattr("lineament.library.store.KEPT_CHANGES", 2)
    random, followers = np.random.default_rng(seed), [large, Library(large.path, exact_index=True)]
    for step in range(10):
        name = str(random.choice(large.names()))
        match random.integers(4) if len(large.names()) > 1 else 3:
            case 0:
                large.remove(name)
            case 1:
                large.rename(name, f"r{step}")
            case 2:
                large.edit(name, origin=(step, 0))
            case 3:
                large.exchange({}, [Lesson(f"c{step}", large.lesson(name).source)])
        recogniser = [*followers, Library(large.path)][random.integers(3)].recogniser()
        assert sorted(recogniser.names) == large.names()
        assert np.count_nonzero(recogniser.models.live) == len(large.names())
        for model in large.models():
            assert np.array_equal(recogniser.outline(model.name), model.outline())


def test_a_library_that_becomes_large_is_mapped_from_then_on(own_library, monkeypatch):
    monkeypatch.setattr(loading, "MIN_MAPPED_MODELS", 7)
    library = Library(own_library)
    assert not is_mapped(library)
    library.teach("print", PRINT)
    assert is_mapped(library)


def test_an_exact_index_is_the_one_that_another_machine_builds(large, parts):
    large.remove(parts[0].name)
    assert not large.recogniser().models.live.all()
    models = Library(large.path, exact_index=True).recogniser().models
    assert (models.labels, models.index) == (large.names(), {})


def test_after_a_change_only_a_find_of_several_pictures_writes_the_file_anew(run, large, parts, pictures):
    large.remove(parts[0].name)
    stored = index_file(large).read_bytes()
    for files, is_kept in ((pictures[1:2], True), (pictures[1:3], False)):
        assert parts[1].name in run("find", "--library", large.path, *files).out
        assert (index_file(large).read_bytes() == stored) == is_kept


def test_another_library_in_the_same_place_is_noticed(large, shared_library, parts):
    shutil.copy(shared_library, large.path)
    assert sorted(Library(large.path).recogniser().names) == sorted(part.name for part in parts)


def test_a_damaged_model_is_named_although_the_file_was_written_without_it(large, parts):
    sql(large.path, f"UPDATE models SET options = 'x' WHERE name = '{parts[0].name}'")
    index_file(large).unlink()
    for _ in range(2):
        library = Library(large.path, skip_unusable=True)
        assert (list(library.station().unusable), is_mapped(library)) == ([parts[0].name], True)


@pytest.mark.parametrize("damage", ["empty", "cut", "prefix", "array", "contents"])
def test_a_damaged_file_is_written_anew(large, scene, damage):
    data = bytearray(whole := index_file(large).read_bytes())
    data[{"prefix": 7, "array": 4100, "contents": -5}.get(damage, -1)] ^= 0xFF
    index_file(large).write_bytes({"empty": b"", "cut": whole[:9000]}.get(damage, data))
    assert len(names(Library(large.path), scene.image)) == 4
    assert index_file(large).read_bytes() == whole


def test_damage_that_is_found_in_the_background_replaces_the_models(large, monkeypatch):
    monkeypatch.setattr(mapped_arrays, "CHECKED_AT_ONCE_BYTES", 0)
    data = bytearray(whole := index_file(large).read_bytes())
    data[data.index(large.model("print").thumbnail.tobytes())] ^= 0xFF
    index_file(large).write_bytes(data)
    large.station()
    for thread in threading.enumerate():
        if thread.name == "lineament-checksum":
            thread.join()
    large.station()
    assert index_file(large).read_bytes() == whole


def test_a_library_is_served_when_its_index_cannot_be_written(large, scene, monkeypatch):
    def full_disk(*_):
        raise OSError(28, "No space left on device")

    index_file(large).unlink()
    monkeypatch.setattr("os.fsync", full_disk)
    assert (len(names(large, scene.image)), is_mapped(large)) == (4, False)
    assert list(large.path.parent.iterdir()) == [large.path]


def test_appending_twice_to_one_mapped_array_keeps_both_results(tmp_path):
    with (tmp_path / "arrays").open("w+b") as file:
        write_arrays(file, {"a": np.arange(4).reshape(2, 2)}, None, ())
        array = MappedArrays(file, ()).arrays["a"]
    first, second = appended(array, np.array([[4, 5]])), appended(array, np.array([[6, 7]]))
    beyond_room = appended(first, np.ones((1000, 2), int))
    assert (first[-1].tolist(), second[-1].tolist(), beyond_room.sum()) == ([4, 5], [6, 7], 2015)
    assert [np.shares_memory(array, each) for each in (first, second, beyond_room)] == [True, False, False]
