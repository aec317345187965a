"""The buffers that compiled code makes: simd.scratch, np.zeros and its like, and copies."""

import numpy as np
from llvmlite.ir import IRBuilder, Value
from numba import types
from numba.core import cgutils
from numba.core.cpu import CPUContext
from numba.core.typing.templates import Signature
from numba.extending import overload
from numba.np.arrayobj import populate_array

from ....cache import FLOAT_BYTES
from ....simd import MAX_SCRATCH
from ...analysis.limits import MADE_AXES
from ...analysis.memory import ALIGNMENT
from . import lru, status
from .buffers import BufferType, Elements, itemsize_of, scaled_to_floats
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


def allocate(context: CPUContext, builder: IRBuilder, kind: BufferType, shape: Values) -> Value:
    """A row-major buffer with room for a header before it, and with nothing in its elements yet."""
    itemsize = itemsize_of(kind)
    size = INT(1)
    strides: list[Value] = []
    for length in reversed(shape):
        strides.insert(0, builder.mul(size, INT(itemsize)))
        size = builder.mul(size, length)
    with builder.if_then(builder.icmp_unsigned(">", size, INT(MAX_SCRATCH)), likely=False):
        context.call_conv.return_user_exc(builder, TooLarge, ())

    size_bytes = builder.add(builder.mul(size, INT(itemsize)), INT(ALIGNMENT))
    meminfo = context.nrt.meminfo_alloc_aligned(builder, size_bytes, ALIGNMENT)
    start = builder.add(builder.load(start_word(builder, meminfo)), INT(ALIGNMENT))
    builder.store(start, start_word(builder, meminfo))  # Numba frees the meminfo, and not this address
    if instrumentation_of(builder).checks_bounds:
        _write_header(builder, start, shape)
    if instrumentation_of(builder).reports_to:
        state = builder.load(status_word(builder, status.MODEL))
        address = call(
            context, builder, lru.reserve, [state, builder.mul(size, INT(FLOAT_BYTES))], types.int64
        )
        shift = builder.sub(address, scaled_to_floats(builder, start, itemsize))
        builder.store(shift, header_word(builder, start, status.SHIFT))

    array = context.make_array(kind)(context, builder)
    populate_array(array, builder.inttoptr(start, array.data.type), shape, strides, INT(itemsize), meminfo)
    return array._getvalue()


def _write_header(builder: IRBuilder, start: Value, shape: Values) -> None:
    build, site = build_and_site(builder)
    builder.store(INT(build.owner(site)), header_word(builder, start, status.OWNER))
    builder.store(start, header_word(builder, start, status.SELF))
    lengths = builder.bitcast(header_word(builder, start, status.SHAPE), INT32.as_pointer())
    for axis in range(MADE_AXES):
        length = shape[axis] if axis < len(shape) else INT(-1)
        builder.store(builder.trunc(length, INT32), builder.gep(lengths, [INT(axis)]))


def copy(source: Elements, kind: BufferType, *, is_reported: bool = True, is_blank: bool = False) -> Value:
    """A new buffer with the elements of `source` or, if `is_blank`, with a NaN for each."""
    context, builder = source.context, source.builder
    buffer = allocate(context, builder, kind, source.shape)
    target = Elements(context, builder, kind, buffer)
    with cgutils.loop_nest(builder, source.shape, INT) as index:
        if is_reported:
            source.report(index, is_write=False)
            target.report(index, is_write=True)
        element = context.cast(builder, builder.load(source.pointer(index)), source.kind.dtype, kind.dtype)
        builder.store(element.type(float("nan")) if is_blank else element, target.pointer(index))
    return buffer


@intrinsic(prefer_literal=True)
def adopt_array(
    typing: object, array: types.Array, is_narrowed: types.Type, is_blank: types.Type
) -> tuple[Signature, Emitter] | None:
    """Turns what np.zeros or its like has just made into a buffer, if it holds floats.

    With `is_narrowed` the buffer holds float32. With `is_blank`, a checked build fills it with NaN, so that
    reading what np.empty left there spoils the answer every time.
    """
    if not (isinstance(is_narrowed, types.BooleanLiteral) and isinstance(is_blank, types.BooleanLiteral)):
        return None  # Numba asks with plain booleans too
    kind = array
    if isinstance(array, types.Array) and array.dtype in types.real_domain and 0 < array.ndim <= MADE_AXES:
        kind = BufferType(array.ndim, "C", types.float32 if is_narrowed.literal_value else array.dtype)

    def emit(context: CPUContext, builder: IRBuilder, sig: Signature, args: Values) -> Value:
        needs_header = instrumentation_of(builder).checks_bounds
        is_alike = (array.dtype, array.layout) == (kind.dtype, kind.layout)
        if isinstance(kind, BufferType) and (needs_header or not is_alike):
            made = Elements(context, builder, array, args[0])
            return copy(made, kind, is_reported=False, is_blank=is_blank.literal_value)
        context.nrt.incref(builder, kind, args[0])
        return args[0]

    return kind(array, is_narrowed, is_blank), emit


@overload(np.result_type)
@may_give_verdict  # on an argument that has no dtype
def _result_type(x, y):  # type: ignore[no-untyped-def]  # Numba wants the two signatures alike
    """Numba lacks this, and it is a common way to choose the type of a result."""
    dtype = np.result_type(str(x.dtype), str(y.dtype)).type
    return lambda x, y: dtype
