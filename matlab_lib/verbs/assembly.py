"""Finds a compiled kernel's inner loop among its instructions."""

import re
from dataclasses import dataclass

import numpy as np

from .. import engines
from ..core.arguments import arrange, fit
from ..engines.native import worker
from ..engines.native.snapshot import Kinds, Snapshot, build, kinds_of, snapshot
from ..errors import CompileError
from ..kernels.naming import Kernel
from ..machine import measured

MAX_SHOWN = 48
_LABEL = re.compile(r"\.?LBB\w+")
# Work on whole vectors: x86 names it "packed single" or uses a wide register, and Arm names four lanes.
_VECTOR = re.compile(r"^\w+ps\s|%[yz]mm|\bv\d+\.[24]s|\.4s\s|\bq\d+")
_MULTIPLY = re.compile(r"^(v?mulp[sd]|v?muls[sd]|vfn?m(add|sub)\w+|fmul|fmla|fmadd)")
_ARITHMETIC = re.compile(r"^(v?(add|sub|min|max)[ps][sd]|fadd|fsub|fmin)")


@dataclass(frozen=True, repr=False)
class Assembly:
    name: str
    instructions: list[str]  # of the inner loop
    notes: tuple[str, ...] = ()

    @property
    def vector_instructions(self) -> list[str]:
        return [line for line in self.instructions if _VECTOR.search(line)]

    def __repr__(self) -> str:
        shown = [
            f"{'vector' if _VECTOR.search(line) else '':<8}{line}" for line in self.instructions[:MAX_SHOWN]
        ]
        if len(self.instructions) > MAX_SHOWN:
            shown.append(f"        ... and {len(self.instructions) - MAX_SHOWN} more")
        counts = f"{len(self.instructions)} instructions, {len(self.vector_instructions)} on vectors"
        loop = f"The inner loop of {self.name}: " + measured("\n".join([counts, *shown, ""]))
        return "\n".join([*self.notes, loop])


def assembly(kernel: Kernel, *args: object) -> Assembly:
    """The machine code of the busiest inner loop. A kernel that is no product needs example `args`."""
    args = args or (*np.ones((3, 2, 2)), 2, 2, 2)
    program = engines.admit(kernel, args)
    arguments = arrange(*fit(program, args))
    try:
        text = worker.call(_text, snapshot(program), kinds_of(arguments))
    except CompileError:
        engines.explain(program, arguments)
        raise
    return Assembly(program.name, inner_loop(text), tuple(program.notes))


def _text(kernel: Snapshot, kinds: Kinds) -> str:
    return build(kernel, kinds, "fast").result.library.get_asm_str()


def inner_loop(text: str) -> list[str]:
    """Of the loops with no loop inside them, the one that does arithmetic on the most lanes."""
    lines: list[str] = []
    labels: dict[str, int] = {}
    loops, last_end = [], 0
    for line in map(str.strip, text.splitlines()):
        if _LABEL.fullmatch(line.removesuffix(":")):
            labels[line[:-1]] = len(lines)
        elif line and not line.startswith((".", "#", ";", "//")) and not line.endswith(":"):
            mnemonic, *operands = line.split(None, 1)
            lines.append(f"{mnemonic:<13} {''.join(operands)}".rstrip())
            target = _LABEL.search(line)
            if target and labels.get(target[0], -1) >= last_end:
                loops.append(lines[labels[target[0]] :])
                last_end = len(lines)

    def merit(loop: list[str]) -> tuple[int, int, int]:
        def lanes(line: str) -> int:
            return 16 if "%zmm" in line else 8 if "%ymm" in line else 4 if _VECTOR.search(line) else 1

        multiplies, sums = (
            sum(lanes(line) for line in loop if kind.match(line)) for kind in (_MULTIPLY, _ARITHMETIC)
        )
        return multiplies, sums, sum(bool(re.search(r"%[xyz]mm|\b[qsv]\d+", line)) for line in loop)

    return max(loops, key=merit, default=[])
