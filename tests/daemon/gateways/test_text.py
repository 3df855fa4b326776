"""The text gateway, through plain sockets."""

import ast
import time
from contextlib import ExitStack, closing, suppress

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from lineament_daemon.gateways.listener import MAX_CONNECTIONS
from lineament_tools.bench.gateway_peers import Robot, connect
from lineament_tools.bench.gateway_scene import LEVER_POSE, picture
from tests.daemon.bench import BLANK, eventually
from tests.daemon.gateways import peers
from tests.daemon.gateways.peers import hung_up
from tests.daemon.gateways.table import PICKS


@pytest.fixture
def robot(cell):
    with closing(Robot(cell.ports["text"])) as robot:
        yield robot


def fetch(robot, line):
    replies = [robot.ask(line)]
    while replies[-1].status == peers.PART:
        replies.append(robot.ask("NEXT 2"))
    return replies[:-1]


def test_each_pickable_part_is_given_once_at_its_pick_point(cell, robot):
    with cell.streaming("table", picture()):
        parts = fetch(robot, "TRIGGER 17")
    assert [(part.id, part.count, part.flags) for part in parts] == [(17, 3, 1), (2, 2, 1), (2, 1, 1)]
    *plates, lever = sorted(parts, key=lambda part: (part.model, part.x))
    assert [(part.model, part.pick) for part in (*plates, lever)] == [(3, 1), (3, 1), (70, 0)]
    assert [list(part[4:7]) for part in plates] == PICKS
    assert lever[4:7] == pytest.approx(LEVER_POSE, abs=0.4)
    assert robot.ask("NEXT 3") == (peers.NO_MORE, 3, *[0] * 8)


def test_a_defective_part_is_offered_only_when_asked_for(cell, robot):
    with cell.streaming("table", picture("defective")):
        assert robot.ask("TRIGGER 1") == (peers.NONE_TO_PICK, 1, *[0] * 8)
        assert [(part.model, part.flags) for part in fetch(robot, "trigger,1.0,all")] == [(3, 16)]
    with cell.streaming("table", picture("none")):
        assert robot.ask("TRIGGER 1").status == peers.EMPTY


def test_a_selection_of_models_holds_against_another_clients(cell, robot):
    with cell.streaming("table", picture()):
        for word, models in (("70", [70]), ("3", [3, 3]), ('"top plate"', [3, 3])):
            assert robot.ask(f"SELECT 5 {word}")[:2] == (peers.OK, 5)
            cell.request("select", camera="table", models=["70"])
            assert [part.model for part in fetch(robot, "TRIGGER 6")] == models
        assert robot.ask("SELECT 7 absent").status == robot.ask("TRIGGER 8").status == peers.REFUSED
        assert robot.ask("SELECT 9").status == peers.OK
        assert robot.ask("TRIGGER 10").count == 3


def test_the_verdict(cell, robot):
    with cell.streaming("table", picture("good")):
        for counts, verdict in (("3=2", 1), ('"top plate" 3', 1), ("3=2 70", 2), ("", 0)):
            assert robot.ask(f"EXPECT 1 {counts}").status == peers.OK
            assert robot.ask("TRIGGER 2").verdict == verdict


def test_each_controller_gets_the_verdict_on_its_own_counts(cell, robot):
    with closing(Robot(cell.ports["text"])) as other:
        assert robot.ask("EXPECT 1 3=1").status == other.ask("EXPECT 1 3=2").status == peers.OK
        for controller in (robot, other):
            controller.socket.sendall(b"TRIGGER 2\n")
            time.sleep(0.03)
        with cell.streaming("table", picture("good")):
            assert (robot.read().verdict, other.read().verdict) == (2, 1)


def test_a_choice_outlasts_the_connection_and_reaches_no_other_controller(cell):
    def ask(address, line):
        with connect(cell.ports["text"], address) as connection:
            connection.sendall(line)
            return ast.literal_eval(connection.recv(100).decode())

    with cell.streaming("table", picture()):
        assert ask("127.0.1.1", b"SELECT 1 70\n")[0] == peers.OK
        assert cell.status("table")["models"] == ["70"]
        assert [ask(address, b"TRIGGER 2\n")[2] for address in ("127.0.1.1", "127.0.1.2")] == [1, 3]
        cell.request("select", camera="table", models=["top plate"])
        assert [ask(address, b"TRIGGER 3\n")[2] for address in ("127.0.1.1", "127.0.1.2")] == [2, 2]


@pytest.mark.parametrize(
    ("lost", "others", "repeated"),
    [
        ('SELECT 2 "top plate', ["EXPECT 3"], "SELECT 5 3"),
        ("select 3x", ["CAMERA 3 bare", "SELECT 3", "CAMERA 3 table"], "SELECT 5 3"),
        ("EXPECT 3=2", ["SELECT 3 3"], "EXPECT 5 3=2"),
        ("CAMERA 2 two words", [], "CAMERA 5 table"),
        ("CAMERA 2 absent", ["SELECT 3 3", "CAMERA 3 table"], "SELECT 5 3"),
    ],
)
def test_a_lost_choice_fails_each_trigger_until_it_is_repeated(cell, robot, lost, others, repeated):
    with cell.streaming("table", picture()):
        assert robot.ask("SELECT 1 70").status == peers.OK
        assert robot.ask(lost).status in (peers.BAD_REQUEST, peers.REFUSED)
        for line in others:
            robot.ask(line)
        assert robot.ask("TRIGGER 4") == (peers.REFUSED, 4, *[0] * 8)
        assert robot.ask(repeated).status == peers.OK
        assert robot.ask("TRIGGER 6").status == peers.PART


def test_an_earlier_result_is_never_the_current_one(cell, robot):
    assert robot.ask("NEXT 1").status == peers.NOT_CURRENT
    for line, status in (("TRIGER 2", peers.BAD_REQUEST), ("SELECT 2", peers.OK), ("TRIGGER 2", peers.TIMEOUT)):
        with cell.streaming("table", picture("good")):
            assert robot.ask("TRIGGER 1").count == 2
        assert robot.ask(line) == (status, 2, *[0] * 8)
        assert robot.ask("NEXT 3") == (peers.NOT_CURRENT, 3, *[0] * 8)


@pytest.mark.parametrize(
    ("camera", "word", "image", "status"),
    [
        ("bare", "bare", picture("good"), peers.NO_MILLIMETRES),
        ("table", "1", BLANK, peers.FRAME_FAILED),
        ("stuck", "3", BLANK, peers.FROZEN),
    ],
    ids=["uncalibrated", "wrong size", "frozen"],
)
def test_a_camera_that_cannot_be_trusted_gives_no_part(cell, robot, camera, word, image, status):
    assert robot.ask("STATUS 1").status == robot.ask(f"CAMERA 1 {word}").status == peers.OK
    for _ in range(3):
        cell.ask(camera, image)
    with cell.streaming(camera, image):
        assert robot.ask("TRIGGER 4") == (status, 4, *[0] * 8)
    assert robot.ask("STATUS 1").status == (peers.OK if camera == "bare" else peers.UNHEALTHY)


def test_an_unlisted_camera_fails_each_trigger_until_a_listed_one_is_named(cell, robot):
    with cell.streaming("table", picture("good")):
        assert robot.ask("CAMERA 1 joined").status == robot.ask("TRIGGER 2").status == peers.REFUSED
        assert robot.ask("CAMERA 3 table").status == peers.OK
        assert robot.ask("TRIGGER 4").status == peers.PART


def test_lines_may_come_in_fragments_and_with_any_ending(robot):
    for fragment in (b"sta", b"tus 1\r", b"\nSTATUS\t2\r\n\r\n  Status, +3 \rSTATUS 4\n"):
        robot.socket.sendall(fragment)
    assert [robot.read()[:2] for _ in range(4)] == [(peers.OK, number) for number in (1, 2, 3, 4)]


def test_anything_else_gets_one_reply_and_changes_nothing(cell, robot):
    for line in ("TEACH 1 x", "REMOVE 1 70", "RELOAD 1", "TRIGGER", "TRIGGER 99999999", "TRIGGER 1 2", 'SELECT 1 "a'):
        assert robot.ask(line).status == peers.BAD_REQUEST

    @settings(max_examples=60, deadline=None, derandomize=True)
    @given(st.sampled_from([b"x", b"SELECT 1 ", b"EXPECT 1 ", b"CAMERA 1 "]), st.binary(max_size=30))
    def answered(start, rest):
        robot.socket.sendall(start + rest.translate(None, b"\r\n") + b"\nSTATUS 77\n")
        assert robot.read().count == 0
        assert robot.read().id == 77

    answered()
    assert cell.request("models")["models"] == ["70", "top plate"]


@pytest.mark.parametrize("data", [b"x" * 10_000, b"POST / HTTP/1.1\r\n\r\nSELECT 1 70\n"], ids=["endless", "browser"])
def test_a_peer_that_is_not_a_controller_is_disconnected(cell, robot, data):
    robot.socket.sendall(data)
    assert hung_up(robot.socket)
    assert cell.status("table")["models"] is None


@pytest.mark.parametrize(("kind", "request_bytes"), [("text", b"STATUS 1\n"), ("modbus", b"\0\1\0\0\0\6\1\3\0\0\0\1")])
def test_only_listed_addresses_are_let_in(cell, kind, request_bytes):
    for source, refused in (("127.0.0.2", True), ("127.0.1.9", False)):
        with connect(cell.ports[kind], source) as connection:
            connection.sendall(request_bytes)
            assert hung_up(connection) == refused
    eventually(lambda: any(event.get("peer") == "127.0.0.2" for event in cell.log()))


def test_a_robot_may_restart_in_mid_trigger_and_leave_connections_open(cell, robot):
    with cell.streaming("table", picture("good")), ExitStack() as abandoned:
        assert robot.ask("TRIGGER 1").count == 2
        with connect(cell.ports["text"]) as cut:
            cut.sendall(b"TRIGGER 2\n")
        for _ in range(MAX_CONNECTIONS):
            latest = abandoned.enter_context(closing(Robot(cell.ports["text"])))
            assert latest.ask("NEXT 3").status == peers.NOT_CURRENT
        assert latest.ask("TRIGGER 4")[:3] == (peers.PART, 4, 2)
        assert hung_up(robot.socket)


def test_a_robot_that_floods_and_never_reads_holds_up_nobody(cell, robot):
    with connect(cell.ports["text"]) as flood:
        flood.setblocking(False)
        with suppress(BlockingIOError):
            while True:
                flood.send(b"STATUS 1\n" * 1000)
        with cell.streaming("table", picture("good")):
            assert robot.ask("TRIGGER 1").count == 2
