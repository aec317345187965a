"""Every one-token change to a library kernel that alters its behaviour must be caught by check.

Whether behaviour changes is decided apart from check: on plain lists, exact integers and other shapes.
"""

import ast
import copy
import inspect
import itertools

import numpy as np
import pytest
import tuned_kernels
from helpers import quick

import matlab_lib as ml
from matlab_lib import tasks
from matlab_lib.instruments.analysis.program import analyse
from matlab_lib.instruments.verbs.checking.checker import Checker
from matlab_lib.kernels import orders, registers, tiles, transposes, vectors

FAMILIES = ["i j k", "M N K", "i0 j0 k0", "i1 j1 k1", "rows cols depth", "a b", "min max", "s0 s1"]
OPERATORS = {ast.Add: [ast.Sub, ast.Mult], ast.Mult: [ast.Add], ast.FloorDiv: [ast.Mod]}
SIZES = [(1, 1, 1), (1, 6, 3), (6, 1, 9), (3, 9, 1), (8, 4, 12), (9, 6, 13), (6, 13, 10), (14, 10, 6)]
SIZES += [(2, 8, 2), (3, 16, 5), (4, 24, 8), (8, 8, 8), (13, 9, 17), (2, 3, 8)]


def first_failure(kernel, task):
    return Checker(analyse(kernel), task).first_failure()


def variants(node):
    """The nodes that might be typed in place of this one."""
    if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Load):
        family = next((names.split() for names in FAMILIES if node.id in names.split()), [])
        yield from (ast.Name(name, ast.Load()) for name in family if name != node.id)
    if isinstance(node, ast.Constant) and type(node.value) is int:
        yield ast.Constant(1 - node.value)
    if isinstance(node, ast.BinOp):
        yield from (ast.BinOp(node.left, op(), node.right) for op in OPERATORS.get(type(node.op), []))
        yield from (node.left, node.right)
    if isinstance(node, ast.AugAssign):
        yield ast.AugAssign(node.target, ast.Sub(), node.value)
        yield ast.Assign([node.target], node.value)
    if isinstance(node, ast.Call) and ast.unparse(node.func) in ("range", "min"):
        for n, argument in enumerate(node.args):
            for op in ast.Add, ast.Sub:
                moved = ast.BinOp(argument, op(), ast.Constant(1))
                yield ast.Call(node.func, [*node.args[:n], moved, *node.args[n + 1 :]], [])
        if ast.unparse(node.func) == "min":
            yield from node.args
    if isinstance(node, ast.For):
        yield ast.Pass()


def mutants(module, name, every=1):
    """For each change to the innermost function called `name`: its text, and the changed module's names."""
    tree = ast.parse(inspect.getsource(module))
    function = [node for node in ast.walk(tree) if getattr(node, "name", None) == name][-1]
    positions = itertools.count()
    for parent in [function, *(node for statement in function.body for node in ast.walk(statement))]:
        for field, value in ast.iter_fields(parent):
            children = value if isinstance(value, list) else [value]
            for n, child in enumerate(children):
                for variant in variants(child):
                    if next(positions) % every:
                        continue
                    changed = [*children[:n], copy.copy(variant), *children[n + 1 :]]
                    setattr(parent, field, changed if isinstance(value, list) else changed[0])
                    names = {"__name__": module.__name__, "__package__": module.__package__}
                    exec(compile(ast.fix_missing_locations(tree), "<mutant>", "exec"), names)
                    yield ast.unparse(function), names
                    setattr(parent, field, value)


class Strict(list):
    def __getitem__(self, index):
        return super().__getitem__(index if index >= 0 else len(self))

    def __setitem__(self, index, value):
        super().__setitem__(index if index >= 0 else len(self), value)


def misbehaves(kernel, task):
    rng = np.random.default_rng(0)
    for M, N, K in SIZES:
        A, B = rng.integers(1, 500, (M, K)), rng.integers(1, 500, (K, N))
        inputs, answer, sizes = ([A, B], A @ B, (M, N, K)) if task is tasks.product else ([A], A.T, (M, K))
        buffers = [Strict(x.ravel().tolist()) for x in (*inputs, 0 * answer)]
        try:
            kernel(*buffers, *sizes)
        except Exception:
            return True
        if buffers != [x.ravel().tolist() for x in (*inputs, answer)]:
            return True
    return False


each_kernel = pytest.mark.parametrize(
    ("module", "name", "make", "task"),
    [
        (orders, "ijk", "ijk", tasks.product),
        (orders, "kji", "kji", tasks.product),
        (vectors, "lanes_along_k", "lanes(4)", tasks.product),
        (vectors, "lanes_along_j", "lanes(4, along='j')", tasks.product),
        (tiles, "tiled", "tiled(4)", tasks.product),
        (tiles, "tile_ikj", "tiled(3, inner='ikj')", tasks.product),
        (transposes, "transpose_scatter", "transpose_scatter(4)", tasks.transpose),
        (transposes, "transpose_gather", "transpose_gather(2)", tasks.transpose),
        (transposes, "transpose_blocked", "transpose_blocked(4)", tasks.transpose),
        (registers, "register_tile", "register_tile(2, tile=4)", tasks.product),
        (tuned_kernels, "fast_path", "fast_path", tasks.product),
        (tuned_kernels, "two_rows", "two_rows", tasks.product),
        (tuned_kernels, "k_blocks", "k_blocks", tasks.product),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)


def count_caught(some_mutants, make, task):
    """Assert that each fails exactly when it misbehaves, and return how many did."""
    small = quick(task)
    caught = 0
    for text, names in some_mutants:
        kernel = eval(make, names)
        is_wrong = misbehaves(kernel, task)
        assert (first_failure(kernel, small) is not None) == is_wrong, text
        caught += is_wrong
        if is_wrong and caught % 10 == 0:  # the diagnosis is the slow part
            assert not ml.check(kernel, task=task), text
    return caught


@pytest.mark.slow
@each_kernel
def test_a_mutant_fails_exactly_when_it_misbehaves(module, name, make, task):
    assert count_caught(mutants(module, name), make, task) >= 40


@each_kernel
def test_every_twentieth_mutant_fails_exactly_when_it_misbehaves(module, name, make, task):
    assert count_caught(mutants(module, name, every=20), make, task)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "sizes"),
    [("fast_path", {"W": 64}), ("two_rows", {"W": 64, "KC": 512}), ("k_blocks", {"KC": 512})],
)
def test_real_widths_and_blocks_hide_no_mutant(name, sizes):
    """Mutants that misbehave with small knobs, given the knobs that a reader would choose. Each must be
    compiled, so this takes a spread of them."""
    wrong = [
        (text, names)
        for text, names in mutants(tuned_kernels, name)
        if misbehaves(names[name], tasks.product)
    ]
    for text, names in wrong[:: len(wrong) // 14]:
        names.update(sizes)
        assert first_failure(names[name], tasks.product), text


@pytest.mark.slow
def test_a_large_tile_hides_no_mutant():
    wrong = [
        (text, names)
        for text, names in mutants(tiles, "tiled")
        if misbehaves(names["tiled"](4), tasks.product)
    ]
    assert len(wrong) >= 40
    for text, names in wrong:
        assert first_failure(names["tiled"](256), tasks.product), text
