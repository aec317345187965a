"""Where one buffer is on the player's board: as a grid of rows and columns, and as a strip of memory.

An offset counts elements from the start of the buffer, any padding included. The grid leaves out the padding
between rows or columns, and the strip keeps it. shapes.js finds the same boxes.
"""

import math
from dataclasses import dataclass

from ..cache import Cache
from ..elements import FLOAT32
from ..instruments.analysis.memory import Memory, require_whole_elements, span
from .drawing import Box


@dataclass
class Placement:
    """`placement_of` makes it, board.py fills in the pixels, and the JavaScript reads it too."""

    name: str
    role: str
    holds_floats: bool  # of the course's usual kind, float32
    count: int  # offsets up to the end of the matrix
    size: int  # offsets in memory, which is more if there is padding after the matrix
    rows: int  # of the grid
    cols: int
    pitch: int  # offsets from the start of one row to the next, or of one column if it `is_by_columns`
    is_by_columns: bool
    per_line: int  # elements in a cache line, or 0 if no cache is shown
    x: float = 0  # the top left corner of the grid
    y: float = 0
    cell: float = 0  # the height of a cell of the grid
    cell_width: float = 0  # more than its height, if the values are long
    strip_x: float = 0  # the top left corner of the strip
    strip_y: float = 0
    strip_cell: float = 0  # the width of a cell of the strip
    strip_height: float = 0
    grid_values: bool = False  # whether the grid's cells are large enough to show values
    strip_values: bool = False  # and the strip's
    headroom: float = 0  # above each value in the grid, for the name of a thread

    @property
    def run(self) -> int:
        """How many elements lie side by side, before any padding: a row of them, or a column."""
        return self.rows if self.is_by_columns else self.cols

    @property
    def is_padded(self) -> bool:
        return self.pitch > self.run

    def row_and_col(self, offset: int) -> tuple[int, int]:
        which_run, into_run = divmod(offset, self.pitch)
        return (into_run, which_run) if self.is_by_columns else (which_run, into_run)

    def area(self, row: int, col: int, rows: int, cols: int) -> Box:
        left = self.x + col * self.cell_width
        top = self.y + row * self.cell
        return left, top, cols * self.cell_width, rows * self.cell

    def boxes(self, start: int, count: int = 1) -> list[Box]:
        """The rectangles that cover consecutive offsets: one for each run in the grid, then the strip's."""
        end = min(start + count, self.size)
        in_grid = []
        for run_start in range(start - start % self.pitch, end, self.pitch):
            first = max(start, run_start)
            length = min(end, run_start + self.run) - first
            if length > 0:
                extent = (length, 1) if self.is_by_columns else (1, length)
                in_grid.append(self.area(*self.row_and_col(first), *extent))
        left = self.strip_x + start * self.strip_cell
        in_strip = left, self.strip_y, (end - start) * self.strip_cell, self.strip_height
        return [*in_grid, in_strip]

    def below_headroom(self, box: Box) -> Box:
        x, y, width, height = box
        return x, y + self.headroom, width, height - self.headroom


def placement_of(memory: Memory, role: str, cache: Cache | None) -> Placement:
    size = len(memory.values)
    is_by_columns = False
    if memory.strides and len(memory.shape) == 2:
        rows, cols = memory.shape
        count, pitch = span(memory.shape, memory.strides), max(memory.strides)
        is_by_columns = memory.is_stored_by_columns
    else:
        count = math.prod(memory.shape)
        cols = pitch = max(1, _row_length(memory))
        rows = math.ceil(size / cols)
    holds_floats = memory.dtype == FLOAT32
    if cache:
        require_whole_elements(cache, [memory.dtype.itemsize])
    per_line = cache.line_bytes // memory.dtype.itemsize if cache else 0
    return Placement(memory.name, role, holds_floats, count, size, rows, cols, pitch, is_by_columns, per_line)


def _row_length(memory: Memory) -> int:
    if len(memory.shape) > 1:
        return memory.shape[0 if memory.is_stored_by_columns else -1]
    size = len(memory.values)
    return min(size, 16) if size <= 512 else 32  # a flat buffer is folded into rows
