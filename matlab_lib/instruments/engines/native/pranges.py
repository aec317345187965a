"""Finds a function's parallel loops in Numba's blocks, and what their turns share. It emits no code."""

import operator
from dataclasses import dataclass
from typing import Any

import numba
from numba import types
from numba.core import analysis, ir

from .... import simd
from ..race_warnings import CARRIES, CHANGES
from .buffers import BufferType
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


@dataclass(frozen=True)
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
        if id(over) in pranges and not any(loop.header in outer.body for outer in found):
            found.append(_described(func_ir, typemap, cfg, loop, test, step.value.name))
    return found, list(strays.values())


def _described(func_ir: Any, typemap: Any, cfg: Any, loop: Any, test: int, iterator: str) -> ParallelLoop:
    """`test` is the block that asks `iterator` for another turn."""
    blocks = func_ir.blocks
    uses = analysis.compute_use_defs(blocks)
    live = analysis.compute_live_map(cfg, blocks, uses.usemap, uses.defmap)[loop.header] - {iterator}
    assigned = set().union(*(uses.defmap[label] for label in loop.body))
    sums, obstacle, doubt = sorted(live & assigned), "", ""
    body = [each for label in sorted(loop.body) for each in blocks[label].body if type(each) is not ir.Del]
    if changed := _changed(func_ir, typemap, live - assigned, body):
        obstacle, doubt = f"it changes {changed}, which all the turns share", CHANGES.format(changed)
    reached = {after for label in loop.body - {test} for after, _ in cfg.successors(label)}
    if not all(_raises(blocks[label]) for label in reached - loop.body):
        obstacle = "it has a break or a return"
    for name in sums:
        shown = name.partition(".")[0]
        kinds = [kind for kind in _REDUCTIONS if _only_gets(func_ir, name, kind, body)]
        if not kinds:
            doubt = CARRIES.format(shown)
        if not (isinstance(typemap[name], types.Float | types.Integer) and kinds == [_REDUCTIONS[0]]):
            obstacle = f"{shown} is carried from turn to turn, and is not just a sum of single numbers"
    after_test = {after for after, _ in cfg.successors(test)}
    raising = {label for label in loop.exits - after_test if _raises(blocks[label])}
    labels, exits = loop.body | raising, loop.exits - raising
    used = set().union(*(uses.usemap[label] for label in labels))
    inputs = sorted(live & used - assigned)
    return ParallelLoop(loop.header, labels, loop.entries, exits, iterator, inputs, sums, obstacle, doubt)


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
    """The name of a shared list, dict or array that the loop changes, other than a buffer.

    This sees lines that no small shape reaches, but does not look into helpers. probes/unwatched.py is the
    other way round.
    """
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
