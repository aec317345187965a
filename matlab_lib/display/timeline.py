"""The clock that one or two scripts are played on: where it can stop, and where it opens."""

from bisect import bisect_left
from collections.abc import Iterable
from dataclasses import dataclass

from .script import Script


@dataclass(frozen=True)
class Unit:
    """What a step can be: one operation, or one turn of a loop."""

    name: str
    stops: list[int]  # ticks, from the first to the last

    def began(self, tick: int) -> int:
        """Where the step that reaches or passes this tick starts."""
        return self.stops[max(0, bisect_left(self.stops, tick) - 1)]


def last_tick(scripts: list[Script]) -> int:
    return max(script.clock[-1] for script in scripts)


def _ticks(script: Script, positions: Iterable[int]) -> set[int]:
    """The first tick at which each position shows."""
    return {script.clock[position - 1] + 1 for position in positions}


def units_of(scripts: list[Script]) -> list[Unit]:
    ticks: dict[str, set[int]] = {"operation": set()}
    for script in scripts:
        ticks["operation"] |= _ticks(script, range(1, len(script.ops) + 1))
        for name, positions in script.stops.items():
            ticks.setdefault(name, set()).update(_ticks(script, positions))
    return [Unit(name, sorted(stops | {0, last_tick(scripts)})) for name, stops in ticks.items()]


def miss_ticks(script: Script) -> list[int]:
    missed = [at for at, op in enumerate(script.ops, 1) if not all(touch.is_hit for touch in op.touches)]
    return sorted(_ticks(script, missed))


def opening_tick(scripts: list[Script]) -> int:
    """The end of the first turn that touches memory, so that the player does not open on a blank.

    A cache has to be seen empty, and a pair is a race, so these open at the start.
    """
    script = scripts[0]
    first = next((op for op in script.ops if op.offsets), None)
    if first is None or script.cache or len(scripts) > 1:
        return 0
    turn = script.statements[first.statement].turn
    return max(statement.end for statement in script.statements if statement.turn == turn)


def telling_tick(scripts: list[Script]) -> int:
    """The frame for a still.

    Two runs with a cache are shown finished. Misses take most of the time, so at any earlier tick both have
    had about as many. One run is shown well under way: at an eviction, or else at its busiest turn.
    """
    script = scripts[0]
    if len(scripts) > 1:
        return last_tick(scripts) if script.cache else min(len(each.ops) for each in scripts) * 4 // 5
    well_under_way = len(script.ops) * 2 // 5
    filled: set[int] = set()
    for at, op in enumerate(script.ops):
        fetched_into = {touch.slot for touch in op.touches if not touch.is_hit}
        if at >= well_under_way and fetched_into & filled:
            return at + 1
        filled |= fetched_into
    end_of_turn = {each.turn: each.end for each in script.statements if each.end > well_under_way}

    def accesses(turn: int) -> int:
        return sum(len(op.offsets) for op in script.ops[turn : end_of_turn[turn]])

    return end_of_turn[max(end_of_turn, key=accesses)] if end_of_turn else 0
