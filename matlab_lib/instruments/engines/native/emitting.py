"""What all the files that emit machine code share.

Numba "lowers" a function by calling small routines, each of which appends LLVM instructions through a
`builder` and finds Numba's other routines through a `context`. A `Value` stands for a value that will
exist when the code runs, so `builder.if_then` tests it then, whereas Python's `if` decides what is emitted.
Logic of any length is clearer as a Python function of whole numbers, which `call` compiles and calls.
"""

from collections.abc import Callable, Sequence
from typing import Any, Protocol

import numpy as np
from llvmlite.ir import IntType, IRBuilder, Value
from numba import extending, types
from numba.core.cpu import CPUContext
from numba.core.typing.templates import Signature

from .build import Build
from .instrumentation import FAST, Instrumentation
from .status import HEADER_WORDS

INT = IntType(64)
INT32 = IntType(32)
WORD_POINTER = INT.as_pointer()
_MEMINFO_DATA = 3  # a "meminfo" is Numba's record of an allocation, and this word points to its data

Values = Sequence[Value]
Emitter = Callable[[CPUContext, IRBuilder, Signature, Values], Value]  # how Numba calls a routine
# Makes a function for compiled code to call, from one that is given the types of the arguments and returns a
# signature and an Emitter. A type checker cannot follow that.
intrinsic: Callable[..., Callable[..., Any]] = extending.intrinsic


def attach(builder: IRBuilder, build: Build, site: int) -> None:
    """Note which build, and which of its source lines, the builder is now emitting code for.

    Numba makes the builder and calls our routines itself, and hands them nothing else that belongs to one
    function, so this rides on the builder. Numba's own library is compiled apart, by builders without it.
    """
    builder.matlab_lib_origin = build, site


def has_build(builder: IRBuilder) -> bool:
    return hasattr(builder, "matlab_lib_origin")


def build_and_site(builder: IRBuilder) -> tuple[Build, int]:
    return builder.matlab_lib_origin


def instrumentation_of(builder: IRBuilder) -> Instrumentation:
    if not has_build(builder):
        return FAST
    build, _ = build_and_site(builder)
    return build.instrumentation


def word(builder: IRBuilder, words: np.ndarray, n: int) -> Value:
    """A pointer to `words[n]`. Its address becomes a constant, so the array must outlive the code."""
    return builder.inttoptr(INT(words[n:].ctypes.data), WORD_POINTER)


def status_word(builder: IRBuilder, n: int) -> Value:
    build, _ = build_and_site(builder)
    return word(builder, build.status.words, n)


def start_word(builder: IRBuilder, meminfo: Value) -> Value:
    """A pointer to the address of a buffer's first element. Every view of the buffer has the same meminfo."""
    return builder.gep(builder.bitcast(meminfo, WORD_POINTER), [INT(_MEMINFO_DATA)])


def header_word(builder: IRBuilder, start: Value, n: int) -> Value:
    """A pointer into the header of the buffer whose first element has the address `start`."""
    return builder.gep(builder.inttoptr(start, WORD_POINTER), [INT(n - HEADER_WORDS)])


def call(
    context: CPUContext,
    builder: IRBuilder,
    function: Callable[..., int | None],
    args: Values,
    returns: types.Type = types.none,
) -> Value:
    """Compile a Python function of whole numbers, and emit a call to it."""
    return context.compile_internal(builder, function, returns(*(types.int64 for _ in args)), args)


class MachineWords(Protocol):
    """What `words_at` gives: 64-bit words, indexed like a list but with no checks."""

    def __getitem__(self, n: int) -> int: ...
    def __setitem__(self, n: int, value: int) -> None: ...


@intrinsic
def words_at(typing: object, address: types.Type) -> tuple[Signature, Emitter]:
    """`words_at(address)`, for the functions that `call` compiles."""

    def emit(context: CPUContext, builder: IRBuilder, sig: Signature, args: Values) -> Value:
        return builder.inttoptr(args[0], WORD_POINTER)

    return types.CPointer(types.int64)(types.int64), emit
