"""Notebook 9: finish with a piece while it is still in the cache."""

import numpy as np

from ...cache import TOY_CACHE
from ...instruments.verbs import reference, tasks
from ..judging import kernel_judge

_times_vector = tasks.Task(
    {"a": "M K", "x": "K", "y": "M"},
    "M K",
    np.matmul,
    [(1, 1), (1, 2), (2, 1), (2, 3), (5, 7), (16, 16), (17, 17), (3, 71), (37, 5), (67, 293)],
    tolerance=lambda a, x: reference.tolerance(a, x[:, None])[:, 0],
)

JUDGES = {
    "long-vector": kernel_judge(_times_vector.within((24, 100), misses=850, cache=TOY_CACHE)),
    "ragged-budget": kernel_judge(tasks.product.within((27, 20, 22), misses=1_700, cache=TOY_CACHE)),
}
