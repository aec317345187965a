"""Runs a kernel as ordinary Python, on buffers that check every access."""

import contextvars
import sys
import traceback
import warnings
from io import StringIO
from typing import Any

import numpy as np

from .... import simd
from ....errors import BoundsError, KernelError, LimitError, OutOfMemory
from ...analysis import source
from ...analysis.arguments import Arguments
from ...analysis.copies import Copier
from ...analysis.memory import Memory
from ...analysis.program import Program
from ..outcome import Outcome
from ..plans import InPython
from ..probe import LeftOut, Probe
from . import replacements
from .checked_array import FLAT, Buffer
from .guard import guarded
from .tracking import Run, current

_LINES_PER_EFFORT = 5


def interpret(program: Program, arguments: Arguments, plan: InPython, probe: Probe | None) -> Outcome:
    try:
        return _attempt(program, arguments, plan, probe, False)
    except (BoundsError, KernelError, LimitError, RecursionError, MemoryError, NameError):
        raise
    except Exception as error:
        if (place := source.failing_place(error)) is None:
            raise
        # A few things, such as memoryview, take nothing but a real array. That is our limit, and no mistake.
        try:
            with warnings.catch_warnings(action="error", category=DeprecationWarning):
                outcome = _attempt(program, arguments, plan, probe, True)
        except Exception:
            raise _explained(error) from None
        if probe:
            probe.left_out.append(LeftOut("everything", place))
        return outcome


def _attempt(
    program: Program, arguments: Arguments, plan: InPython, probe: Probe | None, is_plain: bool
) -> Outcome:
    arguments = arguments.copy()
    if probe:
        probe.begin()
        for memory in arguments.memories:
            probe.allocated(memory)
    output = StringIO() if is_plain else plan.output
    run = Run(None if is_plain else probe, [memory.name for memory in arguments.memories], output)
    run.is_plain = is_plain
    copier, screen = Copier(replacements.substitute, detached=False), sys.stdout

    def seen(memory: Memory) -> Any:
        return memory.view if is_plain else Buffer(memory, run, memory.view)

    def start() -> tuple[Any, int]:  # in a context of its own, which no interrupt can leave behind
        current.set(run)
        simd.listener.set(run.computed if run.number else None)
        np.seterr(all="ignore")  # as compiled code does, make inf and NaN in silence
        function = copier.kernel(program.kernel)
        values = [seen(value) if isinstance(value, Memory) else value for value in arguments.values]
        return guarded(lambda: function(*values), program.name, plan.max_lines, plan.seconds, run)

    try:
        if output is not None:
            sys.stdout = output
        returned, lines = contextvars.copy_context().run(start)
    except SystemExit as error:
        refusal = KernelError("It raises SystemExit, which would end a program. A kernel ends with return.")
        refusal.place = source.failing_place(error)
        raise refusal from None
    except OutOfMemory as error:
        traceback.clear_frames(error.__traceback__)  # a notebook keeps its last traceback
        raise
    finally:
        if output is not None:
            sys.stdout = screen
        run.probe = None
        if not is_plain:
            copier.write_back()
    lines += _LINES_PER_EFFORT * run.effort
    if type(returned) is Buffer:
        return Outcome(arguments.memories, returned.real_view, returned.memory, lines)
    if probe and isinstance(returned, list | np.ndarray) and not probe.left_out:
        probe.left_out.append(LeftOut("result", None))
    return Outcome(arguments.memories, returned, None, lines)


def _explained(error: Exception) -> Exception:
    """Python's words for two common slips, with what to write instead."""
    if isinstance(error, IndexError) and "invalid index to scalar" in str(error):
        return TypeError(f"that is one index too many. A buffer {FLAT}").with_traceback(error.__traceback__)
    if isinstance(error, TypeError) and "float" in str(error) and "as an integer" in str(error):
        return TypeError(f"{error}. Divide with //, not /, or use int()").with_traceback(error.__traceback__)
    return error
