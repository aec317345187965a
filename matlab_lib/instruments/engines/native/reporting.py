"""Emits the code through which a run reports: each iteration, an access out of bounds, a gap in a count."""

import numpy as np
from llvmlite import ir as llvm
from llvmlite.ir import IRBuilder, Value
from numba.core import callconv, cgutils
from numba.core.cpu import CPUContext

from ..probe import LeftOut
from . import status
from .build import Build, Stopped
from .emitting import (
    INT,
    WORD_POINTER,
    Values,
    build_and_site,
    has_build,
    header_word,
    instrumentation_of,
    start_word,
    status_word,
    word,
)


def leave_out(builder: IRBuilder, kind: str) -> None:
    """If a run gets here, its counts have a gap of this kind. probe.py lists the kinds."""
    if instrumentation_of(builder).reports_to:
        build, site = build_and_site(builder)
        flag = build.gaps.setdefault(LeftOut(kind, build.places[site]), np.zeros(1, np.int64))
        builder.store(INT(1), word(builder, flag, 0))


def count_iteration(context: CPUContext, builder: IRBuilder) -> None:
    """Take one from the iterations that are left, or stop if there are none."""
    _, site = build_and_site(builder)
    left = builder.load(status_word(builder, status.ITERATIONS_LEFT))
    with builder.if_then(builder.icmp_signed("==", left, INT(0)), likely=False):
        earlier = builder.load(status_word(builder, status.STOPPED_AT))
        first = builder.select(builder.icmp_signed("==", earlier, INT(0)), INT(site + 1), earlier)
        builder.store(first, status_word(builder, status.STOPPED_AT))
        _stop(context, builder)
    # With no limit nothing is written, or threads would fight over the word's cache line.
    with builder.if_then(builder.icmp_signed(">", left, INT(0))):
        builder.store(builder.sub(left, INT(1)), status_word(builder, status.ITERATIONS_LEFT))


def stop_if_outside(
    context: CPUContext,
    builder: IRBuilder,
    is_outside: Value,
    *,
    is_write: bool,
    meminfo: Value,
    view_start: Value,
    itemsize: int,
    lane_stride: Value,
    index: Values,
    shape: Values,
    strides: Values,
) -> None:
    """Record the facts that StatusWords.overrun reads. The two addresses are 0 for a vector's lanes."""
    with builder.if_then(is_outside, likely=False):
        if has_build(builder):
            build, site = build_and_site(builder)
            facts = [INT(site), INT(int(is_write)), INT(len(index)), INT(len(shape))]
            facts += [meminfo, view_start, INT(itemsize), lane_stride, *index, *shape, *strides]
            builder.call(_recorder(builder.module, build, len(facts)), facts)
        _stop(context, builder)


def _recorder(module: llvm.Module, build: Build, count: int) -> llvm.Function:
    """A function that records `count` facts about the first overrun. It keeps that work out of the loops."""
    prototype = llvm.FunctionType(llvm.VoidType(), [INT] * count)
    function = cgutils.get_or_insert_function(module, prototype, f"overrun{count}")
    if not function.is_declaration:
        return function
    words = build.status.words
    function.linkage = "internal"
    function.attributes.add("noinline")
    function.attributes.add("cold")
    builder = IRBuilder(function.append_basic_block())
    has_overrun = builder.load(word(builder, words, status.HAS_OVERRUN))
    with builder.if_then(builder.icmp_signed("==", has_overrun, INT(0))):
        builder.store(INT(1), word(builder, words, status.HAS_OVERRUN))
        builder.store(INT(0), word(builder, words, status.ITERATIONS_LEFT))  # so that every thread stops
        for n, fact in enumerate(function.args):
            builder.store(fact, word(builder, words, status.OVERRUN_FACTS + n))
        # The start is looked up from the meminfo only here, where it costs a good access nothing.
        meminfo = function.args[status.START_FACT]
        with builder.if_then(builder.icmp_signed("!=", meminfo, INT(0))):
            start = builder.load(start_word(builder, builder.inttoptr(meminfo, WORD_POINTER)))
            builder.store(start, word(builder, words, status.OVERRUN_FACTS + status.START_FACT))
            if build.instrumentation.arguments_have_headers:  # or what lies there may not even be readable
                for n in range(status.HEADER_WORDS):
                    value = builder.load(header_word(builder, start, n))
                    builder.store(value, word(builder, words, status.OVERRUN_HEADER + n))
    builder.ret_void()
    return function


def _stop(context: CPUContext, builder: IRBuilder) -> None:
    """Leave the function, past any `except` in it."""
    context.call_conv.set_static_user_exc(builder, Stopped, ())
    builder.ret(callconv.RETCODE_USEREXC)
