"""Tells which of the values that a function names are for a GPU, and finds our versions of Numba's own."""

from types import MethodType, ModuleType
from typing import Any

from ... import cuda
from ...errors import NotModelled
from .source import is_machinery

_NUMBAS_PACKAGES = ("numba.cuda", "numba_cuda")


def _home(value: object) -> str:
    """The name of the module that this is, or that it comes from."""
    if isinstance(value, ModuleType):
        return value.__name__
    return str(getattr(value if isinstance(value, type) else type(value), "__module__", ""))


def is_numbas_cuda(value: object) -> bool:
    """Whether it is `numba.cuda`, or anything from there."""
    homes = _home(value), str(getattr(value, "__module__", ""))
    return any(home.startswith(_NUMBAS_PACKAGES) for home in homes)


def is_numbas_gpu_function(value: object) -> bool:
    return _home(value).startswith(_NUMBAS_PACKAGES) and hasattr(value, "py_func")


def is_gpu_function(value: object) -> bool:
    return isinstance(value, cuda.GpuFunction) or is_numbas_gpu_function(value)


def is_for_a_gpu(value: object) -> bool:
    if value is cuda or value is cuda.jit or is_gpu_function(value) or is_numbas_cuda(value):
        return True
    return any(map(is_gpu_function, _held_by(value)))


def _held_by(value: Any) -> list[object]:
    """What a container holds, or a reader's class or object: any of them may be a choice of kernels."""
    if isinstance(value, MethodType):
        value = value.__self__
    if type(value) in (tuple, list, dict):
        return list(value.values() if isinstance(value, dict) else value)
    if is_machinery(_home(value)):
        return []
    return [*getattr(value, "__dict__", {}).values(), *vars(type(value)).values()]


def as_modelled(value: Any) -> Any:
    """Our version of a module, a word or a kernel of `numba.cuda`. Anything else is left as it is."""
    if is_numbas_gpu_function(value):
        return cuda.GpuFunction(value.py_func)
    if not is_numbas_cuda(value):
        return value
    if isinstance(value, ModuleType) and value.__name__.endswith(".cuda"):
        return cuda
    name = getattr(value, "__name__", type(value).__name__)
    if name not in cuda.__all__:
        raise NotModelled.of(f"Numba's {name}")
    return getattr(cuda, name)
