"""The wake-up that calls a spare thread to receive frames."""

import threading

import zmq

from lineament_daemon.transport.wake_up import WakeUp
from tests.daemon.bench import WAIT_LIMIT_S


def waiter(wake_up):
    thread = threading.Thread(target=wake_up.wait, args=[3 * WAIT_LIMIT_S], daemon=True)
    thread.start()
    return thread


def wakes(thread, within_s):
    thread.join(within_s)
    return not thread.is_alive()


def test_a_message_wakes_a_thread_only_while_armed():
    with zmq.Context() as context, context.socket(zmq.PUSH) as sender, context.socket(zmq.PULL) as receiver:
        receiver.bind("inproc://frames")
        sender.connect("inproc://frames")
        wake_up = WakeUp()
        wake_up.watch({receiver.fileno()})
        thread = waiter(wake_up)
        sender.send(b"heard")
        assert not wakes(thread, 0.05)
        assert receiver.recv() == b"heard"
        assert not receiver.poll(0)
        wake_up.arm(immediately=False)
        assert not wakes(thread, 0.05)
        sender.send(b"missed")
        assert wakes(thread, WAIT_LIMIT_S)
        receiver.recv()


def test_a_thread_is_woken_immediately_on_request():
    wake_up = WakeUp()
    thread = waiter(wake_up)
    wake_up.arm(immediately=True)
    assert wakes(thread, WAIT_LIMIT_S)
    wake_up.disarm()
    assert not wakes(waiter(wake_up), 0.05)
