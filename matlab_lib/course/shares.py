"""The demand that a kernel's threads have about as much to do as each other."""

from dataclasses import replace
from io import StringIO

from ..errors import LimitError
from ..kernels.naming import Kernel
from ..verbs import count
from ..verbs.check import exam_of
from ..verbs.tasks import Sizes, Task
from ..verbs.trials import FRACTIONS, case_of
from .judging import Demand, NotYet


def even_shares(task: Task, sizes: Sizes, most: float) -> Demand:
    """The busiest thread, which also does all that is outside the parallel loops, has at most this share."""
    at = ", ".join(f"{name} = {size}" for name, size in task.named(sizes).items())

    def demand(kernel: Kernel) -> str:
        exam = exam_of(kernel, task)
        if not exam.program.is_parallel:
            raise NotYet("It has no ml.prange, so one thread does everything.")
        arguments = exam.arguments(case_of(task, sizes, FRACTIONS))
        try:
            run = count.traced(exam.program, arguments, replace(count.IN_PYTHON, output=StringIO()))
            shares = run.multiplies_by_thread
        except LimitError:
            raise NotYet(f"At {at} it takes too many steps for its threads' shares to be counted.") from None
        if run.left_out or not run.multiplies:
            gaps = "".join(f"\n{gap}" for gap in run.left_out[:1])
            raise NotYet(f"Its threads' shares cannot be counted in full.{gaps}")
        alone = run.multiplies - sum(shares)
        busiest = (max(shares) + alone) / run.multiplies
        evidence = (
            f"Multiplications by thread at {at}: {', '.join(f'{n:,}' for n in shares)}"
            + f", and {alone:,} outside the parallel loops" * bool(alone)
            + f".\nThe busiest does {busiest:.1%}. The budget is {most:.0%}."
        )
        if busiest > most:
            raise NotYet(evidence)
        return evidence

    return demand
