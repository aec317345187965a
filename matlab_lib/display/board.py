"""Where everything lies on the player's board: the grids, the strips of memory and the cache's slots."""

import math
from dataclasses import dataclass
from typing import NamedTuple

from ..cache import Cache
from ..errors import LimitError
from ..instruments.analysis.memory import Memory
from .drawing import MOST_CONDENSED, Box, ems, grid, least_cell, paragraph, path, rect, text

MAX_SLOTS = 128
MAX_BUFFERS = 24
SLOT_WIDTH, SLOT_HEIGHT = 45, 26
_CELLS = (34, 30, 26, 22, 18, 15, 13, 11, 9, 7, 6, 5, 4, 3, 2, 1)
_GAP = _INDENT = 14
_VALUE_CELL = 15  # holds a value
_NUMBERED_CELL = 18  # has its row and column numbered
_OWNED_CELL = 26  # holds a thread's name above a value


class Contents(NamedTuple):
    """What the board needs to know of one buffer."""

    memory: Memory
    role: str
    widest: str  # of all the values that it holds during the run
    writers: dict[int, set[int]]  # the threads that write each offset, inside parallel loops


@dataclass
class Placement:
    """One buffer on the board. The browser gets these fields too."""

    name: str
    role: str
    count: int  # elements of the matrix
    size: int  # elements in memory, which is more if it was padded
    cols: int
    x: float = 0
    y: float = 0
    cell: float = 0  # its height
    cell_width: float = 0  # more than that, if the values are long
    strip_x: float = 0
    strip_y: float = 0
    strip_cell: float = 0
    strip_height: float = 0
    grid_values: bool = False
    strip_values: bool = False
    headroom: float = 0  # above each value in the grid, for the name of a thread

    @property
    def rows(self) -> int:
        return -(-self.size // self.cols)

    def area(self, row: int, col: int, rows: int, cols: int) -> Box:
        x, y = self.x + col * self.cell_width, self.y + row * self.cell
        return x, y, cols * self.cell_width, rows * self.cell

    def boxes(self, start: int, count: int = 1) -> list[Box]:
        """The rectangles that cover a run of elements: one for each row of the grid, then the strip's."""
        end, boxes = min(start + count, self.size), []
        for row in range(start // self.cols, -(-end // self.cols)):
            first, last = max(start - row * self.cols, 0), min(end - row * self.cols, self.cols)
            boxes.append(self.area(row, first, 1, last - first))
        left = self.strip_x + start * self.strip_cell
        return [*boxes, (left, self.strip_y, (end - start) * self.strip_cell, self.strip_height)]

    def below_owner(self, box: Box) -> Box:
        x, y, width, height = box
        return x, y + self.headroom, width, height - self.headroom


@dataclass
class Board:
    places: list[Placement]
    slots: list[tuple[float, float]]
    backdrop: str  # all that never changes, as SVG
    width: float
    height: float


def lay_out(buffers: list[Contents], cache: Cache | None, width: float, is_paired: bool) -> Board:
    _require_drawable(buffers, cache)
    places = [_place(each.memory, each.role) for each in buffers]
    y = _arrange(places, buffers, width, is_compact=is_paired or cache is not None) + 20
    parts = [text(0, y, "The same buffers as they lie in memory", "soft")]
    y += 8
    margin = min(80, 10 + 7 * max((len(place.name) for place in places), default=0))
    strip_cell = min(34, (width - margin) / max([1, *(place.size for place in places)]))
    for place, each in zip(places, buffers, strict=True):
        place.strip_values = strip_cell >= max(_VALUE_CELL, least_cell(each.widest))
        place.strip_x, place.strip_y, place.strip_cell = margin, y, strip_cell
        place.strip_height = 20 if place.strip_values else 12
        y += 36 if place.strip_values else 18
        parts += _grid(place, each.memory.shape) + _strip(place, width) + _fences(place, each.writers)
        if cache:
            parts.append(_line_starts(place, cache.line_floats))
    if key := _key_to_fences(buffers):
        words, y = paragraph(y, width, key, "soft")
        parts.append(words)
    slots: list[tuple[float, float]] = []
    if cache:
        words, y = paragraph(y + 2, width, f"The cache: {cache}", "soft")
        slots, sets = _sets(cache, y + 4, width)
        parts += [words, *sets]
        y = slots[-1][1] + SLOT_HEIGHT + 2
    return Board(places, slots, "".join(parts), width, y)


def _require_drawable(buffers: list[Contents], cache: Cache | None) -> None:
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


def _line_starts(place: Placement, floats: int) -> str:
    """A rule where each cache line begins in the grid, and in the strip too if there is room."""
    edges: list[Box] = []
    for start in range(0, place.size, floats):
        in_grid, in_strip = place.boxes(start)
        boxes = [in_grid, in_strip] if place.strip_cell * floats >= 10 else [in_grid]
        edges += [(x, y, 0, height) for x, y, _, height in boxes]
    return path(edges, "boundary")


def _fences(place: Placement, writers: dict[int, set[int]]) -> list[str]:
    """Fence off what each thread writes, and name the thread in the top left corner of its share."""
    parts: list[str] = []
    fences: list[Box] = []
    for offset, own in writers.items():
        x, y, width, height = place.boxes(offset)[0]
        column = offset % place.cols
        left = writers.get(offset - 1) if column > 0 else None
        right = writers.get(offset + 1) if column < place.cols - 1 else None
        above, below = writers.get(offset - place.cols), writers.get(offset + place.cols)
        sides = [
            (left, (x, y, 0, height)),
            (right, (x + width, y, 0, height)),
            (above, (x, y, width, 0)),
            (below, (x, y + height, width, 0)),
        ]
        fences += [side for neighbour, side in sides if neighbour != own]
        if len(own) > 1:
            parts.append(rect(x, y, width, height, "tint miss"))
        if height >= _VALUE_CELL and own not in (left, above):
            parts.append(text(x + 2, y + 10, "!" if len(own) > 1 else f"T{min(own)}", "bold small owner"))
    return [*parts, path(fences, "fence")] if fences else []


def _key_to_fences(buffers: list[Contents]) -> str:
    shares = [own for each in buffers for own in each.writers.values()]
    if not shares:
        return ""
    words = "A fence goes round what each thread writes."
    if any(len(own) > 1 for own in shares):
        words += " Several write where it is marked !"
    return words


def _place(memory: Memory, role: str) -> Placement:
    count, size = math.prod(memory.shape), len(memory.values)
    cols = memory.shape[-1] if len(memory.shape) > 1 else size if size <= 16 else 16 if size <= 512 else 32
    return Placement(memory.name, role, count, size, max(1, cols))


def _arrange(places: list[Placement], buffers: list[Contents], width: float, is_compact: bool) -> float:
    """Places the grids, and gives their height.

    Cells are as large as lets the grids stand in one row, or failing that, as lets their values be read.
    A compact board has more to show than values, and does without them.
    """
    legible = _OWNED_CELL if any(each.writers for each in buffers) else _VALUE_CELL
    for cell in _CELLS:
        for place, each in zip(places, buffers, strict=True):
            _size_cells(place, each, cell, width, is_compact)
        height = _flow(places, cell, width)
        if any(place.x + place.cols * place.cell_width > width for place in places):
            continue
        tallest = 200 if cell > 22 else 300 if is_compact else 230  # which leaves the lanes on the screen
        is_one_row = len({place.y for place in places}) <= 1 and height <= tallest
        is_low = height <= (340 if len(places) > 3 else 130)
        is_small_enough = cell <= (5 if is_compact else legible) and height <= 800
        if is_one_row or is_low or is_small_enough:
            break
    return height


def _size_cells(place: Placement, contents: Contents, cell: int, room: float, is_compact: bool) -> None:
    place.cell = place.cell_width = cell
    place.headroom = 9 if contents.writers and cell >= _OWNED_CELL else 0
    place.grid_values = False
    if cell < (_OWNED_CELL if contents.writers else _NUMBERED_CELL if is_compact else _VALUE_CELL):
        return
    condensed = least_cell(contents.widest)
    for needed in [condensed] if is_compact else [condensed / MOST_CONDENSED + 2, condensed]:
        if place.cols * (wide := max(cell, math.ceil(needed))) <= room - _INDENT:
            place.cell_width, place.grid_values = wide, True
            return


def _flow(places: list[Placement], cell: float, width: float) -> float:
    x = top = bottom = 0.0
    indent, heading = (_INDENT, 32) if cell >= _NUMBERED_CELL else (0, 19)
    for place in places:
        span = indent + max(place.cols * place.cell_width, 7 * len(place.name) + 62)
        if x and x + span > width:
            x, top = 0, bottom + 12
        place.x, place.y = x + indent, top + heading
        x, bottom = x + span + _GAP + indent, max(bottom, place.y + place.rows * cell)
    return bottom


def _grid(place: Placement, shape: tuple[int, ...]) -> list[str]:
    cell, wide, is_numbered = place.cell, place.cell_width, place.cell >= _NUMBERED_CELL
    top = place.y - (19 if is_numbered else 6)
    rows = -(-place.count // place.cols)
    parts = [
        text(place.x, top, place.name, "bold code"),
        text(place.x + 7.3 * len(place.name) + 7, top, " × ".join(map(str, shape)), "soft"),
        grid(place.x, place.y, rows, place.cols, wide, cell, place.role),
    ]
    if is_numbered:
        parts += [
            text(place.x + (n + 0.5) * wide, place.y - 4, n, "soft small mid") for n in range(place.cols)
        ]
        parts += [text(place.x - 4, place.y + (n + 0.5) * cell + 4, n, "soft small end") for n in range(rows)]
    for offset in range(place.count, place.size):
        parts += [rect(*box, "outside miss") for box in place.boxes(offset)]
    return parts


def _strip(place: Placement, width: float) -> list[str]:
    x, y, cell, height = place.strip_x, place.strip_y, place.strip_cell, place.strip_height
    row_ends = [
        (x + start * cell, y - 2, 0.0, height + 4) for start in range(place.cols, place.count, place.cols)
    ]
    parts = [
        text(0, y + height / 2 + 4, place.name[:10], "bold code"),
        grid(x, y, 1, place.count, cell, height, place.role),
        path(row_ends, f"frame {place.role}"),
    ]
    if place.strip_values:
        numbered = range(0, place.size, 1 if cell >= 17 else 2)
        parts += [text(x + (n + 0.5) * cell, y + height + 11, n, "soft small mid") for n in numbered]
    note, left = f"← dashed: past the end of {place.name}", x + place.size * cell + 8
    if place.size > place.count and left + 12 * ems(note) <= width:
        parts.append(text(left, y + 14, note, "soft"))
    return parts


def _sets(cache: Cache, top: float, width: float) -> tuple[list[tuple[float, float]], list[str]]:
    """The top left corner of each slot, and the empty cache."""
    slots: list[tuple[float, float]] = []
    parts = []
    ways = cache.lines // cache.sets
    across = min(ways, int(width // SLOT_WIDTH) // 4 * 4)
    label, gap = 13 if cache.sets > 1 else 0, 8 if ways > 1 else 0
    set_width, set_height = across * SLOT_WIDTH, -(-ways // across) * SLOT_HEIGHT + label
    per_row = max(1, int((width + gap) // (set_width + gap)))
    per_row = 1 << per_row.bit_length() - 1
    for which in range(cache.sets):
        x, y = which % per_row * (set_width + gap), top + which // per_row * (set_height + 4)
        if label:
            parts.append(text(x + 1, y + 10, f"set {which}", "soft small"))
        for way in range(ways):
            slots.append((x + way % across * SLOT_WIDTH, y + label + way // across * SLOT_HEIGHT))
            parts.append(rect(*slots[-1], SLOT_WIDTH, SLOT_HEIGHT, "boundary"))
    return slots, parts
