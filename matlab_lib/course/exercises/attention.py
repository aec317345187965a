"""Notebook 17: a safe softmax, its online form, and attention with no matrix of scores."""

from ...instruments.verbs import tasks
from ...instruments.verbs.check import traced_at
from ...kernels.naming import Kernel
from ..judging import NotYet, kernel_judge

_ROWS, _COLUMNS = 2, 160  # a row is too long for a list, which stands for registers
_TWO_PASSES = 2 * _ROWS * _COLUMNS


def _reads_in_two_passes(kernel: Kernel) -> str:
    """The budget of loads counts a vector as one, so three passes in lanes would meet it."""
    run = traced_at(kernel, tasks.softmax, (_ROWS, _COLUMNS))
    elements = sum(not access.is_write for access in run.accesses)
    evidence = f"Counting every lane, it reads {elements:,} elements. Two passes read {_TWO_PASSES:,}."
    if elements > _TWO_PASSES:
        raise NotYet(evidence)
    return evidence


JUDGES = {
    "safe-softmax": kernel_judge(tasks.softmax),
    "online-softmax": kernel_judge(
        tasks.softmax.within((_ROWS, _COLUMNS), loads=_TWO_PASSES), _reads_in_two_passes
    ),
    # One query's scores take 800 bytes, so there is no room for even those.
    "no-scores": kernel_judge(tasks.attention.within((5, 200, 4), scratch=512)),
}
