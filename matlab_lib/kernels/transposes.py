"""Transposes. Each takes (a, out, M, N), where a is M x N and out is N x M."""

from .. import simd
from ..inputs import whole_number
from ..simd import Buffer
from .naming import Kernel, named


def transpose_scatter(width: int = 1) -> Kernel:
    """Read along the rows of a, and scatter down the columns of out."""
    width = whole_number(width, "width", most=simd.MAX_WIDTH)

    def transpose_scatter(a: Buffer, out: Buffer, M: int, N: int) -> None:
        whole = N // width * width
        for i in range(M):
            for j in range(0, whole, width):
                row = simd.load(a, i * N + j, width)
                simd.scatter(out, j * M + i, M, row)
            for j in range(whole, N):
                out[j * M + i] = a[i * N + j]

    return named(transpose_scatter, f"transpose_scatter({width})")


def transpose_gather(width: int = 1) -> Kernel:
    """Gather down the columns of a, and write along the rows of out."""
    width = whole_number(width, "width", most=simd.MAX_WIDTH)

    def transpose_gather(a: Buffer, out: Buffer, M: int, N: int) -> None:
        whole = M // width * width
        for j in range(N):
            for i in range(0, whole, width):
                column = simd.gather(a, i * N + j, N, width)
                simd.store(out, j * M + i, column)
            for i in range(whole, M):
                out[j * M + i] = a[i * N + j]

    return named(transpose_gather, f"transpose_gather({width})")


def transpose_blocked(block: int = 8) -> Kernel:
    """Finish one `block` x `block` square before starting the next."""
    T = whole_number(block, "block", most=2**31)

    def transpose_blocked(a: Buffer, out: Buffer, M: int, N: int) -> None:
        for i0 in range(0, M, T):
            for j0 in range(0, N, T):
                for i in range(i0, min(i0 + T, M)):
                    for j in range(j0, min(j0 + T, N)):
                        out[j * M + i] = a[i * N + j]

    return named(transpose_blocked, f"transpose_blocked({T})")


def transpose_packed(block: int = 80) -> Kernel:
    """The fastest. Each block passes through a scratch buffer, so that both matrices are walked by rows."""
    T = whole_number(block, "block", most=1024)
    W = 8  # lanes
    LINE = 16  # floats in a cache line
    ROWS_AHEAD = 8  # how far ahead `out` is prefetched

    def transpose_packed(a: Buffer, out: Buffer, M: int, N: int) -> None:
        held = simd.scratch(a, T * T)
        for i0 in range(0, M, T):
            for j0 in range(0, N, T):
                rows, cols = min(T, M - i0), min(T, N - j0)
                for i in range(rows):
                    for j in range(0, cols // W * W, W):
                        simd.store(held, i * T + j, simd.load(a, (i0 + i) * N + j0 + j, W))
                    for j in range(cols // W * W, cols):
                        held[i * T + j] = a[(i0 + i) * N + j0 + j]
                for j in range(cols):
                    for ahead in range(0, T + LINE, LINE):  # the next block of a, and out a few rows on
                        simd.prefetch(a, (i0 + j) * N + j0 + T + ahead)
                        simd.prefetch(out, (j0 + j + ROWS_AHEAD) * M + i0 + ahead)
                    for i in range(0, rows // W * W, W):
                        simd.store(out, (j0 + j) * M + i0 + i, simd.gather(held, i * T + j, T, W))
                    for i in range(rows // W * W, rows):
                        out[(j0 + j) * M + i0 + i] = held[i * T + j]

    return named(transpose_packed, f"transpose_packed({T})")
