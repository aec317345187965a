"""Names the likely cause of a failure.

Each common mistake predicts a result. One is named only if it predicts the kernel's result on the case that
failed and on every other small case that fails, on random fractions, where a match is no accident. One that
depends on a width must also predict no failure where there was none.
"""

import ast
import copy
from contextlib import suppress
from dataclasses import replace
from itertools import permutations

import numpy as np

from ...errors import BoundsError, KernelError
from ..analysis import source
from ..probes.write_tracker import WriteTracker
from .checker import FRACTIONS, HUGE, SPREAD, WHOLE, Checker, Trial, case_of, is_small
from .clues import MISSED, clues, refutations, written

UNWRITTEN = "unwritten"
ROUNDING = (
    "Only rounding. It is exact on small whole numbers, and its errors are tiny beside the largest input. "
    "But check holds each entry to its own terms, which methods such as Strassen's do not meet."
)


def likely_cause(checker: Checker, failure: Trial) -> str:
    """A sentence, UNWRITTEN for a starter yet to be filled in, or "" if the evidence fits nothing."""
    for finder in _parameters, _repeated_rows, _blank_memory, _by_results, _mixed_indices:
        with suppress(Exception):  # a reader's own task may have no answer for what is tried here
            if cause := finder(checker, failure):
                return cause
    return ""


def _small_shapes(checker: Checker) -> list[tuple[int, ...]]:
    return [sizes for sizes in checker.task.shapes if is_small(checker.task, sizes) and 1 not in sizes]


def _fails(checker: Checker, sizes: tuple[int, ...], numbers: int = FRACTIONS) -> bool:
    return checker.quickly(case_of(checker.task, sizes, numbers)).failed


def _parameters(checker: Checker, failure: Trial) -> str:
    """Would it be right if it were given the same things in another order?"""
    names, order = checker.form.names, checker.form.order
    wanted = [checker.task.parameters[at] for at in order]
    if names != wanted and sorted(names) == sorted(wanted):
        return f"Its parameters are ({', '.join(names)}), but the order is ({', '.join(wanted)})."
    sizes = [at for at in order if at >= len(checker.task.buffers)]
    # Equal sizes fail in any order, and an endless kernel would be slow to show it each time.
    could_matter = len(sizes) <= 3 and len(set(failure.case.sizes)) > 1
    for other in list(permutations(sizes))[1:] if could_matter and _small_shapes(checker) else ():
        swapped, moved = copy.copy(checker), dict(zip(sizes, other, strict=True))
        swapped.form = replace(checker.form, order=tuple(moved.get(at, at) for at in order))
        if not any(_fails(swapped, shape) for shape in [*_small_shapes(checker), failure.case.sizes]):
            expects, gets = (", ".join(checker.task.parameters[at] for at in each) for each in (other, sizes))
            return f"It takes its sizes as ({expects}), but the order is ({gets})."
    return ""


def _repeated_rows(checker: Checker, failure: Trial) -> str:
    rows = failure.returned if isinstance(failure.returned, list) else []
    is_one_list = len(rows) > 1 and isinstance(rows[0], list) and rows[0] is rows[1]
    are_alike = (
        len(failure.actual) > 1 and failure.actual.any() and (failure.actual == failure.actual[0]).all()
    )
    if is_one_list or (are_alike and checker.program.uses.repeated_row):
        return (
            "Every row is the same list. `[[0] * n] * m` repeats one row, "
            "and `[[0] * n for _ in range(m)]` makes m."
        )
    return ""


def _blank_memory(checker: Checker, failure: Trial) -> str:
    if (
        failure.error
        or not failure.witness
        or not failure.witness.blank_read
        or not np.isnan(failure.actual).any()
    ):
        return ""
    name, place = failure.witness.blank_read
    return (
        f"{name} comes from np.empty, and line {place.line} reads it before it is written. "
        "Use np.zeros for a sum."
    )


def _mixed_indices(checker: Checker, failure: Trial) -> str:
    flat, shaped = checker.program.uses.flat_index, checker.program.uses.shaped_by
    place = getattr(failure.error, "place", None) or (failure.error and source.failing_place(failure.error))
    if not (checker.form.is_shaped and flat and place and place.line in (flat.line, shaped and shaped.line)):
        return ""
    why = f"Line {shaped.line} of {shaped.function} needs matrices" if shaped else "It takes no sizes"
    return f"{why}, so no array comes flat. On line {flat.line}, one index picks a whole row. Write two."


def _by_results(checker: Checker, failure: Trial) -> str:
    task, sizes = checker.task, failure.case.sizes
    if checker.returns and failure.returned is None and isinstance(failure.error, KernelError):
        return UNWRITTEN if _has_gap(checker) else ""
    if failure.changed or not isinstance(failure.error, BoundsError | None):
        return ""
    trials = {
        each: checker.in_python(case_of(task, each, FRACTIONS), WriteTracker())
        for each in _small_shapes(checker)
    }
    if failure.case.numbers == FRACTIONS and (failure.witness or not checker.can_explain(sizes)):
        trials[sizes] = failure
    elif checker.can_explain(sizes):
        trials[sizes] = checker.in_python(case_of(task, sizes, FRACTIONS), WriteTracker())
    watched = [trials[each] for each in sorted(trials, key=lambda each: each[::-1])]  # the longest sum last
    if not all(isinstance(trial.error, BoundsError | None) for trial in watched):
        return ""
    failed = [trial for trial in watched if trial.failed]
    if failed and all(map(_is_untouched, watched)):
        return _nothing_stored(checker, failed[-1]) or _common_clue(checker, watched)
    if not failure.error and (cause := _precision(checker, failure, failed)):
        return cause
    if cause := _common_clue(checker, watched):
        return cause
    return _overrun_at_an_edge(checker) if failure.error else _ceiling(failure)


def _is_untouched(trial: Trial) -> bool:
    known = written(trial)
    return not trial.error and known is not None and not known.any()


def _common_clue(checker: Checker, watched: list[Trial]) -> str:
    found = [dict(clues(trial)) for trial in watched if trial.failed]
    refuted = {mistake for trial in watched if not trial.failed for mistake in refutations(trial)}
    for mistake in found[-1] if found else ():
        sentence = next((each[mistake] for each in reversed(found) if each.get(mistake)), "")
        if sentence and mistake not in refuted and all(mistake in each for each in found):
            is_ragged = mistake == MISSED and _edge(checker, (16, 12, 10, 32, 64), 2)
            return sentence + " Is a remainder or a ragged last tile skipped?" * bool(is_ragged)
    return ""


def _precision(checker: Checker, failure: Trial, failed: list[Trial]) -> str:
    shapes = {*_small_shapes(checker), failure.case.sizes}
    if not checker.can_explain(failure.case.sizes) or any(_fails(checker, sizes, WHOLE) for sizes in shapes):
        return ""
    spread = [checker.in_python(case_of(checker.task, sizes, SPREAD)) for sizes in _small_shapes(checker)]
    if all(_is_rounding(checker, trial) for trial in [failure, *failed, *spread] if trial.failed):
        return ROUNDING
    if len(failed) > 2:
        return "It is right on small whole numbers only. Is something rounded, or kept in less than float32?"
    return ""


def _is_rounding(checker: Checker, trial: Trial) -> bool:
    """Its errors are those of rounding on inputs all as large as the largest, and do not depend on
    the scale."""
    case = trial.case
    largest = max(abs(x).max() for x in case.inputs)
    at_most = 16 * replace(case, inputs=[np.full_like(x, largest) for x in case.inputs]).allowed.max()
    if trial.error or trial.changed or not (abs(trial.actual - case.expected) <= at_most).all():
        return False
    scaled = checker.quickly(replace(case, inputs=[x * 2.0**20 for x in case.inputs]))
    return not scaled.error and np.array_equal(scaled.wrong, trial.wrong)


def _ceiling(failure: Trial) -> str:
    top = failure.actual.max()
    if (
        failure.case.numbers == HUGE
        and (failure.actual[failure.wrong] == top).all()
        and (failure.case.expected[failure.wrong] > top).all()
    ):
        return f"No entry is ever above {top:g}. Does a minimum start from there, and not from np.inf?"
    return ""


def _edge(checker: Checker, sides: tuple[int, ...], summed: int | None = None) -> tuple[int, Trial] | None:
    """A size at which all is well, and the trial that fails with one more. The sizes that are not the
    output's can be held at `summed`."""
    outer = list(checker.task.buffers.values())[-1].split()
    for side in sides:
        even, odd = (
            tuple(n if name in outer else summed or n for name in checker.task.sizes.split())
            for n in (side, side + 1)
        )
        if (
            not _fails(checker, even)
            and (trial := checker.quickly(case_of(checker.task, odd, FRACTIONS))).failed
        ):
            return side, trial
    return None


def _overrun_at_an_edge(checker: Checker) -> str:
    if (found := _edge(checker, (16, 12, 10, 32))) and isinstance(found[1].error, BoundsError):
        fact = f"It works when every size is {found[0]}, and overruns again when they are {found[0] + 1}."
        return f"{fact} Does the last step of a loop reach past the edge?"
    return ""


def _has_gap(checker: Checker) -> bool:
    """Whether it has a `pass` or a `...`, or names nothing at all, not even `range`."""
    function = getattr(checker.program.function, "func", checker.program.function)  # a partial's own
    if (code := getattr(function, "__code__", None)) is None:
        return False
    tree = source.definition(code)
    statements = [
        ast.unparse(node)
        for node in (ast.walk(tree) if tree else ())
        if isinstance(node, ast.Pass | ast.Expr)
    ]
    return bool({"pass", "..."} & set(statements)) or not code.co_names


def _nothing_stored(checker: Checker, trial: Trial) -> str:
    out, has_read = trial.buffers[-1].name, bool(trial.witness and trial.witness.has_read)
    if (
        not checker.returns
        and trial.returned is not None
        and trial.returned is not ...
        and np.any(trial.returned)
    ):
        return (
            "It returns a result but stores nothing. "
            f"A kernel that is given {out} answers by writing into it."
        )
    if _has_gap(checker):
        return UNWRITTEN
    if has_read:
        return f"It never writes into {out}. `{out}[index] = ...` stores a value; `{out} = ...` does not."
    return ""
