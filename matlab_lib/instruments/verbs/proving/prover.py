"""Walks a kernel's syntax tree as an interpreter would, but with an interval for each whole number.

A loop's body is walked only a few times, with intervals that cover all the values of its index. Only the
constructs listed here are followed. Any other ends the proof, so nothing is assumed to be harmless.
"""

import ast
import inspect
import math
from dataclasses import dataclass, replace
from functools import partial
from types import CodeType, FunctionType

import numpy as np

from .... import simd
from ....errors import Shape
from ....view import row_major
from ...analysis import source
from ...analysis.memory import ARRAY_MAKERS, scratch_name
from .intervals import Interval, between, covering
from .values import (
    NONE,
    ONE,
    UNSET,
    Allocation,
    BufferView,
    CannotFollow,
    Method,
    Opaque,
    Range,
    SomeNumber,
    SomeVector,
    Value,
    arithmetic,
    as_exact,
    as_number,
    as_whole,
    attribute_of,
    built_in_result,
    dense_strides,
    in_any_iteration,
    known,
)

MAX_STEPS = 100_000  # expressions evaluated. It depends on how deeply loops nest, and not on their lengths

_SIMD_WORDS = tuple(getattr(simd, name) for name in simd.__all__ if name != "Vector")
# For each comparison, the signs of `left - right` for which it is true.
_SIGNS = {ast.Lt: {-1}, ast.LtE: {-1, 0}, ast.Eq: {0}, ast.NotEq: {-1, 1}, ast.GtE: {0, 1}, ast.Gt: {1}}
_IN_WORDS = {
    ast.While: "a while loop",
    ast.Slice: "a slice",
    ast.FunctionDef: "a function defined in a kernel",
}


@dataclass
class _Activation:
    """A call that is under way."""

    function: FunctionType
    names: dict[str, Value]  # its local variables
    line: int


@dataclass(frozen=True)
class _IndexSite:
    """The indices that one source line uses for one axis of a buffer."""

    code: CodeType
    line: int
    allocation: Allocation
    shape: Shape
    axis: int


class Prover:
    def __init__(self, arguments: dict[str, Value]) -> None:
        buffers = [value for value in arguments.values() if isinstance(value, BufferView)]
        self.reached = {buffer.allocation: range(0) for buffer in buffers}  # the offsets that may be touched
        self._spans: dict[_IndexSite, Interval] = {}  # all the values that each index may take
        self._misfit_site: _IndexSite | None = None  # the first whose interval was not inside its axis
        self._argument_names = list(arguments)
        self._calls: list[_Activation] = []
        self._definitions: dict[FunctionType, ast.FunctionDef | None] = {}
        self._steps = 0

    @property
    def _current(self) -> _Activation:
        return self._calls[-1]

    def where(self) -> str:
        """The source line that the walk has come to, as the end of a message."""
        if not self._calls:
            return ""
        return f"\n  {source.place(self._current.function.__code__, self._current.line)}"

    # Memory

    def access(self, buffer: Value, index: Value, stride: Value = ONE, width: int = 1) -> BufferView | None:
        """Follow an index, each part against its own axis. With fewer parts than axes, it gives a row."""
        if not isinstance(buffer, BufferView):
            raise CannotFollow("indexing into something that is not a buffer")
        parts = [as_whole(part, "an index") for part in (index if isinstance(index, tuple) else [index])]
        if not 0 < len(parts) <= len(buffer.shape):
            raise CannotFollow(f"{len(parts)} indices into a buffer of shape {buffer.shape}")
        parts[-1] += as_whole(stride, "a stride") * between(0, width - 1)  # to cover each lane of a vector
        offset = buffer.start
        for axis, (part, step) in enumerate(zip(parts, buffer.strides, strict=False)):
            offset += part * Interval(step)
            self.note_index(buffer, axis, part)
        if len(parts) < len(buffer.shape):
            rest = slice(len(parts), None)
            return BufferView(buffer.allocation, buffer.shape[rest], buffer.strides[rest], offset)
        low, high = offset.low, offset.high
        if before := self.reached.get(buffer.allocation):
            low, high = min(low, before[0]), max(high, before[-1])
        self.reached[buffer.allocation] = range(low, high + 1)
        return None

    def note_index(self, buffer: BufferView, axis: int, index: Interval) -> None:
        """A loop's body is walked once for each of several intervals, so these have to be joined."""
        code, line = self._current.function.__code__, self._current.line
        site = _IndexSite(code, line, buffer.allocation, buffer.shape, axis)
        before = self._spans.get(site, index)
        self._spans[site] = between(min(before.low, index.low), max(before.high, index.high))
        if index.low < 0 or index.high >= buffer.shape[axis]:
            self._misfit_site = self._misfit_site or site

    @property
    def first_misfit(self) -> str:
        """A sentence on the first index whose interval is not inside its axis, or "" if all are."""
        site = self._misfit_site
        if site is None:
            return ""
        name, span, size = site.allocation.name, self._spans[site], site.shape[site.axis]
        if site.shape == (site.allocation.size,):
            misfit = f"found for {name} does not fit its size"
        else:
            misfit = f"[{span.low}, {span.high}] for an index of {name} does not fit an axis of {size}"
        return f"The interval {misfit}.\n  {source.place(site.code, site.line)}"

    def allocate(self, sizes: Value, *, by_columns: bool = False) -> BufferView:
        sizes = sizes if isinstance(sizes, tuple) else (sizes,)
        shape = tuple(max(as_exact(size, "a size"), 0) for size in sizes)
        made_at = source.place(self._current.function.__code__, self._current.line)
        buffer = BufferView.whole(scratch_name(made_at, self._argument_names), shape, math.prod(shape))
        self.reached.setdefault(buffer.allocation, range(0))
        return replace(buffer, strides=dense_strides(shape, by_columns))

    def copied(self, buffer: BufferView, *, by_columns: bool) -> BufferView:
        copy = self.allocate(known(buffer.shape), by_columns=by_columns)
        if 0 not in buffer.shape:
            for each in buffer, copy:
                self.access(each, tuple(between(0, size - 1) for size in buffer.shape))
        return copy

    # Statements

    def block(self, body: list[ast.stmt]) -> Value | None:
        """What these statements return, or None if they run to their end."""
        for node in body:
            self._current.line = node.lineno
            match node:
                case ast.Pass() | ast.Expr(ast.Constant()):
                    pass
                case ast.Expr(value):
                    self.value(value)
                case ast.Assert(test, None | ast.Constant()):
                    self.holds(test)  # and go on either way, since Python may be told to skip assertions
                case ast.Assert(test) if self.holds(test):  # so its message is never worked out
                    pass
                case ast.Assign(targets, value):
                    assigned = self.value(value)
                    for target in targets:
                        self.assign(target, assigned)
                case ast.AnnAssign(ast.Name() as target, _, ast.expr() as value):
                    self.assign(target, self.value(value))
                case ast.AugAssign(target, op, value):
                    self.assign(target, arithmetic(type(op), self.value(target), self.value(value)))
                case ast.For(orelse=[]):
                    self.loop(node)
                case ast.If(test, yes, no):
                    returned = self.block(yes if self.holds(test) else no)
                    if returned is not None:
                        return returned
                case ast.Return(value):
                    return self.value(value) if value else NONE
                case _:
                    raise CannotFollow(_IN_WORDS.get(type(node), "this kind of statement"))
        return None

    def loop(self, node: ast.For) -> None:
        """Walks the body from a state that covers every iteration, and leaves that state behind."""
        indices = self.indices(node.iter)
        if not indices:
            return
        call = self._current
        assigned = {n.id for n in ast.walk(node) if isinstance(n, ast.Name) and isinstance(n.ctx, ast.Store)}
        assigned &= call.names.keys()
        state = call.names | {name: in_any_iteration(call.names[name]) for name in assigned}
        waiting = list(indices)
        while waiting:
            call.names = dict(state)
            call.line = node.lineno
            self.assign(node.target, waiting.pop(0))
            if self.block(node.body) is not None:
                raise CannotFollow("a return from inside a loop")
            for name in assigned:
                has_changed_kind = state[name] not in (UNSET, in_any_iteration(call.names[name]))
                if has_changed_kind:  # start again, assuming nothing about it
                    state[name] = UNSET
                    waiting = list(indices)
        call.names = state

    def indices(self, over: ast.expr) -> list[Interval]:
        """Intervals that cover a loop's index. They are made afresh, since two loops may share one range."""
        values = self.value(over)
        if not isinstance(values, Range):
            raise CannotFollow("a loop over anything but a range")
        return covering(values.start, values.stop, values.step)

    def assign(self, target: ast.expr, value: Value) -> None:
        match target:
            case ast.Name(name) if name in self._current.names:
                self._current.names[name] = value
            case ast.Tuple(parts) if isinstance(value, tuple) and len(value) == len(parts):
                for part, item in zip(parts, value, strict=True):
                    self.assign(part, item)
            case ast.Subscript(buffer, index):
                if self.access(self.value(buffer), self.value(index)):
                    raise CannotFollow("an assignment to a whole row")
                as_number(value)
            case _:
                raise CannotFollow("this assignment")

    # Expressions

    def holds(self, test: ast.expr) -> bool:
        """Whether a condition is true. It must go the same way in every iteration."""
        match test:
            case ast.BoolOp(ast.Or(), parts):
                return any(map(self.holds, parts))
            case ast.BoolOp(ast.And(), parts):
                return all(map(self.holds, parts))
            case ast.UnaryOp(ast.Not(), operand):
                return not self.holds(operand)
            case ast.Compare(left, [op, *more_ops], [middle, *rest]) if more_ops:  # a < b < c
                first, others = ast.Compare(left, [op], [middle]), ast.Compare(middle, more_ops, rest)
                return self.holds(first) and self.holds(others)
            case ast.Compare(left, [op], [right]) if type(op) in _SIGNS:
                gap = as_whole(self.value(left), "a branch") - as_whole(self.value(right), "a branch")
                true_signs = _SIGNS[type(op)]
            case _:
                gap = as_whole(self.value(test), "a branch")
                true_signs = _SIGNS[ast.NotEq]
        signs = set(range(np.sign(gap.low), np.sign(gap.high) + 1))
        if signs & true_signs and signs - true_signs:
            raise CannotFollow("a branch that depends on a loop's index")
        return signs <= true_signs

    def value(self, node: ast.expr) -> Value:
        self._steps += 1
        if self._steps > MAX_STEPS:
            raise CannotFollow(f"a kernel this intricate (it stops after {MAX_STEPS:,} steps)")
        result = self.evaluate(node)
        # A call's result or a constant, such as None, is harmless until something is done with it.
        if isinstance(result, Opaque) and not isinstance(node, ast.Call | ast.Constant):
            raise CannotFollow(f"{ast.unparse(node)}, which {result.why}")
        return result

    def evaluate(self, node: ast.expr) -> Value:
        match node:
            case ast.Constant(constant):
                return known(constant)
            case ast.Name(name):
                return self.lookup(name)
            case ast.Attribute(owner, name):
                found = attribute_of(self.value(owner), name)
                if found is not None:
                    return found
            case ast.Tuple(parts):
                return tuple(map(self.value, parts))
            case ast.BinOp(ast.List([item]), ast.Mult(), count):  # [0.0] * n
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
                if self.value(callee) is sum:  # sum(term for name in over)
                    return self.summed(term, name, over)
            case ast.Call(callee, parts, keywords) if all(keyword.arg for keyword in keywords):
                function = self.value(callee)
                if parts and isinstance(parts[0], ast.List) and function in ARRAY_MAKERS:  # np.zeros([M, N])
                    parts = [ast.Tuple(parts[0].elts), *parts[1:]]
                args = self.positional(parts)
                named = {str(keyword.arg): self.value(keyword.value) for keyword in keywords}
                return self.call(function, args, named)
        raise CannotFollow(_IN_WORDS.get(type(node)) or ast.unparse(node))

    def lookup(self, name: str) -> Value:
        if name in self._current.names:
            return self._current.names[name]
        try:
            return known(source.outer_value(self._current.function, name))
        except KeyError:
            return Opaque("is not defined")

    def element(self, owner: Value, index: Value) -> Value:
        if isinstance(owner, tuple):
            at = as_exact(index, "a place in a tuple")
            if -len(owner) <= at < len(owner):
                return owner[at]
        if isinstance(owner, SomeVector):
            lane = as_whole(index, "a lane")
            if lane.low >= 0 and lane.high < owner.width:
                return SomeNumber()
        return self.access(owner, index) or SomeNumber()

    def summed(self, term: ast.expr, name: str, over: ast.expr) -> SomeNumber:
        outer = self._current.names
        for index in self.indices(over):
            self._current.names = outer | {name: index}
            as_number(self.value(term))
        self._current.names = outer
        return SomeNumber()

    # Calls

    def positional(self, parts: list[ast.expr]) -> list[Value]:
        args: list[Value] = []
        for part in parts:
            items = self.value(part.value) if isinstance(part, ast.Starred) else (self.value(part),)
            if not isinstance(items, tuple):
                raise CannotFollow("unpacking anything but a tuple")
            args += items
        return args

    def call(self, function: Value, args: list[Value], keywords: dict[str, Value]) -> Value:
        if isinstance(function, partial):
            given = {name: known(value) for name, value in function.keywords.items()}
            return self.call(known(function.func), [*map(known, function.args), *args], given | keywords)
        if isinstance(function, Method) and not keywords:
            return self.method(function.buffer, function.name, args)
        maker = next((maker for maker in ARRAY_MAKERS if maker is function), None)
        if maker and args and keywords.keys() <= {"dtype"} and self._calls:
            if not maker.__name__.endswith("_like"):
                return self.allocate(args[0])
            if isinstance(args[0], BufferView):
                return self.allocate(known(args[0].shape), by_columns=args[0].is_by_columns)
        if function in (np.ascontiguousarray, np.asfortranarray) and len(args) == 1 and not keywords:
            (buffer,), by_columns = args, function is np.asfortranarray
            if isinstance(buffer, BufferView):
                is_so_already = buffer.is_stored(by_columns=by_columns)
                return buffer if is_so_already else self.copied(buffer, by_columns=by_columns)
        if isinstance(function, FunctionType):
            parameters = _bind(function, args, keywords)
            if function in _SIMD_WORDS and self._calls:
                return self.simd_word(function.__name__, parameters)
            return self.enter(function, parameters)
        if keywords or not callable(function):
            raise CannotFollow("a call to anything but a plain function")
        return built_in_result(function, args)

    def enter(self, function: FunctionType, parameters: dict[str, Value]) -> Value:
        """Walk the body of the kernel, or of one of its helpers."""
        code = function.__code__
        if function not in self._definitions:
            self._definitions[function] = source.verified_definition(function)
        definition = self._definitions[function]
        if definition is None:
            raise CannotFollow(f"{code.co_name}, whose source is missing or is not that of the code it runs")
        if any(call.function is function for call in self._calls):
            raise CannotFollow("a function that calls itself")
        names: dict[str, Value] = dict.fromkeys(code.co_varnames + code.co_cellvars, UNSET)
        self._calls.append(_Activation(function, names | parameters, definition.lineno))
        returned = self.block(definition.body)
        self._calls.pop()  # not if that raised, since the message then says where the walk had come to
        return NONE if returned is None else returned

    def method(self, buffer: BufferView, name: str, args: list[Value]) -> BufferView:
        """`astype`, `copy`, `ravel` or `reshape`."""
        if name == "copy" and not args:
            return self.copied(buffer, by_columns=False)
        if name == "astype" and len(args) == 1:
            return self.copied(buffer, by_columns=buffer.is_by_columns)
        if name in ("astype", "copy"):
            raise CannotFollow(f"this call to {name}")
        sizes = args[0] if len(args) == 1 and isinstance(args[0], tuple) else args
        asked = [as_exact(size, "a size") for size in sizes] if args else [-1]
        count = math.prod(buffer.shape)
        others = -math.prod(asked)  # the product of the other sizes, if one of them is -1
        shape = tuple(count // (others or 1) if size == -1 else size for size in asked)
        if buffer.strides != row_major(buffer.shape) or math.prod(shape) != count or min(shape) < 0:
            raise CannotFollow(f"this call to {name}")
        return replace(buffer, shape=shape, strides=row_major(shape))

    def simd_word(self, word: str, given: dict[str, Value]) -> Value:
        """`given` has its arguments, by the names that they have in simd.py."""
        if word == "prefetch":
            return NONE
        if word == "scratch" and isinstance(given["like"], BufferView):
            return self.allocate(given["size"])
        vector = next((value for value in given.values() if isinstance(value, SomeVector)), None)
        if "width" in given:
            vector = SomeVector(as_exact(given["width"], "a width"))
        if not (isinstance(vector, SomeVector) and 0 < vector.width <= simd.MAX_WIDTH):
            raise CannotFollow(f"this call to {word}, which needs a vector of 1 to {simd.MAX_WIDTH} lanes")
        if "buffer" in given:
            start, stride = given["start"], given.get("stride", ONE)
            if isinstance(start, tuple) or self.access(given["buffer"], start, stride, vector.width):
                raise CannotFollow(f"{word} on a buffer that has rows")
        if word in ("lane_sum", "lane_max"):
            return SomeNumber()
        return NONE if word in ("store", "scatter") else vector


def _bind(function: FunctionType, args: list[Value], keywords: dict[str, Value]) -> dict[str, Value]:
    """The value of each of a function's parameters in a call."""
    # A bare copy, because a decorator can make a function report another's signature.
    defaults = tuple(map(known, function.__defaults__ or ()))
    bare = FunctionType(function.__code__, {}, None, defaults, function.__closure__)
    bare.__kwdefaults__ = {name: known(value) for name, value in (function.__kwdefaults__ or {}).items()}
    try:
        bound = inspect.signature(bare).bind(*args, **keywords)
    except TypeError as error:
        raise CannotFollow(f"this call to {bare.__name__} ({error})") from None
    bound.apply_defaults()
    # What **kwargs collects is a dict, which the proof does not follow.
    return {name: known({}) if isinstance(value, dict) else value for name, value in bound.arguments.items()}
