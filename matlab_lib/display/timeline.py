"""The clock that one or two scripts are played on: where it can stop, and where it opens.

Each operation takes one tick, so for one run a tick is the same as a position. In a pair a miss takes more,
so the two runs reach different positions at the same tick.
"""

from bisect import bisect_left
from collections.abc import Iterable
from dataclasses import dataclass

from .script_data import Script


@dataclass(frozen=True)
class StepUnit:
    """How far the Step button can go: one operation, or one iteration of a loop."""

    name: str  # "operation", or the loop's variable
    stops: list[int]  # the ticks at which steps end, from 0 to the last tick

    def step_start(self, tick: int) -> int:
        """The last stop before this tick, or 0."""
        return self.stops[max(0, bisect_left(self.stops, tick) - 1)]


def last_tick(scripts: list[Script]) -> int:
    return max(script.clock[-1] for script in scripts)


def _ticks(script: Script, positions: Iterable[int]) -> set[int]:
    """The first tick at which each position shows."""
    return {script.clock[position - 1] + 1 for position in positions}


def units_of(scripts: list[Script]) -> list[StepUnit]:
    ticks: dict[str, set[int]] = {"operation": set()}
    for script in scripts:
        ticks["operation"] |= _ticks(script, range(1, len(script.ops) + 1))
        for name, positions in script.stops.items():
            ticks.setdefault(name, set()).update(_ticks(script, positions))
    return [StepUnit(name, sorted(stops | {0, last_tick(scripts)})) for name, stops in ticks.items()]


def miss_ticks(script: Script) -> list[int]:
    positions = [position for position, op in enumerate(script.ops, 1) if op.misses]
    return sorted(_ticks(script, positions))


def opening_tick(scripts: list[Script]) -> int:
    """The end of the first iteration that touches memory, so that the player does not open on a blank.

    A cache has to be seen empty, and a pair is a race, so these open at the start.
    """
    script = scripts[0]
    first_access = next((op for op in script.ops if op.offsets), None)
    if first_access is None or script.cache or len(scripts) > 1:
        return 0
    iteration_start = script.statements[first_access.statement].iteration_start
    return max(
        statement.end for statement in script.statements if statement.iteration_start == iteration_start
    )


def still_tick(scripts: list[Script]) -> int:
    """The moment that shows most in one picture.

    Two runs with a cache are shown finished. Misses take most of the time, so at any earlier tick both have
    had about as many. One run is shown well under way: at an eviction, or else at its busiest iteration.
    """
    script = scripts[0]
    if len(scripts) > 1:
        if script.cache:
            return last_tick(scripts)
        return min(len(each.ops) for each in scripts) * 4 // 5
    well_under_way = len(script.ops) * 2 // 5
    return _first_eviction(script, well_under_way) or _end_of_busiest_iteration(script, well_under_way)


def _first_eviction(script: Script, after: int) -> int | None:
    """The first position past `after` at which a cache line has just been evicted."""
    filled_slots: set[int] = set()
    for position, op in enumerate(script.ops, 1):
        fetched_into = {access.slot for access in op.line_accesses if not access.is_hit}
        if position > after and fetched_into & filled_slots:
            return position
        filled_slots |= fetched_into
    return None


def _end_of_busiest_iteration(script: Script, after: int) -> int:
    """Of the iterations that end past `after`, the end of the first that accesses the most elements."""
    end_by_start = {
        statement.iteration_start: statement.end for statement in script.statements if statement.end > after
    }
    if not end_by_start:
        return 0

    def elements_accessed(start: int) -> int:
        return sum(len(op.offsets) for op in script.ops[start : end_by_start[start]])

    return end_by_start[max(end_by_start, key=elements_accessed)]
