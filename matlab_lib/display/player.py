"""The player: a trace that can be stepped through in the browser."""

import json
from collections.abc import Mapping, Sequence
from typing import Any

import anywidget
import traitlets

from ..errors import whole_number
from ..machine import Cache
from ..probes.cache import checked_cache
from ..probes.trace import Trace
from ..saving import live_view
from .drawing import asset, stylesheet
from .script import STALL, write_script
from .still import draw_still, opening_position, telling_position


class PlayerWidget(anywidget.AnyWidget):
    _esm = asset("player.js")
    _css = stylesheet() + asset("player.css")
    show = traitlets.Unicode().tag(sync=True)  # JSON, which travels far faster as one string


def bundle(widget: Any, still: Any) -> dict[str, Any]:
    """One output in three forms: live, as a picture once saved, and as text for the tests to compare."""
    return live_view(widget) | {"text/html": still._repr_html_(), "text/plain": repr(still)}


class Player:
    def __init__(self, traces: Any, cache: Cache | None, at: int | None, step: str | None) -> None:
        labelled = _labelled(traces)
        cache = None if cache is None else checked_cache(cache)
        runs = [write_script(trace, label, cache, len(labelled) > 1) for label, trace in labelled]
        scripts = [script for script, _ in runs]
        units = list(dict.fromkeys(name for script in scripts for name, _ in script["stops"]))
        if step not in (None, "operation", *units):
            raise ValueError(
                f"step must be 'operation' or a loop variable ({', '.join(units)}), not {step!r}"
            )
        clock = min((script["clock"] for script in scripts), key=lambda clock: clock[-1])
        if at is not None:
            count = len(clock) - 1
            at = whole_number(at, "at", -count - 1, count) % (count + 1)
            opening = clock[at]
        elif len(runs) == 1:
            opening, at = opening_position(scripts[0]), telling_position(scripts[0])
        else:
            opening, at = 0, (len(clock) - 1) * 4 // 5
        self._still = draw_still(runs, clock[at])
        show = {"runs": scripts, "units": units, "tick": opening, "step": step or "operation", "stall": STALL}
        self.json = json.dumps(show, separators=(",", ":"))

    def __repr__(self) -> str:
        return repr(self._still)

    def _repr_html_(self) -> str:
        return self._still._repr_html_()

    def _repr_mimebundle_(self, **_: Any) -> dict[str, Any]:
        return bundle(PlayerWidget(show=self.json), self)


def _labelled(traces: Any) -> list[tuple[str, Trace]]:
    if isinstance(traces, Mapping):
        pairs = [(str(label), trace) for label, trace in traces.items()]
    else:
        pairs = [(getattr(t, "name", ""), t) for t in (traces if isinstance(traces, Sequence) else [traces])]
    for _, trace in pairs:
        if not isinstance(trace, Trace):
            raise TypeError(f"show plays what ml.trace(kernel, ...) returns, not a {type(trace).__name__}")
    if not 1 <= len(pairs) <= 2:
        raise ValueError(f"show plays one trace, or two side by side, not {len(pairs)}")
    return pairs
