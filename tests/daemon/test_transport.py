"""The daemon's sockets, with real peers over TCP."""

import time
from contextlib import contextmanager

import zmq

from lineament_daemon.client import subscribe
from lineament_daemon.config.file import load_config
from lineament_daemon.protocol import MAX_UNREAD_RESULTS, result_topic
from lineament_daemon.transport.frame_receiver import FrameReceiver
from lineament_daemon.transport.result_publisher import ResultPublisher
from lineament_daemon.transport.sockets import open_socket
from tests.daemon.bench import WAIT_LIMIT_S, eventually, free_port


@contextmanager
def own_context():
    context = zmq.Context()
    try:
        yield context
    finally:
        context.destroy(0)


def test_imagezmq_senders_go_on_after_a_restart_has_lost_their_frames(tmp_path):
    endpoint = f"tcp://127.0.0.1:{free_port()}"
    config = load_config(None, {"library": tmp_path / "parts.db", "frames": {"imagezmq": endpoint}})

    def exchange(receiver):
        cameras = []
        for sender in senders:
            sender.send_multipart([b'{"msg": "pi"}', b"jpeg"])
        eventually(lambda: cameras.extend(frame.camera for frame, _ in receiver.receive()) or len(cameras) == 2)
        assert [sender.recv() for sender in senders] == [b"OK"] * 2

    with own_context() as client:
        senders = [open_socket(client, zmq.REQ) for _ in range(2)]
        for sender in senders:
            sender.rcvtimeo = 1000 * WAIT_LIMIT_S
            sender.connect(endpoint)
        with own_context() as context:
            exchange(first := FrameReceiver(context, config))
            senders[0].send_multipart([b'{"msg": "pi"}', b"lost"])
            assert first._imagezmq.socket.poll(1000 * WAIT_LIMIT_S)
        with own_context() as context:
            second = FrameReceiver(context, config)
            eventually(lambda: list(second.receive()) or senders[0].poll(0))
            assert senders[0].recv() == b"OK"
            exchange(second)  # The other sender was idle, and is not upset by the reply that it did not ask for.


def test_a_slow_subscriber_lags_by_little_more_than_the_queue():
    endpoint = f"tcp://127.0.0.1:{free_port()}"
    with own_context() as context, subscribe(endpoint) as slow:
        publisher, result = ResultPublisher(context, endpoint, None), {"camera": "a", "padding": bytes(400)}
        eventually(lambda: publisher.publish(result_topic("a"), result) or slow.poll(0.05))
        for count in range(10 * MAX_UNREAD_RESULTS):
            publisher.publish(result_topic("a"), result)
            if count % 100 == 0:
                time.sleep(0.002)  # The sockets' buffers get time to fill.
        backlog = sum(1 for _ in iter(lambda: slow.poll(0.5), None))
    assert MAX_UNREAD_RESULTS / 2 <= backlog < 1.25 * MAX_UNREAD_RESULTS
