"""Counts a kernel's cache misses: one level, least recently used, write-allocate, cold at the start."""

from collections import OrderedDict, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from ..core.memory import Layout, Memory
from ..engines.probe import LeftOut, Probe, Tally, in_brief
from ..errors import counted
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

    def __repr__(self) -> str:
        shares = ", ".join(f"{name} {count:,}" for name, count in self.misses_by_buffer.items())
        rest = f"{counted(self.hits, 'hit')}, {counted(self.evictions, 'eviction')}"
        return "\n".join(
            [f"{counted(self.misses, 'miss', 'misses')} ({shares}), {rest}", *in_brief(self.left_out)]
        )


@dataclass(slots=True)
class Touch:
    """What became of one access to one line."""

    line: int
    slot: int  # set * ways + way
    is_hit: bool
    evicted: int  # a line, or -1


class Model(Probe):
    """The model in plain Python. Machine code drives the one in engines/native/lru.py, and tests tie the two."""

    follows_data = True

    def __init__(self, cache: Cache) -> None:
        self.cache, self.caches = cache, (cache,)
        self._floats, self._set_count, self._ways = cache.line_floats, cache.sets, cache.lines // cache.sets
        self.begin()

    def begin(self) -> None:
        super().begin()
        self.layout = Layout(self._floats)
        self._accesses = self._evictions = 0
        self._misses: dict[str, int] = {}
        self._sets: dict[int, OrderedDict[int, int]] = defaultdict(OrderedDict)  # line to slot, oldest first

    def allocated(self, memory: Memory) -> None:
        self.layout.add(memory)
        if not memory.is_scratch:
            self._misses[memory.name] = 0

    def accessed(
        self, kind: str, memory: Memory, offsets: Sequence[int], touches: list[Touch] | None = None
    ) -> None:
        start, previous = self.layout.start[memory], -1
        for offset in offsets:
            if (line := (start + offset) // self._floats) == previous:  # a vector touches each line once
                continue
            previous, which = line, line % self._set_count
            resident, evicted = self._sets[which], -1
            self._accesses += 1
            if is_hit := line in resident:
                resident.move_to_end(line)
            else:
                self._misses[memory.name] = self._misses.get(memory.name, 0) + 1
                slot = which * self._ways + len(resident)
                if len(resident) == self._ways:
                    evicted, slot = resident.popitem(last=False)
                    self._evictions += 1
                resident[line] = slot
            if touches is not None:
                touches.append(Touch(line, resident[line], is_hit, evicted))

    def tallied(self, levels: list[Tally]) -> None:
        self._accesses, self._evictions, self._misses = (
            levels[0].accesses,
            levels[0].evictions,
            levels[0].misses,
        )

    def result(self, arguments: Sequence[Memory]) -> Simulation:
        """The arguments' misses come first, in their order, and then the others by name."""
        names = dict.fromkeys([*(memory.name for memory in arguments), *sorted(self._misses)])
        misses = sum(self._misses.values())
        by_buffer = {name: self._misses[name] for name in names}
        return Simulation(
            self.cache, self._accesses - misses, misses, self._evictions, by_buffer, tuple(self.left_out)
        )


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
