"""The requirement that a kernel's threads have about as much to do as each other."""

from ..errors import LimitError
from ..instruments.verbs.check import checker_for, traced_at
from ..instruments.verbs.task import Sizes, Task, sizes_in_words
from ..kernels.naming import Kernel
from .judging import NotYet, Requirement


def balanced(task: Task, sizes: Sizes, *, max_fraction: float) -> Requirement:
    """No thread does more than this fraction of the multiplications. Every thread waits for those outside the
    parallel loops, so they count as the busiest one's."""
    at = sizes_in_words(task, sizes)

    def requirement(kernel: Kernel) -> str:
        if not checker_for(kernel, task).program.is_parallel:
            raise NotYet("It has no ml.prange, so one thread does everything.")
        try:
            run = traced_at(kernel, task, sizes)
        except LimitError:
            raise NotYet(f"At {at} it takes too many steps for its threads' shares to be counted.") from None
        if run.left_out or not run.multiplies:
            reason = f"\n{run.left_out[0]}" if run.left_out else ""
            raise NotYet(f"Its threads' shares cannot be counted in full.{reason}")

        by_thread = run.multiplies_by_thread
        serial = run.multiplies - sum(by_thread)
        busiest = (max(by_thread) + serial) / run.multiplies
        counts = ", ".join(f"{count:,}" for count in by_thread)
        if serial:
            counts += f", and {serial:,} outside the parallel loops"
        evidence = (
            f"Multiplications by thread at {at}: {counts}.\n"
            f"The busiest does {busiest:.1%}. The budget is {max_fraction:.0%}."
        )
        if busiest > max_fraction:
            raise NotYet(evidence)
        return evidence

    return requirement
