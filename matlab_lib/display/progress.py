"""A progress bar for a notebook that leaves no output behind, so that a slow run saves like a quick one."""

import threading

import ipywidgets
from IPython.display import display

from ..saving import live_view

DELAY_SECONDS = 2


class NotebookBar:
    """It is displayed at once but hidden, and is revealed only if the work lasts DELAY_SECONDS."""

    def __init__(self, total: int, what: str) -> None:
        self._bar = ipywidgets.IntProgress(max=total, description=what, layout={"display": "none"})
        display(live_view(self._bar), raw=True)
        self._timer = threading.Timer(DELAY_SECONDS, self._reveal)
        self._timer.start()

    def _reveal(self) -> None:
        self._bar.layout.display = "flex"

    def update(self) -> None:
        self._bar.value += 1

    def __enter__(self) -> "NotebookBar":
        return self

    def __exit__(self, *_: object) -> None:
        self._timer.cancel()
        self._timer.join()  # or it might reveal the bar just after this hides it
        self._bar.layout.display = "none"
