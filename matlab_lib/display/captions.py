"""What each operation did to the cache, and the same in words."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from .board import Placement


class Touch(NamedTuple):
    """One access to one line, as the cache model judged it."""

    start: int  # the line's first element
    slot: int
    is_hit: bool


@dataclass(eq=False)
class Line:
    """One stay of a line in the cache."""

    buffer: int
    start: int
    used: set[int] = field(default_factory=set)  # which of its floats


class Event(NamedTuple):
    slot: int
    is_hit: bool
    line: Line
    evicted: Line | None


class Slots:
    """The line in each slot, as the touches of a run go by."""

    def __init__(self, floats: int) -> None:
        self.floats = floats
        self.lines: dict[int, Line] = {}

    def touch(self, buffer: int, offsets: Sequence[int], touches: Iterable[Touch]) -> list[Event]:
        events = []
        for start, slot, is_hit in touches:
            evicted = None
            if not is_hit:
                evicted = self.lines.get(slot)
                self.lines[slot] = Line(buffer, start)
            line = self.lines[slot]
            line.used.update(offset - start for offset in offsets if start <= offset < start + self.floats)
            events.append(Event(slot, is_hit, line, evicted))
        return events


def caption(events: list[Event], places: list[Placement], floats: int) -> str:
    """One operation's misses, or its hits if it had none."""

    def size(line: Line) -> int:
        return min(floats, places[line.buffer].size - line.start)

    def names(lines: list[Line]) -> str:
        each = [f"{places[x.buffer].name}[{x.start}..{x.start + size(x) - 1}]" for x in lines]
        return " and ".join(each) if len(each) <= 2 else f"{each[0]} and {len(each) - 1} more lines"

    if not events:
        return ""
    fetched = [event.line for event in events if not event.is_hit]
    if not fetched:
        return (
            f"{names([event.line for event in events])} {'is' if len(events) == 1 else 'are'} in the cache."
        )
    words = f"{names(fetched)} {'is' if len(fetched) == 1 else 'are'} fetched."
    if evicted := [event.evicted for event in events if event.evicted]:
        used = sum(len(line.used) for line in evicted)
        subject = "It evicts" if len(fetched) == 1 else "They evict"
        words += f" {subject} {names(evicted)}, with {used} of {sum(map(size, evicted))} floats used."
    return words
