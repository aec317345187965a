"""A cache: its geometry, and a plain model of which lines it holds.

Memory is fetched in lines. Each line can go in only one set, and a set holds a fixed number of lines, its
ways. When a set is full, the line that was used least recently (LRU) makes room.
"""

from collections import OrderedDict, defaultdict
from dataclasses import dataclass

from .errors import LimitError
from .inputs import whole_number

FLOAT_BYTES = 4
MAX_CACHE_LINES = 2**24


@dataclass(frozen=True)
class Cache:
    """The geometry of one cache. `ways=1` is direct-mapped and `ways=None` is fully associative."""

    size_bytes: int
    line_bytes: int
    ways: int | None = None

    def __post_init__(self) -> None:
        size = whole_number(self.size_bytes, "size_bytes")
        line = whole_number(self.line_bytes, "line_bytes")
        if line % FLOAT_BYTES:
            raise ValueError(f"a line of {line} bytes does not hold a whole number of 4-byte floats")
        if size % line:
            raise ValueError(f"a cache of {size} bytes does not divide into lines of {line} bytes")
        if self.ways is not None and self.lines % whole_number(self.ways, "ways"):
            raise ValueError(
                f"{size} bytes make {self.lines} lines of {line} bytes, "
                f"which do not divide into sets of {self.ways} ways"
            )
        if self.lines > MAX_CACHE_LINES:
            raise LimitError(f"a cache can have at most {MAX_CACHE_LINES:,} lines, not {self.lines:,}")

    @property
    def lines(self) -> int:
        return self.size_bytes // self.line_bytes

    @property
    def sets(self) -> int:
        return self.lines // self.ways if self.ways else 1

    @property
    def line_floats(self) -> int:
        return self.line_bytes // FLOAT_BYTES

    def __str__(self) -> str:
        size = f"{self.size_bytes} bytes" if self.size_bytes % 1024 else f"{self.size_bytes // 1024} KiB"
        if self.sets == 1:
            kind = "fully associative"
        elif self.ways == 1:
            kind = "direct-mapped"
        else:
            kind = f"{self.ways}-way"
        return f"{size}, {kind}, {self.line_bytes}-byte lines"


TOY_CACHE = Cache(256, 16)


TLB = Cache(64 * 4096, 4096)  # a cache of page addresses. A typical first level has 64 pages of 4 KiB


@dataclass(slots=True)
class Lookup:
    """What happened when one line was asked for."""

    line: int
    slot: int  # where the line now is: set * ways + way
    is_hit: bool
    evicted: int  # the line that made room for it, or -1 if none did


class LRUCache:
    """The contents of one cache, which starts empty. Reads and writes both fetch the line that they touch."""

    def __init__(self, cache: Cache) -> None:
        self.set_count = cache.sets
        self.ways = cache.lines // cache.sets
        # Each set maps the lines that it holds to their slots, with the least recently used first.
        self.sets: dict[int, OrderedDict[int, int]] = defaultdict(OrderedDict)

    def access(self, line: int) -> Lookup:
        """Ask for a line, which is an address divided by the size of a line."""
        set_index = line % self.set_count
        resident = self.sets[set_index]
        if line in resident:
            resident.move_to_end(line)
            return Lookup(line, resident[line], is_hit=True, evicted=-1)
        if len(resident) == self.ways:
            evicted, slot = resident.popitem(last=False)
        else:
            evicted, slot = -1, set_index * self.ways + len(resident)
        resident[line] = slot
        return Lookup(line, slot, is_hit=False, evicted=evicted)


def checked_cache(cache: object) -> Cache:
    if not isinstance(cache, Cache):
        raise TypeError(f"cache must be an ml.Cache(size_bytes, line_bytes, ways), not {cache!r}")
    return cache
