"""One frame of the player as a picture, for a saved notebook."""

from collections import Counter
from dataclasses import replace

from ..errors import counted
from .drawing import WIDTH, Picture, cell_text, paragraph, rect, text
from .lanes import LINE_HEIGHT, TYPE_SIZE, Row
from .marks import Frame, draw_marks, frame_at
from .script import Script
from .timeline import Unit, last_tick

HOW_TO_PLAY = "A still from the player. To play it, run the cells above and then this one."
_SOURCE_LINES, _LINE, _LETTER = 15, 16, 6.65


def draw_still(scripts: list[Script], tick: int, unit: Unit) -> Picture:
    parts, height, summaries = [], 0.0, []
    for n, script in enumerate(scripts):
        frame = frame_at(script, tick, unit.began(tick))
        title, top = _timed_title(frame, tick, last_tick(scripts)) if len(scripts) > 1 else _title(frame)
        pane, bottom = _pane(frame, top, is_whole_step=tick in unit.stops, has_lanes=len(scripts) == 1)
        parts.append(f'<g transform="translate({n * (WIDTH // 2 + 16)} 0)">{title}{pane}</g>')
        height = max(height, bottom)
        summaries.append(script.summary + (f"\n  {script.cache.summary}" if script.cache else ""))
    parts.append(text(0, height + 18, HOW_TO_PLAY, "soft"))
    names = " beside ".join(script.label for script in scripts)
    when = "at the end" if tick == last_tick(scripts) else "part of the way through"
    alt = f"{names}, {when}: each matrix as a grid and as memory, and the current line of code"
    return Picture("".join(parts), WIDTH, height + 22, alt, "\n".join(summaries))


def outside_a_notebook(still: Picture) -> Picture:
    """Without its last line, which says to run the cell."""
    return replace(still, body=still.body[: still.body.rindex("<text")], height=still.height - 18)


def _title(frame: Frame) -> tuple[str, float]:
    words = f"{frame.script.label}: operation {frame.position:,} of {len(frame.script.ops):,}"
    return text(0, 10, words, "bold"), 22


def _timed_title(frame: Frame, tick: int, longest: int) -> tuple[str, float]:
    """Once a run has finished, a bar gives the time that it took, on a scale that the two share."""
    script = frame.script
    if tick < script.clock[-1]:
        return _title(frame)[0], 34
    misses = sum(not event.is_hit for events in frame.events for event in events)
    took = counted(script.clock[-1], "tick")
    if script.cache:
        took = f"{counted(misses, 'miss', 'misses')} and {took}"
    bar = rect(0, 17, script.board.width * script.clock[-1] / max(1, longest), 9, "solid hit")
    return text(0, 10, f"{script.label}: {took}", "bold") + bar, 34


def _pane(frame: Frame, top: float, is_whole_step: bool, has_lanes: bool) -> tuple[str, float]:
    board, statement = frame.script.board, frame.statement
    parts = [
        f'<g transform="translate(0 {top})">{board.backdrop}<g class="ml-marks">{draw_marks(frame)}</g></g>'
    ]
    y = top + board.height + 6
    if frame.script.cache:
        counts, y = paragraph(y, board.width, _counts(frame), "counts")
        event, y = paragraph(y, board.width, _caption(frame, is_whole_step), "event")
        parts += [counts, event]
    y += 18
    if statement:
        remainder = "   (remainder)" if statement.is_remainder else ""
        parts.append(text(0, y, statement.counters + remainder, "code bold"))
    source, source_width, bottom = _source(frame, y + 6)
    parts.append(source)
    if has_lanes:
        is_beside = source_width + 10 + frame.script.panels[0].width <= board.width
        lanes, y = _lanes(frame, source_width + 10, y + 6) if is_beside else _lanes(frame, 0, bottom + 8)
        parts.append(lanes)
    return "".join(parts), max(bottom, y)


def _counts(frame: Frame) -> str:
    events = [event for each in frame.events for event in each]
    places = frame.script.board.places
    misses = Counter(places[event.line.buffer].name for event in events if not event.is_hit)
    shares = ", ".join(f"{name} {misses[name]:,}" for name in dict.fromkeys(place.name for place in places))
    hits = counted(len(events) - misses.total(), "hit")
    evictions = counted(sum(event.evicted is not None for event in events), "eviction")
    return f"{counted(misses.total(), 'miss', 'misses')} ({shares}), {hits}, {evictions}"


def _caption(frame: Frame, is_whole_step: bool) -> str:
    cache, told = frame.script.cache, frame.told
    if cache is None or told is None:
        return ""
    events = [event for each in frame.events[frame.since :] for event in each]
    missed = sum(not event.is_hit for event in events)
    words = cache.captions[cache.caption_of[told]]
    if len(events) > 1:
        step = "In this step" if is_whole_step else "So far in this step"
        words = f"{step}, {missed:,} of {len(events):,} accesses missed. Latest: {words}"
    return f"{'✕ miss' if missed else '✓ hit'} · {words}"


def _source(frame: Frame, top: float) -> tuple[str, float, float]:
    """The lines round the current one, their width, and where they end."""
    source, room = frame.script.source, frame.script.board.width
    current = frame.statement.line if frame.statement else -1
    first = max(0, min(current - 10, len(source) - _SOURCE_LINES))
    shown = source[first : first + _SOURCE_LINES]
    width = min(room, 34 + _LETTER * max(len(line.text) for line in shown))
    letters = int((room - 24) / _LETTER)
    parts = []
    for n, line in enumerate(shown):
        y, is_current = top + n * _LINE, first + n == current
        if is_current:
            parts.append(rect(0, y, width, _LINE, "tint hit"))
        content = line.text if len(line.text) <= letters else line.text[: letters - 1] + "…"
        parts.append(text(16, y + 12, "▸" if is_current else line.number, "soft small end"))
        parts.append(text(24, y + 12, content, "code", 11))
    return "".join(parts), width, top + len(shown) * _LINE


def _lanes(frame: Frame, x: float, y: float) -> tuple[str, float]:
    script, statement = frame.script, frame.statement
    if statement is None:
        return "", y
    rows = [row for op in script.ops[statement.turn : frame.position] for row in op.rows]
    sections = {"Accumulators": _held(frame), "This turn of the loop": rows[-script.tape_rows :]}
    panel, parts = script.panels[0], []
    for heading, rows in sections.items():
        if rows:
            parts.append(text(x, y + 11, heading, "soft", TYPE_SIZE))
            y += _LINE
        for row in rows:
            parts.append(text(x + panel.label_width - 6, y + 14, row.label, "end", TYPE_SIZE))
            for n, value in enumerate(row.values):
                line, lane = divmod(n, panel.per_line)
                left = x + panel.label_width + lane * panel.lane_width
                box = left, y + line * LINE_HEIGHT, panel.lane_width, LINE_HEIGHT - 1
                parts += [rect(*box, f"tint frame {row.role}"), cell_text(*box, value)]
            y += panel.row_height
    return f'<g class="ml-work">{"".join(parts)}</g>', y


def _held(frame: Frame) -> list[Row]:
    """The accumulators as the last whole statement left them."""
    done = [statement for statement in frame.script.statements if statement.end <= frame.position]
    return done[-1].held if done else []
