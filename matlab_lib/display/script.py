"""A trace as plain data that the browser can play without Python, and that the still is drawn from.

A position in a script is the number of operations done, from 0 to all of them. A named tuple travels as a
list, and the browser gives its fields their names back.
"""

from bisect import bisect_left
from collections.abc import Callable
from dataclasses import dataclass
from itertools import accumulate, cycle, groupby
from types import CodeType
from typing import NamedTuple

from ..cache import Cache
from ..instruments.analysis.memory import Memory
from ..instruments.engines import WRITES, in_brief
from ..instruments.probes.cache import replay
from ..instruments.probes.trace import Moment, Operation, Trace
from .board import Board, Contents, Placement, lay_out
from .captions import Slots, Touch, caption
from .drawing import WIDTH, ems, number
from .lanes import Panel, Row, fit_panel, rows_of

STALL = 20  # ticks of the shared clock that a miss costs, on top of the one that every operation takes
PANEL_ROWS = 10  # for the accumulators and the tape of operations together
# A board is laid out again for a narrower window, since shrinking it would shrink its text.
WIDTHS = (WIDTH, 640, 520, 400, 290)
PAIRED_WIDTHS = (WIDTH // 2 - 16, 290)


class Op(NamedTuple):
    statement: int
    buffer: int  # -1 for arithmetic
    offsets: list[int]
    written: list[str] | None
    multiplies: int
    rows: list[Row]
    touches: list[Touch]


class Tile(NamedTuple):
    buffer: int
    row: int
    col: int
    rows: int
    cols: int


class SourceLine(NamedTuple):
    number: int
    text: str


@dataclass
class Statement:
    """One execution of one statement."""

    line: int  # in the script's source, or -1
    counters: str
    held: list[Row]  # the accumulators, afterwards
    end: int  # the position after it
    turn: int  # the position at which this turn of the innermost loop began
    trail: int  # the same for the loop around that one
    tiles: list[Tile]
    is_remainder: bool


@dataclass
class Cached:
    floats: int  # in a line
    captions: list[str]  # each once, since a run repeats itself
    caption_of: list[int]  # for each operation
    summary: str


@dataclass
class Script:
    label: str
    summary: str
    notes: list[str]
    board: Board
    narrower: list[Board]
    panels: list[Panel]  # one for each board, the widest first
    values: list[list[str]]  # each buffer's, at the start
    source: list[SourceLine]
    ops: list[Op]
    statements: list[Statement]
    stops: dict[str, list[int]]  # for each loop, innermost first, the positions at which a turn ends
    clock: list[int]  # the tick at which each position is reached
    tape_rows: int
    held_rows: int
    cache: Cached | None

    def position(self, tick: int) -> int:
        """An operation shows from the tick after the one before it ended, so a miss is seen as it stalls."""
        return min(bisect_left(self.clock, tick), len(self.ops))


def roles_of(trace: Trace) -> dict[Memory, str]:
    """Outputs take the colour of c, and inputs those of a and b in turn."""
    written = {access.buffer for access in trace.accesses if access.is_write}
    inputs, roles = cycle("ab"), {}
    for memory in trace.initial:
        if memory.is_scratch:
            roles[memory] = "c" if memory is trace.result_memory else "scratch"
        else:
            roles[memory] = "c" if memory.name in written | {"c", "C"} else next(inputs)
    return roles


def write_script(trace: Trace, label: str, cache: Cache | None, is_paired: bool) -> Script:
    steps, roles = trace.steps(), roles_of(trace)
    widths = PAIRED_WIDTHS if is_paired else WIDTHS
    buffers = [_contents(trace, memory, role) for memory, role in roles.items()]
    board, *narrower = (lay_out(buffers, cache, width, is_paired) for width in widths)
    buffer_of = {memory: n for n, memory in enumerate(roles)}
    source, line_of = _source(trace, is_paired)
    statements = _statements(steps, line_of, _tiles(steps, board.places, buffer_of), is_paired)
    touches, misses_in_words = _touches(trace, cache) if cache else ([[] for _ in steps], "")
    ends = [statement.end for statement in statements]
    ops = [
        Op(
            statement=bisect_left(ends, at + 1),
            buffer=buffer_of[step.memory] if step.memory else -1,
            offsets=list(step.offsets),
            written=[number(value) for value in step.values] if step.kind in WRITES else None,
            multiplies=step.multiplies,
            rows=[] if is_paired else rows_of(step, roles[step.memory] if step.memory else "hit"),
            touches=touches[at],
        )
        for at, step in enumerate(steps)
    ]
    rows = [row for op in ops for row in op.rows]
    rows += [row for statement in statements for row in statement.held]
    held_rows = max((len(statement.held) for statement in statements), default=0)
    stall = STALL if is_paired else 0
    costs = (1 + stall * sum(not touch.is_hit for touch in op.touches) for op in ops)
    return Script(
        label=label,
        summary=repr(trace).replace(trace.name, label, 1),
        notes=[" ".join(note.split()) for note in (*in_brief(trace.left_out), *trace.notes)],
        board=board,
        narrower=narrower,
        panels=[fit_panel(rows, width) for width in widths],
        values=[[number(value) for value in values] for values in trace.initial.values()],
        source=source,
        ops=ops,
        statements=statements,
        stops=_stops(steps),
        clock=list(accumulate(costs, initial=0)),
        tape_rows=min(_rows_in_longest_turn(ops, statements), max(4, PANEL_ROWS - held_rows)),
        held_rows=held_rows,
        cache=_cached(ops, board.places, cache.line_floats, misses_in_words) if cache else None,
    )


def _contents(trace: Trace, memory: Memory, role: str) -> Contents:
    values = set(trace.initial[memory].tolist())
    writers: dict[int, set[int]] = {}
    for op in trace.steps():
        if op.memory is memory and op.kind in WRITES:
            values.update(op.values)
            if op.thread is not None:
                for offset in op.offsets:
                    writers.setdefault(offset, set()).add(op.thread)
    return Contents(memory, role, max(map(number, values), key=ems, default=""), writers)


def _statements(
    ops: list[Operation],
    line_of: dict[tuple[CodeType, int], int],
    tiles: dict[int | None, list[Tile]],
    is_paired: bool,
) -> list[Statement]:
    turns = _starts(ops, lambda moment: moment.turns)
    outer_turns = _starts(ops, lambda moment: _last_turn(moment, "is_outer"))
    lanes: dict[str, list[str]] = {}
    changed_at: dict[str, int] = {}
    statements = []
    for _, same in groupby(enumerate(ops), key=lambda pair: id(pair[1].moment)):
        *_, (at, op) = same
        moment = op.moment
        trail = outer_turns[at] if _last_turn(moment, "is_outer") else turns[at]
        for name, values in moment.held.items():
            if (now := list(map(number, values))) != lanes.get(name):
                lanes[name], changed_at[name] = now, at
        counters = _counters(moment, "{}={}" if is_paired else "{} = {} ")
        if op.thread is not None:
            counters += f"   on thread T{op.thread}"
        statement = Statement(
            line=line_of.get((moment.code, moment.line), -1),
            counters=counters,
            held=[Row(name, "c", lanes[name]) for name in moment.held if changed_at[name] >= trail],
            end=at + 1,
            turn=turns[at],
            trail=trail,
            tiles=tiles.get(_last_turn(moment, "is_tile"), []),
            is_remainder=any(loop.is_remainder for loop, _ in moment.turns),
        )
        statements.append(statement)
    return statements


def _rows_in_longest_turn(ops: list[Op], statements: list[Statement]) -> int:
    turns = groupby(ops, key=lambda op: statements[op.statement].turn)
    return max((sum(len(op.rows) for op in turn) for _, turn in turns), default=0)


def _counters(moment: Moment, pattern: str) -> str:
    order = {loop.name: depth for depth, (loop, _) in enumerate(moment.turns)}
    names = sorted(moment.counters, key=lambda name: order.get(name, len(order)))
    return "  ".join(pattern.format(name, moment.counters[name]) for name in names).strip()


def _last_turn(moment: Moment, kind: str) -> int | None:
    return next((turn for loop, turn in reversed(moment.turns) if getattr(loop, kind)), None)


def _starts(ops: list[Operation], key: Callable[[Moment], object]) -> list[int]:
    """For each operation, where its run of operations with the same key starts."""
    starts: list[int] = []
    for _, run in groupby(ops, key=lambda op: key(op.moment)):
        starts += [len(starts)] * len(list(run))
    return starts


def _stops(ops: list[Operation]) -> dict[str, list[int]]:
    ends: dict[str, dict[int, int]] = {}
    depths: dict[str, int] = {}
    for at, op in enumerate(ops, 1):
        for depth, (loop, turn) in enumerate(op.moment.turns):
            ends.setdefault(loop.name, {})[turn] = at
            depths[loop.name] = max(depth, depths.get(loop.name, 0))
    return {name: sorted(set(ends[name].values())) for name in sorted(ends, key=lambda name: -depths[name])}


def _tiles(
    ops: list[Operation], places: list[Placement], buffer_of: dict[Memory, int]
) -> dict[int | None, list[Tile]]:
    """For each turn of a tile loop, the rectangle that it touches in each matrix."""
    touched: dict[tuple[int, int], set[int]] = {}
    for op in ops:
        if op.memory and not op.memory.is_scratch and (turn := _last_turn(op.moment, "is_tile")):
            touched.setdefault((turn, buffer_of[op.memory]), set()).update(op.offsets)
    tiles: dict[int | None, list[Tile]] = {}
    for (turn, buffer), offsets in touched.items():
        rows, cols = zip(*(divmod(offset, places[buffer].cols) for offset in offsets), strict=True)
        top, left = min(rows), min(cols)
        tiles.setdefault(turn, []).append(Tile(buffer, top, left, max(rows) + 1 - top, max(cols) + 1 - left))
    return tiles


def _source(trace: Trace, is_paired: bool) -> tuple[list[SourceLine], dict[tuple[CodeType, int], int]]:
    texts = {
        (code, line): text for code, listing in trace.listings.items() for line, text in listing.text.items()
    }
    is_long = max(map(len, texts.values()), default=0) > 66
    shrink = 4 if is_paired else 2 if is_long else 1
    lines = []
    for (code, line), text in texts.items():
        indentation = len(text) - len(text.lstrip())
        lines.append(
            SourceLine(line - code.co_firstlineno + 1, " " * (indentation // shrink) + text.lstrip())
        )
    missing = SourceLine(1, f"# Python has not kept the source of {trace.name}")
    return lines or [missing], {key: n for n, key in enumerate(texts)}


def _touches(trace: Trace, cache: Cache) -> tuple[list[list[Touch]], str]:
    """What each operation did to the cache, and the totals in words."""
    model, judged = replay(trace, cache)
    touches = []
    for op, each in zip(trace.steps(), judged, strict=True):
        base = model.layout.start[op.memory] if op.memory else 0
        touches.append([Touch(t.line * cache.line_floats - base, t.slot, t.is_hit) for t in each])
    return touches, repr(model.result([memory for memory in trace.initial if not memory.is_scratch]))


def _cached(ops: list[Op], places: list[Placement], floats: int, summary: str) -> Cached:
    slots = Slots(floats)
    numbers: dict[str, int] = {}
    caption_of = []
    for op in ops:
        words = caption(slots.touch(op.buffer, op.offsets, op.touches), places, floats)
        caption_of.append(numbers.setdefault(words, len(numbers)))
    return Cached(floats, list(numbers), caption_of, summary)
