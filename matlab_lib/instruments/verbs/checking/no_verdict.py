"""Failures that show a limit of `check`, and no mistake in the kernel. Each has a reason for the reader."""

import ast
import difflib
import re
from types import CodeType

import numpy as np

from ....errors import DataRace, KernelError, Place, error_in_words
from ...analysis import source
from ...analysis.program import Program
from .checker import Checker, Trial

_REDUCTIONS = (ast.Add, ast.Sub, ast.Mult, ast.Div)
# What a kernel raises when it is given objects of a class that it does not expect.
_WRONG_CLASS_ERRORS = (AssertionError, AttributeError, NotImplementedError, TypeError, ValueError)


def reason_for_no_verdict(checker: Checker, failure: Trial) -> str:
    """It is "" if the failure stands."""
    if isinstance(failure.error, DataRace):
        return _unproved_race(checker.program, failure.error)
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
        return (
            "check cannot follow get_thread_id(), which is always 0 here, so it cannot tell a data race\n"
            "from scratch memory that each thread has to itself. Make the scratch inside the loop, or\n"
            "to check the rest, make the loop a range."
        )
    function = race.place.function if race.place else program.name
    if function in program.jitted and not program.jitted[function]:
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
    """It is written for matrices of a class of the reader's, with `A.rows` or `A.data` and the like."""
    error = failure.error
    if checker.passed or error is None:
        return ""
    advice = "Wrap it in a function that takes arrays, and returns one or fills one in."
    if isinstance(error, KernelError) and _is_readers_class(type(failure.returned)):
        return f"It returns a {type(failure.returned).__name__}, which check cannot read.\n{advice}"
    place = source.failing_place(error)
    if not (place and type(error) in _WRONG_CLASS_ERRORS):
        return ""
    reads_data = re.search(r"\.data\b", place.text)  # which NumPy has too, with another meaning
    if _needs_other_attribute(error) or reads_data or _tests_for_readers_class(checker.program):
        return (
            "It seems to need objects of a class of its own, but check passes NumPy arrays and numbers.\n"
            f"It raises {error_in_words(error)}\n  {place}\n{advice}"
        )
    return ""


def _needs_other_attribute(error: Exception) -> bool:
    """It asks an array for an attribute that none has, and not for a misspelt one, such as `shap`."""
    if not (isinstance(error, AttributeError) and isinstance(error.obj, np.ndarray)):
        return False
    return not difflib.get_close_matches(error.name or "", dir(np.ndarray), cutoff=0.8)


def _tests_for_readers_class(program: Program) -> bool:
    """Whether it calls `isinstance`, and names a class that the reader wrote."""
    has_isinstance = any("isinstance" in code.co_names for code in program.codes)
    return has_isinstance and any(map(_is_readers_class, program.named_values))


def _is_readers_class(value: object) -> bool:
    return isinstance(value, type) and not source.is_machinery(value.__module__)
