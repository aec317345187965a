"""Right kernels of the kinds that readers write once they are after speed. The mutation test spoils them."""

from matlab_lib import simd
from matlab_lib.kernels import ikj

W, KC = 8, 4


def fast_path(a, b, c, M, N, K):
    if N % W:
        return ikj(a, b, c, M, N, K)
    for i in range(M):
        for k in range(K):
            for j in range(0, N, W):
                simd.store(
                    c, i * N + j, simd.load(c, i * N + j, W) + simd.load(b, k * N + j, W) * a[i * K + k]
                )


def leftovers(a, b, c, M, N, K, rows, cols):
    for i in range(M):
        for k in range(K):
            for j in range(cols if i < rows else 0, N):
                c[i * N + j] += a[i * K + k] * b[k * N + j]


def two_rows(a, b, c, M, N, K):
    for k0 in range(0, K, KC):
        for i in range(0, M // 2 * 2, 2):
            for j in range(0, N // W * W, W):
                s0, s1 = simd.load(c, i * N + j, W), simd.load(c, (i + 1) * N + j, W)
                for k in range(k0, min(k0 + KC, K)):
                    row = simd.load(b, k * N + j, W)
                    s0 = s0 + row * a[i * K + k]
                    s1 = s1 + row * a[(i + 1) * K + k]
                simd.store(c, i * N + j, s0)
                simd.store(c, (i + 1) * N + j, s1)
    leftovers(a, b, c, M, N, K, M // 2 * 2, N // W * W)


def k_blocks(a, b, c, M, N, K):
    for k0 in range(0, K, KC):
        for i in range(M):
            for j in range(N):
                total = 0.0
                for k in range(k0, min(k0 + KC, K)):
                    total += a[i * K + k] * b[k * N + j]
                c[i * N + j] += total
