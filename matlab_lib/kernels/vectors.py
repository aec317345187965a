"""Products in SIMD lanes: a main loop of whole vectors, then the remainder one element at a time."""

from .. import simd
from ..inputs import whole_number
from ..simd import Buffer
from .naming import Kernel, named


def lanes(width: int, *, along: str = "k") -> Kernel:
    """Lanes along k share one dot product and gather from b. Lanes along j update a row of c."""
    width = whole_number(width, "width", most=simd.MAX_WIDTH)

    def lanes_along_k(a: Buffer, b: Buffer, c: Buffer, M: int, N: int, K: int) -> None:
        whole = K // width * width
        for i in range(M):
            for j in range(N):
                sums = simd.splat(0, width)
                for k in range(0, whole, width):
                    a_lanes = simd.load(a, i * K + k, width)
                    b_lanes = simd.gather(b, k * N + j, N, width)
                    sums = simd.fma(a_lanes, b_lanes, sums)
                total = simd.lane_sum(sums)
                for k in range(whole, K):
                    total += a[i * K + k] * b[k * N + j]
                c[i * N + j] = total

    def lanes_along_j(a: Buffer, b: Buffer, c: Buffer, M: int, N: int, K: int) -> None:
        whole = N // width * width
        for i in range(M):
            for k in range(K):
                x = a[i * K + k]
                a_lanes = simd.splat(x, width)
                for j in range(0, whole, width):
                    b_lanes = simd.load(b, k * N + j, width)
                    sums = simd.load(c, i * N + j, width)
                    sums = simd.fma(a_lanes, b_lanes, sums)
                    simd.store(c, i * N + j, sums)
                for j in range(whole, N):
                    c[i * N + j] += x * b[k * N + j]

    if along == "k":
        return named(lanes_along_k, f"lanes({width})")
    if along == "j":
        return named(lanes_along_j, f"lanes({width}, along j)")
    raise ValueError(f"along must be 'k' or 'j', not {along!r}")
