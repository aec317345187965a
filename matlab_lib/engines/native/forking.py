"""Parallel loops in machine code: lifted out for threads to share, or run in order with each turn marked."""

import operator
from dataclasses import dataclass
from typing import Any

import numba
from numba import types
from numba.core import analysis, callconv, cgutils, ir

from ... import simd
from ...core.limits import THREADS
from ...parallel import CARRIES, CHANGES
from . import ledger, team
from .buffers import INT, BufferType, call, word
from .build import MODEL, PARALLEL
from .rewriting import callee, definition

_ADDS, _SUBTRACTS = (operator.add, operator.iadd), (operator.sub, operator.isub)
_CHANGING = {
    "add",
    "append",
    "clear",
    "extend",
    "fill",
    "insert",
    "pop",
    "remove",
    "reverse",
    "sort",
    "update",
}
_REDUCTIONS = (_ADDS + _SUBTRACTS, (operator.mul, operator.imul), (min, simd.minimum), (max, simd.maximum))


@dataclass
class ParallelLoop:
    header: int
    body: set[int]  # the labels of its blocks
    entries: set[int]
    exits: set[int]
    iterator: str
    inputs: list[str]  # the variables that it only reads
    sums: list[str]
    obstacle: str  # why it cannot be shared, or ""
    doubt: str  # why it may have a race that no buffer would show, or ""
    flag: Any = None  # set while this is the outermost of those running


def parallel_loops(func_ir: Any, typemap: Any) -> tuple[list[ParallelLoop], list[Any]]:
    """The outermost of a function's, and the calls of prange that no `for` runs over directly."""
    blocks, found = func_ir.blocks, list[ParallelLoop]()
    cfg = analysis.compute_cfg_from_blocks(blocks)
    calls = [call for block in blocks.values() for call in block.find_exprs("call")]
    strays = {id(call): call for call in calls if callee(func_ir, call.func) is numba.prange}
    pranges = set(strays)
    for loop in sorted(cfg.loops().values(), key=lambda loop: -len(loop.body)):
        test = loop.header
        if isinstance(blocks[test].terminator, ir.Jump) and not any(blocks[test].find_exprs("getiter")):
            test = blocks[test].terminator.target  # a `for` with a long body starts with a bare jump
        if not (step := next(blocks[test].find_exprs("iternext"), None)):
            continue
        over = definition(func_ir, getattr(definition(func_ir, step.value), "value", None))
        strays.pop(id(over), None)
        if id(over) not in pranges or any(loop.header in outer.body for outer in found):
            continue
        uses = analysis.compute_use_defs(blocks)
        live = analysis.compute_live_map(cfg, blocks, uses.usemap, uses.defmap)[loop.header] - {
            step.value.name
        }
        assigned, used = (
            set().union(*(each[label] for label in loop.body)) for each in (uses.defmap, uses.usemap)
        )
        sums, obstacle, doubt = sorted(live & assigned), "", ""
        body = [
            each for label in sorted(loop.body) for each in blocks[label].body if type(each) is not ir.Del
        ]
        if changed := _changed(func_ir, typemap, live - assigned, body):
            obstacle, doubt = f"it changes {changed}, which all the turns share", CHANGES.format(changed)
        if any(
            after not in loop.body
            for label in loop.body - {test}
            for after, _ in cfg.successors(label)
            if not _raises(blocks[after])
        ):
            obstacle = "it has a break or a return"
        for name in sums:
            shown = name.partition(".")[0]
            kinds = [kind for kind in _REDUCTIONS if _only_gets(func_ir, name, kind, body)]
            if not kinds:
                doubt = CARRIES.format(shown)
            if not (isinstance(typemap[name], types.Float | types.Integer) and kinds == [_REDUCTIONS[0]]):
                obstacle = f"{shown} is carried from turn to turn, and is not just a sum of single numbers"
        raising = {label for label in loop.exits if _raises(blocks[label])} - {
            after for after, _ in cfg.successors(test)
        }
        used = used.union(*(uses.usemap[label] for label in raising))
        found.append(
            ParallelLoop(
                loop.header,
                loop.body | raising,
                loop.entries,
                loop.exits - raising,
                step.value.name,
                sorted(live & used - assigned),
                sums,
                obstacle,
                doubt,
            )
        )
    return found, list(strays.values())


def _raises(block: Any) -> bool:
    return isinstance(block.terminator, ir.StaticRaise | ir.DynamicRaise)


def _only_gets(func_ir: Any, name: str, functions: tuple, body: list) -> bool:
    """Whether the loop uses this variable, and what it becomes, only to give it more with these functions."""
    running = {name}

    def continues(statement: Any) -> bool:
        value = statement.value if isinstance(statement, ir.Assign) else None
        if isinstance(value, ir.Expr) and value.op in ("binop", "inplace_binop") and value.fn in functions:
            is_left, is_right = value.lhs.name in running, value.rhs.name in running
            return is_left != is_right and not (is_right and value.fn in _SUBTRACTS)
        if isinstance(value, ir.Expr) and value.op == "call":
            function = getattr(callee(func_ir, value.func), "__name__", "")
            given = [arg.name in running for arg in value.args]
            is_fma = function == "fma" and operator.add in functions and given == [False, False, True]
            return is_fma or (function in [each.__name__ for each in functions] and sum(given) == 1)
        return isinstance(value, ir.Var) and value.name in running

    while grown := {each.target.name for each in body if continues(each)} - running:
        running |= grown
    return all(continues(each) or not running & {one.name for one in each.list_vars()} for each in body)


def _changed(func_ir: Any, typemap: Any, shared: set[str], body: list) -> str:
    """The name of a shared list, dict or array that the loop changes, other than a buffer."""
    for each in body:
        target = each.target if isinstance(each, ir.SetItem | ir.StaticSetItem) else None
        if getattr(getattr(each, "value", None), "op", "") == "getattr" and each.value.attr in _CHANGING:
            target = each.value.value
        if target is None or isinstance(typemap[target.name], BufferType):
            continue
        while target.name not in shared and getattr(found := definition(func_ir, target), "op", "").endswith(
            "getitem"
        ):
            target = found.value
        if target.name in shared:
            return target.name.partition(".")[0]
    return ""


def fork(lower: Any, loop: ParallelLoop) -> None:
    """Just before the loop: have the team do all its turns, and leave none for this function."""
    context, builder, kind = lower.context, lower.builder, lower.typeof(loop.iterator)
    iterator = context.make_helper(builder, kind, lower.loadvar(loop.iterator))
    totals = [
        cgutils.alloca_once_value(
            builder, context.get_value_type(types.UniTuple(lower.typeof(name), THREADS))(None)
        )
        for name in loop.sums
    ]
    values = [builder.load(iterator.iter), iterator.step, *totals, *map(lower.loadvar, loop.inputs)]
    variables = cgutils.alloca_once_value(builder, cgutils.make_anonymous_struct(builder, values))
    body, exception = (
        _lifted(lower, loop, variables.type),
        context.call_conv._get_excinfo_argument(lower.function),
    )
    args = [builder.ptrtoint(pointer, INT) for pointer in (body, exception, variables)]
    status = call(context, builder, team.fork, [*args, builder.load(iterator.count)], types.int64)
    with builder.if_then(builder.icmp_signed("!=", status, INT(0)), likely=False):
        builder.ret(builder.trunc(status, callconv.errcode_t))
    builder.store(INT(0), iterator.count)
    for name, each in zip(loop.sums, totals, strict=True):
        add = builder.fadd if isinstance(lower.typeof(name), types.Float) else builder.add
        with cgutils.for_range(builder, INT(THREADS)) as thread:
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
    iterator.iter, iterator.step = (
        cgutils.alloca_once_value(builder, builder.add(first, builder.mul(start, step))),
        step,
    )
    iterator.count = cgutils.alloca_once_value(builder, builder.sub(end, start))
    zeros = [context.get_constant(lower.typeof(each), 0) for each in loop.sums]
    given = zip(
        [loop.iterator, *loop.sums, *loop.inputs],
        [iterator._getvalue(), *zeros, *values[len(zeros) :]],
        strict=True,
    )
    for variable, value in given:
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

    body = cgutils.get_or_insert_function(module, team.BODY_TYPE, f"{name}.body")
    body.linkage = lower.function.linkage = "internal"
    builder, (exception, *rest) = type(builder)(body.append_basic_block()), body.args
    result, wanted = lower.function.args[:2]
    builder.ret(
        builder.call(
            lower.function,
            [builder.alloca(result.type.pointee), builder.inttoptr(exception, wanted.type), *rest],
        )
    )
    return body


def mark(lower: Any, loop: ParallelLoop, event: str) -> None:
    """In a build that runs every turn in order: say that the loop is to "enter", to "turn" or to "leave"."""
    builder, status = lower.builder, lower.build.status
    loop.flag = loop.flag or cgutils.alloca_once(builder, INT)
    count = INT(0)
    if event == "enter":
        count = builder.load(
            lower.context.make_helper(
                builder, lower.typeof(loop.iterator), lower.loadvar(loop.iterator)
            ).count
        )
    args = [
        builder.ptrtoint(word(builder, status, PARALLEL), INT),
        builder.load(loop.flag),
        count,
        builder.load(word(builder, status, MODEL)),
    ]
    builder.store(call(lower.context, builder, getattr(ledger, event), args, types.int64), loop.flag)
