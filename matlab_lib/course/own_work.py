"""Notices an answer that has the library, or NumPy, do the work for it."""

import dis
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from types import CodeType

from .. import kernels
from ..instruments.analysis import source
from ..instruments.analysis.copies import Copier
from ..instruments.verbs.cases import largest_small_shape
from ..instruments.verbs.check import traced_at
from ..instruments.verbs.task import Task
from ..kernels.naming import Kernel, name_of

_NUMPYS = {"matmul", "dot", "vdot", "inner", "einsum", "tensordot", "matvec", "vecmat", "vecdot", "linalg"}
_OURS = {"kernels", "tasks", "contract", "reference", "trace", "dispatch"}
_WORDS = ("matlab_lib.simd", "matlab_lib.parallel", "matlab_lib.machine", "matlab_lib.cache")
_KERNELS = Path(kernels.__file__).parent
_ADVICE = "This exercise is for your own loops, on single elements or with the simd words."


def handed_over(kernel: Kernel, task: Task) -> str:
    """A sentence that says where, or "" if the kernel does its own work."""
    for what in in_its_code(kernel), _in_a_run(kernel, task):
        if found := next(what, None):
            return f"{name_of(kernel)} hands the work to {found}\n{_ADVICE}"
    return ""


def in_its_code(kernel: Kernel) -> Iterator[str]:
    """This sees a branch that only a large shape would take."""
    borrowed = []

    def note(name: str, value: object) -> object:
        module = str(getattr(value, "__module__", ""))
        is_ours = module.startswith("matlab_lib.") and module not in _WORDS
        if is_ours or (module.startswith(("numpy", "scipy")) and name_of(value) in _NUMPYS):  # type: ignore[arg-type]
            borrowed.append(f"{'the library' if is_ours else 'NumPy'}'s {name_of(value)}.")  # type: ignore[arg-type]
        return value

    copier = Copier(note, detached=True)
    copier.kernel(kernel)
    yield from borrowed
    for function in copier.originals.values():
        yield from _named_in(function.__code__, function.__code__)


def _named_in(code: CodeType, outer: CodeType) -> Iterator[str]:
    for step in dis.get_instructions(code):
        is_named = (
            step.opname in ("LOAD_ATTR", "LOAD_METHOD", "IMPORT_FROM") and step.argval in _NUMPYS | _OURS
        )
        if is_named or (step.opname == "BINARY_OP" and step.argrepr.startswith("@")):
            line = step.positions.lineno if step.positions else None
            yield f"{step.argval if is_named else '@'}, on\n  {source.place(outer, line)}"
        elif isinstance(step.argval, CodeType):
            yield from _named_in(step.argval, outer)


def _in_a_run(kernel: Kernel, task: Task) -> Iterator[str]:
    """This sees what is reached by any other road. A kernel that fails here is for `check` to explain."""
    with suppress(Exception):
        run = traced_at(kernel, task, largest_small_shape(task))
        yield from (
            f"the library's {code.co_name}."
            for code in run.listings
            if Path(code.co_filename).parent == _KERNELS
        )
        yield from (
            f"NumPy, on\n  {gap.place}" for gap in run.left_out if gap.kind in ("whole arrays", "everything")
        )
