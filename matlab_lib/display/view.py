"""Draws a view: its grid, the flat buffer, and for each row a track that shows where its elements lie.

A track is a horizontal line above the buffer, with a circle over each slot that the row uses. Of a large view
only a corner is drawn, and of a long buffer only the slots that this corner uses.
"""

from dataclasses import dataclass
from itertools import islice, pairwise, product

from ..view import View
from .drawing import WIDTH, Picture, cell_text, grid, number, path, rect, text

MAX_ROWS, MAX_COLUMNS, MAX_CELLS = 12, 24, 72
_ROW_HEIGHT = 28
_GRID_TOP = 62
_ROOMY_SLOT = 34  # narrower slots are widened up to this, if there is room


@dataclass(frozen=True)
class _Corner:
    """The part of a view that is drawn."""

    rows: dict[tuple[int, ...], list[int]]  # by the indices that lead to a row, the offsets of its elements
    columns: int
    slots: list[int | None]  # the buffer's offsets to draw. None stands for several that are left out
    least_slot_width: float


@dataclass(frozen=True)
class _ViewLayout:
    grid_left: float
    cell_width: float
    tracks_left: float  # which is also where the buffer starts
    tracks_top: int
    buffer_top: int
    slot_width: float


def draw_view(view: View) -> Picture:
    rank = len(view.shape)
    indices = list("ijkl"[:rank]) if rank <= 4 else [f"i{axis}" for axis in range(rank)]
    formula = _address_formula(view, indices)
    contiguity = "contiguous" if view.is_contiguous else "not contiguous"
    title = f"shape {view.shape}, strides {view.strides}, offset {view.offset}: {contiguity}"
    margin = min(200, max(44, 22 * rank))  # for the rows' labels
    corner = _largest_corner(view, WIDTH - margin)
    layout = _lay_out(corner, margin)

    parts = [
        text(0, 10, title, "bold", size=13),
        text(0, 29, formula if view.size else "no elements", "code soft"),
    ]
    if corner.rows:
        parts += _draw_rows(view, corner, layout)
        parts.append(text(margin, _GRID_TOP - 8, "view", "soft"))
        key = f"where each row lies (a circle gives {indices[-1]})" if indices else ""
        parts.append(text(layout.tracks_left, layout.tracks_top - 8, key, "soft"))
    parts += _draw_buffer(view, corner, layout)
    height = layout.buffer_top + _ROW_HEIGHT + 16
    if len(corner.rows) * corner.columns < view.size:
        height += 20
        drawn = f"{len(corner.rows)} x {corner.columns}"
        note = f"Only a corner is drawn: {drawn} of the view's {view.size:,} elements."
        parts.append(text(0, height - 2, note, "soft"))
    alt = f"A grid with each row mapped onto a flat buffer. It has {title}. {formula}."
    return Picture("".join(parts), WIDTH, height, alt, summary=repr(view))


def _address_formula(view: View, indices: list[str]) -> str:
    address = str(view.offset)
    for stride, index in zip(view.strides, indices, strict=True):
        sign = "−" if stride < 0 else "+"
        address += f" {sign} {abs(stride)}·{index}"
    return f"view[{', '.join(indices) or '()'}] is buffer[{address}]"


def _largest_corner(view: View, room: float) -> _Corner:
    """Drop a row or a column, whichever there are more of, until the slots in use fit in `room` pixels."""
    *outer_sizes, last_size = view.shape or (1,)
    height = MAX_ROWS if view.size else 0
    width = min(last_size, MAX_COLUMNS)
    while True:
        leading_indices = product(*(range(min(size, height)) for size in outer_sizes))
        rows = {index: _row_offsets(view, index, width) for index in islice(leading_indices, height)}
        used = sorted({offset for offsets in rows.values() for offset in offsets})
        slots = _slots(used, len(view.buffer))
        slot_width = _legible_slot_width(view, slots)
        fits = len(slots) * slot_width <= room or len(view.buffer) <= MAX_COLUMNS
        cells = len(rows) * width
        if cells <= 1 or (fits and cells <= MAX_CELLS):
            slot_width = min(slot_width, room / max(len(slots), 1))
            return _Corner(rows, columns=width if rows else 0, slots=slots, least_slot_width=slot_width)
        if len(rows) > width:
            height = len(rows) - 1
        else:
            width -= 1


def _row_offsets(view: View, leading_index: tuple[int, ...], width: int) -> list[int]:
    if not view.shape:
        return [view.offset]
    return [view.locate((*leading_index, j)) for j in range(width)]


def _slots(used: list[int], length: int) -> list[int | None]:
    """All of a short buffer. In a long one, three or more unused slots in a row become one None."""
    if length <= MAX_COLUMNS:
        return list(range(length))
    slots: list[int | None] = []
    for previous, offset in pairwise([-1, *used, length]):
        unused = range(previous + 1, offset)
        slots += [None] if len(unused) >= 3 else unused
        if offset < length:
            slots.append(offset)
    return slots


def _legible_slot_width(view: View, slots: list[int | None]) -> float:
    """Wide enough for every slot's offset and value."""
    offsets = [offset for offset in slots if offset is not None]
    labels = [str(offset) for offset in offsets] + [number(view.buffer[offset]) for offset in offsets]
    return max(21, 6.5 * max(map(len, labels), default=0) + 4)


def _lay_out(corner: _Corner, margin: int) -> _ViewLayout:
    """The tracks continue the rows of the grid if there is room, and otherwise go beneath it."""
    slot_width = corner.least_slot_width
    cell_width = min(max(_ROW_HEIGHT, slot_width), (WIDTH - margin) / max(corner.columns, 1))
    grid_height = len(corner.rows) * _ROW_HEIGHT
    left = margin + corner.columns * cell_width + 44
    top = _GRID_TOP
    if left + len(corner.slots) * slot_width > WIDTH:
        left = margin
        top = _GRID_TOP + grid_height + 34
    if slot_width < _ROOMY_SLOT:
        slot_width = min(_ROOMY_SLOT, (WIDTH - left) / max(len(corner.slots), 1))
    return _ViewLayout(
        grid_left=margin,
        cell_width=cell_width,
        tracks_left=left,
        tracks_top=top,
        buffer_top=top + grid_height + 10,
        slot_width=slot_width,
    )


def _draw_rows(view: View, corner: _Corner, layout: _ViewLayout) -> list[str]:
    """The grid and the tracks, with thin rules that join each track to the buffer and to its row."""
    left, cell = layout.grid_left, layout.cell_width
    grid_width = corner.columns * cell
    centre_of = {
        offset: layout.tracks_left + (slot + 0.5) * layout.slot_width
        for slot, offset in enumerate(corner.slots)
    }
    parts = []
    tracks = []  # drawn last, so that their circles cover the rules
    for row, (index, offsets) in enumerate(corner.rows.items()):
        row_top = _GRID_TOP + row * _ROW_HEIGHT
        track_top = layout.tracks_top + row * _ROW_HEIGHT
        label = f"[{', '.join([*map(str, index), ':'])}]" if view.shape else "[()]"
        for baseline in {row_top + 18, track_top + 18}:  # one label serves both if they are level
            parts.append(text(left - 6, baseline, label, "end soft small code"))
        for j, offset in enumerate(offsets):
            parts.append(cell_text(left + j * cell, row_top, cell, _ROW_HEIGHT, number(view.buffer[offset])))
        xs = [centre_of[offset] for offset in offsets]
        y = track_top + _ROW_HEIGHT / 2
        parts.append(path([(x, y, 0, layout.buffer_top - y) for x in xs], "rule"))
        if track_top == row_top:
            parts.append(path([(left + grid_width, y, min(xs) - left - grid_width, 0)], "rule"))
        tracks.append(_draw_track(xs, y))
    return [*parts, grid(left, _GRID_TOP, len(corner.rows), corner.columns, cell, _ROW_HEIGHT, "a"), *tracks]


def _draw_track(xs: list[float], y: float) -> str:
    """A line through one row's elements, each marked with its last index."""
    is_broadcast = len(set(xs)) < len(xs)  # a stride of 0 puts the whole row in one slot
    labels = {xs[0]: "all"} if is_broadcast else {x: str(j) for j, x in enumerate(xs)}
    parts = [path([(xs[0], y, xs[-1] - xs[0], 0)], "frame a")]
    for x, label in labels.items():
        parts.append(f'<circle class="ml-disc ml-a" cx="{x:.1f}" cy="{y:g}" r="9"/>')
        parts.append(text(x, y + 3.5, label, "mid small"))
    return "".join(parts)


def _draw_buffer(view: View, corner: _Corner, layout: _ViewLayout) -> list[str]:
    left, top, width = layout.tracks_left, layout.buffer_top, layout.slot_width
    used = {offset for offsets in corner.rows.values() for offset in offsets}
    parts = [
        text(left - 6, top + 18, "buffer", "end soft"),
        grid(left, top, 1, len(corner.slots), width, _ROW_HEIGHT, "a"),
    ]
    for slot, offset in enumerate(corner.slots):
        x = left + slot * width
        if offset in used:
            parts.append(rect(x, top, width, _ROW_HEIGHT, "tint a"))
        value = "…" if offset is None else number(view.buffer[offset])
        label = "" if offset is None else str(offset)
        parts.append(cell_text(x, top, width, _ROW_HEIGHT, value))
        parts.append(text(x + width / 2, top + _ROW_HEIGHT + 13, label, "mid soft small"))
    return parts
