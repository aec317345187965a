"""The orders of the three loops. a is M x K, b is K x N, and c is M x N and arrives zeroed."""

from ..simd import Buffer


def ijk(a: Buffer, b: Buffer, c: Buffer, M: int, N: int, K: int) -> None:
    """Dot products: each element of c is finished before the next is begun."""
    for i in range(M):
        for j in range(N):
            for k in range(K):
                c[i * N + j] += a[i * K + k] * b[k * N + j]


def ikj(a: Buffer, b: Buffer, c: Buffer, M: int, N: int, K: int) -> None:
    """Row updates: a row of c gains a multiple of each row of b."""
    for i in range(M):
        for k in range(K):
            for j in range(N):
                c[i * N + j] += a[i * K + k] * b[k * N + j]


def jik(a: Buffer, b: Buffer, c: Buffer, M: int, N: int, K: int) -> None:
    """Dot products, down each column of c."""
    for j in range(N):
        for i in range(M):
            for k in range(K):
                c[i * N + j] += a[i * K + k] * b[k * N + j]


def jki(a: Buffer, b: Buffer, c: Buffer, M: int, N: int, K: int) -> None:
    """Column updates: a column of c gains a multiple of each column of a."""
    for j in range(N):
        for k in range(K):
            for i in range(M):
                c[i * N + j] += a[i * K + k] * b[k * N + j]


def kij(a: Buffer, b: Buffer, c: Buffer, M: int, N: int, K: int) -> None:
    """Row updates, one outer product after another."""
    for k in range(K):
        for i in range(M):
            for j in range(N):
                c[i * N + j] += a[i * K + k] * b[k * N + j]


def kji(a: Buffer, b: Buffer, c: Buffer, M: int, N: int, K: int) -> None:
    """Column updates, one outer product after another."""
    for k in range(K):
        for j in range(N):
            for i in range(M):
                c[i * N + j] += a[i * K + k] * b[k * N + j]


def column_major(a: Buffer, b: Buffer, c: Buffer, n: int, inside: int) -> None:
    """For n x n matrices stored by columns. The innermost loop is i, j or k, as `inside` is 0, 1 or 2."""
    for x in range(n):
        for y in range(n):
            for z in range(n):
                orders = (z, x, y), (x, z, y), (x, y, z)
                i, j, k = orders[inside]
                c[j * n + i] += a[k * n + i] * b[j * n + k]
