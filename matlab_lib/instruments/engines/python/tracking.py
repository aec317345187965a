"""Follows the numbers that a kernel reads, to tell arithmetic on data from arithmetic on indices.

Each is wrapped. It can leave its wrapper only through a method here, so it is either counted or named.
"""

import operator
from collections.abc import Callable
from contextvars import ContextVar
from io import StringIO
from sys import getrefcount
from types import CodeType
from typing import Any

import numpy as np

from .... import simd
from ...analysis import source
from ...analysis.limits import REGISTER_LANES, REGISTERS
from ..probe import LeftOut, Probe

NUMBERS = (np.number, float, int, np.bool_)
_FLOATS = (np.floating, float)
_FEW_VECTORS = 16  # so many are registers, however wide


class TrackedNumber:
    """A number that came from a buffer. Each run has a subclass of its own."""

    __slots__ = ("plain",)
    plain: Any
    run: "Run"
    listener: Probe

    @property  # type: ignore[misc]
    def __class__(self) -> type:  # so that it passes for a number with isinstance
        return type(self.plain)

    def __float__(self) -> float:
        self.run.leave_out("unfollowed")
        return float(self.plain)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        self.run.leave_out("unfollowed")
        return np.asarray(self.plain, dtype)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        if any(hasattr(x, "read_lanes") for x in (*inputs, *options.get("out", ()))):
            return NotImplemented  # the buffer will see to it
        operands = tuple(map(plain, inputs))
        result = getattr(ufunc, method)(*operands, **options)
        if isinstance(result, np.floating):
            return self.run.computed(ufunc.__name__, operands, result)
        if not isinstance(result, np.bool_):
            self.run.leave_out("whole arrays")
        return result

    def __pow__(self, power: Any) -> Any:
        return operator.mul(self, self) if plain(power) == 2 else np.power(self, power)

    def __rpow__(self, base: Any) -> Any:
        return np.power(base, self)

    def __deepcopy__(self, _: dict) -> "TrackedNumber":
        return self

    def __reduce_ex__(self, protocol: Any) -> Any:
        self.run.leave_out("unfollowed")
        return self.plain.__reduce_ex__(protocol)

    def __format__(self, spec: str) -> str:
        self.run.has_quoted = True
        return format(self.plain, spec)

    def __repr__(self) -> str:
        return format(self)

    def item(self) -> "TrackedNumber":
        return self.run.follow(float(self.plain))

    def _attribute(self, name: str) -> Any:
        found = getattr(self.plain, name)
        if name not in ("dtype", "is_integer", "ndim", "shape", "size"):
            self.run.leave_out("unfollowed")
        return found


def lend_attributes(wrapper: type, real: type) -> None:
    """Send the rest of `real`'s attributes to `_attribute`.
    A `__getattr__` would slow down all the others."""
    for name in set(dir(real)) - set(dir(wrapper)):
        if not name.startswith("_"):
            setattr(wrapper, name, property(operator.methodcaller("_attribute", name)))


def plain(value: Any) -> Any:
    return value.plain if isinstance(value, TrackedNumber) else value


def _arithmetic(kind: str, function: Callable, swap: bool) -> Callable:
    def method(self: Any, other: Any) -> Any:  # every step is dear under a line budget
        result = type(self)()
        if type(other) is type(self):
            other = other.plain
        elif not isinstance(other, NUMBERS):
            return NotImplemented
        result.plain = function(other, self.plain) if swap else function(self.plain, other)
        if (counts := self.listener.counts) is None:
            self.listener.computed(kind, (other, self.plain) if swap else (self.plain, other), result.plain)
        else:
            counts[kind] += 1
        return result

    return method


def _unchanged(function: Callable) -> Callable:
    """For what gives an index or a truth, and so carries no data away."""
    return lambda self, *args: function(self.plain, *map(plain, args))


def _uncounted(function: Callable) -> Callable:
    return lambda self, *args: self.run.follow(function(self.plain, *args))


lend_attributes(TrackedNumber, np.float64)
_KINDS = {"add": "add", "sub": "subtract", "mul": "multiply", "truediv": "divide"}
for _name, _kind in (_KINDS | {"floordiv": "divide", "mod": "divide"}).items():
    setattr(TrackedNumber, f"__{_name}__", _arithmetic(_kind, getattr(operator, _name), False))
    setattr(TrackedNumber, f"__r{_name}__", _arithmetic(_kind, getattr(operator, _name), True))
for _name in ("lt", "le", "eq", "ne", "ge", "gt", "getitem"):
    setattr(TrackedNumber, f"__{_name}__", _unchanged(getattr(operator, _name)))
for _function in (bool, int, hash):
    setattr(TrackedNumber, f"__{_function.__name__}__", _unchanged(_function))
for _function in (operator.neg, operator.pos, abs, round):  # type: ignore[assignment]
    setattr(TrackedNumber, f"__{_function.__name__}__", _uncounted(_function))


class Run:
    """What the buffers, the numbers and the stand-ins of one interpreted run share."""

    def __init__(self, probe: Probe | None, names: list[str], output: StringIO | None) -> None:
        self.probe, self.names = probe, names  # those of the arguments
        self.output = output  # where it prints, if not to the screen
        self.is_muted = False  # nobody will read what it prints from now on
        self.is_in_parallel = False
        self.has_quoted = False  # it has turned data into text
        self.is_plain = False  # the kernel gets real arrays, of which nothing is heard
        self.number: Any = None
        self.widest = 1  # of the vectors so far
        self.effort = 0  # views made and calls to NumPy, which are far dearer than a line
        self._gaps: set[tuple[str, CodeType, int]] = set()
        if probe and probe.follows_data:
            self.number = type("float32", (TrackedNumber,), {"__slots__": (), "run": self, "listener": probe})
            # Each object holds a reference to its class, so these tell how many have come alive since.
            self._numbers, self._vectors = getrefcount(self.number), getrefcount(simd.Vector)
            self.few = self._numbers + self._vectors + _FEW_VECTORS  # together, too few to look at

    def follow(self, value: Any) -> Any:
        """`value` as data, if it is a float and data is being followed."""
        if not self.number or not isinstance(value, _FLOATS):
            return value
        datum = self.number()
        datum.plain = value
        return datum

    def computed(self, kind: str, operands: tuple, result: Any) -> Any:
        """Hear of an operation, and give back what the kernel should get for its result."""
        if kind == "lanes":
            self.leave_out("unfollowed")
            return result
        self.number.listener.computed(kind, operands, result)
        if type(result) is simd.Vector:
            self.widest = max(self.widest, len(result._lanes))
            return result
        return self.follow(result)

    def is_crowded(self) -> bool:
        """Whether more data is alive than registers could hold."""
        vectors = getrefcount(simd.Vector) - self._vectors
        registers = vectors * -(-self.widest // REGISTER_LANES) if vectors > _FEW_VECTORS else 0
        return getrefcount(self.number) - self._numbers + registers > REGISTERS

    def leave_out(self, kind: str, line: tuple[CodeType, int] | None = None) -> None:
        if self.probe and (gap := (kind, *(line or source.running_line()))) not in self._gaps:
            self._gaps.add(gap)
            self.probe.left_out.append(LeftOut(kind, source.place(*gap[1:])))


current: ContextVar[Run] = ContextVar("current")
