"""Sliders and menus beside a player or a picture."""

import inspect
from collections.abc import Callable
from html import escape
from typing import Any

import ipywidgets

from ..view import View
from .player import Bundle, Player, PlayerWidget, bundle
from .slides import FilePath
from .view import draw


class Explorer:
    def __init__(self, function: Callable, ranges: dict[str, Any]) -> None:
        parameters = inspect.signature(function).parameters
        if unknown := ranges.keys() - parameters.keys():
            raise TypeError(f"{function.__name__} has no parameter called {min(unknown)}")
        self._function = function
        self.controls = {
            name: _control(name, spec, parameters[name].default) for name, spec in ranges.items()
        }
        self._player, self._picture = PlayerWidget(), ipywidgets.HTML()
        self._first = self._result()  # a mistake in the reader's function gets its traceback, once
        self._display(self._first)
        for control in self.controls.values():
            control.observe(self._update, "value")
        row = ipywidgets.HBox(list(self.controls.values()), layout={"flex_flow": "row wrap"})
        self._box = ipywidgets.VBox([row, self._picture, self._player])
        self._box.add_class("ml-explorer")

    def save(self, path: FilePath) -> None:
        """Save the player or picture that the controls are now set to. The controls are left out."""
        result = self._result()
        picture = draw(result) if isinstance(result, View) else result
        if not hasattr(picture, "save"):
            raise TypeError(f"a {type(result).__name__} cannot be saved")
        picture.save(path)

    def _result(self) -> Any:
        result = self._function(**{name: control.value for name, control in self.controls.items()})
        if not hasattr(result, "_repr_html_"):
            raise TypeError(f"explore needs a player or a picture, but got a {type(result).__name__}")
        return result

    def _display(self, result: Any) -> None:
        self._player.show = result.json if isinstance(result, Player) else ""
        self._picture.value = "" if isinstance(result, Player) else result._repr_html_()

    def _update(self, _: Any) -> None:
        try:
            self._display(self._result())
        except Exception as error:
            self._player.show = ""
            message = escape(f"{type(error).__name__}: {error}")
            self._picture.value = f'<div class="ml-problem" role="alert">{message}</div>'

    def __repr__(self) -> str:
        return repr(self._first)

    def _repr_mimebundle_(self, **_: Any) -> Bundle:
        return bundle(self._player, self._first, within=self._box)


def _control(name: str, spec: Any, default: Any) -> Any:
    options: dict[str, Any] = {
        "description": name.replace("_", " "),
        "layout": {"width": "250px"},
        "style": {"description_width": f"{max(60, 8 * len(name))}px"},
    }
    if default is not inspect.Parameter.empty:
        options["value"] = default
    if isinstance(spec, str):
        return ipywidgets.Text(**{"value": spec} | options, continuous_update=False)
    if isinstance(spec, tuple) and len(spec) in (2, 3) and all(isinstance(end, int) for end in spec):
        limits = dict(zip(("min", "max", "step"), spec, strict=False))
        return ipywidgets.IntSlider(**limits, **options, continuous_update=False)
    if isinstance(spec, list | dict) and spec:
        return ipywidgets.Dropdown(options=spec, **options)
    raise TypeError(f"{name} needs (low, high), a list of choices or a string, not {spec!r}")
