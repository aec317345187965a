"""Notebook 11: sums that do not wait for each other, and loads that serve more than one of them."""

from dataclasses import replace

import numpy as np

from ...errors import LimitError
from ...instruments.probes.operations import Operation
from ...instruments.verbs import tasks
from ...instruments.verbs.check import traced_at
from ...kernels.naming import Kernel
from ..judging import NotYet, kernel_judge

_TERMS = 200
_MAX_CHAIN = 64
_dot = replace(tasks.dot, shapes=[*tasks.dot.shapes, (6,), (_TERMS,)])


def _longest_chain(steps: list[Operation]) -> int:
    """The most additions that each need the result of the one before. The data are random, so a value tells
    which operation made it, even after a trip through memory. Zero does not, and is left out."""
    additions: dict[np.float32, int] = {}  # the longest chain that leads to each value
    for step in steps:
        if not step.operands or step.values[0] == 0:
            continue
        length = max(additions.get(np.float32(lanes[0]), 0) for lanes in step.operands)
        if step.kind in ("add", "subtract", "fma"):
            length += 1
        additions[np.float32(step.values[0])] = length
    return max(additions.values(), default=0)


def _has_short_chains(kernel: Kernel) -> str:
    try:
        run = traced_at(kernel, _dot, (_TERMS,))
        steps = run.steps()
    except LimitError:
        raise NotYet(f"At K = {_TERMS} it takes too many steps for its additions to be followed.") from None
    if run.left_out:
        raise NotYet(f"Its additions cannot all be followed.\n{run.left_out[0]}")
    if any(len(step.values) > 1 for step in steps):
        raise NotYet("It uses lanes. This puzzle is about what single floats can gain without them.")
    longest = _longest_chain(steps)
    evidence = f"Longest chain of additions at K = {_TERMS}: {longest:,}. The budget is {_MAX_CHAIN}."
    if longest > _MAX_CHAIN:
        raise NotYet(f"{evidence}\nEach addition in a chain has to wait for the one before.")
    return evidence


JUDGES = {
    "short-chains": kernel_judge(_dot, _has_short_chains),
    # Three loads for each k, and room to start the two sums from c.
    "two-row-tile": kernel_judge(tasks.product.within((2, 16, 10), loads=3 * 10 + 2, scalar_multiplies=0)),
}
