"""Finds the innermost loops of a kernel's machine code, and how often each of their instructions runs."""

from dataclasses import dataclass

from ...analysis.arguments import Arguments
from ...analysis.program import Program
from . import worker
from .compiling import compile_in_worker
from .instrumentation import METERED
from .machine_loops import MachineLoop, Site, inner_loops
from .snapshot import Snapshot, snapshot


@dataclass(frozen=True)
class MachineCode:
    loops: list[MachineLoop]  # the innermost ones, the busiest first
    blas_calls: set[str]  # of "gemm", "gemv" and "dot"

    @property
    def notes(self) -> list[str]:
        if not self.blas_calls:
            return []
        return ["The work of @ or np.dot is done in BLAS, whose loops are not shown."]


def machine_code(program: Program, arguments: Arguments, seconds: float | None) -> MachineCode:
    """Given `seconds`, the kernel is run, with no bounds checks. Otherwise every count is 0."""
    return worker.call(_machine_code, snapshot(program), arguments, seconds)


def _machine_code(kernel: Snapshot, arguments: Arguments, seconds: float | None) -> MachineCode:
    """The worker's side."""
    build = compile_in_worker(kernel, arguments, METERED)
    assert build.meter
    build.meter.counts[:] = 0
    if seconds:
        worker.allow(seconds, kernel.name)
        build(*arguments.copy().views)
    sites = [
        Site(file, line, build.places[site], stores_in_list=site in build.list_stores)
        for site, (file, line) in enumerate(build.file_lines)
    ]
    meter = build.meter
    loops = inner_loops(meter.assembly, meter.by_block(), sites, meter.math_calls)
    return MachineCode(loops, meter.blas_calls)
