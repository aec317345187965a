"""Lifts a parallel loop out of its function, so that threads can share it.

The loop's blocks are lowered a second time, as a function that runs one chunk of the iterations. So they have
the same bounds checks and limits as the rest of the build. That function is handed one struct:

    the loop's first value | its step | for each sum, an array with a subtotal for each chunk | the inputs
"""

from llvmlite import ir as llvm
from llvmlite.ir import IRBuilder
from numba import types
from numba.core import callconv, cgutils
from numba.core.lowering import Lower

from ....parallel import MAX_THREADS
from . import thread_pool
from .emitting import INT, Values, call
from .pranges import ParallelLoop


def fork(outer: Lower, inner: Lower, loop: ParallelLoop) -> None:
    """Emitted just before the loop: have the pool do all its iterations, and leave none for `outer`.

    `inner` is a second lowering of the same function, which has emitted nothing yet.
    """
    context, builder = outer.context, outer.builder
    iterator = context.make_helper(builder, outer.typeof(loop.iterator), outer.loadvar(loop.iterator))
    subtotals = []
    for name in loop.sums:
        array_type = context.get_value_type(types.UniTuple(outer.typeof(name), MAX_THREADS))
        subtotals.append(cgutils.alloca_once_value(builder, array_type(None)))  # None gives zeros
    values = [builder.load(iterator.iter), iterator.step, *subtotals, *map(outer.loadvar, loop.inputs)]
    struct = cgutils.alloca_once_value(builder, cgutils.make_anonymous_struct(builder, values))

    _begin_function(outer, inner, loop)
    _lower_chunk(inner, loop, struct.type)
    body = _wrap_for_pool(inner.function)

    exception = context.call_conv._get_excinfo_argument(outer.function)  # a chunk raises through the caller's
    addresses = [builder.ptrtoint(pointer, INT) for pointer in (body, exception, struct)]
    count = builder.load(iterator.count)  # in 32 bits, for a range of int32s
    failure = call(context, builder, thread_pool.share, [*addresses, builder.sext(count, INT)], types.int64)
    with builder.if_then(builder.icmp_signed("!=", failure, INT(0)), likely=False):
        builder.ret(builder.trunc(failure, callconv.errcode_t))
    builder.store(count.type(0), iterator.count)
    _add_subtotals(outer, loop, subtotals)


def _begin_function(outer: Lower, inner: Lower, loop: ParallelLoop) -> None:
    """What Numba does before it lowers blocks, but for a function of (struct, chunk, start, end)."""
    prototype = outer.context.call_conv.get_function_type(types.none, [types.int64] * 4)
    name = f"{outer.function.name}.loop{loop.header}"
    inner.module, inner.loc = outer.module, outer.loc
    inner.function = cgutils.get_or_insert_function(outer.module, prototype, name)
    inner.builder = IRBuilder(inner.function.append_basic_block("entry"))
    inner.blkmap = {label: inner.function.append_basic_block(f"B{label}") for label in loop.body | loop.exits}
    inner.pre_lower()


def _lower_chunk(inner: Lower, loop: ParallelLoop, struct_type: llvm.PointerType) -> None:
    context, builder = inner.context, inner.builder
    struct, chunk, start, end = context.call_conv.get_arguments(inner.function)
    first, step, *rest = cgutils.unpack_tuple(builder, builder.load(builder.inttoptr(struct, struct_type)))
    subtotals, inputs = rest[: len(loop.sums)], rest[len(loop.sums) :]
    start, end = builder.trunc(start, step.type), builder.trunc(end, step.type)

    iterator = context.make_helper(builder, inner.typeof(loop.iterator))
    iterator.iter = cgutils.alloca_once_value(builder, builder.add(first, builder.mul(start, step)))
    iterator.step = step
    iterator.count = cgutils.alloca_once_value(builder, builder.sub(end, start))
    zeros = [context.get_constant(inner.typeof(name), 0) for name in loop.sums]
    names = [loop.iterator, *loop.sums, *loop.inputs]
    for name, value in zip(names, [iterator._getvalue(), *zeros, *inputs], strict=True):
        builder.store(value, inner.getvar(name))  # no new reference: the caller holds each until the end
    builder.branch(inner.blkmap[loop.header])

    for label in sorted(loop.body):
        builder.position_at_end(inner.blkmap[label])
        inner.lower_block(inner.blocks[label])
    for label in loop.exits:
        builder.position_at_end(inner.blkmap[label])
        for name, array in zip(loop.sums, subtotals, strict=True):
            builder.store(inner.loadvar(name), builder.gep(array, [INT(0), chunk]))
        builder.ret(callconv.RETCODE_OK)


def _wrap_for_pool(function: llvm.Function) -> llvm.Function:
    """Numba's functions begin with pointers for a result and an exception. The pool passes only numbers."""
    body = cgutils.get_or_insert_function(function.module, thread_pool.BODY_TYPE, f"{function.name}.body")
    body.linkage = function.linkage = "internal"
    builder = IRBuilder(body.append_basic_block())
    exception_address, *rest = body.args
    result_type, exception_type = (pointer.type for pointer in function.args[:2])
    unused_result = builder.alloca(result_type.pointee)
    exception = builder.inttoptr(exception_address, exception_type)
    builder.ret(builder.call(function, [unused_result, exception, *rest]))
    return body


def _add_subtotals(outer: Lower, loop: ParallelLoop, subtotals: Values) -> None:
    """In the order of the chunks, so that a sum does not depend on which thread finished first."""
    builder = outer.builder
    for name, array in zip(loop.sums, subtotals, strict=True):
        add = builder.fadd if isinstance(outer.typeof(name), types.Float) else builder.add
        with cgutils.for_range(builder, INT(MAX_THREADS)) as chunks:
            subtotal = builder.load(builder.gep(array, [INT(0), chunks.index]))
            builder.store(add(outer.loadvar(name), subtotal), outer.getvar(name))
