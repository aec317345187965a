"""Threads that wait in machine code, spinning, for a kernel to hand them a parallel loop.

That makes a parallel loop cheap enough to sit inside other loops. The thread that runs the kernel is the
leader, the others are helpers, and they talk through one array of words:

1. Before the kernel, the leader opens the pool and wakes as many helpers as it lacks (`_open`).
2. At each parallel loop, it claims the pool, describes the loop, and offers one chunk of the iterations for
   each thread (`share`). A loop that finds the pool closed or claimed runs on its own thread alone.
3. Whoever is free takes the next chunk, the leader too, so a helper that is slow to wake delays nobody
   (`_try_a_chunk`). The leader goes on once every chunk is done.
4. After the kernel, it closes the pool (`_close`). Waking takes as long as a small product, so the helpers
   spin for a moment longer in case another kernel follows, and only then go to sleep (`_serve`).
"""

import ctypes
import os
import threading
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import cache

import numba
import numpy as np
from llvmlite.ir import FunctionType, IRBuilder, Value
from numba import types
from numba.core.cpu import CPUContext
from numba.core.typing.templates import Signature
from numba.extending import register_jitable

from ....parallel import MAX_THREADS
from ... import interrupts
from .emitting import INT, INT32, WORD_POINTER, Emitter, Values, intrinsic, words_at
from .faults import failures_as_ours

IS_FREE = 0  # 1 while the pool is open and no loop has claimed it
# Two facts in one word: 2 * (the helpers that are awake) + (1 if the pool is open). A helper goes to sleep by
# swapping the whole word, which fails if a leader has just opened the pool and is counting on that helper.
CENSUS = 1
THREADS = 2  # how many are wanted, with the leader. It is also the number of chunks
BODY, VARIABLES, EXCEPTION = 3, 4, 5  # the addresses that forking.py gives for the current loop
ITERATIONS = 6
FAILURE = 7  # what a chunk that raised an exception returned, or 0
CHUNKS_LEFT = 8  # that nobody has taken
CHUNKS_DONE = 9
_OPEN, _ONE_HELPER = 1, 2  # in the census

_words = np.zeros(16, np.int64)
_POOL = _words.ctypes.data
_PATIENT_SPINS = 500_000  # under a millisecond's worth, before letting another thread have the core
_leader = threading.Lock()

# A loop's body takes (exception, variables, which chunk, its first iteration, its end), and gives a FAILURE.
BODY_TYPE = FunctionType(INT32, [INT] * 5)


@ctypes.CFUNCTYPE(ctypes.c_int)
def _give_way() -> int:
    """Python's sleep is the one way to give up the core that every system has."""
    time.sleep(0)
    return 0


def _of_integers(count: int, emit: Callable[..., Value]) -> tuple[Signature, Emitter]:
    """What an intrinsic returns, for one that takes `count` whole numbers and is `emit(builder, *those)`."""

    def emitter(context: CPUContext, builder: IRBuilder, sig: Signature, args: Values) -> Value:
        return emit(builder, *args)

    return types.int64(*[types.int64] * count), emitter


def _pool_word(builder: IRBuilder, n: Value) -> Value:
    return builder.gep(builder.inttoptr(INT(_POOL), WORD_POINTER), [n])


# The next three are atomic, and every thread sees them in the same order. Each gives word `n` as it was.


@intrinsic
def _read(typing: object, n: types.Type) -> tuple[Signature, Emitter]:
    return _of_integers(
        1, lambda builder, n: builder.load_atomic(_pool_word(builder, n), "seq_cst", 8, typ=INT)
    )


@intrinsic
def _add(typing: object, n: types.Type, amount: types.Type) -> tuple[Signature, Emitter]:
    return _of_integers(
        2, lambda builder, n, x: builder.atomic_rmw("add", _pool_word(builder, n), x, "seq_cst")
    )


@intrinsic
def _swap_if(typing: object, n: types.Type, old: types.Type, new: types.Type) -> tuple[Signature, Emitter]:
    def emit(builder: IRBuilder, n: Value, old: Value, new: Value) -> Value:
        return builder.extract_value(builder.cmpxchg(_pool_word(builder, n), old, new, "seq_cst"), 0)

    return _of_integers(3, emit)


@intrinsic
def _run_body(typing, body, exception, variables, chunk, start, end):  # type: ignore[no-untyped-def]
    def emit(builder: IRBuilder, body: Value, *args: Value) -> Value:
        return builder.sext(builder.call(builder.inttoptr(body, BODY_TYPE.as_pointer()), args), INT)

    return _of_integers(6, emit)


@register_jitable(error_model="numpy")
def _try_a_chunk(spins: int) -> int:
    """Do a chunk if one is left. It takes and gives the number of tries in a row that found none."""
    pool = words_at(_POOL)
    left = _read(CHUNKS_LEFT)
    if left <= 0 or _swap_if(CHUNKS_LEFT, left, left - 1) != left:
        if spins > _PATIENT_SPINS:
            _give_way()
        return spins + 1
    chunks, iterations = pool[THREADS], pool[ITERATIONS]
    chunk = chunks - left
    start, end = chunk * iterations // chunks, (chunk + 1) * iterations // chunks
    failure = _run_body(pool[BODY], pool[EXCEPTION], pool[VARIABLES], chunk, start, end)
    if failure:
        pool[FAILURE] = failure
    _add(CHUNKS_DONE, 1)
    return 0


def share(body: int, exception: int, variables: int, iterations: int) -> int:
    """Compiled into the kernel. It runs a whole parallel loop, and gives a FAILURE."""
    if iterations < 2 or _swap_if(IS_FREE, 1, 0) != 1:
        return _run_body(body, exception, variables, 0, 0, iterations)
    pool = words_at(_POOL)
    pool[BODY] = body
    pool[EXCEPTION] = exception
    pool[VARIABLES] = variables
    pool[ITERATIONS] = iterations
    pool[FAILURE] = pool[CHUNKS_DONE] = 0
    _add(CHUNKS_LEFT, pool[THREADS])  # last and atomic, so that whoever takes a chunk sees all the above
    spins = 0
    while _read(CHUNKS_DONE) < pool[THREADS]:
        spins = _try_a_chunk(spins)
    failure = pool[FAILURE]
    _add(IS_FREE, 1)
    return failure


def _serve() -> None:
    """A helper's work, from waking until it goes back to sleep."""
    spins = 0
    while True:
        census = _read(CENSUS)
        may_sleep = (
            census // _ONE_HELPER >= _read(THREADS)  # with the leader, there are more threads than are wanted
            or (census % _ONE_HELPER == 0 and spins > _PATIENT_SPINS)  # the pool is closed, and has been idle
        )
        if may_sleep and _swap_if(CENSUS, census, census - _ONE_HELPER) == census:
            return
        spins = _try_a_chunk(spins)


def _open(threads: int) -> int:
    """It gives the number of helpers that must be woken, and counts them as awake already."""
    words_at(_POOL)[THREADS] = threads
    awake = _add(CENSUS, _OPEN) // _ONE_HELPER
    lacking = max(0, threads - 1 - awake)
    _add(CENSUS, _ONE_HELPER * lacking)
    _add(IS_FREE, 1)
    return lacking


def _close() -> None:
    while _swap_if(IS_FREE, 1, 0) != 1:  # a kernel on another thread may have claimed the pool
        _give_way()
    _add(CENSUS, -_OPEN)


@cache
def _machine_code() -> tuple[Callable[[], None], Callable[[int], int], Callable[[], None]]:
    with failures_as_ours("The code that shares a loop among threads"):
        return (
            numba.njit("void()", nogil=True)(_serve),
            numba.njit("int64(int64)", nogil=True)(_open),
            numba.njit("void()", nogil=True)(_close),
        )


@cache
def executor(process: int) -> ThreadPoolExecutor:
    """Where helpers sleep. Each process has its own, as a forked child has none of its parent's threads."""
    _words[:] = 0
    return ThreadPoolExecutor(MAX_THREADS, thread_name_prefix="matlab_lib")


def with_helpers(threads: int, call: Callable[..., object], *args: object) -> object:
    """`call(*args)`, with the pool open to this many threads, unless another leader has it."""
    with interrupts.deferred():  # one in here would leave the helpers spinning
        if not _leader.acquire(blocking=False):
            return call(*args)
        try:
            serve, open_pool, close_pool = _machine_code()
            helpers = executor(os.getpid())
            lacking = open_pool(threads)
            try:
                for _ in range(lacking):
                    helpers.submit(serve)
                return call(*args)
            finally:
                close_pool()
        finally:
            _leader.release()
