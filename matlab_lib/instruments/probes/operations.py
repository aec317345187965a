"""The detail of a trace that the player draws: each operation, with its values and its place in the source.

The log follows the kernel from line to line, so it knows which statement is running and which iteration of
each loop. The operations of one execution of a statement share a Moment.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from types import CodeType, FrameType

import numpy as np

from ...simd import Vector
from ..analysis import limits
from ..analysis.listing import Listing, SourceLoop, listing
from ..analysis.memory import Memory
from ..engines import plain

Lanes = tuple[float, ...]  # the values of a vector, or of a single number. Integers stay integers
_SHOWN_ITEMS = 16  # of a list of accumulators


@dataclass
class Moment:
    """One execution of one statement."""

    code: CodeType
    line: int
    iterations: tuple[tuple[SourceLoop, int], ...]  # each enclosing loop, and its iteration's serial number
    counters: dict[str, int]  # the loop variables
    held: dict[str, Lanes] = field(default_factory=dict)  # the accumulators, afterwards


@dataclass(slots=True)
class Operation:
    kind: str  # an access (read, load, ...), arithmetic (multiply, fma, ...), or "set" for `total = 0.0`
    moment: Moment
    values: Lanes  # what was read, written or computed
    operands: tuple[Lanes, ...] = ()
    memory: Memory | None = None
    offsets: Sequence[int] = ()
    multiplies: int = 0
    thread: int | None = None  # inside a parallel loop


@dataclass
class _ActiveCall:
    """A call of kernel code that has not yet returned."""

    frame: FrameType
    listing: Listing
    line: int
    iterations: dict[int, int] = field(default_factory=dict)  # serial numbers, by the loop's source line


def lanes_of(value: object) -> Lanes:
    if type(value) is Vector:
        return tuple(value._lanes.tolist())
    number = plain(value)
    return (int(number) if isinstance(number, int | np.integer) else float(number),)


class OperationLog:
    """`give_up` is called if the run cannot be drawn after all, and then the log should be used no more."""

    def __init__(self, give_up: Callable[[], None]) -> None:
        self.operations: list[Operation] = []
        self.listings: dict[CodeType, Listing] = {}
        self.thread: int | None = None  # the modelled thread that is running, inside a parallel loop
        self._give_up = give_up
        self._calls: list[_ActiveCall] = []  # the outermost first
        self._moment: Moment | None = None  # None until the running statement has done something
        self._accumulators: dict[str, Lanes] = {}  # as they were before the running statement
        self._iterations_begun = 0

    def add(
        self,
        kind: str,
        values: Lanes,
        *,
        operands: tuple[Lanes, ...] = (),
        memory: Memory | None = None,
        offsets: Sequence[int] = (),
        multiplies: int = 0,
    ) -> None:
        if len(self.operations) >= limits.DRAWN_OPERATIONS or not self._calls:
            self._give_up()  # it is too long, or has no source line to be shown on
            return
        if self._moment is None:
            self._moment = self._new_moment()
        operation = Operation(kind, self._moment, values, operands, memory, offsets, multiplies, self.thread)
        self.operations.append(operation)

    def enter_function(self, frame: FrameType) -> None:
        self._end_moment()
        code = frame.f_code
        if code not in self.listings:
            self.listings[code] = listing(code)
        self._calls.append(_ActiveCall(frame, self.listings[code], frame.f_lineno))

    def leave_function(self) -> None:
        self._end_moment()
        self._calls.pop()
        self._accumulators = self._read_accumulators()

    def reach_line(self, line: int) -> None:
        call = self._calls[-1]
        statement = call.listing.statement.get(line, line)
        # Python reports each line of a statement that has several. The same line again is a new execution.
        is_same_execution = line != call.line and statement == call.listing.statement.get(call.line)
        if not is_same_execution:
            self._end_moment()
        for loop in call.listing.loops.get(line, ()):
            if loop.line == statement:  # back at the head of this loop
                self._iterations_begun += 1
                call.iterations[statement] = self._iterations_begun
                break
        call.line = line

    def _new_moment(self) -> Moment:
        iterations = []
        shown = self._calls[-1]
        for call in self._calls:
            for loop in call.listing.loops.get(call.line, ()):
                iterations.append((loop, call.iterations.get(loop.line, 0)))
            if call.listing.text:  # a comprehension has no listing, so it is shown in the function around it
                shown = call

        loop_variables = {name for loop, _ in iterations for name in loop.variables}
        counters = {}
        for call in self._calls:
            for name, value in call.frame.f_locals.items():
                # With no listing to say which are loop variables, any whole number may be one.
                if (name in loop_variables or not call.listing.text) and isinstance(value, int | np.integer):
                    counters[name] = int(plain(value))

        statement = shown.listing.statement.get(shown.line, shown.line)
        return Moment(shown.frame.f_code, statement, tuple(iterations), counters)

    def _end_moment(self) -> None:
        accumulators = self._read_accumulators()
        if self._moment is None and self._calls:
            # A statement such as `total = 0.0` does no operation, but the player should show its effect.
            for name, lanes in accumulators.items():
                if repr(lanes) != repr(self._accumulators.get(name)):  # as text, a NaN equals itself
                    self.add("set", lanes)
                    break
        if self._moment is not None:
            self._moment.held = accumulators
        self._moment = None
        self._accumulators = accumulators

    def _read_accumulators(self) -> dict[str, Lanes]:
        variables: list[tuple[str, object]] = []
        for call in self._calls:
            for name, value in call.frame.f_locals.items():
                if name not in call.listing.accumulators:
                    continue
                if isinstance(value, list | tuple):
                    variables += [(f"{name}[{n}]", item) for n, item in enumerate(value[:_SHOWN_ITEMS])]
                else:
                    variables.append((name, value))
        accumulators = {}
        for name, value in variables:
            is_data = plain(value) is not value  # a plain integer is an index, but one from a buffer is not
            if is_data or isinstance(value, Vector | float | np.floating):
                accumulators[name] = lanes_of(value)
        return accumulators
