"""A trace as plain data that the browser can play without Python, and that the still is drawn from.

A position in a script is the number of operations done, from 0 to all of them.
"""

import dataclasses
from collections.abc import Callable
from itertools import accumulate, cycle, groupby
from typing import Any

from ..core.memory import Memory
from ..engines.probe import WRITES, in_brief
from ..machine import Cache
from ..probes.cache import replay
from ..probes.trace import Moment, Operation, Trace
from .board import SLOT_HEIGHT, SLOT_WIDTH, Board, lay_out, mark_owners
from .drawing import WIDTH, number

STALL = 20  # ticks of the shared clock that a miss costs, on top of the one that every operation takes
PANEL_ROWS = 10  # for the accumulators and the tape of operations together
_SIGNS = {"add": "+", "subtract": "−", "multiply": "×", "divide": "÷"}

Script = dict[str, Any]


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


def write_script(trace: Trace, label: str, cache: Cache | None, is_paired: bool) -> tuple[Script, Board]:
    ops, roles = trace.steps(), roles_of(trace)
    board = lay_out(roles, cache, WIDTH // 2 - 16 if is_paired else WIDTH)
    mark_owners(board, [_writers(ops, memory) for memory in roles])
    buffer_of = {memory: n for n, memory in enumerate(roles)}
    source, line_of = _source(trace, is_paired)
    groups = _spans(ops, lambda moment: moment.turns)
    trails = _spans(ops, lambda moment: _last_turn(moment, "is_outer"))
    tiles = _tiles(ops, board, buffer_of)
    moments: list[dict] = []
    played: list[list] = []
    changed: dict[str, tuple[list[str], int]] = {}  # each accumulator's lanes, and when they last changed
    for _, same in groupby(enumerate(ops), key=lambda pair: id(pair[1].moment)):
        for at, op in same:
            rows = [] if is_paired else _rows(op, roles[op.memory] if op.memory else "hit")
            written = [number(value) for value in op.values] if op.kind in WRITES else None
            buffer = buffer_of[op.memory] if op.memory else -1
            played.append([len(moments), buffer, list(op.offsets), written, op.multiplies, rows])
        trail = trails[at][0] if _last_turn(op.moment, "is_outer") else groups[at][0]
        for name, values in op.moment.held.items():
            if (lanes := list(map(number, values))) != changed.get(name, (None,))[0]:
                changed[name] = lanes, at
        moments.append(
            {
                "line": line_of.get((op.moment.code, op.moment.line), -1),
                "counters": _counters(op.moment, "{}={}" if is_paired else "{} = {} ")
                + f"   on thread {op.thread}" * (op.thread is not None),
                "held": [
                    [name, "c", changed[name][0]] for name in op.moment.held if changed[name][1] >= trail
                ],
                "end": at + 1,
                "turn": groups[at][0],
                "trail": trail,
                "tiles": tiles.get(_last_turn(op.moment, "is_tile"), []),
                "remainder": any(loop.is_remainder for loop, _ in op.moment.turns),
            }
        )
    held_rows = max((len(moment["held"]) for moment in moments), default=0)
    longest_turn = max((_row_count(played, *span) for span in set(groups)), default=0)
    script: Script = {
        "label": label,
        "summary": repr(trace).replace(trace.name, label, 1),
        "notes": [" ".join(note.split()) for note in (*in_brief(trace.left_out), *trace.notes)],
        "board": dataclasses.asdict(board) | {"slot": [SLOT_WIDTH, SLOT_HEIGHT]},
        "values": [[number(value) for value in values] for values in trace.initial.values()],
        "source": source,
        "ops": played,
        "moments": moments,
        "stops": _stops(ops),
        "tape_rows": min(longest_turn, max(4, PANEL_ROWS - held_rows)),
        "held_rows": held_rows,
        "lanes": max((len(op.values) for op in ops), default=1),
        "cache": _cache(trace, cache) if cache else None,
    }
    stalls = script["cache"]["touches"] if cache and is_paired else [()] * len(ops)
    costs = (1 + STALL * sum(not is_hit for _, _, is_hit, _ in touches) for touches in stalls)
    script["clock"] = list(accumulate(costs, initial=0))  # the tick at which each position is reached
    return script, board


def _writers(ops: list[Operation], memory: Memory) -> dict[int, set[int]]:
    """The threads that write each offset."""
    threads: dict[int, set[int]] = {}
    for op in ops:
        if op.memory is memory and op.kind in WRITES and op.thread is not None:
            for offset in op.offsets:
                threads.setdefault(offset, set()).add(op.thread)
    return threads


def _row_count(played: list[list], start: int, end: int) -> int:
    return sum(len(op[-1]) for op in played[start:end])


def _counters(moment: Moment, pattern: str) -> str:
    order = {loop.name: depth for depth, (loop, _) in enumerate(moment.turns)}
    names = sorted(moment.counters, key=lambda name: order.get(name, len(order)))
    return "  ".join(pattern.format(name, moment.counters[name]) for name in names).strip()


def _last_turn(moment: Moment, kind: str) -> int | None:
    return next((turn for loop, turn in reversed(moment.turns) if getattr(loop, kind)), None)


def _spans(ops: list[Operation], key: Callable[[Moment], Any]) -> list[tuple[int, int]]:
    """For each operation, where its run of operations with the same key starts and ends."""
    spans: list[tuple[int, int]] = []
    for _, run in groupby(ops, key=lambda op: key(op.moment)):
        length = len(list(run))
        spans += [(len(spans), len(spans) + length)] * length
    return spans


def _stops(ops: list[Operation]) -> list[tuple[str, list[int]]]:
    """For each loop variable, innermost first, the positions at which a turn of its loop has just ended."""
    ends: dict[str, dict[int, int]] = {}
    depths: dict[str, int] = {}
    for at, op in enumerate(ops, 1):
        for depth, (loop, turn) in enumerate(op.moment.turns):
            ends.setdefault(loop.name, {})[turn] = at
            depths[loop.name] = max(depth, depths.get(loop.name, 0))
    return [(name, sorted(set(ends[name].values()))) for name in sorted(ends, key=lambda name: -depths[name])]


def _tiles(ops: list[Operation], board: Board, buffer_of: dict[Memory, int]) -> dict[int | None, list]:
    """For each turn of a tile loop, the rectangle that it touches in each matrix."""
    touched: dict[int, dict[int, set[int]]] = {}
    for op in ops:
        if op.memory and not op.memory.is_scratch and (turn := _last_turn(op.moment, "is_tile")):
            touched.setdefault(turn, {}).setdefault(buffer_of[op.memory], set()).update(op.offsets)
    tiles: dict[int | None, list] = {}
    for turn, buffers in touched.items():
        for buffer, offsets in buffers.items():
            place = board.places[buffer]
            rows, cols = zip(*(divmod(offset, place.cols) for offset in offsets), strict=True)
            size = [(max(span) - min(span) + 1) * place.cell for span in (cols, rows)]
            corner = [place.x + min(cols) * place.cell, place.y + min(rows) * place.cell]
            tiles.setdefault(turn, []).append(corner + size)
    return tiles


def _source(trace: Trace, is_paired: bool) -> tuple[list[tuple[int, str]], dict[tuple, int]]:
    texts = {
        (code, line): text for code, listing in trace.listings.items() for line, text in listing.text.items()
    }
    shrink = 4 if is_paired else 2 if max(map(len, texts.values()), default=0) > 66 else 1  # the indentation
    lines = [
        (line - code.co_firstlineno + 1, " " * ((len(text) - len(text.lstrip())) // shrink) + text.lstrip())
        for (code, line), text in texts.items()
    ]
    missing = [(1, f"# Python has not kept the source of {trace.name}")]
    return lines or missing, {key: n for n, key in enumerate(texts)}


def _rows(op: Operation, role: str) -> list[list]:
    """An operation in words and lanes: [label, role, values] for each row of the tape."""
    operands = [[number(value) for value in operand] for operand in op.operands]
    rows, kind = [], op.kind.removeprefix("vector ")
    if op.memory:
        name, first, last = op.memory.name, op.offsets[0], op.offsets[-1]
        label = f"{kind} {name}[{first}]"
        if len(op.offsets) > 1 and kind in ("load", "store"):
            label = f"{kind} {name}[{first}..{last}]"
        elif len(op.offsets) > 1:
            label += f", stride {op.offsets[1] - first}"
    elif kind == "fma":
        products = [number(x * y) for x, y in zip(*op.operands[:2], strict=True)]
        rows, label = [["fma: multiply lanes", role, products]], "and add to the sums"
    elif kind == "lane_sum":
        rows, label = [["lane sum: add up", role, operands[0]]], "to one number"
    elif op.kind in _SIGNS:
        label = f" {_SIGNS[kind]} ".join(operand[0] for operand in operands)
    elif not op.values:
        return [[kind, role, ["…"]]]
    elif (
        len(op.values) == 1
        and op.kind == kind
        and kind not in ("splat", "set", "minimum", "maximum", "negate")
    ):
        label = f"{kind}({', '.join(operand[0] for operand in operands)})"
    else:
        label = {"splat": "splat into every lane", "set": "start from"}.get(kind, f"{kind}, lane by lane")
    return [*rows, [label, role, [number(value) for value in op.values]]]


def _cache(trace: Trace, cache: Cache) -> dict[str, Any]:
    model, touches = replay(trace, cache)
    return {
        "floats": cache.line_floats,
        "first_line": [start // cache.line_floats for start in model.layout.start.values()],
        "touches": [[(t.line, t.slot, int(t.is_hit), t.evicted) for t in each] for each in touches],
        "summary": repr(model.result([memory for memory in trace.initial if not memory.is_scratch])),
    }
