"""A product whose sums stay in registers for the whole of the k loop."""

import math

from .. import simd
from ..inputs import whole_number
from ..simd import Buffer
from .blis import MR, block_sizes
from .naming import Kernel, named
from .tiles import Span, tile_ikj


def register_tile(NR: int | None = None, *, tile: int | None = None) -> Kernel:
    """Tiles of 6 x NR, read straight from a and b. `tile` also cuts b into squares of about that side."""
    NR = block_sizes(NR=NR)["NR"]
    side = 2**40 if tile is None else whole_number(tile, "tile", most=2**31)  # 2**40 covers any matrix
    T = math.ceil(side / NR) * NR  # whole register tiles

    def one_tile(a: Buffer, b: Buffer, c: Buffer, N: int, K: int, i: int, j: int, depth: Span) -> None:
        s0 = s1 = s2 = s3 = s4 = s5 = simd.splat(0, NR)
        for k in range(depth[0], depth[1]):
            row = simd.load(b, k * N + j, NR)
            s0 = simd.fma(simd.splat(a[(i + 0) * K + k], NR), row, s0)
            s1 = simd.fma(simd.splat(a[(i + 1) * K + k], NR), row, s1)
            s2 = simd.fma(simd.splat(a[(i + 2) * K + k], NR), row, s2)
            s3 = simd.fma(simd.splat(a[(i + 3) * K + k], NR), row, s3)
            s4 = simd.fma(simd.splat(a[(i + 4) * K + k], NR), row, s4)
            s5 = simd.fma(simd.splat(a[(i + 5) * K + k], NR), row, s5)
        corner = i * N + j
        for sums in (s0, s1, s2, s3, s4, s5):
            simd.store(c, corner, simd.load(c, corner, NR) + sums)
            corner += N

    def register_tile(a: Buffer, b: Buffer, c: Buffer, M: int, N: int, K: int) -> None:
        rows, cols = M // MR * MR, N // NR * NR
        for j0 in range(0, cols, T):
            for k0 in range(0, K, T):
                for i in range(0, rows, MR):
                    for j in range(j0, min(j0 + T, cols), NR):
                        one_tile(a, b, c, N, K, i, j, (k0, min(k0 + T, K)))
        tile_ikj(a, b, c, N, K, (0, rows), (cols, N), (0, K))
        tile_ikj(a, b, c, N, K, (rows, M), (0, N), (0, K))

    return named(register_tile, "register_tile")
