"""Tells arithmetic on data from arithmetic on indices, by wrapping each number that a kernel reads.

Arithmetic on a wrapped number is reported to the probe, and gives another wrapped number. A value can leave
its wrapper only through a method here, so what becomes of it is either counted or noted as left out.
"""

import operator
from collections.abc import Callable
from typing import Any, ClassVar, Protocol, SupportsIndex

import numpy as np
from numpy.typing import DTypeLike

from ..probe import Probe

NUMBERS = (np.number, float, int, np.bool_)
INTEGERS = (int, np.integer)
# The attributes that give no data away.
_DESCRIPTIONS = {"dtype", "is_integer", "itemsize", "nbytes", "ndim", "shape", "size"}


class DataTracker(Protocol):
    """What a tracked number needs of its run. `RunState` provides it."""

    has_formatted_data: bool

    def track(self, value: object) -> object: ...
    def tracked(self, value: object) -> object: ...
    def computed(self, kind: str, operands: tuple[object, ...], result: object) -> object: ...
    def leave_out(self, kind: str) -> None: ...


class TrackedNumber:
    """A number that came from a buffer. Each run makes a subclass, which sets `tracker` and `probe`.

    There is no `__init__`, to save a call for each number: whoever makes one sets its `plain`.
    """

    __slots__ = ("plain",)
    plain: Any  # the number itself
    tracker: ClassVar[DataTracker]
    probe: ClassVar[Probe]

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        """Make `isinstance(x, np.float32)` as true as it is in a run that counts nothing.

        A real subclass of float32 would pass too, but C code would read its value without calling any method
        here, and the work would go uncounted. `isinstance` also asks `__class__`, while `type` does not.
        """
        return type(self.plain)

    def __float__(self) -> float:
        self.tracker.leave_out("unfollowed")
        return float(self.plain)

    def __int__(self) -> int:
        """The kernel's own `int` is replaced, so this is NumPy or C, which is taking the number away."""
        if isinstance(self.plain, INTEGERS):
            self.tracker.leave_out("unfollowed")
        return int(self.plain)

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> np.ndarray:
        self.tracker.leave_out("unfollowed")
        return np.asarray(self.plain, dtype)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: object, **options: Any) -> object:
        if any(hasattr(x, "read_lanes") for x in (*inputs, *options.get("out", ()))):
            return NotImplemented  # one is a CheckedArray, which NumPy will ask next
        if ufunc is np.square and not options:
            return self**2
        operands = tuple(map(plain, inputs))
        result = getattr(ufunc, method)(*operands, **options)
        if isinstance(result, np.number):
            return self.tracker.computed(ufunc.__name__, operands, result)
        if not isinstance(result, np.bool_):
            self.tracker.leave_out("whole arrays")
        return result

    def __divmod__(self, other: object) -> tuple[object, object]:
        return operator.floordiv(self, other), operator.mod(self, other)

    def __rdivmod__(self, other: object) -> tuple[object, object]:
        return operator.floordiv(other, self), operator.mod(other, self)

    def __pow__(self, power: float, modulus: int | None = None) -> object:
        if modulus is not None:
            return self.tracker.tracked(pow(self.plain, plain(power), plain(modulus)))
        if plain(power) == 2:
            return operator.mul(self, self)  # a square counts as one multiplication
        return np.power(self, power)

    def __rpow__(self, base: float) -> object:
        return np.power(base, self)

    def __deepcopy__(self, _memo: object) -> "TrackedNumber":
        return self

    def __reduce_ex__(self, protocol: SupportsIndex) -> str | tuple[object, ...]:
        self.tracker.leave_out("unfollowed")
        return self.plain.__reduce_ex__(protocol)

    def __format__(self, spec: str) -> str:
        self.tracker.has_formatted_data = True
        return format(self.plain, spec)

    def __repr__(self) -> str:
        return format(self)

    def item(self) -> object:
        return self.tracker.tracked(self.plain.item() if isinstance(self.plain, np.generic) else self.plain)

    def astype(self, dtype: DTypeLike) -> object:
        return self.tracker.track(self.plain.astype(dtype))

    def _forwarded(self, name: str) -> object:
        attribute = getattr(self.plain, name)
        if name not in _DESCRIPTIONS:
            self.tracker.leave_out("unfollowed")
        return attribute


def plain(value: object) -> Any:
    """The number inside a tracked number, and anything else as it is."""
    return value.plain if isinstance(value, TrackedNumber) else value


def forward_attributes(wrapper: type, real: type) -> None:
    """For each public attribute of `real` that `wrapper` lacks, add a property that calls `_forwarded(name)`.

    `__getattr__` would do the same, but a class that has one is slower to give all its other attributes.
    """
    for name in set(dir(real)) - set(dir(wrapper)):
        if not name.startswith("_"):
            setattr(wrapper, name, property(operator.methodcaller("_forwarded", name)))


def _counted(kind: str, function: Callable[..., object], *, is_reflected: bool) -> Callable[..., object]:
    """A method for an arithmetic operator. A reflected one, such as `__rsub__`, has `self` on the right."""

    def method(self: TrackedNumber, other: object) -> object:
        result = type(self)()
        if type(other) is type(self):
            other = other.plain
        elif not isinstance(other, NUMBERS):
            return NotImplemented
        result.plain = function(other, self.plain) if is_reflected else function(self.plain, other)
        counts = self.probe.arithmetic_counts
        if counts is None:
            operands = (other, self.plain) if is_reflected else (self.plain, other)
            self.probe.computed(kind, operands, result.plain)
        else:
            counts[kind] += 1
        return result

    return method


def _untracked(function: Callable[..., object]) -> Callable[..., object]:
    """A method that gives an index or a truth value, and so carries no data away."""
    return lambda self, *args: function(self.plain, *map(plain, args))


def _uncounted(function: Callable[..., object]) -> Callable[..., object]:
    """A method that gives data, by an operation that no count includes."""

    def method(self: TrackedNumber, *args: object) -> object:
        self.probe.evaluating(function, (self.plain, *args))
        result = function(self.plain, *args)
        return self.tracker.tracked(result) if isinstance(self.plain, int) else self.tracker.track(result)

    return method


def _add_operators() -> None:
    kinds = {"add": "add", "sub": "subtract", "mul": "multiply"}
    kinds |= dict.fromkeys(["truediv", "floordiv", "mod"], "divide")
    kinds |= {name: name for name in ("and", "or", "xor", "lshift", "rshift")}
    for name, kind in kinds.items():
        function = getattr(operator, f"__{name}__")
        setattr(TrackedNumber, f"__{name}__", _counted(kind, function, is_reflected=False))
        setattr(TrackedNumber, f"__r{name}__", _counted(kind, function, is_reflected=True))
    for name in ("lt", "le", "eq", "ne", "ge", "gt", "getitem", "index"):
        setattr(TrackedNumber, f"__{name}__", _untracked(getattr(operator, name)))
    for conversion in (bool, hash):
        setattr(TrackedNumber, f"__{conversion.__name__}__", _untracked(conversion))
    for function in (operator.neg, operator.pos, operator.invert, abs, round):
        setattr(TrackedNumber, f"__{function.__name__}__", _uncounted(function))


forward_attributes(TrackedNumber, np.float64)
forward_attributes(TrackedNumber, np.int64)
_add_operators()
