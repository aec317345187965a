"""The player: a trace that can be stepped through in the browser.

All of its data is worked out here, once, and sent as JSON, so playing it needs no call to Python.
"""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Protocol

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
from .script_data import Script
from .still import draw_still, outside_a_notebook
from .timeline import StepUnit, last_tick, miss_ticks, opening_tick, still_tick, units_of

# A widget is sent as one module, so these are joined, and each may use the names of those before it.
JAVASCRIPT_FILES = ("shapes.js", "replay.js", "marks.js", "pane.js", "warp_pane.js", "keys.js", "player.js")

MimeBundle = tuple[dict[str, object], dict[str, object]]  # an output by MIME type, and its metadata


@dataclass
class PlayerData:
    """All that the JavaScript is sent. It calls this `show`."""

    runs: list[Script]  # one, or a pair
    misses: list[list[int]]  # for each run, the ticks at which it misses
    units: list[StepUnit]
    unit: int  # the index of the one that is chosen at first
    tick: int  # at which the player opens
    end: int  # the last tick
    stall: int  # the ticks that a miss adds, in a pair
    slot: dict[str, int]  # the width and height of a slot of the cache
    least_scale: float  # how far a board may shrink before a narrower one takes its place


class Displayable(Protocol):
    def _repr_html_(self) -> str: ...


class PlayerWidget(anywidget.AnyWidget):
    _esm = "\n".join(map(asset, JAVASCRIPT_FILES))
    _css = stylesheet() + asset("player.css")
    show = traitlets.Unicode().tag(sync=True)  # `PlayerData` as JSON, which travels far faster as one string


def mime_bundle(
    player: PlayerWidget, still: Displayable, within: ipywidgets.Widget | None = None
) -> MimeBundle:
    """One output in three forms: live, as a picture once saved, and as text for the tests to compare.

    The live form is `player`, or the box of controls that it is `within`.
    """
    _, metadata = player._repr_mimebundle_() or ({}, {})  # Colab needs anywidget's metadata to draw it
    forms = {"text/html": still._repr_html_(), "text/plain": repr(still)}
    return live_view(within or player) | forms, metadata


class Player:
    def __init__(self, traces: object, cache: Cache | None, at: int | None, step: str | None) -> None:
        labelled = _labelled_traces(traces)
        if cache is not None:
            cache = checked_cache(cache)
        is_paired = len(labelled) > 1
        scripts = [write_script(trace, label, cache, is_paired=is_paired) for label, trace in labelled]
        units = units_of(scripts)
        unit = _index_of_unit(step, units)
        if at is None:
            opens_at = opening_tick(scripts)
            still_at = still_tick(scripts)
        else:
            opens_at = still_at = _tick_of_position(at, scripts)
        self._still = draw_still(scripts, still_at, units[unit])
        data = PlayerData(
            runs=scripts,
            misses=[miss_ticks(script) for script in scripts],
            units=units,
            unit=unit,
            tick=opens_at,
            end=last_tick(scripts),
            stall=STALL,
            slot={"width": SLOT_WIDTH, "height": SLOT_HEIGHT},
            least_scale=LEAST_SCALE,
        )
        self.json = json.dumps(data, separators=(",", ":"), default=vars)  # `vars` opens each dataclass

    def save(self, path: slides.FilePath) -> None:
        """Write it to one .html file that plays with nothing else, or its still to an .svg file."""
        still = outside_a_notebook(self._still)
        page = slides.player_page(
            title=printable(repr(self)),
            still=still._repr_html_(),
            data=self.json,
            javascript=PlayerWidget._esm,
            styles=PlayerWidget._css,
        )
        slides.write(path, "a player", {".html": lambda: page, ".svg": still._standalone_svg})

    def __repr__(self) -> str:
        return repr(self._still)

    def _repr_html_(self) -> str:
        return self._still._repr_html_()

    def _repr_mimebundle_(self, **_: object) -> MimeBundle:
        return mime_bundle(PlayerWidget(show=self.json), self)


def _labelled_traces(traces: object) -> list[tuple[str, Trace]]:
    """From a trace, or a list or dict of them. A dict's keys stand in for the kernels' names."""
    if isinstance(traces, Mapping):
        labelled = [(str(label), _checked_trace(trace)) for label, trace in traces.items()]
    else:
        given = traces if isinstance(traces, Sequence) else [traces]
        labelled = [(trace.name, trace) for trace in map(_checked_trace, given)]
    if not 1 <= len(labelled) <= 2:
        raise ValueError(f"show plays one trace, or two side by side, not {len(labelled)}")
    return labelled


def _checked_trace(trace: object) -> Trace:
    if not isinstance(trace, Trace):
        raise TypeError(
            f"show plays what ml.trace(kernel, ...) returns, or one launch, not a {type(trace).__name__}"
        )
    return trace


def _index_of_unit(step: str | None, units: list[StepUnit]) -> int:
    names = [unit.name for unit in units]  # "operation", then the loops
    if step is None:
        return 0
    if step not in names:
        raise ValueError(
            f"step must be 'operation' or a loop variable ({', '.join(names[1:])}), not {step!r}"
        )
    return names.index(step)


def _tick_of_position(at: int, scripts: list[Script]) -> int:
    """`at` counts from the end if it is negative. In a pair, it is a position of the run that ends first."""
    clock = min(scripts, key=lambda script: script.clock[-1]).clock
    return clock[whole_number(at, "at", least=-len(clock), most=len(clock) - 1)]
