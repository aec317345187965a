"""Notebook 14: sharing a product among threads."""

import numpy as np

from ...instruments.verbs import tasks
from ..judging import kernel_judge
from ..shares import even_shares

_triangular = tasks.Task(
    {"L": "n n", "b": "n N", "c": "n N"},
    "n N",
    np.matmul,
    [(1, 1), (1, 2), (2, 1), (2, 3), (3, 2), (4, 4), (5, 3), (7, 2), (8, 5), (9, 9), (37, 3), (70, 11)],
    tolerance=tasks.product.tolerance,
    prepare=lambda L, b: (np.tril(L), b),
)
_triangular = _triangular.within((32, 4), multiplies=32 * 33 // 2 * 4)

JUDGES = {
    "find-the-race": kernel_judge(tasks.product, even_shares(tasks.product, (8, 8, 8), 0.3)),
    "even-shares": kernel_judge(_triangular, even_shares(_triangular, (32, 4), 0.3)),
}
