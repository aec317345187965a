"""Writes pictures and players to files that need no notebook, as for slides."""

import os
import re
from collections.abc import Callable, Mapping
from html import escape
from pathlib import Path

FilePath = str | os.PathLike[str]

# `render` in player.js expects a widget's model, so the page makes one that only hands over the data.
_PAGE = """<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>{title}</title>
<style>{styles}</style>
<main style="max-width:880px;margin:auto">{still}</main>
<script type="application/json" id="show">{data}</script>
<script type="module">
{javascript}
const get = () => document.getElementById("show").textContent;
render({{ model: {{ get, on() {{}} }}, el: document.querySelector("main") }});
</script>
</html>
"""


def write(path: FilePath, noun: str, formats: Mapping[str, Callable[[], str | bytes]]) -> None:
    """`formats` maps each suffix to a function that makes the content. `noun` names the thing in an error."""
    path = Path(path).expanduser()
    suffix = path.suffix.lower()
    if suffix not in formats:
        raise ValueError(f"{noun} is saved as {' or '.join(formats)}, and {path.name!r} has no such suffix")
    content = formats[suffix]()
    path.write_bytes(content.encode() if isinstance(content, str) else content)


def in_light_colours(svg: str) -> str:
    """Take out the rules that `drawing.theme_rules` wrote, and put each variable's light colour in its place.

    Programs for slides know no CSS variables, and a slide should not change with the viewer's theme.
    """
    theme = re.findall(r":root\{[^}]*\}@media[^}]*\}\}", svg)[0]
    light_rules, _, _ = theme.partition("@media")
    colours = dict(re.findall(r"--(\w+):(#\w+)", light_rules))

    def without_variables(markup: re.Match[str]) -> str:
        return re.sub(r"var\(--(\w+)\)", lambda variable: colours[variable[1]], markup[0])

    # Only style sheets and tags are changed, since a reader's own text may say "var(--ink)" too.
    return re.sub(r"(?s)<style.*?</style>|<[^>]*>", without_variables, svg.replace(theme, "", 1))


def player_page(*, title: str, still: str, data: str, javascript: str, styles: str) -> str:
    """One HTML file that needs no other. `data` is JSON, and the still shows wherever scripts do not run."""
    data = data.replace("<", "\\u003c")  # so that nothing in a kernel's source can end the script
    return _PAGE.format(title=escape(title), still=still, data=data, javascript=javascript, styles=styles)
