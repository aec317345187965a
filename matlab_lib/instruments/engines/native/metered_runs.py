"""Finds the innermost loops of a kernel's machine code, and how often each of their instructions runs."""

from ...analysis.arguments import Arguments
from ...analysis.program import Program
from . import worker
from .compiling import compile_in_worker
from .instrumentation import METERED
from .machine_loops import MachineLoop, Site, inner_loops
from .snapshot import Snapshot, snapshot


def innermost_loops(program: Program, arguments: Arguments, seconds: float | None) -> list[MachineLoop]:
    """Given `seconds`, the kernel is run, with no bounds checks. Otherwise every count is 0."""
    return worker.call(_innermost_loops, snapshot(program), arguments, seconds)


def _innermost_loops(kernel: Snapshot, arguments: Arguments, seconds: float | None) -> list[MachineLoop]:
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
    return inner_loops(build.meter.assembly, build.meter.by_block(), sites)
