"""Notices that a parallel loop changes something shared that is no buffer, so that no probe hears of it.

It watches a run in Python, so it sees into helpers and needs no compiler. Lines that only machine code
reaches are for engines/native/pranges.py.
"""

import array
import operator
import sys
from collections import deque
from collections.abc import Iterator
from types import FrameType, FunctionType
from typing import Any

import numpy as np

from ..analysis import source

_MOST_WORK = 300_000  # items copied or compared in one run. A loop that changes one soon does


class SharedContainers:
    def __init__(self) -> None:
        self.changed = ""  # a variable's name
        self._kept: list[tuple[str, Any, Any]] = []
        self._work = 0

    def remember(self) -> None:
        """What the running kernel can reach now is shared by the turns to come."""
        frame: FrameType | None = sys._getframe()
        while frame and source.IS_KERNEL not in frame.f_globals:
            frame = frame.f_back
        self._kept, seen = [], set[int]()
        if frame and self._work < _MOST_WORK:
            for name, value in (_globals(frame.f_code.co_names, frame.f_globals) | frame.f_locals).items():
                self._kept += _containers(name, value, seen)
            self._work += len(seen) + sum(len(before) for _, _, before in self._kept)

    def forget(self) -> None:
        self._kept = []

    def look(self) -> None:
        for name, container, before in self._kept if self._work < _MOST_WORK else ():
            now = _contents(container)
            self._work += 1 + len(now)
            is_same = now == before if isinstance(now, bytes) else all(map(operator.is_, now, before))
            if not is_same or len(now) != len(before):
                self.changed = self.changed or name


def _globals(names: tuple[str, ...], values: dict[str, Any]) -> dict[str, Any]:
    return {name: values[name] for name in names if name in values}


def _contents(value: Any) -> Any:
    if isinstance(value, np.ndarray | array.array | bytearray):
        return bytes(value) if isinstance(value, bytearray) else value.tobytes()
    return [*value, *value.values()] if isinstance(value, dict) else list(value)


def _containers(name: str, value: Any, seen: set[int]) -> Iterator[tuple[str, Any, Any]]:
    if id(value) in seen:
        return
    seen.add(id(value))
    if type(value) is FunctionType and source.IS_KERNEL in value.__globals__:
        for inner, reached in _globals(value.__code__.co_names, value.__globals__).items():
            yield from _containers(inner, reached, seen)
    # By its type, since a buffer passes for an array.
    elif issubclass(type(value), list | tuple | dict | set | deque | np.ndarray | array.array | bytearray):
        yield name, value, (contents := _contents(value))
        for item in () if isinstance(contents, bytes) else contents:
            yield from _containers(name, item, seen)
