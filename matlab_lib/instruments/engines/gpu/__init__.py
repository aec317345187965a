"""A model of a GPU, which runs one launch of a kernel, counts its requests to memory, and finds its faults.

rewriting.py turns a kernel into a generator, so that a thread can pause at a barrier. scheduler.py runs the
blocks in order, and between two barriers the threads too. A thread's accesses and calls come to device.py.
arrays.py checks each access and looks for races, and counting.py groups a warp's accesses into requests.
arithmetic.py keeps Python from raising errors where a GPU would not. launching.py is the way in.
"""

from .arrays import Storage
from .counting import Request
from .faults import Fault
from .launching import LaunchRecord, launch_or_raise, run_launch, watching_launches

__all__ = [
    "Fault",
    "LaunchRecord",
    "Request",
    "Storage",
    "launch_or_raise",
    "run_launch",
    "watching_launches",
]
