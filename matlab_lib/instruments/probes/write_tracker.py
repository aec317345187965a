"""Notes which source line last wrote each element, and a few other clues, to explain a wrong answer."""

import sys
from collections import Counter
from collections.abc import Sequence
from types import CodeType

from ...errors import Place
from ..analysis import source
from ..analysis.memory import Memory
from ..engines import WRITES, Probe

Element = tuple[Memory, int]  # a buffer, and an offset in it


class WriteTracker(Probe):
    def begin(self) -> None:
        super().begin()
        self.has_read = False
        # The buffer and the place of the first read of an element that np.empty made and nothing had written.
        self.blank_read: tuple[Memory, Place] | None = None
        # How often a vector was stored over what another had stored, with no read in between.
        self.overwritten: Counter[Element] = Counter()
        self._unread_lanes: set[Element] = set()  # stored by a vector, and not read since
        self._writers: dict[Element, tuple[CodeType, int]] = {}
        self._memories: set[Memory] = set()

    def allocated(self, memory: Memory) -> None:
        self._memories.add(memory)

    def accessed(self, kind: str, memory: Memory, offsets: Sequence[int]) -> None:
        if kind not in WRITES:
            self.has_read = True
            if self._unread_lanes:
                for offset in offsets:
                    self._unread_lanes.discard((memory, offset))
            if memory.is_blank and self.blank_read is None:
                for offset in offsets:
                    if (memory, offset) not in self._writers:
                        self.blank_read = memory, source.place(*source.running_line())
                        break
            return

        # Most often the kernel called `__setitem__`, which called this. Trying that is quicker than a search.
        frame = sys._getframe(2)
        is_kernel = source.IS_KERNEL in frame.f_globals
        line = (frame.f_code, frame.f_lineno) if is_kernel else source.running_line()
        for offset in offsets:
            element = memory, offset
            self._writers[element] = line
            if kind != "write":  # a vector's store or scatter
                if element in self._unread_lanes:
                    self.overwritten[element] += 1
                self._unread_lanes.add(element)

    def has_followed(self, memory: Memory) -> bool:
        """Whether every write to `memory` was seen. It may not have been if NumPy was handed real memory."""
        has_gaps = any(gap.kind in ("unfollowed", "everything") for gap in self.left_out)
        return memory in self._memories and not has_gaps

    @property
    def has_written_any(self) -> bool:
        return bool(self._writers)

    def has_written(self, memory: Memory, offset: int) -> bool:
        return (memory, offset) in self._writers

    def writer(self, memory: Memory, offset: int) -> Place | None:
        """The source line that last wrote this element, if any did."""
        line = self._writers.get((memory, offset))
        return source.place(*line) if line else None
