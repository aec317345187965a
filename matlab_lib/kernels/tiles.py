"""Products worked one tile at a time, so that what is fetched is used again before it is evicted."""

from ..inputs import whole_number
from ..simd import Buffer
from .naming import Kernel, named

Span = tuple[int, int]  # a start and a stop, as for range


def tiled(tile: int, *, inner: str = "ijk") -> Kernel:
    """Tiles of `tile` x `tile`, visited in ijk order. `inner` is the order of the loops inside a tile."""
    T = whole_number(tile, "tile", most=2**31)
    if inner not in _INSIDE:
        raise ValueError(f"inner must be one of {', '.join(_INSIDE)}, not {inner!r}")
    one_tile = _INSIDE[inner]

    def tiled(a: Buffer, b: Buffer, c: Buffer, M: int, N: int, K: int) -> None:
        for i0 in range(0, M, T):
            for j0 in range(0, N, T):
                for k0 in range(0, K, T):
                    i1, j1, k1 = min(i0 + T, M), min(j0 + T, N), min(k0 + T, K)
                    one_tile(a, b, c, N, K, (i0, i1), (j0, j1), (k0, k1))

    return named(tiled, f"tiled({T})" if inner == "ijk" else f"tiled({T}, {inner})")


def tile_ijk(a: Buffer, b: Buffer, c: Buffer, N: int, K: int, rows: Span, cols: Span, depth: Span) -> None:
    for i in range(rows[0], rows[1]):
        for j in range(cols[0], cols[1]):
            for k in range(depth[0], depth[1]):
                c[i * N + j] += a[i * K + k] * b[k * N + j]


def tile_ikj(a: Buffer, b: Buffer, c: Buffer, N: int, K: int, rows: Span, cols: Span, depth: Span) -> None:
    for i in range(rows[0], rows[1]):
        for k in range(depth[0], depth[1]):
            for j in range(cols[0], cols[1]):
                c[i * N + j] += a[i * K + k] * b[k * N + j]


def tile_jik(a: Buffer, b: Buffer, c: Buffer, N: int, K: int, rows: Span, cols: Span, depth: Span) -> None:
    for j in range(cols[0], cols[1]):
        for i in range(rows[0], rows[1]):
            for k in range(depth[0], depth[1]):
                c[i * N + j] += a[i * K + k] * b[k * N + j]


def tile_jki(a: Buffer, b: Buffer, c: Buffer, N: int, K: int, rows: Span, cols: Span, depth: Span) -> None:
    for j in range(cols[0], cols[1]):
        for k in range(depth[0], depth[1]):
            for i in range(rows[0], rows[1]):
                c[i * N + j] += a[i * K + k] * b[k * N + j]


def tile_kij(a: Buffer, b: Buffer, c: Buffer, N: int, K: int, rows: Span, cols: Span, depth: Span) -> None:
    for k in range(depth[0], depth[1]):
        for i in range(rows[0], rows[1]):
            for j in range(cols[0], cols[1]):
                c[i * N + j] += a[i * K + k] * b[k * N + j]


def tile_kji(a: Buffer, b: Buffer, c: Buffer, N: int, K: int, rows: Span, cols: Span, depth: Span) -> None:
    for k in range(depth[0], depth[1]):
        for j in range(cols[0], cols[1]):
            for i in range(rows[0], rows[1]):
                c[i * N + j] += a[i * K + k] * b[k * N + j]


_INSIDE = {
    "ijk": tile_ijk,
    "ikj": tile_ikj,
    "jik": tile_jik,
    "jki": tile_jki,
    "kij": tile_kij,
    "kji": tile_kji,
}
