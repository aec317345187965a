"""Runs the builds that report each access, and reads out what they found."""

import ctypes
import threading
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import pairwise

import numpy as np

from ....cache import FLOAT_BYTES, TOY_CACHE, Cache
from ....errors import DataRace
from ...analysis.arguments import Arguments
from ...analysis.memory import Layout
from ..probe import LeftOut, LineCounts, Tally
from . import line_counters, lru, worker
from .build import HEADER, MODEL, OWNER, PARALLEL, SELF, SHIFT, Build
from .line_counters import LineCounters


def count(
    code: Build, arguments: Arguments, caches: Sequence[Cache]
) -> tuple[Sequence[Tally | LineCounts], list[LeftOut]]:
    layout = _lay_out(arguments, caches[0].line_floats)
    names = dict(enumerate(memory.name for memory in arguments.memories))
    names |= enumerate(code.made, len(code.names))
    states = [lru.new_state(cache, layout.end * FLOAT_BYTES) for cache in caches]
    code.status[MODEL] = states[0].ctypes.data
    for word in code.gaps.values():
        word[0] = 0
    counts: list[Tally] | list[LineCounts]
    if code.mode == "profiled":
        books = LineCounters(caches, states, len(code.accounts), max(names, default=0) + 1)
        with _telling_turns(code):
            code(*arguments.views)
        counts = list(books.entries(code, names))
    else:
        for near, far in pairwise(states):
            near[lru.NEXT] = far.ctypes.data
        code(*arguments.views)
        counts = [
            Tally(
                int(s[lru.ACCESSES]),
                int(s[lru.EVICTIONS]),
                Counter({name: int(s[lru.MISSES + n]) for n, name in names.items()}),
            )
            for s in states
        ]
    return counts, [gap for gap, word in code.gaps.items() if word[0]]


def _lay_out(arguments: Arguments, line_floats: int) -> Layout:
    """The arguments must be copies, which have room for a header."""
    layout = Layout(line_floats)
    for owner, memory in enumerate(arguments.memories):
        layout.add(memory)
        start = memory.values.ctypes.data
        header = (ctypes.c_int64 * HEADER).from_address(start - 8 * HEADER)
        header[SHIFT], header[OWNER], header[SELF] = layout.start[memory] * FLOAT_BYTES - start, owner, start
    return layout


def find_races(code: Build, arguments: Arguments) -> object:
    """Call a raced build."""
    state = lru.new_state(TOY_CACHE, _lay_out(arguments, TOY_CACHE.line_floats).end * FLOAT_BYTES)
    marks = np.zeros(2 * line_counters.MARKED, np.int64)  # only the pages that are used come to exist
    code.status[MODEL], state[lru.NEXT] = state.ctypes.data, marks.ctypes.data
    returned = code(*arguments.views)
    if code.status[PARALLEL + line_counters.HAS_RACE]:
        raise DataRace(
            "Data race: two turns of a parallel loop touch one element, and one of them writes it."
        )
    return returned


@contextmanager
def _telling_turns(code: Build) -> Iterator[None]:
    is_over = threading.Event()

    def tell() -> None:
        while not is_over.wait(0.2):
            worker.tell(code.turned)

    (teller := threading.Thread(target=tell)).start()
    try:
        yield
    finally:
        is_over.set()
        teller.join()
