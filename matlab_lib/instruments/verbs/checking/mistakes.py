"""The common mistakes. Each predicts a wrong result, and is a clue if the kernel gave just that result."""

import math
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ....errors import BoundsError, ShapeError
from ...analysis.memory import Memory
from .checker import Trial

NEVER_WRITTEN = "never written"
# Of vectors and blocks, the likeliest first.
_WIDTHS = (4, 8, 16, 2, 3, 5, 6, 7, 10, 12, 24, 32, 48, 64, 128, 256, 512, 1024, 2048)


class NoAnswer(Exception):
    """A task's own function failed on inputs that only a diagnosis tries, for which it was never meant."""


class Clue(NamedTuple):
    mistake: str  # a name by which it is recognised from one case to the next
    sentence: str  # for the reader. It is "" if this case fits the mistake, but alone would not show it


class _Sums(NamedTuple):
    """For a task whose answer is a sum over one size, as a product's is over K."""

    size_name: str
    partial: np.ndarray  # partial[n] is the sum of the first n terms

    @property
    def terms(self) -> int:
        return len(self.partial) - 1

    @property
    def subject(self) -> str:
        return f"With {self.size_name} = {self.terms}, each sum"


def clues(trial: Trial) -> Iterator[Clue]:
    """The mistakes that fit one failed run, the most specific first."""
    finders: list[Callable[[Trial], Iterator[Clue]]] = [_wrong_offsets]
    if not trial.error:
        finders = [_task_mistakes, _wrong_offsets, _wrong_sums, _wrong_widths, _never_written]
    for finder in finders:
        with suppress(NoAnswer, ShapeError):
            yield from finder(trial)


def ruled_out(trial: Trial) -> set[str]:
    """The mistakes that would have spoiled this run, which was right."""
    predictions = _width_predictions(trial)
    return {clue.mistake for clue, result in predictions if not np.allclose(result, trial.case.expected)}


def written(trial: Trial) -> np.ndarray | None:
    """Which entries of the answer were written, if that is known."""
    output = trial.output
    if not (trial.writes and trial.writes.has_followed(output)):
        return None
    flags = [trial.writes.has_written(output, offset) for offset in range(trial.actual.size)]
    return np.reshape(flags, output.shape)


def _fits(trial: Trial, prediction: np.ndarray, rounding: np.ndarray | None = None) -> bool:
    """The prediction is what the kernel gave, and is not just the right answer again.

    Unless `rounding` says how far apart the two may be, it is taken to be that of a sum of numbers near 1.
    """
    in_a_sum = 1e-5 * math.sqrt(max(trial.case.sizes, default=1))
    slack = 1e-5 * abs(trial.actual.astype(float)) + (in_a_sum if rounding is None else rounding)
    is_wrong = (abs(trial.case.expected - prediction) > 10 * slack).any()
    return bool(is_wrong and (abs(trial.actual - prediction) <= slack).all())


def _task_mistakes(trial: Trial) -> Iterator[Clue]:
    """Those that the task itself lists."""
    for sentence, formula in trial.case.task.mistakes.items():
        prediction = formula(*trial.case.copied_inputs())
        try:
            np.broadcast_shapes(prediction.shape, trial.actual.shape)
        except ValueError:  # it is nothing that this kernel could have given
            continue
        if _fits(trial, prediction) or _fits(trial, prediction, trial.case.allowed):
            yield Clue(sentence, sentence)


def _never_written(trial: Trial) -> Iterator[Clue]:
    known = written(trial)
    if known is not None and (trial.wrong & ~known).any():
        yield Clue(NEVER_WRITTEN, f"Some entries of {trial.output.name} are never written.")


def _wrong_offsets(trial: Trial) -> Iterator[Clue]:
    """Mistakes in finding an element of a matrix."""
    for buffer, memory in trial.buffers.items():
        axes = trial.case.task.arrays[buffer].split()
        if len(memory.shape) == len(axes) == 2:
            finder = _swapped_indices if memory.is_shaped else _wrong_row_length
            yield from finder(trial, buffer, height=axes[0], width=axes[1])


def _swapped_indices(trial: Trial, buffer: str, height: str, width: str) -> Iterator[Clue]:
    """For a buffer that the kernel gets with two indices. Its axes have these names."""
    memory = trial.buffers[buffer]
    name, (rows, columns) = memory.name, memory.shape
    sentence = f"{name} has its indices the wrong way round. It is {height} x {width}: {name}[row, column]."
    overrun = _overrun_index(trial, memory)
    if isinstance(overrun, tuple):
        if all(0 <= at < size for at, size in zip(overrun, (columns, rows), strict=False)):
            yield Clue(sentence, "")
    elif not trial.error and rows == columns:  # any other shape would have overrun
        row, column = np.indices(memory.shape)
        if _comes_of_offsets(trial, buffer, column * rows + row):
            yield Clue(sentence, sentence)


def _wrong_row_length(trial: Trial, buffer: str, height: str, width: str) -> Iterator[Clue]:
    """For a buffer that the kernel gets flat. Each of the task's sizes is tried as a row's length."""
    memory = trial.buffers[buffer]
    name = memory.name
    rule = f"{name} is {height} x {width}, so an element is at {name}[row * {width} + column]."
    row, column = np.indices(memory.shape)
    overrun = _overrun_index(trial, memory)
    for size_name, size in trial.case.task.named(trial.case.sizes).items():
        guesses = {
            f"{name} is indexed with rows of length {size_name}. {rule}": row * size + column,
            f"{name} is indexed as if transposed. {rule}": column * size + row,
        }
        for sentence, offsets in guesses.items():
            if offsets.max(initial=-1) >= offsets.size:
                if overrun is not None and overrun in offsets:
                    yield Clue(sentence + size_name, "")
            elif not trial.error and _comes_of_offsets(trial, buffer, offsets):
                yield Clue(sentence + size_name, sentence)


def _overrun_index(trial: Trial, memory: Memory) -> int | tuple[int, ...] | None:
    error = trial.error
    return error.index if isinstance(error, BoundsError) and error.buffer == memory.name else None


def _comes_of_offsets(trial: Trial, buffer: str, offsets: np.ndarray) -> bool:
    """Whether the result is what comes of using these offsets for the elements of a buffer."""
    case = trial.case
    if buffer != case.task.output:
        if case.task.prepare:  # misread, its inputs would not be valid ones
            return False
        misread = case.named_inputs
        misread[buffer] = misread[buffer].take(offsets)
        return _fits(trial, replace(case, inputs=list(misread.values())).expected)
    added = np.zeros(offsets.shape)
    np.add.at(added.reshape(-1), offsets, case.expected)
    stored = np.zeros(offsets.shape)
    stored.put(offsets, case.expected)
    return _fits(trial, added) or _fits(trial, stored)


def _wrong_widths(trial: Trial) -> Iterator[Clue]:
    return (clue for clue, result in _width_predictions(trial) if _fits(trial, result))


def _width_predictions(trial: Trial) -> Iterator[tuple[Clue, np.ndarray]]:
    """Each mistake in a remainder loop or a block, at each likely width, with the result that it gives."""
    expected = trial.case.expected
    task = trial.case.task
    output_axes = task.arrays[task.output]
    indices: tuple[np.ndarray, ...] = np.indices(expected.shape, sparse=True)
    sums = _partial_sums(trial)
    for width in _WIDTHS:
        if sums:
            yield from _summed_axis_predictions(sums, expected, width)
        for name, size, index in zip(output_axes.split(), expected.shape, indices, strict=True):
            in_main_loop = (index < size // width * width).astype(int)
            for clue, repeated in _remainders_from_zero(name, size, width):
                in_remainder_loop = (index < repeated).astype(int)
                yield clue, expected * (in_main_loop + in_remainder_loop)


def _summed_axis_predictions(
    sums: _Sums, expected: np.ndarray, width: int
) -> Iterator[tuple[Clue, np.ndarray]]:
    whole = sums.terms // width * width
    sentence = f"{sums.subject} stops after {whole} terms. Is the remainder left out?" if whole else ""
    yield Clue(f"dropped {width}", sentence), sums.partial[whole]

    lost = (sums.terms - 1) // width * width  # all but the last block
    sentence = f"{sums.subject} loses its first {lost} terms. Does a block of k overwrite the one before?"
    yield Clue(f"block {width}", sentence), expected - sums.partial[lost]

    for clue, repeated in _remainders_from_zero(sums.size_name, sums.terms, width):
        yield clue, sums.partial[whole] + sums.partial[repeated]


def _remainders_from_zero(name: str, size: int, width: int) -> Iterator[tuple[Clue, int]]:
    """The two ways in which a remainder loop starts from 0, with how many iterations each then makes."""
    advice = f"It should be range({name} // width * width, {name})."
    for stop, iterations in (f"{name} % width", size % width), (name, size):
        sentence = f"The remainder loop starts again from 0, as range({stop}) does. {advice}"
        yield Clue(f"{stop} {width}", sentence), iterations


def _partial_sums(trial: Trial) -> _Sums | None:
    """None unless the answer is a sum over one size. Each term is the task's answer on one slice of it."""
    case, task = trial.case, trial.case.task
    input_axes = [task.arrays.get(name, "").split() for name in task.inputs]
    output_axes = task.arrays[task.output].split()
    summed = [name for name in task.sizes.split() if name not in output_axes]
    if len(summed) != 1 or not all(summed[0] in axes for axes in input_axes):
        return None
    if [x.shape for x in case.inputs] != [task.shape_of(name, case.sizes) for name in task.inputs]:
        return None
    name = summed[0]
    terms = [0 * case.expected]
    for k in range(task.named(case.sizes)[name]):
        slices = [x.take([k], axes.index(name)) for x, axes in zip(case.inputs, input_axes, strict=True)]
        try:
            terms.append(replace(case, inputs=slices).expected)
        except (NoAnswer, ShapeError):
            return None
    partial = np.cumsum(terms, axis=0)
    return _Sums(name, partial) if np.allclose(partial[-1], case.expected) else None


def _wrong_sums(trial: Trial) -> Iterator[Clue]:
    """Mistakes in adding up the terms of each entry."""
    sums = _partial_sums(trial)
    if not sums:
        return
    expected, partial, K = trial.case.expected, sums.partial, sums.terms
    if any(_fits(trial, totals) for totals in _running_totals(expected)):
        yield Clue("reset", "Each entry includes the ones before it. Is the sum set to zero for every entry?")
    if _is_stored_over(trial, sums):
        name = trial.output.name
        sentence = f"A vector is stored over the sums that {name} held. Load them, add, and then store."
        yield Clue("stored", sentence)
    if _fits(trial, partial[1]) or _fits(trial, expected - partial[K - 1]):
        sentence = "Each entry holds one term of its sum, not all of them. Is there an = for a +=?"
        yield Clue("overwrite", sentence)
    if _fits(trial, partial[K - 1]):
        yield Clue("short", "The last term of each sum is missing. Does a loop stop one short?")
    if _fits(trial, expected - partial[1]):
        yield Clue("late", "The first term of each sum is missing. Does a loop start from 1?")
    yield from _wrong_widths(trial)  # which say more than the three below
    for n in range(K):
        if _fits(trial, partial[n]):
            yield Clue("stops", f"{sums.subject} stops after {n} terms." if n else "")
        if n and _fits(trial, expected - partial[n]):
            yield Clue("loses", f"{sums.subject} loses its first {n} terms.")
        if _fits(trial, 2 * expected - partial[n]):
            which = f"its last {K - n}" if n else "all its"
            yield Clue("twice", f"{sums.subject} counts {which} terms twice. Do two loops overlap?")


def _running_totals(expected: np.ndarray) -> Iterator[np.ndarray]:
    """What the entries would be if the sum were never set to zero, or only once for each row or column."""
    yield expected.cumsum().reshape(expected.shape)
    yield expected.T.cumsum().reshape(expected.T.shape).T
    yield expected.cumsum(axis=-1)
    yield expected.cumsum(axis=0)


def _is_stored_over(trial: Trial, sums: _Sums) -> bool:
    """Whether the entries that a vector was stored over, unread, are those that lost their first terms."""
    if not trial.writes:
        return False
    output, expected = trial.output, trial.case.expected
    flags = [trial.writes.overwritten[output, offset] > 0 for offset in range(expected.size)]
    is_lost = np.reshape(flags, expected.shape)
    predictions = (expected - is_lost * sums.partial[n] for n in range(1, sums.terms))
    return bool(is_lost.any()) and any(_fits(trial, prediction) for prediction in predictions)
