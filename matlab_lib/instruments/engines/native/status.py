"""The two blocks of 64-bit words through which machine code and Python tell each other things.

The machine code is built without Python objects, so both sides agree on the position of each word. This file
has the positions and Python's side. reporting.py emits the other.
"""

from dataclasses import dataclass

import numpy as np

from ....errors import Shape
from ....view import row_major
from ...analysis.limits import MADE_AXES
from ...analysis.memory import Extent

WORD_BYTES = 8

# In a build that checks bounds, a header lies just before the first element of each buffer.
SHIFT = 0  # added to an element's real address, it gives its address in the cache model
OWNER = 1  # the number under which the buffer's misses are counted: see Build.owner
SELF = 2  # the first element's address. Memory that Numba allocated has no header, and so fails to match
IS_BY_COLUMNS = 3  # 1 if the kernel made it, and in column-major order
SHAPE = 4  # of a buffer that the kernel made: 32 bits for each axis, and -1 for an axis that it lacks
HEADER_WORDS = SHAPE + MADE_AXES // 2

# Each build has one array of status words, whose address is a constant in its machine code.
ITERATIONS_LEFT = 0  # counts down to 0, where the run stops. With no limit it is negative, and stays so
STOPPED_AT = 1  # 0, or one more than the site of the loop that found no iterations left
MODEL = 2  # the address of the first cache level's state: see lru.py
PARALLEL = 3  # eight words that follow the current parallel loop: see iteration_marks.py
HAS_OVERRUN = PARALLEL + 8  # set by the first access that is out of bounds, which fills in the rest
OVERRUN_HEADER = HAS_OVERRUN + 1  # a copy of the buffer's header, since the buffer may soon be freed
OVERRUN_FACTS = OVERRUN_HEADER + HEADER_WORDS  # in the order in which StatusWords.overrun reads them
START_FACT = 4  # the position of `start` among those
_STATUS_WORDS = 256
_NO_LIMIT = -1


@dataclass(frozen=True, kw_only=True)
class RecordedOverrun:
    """An access outside a view of a buffer, or outside the lanes of a vector."""

    site: int
    is_write: bool
    start: int  # the address of the buffer's first element, or 0 for the lanes of a vector
    offset: int  # from there to the view's first element, in elements
    index: Shape
    shape: Shape  # of the view
    strides: Shape  # of the view, in elements
    owner: int
    made: Extent  # of the whole buffer, if the kernel made it


class StatusWords:
    def __init__(self) -> None:
        self.words = np.zeros(_STATUS_WORDS, np.int64)
        self.reset(max_iterations=None)

    def reset(self, max_iterations: int | None) -> None:
        self.max_iterations = max_iterations
        self.words[:] = 0
        self.words[ITERATIONS_LEFT] = _NO_LIMIT if max_iterations is None else max_iterations

    @property
    def iterations(self) -> int:
        """How many have run so far. They are counted only against a limit, so with none this is 0."""
        if self.max_iterations is None:
            return 0
        return self.max_iterations - int(self.words[ITERATIONS_LEFT])

    def stopped_at(self) -> int | None:
        """The site of the loop that reached the limit, if one did."""
        word = int(self.words[STOPPED_AT])
        return word - 1 if word else None

    def overrun(self) -> RecordedOverrun | None:
        if not self.words[HAS_OVERRUN]:
            return None
        header = self.words[OVERRUN_HEADER:OVERRUN_FACTS]
        facts = self.words[OVERRUN_FACTS:].tolist()
        site, is_write, indices, axes, start, view_start, itemsize, lane_stride, *rest = facts
        index, shape, strides = rest[:indices], rest[indices:][:axes], rest[indices + axes :][:axes]
        while lane_stride and axes == 1 and 0 <= index[0] < shape[0]:  # find the first lane that is outside
            index[0] += lane_stride
        return RecordedOverrun(
            site=site,
            is_write=bool(is_write),
            start=start,
            offset=(view_start - start) // itemsize,
            index=tuple(index),
            shape=tuple(shape),
            strides=tuple(stride // itemsize for stride in strides),
            owner=int(header[OWNER]),
            made=_made_extent(header),
        )


def _made_extent(header: np.ndarray) -> Extent:
    shape = tuple(length for length in header[SHAPE:].view(np.int32).tolist() if length >= 0)
    if header[IS_BY_COLUMNS]:
        return Extent(shape, row_major(shape[::-1])[::-1])
    return Extent(shape, row_major(shape))
