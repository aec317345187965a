"""Notebook 19: a grid that covers its result, a coalesced kernel, and a race between blocks."""

from ...instruments.verbs import tasks
from ...instruments.verbs.task import Task
from ..judging import gpu_judge

_scaled_sum = Task(
    {"x": "n", "y": "n", "out": "n"}, "n", lambda x, y: 2 * x + y, [(1,), (7,), (37,), (293,), (1031,)]
)
_column_sums = Task(
    {"A": "M N", "out": "N"}, "M N", lambda A: A.sum(axis=0), [(1, 1), (2, 3), (19, 5), (3, 71), (71, 37)]
)

JUDGES = {
    "cover-the-result": gpu_judge(tasks.product),
    # Each of the three arrays is 256 sectors long.
    "coalesce": gpu_judge(_scaled_sum.within((2048,), sectors=3 * 256)),
    "between-blocks": gpu_judge(_column_sums),
}
