"""Each row of the table of forms is chosen for a kernel written that way, with or without its source."""

import numpy as np
import pytest
from helpers import A, B, quick, typed

import matlab_lib as ml
from matlab_lib.instruments import engines
from matlab_lib.instruments.analysis.forms import FORMS, Role
from matlab_lib.instruments.analysis.program import analyse

NAMES = {Role.INPUTS: "a, b", Role.OPERANDS: "a, b, c", Role.SIZES: "M, N, K"}
POSITIONS = {Role.INPUTS: (0, 1), Role.OPERANDS: (0, 1, 2), Role.SIZES: (3, 4, 5)}


def text_of(form):
    lines = [f"def kernel({', '.join(NAMES[role] for role in form.takes)}):"]
    if Role.SIZES not in form.takes:
        lines.append("(M, K), N = a.shape, b.shape[1]")
    if Role.OPERANDS not in form.takes:
        lines.append("c = np.zeros((M, N))" if form.is_shaped else "c = np.zeros(M * N)")
    term = "c[i, j] += a[i, k] * b[k, j]" if form.is_shaped else "c[i * N + j] += a[i * K + k] * b[k * N + j]"
    lines += ["for i, j, k in np.ndindex(M, N, K):", f"    {term}"]
    if Role.OPERANDS not in form.takes:
        lines.append("return c")
    return "\n    ".join(lines)


def without_source(text):
    exec(text, names := {"np": np})
    return names["kernel"]


def label(form):
    return text_of(form).partition(":")[0] + (" shaped" if form.is_shaped else " flat")


@pytest.mark.parametrize("make", [typed, without_source])
@pytest.mark.parametrize("form", FORMS, ids=label)
def test_a_kernel_is_called_in_the_form_that_it_is_written_in(form, make):
    kernel = make(text_of(form))
    for args in ml.operands(A, B), (A, B):
        binding = engines.bind_arguments(analyse(kernel), args)
        assert binding.order == tuple(at for role in form.takes for at in POSITIONS[role])
        assert binding.is_shaped == form.is_shaped
        run = ml.trace(kernel, *args)
        answer = run.buffers["c"] if Role.OPERANDS in form.takes else run.result
        assert answer.ravel().tolist() == [22, 28, 49, 64]


def test_a_broken_kernel_with_no_source_keeps_the_usual_order():
    kernel = without_source("def kernel(a, b, c, M, N, K):\n    rows, columns, depth = a.shape")
    binding = engines.bind_arguments(analyse(kernel), ml.operands(A, B))
    assert (binding.order, binding.is_shaped) == ((0, 1, 2, 3, 4, 5), False)
    assert "It raises ValueError" in str(ml.check(kernel, task=quick(ml.tasks.product)))


def test_a_product_that_indexes_through_a_helper_with_no_source_is_held_to_the_limit_on_terms():
    add = without_source("def kernel(A, B, C, i, j, k):\n    C[i][j] += A[i][k] * B[k][j]")

    def kernel(A, B, C):
        for i in range(82):
            for j in range(82):
                for k in range(82):
                    add(A, B, C, i, j, k)

    with pytest.raises(ml.LimitError, match="not 551,368"):
        ml.trace(kernel, *np.ones((3, 82, 82)))
