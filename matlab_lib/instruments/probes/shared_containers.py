"""Notices that a parallel loop changes a shared list, dict or other container that is not a buffer.

No probe is told of accesses to those. So as the loop begins, the contents of each container that the kernel
can reach are copied, and while it runs they are compared with the copies. This works on a run in Python, so
it sees into helpers and needs no compiler.

It cannot see a source line that only a large shape reaches, because those shapes run as machine code. For
them, engines/native/pranges.py reads the loop as it is compiled. So `check` needs both searches.
"""

import array
import operator
import sys
from collections import deque
from collections.abc import Collection
from types import CodeType, FrameType, FunctionType

import numpy as np

from ..analysis import source

# Items copied or compared in one run, after which it stops. A loop that changes a container does so early.
_MAX_WORK = 300_000
_CONTAINERS = (list, tuple, dict, set, deque, np.ndarray, array.array, bytearray)

_Contents = bytes | list[object]


class SharedContainers:
    def __init__(self) -> None:
        self.changed_name = ""  # the variable that leads to the first container seen to change
        # Each container, with its name before it and its first contents after it.
        self._watched: list[tuple[str, Collection[object], _Contents]] = []
        self._work = 0

    def start_watching(self) -> None:
        """Copy what the running kernel can reach now, which all the iterations to come will share."""
        frame: FrameType | None = sys._getframe()
        while frame and source.IS_KERNEL not in frame.f_globals:
            frame = frame.f_back
        if frame is None or self._work >= _MAX_WORK:
            return
        variables = _globals_used(frame.f_code, frame.f_globals) | frame.f_locals
        seen: set[int] = set()
        for name, value in variables.items():
            self._watch(name, value, seen)
        self._work += len(seen)

    def stop_watching(self) -> None:
        self._watched = []

    def compare(self) -> None:
        if self._work >= _MAX_WORK:
            return
        for name, container, before in self._watched:
            now = _contents(container)
            self._work += 1 + len(now)
            if isinstance(now, bytes):
                is_same = now == before
            else:  # by identity, since `==` on a reader's objects could do anything
                is_same = len(now) == len(before) and all(map(operator.is_, now, before))
            if not is_same and not self.changed_name:
                self.changed_name = name

    def _watch(self, name: str, value: object, seen: set[int]) -> None:
        """Watch `value` and all that it leads to. `seen` holds the ids of what has been visited."""
        if id(value) in seen:
            return
        seen.add(id(value))
        if type(value) is FunctionType and source.IS_KERNEL in value.__globals__:  # one of the helpers
            for global_name, global_value in _globals_used(value.__code__, value.__globals__).items():
                self._watch(global_name, global_value, seen)
        # `isinstance` alone would let in a buffer, which passes for an ndarray.
        elif issubclass(type(value), _CONTAINERS) and isinstance(value, _CONTAINERS):
            contents = _contents(value)
            self._watched.append((name, value, contents))
            self._work += len(contents)
            if isinstance(contents, list):
                for item in contents:
                    self._watch(name, item, seen)


def _globals_used(code: CodeType, scope: dict[str, object]) -> dict[str, object]:
    return {name: scope[name] for name in code.co_names if name in scope}


def _contents(container: Collection[object]) -> _Contents:
    """A shallow copy: the bytes of an array, or the items of anything else."""
    if isinstance(container, np.ndarray | array.array):
        return container.tobytes()
    if isinstance(container, bytearray):
        return bytes(container)
    if isinstance(container, dict):
        return [*container, *container.values()]
    return list(container)
