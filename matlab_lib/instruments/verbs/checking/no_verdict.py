"""Failures that show a limit of `check`, and no mistake in the kernel. Each has a reason for the reader."""

import ast
import difflib
import re
from types import CodeType, FunctionType

import numpy as np

from ....errors import DataRace, KernelError, NotModelled, Place, TooMuchWork, error_in_words
from ...analysis import source
from ...analysis.program import Program
from ..task import sizes_in_words
from .checker import Checker, Trial

_REDUCTIONS = (ast.Add, ast.Sub, ast.Mult, ast.Div)
# What a kernel raises when it is given objects of a class that it does not expect.
_WRONG_CLASS_ERRORS = (AssertionError, AttributeError, Exception, NotImplementedError, TypeError, ValueError)

_WRAP_IT = "Wrap it in a function that takes arrays, and returns one or fills one in."
_WHAT_IS_PASSED = f"check passes NumPy arrays and numbers. Does it need objects of another class?\n{_WRAP_IT}"
THREAD_ID = (
    "check cannot follow get_thread_id(), which is always 0 here, so it cannot tell whether each\n"
    "thread keeps to memory of its own. Make the scratch inside the loop, or to check the rest,\n"
    "make the loop a range."
)


def reason_for_no_verdict(checker: Checker, failure: Trial) -> str:
    """It is "" if the failure stands."""
    if isinstance(failure.error, DataRace):
        return _unproved_race(checker.program, failure.error)
    is_past_the_model = isinstance(failure.error, TooMuchWork) and checker.passed  # or else it is endless
    if is_past_the_model or isinstance(failure.error, NotModelled):
        return f"At {sizes_in_words(checker.task, failure.case.sizes)}: {failure.error}"
    return _own_objects(checker, failure)


def _unproved_race(program: Program, race: DataRace) -> str:
    """Two iterations touch one element here, but might not where the reader runs the kernel."""
    for code, line in race.accesses:
        if name := _reduced_array(code, line, race.place):
            return (
                f"check cannot follow a reduction of the whole array {name}, on\n"
                f"  {source.place(code, line)}\n"
                f"With parallel=True, Numba gives each thread its own {name} and then combines them.\n"
                "The threads here do that only for single numbers. To check the rest, make the loop a range."
            )
    if program.uses_thread_id:
        return THREAD_ID
    function = race.place.function if race.place else program.name
    if function in program.jitted and not program.asks_for_parallel(function):
        return (
            f"Numba runs the prange of {function} in order, since its decorator has no parallel=True.\n"
            f"The loop would race once it is parallel. If it never will be, make it a range.\n{race}"
        )
    return ""


def _reduced_array(code: CodeType, line: int, parallel_loop: Place | None) -> str:
    """The `C` of `C += ...`, if this source line is that, in the loop's own body, on a C from outside."""
    function = source.definition(code)
    if function is None:
        return ""
    for loop in ast.walk(function):
        if not (isinstance(loop, ast.For) and source.place(code, loop.iter.lineno) == parallel_loop):
            continue
        updates = [node for node in ast.walk(loop) if isinstance(node, ast.AugAssign)]
        targets = [update.target for update in updates]
        names = [node for node in ast.walk(loop) if isinstance(node, ast.Name) and node not in targets]
        assigned = {name.id for name in names if isinstance(name.ctx, ast.Store)}
        for update in updates:
            is_reduction = update.lineno == line and isinstance(update.op, _REDUCTIONS)
            if is_reduction and isinstance(update.target, ast.Name) and update.target.id not in assigned:
                return update.target.id
    return ""


def _own_objects(checker: Checker, failure: Trial) -> str:
    """It is written for matrices of another class, with `A.rows` or `A.data` and the like."""
    error, returned = failure.error, failure.returned
    if checker.passed:
        return ""
    if returned is NotImplemented:
        return f"It returns NotImplemented.\n{_WHAT_IS_PASSED}"
    if isinstance(error, KernelError) and _is_readers_class(type(returned)):
        return f"It returns a {type(returned).__name__}, which check cannot read.\n{_WRAP_IT}"
    if error is None or type(error) not in _WRONG_CLASS_ERRORS or not (place := source.failing_place(error)):
        return ""
    program = checker.program
    if (
        _needs_other_attribute(error)
        or _reads_readers_attribute(program, place)
        or _tests_class(program, place)
    ):
        return f"It raises {error_in_words(error)}\n  {place}\n{_WHAT_IS_PASSED}"
    return ""


def _needs_other_attribute(error: Exception) -> bool:
    """It asks an array for an attribute that none has, and not for a list's or a misspelt one."""
    if not (isinstance(error, AttributeError) and isinstance(error.obj, np.ndarray) and error.name):
        return False
    is_misspelt = difflib.get_close_matches(error.name, dir(np.ndarray), cutoff=0.8)
    return not (is_misspelt or hasattr(list, error.name))


def _reads_readers_attribute(program: Program, place: Place) -> bool:
    """This source line reads one that a reader's class has, even if arrays have it too, as with `size`."""
    known = {"data"}
    for kind in filter(_is_readers_class, getattr(program.function, "__globals__", {}).values()):
        known |= vars(kind).keys()
        if isinstance(constructor := vars(kind).get("__init__"), FunctionType):
            known |= {*constructor.__code__.co_names, *constructor.__code__.co_varnames}
    return not known.isdisjoint(re.findall(r"\.(\w+)", place.text))


def _tests_class(program: Program, place: Place) -> bool:
    """It asks what class a value has, and either names a reader's class or refuses what is not a list."""
    if program.names.isdisjoint({"isinstance", "type"}):
        return False
    wants_lists = "list" in program.names and re.search(r"\b(assert|raise)\b", place.text)
    return bool(wants_lists) or any(map(_is_readers_class, program.named_values))


def _is_readers_class(value: object) -> bool:
    return isinstance(value, type) and not source.is_machinery(value.__module__)
