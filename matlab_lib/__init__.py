"""Matrix lab: write a kernel once in plain Python, then check, trace, prove, simulate and race it."""

from . import kernels, simd
from .course.catalogue import judge
from .display import explore, plots, show
from .errors import BoundsError, KernelError, LimitError, ShapeError
from .linalg.products import contract, matmul, operands
from .linalg.structured import Diagonal, Identity, LowerTriangular, Tridiagonal, UpperTriangular, dispatch
from .linalg.view import View
from .machine import TOY_CACHE, Cache, measured, this_machine
from .parallel import prange
from .verbs import tasks
from .verbs.assembly import assembly
from .verbs.check import check
from .verbs.count import simulate, trace
from .verbs.profile import profile
from .verbs.prove import prove_bounds
from .verbs.race import race
from .verbs.reference import reference, tolerance
from .verbs.tasks import Task
from .verbs.timing import stopwatch
from .version import __version__ as __version__

__all__ = [
    "TOY_CACHE",
    "BoundsError",
    "Cache",
    "Diagonal",
    "Identity",
    "KernelError",
    "LimitError",
    "LowerTriangular",
    "ShapeError",
    "Task",
    "Tridiagonal",
    "UpperTriangular",
    "View",
    "assembly",
    "check",
    "contract",
    "dispatch",
    "explore",
    "judge",
    "kernels",
    "matmul",
    "measured",
    "operands",
    "plots",
    "prange",
    "profile",
    "prove_bounds",
    "race",
    "reference",
    "show",
    "simd",
    "simulate",
    "stopwatch",
    "tasks",
    "this_machine",
    "tolerance",
    "trace",
]
