import numpy as np
import pytest
from helpers import MACHINE, ORDERS, PYTHON, A, B, pair, shapes, simulated_in, square
from hypothesis import given, settings
from hypothesis import strategies as st

import matlab_lib as ml
from matlab_lib import kernels, simd


def oracle(trace, cache):
    """Least recently used, in a few lines, sharing no code with either model."""
    base, free = {}, 0
    for memory in trace.initial:
        base[memory], free = free, free + -(-len(memory.values) * 4 // cache.line_bytes)
    sets, hits, evictions, misses = {}, 0, 0, {}
    for op in trace.operations:
        for line in dict.fromkeys(base[op.memory] + at * 4 // cache.line_bytes for at in op.offsets):
            held = sets.setdefault(line % cache.sets, [])
            if line in held:
                hits += 1
                held.remove(line)
            else:
                misses[op.memory.name] = misses.get(op.memory.name, 0) + 1
            held.append(line)
            if len(held) > cache.lines // cache.sets:
                evictions += 1
                del held[0]
    return hits, evictions, misses


def counts(result):
    return result.hits, result.evictions, {name: n for name, n in result.misses_by_buffer.items() if n}


def awkward(a, b, c, M, N, K):
    for i in range(M):
        row = simd.scratch(a, K + 5)
        part = a[i * K : (i + 1) * K][::-1]
        for k in range(len(part)):
            row[k] = part[k]
        simd.scatter(row, K + 4, -2, simd.gather(b, 0, 0, 3))
        c[i * N] += simd.lane_sum(simd.load(row[::-1], 1, 4))
    return c


caches = st.builds(
    lambda line, sets, ways: ml.Cache(line * sets * ways, line, ways if sets > 1 else None),
    st.sampled_from([4, 8, 12, 16, 64]),
    st.integers(1, 7),
    st.integers(1, 9),
)
KERNELS = [kernels.ijk, kernels.kji, kernels.lanes(3), kernels.lanes(5, along="j"), kernels.tiled(3), awkward]


@pytest.mark.sample(every=4, start=2)
@pytest.mark.parametrize(
    "kernel", [*KERNELS, kernels.packed(NR=4, KC=4, MC=6, NC=8)], ids=lambda k: k.__name__
)
@settings(max_examples=15)
@given(shape=shapes(9), cache=caches)
def test_both_models_agree_with_the_oracle(kernel, shape, cache):
    arguments = ml.operands(*pair(*shape))
    expected = oracle(ml.trace(kernel, *arguments), cache)
    interpreted, compiled = (
        simulated_in(each, kernel, *arguments, cache=cache) for each in (PYTHON, MACHINE)
    )
    assert counts(interpreted) == counts(compiled) == expected
    assert repr(interpreted) == repr(compiled)


def lines_missed(addresses, cache):
    """The addresses that miss. It shares no code with either model, nor with the oracle above."""
    last_used, missed = {}, []
    for time, address in enumerate(addresses):
        line = address // cache.line_bytes
        rivals = [
            x
            for x, when in last_used.items()
            if x % cache.sets == line % cache.sets and when > last_used.get(line, -1)
        ]
        if line not in last_used or len(rivals) >= cache.lines // cache.sets:
            missed.append(address)
        last_used[line] = time
    return missed


@pytest.mark.sample(every=3)
@pytest.mark.parametrize("kernel", [kernels.ijk, kernels.kji, kernels.lanes(3)], ids=lambda k: k.__name__)
@settings(max_examples=15)
@given(shape=shapes(8), ways=st.tuples(*[st.integers(1, 4)] * 3), sets=st.tuples(*[st.integers(1, 4)] * 3))
def test_each_level_sees_the_misses_of_the_one_before(kernel, shape, ways, sets):
    levels = [ml.Cache(line * w * s, line, w) for line, w, s in zip((4, 8, 24), ways, sets, strict=True)]
    arguments, (M, N, K) = ml.operands(*pair(*shape)), shape
    starts = {"a": 0, "b": M * K, "c": M * K + K * N}
    seen, expected = [4 * (starts[x.buffer] + x.index) for x in ml.trace(kernel, *arguments).accesses], []
    for cache in levels:
        missed = lines_missed(seen, cache)
        expected.append((len(seen) - len(missed), len(missed)))
        seen = missed
    python, machine = (simulated_in(each, kernel, *arguments, cache=levels) for each in (PYTHON, MACHINE))
    assert [(level.hits, level.misses) for level in python.levels] == expected and python == machine
    assert python.levels[0] == simulated_in(PYTHON, kernel, *arguments, cache=levels[0])


@pytest.mark.sample(every=2, start=1)
@pytest.mark.parametrize("budget", [PYTHON, MACHINE], ids=["Python", "machine code"])
def test_the_courses_numbers_for_two_levels(budget):
    levels, transposing = [ml.Cache(4096, 64, 4), ml.Cache(32768, 64, 8)], (*square(128)[:2], 128, 128)
    runs = (kernels.ijk, *square(64)), (kernels.ikj, *square(64)), (kernels.transpose_scatter(), *transposing)
    misses = [[level.misses for level in simulated_in(budget, *run, cache=levels).levels] for run in runs]
    assert misses == [[266_880, 768], [16_896, 768], [17_408, 17_408]]


def test_this_machines_caches_are_accepted_as_they_stand():
    result = ml.simulate(kernels.ijk, *square(40), cache=ml.this_machine().caches)
    assert tuple(level.cache for level in result.levels) == ml.this_machine().caches and "L2: " in repr(
        result
    )
    with pytest.raises(ValueError, match="nearest first"):
        ml.simulate(kernels.ijk, *square(2), cache=[ml.Cache(256, 64), ml.TOY_CACHE])
    with pytest.raises(TypeError, match="ml.Cache"):
        ml.simulate(kernels.ijk, *square(2), cache=[])


def test_lines_that_share_a_hash_bucket():
    def far_apart(a):
        for turn in range(300):
            a[turn * turn % 11 * 2**16] += 1

    cache, a = ml.Cache(16, 4), np.zeros(11 * 2**16)
    assert simulated_in(MACHINE, far_apart, a, cache=cache) == simulated_in(PYTHON, far_apart, a, cache=cache)


def test_the_courses_numbers():
    assert [ml.simulate(k, *square(4), cache=ml.TOY_CACHE).misses for k in ORDERS] == [12] * 6
    assert ml.simulate(kernels.ijk, *square(64), cache=ml.TOY_CACHE).misses == 328_704
    assert ml.simulate(kernels.tiled(4), *square(64), cache=ml.Cache(192, 16)).misses == 41_472


@pytest.mark.slow
def test_whole_array_operations_are_counted_too():
    def by_rows(a, b, c, M, N, K):
        for i in range(M):
            for k in range(K):
                c[i * N : (i + 1) * N] += a[i * K + k] * b[k * N : (k + 1) * N]

    result = ml.simulate(by_rows, *square(30), cache=ml.TOY_CACHE)
    assert result.hits + result.misses == 3 * 30**3 + 30**2
    assert [gap.kind for gap in result.left_out] == ["whole arrays"]
    large = ml.simulate(by_rows, *square(200), cache=ml.TOY_CACHE)
    assert large.hits + large.misses == 3 * 200**3 + 200**2 and large.left_out == result.left_out


@pytest.mark.parametrize("n", [2, 40])
def test_out_of_bounds(n):
    arguments = ml.operands(np.ones((n, n)), np.ones((n - 1, n)), check_shapes=False)
    with pytest.raises(ml.BoundsError, match=rf"b\[{n * n - n}\]"):
        ml.simulate(kernels.ijk, *arguments, cache=ml.TOY_CACHE)


@pytest.mark.parametrize(
    ("geometry", "message"),
    [
        ((100, 16), "100 bytes does not divide into lines of 16"),
        ((256, 16, 3), "16 lines of 16 bytes, which do not divide into sets of 3"),
        ((256, 16, 32), "sets of 32"),
        ((60, 6), "6 bytes"),
        ((0, 16), "size_bytes must be at least 1"),
        ((256, 16, 0), "ways must be at least 1"),
        ((2**40, 4), "at most"),
    ],
)
def test_an_impossible_geometry(geometry, message):
    with pytest.raises(ValueError, match=message):
        ml.Cache(*geometry)


def test_the_default_cache_is_this_machines():
    assert ml.simulate(kernels.ijk, *ml.operands(A, B)).cache == ml.this_machine().caches[0]
