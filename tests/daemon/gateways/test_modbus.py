"""The Modbus gateway, through pymodbus's client."""

import struct
from contextlib import closing

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from lineament_tools.bench.gateway_peers import Plc, connect
from lineament_tools.bench.gateway_scene import LEVER_POSE, picture
from tests.daemon.bench import eventually
from tests.daemon.gateways import peers
from tests.daemon.gateways.peers import BUSY, DONE, ERROR, FAIL, HAS_PART, PASS, READY, hung_up
from tests.daemon.gateways.table import PICKS


@pytest.fixture
def plc(cell):
    with closing(Plc(cell.ports["modbus"])) as plc:
        for command in (0, 2, 0):
            plc.put(0, command, *[0] * 39)
        yield plc


def test_the_handshake(cell, plc):
    assert plc.get(100) == [READY | peers.HEALTHY]
    plc.put(0, 1, 41)
    assert plc.signals == BUSY
    with cell.streaming("table", picture()):
        eventually(lambda: plc.signals == DONE | HAS_PART)
    plc.put(0, 1, 41)  # a PLC writes its outputs again and again
    assert plc.get(102, 5) == [41, peers.PART, 0, 3, 1]
    *plates, lever = sorted(plc.part(index) for index in range(3))
    assert [part[:4] for part in plates] == [(3, 1, pick, 1) for pick in PICKS]
    assert lever[:4] == (70, 1, pytest.approx(LEVER_POSE, abs=0.4), 0)
    assert 800 < lever[4] <= 1000
    assert plc.read_input_registers(102, count=48).registers == [*plc.get(102, 38), *[0] * 10]
    plc.put(0, 2)
    assert plc.signals == READY
    assert not any(plc.get(102, 125))


def test_the_handshake_by_coils(cell, plc):
    with cell.streaming("table", picture("defective")):
        for all_parts, status, flags in ((False, peers.NONE_TO_PICK, 0), (True, peers.PART, 16)):
            plc.write_coils(0, [True, False, all_parts])
            eventually(lambda: plc.read_discrete_inputs(2).bits[0])
            assert plc.get(103) + plc.get(111) == [status, flags]
            plc.write_coil(0, False)
            plc.write_coil(1, True)
            assert plc.read_coils(0, count=3).bits[:3] == [False, True, all_parts]
            assert plc.read_discrete_inputs(0, count=3).bits[:3] == [True, False, False]


def test_models_and_the_verdict(cell, plc):
    with cell.streaming("table", picture()):
        plc.put(10, 0, 70)
        assert plc.cycle(1)[3] == 1
        assert plc.part(0)[0] == 70
        plc.put(10, 999)
        assert plc.cycle(2) == [2, peers.REFUSED, 0, 0, 0]
    plc.put(10, 0, 0)
    with cell.streaming("table", picture("good")):
        for count, verdict, signal in ((2, 1, PASS), (1, 2, FAIL)):
            plc.put(20, 3, count)
            assert plc.cycle(3) == [3, peers.PART, verdict, 2, 0]
            assert plc.signals == DONE | HAS_PART | signal


def test_a_trigger_wipes_the_result_before_it_and_an_acknowledgement_ends_a_trigger(cell, plc):
    with cell.streaming("table", picture("good")):
        assert plc.cycle(1)[3] == 2
    same_request = plc.readwrite_registers(read_address=100, read_count=30, write_address=0, values=[1, 2]).registers
    assert same_request[0] & ~peers.HEALTHY == BUSY
    assert not any(same_request[2:])
    plc.put(0, 2)
    with cell.streaming("table", picture("good")):
        cell.request("trigger", camera="table", timeout_ms=20_000)
    assert plc.signals == READY
    assert plc.cycle(3) == [3, peers.TIMEOUT, 0, 0, 0]
    assert plc.signals == DONE | ERROR


def test_a_plc_that_restarts_finds_no_earlier_result(cell, plc):
    with cell.streaming("table", picture("good")):
        plc.put(0, 1, 1)
        eventually(lambda: plc.signals & HAS_PART)
    with connect(cell.ports["modbus"], "127.0.1.9") as panel:  # another machine may watch
        panel.sendall(b"\0\1\0\0\0\6\1\3\0\x64\0\1")
        assert panel.recv(100)[-1] & HAS_PART
    with closing(Plc(cell.ports["modbus"])) as restarted:  # the old connection stays, as after a power cut
        assert restarted.get(102, 18) == [1, peers.NOT_CURRENT, *[0] * 16]
        with cell.streaming("table", picture("none")):
            assert restarted.cycle(1) == [1, peers.EMPTY, 0, 0, 0]


def test_each_unit_is_a_camera(cell, plc):
    with cell.streaming("bare", picture("good")):
        plc.unit = 2
        plc.put(20, 3, 2)
        assert plc.cycle(5) == [5, peers.NO_MILLIMETRES, 1, 0, 2]
        plc.put(20, 0, 0)
        assert plc.cycle(6)[2] == 0
    plc.unit = 255
    assert plc.signals == READY
    assert plc.read_holding_registers(100, device_id=4).exception_code == 10


def test_only_the_commands_can_be_written(plc):
    refused = [plc.write_register(100, 4), plc.write_registers(39, [1, 1]), plc.write_coil(16, True)]
    refused += [plc.read_holding_registers(1109, count=2), plc.read_discrete_inputs(15, count=2)]
    assert [reply.exception_code for reply in refused] == [2] * 5
    assert plc.report_device_id().exception_code == 1
    assert plc.get(39) + plc.get(1109) == [0, 0]


def test_a_write_whose_read_is_refused_changes_nothing(plc):
    reply = plc.readwrite_registers(read_address=1109, read_count=2, write_address=0, values=[1, 7])
    assert reply.exception_code == 2
    assert plc.signals == READY
    assert plc.get(0, 2) == [0, 0]


def test_any_request_gets_one_reply_and_another_protocol_none(cell):
    with connect(cell.ports["modbus"]) as connection, connection.makefile("rb") as replies:

        @settings(max_examples=300, deadline=None, derandomize=True)
        @given(
            st.sampled_from([0, 1, 2, 3, 4, 5, 6, 8, 15, 16, 22, 23, 43, 131]),
            st.lists(st.sampled_from([0, 0, 1, 2, 255]), max_size=13),
        )
        def answered(function, data):
            connection.sendall(struct.pack(">HHHBB", 513, 0, len(data) + 2, 3, function) + bytes(data))
            transaction, _, length = struct.unpack(">HHH", replies.read(6))
            unit, echoed, *_ = replies.read(length)
            assert (transaction, unit, echoed | 128) == (513, 3, function | 128)

        answered()
        connection.sendall(b"TRIGGER 1\n")
        assert hung_up(connection)
