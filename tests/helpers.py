import itertools
import linecache
import math
import textwrap
from dataclasses import replace
from pathlib import Path

import numpy as np
from hypothesis import strategies as st

import matlab_lib as ml
from matlab_lib import engines
from matlab_lib.core import limits
from matlab_lib.core.arguments import arrange, fit
from matlab_lib.probes.cache import checked_levels
from matlab_lib.verbs.count import simulated

ROOT = Path(__file__).parent.parent
NOTEBOOKS = sorted((ROOT / "notebooks").glob("*.ipynb"))
A = [[1, 2, 3], [4, 5, 6]]
B = [[1, 2], [3, 4], [5, 6]]
ORDERS = [getattr(ml.kernels, name) for name in ("ijk", "ikj", "jik", "jki", "kij", "kji")]
PYTHON, MACHINE = engines.Budget(limits.TRACE_SECONDS, lines=10**7, turns=0), engines.Budget(60)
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


def typed(text, old="", new="", **names):
    """A kernel as if typed into a cell, with one edit made."""
    assert old in text
    text, file = textwrap.dedent(text.replace(old, new)), f"<cell {next(CELLS)}>"
    linecache.cache[file] = (len(text), None, text.splitlines(keepends=True), file)
    names.update(np=np, math=math, ml=ml, simd=ml.simd)
    exec(compile(text, file, "exec"), names)
    return names["kernel"]


def quick(task):
    return replace(task, shapes=[sizes for sizes in task.shapes if math.prod(sizes) < 2000])


def run_in(budget, kernel, *args, probe=None):
    program = engines.admit(kernel, args)
    return engines.run(program, arrange(*fit(program, args)), probe, budget)


def compiled_product(kernel, A, B, seconds=60):
    """Unlike ml.matmul, this never falls back to Python."""
    return run_in(engines.Budget(seconds), kernel, *ml.operands(A, B)).memories[2].array


def simulated_in(budget, kernel, *args, cache):
    program = engines.admit(kernel, args)
    return simulated(program, arrange(*fit(program, args)), checked_levels(cache), budget)
