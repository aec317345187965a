"""Shows the instructions of the loop in which a compiled kernel spends its time."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import DTypeLike

from ...errors import CompileError, Place
from ...kernels.naming import Kernel
from ...machine import measured, require_compiler
from .. import engines
from ..analysis import limits
from ..analysis.conversion import checked_dtype
from ..analysis.program import analyse
from .cases import product_arguments

MAX_SHOWN = 48
DEFAULT_SIZES = (192, 384, 192)  # whole register tiles of any usual size, and many of the widest vectors


@dataclass(frozen=True, repr=False)
class Assembly:
    name: str
    instructions: list[str]  # of the inner loop
    place: Place | None = None  # the source line that it comes from
    share: float = 0.0  # of all the instructions that ran in innermost loops
    notes: tuple[str, ...] = ()

    @property
    def vector_instructions(self) -> list[str]:
        return [line for line in self.instructions if engines.Instruction(line).is_vector]

    def __repr__(self) -> str:
        if not self.instructions:
            return "\n".join([*self.notes, f"{self.name} has no inner loop of its own to show."])
        vectors = self.vector_instructions
        lines = [f"{len(self.instructions)} instructions, {len(vectors)} on vectors"]
        if self.place:
            lines.append(f"from {self.place}")
        for instruction in self.instructions[:MAX_SHOWN]:
            margin = "vector" if instruction in vectors else ""
            lines.append(f"{margin:<8}{instruction}")
        if len(self.instructions) > MAX_SHOWN:
            lines.append(f"        ... and {len(self.instructions) - MAX_SHOWN} more")
        listing = measured("\n".join(lines) + "\n")
        return "\n".join([*self.notes, f"The inner loop of {self.name}: {listing}"])


@engines.called_by_reader
def assembly(kernel: Kernel, *args: object, dtype: DTypeLike | None = np.float32) -> Assembly:
    """The busiest inner loop of a run on `args`. A product needs none."""
    require_compiler("ml.assembly")
    dtype = checked_dtype(dtype)
    args = args or product_arguments(DEFAULT_SIZES, dtype)
    program = analyse(kernel)
    binding = engines.bind_arguments(program, args, dtype)
    arguments = binding.arguments()
    notes = [*program.notes, *binding.notes]

    # Loops are counted in a run with no bounds checks, which is safe only after a checked one has ended well.
    seconds: int | None = 3 * limits.ASSEMBLY_SECONDS  # the counters slow it down
    try:
        engines.run(program, arguments, engines.Compiled(limits.ASSEMBLY_SECONDS))
    except CompileError:
        engines.raise_dry_run_error(program, arguments)
        raise
    except Exception as error:  # whatever a reader's kernel raises. The note quotes it
        seconds = None
        notes.append(f"This is its widest loop, and perhaps not one that runs, because a run failed: {error}")

    code = engines.machine_code(program, arguments, seconds)
    loops = code.loops
    notes += code.notes
    is_all_in_blas = code.blas_calls and not any(loop.work and loop.arithmetic for loop in loops)
    if not loops or is_all_in_blas:
        return Assembly(program.name, [], notes=tuple(notes))
    busiest = loops[0]
    texts = [instruction.text for instruction in busiest.instructions]
    place = busiest.site.place if busiest.site else None
    return Assembly(program.name, texts, place, busiest.share_of(loops), tuple(notes))
