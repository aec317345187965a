"""Keeps Ctrl+C from landing in the middle of work that cannot be left half done, such as an import."""

import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from types import FrameType


@contextmanager
def deferred(on_interrupt: Callable[[FrameType | None], None] | None = None) -> Iterator[None]:
    """Put off an interrupt that comes inside this block until its end. `on_interrupt` is called at once."""
    previous_handler = signal.getsignal(signal.SIGINT)
    is_main_thread = threading.current_thread() is threading.main_thread()
    if not is_main_thread or not callable(previous_handler):  # then no KeyboardInterrupt can be raised here
        yield
        return
    is_pending = False

    def postpone(_signal: int, frame: FrameType | None) -> None:
        nonlocal is_pending
        is_pending = True
        if on_interrupt:
            on_interrupt(frame)

    signal.signal(signal.SIGINT, postpone)
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, previous_handler)
        if is_pending:
            previous_handler(signal.SIGINT, None)
