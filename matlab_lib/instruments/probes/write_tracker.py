"""Notes how each element was last written, for a report on a wrong one."""

import sys
from collections import Counter
from collections.abc import Sequence
from types import CodeType

from ...errors import Place
from ..analysis import source
from ..analysis.memory import Memory
from ..engines import WRITES, Probe

Element = tuple[Memory, int]


class WriteTracker(Probe):
    def begin(self) -> None:
        super().begin()
        self.has_read = False
        self.blank_read: tuple[str, Place] | None = None  # the first read of what np.empty left
        self.overwritten: Counter[Element] = Counter()  # by a vector, with no read since the write before
        self._writers: dict[Element, tuple[CodeType, int]] = {}
        self._memories: set[Memory] = set()
        self._unread: set[Element] = set()

    def allocated(self, memory: Memory) -> None:
        self._memories.add(memory)

    def has_followed(self, memory: Memory) -> bool:
        """False if NumPy was handed real memory, and so may have written to it unheard."""
        return memory in self._memories and not any(
            gap.kind in ("unfollowed", "everything") for gap in self.left_out
        )

    def has_written(self, memory: Memory, offset: int) -> bool:
        return (memory, offset) in self._writers

    def writer(self, memory: Memory, offset: int) -> Place | None:
        return source.place(*self._writers[memory, offset]) if self.has_written(memory, offset) else None

    def accessed(self, kind: str, memory: Memory, offsets: Sequence[int]) -> None:
        if kind not in WRITES:
            self.has_read = True
            for offset in offsets if self._unread or memory.is_blank else ():
                self._unread.discard((memory, offset))
                if memory.is_blank and not self.blank_read and (memory, offset) not in self._writers:
                    self.blank_read = memory.name, source.place(*source.running_line())
            return
        frame = sys._getframe(2)  # most often the kernel's, which is much quicker than searching
        line = (
            (frame.f_code, frame.f_lineno) if source.IS_KERNEL in frame.f_globals else source.running_line()
        )
        for offset in offsets:
            self._writers[memory, offset] = line
            if kind != "write":
                self.overwritten[memory, offset] += (memory, offset) in self._unread
                self._unread.add((memory, offset))
