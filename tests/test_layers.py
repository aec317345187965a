"""Imports run one way: each part of the library uses only those before it."""

import ast
from importlib.util import resolve_name

import pytest
from helpers import ROOT

LAYERS = [
    "version",
    "errors",
    "interrupts",
    "system",
    "machine",
    "parallel",
    "simd",
    "kernels",
    "core",
    "engines",
    "probes",
    "verbs",
    "linalg",
    "saving",
    "display",
    "course",
    "launcher",
    "classroom",
]
FILES = [
    path
    for path in sorted((ROOT / "matlab_lib").rglob("*.py"))
    if not path.stem.startswith("__") or path.parent.name != "matlab_lib"
]


def imports(path):
    """Each module that the file imports, and whether it does so only inside a function."""
    package, tree = ".".join(path.relative_to(ROOT).parts[:-1]), ast.parse(path.read_text(encoding="utf-8"))
    lazy = {inner for node in ast.walk(tree) if isinstance(node, ast.FunctionDef) for inner in ast.walk(node)}
    for node in ast.walk(tree):
        if isinstance(node, ast.Import | ast.ImportFrom):
            start = (
                resolve_name("." * node.level + (node.module or ""), package) + "."
                if hasattr(node, "level")
                else ""
            )
            yield from (((start + alias.name).split("."), node in lazy) for alias in node.names)


@pytest.mark.parametrize("path", FILES, ids=lambda path: str(path.relative_to(ROOT / "matlab_lib")))
def test_imports_run_one_way(path):
    layer = path.relative_to(ROOT).with_suffix("").parts[1]
    for (package, *inside), is_lazy in imports(path):
        inside = inside or ["course"]  # the package itself imports every layer up to that one
        if package == "matlab_lib" and not (is_lazy and inside[0] == "display"):
            assert LAYERS.index(inside[0]) <= LAYERS.index(layer), inside
        assert package not in ("numba", "llvmlite") or path.parent.name == "native"
        assert package != "nbgrader" or path.name == "autograde.py"  # it is optional
