"""Finds out which of a kernel's instructions really run, and which lines they come from.

LLVM makes several copies of a loop, some for strides that never occur. So once it has optimised the code, its
assembly is kept, and what is run in its place is the same code with a counter at the top of each block.
"""

import re
from typing import Any

import llvmlite.binding as llvm
import numpy as np
from llvmlite import ir

_FUNCTION = re.compile(r'define .*?@"?([^"(]+)')
_BLOCK = re.compile(r'"?([^\s":]+)"?:')


def line_scope(builder: Any) -> Any:
    """Give the function a table of lines, which is debugging information that changes no instruction."""
    module, token = builder.module, ir.DIToken
    file = module.add_debug_info("DIFile", {"filename": "sites", "directory": ""})
    kind = {"language": token("DW_LANG_C"), "file": file, "emissionKind": token("LineTablesOnly")}
    unit = module.add_debug_info("DICompileUnit", kind, is_distinct=True)
    module.add_named_metadata("llvm.dbg.cu", unit)
    module.add_named_metadata(
        "llvm.module.flags", [ir.IntType(32)(2), "Debug Info Version", ir.IntType(32)(3)]
    )
    signature = module.add_debug_info("DISubroutineType", {"types": module.add_metadata([])})
    facts = {"name": "kernel", "file": file, "type": signature, "unit": unit, "isDefinition": True}
    scope = module.add_debug_info("DISubprogram", facts, is_distinct=True)
    builder.function.set_metadata("dbg", scope)
    return scope


def mark_site(builder: Any, scope: Any) -> None:
    """The table's lines are the build's sites, counted from 1."""
    builder.debug_metadata = builder.module.add_debug_info(
        "DILocation", {"line": builder.site + 1, "scope": scope}
    )


class Meter:
    def __init__(self, library: Any) -> None:
        self.assembly, self.blocks, self.counts = "", list[tuple[str, str]](), np.zeros(0, np.int64)
        optimise = library._optimize_final_module

        def optimise_and_meter() -> None:
            optimise()
            text, machine = str(library._final_module), library._codegen._tm
            machine.set_asm_verbosity(True)  # which names each block, and the loop that it is in
            self.assembly = machine.emit_assembly(llvm.parse_assembly(text))
            machine.set_asm_verbosity(False)
            library._final_module = llvm.parse_assembly(self._metered(text))

        library._optimize_final_module = optimise_and_meter

    def by_block(self) -> dict[tuple[str, str], int]:
        """How often each ran, by the names of its function and of itself."""
        return dict(zip(self.blocks, self.counts.tolist(), strict=False))

    def _metered(self, text: str) -> str:
        lines, function, block = [], "", ""
        self.counts = np.zeros(text.count("\n"), np.int64)
        for line in text.splitlines():
            if found := _FUNCTION.match(line):
                function = found[1]
                line = line.replace(
                    "linkonce_odr", "internal"
                )  # or a helper's unmetered twin would be called
            elif found := _BLOCK.match(line):
                block = found[1]
            elif block and line.startswith("  ") and " = phi " not in line:
                n = len(self.blocks)
                counter = f"i64* inttoptr (i64 {self.counts[n:].ctypes.data} to i64*)"  # LLVM 15 has no `ptr`
                lines += [f"%was.{n} = load volatile i64, {counter}", f"%now.{n} = add i64 %was.{n}, 1"]
                lines.append(f"store volatile i64 %now.{n}, {counter}")
                self.blocks.append((function, block))
                block = ""
            lines.append(line)
        return "\n".join(lines)
