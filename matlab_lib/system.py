"""What Linux, macOS and Windows each tell of the processor. Where one does not tell, the answer is empty."""

import ctypes
import math
import os
import platform
import struct
import subprocess
import sys
from collections.abc import Iterator
from itertools import count
from pathlib import Path
from typing import NamedTuple

IS_MAC, IS_WINDOWS = sys.platform == "darwin", sys.platform == "win32"
ROOT = Path("/")  # under which Linux has /proc and /sys

# Windows' SYSTEM_LOGICAL_PROCESSOR_INFORMATION, as it is for a cache: a mask of the processors that use it,
# the kind of record, and then the cache's level, ways, line, size and contents.
_RECORD = struct.Struct("<QI4xBBHII4x")
_OF_A_CACHE, _UNIFIED, _DATA, _FULLY_ASSOCIATIVE = 2, 0, 2, 0xFF


class ReportedCache(NamedTuple):
    size_bytes: int
    line_bytes: int
    ways: int | None  # None if it is fully associative, and 0 if the system does not say


def processor() -> str:
    for line in _read(ROOT / "proc/cpuinfo").splitlines():
        if line.startswith("model name"):
            return line.partition(":")[2].strip()
    return _sysctl("machdep.cpu.brand_string") or platform.processor() or platform.machine()


def cores() -> int:
    """How many threads can usefully run at once."""
    allowed = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return max(1, min([allowed, sum(_fast_apple_cores()) or allowed, *_quotas()]))


def data_caches() -> Iterator[ReportedCache]:
    """Those of the first core, nearest first. It raises ValueError at one that it cannot read."""
    return _windows_caches() if IS_WINDOWS else _mac_caches() if IS_MAC else _linux_caches()


def _read(path: Path) -> str:
    try:
        return path.read_text(encoding="utf-8").strip()
    except OSError:
        return ""


def _quotas() -> Iterator[int]:
    """In cores. A quota on any cgroup above ours binds us too, and a hub puts each user's far down."""
    for line in _read(ROOT / "proc/self/cgroup").splitlines():
        _, controllers, path = line.split(":", 2)
        if controllers and "cpu" not in controllers.split(","):
            continue
        own = Path(path.lstrip("/"))
        for group in own, *own.parents:
            if controllers:  # version 1, which has a tree for each
                folder = ROOT / "sys/fs/cgroup/cpu" / group
                quota, period = _read(folder / "cpu.cfs_quota_us"), _read(folder / "cpu.cfs_period_us")
            else:
                quota, _, period = _read(ROOT / "sys/fs/cgroup" / group / "cpu.max").partition(" ")
            if quota.isdigit() and period.isdigit():
                yield math.ceil(int(quota) / int(period))


def _linux_caches() -> Iterator[ReportedCache]:
    for index in sorted((ROOT / "sys/devices/system/cpu/cpu0/cache").glob("index*")):
        if _read(index / "type") != "Instruction":
            size = int(_read(index / "size").removesuffix("K")) * 1024
            ways = int(_read(index / "ways_of_associativity")) or None
            yield ReportedCache(size, int(_read(index / "coherency_line_size")), ways)


def _sysctl(name: str) -> str:
    if not IS_MAC:
        return ""
    return subprocess.run(["/usr/sbin/sysctl", "-n", name], capture_output=True, text=True).stdout.strip()


def _fast_apple_cores() -> Iterator[int]:
    """For each kind of core but the slow one, which would hold up the rest. An M5 Pro has two such."""
    for kind in count():
        if not (number := _sysctl(f"hw.perflevel{kind}.logicalcpu")):
            return
        if kind == 0 or _sysctl(f"hw.perflevel{kind}.name") not in ("Efficiency", ""):
            yield int(number)


def _mac_caches() -> Iterator[ReportedCache]:
    for name in "l1dcachesize", "l2cachesize", "l3cachesize":
        if size := int(_sysctl(f"hw.perflevel0.{name}") or _sysctl(f"hw.{name}") or 0):
            yield ReportedCache(size, int(_sysctl("hw.cachelinesize")), 0)


def _windows_records() -> bytes:
    ask, size = ctypes.windll.kernel32.GetLogicalProcessorInformation, ctypes.c_ulong()  # type: ignore[attr-defined]
    ask(None, ctypes.byref(size))  # this fails, and says how much room it needs
    records = ctypes.create_string_buffer(size.value)
    return records.raw if ask(records, ctypes.byref(size)) else b""


def _windows_caches() -> Iterator[ReportedCache]:
    levels = {
        level: ReportedCache(size, line, None if ways == _FULLY_ASSOCIATIVE else ways)
        for users, kind, level, ways, line, size, contents in _RECORD.iter_unpack(_windows_records())
        if kind == _OF_A_CACHE and users & 1 and contents in (_UNIFIED, _DATA)
    }
    return (levels[level] for level in sorted(levels))
