"""The cache model in the form that compiled kernels call: constant time per access, whatever the ways.

All its state is one array of whole numbers. Each slot of the cache is a record in it. The slots of a set
form a ring in order of last use, and a hash table with chains finds the slot that holds a line.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic, register_jitable

from ....cache import Cache

# The header, which ends with one miss count for each owner. NEXT is the address of the next level, or 0.
ACCESSES, EVICTIONS, LINE_BYTES, LINE_SHIFT, SETS, MASK, BUCKETS, FREE_ADDRESS, NEXT, MISSES = range(10)
MAX_OWNERS = 256
NEWEST = MISSES + MAX_OWNERS  # after the header: the newest slot of each set
# A slot's record.
LINE, OLDER, NEWER, CHAIN, SET = range(5)
RECORD = 5


def new_state(cache: Cache, free_address: int = 0) -> np.ndarray:
    sets, ways = cache.sets, cache.lines // cache.sets
    buckets = max(2**16, 1 << cache.lines.bit_length())
    slots = NEWEST + sets + RECORD * np.arange(cache.lines).reshape(sets, ways)
    first_bucket = NEWEST + sets + RECORD * cache.lines
    state = np.zeros(first_bucket + buckets, np.int64)
    state[[LINE_BYTES, SETS, MASK, BUCKETS]] = cache.line_bytes, sets, buckets - 1, first_bucket
    state[LINE_SHIFT] = (
        int(cache.line_bytes).bit_length() - 1 if int(cache.line_bytes).bit_count() == 1 else 0
    )
    state[FREE_ADDRESS] = free_address
    state[NEWEST : NEWEST + sets] = slots[:, 0]
    state[slots + LINE] = -1
    state[slots + OLDER], state[slots + NEWER] = np.roll(slots, -1, 1), np.roll(slots, 1, 1)
    state[slots + SET] = NEWEST + np.arange(sets)[:, None]
    return state


def _pointer(typing: Any, address: Any) -> Any:
    def emit(context: Any, builder: Any, sig: Any, args: list) -> Any:
        return builder.inttoptr(args[0], ir.IntType(64).as_pointer())

    return types.CPointer(types.int64)(types.int64), emit


at: Any = intrinsic(_pointer)


@register_jitable(error_model="numpy", forceinline=True)
def line_of(s: Any, address: int) -> int:
    return address >> s[LINE_SHIFT] if s[LINE_SHIFT] else address // s[LINE_BYTES]


@register_jitable(error_model="numpy", forceinline=True)
def use(s: Any, owner: int, line: int) -> int:
    """The slot that now holds the line, negated if it had to be fetched."""
    s[ACCESSES] += 1
    bucket = s[BUCKETS] + (line & s[MASK])
    slot = s[bucket]
    while slot and s[slot + LINE] != line:
        slot = s[slot + CHAIN]
    if not slot:
        return -_fetch(s, owner, line, bucket)
    newest = s[s[slot + SET]]
    if slot != newest:
        oldest = s[newest + NEWER]
        if slot != oldest:  # move it to between the oldest and the newest, where the ring closes
            older, newer = s[slot + OLDER], s[slot + NEWER]
            s[older + NEWER], s[newer + OLDER] = newer, older
            s[slot + OLDER], s[slot + NEWER] = newest, oldest
            s[newest + NEWER] = s[oldest + OLDER] = slot
        s[s[slot + SET]] = slot
    return slot


@register_jitable(error_model="numpy", forceinline=True)
def _fetch(s: Any, owner: int, line: int, bucket: int) -> int:
    s[MISSES + owner] += 1
    sets = s[SETS]
    which = NEWEST + (line % sets if sets & (sets - 1) else line & (sets - 1))
    slot = s[which] = s[s[which] + NEWER]  # turning the ring by one makes the oldest slot the newest
    if s[slot + LINE] >= 0:
        s[EVICTIONS] += 1
        link = s[BUCKETS] + (s[slot + LINE] & s[MASK])
        while s[link] != slot:
            link = s[link] + CHAIN
        s[link] = s[slot + CHAIN]
    s[slot + LINE], s[slot + CHAIN] = line, s[bucket]
    s[bucket] = slot
    return slot


@register_jitable(error_model="numpy")
def _use_levels(state: int, owner: int, address: int) -> None:
    s = at(state)
    while use(s, owner, line_of(s, address)) < 0 and s[NEXT]:
        s = at(s[NEXT])


def touch(state: int, owner: int, address: int) -> None:
    """Short enough to be inlined. Most accesses are to the newest line of a set, and so change nothing."""
    s = at(state)
    line = address >> s[LINE_SHIFT]
    if s[LINE_SHIFT] and s[s[NEWEST + (line & (s[SETS] - 1))] + LINE] == line:  # no wrong set could hold it
        s[ACCESSES] += 1
    else:
        _use_levels(state, owner, address)


def touch_lanes(state: int, owner: int, address: int, step: int, width: int) -> None:
    s, previous = at(state), -1
    for lane in range(width):
        line = line_of(s, address + lane * step)
        if line != previous:
            _use_levels(state, owner, address + lane * step)
        previous = line


def place(state: int, size_bytes: int) -> int:
    """The modelled address of a new scratch buffer."""
    s = at(state)
    address = s[FREE_ADDRESS]
    s[FREE_ADDRESS] += -(-size_bytes // s[LINE_BYTES]) * s[LINE_BYTES]
    return address
