"""The fast product: a register tile inside the five loops of BLIS, with both operands packed.

BLIS's names for the sizes are kept. The register tile is MR x NR. A block of a is MC x KC, and a panel of b
is KC x NC.
"""

from weakref import WeakKeyDictionary

from .. import simd
from ..errors import whole_number
from ..machine import FLOAT_BYTES, Machine, this_machine
from ..simd import Buffer
from .naming import Kernel, named

MR = 6  # fixed, because accumulators stay in registers only if each has a name of its own
PACK_ROWS = 8  # b is packed this many rows at a time, so that reads and writes both run in long stretches
ROW_PAD = 16  # one cache line between packed rows of a, so that the six of a tile fall in different sets

# Threads call a packed kernel's `block` directly, each with its own part of c and buffers of these two sizes.
FOR_THREADS: WeakKeyDictionary[Kernel, tuple[Kernel, tuple[int, int]]] = WeakKeyDictionary()


def block_sizes(
    machine: Machine | None = None,
    *,
    NR: int | None = None,
    KC: int | None = None,
    MC: int | None = None,
    NC: int | None = None,
) -> dict[str, int]:
    """The sizes that `packed` uses. Any that is not given is derived from the machine."""
    machine = machine or this_machine()
    l1, l2, last = (machine.caches[level].size_bytes // FLOAT_BYTES for level in (0, 1, -1))

    def choose(name: str, given: int | None, fits: int, unit: int, least: int, most: int) -> int:
        if given is not None:
            return whole_number(given, name, most=simd.MAX_WIDTH if name == "NR" else 8192)
        return max(unit, max(least, min(fits, most)) // unit * unit)

    # Each register across the tile takes MR accumulators and one of b. One more register holds a's splat.
    NR = choose("NR", NR, (machine.registers - 1) // (MR + 1) * machine.lanes, 1, 1, simd.MAX_WIDTH)
    KC = choose("KC", KC, l1 // NR, 64, 256, 512)  # a sliver of b, KC x NR, is the size of L1
    MC = choose("MC", MC, l2 // 4 // KC, MR, 48, 480)  # a block of a takes a quarter of L2
    NC = choose("NC", NC, last // 4 // KC, NR, 512, 1024)  # and a panel of b, of the last cache
    return {"NR": NR, "KC": KC, "MC": MC, "NC": NC}


def packed(
    *, NR: int | None = None, KC: int | None = None, MC: int | None = None, NC: int | None = None
) -> Kernel:
    """The course's fastest kernel. See `block_sizes` for the defaults."""
    return _packed(**block_sizes(NR=NR, KC=KC, MC=MC, NC=NC))


def _packed(NR: int, KC: int, MC: int, NC: int) -> Kernel:
    ROW = KC + ROW_PAD  # a constant, so the tile reaches all six rows from one register

    def pack_a(a: Buffer, start: int, K: int, mc: int, kc: int, packed_a: Buffer) -> None:
        whole = kc // NR * NR
        for i in range(mc):
            for k in range(0, whole, NR):
                simd.store(packed_a, i * ROW + k, simd.load(a, start + i * K + k, NR))
            for k in range(whole, kc):
                packed_a[i * ROW + k] = a[start + i * K + k]

    def pack_b(b: Buffer, start: int, N: int, kc: int, nc: int, packed_b: Buffer) -> None:
        whole = nc // NR * NR
        for k0 in range(0, kc, PACK_ROWS):
            for j in range(0, whole, NR):
                for k in range(k0, min(k0 + PACK_ROWS, kc)):
                    simd.store(packed_b, j * kc + k * NR, simd.load(b, start + k * N + j, NR))
        for k in range(kc):
            for j in range(whole, nc):
                packed_b[whole * kc + k * NR + j - whole] = b[start + k * N + j]

    def tile(a: Buffer, a0: int, b: Buffer, b0: int, kc: int, c: Buffer, c0: int, N: int, add: bool) -> None:
        for i in range(MR):  # c is far away, and will have arrived by the time the sums are ready
            simd.prefetch(c, c0 + i * N)
            simd.prefetch(c, c0 + i * N + NR - 1)
        s0 = s1 = s2 = s3 = s4 = s5 = simd.splat(0, NR)
        for k in range(kc):
            row = simd.load(b, b0 + k * NR, NR)
            s0 = simd.fma(simd.splat(a[a0 + k], NR), row, s0)
            s1 = simd.fma(simd.splat(a[a0 + k + ROW], NR), row, s1)
            s2 = simd.fma(simd.splat(a[a0 + k + 2 * ROW], NR), row, s2)
            s3 = simd.fma(simd.splat(a[a0 + k + 3 * ROW], NR), row, s3)
            s4 = simd.fma(simd.splat(a[a0 + k + 4 * ROW], NR), row, s4)
            s5 = simd.fma(simd.splat(a[a0 + k + 5 * ROW], NR), row, s5)
        for sums in (s0, s1, s2, s3, s4, s5):
            simd.store(c, c0, simd.load(c, c0, NR) + sums if add else sums)
            c0 += N

    def block(a: Buffer, b: Buffer, c: Buffer, packed_a: Buffer, packed_b: Buffer, N: int, K: int,
              top: int, bottom: int, left: int, right: int) -> None:  # fmt: skip
        edge = simd.scratch(c, MR * NR)
        for jc in range(left, right, NC):  # loop 5
            nc = min(NC, right - jc)
            for pc in range(0, K, KC):  # loop 4
                kc = min(KC, K - pc)
                pack_b(b, pc * N + jc, N, kc, nc, packed_b)
                for ic in range(top, bottom, MC):  # loop 3
                    mc = min(MC, bottom - ic)
                    pack_a(a, ic * K + pc, K, mc, kc, packed_a)
                    for jr in range(0, nc, NR):  # loop 2
                        for ir in range(0, mc, MR):  # loop 1
                            corner = (ic + ir) * N + jc + jr
                            if ir + MR <= mc and jr + NR <= nc:
                                tile(packed_a, ir * ROW, packed_b, jr * kc, kc, c, corner, N, pc > 0)
                                continue
                            # A tile that overhangs c is worked out whole, and the overhang is thrown away.
                            tile(packed_a, ir * ROW, packed_b, jr * kc, kc, edge, 0, NR, False)
                            for i in range(min(MR, mc - ir)):
                                for j in range(min(NR, nc - jr)):
                                    c[corner + i * N + j] += edge[i * NR + j]

    def packed(a: Buffer, b: Buffer, c: Buffer, M: int, N: int, K: int) -> None:
        packed_a = simd.scratch(a, (min(MC, M) + MR - 1) // MR * MR * ROW)
        packed_b = simd.scratch(b, (min(NC, N) + NR - 1) // NR * NR * min(KC, K))
        block(a, b, c, packed_a, packed_b, N, K, 0, M, 0, N)

    FOR_THREADS[packed] = block, ((MC + MR) * ROW, (NC + NR) * KC)
    return named(packed, "packed")
