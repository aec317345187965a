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
from .placement import Placement, placement_of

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
class Board:
    places: list[Placement]  # one for each buffer
    slots: list[tuple[float, float]]  # the top left corner of each slot of the cache
    backdrop: str  # all that never changes, as SVG
    width: float
    height: float


def lay_out(buffers: list[BufferContents], cache: Cache | None, width: float, *, is_paired: bool) -> Board:
    _require_drawable(buffers, cache)
    places = [placement_of(contents.memory, contents.role, cache) for contents in buffers]
    y = _place_grids(places, buffers, width, is_compact=is_paired or cache is not None) + 20
    parts = [text(0, y, "The same buffers as they lie in memory", "soft")]
    y = _place_strips(places, buffers, y + 8, width)
    for place, contents in zip(places, buffers, strict=True):
        parts += _draw_grid(place, contents.memory.description(times="×"))
        parts += _draw_strip(place, width)
        parts += _draw_fences(place, contents.writers)
        if cache:
            parts.append(_draw_cache_line_starts(place, contents.memory))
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
        height = _flow(places, buffers, cell, width)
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


def _flow(places: list[Placement], buffers: list[BufferContents], cell: float, width: float) -> float:
    """Set the grids left to right, wrapping like words in a paragraph. Returns where the lowest ends."""
    is_numbered = cell >= _NUMBERED_CELL
    indent = _INDENT if is_numbered else 0
    heading_height = 32 if is_numbered else 19
    left = top = bottom = 0.0
    for place, contents in zip(places, buffers, strict=True):
        description = contents.memory.description(times="×")
        has_only_shape = not any(map(str.isalpha, description))
        heading_width = 7 * len(place.name) + (62 if has_only_shape else 12 * ems(description) + 7)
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
    """Stack the strips, all on one scale of bytes. Returns where the last ends."""
    longest_name = max((len(place.name) for place in places), default=0)
    most_bytes = max([1, *(contents.memory.values.nbytes for contents in buffers)])
    narrowest = min((contents.memory.dtype.itemsize for contents in buffers), default=1)
    margin = min(80, 10 + 7 * longest_name)
    byte_width = min(_CELL_SIZES[0] / narrowest, (width - margin) / most_bytes)
    for place, contents in zip(places, buffers, strict=True):
        cell = byte_width * contents.memory.dtype.itemsize
        place.strip_x, place.strip_y = margin, top
        place.strip_cell = cell
        place.strip_values = cell >= max(_VALUE_CELL, least_cell(contents.widest))
        place.strip_height = 20 if place.strip_values else 12
        top += 36 if place.strip_values else 18
    return top


def _draw_grid(place: Placement, description: str) -> list[str]:
    is_numbered = place.cell >= _NUMBERED_CELL
    heading_y = place.y - (19 if is_numbered else 6)
    rows = place.rows if place.size == place.count else math.ceil(place.count / place.cols)  # without padding
    parts = [
        text(place.x, heading_y, place.name, "bold code"),
        text(place.x + CODE_LETTER * len(place.name) + 7, heading_y, description, "soft"),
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
    run_starts = range(0, place.count, place.pitch)
    parts = [text(0, y + height / 2 + 4, place.name[:10], "bold code")]
    if place.is_padded:  # the padding is the gaps between the boxes
        parts += [grid(x + start * cell, y, 1, place.run, cell, height, place.role) for start in run_starts]
    else:
        parts.append(grid(x, y, 1, place.count, cell, height, place.role))
        dividers: list[Box] = [(x + start * cell, y - 2, 0, height + 4) for start in run_starts[1:]]
        parts.append(path(dividers, f"frame {place.role}"))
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


def _draw_cache_line_starts(place: Placement, memory: Memory) -> str:
    """A rule where each cache line begins in the grid, and in the strip too if there is room."""
    has_room_in_strip = place.strip_cell * place.per_line >= 10
    rules: list[Box] = []
    for start in sorted({offset - offset % place.per_line for offset in memory.offsets()}):
        *in_grid, in_strip = place.boxes(start)  # a line that begins in padding has no box in the grid
        for x, y, width, height in in_grid:
            rules.append((x, y, width, 0) if place.is_by_columns else (x, y, 0, height))
        if has_room_in_strip:
            x, y, _, height = in_strip
            rules.append((x, y, 0, height))
    return path(rules, "boundary")


def _draw_fences(place: Placement, writers: dict[int, set[int]]) -> list[str]:
    """Outline what each thread writes, and name the thread in the top left corner of its share."""
    if not writers:
        return []
    parts = []
    fences: list[Box] = []
    by_cell = {place.row_and_col(offset): threads for offset, threads in writers.items()}
    for (row, col), threads in by_cell.items():
        x, y, width, height = place.area(row, col, 1, 1)
        left, right = by_cell.get((row, col - 1)), by_cell.get((row, col + 1))
        above, below = by_cell.get((row - 1, col)), by_cell.get((row + 1, col))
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
