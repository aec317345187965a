"""Lays out the player's board, and draws the parts of it that never change.

From the top, a board has each buffer as a grid, each buffer again as a strip of flat memory, and the cache's
slots. Lengths are in pixels. marks.py and marks.js draw the values and the accesses on top.
"""

import math
from dataclasses import dataclass
from typing import NamedTuple

from ..cache import Cache
from ..errors import LimitError
from ..instruments.analysis.memory import Memory
from .drawing import CODE_LETTER, MOST_CONDENSED, Box, ems, grid, least_cell, paragraph, path, rect, text

MAX_SLOTS = 128
MAX_BUFFERS = 24
SLOT_WIDTH, SLOT_HEIGHT = 45, 26
_CELL_SIZES = (34, 30, 26, 22, 18, 15, 13, 11, 9, 7, 6, 5, 4, 3, 2, 1)
_VALUE_CELL = 15  # the smallest cell that holds a value
_NUMBERED_CELL = 18  # the smallest that has its row and column numbered
_THREAD_CELL = 26  # the smallest that holds a thread's name above a value
_GAP = 14  # between grids
_INDENT = 14  # left of a grid, for the numbers of its rows


class BufferContents(NamedTuple):
    """What the board needs to know of one buffer."""

    memory: Memory
    role: str  # its colour in the palette
    widest: str  # of all the values that it holds during the run
    writers: dict[int, set[int]]  # the threads that write each offset, inside parallel loops


@dataclass
class Placement:
    """Where one buffer's grid and strip are. `lay_out` fills it in, and the JavaScript reads it too."""

    name: str
    role: str
    count: int  # elements of the matrix
    size: int  # elements in memory, which is more if it was padded
    cols: int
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
    def rows(self) -> int:
        return math.ceil(self.size / self.cols)

    def area(self, row: int, col: int, rows: int, cols: int) -> Box:
        left = self.x + col * self.cell_width
        top = self.y + row * self.cell
        return left, top, cols * self.cell_width, rows * self.cell

    def boxes(self, start: int, count: int = 1) -> list[Box]:
        """The rectangles that cover consecutive elements: one for each row of the grid, then the strip's."""
        end = min(start + count, self.size)
        in_grid = []
        for row in range(start // self.cols, math.ceil(end / self.cols)):
            first_col = max(start - row * self.cols, 0)
            end_col = min(end - row * self.cols, self.cols)
            in_grid.append(self.area(row, first_col, 1, end_col - first_col))
        left = self.strip_x + start * self.strip_cell
        in_strip = left, self.strip_y, (end - start) * self.strip_cell, self.strip_height
        return [*in_grid, in_strip]

    def below_headroom(self, box: Box) -> Box:
        x, y, width, height = box
        return x, y + self.headroom, width, height - self.headroom


@dataclass
class Board:
    places: list[Placement]  # one for each buffer
    slots: list[tuple[float, float]]  # the top left corner of each slot of the cache
    backdrop: str  # all that never changes, as SVG
    width: float
    height: float


def lay_out(buffers: list[BufferContents], cache: Cache | None, width: float, *, is_paired: bool) -> Board:
    _require_drawable(buffers, cache)
    places = [_unplaced(contents) for contents in buffers]
    y = _place_grids(places, buffers, width, is_compact=is_paired or cache is not None) + 20
    parts = [text(0, y, "The same buffers as they lie in memory", "soft")]
    y = _place_strips(places, buffers, y + 8, width)
    for place, contents in zip(places, buffers, strict=True):
        parts += _draw_grid(place, contents.memory.shape)
        parts += _draw_strip(place, width)
        parts += _draw_fences(place, contents.writers)
        if cache:
            parts.append(_draw_cache_line_starts(place, cache.line_floats))
    key, y = paragraph(y, width, _key_to_fences(buffers), "soft")
    parts.append(key)
    slots: list[tuple[float, float]] = []
    if cache:
        heading, y = paragraph(y + 2, width, f"The cache: {cache}", "soft")
        slots, empty_cache = _lay_out_cache(cache, y + 4, width)
        parts += [heading, *empty_cache]
        _, last_slot_top = slots[-1]
        y = last_slot_top + SLOT_HEIGHT + 2
    return Board(places, slots, backdrop="".join(parts), width=width, height=y)


def _require_drawable(buffers: list[BufferContents], cache: Cache | None) -> None:
    if len(buffers) > MAX_BUFFERS:
        raise LimitError(
            f"the player draws up to {MAX_BUFFERS} buffers, not {len(buffers)}. "
            "Make each scratch buffer once, outside the loops."
        )
    if cache and cache.lines > MAX_SLOTS:
        raise LimitError(
            f"the player draws a cache of up to {MAX_SLOTS} lines, not {cache.lines:,}. "
            "Try ml.TOY_CACHE, or use ml.simulate for this one."
        )


def _unplaced(contents: BufferContents) -> Placement:
    memory = contents.memory
    size = len(memory.values)
    if len(memory.shape) > 1:
        cols = memory.shape[-1]
    elif size <= 512:  # a flat buffer is folded into rows
        cols = min(size, 16)
    else:
        cols = 32
    return Placement(memory.name, contents.role, count=math.prod(memory.shape), size=size, cols=max(1, cols))


def _place_grids(
    places: list[Placement], buffers: list[BufferContents], width: float, *, is_compact: bool
) -> float:
    """Try ever smaller cells until the grids fit well, and return the height that they take.

    They fit well if they stand in one row, or are short even in several. Failing that, the cells stop
    shrinking while values can still be read. A compact board has a cache or a second run to show as well, so
    it gives up the values instead.
    """
    if is_compact:
        least_useful_cell = 5
    elif any(contents.writers for contents in buffers):
        least_useful_cell = _THREAD_CELL
    else:
        least_useful_cell = _VALUE_CELL
    for cell in _CELL_SIZES:
        for place, contents in zip(places, buffers, strict=True):
            _size_cells(place, contents, cell, width, is_compact=is_compact)
        height = _flow(places, cell, width)
        if any(place.x + place.cols * place.cell_width > width for place in places):
            continue
        # These limits on the height keep the source and the lanes on the screen, below the board.
        tallest_row = 300 if is_compact else 230
        if cell > 22:
            tallest_row = 200
        is_one_row = len({place.y for place in places}) <= 1 and height <= tallest_row
        is_short = height <= (340 if len(places) > 3 else 130)
        is_small_enough = cell <= least_useful_cell and height <= 800
        if is_one_row or is_short or is_small_enough:
            break
    return height


def _size_cells(
    place: Placement, contents: BufferContents, cell: int, width: float, *, is_compact: bool
) -> None:
    """Make the cells `cell` high. They show values if they can be widened enough to hold the widest."""
    place.cell = place.cell_width = cell
    place.headroom = 9 if contents.writers and cell >= _THREAD_CELL else 0
    place.grid_values = False
    least_height = _NUMBERED_CELL if is_compact else _VALUE_CELL
    if contents.writers:
        least_height = _THREAD_CELL
    if cell < least_height:
        return
    condensed = least_cell(contents.widest)
    uncondensed = condensed / MOST_CONDENSED + 2
    widths_to_try = [condensed] if is_compact else [uncondensed, condensed]
    for needed in widths_to_try:
        cell_width = max(cell, math.ceil(needed))
        if place.cols * cell_width <= width - _INDENT:
            place.cell_width = cell_width
            place.grid_values = True
            return


def _flow(places: list[Placement], cell: float, width: float) -> float:
    """Set the grids left to right, wrapping like words in a paragraph. Returns where the lowest ends."""
    is_numbered = cell >= _NUMBERED_CELL
    indent = _INDENT if is_numbered else 0
    heading_height = 32 if is_numbered else 19
    left = top = bottom = 0.0
    for place in places:
        heading_width = 7 * len(place.name) + 62  # its name and its shape
        span = indent + max(place.cols * place.cell_width, heading_width)
        if left > 0 and left + span > width:
            left = 0
            top = bottom + 12
        place.x = left + indent
        place.y = top + heading_height
        left += span + _GAP + indent
        bottom = max(bottom, place.y + place.rows * cell)
    return bottom


def _place_strips(places: list[Placement], buffers: list[BufferContents], top: float, width: float) -> float:
    """Stack the strips, all on one scale. Returns where the last ends."""
    longest_name = max((len(place.name) for place in places), default=0)
    longest_buffer = max([1, *(place.size for place in places)])
    margin = min(80, 10 + 7 * longest_name)
    cell = min(_CELL_SIZES[0], (width - margin) / longest_buffer)
    for place, contents in zip(places, buffers, strict=True):
        place.strip_x, place.strip_y = margin, top
        place.strip_cell = cell
        place.strip_values = cell >= max(_VALUE_CELL, least_cell(contents.widest))
        place.strip_height = 20 if place.strip_values else 12
        top += 36 if place.strip_values else 18
    return top


def _draw_grid(place: Placement, shape: tuple[int, ...]) -> list[str]:
    is_numbered = place.cell >= _NUMBERED_CELL
    heading_y = place.y - (19 if is_numbered else 6)
    rows = math.ceil(place.count / place.cols)  # without the padding
    parts = [
        text(place.x, heading_y, place.name, "bold code"),
        text(place.x + CODE_LETTER * len(place.name) + 7, heading_y, " × ".join(map(str, shape)), "soft"),
        grid(place.x, place.y, rows, place.cols, place.cell_width, place.cell, place.role),
    ]
    if is_numbered:
        for col in range(place.cols):
            parts.append(text(place.x + (col + 0.5) * place.cell_width, place.y - 4, col, "soft small mid"))
        for row in range(rows):
            parts.append(text(place.x - 4, place.y + (row + 0.5) * place.cell + 4, row, "soft small end"))
    for padding in range(place.count, place.size):
        parts += [rect(*box, "outside miss") for box in place.boxes(padding)]
    return parts


def _draw_strip(place: Placement, width: float) -> list[str]:
    x, y = place.strip_x, place.strip_y
    cell, height = place.strip_cell, place.strip_height
    row_starts = range(place.cols, place.count, place.cols)
    parts = [
        text(0, y + height / 2 + 4, place.name[:10], "bold code"),
        grid(x, y, 1, place.count, cell, height, place.role),
        path([(x + start * cell, y - 2, 0, height + 4) for start in row_starts], f"frame {place.role}"),
    ]
    if place.strip_values:
        numbering_step = 1 if cell >= 17 else 2
        for offset in range(0, place.size, numbering_step):
            parts.append(text(x + (offset + 0.5) * cell, y + height + 11, offset, "soft small mid"))
    if place.size > place.count:
        note = f"← dashed: past the end of {place.name}"
        note_x = x + place.size * cell + 8
        if note_x + 12 * ems(note) <= width:
            parts.append(text(note_x, y + 14, note, "soft"))
    return parts


def _draw_cache_line_starts(place: Placement, line_floats: int) -> str:
    """A rule where each cache line begins in the grid, and in the strip too if there is room."""
    has_room_in_strip = place.strip_cell * line_floats >= 10
    left_edges: list[Box] = []
    for start in range(0, place.size, line_floats):
        in_grid, in_strip = place.boxes(start)
        boxes = [in_grid, in_strip] if has_room_in_strip else [in_grid]
        left_edges += [(x, y, 0, height) for x, y, _, height in boxes]
    return path(left_edges, "boundary")


def _draw_fences(place: Placement, writers: dict[int, set[int]]) -> list[str]:
    """Outline what each thread writes, and name the thread in the top left corner of its share."""
    if not writers:
        return []
    parts = []
    fences: list[Box] = []
    for offset, threads in writers.items():
        x, y, width, height = place.boxes(offset)[0]
        col = offset % place.cols
        left = writers.get(offset - 1) if col > 0 else None
        right = writers.get(offset + 1) if col < place.cols - 1 else None
        above = writers.get(offset - place.cols)
        below = writers.get(offset + place.cols)
        sides = [
            (left, (x, y, 0, height)),
            (right, (x + width, y, 0, height)),
            (above, (x, y, width, 0)),
            (below, (x, y + height, width, 0)),
        ]
        fences += [side for neighbours_threads, side in sides if neighbours_threads != threads]
        is_shared = len(threads) > 1
        if is_shared:
            parts.append(rect(x, y, width, height, "tint miss"))
        is_top_left = threads not in (left, above)
        if is_top_left and height >= _VALUE_CELL:
            parts.append(text(x + 2, y + 10, "!" if is_shared else f"T{min(threads)}", "bold small owner"))
    return [*parts, path(fences, "fence")]


def _key_to_fences(buffers: list[BufferContents]) -> str:
    writers = [threads for contents in buffers for threads in contents.writers.values()]
    if not writers:
        return ""
    words = "A fence goes round what each thread writes."
    if any(len(threads) > 1 for threads in writers):
        words += " Several write where it is marked !"
    return words


def _lay_out_cache(cache: Cache, top: float, width: float) -> tuple[list[tuple[float, float]], list[str]]:
    """The top left corner of each slot, and a drawing of the empty cache with a block for each set."""
    ways = cache.lines // cache.sets
    slots_that_fit = int(width // SLOT_WIDTH)
    ways_across = min(ways, slots_that_fit - slots_that_fit % 4)  # a wide set wraps at a multiple of 4
    label_height = 13 if cache.sets > 1 else 0
    gap = 8 if ways > 1 else 0
    set_width = ways_across * SLOT_WIDTH
    set_height = math.ceil(ways / ways_across) * SLOT_HEIGHT + label_height
    sets_that_fit = max(1, int((width + gap) // (set_width + gap)))
    sets_across = 2 ** int(math.log2(sets_that_fit))  # a power of two, which usually fills the last row

    slots: list[tuple[float, float]] = []
    parts = []
    for index in range(cache.sets):
        set_row, set_col = divmod(index, sets_across)
        x = set_col * (set_width + gap)
        y = top + set_row * (set_height + 4)
        if cache.sets > 1:
            parts.append(text(x + 1, y + 10, f"set {index}", "soft small"))
        for way in range(ways):
            row, col = divmod(way, ways_across)
            corner = x + col * SLOT_WIDTH, y + label_height + row * SLOT_HEIGHT
            slots.append(corner)
            parts.append(rect(*corner, SLOT_WIDTH, SLOT_HEIGHT, "boundary"))
    return slots, parts
