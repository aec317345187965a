"""Counts a kernel's cache misses: least recently used, write-allocate, cold at the start."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from itertools import pairwise

import numpy as np

from ...cache import Cache, Lookup, LRUCache, checked_cache
from ...errors import counted
from ...inputs import require_within
from ..analysis import limits
from ..analysis.memory import Layout, Memory
from ..engines import LeftOut, Probe, Tally, in_brief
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


class CacheModel(Probe):
    follows_data = True

    def __init__(self, *caches: Cache) -> None:
        self.caches = caches
        self.begin()

    def begin(self) -> None:
        super().begin()
        self._tallies = [Tally(0, 0, Counter()) for _ in self.caches]
        self._levels = [
            (LRUCache(cache), cache.line_floats, tally)
            for cache, tally in zip(self.caches, self._tallies, strict=True)
        ]
        self.layout = Layout(self.caches[0].line_floats)

    def allocated(self, memory: Memory) -> None:
        self.layout.add(memory)

    def accessed(
        self, kind: str, memory: Memory, offsets: Sequence[int], touches: list[Lookup] | None = None
    ) -> None:
        start, previous = self.layout.start[memory], -1
        for offset in offsets:
            line = (start + offset) // self.layout.line_floats
            if line == previous:  # a vector touches each line once
                continue
            previous = line
            for level, line_floats, tally in self._levels:
                lookup = level.access((start + offset) // line_floats)
                tally.accesses += 1
                if touches is not None and tally is self._tallies[0]:
                    touches.append(lookup)
                if lookup.is_hit:
                    break
                tally.misses[memory.name] += 1
                if lookup.evicted >= 0:
                    tally.evictions += 1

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


def replay(trace: Trace, cache: Cache) -> tuple[CacheModel, list[list[Lookup]]]:
    """The model after a recorded run, and what each operation did to it."""
    model, touches = CacheModel(checked_cache(cache)), [list[Lookup]() for _ in trace.steps()]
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
