"""Reads a version's public interface, through public names alone.

`record.py` runs this on a release, and the tests run it on today's code, so both are read in the same way.
"""

import ast
import importlib
import inspect
import io
import os
import re
import runpy
import subprocess
import sys
import warnings
from contextlib import redirect_stdout, suppress
from functools import cache
from pathlib import Path
from unittest import mock

import numpy as np

import matlab_lib as ml
import matlab_lib.saving  # 0.1.0's api.json reaches it as ml.saving

A = [[1, 2, 3], [4, 5, 6]]
B = [[1, 2], [3, 4], [5, 6]]


def whole_arrays(A, B):
    """A kernel whose counts leave something out."""
    return A @ B


def raised(function, *args, **options):
    try:
        function(*args, **options)
    except (ml.ShapeError, ml.BoundsError, ml.LimitError) as error:
        return error
    raise AssertionError(f"{function.__name__} raised no error")


# The names that an expression in an api.json may use. Add to them, but change none.
NAMES = {
    "ml": ml,
    "np": np,
    "module": importlib.import_module,
    "raised": raised,
    "A": A,
    "B": B,
    "ijk": ml.kernels.ijk,
    "whole_arrays": whole_arrays,
    "args": ml.operands(A, B),
    "larger_args": ml.operands(np.ones((16, 16)), np.ones((16, 16))),  # too large for the toy cache
    "small_task": ml.Task({"a": "M K", "b": "K N", "c": "M N"}, "M N K", np.matmul, [(2, 2, 3)]),
}


@cache
def evaluate(expression):
    """The value of an expression. Its first part is cached too, so a race is run once for all its fields."""
    match ast.parse(expression, mode="eval").body:
        case ast.Attribute(owner, name):
            return getattr(evaluate(ast.unparse(owner)), name)
        case ast.Subscript(owner, ast.Constant(key)):
            return evaluate(ast.unparse(owner))[key]
        case ast.Call(function, args=[], keywords=[]):
            return evaluate(ast.unparse(function))()
    return eval(expression, dict(NAMES))


def parameters(function):
    """Each public parameter's name and kind, and its default if it has one."""
    return [
        [p.name, p.kind.name, *([] if p.default is p.empty else [repr(p.default)])]
        for p in inspect.signature(function).parameters.values()
        if p.name == "_" or not p.name.startswith("_")
    ]


def answer_names(exercise):
    """What `ml.judge` takes after this id. It lists that when it is given something else."""
    advice = str(ml.judge(exercise, no_such_answer=None))
    return re.search(r"give (.*?) \(", advice)[1].split(", ")


def python(*words, cwd=None, env=None):
    """Run Python, which must succeed, and return what it printed."""
    done = subprocess.run(
        [sys.executable, *map(str, words)], cwd=cwd, env=env, capture_output=True, text=True
    )
    assert done.returncode == 0 and "[ERROR" not in done.stderr, done.stdout + done.stderr
    return done.stdout


def command_words(module):
    """The arguments and flags that `python -m MODULE --help` lists. It runs in this process, for speed."""
    printed = io.StringIO()
    with (
        mock.patch.object(sys, "argv", [module, "--help"]),
        warnings.catch_warnings(action="ignore"),  # runpy's, if another test has imported this __main__
        redirect_stdout(printed),
        suppress(SystemExit),
    ):
        runpy.run_module(module, run_name="__main__")
    return re.findall(r"(?m)^  (?:-\w, )?([-\w]+)", printed.getvalue())


def make_recipes(makefile):
    """The recipe of each target that can be typed, by its name."""
    return dict(re.findall(r"(?m)^([a-z-]+):.*\n((?:\t.*\n)*)", makefile))


def homework_terms(name, seed):
    problem = evaluate("module('matlab_lib.classroom').homework")(name, seed=seed)
    budgets = {}
    for budget in problem.task.budgets:
        budgets[budget.what] = {"sizes": list(budget.sizes), "most": budget.most}
        if budget.what == "misses":
            budgets["misses"]["cache"] = [budget.cache.size_bytes, budget.cache.line_bytes, budget.cache.ways]
    return {"points": problem.points, "lanes": problem.lanes, "budgets": budgets}


def nbgrader(course, *words):
    """Run an nbgrader command in a course, away from the user's own Jupyter settings."""
    private = dict.fromkeys(["JUPYTER_CONFIG_DIR", "JUPYTER_DATA_DIR"], str(course.parent / ".jupyter"))
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"  # nbgrader runs alembic
    python("-m", "nbgrader", *words, cwd=course, env=os.environ | private | {"PATH": path})


def autograde(course, assignment):
    """Mark an assignment. The gradebook's marks come back by student, and then by test."""
    from nbgrader.api import Gradebook

    nbgrader(course, "autograde", assignment)
    with Gradebook(f"sqlite:///{course / 'gradebook.db'}", course_id="matmul") as gradebook:
        return {
            submission.student_id: {
                grade.name: grade.auto_score for notebook in submission.notebooks for grade in notebook.grades
            }
            for submission in gradebook.assignment_submissions(assignment)
        }
