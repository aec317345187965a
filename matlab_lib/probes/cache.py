"""Counts a kernel's cache misses: least recently used, write-allocate, cold at the start."""

from collections import Counter, OrderedDict, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from itertools import pairwise

import numpy as np

from ..core import limits
from ..core.memory import Layout, Memory
from ..engines.probe import LeftOut, Probe, Tally, in_brief
from ..errors import counted, require_within
from ..machine import Cache
from .trace import Trace


@dataclass(frozen=True, repr=False)
class Simulation:
    cache: Cache
    hits: int
    misses: int
    evictions: int
    misses_by_buffer: dict[str, int]
    left_out: tuple[LeftOut, ...] = field(default=(), compare=False)  # the counts are complete only if empty

    below: tuple["Simulation", ...] = ()
    notes: tuple[str, ...] = field(default=(), compare=False)

    @property
    def levels(self) -> tuple["Simulation", ...]:
        """One result for each cache. Each sees only the misses of the one before."""
        return replace(self, below=()), *self.below

    def __repr__(self) -> str:
        lines = []
        for n, level in enumerate(self.levels, 1):
            shares = ", ".join(f"{name} {count:,}" for name, count in level.misses_by_buffer.items())
            rest = f"{counted(level.hits, 'hit')}, {counted(level.evictions, 'eviction')}"
            lines.append(
                f"L{n}: " * bool(self.below) + f"{counted(level.misses, 'miss', 'misses')} ({shares}), {rest}"
            )
        return "\n".join([*lines, *in_brief(self.left_out), *self.notes])


@dataclass(slots=True)
class Touch:
    """What became of one access to one line."""

    line: int
    slot: int  # set * ways + way
    is_hit: bool
    evicted: int  # a line, or -1


class Level:
    """One cache in plain Python. Machine code drives the one in engines/native/lru.py, and tests
    tie the two."""

    def __init__(self, cache: Cache) -> None:
        self.floats, self._set_count, self._ways = cache.line_floats, cache.sets, cache.lines // cache.sets
        self._sets: dict[int, OrderedDict[int, int]] = defaultdict(OrderedDict)  # line to slot, oldest first
        self.tally = Tally(0, 0, Counter())

    def touch(self, line: int, owner: str) -> Touch:
        which = line % self._set_count
        resident, evicted = self._sets[which], -1
        self.tally.accesses += 1
        if is_hit := line in resident:
            resident.move_to_end(line)
        else:
            self.tally.misses[owner] += 1
            slot = which * self._ways + len(resident)
            if len(resident) == self._ways:
                evicted, slot = resident.popitem(last=False)
                self.tally.evictions += 1
            resident[line] = slot
        return Touch(line, resident[line], is_hit, evicted)


class Model(Probe):
    follows_data = True

    def __init__(self, *caches: Cache) -> None:
        self.caches = caches
        self.begin()

    def begin(self) -> None:
        super().begin()
        self._first, *self._below = map(Level, self.caches)
        self._tallies = [level.tally for level in (self._first, *self._below)]
        self.layout = Layout(self._first.floats)

    def allocated(self, memory: Memory) -> None:
        self.layout.add(memory)

    def accessed(
        self, kind: str, memory: Memory, offsets: Sequence[int], touches: list[Touch] | None = None
    ) -> None:
        start, previous = self.layout.start[memory], -1
        for offset in offsets:
            line = (start + offset) // self._first.floats
            if line == previous:  # a vector touches each line once
                continue
            previous, touch = line, self._first.touch(line, memory.name)
            if touches is not None:
                touches.append(touch)
            for level in () if touch.is_hit else self._below:
                if level.touch((start + offset) // level.floats, memory.name).is_hit:
                    break

    def tallied(self, counts: list[Tally]) -> None:
        self._tallies = counts

    def result(self, arguments: Sequence[Memory]) -> Simulation:
        """The arguments' misses come first, in their order, and then the others by name."""
        levels = []
        for cache, tally in zip(self.caches, self._tallies, strict=True):
            names = [*(memory.name for memory in arguments), *sorted(+tally.misses)]
            by_buffer = {name: tally.misses[name] for name in names}
            misses = tally.misses.total()
            hits = tally.accesses - misses
            levels.append(Simulation(cache, hits, misses, tally.evictions, by_buffer, tuple(self.left_out)))
        return replace(levels[0], below=tuple(levels[1:]))


def checked_levels(cache: object) -> tuple[Cache, ...]:
    """One cache, or a list of them with the nearest first."""
    levels = tuple(map(checked_cache, cache if isinstance(cache, list | tuple) and cache else [cache]))
    require_within(len(levels), limits.LEVELS, "the model has levels")
    if any(far.line_bytes % near.line_bytes for near, far in pairwise(levels)):
        raise ValueError(
            "each level's line must be a whole number of the lines before it. Is the nearest first?"
        )
    return levels


def checked_cache(cache: object) -> Cache:
    if not isinstance(cache, Cache):
        raise TypeError(f"cache must be an ml.Cache(size_bytes, line_bytes, ways), not {cache!r}")
    return cache


def replay(trace: Trace, cache: Cache) -> tuple[Model, list[list[Touch]]]:
    """The model after a recorded run, and what each operation did to it."""
    model, touches = Model(checked_cache(cache)), [list[Touch]() for _ in trace.steps()]
    for memory in trace.initial:
        model.allocated(memory)
    for op, each in zip(trace.steps(), touches, strict=True):
        if op.memory:
            model.accessed(op.kind, op.memory, op.offsets, each)
    return model, touches


def misses_by_element(trace: Trace, cache: Cache) -> dict[str, np.ndarray]:
    """For each argument and the result, a matrix of how often asking for that element caused a miss."""
    model, touches = replay(trace, cache)
    counts = {memory: np.zeros(len(memory.values), int) for memory in trace.initial}
    for op, each in zip(trace.steps(), touches, strict=True):
        if op.memory:
            first = model.layout.start[op.memory] // cache.line_floats
            asked = {first + offset // cache.line_floats: offset for offset in reversed(op.offsets)}
            counts[op.memory][[asked[touch.line] for touch in each if not touch.is_hit]] += 1
    return {
        memory.name: np.atleast_2d(count[: memory.array.size].reshape(memory.shape))
        for memory, count in counts.items()
        if not memory.is_scratch or memory is trace.result_memory
    }
