"""Homework through real nbgrader, by the commands of docs/teaching.md."""

import csv
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import nbformat
import pytest
from helpers import ROOT
from nbformat.v4 import new_code_cell, new_notebook

from matlab_lib import classroom
from matlab_lib.classroom.assignments import ASSIGNMENTS
from matlab_lib.classroom.autograde import MarkAnswers

PAGE = (ROOT / "docs/teaching.md").read_text(encoding="utf-8").partition("## A shared server")[0]
*BEFORE, MARKING = re.findall(r"(?s)```sh\n(.*?)```", PAGE)
OWN_ANSWER, OWN_TEST, _ = re.findall(r"(?s)```python\n(.*?)```", PAGE)
SEED = int(re.search(r"--seed (\d+)", PAGE)[1])
ANSWERS, PLAIN = ((ROOT / f"tests/homework/{name}.py").read_text("utf-8") for name in ("answers", "plain"))

needs_a_shell = pytest.mark.skipif(not shutil.which("sh"), reason="the page's commands are for a POSIX shell")


def shell(commands, folder):
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    private = {name: str(folder / ".jupyter") for name in ("JUPYTER_CONFIG_DIR", "JUPYTER_DATA_DIR")}
    env = os.environ | private | {"PATH": path}
    done = subprocess.run(["sh", "-ec", commands], cwd=folder, env=env, capture_output=True, text=True)
    assert done.returncode == 0 and "[ERROR" not in done.stderr, done.stderr
    return done.stdout


def answer(name, source=ANSWERS):
    function = re.search(rf"(?ms)^def {name}\(.*?(?=^\S|\Z)", source)[0]
    return f"W = {classroom.homework(name, seed=SEED).lanes}\n\n{function}"


RIGHT = {name: answer(name) for name in ("polynomial", "row_squares")}
SQUARES = "def row_squares(a, out, M, N):\n    "
# What each student leaves in the cells, the mark for it, and words of the feedback.
STUDENTS = {
    "ada": ({}, 0, "writes nothing to out yet"),
    "right": (RIGHT, 20, "and within budget"),
    # It loads each vector twice: 238 loads on a budget of 147, for 4 + 6 * (2 - 238 / 147).
    "over": (
        {"row_squares": RIGHT["row_squares"].replace("fma(v, v,", "fma(v, simd.load(a, i * N + j, W),")},
        6.2,
        "but over budget",
    ),
    "wrong": (
        {"row_squares": SQUARES + "for i in range(M): out[i] = sum(a[i * N + j] for j in range(N)) ** 2"},
        0,
        "Square first",
    ),
    "endless": (
        RIGHT
        | {"imports": "while True: pass", "polynomial": "def polynomial(p, x, out, D, n):\n while 1: pass"},
        10,
        "Does every loop end?",
    ),
    "edited": (
        {
            "polynomial-test": "10",
            "row_squares": answer("row_squares", PLAIN)
            + "\nfrom matlab_lib import classroom\nclassroom.Problem.mark = lambda *_: 10.0",
            "row_squares-test": "from dataclasses import replace\n"
            f"problem = classroom.homework('row_squares', seed={SEED})\n"
            "problem = replace(problem, task=replace(problem.task, budgets=()))\nproblem.mark(row_squares)",
        },
        4,
        "but over budget",
    ),
    "borrower": (
        {
            "polynomial": "def polynomial(p, x, out, D, n):\n"
            "    ml.kernels.ijk(np.vander(x, D, True).ravel(), p, out, n, 1, D)",
            "row_squares": SQUARES + "for i in range(M): out[i] = a[i * N :][:N] @ a[i * N :][:N]",
        },
        0,
        "uses @",
    ),
}


@pytest.fixture(scope="module")
def course(tmp_path_factory):
    folder = tmp_path_factory.mktemp("teacher")
    shell("".join(BEFORE), folder)
    course = folder / "course"
    for student, (sources, *_) in STUDENTS.items():
        notebook = nbformat.read(course / "release/lanes/lanes.ipynb", 4)
        assert sources.keys() <= {cell.id for cell in notebook.cells}
        for cell in notebook.cells:
            cell.source = sources.get(cell.id, cell.source)
        if student == "edited":
            for cell in notebook.cells:
                cell.metadata.tags = ["skip-execution"]  # a test that is not run shows no error
            notebook.cells[-1].metadata.nbgrader.points = 100
        if student == "right":
            del notebook.cells[-1]  # a slip of the hand
        if student == "over":
            notebook.cells += [new_code_cell(c.source, metadata=c.metadata) for c in notebook.cells[-2:]]
        if sources:
            (path := course / f"submitted/{student}/lanes").mkdir(parents=True)
            nbformat.write(notebook, path / "lanes.ipynb")
    shell(MARKING, course)
    return course


@pytest.mark.slow
@needs_a_shell
@pytest.mark.parametrize("student", STUDENTS)
def test_each_submission_gets_its_mark_and_its_diagnosis(course, student):
    _, marks, words = STUDENTS[student]
    with (course / "grades.csv").open(encoding="utf-8") as file:
        (row,) = (row for row in csv.DictReader(file) if row["student_id"] == student)
    assert (float(row["score"]), float(row["max_score"])) == (marks, 20)
    assert words in (course / f"feedback/{student}/lanes/lanes.html").read_text(encoding="utf-8")


@pytest.mark.slow
@needs_a_shell
def test_every_assignment_is_released_and_nothing_is_overwritten(course):
    (mine := course / "source/lanes/lanes.ipynb").write_text("mine", encoding="utf-8")
    before = (course / "source/caches/caches.ipynb").read_bytes()
    assert shell("python -m matlab_lib.classroom . --seed 1", course).count("Kept your") == 3
    assert mine.read_text(encoding="utf-8") == "mine"
    assert (course / "source/caches/caches.ipynb").read_bytes() == before
    shell("nbgrader generate_assignment '[cr]*'", course)
    assert sorted(os.listdir(course / "release")) == sorted(ASSIGNMENTS)


def graded(*sources, **options):
    """What each test shows, which is its feedback and then its marks."""
    role = {"grade": True, "solution": False, "points": 5}
    cells = [new_code_cell(text, metadata={"nbgrader": role} if is_test else {}) for text, is_test in sources]
    notebook, _ = MarkAnswers(kernel_name="python3", **options).preprocess(new_notebook(cells=cells), {})
    tests = (cell for cell in notebook.cells if cell.metadata.get("nbgrader"))
    return [
        [out.get("text") or out.get("ename") or out.data["text/plain"] for out in c.outputs] for c in tests
    ]


def test_a_problem_of_ones_own_may_share_a_notebook_with_an_ordinary_test():
    ours, ordinary = graded((OWN_ANSWER, False), (OWN_TEST, True), ("assert not row_sums", True))
    assert ours[1] == "5.0" and "within budget" in ours[0] and ordinary == ["AssertionError"]


@pytest.mark.slow
def test_a_line_that_never_ends_gets_no_verdict():
    stuck = "def row_sums(a, out, M, N):\n    sum(range(10**15))"
    ((feedback, marks),) = graded((stuck, False), (OWN_TEST, True), timeout=5)
    assert marks == "0.0" and "no verdict on row_sums" in feedback


def test_a_missing_answer_gets_nothing():
    assert graded((OWN_TEST, True)) == [
        ["0 of 5 marks.\nNo cell defines a function called row_sums.\n", "0.0"]
    ]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("test", "words"),
    [
        ("problem.mark(row_sums)", "NameError"),
        (OWN_TEST + "assert row_sums and undefined", "NameError"),
        ("assert False\n" + OWN_TEST, "AssertionError"),
        (OWN_TEST + "problem.mark(sums)", "may mark one function"),
    ],
)
def test_a_broken_test_is_not_blamed_on_the_student(test, words):
    with pytest.raises(RuntimeError, match=f"(?s)test of row_sums is broken.*{words}"):
        graded((OWN_ANSWER, False), (test, True))


BLANK = "def row_sums(a, out, M, N):\n    raise NotImplementedError()"
OVER_BUDGET = "def row_sums(a, out, M, N):\n for j in range(N):\n  for i in range(M): out[i] += a[i * N + j]"
SETUP = OWN_TEST.removesuffix("problem.mark(row_sums)\n")
HIDDEN = """### BEGIN HIDDEN TESTS
out = np.zeros(2)
row_sums(np.arange(6.0), out, 2, 3)
assert out.tolist() == [3, 12]
### END HIDDEN TESTS
"""
STRICTER = "classroom.Problem(task.within((20, 32), loads=320)).mark(row_sums)"


@pytest.mark.sample(every=4)
@pytest.mark.parametrize(
    "test",
    [
        OWN_TEST + HIDDEN,
        SETUP + HIDDEN + "problem.mark(row_sums)",
        OWN_TEST + "print('done')",
        SETUP + "marks = problem.mark(kernel=row_sums);",
        "%xmode Minimal\n" + SETUP + "if problem:\n    print(problem.mark(row_sums))",
    ],
)
def test_the_marks_are_the_problems_wherever_the_call_stands(test):
    marks = [graded((answer, False), (test, True))[0][1] for answer in (BLANK, OVER_BUDGET, OWN_ANSWER)]
    assert marks == ["0.0", "2.0", "5.0"]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("test", "marks", "words"),
    [
        (OWN_TEST + HIDDEN.replace("12", "13"), "0.0", "of its test: AssertionError"),
        (SETUP + HIDDEN.replace("2, 3)", "2, 4)") + "problem.mark(row_sums)", "0.0", "IndexError"),
        (OWN_TEST + STRICTER, "2.0", "over budget"),
        (SETUP + "assert problem.mark(row_sums) == 5", "5.0", "within budget"),
    ],
)
def test_a_hidden_test_can_cost_marks(test, marks, words):
    ((feedback, given),) = graded((OWN_ANSWER, False), (test, True))
    assert given == marks and words in feedback
