"""What every exercise's judge is made of.

A judge is a function of the reader's answer. It returns a report, or the words for a right answer, or it
raises `NotYet`.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

from ..instruments.analysis import source
from ..instruments.engines import call_guarded
from ..instruments.verbs.check import check
from ..instruments.verbs.checking.report import Report
from ..instruments.verbs.task import Task
from ..kernels.naming import Kernel, name_of
from .own_work import handed_over

Judge = Callable[..., Report | str]
Demand = Callable[[Kernel], str]  # of a kernel that is right. It returns its evidence, or raises NotYet

CALL_LINES, CALL_SECONDS = 5_000_000, 300


class NotYet(Exception):
    """Says what is wrong with an answer, in words for the reader."""


def kernel_judge(task: Task, *demands: Demand) -> Judge:
    """The kernel must be the reader's own, pass `check`, and then meet each demand."""

    def judge(kernel: Kernel) -> Report:
        if callable(kernel) and (handover := handed_over(kernel, task)):
            raise NotYet(handover)
        if not (report := check(kernel, task=task)):
            return report
        lines = [report.text]
        try:
            for demand in demands:
                lines.append(demand(kernel))
        except NotYet as unmet:
            lines[0] = f"{name_of(kernel)} gives right answers, but does not yet do all that is asked."
            lines[1:1] = report.text.splitlines()[1:]
            return replace(report, passed=False, text="\n".join([*lines, str(unmet)]))
        return replace(report, text="\n".join(lines))

    return judge


def result_of(function: Any, *args: object) -> Any:
    """Call a reader's function that is no kernel. It may be blank, endless or broken."""
    if not callable(function):
        raise NotYet(f"the answer must be a function, and this is a {type(function).__name__}.")
    name = name_of(function)
    try:
        result = call_guarded(lambda: function(*args), name, CALL_LINES, CALL_SECONDS)
    except (Exception, SystemExit) as error:
        place = None if getattr(error, "place", None) else source.failing_place(error)
        lines = [f"{name} raises {type(error).__name__}: {error}", *[f"  {place}"] * bool(place)]
        raise NotYet("\n".join(lines)) from error
    if result is None:
        raise NotYet(f"{name} returns nothing yet. Fill it in, with a return, and run it again.")
    return result
