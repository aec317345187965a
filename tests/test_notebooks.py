"""What nbval cannot see: that the stored notebooks give it something to compare."""

import configparser
import json
import os
import re
import shutil
import subprocess
import sys

import nbformat
import pytest
from helpers import NOTEBOOKS, ROOT

import matlab_lib as ml


def dead_links(text, folder):
    targets = re.findall(r"\]\(([^)\s#]+)[^)]*\)", re.sub(r"(?s)```.*?```|`[^`]*`", "", text))
    return [target for target in targets if "://" not in target and not (folder / target).exists()]


def faults(notebook):
    code = [cell for cell in notebook.cells if cell.cell_type == "code"]
    prose = "\n".join(cell.source for cell in notebook.cells if cell.cell_type == "markdown")
    marks = " ".join(cell.source + json.dumps(cell.metadata) for cell in code)
    found = {
        "not run in order": [cell.execution_count for cell in code] != list(range(1, len(code) + 1)),
        "nbval marker": re.search(r"(?i)nbval[-_]|pytest_validate|raises-exception", marks),
        "widget state": "widgets" in notebook.metadata or "vnd.jupyter.widget" in json.dumps(notebook),
        "dead link": dead_links(prose, ROOT / "notebooks"),
        "error": any(o.output_type == "error" or o.get("name") == "stderr" for c in code for o in c.outputs),
    }
    return [name for name, is_found in found.items() if is_found]


@pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.stem)
def test_each_notebook_is_sound(path):
    notebook = nbformat.read(path, 4)
    nbformat.validate(notebook)
    assert faults(notebook) == []
    assert path.stat().st_size < 400_000


def test_the_map_links_to_every_notebook():
    assert len(NOTEBOOKS) == 21
    assert all(f"({path.name})" in NOTEBOOKS[0].read_text(encoding="utf-8") for path in NOTEBOOKS[1:])


@pytest.mark.parametrize(
    ("spoil", "fault"),
    [
        (lambda nb: nb.cells[1].update(execution_count=None), "not run in order"),
        (lambda nb: nb.cells.reverse(), "not run in order"),
        (lambda nb: nb.cells[1].update(source="# NBVAL_IGNORE_OUTPUT"), "nbval marker"),
        (lambda nb: nb.cells[1].metadata.update(tags=["nbval-skip"]), "nbval marker"),
        (lambda nb: nb.metadata.update(widgets={}), "widget state"),
        (lambda nb: nb.cells[0].update(source="[next](99_nowhere.ipynb)"), "dead link"),
    ],
)
def test_each_fault_is_noticed(spoil, fault):
    notebook = nbformat.read(NOTEBOOKS[1], 4)
    spoil(notebook)
    assert faults(notebook) == [fault]


@pytest.mark.parametrize(
    "page", [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))], ids=lambda path: path.name
)
def test_the_docs_have_no_dead_links(page):
    assert dead_links(page.read_text(encoding="utf-8"), page.parent) == []


@pytest.mark.slow
def test_a_changed_number_fails_nbval(tmp_path):
    notebook = nbformat.read(NOTEBOOKS[1], 4)
    last = next(
        n for n, cell in enumerate(notebook.cells) if "4, 15, 30    49" in json.dumps(cell.get("outputs"))
    )
    del notebook.cells[last + 1 :]
    text = nbformat.writes(notebook)
    (tmp_path / "right.ipynb").write_text(text, encoding="utf-8")
    (tmp_path / "wrong.ipynb").write_text(text.replace("30    49", "30    48"), encoding="utf-8")
    options = re.search(r"--nbval .*\.cfg", (ROOT / "Makefile").read_text(encoding="utf-8"))[0].split()
    command = [sys.executable, "-m", "pytest", "-q", *options, str(tmp_path)]
    report = subprocess.run(command, cwd=ROOT, capture_output=True, encoding="utf-8", errors="replace").stdout
    assert re.findall(r"FAILED \S*(right|wrong)\.ipynb", report) == ["wrong"]


def test_the_sanitiser_hides_measured_values_alone():
    config = configparser.ConfigParser()
    config.read(ROOT / "tests/sanitize.cfg", encoding="utf-8")
    (rule,) = (config[name] for name in config.sections())
    line = f"5,184 misses in 3 ms at   {ml.measured(1.25)} GFLOP/s, then 22 and {ml.measured('AVX2')}"
    assert re.sub(rule["regex"], "|", line) == "5,184 misses in 3 ms at|GFLOP/s, then 22 and|"


@pytest.mark.parametrize("order", ["ijk", "ikj", "jik", "jki", "kij", "kji"])
def test_the_c_that_notebook_8_prints_compiles_and_is_right(order, tmp_path):
    compiler = shutil.which("cc")
    if not compiler and not os.environ.get("CI"):
        pytest.skip("no C compiler")
    namespace = {}
    exec(next(c.source for c in nbformat.read(NOTEBOOKS[8], 4).cells if "def as_c(" in c.source), namespace)
    main = f"""
        #include <stdio.h>
        int main(void) {{
            float a[] = {{1, 2, 3, 4, 5, 6}}, b[] = {{7, 8, 9, 10, 11, 12}}, c[4] = {{0}};
            {order}(a, b, c, 2, 2, 3);
            printf("%g %g %g %g", c[0], c[1], c[2], c[3]);
        }}"""
    (tmp_path / "main.c").write_text(namespace["as_c"](order) + main, encoding="utf-8")
    subprocess.run([compiler, "-O2", "-Wall", "-Werror", "main.c", "-o", "main"], cwd=tmp_path, check=True)
    assert subprocess.check_output([tmp_path / "main"], text=True) == "58 64 139 154"
