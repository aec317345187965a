"""A change in Numba's internals is called our fault, and code that Numba turns down never is."""

import ast
import itertools
import platform
import re
import subprocess
import sys
from dataclasses import replace

import llvmlite
import numba
import pytest
from helpers import MACHINE, ROOT, A, B, run_in, square, typed

import matlab_lib as ml
from matlab_lib.errors import CompileError, CompilerFault
from matlab_lib.instruments.engines.native import worker

LOOPS = """
def kernel(a, b, c, M, N, K):
    for i in range(M):
        for k in range(K):
            for j in range(N):
                c[i * N + j] += a[i * K + k] * b[k * N + j]
"""
SERIAL_NUMBERS = itertools.count()
OUR_FAULT = "That is a fault of matlab_lib, and not of the kernel."
VERSIONS = (
    f"matlab_lib {ml.__version__} with Numba {numba.__version__}, "
    f"llvmlite {llvmlite.__version__} and Python {platform.python_version()}"
)
# As if Numba had made a parameter keyword-only, and changed its own calls to match.
SETTER = "numba.core.callconv.CPUCallConv.set_static_user_exc"
NEW_SIGNATURE = SETTER, f"lambda self, builder, exc, *, old={SETTER}, **rest: old(self, builder, exc, **rest)"


@pytest.fixture
def change():
    """Replaces one of Numba's names in the worker, until the test ends. A new worker would be slow."""

    def in_worker(code):
        start = """if True:
            from unittest import mock
            from matlab_lib.instruments.engines.native import compiler
            compiler._control_failure.cache_clear()
        """
        worker.call(exec, start.rstrip() + "\n" + code, {})

    yield lambda name, source: in_worker(f"import numba; mock.patch({name!r}, {source}).start()")
    in_worker("mock.patch.stopall()")


def never_compiled(text):
    """The worker remembers each kernel's build, or its failure. A new comment makes this another kernel."""
    return typed(f"{text}\n# {next(SERIAL_NUMBERS)}")


def fault_of(verb, *args):
    with pytest.raises(CompilerFault) as caught:
        verb(*args)
    assert OUR_FAULT in str(caught.value) and VERSIONS in str(caught.value)
    return caught.value


def test_a_fault_has_its_cause_and_the_workers_traceback(change):
    change(*NEW_SIGNATURE)
    fault = fault_of(ml.stopwatch, [never_compiled(LOOPS)], *square(4))
    assert re.search("TypeError: .* takes 3 positional arguments but 4 were given", str(fault))
    assert isinstance(fault.__cause__, TypeError) and "in _stop" in fault.__cause__.__notes__[0]


def test_check_and_race_name_the_fault(change):
    change(*NEW_SIGNATURE)
    kernel = never_compiled(LOOPS)
    task = replace(ml.tasks.product, shapes=[(2, 3, 4), (28, 28, 28)])  # just worth compiling
    report = ml.check(kernel, task=task)
    assert report and "It ran as Python" in str(report) and OUR_FAULT in str(report)
    assert OUR_FAULT in ml.race([kernel], n=8, task=task).entries["kernel"].problem


def test_simulate_warns_and_goes_on_in_python_if_it_can(change):
    change(*NEW_SIGNATURE)
    kernel = never_compiled(LOOPS)
    with pytest.warns(RuntimeWarning, match=OUR_FAULT):
        assert ml.simulate(kernel, *square(28)).misses
    with pytest.raises(ml.LimitError, match=OUR_FAULT) as caught:
        ml.simulate(kernel, *square(200))
    assert isinstance(caught.value.__cause__, TypeError)


@pytest.mark.parametrize(
    ("name", "source", "words"),
    [
        ("llvmlite.binding.TargetMachine.set_asm_verbosity", "None", "TypeError: 'NoneType' object"),
        (
            "numba.core.codegen.CPUCodeLibrary.finalize",
            "lambda self, old=numba.core.codegen.CPUCodeLibrary.finalize: "
            "(vars(self).pop('_optimize_final_module', None), old(self))",
            "Numba did not call our meter",
        ),
    ],
    ids=["raises", "is not called"],
)
def test_a_broken_meter_is_our_fault(change, name, source, words):
    change(name, source)
    assert words in str(fault_of(ml.profile, never_compiled("def kernel(a):\n    a[0] = 1"), [0]))


@pytest.mark.parametrize(
    ("name", "source", "words"),
    [
        (
            "numba.core.lowering.BaseLower.lower_block",
            "lambda self, block: self.pre_block(block, 'new')",
            "pre_block() takes 2 positional arguments",
        ),
        ("numba.core.typed_passes.NativeLowering", "object", "Numba did not call our lowering"),
    ],
    ids=["an override gets new arguments", "an override is ignored"],
)
def test_a_fault_is_found_though_none_of_our_code_raised_it(change, name, source, words):
    change(name, source)
    assert words in str(fault_of(run_in, MACHINE, never_compiled("def kernel(a):\n    a[0] = 1"), [0]))


def test_a_fault_that_numba_wraps_as_a_typing_error_is_still_ours(change):
    change("numba.core.cgutils.memset", "mock.Mock(side_effect=numba.core.errors.TypingError('changed'))")
    kernel = never_compiled(
        "def helper(a):\n    return simd.scratch(a, 4)[0]\ndef kernel(a):\n    a[0] = helper(a)"
    )
    fault = fault_of(run_in, MACHINE, kernel, [0])
    assert "TypingError" in str(fault) and "in _scratch" in fault.__cause__.__notes__[0]


def test_the_librarys_own_products_name_a_fault_in_importing_compiling_or_threads():
    code = f"""if True:
        from unittest import mock
        import numpy as np, numba.np.arrayobj, matlab_lib as ml
        from matlab_lib.instruments import engines

        def attempt(function, *args):
            try:
                function(*args)
            except ml.KernelError as error:
                print(type(error).__name__, type(error.__cause__).__name__, {OUR_FAULT!r} in str(error))

        X = np.ones((8, 8), np.float32)
        moved = vars(numba.np.arrayobj).pop("intrin_alloc")
        attempt(ml.matmul, X, X)
        numba.np.arrayobj.intrin_alloc = moved
        with mock.patch("numba.core.analysis.compute_live_map", None):
            attempt(ml.matmul, X, X)
        with mock.patch("llvmlite.ir.IRBuilder.load_atomic", None):
            attempt(engines.on_threads, 2, print)
    """
    done = subprocess.run([sys.executable, "-c", code], cwd=ROOT, capture_output=True, text=True)
    causes = ["ImportError", "TypeError", "TypeError"]
    assert done.stdout.splitlines() == [f"CompilerFault {cause} True" for cause in causes], done.stderr


@pytest.mark.parametrize(
    "line",
    [
        "eval('1')",
        "import os",
        "class Point: pass",
        "with open('x') as file: pass",
        "global M2; M2 = 1",
        "first, *rest = a",
        "del a[0]",
        "c[0] = 1j",
        "c[0] = len()",
        "c[0] = float(f'{a[0]:.2f}')",
        "np.zeros(3, dtype=object)",
        "np.result_type(a, 1.0)",
        "simd.load(a)",
        "simd.splat(1, 4) + simd.splat(1, 8)",
    ],
)
@pytest.mark.parametrize("caller", ["", "helper = kernel\ndef kernel(a, b, c): helper(a, b, c)"], ids=len)
def test_what_numba_turns_down_is_not_our_fault(line, caller):
    with pytest.raises(CompileError, match="outside the part of Python that Numba compiles") as caught:
        run_in(MACHINE, typed(f"def kernel(a, b, c):\n    {line}\n{caller}"), A, B, [0])
    assert type(caught.value) is CompileError and caught.value.__cause__ is None


def test_every_internal_module_that_is_imported_is_in_the_table():
    page = (ROOT / "docs" / "numba.md").read_text(encoding="utf-8")
    table = "\n".join(line for line in page.splitlines() if line.startswith("|"))
    packages = "numba.core", "numba.np", "numba.cpython"
    modules = set()
    for path in (ROOT / "matlab_lib").rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
            if isinstance(node, ast.Import):
                modules |= {alias.name for alias in node.names}
            elif isinstance(node, ast.ImportFrom) and node.module in packages:
                modules |= {f"{node.module}.{alias.name}" for alias in node.names}
            elif isinstance(node, ast.ImportFrom) and node.module:
                modules.add(node.module)
    internal = {name for name in modules if re.match(r"numba\.(core|np|cpython)\b", name)}
    assert internal and not {name for name in internal if f"`{name}`" not in table}
