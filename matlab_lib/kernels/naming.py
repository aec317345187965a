"""What every kernel is, and how one from a factory gets its label."""

from collections.abc import Callable
from typing import Any

Kernel = Callable[..., Any]


def named(kernel: Kernel, label: str) -> Kernel:
    kernel.__name__ = label
    return kernel


def name_of(kernel: object) -> str:
    function = getattr(kernel, "func", kernel)  # a functools.partial goes by the name of its function
    return getattr(function, "__name__", type(kernel).__name__)
