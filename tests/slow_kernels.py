"""Kernels with a known cause of slowness, each beside its repair. `make bench` times them too."""

import numpy as np

import matlab_lib as ml
from matlab_lib import kernels, simd

CACHES = ml.Cache(32 * 1024, 64, 8), ml.Cache(512 * 1024, 64, 8)
W = ml.this_machine().lanes
WIDE = 8 * W


def numbers(*shape):
    return np.random.default_rng(shape).integers(-3, 4, shape).astype(np.float32)


def product(M, N, K):
    return lambda: ml.operands(numbers(M, K), numbers(K, N))


def arrays(*shapes):
    """Inputs of these shapes, and an output of the last."""
    return lambda: (*(numbers(*shape) for shape in shapes[:-1]), np.zeros(shapes[-1], np.float32))


def column_sums(A, out):
    for j in range(A.shape[1]):
        for i in range(A.shape[0]):
            out[j] += A[i, j]


def column_sums_by_rows(A, out):
    for i in range(A.shape[0]):
        for j in range(A.shape[1]):
            out[j] += A[i, j]


def in_passes(a, out):
    for again in range(6):
        for i in range(len(a)):
            out[i] += a[i]


def in_passes_by_blocks(a, out):
    for start in range(0, len(a), 1024):
        for again in range(6):
            for i in range(start, min(start + 1024, len(a))):
                out[i] += a[i]


def packs_b(a, b, c, M, N, K, T=64):
    tile = simd.scratch(b, T * T)
    for j0 in range(0, N, T):
        for k0 in range(0, K, T):
            for k in range(T):
                for j in range(T):
                    tile[k * T + j] = b[(k0 + k) * N + j0 + j]
            for i in range(M):
                for j in range(T):
                    for k in range(T):
                        c[i * N + j0 + j] += a[i * K + k0 + k] * tile[k * T + j]


def by_columns(A, out):
    for j in range(A.shape[1]):
        for i in range(A.shape[0]):
            out[j, i] = A[i, j]


def by_bands(rows):
    def kernel(A, out):
        for top in range(0, A.shape[0], rows):
            for j in range(A.shape[1]):
                for i in range(top, min(top + rows, A.shape[0])):
                    out[j, i] = A[i, j]

    return kernel


def column_maxima(A, out):
    for j in range(A.shape[1]):
        for i in range(A.shape[0]):
            out[j] = max(out[j], A[i, j])


def column_maxima_by_bands(A, out):
    for top in range(0, A.shape[0], 20):
        for j in range(A.shape[1]):
            for i in range(top, min(top + 20, A.shape[0])):
                out[j] = max(out[j], A[i, j])


def convolve(signal, weights, out):
    for i in range(len(out)):
        for r in range(len(weights)):
            out[i] += signal[i + r] * weights[r]


def convolve_by_weights(signal, weights, out):
    for r in range(len(weights)):
        for i in range(len(out)):
            out[i] += signal[i + r] * weights[r]


def one_vector(a, b, c, M, N, K):
    for i in range(M):
        for j in range(0, N, W):
            sums = simd.splat(0, W)
            for k in range(K):
                sums = simd.fma(simd.splat(a[i * K + k], W), simd.load(b, k * N + j, W), sums)
            simd.store(c, i * N + j, sums)


def total(width):
    def kernel(a, out):
        sums = simd.splat(0, width)
        for again in range(200):
            for i in range(0, len(a), width):
                sums += simd.load(a, i, width)
        out[0] = simd.lane_sum(sums)

    return kernel


def sums_in_a_list(a, b, c, M, N, K):
    for i in range(0, M, 6):
        for j in range(0, N, W):
            sums = [simd.splat(0, W) for r in range(min(6, M - i))]
            for k in range(K):
                row = simd.load(b, k * N + j, W)
                for r in range(len(sums)):
                    sums[r] = simd.fma(simd.splat(a[(i + r) * K + k], W), row, sums[r])
            for r in range(len(sums)):
                simd.store(c, (i + r) * N + j, sums[r])


def moments_in_memory(a, out):
    for i in range(len(a)):
        out[0] += a[i]
        out[len(out) - 1] += a[i] * a[i]


def moments_by_name(a, out):
    first = second = np.float32(0)
    for i in range(len(a)):
        first += a[i]
        second += a[i] * a[i]
    out[0], out[1] = first, second


def a_few_columns_each(a, b, c, M, N, K):
    for j in ml.prange(N):
        for k in range(K):
            for i in range(M):
                c[i * N + j] += a[i * K + k] * b[k * N + j]


def a_few_rows_each(a, b, c, M, N, K):
    for top in ml.prange(0, M, 16):
        for j in range(N):
            for k in range(K):
                for i in range(top, min(top + 16, M)):
                    c[i * N + j] += a[i * K + k] * b[k * N + j]


def tallies(apart):
    def kernel(a, out):
        parts, share = simd.scratch(a, 4 * apart), len(a) // 4
        for t in ml.prange(4):
            for i in range(t * share, (t + 1) * share):
                parts[t * apart + i % 2] += a[i]
        for t in range(4):
            out[0] += parts[t * apart] + parts[t * apart + 1]

    return kernel


# The kind of finding, the slow kernel, its repair, and a function that makes their arguments.
CASES = {
    "jki": ("stride", kernels.jki, kernels.ikj, product(1000, 70, 70)),
    "column sums": ("stride", column_sums, column_sums_by_rows, arrays((2000, 2000), (2000,))),
    "ikj on a large b": ("capacity", kernels.ikj, kernels.kij, product(8, 500, 12000)),
    "six passes": ("capacity", in_passes, in_passes_by_blocks, arrays((2_000_000,), (2_000_000,))),
    "tiles at 1024": ("conflict", kernels.tiled(64), packs_b, product(32, 1024, 128)),
    "transpose at 1024": ("conflict", by_columns, by_bands(4), arrays((250, 1024), (1024, 250))),
    "ijk down many pages": ("tlb", kernels.ijk, kernels.tiled(20), product(8, 1040, 4000)),
    "column maxima": ("tlb", column_maxima, column_maxima_by_bands, arrays((400, 4112), (4112,))),
    "ijk": ("scalar", kernels.ijk, kernels.ikj, product(60, 192, 40)),
    "convolution": ("scalar", convolve, convolve_by_weights, arrays((3030,), (31,), (3000,))),
    "one vector of sums": ("dependency", one_vector, kernels.register_tile(W), product(96, 48, 150)),
    "sum of an array": ("dependency", total(W), total(WIDE), arrays((4096,), (1,))),
    "sums in a list": ("spill", sums_in_a_list, kernels.register_tile(W), product(96, 48, 150)),
    "moments": ("spill", moments_in_memory, moments_by_name, arrays((100_000,), (2,))),
    "threads by columns": ("sharing", a_few_columns_each, a_few_rows_each, product(64, 8, 2000)),
    "tallies side by side": ("sharing", tallies(2), tallies(32), arrays((1_000_000,), (1,))),
}
