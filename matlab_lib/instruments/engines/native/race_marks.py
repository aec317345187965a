"""Finds two iterations of a parallel loop that touch one element, where one of them writes it.

Each element has two marks, side by side in one table: the number of the last iteration to write it, and of
the first iteration of this loop to read it.
"""

import numpy as np

from ....cache import FLOAT_BYTES
from . import lru
from .emitting import words_at
from .iteration_marks import CURRENT, FIRST, HAS_RACE, MAX_MARKS, PRIVATE


def new_marks() -> np.ndarray:
    return np.zeros(2 * MAX_MARKS, np.int64)  # only the pages that are used come to exist


def mark(state: int, loop_words: int, address: int, step: int, width: int, is_write: int) -> None:
    """Compiled into the kernel, for an access to `width` elements that are `step` bytes apart."""
    loop = words_at(loop_words)
    marks = words_at(words_at(state)[lru.NEXT])
    current, first = loop[CURRENT], loop[FIRST]
    if not current or address >= min(loop[PRIVATE], FLOAT_BYTES * MAX_MARKS - abs(step) * width):
        return
    for lane in range(width):
        writer = (address + lane * step) // FLOAT_BYTES * 2
        reader = writer + 1
        if first <= marks[writer] < current or (is_write and first <= marks[reader] < current):
            loop[HAS_RACE] = 1
        if is_write:
            marks[writer] = current
        elif marks[reader] < first:
            marks[reader] = current
