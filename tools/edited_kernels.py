"""For bench.py: reads jobs such as "check ijk", and prints how long each takes on a new kernel."""

import inspect
import linecache
import sys
import time

import numpy as np

import matlab_lib as ml
from matlab_lib.kernels import orders, tiles, vectors

KERNELS = {"ijk": (orders, "ijk"), "tiled": (tiles, "tiled(32)"), "lanes": (vectors, "lanes(4)")}

for edits, job in enumerate(sys.stdin):
    verb, name, *size = job.split()
    module, expression = KERNELS[name]
    text, cell = "\n" * edits + inspect.getsource(module), f"<cell {edits}>"
    linecache.cache[cell] = (0, None, text.splitlines(keepends=True), cell)
    exec(compile(text, cell, "exec"), names := {"__name__": "cell", "__package__": module.__package__})
    args = ml.operands(*np.ones((2, int(size[0]), int(size[0])))) if size else ()
    options = {"cache": ml.Cache(32768, 64, 8)} if verb == "simulate" else {}
    start = time.perf_counter()
    assert getattr(ml, verb)(eval(expression, names), *args, **options)
    print(time.perf_counter() - start, flush=True)
