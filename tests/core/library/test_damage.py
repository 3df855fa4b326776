"""A damaged library gives the right models, or says which are lost."""

import itertools

import numpy as np
import pytest

from lineament import Library, LineamentError
from lineament.library.store import Store
from tests.core.library.files import contents, sql


def test_a_damaged_model_is_mended_from_its_source_or_named(own_library):
    before = contents(own_library)
    damage = "UPDATE {} SET data = zeroblob(length(data)) WHERE name = 'cam-3'"
    sql(own_library, damage.format("derived"))
    assert contents(own_library) == before
    sql(own_library, damage.format("derived"))
    sql(own_library, damage.format("sources"))
    with pytest.raises(LineamentError, match=r"'cam-3' .* is damaged"):
        contents(own_library)
    Library(own_library).remove("cam-3")
    assert len(contents(own_library)) == 5


def test_damage_anywhere_gives_an_error_or_the_right_models(shared_library, tmp_path):
    whole, before, rng = shared_library.read_bytes(), contents(shared_library), np.random.default_rng(0)
    pages = range(0, len(whole), 4096)
    wiped = (whole[:at] + bytes(4096) + whole[at + 4096 :] for at in pages)
    noisy = (whole[:at] + rng.bytes(64) + whole[at + 64 :] for page in pages for at in (page + 8, page + 4032))
    for damaged in itertools.chain(wiped, noisy, [whole[: len(whole) // 2]]):
        (tmp_path / "a.db").write_bytes(damaged)
        try:
            assert contents(tmp_path / "a.db") == before
        except LineamentError as error:
            assert "a.db" in str(error)


@pytest.fixture
def inspected(own_library, pictures):
    """A library in which cam-3 has a tolerance."""
    Library(own_library).teach("cam-3", pictures[3], tolerance=2, replace=True)
    sql(own_library, "VACUUM")  # This leaves no stale copy of a row in the file.
    return own_library


def state(path):
    """Return each usable model's traits and outline, and the causes for the others."""
    station = Library(path, skip_unusable=True).station()
    names = station.recogniser.names
    return {
        name: (station.traits.get(name), station.recogniser.outline(name).tobytes()) for name in names
    }, station.unusable


def flipped(data, at, bit):
    return data[:at] + bytes([data[at] ^ 1 << bit]) + data[at + 1 :]


def places(data, text):
    return [at for at in range(len(data)) if data.startswith(text, at)]


def test_a_flipped_bit_in_or_around_a_name_never_changes_a_model_in_silence(inspected):
    whole, (before, _), rng = inspected.read_bytes(), state(inspected), np.random.default_rng(0)
    names, (traits,) = places(whole, b"cam-3"), places(whole, b'"tolerance"')
    named = 0
    for at in [*(name + offset for name in names for offset in (-3, -2, -1, 0, 4, 5)), *range(traits - 2, traits + 18)]:
        inspected.write_bytes(flipped(whole, at, int(rng.integers(8))))
        try:
            models, unusable = state(inspected)
            Store(inspected).summaries()
        except LineamentError as error:
            assert "damaged" in str(error)
            continue
        assert models.items() <= before.items()
        assert models == before or unusable
        named += models.keys() == before.keys() - {"cam-3"}
    assert named >= 30


@pytest.mark.parametrize("bit", [0, 7])  # The second makes the name invalid UTF-8.
def test_a_model_with_a_damaged_name_can_be_removed_and_taught_again(inspected, pictures, bit):
    whole, before = inspected.read_bytes(), state(inspected)
    for at in places(whole, b"cam-3"):
        inspected.write_bytes(flipped(whole, at + 1, bit))
        if unusable := state(inspected)[1]:
            with pytest.raises(LineamentError, match="is damaged"):
                Library(inspected).find(pictures[3])
            Library(inspected).remove(*unusable)
            Library(inspected).teach("cam-3", pictures[3], tolerance=2)
        assert state(inspected) == before


def test_a_backup_that_replaces_a_damaged_file_is_loaded(inspected):
    whole, library = inspected.read_bytes(), Library(inspected, skip_unusable=True)
    sql(inspected, "UPDATE models SET traits = '{' WHERE name = 'cam-3'")
    assert list(library.station().unusable) == ["cam-3"]
    inspected.write_bytes(whole)
    assert (library.station().unusable, len(library.station().recogniser.names)) == ({}, 6)


def test_list_shows_the_sound_models_and_names_a_damaged_one(run, inspected):
    sql(inspected, "UPDATE models SET traits = '{' WHERE name = 'cam-3'")
    outcome = run("list", "--library", inspected, "--json")
    assert "'cam-3'" in outcome.refusal
    assert len(outcome.out.splitlines()) == 5
