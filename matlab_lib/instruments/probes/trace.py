"""What `ml.trace` returns. The Recorder in `recorder.py` makes it."""

from collections import Counter
from dataclasses import dataclass
from types import CodeType
from typing import NamedTuple

import numpy as np

from ...errors import LimitError, counted
from ..analysis import limits
from ..analysis.listing import Listing
from ..analysis.memory import Memory
from ..engines import WRITES, LeftOut, summarise_left_out
from .operations import Operation


class Access(NamedTuple):
    buffer: str
    index: int  # type: ignore[assignment]
    is_write: bool


@dataclass(frozen=True, repr=False, eq=False)
class Trace:
    name: str
    accesses: list[Access]  # one for each element, in order
    multiplies: int  # of data, not of indices; each lane counts
    vector_multiplies: int
    scalar_multiplies: int
    multiplies_by_thread: list[int]  # of each modelled thread. The rest are outside any parallel loop
    divisions: int
    counts: Counter[str]  # operations by kind, a vector operation counting once
    elements: Counter[str]  # accesses by kind, each lane counting
    buffers: dict[str, np.ndarray]  # as the kernel left them
    operations: list[Operation] | None  # None if the run was too large to draw
    initial: dict[Memory, np.ndarray]  # each buffer, in order of address, with its first contents
    listings: dict[CodeType, Listing]
    left_out: tuple[LeftOut, ...]  # the counts are complete only if this is empty
    notes: tuple[str, ...] = ()  # about the arguments
    result: np.ndarray | None = None  # the array that the kernel returned
    result_memory: Memory | None = None

    @property
    def loads(self) -> int:
        """Reads of one element or of one contiguous vector: each is one instruction."""
        return self.counts["read"] + self.counts["load"]

    @property
    def gathers(self) -> int:
        return self.counts["gather"]

    def steps(self) -> list[Operation]:
        """The operations, or a LimitError if the run was too large for them to be kept."""
        if self.operations is None:
            raise LimitError(
                f"the player draws up to {limits.DRAWN_OPERATIONS:,} "
                f"operations on {limits.DRAWN_ELEMENTS:,} elements, "
                f"and this run of {self.name} is larger. Trace a smaller case (a 24 x 24 product fits), "
                "or use ml.simulate to count misses at this size."
            )
        return self.operations

    def __repr__(self) -> str:
        writes = sum(self.elements[kind] for kind in WRITES)
        reads = len(self.accesses) - writes
        text = f"{self.name}: {counted(reads, 'read')}, {counted(writes, 'write')}, "
        text += counted(self.multiplies, "multiplication")
        if self.vector_multiplies:
            text += f" ({self.vector_multiplies:,} vector and {self.scalar_multiplies:,} scalar multiplies)"
        if self.divisions:
            text += f", {counted(self.divisions, 'division')}"
        return "\n".join([text, *summarise_left_out(self.left_out), *self.notes])
