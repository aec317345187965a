"""A kernel with everything that it refers to, as it is now: what is sent to the worker and compiled there."""

import io
import linecache
from collections.abc import Callable
from dataclasses import dataclass
from types import CodeType
from weakref import WeakKeyDictionary

import cloudpickle
import numpy as np

from ....errors import CompileError
from ....kernels.naming import Kernel
from ...analysis.copies import Copier
from ...analysis.program import Program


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


_taken: WeakKeyDictionary[Program, Snapshot] = WeakKeyDictionary()


def snapshot(program: Program) -> Snapshot:
    if program in _taken:
        return _taken[program]
    copier = Copier(_as_constant, detached=True)
    kernel = copier.kernel(program.kernel)
    filenames = [function.__code__.co_filename for function in copier.originals]
    sources = {filename: "".join(linecache.getlines(filename)) for filename in filenames}
    pickled = io.BytesIO()
    try:
        _Pickler(pickled).dump((kernel, sources))
    except Exception as error:  # pickling calls the reader's own objects, which can raise anything
        raise CompileError(f"{program.name} uses something that cannot be compiled ({error})") from None
    _taken[program] = Snapshot(program.name, pickled.getvalue())
    return _taken[program]


def frozen_copy(program: Program) -> Kernel:
    """The same, for a kernel that stays in this process."""
    return Copier(_as_constant, detached=True).kernel(program.kernel)


def _as_constant(_: str, value: object) -> object:
    """Numba takes only Python's integers for constants, and a vector's width must be one."""
    return int(value) if isinstance(value, np.integer) else value


class _Pickler(cloudpickle.Pickler):
    """cloudpickle forgets which file code came from, and messages need to quote its lines."""

    def reducer_override(self, value: object) -> object:
        if isinstance(value, CodeType):
            make, args = self.dispatch_table[CodeType](value)
            return _code_in_file, (make, args, value.co_filename)
        return super().reducer_override(value)


def _code_in_file(make: Callable[..., CodeType], args: tuple[object, ...], filename: str) -> CodeType:
    return make(*args).replace(co_filename=filename)
