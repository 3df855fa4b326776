"""Lending the idle cores to one search. What no other core has begun, the caller does itself."""

from __future__ import annotations

import atexit
import os
import threading
import weakref
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cache, partial
from itertools import pairwise
from queue import SimpleQueue
from typing import TypeVar

Item = TypeVar("Item")
Answer = TypeVar("Answer")

_Offer = Callable[[], Callable[[], object] | None]  # weak, so that work which nobody wants lapses, with its memory

MAX_CORES = 8  # with more, whoever feeds them is the limit
CORES = min(len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1, MAX_CORES)


def _take_up(offer: _Offer) -> None:
    if work := offer():
        with suppress(Exception):  # whoever wants the answer does the work again, and meets the error
            work()


@cache
def _offers(process: int) -> SimpleQueue[_Offer | None]:
    """By process, for a fork inherits no threads. An executor's futures would cost more than some of the work."""
    offers: SimpleQueue[_Offer | None] = SimpleQueue()

    def help_out() -> None:
        while offer := offers.get():
            _take_up(offer)
        offers.put(None)

    def dismiss() -> None:
        offers.put(None)
        for helper in helpers:
            helper.join()

    helpers = [threading.Thread(target=help_out, name="lineament-search", daemon=True) for _ in range(CORES - 1)]
    for helper in helpers:
        helper.start()
    atexit.register(dismiss)  # none may be in a kernel while the interpreter is taken down
    return offers


def start_task(work: Callable[[], Answer], worthwhile: bool = True) -> Callable[[], Answer]:
    """Offer work to another core. Calling what is returned gives the answer, as often as wanted and on any thread."""
    turn, answers = threading.Lock(), list[Answer]()

    def answer() -> Answer:
        with turn:
            if not answers:
                answers.append(work())
        return answers[0]

    if CORES > 1 and worthwhile:
        _offers(os.getpid()).put(weakref.ref(answer))
    return answer


def parallel_map(function: Callable[[Item], Answer], items: Sequence[Item]) -> list[Answer]:
    """`map`, with the other cores working from the far end."""
    later = [start_task(partial(function, item)) for item in reversed(items[1:])]
    return [*map(function, items[:1]), *(answer() for answer in reversed(later))]


def split_range(length: int, count: int) -> list[tuple[int, int]]:
    """A range cut into `count` nearly equal pieces, or left whole."""
    return list(pairwise(length * k // max(count, 1) for k in range(max(count, 1) + 1)))
