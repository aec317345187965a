"""The simd words as LLVM vector instructions. `declare` gives Numba each one's types and its emitter."""

import operator
from collections.abc import Callable, Iterator, Sequence
from functools import reduce
from typing import Any

import numpy as np
from llvmlite import ir as llvm
from llvmlite.ir import IRBuilder, Value
from numba import types
from numba.core import cgutils
from numba.core.cpu import CPUContext
from numba.core.typing.npydecl import parse_dtype
from numba.core.typing.templates import Signature
from numba.extending import lower_builtin

from .... import simd
from .allocation import allocate
from .buffers import BufferType, Elements
from .emitting import INT, INT32, Values
from .exponential import exponential
from .reporting import stop_if_outside
from .simd_typing import declare, lane_type
from .vectors import (
    VectorType,
    broadcast,
    call_intrinsic,
    converted,
    from_lanes,
    halves,
    lanes_of,
    part_by_part,
    parts_of,
)

# The results of the words, from the types of their arguments.


def _nothing(_: object) -> types.Type:
    return types.none


def _stored(kinds: Sequence[Any]) -> types.Type | None:
    return types.none if kinds[0].mutable else None


def _same_vector(kinds: Sequence[types.Type]) -> VectorType:
    return next(kind for kind in kinds if isinstance(kind, VectorType))


def _float_vector(kinds: Sequence[types.Type]) -> VectorType | None:
    vector = _same_vector(kinds)
    return vector if vector.is_float else None


def _loaded_vector(kinds: Sequence[Any]) -> VectorType:
    buffer, *_, width = kinds
    return VectorType(width.literal_value, lane_type(buffer))


def _splatted_vector(kinds: Sequence[Any]) -> VectorType:
    number, width, _ = kinds
    return VectorType(width.literal_value, number)


def _converted_vector(kinds: Sequence[Any]) -> VectorType:
    vector, dtype = kinds
    return VectorType(vector.width, parse_dtype(dtype))


def _scratch_buffer(kinds: Sequence[Any]) -> BufferType:
    return BufferType(dtype=lane_type(kinds[0]))


def _total(kinds: Sequence[types.Type]) -> types.Type:
    vector = _same_vector(kinds)
    if vector.is_float:
        return vector.dtype
    return types.int64 if vector.is_signed else types.uint64


def _lane_pointers(elements: Elements, start: Value, stride: Value, width: int) -> list[Value]:
    builder = elements.builder
    return [elements.pointer([builder.add(start, builder.mul(stride, INT(lane)))]) for lane in range(width)]


def _part_pointers(elements: Elements, start: Value, vector: VectorType) -> Iterator[Value]:
    for kind in vector.parts:
        yield elements.builder.bitcast(elements.pointer([start]), kind.as_pointer())
        start = elements.builder.add(start, INT(kind.count))


def _ways_to_move(elements: Elements, *, has_stride: bool) -> Iterator[bool]:
    """True where a vector can move whole, and false where it must go lane by lane.

    A view's stride may be known only as the code runs. Then this yields both, each inside its own branch.
    """
    if has_stride or elements.is_row_major:
        yield not has_stride
        return
    builder = elements.builder
    are_neighbours = builder.icmp_signed("==", elements.strides[0], INT(elements.itemsize))
    with builder.if_else(are_neighbours) as (when_neighbours, when_apart):
        with when_neighbours:
            yield True
        with when_apart:
            yield False


@declare(simd.load, "buffer index width", _loaded_vector)
@declare(simd.gather, "buffer index index width", _loaded_vector)
def _load(context: CPUContext, builder: IRBuilder, sig: Signature, args: Values) -> Value:
    elements = Elements(context, builder, sig.args[0], args[0])
    is_gather = len(args) == 4
    start, width = args[1], sig.return_type.width
    stride = args[2] if is_gather else INT(1)
    elements.check([start], is_write=False, stride=stride, width=width)
    elements.report([start], is_write=False, stride=stride, width=width)

    in_memory = VectorType(width, sig.args[0].dtype)
    loaded = cgutils.alloca_once(builder, context.get_value_type(in_memory))
    for is_whole in _ways_to_move(elements, has_stride=is_gather):
        if is_whole:
            pointers = _part_pointers(elements, start, in_memory)
            parts = [builder.load(pointer, align=elements.itemsize) for pointer in pointers]
            builder.store(cgutils.make_anonymous_struct(builder, parts), loaded)
        else:
            lanes = [builder.load(pointer) for pointer in _lane_pointers(elements, start, stride, width)]
            builder.store(from_lanes(builder, lanes), loaded)
    return converted(builder, builder.load(loaded), in_memory, sig.return_type.dtype)


@declare(simd.store, "buffer index vector", _stored)
@declare(simd.scatter, "buffer index index vector", _stored)
def _store(context: CPUContext, builder: IRBuilder, sig: Signature, args: Values) -> Value:
    elements = Elements(context, builder, sig.args[0], args[0])
    is_scatter = len(args) == 4
    start, width = args[1], sig.args[-1].width
    stride = args[2] if is_scatter else INT(1)
    elements.check([start], is_write=True, stride=stride, width=width)
    elements.report([start], is_write=True, stride=stride, width=width)

    in_memory = VectorType(width, sig.args[0].dtype)
    vector = converted(builder, args[-1], sig.args[-1], in_memory.dtype)
    for is_whole in _ways_to_move(elements, has_stride=is_scatter):
        if is_whole:
            pairs = zip(parts_of(builder, vector), _part_pointers(elements, start, in_memory), strict=True)
        else:
            pairs = zip(
                lanes_of(builder, vector), _lane_pointers(elements, start, stride, width), strict=True
            )
        for value, pointer in pairs:
            builder.store(value, pointer, align=elements.itemsize)
    return context.get_dummy_value()


@declare(simd.splat, "number width dtype", _splatted_vector)
def _splat(context: CPUContext, builder: IRBuilder, sig: Signature, args: Values) -> Value:
    return broadcast(builder, args[0], sig.return_type)


@declare(simd.convert, "vector dtype", _converted_vector)
def _convert(context: CPUContext, builder: IRBuilder, sig: Signature, args: Values) -> Value:
    return converted(builder, args[0], sig.args[0], sig.return_type.dtype)


@declare(simd.fma, "vector vector vector", _same_vector)
def _fma(context: CPUContext, builder: IRBuilder, sig: Signature, args: Values) -> Value:
    def emit(x: Value, y: Value, addend: Value) -> Value:
        if not sig.return_type.is_float:
            return builder.add(builder.mul(x, y), addend)
        # fmuladd fuses where the processor can. Plain fma would call a slow library routine where it cannot.
        return call_intrinsic(builder, "fmuladd", x, y, addend)

    return part_by_part(builder, emit, args)


def _comparer(builder: IRBuilder, vector: VectorType) -> Callable[[str, Value, Value], Value]:
    if vector.is_float:
        return builder.fcmp_ordered
    return builder.icmp_signed if vector.is_signed else builder.icmp_unsigned


def _declare_choice(function: Callable[..., object], comparison: str) -> None:
    @declare(function, "either either", _same_vector)
    def emit(context: CPUContext, builder: IRBuilder, sig: Signature, args: Values) -> Value:
        compare = _comparer(builder, sig.return_type)
        vectors = [broadcast(builder, operand, sig.return_type) for operand in args]
        return part_by_part(builder, lambda x, y: builder.select(compare(comparison, x, y), x, y), vectors)


_declare_choice(simd.minimum, "<")
_declare_choice(simd.maximum, ">")


@declare(operator.neg, "vector", _same_vector)
@lower_builtin(operator.neg, VectorType)
def _negate(context: CPUContext, builder: IRBuilder, sig: Signature, args: Values) -> Value:
    if sig.return_type.is_float:
        return part_by_part(builder, builder.fneg, args)
    return part_by_part(builder, lambda x: builder.sub(llvm.Constant(x.type, None), x), args)  # None is zeros


@declare(simd.lane_sum, "vector", _total)
def _lane_sum(context: CPUContext, builder: IRBuilder, sig: Signature, args: Values) -> Value:
    add = builder.fadd if sig.args[0].is_float else builder.add
    return reduce(add, lanes_of(builder, converted(builder, args[0], sig.args[0], sig.return_type)))


@declare(simd.lane_max, "vector", lambda kinds: _same_vector(kinds).dtype)
def _lane_max(context: CPUContext, builder: IRBuilder, sig: Signature, args: Values) -> Value:
    def larger(x: Value, y: Value) -> Value:
        result = builder.select(_comparer(builder, sig.args[0])(">", x, y), x, y)
        if sig.args[0].is_float:  # that keeps a NaN in y, and this one in x
            result = builder.select(builder.fcmp_unordered("uno", x, x), x, result)
        return result

    largest_of_each = []
    for part in parts_of(builder, args[0]):
        while part.type.count > 1:
            part = larger(*halves(builder, part))
        largest_of_each.append(builder.extract_element(part, INT32(0)))
    return reduce(larger, largest_of_each)


@declare(simd.exp, "vector", _float_vector)
def _exp(context: CPUContext, builder: IRBuilder, sig: Signature, args: Values) -> Value:
    dtype = np.dtype(sig.return_type.dtype.name)
    return part_by_part(builder, lambda x: exponential(builder, x, dtype), args)


@declare(simd.prefetch, "buffer index", _nothing)
def _prefetch(context: CPUContext, builder: IRBuilder, sig: Signature, args: Values) -> Value:
    elements = Elements(context, builder, sig.args[0], args[0])
    first_byte = builder.bitcast(elements.array.data, cgutils.voidptr_t)
    pointer = builder.gep(first_byte, [builder.mul(args[1], elements.strides[0])])  # which may be outside
    prototype = llvm.FunctionType(llvm.VoidType(), [cgutils.voidptr_t, INT32, INT32, INT32])
    function = cgutils.get_or_insert_function(builder.module, prototype, "llvm.prefetch.p0")
    for_reading, into_every_level, is_data = INT32(0), INT32(3), INT32(1)
    builder.call(function, [pointer, for_reading, into_every_level, is_data])
    return context.get_dummy_value()


@declare(simd.scratch, "array index", _scratch_buffer)
def _scratch(context: CPUContext, builder: IRBuilder, sig: Signature, args: Values) -> Value:
    size = args[1]
    buffer = allocate(context, builder, sig.return_type, [size])
    elements = Elements(context, builder, sig.return_type, buffer)
    cgutils.memset(builder, elements.array.data, builder.mul(size, INT(elements.itemsize)), 0)
    return buffer


def _declare_operator(function: Callable[..., object], on_floats: str, on_integers: str | None) -> None:
    """The last two name the builder's methods."""

    @declare(function, "either either", _same_vector if on_integers else _float_vector)
    @lower_builtin(function, VectorType, VectorType)
    @lower_builtin(function, VectorType, types.Number)
    @lower_builtin(function, types.Number, VectorType)
    def emit(context: CPUContext, builder: IRBuilder, sig: Signature, args: Values) -> Value:
        vectors = [broadcast(builder, operand, sig.return_type) for operand in args]
        instruction = on_floats if sig.return_type.is_float else on_integers
        return part_by_part(builder, getattr(builder, str(instruction)), vectors)


for _plain, _in_place, _on_floats, _on_integers in [
    (operator.add, operator.iadd, "fadd", "add"),
    (operator.sub, operator.isub, "fsub", "sub"),
    (operator.mul, operator.imul, "fmul", "mul"),
    (operator.truediv, operator.itruediv, "fdiv", None),
]:
    _declare_operator(_plain, _on_floats, _on_integers)
    _declare_operator(_in_place, _on_floats, _on_integers)


@declare(operator.getitem, "vector index", lambda kinds: _same_vector(kinds).dtype)
@lower_builtin(operator.getitem, VectorType, types.Integer)
def _lane(context: CPUContext, builder: IRBuilder, sig: Signature, args: Values) -> Value:
    """Checked in every build, which costs nothing where the index is a constant."""
    vector, index = args
    width = INT(sig.args[0].width)
    stop_if_outside(
        context,
        builder,
        builder.icmp_unsigned(">=", index, width),
        is_write=False,
        meminfo=INT(0),
        view_start=INT(0),
        itemsize=1,
        lane_stride=INT(1),
        index=[index],
        shape=[width],
        strides=[INT(1)],
    )
    lanes = cgutils.alloca_once_value(builder, cgutils.pack_array(builder, lanes_of(builder, vector)))
    return builder.load(builder.gep(lanes, [INT(0), index]))


@declare(len, "vector", lambda kinds: types.int64)
@lower_builtin(len, VectorType)
def _width(context: CPUContext, builder: IRBuilder, sig: Signature, args: Values) -> Value:
    return INT(sig.args[0].width)
