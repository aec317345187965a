"""Threads in machine code. While a kernel runs they wait, spinning, for it to hand them a parallel loop.

A loop is cut into one stretch for each thread, and whoever is free takes the next. So a thread that is slow
to wake delays nobody. There is one team, and a loop that finds it busy runs on its own thread alone. Waking
takes as long as a small product, so helpers stay awake for a moment in case another kernel follows.
"""

import ctypes
import os
import threading
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic, register_jitable

from ....parallel import MAX_THREADS
from ... import interrupts
from .lru import at
from .reporting import INT, WORDS

# The team's words. ROLL is twice the helpers that are awake, and one more while a kernel wants them.
# LEFT counts the stretches that nobody has taken.
IS_FREE, ROLL, SIZE, BODY, VARIABLES, EXCEPTION, TURNS, STATUS, LEFT, DONE = range(10)
_words = np.zeros(16, np.int64)
TEAM = _words.ctypes.data
_SPINS = 500_000  # under a millisecond's worth, before letting another thread have the core
_give_way = ctypes.CFUNCTYPE(ctypes.c_int)(lambda: time.sleep(0) or 0)  # type: ignore[func-returns-value]
_leader = threading.Lock()


def _atomic(emit: Callable) -> Any:
    """An operation on one word of the team, which every thread sees in the same order."""

    def typed(typing: Any, n: Any, x: Any, y: Any) -> Any:
        def generate(context: Any, builder: Any, sig: Any, args: list) -> Any:
            return emit(builder, builder.gep(builder.inttoptr(INT(TEAM), WORDS), [args[0]]), *args[1:])

        return types.int64(types.int64, types.int64, types.int64), generate

    return intrinsic(typed)


_read = _atomic(lambda builder, word, *_: builder.load_atomic(word, "seq_cst", 8, typ=INT))
_add = _atomic(lambda builder, word, x, _: builder.atomic_rmw("add", word, x, "seq_cst"))
_swap = _atomic(
    lambda builder, word, old, new: builder.extract_value(builder.cmpxchg(word, old, new, "seq_cst"), 0)
)

# The body of a loop: (a place for an exception, the variables, which stretch, its first turn, its end)
# -> status
BODY_TYPE = ir.FunctionType(ir.IntType(32), [INT] * 5)


def _typed_call(
    typing: Any, body: Any, exception: Any, variables: Any, which: Any, start: Any, end: Any
) -> Any:
    def generate(context: Any, builder: Any, sig: Any, args: list) -> Any:
        return builder.sext(builder.call(builder.inttoptr(args[0], BODY_TYPE.as_pointer()), args[1:]), INT)

    return types.int64(*[types.int64] * 6), generate


_call: Any = intrinsic(_typed_call)


@register_jitable(error_model="numpy")
def _help(spins: int) -> int:
    """Do a stretch if one is left, and otherwise count one more spin."""
    team, left = at(TEAM), _read(LEFT, 0, 0)
    if left <= 0 or _swap(LEFT, left, left - 1) != left:
        if spins > _SPINS:
            _give_way()
        return spins + 1
    size, turns = team[SIZE], team[TURNS]
    which = size - left
    start, end = which * turns // size, (which + 1) * turns // size
    status = _call(team[BODY], team[EXCEPTION], team[VARIABLES], which, start, end)
    if status:
        team[STATUS] = status
    _add(DONE, 1, 0)
    return 0


def fork(body: int, exception: int, variables: int, turns: int) -> int:
    """For machine code to call. It gives the status of a stretch that failed, or 0."""
    if turns < 2 or _swap(IS_FREE, 1, 0) != 1:
        return _call(body, exception, variables, 0, 0, turns)
    team, spins = at(TEAM), 0
    team[BODY], team[EXCEPTION], team[VARIABLES], team[TURNS] = body, exception, variables, turns
    team[STATUS] = team[DONE] = 0
    _add(LEFT, team[SIZE], 0)
    while _read(DONE, 0, 0) < team[SIZE]:
        spins = _help(spins)
    status = team[STATUS]
    _add(IS_FREE, 1, 0)
    return status


def _serve() -> None:
    spins = 0
    while True:
        roll = _read(ROLL, 0, 0)
        is_spare = roll // 2 >= _read(SIZE, 0, 0) or (roll % 2 == 0 and spins > _SPINS)
        if is_spare and _swap(ROLL, roll, roll - 2) == roll:
            return
        spins = _help(spins)


def _summon(threads: int) -> int:
    """Gives the number of helpers that must be woken."""
    at(TEAM)[SIZE] = threads
    asleep = max(0, threads - 1 - _add(ROLL, 1, 0) // 2)
    _add(ROLL, 2 * asleep, 0)
    _add(IS_FREE, 1, 0)
    return asleep


def _dismiss() -> None:
    while _swap(IS_FREE, 1, 0) != 1:  # another thread's kernel may have borrowed the team
        _give_way()
    _add(ROLL, -1, 0)


@cache
def _compiled() -> list[Callable]:
    functions = ("void()", _serve), ("int64(int64)", _summon), ("void()", _dismiss)
    return [numba.njit(signature, nogil=True)(function) for signature, function in functions]


@cache
def pool(process: int) -> ThreadPoolExecutor:
    """One for each process, since a forked child has none of its parent's threads."""
    _words[:] = 0
    return ThreadPoolExecutor(MAX_THREADS, thread_name_prefix="matlab_lib")


def with_team(threads: int, call: Callable, *args: object) -> object:
    """`call(*args)`, with this many threads to share its parallel loops."""
    with interrupts.held():  # one in here would leave the team spinning
        if not _leader.acquire(blocking=False):
            return call(*args)
        try:
            (serve, summon, dismiss), helpers = _compiled(), pool(os.getpid())
            asleep = summon(threads)
            try:
                for _ in range(asleep):
                    helpers.submit(serve)
                return call(*args)
            finally:
                dismiss()
        finally:
            _leader.release()
