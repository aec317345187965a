"""Notebook 4: transposes, and the three rules of a cache."""

from itertools import takewhile
from numbers import Real
from typing import Any

from ...cache import Cache
from ...instruments.verbs import tasks
from ...instruments.verbs.check import traced_at
from ...kernels.naming import Kernel
from ..judging import NotYet, kernel_judge, result_of

_SWEPT = [(3, 2), (5, 7), (12, 9)]
_BUDGETED, _SIDE = (40, 24), 24
_NOT_MOVED = "It does not write the elements to their new places. Move them with your own loops."

# Offsets, floats in a line, and slots. Each case needs one more rule than those before it.
_VISITS = [
    ([0, 4, 8], 4, 4, "The cache starts empty, so the first visit to a line misses."),
    ([0, 4, 0], 4, 4, "A line that is still in the cache is a hit."),
    ([0, 1, 2, 3, 4], 4, 4, "A miss fetches the whole line."),
    ([3, 4, 1, 6], 4, 4, "Lines begin at multiples of their length, wherever the miss was."),
    ([0, 4, 0], 4, 2, "Nothing is evicted until a new line finds every slot taken."),
    ([0, 4, 8, 0], 4, 2, "When every slot is taken, a new line evicts the one unused the longest."),
    ([0, 4, 0, 8, 0], 4, 2, "A hit counts as a use, so it puts off that line's eviction."),
    *(
        ([n * n * 7 % 41 for n in range(length)], floats, slots, "Do you use both of the sizes given?")
        for length, floats, slots in [(6, 8, 1), (10, 2, 3), (14, 8, 3), (14, 1, 5), (16, 4, 6)]
    ),
]


def _misses(offsets: list[int], line_length: int, slots: int) -> int:
    """An access hits if its line is among the last few different ones to be used."""
    lines = [offset // line_length for offset in offsets]
    return sum(line not in list(dict.fromkeys(lines[:n][::-1]))[:slots] for n, line in enumerate(lines))


def _count_misses(function: Any) -> str:
    for offsets, line_length, slots, rule in _VISITS:
        said = result_of(function, list(offsets), line_length, slots)
        given = f"for offsets {offsets},\nwith line_length = {line_length} and slots = {slots}, it gives"
        if not isinstance(said, Real):
            raise NotYet(f"{given} {said!r}. Return one number.")
        if said != (misses := _misses(offsets, line_length, slots)):
            raise NotYet(f"{given} {said}, and should give {misses}.\n{rule}")
    return f"it counts the misses of all {len(_VISITS)} runs."


def _writes_in_order(kernel: Kernel) -> str:
    for M, N in _SWEPT:
        writes = [access for access in traced_at(kernel, tasks.transpose, (M, N)).accesses if access.is_write]
        if len(writes) < M * N:
            raise NotYet(_NOT_MOVED)
        name = writes[-1].buffer
        for n, offset in enumerate(access.index for access in writes if access.buffer == name):
            if offset != n:
                when = f"straight after {name}[{n - 1}]" if n else "first"
                raise NotYet(f"At M = {M}, N = {N} it writes {name}[{offset}] {when}.")
    return "Its writes are in order."


def _stays_in_place(kernel: Kernel) -> str:
    run = traced_at(kernel, tasks.transpose_in_place, (_SIDE,))
    read_first = set(takewhile(lambda access: not access.is_write, run.accesses))
    if len(read_first) >= _SIDE**2:
        raise NotYet("It copies the whole matrix before it writes any. Swap one pair at a time.")
    if sum(len(memory.values) for memory in run.initial) >= 2 * _SIDE**2:
        raise NotYet("It makes a second buffer as large as the matrix. Swap one pair at a time.")
    return "It works in the one buffer."


_frugal = tasks.transpose.within(_BUDGETED, misses=240, cache=Cache(512, 32))

JUDGES = {
    "writes-in-order": kernel_judge(tasks.transpose, _writes_in_order),
    "count-misses": _count_misses,
    "transpose-budget": kernel_judge(_frugal),
    "transpose-in-place": kernel_judge(tasks.transpose_in_place, _stays_in_place),
}
