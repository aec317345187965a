"""Shows the instructions of the loop in which a compiled kernel spends its time."""

from dataclasses import dataclass

from ...errors import CompileError, Place
from ...kernels.naming import Kernel
from ...machine import measured, require_compiler
from .. import engines
from ..analysis import limits
from ..analysis.program import analyse
from ..engines import Instruction
from . import tasks
from .checker import FRACTIONS, case_of

MAX_SHOWN = 48
SIDE = 384  # whole register tiles of any usual size, and several turns of the widest vector loop


@dataclass(frozen=True, repr=False)
class Assembly:
    name: str
    instructions: list[str]  # of the inner loop
    place: Place | None = None  # the line that it comes from
    share: float = 0.0  # of all the instructions that ran in innermost loops
    notes: tuple[str, ...] = ()

    @property
    def vector_instructions(self) -> list[str]:
        return [line for line in self.instructions if Instruction(line).is_vector]

    def __repr__(self) -> str:
        vectors = self.vector_instructions
        shown = [f"{'vector' if line in vectors else '':<8}{line}" for line in self.instructions[:MAX_SHOWN]]
        if len(self.instructions) > MAX_SHOWN:
            shown.append(f"        ... and {len(self.instructions) - MAX_SHOWN} more")
        counts = f"{len(self.instructions)} instructions, {len(vectors)} on vectors"
        heading = [counts, *[f"from {self.place}"] * bool(self.place)]
        return "\n".join(
            [*self.notes, f"The inner loop of {self.name}: " + measured("\n".join([*heading, *shown, ""]))]
        )


def assembly(kernel: Kernel, *args: object) -> Assembly:
    """The busiest inner loop of a run on `args`. A product needs none."""
    require_compiler("ml.assembly")
    args = args or tuple(case_of(tasks.product, (SIDE // 2, SIDE, SIDE // 2), FRACTIONS).args)
    program = analyse(kernel)
    arguments, notes = engines.bind_arguments(program, args).arguments(), program.notes
    seconds: int | None = limits.ASSEMBLY_SECONDS
    try:
        engines.run(program, arguments, engines.Compiled(limits.ASSEMBLY_SECONDS))
    except CompileError:
        engines.run_or_explain(program, arguments, engines.Compiled(limits.ASSEMBLY_SECONDS))
        raise
    except Exception as error:
        seconds = None
        notes.append(f"This is its widest loop, and perhaps not one that runs, because a run failed: {error}")
    loops = engines.innermost_loops(program, arguments, seconds and 3 * seconds)
    if not loops:
        return Assembly(program.name, [], notes=tuple(notes))
    busiest = loops[0]
    texts = [instruction.text for instruction in busiest.instructions]
    place = busiest.site.place if busiest.site else None
    return Assembly(program.name, texts, place, busiest.share_of(loops), tuple(notes))
