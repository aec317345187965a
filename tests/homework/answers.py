"""Model answers to the homework. Each is the text of a cell, once `W` is set to the problem's lanes."""

import numpy as np

from matlab_lib import simd

W = 8


def polynomial(p, x, out, D, n):
    whole = n - n % W
    for i in range(0, whole, W):
        points, value = simd.load(x, i, W), simd.splat(p[D - 1], W)
        for d in range(D - 2, -1, -1):
            value = simd.fma(value, points, simd.splat(p[d], W))
        simd.store(out, i, value)
    for i in range(whole, n):
        total = p[D - 1]
        for d in range(D - 2, -1, -1):
            total = total * x[i] + p[d]
        out[i] = total


def row_squares(a, out, M, N):
    whole = N - N % W
    for i in range(M):
        sums = simd.splat(0, W)
        for j in range(0, whole, W):
            v = simd.load(a, i * N + j, W)
            sums = simd.fma(v, v, sums)
        out[i] = simd.lane_sum(sums)
        for j in range(whole, N):
            out[i] += a[i * N + j] * a[i * N + j]


def symmetric_part(a, out, n, T=16):
    for i0 in range(0, n, T):
        for j0 in range(0, n, T):
            for i in range(i0, min(i0 + T, n)):
                for j in range(j0, min(j0 + T, n)):
                    out[i * n + j] = a[i * n + j] + a[j * n + i]


def total_gaps(x, y, out, M, N, T=32):
    for j0 in range(0, N, T):
        for i in range(M):
            for j in range(j0, min(j0 + T, N)):
                out[i] += abs(x[i] - y[j])


def better(best, first, second):
    return simd.maximum(best, simd.minimum(first, second))


def widest_path(a, b, c, M, N, K):
    rows, columns = M - M % 4, N - N % (2 * W)
    for i in range(0, rows, 4):
        for j in range(0, columns, 2 * W):
            l0 = l1 = l2 = l3 = r0 = r1 = r2 = r3 = simd.splat(-np.inf, W)
            for k in range(K):
                left, right = simd.load(b, k * N + j, W), simd.load(b, k * N + j + W, W)
                v = simd.splat(a[i * K + k], W)
                l0, r0 = better(l0, v, left), better(r0, v, right)
                v = simd.splat(a[(i + 1) * K + k], W)
                l1, r1 = better(l1, v, left), better(r1, v, right)
                v = simd.splat(a[(i + 2) * K + k], W)
                l2, r2 = better(l2, v, left), better(r2, v, right)
                v = simd.splat(a[(i + 3) * K + k], W)
                l3, r3 = better(l3, v, left), better(r3, v, right)
            for row, (left, right) in enumerate(((l0, r0), (l1, r1), (l2, r2), (l3, r3))):
                simd.store(c, (i + row) * N + j, left)
                simd.store(c, (i + row) * N + j + W, right)
    for i in range(M):
        for j in range(columns if i < rows else 0, N):
            best = np.float32(-np.inf)
            for k in range(K):
                best = max(best, min(a[i * K + k], b[k * N + j]))
            c[i * N + j] = best


def times_sum(a, b, e, c, M, N, K):
    rows, columns = M - M % 4, N - N % W
    sliver = simd.scratch(b, K * W)
    for j in range(0, columns, W):
        for k in range(K):
            simd.store(sliver, k * W, simd.load(b, k * N + j, W) + simd.load(e, k * N + j, W))
        for i in range(0, rows, 4):
            c0 = c1 = c2 = c3 = simd.splat(0, W)
            for k in range(K):
                row = simd.load(sliver, k * W, W)
                c0 = simd.fma(simd.splat(a[i * K + k], W), row, c0)
                c1 = simd.fma(simd.splat(a[(i + 1) * K + k], W), row, c1)
                c2 = simd.fma(simd.splat(a[(i + 2) * K + k], W), row, c2)
                c3 = simd.fma(simd.splat(a[(i + 3) * K + k], W), row, c3)
            simd.store(c, i * N + j, c0)
            simd.store(c, (i + 1) * N + j, c1)
            simd.store(c, (i + 2) * N + j, c2)
            simd.store(c, (i + 3) * N + j, c3)
    for i in range(M):
        for j in range(columns if i < rows else 0, N):
            for k in range(K):
                c[i * N + j] += a[i * K + k] * (b[k * N + j] + e[k * N + j])
