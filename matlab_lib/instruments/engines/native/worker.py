"""A reusable second process for the reader's compiled code, which can neither be interrupted nor trusted.

If it crashes, or is killed on an interrupt or at a limit of time or memory, the notebook's own process
carries on and the next job starts a new one.
"""

import atexit
import contextlib
import os
import pickle
import queue
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Callable
from types import ModuleType
from typing import IO, Any

import cloudpickle

from .... import system
from ....errors import KernelError, OutOfMemory, OutOfTime
from ....machine import memory_in_use
from ... import interrupts
from ...analysis import limits

_lock = threading.RLock()
_worker: "_Worker | None" = None
_specs: dict[str, object] = {}  # reloading a module gives it a new one
_replies: IO[bytes] | None = None  # in the worker, the way back


def call(job: Callable, *args: Any, on_told: Callable | None = None, blas_threads: int | None = None) -> Any:
    """`job(*args)`, in the worker. The job sets its own time limits, with `allow`.

    A job that times BLAS gives `blas_threads`. Apple's learns its number of threads only from the
    environment, as it loads, so on a Mac another number takes a new worker.
    """
    global _worker
    request = cloudpickle.dumps((job, args))
    with _lock:
        try:
            if _worker is None or not _worker.is_fit(blas_threads):
                with interrupts.held():
                    stop()
                    _worker = _Worker(blas_threads or 1)
            _worker.send(request)
            while (reply := _worker.receive())[0] in ("allow", "tell"):
                if reply[0] == "allow":
                    _worker.allow(*reply[1])
                elif on_told:
                    on_told(reply[1])
        except BaseException:
            stop()
            raise
    if reply[0] == "raise":
        raise reply[1]
    return reply[1]


def forget_reloaded() -> None:
    """For a job that has the worker import a reader's modules, which it would otherwise do only once."""
    with _lock:
        specs = {
            name: vars(module).get("__spec__")
            for name, module in list(sys.modules.items())
            if type(module) is ModuleType
        }
        if (_worker and _worker.path != sys.path) or any(
            _specs.get(name, spec) is not spec for name, spec in specs.items()
        ):
            stop()
        _specs.update(specs)


def allow(seconds: float, name: str) -> None:
    """For a job to call: what it does next is called `name`, and may take this long."""
    _reply("allow", (seconds, name))


def tell(news: object) -> None:
    """For a job to call: `on_told` gets this."""
    _reply("tell", news)


def _reply(kind: str, value: object) -> None:
    if _replies:
        _send(_replies, cloudpickle.dumps((kind, value)))


@atexit.register
def stop() -> None:
    global _worker
    worker, _worker = _worker, None
    if worker and worker.owner == os.getpid():
        worker.process.kill()
        worker.process.wait()
        with contextlib.suppress(OSError):
            worker.requests.close()


class _Worker:
    def __init__(self, blas_threads: int) -> None:
        self.owner, self.path, self.blas_threads = os.getpid(), list(sys.path), blas_threads
        python, settings = _python()
        settings["PYTHONPATH"] = os.pathsep.join(map(os.path.abspath, sys.path))
        settings["VECLIB_MAXIMUM_THREADS"] = str(blas_threads)
        self.process = subprocess.Popen(
            [python, "-P", "-c", f"from {__name__} import serve; serve()"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            env=os.environ | settings,
        )
        assert self.process.stdin and self.process.stdout
        self.requests = self.process.stdin
        self.replies = _inbox(self.process.stdout, at_end=lambda inbox: inbox.put(None))

    def is_fit(self, blas_threads: int | None) -> bool:
        if system.IS_MAC and blas_threads not in (None, self.blas_threads):
            return False
        is_alive = self.owner == os.getpid() and self.process.poll() is None
        return is_alive and memory_in_use(self.process.pid) < limits.WORKER_BYTES

    def send(self, request: bytes) -> None:
        # The arguments are there as bytes, as arrays, as the copies that are run, and as the reply.
        self.most_memory = memory_in_use(self.process.pid) + 5 * len(request) + limits.GROWTH_BYTES
        self.allow(limits.COMPILE_SECONDS, "starting the compiler")
        with contextlib.suppress(OSError):  # if the worker has died, `receive` says so
            _send(self.requests, request)

    def allow(self, seconds: float, name: str) -> None:
        self.seconds, self.name, self.deadline = seconds, name, time.monotonic() + seconds

    def receive(self) -> tuple[str, Any]:
        while True:
            try:
                reply = self.replies.get(timeout=0.02)  # short waits let an interrupt in, on Windows too
            except queue.Empty:
                if time.monotonic() > self.deadline:
                    raise OutOfTime.of(self.name, self.seconds) from None
                if memory_in_use(self.process.pid) > self.most_memory:
                    raise OutOfMemory.of(self.name, limits.GROWTH_BYTES) from None
                continue
            if reply is None:
                raise KernelError(
                    f"{self.name} crashed the process it ran in (exit "
                    f"code {self.process.wait()}). Your notebook "
                    "is unharmed. Look for a function that calls itself for ever, or a huge allocation."
                )
            return pickle.loads(reply)


def _python() -> tuple[str, dict[str, str]]:
    """The program to start, and what it needs in its environment.

    In a venv on Windows, sys.executable only starts the real one, whose memory is what must be watched.
    """
    if system.IS_WINDOWS and sys.prefix != sys.base_prefix:
        return sys._base_executable, {"__PYVENV_LAUNCHER__": sys.executable}  # type: ignore[attr-defined]
    return sys.executable, {}


def _send(pipe: IO[bytes], message: bytes) -> None:
    pipe.write(len(message).to_bytes(8, "little"))
    pipe.write(message)
    pipe.flush()


def _inbox(pipe: IO[bytes], at_end: Callable[[queue.SimpleQueue], Any]) -> queue.SimpleQueue:
    inbox: queue.SimpleQueue = queue.SimpleQueue()

    def listen() -> None:
        with pipe:
            while (size := int.from_bytes(pipe.read(8), "little")) and len(body := pipe.read(size)) == size:
                inbox.put(body)
                del body  # or the last message would stay in memory
        at_end(inbox)

    threading.Thread(target=listen, daemon=True).start()
    return inbox


def serve() -> None:
    """The worker's main loop. It ends when its parent does, even in the middle of a job."""
    global _replies
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    _replies, pipe = os.fdopen(os.dup(1), "wb"), os.fdopen(os.dup(0), "rb")
    # print() must not land among the replies, nor input() eat a request. And on Windows SciPy's BLAS looks at
    # descriptor 0 as it loads, which would wait for ever behind the thread that is reading the same pipe.
    for descriptor in 0, 1:
        os.dup2(os.open(os.devnull, os.O_RDWR), descriptor)
    requests = _inbox(pipe, at_end=lambda _: os._exit(0))
    while True:
        _answer(requests.get())


def _answer(request: bytes) -> None:
    try:
        job, args = pickle.loads(request)
        _reply("return", job(*args))
    except Exception as error:
        _reply("raise", error)
