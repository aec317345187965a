"""Damaged submissions, in a course that 0.2.0 made. Each gets its true mark, or `--check` lists it."""

import csv
import json
import re
import shutil
import subprocess
import sys
import zipfile

import nbformat
import pytest
from helpers import ROOT
from nbformat.v4 import new_code_cell, new_markdown_cell
from nbgrader.api import Gradebook

pytestmark = pytest.mark.slow

COURSE = ROOT / "tests/released/0.2.0/course.zip"
BLANK = nbformat.reads(zipfile.Path(COURSE, "submitted/blank/lanes/lanes.ipynb").read_text("utf-8"), 4)
STARTERS = {cell.id: cell.source for cell in BLANK.cells}


def run(course, *words):
    command = [sys.executable, "-m", *words]
    return subprocess.run(command, cwd=course, capture_output=True, text=True)


def check(course):
    done = run(course, "matlab_lib.classroom", ".", "--check")
    assert not done.stderr
    return done.returncode, done.stdout


def without(*ids):
    def edit(notebook):
        notebook.cells = [cell for cell in notebook.cells if cell.id not in ids]

    return edit


def strip(notebook):
    for cell in notebook.cells:
        cell.metadata = {}
        del cell["id"]
    notebook.nbformat_minor = 4


def relabel(notebook):
    cells = {cell.id: cell.metadata.nbgrader for cell in notebook.cells}
    cells["polynomial-test"].update(grade=False, points="many")
    cells["row_squares-test"].update(solution=True, schema_version=99)
    del cells["polynomial"]["grade_id"]
    cells["row_squares"].grade_id = "mine"


def in_the_wrong_cells(notebook):
    cells = {cell.id: cell for cell in notebook.cells}
    for name, place in ("polynomial", "polynomial-test"), ("row_squares", "imports"):
        cells[place].source = f"{cells[name].source}\n{cells[place].source}"
        cells[name].source = STARTERS[name]


def never_ending(notebook):
    (cell,) = (cell for cell in notebook.cells if cell.id == "polynomial")
    cell.source = "def polynomial(p, x, out, D, n):\n    sum(range(10**15))"


def something_else(notebook):
    notebook.cells = [new_markdown_cell("My essay"), new_code_cell("1 + 1")]


# How each student damages a notebook that is worth 20, and the true mark.
MENDED = {
    "no_first_problem": (without("polynomial-question", "polynomial", "polynomial-test"), 10),
    "no_last_problem": (without("row_squares", "row_squares-test"), 10),
    "no_tests": (without("polynomial-test", "row_squares-test", "imports", "rules"), 20),
    "stripped": (strip, 20),
    "relabelled": (relabel, 20),
    "misplaced": (in_the_wrong_cells, 20),
}
# Where each of the others puts it, and what --check says.
LISTED = {
    "renamed": ("lanes/lanes (1).ipynb", None, "holds lanes (1).ipynb, and only a file called lanes.ipynb"),
    "loose": ("lanes.ipynb", None, "Work belongs in submitted/STUDENT/ASSIGNMENT/"),
    "misspelt": ("lane/lanes.ipynb", None, "Work belongs in"),
    "essay": ("lanes/lanes.ipynb", something_else, "Is it the right file?"),
    "stuck": ("lanes/lanes.ipynb", never_ending, "There is no verdict on polynomial"),
    "cut_short": ("lanes/lanes.ipynb", None, "cannot be read as a notebook"),
    "late": ("lanes/lanes.ipynb", None, "has not been marked"),
    "again": ("lanes/lanes.ipynb", without("polynomial", "row_squares"), "has changed since it was marked"),
    "twice": ("lanes/lanes.ipynb", without("polynomial"), "Untitled.ipynb, which is not marked"),
}


@pytest.fixture(scope="module")
def course(tmp_path_factory):
    course = tmp_path_factory.mktemp("course")
    with zipfile.ZipFile(COURSE) as archive:
        archive.extractall(course)
    right = (course / "submitted/right/lanes/lanes.ipynb").read_text(encoding="utf-8")
    shutil.rmtree(course / "submitted")

    def hand_in(path, edit=None):
        notebook = nbformat.reads(right, 4)
        if edit:
            edit(notebook)
        path = course / "submitted" / path
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(json.dumps(notebook), encoding="utf-8")

    for student, (edit, _) in MENDED.items():
        hand_in(f"{student}/lanes/lanes.ipynb", edit)
    for student, (path, edit, _) in LISTED.items():
        if student != "late":
            hand_in(f"{student}/{path}", edit)
    hand_in("twice/lanes/final/Untitled.ipynb")
    hand_in("stripped/__MACOSX/lanes.ipynb")
    hand_in("no_tests/lanes/notes.ipynb", something_else)
    (course / "submitted/cut_short/lanes/lanes.ipynb").write_text(right[:500], encoding="utf-8")
    run(course, "nbgrader", "autograde", "lanes", "--student", "stuck", "--MarkAnswers.timeout=5")
    run(course, "nbgrader", "autograde", "lanes")
    hand_in("late/lanes/lanes.ipynb")
    hand_in("again/lanes/lanes.ipynb")
    assert run(course, "nbgrader", "export").returncode == 0
    return course


def test_each_submission_has_its_true_mark_or_is_listed(course):
    with (course / "grades.csv").open(encoding="utf-8") as file:
        rows = [row for row in csv.DictReader(file) if row["assignment"] == "lanes"]
    marks = {row["student_id"]: float(row["score"]) for row in rows}
    assert {student: marks[student] for student in MENDED} == {s: mark for s, (_, mark) in MENDED.items()}

    status, said = check(course)
    reasons = dict(re.findall(r"(?m)^submitted.(\w+)(.*)", said))
    assert status == 1 and reasons.keys() == LISTED.keys(), said
    for student, (*_, words) in LISTED.items():
        assert words in reasons[student]
    assert "first edition of total_gaps, widest_path, times_sum" in said

    # A mark that is given by hand settles an answer with no verdict.
    with Gradebook(f"sqlite:///{course / 'gradebook.db'}", "matmul") as gradebook:
        for test in "polynomial-test", "row_squares-test":
            gradebook.find_grade(test, "lanes", "lanes", "stuck").manual_score = 0
        gradebook.db.commit()
    for student in LISTED.keys() - {"stuck"}:
        shutil.rmtree(course / "submitted" / student)
    status, said = check(course)
    assert status == 1 and "stuck" in said and "Its mark is 0, but grades.csv has" in said
    run(course, "nbgrader", "export")
    assert check(course)[0] == 0

    # 0.2.0 recorded full marks, whatever the feedback said, if a statement followed the call of mark.
    with Gradebook(f"sqlite:///{course / 'gradebook.db'}", "matmul") as gradebook:
        gradebook.find_grade("polynomial-test", "lanes", "lanes", "no_first_problem").auto_score = 10
        gradebook.db.commit()
    status, said = check(course)
    assert status == 1 and "says 0 of 10 marks, but 10 were recorded" in said


def test_checking_writes_nothing(tmp_path):
    done = run(tmp_path, "matlab_lib.classroom", "nowhere", "--check")
    assert done.returncode == 1 and "is not a course" in done.stderr and not any(tmp_path.iterdir())
    run(tmp_path, "matlab_lib.classroom", ".")
    before = sorted(tmp_path.rglob("*"))
    assert check(tmp_path) == (0, "Everything that was handed in has a true mark.\n")
    assert sorted(tmp_path.rglob("*")) == before
