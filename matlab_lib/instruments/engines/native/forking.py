"""Parallel loops in machine code: lifted out for threads to share, or run in order with each turn marked."""

from typing import Any

from numba import types
from numba.core import callconv, cgutils

from ....parallel import MAX_THREADS
from . import line_counters, thread_pool
from .build import MODEL, PARALLEL
from .pranges import ParallelLoop
from .reporting import INT, call, word


def fork(lower: Any, loop: ParallelLoop) -> None:
    """Just before the loop: have the team do all its turns, and leave none for this function."""
    context, builder, iterator = lower.context, lower.builder, _iterator(lower, loop)
    totals = [
        cgutils.alloca_once_value(
            builder, context.get_value_type(types.UniTuple(lower.typeof(name), MAX_THREADS))(None)
        )
        for name in loop.sums
    ]
    values = [builder.load(iterator.iter), iterator.step, *totals, *map(lower.loadvar, loop.inputs)]
    variables = cgutils.alloca_once_value(builder, cgutils.make_anonymous_struct(builder, values))
    body = _lifted(lower, loop, variables.type)
    exception = context.call_conv._get_excinfo_argument(lower.function)
    args = [builder.ptrtoint(pointer, INT) for pointer in (body, exception, variables)]
    status = call(context, builder, thread_pool.fork, [*args, builder.load(iterator.count)], types.int64)
    with builder.if_then(builder.icmp_signed("!=", status, INT(0)), likely=False):
        builder.ret(builder.trunc(status, callconv.errcode_t))
    builder.store(INT(0), iterator.count)
    for name, each in zip(loop.sums, totals, strict=True):
        add = builder.fadd if isinstance(lower.typeof(name), types.Float) else builder.add
        with cgutils.for_range(builder, INT(MAX_THREADS)) as thread:
            part = builder.load(builder.gep(each, [INT(0), thread.index]))
            builder.store(add(lower.loadvar(name), part), lower.getvar(name))


def _lifted(outer: Any, loop: ParallelLoop, variables_type: Any) -> Any:
    """The loop as a function of its own, lowered a second time from the same blocks."""
    context, module, name = outer.context, outer.module, f"{outer.function.name}.loop{loop.header}"
    lower = type(outer)(context, outer.library, outer.fndesc, outer.func_ir, metadata=outer.metadata)
    lower.module, lower.loc, lower.is_lifted = module, outer.loc, True
    lower.function = cgutils.get_or_insert_function(
        module, context.call_conv.get_function_type(types.none, [types.int64] * 4), name
    )
    builder = lower.builder = type(outer.builder)(lower.function.append_basic_block("entry"))
    lower.blkmap = {label: lower.function.append_basic_block(f"B{label}") for label in loop.body | loop.exits}
    lower.pre_lower()
    variables, which, start, end = context.call_conv.get_arguments(lower.function)
    first, step, *values = cgutils.unpack_tuple(
        builder, builder.load(builder.inttoptr(variables, variables_type))
    )
    iterator = context.make_helper(builder, lower.typeof(loop.iterator))
    iterator.iter = cgutils.alloca_once_value(builder, builder.add(first, builder.mul(start, step)))
    iterator.step = step
    iterator.count = cgutils.alloca_once_value(builder, builder.sub(end, start))
    zeros = [context.get_constant(lower.typeof(each), 0) for each in loop.sums]
    given = [iterator._getvalue(), *zeros, *values[len(zeros) :]]
    for variable, value in zip([loop.iterator, *loop.sums, *loop.inputs], given, strict=True):
        builder.store(value, lower.getvar(variable))  # borrowed, since the caller holds them until the end
    builder.branch(lower.blkmap[loop.header])
    for label in sorted(loop.body):
        builder.position_at_end(lower.blkmap[label])
        lower.lower_block(lower.blocks[label])
    for label in loop.exits:
        builder.position_at_end(lower.blkmap[label])
        for variable, totals in zip(loop.sums, values, strict=False):
            builder.store(lower.loadvar(variable), builder.gep(totals, [INT(0), which]))
        builder.ret(callconv.RETCODE_OK)

    body = cgutils.get_or_insert_function(module, thread_pool.BODY_TYPE, f"{name}.body")
    body.linkage = lower.function.linkage = "internal"
    builder, (exception, *rest) = type(builder)(body.append_basic_block()), body.args
    result, wanted = lower.function.args[:2]
    args = [builder.alloca(result.type.pointee), builder.inttoptr(exception, wanted.type), *rest]
    builder.ret(builder.call(lower.function, args))
    return body


def mark(lower: Any, loop: ParallelLoop, event: str) -> None:
    """In a build that runs every turn in order: say that the loop is to "enter", to "turn" or to "leave"."""
    builder, status = lower.builder, lower.build.status
    if loop.header not in lower.outermost:
        lower.outermost[loop.header] = cgutils.alloca_once(builder, INT)
    flag, count = lower.outermost[loop.header], INT(0)
    if event == "enter":
        count = builder.load(_iterator(lower, loop).count)
    words = builder.ptrtoint(word(builder, status, PARALLEL), INT)
    args = [words, builder.load(flag), count, builder.load(word(builder, status, MODEL))]
    builder.store(call(lower.context, builder, getattr(line_counters, event), args, types.int64), flag)


def _iterator(lower: Any, loop: ParallelLoop) -> Any:
    return lower.context.make_helper(lower.builder, lower.typeof(loop.iterator), lower.loadvar(loop.iterator))
