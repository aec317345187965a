"""Tells a failure of ours from Numba's verdict on a kernel, and words the first as a CompilerFault.

An exception's class does not say which it is: Numba turns some code down with a bare AssertionError, and
reports a mistake in a routine of ours as a TypingError. Its traceback does. What matters is the last function
of this library that was running. If that one had only handed the reader's code to Numba, the exception is a
verdict. If it was any other, the work that failed was our own.
"""

import platform
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from types import CodeType
from typing import TypeVar

from ....errors import CompileError, CompilerFault
from ....version import __version__

_Function = TypeVar("_Function", bound=Callable[..., object])
_may_give_verdicts: set[CodeType] = set()


def may_give_verdict(function: _Function) -> _Function:
    """Marks a function whose exceptions are about the reader's code. It should do nothing else."""
    _may_give_verdicts.add(function.__code__)
    return function


def is_ours(error: Exception) -> bool:
    frames = [frame for frame, _ in traceback.walk_tb(error.__traceback__)]
    ours = [frame for frame in frames if frame.f_globals.get("__package__") == __package__]
    return ours[-1].f_code not in _may_give_verdicts


def compiler_fault(what: str, cause: BaseException) -> CompilerFault:
    first_line = str(cause).strip().partition("\n")[0]
    fault = CompilerFault(
        f"{what} could not be compiled. That is a fault of matlab_lib, and not of the kernel.\n"
        f"  {type(cause).__name__}: {first_line}\n"
        f"  This is matlab_lib {__version__} with Numba {_version_of('numba')}, "
        f"llvmlite {_version_of('llvmlite')} and Python {platform.python_version()}."
    )
    fault.__cause__ = cause
    return fault


@contextmanager
def failures_as_ours(what: str) -> Iterator[None]:
    """Whatever goes wrong in this block, other than a CompileError, becomes a CompilerFault."""
    try:
        yield
    except CompileError:
        raise
    except Exception as error:
        raise compiler_fault(what, error) from error


def _version_of(package: str) -> str:
    """From the installer's records, since importing the package may be the very thing that failed."""
    from importlib import metadata  # which is slow to import

    try:
        return metadata.version(package)
    except metadata.PackageNotFoundError:
        return "(version unknown)"
