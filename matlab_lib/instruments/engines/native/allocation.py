"""The buffers that compiled code makes: simd.scratch, np.zeros and its like, and copies."""

from functools import reduce

import numpy as np
from llvmlite.ir import IRBuilder, Value
from numba import types
from numba.core import cgutils
from numba.core.cpu import CPUContext
from numba.core.typing.templates import Signature
from numba.extending import overload
from numba.np.arrayobj import populate_array

from ....simd import MAX_SCRATCH
from ...analysis.limits import MADE_AXES
from ...analysis.memory import ALIGNMENT, blank_value
from . import lru, status
from .buffers import BufferType, Elements, dense_strides, in_storage_order, is_modelled, itemsize_of
from .build import TooLarge
from .emitting import (
    INT,
    INT32,
    Emitter,
    Values,
    build_and_site,
    call,
    header_word,
    instrumentation_of,
    intrinsic,
    start_word,
    status_word,
)
from .faults import may_give_verdict
from .reporting import leave_out


def allocate(context: CPUContext, builder: IRBuilder, kind: BufferType, shape: Values) -> Value:
    """A buffer with room for a header before it, and with nothing in its elements yet."""
    itemsize = itemsize_of(kind)
    strides = dense_strides(builder, kind.layout, itemsize, shape)
    size = reduce(builder.mul, shape)
    with builder.if_then(builder.icmp_unsigned(">", size, INT(MAX_SCRATCH)), likely=False):
        context.call_conv.return_user_exc(builder, TooLarge, ())

    size_bytes = builder.add(builder.mul(size, INT(itemsize)), INT(ALIGNMENT))
    meminfo = context.nrt.meminfo_alloc_aligned(builder, size_bytes, ALIGNMENT)
    start = builder.add(builder.load(start_word(builder, meminfo)), INT(ALIGNMENT))
    builder.store(start, start_word(builder, meminfo))  # Numba frees the meminfo, and not this address
    if instrumentation_of(builder).checks_bounds:
        _write_header(builder, start, kind, shape)
    if instrumentation_of(builder).reports_to:
        state = builder.load(status_word(builder, status.MODEL))
        address = call(context, builder, lru.reserve, [state, builder.mul(size, INT(itemsize))], types.int64)
        builder.store(builder.sub(address, start), header_word(builder, start, status.SHIFT))

    array = context.make_array(kind)(context, builder)
    populate_array(array, builder.inttoptr(start, array.data.type), shape, strides, INT(itemsize), meminfo)
    return array._getvalue()


def _write_header(builder: IRBuilder, start: Value, kind: BufferType, shape: Values) -> None:
    build, site = build_and_site(builder)
    builder.store(INT(build.owner(site)), header_word(builder, start, status.OWNER))
    builder.store(start, header_word(builder, start, status.SELF))
    builder.store(INT(int(kind.layout == "F")), header_word(builder, start, status.IS_BY_COLUMNS))
    lengths = builder.bitcast(header_word(builder, start, status.SHAPE), INT32.as_pointer())
    for axis in range(MADE_AXES):
        length = shape[axis] if axis < len(shape) else INT(-1)
        builder.store(builder.trunc(length, INT32), builder.gep(lengths, [INT(axis)]))


def copy(source: Elements, kind: BufferType, *, is_reported: bool = True, is_blank: bool = False) -> Value:
    """A new buffer with the elements of `source` or, if `is_blank`, with `blank_value` for each."""
    context, builder = source.context, source.builder
    buffer = allocate(context, builder, kind, source.shape)
    target = Elements(context, builder, kind, buffer)
    with cgutils.loop_nest(builder, in_storage_order(kind.layout, source.shape), INT) as counters:
        index = in_storage_order(kind.layout, counters)
        if is_reported:
            source.report(index, is_write=False)
            target.report(index, is_write=True)
        element = context.cast(builder, builder.load(source.pointer(index)), source.kind.dtype, kind.dtype)
        if is_blank:
            element = element.type(blank_value(np.dtype(kind.dtype.name)))
        builder.store(element, target.pointer(index))
    return buffer


def as_kind(source: Elements, kind: BufferType) -> Value:
    """The same buffer if it has the type and the layout of `kind`, and otherwise a copy that has."""
    context, builder = source.context, source.builder
    if source.kind.dtype != kind.dtype:
        return copy(source, kind)
    strides = dense_strides(builder, kind.layout, source.itemsize, source.shape)
    result = context.make_array(kind)(context, builder)
    with builder.if_else(builder.not_(source.is_dense(kind.layout))) as (when_different, when_alike):
        with when_different:
            result._setvalue(copy(source, kind))
        with when_alike:
            array = source.array
            populate_array(result, array.data, source.shape, strides, INT(source.itemsize), array.meminfo)
            context.nrt.incref(builder, kind, result._getvalue())
    return result._getvalue()


@intrinsic(prefer_literal=True)
def adopt_array(
    typing: object, array: types.Array, is_narrowed: types.Type, is_blank: types.Type
) -> tuple[Signature, Emitter] | None:
    """Turns what np.zeros or its like has just made into a buffer, if its type is modelled.

    With `is_narrowed`, float64 becomes float32. With `is_blank`, a checked build fills it with `blank_value`,
    so that reading what np.empty left there spoils the answer every time.
    """
    if not (isinstance(is_narrowed, types.BooleanLiteral) and isinstance(is_blank, types.BooleanLiteral)):
        return None  # Numba asks with plain booleans too
    kind = array
    if isinstance(array, types.Array) and is_modelled(array.dtype) and 0 < array.ndim <= MADE_AXES:
        becomes_float32 = is_narrowed.literal_value and array.dtype == types.float64
        kind = BufferType(array.ndim, array.layout, types.float32 if becomes_float32 else array.dtype)

    def emit(context: CPUContext, builder: IRBuilder, sig: Signature, args: Values) -> Value:
        needs_header = instrumentation_of(builder).checks_bounds
        if isinstance(kind, BufferType) and (needs_header or array.dtype != kind.dtype):
            made = Elements(context, builder, array, args[0])
            return copy(made, kind, is_reported=False, is_blank=is_blank.literal_value)
        if array.ndim and not isinstance(kind, BufferType):
            leave_out(builder, "unmodelled")
        context.nrt.incref(builder, kind, args[0])
        return args[0]

    return kind(array, is_narrowed, is_blank), emit


@overload(np.result_type)
@may_give_verdict  # on an argument that has no dtype
def _result_type(x, y):  # type: ignore[no-untyped-def]  # Numba wants the two signatures alike
    """Numba lacks this, and it is a common way to choose the type of a result."""
    dtype = np.result_type(str(x.dtype), str(y.dtype)).type
    return lambda x, y: dtype
