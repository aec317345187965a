"""Seeded cases, one run of a kernel on one of them, and the search for the first that fails."""

import io
import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cache, cached_property
from typing import Any

import numpy as np

from ...errors import CompileError, KernelError, OutOfTime, ShapeError, TooManySteps
from .. import engines
from ..analysis import limits
from ..analysis.arguments import Argument, Arguments, converted
from ..analysis.forms import Job
from ..analysis.memory import Memory
from ..analysis.program import Program
from ..probes.races import RaceFinder
from ..probes.write_tracker import WriteTracker
from .reference import UNIT_ROUNDOFF
from .tasks import Sizes, Task, product

WHOLE, FRACTIONS, SPREAD, HUGE = range(4)
_SMALL = 400  # a shape with no more work than this is cheap enough to run many times
_WORTH_COMPILING = 20_000  # for all the other shapes together
_SHRUNK = sorted({1, 2, 3, 6, 7, *range(8, 64, 8), *(2**n + more for n in range(2, 10) for more in (0, 1))})


def is_small(task: Task, sizes: Sizes) -> bool:
    return task.work(sizes) <= _SMALL


def largest_small_shape(task: Task) -> Sizes:
    """Or the smallest of all, if none is small."""
    return [task.shapes[0], *(sizes for sizes in task.shapes if is_small(task, sizes))][-1]


def _random(rng: np.random.Generator, numbers: int, shape: Sizes) -> np.ndarray:
    if numbers == WHOLE:  # for a report that can be followed by eye
        pool = [*range(-9, -1), *range(2, 10)]
        return rng.choice(pool, shape, replace=math.prod(shape) > len(pool)).astype(float)
    # No product of these is small, so even one term lost among 2,000 is more than rounding could explain.
    values = rng.choice([-1, 1], shape) * rng.uniform(1, 2, shape)
    if numbers == HUGE:
        return abs(values) * 1e30
    return values * rng.choice([0, 1e-7, 1e-3, 0.1, 1, 30], shape) if numbers == SPREAD else values


@dataclass(frozen=True, eq=False)
class Case:
    task: Task
    sizes: Sizes
    numbers: int
    inputs: list[np.ndarray]  # float32 values, held in float64

    @cached_property
    def args(self) -> list[Argument]:
        shapes = self.task.buffer_shapes(self.sizes)
        buffers = [*self.inputs, np.zeros(shapes[-1], np.float32)][: len(shapes)]
        return [converted(*pair) for pair in zip(self.task.parameters, [*buffers, *self.sizes], strict=True)]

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
        if self.task.tolerance:
            return np.broadcast_to(self.task.tolerance(*self.inputs), self.expected.shape)
        seen = [self.expected, self.task.answer(*map(abs, self.inputs)), *self.inputs]
        largest = max(np.max(abs(x), where=np.isfinite(x), initial=0) for x in map(np.asarray, seen))
        return np.broadcast_to((sum(self.sizes) + 8) * UNIT_ROUNDOFF * largest, self.expected.shape)


def case_of(task: Task, sizes: Sizes, numbers: int) -> Case:
    rng, shapes = np.random.default_rng([numbers, *sizes]), task.buffer_shapes(sizes)
    inputs = [_random(rng, numbers, shape) for shape in shapes[:-1] or shapes]
    prepared = task.prepare(*inputs) if task.prepare else inputs
    return Case(task, sizes, numbers, [np.asarray(x, np.float32).astype(float) for x in prepared])


_kept_case = cache(case_of)  # for the plain product alone, which is checked again after every edit


@dataclass(frozen=True, eq=False)
class Trial:
    case: Case
    buffers: list[Memory]  # as the kernel left them, the last being its answer
    returned: Any = None
    error: Exception | None = None
    printed: str = ""
    witness: WriteTracker | None = None

    @property
    def actual(self) -> np.ndarray:
        return self.buffers[-1].array

    @cached_property
    def wrong(self) -> np.ndarray:
        actual, expected = self.actual, self.case.expected
        is_close = abs(actual - expected) <= self.case.allowed  # which a NaN is not
        return ~(is_close | (actual == expected) | (np.isnan(actual) & np.isnan(expected)))

    @cached_property
    def changed(self) -> tuple[Memory, int] | None:
        """The first element of an input that is not as it was."""
        for memory, before in zip(self.buffers[:-1], self.case.inputs, strict=False):
            if len(offsets := np.flatnonzero((memory.array != before) & ~np.isnan(before))):
                return memory, int(offsets[0])
        return None

    @property
    def failed(self) -> bool:
        return bool(self.wrong.any() or self.error or self.changed)


class Checker:
    """One kernel, set one task. Making it raises TypeError if the kernel's parameters do not fit."""

    def __init__(self, program: Program, task: Task) -> None:
        self.program, self.task = program, task
        sizes = next((sizes for sizes in task.shapes if 1 not in sizes), task.shapes[0])
        examples = [*map(np.ones, task.buffer_shapes(sizes)), *sizes]
        self.form = engines.bind(program, Job(examples, task.sizes.split(), len(task.buffers) > 1))
        self.uncompiled: KernelError | None = None  # why its machine code is of no use
        self.passed: list[Sizes] = []
        self.doubt = ""  # why its parallel loops cannot be cleared of races
        self._lines = self._work = 0  # of the large shapes that ran in Python

    @property
    def returns(self) -> bool:
        """Whether the kernel gives its answer back, and is given no output to store it in."""
        return len(self.task.buffers) - 1 not in self.form.order

    def can_explain(self, sizes: Sizes) -> bool:
        return self.task.work(sizes) <= limits.EXPLAINED_TERMS

    def arguments(self, case: Case) -> Arguments:
        return self.form.arguments(case.args, output=len(self.task.buffers) - 1)

    def trial(
        self, case: Case, budget: engines.InPython | engines.Compiled, witness: WriteTracker | None = None
    ) -> Trial:
        arguments, output = self.arguments(case), io.StringIO()
        shape = case.expected.shape
        buffers, returned, error = arguments.memories, None, None
        answer = Memory("result", np.zeros(math.prod(shape), np.float32), shape, is_shaped=True)
        try:
            outcome = engines.run(
                self.program,
                arguments,
                replace(budget, output=output) if isinstance(budget, engines.InPython) else budget,
                witness,
            )
            buffers, returned = outcome.memories, outcome.returned
            self.doubt = self.doubt or outcome.doubt or getattr(witness, "doubt", "")
            values = outcome.answer(arguments, shape).ravel()
            made = outcome.returned_memory
            is_whole = (
                made
                and made.is_scratch
                and made.shape == shape
                and np.shape(returned) == shape
                and np.asarray(returned).flags.c_contiguous
            )
            answer = made if made and is_whole else replace(answer, values=values)
            if outcome.lines and not is_small(self.task, case.sizes):
                self._lines, self._work = self._lines + outcome.lines, self._work + self.task.work(case.sizes)
        except Exception as raised:
            error = raised
        buffers = [*buffers, answer] if arguments.output is None else buffers
        return Trial(case, buffers, returned, error, output.getvalue(), witness)

    def in_python(self, case: Case, witness: WriteTracker | None = None) -> Trial:
        witness = RaceFinder() if self.program.is_parallel else witness
        return self.trial(case, engines.InPython(limits.CHECK_SECONDS, _steps(case)), witness)

    def in_machine_code(self, case: Case) -> Trial:
        return self.trial(
            case, engines.Compiled(limits.CHECK_SECONDS, max_iterations=_steps(case), finds_races=True)
        )

    def quickly(self, case: Case) -> Trial:
        """For a search in which only the outcome matters."""
        is_quick = self.uncompiled or self.task.work(case.sizes) < _WORTH_COMPILING
        trial = self.in_python(case) if is_quick else self.in_machine_code(case)
        return self.in_python(case) if isinstance(trial.error, CompileError) else trial

    def first_failure(self) -> Trial | None:
        task = self.task
        is_worth_compiling = (
            sum(task.work(s) for s in task.shapes if not is_small(task, s)) > _WORTH_COMPILING
        )
        for sizes in task.shapes:
            is_compiled = is_worth_compiling and not self.uncompiled and not is_small(task, sizes)
            if not is_compiled and sizes in task._spare and not self._can_afford(sizes):
                continue
            for case in self._cases(sizes, is_compiled):
                trial = self._confirmed(case) if is_compiled and not self.uncompiled else self.in_python(case)
                if trial.failed:
                    return trial
            if self.doubt:
                return None
            self.passed.append(sizes)
        if self.program.is_parallel and not (is_worth_compiling or self.doubt):  # for the compiler's doubts
            self.in_machine_code(case_of(task, task.shapes[0], FRACTIONS))
        return None

    def _cases(self, sizes: Sizes, is_compiled: bool) -> Iterator[Case]:
        kinds = [FRACTIONS]
        if is_small(self.task, sizes):
            kinds = [WHOLE, FRACTIONS, SPREAD]
        elif is_compiled and self.task.work(sizes) < 10**6:
            kinds = [FRACTIONS, SPREAD]
        if self.task._has_huge_values and len(kinds) > 1:
            kinds.append(HUGE)
        make = _kept_case if self.task is product else case_of
        return (make(self.task, sizes, numbers) for numbers in kinds)

    def _can_afford(self, sizes: Sizes) -> bool:
        return self._lines * (1 + self.task.work(sizes) / max(self._work, 1)) <= limits.CHECKED_LINES

    def _confirmed(self, case: Case) -> Trial:
        """A run in machine code. Python has the last word on a failure, and can say much more about it."""
        trial = self.in_machine_code(case)
        if isinstance(trial.error, CompileError):
            self.uncompiled = trial.error
            return self.in_python(case)
        if not trial.failed or isinstance(trial.error, TooManySteps | OutOfTime):
            return trial
        if case.sizes in self.task._spare and type(trial.error) is not KernelError:  # not a crash
            trial = self._shrunk(trial)
        if not self.can_explain(trial.case.sizes):
            return trial
        if not (again := self.in_python(trial.case, WriteTracker())).failed:
            how = (
                f"raises {type(trial.error).__name__}: {trial.error}" if trial.error else "gives other values"
            )
            self.uncompiled = KernelError(
                f"{self.program.name} is right in Python, but its machine code {how}"
            )
        return again

    def _shrunk(self, trial: Trial) -> Trial:
        """A smaller case that fails too, found by lowering one size after another."""
        for axis in range(len(trial.case.sizes)):
            sizes = trial.case.sizes
            smaller = ((*sizes[:axis], size, *sizes[axis + 1 :]) for size in _SHRUNK if size < sizes[axis])
            trials = (self.in_machine_code(case_of(self.task, each, trial.case.numbers)) for each in smaller)
            trial = next((each for each in trials if each.failed), trial)
        return trial


def _steps(case: Case) -> int:
    """Room for a kernel that walks the whole of a 64 x 64 x 64 tile however little of it is in the matrix."""
    return 1_000_000 + 10_000 * (max(case.sizes, default=1) - 1) + 200 * (case.task.work(case.sizes) - 1)
