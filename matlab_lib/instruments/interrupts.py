"""Keeps Ctrl+C from landing in the middle of work that cannot be left half done, such as an import."""

import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from types import FrameType


@contextmanager
def held(on_interrupt: Callable[[FrameType | None], None] | None = None) -> Iterator[None]:
    """An interrupt inside this block is raised at its end. `on_interrupt` hears of it at once."""
    previous = signal.getsignal(signal.SIGINT)
    if threading.current_thread() is not threading.main_thread() or not callable(previous):
        yield
        return
    is_pending = False

    def postpone(_: int, frame: FrameType | None) -> None:
        nonlocal is_pending
        is_pending = True
        if on_interrupt:
            on_interrupt(frame)

    signal.signal(signal.SIGINT, postpone)
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, previous)
        if is_pending:
            previous(signal.SIGINT, None)
