"""Runs a kernel once as ordinary Python.

The kernel is copied, with `replacements.py` changing what names such as `np.zeros` mean in the copy. The copy
is given a CheckedArray for each array, and is called under a Guard, which keeps the limits.
"""

import contextvars
import sys
import warnings
from io import StringIO

import numpy as np

from .... import simd
from ....errors import BoundsError, KernelError, LimitError, index_advice
from ...analysis import source
from ...analysis.arguments import Argument, Arguments
from ...analysis.copies import Copier
from ...analysis.memory import Memory
from ...analysis.program import Program
from ..outcome import Outcome
from ..plans import InPython
from ..probe import LeftOut, Probe
from . import replacements
from .checked_array import IS_FLAT, CheckedArray
from .guard import Guard
from .run_state import RunState, current_run

_LINES_PER_COSTLY_STEP = 5


def interpret(program: Program, arguments: Arguments, plan: InPython, probe: Probe | None) -> Outcome:
    """A few things, such as `memoryview`, take nothing but a real array. That is our limit and no mistake, so
    a kernel that fails is tried again on real arrays. If it then works, everything is left out of its count.
    """
    try:
        return _run(program, arguments, plan, probe, has_real_arrays=False)
    except (BoundsError, KernelError, LimitError, RecursionError, MemoryError, NameError):
        raise  # real arrays would not cure these, and might hide them
    except Exception as error:
        place = source.failing_place(error)
        if place is None:  # it did not come from the kernel
            raise
        try:
            # NumPy only warns of some mistakes that a CheckedArray refuses, such as a row stored as a number.
            with warnings.catch_warnings(action="error", category=DeprecationWarning):
                outcome = _run(program, arguments, plan, None, has_real_arrays=True)
        except Exception:  # the mistake is the kernel's, and the first error describes it better
            error = _with_advice(error)
            error.add_note(f"  {place}")
            if isinstance(error, AttributeError) and isinstance(error.obj, np.ndarray):
                error.add_note("A kernel is given NumPy arrays and numbers, and no objects of other classes.")
            raise error from None
        if probe:
            _begin(probe, outcome.memories)
            probe.left_out.append(LeftOut("everything", place))
        return outcome


def _begin(probe: Probe, memories: list[Memory]) -> None:
    probe.begin()
    for memory in memories:
        probe.allocated(memory)


def _run(
    program: Program, arguments: Arguments, plan: InPython, probe: Probe | None, *, has_real_arrays: bool
) -> Outcome:
    arguments = arguments.copy()
    if probe:
        _begin(probe, arguments.memories)
    names = [memory.name for memory in arguments.memories]
    if has_real_arrays:
        state = RunState(None, names, StringIO(), arguments.rules)  # the first attempt has done the printing
        state.has_real_arrays = True
    else:
        state = RunState(probe, names, plan.output, arguments.rules)

    copier = Copier(replacements.substitute, detached=False)
    screen = sys.stdout
    try:
        if state.output is not None:
            sys.stdout = state.output
        # In a context of its own, the run's settings end with it, wherever an interrupt may land.
        returned, lines = contextvars.copy_context().run(_call_copy, program, arguments, plan, state, copier)
    except SystemExit as error:
        refusal = KernelError("It raises SystemExit, which would end a program. A kernel ends with return.")
        refusal.place = source.failing_place(error)
        raise refusal from None
    finally:
        if state.output is not None:
            sys.stdout = screen
        state.probe = None
        if not has_real_arrays:
            copier.write_back()

    lines += _LINES_PER_COSTLY_STEP * state.costly_steps
    if type(returned) is CheckedArray:
        return Outcome(arguments.memories, returned.real_view, returned_memory=returned.memory, lines=lines)
    if probe and isinstance(returned, list | np.ndarray) and not probe.left_out:
        probe.left_out.append(LeftOut("result", None))
    return Outcome(arguments.memories, returned, lines=lines)


def _call_copy(
    program: Program, arguments: Arguments, plan: InPython, state: RunState, copier: Copier
) -> tuple[object, int]:
    """What a copy of the kernel returns, and how many lines it ran."""
    current_run.set(state)
    simd.listener.set(state.computed if state.tracks_data else None)
    simd.lanes_keep_type.set(state.rules.lanes_keep_type)
    np.seterr(all="ignore")  # as machine code does, make inf and NaN in silence
    function = copier.kernel(program.kernel)
    values = [_as_passed(value, state) for value in arguments.values]
    guard = Guard(program.name, plan.max_lines, plan.seconds, state)
    returned = guard.call(lambda: function(*values))
    return returned, guard.lines_run


def _as_passed(value: Argument, state: RunState) -> object:
    if not isinstance(value, Memory):
        return value
    return value.view if state.has_real_arrays else CheckedArray(value, state, value.view)


def _with_advice(error: Exception) -> Exception:
    """Reword Python's messages for two common mistakes, to say what to write instead."""
    if isinstance(error, IndexError) and "invalid index to scalar" in str(error):
        advice = f"that is one index too many. A buffer {IS_FLAT}"
    elif isinstance(error, TypeError) and "float" in str(error) and "as an integer" in str(error):
        advice = f"{error}. {index_advice(is_data='numpy.' in str(error))}"
    else:
        return error
    return TypeError(advice).with_traceback(error.__traceback__)
