"""Names the likely cause of a failure, by trying each finder in turn.

Most causes come from `mistakes.py`, where each predicts a result. One is named only if it predicts the
kernel's result on the case that failed and on every other small case that fails, on random fractions, where a
match is no accident. One that depends on a width must also predict no failure where there was none.
"""

import ast
import copy
import dis
import traceback
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import wraps
from itertools import permutations

import numpy as np

from ....elements import is_integer
from ....errors import (
    BoundsError,
    KernelError,
    LimitError,
    OutOfMemory,
    ShapeError,
    TooManySteps,
)
from ...analysis import limits, source
from ...probes.write_tracker import WriteTracker
from ..cases import FEWEST_BITS, Case, Numbers, case_of, is_small
from ..task import Formula, Sizes, Task, checked_sizes
from .checker import Checker, Trial
from .mistakes import NEVER_WRITTEN, NoAnswer, clues, ruled_out, written
from .on_gpu import cause_in_launch

STILL_A_STARTER = "still a starter"
ROUNDING = (
    "Only rounding. It is exact on small whole numbers, and its errors are tiny beside the largest input. "
    "But check holds each entry to its own terms, which methods such as Strassen's do not meet."
)
_TILE_SIDES = (16, 12, 10, 32)  # between them, a multiple of nearly any tile or vector that a reader picks


def likely_cause(checker: Checker, failure: Trial) -> str:
    """A sentence, STILL_A_STARTER if it has yet to be filled in, or "" if the evidence fits nothing."""
    checker = copy.copy(checker)
    checker.task = _raising_no_answer(checker.task)
    failure = replace(failure, case=replace(failure.case, task=checker.task))
    if isinstance(failure.error, OutOfMemory):  # which would be slow to bring about again
        return ""
    finders = [_left_in_stub, _parameter_order, _repeated_rows, _blank_memory, _uncleared_output]
    finders += [_from_symptoms, _from_results, _wrapping, _mixed_indices]
    if checker.program.launches_kernels:  # the rest need to follow its reads and writes
        finders = [cause_in_launch, _from_symptoms, _from_values_alone]
    for finder in finders:
        with suppress(NoAnswer, ShapeError, LimitError):  # the task does not cover what this finder tries
            if cause := finder(checker, failure):
                return cause
    return ""


def _raising_no_answer(task: Task) -> Task:
    """The same task, except that an error in one of its own functions can be told from a bug of ours."""

    def guarded(formula: Formula, *, gives_several: bool = False) -> Formula:
        @wraps(formula)  # by which a tolerance is seen to take `dtype`
        def ask(*inputs: object, **options: object) -> object:
            try:
                result = formula(*inputs, **options)
                if gives_several and not isinstance(result, np.ndarray):
                    return [np.asarray(x, float) for x in result]
                return np.asarray(result, float)
            except Exception as error:
                raise NoAnswer from error

        return ask

    return replace(
        task,
        answer=guarded(task.answer),
        prepare=guarded(task.prepare, gives_several=True) if task.prepare else None,
        tolerance=guarded(task.tolerance) if task.tolerance else None,
        mistakes={sentence: guarded(formula) for sentence, formula in task.mistakes.items()},
    )


def _small_shapes(checker: Checker) -> list[Sizes]:
    """Those with no size of 1, on which too many mistakes give the same result."""
    return [sizes for sizes in checker.task.shapes if is_small(checker.task, sizes) and 1 not in sizes]


def _fails(checker: Checker, sizes: Sizes, numbers: Numbers = Numbers.FRACTIONS) -> bool:
    return checker.quickly(case_of(checker.task, sizes, numbers)).failed


def _parameter_order(checker: Checker, failure: Trial) -> str:
    """Would it be right if it were given the same things in another order?"""
    binding, parameters = checker.binding, checker.task.parameters
    wanted = [parameters[at] for at in binding.order]
    if binding.names != wanted and sorted(binding.names) == sorted(wanted):
        return f"Its parameters are ({', '.join(binding.names)}), but the order is ({', '.join(wanted)})."

    shapes = _small_shapes(checker)
    if not shapes or isinstance(failure.error, TooManySteps):  # which would be slow to show in every order
        return ""
    shapes.append(failure.case.sizes)
    if not any(_fails(checker, shape) for shape in shapes):  # to pass these in another order shows nothing
        return ""
    operands = tuple(at for at in binding.order if at < len(checker.task.buffers))
    sizes = tuple(at for at in binding.order if at not in operands)

    are_sizes_equal = len(set(failure.case.sizes)) <= 1  # and so fail in any order
    if len(sizes) <= 3 and not are_sizes_equal and (other := _right_order(checker, sizes, shapes)):
        takes = ", ".join(parameters[at] for at in other)
        gets = ", ".join(parameters[at] for at in sizes)
        return f"It takes its sizes as ({takes}), but the order is ({gets})."
    are_named_rightly = binding.names == wanted  # and then the mistake is in the body
    if len(operands) <= 5 and not are_named_rightly and (other := _right_order(checker, operands, shapes)):
        names = [name for name, at in zip(binding.names, binding.order, strict=True) if at in operands]
        takes = ", ".join(names)
        needs = ", ".join(name for _, name in sorted(zip(other, names, strict=True)))
        return f"Its parameters are ({takes}). It is right on small shapes if they are ({needs})."
    return ""


def _right_order(checker: Checker, positions: tuple[int, ...], shapes: list[Sizes]) -> tuple[int, ...] | None:
    """Another order of the task's values at these positions, in which the kernel is right on these shapes."""
    binding = checker.binding
    for other in permutations(positions):
        moved = dict(zip(positions, other, strict=True))
        swapped = copy.copy(checker)
        swapped.binding = replace(binding, order=tuple(moved.get(at, at) for at in binding.order))
        if other != positions and not any(_fails(swapped, shape) for shape in shapes):
            return other
    return None


def _left_in_stub(checker: Checker, failure: Trial) -> str:
    """A `raise NotImplementedError` that nothing guards: a starter's, with or without work above it."""
    if not isinstance(failure.error, NotImplementedError) or checker.passed:
        return ""
    frame, line = list(traceback.walk_tb(failure.error.__traceback__))[-1]
    function = source.definition(frame.f_code)
    body = function.body if function else []
    if body and not any(isinstance(node, ast.Raise) and node.lineno == line for node in body):
        return ""
    if any(isinstance(node, ast.For | ast.While) and node.lineno > line for node in body):
        return "The loop below that line never runs, so delete the line."
    trial = checker.in_python(failure.case, WriteTracker())
    if trial.writes and not (trial.writes.has_read or trial.writes.has_written_any):
        return STILL_A_STARTER
    return f"It gets as far as that line. Once {frame.f_code.co_name} is finished, delete the line."


def _uncleared_output(checker: Checker, failure: Trial) -> str:
    if checker.program.is_gufunc and not failure.error and np.isnan(failure.actual).any():
        return "Numba does not clear a gufunc's output, so check fills it with NaN. Set each entry first."
    return ""


def _repeated_rows(checker: Checker, failure: Trial) -> str:
    rows = failure.returned if isinstance(failure.returned, list) else []
    is_one_list = len(rows) > 1 and isinstance(rows[0], list) and rows[0] is rows[1]
    actual = np.atleast_1d(failure.actual)
    are_alike = len(actual) > 1 and actual.any() and (actual == actual[0]).all()
    if is_one_list or (are_alike and checker.program.uses.repeated_row):
        return (
            "Every row is the same list. `[[0] * n] * m` repeats one row, "
            "and `[[0] * n for _ in range(m)]` makes m."
        )
    return ""


def _blank_memory(checker: Checker, failure: Trial) -> str:
    """The engines fill what np.empty makes with NaN, so a sum that starts from it ends as NaN.

    Integers have no NaN, so for them the read is all the evidence that there is.
    """
    if not (failure.writes and failure.writes.blank_read):
        return ""
    memory, place = failure.writes.blank_read
    if not is_integer(memory.dtype) and (failure.error or not np.isnan(failure.actual).any()):
        return ""
    return (
        f"{memory.name} comes from np.empty, and line {place.line} reads it before it is written. "
        "Use np.zeros for a sum."
    )


def _wrapping(checker: Checker, failure: Trial) -> str:
    """An integer has outgrown its type."""
    if isinstance(failure.error, OverflowError) and "Python integer" in str(failure.error):
        return (
            "A number does not fit an integer's type. NumPy refuses that, where Numba widens or wraps.\n"
            "  Widen first, as in np.int32(x[k]) * 300, and store only what fits."
        )
    if not (checker.task.has_integers and checker.can_explain(failure.case.sizes)):
        return ""
    wrap = checker.first_wrap(failure.case)
    if not checker.in_python(failure.case).failed:
        if wrap is None:
            return "It is right in Python, but not as machine code, where Numba has other rules for types."
        return (
            f"It is right only in Python, where {wrap}\n"
            "  The result above is from machine code, where Numba widens single numbers.\n"
            "  If you mean it to wrap, widen first and then take the remainder with %."
        )
    if wrap is None or not _is_right_without_wrapping(checker, failure):
        return ""
    wider = "np.int32" if wrap.dtype.itemsize < 4 and abs(wrap.exact) < 2**31 else "np.int64"
    if wrap.is_in_lanes:
        return f"{wrap}\n  Widen the lanes first, with simd.convert(v, {wider})."
    return (
        f"{wrap}\n  NumPy keeps the narrow type, where Numba widens single numbers.\n"
        f"  Widen first, as in {wider}(x) * y, total = {wider}(0) or row.astype({wider})."
    )


def _is_right_without_wrapping(checker: Checker, failure: Trial) -> bool:
    """A wrap may be harmless. It is to blame if the kernel is right once widened, or on tiny numbers."""
    if not checker.in_machine_code(failure.case).failed:
        return True
    shapes = _small_shapes(checker) or [failure.case.sizes]
    tiny_cases = (case_of(checker.task, sizes, most_bits=FEWEST_BITS) for sizes in shapes)
    return not any(checker.in_python(case).failed for case in tiny_cases)


def _mixed_indices(checker: Checker, failure: Trial) -> str:
    """It failed at `a[i * K + k]`, in a kernel that gets its arrays with two indices."""
    flat, shaped = checker.program.uses.flat_index, checker.program.uses.shaped_by
    if not (failure.error and checker.binding.is_shaped and flat):
        return ""
    place = getattr(failure.error, "place", None) or source.failing_place(failure.error)
    suspects = [use.line for use in (flat, shaped) if use]
    if not place or place.line not in suspects:
        return ""
    why = f"Line {shaped.line} of {shaped.function} needs matrices" if shaped else "It takes no sizes"
    return f"{why}, so no array comes flat. On line {flat.line}, one index picks a whole row. Write two."


def _from_values_alone(checker: Checker, failure: Trial) -> str:
    """As `_from_results`, for a function whose writes cannot be followed, because a GPU makes them."""
    if failure.error or failure.changed_input:
        return ""
    longest_sum_last = sorted({*_small_shapes(checker), failure.case.sizes}, key=lambda sizes: sizes[::-1])
    trials = [checker.in_python(case_of(checker.task, sizes)) for sizes in longest_sum_last]
    return "" if any(trial.error for trial in trials) else _common_clue(checker, trials)


def _from_symptoms(checker: Checker, failure: Trial) -> str:
    """The first of the task's symptoms that the kernel has, at the sizes at which it failed."""
    if isinstance(failure.error, KernelError | BoundsError) or failure.changed_input:
        return ""

    def trial_on(prepare: Formula, sizes: Sizes) -> Trial:
        return checker.quickly(case_of(replace(checker.task, prepare=prepare), sizes))

    shapes = [failure.case.sizes, *_small_shapes(checker)]
    for symptom in checker.task._symptoms:
        if not _is_far_off(trial_on(symptom.wrong_on, failure.case.sizes)):
            continue
        if not any(trial_on(symptom.right_on, sizes).failed for sizes in shapes):
            return symptom.sentence
    return ""


def _is_far_off(trial: Trial) -> bool:
    """Whether it failed by more than a kernel would that is only imprecise."""
    expected = trial.case.expected
    is_near = abs(trial.actual - expected) <= 0.01 * abs(expected).max()
    return trial.failed and not is_near.all()


def _from_results(checker: Checker, failure: Trial) -> str:
    """For wrong values or an overrun: what the kernel's results on all the small shapes have in common."""
    if checker.returns and failure.returned is None and isinstance(failure.error, KernelError):
        return STILL_A_STARTER if _looks_like_a_starter(checker) else ""
    if failure.changed_input or not isinstance(failure.error, BoundsError | None):
        return ""
    trials = _followed_trials(checker, failure)
    if not all(isinstance(trial.error, BoundsError | None) for trial in trials):
        return ""
    failed = [trial for trial in trials if trial.failed]
    if failed and all(map(_wrote_nothing, trials)):
        return _nothing_stored(checker, failed[-1]) or _common_clue(checker, trials)
    if failure.error:
        return _common_clue(checker, trials) or _overrun_at_an_edge(checker)
    return _precision(checker, failure, failed) or _common_clue(checker, trials) or _ceiling(failure)


def _followed_trials(checker: Checker, failure: Trial) -> list[Trial]:
    """Runs on fractions, with their writes followed: on each small shape, and on the one that failed."""

    def followed(sizes: Sizes) -> Trial:
        return checker.in_python(case_of(checker.task, sizes), WriteTracker())

    trials = {sizes: followed(sizes) for sizes in _small_shapes(checker)}
    sizes = failure.case.sizes
    can_run_again = checker.can_explain(sizes)
    if failure.case.numbers is Numbers.FRACTIONS and (failure.writes or not can_run_again):
        trials[sizes] = failure
    elif can_run_again:
        trials[sizes] = followed(sizes)
    longest_sum_last = sorted(trials, key=lambda sizes: sizes[::-1])
    return [trials[sizes] for sizes in longest_sum_last]


def _wrote_nothing(trial: Trial) -> bool:
    known = written(trial)
    return not trial.error and known is not None and not known.any()


def _common_clue(checker: Checker, trials: list[Trial]) -> str:
    """The sentence for the first mistake that fits every failed trial, and that no right one rules out."""
    fitting = [dict(clues(trial)) for trial in trials if trial.failed]  # for each, sentences by mistake
    if not fitting:
        return ""
    excluded = {mistake for trial in trials if not trial.failed for mistake in ruled_out(trial)}
    for mistake in fitting[-1]:
        if mistake in excluded or not all(mistake in each for each in fitting):
            continue
        sentences = [each[mistake] for each in fitting if each[mistake]]
        if not sentences:
            continue
        if mistake == NEVER_WRITTEN and _failure_past_an_edge(checker, (*_TILE_SIDES, 64), summed_size=2):
            return f"{sentences[-1]} Is a remainder or a ragged last tile skipped?"
        return sentences[-1]
    return ""


def _precision(checker: Checker, failure: Trial, failed: list[Trial]) -> str:
    """For a kernel that is exact on small whole numbers. Where there are integers, so is one that wraps."""
    if checker.task.has_integers or not checker.can_explain(failure.case.sizes):
        return ""
    small_shapes = _small_shapes(checker)
    if any(_fails(checker, sizes, Numbers.WHOLE) for sizes in {*small_shapes, failure.case.sizes}):
        return ""
    spread = [checker.in_python(case_of(checker.task, sizes, Numbers.SPREAD)) for sizes in small_shapes]
    if all(_is_rounding(checker, trial) for trial in [failure, *failed, *spread] if trial.failed):
        return ROUNDING
    if len(failed) > 2:
        dtype = checker.task.float_type
        return f"It is right on small whole numbers only. Is something rounded, or kept in less than {dtype}?"
    return ""


def _is_rounding(checker: Checker, trial: Trial) -> bool:
    """Whether rounding would explain its errors, were every input as large as the largest.

    The same entries must also be wrong when the inputs are scaled by a power of two, which rounding ignores.
    """
    case = trial.case
    largest = max(np.max(abs(x), initial=0) for x in case.inputs)
    worst_case = _with_arrays(case, lambda x: np.full_like(x, largest))
    at_most = 16 * worst_case.allowed.max(initial=0)
    if trial.error or trial.changed_input or not (abs(trial.actual - case.expected) <= at_most).all():
        return False
    scaled = checker.quickly(_with_arrays(case, lambda x: x * 2.0**20))
    return not scaled.error and np.array_equal(scaled.wrong, trial.wrong)


def _with_arrays(case: Case, change: Callable[[np.ndarray], np.ndarray]) -> Case:
    """The case with a change to each input that is not a single number."""
    return replace(case, inputs=[change(x) if isinstance(x, np.ndarray) else x for x in case.inputs])


def _ceiling(failure: Trial) -> str:
    """On huge numbers, every wrong entry is the same, and too small."""
    if failure.case.numbers is not Numbers.HUGE:
        return ""
    top = failure.actual.max()
    if (failure.actual[failure.wrong] == top).all() and (failure.case.expected[failure.wrong] > top).all():
        return f"No entry is ever above {top:g}. Does a minimum start from there, and not from np.inf?"
    return ""


def _failure_past_an_edge(
    checker: Checker, sides: tuple[int, ...], summed_size: int | None = None
) -> tuple[int, Trial] | None:
    """A side at which the kernel is right, and the trial that fails when each size is one more.

    Given `summed_size`, the sizes that are not the output's are held at that.
    """
    task = checker.task
    output_axes = task.arrays[task.output]

    def sizes_at(side: int) -> Sizes:
        others = summed_size or side
        sizes = [side if name in output_axes.split() else others for name in task.sizes.split()]
        return checked_sizes(task, sizes, limits.DIAGNOSED_ELEMENTS)

    for side in sides:
        try:
            at_edge, past_edge = sizes_at(side), sizes_at(side + 1)
        except (ShapeError, LimitError):  # the task has no such shape
            continue
        if not _fails(checker, at_edge):
            trial = checker.quickly(case_of(task, past_edge))
            if trial.failed:
                return side, trial
    return None


def _overrun_at_an_edge(checker: Checker) -> str:
    found = _failure_past_an_edge(checker, _TILE_SIDES)
    if not found:
        return ""
    side, trial = found
    if not isinstance(trial.error, BoundsError):
        return ""
    fact = f"It works when every size is {side}, and overruns again when they are {side + 1}."
    return f"{fact} Does the last step of a loop reach past the edge?"


def _looks_like_a_starter(checker: Checker) -> bool:
    """Whether it has a `pass` or a `...`, or does no arithmetic and names nothing, not even `range`."""
    function = getattr(checker.program.function, "func", checker.program.function)  # a partial's own
    code = getattr(function, "__code__", None)
    if code is None:
        return False
    has_arithmetic = any(step.opname == "BINARY_OP" for step in dis.get_instructions(code))
    if not code.co_names and not has_arithmetic:
        return True
    tree = source.definition(code)
    if tree is None:
        return False
    statements = [ast.unparse(node) for node in ast.walk(tree) if isinstance(node, ast.Pass | ast.Expr)]
    return "pass" in statements or "..." in statements


def _nothing_stored(checker: Checker, trial: Trial) -> str:
    out = trial.output.name
    if not checker.returns and _is_a_result(trial.returned):
        return (
            "It returns a result but stores nothing. "
            f"A kernel that is given {out} answers by writing into it."
        )
    if _looks_like_a_starter(checker):
        return STILL_A_STARTER
    if trial.writes and trial.writes.has_read:
        return f"It never writes into {out}. `{out}[index] = ...` stores a value; `{out} = ...` does not."
    return ""


def _is_a_result(returned: object) -> bool:
    """Whether a kernel returned something other than a starter's None, `...` or zeros."""
    if returned is None or returned is ...:
        return False
    try:
        return bool(np.asarray(returned).any())
    except (TypeError, ValueError):  # such as a ragged list, which no starter returns
        return True
