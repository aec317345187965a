"""The common mistakes, each with the result that it predicts."""

import math
from collections.abc import Iterator
from contextlib import suppress

import numpy as np

from ...errors import BoundsError
from .checker import Trial

Clue = tuple[str, str]  # a mistake, and a sentence about it, or "" if this clue alone would not do
MISSED = "missed"
_WIDTHS = (4, 8, 16, 2, 3, 5, 6, 7, 10, 12, 24, 32, 48, 64, 128, 256, 512, 1024, 2048)  # the likeliest first


def clues(trial: Trial) -> Iterator[Clue]:
    """The mistakes that fit one run, the most specific first."""
    on_results = [_task_mistakes, _wrong_offsets, _wrong_sums, _wrong_widths, _missed]
    finders = [_wrong_offsets] if trial.error else on_results
    for finder in finders:
        # A reader's own task may have no answer for the inputs that a mistake predicts.
        with suppress(Exception):
            yield from finder(trial)


def written(trial: Trial) -> np.ndarray | None:
    """Which entries of the answer were written, if that is known."""
    output, witness = trial.buffers[-1], trial.witness
    if not (witness and witness.has_followed(output)):
        return None
    return np.reshape(
        [witness.has_written(output, offset) for offset in range(trial.actual.size)], output.shape
    )


def _fits(trial: Trial, prediction: np.ndarray) -> bool:
    """The prediction is what the kernel gave, and is not just the right answer again."""
    slack = 1e-5 * (abs(trial.actual) + math.sqrt(max(trial.case.sizes, default=1)))
    is_wrong = (abs(trial.case.expected - prediction) > 10 * slack).any()
    return bool(is_wrong and (abs(trial.actual - prediction) <= slack).all())


def _task_mistakes(trial: Trial) -> Iterator[Clue]:
    return (
        (text, text) for text, f in trial.case.task.mistakes.items() if _fits(trial, f(*trial.case.inputs))
    )


def _missed(trial: Trial) -> Iterator[Clue]:
    if (known := written(trial)) is not None and (trial.wrong & ~known).any():
        yield MISSED, f"Some entries of {trial.buffers[-1].name} are never written."


def _wrong_offsets(trial: Trial) -> Iterator[Clue]:
    task, error = trial.case.task, trial.error
    for n, (memory, text) in enumerate(zip(trial.buffers, task.buffers.values(), strict=True)):
        if len(memory.shape) != 2:
            continue
        name, (height, width), (row, column) = memory.name, text.split(), np.indices(memory.shape)
        overrun = error.index if isinstance(error, BoundsError) and error.buffer == name else None
        rule = f"{name} is {height} x {width}, so an element is at {name}[row * {width} + column]."
        if memory.is_shaped:
            sentence = (
                f"{name} has its indices the wrong way round. It is {height} x {width}: {name}[row, column]."
            )
            if isinstance(overrun, tuple) and all(
                0 <= at < size for at, size in zip(overrun, memory.shape[::-1], strict=False)
            ):
                yield sentence, ""
            elif not error and len(row) == len(row.T) and _explains(trial, n, column * len(row) + row):
                yield sentence, sentence
            continue
        for length, size in task.named(trial.case.sizes).items():
            slips = {f"{name} is indexed with rows of length {length}. {rule}": row * size + column}
            slips[f"{name} is indexed as if transposed. {rule}"] = column * size + row
            for sentence, offsets in slips.items():
                if offsets.max() >= offsets.size:
                    if overrun is not None and overrun in offsets:
                        yield sentence + length, ""
                elif not error and _explains(trial, n, offsets):
                    yield sentence + length, sentence


def _explains(trial: Trial, n: int, offsets: np.ndarray) -> bool:
    """Whether the result is what comes of using these offsets for the nth buffer."""
    case = trial.case
    if n < len(trial.buffers) - 1:
        misread = [x.take(offsets) if m == n else x for m, x in enumerate(case.inputs)]
        return not case.task.prepare and _fits(trial, case.task.answer(*misread))
    added, stored = np.zeros((2, *offsets.shape))
    np.add.at(added.reshape(-1), offsets, case.expected)
    stored.put(offsets, case.expected)
    return _fits(trial, added) or _fits(trial, stored)


def _by_width(trial: Trial) -> Iterator[tuple[str, str, np.ndarray]]:
    """Mistakes in a remainder or a block: each one, at each width, with its sentence and its result."""
    expected, (*_, axes) = trial.case.expected, trial.case.task.buffers.values()
    sums = _partial_sums(trial)
    for width in _WIDTHS:
        if sums:
            name, first = sums
            K, at = len(first) - 1, f"With {name} = {len(first) - 1}, each sum"
            whole, last_block = K // width * width, (K - 1) // width * width
            dropped = f"{at} stops after {whole} terms. Is the remainder left out?" if whole else ""
            yield f"dropped {width}", dropped, first[whole]
            lost = f"{at} loses its first {last_block} terms. Does a block of k overwrite the one before?"
            yield f"block {width}", lost, expected - first[last_block]
            for mistake, sentence, again in _from_zero(name, K, width):
                yield mistake, sentence, first[whole] + first[again]
        index: np.ndarray
        for name, size, index in zip(
            axes.split(), expected.shape, np.indices(expected.shape, sparse=True), strict=True
        ):
            for mistake, sentence, again in _from_zero(name, size, width):
                yield mistake, sentence, expected * (1.0 * (index < size // width * width) + (index < again))


def _from_zero(name: str, size: int, width: int) -> Iterator[tuple[str, str, int]]:
    for stop, again in (f"{name} % width", size % width), (name, size):
        fact = f"The remainder loop starts again from 0, as range({stop}) does."
        yield f"{stop} {width}", f"{fact} It should be range({name} // width * width, {name}).", again


def _wrong_widths(trial: Trial) -> Iterator[Clue]:
    return ((mistake, sentence) for mistake, sentence, result in _by_width(trial) if _fits(trial, result))


def refutations(trial: Trial) -> set[str]:
    """The mistakes that would have spoiled a run that was right."""
    with suppress(Exception):
        return {
            mistake for mistake, _, result in _by_width(trial) if not np.allclose(result, trial.case.expected)
        }
    return set()


def _partial_sums(trial: Trial) -> tuple[str, np.ndarray] | None:
    """If the answer is a sum over one size: its name, and for each n the sum of the first n terms."""
    task, expected = trial.case.task, trial.case.expected
    *inputs, output = (text.split() for text in task.buffers.values())
    summed = [name for name in task.sizes.split() if name not in output]
    if len(summed) != 1 or not inputs or not all(summed[0] in axes for axes in inputs):
        return None
    (name,), pairs = summed, list(zip(trial.case.inputs, inputs, strict=True))
    K = task.named(trial.case.sizes)[name]
    with suppress(Exception):
        terms = [task.answer(*(x.take([k], axes.index(name)) for x, axes in pairs)) for k in range(K)]
        first = np.cumsum([0 * expected, *np.reshape(terms, (K, *expected.shape))], axis=0)
        return (name, first) if np.allclose(first[K], expected) else None
    return None


def _wrong_sums(trial: Trial) -> Iterator[Clue]:
    if not (sums := _partial_sums(trial)):
        return
    (name, first), expected = sums, trial.case.expected
    K = len(first) - 1
    by_rows, by_columns = (x.cumsum().reshape(x.shape) for x in (expected, expected.T))
    for running in (by_rows, by_columns.T, expected.cumsum(axis=-1), expected.cumsum(axis=0)):
        if _fits(trial, running):
            yield "reset", "Each entry includes the ones before it. Is the sum set to zero for every entry?"
    if trial.witness:
        out = trial.buffers[-1]
        is_lost = np.reshape(
            [trial.witness.overwritten[out, at] > 0 for at in range(expected.size)], expected.shape
        )
        if is_lost.any() and any(_fits(trial, expected - is_lost * first[n]) for n in range(1, K)):
            yield (
                "stored",
                f"A vector is stored over the sums that {out.name} held. Load them, add, and then store.",
            )
    if _fits(trial, first[1]) or _fits(trial, expected - first[K - 1]):
        yield "overwrite", "Each entry holds one term of its sum, not all of them. Is there an = for a +=?"
    if _fits(trial, first[K - 1]):
        yield "short", "The last term of each sum is missing. Does a loop stop one short?"
    if _fits(trial, expected - first[1]):
        yield "late", "The first term of each sum is missing. Does a loop start from 1?"
    at = f"With {name} = {K}, each sum"
    yield from _wrong_widths(trial)
    for n in range(K):
        if _fits(trial, first[n]):
            yield "stops", f"{at} stops after {n} terms." if n else ""
        if n and _fits(trial, expected - first[n]):
            yield "loses", f"{at} loses its first {n} terms."
        if _fits(trial, 2 * expected - first[n]):
            yield (
                "twice",
                f"{at} counts {f'its last {K - n}' if n else 'all its'} terms twice. Do two loops overlap?",
            )
