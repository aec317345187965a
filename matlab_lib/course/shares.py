"""The demand that a kernel's threads have about as much to do as each other."""

from ..errors import LimitError
from ..instruments.verbs.check import checker_for, traced_at
from ..instruments.verbs.task import Sizes, Task, sizes_in_words
from ..kernels.naming import Kernel
from .judging import Demand, NotYet


def even_shares(task: Task, sizes: Sizes, most: float) -> Demand:
    """The busiest thread, which also does all that is outside the parallel loops, has at most this share."""
    at = sizes_in_words(task, sizes)

    def demand(kernel: Kernel) -> str:
        if not checker_for(kernel, task).program.is_parallel:
            raise NotYet("It has no ml.prange, so one thread does everything.")
        try:
            run = traced_at(kernel, task, sizes)
        except LimitError:
            raise NotYet(f"At {at} it takes too many steps for its threads' shares to be counted.") from None
        if run.left_out or not run.multiplies:
            gaps = "".join(f"\n{gap}" for gap in run.left_out[:1])
            raise NotYet(f"Its threads' shares cannot be counted in full.{gaps}")
        shares = run.multiplies_by_thread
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
