"""This computer's caches, vector registers and usable cores."""

import math
import os
import platform
import subprocess
import sys
from dataclasses import dataclass
from functools import cache
from importlib.util import find_spec
from pathlib import Path

import numpy as np

from .errors import LimitError, NoCompiler, whole_number

try:
    import psutil
except ImportError:
    psutil = None

HAS_COMPILER = find_spec("numba") is not None  # a browser has none, nor any processes or threads
FLOAT_BYTES = 4
MAX_CACHE_LINES = 2**24


@dataclass(frozen=True)
class Cache:
    """The geometry of one cache. `ways=1` is direct-mapped and `ways=None` is fully associative."""

    size_bytes: int
    line_bytes: int
    ways: int | None = None

    def __post_init__(self) -> None:
        size, line = whole_number(self.size_bytes, "size_bytes"), whole_number(self.line_bytes, "line_bytes")
        if line % FLOAT_BYTES:
            raise ValueError(f"a line of {line} bytes does not hold a whole number of 4-byte floats")
        if size % line:
            raise ValueError(f"a cache of {size} bytes does not divide into lines of {line} bytes")
        if self.ways is not None and self.lines % whole_number(self.ways, "ways"):
            raise ValueError(
                f"{size} bytes make {self.lines} lines of {line} bytes, "
                f"which do not divide into sets of {self.ways} ways"
            )
        if self.lines > MAX_CACHE_LINES:
            raise LimitError(f"a cache can have at most {MAX_CACHE_LINES:,} lines, not {self.lines:,}")

    @property
    def lines(self) -> int:
        return self.size_bytes // self.line_bytes

    @property
    def sets(self) -> int:
        return self.lines // self.ways if self.ways else 1

    @property
    def line_floats(self) -> int:
        return self.line_bytes // FLOAT_BYTES

    def __str__(self) -> str:
        size = f"{self.size_bytes} bytes" if self.size_bytes % 1024 else f"{self.size_bytes // 1024} KiB"
        kind = "direct-mapped" if self.ways == 1 else f"{self.ways}-way"
        return f"{size}, {'fully associative' if self.sets == 1 else kind}, {self.line_bytes}-byte lines"


TOY_CACHE = Cache(256, 16)
TLB = Cache(64 * 4096, 4096)  # a typical first level: 64 pages
DEFAULT_CACHES = (Cache(32 * 1024, 64, 8), Cache(512 * 1024, 64, 8), Cache(8 * 1024 * 1024, 64, 16))

# Floats per vector register, and the number of those registers.
VECTOR_UNITS = {"AVX-512": (16, 32), "AVX2": (8, 16), "NEON": (4, 32), "plain": (4, 16)}


@dataclass(frozen=True)
class Machine:
    processor: str
    vector_unit: str
    lanes: int
    registers: int
    cores: int
    caches: tuple[Cache, ...]  # the data caches, nearest first
    caches_detected: bool  # false if the system would not tell, and `caches` is DEFAULT_CACHES

    def __repr__(self) -> str:
        caches = "; ".join(f"L{level} {cache}" for level, cache in enumerate(self.caches, 1))
        return "\n".join(
            f"{name:<10}{measured(value)}"
            for name, value in [
                ("processor", self.processor),
                ("cores", self.cores),
                ("vectors", f"{self.vector_unit}: {self.registers} registers of {self.lanes} floats"),
                ("caches", caches + ("" if self.caches_detected else " (assumed)")),
            ]
        )


def measured(value: object, spec: str = "") -> str:
    """Format a value that depends on the computer. The notebook tests skip what is inside the marks."""
    return f"‹{value:{spec}}›"


@cache
def this_machine() -> Machine:
    unit, caches = _vector_unit(), _caches()
    return Machine(_processor(), unit, *VECTOR_UNITS[unit], _cores(), caches or DEFAULT_CACHES, bool(caches))


def require_compiler(what: str) -> None:
    if not HAS_COMPILER:
        raise NoCompiler.of(what)


def memory_in_use(process: int | None = None) -> int:
    """The bytes that this process, or another, has in memory now. One that has ended has none."""
    if psutil is None:
        return 0  # a browser does not tell. It has a ceiling of its own, where Python raises MemoryError
    try:
        return psutil.Process(process).memory_info().rss
    except psutil.NoSuchProcess:
        return 0


def _read(path: Path | str) -> str:
    try:
        return Path(path).read_text(encoding="utf-8").strip()
    except OSError:
        return ""


def _sysctl(name: str) -> str:
    if sys.platform != "darwin":
        return ""
    return subprocess.run(["/usr/sbin/sysctl", "-n", name], capture_output=True, text=True).stdout.strip()


def _processor() -> str:
    for line in _read("/proc/cpuinfo").splitlines():
        if line.startswith("model name"):
            return line.partition(":")[2].strip()
    return _sysctl("machdep.cpu.brand_string") or platform.processor() or platform.machine()


def _vector_unit() -> str:
    features = getattr(np._core._multiarray_umath, "__cpu_features__", {})  # type: ignore[attr-defined]
    if features.get("ASIMD"):
        return "NEON"
    if os.environ.get("NUMBA_CPU_NAME") == "generic":  # the compiler has been told to use the oldest x86
        return "plain"
    return "AVX-512" if features.get("AVX512F") else "AVX2" if features.get("AVX2") else "plain"


def _cores(cgroup: Path = Path("/sys/fs/cgroup")) -> int:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    cores = min(cores, int(_sysctl("hw.perflevel0.logicalcpu") or cores))
    quota, _, period = _read(cgroup / "cpu.max").partition(" ")
    if not quota:
        quota, period = _read(cgroup / "cpu/cpu.cfs_quota_us"), _read(cgroup / "cpu/cpu.cfs_period_us")
    if quota.isdigit() and period.isdigit():
        cores = min(cores, math.ceil(int(quota) / int(period)))
    return max(1, cores)


def _caches(folder: Path = Path("/sys/devices/system/cpu/cpu0/cache")) -> tuple[Cache, ...]:
    found = []
    try:
        for index in sorted(folder.glob("index*")):
            if _read(index / "type") != "Instruction":
                size = int(_read(index / "size").removesuffix("K")) * 1024
                ways = int(_read(index / "ways_of_associativity")) or None
                found.append(Cache(size, int(_read(index / "coherency_line_size")), ways))
        for name in ("l1dcachesize", "l2cachesize", "l3cachesize"):
            if size := int(_sysctl(f"hw.perflevel0.{name}") or _sysctl(f"hw.{name}") or 0):
                found.append(Cache(size, int(_sysctl("hw.cachelinesize")), 8))  # macOS does not tell the ways
    except ValueError:
        pass  # keep the levels that made sense
    return tuple(found) if len(found) >= 2 else ()
