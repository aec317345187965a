"""Notebook 12: packing, and the sizes of the blocks."""

import numpy as np

from ...cache import Cache
from ...inputs import whole_number
from ...instruments.verbs.checking.report import Report
from ...instruments.verbs.simulate import simulate
from ...instruments.verbs.task import Task
from ...kernels.blis import MR, packed
from ...products import operands
from ..judging import NotYet, kernel_judge

M, N, K = 480, 1024, 768
CACHES = Cache(32 * 1024, 64, 8), Cache(256 * 1024, 64, 8), Cache(2 * 1024 * 1024, 64, 16)
MOST_ACCESSES, MOST_MISSES = 28_500_000, (2_500_000, 750_000, 280_000)
_QUESTIONS = {
    "a": "Which size decides how often a is packed?",
    "b": "Each line of b has to come in once. Which of the rest could be fewer?",
    "c": "Which size decides how often c is visited?",
    "packed_a": "Does a block of a fit, and is it used often enough once it is there?",
    "packed_b": "Does the piece of b that belongs there fit, and how many rows of a does it serve?",
}


def _block_sizes(KC: object, MC: object, NC: object) -> Report:
    try:
        sizes = {name: whole_number(size, name) for name, size in {"KC": KC, "MC": MC, "NC": NC}.items()}
        kernel = packed(NR=16, KC=sizes["KC"], MC=sizes["MC"], NC=sizes["NC"])
    except (TypeError, ValueError) as error:
        raise NotYet(f"{error}.") from None
    if sizes["KC"] < 4 or sizes["MC"] < MR or sizes["NC"] < 16:  # these would take long to count
        raise NotYet(f"a block must hold a whole register tile, {MR} x 16, and at least 4 steps of k.")
    run = simulate(kernel, *operands(np.ones((M, K)), np.ones((K, N))), cache=CACHES)
    accesses = run.hits + run.misses
    lines = [f"Accesses: {accesses:,}. The budget is {MOST_ACCESSES:,}."]
    if is_over := accesses > MOST_ACCESSES:
        overhangs = (sizes["MC"] < M and sizes["MC"] % MR) or (sizes["NC"] < N and sizes["NC"] % 16)
        lines.append(
            f"  Some blocks end in a part of a tile, which is {MR} x 16."
            if overhangs
            else f"  c is visited {-(-K // sizes['KC'])} times, and a is packed {-(-N // sizes['NC'])} times."
        )
    for n, (level, most) in enumerate(zip(run.levels, MOST_MISSES, strict=True), 1):
        lines.append(f"L{n} misses: {level.misses:,}. The budget is {most:,}.")
        if level.misses > most:
            worst = max(_QUESTIONS, key=lambda name: level.misses_by_buffer.get(name, 0))
            lines.append(f"  {worst} has the most, {level.misses_by_buffer[worst]:,}. {_QUESTIONS[worst]}")
            is_over = True
    verdict = "Not yet: these sizes are over budget." if is_over else "Right: every count is within budget."
    return Report(not is_over, "\n".join([verdict, *lines]))


def _slivers_of(a: np.ndarray) -> np.ndarray:
    whole = np.pad(a, ((0, -len(a) % MR), (0, 0)))
    return whole.reshape(-1, MR, a.shape[1]).transpose(0, 2, 1).ravel()


def _with_no_gaps(a: np.ndarray) -> np.ndarray:
    groups = [a[top : top + MR].T.ravel() for top in range(0, len(a), MR)]
    return np.concatenate([*groups, np.zeros(-len(a) % MR * a.shape[1])])


_packing = Task(
    {"a": "M K", "out": "(M+5)//6*6*K"},
    "M K",
    _slivers_of,
    [(1, 1), (2, 1), (1, 2), (6, 1), (6, 2), (7, 1), (7, 2), (12, 3), (17, 5), (5, 37), (71, 23)],
    tolerance=lambda a: 0,
    mistakes={
        "The rows are still end to end. The six elements of a column belong side by side.": (
            lambda a: np.pad(a, ((0, -len(a) % MR), (0, 0))).ravel()
        ),
        "A short last group is packed too tightly. Each of its columns takes six places too.": _with_no_gaps,
    },
)

JUDGES = {"pack-a": kernel_judge(_packing), "block-sizes": _block_sizes}
