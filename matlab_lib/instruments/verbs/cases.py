"""A case is one set of inputs for a task, with its right answer. The inputs are random, but seeded."""

import copy
import inspect
import math
from collections.abc import Sequence
from dataclasses import dataclass
from enum import IntEnum
from functools import cached_property
from typing import Any

import numpy as np

from ...elements import FLOAT32, is_integer
from ...errors import LimitError, Shape, ShapeError
from ...inputs import as_type
from ..analysis.arguments import Argument
from ..analysis.conversion import converted
from . import tasks
from .reference import allowed_roundoff
from .task import Formula, Sizes, Task, sizes_in_words

SMALL_WORK = 400  # a shape with no more steps than this is cheap enough to run many times
# A product of two integers of this size overflows 32 bits, and a long sum of those is still exact in float64.
_INTEGER_BITS = 20
FEWEST_BITS = 2
_EXACT_IN_FLOAT64 = 2**53

# An array or a single number. Floats are held in float64 and integers in int64, whatever their own type.
Input = Any


class Numbers(IntEnum):
    """What kind of numbers a case is made of. The value is a part of the seed."""

    WHOLE = 0  # small whole ones, for a report that can be followed by eye
    FRACTIONS = 1  # between 1 and 2, of either sign. Integers come from their whole range
    SPREAD = 2  # of very different sizes, and some zeros. Integers are zero or near the top of their range
    HUGE = 3  # about 1e30


@dataclass(frozen=True, eq=False)
class Case:
    task: Task
    sizes: Sizes
    numbers: Numbers
    inputs: list[Input]

    @property
    def named_inputs(self) -> dict[str, Input]:
        return dict(zip(self.task.inputs, self.inputs, strict=False))

    def copied_inputs(self) -> list[Input]:
        """For one of the task's functions, which may work in place."""
        return [copy.copy(x) for x in self.inputs]

    @cached_property
    def args(self) -> list[Argument]:
        """The value of each of the task's parameters."""
        task = self.task
        zeros = np.zeros(task.shape_of(task.output, self.sizes), task.dtype(task.output))
        given = dict(zip(_prepared_names(task), self.inputs, strict=False))
        values = {task.output: zeros} | given | task.named(self.sizes)
        arguments = []
        for name in task.parameters:
            value = np.asarray(values[name], order="C") if name in task.arrays else values[name]
            arguments.append(converted(name, value, task.dtype(name)))
        return arguments

    @cached_property
    def expected(self) -> np.ndarray:
        shape = self.task.shape_of(self.task.output, self.sizes)
        expected = np.asarray(self.task.answer(*self.copied_inputs()), float)
        if expected.squeeze().shape != tuple(size for size in shape if size != 1):
            raise ShapeError(
                f"the task's answer has shape {expected.shape}, but its output {shape}",
                shapes=(expected.shape, shape),
            )
        return expected.reshape(shape)

    @cached_property
    def without_cancelling(self) -> np.ndarray:
        """The answer on absolute inputs, which shows how large a sum can grow on its way."""
        return np.asarray(self.task.answer(*map(abs, self.inputs)), float)

    @cached_property
    def allowed(self) -> np.ndarray:
        """How far each entry of a kernel's answer may be from the expected one."""
        task, shape = self.task, self.expected.shape
        output_type = task.dtype(task.output)
        dtype = output_type if is_integer(output_type) else task.float_type  # an integer's roundoff is 0
        if task.tolerance is None:
            allowed = self._default_tolerance(dtype)
        elif _takes_dtype(task.tolerance):
            allowed = task.tolerance(*self.copied_inputs(), dtype=dtype)
        else:
            allowed = task.tolerance(*self.copied_inputs())
        try:
            return np.broadcast_to(allowed, shape)
        except ValueError:
            given = np.shape(allowed)
            message = f"the task's tolerance has shape {given}, but its output {shape}"
            raise ShapeError(message, shapes=(given, shape)) from None

    def _default_tolerance(self, dtype: np.dtype) -> float:
        """A rounding of the largest answer for each term that a sum could have, and a few more.

        A few roundings of the largest input are added, for a formula that cancels, such as 1 - tanh(x)**2.
        Integers are not among those, since they are exact, and may be indices.
        """
        largest_answer = _largest([self.expected, self.without_cancelling])
        largest_input = _largest([x for x in self.inputs if not is_integer(np.asarray(x).dtype)])
        return allowed_roundoff(dtype) * ((sum(self.sizes) + 8) * largest_answer + 8 * largest_input)


def _largest(arrays: Sequence[Input]) -> float:
    return max((np.max(abs(x), where=np.isfinite(x), initial=0) for x in arrays), default=0)


def _takes_dtype(tolerance: Formula) -> bool:
    function = inspect.unwrap(tolerance)
    return inspect.isfunction(function) and "dtype" in inspect.signature(function).parameters


def case_of(
    task: Task, sizes: Sizes, numbers: Numbers = Numbers.FRACTIONS, most_bits: int = _INTEGER_BITS
) -> Case:
    """Integers are as large as they can be while the answer, and any sum on the way, fits the output."""
    dtype = task.dtype(task.output)
    for bits in range(most_bits, FEWEST_BITS - 1, -1):
        case = _case_of(task, sizes, numbers, bits)
        if not is_integer(dtype) or (_fits(case.expected, dtype) and _fits(case.without_cancelling, dtype)):
            return case
    if _fits(case.expected, dtype):
        return case
    problem = f"does not fit its output of {dtype}"
    if abs(case.expected).max() > _EXACT_IN_FLOAT64:
        problem = "passes 2**53, beyond which it cannot be checked exactly"
    raise LimitError(
        f"at {sizes_in_words(task, sizes)}, even on the smallest inputs, the task's answer {problem}"
    )


def product_arguments(sizes: Sizes, dtype: np.dtype | None) -> tuple[Argument, ...]:
    """For a verb that is given no arguments, and so runs a product."""
    task = tasks.product.of_type(FLOAT32 if dtype is None else dtype)
    numbers = Numbers.WHOLE if task.has_integers else Numbers.FRACTIONS
    return tuple(_case_of(task, sizes, numbers, _INTEGER_BITS).args)


def _fits(answer: np.ndarray, dtype: np.dtype) -> bool:
    bounds = np.iinfo(dtype)
    least, most = max(bounds.min, -_EXACT_IN_FLOAT64), min(bounds.max, _EXACT_IN_FLOAT64)
    return bool(least <= answer.min() and answer.max() <= most)


def _case_of(task: Task, sizes: Sizes, numbers: Numbers, bits: int) -> Case:
    rng = np.random.default_rng([numbers.value, *sizes])
    inputs: list[Input] = []
    for name in task.inputs:
        shape, dtype = task.shape_of(name, sizes), task.dtype(name)
        if task.buffers[name] is int:
            inputs.append(int(rng.integers(2, 10)))
        elif task.buffers[name] is float:
            inputs.append(float(_random_floats(rng, numbers, ())))
        elif is_integer(dtype):
            inputs.append(_random_integers(rng, numbers, shape, dtype, bits))
        else:
            inputs.append(_random_floats(rng, numbers, shape))
    if task.prepare:
        inputs = _prepared(task, task.prepare, inputs)
    held = [_held(task, name, x) for name, x in zip(_prepared_names(task), inputs, strict=False)]
    extras = [np.asarray(x, FLOAT32).astype(float) for x in inputs[len(held) :]]
    return Case(task, sizes, numbers, [*held, *extras])


def _prepared(task: Task, prepare: Formula, inputs: list[Input]) -> list[Input]:
    result = prepare(*inputs)
    is_bare_array = len(inputs) == 1 and isinstance(result, np.ndarray) and result.shape == inputs[0].shape
    if is_bare_array:
        return [result]
    prepared = list(result) if np.iterable(result) else []
    if len(prepared) < len(inputs):
        raise ValueError(f"prepare must return a tuple of all the inputs: ({', '.join(task.inputs)})")
    return prepared


def _prepared_names(task: Task) -> list[str]:
    """A value that `prepare` adds after the inputs fills the output. Any more are for `answer` alone."""
    return task.inputs if task.is_in_place else [*task.inputs, task.output]


def _held(task: Task, name: str, value: object) -> Input:
    """An input with the very values that the kernel will get, in the widest type of its kind."""
    entry = task.buffers[name]
    if entry is int:
        return as_type(value, np.dtype(np.int64), name).item()
    if entry is float:
        return as_type(value, task.float_type, name).item()
    dtype = task.dtype(name)
    if is_integer(dtype):
        subject = f"after prepare, {name}"
        return as_type(as_type(value, dtype, subject), np.dtype(np.int64), subject)
    return np.asarray(value, dtype).astype(float)


def _random_floats(rng: np.random.Generator, numbers: Numbers, shape: Shape) -> np.ndarray:
    if numbers is Numbers.WHOLE:
        pool = [*range(-9, -1), *range(2, 10)]
        return rng.choice(pool, shape, replace=math.prod(shape) > len(pool)).astype(float)
    # No product of these is small, so even one term lost among 2,000 is more than rounding could explain.
    values = rng.choice([-1, 1], shape) * rng.uniform(1, 2, shape)
    if numbers is Numbers.HUGE:
        return abs(values) * 1e30
    if numbers is Numbers.SPREAD:
        return values * rng.choice([0, 1e-7, 1e-3, 0.1, 1, 30], shape)
    return values


def _random_integers(
    rng: np.random.Generator, numbers: Numbers, shape: Shape, dtype: np.dtype, bits: int
) -> np.ndarray:
    """They fit both `dtype` and this many bits."""
    bounds = np.iinfo(dtype)
    most = min(bounds.max, 2**bits // 2 - 1)
    if numbers is Numbers.WHOLE:
        most = min(most, 9)
    if numbers in (Numbers.WHOLE, Numbers.FRACTIONS):
        return rng.integers(max(bounds.min, -most - 1), most, shape, endpoint=True)
    # With one sign, a sum grows as fast as it can, and so overflows a type that is too narrow for it.
    return rng.integers(most - most // 8, most, shape, endpoint=True) * rng.choice([0, 1, 1, 1, 1, 1], shape)


def is_small(task: Task, sizes: Sizes) -> bool:
    return task.work(sizes) <= SMALL_WORK


def largest_small_shape(task: Task) -> Sizes:
    """Or the smallest of all, if none is small."""
    small = [sizes for sizes in task.shapes if is_small(task, sizes)]
    return small[-1] if small else task.shapes[0]
