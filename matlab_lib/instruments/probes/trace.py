"""Records what a kernel does, operation by operation."""

from array import array
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from types import CodeType, FrameType
from typing import Any, NamedTuple

import numpy as np

from ... import simd
from ...errors import LimitError, counted
from ...inputs import require_within
from ...parallel import MODELLED_THREADS
from ..analysis import limits
from ..analysis.listing import Listing, SourceLoop, listing
from ..analysis.memory import Memory
from ..engines import WRITES, Iteration, LeftOut, Probe, Stop, in_brief, plain

ADVICE = "Trace a smaller case, or use ml.simulate to count accesses and ml.matmul for the result."


class Access(NamedTuple):
    buffer: str
    index: int  # type: ignore[assignment]
    is_write: bool


@dataclass
class Moment:
    """One execution of one statement."""

    code: CodeType
    line: int
    turns: tuple[tuple[SourceLoop, int], ...]  # each enclosing loop, and a serial number for this turn of it
    counters: dict[str, int]  # the whole-number variables
    held: dict[str, tuple] = field(default_factory=dict)  # the accumulators, afterwards


@dataclass(slots=True)
class Operation:
    kind: str  # an access (read, load, ...), arithmetic (multiply, fma, ...), or "set" for `total = 0.0`
    moment: Moment
    values: tuple[float, ...]  # what was read, written or computed, one per lane
    operands: tuple[tuple[float, ...], ...] = ()
    memory: Memory | None = None
    offsets: Sequence[int] = ()
    multiplies: int = 0
    thread: int | None = None  # inside a parallel loop


@dataclass(frozen=True, repr=False, eq=False)
class Trace:
    name: str
    accesses: list[Access]  # one for each element, in order
    multiplies: int  # of data, not of indices; each lane counts
    vector_multiplies: int
    scalar_multiplies: int
    multiplies_by_thread: list[int]  # of each modelled thread. The rest are outside any parallel loop
    divisions: int
    counts: Counter[str]  # operations by kind, a vector operation counting once
    elements: Counter[str]  # accesses by kind, each lane counting
    buffers: dict[str, np.ndarray]  # as the kernel left them
    operations: list[Operation] | None  # None if the run was too large to draw
    initial: dict[Memory, np.ndarray]  # each buffer, in order of address, with its first contents
    listings: dict[CodeType, Listing]
    left_out: tuple[LeftOut, ...]  # the counts are complete only if this is empty
    notes: tuple[str, ...] = ()  # about the arguments
    result: np.ndarray | None = None  # the array that the kernel returned
    result_memory: Memory | None = None

    @property
    def loads(self) -> int:
        """Reads of one element or of one contiguous vector: each is one instruction."""
        return self.counts["read"] + self.counts["load"]

    @property
    def gathers(self) -> int:
        return self.counts["gather"]

    def steps(self) -> list[Operation]:
        if self.operations is None:
            raise LimitError(
                f"the player draws up to {limits.DRAWN_OPERATIONS:,} "
                f"operations on {limits.DRAWN_ELEMENTS:,} elements, "
                f"and this run of {self.name} is larger. Trace a smaller case (a 24 x 24 product fits), "
                "or use ml.simulate to count misses at this size."
            )
        return self.operations

    def __repr__(self) -> str:
        writes = sum(self.elements[kind] for kind in WRITES)
        reads = len(self.accesses) - writes
        text = f"{self.name}: {counted(reads, 'read')}, {counted(writes, 'write')}, "
        text += counted(self.multiplies, "multiplication")
        if self.vector_multiplies:
            text += f" ({self.vector_multiplies:,} vector and {self.scalar_multiplies:,} scalar multiplies)"
        if self.divisions:
            text += f", {counted(self.divisions, 'division')}"
        return "\n".join([text, *in_brief(self.left_out), *self.notes])


def require_traceable(elements: int) -> None:
    require_within(
        elements, limits.TRACED_ELEMENTS, "trace takes buffers whose elements in all number", ADVICE
    )


def _floats(value: Any) -> tuple[float, ...]:
    return tuple(value._lanes.tolist()) if type(value) is simd.Vector else (float(plain(value)),)


@dataclass
class _Call:
    frame: FrameType
    listing: Listing
    line: int
    turns: dict[int, int] = field(default_factory=dict)  # by the line of the loop


class Recorder(Probe):
    follows_data = True

    def begin(self) -> None:
        super().begin()
        self.follows_lines = True
        self._counts: Counter[str] = Counter()
        self.operations: list[Operation] | None = []
        self.initial: dict[Memory, np.ndarray] = {}
        self.listings: dict[CodeType, Listing] = {}
        self.counts = None
        self._log = array("q")  # an access is its offset, under its position in `_sources`
        self._sources: list[tuple[str, str]] = []  # a buffer's name, and a kind of access
        self._elements = self._max_accesses = self._lane_multiplies = self._lane_divisions = 0
        self._calls: list[_Call] = []
        self._moment: Moment | None = None
        self._held: dict[str, tuple] = {}
        self._turn = 0
        self._thread: int | None = None
        self._shares, self._shared_out = [0] * MODELLED_THREADS, 0

    def trace(self, name: str) -> Trace:
        self.shared(None)
        times = Counter(self._log)
        elements: Counter[str] = Counter()
        access = {}
        for code, count in times.items():
            (buffer, kind), offset = self._sources[code >> 32], code % 2**32
            access[code] = Access(buffer, offset, kind in WRITES)
            elements[kind] += count
        counts = self._counts + Counter({kind: elements[kind] for kind in ("read", "write")})
        return Trace(
            name=name,
            accesses=list(map(access.__getitem__, self._log)),
            multiplies=counts["multiply"] + self._lane_multiplies,
            vector_multiplies=counts["fma"] + counts["vector multiply"],
            scalar_multiplies=counts["multiply"],
            multiplies_by_thread=self._shares,
            divisions=counts["divide"] + self._lane_divisions,
            counts=counts,
            elements=elements,
            buffers={memory.name: memory.array for memory in self.initial},
            operations=self.operations,
            initial=self.initial,
            listings=self.listings,
            left_out=tuple(self.left_out),
        )

    def look(self) -> Exception | None:
        if len(self._log) <= self._max_accesses:
            return None
        stopped = f"trace stops at {self._max_accesses:,} accesses to buffers of this size"
        return LimitError(f"{stopped}. Does every loop end? {ADVICE}", limit=self._max_accesses)

    def shortcut(self, memory: Memory) -> tuple[Callable[[int], None], int, int] | None:
        is_drawn = self.operations is not None
        return (
            None if is_drawn else (self._log.append, self._code(memory, "read"), self._code(memory, "write"))
        )

    def _code(self, memory: Memory, kind: str) -> int:
        if (memory.name, kind) not in self._sources:
            self._sources.append((memory.name, kind))
        return self._sources.index((memory.name, kind)) << 32

    def _stop_drawing(self) -> None:
        self.operations, self.follows_lines = None, False
        self.counts = self._counts

    def allocated(self, memory: Memory) -> None:
        self._elements += len(memory.values)
        require_traceable(self._elements)
        self._max_accesses = min(limits.TRACED_ACCESSES, limits.SPARE_ACCESSES + int(4 * self._elements**1.5))
        if self._elements > limits.DRAWN_ELEMENTS:
            self._stop_drawing()
        self.initial[memory] = memory.values.copy()

    def accessed(self, kind: str, memory: Memory, offsets: Sequence[int]) -> None:
        self._log.extend(map(self._code(memory, kind).__add__, offsets))
        if kind not in ("read", "write"):
            self._counts[kind] += 1
        if len(self._log) > self._max_accesses and (excess := self.look()):
            raise Stop(excess)
        if self.operations is not None:
            self._record(kind, tuple(memory.values.take(offsets).tolist()), memory=memory, offsets=offsets)

    def computed(self, kind: str, operands: tuple, result: object) -> None:
        multiplies = int(kind in ("multiply", "fma"))
        if type(result) is simd.Vector:
            multiplies *= len(result._lanes)
            self._lane_multiplies += multiplies
            self._lane_divisions += len(result._lanes) * (kind == "divide")
            kind = f"vector {kind}" if kind in ("add", "subtract", "multiply", "divide") else kind
        self._counts[kind] += 1
        if self.operations is not None and kind != "lane":
            self._record(kind, _floats(result), operands=tuple(map(_floats, operands)), multiplies=multiplies)

    def shared(self, turn: Iteration | None) -> None:
        so_far = self._counts["multiply"] + self._lane_multiplies
        if self._thread is not None:
            self._shares[self._thread] += so_far - self._shared_out
        self._thread, self._shared_out = turn.thread if turn else None, so_far

    def computed_whole(self, function: str, kind: str, count: int) -> None:
        self._counts[kind] += count
        if self.operations is not None:
            self._record(f"NumPy's {function}", (), multiplies=count * (kind == "multiply"))

    def executed(self, frame: FrameType, event: str) -> None:
        if event == "call":
            self._end_moment()
            self._calls.append(_Call(frame, self._listing(frame.f_code), frame.f_lineno))
        elif event == "return":
            self._end_moment()
            self._calls.pop()
            self._held = self._held_now()
        elif event == "line":
            call, line = self._calls[-1], frame.f_lineno
            start = call.listing.statement.get(line, line)
            if line == call.line or start != call.listing.statement.get(call.line):
                self._end_moment()
            if any(loop.line == start for loop in call.listing.loops.get(line, ())):
                self._turn += 1
                call.turns[start] = self._turn
            call.line = line

    def _listing(self, code: CodeType) -> Listing:
        if code not in self.listings:
            self.listings[code] = listing(code)
        return self.listings[code]

    def _record(self, kind: str, values: tuple, **details: Any) -> None:
        if self.operations is None or len(self.operations) >= limits.DRAWN_OPERATIONS or not self._calls:
            self._stop_drawing()
            return
        self._moment = self._moment or self._begin_moment()
        self.operations.append(Operation(kind, self._moment, values, thread=self._thread, **details))

    def _begin_moment(self) -> Moment:
        # A comprehension has a frame but no listing: it is shown on the line of the function around it.
        shown = next((call for call in reversed(self._calls) if call.listing.text), self._calls[-1])
        turns = tuple(
            (loop, call.turns.get(loop.line, 0))
            for call in self._calls
            for loop in call.listing.loops.get(call.line, ())
        )
        loop_names = {name for loop, _ in turns for name in loop.variables}
        counters = {
            name: int(value)
            for call in self._calls
            for name, value in call.frame.f_locals.items()
            if isinstance(value, int | np.integer) and (name in loop_names or not call.listing.text)
        }
        return Moment(
            shown.frame.f_code, shown.listing.statement.get(shown.line, shown.line), turns, counters
        )

    def _held_now(self) -> dict[str, tuple]:
        held = {}
        for call in self._calls:
            for name, value in call.frame.f_locals.items():
                if name not in call.listing.accumulators:
                    continue
                if isinstance(value, list | tuple):
                    items = {f"{name}[{n}]": item for n, item in enumerate(value[:16])}
                else:
                    items = {name: value}
                for label, item in items.items():
                    if isinstance(item, simd.Vector | float | np.floating):
                        held[label] = _floats(item)
        return held

    def _end_moment(self) -> None:
        held = self._held_now()
        if self._moment is None and self._calls:
            changed = [value for name, value in held.items() if repr(self._held.get(name)) != repr(value)]
            if changed:
                self._record("set", changed[0])
        if self._moment:
            self._moment.held = held
        self._moment, self._held = None, held
