"""What an engine tells whoever listens to a run."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from types import FrameType

from ...cache import Cache
from ...errors import Place
from ..analysis.limits import REGISTERS
from ..analysis.memory import Memory

WRITES = frozenset({"write", "store", "scatter"})

# For each kind of gap in a count: what is missing, and what to write so that it is not.
_GAPS = {
    "whole arrays": (
        "the work that NumPy does on whole arrays. Each is counted as read once",
        "Write it as a loop over elements, or with the simd words.",
    ),
    "unfollowed": (
        "what becomes of data that is handed to another kind of array, number or function",
        "Keep data in the buffers or in simd.scratch, and work on it with + - * / and simd.",
    ),
    "held": (
        f"a list or dict that holds more than the {REGISTERS} values that stand for registers",
        "Keep that data in simd.scratch or np.zeros, which are counted as memory.",
    ),
    "everything": (
        "everything, because this line needs a real NumPy array",
        "Index the buffers, or use the simd words.",
    ),
    "view": (
        "the laying out of the result in reading order, since it is returned as a view",
        "Make the result with np.zeros, fill it in, and return it as it is.",
    ),
    "result": (
        "the writing of the result, which is not in a buffer",
        "Make the result with np.zeros, and fill it in.",
    ),
}


@dataclass(frozen=True)
class LeftOut:
    """Something that a count does not include."""

    kind: str
    place: Place | None

    def __str__(self) -> str:
        what, advice = _GAPS[self.kind]
        return "\n  ".join([f"Left out: {what}.", *[str(self.place)] * bool(self.place), advice])


def in_brief(left_out: Sequence[LeftOut]) -> list[str]:
    """The first of each kind."""
    firsts = {gap.kind: gap for gap in reversed(left_out)}
    return [str(gap) for gap in left_out if firsts[gap.kind] is gap]


@dataclass
class Tally:
    """What one level of cache saw."""

    accesses: int
    evictions: int
    misses: Counter[str]  # by buffer


@dataclass(frozen=True)
class LineCounts:
    """What one line of a kernel did to one buffer."""

    file_line: tuple[str, int]
    place: Place
    buffer: str
    accesses: int
    misses: tuple[int, ...]  # at each level
    any_slot_misses: tuple[int, ...]  # at each level, had that one been fully associative
    tlb_misses: int
    first_touches: int  # of the first level's lines
    used: float  # the share of the lines that it fetched into the first level that was used before they left
    jumps: int  # first-level misses that were far from the access before
    stride: int  # the usual length of those jumps, in elements
    shared_writes: int  # to a line that another thread of the same parallel loop had written


@dataclass(frozen=True, eq=False)
class Iteration:
    """One turn of an outermost parallel loop."""

    loop: Place
    value: int
    thread: int  # among the modelled threads


class Stop(BaseException):
    """Ends a run with the error it carries. It is no Exception, so that most handlers let it by."""


class Probe:
    """Hears what a kernel does. This one keeps only what was left out, and the others override it."""

    follows_data = False  # whether arithmetic is heard, and data is followed to where it is not counted
    follows_lines = False  # whether `executed` is called
    caches: tuple[Cache, ...] = ()  # one that needs only their `tallied` counts can listen to machine code
    counts: Counter[str] | None = None  # if set, arithmetic on two numbers is added here, to save a call
    is_by_line = (
        False  # it is told an LineCounts for each line and buffer, in place of a Tally for each level
    )

    def begin(self) -> None:
        """Called as a run starts, and again if it starts over."""
        self.left_out: list[LeftOut] = []

    def allocated(self, memory: Memory) -> None:
        """Called for each array argument in order, then for each buffer that the kernel makes."""

    def accessed(self, kind: str, memory: Memory, offsets: Sequence[int]) -> None:
        """Called after a read, write, load, gather, store or scatter."""

    def shortcut(self, memory: Memory) -> tuple[Callable[[int], None], int, int] | None:
        """A quicker way to tell of one element: a function, to call with its offset plus the first of these
        numbers for a read, or the second for a write."""
        return None

    def computed(self, kind: str, operands: tuple, result: object) -> None:
        """Called after arithmetic on data, with plain numbers or vectors."""

    def computed_whole(self, function: str, kind: str, count: int) -> None:
        """Called after NumPy has done `count` operations of this kind on whole arrays."""

    def executed(self, frame: FrameType, event: str) -> None:
        """Called as kernel code makes a "call", reaches a "line", and makes a "return"."""

    def shared(self, turn: Iteration | None) -> None:
        """Called as each turn of a parallel loop begins, and with None when the loop ends."""

    def look(self) -> Exception | None:
        """Called now and then between lines, and at the end. What it gives back stops the run."""
        return None

    def turned(self, turns: int) -> None:
        """Called now and then with how far a run in machine code has come, if it is heard by line."""

    def tallied(self, counts: list) -> None:
        """Called, in place of all those, after a run in machine code."""
