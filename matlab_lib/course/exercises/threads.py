"""Notebook 14: sharing a product among threads."""

import numpy as np

from ...instruments.verbs import tasks
from ..judging import kernel_judge
from ..load_balance import balanced

_triangular = tasks.Task(
    {"L": "n n", "b": "n N", "c": "n N"},
    "n N",
    np.matmul,
    [(1, 1), (1, 2), (2, 1), (2, 3), (3, 2), (4, 4), (5, 3), (7, 2), (8, 5), (9, 9), (37, 3), (70, 11)],
    tolerance=tasks.product.tolerance,
    prepare=lambda L, b: (np.tril(L), b),
)
# Only the lower triangle of L may be multiplied.
_triangular = _triangular.within((32, 4), multiplies=32 * 33 // 2 * 4)

JUDGES = {
    "find-the-race": kernel_judge(tasks.product, balanced(tasks.product, (8, 8, 8), max_fraction=0.3)),
    "even-shares": kernel_judge(_triangular, balanced(_triangular, (32, 4), max_fraction=0.3)),
}
