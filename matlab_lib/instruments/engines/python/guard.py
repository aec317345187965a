"""Keeps an interpreted kernel within its lines, its time and its memory, whatever it catches."""

import dis
import gc
import sys
import traceback
from collections.abc import Callable
from functools import lru_cache
from sys import getrefcount
from time import monotonic
from types import CodeType, FrameType
from typing import Any

from ....errors import BoundsError, OutOfMemory, OutOfTime, TooManySteps
from ....machine import memory_in_use
from ....simd import Vector
from ... import interrupts
from ...analysis import limits, source
from ..probe import Stop
from .tracking import Run

_LOOK_SECONDS = 0.02
_SPARE_FRAMES = 60  # for the library's own calls, under the deepest of the kernel's
_JUMPS_BACK = dis.opmap["JUMP_BACKWARD"]
# Raising at one of these would leave Python believing that it is still handling an exception.
_IN_HANDLER = {dis.opmap[name] for name in ("PUSH_EXC_INFO", "POP_EXCEPT")}


class _Restart:
    """Python stops tracing when a trace function raises, and drops the frame's. Dropping this starts it
    again, so a kernel that swallows the Stop meets another on its very next line."""

    def __init__(self, frame: FrameType, on_call: Callable, on_line: Callable) -> None:
        self.frame, self.on_call, self.on_line = frame, on_call, on_line

    def __del__(self) -> None:
        sys.settrace(self.on_call)
        self.frame.f_trace = self.on_line


@lru_cache(maxsize=1024)
def _jumps_on_the_spot(code: CodeType) -> bool:
    """`while True: pass` can be a single instruction, on which Python reports no lines."""
    return any(
        step.opcode == _JUMPS_BACK and step.argval == step.offset for step in dis.get_instructions(code)
    )


def _is_collectors(frame: FrameType) -> bool:
    """Another package's callback, which the garbage collector may run in the middle of a kernel's line."""
    is_callback = any(getattr(callback, "__code__", None) is frame.f_code for callback in gc.callbacks)
    return is_callback and source.IS_KERNEL not in frame.f_globals


def guarded(call: Callable[[], Any], name: str, lines: int, seconds: float, run: Run) -> tuple[Any, int]:
    """What `call` returns, and how many lines of kernel code it ran."""
    remaining, next_look = lines, monotonic() + _LOOK_SECONDS
    deadline, most_memory = monotonic() + seconds, memory_in_use() + limits.GROWTH_BYTES
    room = sys.getrecursionlimit() - _SPARE_FRAMES - sum(1 for _ in traceback.walk_stack(None))
    verdict: BaseException | None = None  # the first reason to stop, which no handler can take back
    library: set[int] = set()  # the ids of globals that are not the kernel's
    probe, is_weighing, last_line = run.probe, bool(run.number), None
    listener = probe if probe and probe.follows_lines else None

    def stop(error: BaseException) -> None:
        nonlocal verdict, next_look
        verdict, next_look = verdict or error, 0.0

    def look(frame: FrameType) -> None:
        nonlocal next_look
        next_look = monotonic() + _LOOK_SECONDS
        if not verdict:
            if remaining < 0:
                stop(TooManySteps(f"{name} was still running after {lines:,} lines. Does every loop end?"))
            elif monotonic() > deadline:
                stop(OutOfTime.of(name, seconds))
            elif memory_in_use() > most_memory:
                stop(OutOfMemory.of(name, limits.GROWTH_BYTES))
            elif probe and (excess := probe.look()):
                stop(excess)
        if verdict:
            next_look = 0.0
            if getattr(verdict, "place", True) is None:
                verdict.place = source.place(*source.running_line(frame))  # type: ignore[attr-defined]
            if frame.f_code.co_code[frame.f_lasti] not in _IN_HANDLER:
                frame.f_trace = _Restart(frame, on_call, on_line)  # type: ignore[assignment]
                raise Stop(verdict)

    def on_line(frame: FrameType, event: str, raised: Any) -> Callable:
        nonlocal remaining, room, is_weighing, last_line
        remaining -= 1
        if is_weighing:
            if getrefcount(run.number) + getrefcount(Vector) > run.few and run.is_crowded():
                run.leave_out("held", last_line)
                is_weighing = False  # once is enough
            if event == "line" and frame.f_code.co_name[0] != "<":  # a comprehension is part of its line
                last_line = frame.f_code, frame.f_lineno
        if event == "line" or (event == "opcode" and frame.f_code.co_code[frame.f_lasti] == _JUMPS_BACK):
            if remaining < 0 or monotonic() > next_look:
                look(frame)
        elif event == "return":
            room += 1
        elif event == "exception" and isinstance(raised[1], BoundsError | Stop | KeyboardInterrupt):
            error: Any = raised[1].args[0] if isinstance(raised[1], Stop) else raised[1]
            if getattr(error, "place", True) is None:
                error.place = source.place(*source.running_line(frame))
            stop(error)  # an overrun too: compiled code would have no error to catch
        if listener and not verdict and listener.follows_lines:
            listener.executed(frame, event)
        return on_line

    def on_call(frame: FrameType, event: str, _: Any) -> Callable | None:
        """Every index of a buffer comes through here, so it does as little as it can."""
        return None if id(frame.f_globals) in library else entered(frame, event)

    def entered(frame: FrameType, event: str) -> Callable | None:
        nonlocal room
        if not source.is_kernel_scope(frame.f_globals) or _is_collectors(frame):
            library.add(id(frame.f_globals))
            return None
        if _jumps_on_the_spot(frame.f_code):
            frame.f_trace_opcodes = True
        room -= 1
        if room < 0:
            stop(RecursionError("maximum recursion depth exceeded"))
        return on_line(frame, event, None)

    def on_interrupt(frame: FrameType | None) -> None:
        is_insistent = isinstance(verdict, KeyboardInterrupt)
        stop(KeyboardInterrupt())
        if is_insistent or (frame and frame.f_trace is on_line):  # it may be asleep on this line
            raise KeyboardInterrupt

    previous = sys.gettrace()
    with interrupts.held(on_interrupt):
        try:
            sys.settrace(on_call)
            try:
                result = call()
            finally:
                sys.settrace(previous)
        except Stop as stopped:
            stop(stopped.args[0].with_traceback(stopped.__traceback__))
        except Exception as error:
            stop(error)
    if probe and (excess := probe.look()) and (not verdict or isinstance(verdict, TooManySteps)):
        raise excess
    if verdict:
        raise verdict from verdict.__cause__
    return result, lines - remaining


def call_guarded(call: Callable[[], Any], name: str, max_lines: int, seconds: float) -> Any:
    """What `call` returns, if it ends within these limits. Nothing listens to it."""
    return guarded(call, name, max_lines, seconds, Run(None, [], None))[0]
