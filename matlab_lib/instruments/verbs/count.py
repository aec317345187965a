"""Runs a kernel and counts: every operation with `trace`, and cache misses with `simulate`."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import permutations
from numbers import Real

import numpy as np

from ...cache import Cache
from ...inputs import as_float32, require_within, whole_number
from ...kernels.naming import Kernel
from ...machine import HAS_COMPILER, this_machine
from ...products import first_rounded
from .. import engines
from ..analysis import limits
from ..analysis.arguments import Arguments, count_elements
from ..analysis.program import Program, analyse
from ..probes.cache import CacheModel, Simulation, checked_levels
from ..probes.trace import ADVICE, Recorder, Trace, require_traceable

IN_PYTHON = engines.InPython(limits.TRACE_SECONDS, limits.TRACED_LINES)


def trace(kernel: Kernel, *args: object) -> Trace:
    """Run `kernel` on copies of `args` and record each access and each operation on data."""
    require_traceable(count_elements(args))
    program = analyse(kernel)
    binding = engines.bind_arguments(program, args)
    require_within(binding.terms, limits.TRACED_TERMS, "trace takes M * N * K", ADVICE)
    result = traced(program, binding.arguments(), IN_PYTHON)
    named = {name: value for name, value in binding.given.items() if not isinstance(value, Real)}
    return replace(result, notes=tuple(_notes(result, named)))


def traced(program: Program, arguments: Arguments, budget: engines.InPython) -> Trace:
    outcome = engines.run(program, arguments, budget, recorder := Recorder())
    result = replace(recorder.trace(program.name), result_memory=outcome.returned_memory)
    if isinstance(outcome.returned, list | np.ndarray | Real):
        with suppress(TypeError, ValueError):
            return replace(result, result=as_float32(outcome.returned, "the result"))
    return result


def _notes(result: Trace, arrays: dict[str, object]) -> Iterator[str]:
    for (name, array), (other_name, other) in permutations(arrays.items(), 2):
        are_arrays = isinstance(array, np.ndarray) and isinstance(other, np.ndarray)
        is_shared = array is other or (are_arrays and np.shares_memory(array, other))
        if is_shared and any(access.is_write and access.buffer == name for access in result.accesses):
            yield (
                f"Note: {name} and {other_name} share memory, but each was copied, "
                f"so {other_name} never saw the writes to {name}."
            )
    for name, array in arrays.items():
        if (number := first_rounded(array)) is not None:
            yield f"Note: {name} holds {number:,}, which float32 rounds to {int(np.float32(number)):,}."


def simulate(
    kernel: Kernel, *args: object, cache: Cache | Sequence[Cache] | None = None, time_limit: int | None = None
) -> Simulation:
    """Count hits and misses as `kernel` runs on copies of `args`, by default in this machine's L1."""
    caches = checked_levels(this_machine().caches[0] if cache is None else cache)
    program = analyse(kernel)
    binding = engines.bind_arguments(program, args)
    require_within(binding.terms, limits.SIMULATED_TERMS, "simulate takes M * N * K", "That is 2048 cubed.")
    arguments = binding.arguments()
    result = simulated(program, arguments, caches, counting_budget(arguments, time_limit, len(caches)))
    return replace(result, notes=this_machine().cache_notes) if cache is None else result


def counting_budget(arguments: Arguments, time_limit: int | None, cost: int) -> engines.CompiledOrPython:
    """`cost` is about how many caches each access goes through."""
    work = arguments.terms or arguments.elements**1.5
    seconds = None if time_limit is None else whole_number(time_limit, "time_limit")
    in_python = 1e-4 if HAS_COMPILER else 1e-3  # seconds for a term. A browser on a phone is far slower
    return engines.CompiledOrPython(
        engines.Compiled(seconds or 10 + 2e-7 * work * cost),
        engines.InPython(
            seconds or 10 + in_python * min(work, limits.SIMULATED_TERMS_IN_PYTHON), limits.SIMULATED_LINES
        ),
        max_python_terms=limits.SIMULATED_TERMS_IN_PYTHON,
        quick_lines=limits.QUICK_LINES,
    )


def simulated(
    program: Program, arguments: Arguments, caches: Sequence[Cache], budget: engines.Plan
) -> Simulation:
    engines.run(program, arguments, budget, model := CacheModel(*caches))
    return model.result(arguments.memories)
