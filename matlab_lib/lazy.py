"""The only two imports that run against the order of the layers. Each happens on first use.

The front compiles and runs kernels through `lazy.engines`, and a result draws itself through `lazy.display`.
Both of those packages import the front, so a plain import of either would make a cycle.
"""

from importlib import import_module
from types import ModuleType
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from . import display as display
    from .instruments import engines as engines

_PACKAGES = {"display": "matlab_lib.display", "engines": "matlab_lib.instruments.engines"}


def __getattr__(name: str) -> ModuleType:
    """Python calls this for a name that the module does not have yet."""
    if name not in _PACKAGES:
        raise AttributeError(name)
    globals()[name] = import_module(_PACKAGES[name])
    return globals()[name]
