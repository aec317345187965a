"""Notebook 6: kernels that leave known zeros alone."""

import numpy as np

from ...instruments.verbs import tasks
from ...instruments.verbs.check import traced_at
from ...kernels.naming import Kernel
from ..judging import NotYet, kernel_judge

_BACK_SIZE = 8


def _tridiagonal_times(below: np.ndarray, main: np.ndarray, above: np.ndarray, x: np.ndarray) -> np.ndarray:
    return (np.diag(below, -1) + np.diag(main) + np.diag(above, 1)) @ x


def _leaves_the_zeros_unread(kernel: Kernel) -> str:
    """A kernel that tests each entry for zero meets the budget, and saves none of the reading."""
    run = traced_at(kernel, tasks.back_substitution, (_BACK_SIZE,))
    matrix = next(iter(run.buffers))  # the kernel's name for its first argument
    visited = {divmod(access.index, _BACK_SIZE) for access in run.accesses if access.buffer == matrix}
    zeros = [(row, column) for row, column in visited if column < row]
    if zeros:
        row, column = min(zeros)
        raise NotYet(
            f"It reads {len(zeros)} of the zeros below the diagonal, such as the one in row {row}, "
            f"column {column}.\nTheir places are known in advance, so no loop need visit them."
        )
    return "It reads nothing below the diagonal."


_tridiagonal = tasks.Task(
    {"below": "n-1", "main": "n", "above": "n-1", "x": "n", "y": "n"},
    "n",
    _tridiagonal_times,
    [(n,) for n in (2, 3, 4, 5, 8, 37)],
    mistakes={
        "That is the product with the transposed matrix. Have below and above changed places?": (
            lambda below, main, above, x: _tridiagonal_times(above, main, below, x)
        ),
        "Only the main diagonal's terms are there.": lambda below, main, above, x: main * x,
    },
)
_back = tasks.back_substitution.within((_BACK_SIZE,), multiplies=_BACK_SIZE * (_BACK_SIZE - 1) // 2)

JUDGES = {
    "tridiagonal-times-vector": kernel_judge(_tridiagonal.within((10,), multiplies=3 * 10 - 2)),
    "back-substitution": kernel_judge(_back, _leaves_the_zeros_unread),
}
