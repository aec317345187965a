"""What a profiled build calls on each access: the caches, and beside them the models that explain a miss.

Those are a fully associative twin of each level, a TLB, and a cache so large that it misses only on a first
touch. The counts go into accounts. Each access in the code has one for each buffer, since a helper's access
may be to a different buffer on each call.
"""

from collections.abc import Iterator, Sequence

import numpy as np
from numba.extending import register_jitable

from ....cache import TLB, Cache
from ....parallel import MODELLED_THREADS
from ...analysis.limits import LEVELS
from ..probe import LineCounts
from . import lru
from .build import Build
from .emitting import MachineWords, words_at
from .iteration_marks import COUNT, CURRENT, FIRST, PRIVATE
from .lru import line_of, use
from .status import WORD_BYTES

# The directory, through which machine code finds all the rest. The first level's lru.NEXT is its address.
ACCOUNTS = 0  # the address of the accounts, which are indexed by [access, owner]
OWNERS = 1  # how many there are
SLOT_USE = 2  # an address. At the position of each first-level slot: its parts used, and who fetched it
TLB_STATE = 3  # an address
SEEN_STATE = 4  # the address of the cache that misses only on a first touch
WRITERS = 5  # an address. For each cache line: the first iteration of this parallel loop to write to it
DEPTH = 6  # how many levels there are
STATES = 7  # this must be last. From here on, two addresses for each level: its own state, and its twin's

# The words of an account.
ACCESSES = 0
BYTES_USED = 1  # of the cache lines that it fetched, by any access, before they were evicted
JUMPS = 2  # its first-level misses that were far from the access before
LAST_ADDRESS = 3
STRIDE, VOTES = 4, 5  # the usual length of a jump so far, in elements, and its lead over all other lengths
FIRST_TOUCHES = 6
TLB_MISSES = 7
SHARED_WRITES = 8  # to a cache line that another modelled thread had written
ELEMENTS, ITEMSIZE = 9, 10
MISSES = 11  # this must be last. From here on, two counts for each level: its own, and its twin's
ACCOUNT_WORDS = MISSES + 2 * LEVELS

_MAX_PARTS = 64  # a cache line's use is kept as a bit for each element, or for each 64th if it has more
_NEAR_ELEMENTS = 2
_WRITTEN_LINES = 2**22  # so many cache lines are followed through a parallel loop
_SPARE_LINES, _MAX_SEEN_LINES = 2**16, 2**22


class LineCounters:
    """The memory for one run. Making it hooks it on to the first of `states`, one for each of `caches`."""

    def __init__(self, build: Build, caches: Sequence[Cache], states: list[np.ndarray], owners: int) -> None:
        self._build = build
        self._depth = len(caches)
        self._line_bytes = caches[0].line_bytes
        self._accounts = np.zeros((len(build.access_sites), owners, ACCOUNT_WORDS), np.int64)

        line_bytes = caches[0].line_bytes
        argument_bytes = int(states[0][lru.FREE_ADDRESS])
        seen_lines = min(2 * argument_bytes // line_bytes + _SPARE_LINES, _MAX_SEEN_LINES)
        self._arrays = {  # kept here, since the directory holds only their addresses
            ACCOUNTS: self._accounts,
            SLOT_USE: np.zeros(len(states[0]), np.int64),
            TLB_STATE: lru.new_state(TLB),
            SEEN_STATE: lru.new_state(Cache(seen_lines * line_bytes, line_bytes, 1)),
            WRITERS: np.zeros(_WRITTEN_LINES, np.int64),
        }
        for level, cache in enumerate(caches):
            self._arrays[STATES + 2 * level] = states[level]
            self._arrays[STATES + 2 * level + 1] = lru.new_state(Cache(cache.size_bytes, cache.line_bytes))

        self._directory = np.zeros(STATES + 2 * self._depth, np.int64)
        self._directory[OWNERS] = owners
        self._directory[DEPTH] = self._depth
        for position, array in self._arrays.items():
            self._directory[position] = array.ctypes.data
        states[0][lru.NEXT] = self._directory.ctypes.data

    def read(self, names: dict[int, str]) -> Iterator[LineCounts]:
        """The counts for each source line and each buffer that it touched. `names` is by owner."""
        for site in dict.fromkeys(self._build.access_sites):
            is_at_site = np.equal(self._build.access_sites, site)
            for owner, name in names.items():
                accounts = self._accounts[is_at_site, owner]
                if accounts[:, ACCESSES].any():
                    yield self._added_up(accounts, site, name)

    def _added_up(self, accounts: np.ndarray, site: int, buffer: str) -> LineCounts:
        total = accounts.sum(axis=0).tolist()
        misses = total[MISSES : MISSES + 2 * self._depth]
        bytes_fetched = self._line_bytes * misses[0]
        jumpiest = accounts[accounts[:, JUMPS].argmax()]
        return LineCounts(
            file_line=self._build.file_lines[site],
            place=self._build.places[site],
            buffer=buffer,
            itemsize=int(accounts[:, ITEMSIZE].max()),
            elements=total[ELEMENTS],
            accesses=total[ACCESSES],
            misses=tuple(misses[::2]),
            associative_misses=tuple(misses[1::2]),
            tlb_misses=total[TLB_MISSES],
            first_touches=total[FIRST_TOUCHES],
            used=total[BYTES_USED] / bytes_fetched if bytes_fetched else 1.0,
            jumps=total[JUMPS],
            stride=int(jumpiest[STRIDE]),
            shared_writes=total[SHARED_WRITES],
        )


def observe(
    state: int,
    access_number: int,
    owner: int,
    address: int,
    step: int,
    width: int,
    itemsize: int,
    write_loop: int,
) -> None:
    """Compiled into the kernel, for an access to `width` elements that are `step` bytes apart.

    `access_number` tells this access from the others in the code. `write_loop` is 0 for a read. For a write,
    it is the address of the parallel loop's words.
    """
    cache = words_at(state)
    directory = words_at(cache[lru.NEXT])
    account_number = access_number * directory[OWNERS] + owner
    account_address = directory[ACCOUNTS] + WORD_BYTES * ACCOUNT_WORDS * account_number
    account = words_at(account_address)
    account[ELEMENTS] += width
    account[ITEMSIZE] = itemsize
    slot_use = words_at(directory[SLOT_USE])
    line_bytes = cache[lru.LINE_BYTES]
    part_bytes = itemsize
    while part_bytes * _MAX_PARTS < line_bytes:
        part_bytes *= 2
    previous = -1
    slot = 0
    for _ in range(width):
        cache_line = line_of(cache, address)
        if cache_line != previous:  # neighbouring lanes in one cache line count as one access
            account[ACCESSES] += 1
            tlb, twin = words_at(directory[TLB_STATE]), words_at(directory[STATES + 1])
            account[TLB_MISSES] += use(tlb, 0, line_of(tlb, address)) < 0
            account[MISSES + 1] += use(twin, 0, cache_line) < 0

            # False sharing: would another thread have written to this line too?
            loop, writers = words_at(write_loop), words_at(directory[WRITERS])
            if write_loop and loop[CURRENT] and address < loop[PRIVATE] and cache_line < _WRITTEN_LINES:
                if writers[cache_line] < loop[FIRST]:
                    writers[cache_line] = loop[CURRENT]
                first_thread = _thread_of(loop, writers[cache_line])
                account[SHARED_WRITES] += first_thread != _thread_of(loop, loop[CURRENT])

            slot = use(cache, 0, cache_line)
            if slot < 0:  # a miss: none of the new line is used yet, and this account fetched it
                slot = -slot
                slot_use[slot], slot_use[slot + 1] = 0, account_address
                _count_miss(cache[lru.NEXT], account_address, address, cache_line, itemsize)

        # The first use of each part of a line is credited to the account that fetched the line.
        into_line = address - cache_line * line_bytes
        # LLVM knows `itemsize`, so it makes a shift of the first division, which is by far the commoner.
        part = into_line // itemsize if part_bytes == itemsize else into_line // part_bytes
        if not (slot_use[slot] >> part) & 1:
            slot_use[slot] |= 1 << part
            words_at(slot_use[slot + 1])[BYTES_USED] += part_bytes
        account[LAST_ADDRESS] = address
        previous = cache_line
        address += step


@register_jitable(error_model="numpy")
def _count_miss(
    directory_address: int, account_address: int, address: int, cache_line: int, itemsize: int
) -> None:
    """After a miss in the first level: note how far the access jumped, and try the other levels."""
    directory, account = words_at(directory_address), words_at(account_address)
    account[MISSES] += 1
    account[FIRST_TOUCHES] += use(words_at(directory[SEEN_STATE]), 0, cache_line) < 0
    jump = abs(address - account[LAST_ADDRESS]) // itemsize
    if jump > _NEAR_ELEMENTS:
        account[JUMPS] += 1
        if not account[VOTES]:  # Boyer and Moore's vote finds the majority in one pass
            account[STRIDE] = jump
        account[VOTES] += 1 if jump == account[STRIDE] else -1
    for level in range(1, directory[DEPTH]):
        cache = words_at(directory[STATES + 2 * level])
        twin = words_at(directory[STATES + 2 * level + 1])
        account[MISSES + 2 * level + 1] += use(twin, 0, line_of(twin, address)) < 0
        if use(cache, 0, line_of(cache, address)) > 0:
            break
        account[MISSES + 2 * level] += 1


@register_jitable(error_model="numpy", forceinline=True)
def _thread_of(loop: MachineWords, iteration: int) -> int:
    """The modelled thread that would run it, if each took one chunk of the loop."""
    return ((iteration - loop[FIRST] + 1) * MODELLED_THREADS - 1) // loop[COUNT]
