import functools
import itertools
import linecache
import math
import textwrap
from dataclasses import replace
from pathlib import Path

import numpy as np
from hypothesis import strategies as st

import matlab_lib as ml
from matlab_lib.instruments import engines
from matlab_lib.instruments.analysis import limits
from matlab_lib.instruments.analysis.conversion import checked_dtype
from matlab_lib.instruments.analysis.program import analyse
from matlab_lib.instruments.probes.cache import checked_levels
from matlab_lib.instruments.verbs.simulate import simulated

ROOT = Path(__file__).parent.parent
NOTEBOOKS = sorted((ROOT / "notebooks").glob("*.ipynb"))
A = [[1, 2, 3], [4, 5, 6]]
B = [[1, 2], [3, 4], [5, 6]]
ORDERS = [getattr(ml.kernels, name) for name in ("ijk", "ikj", "jik", "jki", "kij", "kji")]
PYTHON, MACHINE = engines.InPython(limits.TRACE_SECONDS, max_lines=10**7), engines.Compiled(60)
LAYOUTS = ["rows", "columns", "padded rows", "padded columns"]
CELLS = itertools.count()


def shapes(most):
    return st.tuples(*[st.integers(1, most)] * 3)


def whole_numbers(*shape):
    """Signed and small, so that float32 products of them are exact in any order."""
    return np.random.default_rng(shape).integers(-9, 10, shape).astype(np.float32)


def pair(M, N, K):
    return whole_numbers(M, K), whole_numbers(N, K, 1)[..., 0].T.copy()


def square(n):
    return ml.operands(*pair(n, n, n))


@functools.cache
def cell_name(text):
    """The same text gets the same name. The name is part of the compile key, so a kernel compiles once."""
    return f"<cell {next(CELLS)}>"


def typed(text, old="", new="", **names):
    """A kernel as if typed into a cell, with one edit made."""
    assert old in text
    text = textwrap.dedent(text.replace(old, new))
    file = cell_name(text)
    linecache.cache[file] = (len(text), None, text.splitlines(keepends=True), file)
    names.update(np=np, math=math, ml=ml, simd=ml.simd)
    names.setdefault("cuda", ml.cuda)
    exec(compile(text, file, "exec"), names)
    return names["kernel"]


def quick(task):
    return replace(task, shapes=[sizes for sizes in task.shapes if math.prod(sizes) < 2000])


def bound(kernel, args, dtype):
    program = analyse(kernel)
    return program, engines.bind_arguments(program, args, checked_dtype(dtype)).arguments()


def run_in(plan, kernel, *args, probe=None, dtype=np.float32):
    return engines.run(*bound(kernel, args, dtype), plan, probe)


def compiled_product(kernel, A, B, seconds=60):
    """Unlike ml.matmul, this never falls back to Python."""
    return run_in(engines.Compiled(seconds), kernel, *ml.operands(A, B)).memories[2].array


def simulated_in(plan, kernel, *args, cache, dtype=np.float32):
    return simulated(*bound(kernel, args, dtype), checked_levels(cache), plan)


def stored(matrix, layout):
    """The same values in one of LAYOUTS."""
    if layout.endswith("columns"):
        return stored(matrix.T, layout.replace("columns", "rows")).T
    padding = 3 if layout.startswith("padded") else 0
    return np.pad(matrix, [(0, 0), (0, padding)]).copy()[:, : matrix.shape[1]]
