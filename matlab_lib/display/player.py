"""The player: a trace that can be stepped through in the browser."""

import json
from collections.abc import Mapping, Sequence
from typing import Any, Protocol

import anywidget
import ipywidgets
import traitlets

from ..cache import Cache, checked_cache
from ..inputs import whole_number
from ..instruments.probes.trace import Trace
from ..saving import live_view
from . import slides
from .board import SLOT_HEIGHT, SLOT_WIDTH
from .drawing import LEAST_SCALE, asset, printable, stylesheet
from .script import STALL, write_script
from .still import draw_still, outside_a_notebook
from .timeline import last_tick, miss_ticks, opening_tick, telling_tick, units_of

# A widget is sent as one module, so these are joined, and each may use the names of those before it.
SCRIPTS = ("shapes.js", "replay.js", "marks.js", "pane.js", "keys.js", "player.js")

Bundle = tuple[dict[str, Any], dict[str, Any]]  # an output's forms, and its metadata


class Drawn(Protocol):
    def _repr_html_(self) -> str: ...


class PlayerWidget(anywidget.AnyWidget):
    _esm = "\n".join(map(asset, SCRIPTS))
    _css = stylesheet() + asset("player.css")
    show = traitlets.Unicode().tag(sync=True)  # JSON, which travels far faster as one string


def bundle(player: PlayerWidget, still: Drawn, within: ipywidgets.Widget | None = None) -> Bundle:
    """One output in three forms: live, as a picture once saved, and as text for the tests to compare."""
    _, metadata = player._repr_mimebundle_() or ({}, {})  # Colab draws no widget of ours without anywidget's
    forms = {"text/html": still._repr_html_(), "text/plain": repr(still)}
    return live_view(within or player) | forms, metadata


class Player:
    def __init__(self, traces: object, cache: Cache | None, at: int | None, step: str | None) -> None:
        labelled = _labelled(traces)
        cache = None if cache is None else checked_cache(cache)
        scripts = [write_script(trace, label, cache, len(labelled) > 1) for label, trace in labelled]
        units = units_of(scripts)
        names = [unit.name for unit in units]
        if step not in (None, *names):
            loops = ", ".join(names[1:])
            raise ValueError(f"step must be 'operation' or a loop variable ({loops}), not {step!r}")
        unit = names.index(step or "operation")
        if at is None:
            opening, telling = opening_tick(scripts), telling_tick(scripts)
        else:
            clock = min((script.clock for script in scripts), key=lambda clock: clock[-1])
            opening = telling = clock[whole_number(at, "at", -len(clock), len(clock) - 1)]
        self._still = draw_still(scripts, telling, units[unit])
        show = {
            "runs": scripts,
            "misses": [miss_ticks(script) for script in scripts],
            "units": units,
            "unit": unit,
            "tick": opening,
            "end": last_tick(scripts),
            "stall": STALL,
            "slot": {"width": SLOT_WIDTH, "height": SLOT_HEIGHT},
            "least_scale": LEAST_SCALE,
        }
        self.json = json.dumps(show, separators=(",", ":"), default=vars)

    def save(self, path: slides.FilePath) -> None:
        """Write it to one .html file that plays with nothing else, or its still to an .svg file."""
        still, script, styles = outside_a_notebook(self._still), PlayerWidget._esm, PlayerWidget._css
        page = slides.player_page(printable(repr(self)), still._repr_html_(), self.json, script, styles)
        slides.write(path, "a player", {".html": lambda: page, ".svg": still._on_paper})

    def __repr__(self) -> str:
        return repr(self._still)

    def _repr_html_(self) -> str:
        return self._still._repr_html_()

    def _repr_mimebundle_(self, **_: object) -> Bundle:
        return bundle(PlayerWidget(show=self.json), self)


def _labelled(traces: object) -> list[tuple[str, Trace]]:
    pairs: list[tuple[str, Any]]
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
