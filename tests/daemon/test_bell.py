"""The bell that calls a spare thread to listen."""

import threading

import zmq

from lineament_daemon.transport.wake_up import Bell
from tests.daemon.bench import PATIENCE_S


def waiter(bell):
    thread = threading.Thread(target=bell.wait, args=[3 * PATIENCE_S], daemon=True)
    thread.start()
    return thread


def wakes(thread, within_s):
    thread.join(within_s)
    return not thread.is_alive()


def test_it_rings_for_a_message_only_while_it_is_armed():
    with zmq.Context() as context, context.socket(zmq.PUSH) as sender, context.socket(zmq.PULL) as receiver:
        receiver.bind("inproc://frames")
        sender.connect("inproc://frames")
        bell = Bell()
        bell.watch({receiver.fileno()})
        thread = waiter(bell)
        sender.send(b"heard")
        assert not wakes(thread, 0.05)
        assert receiver.recv() == b"heard"
        assert not receiver.poll(0)
        bell.arm(ring=False)
        assert not wakes(thread, 0.05)
        sender.send(b"missed")
        assert wakes(thread, PATIENCE_S)
        receiver.recv()


def test_it_rings_at_once_when_asked_to():
    bell = Bell()
    thread = waiter(bell)
    bell.arm(ring=True)
    assert wakes(thread, PATIENCE_S)
    bell.disarm()
    assert not wakes(waiter(bell), 0.05)
