"""Proves that a kernel stays inside its buffers, by walking its syntax tree with intervals for indices.

Only the constructs listed here are followed. Any other ends the proof, so nothing is assumed to be harmless.
"""

import ast
import inspect
import math
import operator
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import partial, reduce
from numbers import Integral, Real
from types import FunctionType, ModuleType
from typing import Any

import numpy as np

from .. import simd
from ..core import source
from ..core.arguments import Operand, fit
from ..core.copies import undecorated
from ..core.memory import row_major, scratch_name
from ..engines import admit
from ..engines.standins import MAKERS
from ..errors import Shape, as_float32
from ..kernels.naming import Kernel
from .intervals import Interval, between, larger, smaller, turns

MAX_STEPS = 100_000  # expressions evaluated. It depends on how deeply loops nest, and not on their lengths.


@dataclass(frozen=True)
class Reach:
    """Every access to this buffer has an offset in `offsets`."""

    name: str
    size: int
    offsets: range = range(0)

    def __str__(self) -> str:
        used = f"offsets in [{self.offsets[0]}, {self.offsets[-1]}]" if self.offsets else "never touched"
        return f"{self.name}: {used}, size {self.size}"


@dataclass(frozen=True, repr=False)
class Proof:
    """True only if proved. False says that there is no proof, not that there is a bad access."""

    name: str
    buffers: tuple[Reach, ...]  # empty if the code could not be followed to its end
    reason: str  # why there is no proof, or ""

    def __bool__(self) -> bool:
        return not self.reason

    def __repr__(self) -> str:
        verdict = "proved. Every access stays inside its buffer." if self else f"not proved. {self.reason}"
        caveat = [] if self else ["The kernel may still be safe: ml.trace checks the accesses of a real run."]
        return "\n".join([f"{self.name}: {verdict}", *(f"  {reach}" for reach in self.buffers), *caveat])


def prove_bounds(kernel: Kernel, *args: Any) -> Proof:
    """Try to show, without running it, that `kernel` stays inside buffers of these sizes."""
    program = admit(kernel, args)
    form, given, _ = fit(program, args)
    values = [
        _argument(name, given[at], form.is_shaped) for name, at in zip(form.names, form.order, strict=True)
    ]
    prover = _Prover({value.memory: range(0) for value in values if isinstance(value, _Buffer)}, form.names)
    try:
        prover.call(_known(program.function), values, {})
    except (_CannotFollow, RecursionError) as error:
        what = "code nested this deeply" if isinstance(error, RecursionError) else error
        return Proof(program.name, (), f"The proof cannot follow {what}.{prover.where()}")
    return Proof(
        program.name,
        tuple(Reach(*memory, offsets) for memory, offsets in prover.reached.items()),
        prover.doubt,
    )


class _CannotFollow(Exception):
    """Its message completes the sentence "The proof cannot follow ..."."""


# A value is one of these six, an Interval, a tuple of values, a module or a function.


@dataclass(frozen=True)
class _Number:
    origin: str = "depends on data or on float arithmetic"


@dataclass(frozen=True)
class _Vector:
    width: int


@dataclass(frozen=True)
class _Buffer:
    """A view of a memory, which is known by its name and size."""

    memory: tuple[str, int]
    shape: Shape
    strides: Shape
    start: Interval

    @classmethod
    def whole(cls, name: str, shape: Shape, size: int) -> "_Buffer":
        return cls((name, size), shape, row_major(shape), Interval(0))


@dataclass(frozen=True)
class _Method:
    buffer: _Buffer
    name: str


@dataclass(frozen=True)
class _Range:
    start: Interval
    stop: Interval
    step: int


@dataclass(frozen=True)
class _Opaque:
    """Could be anything, so nothing may be done with it."""

    what: str


_ONE = Interval(1)
_CARRIED = _Number("is carried round a loop")
_UNSET = _Opaque("has no single value here")
_BUILT_IN: tuple = (
    range,
    reversed,
    len,
    min,
    max,
    sum,
    divmod,
    abs,
    int,
    float,
    np.float32,
    np.float64,
    print,
)
_BUILT_IN += (np.asarray, *MAKERS)
_WORDS = tuple(getattr(simd, name) for name in simd.__all__ if name != "Vector")
_RING = {ast.Add: operator.add, ast.Sub: operator.sub, ast.Mult: operator.mul}
_DIVISIONS = {ast.FloorDiv: operator.floordiv, ast.Mod: operator.mod}
_SIGNS = {ast.Lt: {-1}, ast.LtE: {-1, 0}, ast.Eq: {0}, ast.NotEq: {-1, 1}, ast.GtE: {0, 1}, ast.Gt: {1}}
_KINDS = {ast.While: "a while loop", ast.Slice: "a slice", ast.FunctionDef: "a function defined in a kernel"}


def _argument(name: str, value: Any, is_shaped: bool) -> Any:
    if isinstance(value, Real):
        return _known(int(value) if isinstance(value, Integral) else float(value))
    array = value if isinstance(value, np.ndarray) else as_float32(value, name)
    size = array.size + (len(value.pad) if isinstance(value, Operand) else 0)
    return _Buffer.whole(name, array.shape if is_shaped and array.ndim > 1 else (size,), size)


def _known(value: Any) -> Any:
    """A real object as a value. Types must match exactly, since a subclass can redefine arithmetic."""
    value = undecorated(value)
    if type(value) in (int, bool, np.int64):
        return _in_64_bits(Interval(int(value)))
    if type(value) in (float, np.float32, np.float64):
        return _Number()
    if type(value) is tuple:
        return tuple(map(_known, value))
    if type(value) in (FunctionType, ModuleType, partial) or any(value is known for known in _BUILT_IN):
        return value
    return _Opaque(f"is of type {type(value).__name__}")


def _attribute(owner: Any, name: str) -> Any:
    """None if it is not one that the proof knows."""
    if isinstance(owner, ModuleType):
        return _known(vars(owner)[name]) if name in vars(owner) else _Opaque("is not defined")
    if not isinstance(owner, _Buffer):
        return None
    if name in ("copy", "ravel", "reshape"):
        return _Method(owner, name)
    if name == "T":
        return _Buffer(owner.memory, owner.shape[::-1], owner.strides[::-1], owner.start)
    facts = {
        "shape": owner.shape,
        "size": math.prod(owner.shape),
        "ndim": len(owner.shape),
        "dtype": np.float32,
    }
    return _known(facts[name]) if name in facts else None


def _in_64_bits(value: Interval) -> Interval | _Number:
    """Past that, compiled code wraps round and Python does not."""
    return value if max(-value.low, value.high) < 2**63 else _Number("may not fit in 64 bits")


def _number(value: Any) -> _Number:
    if not isinstance(value, Interval | _Number):
        raise _CannotFollow("this use of something that is not a single number")
    return value if isinstance(value, _Number) else _Number()


def _whole(value: Any, role: str) -> Interval:
    if not isinstance(value, Interval):
        raise _CannotFollow(f"{role} that {_number(value).origin}")
    return value


def _exact(value: Any, role: str) -> int:
    if not _whole(value, role).is_exact:
        raise _CannotFollow(f"{role} that depends on a loop's index")
    return int(value.low)


def _arithmetic(op: type, x: Any, y: Any) -> Any:
    if isinstance(x, Interval) and isinstance(y, Interval):
        if op in _RING:
            return _in_64_bits(_RING[op](x, y))
        if op in _DIVISIONS and y.is_exact and y.low:
            return _DIVISIONS[op](x, y.low)
        return _Number("is not made with +, -, *, or with // or % by a constant other than 0")
    numbers = [_number(value) for value in (x, y) if not (isinstance(value, _Vector) and op in _RING)]
    if len(numbers) < 2:
        return x if isinstance(x, _Vector) else y
    return x if isinstance(x, _Number) else y


def _on_any_turn(value: Any) -> Any:
    """All that is assumed about a variable that a loop assigns: what kind of thing it is."""
    return _CARRIED if isinstance(value, Interval | _Number) else value if type(value) is _Vector else _UNSET


class _Prover:
    def __init__(self, reached: dict[tuple[str, int], range], arguments: list[str]) -> None:
        self.arguments = arguments
        self.reached, self.doubt, self.steps, self.line = reached, "", 0, 0
        self.definitions: dict[FunctionType, ast.FunctionDef | None] = {}
        self.active: tuple[FunctionType, ...] = ()
        self.function: Any = None  # the innermost of those
        self.names: dict[str, Any] = {}  # that function's local variables

    def where(self) -> str:
        return f"\n  {source.place(self.function.__code__, self.line)}" if self.function else ""

    def access(self, buffer: Any, index: Any, stride: Any = _ONE, width: int = 1) -> _Buffer | None:
        """Follow an index, each part against its own axis. With fewer parts than axes, it gives a row."""
        if not isinstance(buffer, _Buffer):
            raise _CannotFollow("indexing into something that is not a buffer")
        parts = [_whole(part, "an index") for part in (index if isinstance(index, tuple) else [index])]
        if not 0 < len(parts) <= len(buffer.shape):
            raise _CannotFollow(f"{len(parts)} indices into a buffer of shape {buffer.shape}")
        parts[-1] += _whole(stride, "a stride") * between(0, width - 1)
        name, offset = buffer.memory[0], buffer.start
        for axis, (part, size, step) in enumerate(zip(parts, buffer.shape, buffer.strides, strict=False)):
            offset += part * Interval(step)
            if (part.low < 0 or part.high >= size) and not self.doubt:
                doubt = f"found for {name} does not fit its size"
                if buffer.shape != buffer.memory[1:]:
                    doubt = f"[{part.low}, {part.high}] for an index of {name} does not fit an axis of {size}"
                self.doubt = f"The interval {doubt}.{self.where()}"
        if len(parts) < len(buffer.shape):
            return _Buffer(buffer.memory, buffer.shape[len(parts) :], buffer.strides[len(parts) :], offset)
        before = self.reached.get(buffer.memory) or [offset.low]
        self.reached[buffer.memory] = range(min(before[0], offset.low), max(before[-1], offset.high) + 1)
        return None

    def block(self, body: list[ast.stmt]) -> Any:
        """What these statements return, or None if they run to their end."""
        for node in body:
            self.line = node.lineno
            match node:
                case ast.Pass() | ast.Expr(ast.Constant()):
                    pass
                case ast.Expr(value):
                    self.value(value)
                case ast.Assert(test, None | ast.Constant()):
                    self.holds(test)  # and go on either way, since Python may be told to skip assertions
                case ast.Assign(targets, value):
                    result = self.value(value)
                    for target in targets:
                        self.assign(target, result)
                case ast.AnnAssign(ast.Name() as target, _, ast.expr() as value):
                    self.assign(target, self.value(value))
                case ast.AugAssign(target, op, value):
                    self.assign(target, _arithmetic(type(op), self.value(target), self.value(value)))
                case ast.Assert(test) if self.holds(test):
                    pass
                case ast.For(orelse=[]):
                    self.loop(node)
                case ast.If(test, yes, no):
                    if (result := self.block(yes if self.holds(test) else no)) is not None:
                        return result
                case ast.Return(value):
                    return self.value(value) if value else _known(None)
                case _:
                    raise _CannotFollow(_KINDS.get(type(node), "this kind of statement"))
        return None

    def loop(self, node: ast.For) -> None:
        """Walks the body from a state that covers every turn, and leaves that state behind."""
        if not (indices := self.turns(node.iter)):
            return
        stored = {n.id for n in ast.walk(node) if isinstance(n, ast.Name) and isinstance(n.ctx, ast.Store)}
        state = {name: _on_any_turn(value) if name in stored else value for name, value in self.names.items()}
        waiting = list(indices)
        while waiting:
            self.names, self.line = dict(state), node.lineno
            self.assign(node.target, waiting.pop(0))
            if self.block(node.body) is not None:
                raise _CannotFollow("a return from inside a loop")
            for name in stored & state.keys():
                if state[name] not in (_UNSET, _on_any_turn(self.names[name])):
                    state[name], waiting = _UNSET, list(indices)  # it changed kind: start again without it
        self.names = state

    def turns(self, node: ast.expr) -> list[Interval]:
        if not isinstance(values := self.value(node), _Range):
            raise _CannotFollow("a loop over anything but a range")
        return turns(values.start, values.stop, values.step)  # new counters: loops may share a range

    def holds(self, test: ast.expr) -> bool:
        match test:
            case ast.BoolOp(joint, parts):
                return (any if isinstance(joint, ast.Or) else all)(map(self.holds, parts))
            case ast.UnaryOp(ast.Not(), operand):
                return not self.holds(operand)
            case ast.Compare(left, [op, *ops], [right, *rights]) if ops:
                return self.holds(ast.Compare(left, [op], [right])) and self.holds(
                    ast.Compare(right, ops, rights)
                )
            case ast.Compare(left, [op], [right]) if type(op) in _SIGNS:
                gap = _whole(self.value(left), "a branch") - _whole(self.value(right), "a branch")
                wanted = _SIGNS[type(op)]
            case _:
                gap, wanted = _whole(self.value(test), "a branch"), _SIGNS[ast.NotEq]
        signs = set(range(np.sign(gap.low), np.sign(gap.high) + 1))
        if signs & wanted and signs - wanted:
            raise _CannotFollow("a branch that depends on a loop's index")
        return signs <= wanted

    def assign(self, target: ast.expr, value: Any) -> None:
        match target:
            case ast.Name(name) if name in self.names:
                self.names[name] = value
            case ast.Tuple(parts) if isinstance(value, tuple) and len(value) == len(parts):
                for part, item in zip(parts, value, strict=True):
                    self.assign(part, item)
            case ast.Subscript(buffer, index):
                if self.access(self.value(buffer), self.value(index)):
                    raise _CannotFollow("an assignment to a whole row")
                _number(value)
            case _:
                raise _CannotFollow("this assignment")

    def lookup(self, name: str) -> Any:
        if name in self.names:
            return self.names[name]
        with suppress(KeyError):  # not defined, or not yet
            return _known(source.outer_value(self.function, name))
        return _Opaque("is not defined")

    def value(self, node: ast.expr) -> Any:
        self.steps += 1
        if self.steps > MAX_STEPS:
            raise _CannotFollow(f"a kernel this intricate (it stops after {MAX_STEPS:,} steps)")
        result = self.evaluate(node)
        if isinstance(result, _Opaque) and not isinstance(node, ast.Call | ast.Constant):
            raise _CannotFollow(f"{ast.unparse(node)}, which {result.what}")
        return result

    def evaluate(self, node: ast.expr) -> Any:
        match node:
            case ast.Constant(constant):
                return _known(constant)
            case ast.Name(name):
                return self.lookup(name)
            case ast.Attribute(owner, name):
                if (found := _attribute(self.value(owner), name)) is not None:
                    return found
            case ast.Tuple(parts):
                return tuple(map(self.value, parts))
            case ast.BinOp(ast.List([item]), ast.Mult(), count):
                _number(self.value(item))
                return self.allocate(self.value(count))
            case ast.BinOp(left, op, right):
                return _arithmetic(type(op), self.value(left), self.value(right))
            case ast.UnaryOp(ast.USub(), operand):
                return _arithmetic(ast.Sub, Interval(0), self.value(operand))
            case ast.IfExp(test, yes, no):
                return self.value(yes if self.holds(test) else no)
            case ast.Subscript(owner, index):
                return self.element(self.value(owner), self.value(index))
            case ast.Call(
                callee, [ast.GeneratorExp(term, [ast.comprehension(ast.Name(name), over, [])])], []
            ):
                if self.value(callee) is sum:
                    outer = self.names
                    for turn in self.turns(over):
                        self.names = outer | {name: turn}
                        _number(self.value(term))
                    self.names = outer
                    return _Number()
            case ast.Call(callee, parts, keywords) if all(keyword.arg for keyword in keywords):
                args: list[Any] = []
                for part in parts:
                    items = self.value(part.value) if isinstance(part, ast.Starred) else (self.value(part),)
                    if not isinstance(items, tuple):
                        raise _CannotFollow("unpacking anything but a tuple")
                    args += items
                named = {str(keyword.arg): self.value(keyword.value) for keyword in keywords}
                return self.call(self.value(callee), args, named)
        raise _CannotFollow(_KINDS.get(type(node)) or ast.unparse(node))

    def element(self, owner: Any, index: Any) -> Any:
        if isinstance(owner, tuple) and -len(owner) <= _exact(index, "a place in a tuple") < len(owner):
            return owner[index.low]
        if not (isinstance(owner, _Vector) and 0 <= _whole(index, "a lane").low <= index.high < owner.width):
            return self.access(owner, index) or _Number()
        return _Number()

    def allocate(self, sizes: Any) -> _Buffer:
        shape = tuple(
            max(_exact(size, "a size"), 0) for size in (sizes if isinstance(sizes, tuple) else [sizes])
        )
        name = scratch_name(source.place(self.function.__code__, self.line), self.arguments)
        buffer = _Buffer.whole(name, shape, math.prod(shape))
        self.reached.setdefault(buffer.memory, range(0))
        return buffer

    def method(self, buffer: _Buffer, name: str, args: list) -> _Buffer:
        if name == "copy" and not args:
            copied = self.allocate(_known(buffer.shape))
            for each in (buffer, copied) if 0 not in buffer.shape else ():
                self.access(each, tuple(between(0, size - 1) for size in buffer.shape))
            return copied
        sizes = args[0] if len(args) == 1 and isinstance(args[0], tuple) else args or [Interval(-1)]
        shape, count = tuple(_exact(size, "a size") for size in sizes), math.prod(buffer.shape)
        shape = tuple(count // (-math.prod(shape) or 1) if size == -1 else size for size in shape)
        if buffer.strides != row_major(buffer.shape) or math.prod(shape) != count or min(shape) < 0:
            raise _CannotFollow(f"this call to {name}")
        return _Buffer(buffer.memory, shape, row_major(shape), buffer.start)

    def call(self, function: Any, args: list, keywords: dict[str, Any]) -> Any:
        if isinstance(function, partial):
            given = {name: _known(value) for name, value in function.keywords.items()}
            return self.call(_known(function.func), [*map(_known, function.args), *args], given | keywords)
        if isinstance(function, _Method) and not keywords:
            return self.method(function.buffer, function.name, args)
        if (
            any(function is maker for maker in MAKERS)
            and args
            and keywords.keys() <= {"dtype"}
            and self.function
        ):
            is_like = function.__name__.endswith("_like") and isinstance(args[0], _Buffer)
            return self.allocate(_known(args[0].shape) if is_like else args[0])
        if not isinstance(function, FunctionType):
            if keywords or not callable(function):
                raise _CannotFollow("a call to anything but a plain function")
            return self.built_in(function, args)
        parameters = _bind(function, args, keywords)
        if function in _WORDS and self.function:
            return self.vector_word(function.__name__, **parameters)
        code = function.__code__
        if function not in self.definitions:
            self.definitions[function] = source.verified_definition(function)
        if (definition := self.definitions[function]) is None:
            raise _CannotFollow(f"{code.co_name}, whose source is missing or is not that of the code it runs")
        if function in self.active:
            raise _CannotFollow("a function that calls itself")
        caller = self.function, self.active, self.names, self.line
        self.active = (*self.active, function)
        self.function, self.names = function, dict.fromkeys(code.co_varnames + code.co_cellvars, _UNSET)
        self.names |= parameters
        result = self.block(definition.body)
        self.function, self.active, self.names, self.line = caller
        return _known(None) if result is None else result

    def built_in(self, function: Callable, args: list) -> Any:
        match function.__name__, args:
            case "range", [_] | [_, _] | [_, _, _]:
                start, stop, step = [*([Interval(0)] if len(args) == 1 else []), *args, _ONE][:3]
                if by := _exact(step, "a step"):
                    return _Range(_whole(start, "a loop's start"), _whole(stop, "a loop's end"), by)
            case ("reversed", [_Range() as same]) | ("int", [Interval() as same]):
                return same
            case "asarray", [_Buffer() as buffer]:
                return buffer
            case "print", _ if all(isinstance(value, Interval | _Number) for value in args):
                return _known(None)
            case "len", [_Buffer(_, (size, *_)) | _Vector(size)]:
                return Interval(size)
            case "divmod", [x, y]:
                return _arithmetic(ast.FloorDiv, x, y), _arithmetic(ast.Mod, x, y)
            case "min" | "max", [_, _, *_]:
                unknown = [_number(value) for value in args if not isinstance(value, Interval)]
                return unknown[0] if unknown else reduce(smaller if function is min else larger, args)
            case "abs" | "int" | "float" | "float32" | "float64", [x]:
                return _number(x)
        raise _CannotFollow(f"this call to {function.__name__}")

    def vector_word(self, word: str, **given: Any) -> Any:
        if word == "prefetch":
            return _known(None)
        if word == "scratch" and isinstance(given["like"], _Buffer):
            return self.allocate(given["size"])
        vector = _Vector(_exact(given["width"], "a width")) if "width" in given else [*given.values()][-1]
        if not (isinstance(vector, _Vector) and 0 < vector.width <= simd.MAX_WIDTH):
            raise _CannotFollow(f"this call to {word}, which needs a vector of 1 to {simd.MAX_WIDTH} lanes")
        place = given.get("start"), given.get("stride", _ONE), vector.width
        if "buffer" in given and (isinstance(place[0], tuple) or self.access(given["buffer"], *place)):
            raise _CannotFollow(f"{word} on a buffer that has rows")
        return _Number() if word == "lane_sum" else _known(None) if word in ("store", "scatter") else vector


def _bind(function: FunctionType, args: list, keywords: dict[str, Any]) -> dict[str, Any]:
    # A bare copy, because a decorator can make a function report another's signature.
    defaults = _known(function.__defaults__ or ())
    bare = FunctionType(function.__code__, {}, None, defaults, function.__closure__)
    bare.__kwdefaults__ = {name: _known(value) for name, value in (function.__kwdefaults__ or {}).items()}
    try:
        bound = inspect.signature(bare).bind(*args, **keywords)
    except TypeError as error:
        raise _CannotFollow(f"this call to {bare.__name__} ({error})") from None
    bound.apply_defaults()
    return {name: _known({}) if isinstance(value, dict) else value for name, value in bound.arguments.items()}
