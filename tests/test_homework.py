"""The homework's problems, and the marks that an answer gets."""

from dataclasses import replace

import pytest
from cells import run
from helpers import ROOT, quick

import matlab_lib as ml
from matlab_lib import classroom
from matlab_lib.classroom.answers import kernel_in
from matlab_lib.classroom.problems import QUESTIONS, SEEDS

ANSWERS, PLAIN = ((ROOT / f"tests/homework/{name}.py").read_text("utf-8") for name in ("answers", "plain"))
DOUBLING = ml.Task({"a": "n", "out": "n"}, "n", lambda a: 2 * a, [(1,), (7,), (9,), (500,)])
START = "def double(a, out, n):\n    "
LOOP = "for i in range(n): out[i] = 2 * a[i]"
PRODUCT = classroom.Problem(quick(ml.tasks.product))


def model(problem):
    return ANSWERS.replace("\nW = 8\n", f"\nW = {problem.lanes}\n")


def terms(problem):
    return problem.lanes, problem.task.budgets


@pytest.mark.sample(every=6)
@pytest.mark.parametrize("name", QUESTIONS)
def test_every_budget_of_every_term_can_be_met(name):
    problems = [classroom.homework(name, seed=seed) for seed in range(SEEDS + 1)]
    assert terms(problems[SEEDS]) == terms(problems[0])
    assert all(terms(one) != terms(two) for one, two in zip(problems, problems[1:], strict=False))
    # The model answer depends only on the lanes, so for each width it takes every shape just once.
    widths = set()
    for problem in {terms(problem): problem for problem in problems}.values():
        if problem.lanes in widths:
            kernel, _ = kernel_in(model(problem), name)
            report = ml.check(kernel, task=replace(problem.task, shapes=[problem.task.budgets[0].sizes]))
            assert report and report.counts, report
        else:
            marks, feedback = problem.mark_cell(model(problem), name)
            assert marks == 10, feedback
        widths.add(problem.lanes)


@pytest.mark.sample(every=3)
@pytest.mark.parametrize("name", QUESTIONS)
def test_plain_loops_earn_only_the_marks_for_being_right(name):
    marks, feedback = classroom.homework(name, seed=1).mark_cell(PLAIN, name)
    assert marks == 4 and "over budget" in feedback


@pytest.mark.parametrize(("most", "marks"), [(500, 10), (499, 9.9), (400, 8.5), (300, 6), (250, 4), (0, 4)])
def test_marks_grow_as_a_count_nears_its_budget(most, marks):
    problem = classroom.Problem(DOUBLING.within((500,), loads=most, multiplies=500))
    assert problem.mark_cell(START + LOOP, "double")[0] == marks


@pytest.mark.parametrize(
    ("body", "words"),
    [
        (f"if n == 500: out[:] = 2 * a; return\n    {LOOP}", "incomplete"),
        (f"held = [x for x in a]\n    {LOOP}", "incomplete"),
        (
            "if n % 100 == 0:\n"
            "        for i in range(0, n, 100): simd.store(out, i, 2 * simd.load(a, i, 100))\n"
            f"        return\n    {LOOP}",
            "vectors of 100 lanes",
        ),
    ],
)
def test_a_count_that_does_not_tell_the_cost_earns_nothing(body, words):
    problem = classroom.Problem(DOUBLING.within((500,), loads=2000), lanes=8)
    marks, feedback = problem.mark_cell(START + body, "double")
    assert marks == 4 and words in feedback


@pytest.mark.parametrize(
    ("above", "body", "words"),
    [
        ("", "c[:] = (a.reshape(M, K) @ b.reshape(K, N)).reshape(-1)", "uses @"),
        ("", "ml.kernels.ijk(a, b, c, M, N, K)", "uses ml.kernels.ijk"),
        ("", "c[:] = ml.matmul(a.reshape(M, K), b.reshape(K, N)).reshape(-1)", "uses ml.matmul"),
        ("from matlab_lib.kernels import ijk", "ijk(a, b, c, M, N, K)", "uses matlab_lib.kernels.ijk"),
        ("from numpy import dot as f", "c[:] = f(a.reshape(M, K), b.reshape(K, N))", "uses numpy.dot"),
        ("import scipy", "scipy(a, b, c)", "uses scipy"),
        ("", "getattr(np, 'dot')(a, b, c)", "uses getattr"),
        ("", "c[:] = sum(a[k::K].reshape(M, 1) * b[k * N :][:N] for k in range(K)).reshape(-1)", "to NumPy"),
        ("", "c[0] = sum(np.float32(list(a[:K])) * np.float32(list(b[::N])))", "cannot all be followed"),
        ("", "borrowed(a, b, c, M, N, K)", "its cell does not define"),
        ("memo = {}", "memo[M] = c", "plain constants"),
        ("runs = 0", "global runs; runs += 1", "uses global"),
        ("", "simd.load = print", "an assignment to simd.load"),
        ("while True: W = 8", "c[0] = W", "plain constants"),
        ("W = 1 / 0", "c[0] = W", "ZeroDivisionError"),
        ("", "for i in range(M)", "syntax error on line 3"),
        ("", "c[0] = 1", "is wrong"),
    ],
)
def test_these_earn_nothing(above, body, words):
    marks, feedback = PRODUCT.mark_cell(f"{above}\ndef kernel(a, b, c, M, N, K):\n    {body}", "kernel")
    assert marks == 0 and words in feedback, feedback


@pytest.mark.parametrize(
    "cell",
    [
        f"%time 1\n{START}{LOOP}\n\nprint(ml.check(double), np.ones(2) @ np.ones(2))\nwhile True: pass",
        "import math\nTWO = 1 + 1\ndef twice(x): return TWO * x\n"
        f"{START}for i in range(n): out[i] = twice(a[i])",
        "from matlab_lib.simd import load, store\n"
        "def double(a, out, n: int, W=1):\n    for i in ml.prange(n): store(out, i, 2 * load(a, i, W))",
        f"{START}pass\n{START}{LOOP}",
    ],
)
def test_an_answer_may_have_helpers_and_trials_around_it(cell):
    marks, feedback = classroom.Problem(DOUBLING, points=3).mark_cell(cell, "double")
    assert marks == 3, feedback


def test_the_results_of_checks_own_inputs_cannot_be_pasted_in():
    seen = []
    task = replace(DOUBLING, shapes=[(500,)], answer=lambda a: seen.append(a) or 2 * a)
    assert ml.check(kernel_in(START + LOOP, "double")[0], task=task)
    cell = f"RESULTS = {tuple((2 * seen[0]).tolist())}\n{START}for i in range(n): out[i] = RESULTS[i]"
    assert ml.check(kernel_in(cell, "double")[0], task=task)
    assert classroom.Problem(task).mark_cell(cell, "double")[0] == 0


def test_a_students_own_test_refuses_what_grading_would(capsys):
    names = {"__name__": "__main__", "problem": classroom.Problem(DOUBLING), "ml": ml}
    run(START + LOOP, names)
    assert run("problem.mark(double)", names) == 10 and "10 of 10 marks" in capsys.readouterr().out
    run("TWO = 2\nother = double\nijk = ml.kernels.ijk", names)
    run(START + LOOP.replace("2", "TWO"), names)
    for name, words in {"double": "in one cell", "other": "as def other", "ijk": "as def ijk"}.items():
        assert run(f"problem.mark({name})", names) == 0 and words in capsys.readouterr().out
