"""Chooses the form in which a kernel is called.

That is the first of `analysis.forms.FORMS` that fits, going by the kernel's source. Where Python has not kept
the source, as at a plain prompt, only a dry run can show that flat arrays will not do. So the choice is made
here, where kernels can be run.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ...elements import FLOAT32
from ...errors import BoundsError
from ..analysis.arguments import TypeRules
from ..analysis.forms import Binding, Job, fitting_forms, job_in
from ..analysis.memory import Memory
from ..analysis.program import Program
from .native import InProcessKernel
from .running import dry_run_error, raise_dry_run_error

_DRY_RUN_SIDE = 64


def bind(program: Program, job: Job) -> Binding:
    """It raises TypeError if the kernel's parameters fit no form."""
    bindings = fitting_forms(program, job)
    first = bindings[0]
    is_known = program.uses.is_complete and not program.launches_kernels  # their source is not read
    if is_known or first.is_shaped or not _fails_at_once(program, first):
        return first
    shaped = next(binding for binding in [*bindings, replace(first, is_shaped=True)] if binding.is_shaped)
    return first if _fails_at_once(program, shaped) else shaped


def bind_arguments(program: Program, args: Sequence[object], dtype: np.dtype | None = FLOAT32) -> Binding:
    """The same, for whatever arguments a reader gave to a verb such as `trace`."""
    return bind(program, job_in(program, args, dtype))


def compile_in_process(program: Program, check_bounds: bool, threads: int) -> InProcessKernel:
    """For `ml.compile`. The values of a call are taken in the order given, and in their own types."""

    def bind_verbatim(values: Sequence[object]) -> Binding:
        return bind(program, Job(values, is_verbatim=True, dtype=None, rules=TypeRules.for_dtype(None)))

    def explain(binding: Binding) -> None:
        raise_dry_run_error(program, binding.arguments())

    return InProcessKernel(program, bind_verbatim, explain, check_bounds, threads)


def _fails_at_once(program: Program, binding: Binding) -> bool:
    """Whether the kernel raises the kind of error that comes of being given its arrays in the wrong form."""
    corners = [_corner(value) for value in binding.job.values]
    error = dry_run_error(program, binding.arguments(corners))
    # An overrun says nothing, since the sizes are still those of the whole arrays.
    return isinstance(error, TypeError | IndexError | ValueError) and not isinstance(error, BoundsError)


def _corner(value: object) -> object:
    """A matrix cut down to a size that is quick to copy."""
    if isinstance(value, Memory):
        value = value.array
    if isinstance(value, np.ndarray) and value.ndim > 1:
        return value[:_DRY_RUN_SIDE, :_DRY_RUN_SIDE].copy()
    return value
