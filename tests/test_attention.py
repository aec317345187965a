"""The tasks softmax and attention, and the budget on scratch memory."""

import numpy as np
import pytest
from helpers import typed
from scipy.special import logsumexp

import matlab_lib as ml
from matlab_lib.instruments.verbs.cases import Numbers, case_of

SOFTMAX = """
def kernel(x, y, M, N):
    for i in range(M):
        top = -np.inf
        for j in range(N):
            top = max(top, x[i * N + j])
        total = 0.0
        for j in range(N):
            y[i * N + j] = np.exp(x[i * N + j] - top)
            total += y[i * N + j]
        for j in range(N):
            y[i * N + j] /= total
"""
FLASH = """
def kernel(Q, K, V, O):
    N, D = K.shape
    s = np.zeros(B)
    for i in range(len(Q)):
        top, total = -np.inf, 0.0
        for j0 in range(0, N, B):
            new = top
            for j in range(j0, min(j0 + B, N)):
                dot = np.float32(0)
                for d in range(D):
                    dot += Q[i, d] * K[j, d]
                s[j - j0] = dot / math.sqrt(D)
                new = max(new, s[j - j0])
            if new == -np.inf: continue
            shrink = np.exp(top - new)
            total *= shrink
            for d in range(D):
                O[i, d] *= shrink
            for j in range(j0, min(j0 + B, N)):
                weight = np.exp(s[j - j0] - new)
                total += weight
                for d in range(D):
                    O[i, d] += weight * V[j, d]
            top = new
        for d in range(D):
            O[i, d] /= total
"""
WHOLE = """
def kernel(q, k, v):
    s = q @ k.T / np.sqrt(q.shape[1])
    p = np.exp(s - s.max(axis=1, keepdims=True))
    return p / p.sum(axis=1, keepdims=True) @ v
"""


def test_the_inputs_have_the_scores_that_break_kernels():
    for task, sizes in (ml.tasks.softmax, (7, 17)), (ml.tasks.attention, (6, 9, 4)):
        inputs = case_of(task, sizes).inputs
        scores = inputs[0] if len(inputs) == 1 else (inputs[0][:, None] * inputs[1]).sum(axis=2) / 2
        assert ((scores > 200) & (scores < 1000)).any() and (scores == -np.inf).any()
        assert (scores.max(axis=1) < -30_000).any()
        for sizes in task.shapes:
            for numbers in Numbers.WHOLE, Numbers.FRACTIONS, Numbers.SPREAD:
                case = case_of(task, sizes, numbers)
                assert np.isfinite(case.expected).all() and np.isfinite(case.allowed).all()


@pytest.mark.sample(every=4)
@pytest.mark.parametrize(
    ("task", "text", "old", "new"),
    [
        ("attention", FLASH, "", ""),
        ("attention", FLASH, "np.exp(s[j - j0] - new)", "2 ** (s[j - j0] * L - np.float32(new) * L)"),
        ("attention", FLASH, "np.exp", "math.exp"),
        ("attention", WHOLE, "", ""),
        ("softmax", SOFTMAX, "", ""),
        ("softmax", SOFTMAX, "np.exp(x[i * N + j] - top)", "math.exp(max(x[i * N + j] - top, -80))"),
        ("softmax", "def kernel(X): return np.exp(X - logsumexp(X, axis=1, keepdims=True))", "", ""),
    ],
)
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_right_kernels_pass(task, text, old, new, dtype):
    text = text.replace(old, new).replace("np.float32", f"np.{dtype.__name__}")
    kernel = typed(text, B=4, logsumexp=logsumexp, L=dtype(1 / np.log(2)))
    assert (report := ml.check(kernel, task=getattr(ml.tasks, task), dtype=dtype)), report


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        (" - top)", ")", "Subtract the row's maximum"),
        ("np.exp(x[i * N + j] - top)", "math.exp(x[i * N + j])", "Subtract the row's maximum"),
        ("top = -np.inf", "top = 0.0", "start at 0"),
        ("top = -np.inf", "top = -1e4", "large finite number"),
        ("top = -np.inf", "top = -65504.0", "large finite number"),
        ("max(top, x[i * N + j])", "x[i * N + N - 1]", "hundreds apart"),
        (" /= total", " /= 1", "not divided by their sum"),
    ],
)
def test_a_mistake_in_a_softmax_is_named(old, new, words):
    report = ml.check(typed(SOFTMAX, old, new), task=ml.tasks.softmax)
    assert not report and words in report.cause, report


@pytest.mark.sample(every=4)
@pytest.mark.parametrize("block", [1, 32, 256])
@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        ("new = max(new, s[j - j0])", "new = 0.0", "Subtract the row's maximum"),
        ("total = -np.inf,", "total = 0.0,", "start at 0"),
        ("total = -np.inf,", "total = -30_000.0,", "large finite number"),
        ("O[i, d] *= shrink", "pass", "When the maximum grows"),
        ("total *= shrink", "pass", "When the maximum grows"),
        ("if new == -np.inf: continue", "", "-inf - (-inf) is NaN"),
        (" / math.sqrt(D)", "", "not divided by sqrt(D)"),
        ("math.sqrt(D)", "D", "divided by D"),
        ("/= total", "/= 1", "not divided by the sum"),
    ],
)
def test_a_mistake_in_attention_is_named(old, new, words, block):
    report = ml.check(typed(FLASH, old, new, B=block), task=ml.tasks.attention)
    assert not report and words in report.cause, report


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("for d in range(D):\n                    dot", "for d in range(1, D):\n                    dot"),
        ("range(0, N, B)", "range(0, N - N % B or N, B)"),
        ("V[j, d]", "K[j, d]"),
    ],
)
def test_another_mistake_is_not_given_one_of_those_names(old, new):
    report = ml.check(typed(FLASH, old, new, B=4), task=ml.tasks.attention)
    assert not report and "maximum" not in report.cause and "sqrt" not in report.cause, report


def test_an_imprecise_softmax_is_not_told_that_it_overflows():
    kernel = typed("def kernel(X): return np.exp(X - np.logaddexp.reduce(X, axis=1)[:, None])")
    report = ml.check(kernel, task=ml.tasks.softmax)
    assert not report and "overflows" not in report.cause, report


COPYING = ml.Task({"a": "n", "out": "n"}, "n", lambda a: a, [(3,)]).within((200,), scratch=800)
LOOP = "for i in range(n): out[i] = a[i]"


@pytest.mark.parametrize(
    ("body", "count", "words"),
    [
        ("pass", 0, "Bytes of scratch at n = 200: 0. The budget is 800."),
        ("t = simd.scratch(a, n)", 800, "(t 800)"),
        ("t = np.zeros(n, np.float64)", 1600, "over budget"),
        ("t = np.empty((2, n), np.int8)\n    u = a.copy()", 1200, "(t 400, u 800)"),
        ("for i in range(n):\n        t = np.zeros(2)", 1600, "t 1,600 in 200 arrays"),
        ("t = list(a)", 0, "incomplete"),
        ("t = 2 * a", None, "incomplete"),
        ("t = np.zeros(n, np.float16)", 0, "incomplete"),
    ],
)
def test_a_budget_of_scratch_counts_every_array_that_is_made(body, count, words):
    report = ml.check(typed(f"def kernel(a, out, n):\n    {body}\n    {LOOP}"), task=COPYING)
    assert count in (None, report.counts[0].count) and words in report.text
    assert bool(report) == (count in (0, 800) and words != "incomplete")


@pytest.mark.parametrize(("made", "count"), [("n", 0), ("3 * n", 1600)])
def test_a_returned_result_is_not_scratch(made, count):
    kernel = typed(f"def kernel(a, n):\n    out = np.zeros({made})\n    {LOOP}\n    return out[:n]")
    assert ml.check(kernel, task=COPYING).counts[0].count == count
