"""Proves that a kernel stays inside its buffers, by walking its syntax tree with intervals for indices.

Only the constructs listed here are followed. Any other ends the proof, so nothing is assumed to be harmless.
"""

import ast
import inspect
import math
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import partial, reduce
from types import FunctionType
from typing import Any

import numpy as np

from ... import simd
from ...kernels.naming import Kernel
from ...view import row_major
from .. import engines
from ..analysis import source
from ..analysis.memory import MAKERS, scratch_name
from ..analysis.program import analyse
from .intervals import Interval, between, larger, smaller, turns
from .proof_values import (
    OF_DATA,
    ONE,
    UNSET,
    Buffer,
    CannotFollow,
    Method,
    Number,
    Opaque,
    Range,
    Vector,
    arithmetic,
    as_exact,
    as_number,
    as_whole,
    attribute_of,
    from_argument,
    known,
    on_any_turn,
)

_WORDS = tuple(getattr(simd, name) for name in simd.__all__ if name != "Vector")
_SIGNS = {ast.Lt: {-1}, ast.LtE: {-1, 0}, ast.Eq: {0}, ast.NotEq: {-1, 1}, ast.GtE: {0, 1}, ast.Gt: {1}}
_KINDS = {ast.While: "a while loop", ast.Slice: "a slice", ast.FunctionDef: "a function defined in a kernel"}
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
    program = analyse(kernel)
    form = engines.bind_arguments(program, args)
    values = [from_argument(name, value, form.is_shaped) for name, value in form.given.items()]
    prover = _Prover({value.memory: range(0) for value in values if isinstance(value, Buffer)}, form.names)
    try:
        prover.call(known(program.function), values, {})
    except (CannotFollow, RecursionError) as error:
        what = "code nested this deeply" if isinstance(error, RecursionError) else error
        return Proof(program.name, (), f"The proof cannot follow {what}.{prover.where()}")
    return Proof(
        program.name,
        tuple(Reach(*memory, offsets) for memory, offsets in prover.reached.items()),
        prover.doubt,
    )


class _Prover:
    def __init__(self, reached: dict[tuple[str, int], range], arguments: list[str]) -> None:
        self.arguments = arguments
        self.reached, self.doubt, self.steps, self.line = reached, "", 0, 0
        self.definitions: dict[FunctionType, ast.FunctionDef | None] = {}
        self.active: tuple[FunctionType, ...] = ()  # the calls under way
        self.function: Any = None  # the innermost of those
        self.names: dict[str, Any] = {}  # that function's local variables

    def where(self) -> str:
        return f"\n  {source.place(self.function.__code__, self.line)}" if self.function else ""

    def access(self, buffer: Any, index: Any, stride: Any = ONE, width: int = 1) -> Buffer | None:
        """Follow an index, each part against its own axis. With fewer parts than axes, it gives a row."""
        if not isinstance(buffer, Buffer):
            raise CannotFollow("indexing into something that is not a buffer")
        parts = [as_whole(part, "an index") for part in (index if isinstance(index, tuple) else [index])]
        if not 0 < len(parts) <= len(buffer.shape):
            raise CannotFollow(f"{len(parts)} indices into a buffer of shape {buffer.shape}")
        parts[-1] += as_whole(stride, "a stride") * between(0, width - 1)
        name, offset = buffer.memory[0], buffer.start
        for axis, (part, size, step) in enumerate(zip(parts, buffer.shape, buffer.strides, strict=False)):
            offset += part * Interval(step)
            if (part.low < 0 or part.high >= size) and not self.doubt:
                doubt = f"found for {name} does not fit its size"
                if buffer.shape != buffer.memory[1:]:
                    doubt = f"[{part.low}, {part.high}] for an index of {name} does not fit an axis of {size}"
                self.doubt = f"The interval {doubt}.{self.where()}"
        if len(parts) < len(buffer.shape):
            return Buffer(buffer.memory, buffer.shape[len(parts) :], buffer.strides[len(parts) :], offset)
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
                    self.assign(target, arithmetic(type(op), self.value(target), self.value(value)))
                case ast.Assert(test) if self.holds(test):
                    pass
                case ast.For(orelse=[]):
                    self.loop(node)
                case ast.If(test, yes, no):
                    if (result := self.block(yes if self.holds(test) else no)) is not None:
                        return result
                case ast.Return(value):
                    return self.value(value) if value else known(None)
                case _:
                    raise CannotFollow(_KINDS.get(type(node), "this kind of statement"))
        return None

    def loop(self, node: ast.For) -> None:
        """Walks the body from a state that covers every turn, and leaves that state behind."""
        if not (indices := self.turns(node.iter)):
            return
        stored = {n.id for n in ast.walk(node) if isinstance(n, ast.Name) and isinstance(n.ctx, ast.Store)}
        state = {name: on_any_turn(value) if name in stored else value for name, value in self.names.items()}
        waiting = list(indices)
        while waiting:
            self.names, self.line = dict(state), node.lineno
            self.assign(node.target, waiting.pop(0))
            if self.block(node.body) is not None:
                raise CannotFollow("a return from inside a loop")
            for name in stored & state.keys():
                if state[name] not in (UNSET, on_any_turn(self.names[name])):
                    state[name], waiting = UNSET, list(indices)  # it changed kind: start again without it
        self.names = state

    def turns(self, node: ast.expr) -> list[Interval]:
        if not isinstance(values := self.value(node), Range):
            raise CannotFollow("a loop over anything but a range")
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
                gap = as_whole(self.value(left), "a branch") - as_whole(self.value(right), "a branch")
                wanted = _SIGNS[type(op)]
            case _:
                gap, wanted = as_whole(self.value(test), "a branch"), _SIGNS[ast.NotEq]
        signs = set(range(np.sign(gap.low), np.sign(gap.high) + 1))
        if signs & wanted and signs - wanted:
            raise CannotFollow("a branch that depends on a loop's index")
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
                    raise CannotFollow("an assignment to a whole row")
                as_number(value)
            case _:
                raise CannotFollow("this assignment")

    def lookup(self, name: str) -> Any:
        if name in self.names:
            return self.names[name]
        with suppress(KeyError):  # not defined, or not yet
            return known(source.outer_value(self.function, name))
        return Opaque("is not defined")

    def value(self, node: ast.expr) -> Any:
        self.steps += 1
        if self.steps > MAX_STEPS:
            raise CannotFollow(f"a kernel this intricate (it stops after {MAX_STEPS:,} steps)")
        result = self.evaluate(node)
        if isinstance(result, Opaque) and not isinstance(node, ast.Call | ast.Constant):
            raise CannotFollow(f"{ast.unparse(node)}, which {result.what}")
        return result

    def evaluate(self, node: ast.expr) -> Any:
        match node:
            case ast.Constant(constant):
                return known(constant)
            case ast.Name(name):
                return self.lookup(name)
            case ast.Attribute(owner, name):
                if (found := attribute_of(self.value(owner), name)) is not None:
                    return found
            case ast.Tuple(parts):
                return tuple(map(self.value, parts))
            case ast.BinOp(ast.List([item]), ast.Mult(), count):
                as_number(self.value(item))
                return self.allocate(self.value(count))
            case ast.BinOp(left, op, right):
                return arithmetic(type(op), self.value(left), self.value(right))
            case ast.UnaryOp(ast.USub(), operand):
                return arithmetic(ast.Sub, Interval(0), self.value(operand))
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
                        as_number(self.value(term))
                    self.names = outer
                    return Number()
            case ast.Call(callee, parts, keywords) if all(keyword.arg for keyword in keywords):
                args: list[Any] = []
                for part in parts:
                    items = self.value(part.value) if isinstance(part, ast.Starred) else (self.value(part),)
                    if not isinstance(items, tuple):
                        raise CannotFollow("unpacking anything but a tuple")
                    args += items
                named = {str(keyword.arg): self.value(keyword.value) for keyword in keywords}
                return self.call(self.value(callee), args, named)
        raise CannotFollow(_KINDS.get(type(node)) or ast.unparse(node))

    def element(self, owner: Any, index: Any) -> Any:
        if isinstance(owner, tuple) and -len(owner) <= as_exact(index, "a place in a tuple") < len(owner):
            return owner[index.low]
        if not (isinstance(owner, Vector) and 0 <= as_whole(index, "a lane").low <= index.high < owner.width):
            return self.access(owner, index) or Number()
        return Number()

    def allocate(self, sizes: Any) -> Buffer:
        shape = tuple(
            max(as_exact(size, "a size"), 0) for size in (sizes if isinstance(sizes, tuple) else [sizes])
        )
        name = scratch_name(source.place(self.function.__code__, self.line), self.arguments)
        buffer = Buffer.whole(name, shape, math.prod(shape))
        self.reached.setdefault(buffer.memory, range(0))
        return buffer

    def method(self, buffer: Buffer, name: str, args: list) -> Buffer:
        if name == "copy" and not args:
            copied = self.allocate(known(buffer.shape))
            for each in (buffer, copied) if 0 not in buffer.shape else ():
                self.access(each, tuple(between(0, size - 1) for size in buffer.shape))
            return copied
        sizes = args[0] if len(args) == 1 and isinstance(args[0], tuple) else args or [Interval(-1)]
        shape, count = tuple(as_exact(size, "a size") for size in sizes), math.prod(buffer.shape)
        shape = tuple(count // (-math.prod(shape) or 1) if size == -1 else size for size in shape)
        if buffer.strides != row_major(buffer.shape) or math.prod(shape) != count or min(shape) < 0:
            raise CannotFollow(f"this call to {name}")
        return Buffer(buffer.memory, shape, row_major(shape), buffer.start)

    def call(self, function: Any, args: list, keywords: dict[str, Any]) -> Any:
        if isinstance(function, partial):
            given = {name: known(value) for name, value in function.keywords.items()}
            return self.call(known(function.func), [*map(known, function.args), *args], given | keywords)
        if isinstance(function, Method) and not keywords:
            return self.method(function.buffer, function.name, args)
        if (
            any(function is maker for maker in MAKERS)
            and args
            and keywords.keys() <= {"dtype"}
            and self.function
        ):
            is_like = function.__name__.endswith("_like") and isinstance(args[0], Buffer)
            return self.allocate(known(args[0].shape) if is_like else args[0])
        if not isinstance(function, FunctionType):
            if keywords or not callable(function):
                raise CannotFollow("a call to anything but a plain function")
            return self.built_in(function, args)
        parameters = _bind(function, args, keywords)
        if function in _WORDS and self.function:
            return self.vector_word(function.__name__, **parameters)
        code = function.__code__
        if function not in self.definitions:
            self.definitions[function] = source.verified_definition(function)
        if (definition := self.definitions[function]) is None:
            raise CannotFollow(f"{code.co_name}, whose source is missing or is not that of the code it runs")
        if function in self.active:
            raise CannotFollow("a function that calls itself")
        caller = self.function, self.active, self.names, self.line
        self.active = (*self.active, function)
        self.function, self.names = function, dict.fromkeys(code.co_varnames + code.co_cellvars, UNSET)
        self.names |= parameters
        result = self.block(definition.body)
        self.function, self.active, self.names, self.line = caller
        return known(None) if result is None else result

    def built_in(self, function: Callable, args: list) -> Any:
        if any(function is each for each in OF_DATA) and len(args) == getattr(function, "nin", len(args)):
            numbers = [as_number(value) for value in args]
            return numbers[0] if numbers else Number()
        match function.__name__, args:
            case "range", [_] | [_, _] | [_, _, _]:
                start, stop, step = [*([Interval(0)] if len(args) == 1 else []), *args, ONE][:3]
                if by := as_exact(step, "a step"):
                    return Range(as_whole(start, "a loop's start"), as_whole(stop, "a loop's end"), by)
            case ("reversed", [Range() as same]) | ("int", [Interval() as same]):
                return same
            case "shape", [Buffer() as buffer]:
                return known(buffer.shape)
            case "result_type", _:
                return np.float32
            case "asarray", [Buffer() as buffer]:
                return buffer
            case "print", _ if all(isinstance(value, Interval | Number) for value in args):
                return known(None)
            case "len", [Buffer(_, (size, *_)) | Vector(size)]:
                return Interval(size)
            case "divmod", [x, y]:
                return arithmetic(ast.FloorDiv, x, y), arithmetic(ast.Mod, x, y)
            case "min" | "max", [_, _, *_]:
                unknown = [as_number(value) for value in args if not isinstance(value, Interval)]
                return unknown[0] if unknown else reduce(smaller if function is min else larger, args)
            case "abs" | "int" | "float" | "float32" | "float64", [x]:
                return as_number(x)
        raise CannotFollow(f"this call to {function.__name__}")

    def vector_word(self, word: str, **given: Any) -> Any:
        if word == "prefetch":
            return known(None)
        if word == "scratch" and isinstance(given["like"], Buffer):
            return self.allocate(given["size"])
        vector = Vector(as_exact(given["width"], "a width")) if "width" in given else [*given.values()][-1]
        if not (isinstance(vector, Vector) and 0 < vector.width <= simd.MAX_WIDTH):
            raise CannotFollow(f"this call to {word}, which needs a vector of 1 to {simd.MAX_WIDTH} lanes")
        place = given.get("start"), given.get("stride", ONE), vector.width
        if "buffer" in given and (isinstance(place[0], tuple) or self.access(given["buffer"], *place)):
            raise CannotFollow(f"{word} on a buffer that has rows")
        return Number() if word == "lane_sum" else known(None) if word in ("store", "scatter") else vector


def _bind(function: FunctionType, args: list, keywords: dict[str, Any]) -> dict[str, Any]:
    # A bare copy, because a decorator can make a function report another's signature.
    defaults = known(function.__defaults__ or ())
    bare = FunctionType(function.__code__, {}, None, defaults, function.__closure__)
    bare.__kwdefaults__ = {name: known(value) for name, value in (function.__kwdefaults__ or {}).items()}
    try:
        bound = inspect.signature(bare).bind(*args, **keywords)
    except TypeError as error:
        raise CannotFollow(f"this call to {bare.__name__} ({error})") from None
    bound.apply_defaults()
    return {name: known({}) if isinstance(value, dict) else value for name, value in bound.arguments.items()}
