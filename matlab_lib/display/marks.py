"""What a still draws on the board at one position. marks.js draws the same marks live."""

from dataclasses import dataclass

from .board import SLOT_HEIGHT, SLOT_WIDTH
from .captions import Event, Line, Slots
from .drawing import Box, cell_text, rect
from .script import Script, Statement


@dataclass(frozen=True)
class Frame:
    """A script at one position, in a step that began at another."""

    script: Script
    position: int
    since: int
    slots: Slots
    events: list[list[Event]]  # of each operation so far

    @property
    def statement(self) -> Statement | None:
        script = self.script
        return script.statements[script.ops[self.position - 1].statement] if self.position else None

    @property
    def told(self) -> int | None:
        """The operation that the caption is about: the step's latest miss, or else its latest access."""
        accesses = [at for at in range(self.since, self.position) if self.events[at]]
        misses = [at for at in accesses if not all(event.is_hit for event in self.events[at])]
        return max(misses or accesses, default=None)


def frame_at(script: Script, tick: int, step_began: int) -> Frame:
    position, since = script.position(tick), script.position(step_began)
    if position and tick <= script.clock[-1]:
        since = min(since, position - 1)  # a run that is stalled is still on its last operation
    slots = Slots(script.cache.floats if script.cache else 0)
    events = [slots.touch(op.buffer, op.offsets, op.touches) for op in script.ops[:position]]
    return Frame(script, position, since, slots, events)


def draw_marks(frame: Frame) -> str:
    parts = _residents(frame)
    if statement := frame.statement:
        parts += _accesses(frame, statement) + _tiles(frame, statement) + _rings(frame, statement)
    return "".join(parts + _values(frame))


def _values(frame: Frame) -> list[str]:
    values = [list(initial) for initial in frame.script.values]
    for op in frame.script.ops[: frame.position]:
        for offset, value in zip(op.offsets, op.written or (), strict=False):
            values[op.buffer][offset] = value
    parts = []
    for place, contents in zip(frame.script.board.places, values, strict=True):
        for offset, value in enumerate(contents):
            in_grid, in_strip = place.boxes(offset)
            if place.grid_values:
                parts.append(cell_text(*place.below_owner(in_grid), value))
            if place.strip_values:
                parts.append(cell_text(*in_strip, value))
    return parts


def _accesses(frame: Frame, statement: Statement) -> list[str]:
    script = frame.script
    styles: dict[tuple[int, int], str] = {}
    for at in range(statement.turn if script.cache else statement.trail, frame.position):
        op = script.ops[at]
        style = "write" if op.written else "read"
        if at < statement.turn:
            style = "tint"
        elif statement.is_remainder:
            style += " remainder"
        styles |= {(op.buffer, offset): style for offset in op.offsets}
    parts = []
    for (buffer, offset), style in styles.items():
        place = script.board.places[buffer]
        colour = place.role if offset < place.count else "miss"
        parts += [rect(*box, f"{style} {colour}") for box in place.boxes(offset)]
    return parts


def _tiles(frame: Frame, statement: Statement) -> list[str]:
    places = frame.script.board.places
    areas = (places[tile.buffer].area(tile.row, tile.col, tile.rows, tile.cols) for tile in statement.tiles)
    return [rect(*area, "tile") for area in areas]


def _around(frame: Frame, line: Line) -> list[Box]:
    return frame.script.board.places[line.buffer].boxes(line.start, frame.slots.floats)


def _residents(frame: Frame) -> list[str]:
    board, parts = frame.script.board, []
    for slot, line in frame.slots.lines.items():
        place = board.places[line.buffer]
        x, y = board.slots[slot]
        pitch = (SLOT_WIDTH - 4) / frame.slots.floats
        parts += [rect(*box, f"resident {place.role}") for box in _around(frame, line)]
        parts.append(rect(x, y, SLOT_WIDTH, SLOT_HEIGHT, f"tint slot {place.role}"))
        parts.append(cell_text(x, y + 1, SLOT_WIDTH, 17, f"{place.name[:4]}[{line.start}]"))
        for n in sorted(line.used):
            parts.append(rect(x + 2 + n * pitch, y + 19, pitch * 0.8, 5, f"solid {place.role}"))
    return parts


def _rings(frame: Frame, statement: Statement) -> list[str]:
    """Round this turn's hits, and round all that the caption speaks of."""
    if frame.told is None:
        return []
    in_this_turn = frame.events[max(frame.since, statement.turn) :]
    ringed = [event for events in in_this_turn for event in events if event.is_hit]
    ringed += [event for events in frame.events[frame.since :] for event in events if not event.is_hit]
    styles: dict[Box, str] = {}
    for event in ringed:
        boxes = _around(frame, event.line)
        if frame.slots.lines[event.slot] is event.line:
            boxes.append((*frame.script.board.slots[event.slot], SLOT_WIDTH, SLOT_HEIGHT))
        styles |= dict.fromkeys(boxes, "ring hit" if event.is_hit else "ring miss")
    for event in frame.events[frame.told]:
        if event.evicted:
            styles |= dict.fromkeys(_around(frame, event.evicted), "outside miss")
    return [rect(*box, style) for box, style in styles.items()]
