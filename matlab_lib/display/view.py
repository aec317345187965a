"""Draws a view: its grid, and for each row a track that shows where its elements lie in the buffer."""

from itertools import islice, product

from ..view import View
from .drawing import WIDTH, Picture, cell_text, grid, number, path, rect, text

MAX_ROWS, MAX_COLUMNS, MAX_CELLS = 12, 24, 72
ROW = 28
TOP = 62

Rows = dict[tuple[int, ...], list[int]]  # by the indices that lead to a row, the offsets of its elements


def draw(view: View) -> Picture:
    rank = len(view.shape)
    names = list("ijkl"[:rank]) if rank <= 4 else [f"i{axis}" for axis in range(rank)]
    terms = "".join(
        f" {'−' if s < 0 else '+'} {abs(s)}·{i}" for s, i in zip(view.strides, names, strict=True)
    )
    rule = f"view[{', '.join(names) or '()'}] is buffer[{view.offset}{terms}]"
    title = f"shape {view.shape}, strides {view.strides}, offset {view.offset}"
    title += ": contiguous" if view.is_contiguous else ": not contiguous"
    parts = [text(0, 10, title, "bold", 13), text(0, 29, rule if view.size else "no elements", "code soft")]
    margin = min(200, max(44, 22 * rank))
    rows, slots, slot = _fit(view, WIDTH - margin)
    count = max(map(len, rows.values()), default=0)
    cell = min(max(ROW, slot), (WIDTH - margin) / max(count, 1))

    # The tracks continue the rows of the grid if there is room, and otherwise go beneath it.
    left, top = margin + count * cell + 44, TOP
    if left + len(slots) * slot > WIDTH:
        left, top = margin, TOP + len(rows) * ROW + 34
    slot = min(34, (WIDTH - left) / max(len(slots), 1)) if slot < 34 else slot
    strip = top + len(rows) * ROW + 10
    centres = {offset: left + (n + 0.5) * slot for n, offset in enumerate(slots)}

    tracks = []
    for n, (index, offsets) in enumerate(rows.items()):
        label, y = f"[{', '.join([*map(str, index), ':'])}]" if rank else "[()]", TOP + n * ROW
        for baseline in {y + 18, top + n * ROW + 18}:
            parts.append(text(margin - 6, baseline, label, "end soft small code"))
        for j, offset in enumerate(offsets):
            parts.append(cell_text(margin + j * cell, y, cell, ROW, number(view.buffer[offset])))
        xs, middle = [centres[offset] for offset in offsets], top + (n + 0.5) * ROW
        parts.append(path([(x, middle, 0, strip - middle) for x in xs], "rule"))
        if top == TOP:
            parts.append(path([(margin + count * cell, middle, min(xs) - margin - count * cell, 0)], "rule"))
        tracks.append(_track(xs, middle))
    if rows:
        parts += [grid(margin, TOP, len(rows), count, cell, ROW, "a"), *tracks]
        parts.append(text(margin, TOP - 8, "view", "soft"))
        parts.append(
            text(left, top - 8, f"where each row lies (a circle gives {names[-1]})" if rank else "", "soft")
        )

    used = {offset for offsets in rows.values() for offset in offsets}
    parts += [
        text(left - 6, strip + 18, "buffer", "end soft"),
        grid(left, strip, 1, len(slots), slot, ROW, "a"),
    ]
    for n, held in enumerate(slots):
        x = left + n * slot
        parts.append(rect(x, strip, slot, ROW, "tint a") if held in used else "")
        parts.append(cell_text(x, strip, slot, ROW, "…" if held is None else number(view.buffer[held])))
        parts.append(text(x + slot / 2, strip + ROW + 13, "" if held is None else held, "mid soft small"))
    height = strip + ROW + 16
    if len(rows) * count < view.size:
        height += 20
        note = f"Only a corner is drawn: {len(rows)} x {count} of the view's {view.size:,} elements."
        parts.append(text(0, height - 2, note, "soft"))
    alt = f"A grid with each row mapped onto a flat buffer. It has {title}. {rule}."
    return Picture("".join(parts), WIDTH, height, alt, repr(view))


def _track(xs: list[float], y: float) -> str:
    """A line through one row's elements, each marked with its last index."""
    labels = {x: str(j) for j, x in enumerate(xs)} if len(set(xs)) == len(xs) else {xs[0]: "all"}
    parts = [path([(xs[0], y, xs[-1] - xs[0], 0)], "frame a")]
    for x, label in labels.items():
        parts.append(f'<circle class="ml-disc ml-a" cx="{x:.1f}" cy="{y:g}" r="9"/>')
        parts.append(text(x, y + 3.5, label, "mid small"))
    return "".join(parts)


def _fit(view: View, room: float) -> tuple[Rows, list[int | None], float]:
    """As large a corner of the view as fits, the buffer's slots to draw for it, and a slot's least width."""
    *outer, last = view.shape or (1,)
    height, width = MAX_ROWS if view.size else 0, min(last, MAX_COLUMNS)
    while True:
        leading = islice(product(*(range(min(size, height)) for size in outer)), height)
        rows = {i: [view.locate((*i, j)[: len(view.shape)]) for j in range(width)] for i in leading}
        slots = _slots(sorted({offset for row in rows.values() for offset in row}), len(view.buffer))
        labels = [label for n in slots if n is not None for label in (str(n), number(view.buffer[n]))]
        slot = max(21, 6.5 * max(map(len, labels), default=0) + 4)
        fits = len(slots) * slot <= room or len(view.buffer) <= MAX_COLUMNS
        if len(rows) * width <= (MAX_CELLS if fits else 1):
            return rows, slots, min(slot, room / max(len(slots), 1))
        height, width = (len(rows) - 1, width) if len(rows) > width else (height, width - 1)


def _slots(used: list[int], length: int) -> list[int | None]:
    """The offsets to draw. In a long buffer, None stands for a stretch that is left out."""
    if length <= MAX_COLUMNS:
        return list(range(length))
    slots: list[int | None] = []
    for before, offset in zip([-1, *used], [*used, length], strict=True):
        slots += [*range(before + 1, offset), offset] if offset - before <= 3 else [None, offset]
    return slots[:-1]
