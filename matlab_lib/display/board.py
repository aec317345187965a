"""Where everything lies on the player's board: the grids, the strips of memory and the cache's slots."""

import math
from dataclasses import dataclass

from ..core.memory import Memory
from ..errors import LimitError
from ..machine import Cache
from .drawing import grid, path, rect, text

MAX_CACHE_LINES = 128
MAX_BUFFERS = 24
SLOT_WIDTH, SLOT_HEIGHT = 45, 26
_CELLS = (34, 30, 26, 22, 18, 15, 13, 11, 9, 7, 6, 5, 4, 3, 2, 1)
_GAP = 14


@dataclass
class Place:
    """One buffer on the board. The browser gets these fields too."""

    name: str
    role: str
    count: int  # elements of the matrix
    size: int  # elements in memory, which is more if it was padded
    cols: int
    x: float = 0
    y: float = 0
    cell: float = 0
    strip_x: float = 0
    strip_y: float = 0
    strip_cell: float = 0
    strip_height: float = 0
    grid_values: bool = False
    strip_values: bool = False

    @property
    def rows(self) -> int:
        return -(-self.size // self.cols)

    def boxes(self, start: int, count: int = 1) -> list[tuple[float, float, float, float]]:
        """The rectangles that cover a run of elements: one for each row of the grid, then the strip's."""
        end, boxes = min(start + count, self.size), []
        for row in range(start // self.cols, -(-end // self.cols)):
            first, last = max(start - row * self.cols, 0), min(end - row * self.cols, self.cols)
            boxes.append(
                (self.x + first * self.cell, self.y + row * self.cell, (last - first) * self.cell, self.cell)
            )
        left = self.strip_x + start * self.strip_cell
        return [*boxes, (left, self.strip_y, (end - start) * self.strip_cell, self.strip_height)]


@dataclass
class Board:
    places: list[Place]
    slots: list[tuple[float, float]]
    backdrop: str  # all that never changes, as SVG
    width: float
    height: float


def lay_out(roles: dict[Memory, str], cache: Cache | None, width: float) -> Board:
    if len(roles) > MAX_BUFFERS:
        raise LimitError(
            f"the player draws up to {MAX_BUFFERS} buffers, not {len(roles)}. "
            "Make each scratch buffer once, outside the loops."
        )
    if cache and cache.lines > MAX_CACHE_LINES:
        raise LimitError(
            f"the player draws a cache of up to {MAX_CACHE_LINES} lines, not {cache.lines:,}. "
            "Try ml.TOY_CACHE, or use ml.simulate for this one."
        )
    places = [_place(memory, role) for memory, role in roles.items()]
    cell = _cell_size(places, width, smallest=1 if cache or width < 400 else 15)
    y, parts = _flow(places, cell, width) + 24, []
    parts.append(text(0, y, "The same buffers as they lie in memory", "soft"))
    y += 8
    margin = min(80, 10 + 7 * max((len(place.name) for place in places), default=0))
    strip_cell = min(34, (width - margin) / max([1, *(place.size for place in places)]))
    for place, memory in zip(places, roles, strict=True):
        place.grid_values, place.strip_values = cell >= (18 if cache else 11), strip_cell >= 14
        place.strip_x, place.strip_y, place.strip_cell = margin, y, strip_cell
        place.strip_height = 20 if place.strip_values else 12
        y += 36 if place.strip_values else 18
        parts += _grid(place, memory.shape) + _strip(place)
        if cache:
            edges = [
                box
                for start in range(0, place.size, cache.line_floats)
                for box in place.boxes(start)[: 2 if strip_cell * cache.line_floats >= 10 else 1]
            ]
            parts.append(path([(x, top, 0, height) for x, top, _, height in edges], "boundary"))
    slots: list[tuple[float, float]] = []
    if cache:
        parts.append(text(0, y + 14, f"The cache: {cache}", "soft"))
        y = _sets(cache, y + 22, width, slots, parts)
    return Board(places, slots, "".join(parts), width, y)


def mark_owners(board: Board, owners: list[dict[int, set[int]]]) -> None:
    """Fence off what each thread writes in a parallel loop. `owners` has the threads of each such offset."""
    parts = []
    for place, threads in zip(board.places, owners, strict=True):
        fences: list[tuple[float, float, float, float]] = []
        for offset, own in threads.items():
            (x, y, size, _), column = place.boxes(offset)[0], offset % place.cols
            left, right = (
                threads.get(offset + step) if 0 <= column + step < place.cols else None for step in (-1, 1)
            )
            above, below = threads.get(offset - place.cols), threads.get(offset + place.cols)
            sides = (x, y, 0, size), (x + size, y, 0, size), (x, y, size, 0), (x, y + size, size, 0)
            fences += [
                side for other, side in zip((left, right, above, below), sides, strict=True) if other != own
            ]
            parts += [rect(x, y, size, size, "tint miss")] * (len(own) > 1)
            if size >= 18 and own not in (left, above):
                parts.append(text(x + 2, y + 9, "!" if len(own) > 1 else f"T{min(own)}", "bold", 9))
        parts += [path(fences, "fence")] * bool(fences)
    if parts:
        board.height += 18
        words = "A fence goes round what each thread writes."
        is_contested = any(len(own) > 1 for threads in owners for own in threads.values())
        parts.append(
            text(0, board.height - 4, words + " Several write where it is marked !" * is_contested, "soft")
        )
    board.backdrop += "".join(parts)


def _place(memory: Memory, role: str) -> Place:
    count, size = math.prod(memory.shape), len(memory.values)
    cols = memory.shape[-1] if len(memory.shape) > 1 else size if size <= 16 else 16 if size <= 512 else 32
    return Place(memory.name, role, count, size, max(1, cols))


def _cell_size(places: list[Place], width: float, smallest: int) -> int:
    """As large as lets the grids stand in one row, or failing that, as lets their values be read."""
    for cell in _CELLS:
        height = _flow(places, cell, width)
        fits = all(place.x + place.cols * cell <= width for place in places)
        in_one_row = len({place.y for place in places}) <= 1 and height <= (200 if cell > 22 else 300)
        if fits and (in_one_row or (cell <= max(smallest, 5) and height <= 800) or height <= 130):
            return cell
        if fits and len(places) > 3 and height <= 340:
            return cell
    return 1


def _flow(places: list[Place], cell: float, width: float) -> float:
    x = top = bottom = 0.0
    indent, heading = (14, 32) if cell >= 18 else (0, 19)  # large cells have row and column numbers
    for place in places:
        span = indent + max(place.cols * cell, 7 * len(place.name) + 62)
        if x and x + span > width:
            x, top = 0, bottom + 12
        place.x, place.y, place.cell = x + indent, top + heading, cell
        x, bottom = x + span + _GAP + indent, max(bottom, place.y + place.rows * cell)
    return bottom


def _grid(place: Place, shape: tuple[int, ...]) -> list[str]:
    cell, is_numbered = place.cell, place.cell >= 18
    top = place.y - (19 if is_numbered else 6)
    rows = -(-place.count // place.cols)
    parts = [
        text(place.x, top, place.name, "bold code"),
        text(place.x + 7.3 * len(place.name) + 7, top, " × ".join(map(str, shape)), "soft"),
        grid(place.x, place.y, rows, place.cols, cell, cell, place.role),
    ]
    if is_numbered:
        parts += [
            text(place.x + (n + 0.5) * cell, place.y - 4, n, "soft small mid") for n in range(place.cols)
        ]
        parts += [text(place.x - 4, place.y + (n + 0.5) * cell + 4, n, "soft small end") for n in range(rows)]
    for offset in range(place.count, place.size):
        parts += [rect(*box, "outside miss") for box in place.boxes(offset)]
    return parts


def _strip(place: Place) -> list[str]:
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
    if place.size > place.count and place.size * cell < 500:
        parts.append(
            text(x + place.size * cell + 8, y + 14, f"← dashed: past the end of {place.name}", "soft")
        )
    return parts


def _sets(
    cache: Cache, top: float, width: float, slots: list[tuple[float, float]], parts: list[str]
) -> float:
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
    return slots[-1][1] + SLOT_HEIGHT + 2
