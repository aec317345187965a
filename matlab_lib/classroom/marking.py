"""From an answer to its marks. A student's own test and the teacher's grading both come through here."""

import inspect
import linecache
import math
import sys
from contextlib import suppress
from dataclasses import KW_ONLY, dataclass, replace
from fractions import Fraction
from numbers import Real
from types import CodeType

import numpy as np

from ..course.judging import NotYet
from ..course.own_work import handed_over
from ..errors import LimitError
from ..inputs import whole_number
from ..instruments.verbs.cases import largest_small_shape
from ..instruments.verbs.check import check, traced_at
from ..instruments.verbs.checking.budgets import Count
from ..instruments.verbs.task import Task
from ..kernels.naming import Kernel, name_of
from .answers import kernel_in, marked_name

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
        name = marked_name(_text_of(sys._getframe(1).f_code)) or name_of(function)
        is_written = inspect.isfunction(function) and not function.__module__.startswith("matlab_lib.")
        if is_written and function.__name__ == name and (cell := _text_of(function.__code__)):
            marks, feedback = self.mark_cell(cell, name)
        else:  # the teacher's grading would not find it
            marks, feedback = self.nothing(f"The answer must be written in a cell, as def {name}(...).")
        print(feedback)
        return marks

    def mark_cell(self, cell: str, name: str) -> tuple[float, str]:
        """The marks and the feedback for the function of this name, in the text of a cell."""
        try:
            kernel, seed = kernel_in(cell, name)
        except NotYet as reason:
            return self.nothing(str(reason))
        task = _shuffled(self.task, seed)
        if handover := handed_over(kernel, task) or _unfollowed(kernel, task):
            return self.nothing(handover)
        report = check(kernel, task=task)
        if not (report or report.counts):
            return self.nothing(report.text)
        if not report.counts:
            return float(self.points), f"{self.points:g} of {self.points:g} marks.\n{report.text}"
        lines, share = [report.text], min(map(_share, report.counts))
        if share and (too_wide := self._too_wide(kernel, task)):
            lines = [f"{name} gives right answers, but its counts earn nothing.", too_wide]
            share = Fraction(0)
        elif any(count.is_over for count in report.counts):
            lines.append("The marks for the counts fall from all at the budget to none at twice the budget.")
        points = Fraction(str(self.points))
        base = points * FOR_BEING_RIGHT
        # Rounded down, so that a count just over its budget never looks like full marks.
        more = points - base if share == 1 else Fraction(math.floor(10 * (points - base) * share), 10)
        marks = float(base + more)
        parts = f"{float(base):g} for being right, and {float(more):g} for the counts"
        return marks, "\n".join([f"{marks:g} of {self.points:g} marks: {parts}.", *lines])

    def nothing(self, reason: str) -> tuple[float, str]:
        return 0.0, f"0 of {self.points:g} marks.\n{reason}"

    def _too_wide(self, kernel: Kernel, task: Task) -> str:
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


def _text_of(code: CodeType) -> str:
    return "".join(linecache.getlines(code.co_filename))


def _unfollowed(kernel: Kernel, task: Task) -> str:
    """`np.float32` of a list makes a real array, whose arithmetic no trace sees. A kernel that fails here is
    for `check` to explain."""
    with suppress(Exception):
        for gap in traced_at(kernel, task, largest_small_shape(task)).left_out:
            if gap.kind == "unfollowed":
                return f"The work of {name_of(kernel)} cannot all be followed, as homework's must be.\n{gap}"
    return ""


def _share(count: Count) -> Fraction:
    if count.is_met:
        return Fraction(1)
    if count.count is None or count.left_out or not count.most:
        return Fraction(0)
    return max(Fraction(0), 2 - Fraction(count.count, count.most))


def _shuffled(task: Task, seed: int) -> Task:
    """`check` always sets the same inputs, whose results could be pasted in. These depend on the answer's
    code, so they cannot be, and yet one answer always gets one mark."""

    def prepare(*inputs: np.ndarray) -> tuple:
        rng = np.random.default_rng(seed)
        inputs = tuple(rng.permutation(x.ravel()).reshape(x.shape) for x in inputs)
        return task.prepare(*inputs) if task.prepare else inputs

    return replace(task, prepare=prepare)
