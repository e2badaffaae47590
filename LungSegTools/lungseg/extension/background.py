"""Work of a few seconds in a thread, for what a job would take longer to be handed than to do.

It must not touch the scene or a widget.
"""

from collections.abc import Callable
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from functools import cache
from typing import Any

import qt

# Slicer keeps Python's lock while it is idle, so a thread only runs when the main one waits for it.
_WAIT_S = 0.015
_BETWEEN_WAITS_MS = 5

# What the user waits for must not queue behind a table of measures or a plan.
_workers = ThreadPoolExecutor(3)
_waiting: dict[Future[Any], Callable[[], object]] = {}


@cache
def _timer() -> Any:
    timer = qt.QTimer()
    timer.setInterval(_BETWEEN_WAITS_MS)
    timer.connect("timeout()", _give_a_turn)
    return timer


def start[T](work: Callable[[], T], on_end: Callable[[], object] = lambda: None) -> Future[T]:
    """`on_end` is called from the event loop, however the work has ended."""
    future = _workers.submit(work)
    watch(future, on_end)
    return future


def watch(future: Future[Any], on_end: Callable[[], object]) -> None:
    """Call this `on_end` in place of the one that `start` was given."""
    _waiting[future] = on_end
    _timer().start()


def pending() -> bool:
    return bool(_waiting)


def forget(on_end: Callable[[], object]) -> None:
    """Never call `on_end`, whose owner is going."""
    _waiting.update({future: lambda: None for future, own in _waiting.items() if own == on_end})


def _give_a_turn() -> None:
    wait(_waiting, _WAIT_S, FIRST_COMPLETED)
    for future in [future for future in _waiting if future.done()]:
        _waiting.pop(future, lambda: None)()
    if not _waiting:
        _timer().stop()
