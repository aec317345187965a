"""Every kernel against NumPy, interpreted and compiled."""

import numpy as np
import pytest
from helpers import MACHINE, ORDERS, compiled_product, pair, run_in, shapes, whole_numbers
from hypothesis import given, settings

import matlab_lib as ml
from matlab_lib import kernels, machine

PRODUCTS = [
    *ORDERS,
    *(kernels.lanes(width) for width in (1, 2, 3, 8, 16)),
    *(kernels.lanes(width, along="j") for width in (1, 5, 8)),
    kernels.tiled(1),
    *(kernels.tiled(4, inner=order.__name__) for order in ORDERS),
    kernels.register_tile(),
    kernels.register_tile(3, tile=5),
    kernels.packed(),
    kernels.packed(NR=3, KC=5, MC=12, NC=6),
]
TRANSPOSES = [
    *(make(width) for make in (kernels.transpose_scatter, kernels.transpose_gather) for width in (1, 3, 8)),
    *(kernels.transpose_blocked(block) for block in (1, 4, 7)),
    kernels.transpose_packed(11),
    kernels.transpose_packed(),
]


def name(kernel):
    return kernel.__name__


@pytest.mark.sample(every=12, start=11)
@pytest.mark.parametrize("kernel", PRODUCTS, ids=name)
@settings(max_examples=8)
@given(shape=shapes(19))
def test_products_agree_with_numpy(kernel, shape):
    A, B = pair(*shape)
    np.testing.assert_array_equal(ml.trace(kernel, *ml.operands(A, B)).buffers["c"], A @ B)
    np.testing.assert_array_equal(compiled_product(kernel, A, B), A @ B)


@pytest.mark.slow
@pytest.mark.parametrize("NR", [8, 16, 64], ids=["plain", "AVX2 and NEON", "AVX-512"])
def test_register_tiles_are_right_and_in_bounds_at_every_register_width(NR):
    cases = [
        pair(*shape) for shape in [(1, 1, 1), (6, NR, 9), (13, 2 * NR + 1, 70), (61, 199, 33), (5, 3, 97)]
    ]
    for kernel in kernels.packed(NR=NR, KC=32, MC=24, NC=2 * NR), kernels.register_tile(NR):
        for A, B in cases:
            np.testing.assert_array_equal(compiled_product(kernel, A, B), A @ B)


@pytest.mark.sample(every=4, start=1)
@pytest.mark.parametrize("kernel", TRANSPOSES, ids=name)
def test_transposes_agree_with_numpy(kernel):
    for M, N in [(1, 1), (2, 3), (17, 9), (8, 24), (70, 33), (91, 83)]:
        A, out = whole_numbers(M, N), np.zeros((N, M), np.float32)
        np.testing.assert_array_equal(ml.trace(kernel, A, out, M, N).buffers["out"], A.T)
        np.testing.assert_array_equal(run_in(MACHINE, kernel, A, out, M, N).memories[1].array, A.T)


@pytest.mark.parametrize(("unit", "NR"), [("plain", 8), ("AVX2", 16), ("NEON", 16), ("AVX-512", 64)])
def test_block_sizes_follow_the_machine(unit, NR):
    computer = machine.Machine("any", unit, *machine.VECTOR_UNITS[unit], 1, machine.DEFAULT_CACHES, False)
    sizes = kernels.block_sizes(computer)
    assert sizes["NR"] == NR and sizes["MC"] % 6 == 0 and sizes["NC"] % NR == 0
    assert sizes["MC"] * sizes["KC"] * 4 <= computer.caches[1].size_bytes // 4
    assert kernels.block_sizes(computer, KC=7)["KC"] == 7


def test_the_six_orders_give_the_same_bits():
    random = np.random.default_rng(0)
    case = random.standard_normal((7, 33), np.float32), random.standard_normal((33, 41), np.float32)
    assert len({compiled_product(order, *case).tobytes() for order in ORDERS}) == 1


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: kernels.lanes(0), "width must be at least 1"),
        (lambda: kernels.lanes(2.5), "width must be a whole number"),
        (lambda: kernels.lanes(1000), "at most 256"),
        (lambda: kernels.lanes(2, along="i"), "along must be"),
        (lambda: kernels.tiled(-1), "tile must be at least 1"),
        (lambda: kernels.tiled(4, inner="iij"), "inner must be one of"),
        (lambda: kernels.packed(KC=0), "KC must be at least 1"),
    ],
)
def test_a_bad_knob_is_named(make, message):
    with pytest.raises((TypeError, ValueError), match=message):
        make()
