"""What a buffer is in compiled code, and how one of its elements is found, checked and counted."""

from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import callconv, cgutils
from numba.core.imputils import RefType, iternext_impl
from numba.extending import lower_builtin, lower_cast, models, overload_classmethod, register_model
from numba.np.arrayobj import intrin_alloc, populate_array

from ..probe import LeftOut
from . import ledger, lru
from .build import FAULT, HEADER, MODEL, OWNER, PARALLEL, SELF, SHIFT, STOPPED_AT, TURNS, Stopped

INT = ir.IntType(64)
WORDS = INT.as_pointer()
_DATA = 3  # the word of Numba's record of an allocation that says where its first element is


class BufferType(types.Array):
    """An array that is indexed as in C. Numba's own arrays test each index for being negative, to count it
    from the end, and that test stops LLVM from vectorising a loop."""

    def __init__(self, ndim: int = 1, layout: Any = "C", dtype: Any = types.float32) -> None:
        super().__init__(dtype, ndim, layout, name=f"buffer({dtype}, {ndim}d, {layout})")

    def copy(self, dtype: Any = None, ndim: Any = None, layout: Any = None, readonly: Any = None) -> Any:
        plain = super().copy(dtype, ndim, layout, readonly)
        is_buffer = plain.dtype == self.dtype and plain.ndim > 0 and plain.mutable
        return BufferType(plain.ndim, plain.layout, plain.dtype) if is_buffer else plain

    def unify(self, context: Any, other: Any) -> Any:
        plain: Any = super().unify(context, other)
        return self.copy(layout=plain.layout) if plain and isinstance(other, BufferType) else plain

    @property
    def iterator_type(self) -> Any:
        return _IteratorType(self)


class _IteratorType(types.ArrayIterator):
    pass


register_model(BufferType)(models.ArrayModel)
register_model(_IteratorType)(models.ArrayIterator)


@overload_classmethod(BufferType, "_allocate")
def _allocate(cls, size, align):  # type: ignore[no-untyped-def]  # Numba wants the two signatures alike
    """For Numba's own routines, which make copies of the type that they are given."""
    return lambda cls, size, align: intrin_alloc(size, align)


@lower_cast(BufferType, types.Array)
def _as_array(context: Any, builder: Any, given: Any, wanted: Any, value: Any) -> Any:
    if not isinstance(wanted, BufferType):
        leave_out(builder, "unfollowed")
    return value


@lower_builtin("iternext", _IteratorType)
@iternext_impl(RefType.NEW)
def _next(context: Any, builder: Any, sig: Any, args: list, result: Any) -> None:
    iterator = context.make_helper(builder, sig.args[0], args[0])
    elements, index = (
        Elements(context, builder, sig.args[0].array_type, iterator.array),
        builder.load(iterator.index),
    )
    result.set_valid(has_more := builder.icmp_signed("<", index, elements.shape[0]))
    with builder.if_then(has_more):
        result.yield_(elements.get([index]))
        builder.store(builder.add(index, INT(1)), iterator.index)


def is_buffer(kind: Any) -> bool:
    return isinstance(kind, types.Array) and kind.ndim == 1 and kind.dtype == types.float32


def mode_of(builder: Any) -> str:
    """Numba's own routines are compiled apart from the kernel, and belong to no build."""
    mode = builder.build.mode if hasattr(builder, "build") else "fast"
    return {"metered": "fast", "profiled": "watched", "raced": "watched"}.get(mode, mode)


def word(builder: Any, words: np.ndarray, n: int = 0) -> Any:
    return builder.inttoptr(INT(words[n:].ctypes.data), WORDS)


def start_of(builder: Any, meminfo: Any) -> Any:
    """The place that holds the address of a buffer's first element. Every view of the buffer shares it."""
    return builder.gep(builder.bitcast(meminfo, WORDS), [INT(_DATA)])


def header_word(builder: Any, start: Any, n: int) -> Any:
    return builder.gep(builder.inttoptr(start, WORDS), [INT(n - HEADER)])


class Elements:
    """Emits the code that reaches into one buffer."""

    def __init__(self, context: Any, builder: Any, kind: Any, value: Any) -> None:
        self.context, self.builder, self.kind = context, builder, kind
        self.array = context.make_array(kind)(context, builder, value)
        self.shape = cgutils.unpack_tuple(builder, self.array.shape)
        self.is_contiguous, self.itemsize = kind.layout == "C", kind.dtype.bitwidth // 8

    @property
    def strides(self) -> list:
        return cgutils.unpack_tuple(self.builder, self.array.strides)

    def pointer(self, index: list) -> Any:
        """To the first element that begins with these indices."""
        builder = self.builder
        if not self.is_contiguous:
            return cgutils.get_item_pointer2(
                self.context,
                builder,
                self.array.data,
                self.shape[: len(index)],
                self.strides[: len(index)],
                "A",
                index,
            )
        offset = index[0]
        for axis, size in enumerate(self.shape[1:], 1):
            offset = builder.mul(offset, size, flags=["nsw"])
            offset = builder.add(offset, index[axis], flags=["nsw"]) if axis < len(index) else offset
        return builder.gep(self.array.data, [offset], inbounds=True)

    def get(self, index: list) -> Any:
        """An element, or with fewer indices a new reference to a row. The index has been checked."""
        if len(index) == self.kind.ndim:
            self.count(index)
            return self.builder.load(self.pointer(index))
        kind, rest = self.kind.copy(ndim=self.kind.ndim - len(index)), slice(len(index), None)
        row = self.context.make_array(kind)(self.context, self.builder)
        populate_array(
            row,
            self.pointer(index),
            self.shape[rest],
            self.strides[rest],
            INT(self.itemsize),
            self.array.meminfo,
        )
        self.context.nrt.incref(self.builder, kind, row._getvalue())
        return row._getvalue()

    def access(self, index: list, is_write: bool, stride: Any = None, width: int = 1) -> None:
        self.check(index, is_write, stride, width)
        self.count(index, is_write, stride, width)

    def check(self, index: list, is_write: bool, stride: Any = None, width: int = 1) -> None:
        """Each index against its own axis. None stands for a slice, and a vector runs along the only axis."""
        builder = self.builder
        if mode_of(builder) == "fast":
            return
        outside = cgutils.false_bit
        for at, size in zip(index, self.shape, strict=False):
            outside = outside if at is None else builder.or_(outside, builder.icmp_unsigned(">=", at, size))
        if width > 1:
            reach = builder.smul_with_overflow(stride, INT(width - 1))
            last = builder.add(index[0], builder.extract_value(reach, 0))
            outside = builder.or_(outside, builder.extract_value(reach, 1))
            outside = builder.or_(outside, builder.icmp_unsigned(">=", last, self.shape[0]))
        where = [builder.ptrtoint(self.array.meminfo, INT), builder.ptrtoint(self.array.data, INT)]
        where += [INT(self.itemsize), stride or INT(0)]
        fault_if(
            self.context,
            builder,
            outside,
            is_write,
            where,
            [at or INT(0) for at in index],
            self.shape,
            self.strides,
        )

    def count(self, index: list, is_write: bool = False, stride: Any = None, width: int = 1) -> None:
        builder = self.builder
        if mode_of(builder) != "watched":
            return
        if not isinstance(self.kind, BufferType):
            leave_out(builder, "unfollowed")
            return
        start = builder.load(start_of(builder, self.array.meminfo))
        shift, owner, own = (builder.load(header_word(builder, start, n)) for n in (SHIFT, OWNER, SELF))
        real = builder.ptrtoint(self.pointer(index), INT)
        address = builder.add(as_modelled(builder, real, self.itemsize), shift)
        step = builder.mul(stride or INT(0), INT(4) if self.is_contiguous else self.strides[0])
        build = builder.build
        model = builder.load(word(builder, build.status, MODEL))
        if build.mode != "watched":
            loop = builder.ptrtoint(word(builder, build.status, PARALLEL), INT)
            with builder.if_then(builder.icmp_signed("==", own, start)):  # NumPy's own copies have no header
                if build.mode == "raced":
                    call(
                        self.context,
                        builder,
                        ledger.mark,
                        [model, loop, address, step, INT(width), INT(int(is_write))],
                    )
                else:
                    args = [model, INT(len(build.accounts)), owner, address, step, INT(width)]
                    call(self.context, builder, ledger.observe, [*args, loop if is_write else INT(0)])
            build.accounts.append(builder.site)
        elif width == 1:
            call(self.context, builder, lru.touch, [model, owner, address])
        else:
            call(self.context, builder, lru.touch_lanes, [model, owner, address, step, INT(width)])


def as_modelled(builder: Any, address: Any, itemsize: int) -> Any:
    """Every element takes four bytes in the model."""
    return address if itemsize == 4 else builder.lshr(address, INT(1))


def call(context: Any, builder: Any, function: Callable, args: list, result: Any = types.none) -> Any:
    """Emit a call to a Python function of whole numbers."""
    return context.compile_internal(builder, function, result(*[types.int64] * len(args)), args)


def leave_out(builder: Any, kind: str) -> None:
    if mode_of(builder) == "watched":
        gap = LeftOut(kind, builder.build.sites[builder.site])
        builder.store(INT(1), word(builder, builder.build.gaps.setdefault(gap, np.zeros(1, np.int64))))


def spend_a_turn(context: Any, builder: Any) -> None:
    status = builder.build.status
    turns = builder.load(word(builder, status, TURNS))
    with builder.if_then(builder.icmp_signed("==", turns, INT(0)), likely=False):
        site = builder.load(word(builder, status, STOPPED_AT))
        first = builder.select(builder.icmp_signed("==", site, INT(0)), INT(builder.site + 1), site)
        builder.store(first, word(builder, status, STOPPED_AT))
        _stop(context, builder)
    with builder.if_then(
        builder.icmp_signed(">", turns, INT(0))
    ):  # with no limit, threads must not all write
        builder.store(builder.sub(turns, INT(1)), word(builder, status, TURNS))


def fault_if(
    context: Any,
    builder: Any,
    outside: Any,
    is_write: bool,
    where: list,
    index: list,
    shape: list,
    strides: list,
) -> None:
    """`where` has the buffer's allocation, the view's first element, its item size, and a vector's stride."""
    with builder.if_then(outside, likely=False):
        if hasattr(builder, "build"):
            facts = [
                *map(INT, (builder.site, int(is_write), len(index), len(shape))),
                *where,
                *index,
                *shape,
                *strides,
            ]
            builder.call(_recorder(builder.module, builder.build.status, len(facts)), facts)
        _stop(context, builder)


def _recorder(module: Any, status: np.ndarray, count: int) -> Any:
    """A function that notes the first fault, and takes away the remaining turns so that no loop goes on."""
    function = cgutils.get_or_insert_function(
        module, ir.FunctionType(ir.VoidType(), [INT] * count), f"fault{count}"
    )
    if function.is_declaration:
        function.linkage = "internal"
        function.attributes.add("noinline")
        function.attributes.add("cold")
        builder, first = ir.IRBuilder(function.append_basic_block()), FAULT + 1 + HEADER
        with builder.if_then(builder.icmp_signed("==", builder.load(word(builder, status, FAULT)), INT(0))):
            for n, value in [(FAULT, INT(1)), (TURNS, INT(0)), *enumerate(function.args, first)]:
                builder.store(value, word(builder, status, n))
            with builder.if_then(builder.icmp_signed("!=", meminfo := function.args[4], INT(0))):
                start = builder.load(start_of(builder, builder.inttoptr(meminfo, WORDS)))
                builder.store(start, word(builder, status, first + 4))
                for n in range(HEADER):
                    builder.store(
                        builder.load(header_word(builder, start, n)), word(builder, status, FAULT + 1 + n)
                    )
        builder.ret_void()
    return function


def _stop(context: Any, builder: Any) -> None:
    """Leave the function, past any `except` in it."""
    context.call_conv.set_static_user_exc(builder, Stopped, ())
    builder.ret(callconv.RETCODE_USEREXC)
