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
    calls_blas: bool

    @property
    def notes(self) -> list[str]:
        return (
            ["The work of @ or np.dot is done in BLAS, whose loops are not shown."] if self.calls_blas else []
        )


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
    return MachineCode(
        inner_loops(meter.assembly, meter.by_block(), sites, meter.math_calls), meter.calls_blas
    )
