"""Emits the code through which a build reports a fault, a gap in a count, and each turn of a loop."""

from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import callconv, cgutils

from ..probe import LeftOut
from .build import FAULT, HEADER, STOPPED_AT, TURNS, Stopped

INT = ir.IntType(64)
WORDS = INT.as_pointer()
_DATA = 3  # the word of Numba's record of an allocation that says where its first element is


def is_checked(builder: Any) -> bool:
    """Numba's own routines are compiled apart from the kernel, and belong to no build."""
    return hasattr(builder, "build") and builder.build.mode not in ("fast", "metered")


def is_heard(builder: Any) -> bool:
    """Whether each access is told to a model of the cache, or of races."""
    return is_checked(builder) and builder.build.mode != "checked"


def word(builder: Any, words: np.ndarray, n: int = 0) -> Any:
    return builder.inttoptr(INT(words[n:].ctypes.data), WORDS)


def start_of(builder: Any, meminfo: Any) -> Any:
    """The place that holds the address of a buffer's first element. Every view of the buffer shares it."""
    return builder.gep(builder.bitcast(meminfo, WORDS), [INT(_DATA)])


def header_word(builder: Any, start: Any, n: int) -> Any:
    return builder.gep(builder.inttoptr(start, WORDS), [INT(n - HEADER)])


def call(context: Any, builder: Any, function: Callable, args: list, result: Any = types.none) -> Any:
    """Emit a call to a Python function of whole numbers."""
    return context.compile_internal(builder, function, result(*[types.int64] * len(args)), args)


def leave_out(builder: Any, kind: str) -> None:
    if is_heard(builder):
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
    # With no limit, threads must not all write.
    with builder.if_then(builder.icmp_signed(">", turns, INT(0))):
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
            head = map(INT, (builder.site, int(is_write), len(index), len(shape)))
            facts = [*head, *where, *index, *shape, *strides]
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
