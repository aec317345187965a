"""Proves that a kernel stays inside its buffers, by walking its syntax tree with intervals for indices."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import DTypeLike

from ...kernels.naming import Kernel
from .. import engines
from ..analysis.conversion import checked_dtype, conversion_notes
from ..analysis.forms import Binding
from ..analysis.program import analyse
from .proving.prover import Prover
from .proving.values import CannotFollow, from_argument, known


@dataclass(frozen=True)
class Reach:
    """Every access to this buffer has an offset in `offsets`."""

    name: str
    size: int
    offsets: range = range(0)

    def __str__(self) -> str:
        used = f"offsets in [{self.offsets[0]}, {self.offsets[-1]}]" if self.offsets else "never touched"
        return f"{self.name}: {used}, size {self.size}"


@dataclass(frozen=True, repr=False)
class Proof:
    """True only if proved. False says that there is no proof, not that there is a bad access."""

    name: str
    buffers: tuple[Reach, ...]  # empty if the code could not be followed to its end
    reason: str  # why there is no proof, or ""
    notes: tuple[str, ...] = ()  # about the arguments

    def __bool__(self) -> bool:
        return not self.reason

    def __repr__(self) -> str:
        verdict = "proved. Every access stays inside its buffer." if self else f"not proved. {self.reason}"
        lines = [f"{self.name}: {verdict}", *(f"  {reach}" for reach in self.buffers)]
        if not self:
            lines.append("The kernel may still be safe: ml.trace checks the accesses of a real run.")
        return "\n".join([*lines, *self.notes])


@engines.called_by_reader
def prove_bounds(kernel: Kernel, *args: object, dtype: DTypeLike | None = np.float32) -> Proof:
    """Try to show, without running it, that `kernel` stays inside buffers of these sizes."""
    program = analyse(kernel)
    binding = engines.bind_arguments(program, args, checked_dtype(dtype))
    values = {name: from_argument(name, binding) for name in binding.names}
    notes = _notes(binding)
    prover = Prover(values)
    try:
        prover.call(known(program.function), list(values.values()), {})
    except (CannotFollow, RecursionError) as error:
        what = "code nested this deeply" if isinstance(error, RecursionError) else error
        return Proof(program.name, (), f"The proof cannot follow {what}.{prover.where()}", notes)
    buffers = tuple(Reach(name, size, offsets) for (name, size), offsets in prover.reached.items())
    return Proof(program.name, buffers, prover.first_misfit, notes)


def _notes(binding: Binding) -> tuple[str, ...]:
    """One number that is broadcast to a shape stands for any array of that shape, so it needs no note."""
    given = {name: x for name, x in binding.given.items() if isinstance(x, np.ndarray) and any(x.strides)}
    return tuple(conversion_notes(given, binding.job.dtype, binding.flat_names))
