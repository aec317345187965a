"""Runs kernels as machine code: a reader's in the worker process, and the library's own in this one.

A reader's kernel is copied (snapshot.py), sent to the worker (worker.py) and compiled there (compiling.py),
with as much watching as the run needs (instrumentation.py). The ways in are checked_runs.py, timed_runs.py
and metered_runs.py. Numba is slow to import and may be absent, so none of those files imports it until it is
called. The files that extend Numba begin at compiler.py, and docs/numba.md lists what they rely on.
The one exception to the worker is in_process.py, which is for `ml.compile`.
"""

from .checked_runs import run_each
from .compiling import compile_unchecked
from .in_process import InProcessKernel
from .machine_loops import Instruction, MachineLoop
from .metered_runs import MachineCode, machine_code
from .threads import on_threads
from .timed_runs import ROUNDS, Runner, time_runners

__all__ = [
    "ROUNDS",
    "InProcessKernel",
    "Instruction",
    "MachineCode",
    "MachineLoop",
    "Runner",
    "compile_unchecked",
    "machine_code",
    "on_threads",
    "run_each",
    "time_runners",
]
