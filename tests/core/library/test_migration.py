"""Libraries of format 1 open whole.

Release 0.1.0 wrote data/format_1.db from simulated parts: `plate` from a region of a colour picture, with an origin, a
pick point and a tolerance; `bracket` with a mask and --flip; and `angle` from a drawing at 2 px/mm.
"""

import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from lineament import Library, LineamentError, Pose
from lineament.library.store import Store
from lineament_tools import simulation
from lineament_tools.simulation import Placed
from tests.core.library.files import make_read_only, sql

PLATE, BRACKET = simulation.parts(2, size=80)
SCENE = simulation.photograph([Placed(PLATE, Pose(100, 90)), Placed(BRACKET, Pose(230, 90, 40, 1, True))], (320, 180))


@pytest.fixture
def old(tmp_path):
    return Path(shutil.copy(Path(__file__).parent / "data/format_1.db", tmp_path))


def version(path):
    return sql(path, "PRAGMA user_version")[0][0]


def assert_whole(path):
    library = Library(path)
    assert [(row.name, row.examples, row.views) for row in Store(path).summaries()[0]] == [
        (name, 1, 1) for name in ("angle", "bracket", "plate")
    ]
    bracket, plate = sorted(library.find(SCENE).detections, key=lambda part: part.model)
    assert (bracket.model, bracket.flipped, plate.model, plate.inspection.passed) == ("bracket", True, "plate", True)
    assert (plate.x, plate.y) == pytest.approx((110, 80), abs=0.3)
    assert (plate.picks[0].x, plate.picks[0].y, plate.picks[0].angle) == pytest.approx((90, 95, 30), abs=0.3)
    assert library.lesson("plate").source.picture.shape == (110, 110)
    assert not library.lesson("bracket").source.mask[:3].any()
    assert library.lesson("angle").source.shape.size == pytest.approx((40, 25))


def test_the_first_write_gives_the_tables_of_a_new_library_and_keeps_every_model(old, shared_library):
    def columns(path):
        return sql(path, "SELECT t.name, c.* FROM sqlite_master t, pragma_table_info(t.name) c ORDER BY t.name, cid")

    revisions, stamp = Library(old).revisions(), Library(old).stamp()
    assert version(old) == 1
    assert_whole(old)
    assert (version(old), columns(old)) == (2, columns(shared_library))
    assert (Library(old).revisions(), Library(old).stamp()) == (revisions, stamp)
    assert_whole(old)
    assert Library(old).add_example("plate", SCENE, roi=(45, 35, 110, 110)).examples == 2


def test_a_read_only_file_serves_as_it_is(old, monkeypatch):
    before = old.read_bytes()
    make_read_only(old, monkeypatch)
    assert_whole(old)
    assert old.read_bytes() == before


KILLED_MIGRATION = """
import os, signal, sys
from lineament.library import schema, store

def upgrade(connection, *, write, real=schema.upgrade_format_1):
    connection.execute("PRAGMA cache_size = 1")  # Changed pages then reach the file before the commit.
    real(connection, write=write)
    if write:
        os.kill(os.getpid(), signal.SIGKILL)

schema.upgrade_format_1 = upgrade
store.Store(sys.argv[1]).remove(["plate"])
"""


def test_a_change_that_is_killed_or_refused_leaves_format_1(old):
    before = old.read_bytes()
    assert subprocess.run([sys.executable, "-c", KILLED_MIGRATION, old]).returncode == -signal.SIGKILL
    assert old.read_bytes() != before
    with pytest.raises(LineamentError, match="no model 'nut'"):
        Library(old).remove("nut")
    assert version(old) == 1
    assert_whole(old)


def test_earlier_damage_is_noticed_before_and_after_the_migration(old):
    sql(old, "UPDATE models SET traits = '{}' WHERE name = 'plate'")
    assert list(Store(old).catalogue().damaged) == ["plate"]
    Library(old).remove("angle")
    assert (version(old), list(Store(old).catalogue().damaged)) == (2, ["plate"])
