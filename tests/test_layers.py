"""The shape of the library: imports run one way, the front stays small, and a name has one meaning."""

import ast
import re
from collections import Counter
from graphlib import TopologicalSorter
from importlib.util import resolve_name

import pytest
from helpers import ROOT

PACKAGE = ROOT / "matlab_lib"
# Behind the front, each of these imports only from those before it. Whatever is not listed is the front.
LAYERS = [
    "instruments.interrupts",
    "instruments.analysis",
    "instruments.engines",
    "instruments.probes",
    "instruments.verbs",
    "display",
    "course",
    "classroom",
]
FRONT = -1
ENTRY_POINTS = {"matlab_lib", "matlab_lib.__main__"}  # in front, though they import from the layers behind
ENGINES = "matlab_lib.instruments.engines"
GRADING = {"autograde", "audit", "teachers_cells"}  # a student needs none of these


def name_of(path):
    return ".".join(path.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__")


FILES = {name_of(path): path for path in sorted(PACKAGE.rglob("*.py"))}
TREES = {name: ast.parse(path.read_text(encoding="utf-8")) for name, path in FILES.items()}


def is_inside(module, package):
    return f"{module}.".startswith(f"{package}.")


def layer(module):
    return next((n for n, name in enumerate(LAYERS) if is_inside(module, f"matlab_lib.{name}")), FRONT)


def imports(module):
    """Every module that it imports, inside functions and for types too."""
    package = ".".join(FILES[module].relative_to(ROOT).parts[:-1])
    for node in ast.walk(TREES[module]):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            source = resolve_name("." * node.level + (node.module or ""), package)
            for alias in node.names:
                yield f"{source}.{alias.name}" if f"{source}.{alias.name}" in FILES else source


# lazy.py declares the only two imports that go the other way.
GRAPH = {module: set(imports(module)) & FILES.keys() for module in FILES} | {"matlab_lib.lazy": set()}


@pytest.mark.parametrize("module", GRAPH)
def test_imports_run_one_way(module):
    def rank(name):
        return LAYERS.index("course") if name in ENTRY_POINTS else layer(name)

    assert [other for other in GRAPH[module] if rank(other) > rank(module)] == []


def test_no_files_import_each_other_in_a_cycle():
    assert set(TopologicalSorter(GRAPH).static_order()) >= set(GRAPH)  # it raises, with the cycle, if any


def test_only_the_engines_and_the_display_are_reached_lazily():
    assert {other for other in imports("matlab_lib.lazy") if other in FILES} == {
        ENGINES,
        "matlab_lib.display",
    }
    for module, path in FILES.items():
        if layer(module) != FRONT:
            assert "lazy.engines" not in path.read_text(encoding="utf-8"), module


def test_the_engines_are_reached_only_through_their_front_door():
    outsiders = [module for module in FILES if not is_inside(module, ENGINES)]
    behind = {
        (module, other) for module in outsiders for other in imports(module) if is_inside(other, ENGINES)
    }
    assert {other for _, other in behind} == {ENGINES}, behind


def test_optional_packages_stay_in_their_places():
    for module in FILES:
        packages = {other.partition(".")[0] for other in imports(module)}
        assert not packages & {"numba", "llvmlite"} or is_inside(module, f"{ENGINES}.native"), module
        assert "nbgrader" not in packages or module.removeprefix("matlab_lib.classroom.") in GRADING


def lines_in(modules):
    return sum(len(FILES[module].read_text(encoding="utf-8").splitlines()) for module in modules)


def test_the_front_is_small_and_the_docs_give_its_size():
    front = lines_in(module for module in FILES if layer(module) == FRONT)
    assert front < 3300
    for page in "README.md", "docs/architecture.md":
        text = (ROOT / page).read_text(encoding="utf-8")
        stated = [int(figure.replace(",", "")) for figure in re.findall(r"about\s([\d,]+)\slines", text)]
        assert stated[:2] == pytest.approx([front, lines_in(FILES)], rel=0.03), page


def test_a_class_name_has_one_meaning():
    classes = [node for tree in TREES.values() for node in ast.walk(tree) if isinstance(node, ast.ClassDef)]
    names = Counter(node.name.lstrip("_") for node in classes)
    assert [name for name, count in names.items() if count > 1] == []


def test_no_exception_is_swallowed_unseen():
    for module, path in FILES.items():
        assert not re.search(r"suppress\([^)]*\b(Base)?Exception\b", path.read_text(encoding="utf-8")), module
