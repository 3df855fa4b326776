"""Cameras that are given by host names. The resolver is mocked, so no name is ever looked up."""

import socket
import threading
from contextlib import closing
from pathlib import Path

import pytest
import zmq

from lineament_daemon.client import Camera
from lineament_daemon.config.settings import Config
from lineament_daemon.transport import frame_receiver, sockets
from tests.daemon.bench import BLANK, WAIT_LIMIT_S, eventually, free_port


@pytest.fixture
def receiver(monkeypatch):
    def connect_by_number(zmq_socket, endpoint, keys):
        assert endpoint.startswith("tcp://127."), "ZeroMQ must never get a host name"
        sockets.connect(zmq_socket, endpoint, keys)

    monkeypatch.setattr(frame_receiver, "connect", connect_by_number)
    monkeypatch.setattr("lineament_daemon.transport.resolver._RETRY_S", 0.02)
    monkeypatch.setattr("lineament_daemon.transport.resolver._OVERDUE_S", 0.05)
    context = zmq.Context()
    yield frame_receiver.FrameReceiver(context, Config(Path()))
    context.destroy(0)


def receives(receiver, camera):
    camera.publish_frame(BLANK)
    return camera.name in [frame.camera for frame, _ in receiver.receive()]


def test_a_name_that_does_not_resolve_is_a_problem_and_holds_up_no_other_camera(receiver, monkeypatch):
    answered, addresses = threading.Event(), []

    def getaddrinfo(host, port, family):
        answered.wait(WAIT_LIMIT_S)
        if not addresses:
            raise socket.gaierror(socket.EAI_NONAME, "Name or service not known")
        return [(family, socket.SOCK_STREAM, 0, "", (addresses[-1], 0))]

    monkeypatch.setattr(socket, "getaddrinfo", getaddrinfo)
    numeric, port = f"tcp://127.0.0.1:{free_port()}", free_port()
    named = f"tcp://camera.invalid:{port}"
    problem = f"the host name of {named} does not resolve: "
    with closing(Camera("numeric", numeric)) as other:
        receiver.subscribe((named, numeric), {})
        eventually(lambda: receives(receiver, other))
        eventually(lambda: receiver.problems() == [problem + "the name server does not answer"])
        answered.set()
        eventually(lambda: receiver.problems() == [problem + "Name or service not known"])
    for address in ("127.0.0.1", "127.0.0.2"):  # The name appears, and then moves to another address.
        with closing(Camera(address, f"tcp://{address}:{port}")) as camera:
            addresses.append(address)
            eventually(lambda: receives(receiver, camera))
            assert receiver.problems() == []
            assert receiver.connections()[named]
