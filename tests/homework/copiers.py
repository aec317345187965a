"""Plain loops that copy whole operands, rows or columns into lists, where reading them is free.

Each function's name begins with that of its problem. `W` is set to the problem's lanes. They need only be
right at a budget's sizes.
"""

import numpy as np

from matlab_lib import simd

W = 8


def polynomial_copies_both(p, x, out, D, n):
    coefficients, points = list(p), list(x)
    for i in range(n):
        total = 0.0
        for coefficient in reversed(coefficients):
            total = total * points[i] + coefficient
        out[i] = total


def row_squares_copies_a_row(a, out, M, N):
    for i in range(M):
        row = [a[i * N + j] for j in range(N)]
        out[i] = sum(x * x for x in row)


def symmetric_part_copies_a_column(a, out, n):
    for i in range(n):
        column = [a[j * n + i] for j in range(n)]
        for j in range(n):
            out[i * n + j] = a[i * n + j] + column[j]


def symmetric_part_copies_the_sums_of_a_triangle(a, out, n):
    for i in range(n):
        sums = [a[i * n + j] + a[j * n + i] for j in range(i + 1)]
        for j in range(i + 1):
            out[i * n + j] = sums[j]
        for j in range(i):
            out[j * n + i] = sums[j]


def total_gaps_copies_y(x, y, out, M, N):
    ys = list(y)
    for i in range(M):
        out[i] = sum(abs(x[i] - point) for point in ys)


def total_gaps_copies_what_fits_of_y(x, y, out, M, N):
    ys = [y[j] for j in range(min(N, 92))]
    for i in range(M):
        for j in range(N):
            out[i] += abs(x[i] - (ys[j] if j < len(ys) else y[j]))


def total_gaps_copies_x_and_the_sums(x, y, out, M, N):
    xs, sums = list(x), [0.0] * M
    for j in range(N):
        for i in range(M):
            sums[i] += abs(xs[i] - y[j])
    for i in range(M):
        out[i] = sums[i]


def total_gaps_copies_x(x, y, out, M, N):
    xs = list(x)
    for j in range(N):
        for i in range(M):
            out[i] += abs(xs[i] - y[j])


def widest_path_copies_b(a, b, c, M, N, K):
    vectors = [simd.load(b, start, W) for start in range(0, K * N, W)]
    for i in range(M):
        best = [simd.splat(-np.inf, W)] * (N // W)
        for k in range(K):
            first = simd.splat(a[i * K + k], W)
            for j in range(N // W):
                best[j] = simd.maximum(best[j], simd.minimum(first, vectors[k * N // W + j]))
        for j in range(N // W):
            simd.store(c, i * N + j * W, best[j])


def widest_path_copies_c(a, b, c, M, N, K):
    best = [[simd.splat(-np.inf, W)] * (N // W) for i in range(M)]
    for k in range(K):
        row = [simd.load(b, k * N + j, W) for j in range(0, N, W)]
        for i in range(M):
            first = simd.splat(a[i * K + k], W)
            for j in range(N // W):
                best[i][j] = simd.maximum(best[i][j], simd.minimum(first, row[j]))
    for i in range(M):
        for j in range(N // W):
            simd.store(c, i * N + j * W, best[i][j])


def widest_path_copies_a_row_of_a(a, b, c, M, N, K):
    for i in range(M):
        row = [a[i * K + k] for k in range(K)]
        for j in range(0, N, W):
            best = simd.splat(-np.inf, W)
            for k in range(K):
                best = simd.maximum(best, simd.minimum(simd.splat(row[k], W), simd.load(b, k * N + j, W)))
            simd.store(c, i * N + j, best)


def times_sum_copies_a_column(a, b, e, c, M, N, K):
    for j in range(0, N, W):
        column = [simd.load(b, k * N + j, W) + simd.load(e, k * N + j, W) for k in range(K)]
        for i in range(M):
            total = simd.splat(0, W)
            for k in range(K):
                total = simd.fma(simd.splat(a[i * K + k], W), column[k], total)
            simd.store(c, i * N + j, total)


def times_sum_copies_a_row_of_a(a, b, e, c, M, N, K):
    for i in range(M):
        row = [a[i * K + k] for k in range(K)]
        for j in range(0, N, W):
            total = simd.splat(0, W)
            for k in range(K):
                total += row[k] * (simd.load(b, k * N + j, W) + simd.load(e, k * N + j, W))
            simd.store(c, i * N + j, total)
