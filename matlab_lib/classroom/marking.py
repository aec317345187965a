"""From an answer to its marks. A student's own test and the teacher's grading both come through here.

An answer that is right on every shape earns a fixed part of the points. Its worst count decides the rest.
"""

import inspect
import linecache
import math
import sys
from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass, replace
from fractions import Fraction
from numbers import Real
from types import CodeType

import numpy as np

from ..course.judging import NotYet
from ..course.own_work import delegation_in, small_trace
from ..errors import LimitError
from ..inputs import whole_number
from ..instruments.engines import called_by_reader
from ..instruments.verbs.check import check, traced_at
from ..instruments.verbs.checking.budgets import Count
from ..instruments.verbs.checking.report import Report
from ..instruments.verbs.task import Task
from ..kernels.naming import Kernel, name_of
from .answers import kernel_in, marked_names

FOR_BEING_RIGHT = Fraction(2, 5)  # of the points. The budgets have the rest


@dataclass(frozen=True)
class Problem:
    """A task with its budgets, and what it is worth.

    `lanes` is the widest vector that may be read at a budget's sizes. Without it, one very wide vector meets
    almost any budget.
    """

    task: Task
    _: KW_ONLY
    points: float = 10
    lanes: int | None = None

    def __post_init__(self) -> None:
        if not isinstance(self.task, Task):
            raise TypeError(f"task must be one of ml.tasks or an ml.Task, not a {type(self.task).__name__}")
        if not isinstance(self.points, Real) or not 0 <= float(self.points) < math.inf:
            raise ValueError(f"points must be a number, 0 or more, not {self.points!r}")
        if self.lanes is not None:
            whole_number(self.lanes, "lanes", 1)

    def mark(self, kernel: Kernel) -> float:
        """Print the feedback on a function, as the cell that defined it was written, and return its marks."""
        function = inspect.unwrap(kernel)
        # Grading finds an answer by the name that the test calls it, so take that from the calling cell too.
        names = marked_names(_cell_of(sys._getframe(1).f_code))
        name = names[0] if len(names) == 1 else name_of(function)
        is_students = inspect.isfunction(function) and not function.__module__.startswith("matlab_lib.")
        cell = _cell_of(function.__code__) if is_students and function.__name__ == name else ""
        if cell:
            marks, feedback = self.mark_cell(cell, name)
        else:
            marks, feedback = self.nothing(f"The answer must be written in a cell, as def {name}(...).")
        print(feedback)
        return marks

    @called_by_reader
    def mark_cell(self, cell: str, name: str) -> tuple[float, str]:
        """The marks and the feedback for the function of this name, in the text of a cell."""
        try:
            kernel, code_hash = kernel_in(cell, name)
        except NotYet as reason:
            return self.nothing(str(reason))
        task = _with_shuffled_inputs(self.task, seed=code_hash)
        if refusal := delegation_in(kernel, task) or _untraced_work(kernel, task):
            return self.nothing(refusal)
        report = check(kernel, task=task)
        if report.counts:  # it is right, and the task has budgets
            return self._mark_counts(kernel, name, task, report)
        if report.passed:
            return float(self.points), f"{self.points:g} of {self.points:g} marks.\n{report.text}"
        return self.nothing(report.text)

    def nothing(self, reason: str) -> tuple[float, str]:
        """The marks and the feedback for an answer that earns nothing."""
        return no_marks(self.points, reason)

    def _mark_counts(self, kernel: Kernel, name: str, task: Task, report: Report) -> tuple[float, str]:
        lines = [report.text]
        credit = min(map(_credit, report.counts))
        if credit > 0 and (too_wide := self._too_wide(kernel, task)):
            lines = [f"{name} gives right answers, but its counts earn nothing.", too_wide]
            credit = Fraction(0)
        elif any(count.is_over for count in report.counts):
            lines.append("The marks for the counts fall from all at the budget to none at twice the budget.")

        points = Fraction(str(self.points))  # by way of its text, so that 0.1 is exactly a tenth
        for_being_right = points * FOR_BEING_RIGHT
        for_counts = (points - for_being_right) * credit
        if credit < 1:  # rounded down to a tenth, so that a count just over budget never shows full marks
            for_counts = Fraction(math.floor(10 * for_counts), 10)
        marks = float(for_being_right + for_counts)
        parts = f"{float(for_being_right):g} for being right, and {float(for_counts):g} for the counts"
        return marks, "\n".join([f"{marks:g} of {self.points:g} marks: {parts}.", *lines])

    def _too_wide(self, kernel: Kernel, task: Task) -> str:
        """A sentence if the kernel's vectors may have more lanes than are allowed, and otherwise none."""
        if self.lanes is None:
            return ""
        for sizes in sorted({budget.sizes for budget in task.budgets}):
            try:
                run = traced_at(kernel, task, sizes)
            except LimitError:
                return "It takes too many steps for the width of its vectors to be measured."
            for word in "load", "gather":
                if run.elements[word] > self.lanes * run.counts[word]:
                    rule = f"allows {self.lanes}" if self.lanes > 1 else "is for single elements"
                    mean = run.elements[word] / run.counts[word]
                    return f"It reads vectors of {mean:.3g} lanes on average, and this problem {rule}."
        return ""


def no_marks(points: float, reason: str) -> tuple[float, str]:
    return 0.0, f"0 of {points:g} marks.\n{reason}"


def _cell_of(code: CodeType) -> str:
    """The text of the cell, or the file, that this code is written in."""
    return "".join(linecache.getlines(code.co_filename))


def _untraced_work(kernel: Kernel, task: Task) -> str:
    """A message if some arithmetic escapes the trace, as on the real array that `np.float32(list)` makes."""
    if run := small_trace(kernel, task):
        for gap in run.left_out:
            if gap.kind == "unfollowed":
                return f"The work of {name_of(kernel)} cannot all be followed, as homework's must be.\n{gap}"
    return ""


def _credit(count: Count) -> Fraction:
    """It falls from 1 at the budget to 0 at twice the budget. An incomplete count has none."""
    if count.is_met:
        return Fraction(1)
    if count.count is None or count.left_out or count.most == 0:
        return Fraction(0)
    return max(Fraction(0), 2 - Fraction(count.count, count.most))


def _with_shuffled_inputs(task: Task, seed: int) -> Task:
    """`check` always sets the same inputs, whose results could be pasted in. The seed is a hash of the
    answer's code, so pasting results in changes the inputs, and yet one answer always gets one mark."""

    def prepare(*inputs: np.ndarray) -> Sequence[np.ndarray]:
        rng = np.random.default_rng(seed)
        inputs = tuple(rng.permutation(x.ravel()).reshape(x.shape) if np.ndim(x) else x for x in inputs)
        return task.prepare(*inputs) if task.prepare else inputs

    return replace(task, prepare=prepare)
