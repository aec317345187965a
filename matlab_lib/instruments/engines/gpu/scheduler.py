"""Runs the threads of one launch, and carries out what their rewritten code asks for.

Each thread is a generator that pauses at a barrier. A block runs one *phase* at a time: every thread in turn
goes on to its next barrier. Nothing that is found or counted depends on that order.
"""

import math
from collections.abc import Iterator
from itertools import count, product

from ....cuda import WARP, Dim3
from ....errors import KernelError, NotModelled, error_in_words
from ...analysis import limits, source
from . import faults
from .arrays import OutsideArray, Phase, UnwrittenUsed
from .device import Barrier, Device, GpuThread
from .faults import Event, ThreadName


def points(shape: Dim3) -> Iterator[Dim3]:
    """With x changing fastest, which is the order in which threads are dealt into warps."""
    return (Dim3(x, y, z) for z, y, x in product(range(shape.z), range(shape.y), range(shape.x)))


def run_grid(device: Device, arguments: list[object]) -> None:
    for at in points(device.gridDim):
        device.blockIdx = at
        steps_before = device.steps
        _run_block(device, arguments)
        if device.is_stopped:
            return
        device.blocks_done += 1

        # Stop early if the rest would clearly not fit. The first block alone may have extra work to do.
        blocks_left = math.prod(device.gridDim) - device.blocks_done
        expected = device.steps + (device.steps - steps_before) * blocks_left
        is_known = device.blocks_done > 1 and device.steps > limits.LAUNCH_STEPS // 8
        if device.steps > limits.LAUNCH_STEPS or (is_known and expected > 2 * limits.LAUNCH_STEPS):
            raise device.too_much_work()


def _run_block(device: Device, arguments: list[object]) -> None:
    device.shared = {}
    start = device.generator_of(device.kernel)
    threads = list(points(device.blockDim))
    running = {at: start((), *arguments) for at in threads}
    device.steps += limits.STEPS_OF_A_THREAD * len(threads)
    first_finished: ThreadName | None = None

    for barriers in count():
        waiting: dict[Barrier, Event] = {}  # the first thread at each
        for number, at in enumerate(threads):
            warp, lane = divmod(number, WARP)
            if at in running:
                phase = Phase(device.blockIdx, at, lane, barriers)
                barrier = _run_phase(device, running[at], phase)
                if barrier is None:
                    del running[at]
                    first_finished = first_finished or ThreadName(device.blockIdx, at)
                elif barrier not in waiting:
                    waiting[barrier] = phase.event("waits", barrier[0].place)
            if lane == WARP - 1 or number == len(threads) - 1:
                device.counter.end_warp(device.blockIdx, warp)
        if device.is_stopped or not waiting:
            return

        first, *others = waiting.values()
        if others:
            device.found("split barrier", faults.split_barrier(first, others[0]))
            device.is_stopped = True
            return
        if first_finished:
            device.found("missed barrier", faults.missed_barrier(first, first_finished))


def _run_phase(device: Device, thread: GpuThread, phase: Phase) -> Barrier | None:
    """The barrier that the thread comes to, or None if it ends.

    If it cannot go on, the other threads still finish the phase, in case a race is the cause.
    """
    device.phase, device.threadIdx = phase, phase.thread
    device.steps_before_phase = device.steps
    try:
        return next(thread)
    except StopIteration as end:
        if end.value is not None:
            raise KernelError(f"{device.kernel.__name__} returns a value, which no kernel may do") from None
    except OutsideArray as stop:
        access = phase.event("asks for it", source.failing_place(stop))
        device.found("bounds", faults.out_of_bounds(stop.array.name, stop.index, stop.array.shape, access))
        device.is_stopped = True
    except UnwrittenUsed as stop:
        use = phase.event("lets it decide a branch or an index", source.failing_place(stop))
        device.found(stop.value.reading.place, stop.value.fault(use), stop.value.storage)
        device.is_stopped = True
    except ArithmeticError as error:  # no GPU raises one, so this is a corner that arithmetic.py leaves out
        refusal = NotModelled.of(f"Arithmetic that Python refuses ({error_in_words(error)})")
        refusal.place = source.failing_place(error)
        raise refusal from None
    except Exception as error:  # a reader's kernel can raise anything
        if isinstance(error, KernelError) and not error.place:
            error.place = source.failing_place(error)
        error.add_note(f"  in {ThreadName(phase.block, phase.thread)}")
        raise
    return None
