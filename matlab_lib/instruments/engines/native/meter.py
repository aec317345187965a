"""Finds out which of a kernel's instructions really run, and which source lines they come from.

LLVM makes several copies of a loop, some for strides that never occur. So once it has optimised the code, its
assembly is kept, and what is run in its place is the same code with a counter at the top of each block.
Counters that went in any earlier would change what the optimiser does.
"""

import re
from collections import Counter, defaultdict

import numpy as np
from llvmlite import binding
from llvmlite import ir as llvm
from numba.core.codegen import CPUCodeLibrary

from .machine_loops import Block

_FUNCTION = re.compile(r'define .*?@"?([^"(]+)')
_BLOCK = re.compile(r'"?([^\s":]+)"?:')
# A call of a function that no processor has an instruction for: `@expf(`, `@llvm.exp.f32(` or, with a call
# for each of 8 lanes, `@llvm.exp.v8f32(`.
_MATH_FUNCTIONS = "a?(?:sin|cos|tan)h?|atan2|cbrt|erfc?|exp(?:2|10|m1)?|hypot|l?gamma|log(?:2|10|1p)?|pow"
_MATH_CALL = re.compile(rf"\bcall .*@(?:llvm\.|numba_)?({_MATH_FUNCTIONS})f?(?:\.(?:v(\d+))?f\d+)?\(")
_BLAS_CALL = re.compile(r"\bcall .*@numba_xx(gemm|gemv|dot)\(")


def add_line_table(builder: llvm.IRBuilder) -> llvm.DIValue:
    """Give the function the least debugging information that LLVM accepts, which changes no instruction."""
    module = builder.module
    file = module.add_debug_info("DIFile", {"filename": "sites", "directory": ""})
    language, emission = llvm.DIToken("DW_LANG_C"), llvm.DIToken("LineTablesOnly")
    unit_fields = {"language": language, "file": file, "emissionKind": emission}
    unit = module.add_debug_info("DICompileUnit", unit_fields, is_distinct=True)
    module.add_named_metadata("llvm.dbg.cu", unit)
    warn_on_conflict, version = llvm.IntType(32)(2), llvm.IntType(32)(3)
    module.add_named_metadata("llvm.module.flags", [warn_on_conflict, "Debug Info Version", version])
    signature = module.add_debug_info("DISubroutineType", {"types": module.add_metadata([])})
    fields = {"name": "kernel", "file": file, "type": signature, "unit": unit, "isDefinition": True}
    table = module.add_debug_info("DISubprogram", fields, is_distinct=True)
    builder.function.set_metadata("dbg", table)
    return table


def label_instructions(builder: llvm.IRBuilder, line_table: llvm.DIValue, site: int) -> None:
    """What is emitted from now on comes from this site. LLVM counts its lines from 1."""
    location = {"line": site + 1, "scope": line_table}
    builder.debug_metadata = builder.module.add_debug_info("DILocation", location)


class Meter:
    """Numba has no hook between optimising a module and making machine code, so this patches one in."""

    def __init__(self, library: CPUCodeLibrary) -> None:
        self.assembly = ""
        self.blocks: list[Block] = []
        self.math_calls: dict[Block, Counter[str]] = defaultdict(Counter)  # in one run of each block
        self.blas_calls: set[str] = set()
        self.counts = np.zeros(0, np.int64)
        optimise = library._optimize_final_module

        def optimise_and_meter() -> None:
            optimise()
            optimised = str(library._final_module)
            machine = library._codegen._tm
            machine.set_asm_verbosity(True)  # which names each block, and the loop that it is in
            self.assembly = machine.emit_assembly(binding.parse_assembly(optimised))
            machine.set_asm_verbosity(False)
            library._final_module = binding.parse_assembly(self._with_counters(optimised))

        library._optimize_final_module = optimise_and_meter  # type: ignore[method-assign]

    def by_block(self) -> dict[Block, int]:
        return dict(zip(self.blocks, self.counts.tolist(), strict=False))

    def _with_counters(self, module: str) -> str:
        """llvmlite cannot edit a module that it has optimised, so this edits its text."""
        self.counts = np.zeros(module.count("\n"), np.int64)  # more than enough, so that it need never move
        lines = []
        function = uncounted_block = ""
        for line in module.splitlines():
            if found := _FUNCTION.match(line):
                function = found[1]
                # Or the linker would call the copy of a helper that it already has, which counts nothing.
                line = line.replace("linkonce_odr", "internal")
            elif found := _BLOCK.match(line):
                uncounted_block = found[1]
            elif uncounted_block and line.startswith("  ") and " = phi " not in line:  # phis must come first
                lines += self._new_counter(function, uncounted_block)
                uncounted_block = ""
            if found := _MATH_CALL.search(line):
                self.math_calls[self.blocks[-1]][found[1]] += int(found[2] or 1)
            self.blas_calls.update(_BLAS_CALL.findall(line))
            lines.append(line)
        return "\n".join(lines)

    def _new_counter(self, function: str, block: str) -> list[str]:
        n = len(self.blocks)
        self.blocks.append((function, block))
        counter = f"i64* inttoptr (i64 {self.counts[n:].ctypes.data} to i64*)"  # LLVM 15 has no `ptr`
        return [
            f"%was.{n} = load volatile i64, {counter}",
            f"%now.{n} = add i64 %was.{n}, 1",
            f"store volatile i64 %now.{n}, {counter}",
        ]
