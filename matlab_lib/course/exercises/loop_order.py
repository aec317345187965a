"""Notebook 8: which loop belongs innermost, for layouts other than the usual one."""

from functools import cache
from itertools import pairwise

import numpy as np

from ...cache import TOY_CACHE
from ...instruments.probes.cache import Simulation
from ...instruments.verbs import tasks
from ...instruments.verbs.simulate import simulate
from ...simd import Buffer
from ..judging import NotYet, kernel_judge

_SIDE = 64


def _column_major(a: Buffer, b: Buffer, c: Buffer, n: int, inside: int) -> None:
    for x in range(n):
        for y in range(n):
            for z in range(n):
                i, j, k = (z, x, y) if inside == 0 else (x, z, y) if inside == 1 else (x, y, z)
                c[j * n + i] += a[k * n + i] * b[j * n + k]


@cache
def _run_with(inside: str) -> Simulation:
    return simulate(_column_major, *np.ones((3, _SIDE**2)), _SIDE, "ijk".index(inside), cache=TOY_CACHE)


def _ranking(ranking: object) -> str:
    text = str(ranking).lower() if isinstance(ranking, str | list | tuple) else ""
    loops = [letter for letter in text if letter.isalnum()]
    if sorted(loops) != ["i", "j", "k"]:
        raise NotYet('give a list that names each of "i", "j" and "k" once, with the fewest misses first.')
    for better, worse in pairwise(loops):
        if _run_with(better).misses > _run_with(worse).misses:
            shares = ", ".join(f"{name} {n:,}" for name, n in _run_with(better).misses_by_buffer.items())
            raise NotYet(
                f"{worse} inside misses less often than {better} inside.\n"
                f"At n = {_SIDE}, the misses with {better} inside are: {shares}.\n"
                f"How far does each index move when {better} goes up by one?"
            )
    counts = ", ".join(f"{loop} inside {_run_with(loop).misses:,}" for loop in loops)
    return f"at n = {_SIDE} the misses are {counts}."


JUDGES = {
    "order-for-bt": kernel_judge(tasks.product_bt.within((20, 24, 64), misses=17_000, cache=TOY_CACHE)),
    "column-major": _ranking,
}
