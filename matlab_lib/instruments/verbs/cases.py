"""A case is one set of inputs for a task, with its right answer. The inputs are random, but seeded."""

import math
from dataclasses import dataclass
from enum import IntEnum
from functools import cached_property

import numpy as np

from ...errors import Shape, ShapeError
from ..analysis.arguments import Argument, converted
from .reference import UNIT_ROUNDOFF
from .task import Sizes, Task

SMALL_WORK = 400  # a shape with no more steps than this is cheap enough to run many times


class Numbers(IntEnum):
    """What kind of numbers a case is made of. The value is a part of the seed."""

    WHOLE = 0  # small whole ones, for a report that can be followed by eye
    FRACTIONS = 1  # between 1 and 2, of either sign
    SPREAD = 2  # of very different sizes, and some zeros
    HUGE = 3  # about 1e30


@dataclass(frozen=True, eq=False)
class Case:
    task: Task
    sizes: Sizes
    numbers: Numbers
    inputs: list[np.ndarray]  # float32 values, held in float64

    @cached_property
    def args(self) -> list[Argument]:
        """The value of each of the task's parameters."""
        shapes = self.task.buffer_shapes(self.sizes)
        buffers = list(self.inputs[: len(shapes)])
        if len(buffers) < len(shapes):
            buffers.append(np.zeros(shapes[-1], np.float32))
        values = zip(self.task.parameters, [*buffers, *self.sizes], strict=True)
        return [converted(name, value) for name, value in values]

    @cached_property
    def expected(self) -> np.ndarray:
        shape = self.task.buffer_shapes(self.sizes)[-1]
        expected = np.asarray(self.task.answer(*(x.copy() for x in self.inputs)), float)
        if expected.squeeze().shape != tuple(size for size in shape if size != 1):
            raise ShapeError(
                f"the task's answer has shape {expected.shape}, but its output {shape}",
                shapes=(expected.shape, shape),
            )
        return expected.reshape(shape)

    @cached_property
    def allowed(self) -> np.ndarray:
        """How far each entry of a kernel's answer may be from the expected one."""
        shape = self.expected.shape
        allowed = self.task.tolerance(*self.inputs) if self.task.tolerance else self._default_tolerance()
        try:
            return np.broadcast_to(allowed, shape)
        except ValueError:
            given = np.shape(allowed)
            message = f"the task's tolerance has shape {given}, but its output {shape}"
            raise ShapeError(message, shapes=(given, shape)) from None

    def _default_tolerance(self) -> float:
        """One rounding of the largest number in sight for each term that a sum could have, and a few more."""
        without_cancelling = np.asarray(self.task.answer(*map(abs, self.inputs)))
        arrays = [self.expected, without_cancelling, *self.inputs]
        largest = max(np.max(abs(x), where=np.isfinite(x), initial=0) for x in arrays)
        return (sum(self.sizes) + 8) * UNIT_ROUNDOFF * largest


def case_of(task: Task, sizes: Sizes, numbers: Numbers = Numbers.FRACTIONS) -> Case:
    rng = np.random.default_rng([numbers.value, *sizes])
    shapes = task.buffer_shapes(sizes)
    input_shapes = shapes[:-1] or shapes  # a task's only buffer is its input too
    inputs = [_random(rng, numbers, shape) for shape in input_shapes]
    if task.prepare:
        inputs = task.prepare(*inputs)
    return Case(task, sizes, numbers, [np.asarray(x, np.float32).astype(float) for x in inputs])


def _random(rng: np.random.Generator, numbers: Numbers, shape: Shape) -> np.ndarray:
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


def is_small(task: Task, sizes: Sizes) -> bool:
    return task.work(sizes) <= SMALL_WORK


def largest_small_shape(task: Task) -> Sizes:
    """Or the smallest of all, if none is small."""
    small = [sizes for sizes in task.shapes if is_small(task, sizes)]
    return small[-1] if small else task.shapes[0]
