"""What a profiled build calls on each access: the caches, and beside them the models that explain a miss.

Those are a fully associative twin of each level, a TLB, and a cache so large that it misses only first
touches. Each access in the code has an account for each buffer.

A raced build calls `mark` instead. Both follow a parallel loop with `enter`, `turn` and `leave`.
"""

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from numba.extending import register_jitable

from ....cache import FLOAT_BYTES, TLB, Cache
from ....parallel import MODELLED_THREADS
from ...analysis.limits import LEVELS
from ..probe import LineCounts
from . import lru
from .lru import at, line_of, use

if TYPE_CHECKING:
    from .build import Build

# The table, which the first level's NEXT points to. It ends with the addresses of each level and of its twin.
ACCOUNTS, OWNERS, SLOTS, PAGES, SEEN, WRITERS, DEPTH, CACHES = range(8)
# An account. It ends with the misses of each level and of its twin.
ACCESSES, USED, JUMPS, LAST, STRIDE, VOTES, FIRST, PAGE_MISSES, SHARED, MISSES = range(10)
ACCOUNT = MISSES + 2 * LEVELS
# A parallel loop's words. Turns are numbered through the whole run, and TURN is 0 outside such a loop.
TURN, FIRST_TURN, COUNT, LAST_TURN, PRIVATE, HAS_RACE = range(6)
MARKED = 2**22  # elements, or lines, that can be followed through a parallel loop
_NEAR = 2 * FLOAT_BYTES


class LineCounters:
    def __init__(self, caches: Sequence[Cache], states: list[np.ndarray], accesses: int, owners: int) -> None:
        first = caches[0]
        self.depth, self.parts = len(caches), min(first.line_floats, 32)
        self.accounts = np.zeros((accesses, owners, ACCOUNT), np.int64)
        lines = min(2 * int(states[0][lru.FREE_ADDRESS]) // first.line_bytes + 2**16, 2**22)
        twins = [lru.new_state(Cache(cache.size_bytes, cache.line_bytes)) for cache in caches]
        self._kept = [
            # Beside each slot: the parts of its line used, and who fetched it.
            np.zeros(len(states[0]), np.int64),
            np.zeros(MARKED, np.int64),  # for each line: the first turn to write it
            lru.new_state(TLB),
            lru.new_state(Cache(lines * first.line_bytes, first.line_bytes, 1)),
            *(state for pair in zip(states, twins, strict=True) for state in pair),
        ]
        slots, writers, pages, seen, *levels = (state.ctypes.data for state in self._kept)
        self._table = np.array(
            [self.accounts.ctypes.data, owners, slots, pages, seen, writers, self.depth, *levels]
        )
        states[0][lru.NEXT] = self._table.ctypes.data

    def entries(self, code: "Build", names: dict[int, str]) -> Iterator[LineCounts]:
        for site in dict.fromkeys(code.accounts):
            for owner, name in names.items():
                accounts = self.accounts[np.equal(code.accounts, site), owner]
                total = accounts.sum(axis=0).tolist()
                if total[ACCESSES]:
                    misses = total[MISSES : MISSES + 2 * self.depth]
                    yield LineCounts(
                        code.lines[site],
                        code.sites[site],
                        name,
                        total[ACCESSES],
                        tuple(misses[::2]),
                        tuple(misses[1::2]),
                        total[PAGE_MISSES],
                        total[FIRST],
                        total[USED] / (self.parts * misses[0]) if misses[0] else 1.0,
                        total[JUMPS],
                        int(accounts[accounts[:, JUMPS].argmax(), STRIDE]) // FLOAT_BYTES,
                        total[SHARED],
                    )


def observe(state: int, access: int, owner: int, address: int, step: int, width: int, writing: int) -> None:
    """`writing` is the address of the parallel loop's words for a write, and 0 for a read."""
    s = at(state)
    table = at(s[lru.NEXT])
    account = table[ACCOUNTS] + 8 * ACCOUNT * (access * table[OWNERS] + owner)
    mine, slots, previous, slot = at(account), at(table[SLOTS]), -1, 0
    for _ in range(width):
        line = line_of(s, address)
        if line != previous:
            mine[ACCESSES] += 1
            pages, twin = at(table[PAGES]), at(table[CACHES + 1])
            mine[PAGE_MISSES] += use(pages, 0, line_of(pages, address)) < 0
            mine[MISSES + 1] += use(twin, 0, line) < 0
            loop, first = at(writing), at(table[WRITERS])
            if writing and loop[TURN] and address < loop[PRIVATE] and line < MARKED:
                if first[line] < loop[FIRST_TURN]:
                    first[line] = loop[TURN]
                mine[SHARED] += _thread(loop, first[line]) != _thread(loop, loop[TURN])
            slot = use(s, 0, line)
            if slot < 0:
                slot = -slot
                slots[slot], slots[slot + 1] = 0, account
                _missed(s[lru.NEXT], account, address, line)
        part = (address - line * s[lru.LINE_BYTES]) // FLOAT_BYTES
        if s[lru.LINE_BYTES] > 32 * FLOAT_BYTES:
            part = part * 32 * FLOAT_BYTES // s[lru.LINE_BYTES]
        if not slots[slot] >> part & 1:
            slots[slot] |= 1 << part
            at(slots[slot + 1])[USED] += 1
        mine[LAST], previous = address, line
        address += step


@register_jitable(error_model="numpy")
def _missed(table_address: int, account: int, address: int, line: int) -> None:
    table, mine = at(table_address), at(account)
    mine[MISSES] += 1
    mine[FIRST] += use(at(table[SEEN]), 0, line) < 0
    jump = abs(address - mine[LAST])
    if jump > _NEAR:
        mine[JUMPS] += 1
        if not mine[VOTES]:  # Boyer and Moore's vote finds the majority in one pass
            mine[STRIDE] = jump
        mine[VOTES] += 1 if jump == mine[STRIDE] else -1
    for level in range(1, table[DEPTH]):
        real, twin = at(table[CACHES + 2 * level]), at(table[CACHES + 2 * level + 1])
        mine[MISSES + 2 * level + 1] += use(twin, 0, line_of(twin, address)) < 0
        if use(real, 0, line_of(real, address)) > 0:
            break
        mine[MISSES + 2 * level] += 1


@register_jitable(error_model="numpy", forceinline=True)
def _thread(loop: Any, turn: int) -> int:
    return ((turn - loop[FIRST_TURN] + 1) * MODELLED_THREADS - 1) // loop[COUNT]


def mark(state: int, words: int, address: int, step: int, width: int, is_write: int) -> None:
    """Each element remembers the last turn to write it, and the first turn of this loop to read it."""
    loop, marks = at(words), at(at(state)[lru.NEXT])
    turn, first = loop[TURN], loop[FIRST_TURN]
    if not turn or address >= min(loop[PRIVATE], FLOAT_BYTES * MARKED - abs(step) * width):
        return
    for lane in range(width):
        writer = (address + lane * step) // FLOAT_BYTES * 2
        if first <= marks[writer] < turn or (is_write and first <= marks[writer + 1] < turn):
            loop[HAS_RACE] = 1
        if is_write:
            marks[writer] = turn
        elif marks[writer + 1] < first:
            marks[writer + 1] = turn


# Each of these is given whether this is the outermost parallel loop, and gives that back.


def enter(words: int, is_outermost: int, count: int, state: int) -> int:
    loop = at(words)
    if loop[TURN]:
        return 0
    loop[FIRST_TURN], loop[COUNT], loop[PRIVATE] = loop[LAST_TURN] + 1, count, at(state)[lru.FREE_ADDRESS]
    return 1


def turn(words: int, is_outermost: int, count: int, state: int) -> int:
    if is_outermost:
        at(words)[TURN] = at(words)[LAST_TURN] = at(words)[LAST_TURN] + 1
    return is_outermost


def leave(words: int, is_outermost: int, count: int, state: int) -> int:
    if is_outermost:
        at(words)[TURN] = 0
    return 0
