"""The state that the arrays, the numbers, the replaced functions and the guard of one run in Python share."""

import math
from contextvars import ContextVar
from io import StringIO
from sys import getrefcount
from types import CodeType

import numpy as np

from ....simd import Vector
from ...analysis import source
from ...analysis.arguments import TypeRules
from ...analysis.limits import REGISTER_LANES, REGISTERS
from ...analysis.memory import scratch_name
from ..probe import LeftOut, Probe
from .tracking import TrackedNumber

_DATA = (np.number, float)  # Python's own integers are indices, unless `tracked` says otherwise
_FREE_VECTORS = 16  # up to this many vectors are taken to fit in registers, however wide they are


class RunState:
    def __init__(
        self, probe: Probe | None, argument_names: list[str], output: StringIO | None, rules: TypeRules
    ) -> None:
        self.probe = probe  # None once the run is over, since a kernel may keep its arrays
        self.argument_names = argument_names
        self.output = output  # where the kernel prints, if not to the screen
        self.rules = rules
        self.is_muted = False  # it has printed all that will be shown
        self.is_in_parallel_loop = False
        self.has_formatted_data = False  # it has turned data into text, from which it might read it back
        self.has_real_arrays = False  # it is given NumPy's own arrays, so nothing is checked or counted
        self.widest_vector = 1
        self.costly_steps = 0  # views made and calls to NumPy, each of which takes as long as several lines
        self._scratch_names: dict[tuple[CodeType, int], str] = {}
        self._left_out: set[tuple[str, CodeType, int]] = set()

        self.tracks_data = probe is not None and probe.follows_data
        self.number_class: type[TrackedNumber] = TrackedNumber
        if self.tracks_data:
            # Python's own error messages show this class's name. Where types are asked for, it has several.
            name = "number" if rules.lanes_keep_type else "float32"
            members = {"__slots__": (), "tracker": self, "probe": probe}
            self.number_class = type(name, (TrackedNumber,), members)
        self._number_references = getrefcount(self.number_class)
        self._vector_references = getrefcount(Vector)
        # While the two classes have no more references than this in all, `exceeds_registers` is false.
        self.few_references = self._number_references + self._vector_references + _FREE_VECTORS

    def track(self, value: object) -> object:
        """`value` as a tracked number, if it is a float or a NumPy integer, and this run tracks data."""
        return self.tracked(value) if self.tracks_data and isinstance(value, _DATA) else value

    def tracked(self, value: object) -> TrackedNumber:
        number = self.number_class()
        number.plain = value
        return number

    def computed(self, kind: str, operands: tuple[object, ...], result: object) -> object:
        """Report an operation on data, and return what the kernel should get as its result."""
        if kind == "lanes":  # `Vector.lanes`, which is a real array
            self.leave_out("unfollowed")
            return result
        self.number_class.probe.computed(kind, operands, result)
        if type(result) is Vector:
            self.widest_vector = max(self.widest_vector, len(result._lanes))
            return result
        return self.track(result)

    def exceeds_registers(self) -> bool:
        """Whether the kernel holds more data than registers could, so that some is in uncounted memory.

        Every object holds a reference to its class, so the growth of a class's reference count is the number
        of its objects alive. Searching the kernel's variables would miss data inside objects of other kinds,
        and counting in `__init__` and `__del__` would add two calls to every operation. The price is that
        nothing else may keep a new reference to either class during a run.
        """
        registers = getrefcount(self.number_class) - self._number_references
        vectors = getrefcount(Vector) - self._vector_references
        if vectors > _FREE_VECTORS:
            registers += vectors * math.ceil(self.widest_vector / REGISTER_LANES)
        return registers > REGISTERS

    def name_for_scratch(self) -> str:
        """That of an array which the running source line makes."""
        line = source.running_line()
        if line not in self._scratch_names:
            self._scratch_names[line] = scratch_name(source.place(*line), self.argument_names)
        return self._scratch_names[line]

    def leave_out(self, kind: str, where: tuple[CodeType, int] | None = None) -> None:
        """Note, once for each source line, a gap in the counts. By default it is on the running line."""
        if self.probe is None:
            return
        code, line = where or source.running_line()
        if (kind, code, line) not in self._left_out:
            self._left_out.add((kind, code, line))
            self.probe.left_out.append(LeftOut(kind, source.place(code, line)))


current_run: ContextVar[RunState] = ContextVar("current_run")
