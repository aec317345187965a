"""The buffers that compiled code makes: simd.scratch, np.zeros and its like, and copies."""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, overload
from numba.np.arrayobj import populate_array

from ....simd import MAX_SCRATCH
from ...analysis.limits import MADE_AXES
from ...analysis.memory import ALIGNMENT
from . import lru
from .buffers import BufferType, Elements, as_modelled
from .build import MODEL, OWNER, SELF, SHAPE, SHIFT, TooLarge
from .reporting import INT, call, header_word, is_checked, is_heard, start_of, word

_HALF = ir.IntType(32)


def allocate(context: Any, builder: Any, kind: Any, shape: list) -> Any:
    """A buffer with a header, and with nothing in its elements yet."""
    itemsize = kind.dtype.bitwidth // 8
    size, strides = INT(1), list[Any]()
    for length in reversed(shape):
        strides.insert(0, builder.mul(size, INT(itemsize)))
        size = builder.mul(size, length)
    with builder.if_then(builder.icmp_unsigned(">", size, INT(MAX_SCRATCH)), likely=False):
        context.call_conv.return_user_exc(builder, TooLarge, ())
    size_bytes = builder.add(builder.mul(size, INT(itemsize)), INT(ALIGNMENT))
    meminfo = context.nrt.meminfo_alloc_aligned(builder, size_bytes, ALIGNMENT)
    start = builder.add(builder.load(start_of(builder, meminfo)), INT(ALIGNMENT))
    builder.store(start, start_of(builder, meminfo))
    if is_checked(builder):
        builder.store(INT(builder.build.owner(builder.site)), header_word(builder, start, OWNER))
        builder.store(start, header_word(builder, start, SELF))
        halves = builder.bitcast(header_word(builder, start, SHAPE), _HALF.as_pointer())
        for axis, length in enumerate([*shape, *[INT(-1)] * MADE_AXES][:MADE_AXES]):
            builder.store(builder.trunc(length, _HALF), builder.gep(halves, [INT(axis)]))
    if is_heard(builder):
        model = builder.load(word(builder, builder.build.status, MODEL))
        address = call(context, builder, lru.place, [model, builder.mul(size, INT(4))], types.int64)
        builder.store(
            builder.sub(address, as_modelled(builder, start, itemsize)), header_word(builder, start, SHIFT)
        )
    array = context.make_array(kind)(context, builder)
    populate_array(array, builder.inttoptr(start, array.data.type), shape, strides, INT(itemsize), meminfo)
    return array


def copy(source: Elements, kind: BufferType, *, is_counted: bool = True, is_blank: bool = False) -> Any:
    """A new buffer with the elements of `source`."""
    context, builder = source.context, source.builder
    value = allocate(context, builder, kind, source.shape)._getvalue()
    target = Elements(context, builder, kind, value)
    with cgutils.loop_nest(builder, source.shape, INT) as index:
        for elements in (source, target) if is_counted else ():
            elements.count(list(index), elements is target)
        element = context.cast(
            builder, builder.load(source.pointer(list(index))), source.kind.dtype, kind.dtype
        )
        builder.store(element.type(float("nan")) if is_blank else element, target.pointer(list(index)))
    return value


def _adopt(typing: Any, array: Any, is_narrowed: Any, is_blank: Any) -> Any:
    """Turns what np.zeros or its like has just made into a buffer, if it holds floats."""
    if not (isinstance(is_narrowed, types.BooleanLiteral) and isinstance(is_blank, types.BooleanLiteral)):
        return None
    kind = array
    if isinstance(array, types.Array) and array.dtype in types.real_domain and 0 < array.ndim <= MADE_AXES:
        kind = BufferType(array.ndim, "C", types.float32 if is_narrowed.literal_value else array.dtype)

    def emit(context: Any, builder: Any, sig: Any, args: list) -> Any:
        is_ready = not is_checked(builder) and (array.dtype, array.layout) == (kind.dtype, kind.layout)
        if is_ready or not isinstance(kind, BufferType):
            context.nrt.incref(builder, kind, args[0])
            return args[0]
        return copy(
            Elements(context, builder, array, args[0]),
            kind,
            is_counted=False,
            is_blank=is_blank.literal_value,
        )

    return kind(array, is_narrowed, is_blank), emit


adopt: Any = intrinsic(prefer_literal=True)(_adopt)


@overload(np.result_type)
def _result_type(x, y):  # type: ignore[no-untyped-def]  # Numba wants the two signatures alike
    """Numba lacks this, and it is a common way to choose the type of a result."""
    dtype = np.result_type(*(str(each.dtype) for each in (x, y))).type
    return lambda x, y: dtype
