"""Records a run in Python, and makes a Trace of it.

Every access is logged and every operation on data is counted. While the run is small enough for the player to
draw, each operation also goes into an OperationLog. Past that size the detail is dropped, and the engine is
offered its faster ways to report.
"""

from array import array
from collections import Counter
from collections.abc import Sequence
from types import FrameType

import numpy as np

from ...errors import LimitError
from ...inputs import require_within
from ...parallel import MODELLED_THREADS
from ...simd import Vector
from ..analysis import limits
from ..analysis.memory import Memory
from ..engines import WRITES, Iteration, Probe, Shortcut, Stop
from .operations import OperationLog, lanes_of
from .trace import Access, Trace

TRACE_ADVICE = "Trace a smaller case, or use ml.simulate to count accesses and ml.matmul for the result."
_CODE_SPACING = 2**32  # more than any offset


def require_traceable(elements: int) -> None:
    what = "trace takes buffers whose elements in all number"
    require_within(elements, limits.TRACED_ELEMENTS, what, TRACE_ADVICE)


class Recorder(Probe):
    follows_data = True

    def begin(self) -> None:
        super().begin()
        self.follows_lines = True
        self.arithmetic_counts = None
        self._is_drawable = True
        self._detail = OperationLog(give_up=self._drop_detail)
        self._initial: dict[Memory, np.ndarray] = {}
        self._elements = 0

        # An access is logged as one number: its offset, plus the code for its buffer's name and its kind.
        self._accesses = array("q")
        self._codes: dict[tuple[str, str], int] = {}
        self._max_accesses = 0

        self._counts: Counter[str] = Counter()  # of operations by kind, without single reads and writes
        self._lane_multiplies = 0
        self._lane_divisions = 0
        self._multiplies_by_thread = [0] * MODELLED_THREADS
        self._multiplies_before_iteration = 0

    def allocated(self, memory: Memory) -> None:
        self._elements += memory.size
        require_traceable(self._elements)
        product_accesses = int(4 * self._elements**1.5)  # about 20 for each term of a square product
        self._max_accesses = min(limits.TRACED_ACCESSES, limits.SPARE_ACCESSES + product_accesses)
        if self._elements > limits.DRAWN_ELEMENTS:
            self._drop_detail()
        self._initial[memory] = memory.values.copy()

    def accessed(self, kind: str, memory: Memory, offsets: Sequence[int]) -> None:
        code = self._code(memory, kind)
        for offset in offsets:
            self._accesses.append(code + offset)
        if kind not in ("read", "write"):  # those can take the shortcut, so they are counted from the log
            self._counts[kind] += 1
        if len(self._accesses) > self._max_accesses:
            raise Stop(self._too_many_accesses())
        if self._is_drawable:
            values = tuple(memory.values.take(offsets).tolist())
            self._detail.add(kind, values, memory=memory, offsets=offsets)

    def shortcut(self, memory: Memory) -> Shortcut | None:
        if self._is_drawable:
            return None
        return self._accesses.append, self._code(memory, "read"), self._code(memory, "write")

    def computed(self, kind: str, operands: tuple[object, ...], result: object) -> None:
        multiplies = 1 if kind in ("multiply", "fma") else 0
        if type(result) is Vector:
            width = len(result._lanes)
            multiplies *= width
            self._lane_multiplies += multiplies
            if kind == "divide":
                self._lane_divisions += width
            if kind in ("add", "subtract", "multiply", "divide"):
                kind = f"vector {kind}"
        self._counts[kind] += 1
        if self._is_drawable and kind != "lane":  # taking one lane out of a vector is not drawn
            operand_lanes = tuple(map(lanes_of, operands))
            self._detail.add(kind, lanes_of(result), operands=operand_lanes, multiplies=multiplies)

    def computed_whole(self, function: str, kind: str, count: int) -> None:
        self._counts[kind] += count
        if self._is_drawable:
            self._detail.add(f"NumPy's {function}", (), multiplies=count if kind == "multiply" else 0)

    def executed(self, frame: FrameType, event: str) -> None:
        if event == "line":
            self._detail.reach_line(frame.f_lineno)
        elif event == "call":
            self._detail.enter_function(frame)
        elif event == "return":
            self._detail.leave_function()

    def iteration_began(self, iteration: Iteration) -> None:
        self._switch_thread(iteration.thread)

    def parallel_loop_ended(self) -> None:
        self._switch_thread(None)

    def check_limits(self) -> Exception | None:
        return self._too_many_accesses() if len(self._accesses) > self._max_accesses else None

    def trace(self, name: str) -> Trace:
        """The result, once the run is over."""
        self._switch_thread(None)
        accesses, elements = self._decode_accesses()
        counts = self._counts + Counter(read=elements["read"], write=elements["write"])
        return Trace(
            name=name,
            accesses=accesses,
            multiplies=counts["multiply"] + self._lane_multiplies,
            vector_multiplies=counts["fma"] + counts["vector multiply"],
            scalar_multiplies=counts["multiply"],
            multiplies_by_thread=self._multiplies_by_thread,
            divisions=counts["divide"] + self._lane_divisions,
            counts=counts,
            elements=elements,
            buffers={memory.name: memory.array for memory in self._initial},
            operations=self._detail.operations if self._is_drawable else None,
            initial=self._initial,
            listings=self._detail.listings,
            left_out=tuple(self.left_out),
        )

    def _code(self, memory: Memory, kind: str) -> int:
        return self._codes.setdefault((memory.name, kind), len(self._codes) * _CODE_SPACING)

    def _decode_accesses(self) -> tuple[list[Access], Counter[str]]:
        """The accesses in order, and their number by kind. Equal ones share an object, to save memory."""
        buffers_and_kinds = list(self._codes)
        decoded = {}
        by_kind: Counter[str] = Counter()
        for entry, count in Counter(self._accesses).items():
            position, offset = divmod(entry, _CODE_SPACING)
            buffer, kind = buffers_and_kinds[position]
            decoded[entry] = Access(buffer, offset, is_write=kind in WRITES)
            by_kind[kind] += count
        return list(map(decoded.__getitem__, self._accesses)), by_kind

    def _switch_thread(self, thread: int | None) -> None:
        """Credit the thread that was running with the multiplications of its iteration."""
        so_far = self._counts["multiply"] + self._lane_multiplies
        if self._detail.thread is not None:
            self._multiplies_by_thread[self._detail.thread] += so_far - self._multiplies_before_iteration
        self._detail.thread = thread
        self._multiplies_before_iteration = so_far

    def _drop_detail(self) -> None:
        self._is_drawable = False
        self._detail.operations.clear()
        self.follows_lines = False
        self.arithmetic_counts = self._counts

    def _too_many_accesses(self) -> LimitError:
        stopped = f"trace stops at {self._max_accesses:,} accesses to buffers of this size"
        return LimitError(f"{stopped}. Does every loop end? {TRACE_ADVICE}", limit=self._max_accesses)
