"""Turns the accesses of a warp into requests, and counts their sectors and their bank conflicts."""

from collections import Counter, defaultdict
from dataclasses import dataclass

from ....cuda import BANKS, SECTOR_BYTES, WORD_BYTES, Dim3
from ...analysis import limits
from .arrays import LOAD, Storage
from .rewriting import SourceSite

Path = tuple[object, ...]  # see rewriting.py
LaneAccess = tuple[int, Storage, int]  # a lane, and the array and the offset that it asks for


@dataclass(frozen=True)
class Request:
    """One load or store by the lanes of one warp together."""

    block: Dim3
    warp: int  # its number within the block
    site: SourceSite
    kind: str  # load, store or atomic
    space: str  # global or shared
    accesses: list[LaneAccess]

    @property
    def addresses(self) -> list[int]:
        return [storage.address + offset * storage.itemsize for _, storage, offset in self.accesses]

    @property
    def sectors(self) -> set[int]:
        """Their numbers. Each is fetched whole, however little of it is asked for."""
        return {address // SECTOR_BYTES for address in self.addresses}

    @property
    def words(self) -> set[int]:
        """Their numbers. Lanes that ask for the same word are served together."""
        return {address // WORD_BYTES for address in self.addresses}

    @property
    def is_too_wide(self) -> bool:
        """Whether an element lies in two banks, which hardware serves in ways that the model lacks."""
        return self.space == "shared" and self.accesses[0][1].itemsize > WORD_BYTES

    @property
    def conflicts(self) -> int:
        """The busiest bank gives its words one after another. All but its first are conflicts."""
        banks = [word % BANKS for word in self.words]
        if len(set(banks)) == len(banks):  # the common case, quickly
            return 0
        return max(Counter(banks).values()) - 1

    def counts(self) -> dict[str, int]:
        """What it adds to the counts of a launch. An atomic add counts as a store."""
        kind = "load" if self.kind == LOAD else "store"
        if self.space == "global":
            return {f"{kind}_requests": 1, f"{kind}_sectors": len(self.sectors)}
        return {f"shared_{kind}s": 1, "bank_conflicts": 0 if self.is_too_wide else self.conflicts}


class RequestCounter:
    def __init__(self) -> None:
        # The running warp's accesses since its last barrier. Those with one key are one request.
        self.pending: dict[tuple[SourceSite, Path, str, str], list[LaneAccess]] = defaultdict(list)
        self.by_site: dict[SourceSite, Counter[str]] = defaultdict(Counter)
        self.first_requests: list[Request] = []  # for the player
        self.too_wide: list[SourceSite] = []

    def end_warp(self, block: Dim3, warp: int) -> None:
        for (site, _path, kind, space), accesses in self.pending.items():
            request = Request(block, warp, site, kind, space, accesses)
            self.by_site[site].update(request.counts())
            if request.is_too_wide and site not in self.too_wide:
                self.too_wide.append(site)
            if len(self.first_requests) < limits.DRAWN_REQUESTS:
                self.first_requests.append(request)
        self.pending.clear()
