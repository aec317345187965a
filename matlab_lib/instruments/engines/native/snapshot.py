"""A kernel with everything that it refers to, as it is now: what is sent to the worker and compiled there."""

import io
import linecache
from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache
from types import CodeType
from typing import TYPE_CHECKING, Any, Literal
from weakref import WeakKeyDictionary

import cloudpickle
import numpy as np

from ....errors import CompileError
from ....kernels.naming import Kernel
from ...analysis import limits
from ...analysis.arguments import Arguments
from ...analysis.copies import Copier
from ...analysis.memory import Memory
from ...analysis.program import Program
from . import worker

if TYPE_CHECKING:
    from .build import Build

Kinds = tuple[int | str, ...]  # for each argument: an array's number of axes, or "int" or "float"
# Each of the last four checks bounds. A metered build is the fast one, with a count of each block that runs.
Mode = Literal["fast", "metered", "checked", "watched", "profiled", "raced"]

_taken: WeakKeyDictionary[Program, "Snapshot"] = WeakKeyDictionary()


@dataclass(frozen=True)
class Snapshot:
    """Equal only if the code, the helpers and the constants are, so a changed `TILE` is a new kernel."""

    name: str
    pickled: bytes

    def restore(self) -> Kernel:
        kernel, sources = cloudpickle.loads(self.pickled)
        for filename, text in sources.items():  # a notebook's cells are in no file
            linecache.cache[filename] = (0, None, text.splitlines(keepends=True), filename)
        return kernel


def kinds_of(arguments: Arguments) -> Kinds:
    return tuple(x.view.ndim if isinstance(x, Memory) else type(x).__name__ for x in arguments.values)


def snapshot(program: Program) -> Snapshot:
    if program not in _taken:
        copier = Copier(_as_constant, detached=True)
        copied, pickled = copier.kernel(program.kernel), io.BytesIO()
        files = [function.__code__.co_filename for function in copier.originals]
        try:
            _Pickler(pickled).dump((copied, {file: "".join(linecache.getlines(file)) for file in files}))
        except Exception as error:
            raise CompileError(f"{program.name} uses something that cannot be compiled ({error})") from None
        _taken[program] = Snapshot(program.name, pickled.getvalue())
    return _taken[program]


def _as_constant(_: str, value: object) -> object:
    return int(value) if isinstance(value, np.integer) else value  # Numba takes only Python's for constants


class _Pickler(cloudpickle.Pickler):
    """cloudpickle forgets which file code came from, and messages need to quote its lines."""

    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, CodeType):
            return _code_in_file, (*self.dispatch_table[CodeType](value), value.co_filename)
        return super().reducer_override(value)


def _code_in_file(make: Callable[..., CodeType], args: tuple, filename: str) -> CodeType:
    return make(*args).replace(co_filename=filename)


def compiled(kernel: Snapshot, kinds: Kinds, mode: Mode) -> "Build":
    """For jobs to call, inside the worker. Compiling has a time limit of its own."""
    result = _built(kernel, kinds, mode)
    if isinstance(result, CompileError):
        raise result
    return result


@lru_cache(maxsize=256)
def _built(kernel: Snapshot, kinds: Kinds, mode: Mode) -> "Build | CompileError":
    worker.allow(limits.COMPILE_SECONDS, f"compiling {kernel.name}")
    from .compiler import compile_kernel

    try:
        return compile_kernel(kernel.restore(), kinds, mode, kernel.name)
    except CompileError as error:
        return error
